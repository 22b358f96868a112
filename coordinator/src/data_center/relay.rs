//! Passes a call on to the coordinator that has its query, for a group behind one address.

use futures::stream::BoxStream;
use futures::{StreamExt, future, stream};
use tonic::{Response, Status, Streaming};
use tributary_exec::PeerChannel;
use tributary_exec::between_clusters::MAX_MESSAGE_BYTES;
use tributary_proto::data_center_client::DataCenterClient;
use tributary_proto::{Acknowledgement, Page, TransferId};

use super::gone;
use crate::Coordinator;

pub(super) fn owner(
    coordinator: &Coordinator,
    id: &TransferId,
) -> Result<DataCenterClient<PeerChannel>, Status> {
    let url = coordinator
        .peers
        .named(&id.node)
        .and_then(|peer| peer.http_uri);
    let channel = coordinator.engine.peers.channel(&url.ok_or_else(gone)?);
    let channel = channel.map_err(|error| Status::unavailable(error.message))?;
    Ok(DataCenterClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
}

pub(super) async fn fetch(
    coordinator: &Coordinator,
    id: &TransferId,
    first: Acknowledgement,
    rest: Streaming<Acknowledgement>,
) -> Result<Response<BoxStream<'static, Result<Page, Status>>>, Status> {
    let rest = rest.scan((), |(), next| future::ready(next.ok()));
    let pages = owner(coordinator, id)?
        .fetch(stream::iter([first]).chain(rest))
        .await?;
    Ok(Response::new(pages.into_inner().boxed()))
}
