//! Takes the keys on the build side of a join to the scans on its probe side, wherever those run.
//!
//! `wiring` finds those scans at plan time. Each part of a build side then tells its keys to the
//! coordinator's [`FilterBoard`]. Once all have, the board prunes splits with their union, and hands
//! it to scans along with their next split.

mod board;
mod message;
mod wiring;

use std::fmt;
use std::sync::Arc;

use arrow::array::ArrayRef;
use datafusion::execution::TaskContext;
use tributary_spi::{KeyFilter, Result};

pub use board::FilterBoard;
pub use message::{filters_from_proto, filters_to_proto};
pub(crate) use wiring::wire_joins;

use crate::Task;

/// Filters with their numbers.
pub type Filters = Vec<(u32, Arc<KeyFilter>)>;

/// A filter, and the position of the key that makes it or of the scan's column that it tests.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FilterUse {
    pub filter: u32,
    pub position: usize,
}

impl fmt::Display for FilterUse {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "df{}", self.filter)
    }
}

/// The keys of a join in another cluster, which wants only the rows of this query that have them.
#[derive(Debug, Clone)]
pub struct ResultFilter {
    pub column: usize,
    pub keys: Arc<KeyFilter>,
}

/// The keys of one of the parts that make up a join's build side.
pub struct KeyReport {
    pub query_id: String,
    pub part: u32,
    pub parts: u32,
    pub filters: Filters,
}

/// Returns when the other parts have been told too, or are overdue. With no `keys`, nothing is known.
pub(crate) async fn publish(
    context: &TaskContext,
    filters: &[FilterUse],
    keys: Vec<ArrayRef>,
    null_matches: bool,
    (part, parts): (u32, u32),
) -> Result<()> {
    if filters.is_empty() {
        return Ok(());
    }
    let task = Task::of(context.session_config())?;
    let made = |used: &FilterUse| {
        let filter = keys
            .get(used.position)
            .map(|keys| KeyFilter::new(keys, null_matches, parts as usize));
        (used.filter, Arc::new(filter.unwrap_or_else(KeyFilter::all)))
    };
    let filters: Filters = filters.iter().map(made).collect();
    drop(keys);
    if parts == 1 {
        task.query.filters.lock().extend(filters.clone());
    }
    let query_id = task.query.session.query_id.clone();
    task.coordinator
        .report_keys(KeyReport {
            query_id,
            part,
            parts,
            filters,
        })
        .await
}
