//! Takes one attempt at a statement from its syntax to its last row.

mod analyze_table;
mod attempts;
mod caches;
mod change_catalog;
mod change_cube;
mod change_index;
mod change_view;
mod explain;
mod jobs;
mod load_cube;
mod offers;
mod planning;
mod refresh_view;
mod session_properties;
mod show_cubes;
mod show_indexes;
mod show_stats;
mod write;

use std::sync::Arc;
use tributary_advisor::{Name, PhaseName};
use tributary_spi::{FullName, Table};

use arrow::array::RecordBatch;
use futures::{StreamExt, TryStreamExt};
use tributary_exec::{Plan, QueryContext};
use tributary_spi::{
    BatchStream, Catalog, Catalogs, Column, Error, ErrorCode, Result, Session, TableName,
    TableRights,
};
use tributary_sql::{Analysis, QueryPlan, Reader, Statement, Usage};

use crate::audit::Touched;
use crate::execution::Execution;
use crate::precheck::Gate;
use crate::query::Inputs;
use crate::rows::{self, Cell};
use crate::{Coordinator, Query, SessionChange, Update};

pub(crate) use attempts::run;

struct Driver<'a> {
    coordinator: &'a Coordinator,
    query: &'a Query,
    catalogs: Arc<Catalogs>,
    context: Arc<QueryContext>,
    usage: Usage,
    /// Whether no row goes to the client before all are made.
    holds_rows: bool,
    /// What the history expects it to need.
    memory: parking_lot::Mutex<Option<crate::admission::SetAside>>,
}

