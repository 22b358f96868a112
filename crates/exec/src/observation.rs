//! What a run has shown of its plan: how far the estimates were off, and what each part cost.

use std::collections::{BTreeSet, HashMap};

use datafusion::common::ScalarValue;
use datafusion::physical_plan::ExecutionPlanProperties;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_optimizer::{Aggregation, Landmark, LandmarkKind, Signature};
use tributary_proto::QueryReport;
use tributary_spi::{Catalogs, FullName};

use crate::measured::Measured;
use crate::operators::{JoinExec, ScanExec, WriterExec};
use crate::task::{CPU_NANOS, ROWS, SPLITS, WRITTEN_BYTES};
use crate::{Plan, stages};

/// An estimate that is off by less would hardly have led to another plan.
const TOLERATED_FACTOR: f64 = 2.0;
const NEGLIGIBLE_ROWS: f64 = 1000.0;
/// Fewer rows that passed a dynamic filter say little of those that did not.
const TELLING_ROWS: f64 = 100.0;
const MOST_LOOKED_UP_VALUES: usize = 100;

#[derive(Default)]
pub struct Observation {
    pub rows: Vec<Measure>,
    pub shares: Vec<Measure>,
    pub is_misjudged: bool,
    pub subplans: Vec<Subplan>,
    pub aggregations: Vec<Aggregation>,
    pub lookups: Vec<Lookup>,
    /// Those of the widest stage.
    pub tasks: usize,
    /// The splits of files, and the time that scans took for them.
    pub file_splits: u64,
    pub file_cpu_nanos: u64,
    /// How many wrote at once, and the decoded size of their rows.
    pub writers: usize,
    pub written_bytes: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Measure(pub Signature, pub f64);

/// The history stores it.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Subplan {
    pub kind: SubplanKind,
    pub signature: Signature,
    pub tables: BTreeSet<String>,
    /// With that of all below it.
    pub cpu_micros: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SubplanKind {
    Scan,
    Join,
    Aggregate,
    Insert,
}

/// A scan of files, with no index, for a few values of a column.
pub struct Lookup {
    pub table: FullName,
    pub column: String,
    pub value: ScalarValue,
    pub table_rows: u64,
    pub kept_rows: u64,
    pub splits: u64,
    pub cpu_nanos: u64,
}

impl Observation {
    pub fn of(plan: &Plan, catalogs: &Catalogs, reports: &[QueryReport]) -> Self {
        let top = Measured::of(plan, reports);
        let mut observer = Observer {
            catalogs,
            found: HashMap::new(),
            seen: Self::default(),
        };
        observer.index(&top, 1, false);
        for landmark in &plan.planned.landmarks {
            observer.visit(landmark, None);
        }
        Self {
            aggregations: plan.planned.aggregations.clone(),
            ..observer.seen
        }
    }
}

struct Observer<'a> {
    catalogs: &'a Catalogs,
    /// By the sum for the scans below; the highest of those with the same one comes last.
    found: HashMap<(SubplanKind, u64), Vec<Found<'a>>>,
    seen: Observation,
}

#[derive(Clone, Copy)]
struct Found<'a> {
    node: &'a Measured<'a>,
    /// Whether something above may have stopped it before its end.
    is_cut_short: bool,
}

fn is_join(node: &Measured<'_>) -> bool {
    node.inputs.len() == 2 && node.operator.name().contains("Join")
}

fn scans<'a>(node: &'a Measured<'a>) -> Vec<(&'a ScanExec, &'a Measured<'a>)> {
    node.scan().map_or_else(
        || node.inputs.iter().flat_map(scans).collect(),
        |scan| vec![(scan, node)],
    )
}

fn scan_sum(node: &Measured<'_>) -> u64 {
    scans(node)
        .iter()
        .fold(0, |sum, (scan, _)| sum.wrapping_add(scan.identity))
}

/// Operators that copy rows to several tasks count each copy, and some count nothing.
fn output_rows(node: &Measured<'_>) -> Option<u64> {
    match (node.figure(ROWS), &node.inputs[..]) {
        (rows, [input])
            if rows.is_none()
                || stages::only_moves_rows(node.operator)
                || !drops_or_adds_rows(node) =>
        {
            output_rows(input)
        }
        (rows, _) => rows,
    }
}

fn drops_or_adds_rows(node: &Measured<'_>) -> bool {
    let name = node.operator.name();
    node.operator.fetch().is_some()
        || ["Filter", "Aggregate", "Unnest", "Limit", "GroupTop"]
            .iter()
            .any(|it| name.contains(it))
}

