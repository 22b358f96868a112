//! How long a function may make a value, so that a small query cannot take a node's memory.

use tributary_spi::Result;

use crate::semantics::expression::invalid_argument;

const MEGABYTE: usize = 1 << 20;

/// For what is joined, padded or added to a text.
pub fn check_size(bytes: usize) -> Result<()> {
    check(bytes, 1)
}

/// For another form of a value that is there already, which nested calls could double each time.
pub fn check_encoded_size(bytes: usize) -> Result<()> {
    check(bytes, 32)
}

fn check(bytes: usize, megabytes: usize) -> Result<()> {
    if bytes > megabytes * MEGABYTE {
        return Err(invalid_argument(format!(
            "The resulting string is larger than {megabytes} MB"
        )));
    }
    Ok(())
}

/// As much of a value as an error shows.
pub fn excerpt(text: &str) -> &str {
    &text[..text.floor_char_boundary(1000)]
}
