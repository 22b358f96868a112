//! Whether a summary stands for all the rows that a block needs of its sources, and how to get them from it.

use arrow::datatypes::DataType;
use datafusion::logical_expr::cast;
use std::collections::{HashMap, HashSet};

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{Column, DFSchema};
use datafusion::error::Result;
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator,
};
use itertools::Itertools;
use tributary_spi::{Constraint, KeyFilter, Outline, Summary, region};

use super::{Values, parts_of};
use crate::block::{Numbered, equated_columns};
use crate::domains::{constraint, exact_domain};
use crate::fallible::can_fail;
use crate::plans::{Definitions, filter, project, substitute};
use crate::subtotals::Wanted;

/// A stored column has this before its number, until the summary's table has been given names.
const STORED: &str = "stored";

pub(super) struct Fit<'a> {
    outline: &'a Outline,
    block: &'a Numbered<'a>,
    /// Of the numbered columns, and those of the other leaves.
    schema: DFSchema,
    /// The summary's own joins make these the same in all its rows.
    equal: Equal,
    keys: HashMap<Expr, Expr>,
    /// Those that are still to be applied.
    terms: Vec<Expr>,
}

/// For each column that a term equates with others, the first of them all.
#[derive(Default)]
pub(super) struct Equal(Definitions);

impl Equal {
    pub fn under(terms: &[Expr], schema: &DFSchema) -> Self {
        let mut classes: Vec<Vec<&Column>> = Vec::new();
        for (one, other) in terms
            .iter()
            .filter_map(|term| identical_columns(term, schema))
        {
            let touched =
                classes.extract_if(.., |class| class.contains(&one) || class.contains(&other));
            let class = touched.flatten().chain([one, other]).sorted().collect();
            classes.push(class);
        }
        let members = classes.iter().flat_map(|class| {
            class
                .iter()
                .map(|it| (Column::clone(it), Expr::Column(class[0].clone())))
        });
        Self(members.collect())
    }

    fn holds(&self, one: &Column, other: &Column) -> bool {
        self.0
            .get(one)
            .is_some_and(|first| self.0.get(other) == Some(first))
    }

    pub fn unify(&self, expr: &Expr) -> Result<Expr> {
        substitute(expr, &self.0)
    }
}

/// Values of other types can be equal and still differ.
fn identical_columns<'a>(term: &'a Expr, schema: &DFSchema) -> Option<(&'a Column, &'a Column)> {
    let layout = |column: &Column| {
        Expr::Column(column.clone())
            .get_type(schema)
            .ok()
            .filter(KeyFilter::supports)
    };
    equated_columns(term)
        .filter(|(one, other)| layout(one).is_some_and(|it| layout(other) == Some(it)))
}

fn is_same_term(one: &Expr, other: &Expr) -> bool {
    let swapped = |it: &BinaryExpr| {
        Some(BinaryExpr::new(
            it.right.clone(),
            it.op.swap()?,
            it.left.clone(),
        ))
    };
    match (one, other) {
        (Expr::BinaryExpr(one), Expr::BinaryExpr(other))
            if !matches!(one.op, Operator::And | Operator::Or) =>
        {
            one == other || swapped(one).as_ref() == Some(other)
        }
        _ => one == other,
    }
}

/// An expression of the stored columns, which could otherwise be taken for those of the sources.
fn stored(value: &Expr) -> Result<Expr> {
    let rename = |part: Expr| match part {
        Expr::Column(column) => Ok(Transformed::yes(Expr::Column(Column::new(
            Some(STORED),
            column.name,
        )))),
        other => Ok(Transformed::no(other)),
    };
    Ok(value.clone().transform_up(rename)?.data)
}

