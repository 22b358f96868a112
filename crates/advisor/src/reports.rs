//! Sums over many records: where the time went, and which work was done more than once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;
use tributary_exec::{Digest, Subplan, SubplanKind};

use crate::Record;

pub struct Cost {
    pub dimension: &'static str,
    pub name: String,
    pub queries: u64,
    pub micros: u64,
    /// Of its dimension.
    pub percent: f64,
}

/// By dimension, and the dearest first.
pub fn costs(records: &[Record]) -> Vec<Cost> {
    type Parts = fn(&Record) -> Vec<(String, u64)>;
    let dimensions: [(_, Parts); 3] = [
        ("phase", |it| {
            it.phases
                .iter()
                .map(|it| (it.name.text(), it.duration_micros))
                .collect()
        }),
        ("operator", |it| {
            let operators = it.stages.iter().flat_map(|it| &it.operators);
            operators
                .filter_map(|it| Some((it.name.clone(), it.cpu_micros?)))
                .collect()
        }),
        ("function", |it| it.functions.clone().into_iter().collect()),
    ];
    let mut costs = Vec::new();
    for (dimension, parts) in dimensions {
        let mut sums = BTreeMap::<String, (u64, u64)>::new();
        for (name, micros) in records
            .iter()
            .flat_map(|it| parts(it).into_iter().into_grouping_map().sum())
        {
            let (queries, sum) = sums.entry(name).or_default();
            (*queries, *sum) = (*queries + 1, *sum + micros);
        }
        let total = sums.values().map(|(_, micros)| micros).sum::<u64>().max(1);
        let sums = sums
            .into_iter()
            .sorted_by_key(|(_, (_, micros))| Reverse(*micros));
        costs.extend(sums.map(|(name, (queries, micros))| Cost {
            dimension,
            name,
            queries,
            micros,
            percent: 100.0 * micros as f64 / total as f64,
        }));
    }
    costs
}

pub struct Repeat {
    pub kind: SubplanKind,
    pub signature: Digest,
    pub has_same_literals: bool,
    pub tables: BTreeSet<String>,
    pub runs: u64,
    /// Different statements.
    pub queries: u64,
    pub cpu_micros: u64,
    pub saving_micros: u64,
    pub example: String,
}

/// What would save the most comes first.
pub fn repeats(records: &[Record]) -> Vec<Repeat> {
    let all = records
        .iter()
        .filter_map(|record| Some((record, record.users_evidence()?)));
    let all =
        all.flat_map(|(record, evidence)| evidence.subplans.iter().map(move |it| (record, it)));
    let mut repeats = Vec::new();
    for runs in all
        .into_group_map_by(|(_, it)| (it.kind, it.signature.template))
        .into_values()
    {
        let by_literals = runs
            .iter()
            .copied()
            .into_group_map_by(|(_, it)| it.signature.exact);
        repeats.extend(repeat(&runs, false).filter(|_| by_literals.len() > 1));
        repeats.extend(by_literals.values().filter_map(|runs| repeat(runs, true)));
    }
    repeats.sort_by_key(|it| (Reverse(it.saving_micros), it.kind, it.signature));
    repeats
}

fn repeat(runs: &[(&Record, &Subplan)], has_same_literals: bool) -> Option<Repeat> {
    let (latest, subplan) = runs
        .last()
        .filter(|(last, _)| runs.iter().any(|(it, _)| it.query_id != last.query_id))?;
    let cpu_micros: u64 = runs.iter().map(|(_, it)| it.cpu_micros).sum();
    Some(Repeat {
        kind: subplan.kind,
        signature: if has_same_literals {
            subplan.signature.exact
        } else {
            subplan.signature.template
        },
        has_same_literals,
        tables: subplan.tables.clone(),
        runs: runs.len() as u64,
        queries: runs
            .iter()
            .map(|(it, _)| &it.query)
            .collect::<HashSet<_>>()
            .len() as u64,
        cpu_micros,
        saving_micros: cpu_micros - cpu_micros / runs.len() as u64,
        example: latest.query_id.clone(),
    })
}
