//! Functions of text and bytes.

mod bytes;
mod characters;
pub(super) mod compiled;
mod encodings;
mod format;
mod hashes;
mod letter_case;
pub(super) mod limits;
pub(super) mod nullable;
mod regexp;
mod similarity;
mod splitting;
mod strings;
mod trimming;
mod uri;
mod url;

use super::Family;

pub(super) const FAMILY: Family = Family {
    tables: &[
        // Text comes before bytes, so that a bare NULL is taken for text.
        strings::FUNCTIONS,
        bytes::FUNCTIONS,
        characters::FUNCTIONS,
        encodings::FUNCTIONS,
        format::FUNCTIONS,
        hashes::FUNCTIONS,
        letter_case::FUNCTIONS,
        regexp::FUNCTIONS,
        similarity::FUNCTIONS,
        splitting::FUNCTIONS,
        trimming::FUNCTIONS,
        url::FUNCTIONS,
    ],
    kernels: &[format::KERNELS, regexp::KERNELS, strings::KERNELS],
};