impl<'a> Fit<'a> {
    pub fn of(outline: &'a Outline, block: &'a Numbered<'a>) -> Result<Option<Self>> {
        let mut schema = DFSchema::try_from(block.schema.clone())?;
        block
            .other_leaves
            .iter()
            .for_each(|leaf| schema.merge(leaf.schema()));
        let (equal, asked_equal) = (
            Equal::under(&outline.terms, &schema),
            Equal::under(&block.terms, &schema),
        );
        let asked_terms: Vec<_> = block.terms.iter().map(|it| equal.unify(it)).try_collect()?;
        let mut applied = Vec::new();
        for term in &outline.terms {
            let is_asked = match identical_columns(term, &schema) {
                Some((one, other)) => asked_equal.holds(one, other),
                None => {
                    applied.push(equal.unify(term)?);
                    asked_terms
                        .iter()
                        .any(|asked| applied.last().is_some_and(|it| is_same_term(it, asked)))
                }
            };
            if !is_asked {
                return Ok(None);
            }
        }

        let asked = asked_terms.iter().fold(Constraint::all(), |all, term| {
            all.and(&constraint(term, &block.schema))
        });
        let held = Vec::from_iter(
            outline
                .parts
                .iter()
                .map(|part| region::intersection(part, &outline.filter)),
        );
        if !asked
            .alternatives()
            .iter()
            .all(|rows| region::is_covered(rows, &held))
        {
            return Ok(None);
        }

        let keys = outline
            .keys
            .iter()
            .map(|(key, value)| Ok((equal.unify(key)?, stored(value)?)));
        let keys = keys.collect::<Result<_>>()?;
        let mut fit = Self {
            outline,
            block,
            schema,
            equal,
            keys,
            terms: Vec::new(),
        };
        let has_joins = outline.sources.len() + block.other_leaves.len() > 1;
        for term in asked_terms.iter().unique() {
            let was_applied = equated_columns(term)
                .is_some_and(|(one, other)| fit.equal.holds(one, other))
                || applied.iter().any(|it| is_same_term(it, term))
                || exact_domain(term, &block.schema).is_some_and(|(column, passing)| {
                    outline
                        .filter
                        .get(&column)
                        .is_some_and(|held| held.is_within(&passing))
                });
            if was_applied {
                continue;
            }
            match fit.in_keys(term)? {
                // It might now be shown rows that a join had dropped.
                Some(_) if has_joins && can_fail(term, &fit.schema) => return Ok(None),
                Some(term) => fit.terms.push(term),
                None => return Ok(None),
            }
        }
        Ok(Some(fit))
    }

    fn resolve(&self, expr: &Expr) -> Result<Expr> {
        self.equal.unify(&self.block.resolve(expr)?)
    }

    /// The same value, from the stored keys and the other leaves alone.
    fn in_keys(&self, expr: &Expr) -> Result<Option<Expr>> {
        let mut is_known = true;
        let replace = |part: Expr| match self.keys.get(&part) {
            Some(value) => Ok(Transformed::new(
                value.clone(),
                true,
                TreeNodeRecursion::Jump,
            )),
            None => {
                is_known &= part.try_as_col().and_then(Summary::position).is_none();
                Ok(Transformed::no(part))
            }
        };
        let value = expr.clone().transform_down(replace)?.data;
        Ok(is_known.then_some(value))
    }

