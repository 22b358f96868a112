//! Resolves what each kind of statement names, and says what is to be done.

mod alter;
mod authorize;
mod caches;
mod call;
mod catalogs;
mod constant;
mod cubes;
mod describe;
mod indexes;
mod jobs;
mod materialized;
mod prepared;
mod row_change;
mod session;
mod show;
mod show_create;
mod statistics;
mod transaction;
mod views;
mod write;

use std::collections::HashMap;

use datafusion::logical_expr::Expr;
use datafusion::sql::sqlparser::ast::{self, Ident, Query, Visit};
use futures::FutureExt;
use futures::future::BoxFuture;
use tributary_spi::{Error, ErrorCode, PropertyOwner, Result, SqlType};

pub use describe::describe;
pub use jobs::replica_type;
pub use materialized::spell_materialized_view;
pub use prepared::{MAX_PREPARED_BYTES, MAX_PREPARED_STATEMENTS};
pub use show_create::spell_type;

use crate::analysis::{Analysis, Parameter, QueryPlan};
use crate::context::Context;
use crate::planner::{
    Binding, Planner, Relation, RelationPlanner, ResolvedTable, Tables, schema_not_found,
};
use crate::semantics::boolean_literal;
use crate::syntax::{Explanation, Kind, Statement};
use crate::typed::Typed;

/// Checks a statement against the catalogs, and plans its query if it has one. Changes nothing.
pub async fn analyze(
    statement: Statement,
    parameters: Vec<Parameter>,
    context: Context<'_>,
) -> Result<Analysis> {
    check_parameter_count(&statement, parameters.len())?;
    let bindings = parameters.into_iter().map(|Parameter { value, ty }| {
        let expr = Expr::Literal(value.cast_to(&ty.arrow_type())?, None);
        Ok(Binding::Value(Typed { expr, ty }))
    });
    let bindings: Vec<_> = bindings.collect::<Result<_>>()?;
    let analyzer = Analyzer::new(&statement, &bindings, context);
    let analysis = analyzer.analyze().await?;
    analyzer.refuse_write_in_transaction(&analysis)?;
    Ok(analysis)
}

fn check_parameter_count(statement: &Statement, found: usize) -> Result<()> {
    let expected = statement.parameter_count();
    if found == expected {
        return Ok(());
    }
    let message = format!("Incorrect number of parameters: expected {expected} but found {found}");
    Err(Error::new(ErrorCode::InvalidParameterUsage, message))
}

/// For a few statements, Trino's code does not say what is missing.
fn plain_not_found(mut error: Error) -> Error {
    if matches!(
        error.code,
        ErrorCode::CatalogNotFound | ErrorCode::SchemaNotFound
    ) {
        error.code = ErrorCode::NotFound;
    }
    error
}

#[derive(Clone, Copy)]
struct Analyzer<'a> {
    context: Context<'a>,
    names: RelationPlanner<'a>,
    statement: &'a Statement,
    bindings: &'a [Binding],
    /// How many statements around this one execute or describe it.
    depth: usize,
}

impl<'a> Analyzer<'a> {
    fn new(statement: &'a Statement, bindings: &'a [Binding], context: Context<'a>) -> Self {
        Self {
            context,
            names: RelationPlanner(context),
            statement,
            bindings,
            depth: 0,
        }
    }

    /// The analyzer of a statement that this one executes or describes.
    fn enter(self, statement: &'a Statement, bindings: &'a [Binding]) -> Self {
        Self {
            statement,
            bindings,
            depth: self.depth + 1,
            ..self
        }
    }

    async fn analyze(self) -> Result<Analysis> {
        self.context.usage.note_bindings(self.bindings);
        let analysis = self.resolve(&self.statement.kind).await;
        analysis.map_err(|error| error.at(self.statement.start))
    }

