//! Joins a cluster, stays in it and leaves it.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tokio_util::sync::CancellationToken;
use tributary_proto::Announcement;
use tributary_spi::{Error, Result};
use url::Url;

use crate::Worker;
use crate::coordinator_link::CoordinatorLink;

const INTERVAL: Duration = Duration::from_millis(200);
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
/// The tasks of a coordinator that has not answered for this long are dropped.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(15);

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
    pub joined: AtomicBool,
    pub leaving: CancellationToken,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Info {
    grpc_uri: String,
}

impl Discovery {
    async fn resolve(&self) -> Result<Url> {
        let http = match self {
            Self::Grpc(url) => return Ok(url.clone()),
            Self::Http(url) => url.join("/v1/info").map_err(Error::internal)?,
        };
        let client = reqwest::Client::builder()
            .no_proxy()
            .tls_built_in_root_certs(false)
            .build();
        let info = async {
            client?
                .get(http)
                .send()
                .await?
                .error_for_status()?
                .json::<Info>()
                .await
        };
        Url::parse(&info.await.map_err(Error::internal)?.grpc_uri).map_err(Error::internal)
    }
}

impl Worker {
    /// Announces this worker until it is leaving and the coordinator no longer needs it.
    pub async fn stay_joined(self: Arc<Self>, discovery: Discovery, presence: Arc<Presence>) {
        let (mut coordinator, mut last_answer, mut last_problem) = (None, Instant::now(), None);
        loop {
            let leaving = presence.leaving.is_cancelled();
            let round = async {
                if coordinator.is_none() || last_problem.is_some() {
                    self.relink(&mut coordinator, discovery.resolve().await?)?;
                }
                let link = coordinator
                    .as_ref()
                    .ok_or_else(|| Error::internal("No coordinator is known"))?;
                self.announce(link, &presence, leaving).await
            };
            match tokio::time::timeout(CALL_TIMEOUT, round)
                .await
                .unwrap_or_else(|_| Err(Error::internal("No answer")))
            {
                Ok(needed) if leaving && !needed => return,
                Ok(_) => {
                    presence.joined.store(true, Ordering::Relaxed);
                    (last_answer, last_problem) = (Instant::now(), None);
                }
                Err(_) if leaving => return,
                Err(problem) => {
                    if last_problem.as_ref() != Some(&problem) {
                        tracing::warn!(%problem, "cannot join the cluster; trying again");
                    }
                    last_problem = Some(problem);
                    if let Some(link) = coordinator
                        .as_ref()
                        .filter(|_| last_answer.elapsed() > ORPHAN_TIMEOUT)
                    {
                        self.drop_queries_of(link);
                    }
                }
            }
            tokio::select! {
                () = tokio::time::sleep(INTERVAL) => {}
                () = presence.leaving.cancelled(), if !leaving => {}
            }
        }
    }

    /// A coordinator may come back on another port.
    fn relink(&self, link: &mut Option<CoordinatorLink>, url: Url) -> Result<()> {
        if let Some(former) = link.as_ref().filter(|former| former.url != url) {
            self.drop_queries_of(former);
        }
        *link = Some(CoordinatorLink::new(&self.engine.peers, url)?);
        Ok(())
    }

    fn drop_queries_of(&self, coordinator: &CoordinatorLink) {
        for report in self.reports_for(&coordinator.url) {
            self.end_query(&report.query_id, false);
        }
    }

    /// Returns whether a query still needs this worker.
    async fn announce(
        &self,
        coordinator: &CoordinatorLink,
        presence: &Presence,
        leaving: bool,
    ) -> Result<bool> {
        let announcement = Announcement {
            node_id: self.node_id.clone(),
            http_uri: presence.http_uri.to_string(),
            grpc_uri: presence.grpc_uri.to_string(),
            version: env!("CARGO_PKG_VERSION").to_owned(),
            environment: presence.environment.clone(),
            threads: self.engine.limits.threads as u32,
            leaving,
            load: Some(self.engine.load()),
            queries: self.reports_for(&coordinator.url),
        };
        let reply = coordinator.announce(announcement).await?;
        for query_id in &reply.ended_queries {
            self.end_query(query_id, false);
        }
        Ok(reply.needed)
    }
}
