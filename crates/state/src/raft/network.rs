//! The calls that one coordinator makes to another, as JSON over a [`Transport`].

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use openraft::error::{InstallSnapshotError, RPCError, RaftError, RemoteError, Unreachable};
use openraft::network::{Backoff, RPCOption};
use openraft::raft::{
    AppendEntriesRequest, AppendEntriesResponse, InstallSnapshotRequest, InstallSnapshotResponse,
    VoteRequest, VoteResponse,
};
use openraft::{RaftNetwork, RaftNetworkFactory};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use url::Url;

use super::membership::Change;
use super::{HEARTBEAT, Member, Status, Types};
use crate::command::Proposal;
use crate::{Error, Result};

/// Errors are text for a person.
#[async_trait]
pub trait Transport: Send + Sync {
    /// Gives the request to [`Replica::answer`](super::Replica::answer) at that gRPC address.
    async fn call(&self, address: &Url, request: Vec<u8>) -> Result<Vec<u8>, String>;

    /// The gRPC address of the coordinator with that HTTP address.
    async fn locate(&self, http: &Url) -> Result<Url, String>;
}

#[derive(Serialize, Deserialize)]
pub(super) enum Call {
    Append(AppendEntriesRequest<Types>),
    Vote(VoteRequest<u64>),
    Snapshot(InstallSnapshotRequest<Types>),
    Status,
    // These three are for the leader.
    ReadIndex,
    Propose(Proposal),
    ChangeAsLeader(Change),
    // Any member takes these.
    Change(Change),
    Backup,
    /// A backup, and the kinds of record to leave as they are.
    Restore(String, Vec<String>),
}

#[derive(Serialize, Deserialize)]
pub(super) struct Request {
    /// An address may have passed to another member, or to another cluster.
    pub meant_for: Option<Recipient>,
    pub call: Call,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Recipient {
    pub id: u64,
    pub group: Option<u64>,
}

impl Request {
    pub fn for_anyone(call: Call) -> Self {
        Self {
            meant_for: None,
            call,
        }
    }

    pub async fn send<T: DeserializeOwned>(
        self,
        transport: &dyn Transport,
        address: &str,
        limit: Duration,
    ) -> Result<T> {
        let exchange = async {
            let url = Url::parse(address).map_err(|cause| cause.to_string())?;
            let request = serde_json::to_vec(&self).map_err(|cause| cause.to_string())?;
            let reply = transport.call(&url, request).await?;
            serde_json::from_slice(&reply).map_err(|_| "its answer makes no sense".to_owned())
        };
        in_time(address, limit, exchange).await?
    }
}

/// Asks whichever coordinator has that HTTP address.
pub(super) async fn status_at(
    transport: &dyn Transport,
    http: &Url,
    limit: Duration,
) -> Result<Status> {
    let address = in_time(http.as_str(), limit, transport.locate(http)).await?;
    let request = Request::for_anyone(Call::Status);
    request.send(transport, address.as_str(), limit).await
}

async fn in_time<T>(
    address: &str,
    limit: Duration,
    work: impl Future<Output = Result<T, String>>,
) -> Result<T> {
    let outcome = tokio::time::timeout(limit, work).await;
    outcome
        .unwrap_or_else(|_| Err(format!("no answer in {limit:?}")))
        .map_err(|cause| Error::Unreachable {
            address: address.to_owned(),
            cause,
        })
}

#[derive(Clone)]
pub(super) struct Network {
    pub transport: Arc<dyn Transport>,
    pub group: Arc<Mutex<Option<u64>>>,
    /// Where members were last seen. If most have moved, no quorum is left to record that.
    pub sightings: Arc<Mutex<HashMap<u64, Sighting>>>,
}

pub(super) struct Sighting {
    pub recorded: String,
    pub found: String,
}

impl Network {
    pub async fn ask<T: DeserializeOwned>(
        &self,
        (id, member): (u64, &Member),
        call: Call,
        limit: Duration,
    ) -> Result<T> {
        let address = match self.sightings.lock().get(&id) {
            Some(seen) if seen.recorded == member.grpc_uri => seen.found.clone(),
            _ => member.grpc_uri.clone(),
        };
        let group = *self.group.lock();
        let meant_for = Some(Recipient { id, group });
        let request = Request { meant_for, call };
        request.send(&*self.transport, &address, limit).await
    }
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, id: u64, member: &Member) -> Link {
        Link {
            network: self.clone(),
            id,
            member: member.clone(),
        }
    }
}

pub(super) struct Link {
    network: Network,
    id: u64,
    member: Member,
}

type Reply<T, E = openraft::error::Infallible> =
    Result<T, RPCError<u64, Member, RaftError<u64, E>>>;

impl Link {
    async fn ask<T: DeserializeOwned, E: std::error::Error>(
        &self,
        call: Call,
        option: RPCOption,
    ) -> Reply<T, E> {
        let target = (self.id, &self.member);
        let reply = self.network.ask(target, call, option.hard_ttl()).await;
        reply.map_err(|error| Unreachable::new(&error).into())
    }
}

impl RaftNetwork<Types> for Link {
    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        option: RPCOption,
    ) -> Reply<AppendEntriesResponse<u64>> {
        self.ask(Call::Append(request), option).await
    }

    async fn vote(
        &mut self,
        request: VoteRequest<u64>,
        option: RPCOption,
    ) -> Reply<VoteResponse<u64>> {
        self.ask(Call::Vote(request), option).await
    }

    async fn install_snapshot(
        &mut self,
        request: InstallSnapshotRequest<Types>,
        option: RPCOption,
    ) -> Reply<InstallSnapshotResponse<u64>, InstallSnapshotError> {
        let reply: Result<_, RaftError<u64, InstallSnapshotError>> =
            self.ask(Call::Snapshot(request), option).await?;
        reply.map_err(|refusal| RemoteError::new(self.id, refusal).into())
    }

    fn backoff(&self) -> Backoff {
        Backoff::new(std::iter::repeat(HEARTBEAT / 2))
    }
}
