//! Answers the calls of other coordinators and of operators.

use std::path::Path;

use openraft::raft::AppendEntriesResponse;
use serde::Serialize;

use super::Replica;
use super::network::{Call, Recipient, Request};
use crate::command::{Command, Expect, Proposal};
use crate::snapshot::Snapshot;
use crate::{Error, Result};

impl Replica {
    /// The other end of [`Transport::call`](super::Transport::call).
    pub async fn answer(&self, request: &[u8]) -> Vec<u8> {
        let Ok(Request { meant_for, call }) = serde_json::from_slice(request) else {
            let problem = "The coordinator cannot read this call. Use one version of Tributary";
            return reply::<()>(Err(Error::Refused(problem.to_owned())));
        };
        if let Err(refusal) = self.accept(meant_for, &call).await {
            return reply::<()>(Err(refusal));
        }
        match call {
            Call::Append(request) => {
                let response = self.raft.append_entries(request).await;
                if !matches!(response, Ok(AppendEntriesResponse::HigherVote(_)) | Err(_)) {
                    self.note_contact();
                }
                reply(response.map_err(Error::interrupted))
            }
            Call::Vote(request) => {
                let response = self.raft.vote(request).await;
                if response.as_ref().is_ok_and(|it| it.vote_granted) {
                    self.postpone_campaign();
                }
                reply(response.map_err(Error::interrupted))
            }
            Call::Snapshot(request) => reply(Ok(self.raft.install_snapshot(request).await)),
            Call::Status => reply(Ok(self.status())),
            Call::ReadIndex => reply(self.confirm_leadership().await),
            Call::Propose(proposal) => reply(self.propose(proposal).await),
            Call::ChangeAsLeader(change) => reply(self.change_as_leader(change).await),
            Call::Change(change) => reply(self.change_members(change).await),
            Call::Backup => reply(self.backup().await),
            Call::Restore(backup, spared) => reply(self.restore(&backup, &spared).await),
        }
    }

    async fn accept(&self, meant_for: Option<Recipient>, call: &Call) -> Result<()> {
        let Some(Recipient { id, group }) = meant_for else {
            return Ok(());
        };
        let carries_state = matches!(call, Call::Append(_) | Call::Snapshot(_));
        if id == self.id && carries_state && self.group().is_none() {
            self.change_identity(|identity| identity.group = identity.group.or(group))
                .await?;
        }
        if id == self.id && self.group().is_none_or(|own| Some(own) == group) {
            return Ok(());
        }
        let name = &self.member.name;
        Err(Error::Refused(format!(
            "The coordinator '{name}' is not the member that was called"
        )))
    }

    /// Also tells whether a quorum has confirmed that it lacks nothing.
    async fn backup(&self) -> Result<(String, bool)> {
        let is_current = self.catch_up().await;
        Ok((self.machine.snapshot().encode()?, is_current))
    }

    /// Takes several entries of the log. If it is cut short, doing it again finishes it.
    async fn restore(&self, backup: &str, spared: &[String]) -> Result<usize> {
        let mut restored = Snapshot::decode(backup.as_bytes(), Path::new("The backup"))?.records;
        restored.retain(|(kind, _), _| !spared.contains(kind));
        if !self.catch_up().await {
            return Err(Error::NoQuorum);
        }
        let mut surplus = self.machine.memory().copy();
        surplus.retain(|name, _| !restored.contains_key(name) && !spared.contains(&name.0));
        let count = restored.len();
        let commands = (restored.into_iter().map(|(name, json)| (name, Some(json))))
            .chain(surplus.into_keys().map(|name| (name, None)))
            .map(|(name, json)| Command::new(name, json, Expect::Anything));
        for (number, proposal) in Proposal::batches(commands).into_iter().enumerate() {
            self.write(proposal).await.map_err(|error| match error {
                Error::NoQuorum if number > 0 => Error::Unconfirmed,
                error => error,
            })?;
        }
        Ok(count)
    }
}

fn reply<T: Serialize>(outcome: Result<T>) -> Vec<u8> {
    serde_json::to_vec(&outcome).unwrap_or_default()
}
