//! The columns of a table that nothing but its files describes.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use tributary_spi::{Column, ErrorCode, Result, SqlType};

use crate::conform::widen;
use crate::data_file::spread;
use crate::parquet::Footer;
use crate::storage::CONCURRENT_REQUESTS;
use crate::text::{self, Sample};
use crate::{DataFile, Format, Lake};

#[derive(Debug, Clone, Default)]
pub struct InferredSchema {
    pub columns: Vec<Column>,
    /// The mean length of a row, for text files, which have no footer to count their rows.
    pub text_row_bytes: Option<u64>,
}

impl Lake {
    /// The columns found in a sample of the files, which are all of one [`Format::family`].
    pub async fn infer_schema(&self, files: &[DataFile]) -> Result<InferredSchema> {
        let (mut footers, mut samples) = (Vec::new(), Vec::new());
        for file in spread(files, self.options.sample_files) {
            match file.format {
                Format::Parquet => footers.push(Footer::for_planning(&self.storage, &file.entry)),
                Format::Text(syntax, compression) => {
                    samples.push(text::sample(self, &file.entry, syntax, compression))
                }
                Format::Orc | Format::Lines(..) => {
                    return Err(file.entry.error(
                        ErrorCode::HiveUnsupportedFormat,
                        "only a metastore can tell its columns",
                    ));
                }
            }
        }
        if footers.is_empty() {
            let sample = readable(samples)
                .await?
                .into_iter()
                .fold(Sample::default(), Sample::merge);
            return Ok(sample.into_schema(self.options.all_varchar));
        }
        let mut columns: Vec<Column> = Vec::new();
        let mut positions = HashMap::new();
        for footer in readable(footers).await? {
            for stored in footer.schema.columns() {
                // A column that is unsupported, or on whose type files disagree, fails only the
                // queries that read it.
                let ty = stored.ty.clone().unwrap_or(SqlType::Unknown);
                let position = *positions
                    .entry(stored.name.clone())
                    .or_insert(columns.len());
                match columns.get_mut(position) {
                    Some(column) => {
                        column.ty = widen(&column.ty, &ty).unwrap_or_else(|| column.ty.clone())
                    }
                    None => columns.push(Column::new(&stored.name, ty)),
                }
            }
        }
        Ok(InferredSchema {
            columns,
            text_row_bytes: None,
        })
    }
}

/// Leaves out damaged files, unless all are: they should fail only the queries that read them.
pub(crate) async fn readable<T>(reads: Vec<impl Future<Output = Result<T>>>) -> Result<Vec<T>> {
    let mut results = stream::iter(reads).buffered(CONCURRENT_REQUESTS);
    let (mut read, mut damage) = (Vec::new(), None);
    while let Some(result) = results.next().await {
        match result {
            Ok(value) => read.push(value),
            Err(error) if error.code == ErrorCode::HiveBadData => damage = damage.or(Some(error)),
            Err(error) => return Err(error),
        }
    }
    match damage {
        Some(error) if read.is_empty() => Err(error),
        _ => Ok(read),
    }
}
