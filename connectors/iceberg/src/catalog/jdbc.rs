//! The catalog in a SQL database, in the two tables that Iceberg's JDBC catalog defines.

use async_trait::async_trait;
use iceberg::spec::TableMetadataBuildResult;
use tokio::sync::OnceCell;
use tributary_config::{ConfigError, Properties};
use tributary_lake::{Location, Warehouse};
use tributary_spi::{CatalogDefinition, Error, Result, TableName};

use super::database::{Database, Row};
use super::{Catalog, Draft};
use crate::metadata::{Metadata, MetadataFiles};

const TABLES: [(&str, &str); 2] = [
    (
        "iceberg_tables",
        "catalog_name VARCHAR(255) NOT NULL, table_namespace VARCHAR(255) NOT NULL, table_name VARCHAR(255) NOT NULL, \
         metadata_location VARCHAR(1000), previous_metadata_location VARCHAR(1000), iceberg_type VARCHAR(5), \
         PRIMARY KEY (catalog_name, table_namespace, table_name)",
    ),
    (
        "iceberg_namespace_properties",
        "catalog_name VARCHAR(255) NOT NULL, namespace VARCHAR(255) NOT NULL, property_key VARCHAR(255), \
         property_value VARCHAR(1000), PRIMARY KEY (catalog_name, namespace, property_key)",
    ),
];
const IS_THE_TABLE: &str = "catalog_name = ? AND table_namespace = ? AND table_name = ?";

#[derive(Debug)]
pub struct JdbcCatalog {
    database: Database,
    has_tables: OnceCell<()>,
    name: String,
    warehouse: Location,
    files: MetadataFiles,
}

impl JdbcCatalog {
    pub fn new(
        properties: &mut Properties,
        definition: &CatalogDefinition,
        files: MetadataFiles,
        warehouse: &Warehouse,
    ) -> Result<Self, ConfigError> {
        Ok(Self {
            database: Database::new(properties, definition)?,
            has_tables: OnceCell::new(),
            name: properties
                .text("iceberg.jdbc-catalog.catalog-name")
                .unwrap_or_else(|| definition.name.clone()),
            warehouse: warehouse.root.clone(),
            files,
        })
    }

    async fn ready(&self) -> Result<&Database> {
        let create_missing = || async {
            for (table, columns) in TABLES {
                // Its user may lack the right to create tables, and another node may be creating them.
                let probe = format!("SELECT catalog_name FROM {table} WHERE 1 = 0");
                if self.database.query(&probe, &[]).await.is_err() {
                    self.database
                        .change(
                            &format!("CREATE TABLE IF NOT EXISTS {table} ({columns})"),
                            &[],
                        )
                        .await?;
                }
            }
            Ok::<_, Error>(())
        };
        self.has_tables.get_or_try_init(create_missing).await?;
        Ok(&self.database)
    }

    /// Catalogs that know views have a column that tells them from tables.
    async fn rows(&self, condition: &str, values: &[&str]) -> Result<Vec<Row>> {
        let mut rows = self
            .ready()
            .await?
            .query(
                &format!("SELECT * FROM iceberg_tables WHERE {condition}"),
                values,
            )
            .await?;
        rows.retain(|row| row.get("iceberg_type").is_none_or(|it| it == "TABLE"));
        Ok(rows)
    }

    async fn changes_a_row(&self, sql: &str, values: &[&str]) -> Result<bool> {
        Ok(self.ready().await?.change(sql, values).await? > 0)
    }
}

fn column(rows: Vec<Row>, name: &str) -> impl Iterator<Item = String> {
    rows.into_iter().filter_map(move |mut row| row.remove(name))
}

#[async_trait]
impl Catalog for JdbcCatalog {
    async fn schemas(&self) -> Result<Vec<String>> {
        let sql = "SELECT namespace FROM iceberg_namespace_properties WHERE catalog_name = ? \
                   UNION SELECT table_namespace FROM iceberg_tables WHERE catalog_name = ?";
        Ok(column(
            self.ready()
                .await?
                .query(sql, &[&self.name, &self.name])
                .await?,
            "namespace",
        )
        .collect())
    }

