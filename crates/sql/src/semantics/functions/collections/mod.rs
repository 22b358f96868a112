//! Functions of arrays, maps and rows.

mod basics;

pub(crate) use self::basics::row_field;
use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[basics::FUNCTIONS],
    kernels: &[basics::KERNELS],
};
