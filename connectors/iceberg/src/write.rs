//! The beginning of a write, and the part that workers do.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, is_null, nullif};
use arrow::datatypes::Schema as ArrowSchema;
use bytes::Bytes;
use datafusion::scalar::ScalarValue;
use futures::TryStreamExt;
use iceberg::spec::{
    NestedFieldRef, NullOrder, PartitionField, Schema, SortDirection, SortField, TableMetadata,
    Transform, Type,
};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_lake::{Codec, Encoding, FileSettings, FileWriter, Location, WrittenFile};
use tributary_spi::{
    BatchStream, ChangeKind, Error, Grouping, Result, SortKey, SqlType, TableName, WriteLayout,
    WriteTarget,
};
use uuid::Uuid;

use crate::datum::Datum;
use crate::manifest::ContentFile;
use crate::metadata::Metadata;
use crate::metrics::{self, Measured};
use crate::removal::Removals;
use crate::table::TableHandle;
use crate::{Iceberg, invalid_metadata, properties, transform, types};

/// Keeps the name of a folder within what file systems take.
const MAX_NAME_BYTES: usize = 120;

#[derive(Debug, Serialize, Deserialize)]
pub enum Write {
    Rows(Box<Target>, Box<FileLayout>),
    /// With the field id and the type of each measured column.
    Statistics(TableHandle, Vec<(i32, SqlType)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Target {
    Create(TableName, Box<TableMetadata>),
    Append(TableHandle),
    Change(TableHandle, ChangeKind),
    Rewrite(TableHandle),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fragment {
    File(ContentFile),
    /// A data file and, as a bitmap in base 64, the positions of the rows to remove from it.
    Removed(String, String),
    /// A field id and its theta sketch in base 64.
    Sketch(i32, String),
}

impl Fragment {
    pub fn encode(&self) -> Result<Bytes> {
        Ok(serde_json::to_vec(self).map_err(Error::internal)?.into())
    }

    pub fn decode_all(fragments: &[Bytes]) -> Result<Vec<Self>> {
        fragments
            .iter()
            .map(|it| serde_json::from_slice(it).map_err(Error::internal))
            .collect()
    }
}

/// How a table's new data files are made.
#[derive(Debug, Serialize, Deserialize)]
pub struct FileLayout {
    schema: Schema,
    spec: i32,
    partition: Vec<PartitionField>,
    order: Vec<SortKey>,
    order_id: i64,
    folder: String,
    format: String,
    encoding: Encoding,
    codec: Codec,
    target_bytes: u64,
    measured: Measured,
}

impl Iceberg {
    pub async fn start_write(&self, target: WriteTarget) -> Result<Write> {
        self.config.allow_changes()?;
        let target = match target {
            WriteTarget::NewTable {
                name,
                columns,
                comment,
                properties,
            } => {
                let draft = self.draft(&name, &columns, comment, properties)?;
                let name = TableName {
                    schema: self.schema_named(&name.schema).await?,
                    ..name
                };
                let staged = self.catalog.stage(&name, draft).await?;
                Target::Create(name, Box::new(TableMetadata::clone(&staged)))
            }
            WriteTarget::Existing(table) => Target::Append(TableHandle::changeable(&table)?),
            WriteTarget::Change(table, kind) => {
                Target::Change(TableHandle::changeable(&table)?, kind)
            }
            WriteTarget::Rewrite(table) => Target::Rewrite(TableHandle::changeable(&table)?),
            WriteTarget::Statistics(table, columns) => {
                let open = self.open(TableHandle::changeable(&table)?).await?;
                let measured = columns.iter().filter_map(|it| {
                    Some((
                        open.schema.as_struct().fields().get(*it)?.id,
                        table.columns.get(*it)?.ty.clone(),
                    ))
                });
                return Ok(Write::Statistics(open.handle.clone(), measured.collect()));
            }
            other @ WriteTarget::Overwrite(_) => {
                return Err(tributary_spi::refuse(other.ability()));
            }
        };
        let layout = self.file_layout(
            &self.table_before(&target).await?.metadata,
            matches!(target, Target::Change(_, ChangeKind::Delete)),
        )?;
        Ok(Write::Rows(Box::new(target), Box::new(layout)))
    }

    fn file_layout(&self, table: &Metadata, has_no_rows: bool) -> Result<FileLayout> {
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
        Ok(FileLayout {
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
                sort_keys(table)?
            },
            order_id: table.default_sort_order_id(),
            folder: table.folder("data"),
            codec: codec.map_or(Ok(self.config.codec), |it| Codec::named(&it))?,
            target_bytes: table
                .property("write.target-file-size-bytes")?
                .unwrap_or(self.config.target_file_bytes),
            measured: metrics::measured(table)?,
            format,
            encoding,
        })
    }

    pub async fn write_files(
        &self,
        target: &Target,
        layout: &FileLayout,
        mut rows: BatchStream,
    ) -> Result<Vec<Fragment>> {
        let (settings, groups_of, folder) = (
            layout.settings()?,
            layout.grouping()?,
            Location::in_metadata(&layout.folder)?,
        );
        let (extension, stored_columns) = (settings.extension(), settings.schema.fields().len());
        let types: Vec<_> = layout
            .sources()?
            .iter()
            .map(|it| transform::result_type(it.transform, &it.ty))
            .collect();
        let place = |group: &[ScalarValue]| {
            let values: Vec<_> = group.iter().map(Datum::from_scalar).collect();
            folder.join(&format!(
                "{}{}{extension}",
                partition_path(&layout.partition, &values, &types),
                Uuid::new_v4()
            ))
        };
        let (mut writer, mut removals) = (
            FileWriter::new(Arc::clone(&self.lake), settings),
            Removals::default(),
        );
        while let Some(mut batch) = rows.try_next().await? {
            if let (Target::Change(..), Some([is_added, paths, positions])) =
                (target, batch.columns().get(stored_columns..))
            {
                removals.add_rows(paths, positions)?;
                batch = filter_record_batch(&batch, is_added.as_boolean())?;
            }
            writer.write(&batch, &groups_of(&batch)?, &place).await?;
        }
        let describe = |file: WrittenFile| {
            let groups = file.parquet.iter().flat_map(|it| it.row_groups());
            Fragment::File(ContentFile {
                path: format!("{}/{}", layout.folder, file.location.below(&folder)),
                format: layout.format.clone(),
                spec: layout.spec,
                partition: file.group.iter().map(Datum::from_scalar).collect(),
                rows: file.rows,
                size: file.size,
                metrics: match &file.parquet {
                    Some(footer) => metrics::of_parquet(footer, &layout.measured),
                    None => metrics::of_summaries(
                        file.summaries,
                        file.rows,
                        layout.schema.as_struct().fields().iter().map(|it| it.id),
                        &layout.measured,
                    ),
                },
                split_offsets: groups
                    .filter_map(|it| Some(it.columns().first()?.byte_range().0 as i64))
                    .collect(),
                sort_order: Some(layout.order_id),
                ..ContentFile::default()
            })
        };
        let removed = removals.into_fragments()?;
        Ok(writer
            .finish()
            .await?
            .into_iter()
            .map(describe)
            .chain(removed)
            .collect())
    }
}

/// The columns that put the rows of one partition in the table's order.
fn sort_keys(table: &Metadata) -> Result<Vec<SortKey>> {
    let (columns, partition) = (
        table.current_schema().as_struct().fields(),
        table.default_partition_spec().fields(),
    );
    let mut fields = table.default_sort_order().fields.clone();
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
    /// Asked only of a write that has rows, so this is where those are refused.
    pub fn for_engine(&self) -> Result<WriteLayout> {
        self.settings()?.check()?;
        Ok(WriteLayout {
            grouped: self
                .partition
                .iter()
                .any(|it| it.transform != Transform::Void),
            order: self.order.clone(),
        })
    }

    fn settings(&self) -> Result<FileSettings> {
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

fn path_to(fields: &[NestedFieldRef], id: i32) -> Option<Vec<usize>> {
    fields
        .iter()
        .enumerate()
        .find_map(|(position, field)| match &*field.field_type {
            _ if field.id == id => Some(vec![position]),
            Type::Struct(row) => Some([vec![position], path_to(row.fields(), id)?].concat()),
            _ => None,
        })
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
