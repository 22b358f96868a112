//! Trino's table properties, to a metastore's record and back.

use itertools::Itertools;
use tributary_lake::Location;
use tributary_metastore::{Buckets, Descriptor, HiveColumn, HiveTable, Parameters, StorageFormat};
use tributary_spi::{
    Column, Error, ErrorCode, PropertyList, PropertyValue, Result, Session, SqlType, TableDetails,
    TableName,
};

use crate::Hive;
use crate::buckets::{self, Hashing};
use crate::format::{BLOOM_FILTER_COLUMNS, FOOTER_LINES, FileKind, HEADER_LINES};
use crate::types::hive_type;

pub const COMMENT: &str = "comment";
const MAX_BUCKETS: i64 = 100_000;
const BLOOM_FILTERS: &str = "parquet_bloom_filter_columns";
const REFUSED: [&str; 5] = [
    "avro_schema_literal",
    "avro_schema_url",
    "orc_bloom_filter_columns",
    "orc_bloom_filter_fpp",
    "regex",
];

/// Each property, with the parameter that holds it and the format that it is for.
const MARKS: [(&str, &str, FileKind); 6] = [
    ("csv_escape", "escapeChar", FileKind::Csv),
    ("csv_quote", "quoteChar", FileKind::Csv),
    ("csv_separator", "separatorChar", FileKind::Csv),
    ("null_format", "serialization.null.format", FileKind::Text),
    ("textfile_field_separator", "field.delim", FileKind::Text),
    (
        "textfile_field_separator_escape",
        "escape.delim",
        FileKind::Text,
    ),
];
/// Trino's name, openLooKeng's, and the parameter.
const LINE_COUNTS: [(&str, &str, &str); 2] = [
    (
        "skip_header_line_count",
        "textfile_skip_header_line_count",
        HEADER_LINES,
    ),
    (
        "skip_footer_line_count",
        "textfile_skip_footer_line_count",
        FOOTER_LINES,
    ),
];

impl Hive {
    pub async fn new_record(
        &self,
        session: &Session,
        name: TableName,
        columns: &[Column],
        comment: Option<String>,
        mut properties: PropertyList,
    ) -> Result<HiveTable> {
        if let Some(property) = REFUSED.iter().find(|it| properties.has(it)) {
            return Err(Error::not_supported(format!(
                "The table property '{property}' is not supported"
            )));
        }
        if properties.flag("transactional")? == Some(true) {
            return Err(Error::not_supported(
                "Transactional (ACID) tables are not supported",
            ));
        }
        let format = match properties.text("format")? {
            None => self.config.storage_format,
            Some(text) => StorageFormat::named(&text).ok_or_else(|| {
                properties.invalid(
                    "format",
                    format_args!("cannot be '{text}': {}", FileKind::SUPPORTED),
                )
            })?,
        };
        let kind = FileKind::of_format(format)?;
        let (data, keys) = split_off_keys(columns, &mut properties)?;
        if let Some(column) = data
            .iter()
            .find(|it| kind == FileKind::Csv && it.ty != SqlType::VARCHAR)
        {
            return Err(Error::not_supported(format!(
                "Hive CSV storage format only supports VARCHAR (unbounded). Unsupported column: {} {}",
                column.name, column.ty
            )));
        }
        let mut parameters = format_parameters(kind, data, &mut properties)?;
        let buckets = buckets(data, &mut properties, &mut parameters)?;
        parameters.extend(comment.map(|text| (COMMENT.to_owned(), text)));
        let external = external_location(&mut properties)?;
        properties.finish()?;

        let location = match &external {
            Some(text) => self.config.warehouse.location_from_sql(text)?,
            None => Location::in_metadata(&self.metastore.database_location(&name.schema).await?)?
                .join(folder_name(&name)?)?,
        };
        parameters.extend(
            external
                .is_some()
                .then(|| ("EXTERNAL".to_owned(), "TRUE".to_owned())),
        );
        Ok(HiveTable {
            name,
            owner: Some(session.identity.user.clone()),
            kind: if external.is_some() {
                HiveTable::EXTERNAL
            } else {
                HiveTable::MANAGED
            }
            .to_owned(),
            storage: Descriptor {
                columns: data.iter().map(hive_column).try_collect()?,
                location: location.uri(),
                buckets,
                ..format.descriptor()
            },
            partition_keys: keys.iter().map(hive_column).try_collect()?,
            parameters,
            view_text: None,
        })
    }
}

