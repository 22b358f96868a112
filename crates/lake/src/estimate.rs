//! The size of a scan, guessed from footers and file sizes.

use std::collections::BTreeSet;

use itertools::Itertools;
use tributary_spi::{ColumnEstimate, Estimate, Scan};

use crate::data_file::spread;
use crate::format::Compression;
use crate::row_groups::{Chunk, RowGroup, decoded_width, row_groups, statistics};
use crate::schema::readable;
use crate::{DataFile, Format, Lake};

const MAX_FOOTERS: usize = 32;
const USUAL_COMPRESSION_RATIO: u64 = 4;

/// About how many bytes the scan's columns take in a row, by their types alone.
pub fn decoded_row_width(scan: &Scan) -> u64 {
    scan.columns
        .iter()
        .filter_map(|column| scan.table.columns.get(*column))
        .map(|column| decoded_width(&column.ty))
        .sum()
}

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
            None => self
                .estimate_from_footers(scan, files)
                .await
                .unwrap_or_default(),
        }
    }

    async fn estimate_from_footers(&self, scan: &Scan, files: &[&DataFile]) -> Option<Estimate> {
        let mut reads = Vec::new();
        for &file in spread(files, MAX_FOOTERS) {
            reads.push(async move {
                let footer = statistics(&self.storage, file).await?;
                let groups = footer.map(|footer| row_groups(&*footer, file, scan));
                Ok(groups.transpose()?.map(|groups| (file, groups)))
            });
        }
        let sample: Vec<_> = readable(reads).await.ok()?.into_iter().flatten().collect();
        let weights = weights(
            files,
            sample.iter().map(|(file, _)| file.entry.size).collect(),
        );
        let groups = sample
            .into_iter()
            .zip(weights)
            .flat_map(|((_, groups), weight)| groups.into_iter().map(move |group| (group, weight)));
        let groups: Vec<_> = groups
            .filter(|(group, _)| scan.constraint.may_match(&group.known))
            .collect();
        let total = |amount: &dyn Fn(&RowGroup) -> Option<u64>| {
            let weighted = groups
                .iter()
                .map(|(group, weight)| Some(amount(group)? as f64 * weight));
            Some(weighted.sum::<Option<f64>>()?.round() as u64)
        };
        let rows = total(&|group| Some(group.rows))?;
        let column = |(position, index): (usize, &usize)| {
            if let Some(constants) = of_constants(files, *index, rows)
                && scan
                    .table
                    .columns
                    .get(*index)
                    .is_some_and(|it| !it.ty.is_float())
            {
                return constants;
            }
            let chunks: Vec<_> = groups
                .iter()
                .filter_map(|(group, _)| group.chunks.get(position))
                .collect();
            let distinct = match draw_on_same_values(&chunks) {
                true => chunks
                    .iter()
                    .try_fold(0, |most, chunk| Some(chunk.distinct?.max(most))),
                false => total(&|group| group.chunks.get(position)?.distinct),
            };
            ColumnEstimate {
                min: chunks
                    .iter()
                    .filter_map(|chunk| chunk.min.as_ref())
                    .min()
                    .cloned(),
                max: chunks
                    .iter()
                    .filter_map(|chunk| chunk.max.as_ref())
                    .max()
                    .cloned(),
                nulls: total(&|group| group.chunks.get(position)?.nulls),
                distinct,
                ..ColumnEstimate::default()
            }
        };
        let bytes = |group: &RowGroup| {
            group
                .chunks
                .iter()
                .try_fold(0_u64, |sum, chunk| sum.checked_add(chunk.decoded_bytes))
        };
        Some(Estimate {
            rows: Some(rows),
            bytes: total(&bytes),
            columns: scan.columns.iter().enumerate().map(column).collect(),
        })
    }
}

/// How many times itself each sampled file stands for. It stands for the files nearest to it in
/// size, since one that is much larger than the rest is often unlike them in other ways too.
fn weights(files: &[&DataFile], sampled_sizes: Vec<u64>) -> Vec<f64> {
    let mut weights = vec![0.0; sampled_sizes.len()];
    let by_size = (0..weights.len())
        .sorted_by_key(|sampled| sampled_sizes[*sampled])
        .collect_vec();
    let alike = by_size.chunk_by(|one, other| sampled_sizes[*one] == sampled_sizes[*other]);
    let alike = alike
        .map(|sampled| (sampled_sizes[sampled[0]], sampled))
        .collect_vec();
    for (index, file) in files.iter().enumerate() {
        let larger = alike.partition_point(|(size, _)| *size < file.entry.size);
        let neighbours = alike.iter().skip(larger.saturating_sub(1)).take(2);
        if let Some((size, sampled)) =
            neighbours.min_by_key(|(size, _)| size.abs_diff(file.entry.size))
        {
            // Of files of one size, each takes its turn.
            weights[sampled[index % sampled.len()]] +=
                file.entry.size as f64 / (*size).max(1) as f64;
        }
    }
    if files.len() == weights.len() {
        weights.fill(1.0);
    }
    weights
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

/// Row groups that mostly share their bounds do. Others may each have values of their own.
fn draw_on_same_values(chunks: &[&Chunk]) -> bool {
    chunks.get(chunks.len() / 2).is_some_and(|middle| {
        let alike = chunks
            .iter()
            .filter(|chunk| chunk.min == middle.min && chunk.max == middle.max);
        alike.count() * 2 > chunks.len()
    })
}

fn estimate_text(scan: &Scan, files: &[&DataFile], row_bytes: u64) -> Estimate {
    let text_bytes = |file: &&DataFile| match file.format {
        Format::Text(_, Compression::None) | Format::Lines(_, Compression::None) => file.entry.size,
        _ => file.entry.size.saturating_mul(USUAL_COMPRESSION_RATIO),
    };
    let rows = files
        .iter()
        .map(text_bytes)
        .sum::<u64>()
        .div_ceil(row_bytes.max(1));
    Estimate {
        rows: Some(rows),
        bytes: Some(rows.saturating_mul(decoded_row_width(scan))),
        columns: Vec::new(),
    }
}
