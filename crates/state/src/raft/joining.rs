//! Founds a group or joins one, and keeps this member's address in it true.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::future::join_all;
use tokio::time::sleep;
use url::Url;

use super::membership::{CHANGE_TIMEOUT, Change};
use super::network::{Call, Request, Sighting, status_at};
use super::{Replica, Status};
use crate::{Error, Result};

const INTERVAL: Duration = Duration::from_millis(200);
const SURVEY_TIMEOUT: Duration = Duration::from_secs(1);
/// While all is well, the listed coordinators are asked only to find one of another group.
const SURVEY_INTERVAL: Duration = Duration::from_secs(10);

impl Replica {
    pub(super) async fn stay_joined(self: Arc<Self>, listed: Vec<Url>) {
        // Until then openraft's metrics show no members, whatever the log holds.
        let _ = self.raft.is_initialized().await;
        let (mut last_problem, mut surveyed) = (None, None::<Instant>);
        loop {
            let has_joined = self.identity.lock().await.has_joined;
            let outcome = if !has_joined {
                self.join(&listed).await
            } else if !self.has_quorum() || surveyed.is_none_or(|at| at.elapsed() > SURVEY_INTERVAL)
            {
                surveyed = Some(Instant::now());
                self.look_around(&listed).await
            } else {
                self.correct_membership().await
            };
            if let Err(problem) = outcome
                && last_problem.replace(problem.clone()).as_ref() != Some(&problem)
            {
                tracing::warn!(%problem, "the group of coordinators is not complete");
            }
            sleep(INTERVAL).await;
        }
    }

    async fn join(&self, listed: &[Url]) -> Result<()> {
        if self.is_voter() {
            return self.change_identity(|it| it.has_joined = true).await;
        }
        if self.group() == Some(self.id) || (self.group().is_none() && listed.is_empty()) {
            return self.found().await;
        }
        let answers = self.survey(listed).await;
        let in_groups = || {
            let others = answers.iter().flatten().filter(|peer| peer.id != self.id);
            others.filter(|peer| peer.group.is_some())
        };
        if let Some(host) = in_groups().max_by_key(|peer| peer.has_leader) {
            let change = Change::Add {
                id: self.id,
                member: self.member.clone(),
                replacing: None,
            };
            let (transport, address) = (&*self.network.transport, &host.member.grpc_uri);
            return Request::for_anyone(Call::Change(change))
                .send(transport, address, 2 * CHANGE_TIMEOUT)
                .await;
        }
        // One that is silent may be in a group already, and a second group would split the cluster.
        let all: Vec<Status> = answers.into_iter().collect::<Result<_>>()?;
        if self.group().is_none() && all.iter().map(|peer| peer.id).min() == Some(self.id) {
            self.found().await?;
        }
        Ok(())
    }

    async fn found(&self) -> Result<()> {
        self.change_identity(|it| it.group = it.group.or(Some(it.id)))
            .await?;
        let is_new = !self
            .raft
            .is_initialized()
            .await
            .map_err(Error::interrupted)?;
        if is_new && self.group() == Some(self.id) {
            let members = std::collections::BTreeMap::from([(self.id, self.member.clone())]);
            (self.raft.initialize(members).await).map_err(Error::interrupted)?;
        }
        Ok(())
    }

    async fn survey(&self, listed: &[Url]) -> Vec<Result<Status>> {
        let ask = |http| status_at(&*self.network.transport, http, SURVEY_TIMEOUT);
        join_all(listed.iter().map(ask)).await
    }

    async fn look_around(&self, listed: &[Url]) -> Result<()> {
        let members = self.status().members;
        let mut outcome = Ok(());
        for peer in self.survey(listed).await.into_iter().flatten() {
            if let Some(member) = members.get(&peer.id) {
                let sighting = Sighting {
                    recorded: member.grpc_uri.clone(),
                    found: peer.member.grpc_uri,
                };
                self.network.sightings.lock().insert(peer.id, sighting);
            } else if let Err(refusal) = refuse_another_group(&peer, self.group()) {
                outcome = Err(refusal);
            }
        }
        outcome
    }

    async fn correct_membership(&self) -> Result<()> {
        self.finish_interrupted_change().await?;
        if self.membership().membership().get_node(&self.id) == Some(&self.member) {
            return Ok(());
        }
        self.change_members(Change::Move(self.id, self.member.clone()))
            .await
    }
}

pub(super) fn refuse_another_group(peer: &Status, own: Option<u64>) -> Result<()> {
    if peer.group.is_none() || peer.group == own {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "The coordinator '{}' is in another group. For it to join this one, stop it, move away the \
         folder 'raft' in its node.data-dir, and start it with all coordinators in discovery.uri",
        peer.member.name
    )))
}
