//! Reads a materialized view's query as an [`Outline`], if it is that simple.

use arrow::datatypes::DataType;
use datafusion::common::DFSchema;
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::logical_expr::{Aggregate, Expr, ExprSchemable, LogicalPlan};
use itertools::Itertools;
use tributary_spi::{Conjunction, Groups, KeyFilter, Merge, Outline, Subtotal, region};

use super::fit::Equal;
use super::parts_of;
use crate::Optimizer;
use crate::block::{Block, Numbered};
use crate::domains::exact_domain;
use crate::subtotals::splittable;

pub struct Outlined {
    pub outline: Outline,
    /// Set for an aggregation whose groups can be added to. It has one for each column.
    pub merges: Option<Vec<Merge>>,
}

impl Optimizer<'_> {
    /// `stored` has for each column of the plan what gives its value from the view's table, if anything does.
    pub fn outline(&self, plan: &LogicalPlan, stored: &[Option<Expr>]) -> Result<Option<Outlined>> {
        let plan = self.simplify(plan, true)?;
        let top = Block::of(&plan)?;
        let columns = plan.schema().columns().into_iter().map(Expr::Column);
        let (aggregate, block) = match top.leaves[..] {
            [LogicalPlan::Aggregate(node)] if !top.has_terms() => {
                (Some(node), Block::of(&node.input)?)
            }
            _ => (None, Block::of(&plan)?),
        };
        let leaves = Vec::from_iter(0..block.leaves.len());
        let source = |leaf: &usize| {
            self.tables
                .remote(block.scan(*leaf)?)
                .map(|it| (it.catalog.name, it.scan.table))
        };
        let Some(sources) = leaves.iter().map(source).collect() else {
            return Ok(None);
        };
        let block = block.numbered(&leaves)?;
        let mut outline = Outline {
            sources,
            parts: vec![Conjunction::new()],
            ..Outline::default()
        };
        let equal = Equal::under(&block.terms, &DFSchema::try_from(block.schema.clone())?);
        for term in block.terms.iter().unique() {
            match exact_domain(&equal.unify(term)?, &block.schema) {
                Some((column, domain)) => region::narrow(&mut outline.filter, column, &domain),
                None => outline.terms.push(term.clone()),
            }
        }
        let Some(aggregate) = aggregate else {
            for (column, value) in columns.zip(stored) {
                outline
                    .keys
                    .extend(Some(block.resolve(&column)?).zip(value.clone()));
            }
            return Ok(Some(Outlined {
                outline,
                merges: None,
            }));
        };
        let columns: Vec<_> = columns.map(|it| top.resolve(&it)).try_collect()?;
        grouped(outline, aggregate, &block, columns.iter().zip(stored))
    }
}

/// `columns` are in those of the aggregation.
fn grouped<'a>(
    mut outline: Outline,
    node: &Aggregate,
    block: &Numbered<'_>,
    columns: impl Iterator<Item = (&'a Expr, &'a Option<Expr>)>,
) -> Result<Option<Outlined>> {
    if node
        .group_expr
        .iter()
        .any(|it| matches!(it, Expr::GroupingSet(_)))
    {
        return Ok(None);
    }
    let own: Vec<_> = node
        .group_expr
        .iter()
        .chain(&node.aggr_expr)
        .map(|it| block.resolve(it))
        .try_collect()?;
    let (keys, _) = own.split_at(node.group_expr.len());
    let schema = DFSchema::try_from(block.schema.clone())?;
    let (mut subtotals, mut results, mut merges) = (Vec::new(), Vec::new(), Vec::new());
    for (column, stored) in columns {
        let Some((made, value)) = stored
            .as_ref()
            .and_then(|it| as_made(column, it, node, &own))
        else {
            merges.push(None);
            continue;
        };
        if keys.contains(made) {
            // Other types have values that are one group and still differ, as the two zeros do.
            let is_plain = KeyFilter::supports(&made.get_type(&schema)?);
            merges.push(is_plain.then_some(Merge::Key));
            outline.keys.extend(is_plain.then(|| (made.clone(), value)));
            continue;
        }
        let parts = splittable(made).and_then(|_| parts_of(made));
        merges.push(
            match parts.as_ref().map(|(function, _)| function.as_str()) {
                Some("count" | "$sum" | "$sum_double") => Some(Merge::Sum),
                Some("min") => Some(Merge::Min),
                Some("max") => Some(Merge::Max),
                _ => None,
            },
        );
        subtotals.extend(parts.map(|(function, argument)| Subtotal {
            function,
            argument,
            value: value.clone(),
        }));
        results.push((made.clone(), value));
    }
    let has_all_keys = keys
        .iter()
        .all(|key| outline.keys.iter().any(|(stored, _)| stored == key));
    outline.groups = Some(Groups {
        subtotals,
        results: has_all_keys.then_some(results),
        is_grand_total: keys.is_empty(),
    });
    let merges = merges
        .into_iter()
        .collect::<Option<_>>()
        .filter(|_| has_all_keys);
    Ok(Some(Outlined { outline, merges }))
}

/// The key or the call that a column holds, and that call's value given the stored one.
fn as_made<'a>(
    column: &Expr,
    stored: &Expr,
    node: &Aggregate,
    own: &'a [Expr],
) -> Option<(&'a Expr, Expr)> {
    let made = |expr: &Expr| own.get(node.schema.maybe_index_of_column(expr.try_as_col()?)?);
    let decoding = match column {
        Expr::ScalarFunction(call) if call.name() == "$float_of_key" => call,
        _ => {
            let total = made(without_added_zero(column)).filter(|it| matches!(it, Expr::AggregateFunction(call) if call.func.name().ends_with("_double")));
            return Some((made(column).or(total)?, stored.clone()));
        }
    };
    // `min` and `max` compare floats by a key that is made of them, and turned back afterwards.
    let call = made(decoding.args.first()?)?;
    let (_, Expr::ScalarFunction(mut encoding)) = parts_of(call)? else {
        return None;
    };
    *encoding.args.first_mut()? = stored.clone();
    Some((call, Expr::ScalarFunction(encoding)))
}

/// A sum or an average of doubles ends by adding zero, which whoever reads it from a view does again.
fn without_added_zero(column: &Expr) -> &Expr {
    let uncast = match column {
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Float64 => &cast.expr,
        other => other,
    };
    match uncast {
        Expr::ScalarFunction(call) if call.name() == "$add" => match &call.args[..] {
            [total, Expr::Literal(ScalarValue::Float64(Some(0.0)), _), _] => total,
            _ => column,
        },
        _ => column,
    }
}
