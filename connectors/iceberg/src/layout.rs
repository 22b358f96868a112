//! How a table's new data files are made, placed and described.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::Schema as ArrowSchema;
use datafusion::scalar::ScalarValue;
use iceberg::spec::{NullOrder, PartitionField, Schema, SortDirection, SortField, Transform};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_lake::{Codec, Encoding, FileSettings, Location, WrittenFile};
use tributary_spi::{Error, Grouping, Result, SortKey, SqlType, WriteLayout};
use uuid::Uuid;

use crate::config::Config;
use crate::datum::Datum;
use crate::manifest::ContentFile;
use crate::metadata::Metadata;
use crate::metrics::{self, Measured};
use crate::types::path_to;
use crate::{invalid_metadata, properties, transform, types};

/// Keeps the name of a folder within what file systems take.
const MAX_NAME_BYTES: usize = 120;

#[derive(Debug, Serialize, Deserialize)]
pub struct FileLayout {
    schema: Schema,
    spec: i32,
    partition: Vec<PartitionField>,
    order: Vec<SortKey>,
    /// `None` if it is no order that the table knows.
    order_id: Option<i64>,
    has_one_writer: bool,
    folder: String,
    format: String,
    encoding: Encoding,
    codec: Codec,
    target_bytes: u64,
    measured: Measured,
}

/// The columns that put the rows of one partition in that order.
fn sort_keys(table: &Metadata, order: &iceberg::spec::SortOrder) -> Result<Vec<SortKey>> {
    let (columns, partition) = (
        table.current_schema().as_struct().fields(),
        table.default_partition_spec().fields(),
    );
    let mut fields = order.fields.clone();
    fields.retain(|field| {
        !partition
            .iter()
            .any(|it| (it.source_id, it.transform) == (field.source_id, field.transform))
    });
    let key = |(position, field): (usize, &SortField)| {
        let follows_its_source = field.transform == Transform::Identity
            || (field.transform.preserves_order() && position + 1 == fields.len());
        let column = columns
            .iter()
            .position(|it| it.id == field.source_id && follows_its_source);
        let column = column.ok_or_else(|| Error::not_supported("Writing to a table that is sorted by a nested field, by a bucket, or by a transform before another key is not supported"))?;
        Ok(SortKey {
            column,
            descending: field.direction == SortDirection::Descending,
            nulls_first: field.null_order == NullOrder::First,
        })
    };
    fields.iter().enumerate().map(key).collect()
}

/// Where a partition field's values come from.
struct Source {
    /// The column, and then the field within each row on the way down.
    path: Vec<usize>,
    ty: SqlType,
    transform: Transform,
}

impl FileLayout {
    pub fn new(table: &Metadata, config: &Config, has_no_rows: bool) -> Result<Self> {
        if table
            .properties()
            .contains_key("write.location-provider.impl")
        {
            return Err(Error::not_supported(
                "Writing to a table that has a write.location-provider.impl is not supported",
            ));
        }
        let (schema, format) = (
            table.current_schema(),
            if has_no_rows {
                "PARQUET".to_owned()
            } else {
                properties::file_format(table)
            },
        );
        let bloom_filter = |column: &str| {
            let error = table
                .property(&format!("write.parquet.bloom-filter-fpp.column.{column}"))?
                .filter(|it| *it > 0.0 && *it < 1.0);
            Ok((
                column.to_owned(),
                error.unwrap_or(Encoding::BLOOM_FILTER_ERROR),
            ))
        };
        let encoding = match format.as_str() {
            "PARQUET" => Encoding::Parquet {
                bloom_filters: properties::bloom_columns(table)
                    .into_iter()
                    .map(bloom_filter)
                    .collect::<Result<_>>()?,
                row_group_bytes: table
                    .property("write.parquet.row-group-size-bytes")?
                    .unwrap_or(Encoding::ROW_GROUP_BYTES),
            },
            "ORC" => Encoding::Orc,
            other => {
                return Err(Error::not_supported(format!(
                    "Writing Iceberg files in the format {other} is not supported"
                )));
            }
        };
        let codec = table.property::<String>(&format!(
            "write.{}.compression-codec",
            format.to_lowercase()
        ))?;
        Ok(Self {
            schema: Schema::clone(schema),
            spec: table.default_partition_spec_id(),
            partition: table
                .default_partition_spec()
                .fields()
                .iter()
                .filter(|_| !has_no_rows)
                .cloned()
                .collect(),
            order: if has_no_rows {
                Vec::new()
            } else {
                sort_keys(table, table.default_sort_order())?
            },
            order_id: Some(table.default_sort_order_id()),
            has_one_writer: false,
            folder: table.folder("data"),
            codec: codec.map_or(Ok(config.codec), |it| Codec::named(&it))?,
            target_bytes: table
                .property("write.target-file-size-bytes")?
                .unwrap_or(config.target_file_bytes),
            measured: metrics::measured(table)?,
            format,
            encoding,
        })
    }

    pub fn follow(&mut self, table: &Metadata, rewrite: &crate::upkeep::Rewrite) -> Result<()> {
        if !rewrite.order.is_empty() {
            let order = crate::partitioning::parse_order(&rewrite.order, table.current_schema())?;
            (self.order, self.order_id) = (sort_keys(table, &order)?, None);
        }
        if rewrite.is_zstd {
            self.codec = Codec::Zstd;
        }
        self.has_one_writer = rewrite.has_one_writer && self.partition.is_empty();
        Ok(())
    }

