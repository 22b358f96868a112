//! What a user may do. Analysis and listings ask here; the rules themselves are elsewhere.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use crate::{Error, ErrorCode, Identity, Result, TableName};

pub trait Rights: fmt::Debug + Send + Sync {
    fn allows(&self, who: &Identity, action: Action<'_>) -> bool;

    fn on_table(&self, who: &Identity, catalog: &str, table: &TableName) -> TableRights;

    /// The user with their groups, for a view or a filter that runs as that user.
    fn identity_of(&self, user: &str) -> Identity;

    fn require(&self, who: &Identity, action: Action<'_>) -> Result<()> {
        match self.allows(who, action) {
            true => Ok(()),
            false => Err(denied(action)),
        }
    }
}

/// Trino's error, which completes "Cannot …".
pub fn denied(action: impl fmt::Display) -> Error {
    let message = format!("Access Denied: Cannot {action}");
    Error::new(ErrorCode::PermissionDenied, message)
}

/// What a user may do other than to one table. The first name is always a catalog's.
#[derive(Debug, Clone, Copy)]
pub enum Action<'a> {
    RunQueries,
    Impersonate(&'a str),
    ViewQueriesOf(&'a str),
    KillQueriesOf(&'a str),
    ReadMetrics,
    SetProperty(&'a str),
    SeeCatalog(&'a str),
    ChangeCatalog(&'a str),
    SeeSchema(&'a str, &'a str),
    ChangeSchema(&'a str, &'a str),
    CallProcedure(&'a str, &'a TableName),
    /// Such as a query that is passed through to a database.
    CallTableFunction(&'a str, &'a TableName),
    ChangeIndex(IndexPrivilege, &'a str, &'a TableName),
    /// `FROM 'path'`
    ReadPath(&'a str),
    /// To say where a table, a partition or a schema lies.
    NameLocation(&'a str),
}

impl fmt::Display for Action<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RunQueries => write!(f, "execute query"),
            Self::Impersonate(user) => write!(f, "impersonate user {user}"),
            Self::ViewQueriesOf(_) => write!(f, "view query"),
            Self::KillQueriesOf(_) => write!(f, "kill query"),
            Self::ReadMetrics => write!(f, "read system information"),
            Self::SetProperty(name) => write!(f, "set session property {name}"),
            Self::SeeCatalog(catalog) => write!(f, "access catalog {catalog}"),
            Self::ChangeCatalog(catalog) => write!(f, "create or drop catalog {catalog}"),
            Self::SeeSchema(catalog, schema) => write!(f, "access schema {catalog}.{schema}"),
            Self::ChangeSchema(catalog, schema) => {
                write!(f, "create or drop schema {catalog}.{schema}")
            }
            Self::CallProcedure(catalog, name) => write!(f, "execute procedure {catalog}.{name}"),
            Self::CallTableFunction(catalog, name) => {
                write!(f, "execute function {catalog}.{name}")
            }
            Self::ChangeIndex(_, catalog, table) => {
                write!(f, "change an index of table {catalog}.{table}")
            }
            Self::ReadPath(path) => write!(f, "read the path '{path}'"),
            Self::NameLocation(path) => write!(f, "use the location '{path}'"),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum IndexPrivilege {
    Create,
    Update,
    Drop,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Privilege {
    Select,
    Insert,
    Delete,
    Update,
    Ownership,
    /// To select, also for those who read the user's views.
    GrantSelect,
}

impl Privilege {
    pub const ALL: [Self; 6] = [
        Self::Select,
        Self::Insert,
        Self::Delete,
        Self::Update,
        Self::Ownership,
        Self::GrantSelect,
    ];

    pub fn only_reads(self) -> bool {
        matches!(self, Self::Select | Self::GrantSelect)
    }
}

/// An administrator's SQL over the columns of one table.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RuleExpression {
    pub sql: String,
    /// Whose rights its subqueries have; the reader's if `None`.
    pub user: Option<String>,
}

/// The default has none.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TableRights {
    /// Whether the user may know of the table.
    pub is_visible: bool,
    pub privileges: Vec<Privilege>,
    pub denied_columns: BTreeSet<String>,
    /// The user's rows are those that pass all of these.
    pub filters: Vec<RuleExpression>,
    pub masks: BTreeMap<String, RuleExpression>,
}

impl TableRights {
    pub fn all() -> Self {
        Self {
            is_visible: true,
            privileges: Privilege::ALL.into(),
            ..Self::default()
        }
    }

    pub fn has(&self, privilege: Privilege) -> bool {
        let implied =
            privilege == Privilege::Select && self.privileges.contains(&Privilege::GrantSelect);
        implied || self.privileges.contains(&privilege)
    }

    /// Those whose stored values the user must not learn.
    pub fn hidden_columns(&self) -> impl Iterator<Item = &String> {
        self.denied_columns.iter().chain(self.masks.keys())
    }

    pub fn is_filtered_or_masked(&self) -> bool {
        !self.filters.is_empty() || !self.masks.is_empty()
    }

    /// Whether the user may read every value as it is stored.
    pub fn reads_whole(&self) -> bool {
        self.has(Privilege::Select)
            && self.denied_columns.is_empty()
            && !self.is_filtered_or_masked()
    }

    /// As in Trino, whoever may change a table sees the names of all its columns.
    pub fn shows_column(&self, name: &str) -> bool {
        self.privileges.iter().any(|it| !it.only_reads())
            || (self.has(Privilege::Select) && !self.denied_columns.contains(name))
    }

    /// What both allow. A column that they mask in different ways is denied.
    pub fn and(mut self, other: Self) -> Self {
        self.is_visible &= other.is_visible;
        let shared = |it: &Privilege| self.has(*it) && other.has(*it);
        self.privileges = Privilege::ALL.into_iter().filter(shared).collect();
        self.denied_columns.extend(other.denied_columns);
        for filter in other.filters {
            if !self.filters.contains(&filter) {
                self.filters.push(filter);
            }
        }
        for (column, mask) in other.masks {
            if *self.masks.entry(column.clone()).or_insert(mask.clone()) != mask {
                self.denied_columns.insert(column);
            }
        }
        self
    }
}

/// For a worker, whose tasks were checked where they were planned.
#[derive(Debug)]
pub(crate) struct Unchecked;

impl Rights for Unchecked {
    fn allows(&self, _: &Identity, _: Action<'_>) -> bool {
        true
    }

    fn on_table(&self, _: &Identity, _: &str, _: &TableName) -> TableRights {
        TableRights::all()
    }

    fn identity_of(&self, user: &str) -> Identity {
        Identity::named(user)
    }
}
