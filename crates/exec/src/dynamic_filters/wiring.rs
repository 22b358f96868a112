//! Follows each key of a join down its probe side, to the scans whose rows it may drop.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::coop::CooperativeExec;
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::utils::build_join_schema;
use datafusion::physical_plan::joins::{CrossJoinExec, HashJoinExec, NestedLoopJoinExec};
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::union::{InterleaveExec, UnionExec};
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use tributary_spi::KeyFilter;

use super::{FilterUse, ResultFilter};
use crate::operators::{GroupTopExec, JoinExec, OpaqueExec, ScanExec, SharingExec, column_sources};
use crate::rules::rewrite;
use crate::short_circuit::can_fail;
use crate::stages;

type Plan = Arc<dyn ExecutionPlan>;

/// More filters than this on one scan are unlikely to drop anything further.
const MAX_FILTERS_PER_SCAN: usize = 16;

/// Puts our join in the place of each hash join and, if `filtering`, connects it to scans. So it
/// does for the first filters, which test these columns of the plan's result.
pub(crate) fn wire_joins(plan: Plan, filtering: bool, results: &[ResultFilter]) -> Result<Plan> {
    let wiring = RefCell::new(Wiring {
        filters: results.len() as u32,
        uses: HashMap::new(),
    });
    let plan = plan.transform_up(|node| {
        let Some(join) = node
            .downcast_ref::<HashJoinExec>()
            .filter(|join| !join.null_aware)
        else {
            return Ok(Transformed::no(node));
        };
        let filters = if filtering {
            wiring.borrow_mut().filters_of(join)
        } else {
            Vec::new()
        };
        Ok(Transformed::yes(
            Arc::new(JoinExec::new(join.builder().build()?, filters)) as Plan,
        ))
    });
    let (plan, mut wiring) = (plan.data()?, wiring.into_inner());
    for (filter, result) in (0..).zip(results).filter(|_| filtering) {
        let above = Above {
            null_passes: result.keys.domain.null_passes(),
            may_fail: false,
        };
        wiring.connect(filter, &plan, result.column, above);
    }
    let uses = wiring.uses;
    rewrite(plan, |node| {
        let scan = node.downcast_ref::<ScanExec>();
        Ok(scan.and_then(|scan| {
            Some(Arc::new(scan.clone().with_filters(uses.get(&scan.id())?.clone())) as Plan)
        }))
    })
}

struct Wiring {
    filters: u32,
    /// By the number of the scan.
    uses: HashMap<u32, Vec<FilterUse>>,
}

/// What lies between an operator and the join that makes the filter.
#[derive(Clone, Copy)]
struct Above {
    null_passes: bool,
    /// Whether something is computed there that can fail.
    may_fail: bool,
}

impl Wiring {
    fn filters_of(&mut self, join: &HashJoinExec) -> Vec<FilterUse> {
        use JoinType::{Full, Right, RightAnti, RightMark};
        let mut made = Vec::new();
        if matches!(join.join_type(), Full | Right | RightAnti | RightMark) {
            return made;
        }
        let null_passes = join.null_equality() == NullEquality::NullEqualsNull;
        let may_fail = join.on().iter().any(|(_, key)| can_fail(key));
        let above = Above {
            null_passes,
            may_fail,
        };
        for (position, (_, key)) in join.on().iter().enumerate() {
            let layout = key.data_type(&join.right().schema());
            let column = column_of(key, join.right())
                .filter(|_| layout.is_ok_and(|layout| KeyFilter::supports(&layout)));
            let filter = self.filters;
            if column.is_some_and(|column| self.connect(filter, join.right(), column, above)) {
                made.push(FilterUse { filter, position });
                self.filters += 1;
            }
        }
        made
    }

    /// Returns whether any scan takes the filter.
    fn connect(&mut self, filter: u32, plan: &Plan, column: usize, above: Above) -> bool {
        let (mut pending, mut is_used) = (vec![(plan, column, above)], false);
        while let Some((node, position, above)) = pending.pop() {
            match node.downcast_ref::<ScanExec>() {
                Some(scan) if scan.can_be_filtered() => {
                    let uses = self.uses.entry(scan.id()).or_default();
                    let used = FilterUse { filter, position };
                    if uses.len() < MAX_FILTERS_PER_SCAN && !uses.contains(&used) {
                        uses.push(used);
                        is_used = true;
                    }
                }
                _ => {
                    let may_fail = above.may_fail || may_fail_on_rows(node);
                    let found = sources(node, position, above).into_iter();
                    pending.extend(
                        found.map(|(input, column)| (input, column, Above { may_fail, ..above })),
                    );
                }
            }
        }
        is_used
    }
}

fn may_fail_on_rows(node: &Plan) -> bool {
    let mut fails = node.is::<AggregateExec>()
        || node.is::<BoundedWindowAggExec>()
        || node.is::<WindowAggExec>();
    let visited = node.apply_expressions(&mut |expr| {
        fails |= can_fail(expr);
        Ok(TreeNodeRecursion::Continue)
    });
    fails || visited.is_err()
}

/// The column whose values the expression has, perhaps as wider integers.
fn column_of(expr: &PhysicalExprRef, input: &Plan) -> Option<usize> {
    let Some(cast) = expr.downcast_ref::<CastExpr>() else {
        return expr.downcast_ref::<Column>().map(Column::index);
    };
    let (from, to) = (
        cast.expr().data_type(&input.schema()).ok()?,
        cast.cast_type(),
    );
    let widens = from.is_signed_integer()
        && to.is_signed_integer()
        && from.primitive_width() <= to.primitive_width();
    column_of(cast.expr(), input).filter(|_| widens)
}

