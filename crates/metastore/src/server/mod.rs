//! A metastore server, by the calls of Hive 2.3's interface.

mod client;
mod lock;
mod structs;
mod wire;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::spawn_blocking;
use tributary_config::{ConfigError, Properties, TimeSpan};
use tributary_lake::Location;
use tributary_spi::{Error, Result, TableName};
use url::Url;

use self::client::Client;
use self::wire::{Struct, Wire};
use crate::{HiveTable, Metastore, Parameters, Partition, partition_name};

const URI: &str = "hive.metastore.uri";
const AUTHENTICATION: &str = "hive.metastore.authentication.type";
const DEFAULT_PORT: u16 = 9083;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const RECORDS_PER_CALL: usize = 100;
const ATTEMPTS_TO_ADD: usize = 5;
const UNLIMITED: Wire = Wire::I16(-1);
/// The field of a result that has the value.
const VALUE: i16 = 0;

#[derive(Debug)]
pub struct ThriftMetastore(Arc<Client>);

impl ThriftMetastore {
    /// `None` if the catalog names no server.
    pub fn new(properties: &mut Properties) -> Result<Option<Self>, ConfigError> {
        if let Some(kind) = properties
            .text(AUTHENTICATION)
            .filter(|it| !it.eq_ignore_ascii_case("none"))
        {
            return Err(properties.invalid(
                AUTHENTICATION,
                format_args!("cannot be {kind}: Kerberos is not supported"),
            ));
        }
        let older = properties.parsed("hive.metastore-timeout")?;
        let timeout = properties
            .parsed("hive.metastore.thrift.client.read-timeout")?
            .or(older);
        let timeout = timeout.map_or(DEFAULT_TIMEOUT, |TimeSpan(time)| time);
        let Some(uris) = properties.text(URI) else {
            return Ok(None);
        };
        let address = |uri: &str| {
            let url = Url::parse(uri.trim())
                .ok()
                .filter(|url| url.scheme() == "thrift")?;
            Some(format!(
                "{}:{}",
                url.host_str()?,
                url.port().unwrap_or(DEFAULT_PORT)
            ))
        };
        let addresses = uris.split(',').map(address).collect::<Option<_>>();
        let addresses = addresses.ok_or_else(|| {
            properties.invalid(
                URI,
                "must be thrift://HOST:PORT, or several with commas between",
            )
        })?;
        Ok(Some(Self(Arc::new(Client::new(addresses, timeout)))))
    }

    async fn call(&self, method: &'static str, arguments: Struct) -> Result<Struct> {
        let result = self.call_unless(None, method, arguments).await?;
        Ok(result.unwrap_or_default())
    }

    /// `None` if the method throws the exception that it declares under the number `expected`.
    async fn call_unless(
        &self,
        expected: Option<i16>,
        method: &'static str,
        arguments: Struct,
    ) -> Result<Option<Struct>> {
        let client = Arc::clone(&self.0);
        let result = spawn_blocking(move || client.call(method, &arguments))
            .await
            .map_err(Error::internal)??;
        match result.0.keys().copied().find(|field| *field != VALUE) {
            None => Ok(Some(result)),
            thrown if thrown == expected => Ok(None),
            Some(thrown) => {
                let message = result.child(thrown).text(1);
                Err(self.0.failure(format_args!(
                    "failed in {method}: {}",
                    message.lines().next().unwrap_or_default()
                )))
            }
        }
    }

    async fn stored_table(&self, name: &TableName) -> Result<Option<Struct>> {
        let result = self.call_unless(Some(2), "get_table", naming(name)).await?;
        Ok(result.map(|it| it.child(VALUE).clone()))
    }
}

fn naming(table: &TableName) -> Struct {
    Struct::default()
        .with(1, &table.schema)
        .with(2, &table.table)
}

/// Or the server lists the files to count them, and may call old counts accurate.
fn leave_statistics() -> Struct {
    let properties = Parameters::from([("DO_NOT_UPDATE_STATS".to_owned(), "true".to_owned())]);
    Struct::default().with(1, &properties)
}

#[async_trait]
impl Metastore for ThriftMetastore {
    async fn databases(&self) -> Result<Vec<String>> {
        Ok(self
            .call("get_all_databases", Struct::default())
            .await?
            .texts(VALUE))
    }

    async fn database_location(&self, name: &str) -> Result<String> {
        let result = self
            .call_unless(Some(1), "get_database", Struct::default().with(1, name))
            .await?;
        Ok(result
            .ok_or_else(|| Error::no_schema(name))?
            .child(VALUE)
            .text(3))
    }

    async fn create_database(
        &self,
        name: &str,
        location: Option<&Location>,
        owner: &str,
    ) -> Result<()> {
        const OWNED_BY_A_USER: i32 = 1;
        let database = (Struct::default().with(1, name))
            .with_optional(3, location.map(Location::uri).as_deref())
            .with(4, &Parameters::new())
            .with(6, owner)
            .with(7, OWNED_BY_A_USER);
        let result = self
            .call_unless(
                Some(1),
                "create_database",
                Struct::default().with(1, database),
            )
            .await?;
        result.map(drop).ok_or_else(|| Error::schema_exists(name))
    }