/// A table's name is also that of its folder.
pub fn folder_name(name: &TableName) -> Result<&str> {
    match name.table.starts_with('.') || name.table.contains(['/', '$']) {
        true => Err(Error::not_supported(format!(
            "'{}' cannot be the name of a Hive table",
            name.table
        ))),
        false => Ok(&name.table),
    }
}

pub fn hive_column(column: &Column) -> Result<HiveColumn> {
    let name = &column.name;
    if !column.nullable {
        return Err(Error::not_supported(format!(
            "The Hive connector does not support NOT NULL, on column '{name}'"
        )));
    }
    if name.contains(',') || name.starts_with('$') || name.trim() != name {
        return Err(Error::not_supported(format!(
            "'{name}' cannot be the name of a column in Hive"
        )));
    }
    Ok(HiveColumn {
        name: name.clone(),
        ty: hive_type(&column.ty)?,
        comment: column.comment.clone(),
    })
}

fn names(properties: &mut PropertyList, property: &'static str) -> Result<Vec<String>> {
    Ok(properties
        .texts(property)?
        .into_iter()
        .flatten()
        .map(|name| name.to_lowercase())
        .collect())
}

fn column_named<'c>(
    columns: &'c [Column],
    name: &str,
    properties: &PropertyList,
    property: &str,
) -> Result<&'c Column> {
    let missing = || {
        properties.invalid(
            property,
            format_args!("names '{name}', which is not a column, or is a partition key"),
        )
    };
    let column = columns.iter().find(|column| column.name == name);
    column.ok_or_else(|| missing().suggest(name, columns.iter().map(|it| &it.name)))
}

fn split_off_keys<'c>(
    columns: &'c [Column],
    properties: &mut PropertyList,
) -> Result<(&'c [Column], &'c [Column])> {
    const PROPERTY: &str = "partitioned_by";
    let names = names(properties, PROPERTY)?;
    for name in &names {
        let ty = &column_named(columns, name, properties, PROPERTY)?.ty;
        if ty.arrow_type().is_nested() || *ty == SqlType::Varbinary {
            return Err(Error::not_supported(format!(
                "Unsupported type [{ty}] for partition: {name}"
            )));
        }
    }
    let (data, keys) = columns.split_at(columns.len().saturating_sub(names.len()));
    match keys.iter().map(|it| &it.name).eq(&names) {
        false => Err(properties.invalid(
            PROPERTY,
            "must name the last columns of the table, in their order",
        )),
        true if data.is_empty() => {
            Err(properties.invalid(PROPERTY, "must leave a column that is no partition key"))
        }
        true => Ok((data, keys)),
    }
}

fn format_parameters(
    kind: FileKind,
    columns: &[Column],
    properties: &mut PropertyList,
) -> Result<Parameters> {
    let mut parameters = Parameters::new();
    let other_format = |properties: &PropertyList, property| {
        properties.invalid(property, "does not apply to the table's format")
    };
    for (property, parameter, format) in MARKS {
        match properties.text(property)? {
            Some(_) if kind != format => return Err(other_format(properties, property)),
            Some(text) if property != "null_format" && text.len() != 1 => {
                return Err(properties.invalid(property, "must be one ASCII character"));
            }
            text => parameters.extend(text.map(|text| (parameter.to_owned(), text))),
        }
    }
    for (property, older, parameter) in LINE_COUNTS {
        match properties
            .integer(property)?
            .or(properties.integer(older)?)
            .map(u16::try_from)
        {
            None | Some(Ok(0)) => {}
            Some(_) if !matches!(kind, FileKind::Text | FileKind::Csv) => {
                return Err(other_format(properties, property));
            }
            Some(Err(_)) => return Err(properties.invalid(property, "must be from 0 to 65535")),
            Some(Ok(count)) => drop(parameters.insert(parameter.to_owned(), count.to_string())),
        }
    }
    let filtered = names(properties, BLOOM_FILTERS)?;
    for name in &filtered {
        if kind != FileKind::Parquet {
            return Err(other_format(properties, BLOOM_FILTERS));
        }
        if column_named(columns, name, properties, BLOOM_FILTERS)?
            .ty
            .arrow_type()
            .is_nested()
        {
            return Err(properties.invalid(
                BLOOM_FILTERS,
                format_args!("cannot name '{name}', which is nested"),
            ));
        }
    }
    parameters.extend(
        (!filtered.is_empty()).then(|| (BLOOM_FILTER_COLUMNS.to_owned(), filtered.join(","))),
    );
    parameters.extend(
        properties
            .flag("auto_purge")?
            .map(|flag| ("auto.purge".to_owned(), flag.to_string())),
    );
    Ok(parameters)
}

