//! The size of a scan, guessed from footers and file sizes.

use tributary_spi::{ColumnEstimate, Estimate, Scan};

use crate::data_file::spread;
use crate::format::Compression;
use crate::parquet::{Chunk, Footer, decoded_width, row_groups};
use crate::schema::readable;
use crate::{DataFile, Format, Lake};

const MAX_FOOTERS: usize = 32;
const USUAL_COMPRESSION_RATIO: u64 = 4;

impl Lake {
    /// `files` are those that the scan needs. With no readable footer among them, nothing is known.
    pub async fn estimate(
        &self,
        scan: &Scan,
        files: &[&DataFile],
        text_row_bytes: Option<u64>,
    ) -> Estimate {
        match text_row_bytes {
            Some(row_bytes) => estimate_text(scan, files, row_bytes),
            None => self.estimate_parquet(scan, files).await.unwrap_or_default(),
        }
    }

    async fn estimate_parquet(&self, scan: &Scan, files: &[&DataFile]) -> Option<Estimate> {
        let mut reads = Vec::new();
        for &file in spread(files, MAX_FOOTERS) {
            reads.push(async move {
                Ok((
                    file,
                    Footer::for_planning(&self.storage, &file.entry).await?,
                ))
            });
        }
        let sample = readable(reads).await.ok()?;
        let sampled_size: u64 = sample.iter().map(|(file, _)| file.entry.size).sum();
        let size: u64 = files.iter().map(|file| file.entry.size).sum();
        let scaled = |amount: u64| {
            (amount as f64 * (size as f64 / sampled_size.max(1) as f64)).round() as u64
        };

        let groups = sample
            .iter()
            .flat_map(|(file, footer)| row_groups(footer, file, scan));
        let groups: Vec<_> = groups
            .filter(|group| scan.constraint.may_match(&group.known))
            .collect();
        let column = |position: usize| {
            let chunks = || {
                groups
                    .iter()
                    .filter_map(move |group| group.chunks.get(position))
            };
            ColumnEstimate {
                min: chunks()
                    .filter_map(|chunk| chunk.min.as_ref())
                    .min()
                    .cloned(),
                max: chunks()
                    .filter_map(|chunk| chunk.max.as_ref())
                    .max()
                    .cloned(),
                nulls: chunks()
                    .try_fold(0, |sum: u64, chunk| sum.checked_add(chunk.nulls?))
                    .map(scaled),
                distinct: None,
            }
        };
        let bytes = groups
            .iter()
            .flat_map(|group| &group.chunks)
            .map(|chunk: &Chunk| chunk.decoded_bytes);
        Some(Estimate {
            rows: Some(scaled(
                groups
                    .iter()
                    .map(|group| group.rows)
                    .fold(0, u64::saturating_add),
            )),
            bytes: Some(scaled(bytes.fold(0, u64::saturating_add))),
            columns: (0..scan.columns.len()).map(column).collect(),
        })
    }
}

fn estimate_text(scan: &Scan, files: &[&DataFile], row_bytes: u64) -> Estimate {
    let text_bytes = |file: &&DataFile| match file.format {
        Format::Text(_, Compression::None) => file.entry.size,
        _ => file.entry.size.saturating_mul(USUAL_COMPRESSION_RATIO),
    };
    let rows = files
        .iter()
        .map(text_bytes)
        .sum::<u64>()
        .div_ceil(row_bytes.max(1));
    let width: u64 = scan
        .columns
        .iter()
        .filter_map(|column| scan.table.columns.get(*column))
        .map(|column| decoded_width(&column.ty))
        .sum();
    Estimate {
        rows: Some(rows),
        bytes: Some(rows.saturating_mul(width)),
        columns: Vec::new(),
    }
}