/// Columns of the operator's inputs, such that dropping their rows with a value changes only rows of
/// its result that have this value in `column`, or have NULL there and fail the filter too.
fn sources(node: &Plan, column: usize, above: Above) -> Vec<(&Plan, usize)> {
    let inputs = node.children();
    let of_all = |column: Option<usize>| {
        inputs
            .iter()
            .filter_map(|input| Some((*input, column?)))
            .collect()
    };
    let is_window_key = |windows: &[Arc<dyn datafusion::physical_plan::WindowExpr>]| {
        let is_column = |key: &PhysicalExprRef| {
            key.downcast_ref::<Column>()
                .is_some_and(|key| key.index() == column)
        };
        windows
            .iter()
            .all(|window| window.partition_by().iter().any(is_column))
    };
    if node.fetch().is_some() {
        Vec::new()
    } else if node.is::<SharingExec>() {
        Vec::from_iter(inputs.last().map(|main| (*main, column)))
    } else if let Some(join) = node.downcast_ref::<JoinExec>() {
        join_sources(join.plan(), column, above)
    } else if let Some(projection) = node.downcast_ref::<ProjectionExec>() {
        of_all(
            projection
                .expr()
                .get(column)
                .and_then(|value| column_of(&value.expr, projection.input())),
        )
    } else if let Some(filter) = node.downcast_ref::<FilterExec>() {
        of_all(
            filter
                .projection()
                .as_ref()
                .map_or(Some(column), |kept| kept.get(column).copied()),
        )
    } else if let Some(aggregate) = node.downcast_ref::<AggregateExec>() {
        let keys = aggregate.group_expr();
        let is_plain = !keys.has_grouping_set() && aggregate.limit_options().is_none();
        of_all(
            keys.expr()
                .get(column)
                .filter(|_| is_plain)
                .and_then(|(key, _)| column_of(key, aggregate.input())),
        )
    } else if let Some(window) = node.downcast_ref::<BoundedWindowAggExec>() {
        of_all(is_window_key(window.window_expr()).then_some(column))
    } else if let Some(window) = node.downcast_ref::<WindowAggExec>() {
        of_all(is_window_key(window.window_expr()).then_some(column))
    } else if let Some(join) = node.downcast_ref::<CrossJoinExec>() {
        match column.checked_sub(join.left().schema().fields().len()) {
            Some(column) => vec![(join.right(), column)],
            None => vec![(join.left(), column)],
        }
    } else if let Some(join) = node
        .downcast_ref::<NestedLoopJoinExec>()
        .filter(|join| *join.join_type() == JoinType::Inner)
    {
        let (_, all) = build_join_schema(
            &join.left().schema(),
            &join.right().schema(),
            join.join_type(),
        );
        let column = join
            .projection()
            .as_ref()
            .map_or(Some(&column), |kept| kept.get(column));
        let source = column.and_then(|column| all.get(*column));
        Vec::from_iter(source.map(|source| {
            (
                inputs[usize::from(source.side == JoinSide::Right)],
                source.index,
            )
        }))
    } else {
        of_all(passes_rows_through(node).then_some(column))
    }
}

fn passes_rows_through(node: &Plan) -> bool {
    node.is::<CoalescePartitionsExec>()
        || node.is::<CooperativeExec>()
        || node.is::<InterleaveExec>()
        || node.is::<OpaqueExec>()
        || node.is::<RepartitionExec>()
        || node.is::<SortExec>()
        || node.is::<SortPreservingMergeExec>()
        || node.is::<UnionExec>()
        // It is only ever reached by way of its window, and so on a key of its groups.
        || node.is::<GroupTopExec>()
        || stages::only_moves_rows(node)
}

fn join_sources(join: &HashJoinExec, column: usize, above: Above) -> Vec<(&Plan, usize)> {
    // A row that loses its match there is padded with NULLs, which this filter would let through.
    let pads = matches!(
        join.join_type(),
        JoinType::Left | JoinType::Right | JoinType::Full
    );
    let source = column_sources(join).into_iter().nth(column);
    let Some(source) =
        source.filter(|source| source.side != JoinSide::None && !(pads && above.null_passes))
    else {
        return Vec::new();
    };
    if join.fetch().is_some() {
        return Vec::new();
    }
    let own = usize::from(source.side == JoinSide::Right);
    let sides = [join.left(), join.right()];
    let mut keys = join
        .on()
        .iter()
        .map(|(left, right)| [column_of(left, sides[0]), column_of(right, sides[1])]);
    let equal = keys
        .find(|keys| keys[own] == Some(source.index))
        .and_then(|keys| keys[1 - own]);
    // Without the rows of such a side, the join returns rows as unmatched that are not. They are
    // dropped in the end, but must not be computed on before.
    let decides_on_unmatched = match join.join_type() {
        JoinType::Inner | JoinType::LeftSemi | JoinType::RightSemi => [false, false],
        JoinType::Left | JoinType::LeftAnti | JoinType::LeftMark => [false, true],
        JoinType::Right | JoinType::RightAnti | JoinType::RightMark => [true, false],
        JoinType::Full => [true, true],
    };
    [(own, source.index)]
        .into_iter()
        .chain(equal.map(|column| (1 - own, column)))
        .filter(|(side, _)| !(above.may_fail && decides_on_unmatched[*side]))
        .map(|(side, column)| (sides[side], column))
        .collect()
}
