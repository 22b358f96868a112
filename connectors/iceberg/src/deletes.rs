//! Drops deleted rows as a data file is read, on a worker.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, LazyLock};

use arrow::array::{AsArray, BooleanArray, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use arrow::row::{RowConverter, SortField};
use futures::{StreamExt, TryFutureExt, TryStreamExt, future, stream};
use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use tributary_lake::{DataFile, FileEntry, Piece};
use tributary_spi::{
    BatchStream, Cache, Column, Error, Handle, ReadRequest, Result, Scan, SqlType, Table,
};

use crate::Iceberg;

const CACHE_BYTES: usize = 128 << 20;
const BYTES_PER_KEY: usize = 48;
const CONCURRENT_FILES: usize = 8;

type Positions = HashMap<String, RoaringTreemap>;
type Keys = HashSet<Arc<[u8]>>;
/// A key is laid out as its columns are now.
type KeyFile = (FileEntry, Vec<SqlType>);

static POSITIONS: LazyLock<Cache<FileEntry, Arc<Positions>>> =
    LazyLock::new(|| Cache::new("iceberg_position_deletes", CACHE_BYTES));
static KEYS: LazyLock<Cache<KeyFile, Arc<Keys>>> =
    LazyLock::new(|| Cache::new("iceberg_equality_deletes", CACHE_BYTES));

/// What travels with a data file that has deletes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Deletes {
    /// As position deletes spell it.
    pub path: String,
    /// Keys that the table no longer has. They count as columns after its last.
    pub lost_columns: Vec<Column>,
    pub dropped: DeleteSet,
    /// For the changes between snapshots: rows that these do not delete are left out too.
    pub only: Option<DeleteSet>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub struct DeleteSet {
    pub positions: Vec<DataFile>,
    /// Files, with the columns of the table that theirs stand for.
    pub equalities: Vec<(Vec<usize>, Vec<DataFile>)>,
}

/// A [`DeleteSet`] that was read. It names columns by their position in a batch.
struct Test {
    positions: Option<(usize, RoaringTreemap)>,
    equalities: Vec<(Vec<usize>, RowConverter, Arc<Keys>)>,
}

impl Iceberg {
    pub fn read_piece(&self, request: ReadRequest, piece: Piece) -> BatchStream {
        if piece.file.attachment == Handle::default() {
            return Arc::clone(&self.lake).read_piece(request, piece);
        }
        self.clone()
            .read_with_deletes(request, piece)
            .try_flatten_stream()
            .boxed()
    }

    async fn read_with_deletes(self, request: ReadRequest, piece: Piece) -> Result<BatchStream> {
        let deletes: Deletes = piece.file.attachment.decode()?;
        let mut table = Table::clone(&request.scan.table);
        let position = table.columns.len() - 1;
        table.columns.extend(deletes.lost_columns.iter().cloned());
        // Filters name the scan's columns by position, so more can only go after them.
        let mut wider = Scan {
            table: Arc::new(table),
            limit: None,
            ..Scan::clone(&request.scan)
        };
        let dropped = self
            .test(
                &request,
                &deletes.dropped,
                &deletes.path,
                position,
                &mut wider,
            )
            .await?;
        let only = match &deletes.only {
            Some(set) => Some(
                self.test(&request, set, &deletes.path, position, &mut wider)
                    .await?,
            ),
            None => None,
        };
        let wanted: Vec<_> = (0..request.scan.columns.len()).collect();
        let rows = self.lake.read_piece(
            ReadRequest {
                scan: Arc::new(wider),
                ..request
            },
            piece,
        );
        let kept = rows.map(move |rows| {
            let rows = rows?;
            let mut kept = !&dropped.deleted(&rows)?;
            if let Some(only) = &only {
                kept = &kept & &only.deleted(&rows)?;
            }
            Ok(filter_record_batch(
                &rows.project(&wanted)?,
                &BooleanArray::new(kept, None),
            )?)
        });
        Ok(kept
            .try_filter(|rows: &RecordBatch| future::ready(rows.num_rows() > 0))
            .boxed())
    }

    /// Adds the columns that it needs to the scan.
    async fn test(
        &self,
        request: &ReadRequest,
        set: &DeleteSet,
        path: &str,
        position: usize,
        scan: &mut Scan,
    ) -> Result<Test> {
        let table = Arc::clone(&scan.table);
        let mut place = |column: usize| {
            scan.columns
                .iter()
                .position(|it| *it == column)
                .unwrap_or_else(|| {
                    scan.columns.push(column);
                    scan.columns.len() - 1
                })
        };
        let loads: Vec<_> = set
            .positions
            .iter()
            .map(|file| self.positions(request, file))
            .collect();
        let files: Vec<_> = stream::iter(loads)
            .buffered(CONCURRENT_FILES)
            .try_collect()
            .await?;
        let gone = files
            .iter()
            .filter_map(|it| it.get(path))
            .fold(RoaringTreemap::new(), |all, more| all | more);
        let mut test = Test {
            positions: (!gone.is_empty()).then(|| (place(position), gone)),
            equalities: Vec::new(),
        };
        for (keys, files) in &set.equalities {
            let columns = keys.iter().map(|it| table.columns.get(*it).cloned());
            let columns: Vec<_> = columns
                .collect::<Option<_>>()
                .ok_or_else(|| Error::internal("A key is no column"))?;
            let converter = RowConverter::new(
                columns
                    .iter()
                    .map(|it| SortField::new(it.ty.arrow_type()))
                    .collect(),
            )?;
            let loads: Vec<_> = files
                .iter()
                .map(|file| self.keys(request, file, &columns, &converter))
                .collect();
            let files: Vec<_> = stream::iter(loads)
                .buffered(CONCURRENT_FILES)
                .try_collect()
                .await?;
            let all = match files.as_slice() {
                [only] => Arc::clone(only),
                _ => Arc::new(files.iter().flat_map(|it| it.iter().cloned()).collect()),
            };
            test.equalities
                .push((keys.iter().map(|it| place(*it)).collect(), converter, all));
        }
        Ok(test)
    }

    fn read_delete_file(
        &self,
        request: &ReadRequest,
        file: &DataFile,
        columns: Vec<Column>,
    ) -> BatchStream {
        let all = (0..columns.len()).collect();
        let scan = Scan::new(
            Arc::new(Table {
                columns,
                ..Table::clone(&request.scan.table)
            }),
            all,
        );
        let request = ReadRequest {
            physical_bytes: request.physical_bytes.clone(),
            ..ReadRequest::new(Arc::clone(&request.session), Arc::new(scan))
        };
        Arc::clone(&self.lake).read_piece(request, Piece::whole(file.clone()))
    }

    async fn positions(&self, request: &ReadRequest, file: &DataFile) -> Result<Arc<Positions>> {
        if let Some(positions) = POSITIONS.get(&file.entry) {
            return Ok(positions);
        }
        let columns = vec![
            Column::new("file_path", SqlType::VARCHAR),
            Column::new("pos", SqlType::Bigint),
        ];
        let (mut batches, mut all) = (
            self.read_delete_file(request, file, columns),
            Positions::new(),
        );
        while let Some(rows) = batches.try_next().await? {
            for pair in rows
                .column(0)
                .as_string_view()
                .iter()
                .zip(rows.column(1).as_primitive::<Int64Type>())
            {
                let (Some(path), Some(position @ 0..)) = pair else {
                    return Err(file
                        .entry
                        .bad_data("a position delete lacks its file or its position"));
                };
                match all.get_mut(path) {
                    Some(positions) => drop(positions.insert(position as u64)),
                    None => drop(all.insert(
                        path.to_owned(),
                        RoaringTreemap::from_iter([position as u64]),
                    )),
                }
            }
        }
        let bytes = all
            .iter()
            .map(|(path, it)| path.len() + it.serialized_size() + BYTES_PER_KEY)
            .sum::<usize>();
        let all = Arc::new(all);
        POSITIONS.insert(file.entry.clone(), Arc::clone(&all), bytes + BYTES_PER_KEY);
        Ok(all)
    }

    async fn keys(
        &self,
        request: &ReadRequest,
        file: &DataFile,
        columns: &[Column],
        converter: &RowConverter,
    ) -> Result<Arc<Keys>> {
        let name = (
            file.entry.clone(),
            columns.iter().map(|it| it.ty.clone()).collect(),
        );
        if let Some(keys) = KEYS.get(&name) {
            return Ok(keys);
        }
        let (mut batches, mut all) = (
            self.read_delete_file(request, file, columns.to_vec()),
            Keys::new(),
        );
        while let Some(rows) = batches.try_next().await? {
            all.extend(
                converter
                    .convert_columns(rows.columns())?
                    .iter()
                    .map(|row| Arc::from(row.data())),
            );
        }
        let bytes = all.iter().map(|it| it.len() + BYTES_PER_KEY).sum::<usize>();
        let all = Arc::new(all);
        KEYS.insert(name, Arc::clone(&all), bytes + BYTES_PER_KEY);
        Ok(all)
    }
}

impl Test {
    fn deleted(&self, rows: &RecordBatch) -> Result<BooleanBuffer> {
        let mut deleted = match &self.positions {
            Some((column, gone)) => rows
                .column(*column)
                .as_primitive::<Int64Type>()
                .values()
                .iter()
                .map(|it| gone.contains(*it as u64))
                .collect(),
            None => BooleanBuffer::new_unset(rows.num_rows()),
        };
        for (columns, converter, gone) in &self.equalities {
            let keys = converter.convert_columns(rows.project(columns)?.columns())?;
            deleted = &deleted | &keys.iter().map(|key| gone.contains(key.data())).collect();
        }
        Ok(deleted)
    }
}
