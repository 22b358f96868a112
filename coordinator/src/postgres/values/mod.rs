//! Trino's types and values as PostgreSQL's.

mod binary;
mod literals;
mod parameters;
mod results;
mod text;
mod types;

pub use literals::array_elements;
pub use parameters::parameter;
pub use results::{describe, write_rows};
pub use types::{
    SCALAR_TYPES, declared_type, inferred_type, is_declared, is_numeric, type_length,
    type_modifier, type_name, wire_type,
};

use super::failure::{Failure, Result};

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;
/// Binary dates and timestamps count from 2000-01-01.
const EPOCH_DAYS: i32 = 10_957;
const EPOCH_MICROS: i64 = EPOCH_DAYS as i64 * MICROS_PER_DAY;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Text = 0,
    Binary = 1,
}

/// None for text throughout, one for all values, or one for each.
#[derive(Clone, Default)]
pub struct Formats(pub Vec<Format>);

impl Formats {
    pub fn of(&self, index: usize) -> Format {
        let format = self.0.get(index).or(self.0.first());
        format.copied().unwrap_or(Format::Text)
    }

    pub fn check(&self, values: usize) -> Result<()> {
        match self.0.len() {
            count if count <= 1 || count == values => Ok(()),
            count => Err(Failure::protocol(format!(
                "The message has {count} formats for {values} values"
            ))),
        }
    }
}
