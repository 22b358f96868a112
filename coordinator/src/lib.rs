//! Accepts queries, plans them, deals their splits to workers and hands their rows to clients.
//!
//! Start at [`Coordinator::submit`], which makes a [`Query`]. The first [`Query::poll`] starts
//! `driver`, which takes the statement through parsing, analysis, planning and execution.
//!
//! Every coordinator of a group does so. They share records through the state store, tell each
//! other what they run in `peers`, and stand in for each other in `takeover`.
//!
//! Protocols only translate: every way in goes through those two calls. This crate names no
//! connector but its own `system` catalog and `information_schema`.

// The futures of a statement nest deeper than the compiler expects.
#![recursion_limit = "256"]

mod active;
mod admission;
mod advisor;
mod affinity;
mod audit;
mod caches;
mod catalogs;
mod cluster_service;
mod column_values;
mod coordinator;
mod cubes;
mod data_center;
mod derivations;
mod driver;
mod entrance;
mod execution;
pub mod flight;
mod history;
mod indexes;
mod information_schema;
mod jobs;
mod listener;
mod materialized;
mod members;
mod metrics;
mod peers;
pub mod postgres;
mod precheck;
pub mod protocol;
mod query;
mod records;
mod rows;
mod session_defaults;
mod slug;
mod split_queue;
mod state;
mod statistics;
mod summary;
mod system;
mod takeover;
mod warnings;

pub use catalogs::SYSTEM_CATALOG;
pub use cluster_service::cluster_service;
pub use coordinator::Coordinator;
pub use entrance::{Caller, Entrance};
pub use listener::encrypted_connections;
pub use members::Member;
pub use metrics::metrics;
pub use peers::peer_service;
pub use query::{Progress, Query, QueryState, QueryStats, QueryStatus, Update};
pub use state::{RUNNING_STATE, open_store, store_transport};
pub use tributary_spi::SessionChange;
pub use warnings::{Warning, WarningKind};
