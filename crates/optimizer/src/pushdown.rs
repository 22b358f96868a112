//! Has a source that runs SQL compute whole subqueries: `Aggregate(Join(a, b))` => `Scan(query)`.
//!
//! The connector says which nodes its source answers exactly as we would. This rule only chooses,
//! among the subtrees made of such nodes, those that leave the least to fetch. Scans keep no order,
//! so a top-N is sent and also stays here, to sort its few rows again.

use std::sync::Arc;

use arrow::datatypes::{Field, Schema};
use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Expr, ExprSchemable, Filter, LogicalPlan, Projection, Sort, TableScan, TableScanBuilder,
    TableSource,
};
use itertools::Itertools;
use tributary_spi::{Catalog, Declined, Scan, SqlType, Table};

use crate::Optimizer;
use crate::estimate::Rows;
use crate::fallible::can_fail;
use crate::plans::{assignments, filter, project, substitute, with_inputs};

/// A statement costs as much as fetching this many rows, so small results are not worth weighing.
const ROWS_PER_STATEMENT: f64 = 500.0;
/// What a source takes for each pair of rows that a join makes beyond those of its inputs.
const SOURCE_PAIR_COST: f64 = 20.0;
/// Keys that nobody has counted are taken to leave this share of the rows.
const UNCOUNTED_GROUPS: f64 = 0.1;

/// A leaf whose source can be asked for more.
#[derive(Clone)]
pub struct RemoteScan {
    pub catalog: Catalog,
    pub scan: Scan,
    /// Whether this rule made it.
    pub is_query: bool,
}

/// A node with all that is below it, as its source would run it.
#[derive(Clone)]
struct Whole {
    catalog: Catalog,
    scan: Scan,
    /// False while it holds no more than what an earlier pass has sent or chosen to keep.
    is_new: bool,
    /// Whether the node above may count on the order of its rows.
    is_ordered: bool,
    /// By how much it is thought to have fewer rows than its estimate.
    shrinkage: f64,
    source_work: f64,
}

#[derive(Clone)]
struct Choice {
    /// `None` if the plan is best as it is.
    best: Option<LogicalPlan>,
    /// Of all that `best` fetches.
    cost: f64,
    rows: Rows,
    whole: Option<Whole>,
    /// The leaves of `best` that have not been told why the node above them stays here.
    unexplained: Vec<Arc<dyn TableSource>>,
}

