//! A node's figures in Prometheus's text format.

use std::fmt::{Display, Write};
use std::time::Duration;

use tributary_proto::{CacheLoad, NodeLoad};
use tributary_spi::{Counter, ErrorType};

use crate::{Coordinator, QueryState};

const BUCKET_SECONDS: [f64; 8] = [0.01, 0.1, 0.5, 1.0, 5.0, 30.0, 300.0, f64::INFINITY];
const ERROR_TYPES: [ErrorType; 4] = [
    ErrorType::User,
    ErrorType::Internal,
    ErrorType::InsufficientResources,
    ErrorType::External,
];

#[derive(Default)]
pub(crate) struct Counters {
    pub retries: Counter,
    pub takeovers: Counter,
    finished: Counter,
    failed: [Counter; ERROR_TYPES.len()],
    /// Each query counts in the first bucket that holds it.
    durations: [Counter; BUCKET_SECONDS.len()],
    total_micros: Counter,
}

impl Counters {
    pub fn count_end(&self, elapsed: Duration, error: Option<ErrorType>) {
        let mut failed = ERROR_TYPES.iter().zip(&self.failed);
        let failed = failed.find(|(kind, _)| Some(**kind) == error);
        failed.map_or(&self.finished, |(_, count)| count).add(1);
        let bucket = BUCKET_SECONDS.partition_point(|bound| *bound < elapsed.as_secs_f64());
        self.durations[bucket].add(1);
        self.total_micros.add(elapsed.as_micros() as u64);
    }
}

#[derive(Default)]
struct Page(String);

impl Page {
    /// A name that ends in `_total` is a counter.
    fn one(&mut self, name: &str, help: &str, value: impl Display) {
        self.family(name, help, [(String::new(), value)]);
    }

    /// Each sample has what follows the name, such as its labels.
    fn family(
        &mut self,
        name: &str,
        help: &str,
        samples: impl IntoIterator<Item = (String, impl Display)>,
    ) {
        let kind = match name.rsplit('_').next() {
            Some("total") => "counter",
            Some("seconds") => "histogram",
            _ => "gauge",
        };
        let _ = writeln!(self.0, "# HELP tributary_{name} {help}");
        let _ = writeln!(self.0, "# TYPE tributary_{name} {kind}");
        for (suffix, value) in samples {
            let _ = writeln!(self.0, "tributary_{name}{suffix} {value}");
        }
    }
}

fn label(name: &str, value: &str) -> String {
    let value = (value.replace('\\', r"\\").replace('"', "\\\"")).replace('\n', r"\n");
    format!("{{{name}=\"{value}\"}}")
}

pub fn metrics(load: NodeLoad, coordinator: Option<&Coordinator>) -> String {
    let mut page = Page::default();
    page.one("tasks", "Tasks that run on this node.", load.tasks);
    page.one(
        "memory_bytes",
        "Memory that operators hold.",
        load.memory_bytes,
    );
    page.one(
        "memory_limit_bytes",
        "node.max-memory.",
        load.memory_limit_bytes,
    );
    page.one("spill_bytes", "Size of the spill files.", load.spill_bytes);
    caches(&mut page, &load.caches);
    if let Some(coordinator) = coordinator {
        queries(&mut page, coordinator);
        cluster(&mut page, coordinator);
    }
    page.0
}

fn caches(page: &mut Page, caches: &[CacheLoad]) {
    let mut family = |name, help, figure: fn(&CacheLoad) -> u64| {
        let samples = caches
            .iter()
            .map(|it| (label("cache", &it.name), figure(it)));
        page.family(name, help, samples);
    };
    family("cache_hits_total", "Lookups that were answered.", |it| {
        it.hits
    });
    family("cache_misses_total", "Lookups that were not.", |it| {
        it.misses
    });
    family("cache_bytes", "What the cache holds.", |it| it.bytes);
    family("cache_limit_bytes", "What it may hold.", |it| it.max_bytes);
}

fn queries(page: &mut Page, coordinator: &Coordinator) {
    let states: Vec<_> = (coordinator.live_queries().iter().map(|it| it.state())).collect();
    let queued = states
        .iter()
        .filter(|it| **it == QueryState::Queued)
        .count();
    let running = states.iter().filter(|it| !it.is_done()).count() - queued;
    page.one("queries_queued", "Queries that wait here.", queued);
    page.one("queries_running", "Queries that run from here.", running);

    let counters = &coordinator.counters;
    let finished = counters.finished.get();
    page.one(
        "queries_finished_total",
        "Queries that succeeded.",
        finished,
    );
    let failed = ERROR_TYPES.iter().zip(&counters.failed);
    let failed = failed.map(|(kind, count)| (label("type", kind.name()), count.get()));
    page.family("queries_failed_total", "Queries that failed.", failed);
    let (retries, takeovers) = (counters.retries.get(), counters.takeovers.get());
    page.one(
        "query_retries_total",
        "Attempts after a lost worker.",
        retries,
    );
    page.one(
        "query_takeovers_total",
        "Queries taken from a lost peer.",
        takeovers,
    );

    let (mut samples, mut count) = (Vec::new(), 0);
    for (bound, within) in BUCKET_SECONDS.iter().zip(&counters.durations) {
        count += within.get();
        let bound = bound.to_string().replace("inf", "+Inf");
        samples.push((format!("_bucket{}", label("le", &bound)), count as f64));
    }
    samples.push(("_sum".to_owned(), counters.total_micros.get() as f64 / 1e6));
    samples.push(("_count".to_owned(), count as f64));
    page.family("query_duration_seconds", "From submission to end.", samples);

    let usage = coordinator.admission.usage();
    let groups = || (usage.iter()).map(|(path, it)| (label("group", &path.join(".")), it));
    let running = groups().map(|(group, usage)| (group, usage.running));
    page.family(
        "resource_group_running",
        "Queries that run from here.",
        running,
    );
    let queued = groups().map(|(group, usage)| (group, usage.queued));
    page.family("resource_group_queued", "Queries that wait here.", queued);
}

fn cluster(page: &mut Page, coordinator: &Coordinator) {
    let workers = coordinator.members.worker_set().workers.len();
    page.one("workers", "Workers that a new query would use.", workers);
    let coordinators = 1 + coordinator.peers.alive().len();
    page.one("coordinators", "Coordinators that answer.", coordinators);
    let quorum = u8::from(coordinator.has_quorum());
    page.one("state_quorum", "Whether changes can be made.", quorum);
    if let Some(status) = coordinator.store.replica().map(|it| it.status()) {
        let (active, applied) = (u8::from(status.is_active), status.applied.unwrap_or(0));
        page.one(
            "state_active",
            "Whether this is the active coordinator.",
            active,
        );
        let voters = if status.is_changing {
            0
        } else {
            status.voters.len()
        };
        page.one(
            "state_voters",
            "The group's voters, or 0 while they change.",
            voters,
        );
        page.one("state_term", "The Raft term.", status.term);
        page.one(
            "state_applied_index",
            "The last log entry applied.",
            applied,
        );
    }
}
