//! The calls that list catalogs, schemas, tables and keys.

use std::sync::Arc;

use arrow::array::{RecordBatch, StringArray};
use arrow::compute::kernels::comparison::like;
use arrow::datatypes::DataType::{self, Int32, UInt8, Utf8};
use arrow::datatypes::{Field, Schema};
use arrow_flight::error::FlightError;
use arrow_flight::sql::{Command, CommandGetDbSchemas, CommandGetTables};
use tokio_util::task::AbortOnDropHandle;
use tonic::Status;
use tributary_spi::{Error, Result, Session};

use super::answer::Answer;
use super::status::failed;
use super::{columns, refused, server_info};
use crate::Coordinator;
use crate::system::jdbc_types::TABLE_TYPES;
use crate::system::listing::{Depth, Entry, Listing, NameFilter};

/// Few, since each may carry a table's schema.
const ROWS_IN_MESSAGE: usize = 100;

/// Name, type, and whether it may be NULL.
type KeyColumns = &'static [(&'static str, DataType, bool)];

const PRIMARY_KEYS: KeyColumns = &[
    ("catalog_name", Utf8, true),
    ("db_schema_name", Utf8, true),
    ("table_name", Utf8, false),
    ("column_name", Utf8, false),
    ("key_name", Utf8, true),
    ("key_sequence", Int32, false),
];

const FOREIGN_KEYS: KeyColumns = &[
    ("pk_catalog_name", Utf8, true),
    ("pk_db_schema_name", Utf8, true),
    ("pk_table_name", Utf8, false),
    ("pk_column_name", Utf8, false),
    ("fk_catalog_name", Utf8, true),
    ("fk_db_schema_name", Utf8, true),
    ("fk_table_name", Utf8, false),
    ("fk_column_name", Utf8, false),
    ("key_sequence", Int32, false),
    ("fk_key_name", Utf8, true),
    ("pk_key_name", Utf8, true),
    ("update_rule", UInt8, false),
    ("delete_rule", UInt8, false),
];

pub(super) async fn answer(
    coordinator: &Coordinator,
    session: Session,
    command: Command,
) -> Result<Answer, Status> {
    let batch = match command {
        Command::CommandGetCatalogs(command) => {
            let mut builder = command.into_builder();
            for name in coordinator.catalogs.pin().all_names(&session).await {
                builder.append(name);
            }
            builder.build().map_err(unbuilt)
        }
        Command::CommandGetDbSchemas(command) => schemas(coordinator, session, command).await,
        Command::CommandGetTables(command) => tables(coordinator, session, command).await,
        Command::CommandGetTableTypes(command) => {
            let mut builder = command.into_builder();
            TABLE_TYPES.iter().for_each(|kind| builder.append(kind));
            builder.build().map_err(unbuilt)
        }
        Command::CommandGetSqlInfo(command) => server_info::sql_info(command).map_err(unbuilt),
        Command::CommandGetXdbcTypeInfo(command) => {
            server_info::type_info(command).map_err(unbuilt)
        }
        Command::CommandGetPrimaryKeys(_) => Ok(no_keys(PRIMARY_KEYS)),
        Command::CommandGetExportedKeys(_)
        | Command::CommandGetImportedKeys(_)
        | Command::CommandGetCrossReference(_) => Ok(no_keys(FOREIGN_KEYS)),
        other => return Err(refused(&other)),
    };
    let batch = batch.map_err(failed)?;
    let starts = (0..batch.num_rows()).step_by(ROWS_IN_MESSAGE);
    let pieces =
        starts.map(|start| batch.slice(start, ROWS_IN_MESSAGE.min(batch.num_rows() - start)));
    Ok(Answer::of_batches(batch.schema(), pieces.collect()))
}

fn unbuilt(error: FlightError) -> Error {
    Error::internal(error)
}

/// As in Trino, no table has keys.
fn no_keys(columns: KeyColumns) -> RecordBatch {
    let fields: Vec<_> = columns
        .iter()
        .map(|(name, ty, nullable)| Field::new(*name, ty.clone(), *nullable))
        .collect();
    RecordBatch::new_empty(Arc::new(Schema::new(fields)))
}

async fn schemas(
    coordinator: &Coordinator,
    session: Session,
    command: CommandGetDbSchemas,
) -> Result<RecordBatch> {
    let filter = Patterns {
        catalog: command.catalog.clone(),
        schema: command.db_schema_filter_pattern.clone(),
        table: None,
    };
    let mut builder = command.into_builder();
    for entry in list(coordinator, session, filter, Depth::Schemas).await? {
        builder.append(entry.catalog, entry.schema);
    }
    builder.build().map_err(unbuilt)
}

async fn tables(
    coordinator: &Coordinator,
    session: Session,
    command: CommandGetTables,
) -> Result<RecordBatch> {
    let filter = Patterns {
        catalog: command.catalog.clone(),
        schema: command.db_schema_filter_pattern.clone(),
        table: command.table_name_filter_pattern.clone(),
    };
    let depth = if command.include_schema {
        Depth::Columns
    } else {
        Depth::Tables
    };
    let mut builder = command.into_builder();
    for entry in list(coordinator, session, filter, depth).await? {
        let schema = columns::schema(&entry.columns)?;
        let table_type = entry.table_type();
        builder
            .append(
                entry.catalog,
                entry.schema,
                entry.table.unwrap_or_default(),
                table_type,
                &schema,
            )
            .map_err(unbuilt)?;
    }
    builder.build().map_err(unbuilt)
}

/// Connectors work on the query runtime.
async fn list(
    coordinator: &Coordinator,
    session: Session,
    filter: Patterns,
    depth: Depth,
) -> Result<Vec<Entry>> {
    let catalogs = coordinator.catalogs.pin_latest().await;
    let listing = coordinator.spawn_cpu(async move {
        Listing {
            session: &session,
            filter: &filter,
            depth,
            rights: catalogs.rights(),
        }
        .of_all(&catalogs)
        .await
    });
    AbortOnDropHandle::new(listing)
        .await
        .map_err(Error::internal)?
}

/// A catalog's very name, and LIKE patterns for the others.
struct Patterns {
    catalog: Option<String>,
    schema: Option<String>,
    table: Option<String>,
}

impl NameFilter for Patterns {
    fn keep(&self, parents: &[&str], mut names: Vec<String>) -> Vec<String> {
        let pattern = match parents {
            [] => {
                names.retain(|name| self.catalog.as_ref().is_none_or(|wanted| wanted == name));
                return names;
            }
            [_] => &self.schema,
            _ => &self.table,
        };
        // The builders apply the patterns again, and report one that fails.
        if let Some(pattern) = pattern
            && let Ok(answers) = like(
                &StringArray::from_iter_values(&names),
                &StringArray::new_scalar(pattern),
            )
        {
            let mut answers = answers.iter();
            names.retain(|_| answers.next() == Some(Some(true)));
        }
        names
    }
}
