//! Arrow Flight SQL.
//!
//! Start at [`service`]. `GetFlightInfo` starts a statement and gives a ticket for its one stream
//! of rows, which `DoGet` takes. This module only translates between gRPC and
//! [`Query`](crate::Query). The client holds the session, in headers, and its prepared statements,
//! in their handles; only the tickets live here.

mod actions;
mod answer;
mod columns;
mod metadata;
mod parameters;
mod server_info;
mod session;
mod statement;
mod status;
mod tickets;

use std::sync::Arc;

use arrow_flight::flight_service_server::{FlightService, FlightServiceServer};
use arrow_flight::sql::{Any, Command, DoPutPreparedStatementResult, DoPutUpdateResult};
use arrow_flight::{
    Action, ActionType, Criteria, Empty, FlightData, FlightDescriptor, FlightEndpoint, FlightInfo,
    HandshakeRequest, HandshakeResponse, PollInfo, PutResult, SchemaResult, Ticket,
};
use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use prost::Message;
use tonic::{Request, Response, Status, Streaming};
use tributary_spi::Session;

use self::answer::{Answer, schema_bytes};
use self::statement::Statement;
use self::status::{failed, malformed};
use self::tickets::Tickets;
use crate::{Coordinator, slug};

/// Room for the longest statement and the most parameters, since a handle holds both.
const MAX_REQUEST_BYTES: usize = 32 << 20;

type Reply<T> = Result<Response<T>, Status>;
type Replies<T> = BoxStream<'static, Result<T, Status>>;

/// Clients do not have the cluster's shared secret. It is served behind [`crate::Entrance::guard`].
pub fn service(coordinator: Arc<Coordinator>) -> FlightServiceServer<FlightSql> {
    let service = FlightSql {
        coordinator,
        tickets: Tickets::default(),
    };
    FlightServiceServer::new(service).max_decoding_message_size(MAX_REQUEST_BYTES)
}

pub struct FlightSql {
    coordinator: Arc<Coordinator>,
    tickets: Tickets,
}

fn decode_command(bytes: &[u8]) -> Result<Command, Status> {
    let any = Any::decode(bytes).map_err(|error| malformed("command", error))?;
    Command::try_from(any).map_err(|error| malformed("command", error))
}

fn refused(command: &Command) -> Status {
    match command {
        Command::Unknown(_) => malformed("command", "it is not one of Flight SQL"),
        _ => status::unsupported(command.type_url().rsplit('.').next().unwrap_or_default()),
    }
}

fn replies<T: Send + 'static>(messages: impl IntoIterator<Item = T>) -> Response<Replies<T>> {
    let messages: Vec<_> = messages.into_iter().map(Ok).collect();
    Response::new(stream::iter(messages).boxed())
}

/// The statement that a command asks rows of.
fn statement_of(command: &Command) -> Result<Option<Statement>, Status> {
    Ok(match command {
        Command::CommandStatementQuery(query) => Some(Statement::new(
            query.query.clone(),
            query.transaction_id.as_ref(),
        )),
        Command::CommandPreparedStatementQuery(query) => {
            Some(Statement::of_handle(&query.prepared_statement_handle)?)
        }
        _ => None,
    })
}

impl FlightSql {
    async fn answer(&self, command: Command, session: Session) -> Result<Answer, Status> {
        match statement_of(&command)? {
            Some(statement) => statement.query(&self.coordinator, session).await,
            None => metadata::answer(&self.coordinator, session, command).await,
        }
    }
}

#[async_trait]
impl FlightService for FlightSql {
    type HandshakeStream = Replies<HandshakeResponse>;
    type ListFlightsStream = Replies<FlightInfo>;
    type DoGetStream = Replies<FlightData>;
    type DoPutStream = Replies<PutResult>;
    type DoExchangeStream = Replies<FlightData>;
    type DoActionStream = Replies<arrow_flight::Result>;
    type ListActionsStream = Replies<ActionType>;

    async fn handshake(
        &self,
        request: Request<Streaming<HandshakeRequest>>,
    ) -> Reply<Self::HandshakeStream> {
        let mut response = replies([HandshakeResponse::default()]);
        response
            .metadata_mut()
            .insert("authorization", session::token(&request)?);
        Ok(response)
    }

