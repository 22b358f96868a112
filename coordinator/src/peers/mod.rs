//! The other coordinators of the group: whether they live, and what they run.
//!
//! None of this goes through Raft, so it costs no disk sync and goes on without a quorum.

mod service;

use std::collections::BTreeMap;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use futures::future::join_all;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;
use tributary_exec::from_status;
use tributary_proto::peer_client::PeerClient;
use tributary_proto::{Json, NodeLoad};
use tributary_spi::{Error, ErrorCode, Result};
use url::Url;

pub use self::service::peer_service;
use crate::admission::GroupUsage;
use crate::coordinator::MAX_LIVE_QUERIES;
use crate::takeover::owner_lost;
use crate::{Coordinator, Member};

const INTERVAL: Duration = Duration::from_millis(200);
/// Bounds the rate of exchanges while a resource group is near its limit.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(5);
pub(crate) const CALL_TIMEOUT: Duration = Duration::from_secs(1);
/// A coordinator that has not answered for this long is lost.
const SILENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy)]
pub(crate) enum Method {
    Exchange,
    KeepCopy,
    SealCopy,
    ListQueries,
    ListTasks,
    KillQuery,
    ListCheckHits,
    ReadHistory,
}

/// What a coordinator says of itself.
#[derive(Serialize, Deserialize)]
struct Word {
    node_id: String,
    incarnation: String,
    leaving: bool,
    #[serde(default)]
    is_active: bool,
    load: NodeLoad,
    usage: GroupUsage,
    /// Its queries of which the receiver must keep its copy.
    copies: Vec<String>,
    /// The receiver's queries whose clients will not come back to it, by id and secret.
    deserted: Vec<(String, String)>,
}

#[derive(Default)]
pub(crate) struct Peers(Mutex<BTreeMap<String, Peer>>);

struct Peer {
    member: Member,
    /// When it last answered, or else became known.
    heard: Instant,
    /// Whether the last call to it was answered.
    answers: bool,
    /// As it said in its last answer.
    is_active: bool,
    /// Its queries that were taken over or given up for lost here, until it has been told.
    deserted: Vec<(String, String)>,
    _exchanges: AbortOnDropHandle<()>,
}

impl Peers {
    pub fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    pub fn all(&self) -> Vec<Member> {
        self.select(|_| true)
    }

    /// Those that have answered, and are not lost.
    pub fn alive(&self) -> Vec<Member> {
        self.select(|peer| !peer.member.incarnation.is_empty() && peer.heard.elapsed() < SILENCE)
    }

    /// Those that can be given a query now.
    pub fn available(&self) -> Vec<Member> {
        self.select(|peer| peer.answers && !peer.member.leaving)
    }

    pub fn named(&self, node_id: &str) -> Option<Member> {
        self.0.lock().get(node_id).map(|peer| peer.member.clone())
    }

    pub fn is_lost(&self, node_id: &str) -> bool {
        (self.0.lock().get(node_id)).is_none_or(|peer| peer.heard.elapsed() > SILENCE)
    }

    pub fn is_active(&self, node_id: &str) -> bool {
        self.0
            .lock()
            .get(node_id)
            .is_some_and(|peer| peer.answers && peer.is_active)
    }

    pub fn answers(&self, node_id: &str) -> bool {
        self.0.lock().get(node_id).is_some_and(|peer| peer.answers)
    }

    pub fn note_deserted(&self, owner: &str, (query_id, slug): (&str, &str)) {
        self.update(owner, |peer| {
            if peer.deserted.len() < MAX_LIVE_QUERIES {
                peer.deserted.push((query_id.to_owned(), slug.to_owned()));
            }
        });
    }

    /// After this process was paused, silence says nothing about the others.
    pub fn forgive_silence(&self) {
        for peer in self.0.lock().values_mut().filter(|peer| peer.answers) {
            peer.heard = Instant::now();
        }
    }

    fn select(&self, wanted: impl Fn(&Peer) -> bool) -> Vec<Member> {
        let peers = self.0.lock();
        let chosen = peers.values().filter(|peer| wanted(peer));
        chosen.map(|peer| peer.member.clone()).collect()
    }

    fn update(&self, node_id: &str, change: impl FnOnce(&mut Peer)) {
        self.0.lock().get_mut(node_id).map(change);
    }
}

impl Coordinator {
    /// Makes the peers those that the state store has.
    pub(crate) fn follow_group(self: &Arc<Self>) {
        let members = self.store.replica().map(|it| it.peers());
        let mut members: BTreeMap<_, _> = (members.into_iter().flatten())
            .filter(|member| member.name != self.node_id())
            .map(|member| (member.name.clone(), Member::coordinator(member)))
            .collect();
        let mut peers = self.peers.0.lock();
        peers.retain(|node_id, peer| {
            let stays = (members.get(node_id)).is_some_and(|it| {
                (&it.grpc_uri, &it.http_uri) == (&peer.member.grpc_uri, &peer.member.http_uri)
            });
            if !stays || peer.heard.elapsed() > SILENCE {
                self.admission.hear(node_id, None);
            }
            stays
        });
        members.retain(|node_id, _| !peers.contains_key(node_id));
        for (node_id, member) in members {
            let exchanges = keep_in_touch(Arc::downgrade(self), member.clone());
            let peer = Peer {
                member,
                heard: Instant::now(),
                answers: false,
                is_active: false,
                deserted: Vec::new(),
                _exchanges: AbortOnDropHandle::new(self.engine.peers.io.spawn(exchanges)),
            };
            peers.insert(node_id, peer);
        }
    }

