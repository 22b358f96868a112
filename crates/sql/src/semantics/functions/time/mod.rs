//! Functions of dates and times.

mod date_fields;
mod dates;
mod durations;
mod formatting;
mod instants;
mod parameters;
mod session;

use super::Family;
use crate::semantics::time::zones;

pub(super) const FAMILY: Family = Family {
    tables: &[
        date_fields::FUNCTIONS,
        dates::FUNCTIONS,
        durations::FUNCTIONS,
        formatting::FUNCTIONS,
        instants::FUNCTIONS,
        session::FUNCTIONS,
    ],
    kernels: &[
        dates::KERNELS,
        formatting::KERNELS,
        instants::KERNELS,
        zones::KERNELS,
    ],
};
