//! A report for people, for code scanners and for lineage services.

mod open_lineage;
mod sarif;
mod text;

pub use open_lineage::{DEFAULT_NAMESPACE, open_lineage};
pub use sarif::sarif;
pub use text::{size_in_words, text};