impl Optimizer<'_> {
    pub(crate) fn push_down(&self, plan: &LogicalPlan) -> Result<Option<LogicalPlan>> {
        Ok(self.choose(plan)?.best)
    }

    fn choose(&self, plan: &LogicalPlan) -> Result<Choice> {
        if let LogicalPlan::Sort(sort @ Sort { fetch: Some(_), .. }) = plan
            && let LogicalPlan::Projection(projection) = sort.input.as_ref()
        {
            return self.choose_above(plan, vec![self.choose_below_top(sort, projection)?]);
        }
        let inputs = plan.inputs().into_iter().map(|input| self.choose(input));
        self.choose_above(plan, inputs.try_collect()?)
    }

    /// A projection that stays here need not keep the top-N above it here too.
    fn choose_below_top(&self, top: &Sort, projection: &Projection) -> Result<Choice> {
        let below = self.choose(&projection.input)?;
        let projected = self.choose_above(&top.input, vec![below.clone()])?;
        if projected.whole.is_some() || !below.whole.as_ref().is_some_and(|it| it.is_new) {
            return Ok(projected);
        }
        let values = assignments(projection).map(|(name, value)| (name, value.clone()));
        let values = values.collect();
        let keys = top
            .expr
            .iter()
            .map(|key| Ok(key.with_expr(substitute(&key.expr, &values)?)));
        let early = LogicalPlan::Sort(Sort {
            expr: keys.collect::<Result<_>>()?,
            input: Arc::clone(&projection.input),
            fetch: top.fetch,
        });
        match self.choose_above(&early, vec![below])? {
            sent if sent.whole.as_ref().is_some_and(is_readable) && sent.best.is_some() => {
                self.choose_above(&top.input, vec![sent])
            }
            _ => Ok(projected),
        }
    }

    fn choose_above(&self, plan: &LogicalPlan, inputs: Vec<Choice>) -> Result<Choice> {
        let mut choice = Choice {
            best: with_inputs(plan, inputs.iter().map(|it| it.best.clone()).collect())?,
            cost: inputs.iter().map(|it| it.cost).sum(),
            rows: self.guess_from(plan, inputs.iter().map(|it| it.rows.clone()).collect()),
            whole: None,
            unexplained: Vec::new(),
        };
        let Some(link) = choice.rows.link else {
            return Ok(choice);
        };
        if let LogicalPlan::TableScan(scan) = plan {
            self.tables.explain(&scan.source, None);
            choice.cost = link.cost(choice.rows.count, choice.rows.width());
            choice.unexplained.push(Arc::clone(&scan.source));
            choice.whole = self.tables.remote(scan).map(|remote| Whole {
                catalog: remote.catalog,
                scan: remote.scan,
                is_new: !remote.is_query,
                is_ordered: false,
                shrinkage: 1.0,
                source_work: 0.0,
            });
            return Ok(choice);
        }
        let parts: Option<Vec<_>> = inputs.iter().map(|it| it.whole.as_ref()).collect();
        let Some(parts @ [first, ..]) = parts.as_deref() else {
            return Ok(choice);
        };
        choice.unexplained = inputs
            .iter()
            .flat_map(|it| it.unexplained.clone())
            .collect();
        let scans = parts.iter().map(|part| part.scan.clone()).collect_vec();
        let table = match (first.catalog.connector.push_down(plan, &scans), plan) {
            (Ok(table), _) => table,
            (Err(Declined(reason)), LogicalPlan::Filter(filter)) => {
                return self.send_some_terms(filter, first, choice, reason);
            }
            (Err(Declined(reason)), _) => return Ok(self.keep_here(plan, choice, &reason)),
        };
        let whole = Whole {
            scan: whole_scan(table),
            ..whole_of(plan, parts, &inputs, &choice.rows)
        };
        let cost =
            link.cost(choice.rows.count * whole.shrinkage, choice.rows.width()) + whole.source_work;
        let is_cheaper = match plan {
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => cost < choice.cost,
            _ => cost <= choice.cost + link.cost(ROWS_PER_STATEMENT, 0.0),
        };
        match plan {
            _ if !whole.is_new || !is_readable(&whole) => {}
            LogicalPlan::Sort(Sort { fetch: None, .. }) => {
                choice = self.keep_here(plan, choice, "without a limit, it saves no rows");
            }
            LogicalPlan::Sort(_) if is_cheaper => {
                choice = self.send(plan, &whole, Vec::new(), Choice { cost, ..choice })?;
                choice.best = with_inputs(plan, vec![choice.best])?;
            }
            _ if whole.is_ordered => {}
            _ if is_cheaper => {
                choice = self.send(plan, &whole, Vec::new(), Choice { cost, ..choice })?
            }
            LogicalPlan::Projection(_) | LogicalPlan::SubqueryAlias(_) => {}
            _ => {
                choice = self.keep_here(plan, choice, "it would cost more than fetching its input")
            }
        }
        choice.whole = Some(whole);
        Ok(choice)
    }

    /// A term that can fail is not sent ahead of one that stays, which may be its guard.
    fn send_some_terms(
        &self,
        node: &Filter,
        input: &Whole,
        mut choice: Choice,
        mut reason: String,
    ) -> Result<Choice> {
        let (mut whole, mut sent, mut kept) = (input.clone(), false, Vec::new());
        for term in split_conjunction(&node.predicate) {
            if kept.is_empty() || !can_fail(term, node.input.schema()) {
                let alone = filter(node.input.as_ref().clone(), vec![term.clone()])?;
                match whole
                    .catalog
                    .connector
                    .push_down(&alone, std::slice::from_ref(&whole.scan))
                {
                    Ok(table) => {
                        (whole.scan, sent) = (whole_scan(table), true);
                        continue;
                    }
                    Err(Declined(why)) if kept.is_empty() => reason = why,
                    Err(_) => {}
                }
            }
            kept.push(term.clone());
        }
        if sent
            && input.is_new
            && !input.is_ordered
            && input.source_work == 0.0
            && is_readable(&whole)
        {
            choice = self.send(&node.input, &whole, kept.clone(), choice)?;
            choice.best = choice.best.map(|read| filter(read, kept)).transpose()?;
        }
        Ok(self.keep_here(&LogicalPlan::Filter(node.clone()), choice, &reason))
    }

    /// Makes a scan with the columns of `plan` the choice. `hints` are filters above it.
    fn send(
        &self,
        plan: &LogicalPlan,
        whole: &Whole,
        hints: Vec<Expr>,
        mut choice: Choice,
    ) -> Result<Choice> {
        let (table, wanted) = (&whole.scan.table, plan.schema());
        let fields = wanted.fields().iter().zip(&table.columns);
        let fields =
            fields.map(|(field, column)| Field::new(field.name(), column.ty.arrow_type(), true));
        let schema = Arc::new(Schema::new(fields.collect_vec()));
        let source = self.tables.query(
            whole.catalog.clone(),
            Arc::clone(table),
            schema,
            choice.rows.to_estimate(),
        );
        let read = TableScanBuilder::new("sent", Arc::clone(&source)).build()?;
        let values = wanted
            .iter()
            .zip(read.projected_schema.columns())
            .map(|(own, column)| {
                let value =
                    Expr::Column(column).cast_to(own.1.data_type(), &read.projected_schema)?;
                Ok((Column::from(own), value))
            });
        let values: Vec<_> = values.collect::<Result<_>>()?;
        let read = LogicalPlan::TableScan(TableScan {
            filters: hints,
            ..read
        });
        (choice.best, choice.unexplained) = (Some(project(read, values)?), vec![source]);
        Ok(choice)
    }

    fn keep_here(&self, plan: &LogicalPlan, mut choice: Choice, reason: &str) -> Choice {
        let what = match plan {
            LogicalPlan::Aggregate(_) => "the aggregation",
            LogicalPlan::Filter(_) => "a filter",
            LogicalPlan::Join(_) => "the join",
            LogicalPlan::Limit(_) => "the limit",
            LogicalPlan::Projection(_) => "an expression",
            LogicalPlan::Sort(_) => "the sort",
            LogicalPlan::Union(_) => "the union",
            LogicalPlan::Window(_) => "the window",
            _ => "the next step",
        };
        for leaf in std::mem::take(&mut choice.unexplained) {
            self.tables
                .explain(&leaf, Some(format!("{what}, because {reason}")));
        }
        choice
    }
}

