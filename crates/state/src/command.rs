//! The changes that can be made to the state.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// The JSON of each record, by its kind and key.
pub(crate) type Records = BTreeMap<(String, String), Arc<str>>;

/// One change, as plain data that can be logged and sent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Command {
    Put {
        kind: String,
        key: String,
        json: String,
    },
    Remove {
        kind: String,
        key: String,
    },
}

impl Command {
    pub(crate) fn apply(self, records: &mut Records) {
        match self {
            Self::Put { kind, key, json } => records.insert((kind, key), json.into()),
            Self::Remove { kind, key } => records.remove(&(kind, key)),
        };
    }
}