    async fn get_flight_info(&self, request: Request<FlightDescriptor>) -> Reply<FlightInfo> {
        let session = session::of(&request)?;
        let descriptor = request.into_inner();
        let command = decode_command(&descriptor.cmd)?;
        self.tickets.check_room().map_err(failed)?;
        let secret = slug::new(session.identity.principal.as_deref());
        let answer = self.answer(command, session).await?;
        let warnings = status::warnings(&answer.warnings);
        let schema = schema_bytes(&answer.schema).map_err(failed)?;
        let ticket = self
            .tickets
            .issue(&self.coordinator, secret.into(), answer.into_messages());
        let info = FlightInfo {
            schema,
            ..FlightInfo::new()
        }
        .with_descriptor(descriptor)
        .with_endpoint(FlightEndpoint::new().with_ticket(ticket))
        .with_app_metadata(warnings.clone())
        .with_ordered(true);
        Ok(status::with_warnings(Response::new(info), &warnings))
    }

    async fn get_schema(&self, request: Request<FlightDescriptor>) -> Reply<SchemaResult> {
        let session = session::of(&request)?;
        let command = decode_command(&request.get_ref().cmd)?;
        let schema = match statement_of(&command)? {
            Some(statement) => statement
                .result_schema(&self.coordinator, session)
                .await
                .map_err(failed)?,
            None => {
                metadata::answer(&self.coordinator, session, command)
                    .await?
                    .schema
            }
        };
        Ok(Response::new(SchemaResult {
            schema: schema_bytes(&schema).map_err(failed)?,
        }))
    }

    async fn do_get(&self, request: Request<Ticket>) -> Reply<Self::DoGetStream> {
        let principal = session::caller(&request)?.principal();
        self.tickets
            .redeem(request.get_ref(), principal)
            .map(Response::new)
    }

    async fn do_put(&self, request: Request<Streaming<FlightData>>) -> Reply<Self::DoPutStream> {
        let session = session::of(&request)?;
        let (descriptor, parameters) = parameters::receive(request.into_inner()).await?;
        let update = match decode_command(&descriptor.cmd)? {
            Command::CommandPreparedStatementQuery(query) => {
                let bound = Statement::of_handle(&query.prepared_statement_handle)?
                    .with_parameters(parameters);
                let result = DoPutPreparedStatementResult {
                    prepared_statement_handle: Some(bound.handle()),
                };
                return Ok(replies([PutResult {
                    app_metadata: result.encode_to_vec().into(),
                }]));
            }
            Command::CommandPreparedStatementUpdate(update) => {
                Statement::of_handle(&update.prepared_statement_handle)?.with_parameters(parameters)
            }
            Command::CommandStatementUpdate(update) => {
                Statement::new(update.query, update.transaction_id.as_ref())
            }
            other => return Err(refused(&other)),
        };
        let (record_count, warnings) = update.update(&self.coordinator, session).await?;
        let reply = replies([PutResult {
            app_metadata: DoPutUpdateResult { record_count }.encode_to_vec().into(),
        }]);
        Ok(status::with_warnings(reply, &status::warnings(&warnings)))
    }

    async fn do_action(&self, request: Request<Action>) -> Reply<Self::DoActionStream> {
        let session = session::of(&request)?;
        let result = self.act(request.into_inner(), session).await?;
        Ok(replies(result.map(arrow_flight::Result::new)))
    }

    async fn list_actions(&self, _: Request<Empty>) -> Reply<Self::ListActionsStream> {
        Ok(replies(actions::list()))
    }

    async fn list_flights(&self, _: Request<Criteria>) -> Reply<Self::ListFlightsStream> {
        Err(status::unsupported("ListFlights"))
    }

    async fn poll_flight_info(&self, _: Request<FlightDescriptor>) -> Reply<PollInfo> {
        Err(status::unsupported("PollFlightInfo"))
    }

    async fn do_exchange(
        &self,
        _: Request<Streaming<FlightData>>,
    ) -> Reply<Self::DoExchangeStream> {
        Err(status::unsupported("DoExchange"))
    }
}
