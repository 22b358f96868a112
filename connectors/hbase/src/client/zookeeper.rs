//! The two servers that ZooKeeper names.

use std::time::Duration;

use prost::Message;
use tokio::net::lookup_host;
use tokio::time::timeout;
use tokio_zookeeper::ZooKeeper;

use super::messages::ServerNode;
use super::{Client, Fault, Result};

pub(super) const MASTER: &str = "master";
pub(super) const META_SERVER: &str = "meta-region-server";
const TIMEOUT: Duration = Duration::from_secs(5);

type AnyError = Box<dyn std::error::Error + Send + Sync>;

impl Client {
    /// As `host:port`, remembered until [`Client::forget_server`].
    pub(super) async fn server(&self, role: &'static str) -> Result<String> {
        if let Some(known) = self.servers.lock().get(role) {
            return Ok(known.clone());
        }
        let path = format!("{}/{role}", self.settings.root_node);
        let data = read_from_any(&self.settings.quorum, &path).await?;
        let data = data.ok_or_else(|| {
            Fault::uncertain(format!(
                "ZooKeeper has no node {path}: HBase is not running, or 'hbase.zookeeper.znode.parent' is wrong"
            ))
        })?;
        let message = without_writer(&data).ok_or_else(|| Fault::malformed(&path))?;
        let server = marked::<ServerNode>(message)?.server;
        let address = format!("{}:{}", server.host, server.port());
        self.servers.lock().insert(role, address.clone());
        Ok(address)
    }

    pub(super) fn forget_server(&self, role: &'static str) {
        self.servers.lock().remove(role);
    }
}

async fn read_from_any(quorum: &[String], path: &str) -> Result<Option<Vec<u8>>> {
    let mut problems = Vec::new();
    for host in quorum {
        let problem = match timeout(TIMEOUT, read(host, path)).await {
            Ok(Ok(data)) => return Ok(data),
            Ok(Err(error)) => error.to_string(),
            Err(_) => "no answer".to_owned(),
        };
        problems.push(format!("{host}: {problem}"));
    }
    let message = format!("ZooKeeper cannot be read at {}", problems.join("; "));
    Err(Fault::uncertain(message))
}

async fn read(host: &str, path: &str) -> std::result::Result<Option<Vec<u8>>, AnyError> {
    let mut failure = AnyError::from("the name has no address");
    for address in lookup_host(host).await? {
        match ZooKeeper::connect(&address).await {
            Ok((session, _events)) => return Ok(session.get_data(path).await?.map(|it| it.0)),
            Err(error) => failure = error.into(),
        }
    }
    Err(failure)
}

/// A node begins with 0xFF and the counted name of the process that wrote it.
fn without_writer(data: &[u8]) -> Option<&[u8]> {
    let (length, rest) = data.strip_prefix(&[0xFF])?.split_first_chunk()?;
    rest.get(u32::from_be_bytes(*length) as usize..)
}

/// HBase puts a mark before a message that it stores.
pub(super) fn marked<M: Message + Default>(stored: &[u8]) -> Result<M> {
    let message = stored.strip_prefix(b"PBUF");
    Ok(M::decode(message.ok_or_else(|| {
        Fault::malformed("a stored message with no mark")
    })?)?)
}
