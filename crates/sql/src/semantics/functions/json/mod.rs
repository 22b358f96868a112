//! Functions of JSON.

use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[],
    kernels: &[],
};
