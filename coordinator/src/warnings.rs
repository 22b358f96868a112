//! What a query's client is told besides its result.

use parking_lot::Mutex;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WarningKind {
    StaleState,
    UnreadableIndex,
    ExpiredCube,
}

impl WarningKind {
    /// The number and the name that clients see.
    pub fn code(self) -> (u32, &'static str) {
        match self {
            Self::StaleState => (0x1_8000, "STALE_STATE"),
            Self::UnreadableIndex => (0x1_8001, "UNREADABLE_INDEX"),
            Self::ExpiredCube => (0x1_8002, "EXPIRED_CUBE"),
        }
    }
}

#[derive(Debug, Clone)]
pub struct Warning {
    pub kind: WarningKind,
    pub message: String,
}

/// Keeps the first of each kind.
#[derive(Debug, Default)]
pub(crate) struct Warnings(Mutex<Vec<Warning>>);

impl Warnings {
    /// Returns whether it is the first.
    pub fn add(&self, kind: WarningKind, message: &str) -> bool {
        let mut warnings = self.0.lock();
        let is_first = warnings.iter().all(|warning| warning.kind != kind);
        if is_first {
            let message = message.to_owned();
            warnings.push(Warning { kind, message });
        }
        is_first
    }

    pub fn all(&self) -> Vec<Warning> {
        self.0.lock().clone()
    }
}
