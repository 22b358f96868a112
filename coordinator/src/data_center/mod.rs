//! Runs queries for clusters in other data centres, whose `dc` connector calls the HTTP port.
//!
//! They are ordinary queries, of the user that the caller names. What differs is the way out: a
//! `transfer` deals the rows to several streams, and keeps each page until it is acknowledged.

mod relay;
mod route;
mod transfer;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::BoxStream;
use tonic::{Request, Response, Status, Streaming};
use tributary_exec::between_clusters::{
    MAX_MESSAGE_BYTES, decode_filters, encode_column, encode_failure, encode_rows,
};
use tributary_exec::versions::admit_data_center;
use tributary_proto::data_center_server::{DataCenter, DataCenterServer};
use tributary_proto::{
    Acknowledgement, Answer, Caller, Noted, Page, Question, RemoteQuery, TransferId,
};
use tributary_spi::{Error, ErrorCode, Identity, Result, Session};

use self::relay::Relay;
pub(crate) use self::transfer::Transfers;
use crate::protocol::canceled;
use crate::query::{Inputs, Wanted};
use crate::{Coordinator, slug};

/// Of the compressed rows of an answer.
const MAX_ANSWER_BYTES: usize = 16 << 20;
const PAGE_BYTES: usize = 1 << 20;
const POLL_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct Service(Arc<Coordinator>);

pub(crate) fn service(coordinator: Arc<Coordinator>) -> DataCenterServer<Service> {
    DataCenterServer::new(Service(coordinator)).max_decoding_message_size(MAX_MESSAGE_BYTES)
}

fn signed_in<T>(request: &Request<T>) -> Result<crate::Caller, Status> {
    let caller = request.extensions().get().cloned();
    caller.ok_or_else(|| Status::unauthenticated("The call has not passed the entrance"))
}

fn require_own(signed_in: &crate::Caller, id: &TransferId) -> Result<(), Status> {
    match slug::is_for(&id.secret, signed_in.principal()) {
        true => Ok(()),
        false => Err(Status::permission_denied("The query is another user's")),
    }
}

fn session(signed_in: &crate::Caller, caller: Option<Caller>) -> Result<Session> {
    let caller = caller.filter(|caller| !caller.user.is_empty());
    let caller =
        caller.ok_or_else(|| Error::new(ErrorCode::GenericUserError, "The call names no user"))?;
    admit_data_center(&caller)
        .inspect_err(|problem| tracing::warn!(%problem, "another data centre is refused"))?;
    let given = |text: String| Some(text).filter(|text| !text.is_empty());
    signed_in.vouch_for(Session {
        identity: Identity::named(caller.user),
        source: given(caller.source),
        time_zone: given(caller.time_zone),
        route: caller.route,
        ..Session::default()
    })
}

impl Service {
    async fn answer(&self, signed_in: crate::Caller, question: Question) -> Result<Answer> {
        let (session, mut answer) = (session(&signed_in, question.caller)?, Answer::default());
        if question.only_columns {
            let description = self.0.describe(question.sql, session).await?;
            answer.columns = description.columns.iter().map(encode_column).collect();
            return Ok(answer);
        }
        let query = Wanted(self.0.submit(question.sql, session)?, canceled);
        loop {
            let progress = query.0.poll(POLL_WAIT, PAGE_BYTES).await;
            if !progress.batches.is_empty() {
                answer.rows.push(encode_rows(&progress.batches)?);
            }
            if answer.rows.iter().map(|rows| rows.len()).sum::<usize>() > MAX_ANSWER_BYTES {
                let message = format!("The answer has more than {} MB", MAX_ANSWER_BYTES >> 20);
                return Err(Error::new(ErrorCode::GenericInsufficientResources, message));
            }
            if let Some(outcome) = progress.end {
                return outcome.map(|()| answer);
            }
        }
    }

    async fn begin(&self, signed_in: crate::Caller, request: RemoteQuery) -> Result<TransferId> {
        let session = session(&signed_in, request.caller)?;
        let filters = self
            .0
            .spawn_cpu(async move { decode_filters(&request.filters) });
        let result_filters = filters.await.map_err(Error::internal)??;
        let inputs = Inputs {
            result_filters: result_filters.clone(),
            ..Inputs::default()
        };
        let query = self.0.accept(request.sql, inputs, session)?;
        query.start();
        let patience = Duration::from_millis(request.patience_millis);
        Ok(TransferId {
            node: self.0.node_id().to_owned(),
            secret: Transfers::open(&self.0, Wanted(query, canceled), result_filters, patience),
            failure: None,
        })
    }
}

#[async_trait]
impl DataCenter for Service {
    async fn ask(&self, request: Request<Question>) -> Result<Response<Answer>, Status> {
        let answer = self
            .answer(signed_in(&request)?, request.into_inner())
            .await;
        Ok(Response::new(answer.unwrap_or_else(|error| Answer {
            failure: Some(encode_failure(error)),
            ..Answer::default()
        })))
    }

    async fn start(&self, request: Request<RemoteQuery>) -> Result<Response<TransferId>, Status> {
        let id = self.begin(signed_in(&request)?, request.into_inner()).await;
        Ok(Response::new(id.unwrap_or_else(|error| TransferId {
            failure: Some(encode_failure(error)),
            ..TransferId::default()
        })))
    }

    type FetchStream = BoxStream<'static, Result<Page, Status>>;

    async fn fetch(
        &self,
        request: Request<Streaming<Acknowledgement>>,
    ) -> Result<Response<Self::FetchStream>, Status> {
        let (signed_in, relay) = (signed_in(&request)?, Relay::new(&self.0, &request));
        let mut acknowledgements = request.into_inner();
        let first = acknowledgements.message().await?.unwrap_or_default();
        let id = first.transfer.clone().unwrap_or_default();
        require_own(&signed_in, &id)?;
        if id.node != self.0.node_id() {
            return relay.fetch(&id, first, acknowledgements).await;
        }
        let transfer = self.0.transfers.find(&id.secret).ok_or_else(gone)?;
        Ok(Response::new(
            transfer.serve(first, acknowledgements)?.boxed(),
        ))
    }

    async fn keep(&self, request: Request<TransferId>) -> Result<Response<Noted>, Status> {
        let id = request.get_ref();
        require_own(&signed_in(&request)?, id)?;
        if id.node != self.0.node_id() {
            return Relay::new(&self.0, &request)
                .owner(id)?
                .keep(id.clone())
                .await;
        }
        self.0.transfers.find(&id.secret).ok_or_else(gone)?.hear();
        Ok(Response::new(Noted {}))
    }

    async fn release(&self, request: Request<TransferId>) -> Result<Response<Noted>, Status> {
        let id = request.get_ref();
        require_own(&signed_in(&request)?, id)?;
        if id.node != self.0.node_id() {
            return Relay::new(&self.0, &request)
                .owner(id)?
                .release(id.clone())
                .await;
        }
        self.0.transfers.close(&id.secret);
        Ok(Response::new(Noted {}))
    }
}

fn gone() -> Status {
    Status::not_found(
        "it no longer has the query: its coordinator has stopped, or the link was down for too long",
    )
}
