//! The parts of an expression that need a node of their own, and how they are put below it.

use std::collections::HashSet;

use datafusion::common::Column as Symbol;
use datafusion::logical_expr::{Expr, LogicalPlan};
use tributary_spi::Result;

use super::Planner;
use super::nodes::{self, Assignment};
use super::subquery::{Question, Subquery};

/// Adds one column to every row of its input, and keeps the rows.
pub(super) enum Deferred {
    /// A value that must be computed only once.
    Value(Assignment),
    Window(Assignment),
    Subquery(Box<Subquery>),
}

impl Deferred {
    fn symbol(&self) -> &Symbol {
        match self {
            Self::Value((symbol, _)) | Self::Window((symbol, _)) => symbol,
            Self::Subquery(subquery) => &subquery.symbol,
        }
    }

    fn expr(&self) -> Option<&Expr> {
        match self {
            Self::Value((_, expr)) | Self::Window((_, expr)) => Some(expr),
            Self::Subquery(subquery) => match &subquery.question {
                Question::Exists(condition) => condition.as_ref(),
                Question::Value(_) => None,
            },
        }
    }

    /// Its expression on the input's columns.
    pub fn expr_mut(&mut self) -> Option<&mut Expr> {
        match self {
            Self::Value((_, expr)) | Self::Window((_, expr)) => Some(expr),
            Self::Subquery(subquery) => match &mut subquery.question {
                Question::Exists(condition) => condition.as_mut(),
                Question::Value(_) => None,
            },
        }
    }

    /// The columns that a subquery takes from the queries around it.
    pub fn correlated(&self) -> Vec<Symbol> {
        match self {
            Self::Subquery(subquery) => nodes::outer_references(&subquery.plan),
            _ => Vec::new(),
        }
    }

    pub fn inputs(&self) -> Vec<Symbol> {
        let mut inputs = self.correlated();
        inputs.extend(self.expr().into_iter().flat_map(Expr::column_refs).cloned());
        inputs
    }
}

impl Planner<'_> {
    pub(super) fn attach(
        &mut self,
        mut plan: LogicalPlan,
        deferred: Vec<Deferred>,
    ) -> Result<LogicalPlan> {
        let mut windows = Vec::new();
        for item in deferred {
            if !matches!(item, Deferred::Window(_)) {
                plan = self.attach_windows(plan, std::mem::take(&mut windows))?;
            }
            match item {
                Deferred::Window(call) => windows.push(call),
                Deferred::Value(value) => plan = nodes::extend(plan, vec![value])?,
                Deferred::Subquery(subquery) => plan = self.attach_subquery(plan, *subquery)?,
            }
        }
        self.attach_windows(plan, windows)
    }

    /// One node for each distinct partitioning and order.
    fn attach_windows(
        &mut self,
        mut plan: LogicalPlan,
        mut calls: Vec<Assignment>,
    ) -> Result<LogicalPlan> {
        let layout = |(_, call): &Assignment| match call {
            Expr::WindowFunction(call) => Some((
                call.params.partition_by.clone(),
                call.params.order_by.clone(),
            )),
            _ => None,
        };
        for (_, call) in &mut calls {
            if let Expr::WindowFunction(call) = call {
                nodes::merge_peers(
                    call.params.order_by.iter_mut().map(|key| &mut key.expr),
                    &plan,
                )?;
            }
        }
        while let Some(first) = calls.first().map(layout) {
            self.joins.spend(1)?;
            plan = nodes::window(
                plan,
                calls.extract_if(.., |call| layout(call) == first).collect(),
            )?;
        }
        Ok(plan)
    }

    /// Keeps the rows for which every conjunct is true. Those that need no subquery go first, and
    /// one that is only `EXISTS` or its negation becomes a semi-join or an anti-join.
    pub(super) fn filter(
        &mut self,
        mut plan: LogicalPlan,
        mut conjuncts: Vec<Expr>,
        deferred: Vec<Deferred>,
    ) -> Result<LogicalPlan> {
        let mut missing: HashSet<_> = deferred.iter().map(|item| item.symbol().clone()).collect();
        let mut deferred = deferred.into_iter();
        loop {
            let is_ready = |conjunct: &mut Expr| {
                conjunct
                    .column_refs()
                    .iter()
                    .all(|symbol| !missing.contains(symbol))
            };
            let (mut volatile, stable): (Vec<_>, Vec<_>) = conjuncts
                .extract_if(.., is_ready)
                .partition(Expr::is_volatile);
            // DataFusion would move these below joins and aggregations, but not below their own columns.
            let drawn = volatile
                .iter_mut()
                .map(|test| self.as_column(test))
                .collect();
            plan = nodes::filter(
                nodes::extend(nodes::filter(plan, stable)?, drawn)?,
                volatile,
            )?;
            let Some(item) = deferred.next() else {
                return Ok(plan);
            };
            missing.remove(item.symbol());
            let answer = nodes::column(item.symbol());
            let denial = !answer.clone();
            let alone = conjuncts
                .iter()
                .position(|conjunct| *conjunct == answer || *conjunct == denial);
            plan = match (item, alone) {
                (Deferred::Subquery(subquery), Some(index)) if subquery.can_filter() => {
                    self.filter_by_subquery(plan, *subquery, conjuncts.remove(index) == answer)?
                }
                (item, _) => self.attach(plan, vec![item])?,
            };
        }
    }
}
