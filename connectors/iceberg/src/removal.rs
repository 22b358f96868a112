//! The rows that `DELETE`, `UPDATE` and `MERGE` remove, and the position delete files that say so.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Int64Array, RecordBatch, StringViewArray};
use arrow::datatypes::{Int64Type, Schema};
use base64::prelude::{BASE64_STANDARD, Engine};
use futures::TryStreamExt;
use iceberg::spec::{NestedField, PrimitiveType, Type};
use itertools::Itertools;
use roaring::RoaringTreemap;
use tributary_lake::{Codec, Encoding, FileSettings, FileWriter, Location};
use tributary_spi::{Error, ErrorCode, Result, Session};
use uuid::Uuid;

use crate::layout::partition_path;
use crate::manifest::{Content, ContentFile, Metrics, PATH_FIELD, POSITION_FIELD};
use crate::metadata::Metadata;
use crate::plan::Task;
use crate::table::OpenTable;
use crate::write::Fragment;
use crate::{Iceberg, types};

const ROWS_PER_BATCH: usize = 8192;

/// The positions, by data file.
#[derive(Debug, Default)]
pub struct Removals(pub BTreeMap<String, RoaringTreemap>);

fn removed_twice() -> Error {
    Error::new(
        ErrorCode::MergeTargetRowMultipleMatches,
        "One MERGE target table row matched more than one source row",
    )
}

impl Removals {
    pub fn add_rows(&mut self, paths: &ArrayRef, positions: &ArrayRef) -> Result<()> {
        let rows = paths
            .as_string_view()
            .iter()
            .zip(positions.as_primitive::<Int64Type>());
        for (path, rows) in &rows
            .filter_map(|(path, position)| path.zip(position))
            .chunk_by(|(path, _)| *path)
        {
            let removed = self.0.entry(path.to_owned()).or_default();
            if !rows
                .into_iter()
                .all(|(_, position)| removed.insert(position as u64))
            {
                return Err(removed_twice());
            }
        }
        Ok(())
    }

    pub fn into_fragments(self) -> Result<Vec<Fragment>> {
        let fragment = |(path, mut positions): (String, RoaringTreemap)| {
            let mut bytes = Vec::new();
            positions.optimize();
            positions
                .serialize_into(&mut bytes)
                .map_err(Error::internal)?;
            Ok(Fragment::Removed(path, BASE64_STANDARD.encode(bytes)))
        };
        self.0.into_iter().map(fragment).collect()
    }

    pub fn add_fragment(&mut self, path: String, bitmap: &str) -> Result<()> {
        let bytes = BASE64_STANDARD.decode(bitmap).map_err(Error::internal)?;
        let (more, removed) = (
            RoaringTreemap::deserialize_from(bytes.as_slice()).map_err(Error::internal)?,
            self.0.entry(path).or_default(),
        );
        if !removed.is_disjoint(&more) {
            return Err(removed_twice());
        }
        *removed |= more;
        Ok(())
    }
}

impl Iceberg {
    pub async fn live_positions(
        &self,
        session: &Session,
        table: &OpenTable,
        task: &Task,
    ) -> Result<RoaringTreemap> {
        let (mut live, position) = (
            RoaringTreemap::new(),
            table.schema.as_struct().fields().len() + 1,
        );
        if task.deletes.is_empty() {
            live.insert_range(0..task.data.file.rows);
            return Ok(live);
        }
        let mut batches = self.read_task(session, table, task, vec![position])?;
        while let Some(rows) = batches.try_next().await? {
            live.extend(
                rows.column(0)
                    .as_primitive::<Int64Type>()
                    .values()
                    .iter()
                    .map(|it| *it as u64),
            );
        }
        Ok(live)
    }

    /// One for each data file, so that a reader opens only those that concern it.
    pub async fn write_position_deletes(
        &self,
        table: &Metadata,
        data: &ContentFile,
        positions: &RoaringTreemap,
    ) -> Result<ContentFile> {
        let field = |id, name, ty| {
            types::stored_field(&NestedField::required(id, name, Type::Primitive(ty)))
        };
        let schema = Arc::new(Schema::new(vec![
            field(PATH_FIELD, "file_path", PrimitiveType::String)?,
            field(POSITION_FIELD, "pos", PrimitiveType::Long)?,
        ]));
        let encoding = Encoding::Parquet {
            bloom_filters: Vec::new(),
            row_group_bytes: Encoding::ROW_GROUP_BYTES,
        };
        let settings = FileSettings {
            schema: Arc::clone(&schema),
            encoding,
            codec: Codec::Zstd,
            target_bytes: u64::MAX,
        };
        let partition = partition_path(
            table.spec(data.spec)?.fields(),
            &data.partition,
            &table.partition_types(data.spec)?,
        );
        let path = format!(
            "{}/{partition}{}-deletes.parquet",
            table.folder("data"),
            Uuid::new_v4()
        );
        let (mut writer, mut left) = (
            FileWriter::new(Arc::clone(&self.lake), settings),
            positions.iter().peekable(),
        );
        while left.peek().is_some() {
            let some = Int64Array::from_iter_values(Vec::from_iter(
                left.by_ref().take(ROWS_PER_BATCH).map(|it| it as i64),
            ));
            let paths =
                StringViewArray::from_iter_values(std::iter::repeat_n(&data.path, some.len()));
            let rows =
                RecordBatch::try_new(Arc::clone(&schema), vec![Arc::new(paths), Arc::new(some)])?;
            writer
                .write(&rows, &[], &|_| Location::in_metadata(&path))
                .await?;
        }
        let bound = || Some(data.path.clone().into_bytes());
        Ok(ContentFile {
            content: Content::PositionDeletes,
            size: writer.finish().await?.iter().map(|it| it.size).sum(),
            path,
            format: "PARQUET".to_owned(),
            spec: data.spec,
            partition: data.partition.clone(),
            rows: positions.len(),
            metrics: [(
                PATH_FIELD,
                Metrics {
                    lower: bound(),
                    upper: bound(),
                    ..Metrics::default()
                },
            )]
            .into(),
            referenced_file: Some(data.path.clone()),
            ..ContentFile::default()
        })
    }
}
