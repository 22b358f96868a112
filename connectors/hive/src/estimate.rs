//! The size of a scan, guessed from some of its partitions.

use std::collections::BTreeSet;

use tributary_lake::{Format, decoded_width, spread};
use tributary_spi::{ColumnEstimate, Estimate, Result, Scan, Session};

use crate::Hive;
use crate::format::data_columns;
use crate::partitions::Named;
use crate::table::{Content, TableHandle};

const PARTITIONS_SAMPLED: usize = 32;

impl Hive {
    pub async fn guess(&self, session: &Session, scan: &Scan) -> Result<Estimate> {
        let TableHandle { record, content } = TableHandle::of(&scan.table)?;
        let (named, listing) = match content {
            Content::Partitions => return Ok(Estimate::default()),
            Content::Files(listing) => (Vec::new(), listing),
            Content::Rows
                if let Some((named, listing)) =
                    self.cached_listing(session, &record, scan).await =>
            {
                (
                    named,
                    spread(&listing, PARTITIONS_SAMPLED)
                        .into_iter()
                        .cloned()
                        .collect(),
                )
            }
            Content::Rows => {
                let named = self.needed_partitions(&record, scan).await?;
                let sample: Vec<_> = spread(&named, PARTITIONS_SAMPLED)
                    .into_iter()
                    .map(|(name, _)| name.clone())
                    .collect();
                // A failure belongs to the scan, which a join may yet spare that partition.
                let Ok(listing) = self.list(&record, &sample).await else {
                    return Ok(Estimate::default());
                };
                (named, listing)
            }
        };
        let factor = (named.len() as f64 / listing.len().max(1) as f64).max(1.0);
        let Ok(files) = self.data_files(&record, listing, scan, &scan.constraint, session) else {
            return Ok(Estimate::default());
        };
        let (text, columnar): (Vec<_>, Vec<_>) = files
            .iter()
            .partition(|file| matches!(file.format, Format::Lines(..)));
        let row_bytes = data_columns(&record.storage, self.config.timestamp_digits)
            .iter()
            .map(|it| decoded_width(&it.ty))
            .sum();
        let of_text = self.lake.estimate(scan, &text, Some(row_bytes)).await;
        let mut estimate = self.lake.estimate(scan, &columnar, None).await;

        let scaled = |amount: u64| (amount as f64 * factor).round() as u64;
        let total =
            |one: Option<u64>, other: Option<u64>| Some(scaled(one?.saturating_add(other?)));
        (estimate.rows, estimate.bytes) = (
            total(estimate.rows, of_text.rows),
            total(estimate.bytes, of_text.bytes),
        );
        if !text.is_empty() {
            estimate.columns.clear();
        }
        estimate
            .columns
            .resize(scan.columns.len(), ColumnEstimate::default());
        for (column, known) in scan.columns.iter().zip(&mut estimate.columns) {
            known.nulls = known.nulls.map(scaled);
            let key = column
                .checked_sub(record.storage.columns.len())
                .filter(|key| *key < record.partition_keys.len());
            if let Some(key) =
                key.filter(|_| !named.is_empty() && !scan.table.columns[*column].ty.is_float())
            {
                *known = of_key(&named, key, estimate.rows);
            }
        }
        Ok(estimate)
    }
}

fn of_key(partitions: &[Named], key: usize, rows: Option<u64>) -> ColumnEstimate {
    let values = || {
        partitions
            .iter()
            .filter_map(|(_, values)| values.get(key)?.as_ref())
    };
    let null_share = 1.0 - values().count() as f64 / partitions.len() as f64;
    let distinct: BTreeSet<_> = values().collect();
    ColumnEstimate {
        min: distinct.first().copied().cloned(),
        max: distinct.last().copied().cloned(),
        nulls: rows.map(|rows| (rows as f64 * null_share).round() as u64),
        distinct: Some(distinct.len() as u64),
        counted: true,
        bytes: None,
    }
}
