//! Writes rows into files of about a given size, one file at a time.

mod encoder;
mod settings;
mod summary;

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::partition;
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode, Result};

pub use settings::{Codec, Encoding, FileSettings, OPTIMIZE_PARAMETERS, merge_threshold};

pub use summary::ColumnSummary;

use self::encoder::Encoder;
use crate::storage::Upload;
use crate::{Lake, Location};

#[derive(Debug)]
pub struct WrittenFile {
    pub location: Location,
    pub size: u64,
    pub rows: u64,
    /// What its rows have in common, as [`FileWriter::write`] was told.
    pub group: Vec<ScalarValue>,
    pub parquet: Option<ParquetMetaData>,
    /// One for each column of an ORC file.
    pub summaries: Vec<ColumnSummary>,
}

/// Dropped before it is finished, it has its files deleted.
pub struct FileWriter {
    lake: Arc<Lake>,
    settings: FileSettings,
    open: Option<(Encoder, Upload)>,
    /// The last is the open one, if any is.
    files: Vec<WrittenFile>,
}

impl FileWriter {
    pub fn new(lake: Arc<Lake>, settings: FileSettings) -> Self {
        Self {
            lake,
            settings,
            open: None,
            files: Vec::new(),
        }
    }

    /// Starts a new file whenever the values in `groups` change from one row to the next, where
    /// `place` says for those values.
    pub async fn write(
        &mut self,
        rows: &RecordBatch,
        groups: &[ArrayRef],
        place: &(dyn Fn(&[ScalarValue]) -> Result<Location> + Sync),
    ) -> Result<()> {
        let rows = self.settings.stored_rows(rows)?;
        let runs = match groups {
            [] => Vec::from_iter(Some(0..rows.num_rows())),
            _ => partition(groups)?.ranges(),
        };
        for run in runs.into_iter().filter(|run| !run.is_empty()) {
            let group = groups
                .iter()
                .map(|values| ScalarValue::try_from_array(values, run.start));
            let group = group.collect::<Result<Vec<_>, _>>()?;
            if self.files.last().is_some_and(|file| file.group != group) {
                self.close_file().await?;
            }
            if self.open.is_none() {
                let location = place(&group)?;
                let upload = self.lake.storage.create(&location).await?;
                self.files.push(WrittenFile {
                    location,
                    size: 0,
                    rows: 0,
                    group,
                    parquet: None,
                    summaries: Vec::new(),
                });
                self.open = Some((Encoder::new(&self.settings)?, upload));
            }
            self.append(&rows.slice(run.start, run.len())).await?;
        }
        Ok(())
    }

    async fn append(&mut self, rows: &RecordBatch) -> Result<()> {
        let (Some((encoder, upload)), Some(file)) = (&mut self.open, self.files.last_mut()) else {
            return Err(Error::internal("No file is open"));
        };
        let bytes = encoder.write(rows)?;
        if matches!(self.settings.encoding, Encoding::Orc) {
            if file.rows == 0 {
                file.summaries = rows
                    .columns()
                    .iter()
                    .map(ColumnSummary::new)
                    .collect::<Result<_>>()?;
            }
            file.summaries
                .iter_mut()
                .zip(rows.columns())
                .try_for_each(|(summary, values)| summary.add(values))?;
        }
        file.rows += rows.num_rows() as u64;
        file.size += bytes.len() as u64;
        upload.write(bytes).await?;
        if file.size + encoder.pending_bytes() >= self.settings.target_bytes {
            self.close_file().await?;
        }
        Ok(())
    }

    async fn close_file(&mut self) -> Result<()> {
        if let (Some((encoder, mut upload)), Some(file)) = (self.open.take(), self.files.last_mut())
        {
            let (bytes, parquet) = encoder.finish()?;
            (file.size, file.parquet) = (file.size + bytes.len() as u64, parquet);
            upload.write(bytes).await?;
            upload.finish().await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<WrittenFile>> {
        self.close_file().await?;
        Ok(std::mem::take(&mut self.files))
    }
}

impl Drop for FileWriter {
    fn drop(&mut self) {
        let files: Vec<_> = self.files.drain(..).map(|file| file.location).collect();
        if !files.is_empty()
            && let Ok(runtime) = tokio::runtime::Handle::try_current()
        {
            let lake = Arc::clone(&self.lake);
            runtime.spawn(async move { lake.storage.discard(&files).await });
        }
    }
}

fn cannot_encode(problem: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorCode::HiveWriterDataError,
        format!("Cannot encode rows: {problem}"),
    )
}
