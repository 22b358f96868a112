//! A plan as text, stage by stage, with what its tasks reported.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use datafusion::common::{human_readable_duration, human_readable_size};
use datafusion::physical_plan::{ExecutionPlan, displayable};
use itertools::Itertools;
use tributary_proto::{QueryReport, TaskReport};
use tributary_spi::Catalogs;

use crate::operators::{ScanExec, TaskRootExec};
use crate::task::{CPU_NANOS, ROWS, SPILLED_BYTES};
use crate::{Plan, stages};

/// Without `reports` this is `EXPLAIN`, and with them `EXPLAIN ANALYZE`.
pub fn explain(plan: &Plan, catalogs: &Catalogs, reports: &[QueryReport]) -> String {
    let mut lines = Vec::new();
    let mut stages = VecDeque::from([(0, 1, stages::top_stage(&plan.root))]);
    while let Some((number, task_count, top)) = stages.pop_front() {
        let tasks: Vec<_> = reports
            .iter()
            .flat_map(|node| {
                node.tasks
                    .iter()
                    .filter(|task| task.stage == number)
                    .map(|task| (node.node_id.as_str(), task))
            })
            .collect();
        lines.push(match (number, task_count) {
            (0, _) => "Stage 0 [coordinator]".to_owned(),
            (_, 1) => format!("Stage {number} [1 task]"),
            _ => format!("Stage {number} [{task_count} tasks]"),
        });
        lines.extend(tasks.iter().map(|(node, task)| task_line(node, task)));
        let mut figures = BTreeMap::<&[u32], BTreeMap<&str, u64>>::new();
        for operator in tasks.iter().flat_map(|(_, task)| &task.operators) {
            for (name, amount) in &operator.figures {
                *figures
                    .entry(&operator.path)
                    .or_default()
                    .entry(name)
                    .or_default() += amount;
            }
        }

        let mut pending = vec![(Vec::new(), top)];
        while let Some((path, operator)) = pending.pop() {
            let operator = TaskRootExec::skip(operator);
            let indent = "  ".repeat(path.len() + 1);
            lines.push(format!(
                "{indent}{}",
                displayable(operator.as_ref())
                    .one_line()
                    .to_string()
                    .trim_end()
            ));
            let own = figures.get(&path[..]).and_then(figures_line);
            let notes = source_query(operator, catalogs)
                .into_iter()
                .chain(kept_here(operator))
                .chain(indexes(operator))
                .chain(own.map(|line| line + &splits_skipped(operator)));
            lines.extend(notes.map(|note| format!("{indent}    {note}")));
            let children = operator.children().into_iter().enumerate().rev();
            match stages::input_stage(operator) {
                Some((number, task_count)) => {
                    stages.extend(children.map(|(_, top)| (number, task_count, top)))
                }
                None => pending.extend(
                    children.map(|(index, child)| ([&path[..], &[index as u32]].concat(), child)),
                ),
            }
        }
        lines.push(String::new());
    }
    lines.join("\n")
}

fn source_query(operator: &Arc<dyn ExecutionPlan>, catalogs: &Catalogs) -> Option<String> {
    let planned = operator.downcast_ref::<ScanExec>()?.planned();
    Some(format!(
        "Sent to the source: {}",
        catalogs
            .get(&planned.catalog)?
            .connector
            .describe(&planned.scan)?
    ))
}

fn kept_here(operator: &Arc<dyn ExecutionPlan>) -> Option<String> {
    let kept = operator.downcast_ref::<ScanExec>()?.kept.as_ref()?;
    Some(format!("Not sent: {kept}"))
}

fn indexes(operator: &Arc<dyn ExecutionPlan>) -> Option<String> {
    let planned = operator.downcast_ref::<ScanExec>()?.planned();
    planned.constraint.pruner()?.describe()
}

fn splits_skipped(operator: &Arc<dyn ExecutionPlan>) -> String {
    let scan = operator.downcast_ref::<ScanExec>();
    let counts = scan
        .map(|scan| scan.planned().constraint.ruled_out())
        .unwrap_or_default();
    let nonzero = counts.into_iter().filter(|(_, splits)| *splits > 0);
    nonzero
        .map(|(filter, splits)| format!(", splits_skipped_by_df{filter}: {splits}"))
        .join("")
}

fn size(bytes: u64) -> String {
    human_readable_size(bytes as usize)
}

fn task_line(node: &str, task: &TaskReport) -> String {
    format!(
        "  Task {} on {node}: CPU {}; scanned {} rows ({}, {} read) in {} splits; output {} rows ({})",
        task.index,
        human_readable_duration(task.cpu_nanos),
        task.input_rows,
        size(task.input_bytes),
        size(task.physical_input_bytes),
        task.started_splits,
        task.output_rows,
        size(task.output_bytes),
    )
}

fn figures_line(figures: &BTreeMap<&str, u64>) -> Option<String> {
    let figure = |name: &str| figures.get(name).copied().unwrap_or_default();
    // The operator that deals out a stage's rows is made anew on the worker and reports nothing.
    let mut line = format!(
        "Output: {} rows ({})",
        figures.get(ROWS)?,
        size(figure("output_bytes"))
    );
    line += &format!(", CPU: {}", human_readable_duration(figure(CPU_NANOS)));
    if figure(SPILLED_BYTES) > 0 {
        line += &format!(", spilled: {}", size(figure(SPILLED_BYTES)));
    }
    for (name, amount) in figures
        .iter()
        .filter(|(name, amount)| name.contains("_skipped_by_") && **amount > 0)
    {
        line += &format!(", {name}: {amount}");
    }
    Some(line)
}