    async fn explain(self, explanation: Explanation, kind: &'a Kind) -> Result<Analysis> {
        match self.resolve(kind).await? {
            _ if explanation == Explanation::Validity => {
                let answer = vec![vec![boolean_literal(true)]];
                self.rows(&[("Valid", SqlType::Boolean)], answer)
                    .map(Analysis::Validate)
            }
            statement @ (Analysis::Query(_) | Analysis::Write { rows: Some(_), .. }) => {
                Ok(Analysis::Explain {
                    analyze: explanation == Explanation::Run,
                    statement: Box::new(statement),
                })
            }
            _ => Err(Error::not_supported(
                "EXPLAIN is not supported for a statement that runs no query",
            )),
        }
    }

    /// Boxed, since a statement can hold another.
    fn resolve(self, kind: &'a Kind) -> BoxFuture<'a, Result<Analysis>> {
        async move {
            let analysis = self.dispatch(kind).await?;
            self.authorize(&analysis)?;
            Ok(analysis)
        }
        .boxed()
    }

    async fn dispatch(self, kind: &'a Kind) -> Result<Analysis> {
        match kind {
            Kind::Query(query) => Ok(Analysis::Query(
                self.query(query).await?.1.into_query_plan()?,
            )),
            Kind::Explain {
                explanation,
                statement,
            } => self.explain(*explanation, statement).await,
            Kind::Show { subject, like } => self.show(subject, like.as_ref()).await,
            Kind::ShowCreate { object, name } => self.show_create(*object, name).await,
            Kind::ShowTableStats(name) => self.show_table_stats(name).await,
            Kind::ShowQueryStats(query) => Ok(Analysis::ShowStats(
                self.query(query).await?.1.into_query_plan()?,
            )),
            Kind::Analyze { name, properties } => self.analyze_table(name, properties).await,
            Kind::Prepare { name, start } => self.prepare(name, *start),
            Kind::Execute {
                statement,
                arguments,
            } => self.execute(statement, arguments).await,
            Kind::Deallocate(name) => self.deallocate(name),
            Kind::DescribeInput(name) => self.describe_input(name).await,
            Kind::DescribeOutput(name) => self.describe_output(name).await,
            Kind::StartTransaction(transaction) => self.start_transaction(*transaction),
            Kind::EndTransaction(update_type) => self.end_transaction(update_type),
            Kind::Call { name, arguments } => self.call(name, arguments),
            Kind::Use(name) => self.use_schema(name).await,
            Kind::SetTimeZone(zone) => self.set_time_zone(zone.as_deref()),
            Kind::SetSession { name, value } => self.set_session(name, value),
            Kind::ResetSession(name) => self.reset_session(name),
            Kind::CreateCatalog {
                name,
                if_not_exists,
                connector,
                properties,
            } => self.create_catalog(name, *if_not_exists, connector, properties),
            Kind::DropCatalog { name, if_exists } => Ok(catalogs::drop_catalog(name, *if_exists)),
            Kind::CreateSchema {
                name,
                if_not_exists,
                properties,
            } => self.create_schema(name, *if_not_exists, properties).await,
            Kind::DropSchema { name, if_exists } => self.drop_schema(name, *if_exists).await,
            Kind::CreateTable(definition) => self.create_table(definition).await,
            Kind::AlterTable {
                name,
                if_exists,
                alteration,
            } => self.alter_table(name, *if_exists, alteration).await,
            Kind::ChangeRows(change) => Ok(self.change_rows(change).await?.1),
            Kind::Cache(statement) => self.cache_statement(statement).await,
            Kind::Cube(statement) => self.cube_statement(statement).await,
            Kind::Job(statement) => self.job_statement(statement).await,
            Kind::ShowJobs => self.show_jobs().await,
            Kind::Materialized(statement) => self.materialized_view_statement(statement).await,
            Kind::Index(statement) => self.index_statement(statement).await,
            Kind::DropTable { name, if_exists } => self.drop(name, *if_exists, false).await,
            Kind::CreateView(definition) => self.create_view(definition).await,
            Kind::DropView { name, if_exists } => self.drop(name, *if_exists, true).await,
            Kind::Insert {
                name,
                columns,
                query,
                overwrite,
            } => {
                self.insert(name, columns.as_deref(), query, *overwrite)
                    .await
            }
        }
    }

    /// Returns also the planner, for building on the result.
    async fn query(self, query: &Query) -> Result<(Planner<'a>, Relation)> {
        let mut planner = self.planner(self.tables_of(query).await?);
        let relation = planner.plan(query)?;
        Ok((planner, relation))
    }

    async fn tables_of(self, syntax: &(impl Visit + Sync)) -> Result<Tables> {
        let references = self.planner(HashMap::new()).references(syntax)?;
        let tables = self.names.tables_of(references).await?;
        tables
            .values()
            .try_for_each(|table| self.require_isolation(table))?;
        Ok(tables)
    }

    fn planner(self, tables: Tables) -> Planner<'a> {
        let mut planner = Planner::new(self.context, &self.statement.positions, tables);
        planner.bind(self.bindings.to_vec());
        planner
    }

