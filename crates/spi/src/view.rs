//! A query that stands in for a table.

use serde::{Deserialize, Serialize};

use crate::Column;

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
