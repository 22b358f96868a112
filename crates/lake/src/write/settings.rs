//! How new files are to be written.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, FixedSizeBinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, SchemaRef};
use arrow::error::ArrowError;
use serde::{Deserialize, Serialize};
use tributary_config::DataSize;
use tributary_spi::{Error, ErrorCode, PropertyList, Result};
use uuid::Uuid;

use crate::LineFormat;
use crate::conform::{cast, relayout};
use crate::format::Compression;

#[derive(Debug, Clone)]
pub struct FileSettings {
    /// As it is to be stored, with field ids and required fields. Rows come in SQL's layouts.
    pub schema: SchemaRef,
    pub encoding: Encoding,
    pub codec: Codec,
    pub target_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub enum Encoding {
    Parquet {
        /// Columns, each with the share of absent values that its filter may let through.
        bloom_filters: Vec<(String, f64)>,
        row_group_bytes: usize,
    },
    Orc,
    Lines(LineFormat),
}

impl Encoding {
    pub const ROW_GROUP_BYTES: usize = 128 << 20;
    pub const BLOOM_FILTER_ERROR: f64 = 0.01;
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Codec {
    None,
    Snappy,
    Lz4,
    Zstd,
    Gzip,
}

impl Codec {
    /// In any letter case, as Trino, Parquet or ORC calls it.
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.to_uppercase().as_str() {
            "NONE" | "UNCOMPRESSED" => Self::None,
            "SNAPPY" => Self::Snappy,
            "LZ4" => Self::Lz4,
            "ZSTD" => Self::Zstd,
            "GZIP" | "ZLIB" => Self::Gzip,
            _ => {
                return Err(Error::not_supported(format!(
                    "Writing with the compression codec '{name}' is not supported"
                )));
            }
        })
    }

    pub(super) fn of_text(self) -> Compression {
        match self {
            Self::None => Compression::None,
            Self::Snappy => Compression::Snappy,
            Self::Lz4 => Compression::Lz4,
            Self::Zstd => Compression::Zstd,
            Self::Gzip => Compression::Gzip,
        }
    }
}

impl FileSettings {
    /// Refuses what cannot be written, before any row is.
    pub fn check(&self) -> Result<()> {
        let is_beyond_orc = |field: &&Arc<Field>| {
            let layout = field.data_type();
            layout.is_nested()
                || layout.is_decimal()
                || matches!(layout, DataType::Time64(_) | DataType::FixedSizeBinary(_))
        };
        let problem = match (
            &self.encoding,
            self.schema.fields().iter().find(is_beyond_orc),
        ) {
            (Encoding::Orc, Some(field)) => format!(
                "Writing ORC is not supported for column '{}': decimal, time, uuid, array, map and row columns need PARQUET",
                field.name()
            ),
            // Readers disagree on its framing.
            (Encoding::Parquet { .. }, _) if self.codec == Codec::Lz4 => {
                "Writing Parquet with LZ4 is not supported".to_owned()
            }
            (Encoding::Lines(format), _) if format.footer_lines > 0 => {
                "Writing to a table that skips footer lines is not supported".to_owned()
            }
            _ => return Ok(()),
        };
        Err(Error::not_supported(problem))
    }

    /// With its dot.
    pub fn extension(&self) -> String {
        match self.encoding {
            Encoding::Parquet { .. } => ".parquet".to_owned(),
            Encoding::Orc => ".orc".to_owned(),
            Encoding::Lines(_) => self.codec.of_text().extension(),
        }
    }

    /// Columns beyond the schema's are left out.
    pub(super) fn stored_rows(&self, rows: &RecordBatch) -> Result<RecordBatch> {
        let stored = |(field, array): (&Arc<Field>, &ArrayRef)| {
            let name = field.name();
            let violation = |message| Error::new(ErrorCode::ConstraintViolation, message);
            if !field.is_nullable() && array.logical_null_count() > 0 {
                return Err(violation(format!(
                    "NULL value not allowed for NOT NULL column: {name}"
                )));
            }
            relayout(array, field.data_type(), &stored_leaf).map_err(|error| {
                violation(format!("Cannot store a value in column '{name}': {error}"))
            })
        };
        let arrays = self.schema.fields().iter().zip(rows.columns()).map(stored);
        Ok(RecordBatch::try_new(
            Arc::clone(&self.schema),
            arrays.collect::<Result<_>>()?,
        )?)
    }
}

fn stored_leaf(array: &ArrayRef, layout: &DataType) -> Result<ArrayRef, ArrowError> {
    let (Some(uuids), DataType::FixedSizeBinary(size)) = (array.as_string_view_opt(), layout)
    else {
        return cast(array, layout);
    };
    let uuids = uuids
        .iter()
        .map(|text| text.map(Uuid::parse_str).transpose());
    let uuids: Vec<_> = uuids
        .collect::<Result<_, _>>()
        .map_err(|error| ArrowError::CastError(error.to_string()))?;
    Ok(Arc::new(
        FixedSizeBinaryArray::try_from_sparse_iter_with_size(uuids.into_iter(), *size)?,
    ))
}

/// The parameters of the table procedure `optimize`.
pub const OPTIMIZE_PARAMETERS: &[&str] = &["file_size_threshold"];

/// From its arguments, the size below which files are merged.
pub fn merge_threshold(mut arguments: PropertyList) -> Result<u64> {
    let name = OPTIMIZE_PARAMETERS[0];
    let size = arguments.text(name)?.unwrap_or_else(|| "100MB".to_owned());
    let DataSize(bytes) = size.parse().map_err(|problem| {
        arguments.invalid(name, format_args!("cannot be '{size}': {problem}"))
    })?;
    Ok(bytes)
}
