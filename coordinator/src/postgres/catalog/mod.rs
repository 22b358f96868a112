//! The `pg_catalog` that drivers read to browse the session's catalog.
//!
//! Their queries are in PostgreSQL's dialect, so each runs in a small DataFusion context of its own,
//! which knows only these tables and a few functions and can reach no file and no row of data.
//! `dialect` and `empty` rewrite a query into what DataFusion plans, `tables` makes the rows from a
//! `Directory` of the catalog, and `narrow` keeps that from asking for the columns of every table.

mod dialect;
mod directory;
mod empty;
mod functions;
mod narrow;
mod provider;
mod select_list;
mod syntax;
mod tables;

use std::ops::ControlFlow;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::catalog::{CatalogProvider, MemoryCatalogProvider};
use datafusion::error::DataFusionError;
use datafusion::execution::context::SQLOptions;
use datafusion::execution::disk_manager::{DiskManager, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SessionState, SessionStateBuilder, SessionStateDefaults};
use datafusion::logical_expr::LogicalPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use datafusion::scalar::ScalarValue;
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, ObjectName, visit_relations};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion_pg_catalog::pg_catalog::PG_CATALOG_TABLES;
use futures::{FutureExt, TryStreamExt};
use itertools::Itertools;
use tributary_spi::{Column, Error, ErrorCode, Result, SqlType};
use tributary_sql::Parameter;

use super::lexer::{Kind, tokens};
use super::settings::Settings;
use crate::Coordinator;
use directory::Directory;
use provider::PgCatalog;

const SCHEMA: &str = "pg_catalog";
const MAX_TOKENS: usize = 5000;
const MAX_TEXT_BYTES: usize = 100_000;
/// Small, since a constant is copied into every row of a batch.
const BATCH_ROWS: usize = 512;
const MAX_MEMORY: usize = 256 << 20;
const MAX_TIME: Duration = Duration::from_secs(120);

/// The query, if it reads `pg_catalog`, or reads no table and calls one of PostgreSQL's functions.
pub fn recognize(sql: &str) -> Result<Option<Box<ast::Query>>> {
    let (mut names_schema, mut names_table, mut calls_function) = (false, false, false);
    for (token, next) in tokens(sql).map(Some).chain([None]).tuple_windows() {
        let Some(token) = token.filter(|token| token.kind == Kind::Word) else {
            continue;
        };
        let precedes = |symbol| next.is_some_and(|next| next.is(symbol));
        names_schema |= token.is(SCHEMA) && precedes(".");
        names_table |= PG_CATALOG_TABLES.iter().any(|table| token.is(table));
        calls_function |= precedes("(") && functions::is_postgresql_only(&token.value());
    }
    if !(names_schema || names_table || calls_function) {
        return Ok(None);
    }
    let query = match parse(sql) {
        Ok(query) => query,
        Err(error) if names_schema => return Err(error),
        Err(_) => return Ok(None),
    };
    let (mut reads_catalog, mut reads_other) = (false, false);
    let _ = visit_relations(&query, |name| {
        reads_catalog |= catalog_table(name).is_some();
        reads_other |= own_name(name).is_none_or(|name| name != "pg_get_keywords");
        ControlFlow::<()>::Continue(())
    });
    Ok((reads_catalog || (!reads_other && (names_schema || calls_function))).then_some(query))
}

fn parse(sql: &str) -> Result<Box<ast::Query>> {
    if sql.len() > MAX_TEXT_BYTES || tokens(sql).nth(MAX_TOKENS).is_some() {
        let message =
            format!("A query of {SCHEMA} may have {MAX_TOKENS} tokens and {MAX_TEXT_BYTES} bytes");
        return Err(Error::new(ErrorCode::QueryTextTooLarge, message));
    }
    let statements = Parser::parse_sql(&PostgreSqlDialect {}, sql)
        .map_err(|error| Error::new(ErrorCode::SyntaxError, error.to_string()))?;
    match <[ast::Statement; 1]>::try_from(statements) {
        Ok([ast::Statement::Query(query)]) => Ok(query),
        _ => Err(Error::not_supported(format!("{SCHEMA} can only be read"))),
    }
}

/// The name of a table, function or type, unless it is qualified by another schema.
fn own_name(name: &ObjectName) -> Option<String> {
    let part = |part: &ast::ObjectNamePart| Some(part.as_ident()?.value.to_lowercase());
    match name.0.as_slice() {
        [name] => part(name),
        [schema, name] if part(schema)? == SCHEMA => part(name),
        _ => None,
    }
}

fn catalog_table(name: &ObjectName) -> Option<String> {
    let qualified = name.0.len() > 1;
    own_name(name).filter(|name| qualified || PG_CATALOG_TABLES.contains(&name.as_str()))
}

/// The columns of a query, which does not run.
pub async fn describe(
    coordinator: &Coordinator,
    settings: &Settings,
    query: &ast::Query,
    types: Vec<Option<SqlType>>,
) -> Result<Vec<Column>> {
    let nulls = types.into_iter().map(|ty| Parameter {
        value: ScalarValue::Null,
        ty: ty.unwrap_or(SqlType::VARCHAR),
    });
    let nulls: Vec<_> = nulls.collect();
    bounded(async { columns(&plan(coordinator, settings, query, &nulls).await?.1) }).await
}

