//! Asks the coordinator for a scan's splits: one at a time, or several if they are soon read.

use std::time::{Duration, Instant};

use tributary_proto::SplitRequest;
use tributary_spi::Result;

use super::scan_filters::ScanFilters;
use crate::{Task, Work};

/// Long beside a call to the coordinator, and short enough that readers still finish together.
const WORK_PER_REQUEST: Duration = Duration::from_millis(15);
const MAX_SPLITS_PER_REQUEST: u32 = 32;

pub(super) struct SplitSupply {
    request: SplitRequest,
    most: u32,
    held: std::vec::IntoIter<Work>,
    received: Option<Instant>,
}

impl SplitSupply {
    pub fn new(request: SplitRequest, may_stop_early: bool) -> Self {
        Self {
            request,
            most: if may_stop_early {
                1
            } else {
                MAX_SPLITS_PER_REQUEST
            },
            held: Vec::new().into_iter(),
            received: None,
        }
    }

    pub async fn next(&mut self, task: &Task, filters: &mut ScanFilters) -> Result<Option<Work>> {
        if let Some(work) = self.held.next() {
            return Ok(Some(work));
        }
        let count = self.request.count;
        self.request.count = match self.received.map(|received| received.elapsed()) {
            Some(taken) if taken < WORK_PER_REQUEST => (count * 2).min(self.most),
            _ => count.div_ceil(2),
        };
        self.request.missing_filters = filters.missing(&task.query);
        let assignment = task.coordinator.next_splits(self.request.clone()).await?;
        task.query.filters.lock().extend(assignment.filters);
        filters.take_up(&task.query);
        (self.held, self.received) = (assignment.work.into_iter(), Some(Instant::now()));
        Ok(self.held.next())
    }
}
