//! The three requests that reading takes: metadata, offsets and records.

use std::collections::{BTreeMap, HashMap};
use std::time::Duration;

use bytes::{BufMut, Bytes, BytesMut};
use kafka_protocol::ResponseError;
use kafka_protocol::messages::fetch_request::{FetchPartition, FetchTopic};
use kafka_protocol::messages::list_offsets_request::{ListOffsetsPartition, ListOffsetsTopic};
use kafka_protocol::messages::metadata_request::MetadataRequestTopic;
use kafka_protocol::messages::{
    ApiKey, ApiVersionsRequest, ApiVersionsResponse, BrokerId, FetchRequest, FetchResponse,
    ListOffsetsRequest, ListOffsetsResponse, MetadataRequest, MetadataResponse, RequestHeader,
    ResponseHeader, TopicName,
};
use kafka_protocol::protocol::{Decodable, Encodable, HeaderVersion, StrBytes};
use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;
use tributary_spi::{Error, ErrorCode, Result};

use crate::batches::Page;
use crate::broker_error;

pub const EARLIEST: i64 = -2;
pub const LATEST: i64 = -1;
const READ_COMMITTED: i8 = 1;
const NO_REPLICA: BrokerId = BrokerId(-1);
const MAX_REPLY_BYTES: u32 = 256 << 20;
const REPLY_TIMEOUT: Duration = Duration::from_secs(30);
const MOST_IDLE: usize = 8;

/// The library's own trait comes only with all that a broker needs.
trait Request: Encodable + HeaderVersion {
    const KEY: i16;
    /// The oldest and the newest that are spoken. Later ones name topics by id.
    const VERSIONS: (i16, i16);
    type Response: Decodable + HeaderVersion;
}

macro_rules! requests {
    ($($key:ident $versions:expr, $request:ident => $response:ident;)*) => {$(
        impl Request for $request {
            const KEY: i16 = ApiKey::$key as i16;
            const VERSIONS: (i16, i16) = $versions;
            type Response = $response;
        }
    )*};
}

requests! {
    ApiVersions (0, 0), ApiVersionsRequest => ApiVersionsResponse;
    Metadata (4, 8), MetadataRequest => MetadataResponse;
    ListOffsets (2, 5), ListOffsetsRequest => ListOffsetsResponse;
    Fetch (4, 11), FetchRequest => FetchResponse;
}

#[derive(Debug)]
pub struct Client {
    nodes: Vec<String>,
    connect_timeout: Duration,
    idle: Mutex<HashMap<String, Vec<Connection>>>,
}

/// One partition, at its leader.
#[derive(Debug, Clone, serde::Serialize, serde::Deserialize)]
pub struct Partition {
    pub topic: String,
    pub number: i32,
    leader: String,
}

impl Client {
    pub fn new(nodes: Vec<String>, connect_timeout: Duration) -> Self {
        Self {
            nodes,
            connect_timeout,
            idle: Mutex::default(),
        }
    }

    pub async fn partitions(&self, topic: &str) -> Result<Vec<Partition>> {
        let request = MetadataRequest::default()
            .with_allow_auto_topic_creation(false)
            .with_topics(Some(vec![
                MetadataRequestTopic::default().with_name(Some(named(topic))),
            ]));
        let mut reply = Err(broker_error("No broker is listed"));
        for node in &self.nodes {
            reply = self.call(node, &request).await;
            if reply.is_ok() {
                break;
            }
        }
        let reply = reply?;
        let found = reply
            .topics
            .first()
            .ok_or_else(|| broker_error("The broker named no topic"))?;
        if found.error_code == ResponseError::UnknownTopicOrPartition.code() {
            return Err(broker_error(format!("The topic '{topic}' does not exist")));
        }
        check(found.error_code, topic)?;
        let address = |host: &str, port| match host.contains(':') {
            true => format!("[{host}]:{port}"),
            false => format!("{host}:{port}"),
        };
        let brokers: BTreeMap<_, _> = reply
            .brokers
            .iter()
            .map(|it| (it.node_id, address(&it.host, it.port)))
            .collect();
        let partitions = found.partitions.iter().map(|it| {
            let number = it.partition_index;
            let leader = brokers.get(&it.leader_id).cloned();
            let leader = leader.ok_or_else(|| {
                broker_error(format!("Partition {number} of '{topic}' has no leader"))
            })?;
            Ok(Partition {
                topic: topic.to_owned(),
                number,
                leader,
            })
        });
        partitions.collect()
    }

    /// Of the first record at or after a time in milliseconds, or [`EARLIEST`] or [`LATEST`].
    pub async fn offset(&self, partition: &Partition, time: i64) -> Result<Option<i64>> {
        let asked = ListOffsetsPartition::default()
            .with_partition_index(partition.number)
            .with_timestamp(time);
        let topic = ListOffsetsTopic::default()
            .with_name(named(&partition.topic))
            .with_partitions(vec![asked]);
        let request = ListOffsetsRequest::default()
            .with_replica_id(NO_REPLICA)
            .with_isolation_level(READ_COMMITTED)
            .with_topics(vec![topic]);
        let reply = self.call(&partition.leader, &request).await?;
        let found = reply.topics.first().and_then(|it| it.partitions.first());
        let found = found.ok_or_else(|| broker_error("The broker gave no offset"))?;
        check(found.error_code, &partition.topic)?;
        Ok(Some(found.offset).filter(|it| *it >= 0))
    }

