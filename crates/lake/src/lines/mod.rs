//! Hive's formats of one row a line: delimited text, CSV and JSON.
//!
//! Hive reads whatever does not fit its table as NULL. That is done only for a lenient format;
//! otherwise such text fails the query, which says what it is.

mod columns;
mod fields;
mod layout_checks;
mod reader;
mod render;
mod source;
mod values;

use serde::{Deserialize, Serialize};
use tributary_spi::Column;

pub(crate) use reader::read;
pub use render::render_value;
pub(crate) use render::{render_header, render_rows};
pub use values::parse_value;

/// Ends the message of a failure that a lenient format would not have had.
const LENIENT_HINT: &str = "To read such text as Hive does, set hive.malformed-text=NULL in the catalog, or the catalog's session property malformed_text";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct LineFormat {
    pub syntax: LineSyntax,
    /// Those that the file was written with, in its order.
    pub columns: Vec<Column>,
    pub header_lines: u64,
    pub footer_lines: u64,
    pub lenient: bool,
    /// Whether the file is known to have been written as its table says, so that every line is a row.
    pub is_from_a_writer: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum LineSyntax {
    Delimited {
        /// Between columns, then between the elements of those, and so on down.
        separators: Vec<u8>,
        escape: Option<u8>,
        null: String,
        last_takes_rest: bool,
    },
    Csv {
        separator: u8,
        quote: u8,
        escape: u8,
    },
    Json,
}

impl LineFormat {
    /// Whether to look for what people and spreadsheets put in a file besides its rows.
    fn is_wary(&self) -> bool {
        !self.lenient && !self.is_from_a_writer
    }

    /// Whether a part of a file can be read without the rest.
    pub(crate) fn can_be_cut(&self) -> bool {
        self.header_lines <= 1 && self.footer_lines == 0
    }
}

impl LineSyntax {
    /// Between columns.
    fn separator(&self) -> Option<u8> {
        match self {
            Self::Delimited { separators, .. } => separators.first().copied(),
            Self::Csv { separator, .. } => Some(*separator),
            Self::Json => None,
        }
    }
}
