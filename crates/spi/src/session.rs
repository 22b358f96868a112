//! Who is asking, with which settings, and how statements change those.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub user: String,
    #[serde(default)]
    pub groups: Vec<String>,
    /// Who has signed in, and may run as another `user`.
    #[serde(default)]
    pub principal: Option<String>,
}

impl Identity {
    pub fn named(user: impl Into<String>) -> Self {
        Self {
            user: user.into(),
            ..Self::default()
        }
    }
}

/// What holds for one query. It goes with every metadata call and every task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    /// In a task of any attempt but the first, a dot and the attempt's own mark follow.
    pub query_id: String,
    pub identity: Identity,
    /// The client program, as it names itself.
    pub source: Option<String>,
    #[serde(default)]
    pub client_address: Option<std::net::IpAddr>,
    /// What the client says of the query, for choosing its resource group.
    pub client_tags: Vec<String>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    /// A region name or an offset; UTC when absent.
    pub time_zone: Option<String>,
    /// Microseconds since the epoch; the value of `current_timestamp`.
    pub start_time: i64,
    pub properties: BTreeMap<String, String>,
    /// The text of each, by its name. Only analysis sees them.
    #[serde(skip)]
    pub prepared_statements: BTreeMap<String, String>,
    pub transaction: Option<Transaction>,
    /// A mark of each coordinator through which the query has come, and last of its own.
    #[serde(default)]
    pub route: Vec<String>,
    /// Differs after each write by the cluster. `None` if the statement must see every source as
    /// it is, and not as a cache remembers it.
    #[serde(skip)]
    pub write_epoch: Option<u64>,
    #[serde(skip)]
    pub step: Option<std::sync::Arc<crate::JobStep>>,
}

impl Session {
    /// `SET TIME ZONE` sets this property, since that is a change which every client follows.
    pub const TIME_ZONE_PROPERTY: &str = "time_zone_id";

    /// The zone that `SET TIME ZONE` chose, or else the client's own.
    pub fn zone_name(&self) -> &str {
        self.properties
            .get(Self::TIME_ZONE_PROPERTY)
            .or(self.time_zone.as_ref())
            .map_or("UTC", String::as_str)
    }
}

/// A choice that a connector leaves to the session.
#[derive(Debug, Clone)]
pub struct SessionProperty {
    /// As `catalog.name`.
    pub name: String,
    pub description: &'static str,
    /// A session may write them in any letter case.
    pub choices: &'static [&'static str],
    pub default: &'static str,
}

impl SessionProperty {
    pub const FLAG: &[&str] = &["true", "false"];

    pub fn choice(&self, text: &str) -> Option<&'static str> {
        let mut choices = self.choices.iter().copied();
        choices.find(|choice| choice.eq_ignore_ascii_case(text))
    }

    pub fn value(&self, session: &Session) -> &'static str {
        let text = session.properties.get(&self.name);
        text.and_then(|text| self.choice(text))
            .unwrap_or(self.default)
    }

    pub fn is_on(&self, session: &Session) -> bool {
        self.value(session) == "true"
    }
}

/// A transaction only reads, so its modes are all that there is to it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Transaction {
    pub read_only: bool,
    pub isolation: Isolation,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Isolation {
    ReadUncommitted,
    #[default]
    ReadCommitted,
    RepeatableRead,
    Serializable,
}

impl Isolation {
    pub const ALL: [Self; 4] = [
        Self::ReadUncommitted,
        Self::ReadCommitted,
        Self::RepeatableRead,
        Self::Serializable,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::ReadUncommitted => "READ UNCOMMITTED",
            Self::ReadCommitted => "READ COMMITTED",
            Self::RepeatableRead => "REPEATABLE READ",
            Self::Serializable => "SERIALIZABLE",
        }
    }
}

/// What a statement asks of whoever holds the session: an HTTP client, or a connection.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SessionChange {
    SetCatalog(String),
    SetSchema(String),
    SetProperty { name: String, value: String },
    ClearProperty(String),
    Prepare { name: String, sql: String },
    Deallocate(String),
    StartTransaction(Transaction),
    EndTransaction,
}

impl SessionChange {
    pub fn apply(&self, session: &mut Session) {
        match self.clone() {
            Self::SetCatalog(name) => session.catalog = Some(name),
            Self::SetSchema(name) => session.schema = Some(name),
            Self::SetProperty { name, value } => drop(session.properties.insert(name, value)),
            Self::ClearProperty(name) => drop(session.properties.remove(&name)),
            Self::Prepare { name, sql } => drop(session.prepared_statements.insert(name, sql)),
            Self::Deallocate(name) => drop(session.prepared_statements.remove(&name)),
            Self::StartTransaction(transaction) => session.transaction = Some(transaction),
            Self::EndTransaction => session.transaction = None,
        }
    }
}
