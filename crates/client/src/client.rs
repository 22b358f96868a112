//! Sends statements and follows their pages.

use std::sync::Arc;

use bytes::Bytes;
use http::request::Builder;
use http::{Method, Request, Response, header};
use url::Url;

use crate::{Column, Error, HttpTransport, Page, Result, Row, Session, Stats, Transport};

/// A clone shares the connections and has a session of its own.
#[derive(Clone)]
pub struct Client {
    pub session: Session,
    transport: Arc<dyn Transport>,
    base_url: String,
}

/// The whole result of a statement.
#[derive(Debug, Default)]
pub struct Rows {
    pub query_id: String,
    pub columns: Vec<Column>,
    pub rows: Vec<Row>,
    /// What a statement other than a query did, such as `INSERT`.
    pub update_type: Option<String>,
    pub update_count: Option<u64>,
    pub stats: Stats,
}

impl Client {
    pub fn new(transport: impl Transport + 'static, base_url: impl AsRef<str>) -> Self {
        let base = base_url.as_ref().trim_end_matches('/');
        Self {
            session: Session::default(),
            transport: Arc::new(transport),
            base_url: base.to_owned(),
        }
    }

    /// A client of the server at `url`. Nothing is sent until the first statement.
    pub fn connect(url: Url) -> Result<Self> {
        Ok(Self::new(HttpTransport::new(&url, None)?, url))
    }

    /// Submits one statement, whose pages the caller then reads or cancels.
    pub async fn execute(&mut self, sql: &str) -> Result<Execution<'_>> {
        let request = self.request(Method::POST, &format!("{}/v1/statement", self.base_url));
        let body = Bytes::copy_from_slice(sql.as_bytes());
        let reply = self.send(self.session.describe(request), body).await?;
        let mut execution = Execution {
            client: self,
            first_page: None,
            next_uri: None,
        };
        execution.first_page = Some(execution.accept(&reply)?);
        Ok(execution)
    }

    /// Runs one statement to its end, holding all its rows in memory.
    pub async fn query(&mut self, sql: &str) -> Result<Rows> {
        let mut execution = self.execute(sql).await?;
        let mut all = Rows::default();
        while let Some(page) = execution.next_page().await? {
            all.query_id = page.query_id;
            all.columns = page.columns.unwrap_or(all.columns);
            all.rows.extend(page.rows);
            all.update_type = page.update_type;
            all.update_count = page.update_count;
            all.stats = page.stats;
        }
        Ok(all)
    }

    /// Sends JSON to another of the server's routes, in this session, and gives the answer.
    pub async fn post(&self, path: &str, json: Vec<u8>) -> Result<Bytes> {
        let request = self.request(Method::POST, &format!("{}{path}", self.base_url));
        let request = self
            .session
            .describe(request)
            .header(header::CONTENT_TYPE, "application/json");
        Ok(self.send(request, json.into()).await?.into_body())
    }

    fn request(&self, method: Method, uri: &str) -> Builder {
        let request = Request::builder().method(method).uri(uri);
        let request = request.header("x-trino-user", self.session.user.as_bytes());
        // A `nextUri` must not send them elsewhere.
        let origin = |url: &str| Url::parse(url).ok().map(|url| url.origin());
        match &self.session.authorization {
            Some(credentials) if origin(uri) == origin(&self.base_url) => {
                request.header(header::AUTHORIZATION, credentials)
            }
            _ => request,
        }
    }

    async fn send(&self, request: Builder, body: Bytes) -> Result<Response<Bytes>> {
        let request = request.body(body).map_err(|error| {
            Error::Transport(format!("The session does not fit in a request: {error}"))
        })?;
        let reply = self.transport.send(request).await?;
        let status = reply.status();
        if status.is_success() {
            return Ok(reply);
        }
        let body = String::from_utf8_lossy(reply.body());
        let reason: String = body.trim().chars().take(300).collect();
        Err(Error::Protocol(format!(
            "The server answered {status}. {reason}"
        )))
    }
}

/// A statement under way. Dropped before its end, it stays on the server until that gives up on it.
pub struct Execution<'a> {
    client: &'a mut Client,
    first_page: Option<Page>,
    next_uri: Option<String>,
}

impl Execution<'_> {
    /// `None` once the statement has succeeded. Dropping the future loses no page.
    pub async fn next_page(&mut self) -> Result<Option<Page>> {
        if let Some(page) = self.first_page.take() {
            return Ok(Some(page));
        }
        let Some(uri) = &self.next_uri else {
            return Ok(None);
        };
        let request = self.client.request(Method::GET, uri);
        let reply = self.client.send(request, Bytes::new()).await?;
        self.accept(&reply).map(Some)
    }

    /// Stops the statement, unless it has ended.
    pub async fn cancel(self) -> Result<()> {
        if let Some(uri) = &self.next_uri {
            let request = self.client.request(Method::DELETE, uri);
            self.client.send(request, Bytes::new()).await?;
        }
        Ok(())
    }

    fn accept(&mut self, reply: &Response<Bytes>) -> Result<Page> {
        let mut page: Page = serde_json::from_slice(reply.body()).map_err(|error| {
            Error::Protocol(format!("The reply is not one of Trino's protocol: {error}"))
        })?;
        self.client.session.follow(reply.headers());
        self.next_uri = page.next_uri.take();
        match page.error.take() {
            Some(error) => Err(error.into()),
            None => Ok(page),
        }
    }
}
