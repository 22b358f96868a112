//! The tables that the history knows, how they feed each other, and what is unhealthy about that.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::time::Duration;

use itertools::Itertools;
use serde::Serialize;
use tributary_check::Policy;

use crate::{History, Name, Record};

#[derive(Serialize)]
pub struct Warehouse {
    pub tables: Vec<Table>,
    pub edges: Vec<Edge>,
    pub findings: Vec<Finding>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Table {
    pub name: Name,
    pub layer: Option<String>,
    pub reads: u64,
    pub readers: u64,
    pub writes: u64,
    pub derived_tables: u64,
    pub depth: u64,
    pub last_read: Option<i64>,
    pub last_written: Option<i64>,
    pub last_writer: Option<String>,
}

#[derive(Serialize)]
pub struct Edge {
    from: Name,
    to: Name,
    columns: BTreeSet<ColumnEdge>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
struct ColumnEdge {
    from: String,
    to: String,
    is_copy: bool,
}

#[derive(Serialize)]
pub struct Finding {
    pub finding: &'static str,
    pub table: Name,
    pub detail: String,
}

impl History {
    /// Not those that only tell of another, or that are on their way out.
    fn has_table(&self, name: &Name) -> bool {
        !name.0.name.table.contains('$')
            && self.usage.tables.get(name).is_some_and(|it| it.exists())
    }

    /// Each with when it was last used. What a missing coordinator has read is unknown, so then there are none.
    pub(crate) fn unused(&self, after: Duration) -> impl Iterator<Item = (&Name, i64)> {
        let before = crate::now().saturating_sub(crate::millis(after));
        let written = self.usage.tables.iter().filter(move |(name, it)| {
            self.is_whole
                && self.usage.resumed < Some(before)
                && it.written.is_some()
                && self.has_table(name)
        });
        written.filter_map(move |(name, it)| Some((name, it.last().filter(|last| *last < before)?)))
    }

