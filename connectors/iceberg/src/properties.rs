//! The properties of `CREATE TABLE`, `SET PROPERTIES` and `SHOW CREATE TABLE`.

use std::collections::HashMap;

use iceberg::spec::{FormatVersion, Schema, TableMetadataBuilder};
use itertools::Itertools;
use tributary_spi::{Column, Error, PropertyList, PropertyValue, Result, TableDetails, TableName};
use uuid::Uuid;

use crate::catalog::Draft;
use crate::metadata::Metadata;
use crate::partitioning::{parse_order, parse_spec, spell_order, spell_spec};
use crate::table::{OpenTable, check_new_names};
use crate::{Iceberg, against_rules, types};

const FORMAT: &str = "format";
const VERSION: &str = "format_version";
const LOCATION: &str = "location";
const PARTITIONING: &str = "partitioning";
const SORTED_BY: &str = "sorted_by";
const BLOOM_COLUMNS: &str = "parquet_bloom_filter_columns";
const ORC_BLOOM_COLUMNS: &str = "orc_bloom_filter_columns";

pub const COMMENT_KEY: &str = "comment";
pub const FORMAT_KEY: &str = "write.format.default";
/// The name of a column follows.
pub const BLOOM_KEY: &str = "write.parquet.bloom-filter-enabled.column.";

impl Iceberg {
    pub fn draft(
        &self,
        name: &TableName,
        columns: &[Column],
        comment: Option<String>,
        mut given: PropertyList,
    ) -> Result<Draft> {
        check_new_names(name, columns)?;
        let mut last_id = 0;
        let fields: Vec<_> = columns
            .iter()
            .map(|it| types::new_column(it, &mut last_id))
            .try_collect()?;
        let schema = Schema::builder()
            .with_fields(fields)
            .build()
            .map_err(against_rules)?;
        let format = format(&mut given)?.unwrap_or_else(|| self.config.file_format.to_owned());
        let mut properties = bloom_filters(&mut given, &schema, &format)?;
        properties.insert(FORMAT_KEY.to_owned(), format);
        properties.extend(comment.map(|it| (COMMENT_KEY.to_owned(), it)));
        let location = match given.text(LOCATION)? {
            // Other engines tell `s3a` from `s3`.
            Some(text) if text.starts_with("s3") => self
                .config
                .warehouse
                .location_from_sql(&text)
                .map(|_| text.trim_end_matches('/').to_owned())
                .map(Some)?,
            Some(text) => Some(self.config.warehouse.location_from_sql(&text)?.uri()),
            None => None,
        };
        let folder = crate::layout::escaped(&name.table);
        let draft = Draft {
            spec: parse_spec(
                &given.texts(PARTITIONING)?.unwrap_or_default(),
                &schema,
                None,
            )?,
            order: parse_order(&given.texts(SORTED_BY)?.unwrap_or_default(), &schema)?,
            version: version(&mut given, self.config.format_version)?,
            folder: if self.config.unique_locations || folder.starts_with('.') {
                format!("{folder}-{}", Uuid::new_v4().simple())
            } else {
                folder
            },
            schema,
            properties,
            location,
        };
        given.finish()?;
        Ok(draft)
    }

    pub fn with_properties(
        &self,
        table: &Metadata,
        mut given: PropertyList,
    ) -> Result<TableMetadataBuilder> {
        let (schema, mut builder) = (table.current_schema(), table.builder());
        if given.has(LOCATION) {
            return Err(given.invalid(LOCATION, "cannot be changed"));
        }
        if given.has(VERSION) {
            builder = builder
                .upgrade_format_version(version(&mut given, self.config.format_version)?)
                .map_err(against_rules)?;
        }
        let mut file_format = file_format(table);
        if given.has(FORMAT) {
            file_format = format(&mut given)?.unwrap_or_else(|| self.config.file_format.to_owned());
            builder = builder
                .set_properties([(FORMAT_KEY.to_owned(), file_format.clone())].into())
                .map_err(against_rules)?;
        }
        if given.has(BLOOM_COLUMNS) || given.has(ORC_BLOOM_COLUMNS) {
            let filters = bloom_filters(&mut given, schema, &file_format)?;
            let dropped = table
                .properties()
                .keys()
                .filter(|it| it.starts_with(BLOOM_KEY) && !filters.contains_key(*it));
            builder = builder
                .remove_properties(&Vec::from_iter(dropped.cloned()))
                .and_then(|it| it.set_properties(filters))
                .map_err(against_rules)?;
        }
        if given.has(PARTITIONING) {
            let spec = parse_spec(
                &given.texts(PARTITIONING)?.unwrap_or_default(),
                schema,
                Some(table),
            )?;
            builder = builder
                .add_default_partition_spec(spec)
                .map_err(against_rules)?;
        }
        if given.has(SORTED_BY) {
            let order = parse_order(&given.texts(SORTED_BY)?.unwrap_or_default(), schema)?;
            builder = builder
                .add_sort_order(order)
                .and_then(|it| it.set_default_sort_order(TableMetadataBuilder::LAST_ADDED.into()))
                .map_err(against_rules)?;
        }
        given.finish()?;
        Ok(builder)
    }
}

