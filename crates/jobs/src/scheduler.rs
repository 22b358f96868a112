//! Keeps a task going for each job that the store says is running.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio_util::task::AbortOnDropHandle;
use tributary_state::Store;

use crate::record::Work;
use crate::runner::Runner;
use crate::{Host, Job, State, Status, ingest, replicate, upkeep};

pub(crate) const LOOK_INTERVAL: Duration = Duration::from_millis(100);

/// Runs until it is dropped, which stops all its jobs. `budget` is in bytes for each round of compaction.
pub async fn schedule(host: Arc<dyn Host>, store: Store, budget: u64) {
    let start_upkeep = || {
        AbortOnDropHandle::new(tokio::spawn(upkeep::keep_up(
            Arc::clone(&host),
            store.clone(),
            budget,
        )))
    };
    let (mut upkeep, mut tasks, mut seen) = (
        start_upkeep(),
        HashMap::<String, AbortOnDropHandle<()>>::new(),
        None,
    );
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        // A task ends only by a panic.
        if upkeep.is_finished() {
            upkeep = start_upkeep();
        }
        if seen.replace(store.revision()) == Some(store.revision())
            && !tasks.values().any(|it| it.is_finished())
        {
            continue;
        }
        let jobs = store.all::<Job>();
        for status in store
            .all::<Status>()
            .iter()
            .filter(|it| jobs.iter().all(|job| job.id != it.job_id))
        {
            drop(store.remove::<Status>(&status.job_id).await);
        }
        let running = jobs
            .into_iter()
            .filter(|it| it.state == State::Running && it.source().is_some());
        let task = |job: Job| {
            let (id, going) = (
                job.id.clone(),
                tasks.remove(&job.id).filter(|it| !it.is_finished()),
            );
            let start = || {
                AbortOnDropHandle::new(tokio::spawn(feed(Runner::new(
                    job,
                    Arc::clone(&host),
                    store.clone(),
                ))))
            };
            (id, going.unwrap_or_else(start))
        };
        tasks = running.map(task).collect();
    }
}

async fn feed(mut runner: Runner) {
    let (work, mut records) = (runner.job.work.clone(), i64::MAX);
    loop {
        // The scheduler learns only at its next look that the job was paused or dropped.
        if !runner.is_wanted() {
            tokio::time::sleep(LOOK_INTERVAL).await;
            continue;
        }
        let began = Instant::now();
        let has_more = match &work {
            Work::Ingest(job) => ingest::step(&mut runner, job, &mut records).await,
            Work::Replicate { source } => replicate::step(&mut runner, source).await,
            Work::Maintain(_) => return,
        };
        tokio::time::sleep(runner.conclude(began, has_more).await).await;
    }
}
