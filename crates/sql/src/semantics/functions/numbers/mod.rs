//! Functions of numbers.

mod math;
mod rounding;

use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[math::FUNCTIONS, rounding::FUNCTIONS],
    kernels: &[math::KERNELS],
};
