//! Properties files in the format of Trino and openLooKeng, and a node's settings.
//!
//! Start at [`Properties`]: a reader asks for each key it knows, then calls
//! [`Properties::finish_with`], which refuses what is left and suggests the nearest known key.
//!
//! Every error names the file and the key. This crate knows no connector's keys.

mod check;
mod data_cache;
mod foreign_files;
mod foreign_keys;
mod foreign_node_keys;
mod history;
mod hosts;
mod indexes;
mod jvm;
mod log_format;
mod node;
mod pattern;
mod properties;
mod resource_groups;
mod retry_policy;
mod security;
mod session;
mod text_file;
mod units;
mod watched;

pub use check::CheckConfig;
pub use data_cache::DataCacheConfig;
pub use foreign_keys::ForeignKeys;
pub use history::{AdvisorConfig, HistoryConfig};
pub use hosts::hosts_with_ports;
pub use indexes::IndexConfig;
pub use log_format::LogFormat;
pub use node::NodeConfig;
pub use pattern::Pattern;
pub use properties::{ConfigError, Properties, Result, with_environment};
pub use retry_policy::RetryPolicy;
pub use security::{
    AccessConfig, Keystore, PasswordConfig, SecurityConfig, TokenConfig, TokenKeys,
};
pub use session::SessionConfig;
pub use text_file::read_text;
pub use units::{DataSize, TimeSpan};
pub use watched::{Watched, WatchedFile, named_file};
