//! The gRPC service through which coordinators reach each other.

use std::sync::Arc;

use serde::Serialize;
use serde::de::DeserializeOwned;
use tonic::{Request, Response, Status};
use tributary_exec::to_status;
use tributary_proto::Json;
use tributary_proto::peer_server::{self, PeerServer};
use tributary_spi::{Error, Identity};

use super::Word;
use crate::Coordinator;

type Reply = Result<Response<Json>, Status>;

pub struct PeerService(Arc<Coordinator>);

pub fn peer_service(coordinator: Arc<Coordinator>) -> PeerServer<PeerService> {
    PeerServer::new(PeerService(coordinator)).max_decoding_message_size(usize::MAX)
}

fn read<T: DeserializeOwned>(request: &Request<Json>) -> Result<T, Status> {
    serde_json::from_slice(&request.get_ref().text)
        .map_err(|_| Status::invalid_argument("The coordinators run different versions"))
}

fn reply(answer: &impl Serialize) -> Reply {
    let text = serde_json::to_vec(answer).map_err(|error| to_status(Error::internal(error)))?;
    Ok(Response::new(Json { text }))
}

#[tonic::async_trait]
impl peer_server::Peer for PeerService {
    async fn call_store(&self, request: Request<Json>) -> Reply {
        let replica = self.0.store.replica().cloned();
        let replica = replica.ok_or_else(|| Status::unimplemented("There is no replica"))?;
        // A change of members must not stop halfway because its caller hangs up.
        let answer = tokio::spawn(async move { replica.answer(&request.get_ref().text).await });
        let text = (answer.await).map_err(|error| to_status(Error::internal(error)))?;
        Ok(Response::new(Json { text }))
    }

    async fn exchange(&self, request: Request<Json>) -> Reply {
        let word: Word = read(&request)?;
        self.0.hear(&word);
        reply(&self.0.word_for(&word.node_id))
    }

    async fn keep_copy(&self, request: Request<Json>) -> Reply {
        self.0.copies.keep(read(&request)?);
        reply(&())
    }

    async fn seal_copy(&self, request: Request<Json>) -> Reply {
        let (query_id, incarnation): (String, String) = read(&request)?;
        reply(&self.0.copies.seal(&query_id, &incarnation))
    }

    async fn list_queries(&self, _: Request<Json>) -> Reply {
        reply(&self.0.own_summaries())
    }

    async fn list_tasks(&self, _: Request<Json>) -> Reply {
        reply(&self.0.own_task_reports())
    }

    async fn kill_query(&self, request: Request<Json>) -> Reply {
        let (query_id, who, why): (String, Identity, Error) = read(&request)?;
        reply(&self.0.kill_here(&query_id, &who, why).map_err(to_status)?)
    }

    async fn read_history(&self, _: Request<Json>) -> Reply {
        let stored = self.0.own_history().await;
        self.0
            .spawn_cpu(async move { reply(&stored) })
            .await
            .map_err(|error| to_status(Error::internal(error)))?
    }

    async fn list_check_hits(&self, _: Request<Json>) -> Reply {
        reply(&self.0.precheck.hits())
    }
}
