//! The stored counts of one table, and what they say of a scan of it as it is now.
//!
//! These fields are a stored format, which `docs/statistics.md` describes.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tributary_spi::{ColumnEstimate, Estimate, Scan, TableName, Value, Version};
use tributary_state::{Record, key_of_table};

/// Where fewer values than this share a distinct one, new rows are taken to bring new ones.
const MAX_REPEATS_OF_A_KEY: u64 = 10;

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct TableStatistics {
    pub catalog: String,
    pub table: TableName,
    pub version: Option<Version>,
    pub rows: u64,
    /// What the connector took the number of rows for at that time.
    pub guessed_rows: Option<u64>,
    pub columns: BTreeMap<String, ColumnStatistics>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct ColumnStatistics {
    /// As SQL spells it.
    #[serde(rename = "type")]
    pub ty: String,
    pub nulls: u64,
    pub distinct: Option<u64>,
    pub min: Option<Value>,
    pub max: Option<Value>,
    pub bytes: Option<u64>,
}

impl Record for TableStatistics {
    const KIND: &'static str = "table-statistics";

    fn key(&self) -> String {
        key_of_table(&self.catalog, &self.table)
    }
}

impl TableStatistics {
    pub(super) fn complete_from(&mut self, earlier: Self) {
        if earlier.version == self.version && earlier.rows == self.rows {
            for (name, column) in earlier.columns {
                self.columns.entry(name).or_insert(column);
            }
        }
    }

    pub(super) fn refine(&self, scan: &Scan, estimate: &mut Estimate) {
        let guessed = estimate.rows;
        let is_same_guess = guessed == self.guessed_rows;
        // Without a version, a change shows only in the connector's guess.
        let is_current =
            scan.table.version == self.version && (self.version.is_some() || is_same_guess);
        let is_all_counted = is_current && is_same_guess;
        let rows = match (guessed, self.guessed_rows) {
            _ if is_all_counted => self.rows,
            // The guess at a part of the table is off as much as that at the whole.
            (Some(part), Some(whole)) if is_current => scale(part, self.rows, whole).min(self.rows),
            _ => guessed.unwrap_or(self.rows),
        };
        let corrected = |amount: u64| guessed.map_or(amount, |guess| scale(amount, rows, guess));
        estimate.rows = Some(rows);
        estimate.bytes = estimate.bytes.map(corrected);

        for (position, known) in scan.columns.iter().zip(&mut estimate.columns) {
            known.nulls = known.nulls.map(corrected);
            known.bytes = known.bytes.map(corrected);
            known.distinct = known.distinct.map(|distinct| distinct.min(rows));
            let counted = scan.table.columns.get(*position).and_then(|column| {
                let counted = self.columns.get(&column.name)?;
                (counted.ty == column.ty.to_string()).then_some(counted)
            });
            match counted {
                Some(counted) if is_all_counted => counted.replace(known),
                Some(counted) if self.rows > 0 => counted.extrapolate(self.rows, rows, known),
                _ => {}
            }
        }
    }
}

impl ColumnStatistics {
    fn replace(&self, known: &mut ColumnEstimate) {
        known.nulls = Some(self.nulls);
        known.bytes = self.bytes.or(known.bytes);
        if self.distinct.is_some() {
            (known.distinct, known.counted) = (self.distinct, true);
        }
        if self.min.is_some() {
            (known.min, known.max) = (self.min.clone(), self.max.clone());
        }
    }

    /// For other rows than were counted. The connector knows their range and their NULLs better.
    fn extrapolate(&self, counted_rows: u64, rows: u64, known: &mut ColumnEstimate) {
        let usual_nulls = scale(self.nulls, rows, counted_rows);
        let values = rows.saturating_sub(*known.nulls.get_or_insert(usual_nulls));
        let counted_values = counted_rows.saturating_sub(self.nulls);
        if counted_values == 0 {
            return;
        }
        if let Some(bytes) = self.bytes {
            known.bytes = Some(scale(bytes, values, counted_values));
        }
        if let Some(distinct) = self.distinct {
            let is_key = distinct.saturating_mul(MAX_REPEATS_OF_A_KEY) > counted_values;
            let distinct = if is_key && values > counted_values {
                scale(distinct, values, counted_values)
            } else {
                distinct
            };
            (known.distinct, known.counted) = (Some(distinct.min(values)), true);
        }
        if known.min.is_none() && known.max.is_none() {
            (known.min, known.max) = (self.min.clone(), self.max.clone());
        }
    }
}

/// `amount` for `to` rows, given that it is for `from`.
fn scale(amount: u64, to: u64, from: u64) -> u64 {
    if to == from {
        return amount;
    }
    (amount as f64 * to as f64 / from.max(1) as f64).round() as u64
}
