//! The formats of results. Each holds no more than a page or so, however long the result.

mod csv;
mod json;
mod table;

use std::borrow::Cow;

use serde_json::Value;
use tributary_client::{Column, Row};

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// Comma-separated values under a header row
    Csv,
    /// One JSON object a row
    Json,
}

/// Prints one result.
pub trait Printer {
    fn rows(&mut self, rows: Vec<Row>, out: &mut String);

    /// Prints what was held back.
    fn finish(&mut self, _out: &mut String) {}
}

impl Format {
    pub fn printer(self, columns: &[Column]) -> Box<dyn Printer> {
        match self {
            Self::Table => Box::new(table::Table::new(columns)),
            Self::Csv => Box::new(csv::Csv::new(columns)),
            Self::Json => Box::new(json::JsonLines::new(columns)),
        }
    }
}

/// `None` for NULL. Arrays, maps and rows are shown as JSON.
fn text(value: &Value) -> Option<Cow<'_, str>> {
    match value {
        Value::Null => None,
        Value::String(text) => Some(text.into()),
        other => Some(other.to_string().into()),
    }
}