fn filters_made(node: &Measured<'_>, made: &mut BTreeSet<u32>) {
    let own = node
        .operator
        .downcast_ref::<JoinExec>()
        .map(JoinExec::filters);
    made.extend(own.into_iter().flatten().map(|it| it.filter));
    node.inputs
        .iter()
        .for_each(|input| filters_made(input, made));
}

/// By how much the dynamic filters of joins above have thinned its rows, and whether they may have done more.
fn thinning(node: &Measured<'_>) -> (f64, bool) {
    let (mut own, mut factors, mut is_more) = (BTreeSet::new(), HashMap::<u32, f64>::new(), false);
    filters_made(node, &mut own);
    for (_, scan) in scans(node) {
        is_more |= scan
            .skipped_splits()
            .iter()
            .any(|(filter, _)| !own.contains(filter));
        // Readers try the most selective filter first, and so that has dropped the most.
        let mut left = scan.figure(ROWS).unwrap_or_default().max(1) as f64;
        for (filter, skipped) in scan.skipped_rows().sorted_by_key(|(_, rows)| *rows) {
            let before = left + skipped as f64;
            if !own.contains(&filter) {
                // One filter may reach both sides of a join, and drops the same rows of it on each.
                let factor = factors.entry(filter).or_insert(1.0);
                *factor = factor.max(before / left);
            }
            left = before;
        }
        is_more |= scan.scan().is_some_and(|it| {
            !it.reads_files && it.filters().iter().any(|it| !own.contains(&it.filter))
        });
    }
    (factors.values().product(), is_more)
}

impl<'a> Observer<'a> {
    fn index(&mut self, node: &'a Measured<'a>, tasks: usize, is_cut_short: bool) -> u64 {
        let operator = node.operator;
        let aggregate = operator.downcast_ref::<AggregateExec>();
        let is_cut_short =
            is_cut_short || (operator.fetch().is_some() && !operator.is::<SortExec>());
        let reads_all = operator.is::<SortExec>() || aggregate.is_some();
        let has_no_match = is_join(node) && output_rows(&node.inputs[0]) == Some(0);
        let tasks_below = node.input_stage.map_or(tasks, |(_, tasks)| tasks);
        self.seen.tasks = self.seen.tasks.max(tasks);

        let mut sum = node.scan().map_or(0, |scan| scan.identity);
        for (position, input) in node.inputs.iter().enumerate() {
            let is_built = is_join(node) && position == 0;
            let below = !is_built && (has_no_match || (is_cut_short && !reads_all));
            sum = sum.wrapping_add(self.index(input, tasks_below, below));
        }
        if operator.is::<WriterExec>() {
            self.seen.writers = tasks * operator.output_partitioning().partition_count();
            self.seen.written_bytes = node.figure(WRITTEN_BYTES).unwrap_or_default();
        }
        if node.scan().is_some_and(|scan| scan.reads_files) {
            self.seen.file_splits += node.figure(SPLITS).unwrap_or_default();
            self.seen.file_cpu_nanos += node.figure(CPU_NANOS).unwrap_or_default();
        }
        let found = Found { node, is_cut_short };
        let kind = match aggregate {
            Some(aggregate) if *aggregate.mode() != AggregateMode::Partial => {
                SubplanKind::Aggregate
            }
            _ if is_join(node) => SubplanKind::Join,
            _ if node.scan().is_some() => SubplanKind::Scan,
            // A scan's filter is a part of it.
            _ => {
                let is_first =
                    |all: &&mut Vec<Found<'_>>| operator.is::<FilterExec>() && all.len() == 1;
                let has_more = [SubplanKind::Aggregate, SubplanKind::Join]
                    .iter()
                    .any(|it| self.found.contains_key(&(*it, sum)));
                let scan = self
                    .found
                    .get_mut(&(SubplanKind::Scan, sum))
                    .filter(is_first)
                    .filter(|_| !has_more);
                scan.into_iter().for_each(|all| all.push(found));
                return sum;
            }
        };
        self.found.entry((kind, sum)).or_default().push(found);
        sum
    }