    /// It has at least one batch, whatever its size, if the broker has any from there on.
    pub async fn fetch(&self, partition: &Partition, offset: i64, bytes: i32) -> Result<Page> {
        let asked = FetchPartition::default()
            .with_partition(partition.number)
            .with_fetch_offset(offset)
            .with_partition_max_bytes(bytes);
        let topic = FetchTopic::default()
            .with_topic(named(&partition.topic))
            .with_partitions(vec![asked]);
        let request = FetchRequest::default()
            .with_max_wait_ms(500)
            .with_min_bytes(1)
            .with_max_bytes(bytes)
            .with_isolation_level(READ_COMMITTED)
            .with_topics(vec![topic]);
        let reply = self.call(&partition.leader, &request).await?;
        check(reply.error_code, &partition.topic)?;
        let Some(found) = reply
            .responses
            .into_iter()
            .flat_map(|it| it.partitions)
            .next()
        else {
            return Ok(Page::default());
        };
        check(found.error_code, &partition.topic)?;
        let aborted = found
            .aborted_transactions
            .iter()
            .flatten()
            .map(|it| (it.first_offset, it.producer_id.0));
        Page::parse(found.records.unwrap_or_default(), aborted.collect()).map_err(|problem| {
            broker_error(format!(
                "Cannot read '{}' at offset {offset}: {problem}",
                partition.topic
            ))
        })
    }

    async fn call<R: Request>(&self, address: &str, request: &R) -> Result<R::Response> {
        let failed = |problem| broker_error(format!("The broker at {address} {problem}"));
        let idle = self.idle.lock().get_mut(address).and_then(Vec::pop);
        // The broker may have closed it meanwhile, and every request can be repeated.
        if let Some(mut connection) = idle
            && let Ok(reply) = connection.call(request).await
        {
            self.keep(address, connection);
            return Ok(reply);
        }
        let opened = timeout(self.connect_timeout, Connection::open(address)).await;
        let mut connection = opened
            .unwrap_or_else(|_| Err(format!("gave no answer in {:?}", self.connect_timeout)))
            .map_err(failed)?;
        let reply = connection.call(request).await.map_err(failed)?;
        self.keep(address, connection);
        Ok(reply)
    }

    fn keep(&self, address: &str, connection: Connection) {
        let mut idle = self.idle.lock();
        let kept = idle.entry(address.to_owned()).or_default();
        kept.extend((kept.len() < MOST_IDLE).then_some(connection));
    }
}

fn named(topic: &str) -> TopicName {
    TopicName(StrBytes::from_string(topic.to_owned()))
}

fn check(code: i16, topic: &str) -> Result<()> {
    match ResponseError::try_from_code(code) {
        None => Ok(()),
        Some(ResponseError::TopicAuthorizationFailed) => Err(Error::new(
            ErrorCode::PermissionDenied,
            format!("The broker denies access to '{topic}'"),
        )),
        Some(error) => Err(broker_error(format!(
            "The broker cannot serve '{topic}': {error}"
        ))),
    }
}

#[derive(Debug)]
struct Connection {
    socket: TcpStream,
    /// By the request's key.
    versions: HashMap<i16, (i16, i16)>,
}

impl Connection {
    async fn open(address: &str) -> Result<Self, String> {
        let socket = TcpStream::connect(address)
            .await
            .map_err(|error| format!("cannot be reached: {error}"))?;
        socket
            .set_nodelay(true)
            .map_err(|error| error.to_string())?;
        let mut connection = Self {
            socket,
            versions: [(ApiVersionsRequest::KEY, (0, 0))].into(),
        };
        let reply = connection.call(&ApiVersionsRequest::default()).await?;
        connection.versions = reply
            .api_keys
            .iter()
            .map(|it| (it.api_key, (it.min_version, it.max_version)))
            .collect();
        Ok(connection)
    }

    async fn call<R: Request>(&mut self, request: &R) -> Result<R::Response, String> {
        let (oldest, newest) = R::VERSIONS;
        let shared = self
            .versions
            .get(&R::KEY)
            .map(|(least, most)| (oldest.max(*least), newest.min(*most)));
        let (_, version) = shared
            .filter(|(least, most)| least <= most)
            .ok_or("speaks no version of the protocol that is known here")?;
        let header = RequestHeader::default()
            .with_request_api_key(R::KEY)
            .with_request_api_version(version)
            .with_client_id(Some(StrBytes::from_static_str("tributary")));
        let mut frame = BytesMut::new();
        frame.put_u32(0);
        header
            .encode(&mut frame, R::header_version(version))
            .and_then(|()| request.encode(&mut frame, version))
            .map_err(|error| format!("cannot be asked: {error}"))?;
        let length = (frame.len() - 4) as u32;
        frame[..4].copy_from_slice(&length.to_be_bytes());
        let reply = timeout(REPLY_TIMEOUT, self.exchange(&frame)).await;
        let reply = reply.map_err(|_| format!("gave no answer in {REPLY_TIMEOUT:?}"))?;
        let mut reply = reply.map_err(|error| {
            format!("broke off, as one does that needs TLS or sign-in: {error}")
        })?;
        ResponseHeader::decode(&mut reply, R::Response::header_version(version))
            .and_then(|_| R::Response::decode(&mut reply, version))
            .map_err(|error| format!("gave an answer that cannot be read: {error}"))
    }

    async fn exchange(&mut self, frame: &[u8]) -> std::io::Result<Bytes> {
        self.socket.write_all(frame).await?;
        let length = self.socket.read_u32().await?;
        if length > MAX_REPLY_BYTES {
            return Err(std::io::Error::other("its answer is not Kafka's"));
        }
        let mut reply = vec![0; length as usize];
        self.socket.read_exact(&mut reply).await?;
        Ok(reply.into())
    }
}
