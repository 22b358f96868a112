//! Two digests that are made side by side.

use std::hash::{Hash, Hasher};
use std::iter::Sum;
use std::ops::Add;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash64;

/// Equal plans have equal ones. The reverse is only likely, so no answer may depend on it.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
pub struct Signature {
    pub exact: Digest,
    /// It ignores literals.
    pub template: Digest,
}

/// It is stored as text, since JSON's readers round large numbers.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize,
)]
#[serde(into = "String", try_from = "String")]
pub struct Digest(pub u64);

impl Digest {
    pub fn of(value: &(impl Hash + ?Sized)) -> Self {
        let mut hasher = XxHash64::with_seed(0);
        value.hash(&mut hasher);
        Self(hasher.finish())
    }

    fn then(self, next: Self) -> Self {
        let both = u128::from(self.0) << 64 | u128::from(next.0);
        Self(XxHash64::oneshot(0, &both.to_le_bytes()))
    }
}

impl From<Digest> for String {
    fn from(digest: Digest) -> Self {
        format!("{:016x}", digest.0)
    }
}

impl TryFrom<String> for Digest {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

impl Signature {
    pub fn of(value: &(impl Hash + ?Sized)) -> Self {
        let digest = Digest::of(value);
        Self {
            exact: digest,
            template: digest,
        }
    }

    pub(super) fn of_literal(value: &(impl Hash + ?Sized)) -> Self {
        Self {
            exact: Digest::of(value),
            template: Digest(1),
        }
    }

    /// Of the two in this order.
    pub fn then(self, next: Self) -> Self {
        Self {
            exact: self.exact.then(next.exact),
            template: self.template.then(next.template),
        }
    }
}

/// Of the two in any order.
impl Add for Signature {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            exact: Digest(self.exact.0.wrapping_add(other.exact.0)),
            template: Digest(self.template.0.wrapping_add(other.template.0)),
        }
    }
}

impl Sum for Signature {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), Add::add)
    }
}
