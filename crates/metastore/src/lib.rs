//! The Hive Metastore: a server that speaks Thrift, or Trino's files in its place.
//!
//! Start at [`Metastore`]. It stores and returns records, and leaves what they mean to the Hive and
//! Iceberg connectors. A record that is replaced keeps the fields that are not modelled here.

mod file;
mod foreign_keys;
mod formats;
mod partition_name;
mod records;
mod server;

use std::fmt::Debug;

use async_trait::async_trait;
use tributary_lake::Location;
use tributary_spi::{Result, TableName};

pub use file::FileMetastore;
pub use foreign_keys::FOREIGN_METASTORE_KEYS;
pub use formats::StorageFormat;
pub use partition_name::{NULL_PARTITION, partition_name, partition_values};
pub use records::{Buckets, Descriptor, HiveColumn, HiveTable, Parameters, Partition};
pub use server::ThriftMetastore;

#[async_trait]
pub trait Metastore: Debug + Send + Sync {
    async fn databases(&self) -> Result<Vec<String>>;

    /// The folder that has a folder for each of its managed tables.
    async fn database_location(&self, name: &str) -> Result<String>;

    async fn create_database(
        &self,
        name: &str,
        location: Option<&Location>,
        owner: &str,
    ) -> Result<()>;

    /// Deletes no data.
    async fn drop_database(&self, name: &str) -> Result<()>;

    /// Views too. Empty for a database that does not exist.
    async fn table_names(&self, database: &str) -> Result<Vec<String>>;

    async fn tables(&self, database: &str) -> Result<Vec<HiveTable>>;

    async fn table(&self, name: &TableName) -> Result<Option<HiveTable>>;

    /// Fails if the name is taken.
    async fn create_table(&self, table: &HiveTable) -> Result<()>;

    /// Renames it if `table` has another name.
    async fn replace_table(&self, name: &TableName, table: &HiveTable) -> Result<()>;

    /// With its data, if it is managed.
    async fn drop_table(&self, table: &HiveTable) -> Result<()>;

    /// `values` has, for each partition key, the value that it must have, if any. More may be returned.
    async fn partition_names(
        &self,
        table: &HiveTable,
        values: &[Option<String>],
    ) -> Result<Vec<String>>;

    /// Those of these names that exist, in any order.
    async fn partitions(&self, table: &HiveTable, names: &[String]) -> Result<Vec<Partition>>;

    /// One that exists is left as it is.
    async fn add_partitions(&self, table: &HiveTable, partitions: &[Partition]) -> Result<()>;

    async fn replace_partition(&self, table: &HiveTable, partition: &Partition) -> Result<()>;

    /// Deletes no data.
    async fn drop_partition(&self, table: &HiveTable, values: &[String]) -> Result<()>;
}
