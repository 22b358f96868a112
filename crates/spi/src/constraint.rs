//! The one filter that every layer can prune with.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Domain, KeyFilter};

const MAX_ALTERNATIVES: usize = 16;
pub(crate) const MAX_RANGES: usize = 1000;

/// Domains that must all hold, by the column's position in its table.
pub type Conjunction = BTreeMap<usize, Domain>;

/// A bounded OR of conjunctions. Past its bound it widens, so it may let too much through but
/// never too little, and ignoring one is always correct.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Constraint {
    alternatives: Vec<Conjunction>,
    /// The keys of joins, which hold besides in every alternative.
    keys: Vec<(usize, Arc<KeyFilter>)>,
}

impl Constraint {
    pub fn all() -> Self {
        Self::new(vec![Conjunction::new()])
    }

    pub fn none() -> Self {
        Self::new(Vec::new())
    }

    pub fn on_column(column: usize, domain: Domain) -> Self {
        Self::new(vec![Conjunction::from([(column, domain)])])
    }

    pub fn on_keys(column: usize, keys: Arc<KeyFilter>) -> Self {
        let mut constraint = Self::on_column(column, keys.domain.clone());
        constraint.keys.push((column, keys));
        constraint
    }

    fn new(mut alternatives: Vec<Conjunction>) -> Self {
        alternatives.retain(|conjunction| !conjunction.values().any(Domain::is_none));
        if alternatives.len() > MAX_ALTERNATIVES {
            alternatives = Vec::from_iter(summary(&alternatives));
        }
        let bounded = |conjunction: Conjunction| -> Conjunction {
            conjunction
                .into_iter()
                .map(|(column, domain)| (column, domain.widened(MAX_RANGES)))
                .filter(|(_, domain)| !domain.is_all())
                .collect()
        };
        let mut alternatives: Vec<_> = alternatives.into_iter().map(bounded).collect();
        if alternatives.iter().any(Conjunction::is_empty) {
            alternatives = vec![Conjunction::new()];
        }
        Self {
            alternatives,
            keys: Vec::new(),
        }
    }

    pub fn alternatives(&self) -> &[Conjunction] {
        &self.alternatives
    }

    pub fn keys(&self) -> impl Iterator<Item = (usize, &KeyFilter)> {
        self.keys.iter().map(|(column, keys)| (*column, &**keys))
    }

    pub fn tests(&self, column: usize) -> bool {
        self.alternatives.iter().any(|it| it.contains_key(&column))
            || self.keys().any(|(tested, _)| tested == column)
    }

    pub fn is_all(&self) -> bool {
        self.keys.is_empty() && self.alternatives.iter().any(Conjunction::is_empty)
    }

    pub fn is_none(&self) -> bool {
        self.alternatives.is_empty()
    }

    pub fn or(&self, other: &Self) -> Self {
        Self::new(
            self.alternatives
                .iter()
                .chain(&other.alternatives)
                .cloned()
                .collect(),
        )
    }

    pub fn and(&self, other: &Self) -> Self {
        let pairs = self.alternatives.iter().flat_map(|left| {
            other
                .alternatives
                .iter()
                .map(move |right| crate::region::intersection(left, right))
        });
        Self {
            keys: [&self.keys[..], &other.keys].concat(),
            ..Self::new(pairs.collect())
        }
    }

    /// One conjunction that lets through all that this does; `None` if nothing passes.
    pub fn summary(&self) -> Option<Conjunction> {
        summary(&self.alternatives)
    }

    /// Whether any row could pass, of rows whose columns are known to lie within `known`.
    pub fn may_match(&self, known: &Conjunction) -> bool {
        let has_keys = |(column, keys): &(usize, Arc<KeyFilter>)| {
            known.get(column).is_none_or(|held| keys.may_match(held))
        };
        self.keys.iter().all(has_keys)
            && self.alternatives.iter().any(|conjunction| {
                conjunction.iter().all(|(column, domain)| {
                    known.get(column).is_none_or(|held| domain.overlaps(held))
                })
            })
    }
}

