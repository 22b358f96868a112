//! Trino's table description files: which topic a table is, and how its records hold its columns.

use std::collections::BTreeMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use tributary_config::named_file;
use tributary_spi::{Column, Error, Result, Slice, SqlType, TableName};

use crate::Kafka;
use crate::decode::{Decoder, Format};

/// A description, with its types and schemas resolved.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Topic {
    pub name: String,
    pub key: Part,
    pub message: Part,
    pub slice: Option<Slice>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Part {
    pub format: Format,
    /// Avro's, as JSON.
    pub schema: Option<String>,
    pub fields: Vec<Field>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Field {
    pub column: Column,
    pub mapping: Option<String>,
    pub format: Option<String>,
    pub hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Internal {
    Partition,
    Offset,
    Timestamp,
    Headers,
    KeyText,
    KeyLength,
    KeyCorrupt,
    KeyBytes,
    MessageText,
    MessageLength,
    MessageCorrupt,
    MessageBytes,
    Error,
}

impl Internal {
    pub const NAMED: [(&str, Self); 10] = [
        ("partition_id", Self::Partition),
        ("partition_offset", Self::Offset),
        ("message_corrupt", Self::MessageCorrupt),
        ("message", Self::MessageText),
        ("headers", Self::Headers),
        ("message_length", Self::MessageLength),
        ("key_corrupt", Self::KeyCorrupt),
        ("key", Self::KeyText),
        ("key_length", Self::KeyLength),
        ("timestamp", Self::Timestamp),
    ];
    /// In the order of [`Slice::COLUMNS`].
    pub const OF_SLICE: [Self; 6] = [
        Self::Partition,
        Self::Offset,
        Self::Timestamp,
        Self::KeyBytes,
        Self::MessageBytes,
        Self::Error,
    ];

    pub fn ty(self) -> SqlType {
        match self {
            Self::Partition | Self::Offset | Self::KeyLength | Self::MessageLength => {
                SqlType::Bigint
            }
            Self::Timestamp => SqlType::Timestamp(3),
            Self::Headers => SqlType::Map(
                Box::new(SqlType::VARCHAR),
                Box::new(SqlType::Array(Box::new(SqlType::Varbinary))),
            ),
            Self::KeyText | Self::MessageText | Self::Error => SqlType::VARCHAR,
            Self::KeyCorrupt | Self::MessageCorrupt => SqlType::Boolean,
            Self::KeyBytes | Self::MessageBytes => SqlType::Varbinary,
        }
    }
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Description {
    table_name: String,
    schema_name: Option<String>,
    topic_name: Option<String>,
    key: Option<WrittenPart>,
    message: Option<WrittenPart>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct WrittenPart {
    data_format: String,
    data_schema: Option<String>,
    fields: Vec<WrittenField>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenField {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    mapping: Option<serde_json::Value>,
    data_format: Option<String>,
    format_hint: Option<String>,
    comment: Option<String>,
    #[serde(default)]
    hidden: serde_json::Value,
}

fn read_text(path: &Path) -> Result<String> {
    tributary_config::read_text(path).map_err(|error| in_file(path, error))
}

fn in_file(path: &Path, problem: impl std::fmt::Display) -> Error {
    Error::configuration(format!("{}: {problem}", path.display()))
}

impl Kafka {
    /// Read anew each time, so that a new file needs no restart.
    pub fn descriptions(&self) -> Result<BTreeMap<TableName, Description>> {
        let name = |schema: Option<&str>, table: &str| {
            TableName::new(
                schema.unwrap_or(&self.default_schema).to_lowercase(),
                table.to_lowercase(),
            )
        };
        let mut all = BTreeMap::new();
        for entry in std::fs::read_dir(&self.descriptions).into_iter().flatten() {
            let path = entry
                .map_err(|error| in_file(&self.descriptions, error))?
                .path();
            if path
                .extension()
                .is_some_and(|it| it.eq_ignore_ascii_case("json"))
            {
                let found: Description = serde_json::from_str(&read_text(&path)?)
                    .map_err(|error| in_file(&path, error))?;
                let table = name(found.schema_name.as_deref(), &found.table_name);
                if all.insert(table.clone(), found).is_some() {
                    return Err(in_file(
                        &path,
                        format_args!("another file describes '{table}' too"),
                    ));
                }
            }
        }
        for listed in &self.table_names {
            let table = match listed.split_once('.') {
                Some((schema, table)) => name(Some(schema), table),
                None => name(None, listed),
            };
            all.entry(table).or_insert_with(|| Description {
                table_name: listed.clone(),
                ..Description::default()
            });
        }
        Ok(all)
    }

    pub fn topic(&self, written: Description) -> Result<Topic> {
        Ok(Topic {
            name: written.topic_name.unwrap_or(written.table_name),
            key: written
                .key
                .map(|it| self.part(it))
                .transpose()?
                .unwrap_or_default(),
            message: written
                .message
                .map(|it| self.part(it))
                .transpose()?
                .unwrap_or_default(),
            slice: None,
        })
    }

    fn part(&self, written: WrittenPart) -> Result<Part> {
        let field = |field: WrittenField| {
            let ty = tributary_sql::parse_sql_type(&field.ty).map_err(|error| error.message);
            let ty = ty.map_err(|problem| {
                Error::configuration(format!("The type of '{}': {problem}", field.name))
            })?;
            Ok(Field {
                column: Column {
                    comment: field.comment,
                    hidden: field.hidden == true || field.hidden == "true",
                    ..Column::new(field.name.to_lowercase(), ty)
                },
                mapping: field
                    .mapping
                    .map(|it| it.as_str().map_or_else(|| it.to_string(), str::to_owned))
                    .or_else(|| {
                        let goes_by_name =
                            ["json", "avro"].contains(&written.data_format.to_lowercase().as_str());
                        goes_by_name.then_some(field.name)
                    }),
                format: field.data_format.map(|it| it.to_lowercase()),
                hint: field.format_hint,
            })
        };
        let schema = written
            .data_schema
            .as_deref()
            .map(|path| read_text(&named_file(&self.base_dir, path)));
        let part = Part {
            format: Format::named(&written.data_format)?,
            schema: schema.transpose()?,
            fields: written
                .fields
                .into_iter()
                .map(field)
                .collect::<Result<_>>()?,
        };
        // So that a mistake shows before any record is read.
        Decoder::new(&part, &Vec::from_iter(0..part.fields.len()))?;
        Ok(part)
    }
}
