//! The messages and services between nodes.
