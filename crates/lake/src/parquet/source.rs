//! An open file, in the shape that the Parquet libraries read.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use datafusion::datasource::listing::PartitionedFile;
use datafusion::datasource::physical_plan::ParquetFileReaderFactory;
use datafusion::parquet::arrow::arrow_reader::ArrowReaderOptions;
use datafusion::parquet::arrow::async_reader::{AsyncFileReader, MetadataFetch};
use datafusion::parquet::errors::{ParquetError, Result};
use datafusion::parquet::file::metadata::ParquetMetaData;
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use futures::future::{self, BoxFuture};
use futures::{FutureExt, TryFutureExt};
use tributary_spi::Error;

use crate::storage::OpenFile;

impl MetadataFetch for &OpenFile {
    fn fetch(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.read(range).map_err(pass_on).boxed()
    }
}

#[derive(Debug, Clone)]
pub struct Source {
    pub file: Arc<OpenFile>,
    pub metadata: Arc<ParquetMetaData>,
}

impl AsyncFileReader for Source {
    fn get_bytes(&mut self, range: Range<u64>) -> BoxFuture<'_, Result<Bytes>> {
        self.file.read(range).map_err(pass_on).boxed()
    }

    fn get_byte_ranges(&mut self, ranges: Vec<Range<u64>>) -> BoxFuture<'_, Result<Vec<Bytes>>> {
        async move { self.file.read_ranges(&ranges).await.map_err(pass_on) }.boxed()
    }

    fn get_metadata<'a>(
        &'a mut self,
        _: Option<&'a ArrowReaderOptions>,
    ) -> BoxFuture<'a, Result<Arc<ParquetMetaData>>> {
        future::ok(Arc::clone(&self.metadata)).boxed()
    }
}

impl ParquetFileReaderFactory for Source {
    fn create_reader(
        &self,
        _partition: usize,
        _file: PartitionedFile,
        _metadata_size_hint: Option<usize>,
        _metrics: &ExecutionPlanMetricsSet,
    ) -> datafusion::error::Result<Box<dyn AsyncFileReader + Send>> {
        Ok(Box::new(self.clone()))
    }
}

fn pass_on(error: Error) -> ParquetError {
    ParquetError::General(error.into_envelope())
}