fn buckets(
    data: &[Column],
    properties: &mut PropertyList,
    parameters: &mut Parameters,
) -> Result<Option<Buckets>> {
    let (columns, order) = (
        names(properties, "bucketed_by")?,
        names(properties, "sorted_by")?,
    );
    let (count, version) = (
        properties.integer("bucket_count")?.unwrap_or(0),
        properties.integer(buckets::VERSION)?,
    );
    if columns.is_empty() && count == 0 {
        return match order.is_empty() {
            true => Ok(None),
            false => Err(properties.invalid(
                "sorted_by",
                "may be specified only when bucketed_by is specified",
            )),
        };
    }
    if columns.is_empty() || !(1..=MAX_BUCKETS).contains(&count) {
        return Err(properties.invalid(
            "bucket_count",
            format_args!("must be from 1 to {MAX_BUCKETS}, and go together with bucketed_by"),
        ));
    }
    let version = Some(version.unwrap_or(1)).filter(|it| matches!(it, 1 | 2));
    parameters.insert(
        buckets::VERSION.to_owned(),
        version
            .ok_or_else(|| properties.invalid(buckets::VERSION, "must be 1 or 2"))?
            .to_string(),
    );
    for name in &columns {
        Hashing::check(&column_named(data, name, properties, "bucketed_by")?.ty)?;
    }
    let key = |text: &String| {
        let (name, descends) = text
            .strip_suffix(" desc")
            .map_or((text.strip_suffix(" asc").unwrap_or(text), false), |name| {
                (name, true)
            });
        Ok::<_, Error>((
            column_named(data, name.trim(), properties, "sorted_by")?
                .name
                .clone(),
            descends,
        ))
    };
    Ok(Some(Buckets {
        sorted_by: order.iter().map(key).try_collect()?,
        columns,
        count: count as u32,
    }))
}

/// openLooKeng spells it `external = true, location = …`.
fn external_location(properties: &mut PropertyList) -> Result<Option<String>> {
    match (
        properties.text("external_location")?,
        properties.flag("external")?,
        properties.text("location")?,
    ) {
        (location, None | Some(false), None) => Ok(location),
        (None, Some(true), location @ Some(_)) => Ok(location),
        _ => Err(Error::new(
            ErrorCode::InvalidTableProperty,
            "Give a table's folder as external_location, or as location together with external = true",
        )),
    }
}

pub fn details(record: &HiveTable) -> TableDetails {
    use PropertyValue::{Integer, Text};
    let (storage, mut properties) = (&record.storage, Vec::new());
    let setting = |key: &str| {
        record
            .parameters
            .get(key)
            .or(storage.serde_parameters.get(key))
    };
    properties
        .extend(StorageFormat::of(storage).map(|format| ("format", Text(format.name.to_owned()))));
    properties.extend(
        (!record.is_managed()).then(|| ("external_location", Text(storage.location.clone()))),
    );
    if !record.partition_keys.is_empty() {
        properties.push((
            "partitioned_by",
            PropertyValue::texts(record.partition_keys.iter().map(|key| &key.name)),
        ));
    }
    if let Some(buckets) = &storage.buckets {
        let order = buckets
            .sorted_by
            .iter()
            .map(|(name, descends)| format!("{name}{}", if *descends { " DESC" } else { "" }));
        properties.extend([
            ("bucket_count", Integer(buckets.count.into())),
            ("bucketed_by", PropertyValue::texts(&buckets.columns)),
            (
                buckets::VERSION,
                Integer(if record.has(buckets::VERSION, "2") {
                    2
                } else {
                    1
                }),
            ),
            ("sorted_by", PropertyValue::texts(order)),
        ]);
    }
    for (property, parameter, _) in MARKS
        .into_iter()
        .filter(|(.., kind)| FileKind::of(storage) == Ok(*kind))
    {
        properties.extend(setting(parameter).map(|text| (property, Text(text.clone()))));
    }
    for (property, _, parameter) in LINE_COUNTS {
        properties.extend(
            setting(parameter)
                .and_then(|text| text.parse().ok())
                .map(|count| (property, Integer(count))),
        );
    }
    properties.extend(
        setting(BLOOM_FILTER_COLUMNS)
            .map(|list| (BLOOM_FILTERS, PropertyValue::texts(list.split(',')))),
    );
    TableDetails {
        comment: record.parameters.get(COMMENT).cloned(),
        properties,
    }
}