    pub fn keys<'c>(&self, columns: impl IntoIterator<Item = &'c Column>) -> Values {
        let value = |name: &Column| {
            let value = self.in_keys(&self.resolve(&Expr::Column(name.clone()))?)?;
            Ok(value.map(|value| (name.clone(), value)))
        };
        columns.into_iter().map(value).collect()
    }

    pub fn subtotals(&self, wanted: &Wanted) -> Values {
        let Some(mut values) = self.keys(&wanted.keys)? else {
            return Ok(None);
        };
        for (name, call) in &wanted.subtotals {
            let Some((function, argument)) = parts_of(&self.resolve(call)?) else {
                return Ok(None);
            };
            if let Some(value) = self.subtotal(&function, &argument)? {
                values.push((name.clone(), value));
                continue;
            }
            // It would be computed for rows that a join or a FILTER drops.
            let may_fail =
                (wanted.is_below_join || wanted.is_filtered) && can_fail(&argument, &self.schema);
            match self.in_keys(&argument)? {
                Some(value) if !may_fail && matches!(&*function, "min" | "max") => {
                    values.push((name.clone(), value))
                }
                _ => return Ok(None),
            }
        }
        Ok(Some(values))
    }

    fn subtotal(&self, function: &str, argument: &Expr) -> Result<Option<Expr>> {
        for subtotal in self.outline.groups.iter().flat_map(|it| &it.subtotals) {
            if subtotal.function == function && self.equal.unify(&subtotal.argument)? == *argument {
                return stored(&subtotal.value).map(Some);
            }
        }
        // An average of integers sums and counts them as doubles.
        let operand = match argument {
            Expr::Cast(cast) => Some(&*cast.expr),
            Expr::ScalarFunction(call) if call.name() == "$cast" => call.args.first(),
            _ => None,
        };
        let is_of = |expr: &Expr, test: fn(&DataType) -> bool| {
            expr.get_type(&self.schema).is_ok_and(|it| test(&it))
        };
        match (
            function,
            operand.filter(|it| {
                is_of(it, DataType::is_integer) && is_of(argument, |it| *it == DataType::Float64)
            }),
        ) {
            ("count", Some(integer)) => self.subtotal("count", integer),
            ("$sum_double", Some(integer)) => {
                let widened = self.subtotal("$sum", &cast(integer.clone(), DataType::Int64))?;
                Ok(self
                    .subtotal("$sum", integer)?
                    .or(widened)
                    .map(|sum| cast(sum, DataType::Float64)))
            }
            _ => Ok(None),
        }
    }

    /// Set if each stored row that is left is one group of the aggregation.
    pub fn results(&self, node: &Aggregate) -> Values {
        let Some((groups, results)) = self
            .outline
            .groups
            .as_ref()
            .and_then(|it| Some((it, it.results.as_ref()?)))
        else {
            return Ok(None);
        };
        let keys: Vec<_> = node
            .group_expr
            .iter()
            .map(|it| self.resolve(it))
            .try_collect()?;
        if !self.block.other_leaves.is_empty()
            || keys.iter().collect::<HashSet<_>>() != self.keys.keys().collect()
            || (groups.is_grand_total && !self.terms.is_empty())
            || node.schema.fields().len() != keys.len() + node.aggr_expr.len()
        {
            return Ok(None);
        }
        let mut values = Vec::from_iter(keys.iter().filter_map(|key| self.keys.get(key).cloned()));
        let results: HashMap<_, _> = results
            .iter()
            .map(|(call, value)| Ok((self.equal.unify(call)?, value)))
            .collect::<Result<_>>()?;
        for call in &node.aggr_expr {
            match results.get(&self.resolve(call)?) {
                Some(value) => values.push(stored(value)?),
                None => return Ok(None),
            }
        }
        Ok(Some(
            node.schema.columns().into_iter().zip(values).collect(),
        ))
    }

    /// What gives these values for the block's rows, from a scan of all the summary's columns.
    pub fn read(&self, scan: LogicalPlan, values: Vec<(Column, Expr)>) -> Result<LogicalPlan> {
        let numbers =
            (0..).map(|position| Column::new(Some(STORED), Summary::column(position).name));
        let names: Definitions = numbers
            .zip(scan.schema().columns().into_iter().map(Expr::Column))
            .collect();
        let mut product = LogicalPlanBuilder::from(scan);
        for leaf in &self.block.other_leaves {
            product = product.cross_join(LogicalPlan::clone(leaf))?;
        }
        let terms = self
            .terms
            .iter()
            .map(|term| substitute(term, &names))
            .try_collect()?;
        let values = values
            .into_iter()
            .map(|(name, value)| Ok((name, substitute(&value, &names)?)));
        project(
            filter(product.build()?, terms)?,
            values.collect::<Result<Vec<_>>>()?,
        )
    }
}
