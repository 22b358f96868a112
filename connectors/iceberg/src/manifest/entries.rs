//! The Avro form of a manifest.

use std::collections::BTreeMap;
use std::sync::Arc;

use apache_avro::types::Value as Avro;
use iceberg::spec::{FormatVersion, PartitionField, PrimitiveType, Snapshot, Transform, Type};
use itertools::Itertools;
use serde_json::{Value as Json, json};
use tributary_spi::{Error, Result, SqlType, Value};

use super::avro::{self, Record, list_type, nullable, optional, record, record_type, required};
use super::{Content, ContentFile, Entry, FieldSummary, Manifest, Metrics, Status};
use crate::datum::Datum;
use crate::metadata::Metadata;

/// Format 1 requires it, and nothing reads it.
const BLOCK_BYTES: i64 = 64 << 20;

/// A map from field ids: its own id, its name, and the id of its keys. That of its values is the next.
type MapField = (i32, &'static str, i32);
type Part<T> = fn(&mut Metrics) -> &mut Option<T>;

const COUNTS: [(MapField, Part<i64>); 4] = [
    ((108, "column_sizes", 117), |it| &mut it.size),
    ((109, "value_counts", 119), |it| &mut it.values),
    ((110, "null_value_counts", 121), |it| &mut it.nulls),
    ((137, "nan_value_counts", 138), |it| &mut it.nans),
];
const BOUNDS: [(MapField, Part<Vec<u8>>); 2] = [
    ((125, "lower_bounds", 126), |it| &mut it.lower),
    ((128, "upper_bounds", 129), |it| &mut it.upper),
];

pub fn decode(
    file: &[u8],
    manifest: &Manifest,
    types: &[SqlType],
) -> avro::Result<Vec<Arc<Entry>>> {
    let entries = avro::decode(file, |mut record| {
        let mut file = Record::new(record.take(2));
        if file.bytes(131).is_some() {
            return Err("encrypted files are not supported".to_owned());
        }
        entry(record, file, manifest, types)
            .map(Arc::new)
            .ok_or_else(|| "an entry is not as Iceberg defines it".to_owned())
    })?;
    let listed = manifest.counts.map(|counts| {
        counts
            .iter()
            .fold(0_i64, |sum, (files, _)| sum.saturating_add(*files))
    });
    // A file that is cut between two blocks is still valid Avro.
    match listed.filter(|count| *count > entries.len() as i64) {
        Some(count) => Err(format!(
            "it has {} entries, where its list says {count}",
            entries.len()
        )),
        None => Ok(entries),
    }
}

fn entry(
    mut record: Record,
    file: Record,
    manifest: &Manifest,
    types: &[SqlType],
) -> Option<Entry> {
    let status = *[Status::Existing, Status::Added, Status::Deleted]
        .get(usize::try_from(record.number(0)?).ok()?)?;
    let inherited = Some(manifest.sequence).filter(|it| status != Status::Existing || *it == 0);
    Some(Entry {
        status,
        snapshot: record.number(1).unwrap_or(manifest.snapshot),
        sequence: record.number(3).or(inherited)?,
        file_sequence: record.number(4).or(inherited),
        file: content_file(file, manifest.spec, types)?,
    })
}

fn content_file(mut file: Record, spec: i32, types: &[SqlType]) -> Option<ContentFile> {
    let mut metrics = BTreeMap::<i32, Metrics>::new();
    for ((id, _, key), part) in COUNTS {
        for mut pair in file.list(id).map(Record::new) {
            *part(metrics.entry(pair.number(key)? as i32).or_default()) = pair.number(key + 1);
        }
    }
    for ((id, _, key), part) in BOUNDS {
        for mut pair in file.list(id).map(Record::new) {
            *part(metrics.entry(pair.number(key)? as i32).or_default()) = pair.bytes(key + 1);
        }
    }
    let partition =
        Some(Record::new(file.take(102)).into_values()).filter(|it| it.len() == types.len())?;
    let contents = [
        Content::Data,
        Content::PositionDeletes,
        Content::EqualityDeletes,
    ];
    Some(ContentFile {
        content: *contents.get(usize::try_from(file.number(134).unwrap_or_default()).ok()?)?,
        path: file.text(100)?,
        format: file.text(101)?,
        spec,
        partition: partition
            .into_iter()
            .zip(types)
            .map(|(value, ty)| partition_value(value, ty))
            .collect::<Option<_>>()?,
        rows: file.number(103)?.try_into().ok()?,
        size: file.number(104)?.try_into().ok()?,
        metrics,
        split_offsets: file.list(132).filter_map(avro::number).collect(),
        equality_ids: file
            .list(135)
            .map(|it| avro::number(it)?.try_into().ok())
            .collect::<Option<_>>()?,
        sort_order: file.number(140),
        referenced_file: file.text(143),
    })
}

fn partition_value(value: Avro, ty: &SqlType) -> Option<Option<Datum>> {
    Some(Some(match value {
        Avro::Null => return Some(None),
        Avro::Boolean(value) => Datum::Plain(Value::Boolean(value)),
        Avro::Float(value) => Datum::float(value.into()),
        Avro::Double(value) => Datum::float(value),
        Avro::String(text) => Datum::text(text),
        Avro::Bytes(bytes) | Avro::Fixed(_, bytes) => Datum::decode(&bytes, ty)?,
        other => Datum::integer(avro::number(other)?),
    }))
}

/// A manifest of `snapshot`, and its line in the list. The entries share a spec, and are all of data or all of deletes.
pub fn encode_manifest(
    table: &Metadata,
    snapshot: &Snapshot,
    path: String,
    entries: &[Entry],
) -> Result<(Manifest, Vec<u8>)> {
    let first = &entries
        .first()
        .ok_or_else(|| Error::internal("A manifest is empty"))?
        .file;
    let (spec, types, has_deletes) = (
        table.spec(first.spec)?,
        table.partition_types(first.spec)?,
        first.content != Content::Data,
    );
    let binds = |schema: &&iceberg::spec::SchemaRef| {
        spec.fields()
            .iter()
            .all(|it| schema.field_by_id(it.source_id).is_some())
    };
    let schema = std::iter::once(table.current_schema())
        .chain(table.schemas_iter())
        .find(binds)
        .unwrap_or(table.current_schema());
    let extra = vec![
        ("schema", json!(schema).to_string()),
        ("schema-id", schema.schema_id().to_string()),
        ("partition-spec", json!(spec.fields()).to_string()),
        ("partition-spec-id", spec.spec_id().to_string()),
        ("format-version", (table.format_version() as u8).to_string()),
        (
            "content",
            if has_deletes { "deletes" } else { "data" }.to_owned(),
        ),
    ];
    let fields: Vec<_> = spec.fields().iter().zip(&types).collect();
    let partition = fields.iter().map(|(field, ty)| {
        Ok(optional(
            field.field_id,
            &avro_name(&field.name),
            avro_type(table, field, ty)?,
        ))
    });
    let schema = entry_type(table.format_version(), partition.collect::<Result<_>>()?);
    let records = entries
        .iter()
        .map(|entry| as_record(entry, snapshot, &fields));
    let content = avro::encode(schema, extra, records).map_err(Error::internal)?;

    let mut counts = [(0, 0); 3];
    for entry in entries {
        let (files, rows) = &mut counts[entry.status as usize];
        (*files, *rows) = (*files + 1, *rows + entry.file.rows as i64);
    }
    let live = entries.iter().filter(|it| it.is_live());
    let manifest = Manifest {
        path,
        length: content.len() as i64,
        spec: first.spec,
        has_deletes,
        sequence: snapshot.sequence_number(),
        min_sequence: live
            .map(|it| it.sequence)
            .min()
            .unwrap_or(snapshot.sequence_number()),
        snapshot: snapshot.snapshot_id(),
        counts: Some(counts),
        // Readers do not agree on the order of UUIDs, and take missing bounds for nothing but NULL.
        partitions: (!types.contains(&SqlType::Uuid)).then(|| {
            types
                .iter()
                .enumerate()
                .map(|(at, ty)| summary(entries, at, ty))
                .collect()
        }),
    };
    Ok((manifest, content))
}

fn summary(entries: &[Entry], field: usize, ty: &SqlType) -> FieldSummary {
    let values = || entries.iter().filter_map(|it| it.file.partition.get(field));
    let is_nan = |value: &Datum| value.as_float().is_some_and(f64::is_nan);
    let bounds = values()
        .flatten()
        .filter(|it| !is_nan(it))
        .minmax()
        .into_option();
    FieldSummary {
        has_null: values().any(Option::is_none),
        has_nan: Some(values().flatten().any(is_nan)),
        lower: bounds.map(|(lower, _)| lower.encode(ty)),
        upper: bounds.map(|(_, upper)| upper.encode(ty)),
    }
}

fn entry_type(version: FormatVersion, partition: Vec<Json>) -> Json {
    let map = |(id, name, key): MapField, value: &str| {
        let pair = record_type(
            &format!("k{key}_v{}", key + 1),
            vec![
                required(key, "key", "int"),
                required(key + 1, "value", value),
            ],
        );
        optional(
            id,
            name,
            json!({"type": "array", "logicalType": "map", "items": pair}),
        )
    };
    let is_first = version == FormatVersion::V1;
    let mut file = Vec::from_iter((!is_first).then(|| required(134, "content", "int")));
    file.extend([
        required(100, "file_path", "string"),
        required(101, "file_format", "string"),
        required(102, "partition", record_type("r102", partition)),
        required(103, "record_count", "long"),
        required(104, "file_size_in_bytes", "long"),
    ]);
    file.extend(is_first.then(|| required(105, "block_size_in_bytes", "long")));
    file.extend(COUNTS.map(|(field, _)| map(field, "long")));
    file.extend(BOUNDS.map(|(field, _)| map(field, "bytes")));
    file.extend([
        optional(131, "key_metadata", "bytes"),
        optional(132, "split_offsets", list_type(133, "long")),
    ]);
    file.extend((!is_first).then(|| optional(135, "equality_ids", list_type(136, "int"))));
    file.push(optional(140, "sort_order_id", "int"));
    file.extend((!is_first).then(|| optional(143, "referenced_data_file", "string")));
    let mut fields = vec![
        required(0, "status", "int"),
        optional(1, "snapshot_id", "long"),
    ];
    if !is_first {
        fields.extend([
            optional(3, "sequence_number", "long"),
            optional(4, "file_sequence_number", "long"),
        ]);
    }
    fields.push(required(2, "data_file", record_type("r2", file)));
    record_type("manifest_entry", fields)
}

fn avro_name(name: &str) -> String {
    let spelled = name.chars().enumerate().map(|(at, letter)| match letter {
        '0'..='9' if at == 0 => format!("_{letter}"),
        _ if letter.is_ascii_alphanumeric() || letter == '_' => letter.to_string(),
        _ => format!("_x{:X}", u32::from(letter)),
    });
    spelled.collect()
}

fn decimal_bytes(precision: u8) -> usize {
    Type::decimal_required_bytes(precision.into()).map_or(size_of::<i128>(), |it| it as usize)
}

fn avro_type(table: &Metadata, field: &PartitionField, ty: &SqlType) -> Result<Json> {
    let name = format!("fixed_{}", field.field_id);
    Ok(
        match (
            ty,
            table.field(field.source_id)?.field_type.as_primitive_type(),
        ) {
            (SqlType::Boolean, _) => json!("boolean"),
            (SqlType::Integer, _) => json!("int"),
            (SqlType::Bigint, _) => json!("long"),
            (SqlType::Real, _) => json!("float"),
            (SqlType::Double, _) => json!("double"),
            (SqlType::Date, _) => json!({"type": "int", "logicalType": "date"}),
            (SqlType::Time(_), _) => json!({"type": "long", "logicalType": "time-micros"}),
            (SqlType::Timestamp(_) | SqlType::TimestampWithZone(..), _) => {
                json!({"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": ty.zone().is_some()})
            }
            (SqlType::Decimal { precision, scale }, _) => {
                json!({"type": "fixed", "name": name, "size": decimal_bytes(*precision), "logicalType": "decimal", "precision": precision, "scale": scale})
            }
            (SqlType::Uuid, _) => {
                json!({"type": "fixed", "name": name, "size": 16, "logicalType": "uuid"})
            }
            (SqlType::Varbinary, Some(PrimitiveType::Fixed(size)))
                if field.transform == Transform::Identity =>
            {
                json!({"type": "fixed", "name": name, "size": size})
            }
            (SqlType::Varbinary, _) => json!("bytes"),
            _ => json!("string"),
        },
    )
}

fn avro_value(value: &Datum, ty: &SqlType) -> Avro {
    match (value, ty) {
        (Datum::Plain(Value::Boolean(value)), _) => (*value).into(),
        (Datum::Plain(Value::Integer(value)), _) => (*value).into(),
        (Datum::Plain(Value::Decimal(digits)), SqlType::Decimal { precision, .. }) => {
            digits.to_be_bytes()[size_of::<i128>() - decimal_bytes(*precision)..].into()
        }
        (Datum::Plain(Value::Text(text)), SqlType::Varchar(_)) => text.as_str().into(),
        (Datum::Float(_), _) => nullable(value.as_float()),
        _ => value.encode(ty).into(),
    }
}

fn as_record(
    entry: &Entry,
    snapshot: &Snapshot,
    partition: &[(&PartitionField, &SqlType)],
) -> Avro {
    fn pairs<T: Into<Avro>>(
        metrics: &mut BTreeMap<i32, Metrics>,
        ((id, _, key), part): (MapField, Part<T>),
    ) -> (i32, Avro) {
        let pairs = metrics.iter_mut().filter_map(|(field, it)| {
            Some(record([
                (key, (*field).into()),
                (key + 1, part(it).take()?.into()),
            ]))
        });
        (id, Avro::Array(pairs.collect()))
    }
    fn list<T: Into<Avro> + Copy>(values: &[T]) -> Avro {
        nullable(
            (!values.is_empty())
                .then(|| Avro::Array(values.iter().map(|it| (*it).into()).collect())),
        )
    }
    let (file, mut metrics) = (&entry.file, entry.file.metrics.clone());
    let values = partition.iter().zip(&file.partition);
    let values = values.map(|((field, ty), value)| {
        (
            field.field_id,
            nullable(value.as_ref().map(|it| avro_value(it, ty))),
        )
    });
    let mut fields = vec![
        (134, (file.content as i32).into()),
        (100, file.path.as_str().into()),
        (101, file.format.as_str().into()),
        (102, record(values)),
        (103, (file.rows as i64).into()),
        (104, (file.size as i64).into()),
        (105, BLOCK_BYTES.into()),
        (132, list(&file.split_offsets)),
        (135, list(&file.equality_ids)),
        (140, nullable(file.sort_order)),
        (143, nullable(file.referenced_file.as_deref())),
    ];
    fields.extend(COUNTS.map(|it| pairs(&mut metrics, it)));
    fields.extend(BOUNDS.map(|it| pairs(&mut metrics, it)));
    let unless_inherited = |sequence: Option<i64>| {
        nullable(
            sequence
                .filter(|it| entry.status != Status::Added || *it != snapshot.sequence_number()),
        )
    };
    record([
        (0, (entry.status as i32).into()),
        (1, entry.snapshot.into()),
        (3, unless_inherited(Some(entry.sequence))),
        (4, unless_inherited(entry.file_sequence)),
        (2, record(fields)),
    ])
}
