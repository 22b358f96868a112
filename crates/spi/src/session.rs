//! Who is asking, and with which settings.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub user: String,
}

/// What holds for one query. It goes with every metadata call and every task.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Session {
    pub query_id: String,
    pub identity: Identity,
    /// The client program, as it names itself.
    pub source: Option<String>,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    /// A region name or an offset; UTC when absent.
    pub time_zone: Option<String>,
    /// Microseconds since the epoch; the value of `current_timestamp`.
    pub start_time: i64,
    pub properties: BTreeMap<String, String>,
}
