//! Functions of text and bytes.

mod letter_case;
mod regexp;
mod strings;
mod trimming;

use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[
        letter_case::FUNCTIONS,
        regexp::FUNCTIONS,
        strings::FUNCTIONS,
        trimming::FUNCTIONS,
    ],
    kernels: &[strings::KERNELS],
};
