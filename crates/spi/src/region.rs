//! Which rows two conjunctions share, and whether some conjunctions together hold all rows of another.

use std::ops::Bound::Excluded;

use crate::{Conjunction, Domain, Range, Value};

/// What is left of a conjunction can grow exponentially as others are taken from it.
const MAX_PIECES: usize = 1000;

pub fn intersection(one: &Conjunction, other: &Conjunction) -> Conjunction {
    let mut both = one.clone();
    for (column, domain) in other {
        narrow(&mut both, *column, domain);
    }
    both
}

pub fn narrow(rows: &mut Conjunction, column: usize, domain: &Domain) {
    rows.entry(column)
        .and_modify(|held| *held = held.intersect(domain))
        .or_insert_with(|| domain.clone());
}

/// Errs on the side of no.
pub fn is_empty(rows: &Conjunction) -> bool {
    let is_gap = |range: &Range| match (&range.low, &range.high) {
        (Excluded(Value::Integer(low)), Excluded(Value::Integer(high))) => low.abs_diff(*high) == 1,
        _ => false,
    };
    let mut domains = rows.values();
    domains.any(|domain| !domain.null_passes() && domain.ranges().iter().all(is_gap))
}

/// Whether each of the rows is in one of the parts. Errs on the side of no.
pub fn is_covered(rows: &Conjunction, parts: &[Conjunction]) -> bool {
    let mut left = vec![rows.clone()];
    for part in parts {
        left = left.into_iter().flat_map(|it| without(it, part)).collect();
        if left.len() > MAX_PIECES {
            return false;
        }
    }
    left.iter().all(is_empty)
}

fn without(mut rows: Conjunction, part: &Conjunction) -> Vec<Conjunction> {
    if is_empty(&intersection(&rows, part)) {
        return vec![rows];
    }
    let mut pieces = Vec::new();
    for (column, domain) in part {
        let mut outside = rows.clone();
        narrow(&mut outside, *column, &domain.complement());
        pieces.extend((!is_empty(&outside)).then_some(outside));
        narrow(&mut rows, *column, domain);
    }
    pieces
}

#[cfg(test)]
mod tests {
    use std::ops::Bound::Included;

    use rand::rngs::StdRng;
    use rand::{Rng, SeedableRng};

    use super::*;

    #[test]
    fn rows_are_covered_just_if_each_is_in_a_part() {
        let rng = &mut StdRng::seed_from_u64(1);
        let mut draw = || -> Conjunction {
            let domain = |column| {
                let [low, high] =
                    [0..3, 1..5].map(|it| Included(Value::Integer(rng.random_range(it))));
                (column, Domain::new([Range { low, high }], rng.random()))
            };
            (0..2).map(domain).collect()
        };
        let values = Vec::from_iter((0..5).map(|it| Some(Value::Integer(it))).chain([None]));
        let mut covered = 0;
        for _ in 0..2000 {
            let (rows, parts) = (draw(), [draw(), draw(), draw()]);
            let expected = values.iter().all(|x| {
                values.iter().all(|y| {
                    let has = |it: &Conjunction| {
                        it[&0].contains(x.as_ref()) && it[&1].contains(y.as_ref())
                    };
                    !has(&rows) || parts.iter().any(has)
                })
            });
            assert_eq!(is_covered(&rows, &parts), expected, "{rows:?} {parts:?}");
            covered += usize::from(expected);
        }
        assert!((100..1900).contains(&covered));
    }
}
