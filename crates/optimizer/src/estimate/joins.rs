//! The size of a join.

use std::sync::Arc;

use datafusion::logical_expr::{Join, JoinType, LogicalPlan};

use super::{MOST_ROWS, Rows, Spread};
use crate::plans::paired_schema;

/// An anti-join is seldom written where it would leave nothing.
const FEWEST_UNMATCHED: f64 = 0.2;

/// The two columns of one equality.
pub(crate) type Side = (Spread, Spread);

pub(crate) fn key_pairs(join: &Join, left: &Rows, right: &Rows) -> Vec<Side> {
    let pairs = join.on.iter();
    pairs
        .map(|(one, other)| (left.values(one).spread, right.values(other).spread))
        .collect()
}

/// One in how many pairs of rows agree in these columns.
fn odds((one, other): Side) -> f64 {
    let (mut large, small) = if one.table_rows >= other.table_rows {
        (one, other)
    } else {
        (other, one)
    };
    // A column that is joined to the key of a smaller table is likely to refer to it.
    if small.looks_unique() && !large.is_counted {
        large.universe = large.universe.min(small.universe);
        large.distinct = large.distinct.min(small.universe);
    }
    // What a filter leaves of a key is taken to be in use on the other side, as long as that is possible.
    let of_small = match small.distinct > large.universe {
        true => (small.distinct * small.universe).sqrt(),
        false => small.distinct,
    };
    let odds = large
        .universe
        .min(small.universe)
        .max(large.distinct)
        .max(of_small);
    odds / ((1.0 - one.nulls) * (1.0 - other.nulls)).max(0.01)
}

/// Several columns between the same two tables are mostly one key, of either of them.
fn combined_odds(keys: &[Side]) -> f64 {
    let tables = |key: &Side| (key.0.largest_table_rows, key.1.largest_table_rows);
    let mut combined = 1.0;
    for (index, key) in keys.iter().enumerate() {
        let alike = |other: &&Side| tables(other) == tables(key);
        if !keys[..index].iter().any(|earlier| alike(&earlier)) {
            let each = keys.iter().filter(alike).map(|key| odds(*key));
            let (product, largest) =
                each.fold((1.0, 1.0_f64), |all, one| (all.0 * one, all.1.max(one)));
            let as_one_key = (tables(key).0 * tables(key).1).sqrt();
            combined *= f64::min(product, as_one_key).max(largest);
        }
    }
    f64::min(combined, MOST_ROWS)
}

/// The share of the first side's rows whose keys occur in the second, which has so many rows.
pub(crate) fn matched_share(keys: &[Side], second_rows: f64) -> f64 {
    let second_keys: f64 = keys.iter().map(|key| key.1.distinct).product();
    (second_keys.min(second_rows) / combined_odds(keys)).min(1.0)
}

/// `share` is that of the pairs with equal keys which pass the rest of the condition.
pub(crate) fn joined_rows(kind: JoinType, left: f64, right: f64, keys: &[Side], share: f64) -> f64 {
    let pairs = left * right / combined_odds(keys) * share;
    let matched = || (left * matched_share(keys, right)).min(pairs) * share.sqrt();
    let flipped = |kind| {
        let keys: Vec<_> = keys.iter().map(|(left, right)| (*right, *left)).collect();
        joined_rows(kind, right, left, &keys, share)
    };
    let rows = match kind {
        JoinType::Inner => pairs,
        JoinType::Left => pairs.max(left),
        JoinType::Full => pairs.max(left).max(right),
        JoinType::LeftSemi => matched(),
        JoinType::LeftAnti => (left - matched()).max(left * FEWEST_UNMATCHED),
        JoinType::LeftMark => left,
        JoinType::Right => flipped(JoinType::Left),
        JoinType::RightSemi => flipped(JoinType::LeftSemi),
        JoinType::RightAnti => flipped(JoinType::LeftAnti),
        JoinType::RightMark => right,
    };
    rows.clamp(1.0, MOST_ROWS)
}

impl Spread {
    /// This column, once it must equal that one.
    pub fn equal_to(self, other: Self) -> Self {
        Self {
            distinct: self.distinct.min(other.distinct),
            universe: self.universe.min(other.universe),
            largest_table_rows: self.largest_table_rows.max(other.largest_table_rows),
            nulls: 0.0,
            ..self
        }
    }
}

/// `right` has the work of both sides.
pub(super) fn join(plan: &LogicalPlan, join: &Join, left: &Rows, right: &Rows) -> Rows {
    let keys = key_pairs(join, left, right);
    let Ok(schema) = paired_schema(join) else {
        return right.reshaped(plan, Vec::new(), left.count.max(right.count));
    };
    let mut pairs = Rows {
        schema: Arc::new(schema),
        columns: [&left.columns[..], &right.columns].concat(),
        count: (left.count * right.count).min(MOST_ROWS),
        shape: None,
        ..*right
    };
    let share = join
        .filter
        .as_ref()
        .map_or(1.0, |condition| pairs.share(condition));
    let count = joined_rows(join.join_type, left.count, right.count, &keys, share);
    if matches!(
        join.join_type,
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi
    ) {
        for ((one, other), spreads) in join.on.iter().zip(&keys) {
            for (key, spread) in [
                (one, spreads.0.equal_to(spreads.1)),
                (other, spreads.1.equal_to(spreads.0)),
            ] {
                if let Some(index) = key
                    .try_as_col()
                    .and_then(|key| pairs.schema.maybe_index_of_column(key))
                {
                    pairs.columns[index].spread = spread;
                }
            }
        }
    }
    pairs.work += left.count + right.count + count;
    let columns = match join.join_type {
        JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {
            0..pairs.columns.len()
        }
        JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => 0..left.columns.len(),
        _ => left.columns.len()..pairs.columns.len(),
    };
    let mut rows = pairs.reshaped(plan, pairs.columns[columns].to_vec(), count);
    let padded = match join.join_type {
        JoinType::Left => left.columns.len()..rows.columns.len(),
        JoinType::Right => 0..left.columns.len(),
        JoinType::Full => 0..rows.columns.len(),
        _ => 0..0,
    };
    for values in &mut rows.columns[padded] {
        values.spread.nulls = values.spread.nulls.max(FEWEST_UNMATCHED);
        values.has_nulls = false;
    }
    rows
}
