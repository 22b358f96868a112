//! Functions of JSON. A `json` value is held as its text, which [`Reader`] walks without building it.

mod arrays;
mod constructors;
mod documents;
mod extraction;
mod queries;
mod reader;
mod sql_path;
mod strings;
mod tree;

use super::Family;

pub(in crate::semantics) use self::documents::{canonical_json, parsed_text};
pub(in crate::semantics) use self::reader::{Fault, Read, Reader, Token};
pub(in crate::semantics) use self::strings::{compare_utf16, write_string};
pub(in crate::semantics) use self::tree::{Node, Style, write_float, write_java_decimal};
pub(in crate::semantics) use super::text::limits::{check_encoded_size, excerpt};

pub(super) const FAMILY: Family = Family {
    tables: &[
        arrays::FUNCTIONS,
        constructors::FUNCTIONS,
        documents::FUNCTIONS,
        extraction::FUNCTIONS,
        queries::FUNCTIONS,
    ],
    kernels: &[constructors::KERNELS, queries::KERNELS],
};
