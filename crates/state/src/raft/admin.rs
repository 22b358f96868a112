//! An operator's client of the group, through any one coordinator.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use serde::de::DeserializeOwned;
use url::Url;

use super::joining::refuse_another_group;
use super::membership::{CHANGE_TIMEOUT, Change};
use super::network::{Call, Recipient, Request, status_at};
use super::{Member, Status, Transport};
use crate::snapshot::Snapshot;
use crate::{Error, Result};

const STATUS_TIMEOUT: Duration = Duration::from_secs(5);

pub struct Admin {
    transport: Arc<dyn Transport>,
    /// That of the coordinator which is asked.
    pub status: Status,
}

impl Admin {
    /// Takes the coordinator that knows most, of those at these HTTP addresses.
    pub async fn connect(transport: Arc<dyn Transport>, listed: &[Url]) -> Result<Self> {
        let ask = |http| status_at(&*transport, http, STATUS_TIMEOUT);
        let answers = join_all(listed.iter().map(ask)).await;
        let rank = |answer: &Result<Status>| {
            let status = answer.as_ref().ok()?;
            Some((status.is_active, status.has_leader, status.last_log))
        };
        let best = answers.into_iter().rev().max_by_key(rank);
        let status = best.ok_or_else(|| Error::Refused("No coordinator is named".to_owned()))??;
        Ok(Self { transport, status })
    }

    /// Each member with its own word, if it answers.
    pub async fn members(&self) -> Vec<(u64, &Member, Option<Status>)> {
        let ask = async |(id, member): (&u64, &Member)| {
            let (id, group) = (*id, self.status.group);
            let request = Request {
                meant_for: Some(Recipient { id, group }),
                call: Call::Status,
            };
            let answer = request.send(&*self.transport, &member.grpc_uri, STATUS_TIMEOUT);
            answer.await.ok()
        };
        let answers = join_all(self.status.members.iter().map(ask)).await;
        let members = self.status.members.iter().zip(answers);
        let mut members: Vec<_> = members.map(|((id, it), word)| (*id, it, word)).collect();
        members.sort_by_key(|(_, member, _)| &member.name);
        members
    }

    /// Returns the name of the coordinator at that HTTP address, once it votes.
    pub async fn add(&self, http: &Url, replacing: Option<String>) -> Result<String> {
        let newcomer = status_at(&*self.transport, http, STATUS_TIMEOUT).await?;
        refuse_another_group(&newcomer, self.status.group)?;
        let name = newcomer.member.name.clone();
        let change = Change::Add {
            id: newcomer.id,
            member: newcomer.member,
            replacing,
        };
        self.ask(Call::Change(change)).await.map(|()| name)
    }

    pub async fn remove(&self, name: String) -> Result<()> {
        self.ask(Call::Change(Change::Remove(name))).await
    }

    /// Also tells whether a quorum has confirmed that it lacks nothing.
    pub async fn backup(&self) -> Result<(String, bool)> {
        self.ask(Call::Backup).await
    }

    /// Makes the records of all kinds but the `spared` ones those of the backup, and returns their
    /// number. Errors name `origin`.
    pub async fn restore(&self, backup: &[u8], origin: &Path, spared: &[&str]) -> Result<usize> {
        let checked = Snapshot::decode(backup, origin)?.encode()?;
        let spared = spared.iter().map(ToString::to_string).collect();
        self.ask(Call::Restore(checked, spared)).await
    }

    async fn ask<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        let address = &self.status.member.grpc_uri;
        Request::for_anyone(call)
            .send(&*self.transport, address, 4 * CHANGE_TIMEOUT)
            .await
    }
}
