//! The procedures in the schema `system`, which add and remove partitions.

use std::collections::BTreeMap;

use tributary_lake::{Entry, Location};
use tributary_metastore::{HiveTable, partition_name, partition_values};
use tributary_spi::{Error, ErrorCode, PropertyList, Result, TableName};

use crate::Hive;
use crate::commit::new_partition;
use crate::partitions::typed_values;

const SYNC: &str = "sync_partition_metadata";
const CREATE: &str = "create_empty_partition";
const REGISTER: &str = "register_partition";
const UNREGISTER: &str = "unregister_partition";

pub fn parameters(name: &TableName) -> Option<&'static [&'static str]> {
    match name.table.as_str() {
        _ if name.schema != "system" => None,
        SYNC => Some(&["schema_name", "table_name", "mode", "case_sensitive"]),
        CREATE | UNREGISTER => Some(&[
            "schema_name",
            "table_name",
            "partition_columns",
            "partition_values",
        ]),
        REGISTER => Some(&[
            "schema_name",
            "table_name",
            "partition_columns",
            "partition_values",
            "location",
        ]),
        _ => None,
    }
}

impl Hive {
    pub async fn run_procedure(&self, procedure: &str, mut arguments: PropertyList) -> Result<()> {
        self.config.allow("change-partitions")?;
        let name = TableName::new(
            arguments.required_text("schema_name")?.to_lowercase(),
            arguments.required_text("table_name")?.to_lowercase(),
        );
        let record = self.record(&name).await?;
        let record = record.ok_or_else(|| Error::no_table(&name))?;
        if record.partition_keys.is_empty() {
            return Err(Error::new(
                ErrorCode::InvalidProcedureArgument,
                format!("Table is not partitioned: {name}"),
            ));
        }
        match procedure {
            SYNC => self.sync_partitions(&record, arguments).await,
            _ => self.change_partition(&record, procedure, arguments).await,
        }
    }

    async fn change_partition(
        &self,
        record: &HiveTable,
        procedure: &str,
        mut arguments: PropertyList,
    ) -> Result<()> {
        let keys = &record.partition_keys;
        let columns = arguments.texts("partition_columns")?.unwrap_or_default();
        if !columns
            .iter()
            .map(|it| it.to_lowercase())
            .eq(keys.iter().map(|key| key.name.clone()))
        {
            return Err(arguments.invalid(
                "partition_columns",
                "must be the table's partition keys, in their order",
            ));
        }
        let values = arguments
            .texts("partition_values")?
            .filter(|it| it.len() == keys.len() && !it.contains(&String::new()));
        let values = values.ok_or_else(|| {
            arguments.invalid(
                "partition_values",
                "must have a value for each partition key",
            )
        })?;
        let name = partition_name(keys, &values);
        let exists = !self
            .metastore
            .partitions(record, std::slice::from_ref(&name))
            .await?
            .is_empty();
        match (procedure, exists) {
            (UNREGISTER, true) => return self.metastore.drop_partition(record, &values).await,
            (UNREGISTER, false) => {
                return Err(Error::new(
                    ErrorCode::NotFound,
                    format!("Partition '{name}' does not exist"),
                ));
            }
            (_, true) => {
                return Err(Error::new(
                    ErrorCode::AlreadyExists,
                    format!("Partition '{name}' already exists"),
                ));
            }
            (_, false) => typed_values(&self.partition_columns(record), &values)?,
        };
        let (mut partition, storage) = (new_partition(record, values), self.lake.storage());
        if let Some(text) = arguments.text("location")? {
            partition.storage.location = self.config.warehouse.location_from_sql(&text)?.uri();
        }
        let folder = Location::in_metadata(&partition.storage.location)?;
        if procedure == CREATE {
            storage.make_folder(&folder).await?;
        } else if storage.list_all(&folder).await?.is_none() {
            return Err(arguments.invalid(
                "location",
                format_args!("must be a folder that exists, unlike {folder}"),
            ));
        }
        self.metastore.add_partitions(record, &[partition]).await
    }

    async fn sync_partitions(&self, record: &HiveTable, mut arguments: PropertyList) -> Result<()> {
        let (adds, drops) = match arguments.required_text("mode")?.to_uppercase().as_str() {
            "ADD" => (true, false),
            "DROP" => (false, true),
            "FULL" => (true, true),
            _ => return Err(arguments.invalid("mode", "must be ADD, DROP or FULL")),
        };
        let mut found = self
            .partition_folders(record, arguments.flag("case_sensitive")?.unwrap_or(true))
            .await?;
        let names = self.metastore.partition_names(record, &[]).await?;
        for partition in self.metastore.partitions(record, &names).await? {
            found.remove(&partition.values);
            // It may well be outside the table's folder.
            let folder = Location::in_metadata(&partition.storage.location)?;
            let is_gone =
                |entries: &Vec<Entry>| entries.is_empty() && matches!(folder, Location::S3 { .. });
            if drops
                && self
                    .lake
                    .storage()
                    .list_all(&folder)
                    .await?
                    .as_ref()
                    .is_none_or(is_gone)
            {
                self.metastore
                    .drop_partition(record, &partition.values)
                    .await?;
            }
        }
        let (keys, mut partitions) = (self.partition_columns(record), Vec::new());
        for (values, path) in found.into_iter().filter(|_| adds) {
            typed_values(&keys, &values)
                .map_err(|error| error.context(format_args!("Folder '{path}'")))?;
            let mut partition = new_partition(record, values);
            partition.storage.location =
                format!("{}/{path}", record.storage.location.trim_end_matches('/'));
            partitions.push(partition);
        }
        self.metastore.add_partitions(record, &partitions).await
    }

    /// Each one's path below the table's folder, by its values.
    async fn partition_folders(
        &self,
        record: &HiveTable,
        case_sensitive: bool,
    ) -> Result<BTreeMap<Vec<String>, String>> {
        let root = Location::in_metadata(&record.storage.location)?;
        let mut folders = vec![root.clone()];
        for key in record.partition_keys.chunks(1) {
            let has_key = |name: &str| {
                let (written, value) = name.split_once('=').unwrap_or_default();
                partition_values(key, name).is_some()
                    && !value.is_empty()
                    && (!case_sensitive || written == key[0].name)
            };
            for folder in std::mem::take(&mut folders) {
                for entry in self
                    .lake
                    .storage()
                    .list_all(&folder)
                    .await?
                    .into_iter()
                    .flatten()
                {
                    folders.extend(
                        matches!(&entry, Entry::Folder(it) if has_key(it.name()))
                            .then(|| entry.location().clone()),
                    );
                }
            }
        }
        let paths = folders.iter().map(|folder| folder.below(&root));
        Ok(paths
            .filter_map(|path| {
                Some((
                    partition_values(&record.partition_keys, path)?,
                    path.to_owned(),
                ))
            })
            .collect())
    }
}