fn whole_scan(table: Table) -> Scan {
    let columns = (0..table.columns.len()).collect();
    Scan::new(Arc::new(table), columns)
}

fn is_readable(whole: &Whole) -> bool {
    let mut columns = whole.scan.table.columns.iter();
    columns.all(|column| column.ty != SqlType::Unknown)
}

/// All but the scan, which is that of the first part.
fn whole_of(plan: &LogicalPlan, parts: &[&Whole], inputs: &[Choice], rows: &Rows) -> Whole {
    let mut whole = Whole {
        is_new: parts.iter().any(|part| part.is_new),
        shrinkage: parts.iter().map(|part| part.shrinkage).fold(0.0, f64::max),
        source_work: parts.iter().map(|part| part.source_work).sum(),
        ..parts[0].clone()
    };
    let counts = || {
        inputs
            .iter()
            .zip(parts)
            .map(|(input, part)| input.rows.count * part.shrinkage)
    };
    match plan {
        LogicalPlan::Sort(_) => whole.is_ordered = true,
        LogicalPlan::Aggregate(aggregate) => {
            let mut keys = aggregate.group_expr.iter();
            if !keys.all(|key| inputs[0].rows.values(key).spread.is_counted) {
                whole.shrinkage *= UNCOUNTED_GROUPS;
            }
            (whole.is_new, whole.is_ordered) = (true, false);
        }
        LogicalPlan::Join(join) => {
            let scans = parts.iter().map(|part| part.scan.clone()).collect_vec();
            let pairs = if whole.catalog.connector.joins_by_key(join, &scans) {
                rows.count * whole.shrinkage
            } else {
                counts().product()
            };
            let free = counts().sum::<f64>() + ROWS_PER_STATEMENT;
            whole.source_work += SOURCE_PAIR_COST * (pairs - free).max(0.0);
            (whole.is_new, whole.is_ordered) = (true, false);
        }
        LogicalPlan::Union(_) | LogicalPlan::Window(_) => whole.is_ordered = false,
        _ => {}
    }
    whole
}
