//! What a query's client is told besides its result.

use parking_lot::Mutex;

const FINDING: u32 = 0x1_8100;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum WarningKind {
    StaleState,
    UnreadableIndex,
    ExpiredCube,
}

impl WarningKind {
    fn code(self) -> (u32, &'static str) {
        match self {
            Self::StaleState => (0x1_8000, "STALE_STATE"),
            Self::UnreadableIndex => (0x1_8001, "UNREADABLE_INDEX"),
            Self::ExpiredCube => (0x1_8002, "EXPIRED_CUBE"),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Warning {
    /// The number and the name that clients see.
    pub code: u32,
    pub name: String,
    pub message: String,
}

#[derive(Debug, Default)]
pub(crate) struct Warnings(Mutex<Vec<Warning>>);

impl Warnings {
    /// Keeps the first of each kind, and returns whether this is it.
    pub fn add(&self, kind: WarningKind, message: &str) -> bool {
        let (mut warnings, (code, name)) = (self.0.lock(), kind.code());
        let is_first = warnings.iter().all(|warning| warning.code != code);
        if is_first {
            let (name, message) = (name.to_owned(), message.to_owned());
            warnings.push(Warning {
                code,
                name,
                message,
            });
        }
        is_first
    }

    /// The pre-check's, named after its rule. A second attempt at a query finds the same again.
    pub fn add_finding(&self, rule: &str, message: String) {
        let warning = Warning {
            code: FINDING,
            name: rule.to_uppercase().replace('-', "_"),
            message,
        };
        let mut warnings = self.0.lock();
        if !warnings.contains(&warning) {
            warnings.push(warning);
        }
    }

    pub fn all(&self) -> Vec<Warning> {
        self.0.lock().clone()
    }
}
