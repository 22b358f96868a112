//! Asks the coordinator for a scan's splits: one at a time, or several if they are soon read.

use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tributary_proto::SplitRequest;
use tributary_spi::Result;

use super::scan_filters::ScanFilters;
use crate::{Task, Work};

/// Long beside a call to the coordinator, and short enough that readers still finish together.
const WORK_PER_REQUEST: Duration = Duration::from_millis(15);
const MAX_SPLITS_PER_REQUEST: u32 = 32;

/// In a task's config, it has a scan read this and ask for no more.
#[derive(Default)]
pub(super) struct GivenSplit(pub Mutex<Option<Work>>);

pub(super) struct SplitSupply {
    request: Option<SplitRequest>,
    most: u32,
    held: std::vec::IntoIter<Work>,
    received: Option<Instant>,
}

impl SplitSupply {
    pub fn new(request: SplitRequest, may_stop_early: bool) -> Self {
        Self {
            request: Some(request),
            most: if may_stop_early {
                1
            } else {
                MAX_SPLITS_PER_REQUEST
            },
            held: Vec::new().into_iter(),
            received: None,
        }
    }

    pub fn only(given: &GivenSplit) -> Self {
        Self {
            request: None,
            most: 1,
            held: Vec::from_iter(given.0.lock().take()).into_iter(),
            received: None,
        }
    }

    pub async fn next(
        &mut self,
        task: &Task,
        filters: Option<&mut ScanFilters>,
    ) -> Result<Option<Work>> {
        let Some(request) = self.request.as_mut().filter(|_| self.held.len() == 0) else {
            return Ok(self.held.next());
        };
        request.count = match self.received.map(|received| received.elapsed()) {
            Some(taken) if taken < WORK_PER_REQUEST => (request.count * 2).min(self.most),
            _ => request.count.div_ceil(2),
        };
        request.missing_filters = filters
            .as_ref()
            .map_or_else(Vec::new, |it| it.missing(&task.query));
        let assignment = task.coordinator.next_splits(request.clone()).await?;
        task.query.filters.lock().extend(assignment.filters);
        if let Some(filters) = filters {
            filters.take_up(&task.query);
        }
        (self.held, self.received) = (assignment.work.into_iter(), Some(Instant::now()));
        Ok(self.held.next())
    }
}
