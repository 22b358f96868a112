//! What a manifest says of a new file's columns.

use std::collections::BTreeMap;

use datafusion::parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use datafusion::parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};
use tributary_lake::ColumnSummary;
use tributary_spi::{Error, ErrorCode, Result, SqlType, Value};

use crate::datum::{Datum, after_all_with_prefix};
use crate::manifest::Metrics;
use crate::metadata::Metadata;
use crate::transform::prefix;
use crate::types;

const DEFAULT: Mode = Mode::Bounds(16);

/// How much is kept. A table may keep values out of its metadata on purpose.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Mode {
    Nothing,
    Counts,
    /// Cut to this many letters or bytes.
    Bounds(usize),
}

/// For each field of a primitive type.
pub type Measured = BTreeMap<i32, (SqlType, Mode)>;

pub fn measured(table: &Metadata) -> Result<Measured> {
    let (schema, default) = (
        table.current_schema(),
        mode(table, "write.metadata.metrics.default")?.unwrap_or(DEFAULT),
    );
    let fields = schema
        .field_id_to_fields()
        .iter()
        .filter(|(_, it)| it.field_type.is_primitive());
    let measure = |(id, field): (&i32, &iceberg::spec::NestedFieldRef)| {
        let key = format!(
            "write.metadata.metrics.column.{}",
            schema.name_by_field_id(*id).unwrap_or_default()
        );
        Ok((
            *id,
            (
                types::sql_type(field)?,
                mode(table, &key)?.unwrap_or(default),
            ),
        ))
    };
    fields.map(measure).collect()
}

fn mode(table: &Metadata, key: &str) -> Result<Option<Mode>> {
    let Some(text) = table.property::<String>(key)? else {
        return Ok(None);
    };
    let mode = match text.as_str() {
        "none" => Some(Mode::Nothing),
        "counts" => Some(Mode::Counts),
        "full" => Some(Mode::Bounds(usize::MAX)),
        _ => text
            .strip_prefix("truncate(")
            .and_then(|it| it.strip_suffix(')')?.parse().ok())
            .map(Mode::Bounds),
    };
    mode.map(Some).ok_or_else(|| {
        Error::new(
            ErrorCode::InvalidTableProperty,
            format!("The table's property {key} cannot be '{text}'"),
        )
    })
}

impl Mode {
    fn keep(
        self,
        values: i64,
        nulls: Option<i64>,
        bounds: Option<(Datum, Datum)>,
        ty: &SqlType,
    ) -> Metrics {
        let counts = Metrics {
            values: Some(values),
            nulls,
            ..Metrics::default()
        };
        let is_nan = |bound: &Datum| bound.as_float().is_some_and(f64::is_nan);
        match (
            self,
            bounds.filter(|(low, high)| !is_nan(low) && !is_nan(high)),
        ) {
            (Self::Nothing, _) => Metrics::default(),
            (Self::Bounds(length), Some((low, high))) => Metrics {
                lower: Some(cut(&low, ty, length).encode(ty)),
                upper: rounded_up(high, ty, length).map(|it| it.encode(ty)),
                ..counts
            },
            _ => counts,
        }
    }
}

/// `ids` are those of the file's columns.
pub fn of_summaries(
    summaries: Vec<ColumnSummary>,
    rows: u64,
    ids: impl Iterator<Item = i32>,
    measured: &Measured,
) -> BTreeMap<i32, Metrics> {
    let metrics = ids.zip(summaries).filter_map(|(id, summary)| {
        let ((ty, mode), nulls) = (measured.get(&id)?, summary.nulls as i64);
        let bounds = summary
            .range()
            .and_then(|[low, high]| Datum::from_scalar(&low).zip(Datum::from_scalar(&high)));
        Some((id, mode.keep(rows as i64, Some(nulls), bounds, ty)))
    });
    metrics.collect()
}

pub fn of_parquet(footer: &ParquetMetaData, measured: &Measured) -> BTreeMap<i32, Metrics> {
    let columns = footer
        .file_metadata()
        .schema_descr()
        .columns()
        .iter()
        .enumerate();
    let metrics = columns.filter_map(|(position, column)| {
        let info = column.self_type().get_basic_info();
        let id = info.has_id().then(|| info.id())?;
        let (ty, mode) = measured.get(&id)?;
        let chunks: Vec<_> = footer
            .row_groups()
            .iter()
            .map(|it| it.column(position))
            .collect();
        let mut metrics = Metrics::default();
        if column.max_rep_level() == 0 {
            let (values, nulls) = (
                chunks.iter().map(|it| it.num_values()).sum(),
                chunks.iter().map(|it| nulls(it)).sum(),
            );
            metrics = mode.keep(values, nulls, bounds(&chunks, ty), ty);
        }
        metrics.size = Some(chunks.iter().map(|it| it.compressed_size()).sum());
        Some((id, metrics))
    });
    metrics.collect()
}

fn nulls(chunk: &ColumnChunkMetaData) -> Option<i64> {
    chunk.statistics()?.null_count_opt()?.try_into().ok()
}

fn bounds(chunks: &[&ColumnChunkMetaData], ty: &SqlType) -> Option<(Datum, Datum)> {
    let mut all = Vec::new();
    // Readers do not agree on the order of UUIDs.
    for chunk in chunks
        .iter()
        .filter(|it| *ty != SqlType::Uuid && nulls(it) != Some(it.num_values()))
    {
        let statistics = chunk.statistics()?;
        for bytes in [statistics.min_bytes_opt()?, statistics.max_bytes_opt()?] {
            all.push(match (ty, statistics) {
                (SqlType::Decimal { .. }, Statistics::Int32(_) | Statistics::Int64(_)) => {
                    Datum::Plain(Value::Decimal(
                        Datum::decode(bytes, &SqlType::Bigint)?.as_integer()?.into(),
                    ))
                }
                _ => Datum::decode(bytes, ty)?,
            });
        }
    }
    all.iter().min().cloned().zip(all.into_iter().max())
}

fn cut(value: &Datum, ty: &SqlType, length: usize) -> Datum {
    match (value, ty) {
        (Datum::Plain(Value::Text(text)), SqlType::Varchar(_)) => Datum::text(prefix(text, length)),
        (Datum::Bytes(bytes), _) => Datum::Bytes(bytes.iter().copied().take(length).collect()),
        _ => value.clone(),
    }
}

fn rounded_up(value: Datum, ty: &SqlType, length: usize) -> Option<Datum> {
    match cut(&value, ty, length) {
        short if short == value => Some(value),
        Datum::Bytes(mut bytes) => {
            bytes.truncate(bytes.iter().rposition(|it| *it < u8::MAX)? + 1);
            *bytes.last_mut()? += 1;
            Some(Datum::Bytes(bytes))
        }
        Datum::Plain(Value::Text(text)) => after_all_with_prefix(&text).map(Datum::text),
        _ => None,
    }
}
