//! Calls to another Tributary: gRPC, on its HTTP port, so that one open port is all it needs.

mod pages;

use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tonic::transport::Endpoint;
use tonic::{Code, Response, Status};
use tower::ServiceExt;
use tributary_exec::between_clusters::{MAX_MESSAGE_BYTES, decode_rows, encode_filters};
use tributary_exec::versions::{DATA_CENTER_PROTOCOL, VERSION};
use tributary_exec::{PeerChannel, ResultFilter, connect_lazily};
use tributary_proto::data_center_client::DataCenterClient;
use tributary_proto::{Answer, Caller, Question, RemoteColumn, RemoteQuery, TransferId};
use tributary_spi::{Error, Result, Session};

use crate::config::Config;
use crate::remote::{Part, Remote, TextRow, link_error, remote_error};

/// A connection that stays silent for both of these has lost its link, though TCP has not noticed.
const PING_INTERVAL: Duration = Duration::from_secs(2);
const PING_TIMEOUT: Duration = Duration::from_secs(10);
/// As much as a stream may leave unacknowledged.
const STREAM_WINDOW: u32 = 4 << 20;
/// Streams whose readers wait must not use it up and starve the others on their connection.
const CONNECTION_WINDOW: u32 = i32::MAX as u32;
/// Nothing is lost yet when planning fails, and a cluster that is down should be reported soon.
const PATIENCE_IN_PLANNING: Duration = Duration::from_secs(2);
const KEEP_INTERVAL: Duration = Duration::from_secs(2);
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

type Client = DataCenterClient<PeerChannel>;

#[derive(Clone)]
pub struct Native {
    config: Arc<Config>,
    /// One for each stream: on a link that loses packets, several connections carry more than one.
    channels: Arc<[PeerChannel]>,
    runtime: Handle,
}

/// A query that runs at the remote cluster for as long as this lives.
pub struct Started {
    id: TransferId,
    _wanted: oneshot::Sender<()>,
}

impl Started {
    pub fn stream(&self, number: u32) -> Part {
        Part::Stream {
            node: self.id.node.clone(),
            secret: self.id.secret.clone(),
            number,
        }
    }
}

impl Native {
    /// The connections are driven by the runtime that this is called in.
    pub fn new(config: Arc<Config>) -> Result<Self> {
        let endpoint = Endpoint::from_shared(config.url.to_string())
            .map_err(Error::configuration)?
            .connect_timeout(config.connect_timeout)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT)
            .initial_stream_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONNECTION_WINDOW);
        let runtime = Handle::try_current().map_err(Error::internal)?;
        let tls = config.tls()?.map(|mut tls| {
            tls.alpn_protocols = vec![b"h2".to_vec()];
            Arc::new(tls)
        });
        let credentials = config
            .authorization()
            .map(http::HeaderValue::try_from)
            .transpose();
        let credentials = credentials
            .map_err(|_| Error::configuration("The catalog's token does not fit in a header"))?;
        let sign = move |mut request: http::Request<_>| {
            let header = credentials
                .clone()
                .map(|it| (http::header::AUTHORIZATION, it));
            request.headers_mut().extend(header);
            request
        };
        let connect = |_| connect_lazily(&endpoint, tls.clone()).map_request(sign.clone());
        let channels = (0..config.streams)
            .map(connect)
            .map(PeerChannel::new)
            .collect();
        Ok(Self {
            config,
            channels,
            runtime,
        })
    }

    fn client(&self, stream: u32) -> Client {
        let channel = self.channels[stream as usize % self.channels.len()].clone();
        DataCenterClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    fn caller(&self, session: &Session) -> Option<Caller> {
        Some(Caller {
            user: self.config.user(session).to_owned(),
            time_zone: session.zone_name().to_owned(),
            route: session.route.clone(),
            source: self.config.source.clone(),
            version: VERSION.to_owned(),
            protocol: DATA_CENTER_PROTOCOL,
        })
    }

    /// Each call only reads, so it can be repeated.
    async fn call<M: Clone, R, F: Future<Output = Result<Response<R>, Status>>>(
        &self,
        patience: Duration,
        message: M,
        send: impl Fn(Client, M) -> F,
    ) -> Result<R> {
        let mut outage = Outage::new(&self.config, patience);
        loop {
            match send(self.client(0), message.clone()).await {
                Ok(reply) => return Ok(reply.into_inner()),
                Err(status) => outage.sit_out(status).await?,
            }
        }
    }

    async fn ask(&self, question: Question) -> Result<Answer> {
        let ask = |mut client: Client, question| async move { client.ask(question).await };
        self.call(PATIENCE_IN_PLANNING, question, ask).await
    }

    /// Fails if something on the way, such as a proxy, carries no gRPC.
    pub async fn probe(&self) -> Result<()> {
        self.ask(Question::default()).await.map(drop)
    }

    async fn answer(&self, session: &Session, sql: String, only_columns: bool) -> Result<Answer> {
        let mut answer = self
            .ask(Question {
                caller: self.caller(session),
                sql,
                only_columns,
            })
            .await?;
        answer
            .failure
            .take()
            .map_or(Ok(answer), |failure| Err(remote_error(failure)))
    }

    pub async fn start(
        &self,
        session: &Session,
        sql: String,
        filters: &[ResultFilter],
    ) -> Result<Started> {
        let patience = self.config.patience;
        let query = RemoteQuery {
            caller: self.caller(session),
            sql,
            filters: encode_filters(filters)?,
            patience_millis: patience.as_millis().try_into().unwrap_or(u64::MAX),
        };
        let start = |mut client: Client, query| async move { client.start(query).await };
        match self.call(patience, query, start).await? {
            TransferId {
                failure: Some(failure),
                ..
            } => Err(remote_error(failure)),
            id => {
                let (_wanted, unwanted) = oneshot::channel();
                self.runtime
                    .spawn(self.clone().keep_until(id.clone(), unwanted));
                Ok(Started { id, _wanted })
            }
        }
    }

    /// If the release does not get through, the remote cluster gives up on the query by itself.
    async fn keep_until(self, id: TransferId, unwanted: oneshot::Receiver<()>) {
        let keep = async {
            loop {
                tokio::time::sleep(KEEP_INTERVAL).await;
                drop(self.client(0).keep(id.clone()).await);
            }
        };
        tokio::select! { () = keep => {}, _ = unwanted => {} }
        let release = |mut client: Client, id| async move { client.release(id).await };
        drop(self.call(self.config.patience, id, release).await);
    }
}

