//! A plan as text, stage by stage, with what its tasks reported.

use std::collections::BTreeMap;
use std::sync::Arc;

use datafusion::common::{human_readable_duration, human_readable_size};
use datafusion::physical_plan::{ExecutionPlan, displayable};
use itertools::Itertools;
use tributary_proto::{QueryReport, TaskReport};
use tributary_spi::Catalogs;

use crate::Plan;
use crate::measured::Measured;
use crate::operators::ScanExec;
use crate::task::{CPU_NANOS, ROWS, SPILLED_BYTES};

/// Without `reports` this is `EXPLAIN`, and with them `EXPLAIN ANALYZE`.
pub fn explain(plan: &Plan, catalogs: &Catalogs, reports: &[QueryReport]) -> String {
    let (mut lines, top) = (Vec::new(), Measured::of(plan, reports));
    for stage in top.stages() {
        lines.push(match (stage.number, stage.task_count) {
            (0, _) => "Stage 0 [coordinator]".to_owned(),
            (number, 1) => format!("Stage {number} [1 task]"),
            (number, tasks) => format!("Stage {number} [{tasks} tasks]"),
        });
        lines.extend(
            stage
                .tasks(reports)
                .map(|(node, task)| task_line(node, task)),
        );
        for (depth, node) in stage.operators {
            let indent = "  ".repeat(depth + 1);
            lines.push(format!(
                "{indent}{}",
                displayable(node.operator.as_ref())
                    .one_line()
                    .to_string()
                    .trim_end()
            ));
            let own = figures_line(&node.figures).map(|line| line + &splits_skipped(node));
            let notes = notes(node.operator, catalogs).chain(own);
            lines.extend(notes.map(|note| format!("{indent}    {note}")));
        }
        lines.push(String::new());
    }
    lines.join("\n")
}

pub(crate) fn notes(
    operator: &Arc<dyn ExecutionPlan>,
    catalogs: &Catalogs,
) -> impl Iterator<Item = String> + use<> {
    source_query(operator, catalogs)
        .into_iter()
        .chain(kept_here(operator))
        .chain(indexes(operator))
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

fn splits_skipped(node: &Measured<'_>) -> String {
    node.skipped_splits()
        .into_iter()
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