    /// A query that gives these rows, in this order.
    fn listing(self, columns: &[(&str, SqlType)], rows: Vec<Vec<Typed>>) -> Result<Analysis> {
        self.rows(columns, rows).map(Analysis::Query)
    }

    fn rows(self, columns: &[(&str, SqlType)], rows: Vec<Vec<Typed>>) -> Result<QueryPlan> {
        let columns = columns
            .iter()
            .map(|(label, ty)| (Some((*label).to_owned()), ty.clone()));
        let relation = self
            .planner(HashMap::new())
            .literal_rows(columns.collect(), rows)?;
        relation.into_query_plan()
    }

    async fn create_schema(
        self,
        name: &[Ident],
        if_not_exists: bool,
        properties: &[(Ident, ast::Expr)],
    ) -> Result<Analysis> {
        let (catalog, schema) = self.names.schema_path(name)?;
        let catalog = self.names.catalog(&catalog)?;
        match (
            self.names.schemas(&catalog).await?.contains(&schema),
            if_not_exists,
        ) {
            (false, _) => Ok(Analysis::CreateSchema {
                catalog,
                schema,
                properties: self.property_list(PropertyOwner::Schema, properties)?,
            }),
            (true, true) => Ok(Analysis::Skipped {
                update_type: "CREATE SCHEMA",
            }),
            (true, false) => Err(Error::new(
                ErrorCode::SchemaAlreadyExists,
                format!("Schema '{}.{schema}' already exists", catalog.name),
            )),
        }
    }

    async fn drop_schema(self, name: &[Ident], if_exists: bool) -> Result<Analysis> {
        let skipped = Analysis::Skipped {
            update_type: "DROP SCHEMA",
        };
        let (catalog, schema) = self.names.schema_path(name)?;
        if if_exists && self.context.catalogs.get(&catalog).is_none() {
            return Ok(skipped);
        }
        let catalog = self.names.catalog(&catalog)?;
        let schemas = self.names.schemas(&catalog).await?;
        match (schemas.contains(&schema), if_exists) {
            (true, _) => Ok(Analysis::DropSchema { catalog, schema }),
            (false, true) => Ok(skipped),
            (false, false) => {
                self.require(tributary_spi::Action::SeeSchema(&catalog.name, &schema))?;
                Err(schema_not_found(&schema, &schemas))
            }
        }
    }

    async fn drop(self, name: &[Ident], if_exists: bool, view: bool) -> Result<Analysis> {
        let path = self.names.table_path(name)?;
        let table = match (if_exists, self.context.catalogs.get(&path.catalog)) {
            (false, _) => Some(self.names.table(&path).await?),
            (true, Some(_)) => self.names.find_table(&path).await?,
            (true, None) => None,
        };
        let Some(found) = table else {
            let update_type = if view { "DROP VIEW" } else { "DROP TABLE" };
            return Ok(Analysis::Skipped { update_type });
        };
        let is_view = found.view()?.is_some();
        let ResolvedTable { catalog, table } = found;
        let message = match (view, is_view) {
            (true, true) => return Ok(Analysis::DropView { catalog, table }),
            (false, false) => return Ok(Analysis::DropTable { catalog, table }),
            (true, false) => format!("'{path}' is a table. Did you mean DROP TABLE?"),
            (false, true) => format!("'{path}' is a view. Did you mean DROP VIEW?"),
        };
        Err(Error::new(ErrorCode::GenericUserError, message))
    }
}
