//! Statistics describe a whole table. A filter that the connector enforces tells more of its column.

use tributary_spi::{ColumnEstimate, Domain, Estimate, Range, Scan};

pub(super) fn narrow(scan: &Scan, estimate: &mut Estimate) {
    for (position, column) in scan.columns.iter().zip(&mut estimate.columns) {
        for (filtered, domain) in &scan.enforced {
            if filtered == position {
                narrow_column(column, domain, estimate.rows);
            }
        }
    }
}

fn narrow_column(column: &mut ColumnEstimate, domain: &Domain, rows: Option<u64>) {
    if !domain.null_passes() {
        column.nulls = Some(0);
    }
    let (Some(first), Some(last)) = (domain.ranges().first(), domain.ranges().last()) else {
        *column = ColumnEstimate {
            nulls: rows,
            distinct: Some(0),
            counted: true,
            ..ColumnEstimate::default()
        };
        return;
    };
    if let Some(values) = domain.values() {
        let listed = values.len() as u64;
        column.distinct = column.distinct.map(|distinct| distinct.min(listed));
    }
    let (low, high) = (Range::value_at(&first.low), Range::value_at(&last.high));
    for known in [&mut column.min, &mut column.max].into_iter().flatten() {
        if let Some(low) = low.filter(|low| **low > *known) {
            known.clone_from(low);
        }
        if let Some(high) = high.filter(|high| **high < *known) {
            known.clone_from(high);
        }
    }
}
