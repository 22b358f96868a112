//! Queues a statement, holds it to its limits, and runs it again when it loses a worker.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use datafusion::common::human_readable_size;
use tokio::time::sleep;
use tributary_config::RetryPolicy;
use tributary_exec::Settings;
use tributary_spi::{Action, Error, ErrorCode, Result, Rights, Session};
use tributary_sql::{QueryType, Statement};

use super::Driver;
use crate::{Coordinator, Query, WarningKind};

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// Each retry waits this much longer than the one before, which gives a worker time to restart.
const RETRY_DELAY_STEP: Duration = Duration::from_secs(1);
/// For this long after its start a coordinator may not yet have heard from its workers.
const WORKERS_EXPECTED: Duration = Duration::from_secs(1);

pub(crate) async fn run(coordinator: &Coordinator, query: &Query) -> Result<()> {
    let (config, settings) = (
        &coordinator.config,
        Settings::new(&query.session().properties)?,
    );
    (coordinator.entrance.access).require(&query.session().identity, Action::RunQueries)?;
    let statement = parse(query)?;
    let query_type = statement.query_type(&query.inputs().prepared_statements);
    let only_reads = matches!(
        query_type,
        QueryType::Select | QueryType::Explain | QueryType::Describe
    );
    query.cover.only_reads.store(only_reads, Ordering::Relaxed);
    let work = async {
        let enqueue =
            || (coordinator.admission).enqueue(query.session(), settings.priority, query_type);
        let mut place = (!query.inputs().is_nested).then(enqueue).transpose()?;
        if let Some(place) = &mut place {
            query.set_group(place.group.clone());
            let queued_too_long =
                exceed_time("queued time", [config.max_queued_time], Duration::ZERO);
            within(query, queued_too_long, place.turn()).await;
        }
        query.set_planning();
        let time_limits = [config.max_execution_time, settings.max_execution_time];
        let exceeded = async {
            tokio::select! {
                error = exceed_time("time", time_limits, Duration::ZERO) => error,
                error = exceed_memory(query, config.query_memory) => error,
            }
        };
        let policy = settings.retry_policy.unwrap_or(config.retry_policy);
        let may_be_stale =
            settings.metadata_cache && matches!(query_type, QueryType::Select | QueryType::Explain);
        let attempts = attempt_until_done(coordinator, query, statement, policy, may_be_stale);
        within(query, exceeded, attempts).await
    };
    let time_limits = [config.max_run_time, settings.max_run_time];
    within(query, exceed_time("time", time_limits, query.age()), work).await
}

fn parse(query: &Query) -> Result<Statement> {
    match query.inputs().parameters {
        Some(_) => tributary_sql::parse_numbered(query.sql()),
        None => tributary_sql::parse(query.sql()),
    }
}

