//! What a metastore holds.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tributary_spi::{Error, TableName};

pub type Parameters = BTreeMap<String, String>;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HiveColumn {
    pub name: String,
    /// As Hive spells it.
    #[serde(rename = "type")]
    pub ty: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub comment: Option<String>,
}

/// Where the files of a table or a partition are, and how they are laid out.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Descriptor {
    pub columns: Vec<HiveColumn>,
    pub location: String,
    pub serde: String,
    pub input_format: String,
    pub output_format: String,
    pub serde_parameters: Parameters,
    pub buckets: Option<Buckets>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Buckets {
    pub columns: Vec<String>,
    pub count: u32,
    /// Each column, and whether it descends.
    pub sorted_by: Vec<(String, bool)>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct HiveTable {
    pub name: TableName,
    pub owner: Option<String>,
    pub kind: String,
    pub storage: Descriptor,
    pub partition_keys: Vec<HiveColumn>,
    pub parameters: Parameters,
    pub view_text: Option<String>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partition {
    pub values: Vec<String>,
    pub storage: Descriptor,
    pub parameters: Parameters,
}

impl HiveTable {
    pub const MANAGED: &str = "MANAGED_TABLE";
    pub const EXTERNAL: &str = "EXTERNAL_TABLE";
    pub const VIEW: &str = "VIRTUAL_VIEW";
    /// Trino wants this in place of the text that Hive expands a view to.
    pub(crate) const EXPANDED_VIEW_TEXT: &str = "/* Presto View */";

    pub fn is_managed(&self) -> bool {
        self.kind == Self::MANAGED
    }

    /// Whether a parameter has this value, in any letter case.
    pub fn has(&self, parameter: &str, value: &str) -> bool {
        self.parameters
            .get(parameter)
            .is_some_and(|it| it.eq_ignore_ascii_case(value))
    }

    pub fn is_iceberg(&self) -> bool {
        self.has("table_type", "iceberg")
    }

    pub(crate) fn name_is_taken(&self) -> Error {
        Error::table_exists(&self.name)
    }
}
