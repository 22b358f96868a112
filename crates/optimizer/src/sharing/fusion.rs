//! Makes one plan of two that give the same rows, under other names and perhaps with other columns.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, Expr, JoinType, LogicalPlan, TableScan, TableScanBuilder, Union, Window,
};
use itertools::Itertools;

use super::stem;
use crate::Optimizer;
use crate::plans::{
    Definitions, aggregate, assignments, filter, join_like, named, other_terms, project,
    substitute, unaliased,
};

/// A plan with all the columns of the first, and its column for each of the second's.
type Fusion = Option<(LogicalPlan, Vec<Column>)>;

macro_rules! or_differ {
    ($fusion:expr) => {
        match $fusion {
            Some(fusion) => fusion,
            None => return Ok(None),
        }
    };
}

impl Optimizer<'_> {
    pub(super) fn fuse(&self, one: &LogicalPlan, other: &LogicalPlan) -> Result<Fusion> {
        use LogicalPlan as Plan;
        if [one, other]
            .iter()
            .any(|plan| plan.expressions().iter().any(Expr::is_volatile))
        {
            return Ok(None);
        }
        match (one, other) {
            (Plan::Projection(_), _) | (_, Plan::Projection(_)) => {
                self.fuse_projections(one, other)
            }
            (Plan::TableScan(one), Plan::TableScan(other)) => self.fuse_scans(one, other),
            (Plan::Aggregate(one), Plan::Aggregate(other)) => self.fuse_aggregates(one, other),
            (Plan::Window(one), Plan::Window(other)) => self.fuse_windows(one, other),
            (Plan::Union(one), Plan::Union(other)) => self.fuse_unions(one, other),
            (Plan::Filter(first), Plan::Filter(second)) => {
                let (input, names) = or_differ!(self.fuse_input(&first.input, &second.input)?);
                let terms = [&first.predicate, &second.predicate].map(split_conjunction);
                or_differ!(are_same_terms(terms, &names)?.then_some(()));
                Ok(Some((
                    filter(input, vec![first.predicate.clone()])?,
                    renamed(other, &names),
                )))
            }
            (Plan::Join(first), Plan::Join(second)) => {
                let kinds = [first, second]
                    .map(|join| (join.join_type, join.null_equality, join.null_aware));
                let has_mark = matches!(first.join_type, JoinType::LeftMark | JoinType::RightMark);
                or_differ!((kinds[0] == kinds[1] && !has_mark).then_some(()));
                let (left, mut names) = or_differ!(self.fuse_input(&first.left, &second.left)?);
                let (right, more) = or_differ!(self.fuse_input(&first.right, &second.right)?);
                names.extend(more);
                let keys = [first, second].map(|join| {
                    join.on
                        .iter()
                        .map(|(left, right)| left.clone().eq(right.clone()))
                        .collect_vec()
                });
                let is_same =
                    are_same_terms(keys.each_ref().map(|keys| keys.iter().collect()), &names)?
                        && are_same_terms([first, second].map(other_terms), &names)?;
                or_differ!(is_same.then_some(()));
                Ok(Some((
                    join_like(first, left, right)?,
                    renamed(other, &names),
                )))
            }
            _ => Ok(None),
        }
    }

    fn fuse_input(
        &self,
        one: &LogicalPlan,
        other: &LogicalPlan,
    ) -> Result<Option<(LogicalPlan, Definitions)>> {
        let (plan, columns) = or_differ!(self.fuse(one, other)?);
        let names = other
            .schema()
            .columns()
            .into_iter()
            .zip(columns.into_iter().map(Expr::Column));
        Ok(Some((plan, names.collect())))
    }

    /// The name under which `values` has the value, which is added if they lack it.
    fn find_or_add(&self, values: &mut Vec<(Column, Expr)>, value: Expr, like: &Column) -> Column {
        if let Some((name, _)) = values.iter().find(|(_, held)| *held == value) {
            return name.clone();
        }
        let name = self.new_column(stem(&like.name));
        values.push((name.clone(), value));
        name
    }

    /// Adds to `values` those of `others` that they lack, and returns the name for each.
    fn merge(
        &self,
        values: &mut Vec<(Column, Expr)>,
        others: Vec<(Column, Expr)>,
        names: &Definitions,
    ) -> Result<Vec<Column>> {
        let merged = others
            .iter()
            .map(|(name, value)| Ok(self.find_or_add(values, substitute(value, names)?, name)));
        merged.collect()
    }

    fn fuse_projections(&self, one: &LogicalPlan, other: &LogicalPlan) -> Result<Fusion> {
        let [(first, mut values), (second, others)] = [one, other].map(|plan| match plan {
            LogicalPlan::Projection(projection) => {
                let values = assignments(projection).map(|(name, value)| (name, value.clone()));
                (projection.input.as_ref(), values.collect_vec())
            }
            _ => {
                let columns = plan.schema().columns().into_iter();
                (
                    plan,
                    columns
                        .map(|name| (name.clone(), Expr::Column(name)))
                        .collect(),
                )
            }
        });
        let (input, names) = or_differ!(self.fuse_input(first, second)?);
        let columns = self.merge(&mut values, others, &names)?;
        Ok(Some((project(input, values)?, columns)))
    }

    fn fuse_scans(&self, one: &TableScan, other: &TableScan) -> Result<Fusion> {
        or_differ!(
            (self.tables.are_same(one, other) && one.fetch.is_none() && other.fetch.is_none())
                .then_some(())
        );
        let column = |scan: &TableScan, index: usize| {
            Column::new(
                Some(scan.table_name.clone()),
                scan.source.schema().field(index).name(),
            )
        };
        let all = 0..one.source.schema().fields().len();
        let names: Definitions = all
            .clone()
            .map(|index| (column(other, index), Expr::Column(column(one, index))))
            .collect();
        or_differ!(
            are_same_terms(
                [one, other].map(|scan| scan.filters.iter().collect()),
                &names
            )?
            .then_some(())
        );
        let [first, second] = [one, other].map(|scan| {
            scan.projection
                .clone()
                .unwrap_or_else(|| all.clone().collect())
        });
        let columns = second.iter().map(|index| column(one, *index)).collect();
        let scan = TableScanBuilder::new(one.table_name.clone(), Arc::clone(&one.source))
            .with_projection(Some(
                first.into_iter().chain(second).sorted().dedup().collect(),
            ))
            .with_filters(one.filters.clone())
            .build()?;
        Ok(Some((LogicalPlan::TableScan(scan), columns)))
    }

    fn fuse_aggregates(&self, one: &Aggregate, other: &Aggregate) -> Result<Fusion> {
        let (input, names) = or_differ!(self.fuse_input(&one.input, &other.input)?);
        let keys = other
            .group_expr
            .iter()
            .map(|key| substitute(unaliased(key), &names));
        let keys: Vec<_> = keys.try_collect()?;
        or_differ!(
            keys.iter()
                .eq(one.group_expr.iter().map(unaliased))
                .then_some(())
        );
        let (mut columns, mut calls) = results(one.schema.columns(), &one.aggr_expr);
        let (other_keys, others) = results(other.schema.columns(), &other.aggr_expr);
        or_differ!((columns.len() == other_keys.len()).then_some(()));
        columns.extend(self.merge(&mut calls, others, &names)?);
        let plan = aggregate(
            input,
            one.group_expr.clone(),
            with_added(&one.aggr_expr, calls),
        )?;
        Ok(Some((plan, columns)))
    }

    fn fuse_windows(&self, one: &Window, other: &Window) -> Result<Fusion> {
        let (input, names) = or_differ!(self.fuse_input(&one.input, &other.input)?);
        let (_, mut calls) = results(one.schema.columns(), &one.window_expr);
        let (_, others) = results(other.schema.columns(), &other.window_expr);
        let mut columns = renamed(&other.input, &names);
        columns.extend(self.merge(&mut calls, others, &names)?);
        let frames = calls.iter().map(|(_, call)| match call {
            Expr::WindowFunction(call) => Some((&call.params.partition_by, &call.params.order_by)),
            _ => None,
        });
        or_differ!(frames.into_iter().all_equal_value().ok().flatten());
        let window = Window::try_new(with_added(&one.window_expr, calls), Arc::new(input))?;
        Ok(Some((LogicalPlan::Window(window), columns)))
    }

    fn fuse_unions(&self, one: &Union, other: &Union) -> Result<Fusion> {
        or_differ!((one.inputs.len() == other.inputs.len()).then_some(()));
        let mut inputs = Vec::new();
        for (first, second) in one.inputs.iter().zip(&other.inputs) {
            let (plan, columns) = or_differ!(self.fuse(first, second)?);
            inputs.push((plan, [first.schema().columns(), columns]));
        }
        // A column of the union is a row of columns, one of each input.
        let across = |side: usize, index: usize| {
            inputs
                .iter()
                .map(|(_, sides)| sides[side][index].clone())
                .collect_vec()
        };
        let mut values = one
            .schema
            .columns()
            .into_iter()
            .enumerate()
            .map(|(index, name)| (name, across(0, index)))
            .collect_vec();
        let mut columns = Vec::new();
        for (index, like) in other.schema.columns().iter().enumerate() {
            let sources = across(1, index);
            if values.iter().all(|(_, held)| *held != sources) {
                values.push((self.new_column(stem(&like.name)), sources.clone()));
            }
            columns.extend(
                values
                    .iter()
                    .find(|(_, held)| *held == sources)
                    .map(|(name, _)| name.clone()),
            );
        }
        let conformed = inputs.into_iter().enumerate().map(|(index, (plan, _))| {
            let own = values
                .iter()
                .map(|(name, sources)| (name.clone(), Expr::Column(sources[index].clone())));
            project(plan, own).map(Arc::new)
        });
        let union = LogicalPlan::Union(Union::try_new_with_loose_types(conformed.try_collect()?)?);
        or_differ!(
            union
                .schema()
                .columns()
                .iter()
                .eq(values.iter().map(|(name, _)| name))
                .then_some(())
        );
        Ok(Some((union, columns)))
    }
}

/// The columns before the calls' results, and the calls with theirs.
fn results(mut columns: Vec<Column>, calls: &[Expr]) -> (Vec<Column>, Vec<(Column, Expr)>) {
    let names = columns.split_off(columns.len() - calls.len());
    let calls = calls.iter().map(|call| unaliased(call).clone());
    (columns, names.into_iter().zip(calls).collect())
}

fn with_added(calls: &[Expr], all: Vec<(Column, Expr)>) -> Vec<Expr> {
    let added = all
        .into_iter()
        .skip(calls.len())
        .map(|(name, call)| named(name, call));
    calls.iter().cloned().chain(added).collect()
}

fn renamed(plan: &LogicalPlan, names: &Definitions) -> Vec<Column> {
    let columns = plan.schema().columns().into_iter();
    columns
        .filter_map(|column| names.get(&column)?.try_as_col().cloned())
        .collect()
}

fn are_same_terms([one, other]: [Vec<&Expr>; 2], names: &Definitions) -> Result<bool> {
    let other: Vec<_> = other
        .into_iter()
        .map(|term| substitute(term, names))
        .try_collect()?;
    Ok(one.iter().all(|term| other.contains(term)) && other.iter().all(|term| one.contains(&term)))
}
