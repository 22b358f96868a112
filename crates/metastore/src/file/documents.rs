//! The records as the JSON of Trino 434's file metastore.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tributary_lake::Location;
use tributary_spi::TableName;

use crate::{Buckets, Descriptor, HiveColumn, HiveTable, Parameters, Partition, StorageFormat};

/// The version of this format. Unless told otherwise, Trino reads only files that have its own.
pub const WRITER_VERSION: &str = "434";

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DatabaseDocument {
    pub writer_version: Option<String>,
    pub owner_name: Option<String>,
    pub owner_type: Option<String>,
    #[serde(default)]
    pub parameters: Parameters,
}

/// Of a table or a partition, which have some of these fields each.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Document {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer_version: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    owner: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    table_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    data_columns: Option<Vec<ColumnDocument>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition_columns: Option<Vec<ColumnDocument>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    columns: Option<Vec<ColumnDocument>>,
    parameters: Parameters,
    #[serde(skip_serializing_if = "Option::is_none")]
    storage_format: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bucket_property: Option<BucketDocument>,
    serde_parameters: Parameters,
    #[serde(skip_serializing_if = "Option::is_none")]
    external_location: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    view_original_text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    view_expanded_text: Option<String>,
    column_statistics: Map<String, Value>,
    #[serde(flatten)]
    others: Map<String, Value>,
}

#[derive(Debug, Serialize, Deserialize)]
struct ColumnDocument {
    #[serde(flatten)]
    column: HiveColumn,
    #[serde(default)]
    properties: Parameters,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct BucketDocument {
    bucketed_by: Vec<String>,
    bucketing_version: Option<String>,
    bucket_count: u32,
    #[serde(default)]
    sorted_by: Vec<SortDocument>,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct SortDocument {
    column_name: String,
    order: String,
}

const DESCENDING: &str = "DESCENDING";

fn columns(documents: &Option<Vec<ColumnDocument>>) -> Option<Vec<HiveColumn>> {
    Some(
        documents
            .as_ref()?
            .iter()
            .map(|it| it.column.clone())
            .collect(),
    )
}

fn documents(columns: &[HiveColumn]) -> Option<Vec<ColumnDocument>> {
    let document = |it: &HiveColumn| ColumnDocument {
        column: it.clone(),
        properties: Parameters::new(),
    };
    Some(columns.iter().map(document).collect())
}

impl Document {
    /// `folder` is the one that the document is in.
    pub fn into_table(self, name: TableName, folder: &Location) -> HiveTable {
        HiveTable {
            name,
            storage: self.descriptor(columns(&self.data_columns).unwrap_or_default(), folder),
            partition_keys: columns(&self.partition_columns).unwrap_or_default(),
            owner: self.owner,
            kind: self.table_type.unwrap_or_default(),
            parameters: self.parameters,
            view_text: self.view_original_text,
        }
    }

    pub fn into_partition(
        self,
        table: &HiveTable,
        values: Vec<String>,
        folder: &Location,
    ) -> Partition {
        let columns = columns(&self.columns).unwrap_or_else(|| table.storage.columns.clone());
        Partition {
            values,
            storage: self.descriptor(columns, folder),
            parameters: self.parameters,
        }
    }

    fn descriptor(&self, columns: Vec<HiveColumn>, folder: &Location) -> Descriptor {
        let format = self
            .storage_format
            .as_deref()
            .and_then(StorageFormat::named);
        let buckets = self.bucket_property.as_ref().map(|it| Buckets {
            columns: it.bucketed_by.clone(),
            count: it.bucket_count,
            sorted_by: it
                .sorted_by
                .iter()
                .map(|key| (key.column_name.clone(), key.order == DESCENDING))
                .collect(),
        });
        Descriptor {
            columns,
            location: self
                .external_location
                .clone()
                .unwrap_or_else(|| folder.uri()),
            serde_parameters: self.serde_parameters.clone(),
            buckets: buckets.filter(|it| it.count > 0),
            ..format.map(StorageFormat::descriptor).unwrap_or_default()
        }
    }

    pub fn set_table(&mut self, table: &HiveTable) {
        self.set_storage(table, &table.storage, &table.parameters);
        self.external_location =
            (table.kind == HiveTable::EXTERNAL).then(|| table.storage.location.clone());
        (self.owner, self.table_type) = (table.owner.clone(), Some(table.kind.clone()));
        (self.data_columns, self.partition_columns) = (
            documents(&table.storage.columns),
            documents(&table.partition_keys),
        );
        self.view_original_text = table.view_text.clone();
        self.view_expanded_text = table
            .view_text
            .as_ref()
            .map(|_| HiveTable::EXPANDED_VIEW_TEXT.to_owned());
    }

    pub fn set_partition(&mut self, table: &HiveTable, partition: &Partition, folder: &Location) {
        self.set_storage(table, &partition.storage, &partition.parameters);
        let location = Some(partition.storage.location.clone());
        self.external_location =
            location.filter(|it| Location::in_metadata(it).as_ref() != Ok(folder));
        self.columns = documents(&partition.storage.columns);
    }

    fn set_storage(&mut self, table: &HiveTable, storage: &Descriptor, parameters: &Parameters) {
        let version = if table.has("bucketing_version", "2") {
            "BUCKETING_V2"
        } else {
            "BUCKETING_V1"
        };
        let key = |(name, descends): &(String, bool)| SortDocument {
            column_name: name.clone(),
            order: if *descends { DESCENDING } else { "ASCENDING" }.to_owned(),
        };
        self.bucket_property = storage.buckets.as_ref().map(|it| BucketDocument {
            bucketed_by: it.columns.clone(),
            bucketing_version: Some(version.to_owned()),
            bucket_count: it.count,
            sorted_by: it.sorted_by.iter().map(key).collect(),
        });
        self.storage_format = StorageFormat::of(storage).map(|format| format.name.to_owned());
        (self.parameters, self.serde_parameters) =
            (parameters.clone(), storage.serde_parameters.clone());
        // They are of rows that are no longer the table's, or of columns that may not be.
        if !parameters.contains_key("numRows") {
            self.column_statistics.clear();
        }
    }
}
