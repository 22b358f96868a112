//! The operators of a plan through all its stages, each with what its tasks reported.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use tributary_proto::{QueryReport, TaskReport};

use crate::operators::{ScanExec, TaskRootExec};
use crate::task::CPU_NANOS;
use crate::{Plan, stages};

type Figures<'a> = BTreeMap<&'a str, u64>;

pub(crate) struct Measured<'a> {
    pub operator: &'a Arc<dyn ExecutionPlan>,
    pub figures: Figures<'a>,
    /// The number and the task count of the stage that its inputs are of, if that is another.
    pub input_stage: Option<(u32, usize)>,
    pub inputs: Vec<Self>,
}

pub(crate) struct Stage<'a> {
    pub number: u32,
    pub task_count: usize,
    /// Each with its depth, and before its inputs.
    pub operators: Vec<(usize, &'a Measured<'a>)>,
}

impl<'a> Measured<'a> {
    pub fn of(plan: &'a Plan, reports: &'a [QueryReport]) -> Self {
        let mut all = HashMap::<(u32, Vec<u32>), Figures<'a>>::new();
        for task in reports.iter().flat_map(|node| &node.tasks) {
            for operator in &task.operators {
                let figures = all.entry((task.stage, operator.path.clone())).or_default();
                for (name, amount) in &operator.figures {
                    *figures.entry(name).or_default() += amount;
                }
            }
        }
        Self::at(stages::top_stage(&plan.root), (0, Vec::new()), &mut all)
    }

    fn at(
        operator: &'a Arc<dyn ExecutionPlan>,
        place: (u32, Vec<u32>),
        all: &mut HashMap<(u32, Vec<u32>), Figures<'a>>,
    ) -> Self {
        let operator = TaskRootExec::skip(operator);
        let input_stage = stages::input_stage(operator);
        let inputs = (0..).zip(operator.children()).map(|(index, input)| {
            let below = input_stage.map_or_else(
                || (place.0, [&place.1[..], &[index]].concat()),
                |(number, _)| (number, Vec::new()),
            );
            Self::at(input, below, all)
        });
        Self {
            operator,
            input_stage,
            inputs: inputs.collect(),
            figures: all.remove(&place).unwrap_or_default(),
        }
    }

    pub fn figure(&self, name: &str) -> Option<u64> {
        self.figures.get(name).copied()
    }

    pub fn scan(&self) -> Option<&'a ScanExec> {
        self.operator.downcast_ref()
    }

    /// With that of all below it.
    pub fn cpu_nanos(&self) -> u64 {
        self.figure(CPU_NANOS).unwrap_or_default()
            + self.inputs.iter().map(Self::cpu_nanos).sum::<u64>()
    }

    /// The rows that each dynamic filter has dropped here.
    pub fn skipped_rows(&self) -> impl Iterator<Item = (u32, u64)> {
        let of_filter = |(name, rows): (&&str, &u64)| {
            Some((
                name.strip_prefix(crate::task::SKIPPED_ROWS)?.parse().ok()?,
                *rows,
            ))
        };
        self.figures.iter().filter_map(of_filter)
    }

    /// The same for splits and row groups.
    pub fn skipped_splits(&self) -> Vec<(u32, u64)> {
        let mut counts = self
            .scan()
            .map(|scan| scan.constraint().ruled_out())
            .unwrap_or_default();
        counts.retain(|(_, splits)| *splits > 0);
        counts
    }

    /// The top one first.
    pub fn stages(&'a self) -> Vec<Stage<'a>> {
        let (mut stages, mut tops) = (Vec::new(), VecDeque::from([(0, 1, self)]));
        while let Some((number, task_count, top)) = tops.pop_front() {
            let (mut operators, mut pending) = (Vec::new(), vec![(0, top)]);
            while let Some((depth, node)) = pending.pop() {
                operators.push((depth, node));
                match node.input_stage {
                    Some((number, tasks)) => {
                        tops.extend(node.inputs.iter().map(|top| (number, tasks, top)))
                    }
                    None => {
                        pending.extend(node.inputs.iter().rev().map(|input| (depth + 1, input)))
                    }
                }
            }
            stages.push(Stage {
                number,
                task_count,
                operators,
            });
        }
        stages
    }
}

impl Stage<'_> {
    /// Each with its node.
    pub fn tasks<'r>(
        &self,
        reports: &'r [QueryReport],
    ) -> impl Iterator<Item = (&'r str, &'r TaskReport)> {
        let (number, all) = (
            self.number,
            reports
                .iter()
                .flat_map(|node| node.tasks.iter().map(|task| (node.node_id.as_str(), task))),
        );
        all.filter(move |(_, task)| task.stage == number)
    }
}
