//! Functions of numbers.

mod bits;
mod buckets;
mod distributions;
mod math;
mod rounding;
mod statistics;
mod transcendental;

use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[
        bits::FUNCTIONS,
        buckets::FUNCTIONS,
        math::FUNCTIONS,
        rounding::FUNCTIONS,
        statistics::FUNCTIONS,
        transcendental::FUNCTIONS,
    ],
    kernels: &[],
};