async fn attempt_until_done(
    coordinator: &Coordinator,
    query: &Query,
    statement: Statement,
    policy: RetryPolicy,
    may_be_stale: bool,
) -> Result<()> {
    if statement.may_use_catalogs() && !coordinator.store.catch_up().await {
        (coordinator.derivations).refuse_if_needed_by(&query.session().identity)?;
        let message =
            "This coordinator has no quorum, so it has used the catalogs that it last knew";
        query.warnings.add(WarningKind::StaleState, message);
    }
    coordinator.refuse_if_claimed(query)?;
    let (catalogs, mut parsed) = (coordinator.catalogs.pin(), Some(statement));
    let most_retries = match policy {
        RetryPolicy::None => 0,
        _ => coordinator.config.retry_attempts,
    };
    let caches_metadata = (catalogs.names().filter_map(|name| catalogs.get(name)))
        .any(|it| it.connector.caches_metadata());
    let write_epoch = (caches_metadata && may_be_stale).then(|| coordinator.caches.write_epoch());
    let mut retries = 0;
    loop {
        let driver = Driver {
            coordinator,
            query,
            context: (coordinator.engine)
                .open_query(session(query, retries, write_epoch), Arc::clone(&catalogs))?,
            catalogs: Arc::clone(&catalogs),
            usage: Default::default(),
            holds_rows: policy == RetryPolicy::Query,
            memory: Default::default(),
        };
        let statement = parsed.take().map_or_else(|| parse(query), Ok)?;
        let may_retry = retries < most_retries;
        let outcome = tokio::select! {
            outcome = driver.run(statement) => outcome,
            error = lose_a_worker(coordinator, query), if may_retry => Err(error),
        };
        // One that failed may have changed something too.
        if caches_metadata
            && query.has_begun_commit()
            && let Err(error) = coordinator.caches.note_write().await
        {
            let message = format!(
                "Other coordinators may see this write only as their caches expire: {error}"
            );
            query.warnings.add(WarningKind::StaleState, &message);
        }
        let is_passing = |error: &Error| match error.code {
            ErrorCode::RemoteTaskError => true,
            ErrorCode::NoNodesAvailable => {
                retries > 0 || coordinator.started.elapsed() < WORKERS_EXPECTED
            }
            _ => false,
        };
        match outcome {
            Err(error) if may_retry && is_passing(&error) && query.rewind() => {
                tracing::warn!(query = query.id(), %error, "running a query again");
            }
            outcome => return outcome,
        }
        coordinator.counters.retries.add(1);
        if let Some(failed) = query.execution() {
            // It waits for the lost worker's last figures.
            tokio::spawn(async move { failed.end(false).await });
        }
        sleep(RETRY_DELAY_STEP * retries as u32).await;
        coordinator.members.call_the_roll().await;
        retries += 1;
    }
}

fn session(query: &Query, retries: usize, write_epoch: Option<u64>) -> Arc<Session> {
    let mut session = Session {
        write_epoch,
        ..Session::clone(query.session())
    };
    // Workers may still have tasks of an earlier attempt, or of the query's former coordinator.
    if retries > 0 || query.cover.handover.is_some() {
        session.query_id = format!("{}.{:08x}", query.id(), rand::random::<u32>());
    }
    Arc::new(session)
}

/// A worker that hangs is missed here long before its connections time out. A query that cannot
/// run again waits for those, since it may need nothing more from that worker.
async fn lose_a_worker(coordinator: &Coordinator, query: &Query) -> Error {
    loop {
        sleep(CHECK_INTERVAL).await;
        let used = query.execution().map(|it| it.workers_used());
        let lost = used.and_then(|used| coordinator.members.unheard(used));
        if let Some(worker) = lost.filter(|_| query.can_rewind()) {
            let message = format!("The worker at {worker} has stopped announcing itself");
            return Error::new(ErrorCode::RemoteTaskError, message);
        }
    }
}

/// A limit cancels the query, which stops the work unless a write is committing.
async fn within<T>(
    query: &Query,
    exceeded: impl Future<Output = Error>,
    work: impl Future<Output = T>,
) -> T {
    let watch = async {
        query.cancel(exceeded.await);
        std::future::pending::<Infallible>().await
    };
    tokio::select! {
        outcome = work => outcome,
        never = watch => match never {},
    }
}

async fn exceed_time<const N: usize>(
    what: &str,
    limits: [Option<Duration>; N],
    spent: Duration,
) -> Error {
    let Some(limit) = limits.into_iter().flatten().min() else {
        return std::future::pending().await;
    };
    sleep(limit.saturating_sub(spent)).await;
    Error::new(
        ErrorCode::ExceededTimeLimit,
        format!("Query exceeded maximum {what} limit of {limit:?}"),
    )
}

async fn exceed_memory(query: &Query, limit: Option<u64>) -> Error {
    let Some(limit) = limit else {
        return std::future::pending().await;
    };
    while query
        .execution()
        .is_none_or(|execution| execution.memory() <= limit)
    {
        sleep(CHECK_INTERVAL).await;
    }
    let limit = human_readable_size(limit as usize);
    Error::new(
        ErrorCode::ExceededGlobalMemoryLimit,
        format!("Query exceeded distributed user memory limit of {limit}"),
    )
}
