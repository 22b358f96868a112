//! Which rows of a file may pass a constraint, by all its entries together.

use std::ops::Range;

use roaring::RoaringBitmap;
use tributary_spi::{Conjunction, Constraint, Domain, RowRuns, Selection};

use crate::Entry;
use crate::entry::{Group, Rows};

/// A reader that decodes its filter's columns first is as quick, unless most rows are left out.
const WORTHWHILE_SHARE: u64 = 4;
/// They travel with the split.
const MAX_RUNS: usize = 1024;

/// `entries` are of one file, each with the position of its column in the table. `known` is what
/// else holds for all its rows.
pub fn select(
    entries: &[(usize, &Entry)],
    known: &Conjunction,
    constraint: &Constraint,
) -> Selection {
    let Some((_, first)) = entries.first() else {
        return Selection::All;
    };
    let mut chosen = RowRuns::new();
    for (number, group) in first.groups.iter().enumerate() {
        let columns = entries.iter();
        let columns =
            columns.filter_map(|(column, entry)| Some((*column, entry.groups.get(number)?)));
        match passing_rows(columns, known, constraint) {
            Rows::None => {}
            Rows::Some(rows) => drop(chosen.insert(number, runs(&rows, group.rows))),
            Rows::All => drop(chosen.insert(number, Vec::new())),
        }
    }
    match chosen.len() {
        0 => Selection::Nothing,
        all if all == first.groups.len() && chosen.values().all(Vec::is_empty) => Selection::All,
        _ => Selection::Groups(chosen),
    }
}

fn passing_rows<'a>(
    columns: impl Iterator<Item = (usize, &'a Group)> + Clone,
    known: &Conjunction,
    constraint: &Constraint,
) -> Rows {
    let may_hold = |conjunction: &&Conjunction| {
        let mut domains = conjunction.iter();
        domains.all(|(column, domain)| known.get(column).is_none_or(|held| domain.overlaps(held)))
    };
    let all_of = |conjunction: &Conjunction| {
        let tests = (columns.clone())
            .filter_map(|(column, group)| Some((group, conjunction.get(&column)?)));
        tests.fold(Rows::All, |rows, (group, domain)| {
            rows.and(|| group.rows_within(domain))
        })
    };
    let alternatives = constraint.alternatives().iter().filter(may_hold);
    let mut rows = alternatives.map(all_of).fold(Rows::None, Rows::or);
    // The domain of many keys is only their range.
    for (column, keys) in constraint.keys() {
        for (_, group) in columns.clone().filter(|(indexed, _)| *indexed == column) {
            rows = rows.and(|| match keys.may_match(&group.bounds) {
                true => group.rows_where(|value| keys.may_match(&Domain::of_one(value.cloned()))),
                false => Rows::None,
            });
        }
    }
    rows
}

/// Runs that cover the rows, with short gaps filled if they would be too many. None for all rows.
fn runs(rows: &RoaringBitmap, group_rows: u64) -> Vec<Range<u64>> {
    if rows.len() * WORTHWHILE_SHARE > group_rows {
        return Vec::new();
    }
    let mut gap = 0;
    let mut runs = joined(rows.iter().map(u64::from).map(|row| row..row + 1), gap);
    while runs.len() > MAX_RUNS {
        gap = gap * 2 + 8;
        runs = joined(runs.into_iter(), gap);
    }
    let covered: u64 = runs.iter().map(|run| run.end - run.start).sum();
    if covered * WORTHWHILE_SHARE > group_rows {
        runs.clear();
    }
    runs
}

fn joined(runs: impl Iterator<Item = Range<u64>>, gap: u64) -> Vec<Range<u64>> {
    let mut joined: Vec<Range<u64>> = Vec::new();
    for run in runs {
        match joined.last_mut() {
            Some(last) if run.start <= last.end + gap => last.end = run.end,
            _ => joined.push(run),
        }
    }
    joined
}
