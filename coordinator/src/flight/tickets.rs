//! Results that wait for their `DoGet`. A ticket is good for one, so nothing runs twice.

use std::collections::HashMap;
use std::future::pending;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use arrow_flight::sql::{Command, ProstMessageExt, TicketStatementQuery};
use arrow_flight::{FlightData, Ticket};
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use prost::Message;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use tonic::Status;
use tributary_spi::{Error, ErrorCode, Result, denied};

use super::status::{failed, malformed};
use super::{Replies, decode_command};
use crate::protocol::canceled;
use crate::{Coordinator, slug};

const MAX_OPEN_TICKETS: usize = 5000;
/// Enough for encoding to overlap with sending. Past it the query's own buffer fills, and it waits.
const MESSAGES_AHEAD: usize = 2;

/// `None` is the end of the rows. A channel that only closes has lost some.
type Delivery = Result<Option<FlightData>>;

#[derive(Default, Clone)]
pub(super) struct Tickets(Arc<Mutex<HashMap<Bytes, Open>>>);

struct Open {
    unread: Option<mpsc::Receiver<Delivery>>,
    stop: CancellationToken,
}

impl Tickets {
    pub fn check_room(&self) -> Result<()> {
        if self.0.lock().len() < MAX_OPEN_TICKETS {
            return Ok(());
        }
        let message = format!("Too many queries: {MAX_OPEN_TICKETS} results wait to be read");
        Err(Error::new(ErrorCode::QueryQueueFull, message))
    }

    /// Makes the messages on the query runtime. They are dropped, which cancels their query, when
    /// the reader goes away, cancels, or does not come in time.
    pub fn issue(
        &self,
        coordinator: &Coordinator,
        secret: Bytes,
        messages: BoxStream<'static, Result<FlightData>>,
    ) -> Ticket {
        let ticket = TicketStatementQuery {
            statement_handle: secret.clone(),
        };
        let (sender, receiver) = mpsc::channel(MESSAGES_AHEAD);
        let stop = CancellationToken::new();
        self.0.lock().insert(
            secret.clone(),
            Open {
                unread: Some(receiver),
                stop: stop.clone(),
            },
        );
        let (tickets, lifetime) = (self.clone(), coordinator.config.client_timeout);
        let delivery = Arc::clone(&coordinator.deliveries);
        coordinator.spawn_cpu(async move {
            let _delivery = delivery;
            let sent_and_read = async {
                deliver(messages, &sender).await;
                pending::<()>().await
            };
            let expired = async {
                tokio::time::sleep(lifetime).await;
                if tickets.take(&secret).is_none() {
                    pending::<()>().await
                }
            };
            tokio::select! {
                () = sent_and_read => {}
                () = sender.closed() => {}
                () = stop.cancelled() => {}
                () = expired => {}
            }
            tickets.0.lock().remove(&secret);
        });
        Ticket::new(ticket.as_any().encode_to_vec())
    }

    pub fn redeem(
        &self,
        ticket: &Ticket,
        principal: Option<&str>,
    ) -> Result<Replies<FlightData>, Status> {
        let (mut receiver, stop) = self.take(&secret_of(ticket, principal)?).ok_or_else(|| {
            Status::not_found("The ticket has been used, was cancelled or has expired")
        })?;
        let messages = async_stream::try_stream! {
            while let Some(message) = receiver.recv().await.unwrap_or_else(|| Err(why_closed(&stop)))? {
                yield message;
            }
        };
        Ok(messages.map_err(failed).boxed())
    }

    /// Whether there was anything left to cancel.
    pub fn cancel(&self, ticket: &Ticket, principal: Option<&str>) -> Result<bool, Status> {
        let open = self.0.lock().remove(&secret_of(ticket, principal)?);
        Ok(open.inspect(|open| open.stop.cancel()).is_some())
    }

    fn take(&self, secret: &Bytes) -> Option<(mpsc::Receiver<Delivery>, CancellationToken)> {
        let mut tickets = self.0.lock();
        let open = tickets.get_mut(secret)?;
        Some((open.unread.take()?, open.stop.clone()))
    }
}

async fn deliver(
    messages: BoxStream<'static, Result<FlightData>>,
    sender: &mpsc::Sender<Delivery>,
) {
    let mut messages = AssertUnwindSafe(messages).catch_unwind();
    loop {
        let next = messages.next().await;
        let delivery = next
            .map(|made| made.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref()))))
            .transpose();
        let is_last = !matches!(delivery, Ok(Some(_)));
        if sender.send(delivery).await.is_err() || is_last {
            return;
        }
    }
}

fn why_closed(stop: &CancellationToken) -> Error {
    if stop.is_cancelled() {
        canceled()
    } else {
        Error::new(ErrorCode::ServerShuttingDown, "The server is shutting down")
    }
}

fn secret_of(ticket: &Ticket, principal: Option<&str>) -> Result<Bytes, Status> {
    match decode_command(&ticket.ticket) {
        Ok(Command::TicketStatementQuery(ticket)) => {
            let secret = ticket.statement_handle;
            match slug::is_for(&String::from_utf8_lossy(&secret), principal) {
                true => Ok(secret),
                false => Err(failed(denied("use another user's ticket"))),
            }
        }
        _ => Err(malformed("ticket", "GetFlightInfo did not give it")),
    }
}
