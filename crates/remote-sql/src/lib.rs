//! What connectors to sources that speak SQL share: databases, and clusters in other data centres.
//!
//! Start at [`Select`], which turns scans and the nodes above them into one query for any
//! [`Dialect`]. For a database [`RemoteConnector`] does all the rest, given a [`Database`] (its
//! catalog queries and type map) and a [`Transport`] (its driver).
//!
//! Something is sent only in a form that gives exactly what Trino would. A value is read exactly or
//! fails the query. A result is never held whole, and a connection goes back to the pool only after
//! its statement has ended; any other is cancelled at the source and closed.

mod batch;
mod changes;
mod config;
mod connector;
mod database;
mod dialect;
mod jdbc_url;
mod json;
mod metadata;
mod pool;
mod query;
mod splits;
mod statistics;
mod tls;
mod transport;
mod write;

pub use batch::{BadValue, BatchBuilder, Cell, ColumnBuilder};
pub use changes::Logs;
pub use config::{DecimalFit, SourceConfig, TypeRules, choice};
pub use connector::RemoteConnector;
pub use database::{Database, Mapping, PlanSize, Ranges};
pub use dialect::{
    Abilities, Call, Condition, Constant, Dialect, Operation, Pushdown, Shape, Term, Use,
    qualified, quote,
};
pub use jdbc_url::{JdbcUrl, Login, UrlSyntax};
pub use metadata::passed_query;
pub use query::{
    Allowed, Select,
    filter::{MAX_RANGES as MAX_LISTED_KEYS, standard_literal},
    numbers, push_down,
};
pub use splits::holding;
pub use statistics::{ColumnStatistics, sample_value};
pub use tls::{Tls, TlsMode};
pub use transport::{Connection, Progress, Record, Transport, source_error};
pub use write::{Destination, formatter};