    async fn create_schema(&self, name: &str, location: Option<&Location>, _: &str) -> Result<()> {
        let (key, value) =
            location.map_or(("exists", "true".to_owned()), |it| ("location", it.uri()));
        let sql = "INSERT INTO iceberg_namespace_properties (catalog_name, namespace, property_key, property_value) VALUES (?, ?, ?, ?)";
        let is_new = self
            .changes_a_row(sql, &[&self.name, name, key, &value])
            .await?;
        is_new
            .then_some(())
            .ok_or_else(|| Error::schema_exists(name))
    }

    async fn drop_schema(&self, name: &str) -> Result<()> {
        let sql =
            "DELETE FROM iceberg_namespace_properties WHERE catalog_name = ? AND namespace = ?";
        self.changes_a_row(sql, &[&self.name, name]).await.map(drop)
    }

    async fn tables(&self, schema: &str) -> Result<Vec<String>> {
        Ok(column(
            self.rows(
                "catalog_name = ? AND table_namespace = ?",
                &[&self.name, schema],
            )
            .await?,
            "table_name",
        )
        .collect())
    }

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>> {
        let file = column(
            self.rows(IS_THE_TABLE, &[&self.name, &name.schema, &name.table])
                .await?,
            "metadata_location",
        )
        .next();
        match file {
            Some(file) => self.files.metadata(&file).await.map(Some),
            None => Ok(None),
        }
    }

    async fn stage(&self, name: &TableName, draft: Draft) -> Result<Metadata> {
        let sql = "SELECT property_value FROM iceberg_namespace_properties WHERE catalog_name = ? AND namespace = ? AND property_key = 'location'";
        let location = column(
            self.ready()
                .await?
                .query(sql, &[&self.name, &name.schema])
                .await?,
            "property_value",
        )
        .next();
        match location {
            Some(location) => draft.in_schema(&location),
            None => draft.in_schema(&self.warehouse.join(&name.schema)?.uri()),
        }
    }

    async fn commit(
        &self,
        name: &TableName,
        base: &Metadata,
        next: TableMetadataBuildResult,
        _: &str,
    ) -> Result<bool> {
        let swap = |file: String, _| async move {
            let Some(old) = &base.file else {
                let sql = "INSERT INTO iceberg_tables (metadata_location, catalog_name, table_namespace, table_name) VALUES (?, ?, ?, ?)";
                return self
                    .changes_a_row(sql, &[&file, &self.name, &name.schema, &name.table])
                    .await;
            };
            let sql = format!(
                "UPDATE iceberg_tables SET metadata_location = ?, previous_metadata_location = ? WHERE {IS_THE_TABLE} AND metadata_location = ?"
            );
            self.changes_a_row(
                &sql,
                &[&file, old, &self.name, &name.schema, &name.table, old],
            )
            .await
        };
        self.files.commit(base, next, swap).await
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let sql = format!(
            "UPDATE iceberg_tables SET table_namespace = ?, table_name = ? WHERE {IS_THE_TABLE}"
        );
        match self
            .changes_a_row(
                &sql,
                &[&to.schema, &to.table, &self.name, &from.schema, &from.table],
            )
            .await?
        {
            true => Ok(()),
            false if self.load(from).await?.is_some() => Err(Error::table_exists(to)),
            false => Err(Error::no_table(from)),
        }
    }

    async fn drop_table(&self, name: &TableName, with_files: bool) -> Result<bool> {
        if self
            .rows(IS_THE_TABLE, &[&self.name, &name.schema, &name.table])
            .await?
            .is_empty()
        {
            return Err(Error::no_table(name));
        }
        let sql = format!("DELETE FROM iceberg_tables WHERE {IS_THE_TABLE}");
        let was_there = self
            .changes_a_row(&sql, &[&self.name, &name.schema, &name.table])
            .await?;
        was_there
            .then_some(with_files)
            .ok_or_else(|| Error::no_table(name))
    }
}
