//! The time zone in which a column's instants are shown.

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Zone(u16);

impl Zone {
    pub const UTC: Self = Self(0);
}
