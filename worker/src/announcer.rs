//! Joins every coordinator of a cluster, stays with them and leaves them.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tributary_proto::{Announcement, AnnouncementReply};
use tributary_spi::{Error, Result};
use url::Url;

use crate::Worker;
use crate::coordinator_link::CoordinatorLink;

const INTERVAL: Duration = Duration::from_millis(200);
const CALL_TIMEOUT: Duration = Duration::from_secs(3);
/// The tasks of a coordinator that has not answered for this long are dropped.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(8);

/// How to find a coordinator.
#[derive(Debug, Clone)]
pub enum Discovery {
    /// An entry of `discovery.uri`, whose `/v1/info` has the gRPC address.
    Http(Url),
    Grpc(Url),
}

/// How this worker presents itself.
pub struct Presence {
    pub http_uri: Url,
    pub grpc_uri: Url,
    pub environment: String,
    /// Differs after a restart.
    pub incarnation: String,
    /// Whether a coordinator has ever accepted it.
    pub joined: AtomicBool,
    pub leaving: CancellationToken,
}

/// The coordinators that someone has named: the config, or one of their group.
#[derive(Default)]
struct Named {
    /// By position in the config.
    listed: HashMap<usize, Url>,
    by_peers: HashMap<Url, Vec<Url>>,
}

impl Named {
    fn all(&self) -> HashSet<Url> {
        let by_peers = self.by_peers.values().flatten();
        self.listed.values().chain(by_peers).cloned().collect()
    }
}

struct Announcer {
    worker: Arc<Worker>,
    presence: Arc<Presence>,
    named: Mutex<Named>,
    /// Those that have taken the last announcement.
    answering: Mutex<HashSet<Url>>,
}

impl Worker {
    /// Announces this worker until it is leaving and no coordinator needs it any more.
    pub async fn stay_joined(self: Arc<Self>, listed: Vec<Discovery>, presence: Arc<Presence>) {
        let announcer = Arc::new(Announcer {
            worker: self,
            presence: Arc::clone(&presence),
            named: Mutex::default(),
            answering: Mutex::default(),
        });
        let mut locators = JoinSet::new();
        for (position, discovery) in listed.into_iter().enumerate() {
            match discovery {
                Discovery::Grpc(url) => drop(announcer.named.lock().listed.insert(position, url)),
                Discovery::Http(url) => {
                    locators.spawn(Arc::clone(&announcer).keep_locating(position, url));
                }
            }
        }
        let (mut served, mut serving) = (HashSet::new(), JoinSet::new());
        while !presence.leaving.is_cancelled() {
            while let Some(Ok(ended)) = serving.try_join_next() {
                served.remove(&ended);
            }
            let named = announcer.named.lock().all();
            for url in named.into_iter().filter(|url| served.insert(url.clone())) {
                serving.spawn(Arc::clone(&announcer).serve(url));
            }
            let pause = if served.is_empty() {
                INTERVAL / 20
            } else {
                INTERVAL
            };
            presence.leaving.run_until_cancelled(sleep(pause)).await;
        }
        serving.join_all().await;
    }
}

impl Announcer {
    /// A coordinator may come back on another port.
    async fn keep_locating(self: Arc<Self>, position: usize, http: Url) {
        let mut last_problem = None;
        loop {
            let known = self.named.lock().listed.get(&position).cloned();
            if known.is_none_or(|url| !self.answering.lock().contains(&url)) {
                match self.worker.engine.peers.locate(&http).await {
                    Ok(url) => {
                        self.named.lock().listed.insert(position, url);
                        last_problem = None;
                    }
                    Err(problem) => report_once(&mut last_problem, &http, problem),
                }
            }
            sleep(INTERVAL).await;
        }
    }

    /// Returns its argument once that coordinator is gone for good, or has let this worker go.
    async fn serve(self: Arc<Self>, url: Url) -> Url {
        let (mut last_answer, mut last_problem) = (Instant::now(), None);
        loop {
            let leaving = self.presence.leaving.is_cancelled();
            let reply = timeout(CALL_TIMEOUT, self.announce(&url, leaving)).await;
            match reply.unwrap_or_else(|_| Err(Error::internal("No answer"))) {
                Ok(reply) if leaving && !reply.needed => return url,
                Ok(reply) => {
                    self.presence.joined.store(true, Ordering::Relaxed);
                    self.answering.lock().insert(url.clone());
                    let peers = reply.coordinators.iter().flat_map(|it| Url::parse(it));
                    (self.named.lock().by_peers).insert(url.clone(), peers.collect());
                    (last_answer, last_problem) = (Instant::now(), None);
                }
                Err(problem) => {
                    self.answering.lock().remove(&url);
                    if leaving && self.worker.reports_for(&url).is_empty() {
                        return url;
                    }
                    report_once(&mut last_problem, &url, problem);
                    if last_answer.elapsed() > ORPHAN_TIMEOUT && self.give_up(&url) {
                        return url;
                    }
                }
            }
            tokio::select! {
                () = sleep(INTERVAL) => {}
                () = self.presence.leaving.cancelled(), if !leaving => {}
            }
        }
    }

    /// Drops the coordinator's tasks, and tells whether nobody names it any more.
    fn give_up(&self, coordinator: &Url) -> bool {
        for report in self.worker.reports_for(coordinator) {
            tracing::warn!(query = report.query_id, %coordinator, "dropping orphaned tasks");
            self.worker.end_query(&report.query_id, false);
        }
        let mut named = self.named.lock();
        // While none answers, what they last said is all that there is to go by.
        if !self.answering.lock().is_empty() {
            named.by_peers.remove(coordinator);
        }
        let is_forgotten = !named.all().contains(coordinator);
        if is_forgotten {
            self.worker.forget_catalogs_of(coordinator);
        }
        is_forgotten
    }

    async fn announce(&self, url: &Url, leaving: bool) -> Result<AnnouncementReply> {
        let Self {
            worker, presence, ..
        } = self;
        let announcement = Announcement {
            node_id: worker.node_id.clone(),
            http_uri: presence.http_uri.to_string(),
            grpc_uri: presence.grpc_uri.to_string(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            environment: presence.environment.clone(),
            incarnation: presence.incarnation.clone(),
            threads: worker.engine.limits.threads as u32,
            leaving,
            load: Some(worker.engine.load()),
            queries: worker.reports_for(url),
        };
        let link = CoordinatorLink::for_announcements(&worker.engine.peers, url.clone())?;
        let reply = link.announce(announcement).await?;
        for query_id in &reply.ended_queries {
            worker.end_query(query_id, false);
        }
        Ok(reply)
    }
}

fn report_once(last: &mut Option<Error>, coordinator: &Url, problem: Error) {
    if last.as_ref() != Some(&problem) {
        tracing::warn!(%coordinator, %problem, "cannot join the cluster; trying again");
    }
    *last = Some(problem);
}
