//! The size of a scan, from manifests, some footers, and what `ANALYZE` counted.

use std::collections::HashMap;
use std::sync::Arc;

use tributary_lake::decoded_row_width;
use tributary_spi::{ColumnEstimate, Estimate, Result, Scan};

use crate::describe::Describer;
use crate::manifest::Content;
use crate::table::Shown;
use crate::{Iceberg, statistics};

impl Iceberg {
    pub async fn guess(&self, scan: &Scan) -> Result<Estimate> {
        let table = self.open(scan.table.handle.decode()?).await?;
        if matches!(table.handle.shown, Shown::Inspection(_)) {
            return Ok(Estimate::default());
        }
        let describer = Describer::new(table.clone(), Arc::new(scan.clone()))?;
        let (mut files, mut deleted, readings) = (
            Vec::new(),
            HashMap::new(),
            self.readings(&table, scan).await?,
        );
        for reading in &readings {
            let file = describer.plain_file(reading)?;
            if file.is_needed_by(scan) {
                let positions = reading
                    .task
                    .deletes
                    .iter()
                    .filter(|it| it.file.content == Content::PositionDeletes);
                deleted.extend(positions.map(|it| (&it.file.path, it.file.rows)));
                files.push(file);
            }
        }
        let stored: u64 = files.iter().filter_map(|it| it.rows).sum();
        let mut estimate = self
            .lake
            .estimate(scan, &Vec::from_iter(&files), None)
            .await;
        let rows = estimate
            .rows
            .filter(|_| !scan.constraint.is_all())
            .map_or(stored, |rows| rows.min(stored));
        let live_share =
            stored.saturating_sub(deleted.values().sum()) as f64 / stored.max(1) as f64;
        let rows = (rows as f64 * live_share).round() as u64;
        (estimate.rows, estimate.bytes) = (
            Some(rows),
            estimate
                .bytes
                .or_else(|| Some(rows.saturating_mul(decoded_row_width(scan)))),
        );
        estimate
            .columns
            .resize(scan.columns.len(), ColumnEstimate::default());
        for (column, estimate) in scan
            .columns
            .iter()
            .zip(&mut estimate.columns)
            .filter(|(_, it)| !it.counted)
        {
            let field = table.schema.as_struct().fields().get(*column);
            if let Some(distinct) = field.and_then(|it| statistics::distinct_values(&table, it.id))
            {
                (estimate.distinct, estimate.counted) = (Some(distinct.min(rows)), true);
            }
        }
        Ok(estimate)
    }
}
