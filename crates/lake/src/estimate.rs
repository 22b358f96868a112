//! The size of a scan, guessed from footers and file sizes.

use std::collections::BTreeSet;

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
        let sampled_rows = groups
            .iter()
            .map(|group| group.rows)
            .fold(0, u64::saturating_add);
        let column = |(position, index): (usize, &usize)| {
            if let Some(constants) = of_constants(files, *index, scaled(sampled_rows)) {
                return constants;
            }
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
                distinct: distinct(chunks().collect(), &scaled),
                ..ColumnEstimate::default()
            }
        };
        let bytes = groups
            .iter()
            .flat_map(|group| &group.chunks)
            .map(|chunk: &Chunk| chunk.decoded_bytes);
        Some(Estimate {
            rows: Some(scaled(sampled_rows)),
            bytes: Some(scaled(bytes.fold(0, u64::saturating_add))),
            columns: scan.columns.iter().enumerate().map(column).collect(),
        })
    }
}

/// A partition key is known for every file, sampled or not.
fn of_constants(files: &[&DataFile], column: usize, rows: u64) -> Option<ColumnEstimate> {
    let (mut values, mut null_bytes, mut bytes) = (BTreeSet::new(), 0, 0);
    for file in files {
        match file.constants.get(&column)? {
            Some(value) => drop(values.insert(value)),
            None => null_bytes += file.entry.size,
        }
        bytes += file.entry.size;
    }
    Some(ColumnEstimate {
        min: values.first().copied().cloned(),
        max: values.last().copied().cloned(),
        nulls: Some((rows as f64 * null_bytes as f64 / bytes.max(1) as f64).round() as u64),
        distinct: Some(values.len() as u64),
        counted: true,
        bytes: None,
    })
}

/// Row groups that mostly share a bound draw on the same few values. Others may each have their own.
fn distinct(chunks: Vec<&Chunk>, scaled: &impl Fn(u64) -> u64) -> Option<u64> {
    let counts: Vec<_> = chunks
        .iter()
        .map(|chunk| chunk.distinct)
        .collect::<Option<_>>()?;
    let middle = chunks.get(chunks.len() / 2)?;
    let alike = chunks
        .iter()
        .filter(|chunk| chunk.min == middle.min && chunk.max == middle.max);
    if alike.count() * 2 > chunks.len() {
        return counts.into_iter().max();
    }
    Some(scaled(counts.into_iter().fold(0, u64::saturating_add)))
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
