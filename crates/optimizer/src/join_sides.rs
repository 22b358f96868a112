//! Which side of each join is built into a table, and whether all tasks get the whole of it.

use datafusion::error::Result;
use datafusion::logical_expr::{Join, JoinType, LogicalPlan};
use itertools::Itertools;

use crate::estimate::{Rows, key_pairs, matched_share};
use crate::link::fetching;
use crate::plans::with_inputs;
use crate::{Advice, JoinDistribution, Machines, Optimizer};

/// Costs are in the time that one row takes to probe a table.
pub(crate) const BUILD_COST: f64 = 3.0;
const REPARTITION_COST: f64 = 2.0;
const NETWORK_COST: f64 = 6.0;
/// A row of this size costs twice what a narrow one does.
const DOUBLING_BYTES: f64 = 48.0;
/// The share of a side's work that its rows take once a dynamic filter can drop them.
const FILTERED_WORK: f64 = 0.5;
/// Building a table this small takes no time worth sharing.
const SMALL_BUILD_ROWS: f64 = 50_000.0;

pub(crate) fn weight(rows: f64, row_bytes: f64) -> f64 {
    rows * (1.0 + row_bytes / DOUBLING_BYTES)
}

/// The work that a side is spared if only this share of its rows has a match.
pub(crate) fn spared(work: f64, matched: f64) -> f64 {
    FILTERED_WORK * work * (1.0 - matched)
}

impl Optimizer<'_> {
    pub(crate) fn choose_join_sides(
        &self,
        plan: &LogicalPlan,
        machines: Machines,
    ) -> Result<(Option<LogicalPlan>, Rows)> {
        let inputs = plan
            .inputs()
            .into_iter()
            .map(|input| self.choose_join_sides(input, machines));
        let (inputs, rows): (Vec<_>, Vec<_>) = inputs.process_results(|all| all.unzip())?;
        let mut changed = with_inputs(plan, inputs)?;
        if let (LogicalPlan::Join(join), [left, right]) = (plan, &rows[..]) {
            let builds_right = builds_right(join, left, right);
            let (build, probe) = if builds_right {
                (right, left)
            } else {
                (left, right)
            };
            let advice = Advice::Join {
                builds_right,
                broadcasts: self.broadcasts(build, probe, machines),
            };
            changed = Some(advice.above(changed.unwrap_or_else(|| plan.clone())));
        }
        Ok((changed, self.guess_from(plan, rows)))
    }

    fn broadcasts(&self, build: &Rows, probe: &Rows, machines: Machines) -> bool {
        match self.switches.join_distribution {
            JoinDistribution::Broadcast => return true,
            JoinDistribution::Partitioned => return false,
            JoinDistribution::Automatic => {}
        }
        let (workers, threads) = (machines.workers as f64, machines.threads as f64);
        let network = NETWORK_COST * (workers - 1.0) / workers;
        let (built, probed) = (
            weight(build.count, build.width()),
            weight(probe.count, probe.width()),
        );
        // One thread of each worker builds the whole table, while its others wait.
        let copying = built * (BUILD_COST * (workers * threads - 1.0) + network * workers);
        let shuffling = (built + probed) * (REPARTITION_COST + network);
        let mut room = machines.memory_bytes as f64 / 8.0;
        if machines.workers > 1 {
            room = room.min(self.switches.max_broadcast_bytes as f64);
        }
        build.count * build.width() <= room
            && (build.count <= SMALL_BUILD_ROWS || copying <= shuffling)
    }
}

fn builds_right(join: &Join, left: &Rows, right: &Rows) -> bool {
    use JoinType::{Full, Left, LeftAnti, LeftMark, Right, RightAnti, RightMark};
    let keys = key_pairs(join, left, right);
    let flipped: Vec<_> = keys.iter().map(|(left, right)| (*right, *left)).collect();
    let cost = |build: &Rows, probe: &Rows, keys: &[_], keeps_unmatched: bool| {
        let matched = match keeps_unmatched || join.on.is_empty() {
            true => 1.0,
            false => matched_share(keys, build.count),
        };
        let work = probe.work.min(probe.count * 20.0);
        BUILD_COST * weight(build.count, build.width()) + probe.count
            - spared(work, matched).min(BUILD_COST * build.count)
            + fetching(build.as_input(), probe.as_input(), matched)
    };
    let keeps_left = matches!(join.join_type, Full | Left | LeftAnti | LeftMark);
    let keeps_right = matches!(join.join_type, Full | Right | RightAnti | RightMark);
    !join.null_aware
        && cost(right, left, &keys, keeps_left) <= cost(left, right, &flipped, keeps_right)
}
