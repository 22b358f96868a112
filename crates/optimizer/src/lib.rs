//! Chooses among plans that give the same answer, by estimates of their cost.
//!
//! Start at [`Optimizer`]. It has DataFusion simplify a plan first. Then each rule is one
//! file with one of the [`Switches`]. What only physical operators can do is left as a [`Hint`].
//!
//! Estimates shape the plan and never the answer. An expression that can fail is never shown a row
//! that it would not have seen as the query was written. This crate does no I/O.

mod alternatives;
mod block;
mod derived_predicates;
mod differing_row;
mod domains;
mod early_aggregation;
mod estimate;
mod fallible;
mod fences;
mod filter_pushdown;
mod hint;
mod join_order;
mod join_sides;
mod link;
mod measures;
mod plans;
mod pushdown;
mod sharing;
mod signature;
mod simplification;
mod subtotals;
mod summaries;
mod top_n;

use std::cell::Cell;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, TableScan, TableSource};
use datafusion::optimizer::OptimizerRule;
use datafusion::optimizer::optimize_projections::OptimizeProjections;
use tributary_spi::{Catalog, Estimate, Site, Summary, Table};

pub use block::equated_columns;
pub use domains::{constraint, exact_domain, in_any_of};
pub use hint::{Advice, Hint};
pub use measures::{Landmark, LandmarkKind, Measures};
pub use pushdown::RemoteScan;
pub use sharing::Plans;
pub use signature::{Digest, Signature, signature_of};
pub use subtotals::{DIVISION, FUNCTIONS_WITH_SUBTOTALS};
pub use summaries::{Aggregation, Outlined};

/// What the optimizer needs of the leaves of a plan.
pub trait Tables {
    /// Has an entry for each column of the scan's projection.
    fn estimate(&self, scan: &TableScan) -> Estimate;

    fn are_same(&self, one: &TableScan, other: &TableScan) -> bool;

    /// Differs for each scan of a plan, and looks random.
    fn identity(&self, scan: &TableScan) -> u64;

    /// A table that holds the result of the shared plan of this number.
    fn shared(
        &self,
        number: usize,
        schema: SchemaRef,
        estimate: Estimate,
    ) -> Result<Arc<dyn TableSource>>;

    /// Set if its source runs SQL.
    fn site(&self, scan: &TableScan) -> Option<Site>;

    fn remote(&self, scan: &TableScan) -> Option<RemoteScan>;

    fn table(&self, catalog: Catalog, table: Arc<Table>, schema: SchemaRef)
    -> Arc<dyn TableSource>;

    /// The leaf that reads a table which a connector has made of a subquery.
    fn query(
        &self,
        catalog: Catalog,
        table: Arc<Table>,
        schema: SchemaRef,
        estimate: Estimate,
    ) -> Arc<dyn TableSource>;

    /// Notes what stays here above a leaf, and why.
    fn explain(&self, leaf: &Arc<dyn TableSource>, kept: Option<String>);
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum JoinDistribution {
    #[default]
    Automatic,
    Partitioned,
    Broadcast,
}

#[derive(Debug, Clone, Default)]
pub struct Switches {
    pub derived_predicates: bool,
    pub differing_row: bool,
    pub early_aggregation: bool,
    pub join_distribution: JoinDistribution,
    pub join_order: bool,
    pub max_broadcast_bytes: u64,
    pub semi_join_to_inner: bool,
    pub sharing: bool,
    pub subquery_pushdown: bool,
    pub top_n: bool,
}

/// What a query runs on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Machines {
    pub workers: usize,
    /// On each of them.
    pub threads: usize,
    pub memory_bytes: usize,
}

pub struct Optimizer<'a> {
    state: &'a SessionState,
    tables: &'a dyn Tables,
    switches: &'a Switches,
    measures: &'a Measures,
    /// How many columns have been named, in all the plans of the query.
    names: Cell<usize>,
}

impl<'a> Optimizer<'a> {
    pub fn new(
        state: &'a SessionState,
        tables: &'a dyn Tables,
        switches: &'a Switches,
        measures: &'a Measures,
    ) -> Self {
        Self {
            state,
            tables,
            switches,
            measures,
            names: Cell::new(0),
        }
    }

    /// The rules that need no estimate, and that change what is asked of tables.
    pub fn prepare(&self, plan: &LogicalPlan, summaries: &[Summary]) -> Result<LogicalPlan> {
        let derives = self.switches.derived_predicates;
        let (rules, keeps_distinct) = (
            simplification::rules(derives, false),
            summaries.iter().any(summaries::has_distinct_call),
        );
        let mut plan = self.simplify(plan, keeps_distinct)?;
        let shorter = if summaries.is_empty() {
            None
        } else {
            self.read_summaries(&plan, summaries)?
        };
        if keeps_distinct || shorter.is_some() {
            plan = rules.optimize(shorter.unwrap_or(plan), self.state, |_, _| {})?;
        }
        if derives && let Some(narrower) = derived_predicates::derive(&plan)? {
            plan = rules.optimize(narrower, self.state, |_, _| {})?;
        }
        simplification::finish(plan, self.state)
    }

    /// With `keeps_distinct`, a `DISTINCT` aggregate stays one call.
    fn simplify(&self, plan: &LogicalPlan, keeps_distinct: bool) -> Result<LogicalPlan> {
        let options = self.state.config_options();
        let plan = self
            .state
            .analyzer()
            .execute_and_check(plan.clone(), options, |_, _| {})?;
        let rules = simplification::rules(self.switches.derived_predicates, keeps_distinct);
        Ok(fences::take_down(rules.optimize(plan, self.state, |_, _| {})?)?.data)
    }

    /// The rules that go by estimates. The result is for the physical planner alone.
    pub fn optimize(&self, mut plan: LogicalPlan, machines: Machines) -> Result<Plans> {
        // First as the query is written, since the other rules make it harder to send whole.
        if self.switches.subquery_pushdown {
            plan = self.push_down(&plan)?.unwrap_or(plan);
        }
        let mut plans = self.share(plan)?;
        let shared = plans.shared.iter_mut().map(|(_, plan)| plan);
        for plan in shared.chain([&mut plans.main]) {
            *plan = self.optimize_one(std::mem::take(plan), machines)?;
        }
        Ok(plans)
    }

    fn optimize_one(&self, mut plan: LogicalPlan, machines: Machines) -> Result<LogicalPlan> {
        type Rule<'a> = fn(&Optimizer<'a>, &LogicalPlan) -> Result<Option<LogicalPlan>>;
        let rules: [(bool, Rule<'a>); 4] = [
            (self.switches.differing_row, Self::group_differing_rows),
            (self.switches.join_order, Self::order_joins),
            (self.switches.early_aggregation, Self::aggregate_early),
            (self.switches.subquery_pushdown, Self::push_down),
        ];
        for (_, rule) in rules.into_iter().filter(|(is_on, _)| *is_on) {
            if let Some(better) = rule(self, &plan)? {
                plan = OptimizeProjections::new().rewrite(better, self.state)?.data;
            }
        }
        if self.switches.top_n {
            plan = top_n::hint(&plan)?.unwrap_or(plan);
        }
        Ok(self.choose_join_sides(&plan, machines)?.0.unwrap_or(plan))
    }

    /// No symbol of the analyzer ends this way, as it has only lower case.
    fn new_column(&self, stem: &str) -> Column {
        self.names.set(self.names.get() + 1);
        Column::new_unqualified(format!("{stem}_N{}", self.names.get()))
    }
}
