//! Calls to a cluster by Trino's HTTP protocol, which pages rows as JSON through one reader.

mod transport;
mod values;

use std::sync::{Arc, OnceLock};

use async_stream::try_stream;
use async_trait::async_trait;
use bytes::Bytes;
use futures::{Stream, TryStreamExt};
use serde_json::Value as Json;
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tributary_client::{Client, HttpTransport, Page, Transport};
use tributary_exec::between_clusters::decode_type;
use tributary_proto::{Failure, RemoteColumn};
use tributary_remote_sql::Select;
use tributary_spi::{BatchStream, Counter, Error, ReadRequest, Result, Scan, Session, SqlType};

use self::transport::Wire;
use crate::config::Config;
use crate::dialect::TrinoSql;
use crate::remote::{Protocol, Remote, TextRow, batch, changed_type, link_error, remote_error};

/// The first that has `X-Trino` headers. Earlier ones, and openLooKeng's, are numbered below it.
const FIRST_TRINO: u32 = 351;

#[derive(Clone)]
pub struct Http {
    config: Arc<Config>,
    /// Made when it is first needed, since that reads the system's certificates.
    connections: Arc<OnceLock<Result<Arc<HttpTransport>>>>,
    is_presto: bool,
    runtime: Handle,
}

impl Http {
    pub fn new(config: Arc<Config>) -> Result<Self> {
        let runtime = Handle::try_current().map_err(Error::internal)?;
        Ok(Self {
            config,
            connections: Arc::default(),
            is_presto: false,
            runtime,
        })
    }

    pub fn speaking(&self, is_presto: bool) -> Self {
        Self {
            is_presto,
            ..self.clone()
        }
    }

    fn connections(&self) -> Result<Arc<HttpTransport>> {
        let connect = || {
            HttpTransport::new(&self.config.url, self.config.tls()?)
                .map(Arc::new)
                .map_err(link_error)
        };
        self.connections.get_or_init(connect).clone()
    }

    pub async fn announced_protocol(&self) -> Result<Protocol> {
        let url = &self.config.url;
        let request = http::Request::get(format!("{url}v1/info"))
            .body(Bytes::new())
            .map_err(Error::internal)?;
        let reply = self
            .connections()?
            .impatient()
            .send(request)
            .await
            .map_err(link_error)?;
        let info: Json = serde_json::from_slice(reply.body()).unwrap_or_default();
        let Some(version) = info["nodeVersion"]["version"].as_str() else {
            return Err(link_error(format!(
                "{url} is no Tributary, Trino or openLooKeng: /v1/info answered {}",
                reply.status()
            )));
        };
        let number = version
            .split(|it: char| !it.is_ascii_digit())
            .next()
            .and_then(|it| it.parse().ok());
        Ok(if info["servesDataCenters"] == true {
            Protocol::Native
        } else if number >= Some(FIRST_TRINO) || info["grpcUri"].is_string() {
            Protocol::Trino
        } else {
            Protocol::Presto
        })
    }

    /// A task asks for one page ahead, and cancels the statement if the stream is dropped.
    fn pages(
        &self,
        session: &Session,
        sql: String,
        received: Counter,
    ) -> Result<impl Stream<Item = Result<Page>> + use<>> {
        let wire = Wire::new(
            self.connections()?,
            &self.config,
            session,
            self.is_presto,
            received,
        )?;
        let mut client = Client::new(wire, &self.config.url);
        client.session.user = self.config.user(session).to_owned();
        client.session.time_zone = Some(session.zone_name().to_owned());
        let (pages, mut taken) = mpsc::channel(1);
        self.runtime.spawn(async move {
            let mut execution = match client.execute(&sql).await {
                Ok(execution) => execution,
                Err(error) => return drop(pages.send(Err(error)).await),
            };
            loop {
                let page = tokio::select! { page = execution.next_page() => page, () = pages.closed() => break };
                let has_more = matches!(page, Ok(Some(_)));
                if pages.send(page).await.is_err() || !has_more {
                    break;
                }
            }
            drop(execution.cancel().await);
        });
        Ok(try_stream! {
            while let Some(page) = taken.recv().await.ok_or_else(|| link_error("This node is stopping"))?.map_err(client_error)? {
                yield page;
            }
        })
    }

