//! Orders joins by their estimated cost.
//!
//! `region` takes a tree of joins apart, `graph` prices any join of two of its parts, `search`
//! finds the cheapest tree, and `assembly` makes a plan of it.

mod assembly;
mod graph;
mod measured;
mod region;
mod search;

use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;

use self::graph::Graph;
use self::region::Region;
use crate::Optimizer;
use crate::plans::rewrite_inputs;

/// Each of them takes one more search.
const MAX_SEMI_JOINS_TRIED: usize = 4;
/// A semi-join stays unless the inner join is clearly cheaper.
const CLEAR_GAIN: f64 = 0.9;

/// A set of a region's relations, one bit for each.
type Set = u64;

fn members(set: Set) -> impl Iterator<Item = usize> + Clone {
    let rests = std::iter::successors(Some(set), |rest| Some(rest & rest.wrapping_sub(1)));
    rests
        .take_while(|rest| *rest != 0)
        .map(|rest| rest.trailing_zeros() as usize)
}

fn covers(set: Set, part: Set) -> bool {
    set & part == part
}

impl Optimizer<'_> {
    pub(crate) fn order_joins(&self, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        let Some(mut region) = Region::of(plan)? else {
            return rewrite_inputs(plan, &|input| self.order_joins(input));
        };
        for relation in &mut region.relations {
            if let Some(ordered) = self.order_joins(&relation.plan)? {
                relation.plan = ordered;
            }
        }
        let search = |region: Region| {
            let rows = region
                .relations
                .iter()
                .map(|relation| self.guess(&relation.plan));
            let rows = rows.collect();
            let graph = Graph::new(region, rows, self.measures);
            (search::cheapest(&graph), graph)
        };
        let relations = region.relations.len();
        let (mut tree, mut graph) = search(region.clone());
        let mut tries = if self.switches.semi_join_to_inner {
            MAX_SEMI_JOINS_TRIED
        } else {
            0
        };
        for index in 0..relations {
            if tries > 0
                && let Some(other_region) = region.with_inner_join(index)?
            {
                tries -= 1;
                if let (Some(other), other_graph) = search(other_region.clone())
                    && tree
                        .as_ref()
                        .is_none_or(|tree| other.cost < CLEAR_GAIN * tree.cost)
                {
                    (tree, graph, region) = (Some(other), other_graph, other_region);
                }
            }
        }
        tree.map(|tree| graph.assemble(&tree)).transpose()
    }
}
