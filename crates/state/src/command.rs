//! The changes that can be made to the state, as plain data that can be logged and sent.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Error, Record, Result};

/// A record must reach a follower, and its disk, within one heartbeat.
pub(crate) const MAX_RECORD_BYTES: usize = 512 << 10;

/// The JSON of each record, by its kind and key.
pub(crate) type Records = BTreeMap<(String, String), Arc<str>>;

#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Command {
    pub kind: String,
    pub key: String,
    /// `None` removes the record.
    pub json: Option<Arc<str>>,
    pub expect: Expect,
}

/// What must be stored under a command's key for it to apply.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Expect {
    Anything,
    Absent,
    Present,
    Exactly(Arc<str>),
}

/// An entry of the log. Its commands apply all, or none.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Proposal {
    pub commands: Vec<Command>,
    /// That of the lease under which it was made. In any other term it is rejected.
    pub term: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Outcome {
    Applied,
    Unexpected,
    StaleTerm,
}

impl Command {
    pub fn new((kind, key): (String, String), json: Option<Arc<str>>, expect: Expect) -> Self {
        Self {
            kind,
            key,
            json,
            expect,
        }
    }

    pub fn put<R: Record>(record: &R, expect: Expect) -> Result<Self> {
        let json = serde_json::to_string(record).map_err(Error::invalid::<R>)?;
        if json.len() > MAX_RECORD_BYTES {
            return Err(Error::TooLarge {
                kind: R::KIND.to_owned(),
                bytes: json.len(),
            });
        }
        let name = (R::KIND.to_owned(), record.key());
        Ok(Self::new(name, Some(json.into()), expect))
    }

    pub fn remove<R: Record>(key: &str, expect: Expect) -> Self {
        Self::new((R::KIND.to_owned(), key.to_owned()), None, expect)
    }
}

impl std::fmt::Debug for Command {
    /// Leaves out the record, which may hold a secret.
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Command({} {})", self.kind, self.key)
    }
}

impl Expect {
    pub fn is_met_by(&self, held: Option<&str>) -> bool {
        match self {
            Self::Anything => true,
            Self::Absent => held.is_none(),
            Self::Present => held.is_some(),
            Self::Exactly(json) => held == Some(json),
        }
    }
}

impl Proposal {
    pub fn of(commands: Vec<Command>) -> Self {
        Self {
            commands,
            term: None,
        }
    }

    /// As few as will hold the commands, in their order.
    pub fn batches(commands: impl IntoIterator<Item = Command>) -> Vec<Self> {
        let (mut batches, mut room) = (Vec::<Self>::new(), 0);
        for command in commands {
            let bytes = command.key.len() + command.json.as_deref().map_or(0, str::len);
            match batches.last_mut() {
                Some(batch) if bytes <= room => batch.commands.push(command),
                _ => {
                    batches.push(Self::of(vec![command]));
                    room = MAX_RECORD_BYTES / 4;
                }
            }
            room = room.saturating_sub(bytes);
        }
        batches
    }
}
