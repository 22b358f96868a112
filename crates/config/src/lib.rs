//! Properties files in the format of Trino and openLooKeng, and a node's settings.
//!
//! Start at [`Properties`]: a reader asks for each key it knows, then calls
//! [`Properties::finish`], which refuses what is left and suggests the nearest known key.
//!
//! Every error names the file and the key. This crate knows no connector's keys.

mod node;
mod properties;
mod units;

pub use node::NodeConfig;
pub use properties::{ConfigError, Properties, Result};
pub use units::{DataSize, TimeSpan};
