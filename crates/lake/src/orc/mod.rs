//! ORC. orc-rust decodes all but the commonest columns; what to read of a file is decided here.
//!
//! Its statistics are taken from the file's own messages, since the library puts zero or the empty
//! string in place of a bound that a writer left out.

mod flat;
mod messages;
mod reader;
mod schema;
mod statistics;
mod tail;

pub(crate) use messages::with_field_ids;
pub(crate) use reader::read;
pub(crate) use tail::Tail;
