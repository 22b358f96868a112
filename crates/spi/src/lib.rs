//! The contract between the engine and its connectors.
//!
//! Start at [`Connector`]. The coordinator asks it for a [`Table`] and for the [`Split`]s of a
//! [`Scan`]; a worker asks it to read one split as Arrow batches.
//!
//! Whatever crosses nodes here is plain serialisable data, with no connection or secret inside.
//! This crate knows no SQL text and no connector.

mod cache;
mod catalog;
mod change;
mod connector;
mod constraint;
mod domain;
mod error;
mod error_code;
mod expiring;
mod fence;
mod file_index;
mod handle;
pub mod ipc;
mod job;
mod key_filter;
mod key_set;
mod live_constraint;
mod properties;
pub mod region;
mod rights;
mod scan;
mod session;
mod sieve;
mod site;
mod summary;
mod table;
mod types;
mod value;
mod view;
mod zone;

pub use cache::{Cache, CacheFigures, cache_figures};
pub use catalog::{Catalog, CatalogDefinition, Catalogs, ConnectorFactory, PATH_CATALOG};
pub use change::{
    AsOf, ChangeKind, Growth, SortKey, TableChange, TableDetails, WriteLayout, WriteTarget,
};
pub use connector::{BatchStream, Connector, Grouping, SplitStream, refuse};
pub use constraint::{Conjunction, Constraint};
pub use domain::{Domain, Range};
pub use error::{Error, Location, Result, nearest_name};
pub use error_code::{ErrorCode, ErrorType};
pub use expiring::Expiring;
pub use fence::Fence;
pub use file_index::{
    ColumnKey, FilePruner, IndexKind, IndexMethod, ListedFile, RowRuns, Selection, StoredColumn,
    StoredFiles,
};
pub use handle::{Handle, Version};
pub use job::{
    ChangeLog, Checkpoint, DELETED_COLUMN, Finding, FullName, JobStep, Landing, LogPosition,
    Offsets, Reading, SEQUENCE_COLUMN, Slice, Stretch, Wanted,
};
pub use key_filter::KeyFilter;
pub use key_set::KeySet;
pub use live_constraint::LiveConstraint;
pub use properties::{PropertyList, PropertyOwner, PropertyValue};
pub use rights::{Action, IndexPrivilege, Privilege, Rights, RuleExpression, TableRights, denied};
pub use scan::{Counter, Home, ReadRequest, Scan, Split};
pub use session::{Identity, Isolation, Session, SessionChange, SessionProperty, Transaction};
pub use sieve::{RowTest, Sieve};
pub use site::{Declined, Site};
pub use summary::{Groups, Merge, Outline, Subtotal, Summary};
pub use table::{Column, ColumnEstimate, Estimate, Placement, Table, TableName};
pub use types::{RowField, SqlType};
pub use value::Value;
pub use view::{MaterializedView, View};
pub use zone::Zone;