    pub fn read(self, request: &ReadRequest) -> BatchStream {
        let request = request.clone();
        Box::pin(try_stream! {
            let ReadRequest { session, scan, physical_bytes, batch_size, .. } = request;
            // The local time of a region may stand for two instants.
            let select = Select::<TrinoSql>::narrowed(&scan, &scan.constraint)?.with_columns(|column| match column.ty.zone() {
                Some(_) => format!("{} AT TIME ZONE 'UTC'", column.sql),
                None => column.sql.clone(),
            });
            for await page in self.pages(&session, select.sql(), physical_bytes)? {
                let page = page?;
                check_types(&page, &scan)?;
                for rows in page.rows.chunks(batch_size.max(1)) {
                    let columns = scan.columns.iter().filter_map(|column| scan.table.columns.get(*column));
                    let columns = columns.enumerate().map(|(position, column)| {
                        let values: Option<Vec<_>> = rows.iter().map(|row| row.get(position)).collect();
                        let array = values::array(&values.ok_or_else(|| changed_type(&column.name))?, &column.ty);
                        array.map_err(|error| link_error(format!("Cannot read column '{}' as {}: {}", column.name, column.ty, error.message)))
                    });
                    yield batch(&scan, columns.collect::<Result<_>>()?, rows.len())?;
                }
            }
        })
    }
}

#[async_trait]
impl Remote for Http {
    async fn rows(&self, session: &Session, sql: &str) -> Result<Vec<TextRow>> {
        let pages: Vec<_> = self
            .pages(session, sql.to_owned(), Counter::default())?
            .try_collect()
            .await?;
        let rows = pages.iter().flat_map(|page| &page.rows);
        Ok(rows
            .map(|row| {
                row.iter()
                    .map(|value| Some(values::text(value)?.into_owned()))
                    .collect()
            })
            .collect())
    }

    async fn columns(&self, session: &Session, relation: &str) -> Result<Vec<RemoteColumn>> {
        let sql = format!("SELECT * FROM {relation} LIMIT 0");
        let pages: Vec<_> = self
            .pages(session, sql, Counter::default())?
            .try_collect()
            .await?;
        let columns = pages.iter().find_map(|page| page.columns.as_ref());
        Ok(columns.into_iter().flatten().map(remote_column).collect())
    }
}

fn remote_column(column: &tributary_client::Column) -> RemoteColumn {
    RemoteColumn {
        name: column.name.clone(),
        r#type: column.ty.clone(),
        zones: Vec::new(),
    }
}

/// The text of a decimal would be rounded to another scale without a word.
fn check_types(page: &Page, scan: &Scan) -> Result<()> {
    let wanted = scan
        .columns
        .iter()
        .filter_map(|column| scan.table.columns.get(*column));
    let layout = |ty: &SqlType| {
        let widest = |ty: &SqlType| match ty {
            SqlType::Decimal { scale, .. } => {
                SqlType::decimal(SqlType::MAX_DECIMAL_PRECISION, *scale)
            }
            other => other.clone(),
        };
        ty.with_leaves(&widest).arrow_type()
    };
    for (sent, wanted) in page.columns.iter().flatten().zip(wanted) {
        if decode_type(&remote_column(sent)).is_none_or(|sent| layout(&sent) != layout(&wanted.ty))
        {
            return Err(changed_type(&wanted.name));
        }
    }
    Ok(())
}

fn client_error(error: tributary_client::Error) -> Error {
    let tributary_client::Error::Query(error) = error else {
        return link_error(error);
    };
    // The position is one in SQL that the user did not write.
    let position = error
        .location
        .map(|at| format!("line {}:{}: ", at.line, at.column))
        .unwrap_or_default();
    let message = error
        .message
        .strip_prefix(&position)
        .unwrap_or(&error.message)
        .to_owned();
    remote_error(Failure {
        name: error.name,
        message,
    })
}
