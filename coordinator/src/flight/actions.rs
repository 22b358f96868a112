//! `DoAction`: preparing statements, transactions and cancelling.

use arrow_flight::sql::{
    ActionBeginTransactionRequest, ActionBeginTransactionResult, ActionCancelQueryRequest,
    ActionCancelQueryResult, ActionClosePreparedStatementRequest,
    ActionCreatePreparedStatementRequest, ActionEndTransactionRequest, Any, EndTransaction,
    ProstMessageExt,
};
use arrow_flight::{
    Action, ActionType, CancelFlightInfoRequest, CancelFlightInfoResult, CancelStatus, FlightInfo,
};
use prost::Message;
use tonic::Status;
use tributary_spi::Session;
use uuid::Uuid;

use super::FlightSql;
use super::statement::Statement;
use super::status::{failed, malformed, unsupported};

pub(super) fn list() -> [ActionType; 6] {
    [
        (
            "CreatePreparedStatement",
            "Describes a statement and gives a handle to run it by",
        ),
        ("ClosePreparedStatement", "Gives up a handle"),
        (
            "BeginTransaction",
            "Starts a transaction, in which writes are refused",
        ),
        ("EndTransaction", "Commits or rolls back"),
        ("CancelFlightInfo", "Cancels a query"),
        ("CancelQuery", "Cancels a query, for older clients"),
    ]
    .map(|(name, description)| ActionType {
        r#type: name.to_owned(),
        description: description.to_owned(),
    })
}

fn decode<M: Message + Default>(bytes: &[u8]) -> Result<M, Status> {
    M::decode(bytes).map_err(|error| malformed("action", error))
}

fn unpack<M: ProstMessageExt>(action: &Action) -> Result<M, Status> {
    let any: Any = decode(&action.body)?;
    if !any.is::<M>() {
        return Err(malformed(
            "action",
            format_args!("its body is not a {}", M::type_url()),
        ));
    }
    decode(&any.value)
}

fn packed(result: impl ProstMessageExt) -> Option<Vec<u8>> {
    Some(result.as_any().encode_to_vec())
}

impl FlightSql {
    /// The body of the action's result, if it has one.
    pub(super) async fn act(
        &self,
        action: Action,
        session: Session,
    ) -> Result<Option<Vec<u8>>, Status> {
        Ok(match action.r#type.as_str() {
            "CreatePreparedStatement" => {
                let request: ActionCreatePreparedStatementRequest = unpack(&action)?;
                let statement = Statement::new(request.query, request.transaction_id.as_ref());
                packed(
                    statement
                        .prepare(&self.coordinator, session)
                        .await
                        .map_err(failed)?,
                )
            }
            "ClosePreparedStatement" => {
                unpack::<ActionClosePreparedStatementRequest>(&action)?;
                None
            }
            // A transaction only reads, so there is nothing to hold for it, to commit or to undo.
            "BeginTransaction" => {
                unpack::<ActionBeginTransactionRequest>(&action)?;
                packed(ActionBeginTransactionResult {
                    transaction_id: Uuid::new_v4().to_string().into(),
                })
            }
            "EndTransaction" => {
                if unpack::<ActionEndTransactionRequest>(&action)?.action()
                    == EndTransaction::Unspecified
                {
                    return Err(malformed("action", "it neither commits nor rolls back"));
                }
                None
            }
            "CancelFlightInfo" => {
                let request: CancelFlightInfoRequest = decode(&action.body)?;
                let status = self.cancel(&request.info.unwrap_or_default(), &session)?;
                Some(CancelFlightInfoResult::new(status).encode_to_vec())
            }
            "CancelQuery" => {
                let request: ActionCancelQueryRequest = unpack(&action)?;
                // Its result has the numbers of `CancelStatus`.
                packed(ActionCancelQueryResult {
                    result: self.cancel(&decode(&request.info)?, &session)?.into(),
                })
            }
            other => return Err(unsupported(&format!("the action '{other}'"))),
        })
    }

    fn cancel(&self, info: &FlightInfo, session: &Session) -> Result<CancelStatus, Status> {
        let ticket = info
            .endpoint
            .first()
            .and_then(|endpoint| endpoint.ticket.as_ref());
        let ticket = ticket.ok_or_else(|| malformed("action", "its FlightInfo has no ticket"))?;
        Ok(
            if self
                .tickets
                .cancel(ticket, session.identity.principal.as_deref())?
            {
                CancelStatus::Cancelled
            } else {
                CancelStatus::NotCancellable
            },
        )
    }
}
