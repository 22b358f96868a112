//! The history of queries, and what is learned from it.
//!
//! Start at [`Record`], which every statement leaves in the [`Log`]. The [`Tuner`] turns one run of a
//! query into the settings of the next. [`reports`] and [`Warehouse`] sum up many records, and the
//! [`Advisor`] makes proposals of them, which it carries out as ordinary statements.
//!
//! Nothing here can change the answer to a query, or make one wait for a disk.

mod drafts;
mod log;
mod name;
mod proposals;
mod record;
pub mod reports;
mod spelling;
mod tuner;
mod usage;
mod warehouse;

pub use log::{History, Log, Stored};
pub use name::Name;
pub use proposals::{Advisor, Answer, Host, Proposal, SOURCE, Shown};
pub use record::{ColumnLineage, ColumnSource, Evidence, FORMAT, Phase, PhaseName, Record};
pub use tuner::{Lesson, Run, Tuner};
pub use warehouse::Warehouse;

fn now() -> i64 {
    chrono::Utc::now().timestamp_millis()
}

fn millis(time: std::time::Duration) -> i64 {
    time.as_millis().try_into().unwrap_or(i64::MAX)
}