    async fn drop_database(&self, name: &str) -> Result<()> {
        let arguments = Struct::default()
            .with(1, name)
            .with(2, false)
            .with(3, false);
        self.call("drop_database", arguments).await.map(drop)
    }

    async fn table_names(&self, database: &str) -> Result<Vec<String>> {
        Ok(self
            .call("get_all_tables", Struct::default().with(1, database))
            .await?
            .texts(VALUE))
    }

    async fn tables(&self, database: &str) -> Result<Vec<HiveTable>> {
        let mut tables = Vec::new();
        for names in self.table_names(database).await?.chunks(RECORDS_PER_CALL) {
            let result = self
                .call(
                    "get_table_objects_by_name",
                    Struct::default().with(1, database).with(2, names),
                )
                .await?;
            tables.extend(result.children(VALUE).map(structs::table));
        }
        Ok(tables)
    }

    async fn table(&self, name: &TableName) -> Result<Option<HiveTable>> {
        Ok(self.stored_table(name).await?.as_ref().map(structs::table))
    }

    async fn create_table(&self, table: &HiveTable) -> Result<()> {
        let arguments = Struct::default()
            .with(1, structs::of_table(table, &Struct::default()))
            .with(2, leave_statistics());
        let result = self
            .call_unless(Some(1), "create_table_with_environment_context", arguments)
            .await?;
        result.map(drop).ok_or_else(|| table.name_is_taken())
    }

    async fn replace_table(&self, name: &TableName, table: &HiveTable) -> Result<()> {
        let stored = self
            .stored_table(name)
            .await?
            .ok_or_else(|| Error::no_table(name))?;
        let arguments = naming(name)
            .with(3, structs::of_table(table, &stored))
            .with(4, leave_statistics());
        self.call("alter_table_with_environment_context", arguments)
            .await
            .map(drop)
    }

    async fn drop_table(&self, table: &HiveTable) -> Result<()> {
        let result = self
            .call_unless(
                Some(1),
                "drop_table",
                naming(&table.name).with(3, table.is_managed()),
            )
            .await?;
        result.map(drop).ok_or_else(|| Error::no_table(&table.name))
    }

    async fn partition_names(
        &self,
        table: &HiveTable,
        values: &[Option<String>],
    ) -> Result<Vec<String>> {
        // The server makes a pattern of the values, in which other characters may mean something.
        let is_plain = |value: &String| {
            value
                .chars()
                .all(|it| it.is_ascii_alphanumeric() || "-_".contains(it))
        };
        let values: Vec<_> = values
            .iter()
            .map(|it| it.clone().filter(is_plain).unwrap_or_default())
            .collect();
        let result = match values.iter().all(String::is_empty) {
            true => {
                self.call(
                    "get_partition_names",
                    naming(&table.name).with(3, UNLIMITED),
                )
                .await?
            }
            false => {
                self.call(
                    "get_partition_names_ps",
                    naming(&table.name).with(3, &values[..]).with(4, UNLIMITED),
                )
                .await?
            }
        };
        Ok(result.texts(VALUE))
    }

    async fn partitions(&self, table: &HiveTable, names: &[String]) -> Result<Vec<Partition>> {
        let mut partitions = Vec::new();
        for names in names.chunks(RECORDS_PER_CALL) {
            let result = self
                .call(
                    "get_partitions_by_names",
                    naming(&table.name).with(3, names),
                )
                .await?;
            partitions.extend(result.children(VALUE).map(structs::partition));
        }
        Ok(partitions)
    }

    async fn add_partitions(&self, table: &HiveTable, partitions: &[Partition]) -> Result<()> {
        for partitions in partitions.chunks(RECORDS_PER_CALL) {
            let written = partitions
                .iter()
                .map(|it| structs::of_partition(&table.name, it, &Struct::default()));
            let request = naming(&table.name)
                .with(3, Wire::structs(written))
                .with(4, true)
                .with(5, false);
            let add = || {
                self.call(
                    "add_partitions_req",
                    Struct::default().with(1, request.clone()),
                )
            };
            // It fails when another writer adds one of them at the same moment.
            let mut outcome = add().await;
            for _ in 1..ATTEMPTS_TO_ADD {
                if outcome.is_err() {
                    outcome = add().await;
                }
            }
            outcome?;
        }
        Ok(())
    }

    async fn replace_partition(&self, table: &HiveTable, partition: &Partition) -> Result<()> {
        let name = partition_name(&table.partition_keys, &partition.values);
        let stored = self
            .call("get_partition_by_name", naming(&table.name).with(3, &name))
            .await?;
        let written = structs::of_partition(&table.name, partition, stored.child(VALUE));
        let arguments = naming(&table.name)
            .with(3, written)
            .with(4, leave_statistics());
        self.call("alter_partition_with_environment_context", arguments)
            .await
            .map(drop)
    }

    async fn drop_partition(&self, table: &HiveTable, values: &[String]) -> Result<()> {
        let arguments = naming(&table.name).with(3, values).with(4, false);
        self.call_unless(Some(1), "drop_partition", arguments)
            .await
            .map(drop)
    }
}