impl Driver<'_> {
    async fn run(&self, statement: Statement) -> Result<()> {
        let (session, indexes) = (&*self.context.session, &self.coordinator.indexes);
        self.check_session_properties()?;
        let (kind, session_changes) = match self.analyze(statement).await? {
            Analysis::Query(rows) | Analysis::Validate(rows) => return self.select(rows).await,
            Analysis::Explain { analyze, statement } => {
                return self.explain(analyze, *statement).await;
            }
            Analysis::ChangeView(change) => return Box::pin(self.change_view(change)).await,
            Analysis::Decide(decision) => {
                self.begin_commit().await?;
                Box::pin(self.coordinator.decide(&session.identity, decision)).await?;
                ("CALL", Vec::new())
            }
            Analysis::Analyze(survey) => return self.analyze_table(survey).await,
            Analysis::Tend(tending) => return Box::pin(self.tend(*tending)).await,
            Analysis::CreateJob {
                catalog,
                new_table,
                job,
            } => (
                Box::pin(self.create_job(catalog, new_table, *job)).await?,
                Vec::new(),
            ),
            Analysis::ChangeJob {
                name,
                if_exists,
                verb,
            } => (self.change_job(&name, if_exists, verb).await?, Vec::new()),
            Analysis::ShowStats(query) => return self.show_stats(query).await,
            Analysis::ShowCaches(table) => return self.show_caches(table).await,
            Analysis::ChangeCube(change) => return Box::pin(self.change_cube(change)).await,
            Analysis::ShowCubes(table) => return self.show_cubes(table).await,
            Analysis::ShowCreateCube(catalog, name) => {
                return self.show_create_cube(&catalog, &name).await;
            }
            Analysis::ShowIndexes { name } => return self.show_indexes(name).await,
            Analysis::ShowSession { like } => {
                return self
                    .show_session(|name| like.as_ref().is_none_or(|like| like.is_match(name)))
                    .await;
            }
            Analysis::Write {
                catalog,
                target,
                rows: Some(rows),
            } => return self.write_rows(catalog, target, rows).await,
            Analysis::Write {
                catalog,
                target,
                rows: None,
            } => {
                let write = self.begin_write(catalog, target).await?;
                self.commit_write(write, Vec::new()).await?;
                ("CREATE TABLE", Vec::new())
            }
            Analysis::AlterTable {
                catalog,
                table,
                change,
            } => {
                let kind = change.update_type();
                let (derivations, name) = (
                    &self.coordinator.derivations,
                    FullName::new(&catalog.name, &table.name),
                );
                derivations.prepare(&name, &change).await?;
                self.commit(
                    &catalog,
                    catalog
                        .connector
                        .alter_table(session, &table, change.clone()),
                )
                .await?;
                indexes
                    .follow(&catalog.name, &table.name, Some(&change))
                    .await;
                if matches!(change, tributary_spi::TableChange::Rename(_)) {
                    derivations.note_end(&name).await;
                }
                (kind, Vec::new())
            }
            Analysis::Call {
                catalog,
                name,
                arguments,
            } => {
                self.commit(&catalog, catalog.connector.call(session, &name, arguments))
                    .await?;
                ("CALL", Vec::new())
            }
            Analysis::DropTable { catalog, table } => {
                self.drop_table(&catalog, &table).await?;
                ("DROP TABLE", Vec::new())
            }
            Analysis::CreateView {
                catalog,
                name,
                view,
                replace,
            } => {
                let change = catalog.connector.create_view(session, &name, view, replace);
                self.commit(&catalog, change).await?;
                ("CREATE VIEW", Vec::new())
            }
            Analysis::DropView { catalog, table } => {
                self.commit(&catalog, catalog.connector.drop_table(session, &table))
                    .await?;
                ("DROP VIEW", Vec::new())
            }
            Analysis::CreateSchema {
                catalog,
                schema,
                properties,
            } => {
                self.commit(
                    &catalog,
                    catalog
                        .connector
                        .create_schema(session, &schema, properties),
                )
                .await?;
                ("CREATE SCHEMA", Vec::new())
            }
            Analysis::DropSchema { catalog, schema } => {
                self.commit(&catalog, catalog.connector.drop_schema(session, &schema))
                    .await?;
                ("DROP SCHEMA", Vec::new())
            }
            Analysis::ChangeCatalog(change) => (self.change_catalog(change).await?, Vec::new()),
            Analysis::ChangeCache(change) => (self.change_cache(change).await?, Vec::new()),
            Analysis::ChangeIndex(change) => (self.change_index(change).await?, Vec::new()),
            Analysis::DropIndex { name, .. } => {
                self.begin_commit().await?;
                indexes.remove(&indexes.named(&name)?).await?;
                ("DROP INDEX", Vec::new())
            }
            Analysis::Skipped { update_type } => (update_type, Vec::new()),
            Analysis::ChangeSession {
                update_type,
                changes,
            } => (update_type, changes),
            Analysis::KillQuery { query_id, message } => {
                self.kill(&query_id, message).await?;
                ("CALL", Vec::new())
            }
            Analysis::SetSession { name, value } => {
                self.check_property(&name, Some(&value))?;
                (
                    "SET SESSION",
                    vec![SessionChange::SetProperty { name, value }],
                )
            }
            Analysis::ResetSession { name } => {
                self.check_property(&name, None)?;
                ("RESET SESSION", vec![SessionChange::ClearProperty(name)])
            }
        };
        self.query.describe_result(
            Vec::new(),
            Some(Update {
                kind,
                count: None,
                session_changes,
            }),
        )
    }

    /// With all that is kept about it.
    async fn drop_table(&self, catalog: &Catalog, table: &Table) -> Result<()> {
        let (session, indexes) = (&*self.context.session, &self.coordinator.indexes);
        self.commit(catalog, catalog.connector.drop_table(session, table))
            .await?;
        let statistics = &self.coordinator.statistics;
        statistics.forget(&catalog.name, &table.name).await;
        indexes.follow(&catalog.name, &table.name, None).await;
        if let Err(error) = self
            .coordinator
            .caches
            .remove(&catalog.name, &table.name)
            .await
        {
            tracing::warn!(table = %table.name, %error, "A dropped table is still listed as cached");
        }

        self.coordinator
            .derivations
            .note_end(&FullName::new(&catalog.name, &table.name))
            .await;
        Ok(())
    }

    async fn analyze(&self, statement: Statement) -> Result<Analysis> {
        let inputs = Inputs::clone(&self.query.inputs());
        let session = Session {
            prepared_statements: inputs.prepared_statements,
            ..Session::clone(&self.context.session)
        };
        let parameters = inputs.parameters.unwrap_or_default();
        let text = statement.text_to_run(&session.prepared_statements);
        let analysis =
            tributary_sql::analyze(statement, parameters, self.sql_context(&session)).await;
        let names = self.usage.tables().into_keys();
        *self.query.touched.lock() = Touched {
            tables: names
                .map(|(catalog, name)| format!("{catalog}.{name}"))
                .collect(),
            written: analysis.as_ref().ok().and_then(Analysis::changed_table),
        };
        let analysis = analysis?;
        self.refuse_plain_change_of_cube(&analysis)?;
        self.refuse_plain_change_of_view(&analysis)?;
        self.take_notes(&analysis);
        self.query.enter(PhaseName::Check);
        let gate = Gate {
            coordinator: self.coordinator,
            query: self.query,
            catalogs: &self.catalogs,
            session: &self.context.session,
            usage: &self.usage,
        };
        gate.pass(text, &analysis).await?;
        self.query.enter(PhaseName::Planning);
        Ok(analysis)
    }

    fn take_notes(&self, analysis: &Analysis) {
        let is_view = |(catalog, table): &(Catalog, Arc<Table>)| {
            matches!(catalog.connector.view_of(table), Ok(Some(_)))
                || self
                    .coordinator
                    .views
                    .find(&catalog.name, &table.name)
                    .is_some()
        };
        let views = self.usage.tables().into_values().filter(is_view);
        let mut notes = self.query.notes.lock();
        notes.views = views
            .map(|(catalog, table)| Name::new(&catalog.name, &table.name))
            .collect();
        notes.catalogs = Some(Arc::clone(&self.catalogs));
        notes.note(analysis);
    }

    fn sql_context<'a>(&'a self, session: &'a Session) -> tributary_sql::Context<'a> {
        tributary_sql::Context {
            session,
            catalogs: &self.catalogs,
            table_source: tributary_exec::table_source(&self.context.settings),
            records: self.coordinator,
            reader: Reader::of(session),
            usage: &self.usage,
        }
    }

    fn rights_on(&self, catalog: &str, table: &TableName) -> TableRights {
        self.sql_context(&self.context.session)
            .rights_on(catalog, table)
    }

    async fn kill(&self, query_id: &str, message: Option<String>) -> Result<()> {
        let message = match message.filter(|message| !message.is_empty()) {
            Some(message) => format!("Query killed. Message: {message}"),
            None => "Query killed. No message provided.".to_owned(),
        };
        let why = Error::new(ErrorCode::AdministrativelyKilled, message);
        match self
            .coordinator
            .kill(query_id, &self.context.session.identity, why)
            .await?
        {
            Some(true) => Ok(()),
            Some(false) => Err(Error::not_supported(format!(
                "Target query is not running: {query_id}"
            ))),
            None => Err(Error::new(
                ErrorCode::NotFound,
                format!("Target query not found: {query_id}"),
            )),
        }
    }

    async fn select(&self, rows: QueryPlan) -> Result<()> {
        let schema = Column::schema(&rows.columns);
        let plan = self.plan(rows.plan, None).await?;
        self.query.describe_result(rows.columns, None)?;
        let (execution, batches) = self.execute(plan)?;
        let named = Arc::clone(&schema);
        let rename = move |batch: Result<RecordBatch>| {
            Ok(RecordBatch::try_new(
                Arc::clone(&named),
                batch?.into_parts().1,
            )?)
        };
        let mut batches = batches.map(rename).boxed();
        if self.holds_rows {
            batches = tributary_exec::hold_until_complete(batches, schema, &self.context).await?;
            execution.end(false).await;
        }
        while let Some(batch) = batches.try_next().await? {
            self.query.emit(batch).await;
        }
        Ok(())
    }

    async fn answer(
        &self,
        columns: Vec<Column>,
        rows: Vec<Vec<Cell>>,
        update: Option<Update>,
    ) -> Result<()> {
        let batch = rows::batch(&columns, &rows)?;
        self.query.describe_result(columns, update)?;
        self.query.emit(batch).await;
        Ok(())
    }

    fn execute(&self, plan: Arc<Plan>) -> Result<(Arc<Execution>, BatchStream)> {
        let execution = Arc::new(Execution::new(
            self.coordinator,
            plan,
            Arc::clone(&self.context),
        )?);
        // Workers ask for splits by the query's id, so it must be findable before they start.
        self.query.set_running(Arc::clone(&execution));
        let batches = execution.start()?;
        Ok((execution, batches))
    }

    async fn commit(
        &self,
        catalog: &Catalog,
        change: impl Future<Output = Result<()>>,
    ) -> Result<()> {
        self.begin_commit().await?;
        change.await.map_err(|error| catalog.blame(error))
    }

    async fn begin_commit(&self) -> Result<()> {
        self.query.begin_commit()?;
        self.coordinator.secure_commit(self.query).await
    }
}
