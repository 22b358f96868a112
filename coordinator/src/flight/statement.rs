//! Runs a statement, once for each row of its parameters.

use std::sync::Arc;
use std::time::Duration;

use arrow::datatypes::SchemaRef;
use arrow_flight::FlightData;
use arrow_flight::sql::ActionCreatePreparedStatementResult;
use bytes::Bytes;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use prost::Message;
use tonic::Status;
use tributary_spi::{BatchStream, Column, Error, ErrorCode, ErrorType, Result, Session, SqlType};

use super::answer::{Answer, schema_bytes};
use super::columns::{self, Layout};
use super::parameters::Bindings;
use super::status::{failed, malformed};
use crate::protocol::canceled;
use crate::query::Wanted;
use crate::{Coordinator, Progress, Query, Update, Warning, rows};

/// `GetFlightInfo` waits this long for a first row, so that most failures come from it. It must
/// also be far below any `query.client.timeout`.
const POLL_WAIT: Duration = Duration::from_millis(500);
/// Asking for so little takes each batch as soon as it is there.
const ONE_BATCH: usize = 1;
/// The count of an update that was a query.
const UNKNOWN_COUNT: i64 = -1;

/// Encoded, it is its own prepared handle, so a client that never closes one leaves nothing behind.
#[derive(Clone, PartialEq, Message)]
pub(super) struct Statement {
    #[prost(string, tag = "1")]
    sql: String,
    #[prost(bool, tag = "2")]
    in_transaction: bool,
    #[prost(message, repeated, tag = "3")]
    parameters: Vec<FlightData>,
}

/// The progress of each run in turn.
type Steps = BoxStream<'static, Result<Progress>>;

impl Statement {
    pub fn new(sql: String, transaction: Option<&Bytes>) -> Self {
        Self {
            sql,
            in_transaction: transaction.is_some_and(|id| !id.is_empty()),
            parameters: Vec::new(),
        }
    }

    pub fn of_handle(handle: &[u8]) -> Result<Self, Status> {
        Self::decode(handle).map_err(|error| malformed("prepared statement handle", error))
    }

    pub fn handle(&self) -> Bytes {
        self.encode_to_vec().into()
    }

    pub fn with_parameters(self, parameters: Vec<FlightData>) -> Self {
        Self { parameters, ..self }
    }

    pub async fn prepare(
        &self,
        coordinator: &Arc<Coordinator>,
        session: Session,
    ) -> Result<ActionCreatePreparedStatementResult> {
        let mut prepared = ActionCreatePreparedStatementResult {
            prepared_statement_handle: self.handle(),
            ..Default::default()
        };
        match coordinator
            .describe(self.sql.clone(), self.within(session))
            .await
        {
            Ok(description) => {
                let numbered = description.parameters.into_iter().zip(1..);
                let parameters: Vec<_> = numbered
                    .map(|(ty, number): (_, usize)| {
                        Column::new(format!("${number}"), ty.unwrap_or(SqlType::Unknown))
                    })
                    .collect();
                prepared.parameter_schema = schema_bytes(&*columns::schema(&parameters)?)?;
                prepared.dataset_schema = schema_bytes(&*columns::schema(&description.columns)?)?;
            }
            Err(error) if self.sql.contains(['?', '$']) && values_may_mend(error.code) => {}
            Err(error) => return Err(error),
        }
        Ok(prepared)
    }

    pub async fn result_schema(
        &self,
        coordinator: &Arc<Coordinator>,
        session: Session,
    ) -> Result<SchemaRef> {
        columns::schema(
            &coordinator
                .describe(self.sql.clone(), self.within(session))
                .await?
                .columns,
        )
    }

    /// Returns once the columns are known. A write is over by then, read or not.
    pub async fn query(
        &self,
        coordinator: &Arc<Coordinator>,
        session: Session,
    ) -> Result<Answer, Status> {
        let mut steps = self.run(coordinator, session.clone()).await?;
        let answer = async {
            while let Some(step) = steps.try_next().await? {
                let Some(columns) = step.columns.clone() else {
                    continue;
                };
                let (layout, is_update) = (
                    Layout::new(columns)?,
                    step.update_without_report().is_some(),
                );
                let warnings = step.warnings.clone();
                let steps = stream::iter([Ok(step)]).chain(steps).boxed();
                let answer = match is_update {
                    true => count_as_row(layout, steps).await?,
                    false => rows_of(layout, steps),
                };
                return Ok(Answer { warnings, ..answer });
            }
            Ok(Answer::of_batches(
                self.result_schema(coordinator, session).await?,
                Vec::new(),
            ))
        };
        answer.await.map_err(failed)
    }

