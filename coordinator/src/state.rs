//! Connects the state store to the network.

use std::sync::Arc;

use async_trait::async_trait;
use tributary_config::NodeConfig;
use tributary_exec::Peers;
use tributary_proto::Json;
use tributary_proto::peer_client::PeerClient;
use tributary_spi::{Error, Result};
use tributary_state::{self as state, Record, Replica, Store, Transport};
use url::Url;

use crate::Member;
use crate::active::NodeRecord;
use crate::summary::QueryStates;
use crate::takeover::Claim;

/// The kinds of record that tell of the cluster as it now runs, which a restore must not undo.
pub const RUNNING_STATE: [&str; 3] = [NodeRecord::KIND, QueryStates::KIND, Claim::KIND];

/// A server is a member of a group. A process that opens no socket only uses its folder.
pub async fn open_store(config: &NodeConfig, node: &Member, peers: Arc<Peers>) -> Result<Store> {
    let (Some(http_uri), Some(grpc_uri)) = (&node.http_uri, &node.grpc_uri) else {
        let opened = config.data_dir.as_deref().map(Store::open);
        return (opened.unwrap_or_else(|| Ok(Store::in_memory()))).map_err(Error::configuration);
    };
    let setup = state::Setup {
        dir: config.data_dir.clone(),
        member: state::Member {
            name: node.node_id.clone(),
            http_uri: http_uri.to_string(),
            grpc_uri: grpc_uri.to_string(),
        },
        listed: config.discovery.clone(),
        transport: store_transport(peers),
    };
    let replica = Replica::start(setup).await.map_err(Error::configuration)?;
    Ok(Store::replicated(replica))
}

pub fn store_transport(peers: Arc<Peers>) -> Arc<dyn Transport> {
    Arc::new(OverGrpc(peers))
}

struct OverGrpc(Arc<Peers>);

#[async_trait]
impl Transport for OverGrpc {
    async fn call(&self, address: &Url, text: Vec<u8>) -> Result<Vec<u8>, String> {
        let channel = self.0.control_channel(address).map_err(|it| it.message)?;
        let mut client = PeerClient::new(channel).max_decoding_message_size(usize::MAX);
        match client.call_store(Json { text }).await {
            Ok(reply) => Ok(reply.into_inner().text),
            Err(status) if status.code() == tonic::Code::Unimplemented => {
                Err("it is no coordinator".to_owned())
            }
            Err(status) => Err(status.message().to_owned()),
        }
    }

    async fn locate(&self, http: &Url) -> Result<Url, String> {
        self.0.locate(http).await.map_err(|error| error.message)
    }
}