pub async fn run(
    coordinator: &Coordinator,
    settings: &Settings,
    query: &ast::Query,
    parameters: &[Parameter],
) -> Result<(Vec<Column>, Vec<RecordBatch>)> {
    bounded(async {
        let (state, plan) = plan(coordinator, settings, query, parameters).await?;
        let columns = columns(&plan)?;
        let plan = narrow::narrow(state.optimize(&plan).map_err(blame)?, &state).await?;
        let (schema, mut batches) = (Column::schema(&columns), Vec::new());
        for batch in collect(&plan, &state).await? {
            let arrays = batch.columns().iter().zip(schema.fields());
            let arrays = arrays.map(|(array, field)| cast(array, field.data_type()));
            batches.push(RecordBatch::try_new(
                Arc::clone(&schema),
                arrays.try_collect()?,
            )?);
        }
        Ok((columns, batches))
    })
    .await
}

async fn bounded<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    match tokio::time::timeout(MAX_TIME, AssertUnwindSafe(work).catch_unwind()).await {
        Ok(outcome) => outcome.unwrap_or_else(|panic| Err(Error::from_panic(panic.as_ref()))),
        Err(_) => Err(Error::new(
            ErrorCode::ExceededTimeLimit,
            format!("A query of {SCHEMA} may take {MAX_TIME:?}"),
        )),
    }
}

async fn plan(
    coordinator: &Coordinator,
    settings: &Settings,
    query: &ast::Query,
    parameters: &[Parameter],
) -> Result<(SessionState, LogicalPlan)> {
    let directory = Arc::new(Directory::new(coordinator, settings.clone())?);
    if dialect::names_objects(query) {
        directory.listing().await?;
    }
    let mut query = query.clone();
    dialect::rewrite(&mut query, &directory, parameters)?;
    let state = context(&directory).map_err(blame)?.state();
    let statement = Statement::Statement(Box::new(ast::Statement::Query(Box::new(query))));
    let plan = state.statement_to_plan(statement).await.map_err(blame)?;
    let read_only = SQLOptions::new()
        .with_allow_ddl(false)
        .with_allow_dml(false);
    read_only
        .with_allow_statements(false)
        .verify_plan(&plan)
        .map_err(blame)?;
    Ok((state, plan))
}

fn context(directory: &Arc<Directory>) -> datafusion::error::Result<SessionContext> {
    let mut config = SessionConfig::new()
        .with_target_partitions(1)
        .with_batch_size(BATCH_ROWS)
        .with_create_default_catalog_and_schema(false)
        .with_default_catalog_and_schema(&directory.catalog.name, SCHEMA);
    let options = config.options_mut();
    options.execution.enable_recursive_ctes = false;
    options.sql_parser.map_string_types_to_utf8view = false;
    let runtime = RuntimeEnvBuilder::new()
        .with_memory_limit(MAX_MEMORY, 1.0)
        .with_disk_manager_builder(DiskManager::builder().with_mode(DiskManagerMode::Disabled));
    let state = SessionStateBuilder::new()
        .with_config(config)
        .with_runtime_env(runtime.build_arc()?)
        .with_expr_planners(SessionStateDefaults::default_expr_planners())
        .with_scalar_functions(functions::scalars(directory))
        .with_aggregate_functions(functions::aggregates())
        .with_window_functions(SessionStateDefaults::default_window_functions())
        .with_table_function_list(SessionStateDefaults::default_table_functions());
    let context = SessionContext::new_with_state(state.build());
    let catalog = MemoryCatalogProvider::new();
    catalog.register_schema(SCHEMA, Arc::new(PgCatalog(Arc::clone(directory))))?;
    context.register_catalog(&directory.catalog.name, Arc::new(catalog));
    context.register_udtf("pg_get_keywords", provider::keywords()?);
    Ok(context)
}

/// Runs a plan that has been optimized.
async fn collect(plan: &LogicalPlan, state: &SessionState) -> Result<Vec<RecordBatch>> {
    let physical = state
        .query_planner()
        .create_physical_plan(plan, state)
        .await;
    let stream =
        datafusion::physical_plan::execute_stream(physical.map_err(blame)?, state.task_ctx());
    let mut stream = stream.map_err(blame)?;
    let (mut batches, mut bytes) = (Vec::new(), 0);
    while let Some(batch) = stream.try_next().await.map_err(blame)? {
        bytes += tributary_exec::decoded_size(&batch);
        if bytes > MAX_MEMORY {
            let message = format!("A result from {SCHEMA} may have {} MB", MAX_MEMORY >> 20);
            return Err(Error::new(ErrorCode::ExceededLocalMemoryLimit, message));
        }
        batches.push(batch);
    }
    Ok(batches)
}

fn columns(plan: &LogicalPlan) -> Result<Vec<Column>> {
    let column = |field: &arrow::datatypes::FieldRef| {
        let ty = match field.data_type() {
            DataType::UInt64 => SqlType::Bigint,
            DataType::Null => SqlType::VARCHAR,
            other => SqlType::from_arrow(other)?,
        };
        Ok(Column::new(select_list::shown_name(field.name()), ty))
    };
    plan.schema().fields().iter().map(column).collect()
}

fn blame(error: DataFusionError) -> Error {
    let is_about_a_column = matches!(error.find_root(), DataFusionError::SchemaError(..));
    let mut error = Error::from(error).context(format_args!("In a query of {SCHEMA}"));
    if is_about_a_column {
        error.code = ErrorCode::ColumnNotFound;
    }
    error
}
