//! Adds, removes and replaces members while the group runs.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use futures::future::join_all;
use openraft::ChangeMembers;
use serde::{Deserialize, Serialize};
use tokio::time::timeout;

use super::elections::is_majority;
use super::joining::refuse_another_group;
use super::network::Call;
use super::{LOYALTY, Member, Replica, Status};
use crate::{Error, Result};

/// For a new member to fetch the state, and for each step of a change.
pub(super) const CHANGE_TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Change {
    /// It also replaces any member of its name, which it was before it lost its disk.
    Add {
        id: u64,
        member: Member,
        replacing: Option<String>,
    },
    Remove(String),
    /// A member has another address or name.
    Move(u64, Member),
}

impl Replica {
    pub(super) async fn change_members(&self, change: Change) -> Result<()> {
        let ((id, leader), _) = self.find_leader(self.write_patience()).await?;
        if id == self.id {
            return self.change_as_leader(change).await;
        }
        let call = Call::ChangeAsLeader(change);
        (self.network.ask((id, &leader), call, 2 * CHANGE_TIMEOUT)).await
    }

    pub(super) async fn change_as_leader(&self, change: Change) -> Result<()> {
        let _one_at_a_time = self.changing.lock().await;
        self.confirm_leadership().await?;
        let own = self.status();
        match change {
            Change::Add {
                id,
                member,
                replacing,
            } => self.add(&own, (id, member), replacing).await,
            Change::Remove(name) => {
                let leaving = named(&own, &name)?;
                self.set_voters(&own.voters - &leaving).await?;
                self.forget(leaving).await?;
                tracing::info!(node = name, "a coordinator was removed");
                Ok(())
            }
            Change::Move(id, member) if own.members.contains_key(&id) => {
                let moved = BTreeMap::from([(id, member)]);
                self.commit(ChangeMembers::SetNodes(moved)).await
            }
            Change::Move(_, member) => Err(no_such_member(&own, &member.name)),
        }
    }

    /// A leader that died in the middle of a change has left both the old voters and the new.
    pub(super) async fn finish_interrupted_change(&self) -> Result<()> {
        let Ok(_one_at_a_time) = self.changing.try_lock() else {
            return Ok(());
        };
        match self.membership().membership().get_joint_config().as_slice() {
            [_, new] if self.leased_term().is_some() => self.commit(new.clone().into()).await,
            _ => Ok(()),
        }
    }

    async fn add(
        &self,
        own: &Status,
        (id, member): (u64, Member),
        replacing: Option<String>,
    ) -> Result<()> {
        let name = member.name.clone();
        let newcomer: Status = (self.network.ask((id, &member), Call::Status, LOYALTY)).await?;
        refuse_another_group(&newcomer, own.group)?;
        let mut leaving = named(own, &name).unwrap_or_default();
        leaving.remove(&id);
        if !self.reachable(&leaving).await.is_empty() {
            let problem = format!("Another coordinator has the node.id '{name}'");
            return Err(Error::Refused(problem));
        }
        if let Some(replaced) = replacing.filter(|replaced| *replaced != name) {
            leaving.extend(named(own, &replaced)?);
        }
        // It votes only once it has the state, so that the quorum never waits for that.
        let learning = timeout(CHANGE_TIMEOUT, self.raft.add_learner(id, member, true)).await;
        if !matches!(learning, Ok(Ok(_))) {
            self.forget(BTreeSet::from([id])).await?;
            let problem = format!("The coordinator '{name}' could not fetch the state in time");
            return Err(Error::Refused(problem));
        }
        let mut voters = &own.voters - &leaving;
        voters.insert(id);
        self.set_voters(voters).await?;
        self.forget(leaving).await?;
        tracing::info!(node = name, "a coordinator joined");
        Ok(())
    }

    async fn set_voters(&self, voters: BTreeSet<u64>) -> Result<()> {
        if !is_majority(&self.reachable(&voters).await, &voters) {
            let problem = "This would leave too few running coordinators for a quorum";
            return Err(Error::Refused(problem.to_owned()));
        }
        self.commit(voters.into()).await
    }

    /// Removes those that are members without a vote.
    async fn forget(&self, mut ids: BTreeSet<u64>) -> Result<()> {
        let learners: BTreeSet<_> = self.membership().membership().learner_ids().collect();
        ids.retain(|id| learners.contains(id));
        if ids.is_empty() {
            return Ok(());
        }
        self.commit(ChangeMembers::RemoveNodes(ids)).await
    }

    async fn commit(&self, change: ChangeMembers<u64, Member>) -> Result<()> {
        match timeout(CHANGE_TIMEOUT, self.raft.change_membership(change, false)).await {
            Ok(Ok(_)) => Ok(()),
            _ => Err(Error::Unconfirmed),
        }
    }

    async fn reachable(&self, ids: &BTreeSet<u64>) -> BTreeSet<u64> {
        let members = self.status().members;
        let asked = members.iter().filter(|(id, _)| ids.contains(id));
        let answers = asked.map(|(id, member)| {
            self.network
                .ask::<Status>((*id, member), Call::Status, LOYALTY)
        });
        let answers = join_all(answers.collect::<Vec<_>>()).await;
        answers.into_iter().flatten().map(|peer| peer.id).collect()
    }
}

fn named(own: &Status, name: &str) -> Result<BTreeSet<u64>> {
    let found = own.members.iter().filter(|(_, member)| member.name == name);
    Some(found.map(|(id, _)| *id).collect::<BTreeSet<_>>())
        .filter(|ids| !ids.is_empty())
        .ok_or_else(|| no_such_member(own, name))
}

fn no_such_member(own: &Status, name: &str) -> Error {
    let names: Vec<_> = own.members.values().map(|it| it.name.as_str()).collect();
    Error::Refused(format!(
        "The group has no coordinator '{name}'. Its members are {}",
        names.join(", ")
    ))
}
