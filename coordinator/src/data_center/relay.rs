//! Passes a call on to the coordinator that has its query, for a group behind one address.

use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use http::{HeaderMap, HeaderName};
use tonic::{Request, Response, Status, Streaming};
use tower::ServiceExt;
use tributary_exec::PeerChannel;
use tributary_exec::between_clusters::MAX_MESSAGE_BYTES;
use tributary_proto::data_center_client::DataCenterClient;
use tributary_proto::{Acknowledgement, Page, TransferId};

use super::gone;
use crate::Coordinator;

/// The owner signs the caller in again, by these.
const PASSED_ON: [&str; 3] = ["authorization", "forwarded", "x-forwarded-proto"];

pub(super) struct Relay<'a> {
    coordinator: &'a Coordinator,
    headers: HeaderMap,
}

impl<'a> Relay<'a> {
    pub fn new<T>(coordinator: &'a Coordinator, request: &Request<T>) -> Self {
        let given: &HeaderMap = request.metadata().as_ref();
        let passed = |name| Some((HeaderName::from_static(name), given.get(name)?.clone()));
        Self {
            coordinator,
            headers: PASSED_ON.into_iter().filter_map(passed).collect(),
        }
    }

    pub fn owner(self, id: &TransferId) -> Result<DataCenterClient<PeerChannel>, Status> {
        let peer = self.coordinator.peers.named(&id.node);
        let url = peer.and_then(|peer| peer.http_uri).ok_or_else(gone)?;
        let channel = self.coordinator.engine.peers.channel(&url);
        let channel = channel.map_err(|error| Status::unavailable(error.message))?;
        let channel =
            PeerChannel::new(channel.map_request(move |mut request: http::Request<_>| {
                request.headers_mut().extend(self.headers.clone());
                request
            }));
        Ok(DataCenterClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    pub async fn fetch(
        self,
        id: &TransferId,
        first: Acknowledgement,
        rest: Streaming<Acknowledgement>,
    ) -> Result<Response<BoxStream<'static, Result<Page, Status>>>, Status> {
        let rest = rest.scan((), |(), next| future::ready(next.ok()));
        let pages = self
            .owner(id)?
            .fetch(stream::iter([first]).chain(rest))
            .await?;
        Ok(Response::new(pages.into_inner().boxed()))
    }
}
