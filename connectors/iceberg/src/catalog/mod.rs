//! Catalogs: what says which metadata file is a table's present one.

mod database;
mod hive;
mod jdbc;
mod pointers;
mod rest;
mod rest_client;

use std::collections::HashMap;
use std::fmt::Debug;
use std::sync::Arc;

use async_trait::async_trait;
use iceberg::spec::{
    FormatVersion, Schema, SortOrder, TableMetadataBuildResult, TableMetadataBuilder,
    UnboundPartitionSpec,
};
use tributary_config::{ConfigError, Properties};
use tributary_lake::{Location, Warehouse};
use tributary_metastore::ThriftMetastore;
use tributary_spi::{CatalogDefinition, Error, ErrorCode, Result, TableName};

use self::hive::HiveCatalog;
use self::jdbc::JdbcCatalog;
use self::rest::RestCatalog;
use crate::against_rules;
use crate::metadata::{Metadata, MetadataFiles};

const TYPE: &str = "iceberg.catalog.type";

/// Names are in the catalog's own letter case.
#[async_trait]
pub trait Catalog: Debug + Send + Sync {
    fn keeps_letter_case(&self) -> bool {
        true
    }

    async fn schemas(&self) -> Result<Vec<String>>;

    async fn create_schema(
        &self,
        name: &str,
        location: Option<&Location>,
        user: &str,
    ) -> Result<()>;

    async fn drop_schema(&self, name: &str) -> Result<()>;

    /// Empty for a schema that does not exist.
    async fn tables(&self, schema: &str) -> Result<Vec<String>>;

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>>;

    /// The metadata that a new table starts with. Nobody sees the table before its first commit.
    async fn stage(&self, name: &TableName, draft: Draft) -> Result<Metadata>;

    /// `false` if another commit came after `base`, or the name of a new table is taken.
    /// After an error whose code is `OutcomeUnknown`, the change may have been made.
    async fn commit(
        &self,
        name: &TableName,
        base: &Metadata,
        next: TableMetadataBuildResult,
        user: &str,
    ) -> Result<bool>;

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()>;

    /// Returns whether deleting the table's files is still to be done.
    async fn drop_table(&self, name: &TableName, with_files: bool) -> Result<bool>;
}

/// A table as `CREATE TABLE` describes it.
#[derive(Debug)]
pub struct Draft {
    pub schema: Schema,
    pub spec: UnboundPartitionSpec,
    pub order: SortOrder,
    pub version: FormatVersion,
    pub properties: HashMap<String, String>,
    pub location: Option<String>,
    /// The name of its folder in that of its schema, if it has no location.
    pub folder: String,
}

impl Draft {
    fn in_schema(self, schema_location: &str) -> Result<Metadata> {
        let location = self.location.unwrap_or_else(|| {
            format!("{}/{}", schema_location.trim_end_matches('/'), self.folder)
        });
        let builder = TableMetadataBuilder::new(
            self.schema,
            self.spec,
            self.order,
            location,
            self.version,
            self.properties,
        );
        Ok(Metadata::unborn(
            builder
                .and_then(TableMetadataBuilder::build)
                .map_err(against_rules)?
                .metadata,
        ))
    }
}

enum Kind {
    Rest,
    Jdbc,
    Hive,
}

pub fn configured(
    properties: &mut Properties,
    definition: &CatalogDefinition,
    files: &MetadataFiles,
    warehouse: &Warehouse,
) -> Result<Arc<dyn Catalog>, ConfigError> {
    let kind = properties.choice(
        TYPE,
        [
            ("rest", Kind::Rest),
            ("jdbc", Kind::Jdbc),
            ("hive_metastore", Kind::Hive),
        ],
    )?;
    Ok(match (kind, ThriftMetastore::new(properties)?) {
        (None | Some(Kind::Hive), Some(metastore)) => Arc::new(HiveCatalog {
            metastore,
            files: files.clone(),
        }),
        (Some(Kind::Hive), None) => {
            return Err(properties.invalid("hive.metastore.uri", "is required"));
        }
        (Some(_), Some(_)) => {
            return Err(properties.invalid(
                TYPE,
                "must be hive_metastore when 'hive.metastore.uri' is set",
            ));
        }
        (Some(Kind::Rest), None) => Arc::new(RestCatalog::new(properties)?),
        (None | Some(Kind::Jdbc), None) => Arc::new(JdbcCatalog::new(
            properties,
            definition,
            files.clone(),
            warehouse,
        )?),
    })
}

fn catalog_error(problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::IcebergCatalogError,
        format!("The Iceberg catalog {problem}"),
    )
}

fn outcome_unknown(problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::OutcomeUnknown,
        format!("The Iceberg catalog {problem}. The change may have been made"),
    )
}
