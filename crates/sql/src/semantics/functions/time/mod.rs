//! Functions of dates and times.

mod date_fields;
mod dates;
mod session;

use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[date_fields::FUNCTIONS, dates::FUNCTIONS, session::FUNCTIONS],
    kernels: &[dates::KERNELS],
};