    pub async fn update(
        &self,
        coordinator: &Arc<Coordinator>,
        session: Session,
    ) -> Result<(i64, Vec<Warning>), Status> {
        let steps = self.run(coordinator, session).await?;
        let (count, warnings) = total_count(steps).await.map_err(failed)?;
        let count = count.and_then(|count| count.try_into().ok());
        Ok((count.unwrap_or(UNKNOWN_COUNT), warnings))
    }

    fn within(&self, mut session: Session) -> Session {
        if self.in_transaction {
            session.transaction.get_or_insert_default();
        }
        session
    }

    /// Dropping the stream cancels the run that is under way.
    async fn run(&self, coordinator: &Arc<Coordinator>, session: Session) -> Result<Steps, Status> {
        let bindings = Bindings::decode(self.parameters.clone()).await?;
        let (coordinator, sql, session) = (
            Arc::clone(coordinator),
            self.sql.clone(),
            self.within(session),
        );
        let runs = bindings.len();
        let steps = bindings
            .into_rows()
            .zip(1..)
            .map(move |(parameters, number): (_, usize)| {
                let query = parameters.and_then(|parameters| {
                    coordinator.submit_with(sql.clone(), parameters, session.clone())
                });
                steps_of(query).map_err(move |error| match runs {
                    1 => error,
                    _ => error.context(format_args!("Parameter row {number}")),
                })
            });
        Ok(stream::iter(steps).flatten().boxed())
    }
}

/// Without its values, a parameter may have no type that the statement accepts.
fn values_may_mend(code: ErrorCode) -> bool {
    use ErrorCode::{CatalogNotFound, ColumnNotFound, SchemaNotFound, SyntaxError, TableNotFound};
    code.error_type() == ErrorType::User
        && !matches!(
            code,
            SyntaxError | CatalogNotFound | SchemaNotFound | TableNotFound | ColumnNotFound
        )
}

fn steps_of(query: Result<Arc<Query>>) -> Steps {
    Box::pin(async_stream::try_stream! {
        let query = Wanted(query?, canceled);
        let mut has_ended = false;
        while !has_ended {
            let step = query.0.poll(POLL_WAIT, ONE_BATCH).await;
            has_ended = step.end.clone().transpose()?.is_some();
            step.update.iter().try_for_each(refuse_session_change)?;
            yield step;
        }
    })
}

/// Flight SQL cannot tell a client to change its headers, so the change would be lost.
fn refuse_session_change(update: &Update) -> Result<()> {
    if update.session_changes.is_empty() {
        return Ok(());
    }
    Err(Error::not_supported(format!(
        "{} is not supported over Flight SQL. Use the x-trino-* headers for the session, and the driver's own calls for transactions and prepared statements",
        update.kind
    )))
}

/// Runs to the end. `None` if the statement was a query.
/// Returns also the warnings of the last run.
async fn total_count(mut steps: Steps) -> Result<(Option<u64>, Vec<Warning>)> {
    let (mut total, mut warnings) = (Some(0), Vec::new());
    while let Some(step) = steps.try_next().await? {
        if step.end.is_some() {
            warnings = step.warnings;
            total = total
                .zip(step.update)
                .map(|(total, update)| total + update.count.unwrap_or(0));
        }
    }
    Ok((total, warnings))
}

/// A write of rows answers with their count, and any other update with nothing.
async fn count_as_row(layout: Layout, steps: Steps) -> Result<Answer> {
    let (count, _) = total_count(steps).await?;
    let mut batches = Vec::new();
    if !layout.columns.is_empty() {
        batches.push(layout.convert(&rows::batch(&layout.columns, &[vec![count.into()]])?)?);
    }
    Ok(Answer::of_batches(layout.schema, batches))
}

fn rows_of(layout: Layout, mut steps: Steps) -> Answer {
    let schema = Arc::clone(&layout.schema);
    let batches: BatchStream = Box::pin(async_stream::try_stream! {
        while let Some(step) = steps.try_next().await? {
            if step.columns.is_some_and(|columns| columns != layout.columns) {
                Err(Error::not_supported("The rows of parameters give results of different types"))?;
            }
            for batch in step.batches {
                for piece in layout.cut(batch)? {
                    yield layout.convert(&piece)?;
                }
            }
        }
    });
    Answer {
        schema,
        batches,
        warnings: Vec::new(),
    }
}