    /// Returns the rows that the optimizer will expect of it next time. `output` is what hands them to a join.
    fn visit(&mut self, landmark: &Landmark, output: Option<Found<'a>>) -> f64 {
        let kind = match landmark.kind {
            LandmarkKind::Scan => Some(SubplanKind::Scan),
            LandmarkKind::Join { .. } => Some(SubplanKind::Join),
            LandmarkKind::Aggregate => Some(SubplanKind::Aggregate),
            LandmarkKind::Other => None,
        };
        let own = kind.and_then(|kind| self.found.get_mut(&(kind, landmark.scans))?.pop());
        if let Some((kind, own)) = kind.zip(own) {
            self.note_cost(kind, landmark, own.node);
        }
        let LandmarkKind::Join { link, kept } = landmark.kind else {
            for input in &landmark.inputs {
                self.visit(input, None);
            }
            // The rows of a scan below an aggregation may be joined in another plan.
            let output = output.or(own.filter(|_| kind == Some(SubplanKind::Scan)));
            let rows = output.and_then(|it| believed_rows(it, landmark.estimate));
            self.seen
                .rows
                .extend(rows.map(|rows| Measure(landmark.rows, rows)));
            return rows.unwrap_or(landmark.estimate);
        };

        let mut inputs = Vec::new();
        for input in &landmark.inputs {
            let operand = own.and_then(|join| {
                let (position, node) = join
                    .node
                    .inputs
                    .iter()
                    .find_position(|it| scan_sum(it) == input.scans)?;
                let is_cut_short = position == 1
                    && (join.is_cut_short || output_rows(&join.node.inputs[0]) == Some(0));
                Some(Found { node, is_cut_short })
            });
            let rows = self.visit(input, operand);
            self.judge(input.estimate, rows);
            inputs.push((input.estimate, rows));
        }
        let (estimated, believed) = match kept.and_then(|it| inputs.get(it)) {
            Some(kept) => *kept,
            None => inputs
                .iter()
                .fold((1.0, 1.0), |all, one| (all.0 * one.0, all.1 * one.1)),
        };
        let expected = landmark.estimate / estimated * believed;
        let Some((link, rows)) = link.zip(own.and_then(|it| believed_rows(it, expected))) else {
            return expected;
        };
        self.seen.shares.push(Measure(link, rows / believed));
        self.judge(landmark.estimate, rows);
        rows
    }

    fn judge(&mut self, estimate: f64, rows: f64) {
        let (less, more) = (estimate.min(rows), estimate.max(rows));
        self.seen.is_misjudged |= more > NEGLIGIBLE_ROWS && more > TOLERATED_FACTOR * less;
    }

    fn note_cost(&mut self, kind: SubplanKind, landmark: &Landmark, node: &'a Measured<'a>) {
        let scans = scans(node);
        let tables = scans
            .iter()
            .map(|(scan, _)| FullName::new(scan.catalog(), &scan.scan().table.name));
        let tables: BTreeSet<_> = tables
            .filter(|it| self.catalogs.get(&it.catalog).is_some())
            .map(|it| it.to_string())
            .collect();
        if tables.is_empty() {
            return;
        }
        if let (SubplanKind::Scan, [(scan, figures)]) = (kind, &scans[..]) {
            self.seen.lookups.extend(lookups(scan, figures, node));
        }
        self.seen.subplans.push(Subplan {
            kind,
            signature: landmark.work,
            tables,
            cpu_micros: node.cpu_nanos() / 1000,
        });
    }
}

/// Its rows as they would be with no filter from above. `None` if nothing speaks against what was expected.
fn believed_rows(Found { node, is_cut_short }: Found<'_>, expected: f64) -> Option<f64> {
    let (seen, (factor, is_thinned_more)) = (output_rows(node)? as f64, thinning(node));
    let is_certain = !is_cut_short && !is_thinned_more && (factor == 1.0 || seen >= TELLING_ROWS);
    Some((seen * factor).max(1.0)).filter(|rows| is_certain || *rows > expected)
}

fn lookups(scan: &ScanExec, figures: &Measured<'_>, filtered: &Measured<'_>) -> Vec<Lookup> {
    let (read, has_index) = (scan.scan(), scan.constraint().pruner().is_some());
    let asked = read
        .constraint
        .summary()
        .filter(|_| scan.reads_files && !has_index);
    let lookup = |(position, domain): (usize, tributary_spi::Domain)| {
        let (column, values) = (read.table.columns.get(position)?, domain.values()?);
        Some(Lookup {
            table: FullName::new(scan.catalog(), &read.table.name),
            column: column.name.clone(),
            value: values
                .first()
                .filter(|_| values.len() <= MOST_LOOKED_UP_VALUES)?
                .to_scalar(&column.ty)?,
            table_rows: scan.estimate().rows?,
            kept_rows: output_rows(filtered)?
                + figures.skipped_rows().map(|(_, rows)| rows).sum::<u64>(),
            splits: figures.figure(SPLITS)?,
            cpu_nanos: filtered.cpu_nanos(),
        })
    };
    asked.into_iter().flatten().filter_map(lookup).collect()
}