#[async_trait]
impl Remote for Native {
    async fn rows(&self, session: &Session, sql: &str) -> Result<Vec<TextRow>> {
        let mut rows = Vec::new();
        for page in self.answer(session, sql.to_owned(), false).await?.rows {
            for batch in decode_rows(&page)? {
                rows.extend(as_text(&batch)?);
            }
        }
        Ok(rows)
    }

    async fn columns(&self, session: &Session, relation: &str) -> Result<Vec<RemoteColumn>> {
        Ok(self
            .answer(session, format!("SELECT * FROM {relation}"), true)
            .await?
            .columns)
    }
}

fn as_text(batch: &RecordBatch) -> Result<Vec<TextRow>> {
    let mut rows = vec![TextRow::new(); batch.num_rows()];
    for column in batch.columns() {
        for (row, value) in rows
            .iter_mut()
            .zip(cast(column, &DataType::Utf8)?.as_string::<i32>())
        {
            row.push(value.map(str::to_owned));
        }
    }
    Ok(rows)
}

/// The failures since the remote cluster was last reached.
struct Outage<'a> {
    config: &'a Config,
    patience: Duration,
    since: Option<Instant>,
    pause: Duration,
}

impl<'a> Outage<'a> {
    fn new(config: &'a Config, patience: Duration) -> Self {
        Self {
            config,
            patience,
            since: None,
            pause: FIRST_PAUSE,
        }
    }

    fn end(&mut self) {
        (self.since, self.pause) = (None, FIRST_PAUSE);
    }

    /// Returns when it is time to try again.
    async fn sit_out(&mut self, status: Status) -> Result<()> {
        let (url, patience) = (&self.config.url, self.patience);
        if matches!(
            status.code(),
            Code::NotFound
                | Code::InvalidArgument
                | Code::OutOfRange
                | Code::Unimplemented
                | Code::Unauthenticated
                | Code::PermissionDenied
        ) {
            return Err(link_error(format!(
                "The cluster at {url} refused a call: {}",
                status.message()
            )));
        }
        if self.since.get_or_insert_with(Instant::now).elapsed() >= patience {
            let causes =
                std::iter::successors(std::error::Error::source(&status), |cause| cause.source());
            let cause = causes
                .last()
                .map_or_else(|| status.message().to_owned(), ToString::to_string);
            return Err(link_error(format!(
                "Cannot reach the cluster at {url}, after trying for {patience:?}: {cause}"
            )));
        }
        tokio::time::sleep(self.pause).await;
        self.pause = (self.pause * 2).min(LONGEST_PAUSE);
        Ok(())
    }
}
