//! A query that stands in for a table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Column, PropertyValue};

/// The state store holds these, so a new field needs a default, and any other change a new format.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct View {
    /// As it was written.
    pub sql: String,
    /// Those of the session that made it, which complete the names in its query.
    pub catalog: Option<String>,
    pub schema: Option<String>,
    /// What the query gave when the view was made.
    pub columns: Vec<Column>,
    pub comment: Option<String>,
    /// The user with whose rights its query runs. With `None` it runs with its reader's.
    #[serde(default)]
    pub definer: Option<String>,
}

/// A view whose rows are kept in a table of its name. The state store holds these too.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MaterializedView {
    pub view: View,
    /// That of the session that made it.
    pub zone: String,
    /// For how long after a refresh stale rows are read; `None` for ever.
    pub grace_millis: Option<i64>,
    /// Those of its table.
    pub properties: BTreeMap<String, PropertyValue>,
    pub merges_on_read: bool,
}

impl MaterializedView {
    pub const MERGE_ON_READ: &str = "merge_on_read";
}
