//! Jobs: statements that the cluster runs again and again, to fill tables and to keep them healthy.
//!
//! Start at [`schedule`], which the active coordinator runs. Each step of `ingest`, `replicate` or
//! `upkeep` is an ordinary statement, with its owner's rights.
//!
//! How far a job has come is stored in its table, in the same commit as the rows, and nowhere else.
//! So a step that is cut off, repeated or run by two coordinators at once still lands once.

mod ingest;
mod record;
mod replicate;
mod runner;
mod scheduler;
mod upkeep;

use std::sync::Arc;

use arrow::array::RecordBatch;
use async_trait::async_trait;
use tributary_spi::{Catalogs, Result, Session};

pub use record::{Job, State, Status};
pub use scheduler::schedule;

/// The coordinator, as a job sees it.
#[async_trait]
pub trait Host: Send + Sync {
    async fn catalogs(&self) -> Result<Arc<Catalogs>>;

    /// Dropping this cancels the statement, unless it is committing.
    async fn run(&self, sql: String, session: Session) -> Result<Outcome>;
}

#[derive(Default)]
pub struct Outcome {
    pub written_rows: u64,
    pub batches: Vec<RecordBatch>,
}
