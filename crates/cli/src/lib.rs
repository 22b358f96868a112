//! The `tributary` binary: reads config, picks connectors and wires the other crates into a node.
//!
//! Start at [`node::Node`]; [`commands`] holds the command line. Only this crate names connectors.

pub mod commands;
pub mod node;