pub fn file_format(table: &Metadata) -> String {
    table
        .properties()
        .get(FORMAT_KEY)
        .map_or("PARQUET".to_owned(), |it| it.to_uppercase())
}

fn format(given: &mut PropertyList) -> Result<Option<String>> {
    match given.text(FORMAT)?.map(|it| it.to_uppercase()) {
        Some(name) if !matches!(name.as_str(), "PARQUET" | "ORC") => Err(given.invalid(
            FORMAT,
            format_args!("cannot be '{name}': PARQUET and ORC are supported"),
        )),
        name => Ok(name),
    }
}

fn version(given: &mut PropertyList, default: i64) -> Result<FormatVersion> {
    match given.integer(VERSION)?.unwrap_or(default) {
        1 => Ok(FormatVersion::V1),
        2 => Ok(FormatVersion::V2),
        _ => Err(given.invalid(VERSION, "must be 1 or 2")),
    }
}

fn bloom_filters(
    given: &mut PropertyList,
    schema: &Schema,
    format: &str,
) -> Result<HashMap<String, String>> {
    if given.has(ORC_BLOOM_COLUMNS) {
        return Err(Error::not_supported(format!(
            "{ORC_BLOOM_COLUMNS} is not supported. Parquet tables have {BLOOM_COLUMNS}"
        )));
    }
    let names = given.texts(BLOOM_COLUMNS)?.unwrap_or_default();
    if format != "PARQUET" && !names.is_empty() {
        return Err(given.invalid(BLOOM_COLUMNS, "needs the format PARQUET"));
    }
    let key = |name: &String| {
        let mut columns = schema
            .as_struct()
            .fields()
            .iter()
            .filter(|it| it.field_type.is_primitive());
        let field = columns.find(|it| it.name.to_lowercase() == name.to_lowercase());
        let field = field.ok_or_else(|| {
            given.invalid(
                BLOOM_COLUMNS,
                format_args!("has '{name}', which is no column of a primitive type"),
            )
        })?;
        Ok((format!("{BLOOM_KEY}{}", field.name), "true".to_owned()))
    };
    names.iter().map(key).collect()
}

pub fn bloom_columns(table: &Metadata) -> Vec<&str> {
    let enabled = table
        .properties()
        .iter()
        .filter(|(_, value)| value.eq_ignore_ascii_case("true"));
    enabled
        .filter_map(|(key, _)| key.strip_prefix(BLOOM_KEY))
        .sorted()
        .collect()
}

pub fn details(OpenTable { metadata, .. }: &OpenTable) -> TableDetails {
    let schema = metadata.current_schema();
    let lists = [
        (
            BLOOM_COLUMNS,
            bloom_columns(metadata)
                .into_iter()
                .map(str::to_lowercase)
                .collect(),
        ),
        (
            PARTITIONING,
            spell_spec(metadata.default_partition_spec().fields(), schema),
        ),
        (
            SORTED_BY,
            spell_order(metadata.default_sort_order(), schema),
        ),
    ];
    let mut properties = vec![
        (FORMAT, PropertyValue::Text(file_format(metadata))),
        (
            VERSION,
            PropertyValue::Integer((metadata.format_version() as u8).into()),
        ),
        (
            LOCATION,
            PropertyValue::Text(metadata.location().to_owned()),
        ),
    ];
    properties.extend(
        lists
            .into_iter()
            .filter(|(_, list)| !list.is_empty())
            .map(|(name, list)| (name, PropertyValue::texts(list))),
    );
    TableDetails {
        comment: metadata.properties().get(COMMENT_KEY).cloned(),
        properties,
    }
}
