//! The one connector for SQL databases.
//!
//! Start at [`RemoteConnector`]. A database supplies a [`Dialect`] (its spelling, catalog queries,
//! type map and table of what is safe to push) and a [`Transport`] (its driver).
//!
//! A filter is sent only in a form that selects exactly the rows Trino would. A value is read
//! exactly or fails the query. A result is never held whole, and a connection goes back to the
//! pool only after its statement has ended; any other is cancelled at the source and closed.

mod batch;
mod config;
mod connector;
mod dialect;
mod filter;
mod jdbc_url;
mod json;
mod metadata;
mod pool;
mod select;
mod statistics;
mod transport;

pub use batch::{BadValue, BatchBuilder, Cell, ColumnBuilder};
pub use config::{DecimalFit, SourceConfig, TypeRules, choice};
pub use connector::RemoteConnector;
pub use dialect::{Condition, Dialect, Mapping, PlanSize, Pushdown, Shape};
pub use jdbc_url::{JdbcUrl, Login, UrlSyntax};
pub use statistics::ColumnStatistics;
pub use transport::{Connection, Progress, Record, Transport, source_error};
