//! Reads one stream of a remote query, over as many connections as it takes.

use std::time::{Duration, Instant};

use arrow::array::RecordBatch;
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::DataType;
use async_stream::{stream, try_stream};
use futures::Stream;
use tokio::sync::watch;
use tonic::Status;
use tributary_exec::between_clusters::decode_rows;
use tributary_proto::{Acknowledgement, TransferId};
use tributary_spi::{BatchStream, ReadRequest, Result, Scan};

use super::{Native, Outage};
use crate::remote::{batch, changed_type, link_error, remote_error};

/// A connection that has lasted this long was sound, even if the query had no rows for it yet.
const PROVEN_AFTER: Duration = Duration::from_secs(15);

impl Native {
    pub fn read(
        &self,
        request: &ReadRequest,
        node: String,
        secret: String,
        stream: u32,
    ) -> BatchStream {
        let (native, request) = (self.clone(), request.clone());
        let transfer = Some(TransferId {
            node,
            secret,
            failure: None,
        });
        Box::pin(try_stream! {
            let mut outage = Outage::new(&native.config, native.config.patience);
            let mut next_page = 0;
            'connections: loop {
                let (progress, acknowledged) = watch::channel(next_page);
                let first = Acknowledgement { transfer: transfer.clone(), stream, next_page };
                let opened = Instant::now();
                let broken = match native.client(stream).fetch(acknowledgements(first, acknowledged)).await {
                    Err(status) => status,
                    Ok(pages) => {
                        let mut pages = pages.into_inner();
                        loop {
                            let page = match pages.message().await {
                                Ok(Some(page)) => page,
                                Ok(None) => break Status::unavailable("its stream ended early"),
                                Err(status) => break status,
                            };
                            if page.number != next_page {
                                Err(link_error(format!("The remote cluster sent page {} in place of {next_page}", page.number)))?;
                            }
                            page.failure.map_or(Ok(()), |failure| Err(remote_error(failure)))?;
                            outage.end();
                            next_page += 1;
                            progress.send_replace(next_page);
                            request.physical_bytes.add(page.rows.len() as u64);
                            for rows in decode_rows(&page.rows)? {
                                let rows = conformed(&rows, &request.scan)?;
                                for start in (0..rows.num_rows()).step_by(request.batch_size.max(1)) {
                                    yield rows.slice(start, request.batch_size.min(rows.num_rows() - start));
                                }
                            }
                            if page.is_last {
                                break 'connections;
                            }
                        }
                    }
                };
                if opened.elapsed() > PROVEN_AFTER + native.config.connect_timeout {
                    outage.end();
                }
                outage.sit_out(broken).await?;
            }
        })
    }
}

fn acknowledgements(
    first: Acknowledgement,
    mut progress: watch::Receiver<u64>,
) -> impl Stream<Item = Acknowledgement> {
    stream! {
        yield first;
        while progress.changed().await.is_ok() {
            let next_page = *progress.borrow_and_update();
            yield Acknowledgement { next_page, ..Acknowledgement::default() };
        }
    }
}

fn conformed(rows: &RecordBatch, scan: &Scan) -> Result<RecordBatch> {
    let schema = scan.schema();
    let columns = schema.fields().iter().enumerate().map(|(position, field)| {
        let values = rows
            .columns()
            .get(position)
            .filter(|values| is_alike(values.data_type(), field.data_type()));
        let exactly = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        Ok(cast_with_options(
            values.ok_or_else(|| changed_type(field.name()))?,
            field.data_type(),
            &exactly,
        )?)
    });
    batch(scan, columns.collect::<Result<_>>()?, rows.num_rows())
}

/// Whether a cast keeps every value as it is, or else fails.
fn is_alike(sent: &DataType, wanted: &DataType) -> bool {
    use DataType::{Decimal128, List, Map, Struct, Utf8, Utf8View};
    match (sent, wanted) {
        (Utf8, Utf8View) => true,
        (Decimal128(_, sent), Decimal128(_, wanted)) => sent == wanted,
        (List(sent), List(wanted)) | (Map(sent, _), Map(wanted, _)) => {
            is_alike(sent.data_type(), wanted.data_type())
        }
        (Struct(sent), Struct(wanted)) => {
            let mut fields = sent.iter().zip(wanted);
            sent.len() == wanted.len()
                && fields.all(|(sent, wanted)| {
                    sent.name() == wanted.name() && is_alike(sent.data_type(), wanted.data_type())
                })
        }
        _ => sent == wanted,
    }
}