    pub(crate) async fn ask<T: DeserializeOwned>(
        &self,
        peer: &Member,
        method: Method,
        request: &impl Serialize,
        limit: Duration,
    ) -> Result<T> {
        let address = peer.grpc_uri.as_ref();
        let address = address.ok_or_else(|| Error::internal("A coordinator has no address"))?;
        let text = serde_json::to_vec(request).map_err(Error::internal)?;
        let reply = timeout(limit, self.call(address, method, Json { text })).await;
        let reply = reply.unwrap_or_else(|_| {
            let message = format!("The coordinator '{}' does not answer", peer.node_id);
            Err(Error::new(ErrorCode::RemoteTaskError, message))
        });
        if (reply.as_ref()).is_err_and(|error| error.code == ErrorCode::RemoteTaskError) {
            self.peers.update(&peer.node_id, |it| it.answers = false);
        }
        serde_json::from_slice(&reply?.text).map_err(Error::internal)
    }

    /// The answers of the living peers, each with its sender.
    pub(crate) async fn ask_all<T: DeserializeOwned>(
        &self,
        method: Method,
        request: &(impl Serialize + Sync),
    ) -> Vec<(Member, Result<T>)> {
        let asking = self.peers.alive().into_iter().map(|peer| async move {
            let answer = self.ask(&peer, method, request, SILENCE).await;
            (peer, answer)
        });
        join_all(asking).await
    }

    async fn call(&self, address: &Url, method: Method, request: Json) -> Result<Json> {
        let channel = match method {
            // So much must not hold up the heartbeats.
            Method::ReadHistory => self.engine.peers.channel(address)?,
            _ => self.engine.peers.control_channel(address)?,
        };
        let mut client = PeerClient::new(channel).max_decoding_message_size(usize::MAX);
        let reply = match method {
            Method::Exchange => client.exchange(request).await,
            Method::KeepCopy => client.keep_copy(request).await,
            Method::SealCopy => client.seal_copy(request).await,
            Method::ListQueries => client.list_queries(request).await,
            Method::ListTasks => client.list_tasks(request).await,
            Method::ListCheckHits => client.list_check_hits(request).await,
            Method::ReadHistory => client.read_history(request).await,
            Method::KillQuery => client.kill_query(request).await,
        };
        (reply.map(tonic::Response::into_inner)).map_err(|status| from_status(&status, address))
    }

    fn word_for(&self, receiver: &str) -> Word {
        let mut covered = self.live_queries();
        covered.retain(|query| query.cover.standby().is_some_and(|it| it == receiver));
        let copies = covered.iter().map(|it| it.id().to_owned()).collect();
        let deserted = self
            .peers
            .0
            .lock()
            .get(receiver)
            .map(|it| it.deserted.clone());
        Word {
            node_id: self.node_id().to_owned(),
            incarnation: self.members.this_node().incarnation.clone(),
            leaving: self.is_draining(),
            is_active: self.is_active(),
            load: self.engine.load(),
            usage: self.admission.usage(),
            copies,
            deserted: deserted.unwrap_or_default(),
        }
    }

    /// Only a call is heeded for what changes fast, since calls from one peer come in order.
    fn hear(&self, word: &Word) {
        if self.peers.named(&word.node_id).is_some() {
            self.admission.hear(&word.node_id, Some(&word.usage));
        }
        self.copies.keep_only(&word.incarnation, &word.copies);
        for (query_id, slug) in &word.deserted {
            if let Some(query) = self.query(query_id).filter(|it| it.slug() == slug) {
                query.dismiss(owner_lost(self.node_id()));
            }
        }
    }

    async fn exchange(&self, peer: &Member) {
        let word = self.word_for(&peer.node_id);
        let reply: Result<Word> = self.ask(peer, Method::Exchange, &word, CALL_TIMEOUT).await;
        if let Some(reply) = reply.ok().filter(|reply| reply.node_id == peer.node_id) {
            self.peers.update(&peer.node_id, |peer| {
                (peer.heard, peer.answers) = (Instant::now(), true);
                peer.deserted.retain(|it| !word.deserted.contains(it));
                peer.member.incarnation = reply.incarnation;
                peer.is_active = reply.is_active;
                (peer.member.leaving, peer.member.load) = (reply.leaving, reply.load);
            });
        }
    }
}

async fn keep_in_touch(coordinator: Weak<Coordinator>, peer: Member) {
    while let Some(coordinator) = coordinator.upgrade() {
        let mut urgent = coordinator.admission.urgent.subscribe();
        coordinator.exchange(&peer).await;
        drop(coordinator);
        sleep(SHORTEST_INTERVAL).await;
        let _ = timeout(INTERVAL, urgent.changed()).await;
    }
}
