//! Calls over pooled connections, each of which carries one call at a time.

use std::collections::HashMap;
use std::io;
use std::time::{Duration, Instant};

use bytes::{BufMut, Bytes};
use parking_lot::Mutex;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::messages::{CallHeader, ClientVersion, Greeting, ReplyHeader, User};
use super::{Fault, Result};

/// The protocol's mark, its version, and sign-in by a bare name.
const PREAMBLE: &[u8] = b"HBas\x00\x50";
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
/// A scanner that finds nothing answers with a heartbeat after half of this.
const CALL_TIMEOUT: Duration = Duration::from_secs(60);
/// Servers hang up after two idle minutes.
const LONGEST_IDLE: Duration = Duration::from_secs(30);
const MOST_IDLE_PER_SERVER: usize = 16;
const LONGEST_REPLY: u32 = 1 << 30;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Service {
    Admin,
    Client,
    Master,
}

pub(super) struct Reply<R> {
    pub message: R,
    /// For [`super::cells`].
    pub cells: Bytes,
}

type Endpoint = (String, Service);

#[derive(Default)]
pub(super) struct Pool(Mutex<HashMap<Endpoint, Vec<(TcpStream, Instant)>>>);

impl Pool {
    pub async fn call<R: Message + Default>(
        &self,
        (server, service): (&str, Service),
        method: &str,
        request: &impl Message,
    ) -> Result<Reply<R>> {
        let endpoint = (server.to_owned(), service);
        let header = CallHeader {
            id: 0,
            method: method.to_owned(),
            has_request: true,
            timeout_millis: CALL_TIMEOUT.as_millis() as u32,
        };
        let call = framed(&[
            &header.encode_length_delimited_to_vec(),
            &request.encode_length_delimited_to_vec(),
        ]);
        let exchange = async {
            let mut stream = match self.take_idle(&endpoint) {
                Some(stream) => stream,
                None => timeout(CONNECT_TIMEOUT, connect(server, service)).await??,
            };
            timeout(CALL_TIMEOUT, stream.write_all(&call)).await??;
            let reply = timeout(CALL_TIMEOUT, read_frame(&mut stream)).await??;
            Ok((stream, reply))
        };
        let (stream, mut reply) = exchange.await.map_err(|error: io::Error| {
            // Those of a server that has restarted would each use up a retry.
            self.0.lock().remove(&endpoint);
            Fault::uncertain(format!("HBase's server {server} failed to answer: {error}"))
        })?;
        if let Some(refusal) = ReplyHeader::decode_length_delimited(&mut reply)?.refusal {
            let (class, trace) = (refusal.class(), refusal.trace());
            return Err(Fault::thrown(class, trace, refusal.is_final()));
        }
        let message = R::decode_length_delimited(&mut reply)?;
        let mut pool = self.0.lock();
        let idle = pool.entry(endpoint).or_default();
        if idle.len() < MOST_IDLE_PER_SERVER {
            idle.push((stream, Instant::now()));
        }
        Ok(Reply {
            message,
            cells: reply,
        })
    }

    fn take_idle(&self, endpoint: &Endpoint) -> Option<TcpStream> {
        let mut pool = self.0.lock();
        let idle = pool.get_mut(endpoint)?;
        idle.retain(|(_, since)| since.elapsed() < LONGEST_IDLE);
        idle.pop().map(|(stream, _)| stream)
    }
}

async fn connect(server: &str, service: Service) -> io::Result<TcpStream> {
    let mut stream = TcpStream::connect(server).await?;
    stream.set_nodelay(true)?;
    // Hadoop's clients go by the same names.
    let name = std::env::var("HADOOP_USER_NAME").or_else(|_| std::env::var("USER"));
    let greeting = Greeting {
        user: User {
            name: name.unwrap_or_else(|_| "tributary".to_owned()),
        },
        service: format!("{service:?}Service"),
        cell_codec: "org.apache.hadoop.hbase.codec.KeyValueCodec".to_owned(),
        // Servers treat a client that names none as one of HBase 0.98.
        version: ClientVersion {
            version: "2.0.0".to_owned(),
            ..ClientVersion::default()
        },
    };
    let opening = [PREAMBLE, &framed(&[&greeting.encode_to_vec()])].concat();
    stream.write_all(&opening).await?;
    Ok(stream)
}

fn framed(parts: &[&[u8]]) -> Vec<u8> {
    let length: usize = parts.iter().map(|part| part.len()).sum();
    let mut frame = Vec::with_capacity(4 + length);
    frame.put_u32(length as u32);
    parts.iter().for_each(|part| frame.put_slice(part));
    frame
}

async fn read_frame(stream: &mut TcpStream) -> io::Result<Bytes> {
    let length = stream.read_u32().await?;
    if length > LONGEST_REPLY {
        return Err(io::Error::other("it does not speak HBase's protocol"));
    }
    let mut frame = vec![0; length as usize];
    stream.read_exact(&mut frame).await?;
    Ok(frame.into())
}