fn summary(alternatives: &[Conjunction]) -> Option<Conjunction> {
    alternatives.iter().cloned().reduce(|left, right| {
        left.into_iter()
            .filter_map(|(column, domain)| Some((column, domain.union(right.get(&column)?))))
            .collect()
    })
}

#[cfg(test)]
mod tests {
    use std::ops::{Bound, RangeBounds};

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;
    use crate::{Range, Value};

    type Row = [Option<i64>; 2];

    fn cells() -> impl Iterator<Item = Option<i64>> + Clone {
        (-1..7).map(Some).chain([None])
    }

    fn random_domain(rng: &mut StdRng) -> (Domain, impl Fn(Option<i64>) -> bool + use<>) {
        let bound = |rng: &mut StdRng| match rng.random_range(0..5) {
            0 => Bound::Unbounded,
            1 | 2 => Bound::Included(rng.random_range(0..6)),
            _ => Bound::Excluded(rng.random_range(0..6)),
        };
        let bounds: Vec<_> = (0..rng.random_range(0..4))
            .map(|_| (bound(rng), bound(rng)))
            .collect();
        let null_passes = rng.random_bool(0.3);
        let ranges = bounds.iter().map(|(low, high)| Range {
            low: low.map(Value::Integer),
            high: high.map(Value::Integer),
        });
        (
            Domain::new(ranges, null_passes),
            move |cell: Option<i64>| match cell {
                Some(value) => bounds.iter().any(|range| range.contains(&value)),
                None => null_passes,
            },
        )
    }

    fn random_filter(rng: &mut StdRng, depth: u32) -> (Constraint, Box<dyn Fn(Row) -> bool>) {
        if depth == 0 {
            let column = rng.random_range(0..2);
            let (domain, passes) = random_domain(rng);
            return (
                Constraint::on_column(column, domain),
                Box::new(move |row| passes(row[column])),
            );
        }
        let (left, passes_left) = random_filter(rng, depth - 1);
        let (right, passes_right) = random_filter(rng, depth - 1);
        if rng.random_bool(0.4) {
            (
                left.and(&right),
                Box::new(move |row| passes_left(row) && passes_right(row)),
            )
        } else {
            (
                left.or(&right),
                Box::new(move |row| passes_left(row) || passes_right(row)),
            )
        }
    }

    #[test]
    fn domain_operations_are_exact() {
        let mut rng = StdRng::seed_from_u64(1);
        for _ in 0..2000 {
            let ((a, in_a), (b, in_b)) = (random_domain(&mut rng), random_domain(&mut rng));
            assert_eq!(a.overlaps(&b), !a.intersect(&b).is_none());
            for cell in cells() {
                let value = cell.map(Value::Integer);
                assert_eq!(
                    a.union(&b).contains(value.as_ref()),
                    in_a(cell) || in_b(cell)
                );
                assert_eq!(
                    a.intersect(&b).contains(value.as_ref()),
                    in_a(cell) && in_b(cell)
                );
                assert_eq!(
                    a.other_values().contains(value.as_ref()),
                    cell.is_some() && !in_a(cell)
                );
            }
        }
    }

    #[test]
    fn no_matching_row_is_lost_and_small_filters_are_exact() {
        let mut rng = StdRng::seed_from_u64(2);
        let known = |cell: Option<i64>| {
            cell.map_or_else(Domain::only_null, |value| {
                Domain::of_values([Value::Integer(value)])
            })
        };
        for depth in (0..7).cycle().take(140) {
            let (constraint, passes) = random_filter(&mut rng, depth);
            assert!(constraint.alternatives().len() <= MAX_ALTERNATIVES);
            for row in cells().flat_map(|a| cells().map(move |b| [a, b])) {
                let kept = constraint.may_match(&row.map(known).into_iter().enumerate().collect());
                assert!(
                    kept == passes(row) || (kept && depth > 2),
                    "{constraint:?} on {row:?}"
                );
            }
        }
    }
}
