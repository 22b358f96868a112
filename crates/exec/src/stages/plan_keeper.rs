//! Keeps datafusion-distributed from forgetting the plan of a task that waits long for its turn.
//!
//! The crate drops a plan that nobody has asked for in ten minutes, as is the case for a probe side
//! behind so long a build. `benches/run long` runs such a query.

use std::time::Duration;

use datafusion_distributed::{MaybeEncoded, SetPlanRequest, TaskKey, Worker};
use futures::{StreamExt, stream};
use http::HeaderMap;
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use tokio_util::sync::CancellationToken;
use url::Url;
use uuid::Uuid;

use super::TaskTicket;

const REMINDER_INTERVAL: Duration = Duration::from_secs(180);

pub(super) struct PlanKeeper(UnboundedSender<(Reminder, CancellationToken)>);

/// The half that needs the worker, which is made from the other half.
pub(super) struct Keeping(UnboundedReceiver<(Reminder, CancellationToken)>);

struct Reminder {
    task: TaskKey,
    sender: String,
}

pub(super) fn new() -> (PlanKeeper, Keeping) {
    let (sender, receiver) = unbounded_channel();
    (PlanKeeper(sender), Keeping(receiver))
}

impl PlanKeeper {
    pub fn keep(&self, ticket: &TaskTicket, until: CancellationToken) {
        let task = TaskKey {
            query_id: Uuid::from_u128(ticket.plan_id),
            stage_id: ticket.stage as usize,
            task_number: ticket.index as usize,
        };
        let sender = ticket.coordinator.clone();
        let _ = self.0.send((Reminder { task, sender }, until));
    }
}

impl Keeping {
    pub async fn run(mut self, worker: Worker) {
        while let Some((reminder, until)) = self.0.recv().await {
            tokio::spawn(until.run_until_cancelled_owned(reminder.repeat(worker.clone())));
        }
    }
}

impl Reminder {
    /// A second plan for a task is refused and leaves the first as it is, but counts as a use.
    async fn repeat(self, worker: Worker) {
        let Ok(unused_url) = Url::parse(&self.sender) else {
            return;
        };
        loop {
            tokio::time::sleep(REMINDER_INTERVAL).await;
            let request = SetPlanRequest {
                task_key: self.task,
                task_count: 1,
                plan: MaybeEncoded::Encoded(Vec::new()),
                work_unit_feed_declarations: Vec::new(),
                target_worker_url: unused_url.clone(),
                query_start_time_ns: 0,
            };
            let no_messages = stream::empty().boxed();
            let refusal = worker.coordinator_channel(HeaderMap::new(), request, no_messages);
            drop(refusal.await);
        }
    }
}
