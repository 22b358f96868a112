//! Finds the cheapest tree: among all of them for a few relations, and for more after joining some
//! greedily. It makes a cross join only where nothing else is left.

use std::rc::Rc;

use itertools::Itertools;

use super::graph::{Graph, Tree};

/// The work grows threefold with each.
const MAX_EXHAUSTIVE: usize = 10;
/// A join that leaves less than this of its larger input is worth making early.
const REDUCING: f64 = 0.9;

pub(super) fn cheapest(graph: &Graph) -> Option<Rc<Tree>> {
    // Sorted, so that the order in which they were written makes no difference.
    let by_size = |a: &Tree, b: &Tree| {
        b.size
            .rows
            .total_cmp(&a.size.rows)
            .then(b.cost.total_cmp(&a.cost))
    };
    let mut parts: Vec<_> = graph.leaves().sorted_by(by_size).map(Rc::new).collect();
    loop {
        if parts.len() <= MAX_EXHAUSTIVE
            && let Some(tree) = exhaustive(graph, &parts)
        {
            return Some(tree);
        }
        let joined = best_pair(graph, &parts)?;
        parts.retain(|part| part.set & joined.set == 0);
        parts.insert(
            parts.partition_point(|part| by_size(part, &joined).is_lt()),
            Rc::new(joined),
        );
    }
}

fn exhaustive(graph: &Graph, parts: &[Rc<Tree>]) -> Option<Rc<Tree>> {
    let mut best: Vec<Option<Rc<Tree>>> = vec![None; 1 << parts.len()];
    for subset in 1..best.len() {
        if subset.is_power_of_two() {
            best[subset] = Some(Rc::clone(&parts[subset.trailing_zeros() as usize]));
            continue;
        }
        let mut found: Option<Tree> = None;
        let halves = std::iter::successors(Some(subset), |half| {
            Some((half - 1) & subset).filter(|half| *half > 0)
        });
        for half in halves.skip(1) {
            let (Some(left), Some(right)) = (&best[half], &best[subset ^ half]) else {
                continue;
            };
            let is_mirror = half < subset ^ half && graph.attachment(right.set).is_none();
            if is_mirror || graph.connection(left.set, right.set) != Some(true) {
                continue;
            }
            let size = match &found {
                Some(tree) => Rc::clone(&tree.size),
                None => Rc::new(graph.size(left, right)),
            };
            let cost = graph.cost(left, right, &size);
            if found.as_ref().is_none_or(|tree| cost < tree.cost) {
                let inputs = Some((Rc::clone(left), Rc::clone(right)));
                found = Some(Tree {
                    set: left.set | right.set,
                    cost,
                    size,
                    inputs,
                });
            }
        }
        best[subset] = found.map(Rc::new);
    }
    best.pop().flatten()
}

/// The join that drops the largest share of its rows or, if none drops any, the smallest.
fn best_pair(graph: &Graph, parts: &[Rc<Tree>]) -> Option<Tree> {
    let pairs = parts
        .iter()
        .tuple_combinations()
        .flat_map(|(a, b)| [(a, b), (b, a)]);
    let possible = pairs
        .filter_map(|(left, right)| Some((graph.connection(left.set, right.set)?, left, right)));
    let candidates = possible.max_set_by_key(|(is_connected, ..)| *is_connected);
    let joined = candidates.into_iter().map(|(_, left, right)| {
        let size = graph.size(left, right);
        let share = (size.rows / left.size.rows.max(right.size.rows)).min(REDUCING);
        let cost = graph.cost(left, right, &size);
        let inputs = Some((Rc::clone(left), Rc::clone(right)));
        (
            share,
            Tree {
                set: left.set | right.set,
                cost,
                size: Rc::new(size),
                inputs,
            },
        )
    });
    let best = joined.min_by(|a, b| {
        a.0.total_cmp(&b.0)
            .then(a.1.size.rows.total_cmp(&b.1.size.rows))
    });
    best.map(|(_, tree)| tree)
}