    /// What the engine deals rows to writers by.
    pub fn dealing(&self) -> Result<Grouping> {
        match self.has_one_writer {
            true => Ok(Box::new(|rows| {
                Ok(vec![
                    ScalarValue::from(0).to_array_of_size(rows.num_rows())?,
                ])
            })),
            false => self.grouping(),
        }
    }

    pub fn partition_types(&self) -> Result<Vec<SqlType>> {
        Ok(self
            .sources()?
            .iter()
            .map(|it| transform::result_type(it.transform, &it.ty))
            .collect())
    }

    /// For a new file of that partition.
    pub fn place(
        &self,
        group: &[ScalarValue],
        types: &[SqlType],
        extension: &str,
    ) -> Result<Location> {
        let values: Vec<_> = group.iter().map(Datum::from_scalar).collect();
        let path = format!(
            "{}{}{extension}",
            partition_path(&self.partition, &values, types),
            Uuid::new_v4()
        );
        Location::in_metadata(&self.folder)?.join(&path)
    }

    pub fn describe(&self, file: WrittenFile) -> Result<ContentFile> {
        let (groups, ids) = (
            file.parquet.iter().flat_map(|it| it.row_groups()),
            self.schema.as_struct().fields().iter().map(|it| it.id),
        );
        Ok(ContentFile {
            // As the table spells its folder, since other engines tell `s3a` from `s3`.
            path: format!(
                "{}/{}",
                self.folder,
                file.location.below(&Location::in_metadata(&self.folder)?)
            ),
            format: self.format.clone(),
            spec: self.spec,
            partition: file.group.iter().map(Datum::from_scalar).collect(),
            rows: file.rows,
            size: file.size,
            metrics: match &file.parquet {
                Some(footer) => metrics::of_parquet(footer, &self.measured),
                None => metrics::of_summaries(file.summaries, file.rows, ids, &self.measured),
            },
            split_offsets: groups
                .filter_map(|it| Some(it.columns().first()?.byte_range().0 as i64))
                .collect(),
            sort_order: self.order_id,
            ..ContentFile::default()
        })
    }

    /// Asked only of a write that has rows, so this is where those are refused.
    pub fn for_engine(&self) -> Result<WriteLayout> {
        self.settings()?.check()?;
        Ok(WriteLayout {
            grouped: self.has_one_writer
                || self
                    .partition
                    .iter()
                    .any(|it| it.transform != Transform::Void),
            order: self.order.clone(),
        })
    }

    pub fn settings(&self) -> Result<FileSettings> {
        let fields: Vec<_> = self
            .schema
            .as_struct()
            .fields()
            .iter()
            .map(|it| types::stored_field(it))
            .try_collect()?;
        Ok(FileSettings {
            schema: Arc::new(ArrowSchema::new(fields)),
            encoding: self.encoding.clone(),
            codec: self.codec,
            target_bytes: self.target_bytes,
        })
    }

    fn sources(&self) -> Result<Vec<Source>> {
        let source = |field: &PartitionField| {
            let found = path_to(self.schema.as_struct().fields(), field.source_id)
                .zip(self.schema.field_by_id(field.source_id));
            let (path, ty) = match found {
                Some((path, source)) => (path, types::sql_type(source)?),
                None if field.transform == Transform::Void => (vec![0], SqlType::Integer),
                None => {
                    return Err(invalid_metadata(format_args!(
                        "The partition field '{}' has no source",
                        field.name
                    )));
                }
            };
            Ok(Source {
                path,
                ty,
                transform: field.transform,
            })
        };
        self.partition.iter().map(source).collect()
    }

    pub fn grouping(&self) -> Result<Grouping> {
        let sources = self.sources()?;
        Ok(Box::new(move |rows: &RecordBatch| {
            sources
                .iter()
                .map(|it| transform::apply(it.transform, &it.values(rows)?, &it.ty))
                .collect()
        }))
    }
}

impl Source {
    fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let mut values = Arc::clone(rows.column(self.path[0]));
        for field in &self.path[1..] {
            values = nullif(
                values.as_struct().column(*field),
                &is_null(&values as &dyn Array)?,
            )?;
        }
        Ok(values)
    }
}

/// The folders of a partition, each with a slash after it. They are for people: nothing reads them.
pub fn partition_path(
    fields: &[PartitionField],
    values: &[Option<Datum>],
    types: &[SqlType],
) -> String {
    let folders = fields
        .iter()
        .zip(values)
        .zip(types)
        .map(|((field, value), ty)| {
            let value = value.as_ref().map_or("null".to_owned(), |it| {
                transform::spelled(field.transform, it, ty)
            });
            format!("{}={}/", escaped(&field.name), escaped(&value))
        });
    folders.collect()
}

pub fn escaped(name: &str) -> String {
    let mut name: String = url::form_urlencoded::byte_serialize(name.as_bytes()).collect();
    if name.len() > MAX_NAME_BYTES {
        let split_escape = name[MAX_NAME_BYTES - 2..MAX_NAME_BYTES].find('%');
        name.truncate(split_escape.map_or(MAX_NAME_BYTES, |at| MAX_NAME_BYTES - 2 + at));
    }
    name
}