    pub(crate) fn last_writer(&self, name: &Name) -> Option<&String> {
        Some(&self.usage.tables.get(name)?.written.as_ref()?.1)
    }
}

pub(crate) fn last_used(time: i64) -> String {
    let time = chrono::DateTime::from_timestamp_millis(time).unwrap_or_default();
    format!(
        "It was last read or written on {}",
        time.format("%Y-%m-%d at %H:%M UTC")
    )
}

impl Warehouse {
    pub fn of(history: &History, policy: &Policy, unused_after: Duration) -> Self {
        let finished = Vec::from_iter(history.records.iter().filter(|it| it.has_finished()));
        let of_users = Vec::from_iter(finished.iter().copied().filter(|it| !it.is_advisors()));
        let edges = edges(history, &finished);
        let chains = chains(&edges);
        let readers = of_users
            .iter()
            .flat_map(|it| it.reads.iter().map(|name| (name, &it.user)))
            .into_group_map();
        let writes = of_users.iter().filter_map(|it| it.writes.as_ref()).counts();
        let derived = edges
            .iter()
            .filter(|it| it.from != it.to)
            .counts_by(|it| &it.from);
        let table = |(name, used): (&Name, &crate::usage::TableUse)| {
            let (readers, (last_written, last_writer)) = (
                readers.get(name).map_or(&[][..], Vec::as_slice),
                used.written.clone().unzip(),
            );
            Table {
                name: name.clone(),
                layer: policy.layer_name(&name.0.to_string()).map(str::to_owned),
                reads: readers.len() as u64,
                readers: readers.iter().unique().count() as u64,
                writes: writes.get(name).map_or(0, |it| *it as u64),
                derived_tables: derived.get(name).map_or(0, |it| *it as u64),
                depth: chains.get(name).map_or(1, |(depth, _)| *depth),
                last_read: used.read,
                last_written,
                last_writer,
            }
        };
        let tables = history
            .usage
            .tables
            .iter()
            .filter(|(name, _)| history.has_table(name))
            .map(table)
            .collect();

        let mut findings = layer_skips(&of_users, policy);
        findings.extend(longest_chain(&chains));
        findings.extend(duplicates(history, &of_users));
        findings.extend(history.unused(unused_after).map(|(name, last)| Finding {
            finding: "unused",
            table: name.clone(),
            detail: last_used(last),
        }));
        Self {
            tables,
            edges,
            findings,
        }
    }
}

fn edges(history: &History, records: &[&Record]) -> Vec<Edge> {
    let mut edges = BTreeMap::<(&Name, &Name), BTreeSet<ColumnEdge>>::new();
    for (record, to) in records
        .iter()
        .filter_map(|it| Some((it, it.writes.as_ref().filter(|it| history.has_table(it))?)))
    {
        for from in record.reads.iter().filter(|it| history.has_table(it)) {
            let columns = record.lineage.iter().flat_map(|column| {
                let sources = column.sources.iter().filter(|it| it.table == *from);
                sources.map(|it| ColumnEdge {
                    from: it.column.clone(),
                    to: column.column.clone(),
                    is_copy: it.is_copy,
                })
            });
            edges.entry((from, to)).or_default().extend(columns);
        }
    }
    edges
        .into_iter()
        .map(|((from, to), columns)| Edge {
            from: from.clone(),
            to: to.clone(),
            columns,
        })
        .collect()
}

type Chains<'a> = HashMap<&'a Name, (u64, Option<&'a Name>)>;

/// For each table, the length of the longest chain that ends there and the table before it. An edge
/// that closes a cycle is left out.
fn chains(edges: &[Edge]) -> Chains<'_> {
    let sources = edges.iter().map(|it| (&it.to, &it.from)).into_group_map();
    let (mut chains, mut entered) = (Chains::new(), HashSet::new());
    let mut pending = Vec::from_iter(edges.iter().map(|it| (&it.to, false)));
    while let Some((name, has_sources_done)) = pending.pop() {
        let own = sources.get(name).into_iter().flatten().copied();
        if has_sources_done {
            let longest = own
                .filter_map(|source| Some((chains.get(source)?.0, source)))
                .max();
            chains.insert(
                name,
                longest.map_or((1, None), |(depth, source)| (depth + 1, Some(source))),
            );
        } else if entered.insert(name) {
            pending.push((name, true));
            pending.extend(own.map(|source| (source, false)));
        }
    }
    chains
}

fn longest_chain(chains: &Chains<'_>) -> Option<Finding> {
    let (depth, last) = chains
        .iter()
        .map(|(name, (depth, _))| (*depth, *name))
        .max()
        .filter(|(depth, _)| *depth > 1)?;
    let chain = Vec::from_iter(std::iter::successors(Some(last), |name| {
        chains.get(name)?.1
    }));
    Some(Finding {
        finding: "longest_chain",
        table: last.clone(),
        detail: format!("{depth} tables: {}", chain.iter().rev().join(" -> ")),
    })
}

fn layer_skips(records: &[&Record], policy: &Policy) -> Vec<Finding> {
    let reads = records.iter().flat_map(|record| {
        record
            .reads
            .iter()
            .map(|read| (read, record.writes.as_ref()))
    });
    let plain = |name: &Name| name.0.to_string();
    let skips = reads.counts().into_iter().filter(|((read, written), _)| {
        !policy.allows_read(written.map(plain).as_deref(), &plain(read))
    });
    let finding = |((read, written), count): ((&Name, Option<&Name>), usize)| {
        let (layer, times) = (
            policy.layer_name(&plain(read)).unwrap_or_default(),
            if count == 1 {
                "once".to_owned()
            } else {
                format!("{count} times")
            },
        );
        let reader = written.map_or("by a query".to_owned(), |it| format!("to write {it}"));
        Finding {
            finding: "layer_skip",
            table: read.clone(),
            detail: format!("It is in layer {layer}, and was read {times} {reader}"),
        }
    };
    skips.sorted().map(finding).collect()
}

fn duplicates(history: &History, records: &[&Record]) -> Vec<Finding> {
    let writes = records.iter().filter_map(|it| {
        Some((
            it.writes.as_ref()?,
            (it.signature?.exact, it.reads.is_empty()),
        ))
    });
    let last: BTreeMap<_, _> = writes.filter(|(name, _)| history.has_table(name)).collect();
    let derived = last
        .into_iter()
        .filter(|(_, (_, reads_nothing))| !reads_nothing);
    let alike = derived
        .map(|(name, (signature, _))| (signature, name))
        .into_group_map();
    let finding = |(name, other): (&Name, &Name)| Finding {
        finding: "duplicate",
        table: name.clone(),
        detail: format!("It is written by the same query as {other}"),
    };
    let pairs = alike
        .values()
        .filter(|names| names.len() > 1)
        .flat_map(|names| names.iter().copied().circular_tuple_windows::<(_, _)>());
    pairs.sorted().map(finding).collect()
}
