//! Takes the references to enclosing queries out of a subquery's plan, so that it can be joined.
//!
//! Conditions and values that hold such a reference move up through each node that allows it. Any
//! other node above one leaves the subquery to `pairing`.

use std::collections::HashMap;

use datafusion::common::Column as Symbol;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::utils::{split_binary, split_conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, BinaryExpr, Expr, Join, JoinType, Limit, LogicalPlan, Operator, Projection,
};
use itertools::Itertools;
use tributary_spi::Result;

use super::Planner;
use super::nodes::{self, column, substitute};

/// For one outer row, the subquery's rows are those of `plan` that meet the `conditions`.
pub(super) struct Pulled {
    pub plan: LogicalPlan,
    pub conditions: Vec<Expr>,
    /// The subquery's columns that `plan` lacks, as they depend on the outer row.
    pub definitions: HashMap<Symbol, Expr>,
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> Result<bool> {
    Ok(plan.exists(|node| Ok(node.contains_outer_reference()))?)
}

impl Pulled {
    /// Takes the conjuncts that use the outer row, and returns the others.
    fn take_correlated(&mut self, predicate: Option<&Expr>) -> Result<Vec<Expr>> {
        let Some(predicate) = predicate else {
            return Ok(Vec::new());
        };
        let written = split_conjunction_owned(substitute(predicate.clone(), &self.definitions)?);
        let mut conjuncts: Vec<_> = written
            .into_iter()
            .flat_map(with_correlation_apart)
            .collect();
        self.conditions
            .extend(conjuncts.extract_if(.., |conjunct| conjunct.contains_outer()));
        Ok(conjuncts)
    }

    pub fn uses_outer_row(&self, expr: &Expr) -> bool {
        expr.contains_outer()
            || expr
                .column_refs()
                .iter()
                .any(|symbol| self.definitions.contains_key(symbol))
    }

    /// Whether each condition selects whole groups: `inner = outer`, or on the outer row alone.
    pub fn has_only_equalities(&self) -> bool {
        self.conditions.iter().all(|condition| {
            !condition.any_column_refs() || inner_side(&mut condition.clone()).is_some()
        })
    }
}

/// `(k = outer AND a) OR (k = outer AND b)` is `k = outer` and `a OR b`, of which the first is a key.
fn with_correlation_apart(conjunct: Expr) -> Vec<Expr> {
    if !conjunct.contains_outer() {
        return vec![conjunct];
    }
    let alternatives = split_binary(&conjunct, Operator::Or).into_iter();
    let alternatives: Vec<_> = alternatives.map(split_conjunction).collect();
    let [first, _, ..] = alternatives.as_slice() else {
        return vec![conjunct];
    };
    let is_shared = |term: &&Expr| {
        term.contains_outer()
            && !term.is_volatile()
            && alternatives.iter().all(|terms| terms.contains(term))
    };
    let shared: Vec<_> = first.iter().copied().filter(is_shared).collect();
    if shared.is_empty() {
        return vec![conjunct];
    }
    let rest_of = |terms: &Vec<&Expr>| {
        let own = terms.iter().filter(|term| !shared.contains(term));
        nodes::conjunction(own.map(|term| Expr::clone(term)))
    };
    // An alternative with nothing left is true, and so then is their disjunction.
    let rests: Option<Vec<_>> = alternatives.iter().map(rest_of).collect();
    let rest = rests.and_then(|rests| rests.into_iter().tree_reduce(Expr::or));
    shared.iter().copied().cloned().chain(rest).collect()
}

fn inner_side(condition: &mut Expr) -> Option<&mut Expr> {
    let Expr::BinaryExpr(BinaryExpr {
        left,
        op: Operator::Eq,
        right,
    }) = condition
    else {
        return None;
    };
    if !left.contains_outer() && !right.any_column_refs() {
        return Some(left);
    }
    (!right.contains_outer() && !left.any_column_refs()).then_some(right)
}

impl Planner<'_> {
    /// `None` if some reference cannot be taken out.
    pub(super) fn pull_up(&mut self, plan: &LogicalPlan) -> Result<Option<Pulled>> {
        if !is_correlated(plan)? {
            return Ok(Some(Pulled {
                plan: plan.clone(),
                conditions: Vec::new(),
                definitions: HashMap::new(),
            }));
        }
        self.count_relation()?;
        match plan {
            LogicalPlan::Filter(filter) => {
                let Some(mut pulled) = self.pull_up(&filter.input)? else {
                    return Ok(None);
                };
                let local = pulled.take_correlated(Some(&filter.predicate))?;
                Ok(Some(Pulled {
                    plan: nodes::filter(pulled.plan, local)?,
                    ..pulled
                }))
            }
            LogicalPlan::Projection(projection) => self.pull_through_projection(projection),
            LogicalPlan::Join(join) => self.pull_through_join(join),
            LogicalPlan::Aggregate(aggregate) => self.pull_through_aggregate(aggregate),
            LogicalPlan::Limit(limit) => self.pull_through_limit(limit),
            LogicalPlan::Sort(sort) => self.pull_up(&sort.input),
            _ => Ok(None),
        }
    }

    /// Makes the inner side of each equality a column, and returns those.
    pub(super) fn correlation_keys(&mut self, mut pulled: Pulled) -> Result<(Pulled, Vec<Expr>)> {
        let sides = pulled.conditions.iter_mut().filter_map(inner_side);
        let computed: Vec<_> = sides.map(|side| self.as_column(side)).collect();
        let keys = computed
            .iter()
            .map(|(symbol, _)| symbol)
            .unique()
            .map(column)
            .collect();
        Ok((
            Pulled {
                plan: nodes::extend(pulled.plan, computed)?,
                ..pulled
            },
            keys,
        ))
    }

    fn pull_through_projection(&mut self, projection: &Projection) -> Result<Option<Pulled>> {
        let Some(Pulled {
            plan,
            conditions,
            definitions: below,
        }) = self.pull_up(&projection.input)?
        else {
            return Ok(None);
        };
        let mut values = Vec::new();
        let mut definitions = HashMap::new();
        for (symbol, value) in nodes::assignments(projection) {
            let value = substitute(value, &below)?;
            if value.contains_outer() {
                definitions.insert(symbol, value);
            } else {
                values.push((symbol, value));
            }
        }
        let is_needed = |symbol: &Symbol| {
            conditions
                .iter()
                .chain(definitions.values())
                .any(|expr| expr.column_refs().contains(symbol))
                && !values.iter().any(|(kept, _)| kept == symbol)
        };
        let needed: Vec<_> = plan
            .schema()
            .columns()
            .into_iter()
            .filter(is_needed)
            .collect();
        values.extend(nodes::unchanged(&needed));
        Ok(Some(Pulled {
            plan: nodes::project(plan, values)?,
            conditions,
            definitions,
        }))
    }

    /// A reference can leave only a side whose rows the join neither invents nor hides.
    fn pull_through_join(&mut self, join: &Join) -> Result<Option<Pulled>> {
        let (Some(left), Some(right)) = (self.pull_up(&join.left)?, self.pull_up(&join.right)?)
        else {
            return Ok(None);
        };
        let is_free = |side: &Pulled| side.conditions.is_empty() && side.definitions.is_empty();
        let is_allowed = match join.join_type {
            JoinType::Inner => true,
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => {
                is_free(&right)
            }
            JoinType::Right => is_free(&left),
            _ => is_free(&left) && is_free(&right),
        };
        let mut pulled = left;
        pulled.conditions.extend(right.conditions);
        pulled.definitions.extend(right.definitions);
        let from_inputs = pulled.conditions.len();
        let local = nodes::conjunction(pulled.take_correlated(join.filter.as_ref())?);
        if !is_allowed
            || (join.join_type != JoinType::Inner && pulled.conditions.len() > from_inputs)
            || join
                .on
                .iter()
                .any(|(left, right)| pulled.uses_outer_row(left) || pulled.uses_outer_row(right))
        {
            return Ok(None);
        }
        let plan = nodes::join_on_keys(
            pulled.plan,
            right.plan,
            join.join_type,
            join.on.clone(),
            local,
            join.null_equality,
        )?;
        Ok(Some(Pulled { plan, ..pulled }))
    }

    fn pull_through_aggregate(&mut self, aggregate: &Aggregate) -> Result<Option<Pulled>> {
        let Some(pulled) = self.pull_up(&aggregate.input)? else {
            return Ok(None);
        };
        // A set of no keys yields a row even for an outer row that selects no input.
        let has_plain_keys = matches!(aggregate.group_expr.first(), Some(Expr::Column(_)));
        if !pulled.has_only_equalities()
            || !(has_plain_keys || pulled.conditions.is_empty())
            || aggregate
                .group_expr
                .iter()
                .chain(&aggregate.aggr_expr)
                .any(|expr| pulled.uses_outer_row(expr))
        {
            return Ok(None);
        }
        let (pulled, mut keys) = self.correlation_keys(pulled)?;
        keys.retain(|key| !aggregate.group_expr.contains(key));
        keys.extend(aggregate.group_expr.iter().cloned());
        let plan = LogicalPlan::Aggregate(Aggregate::try_new(
            nodes::with_keys(pulled.plan, &keys)?.into(),
            keys,
            aggregate.aggr_expr.clone(),
        )?);
        Ok(Some(Pulled {
            plan,
            conditions: pulled.conditions,
            definitions: HashMap::new(),
        }))
    }

    /// The limit comes to apply to each group of rows that an outer row can select.
    fn pull_through_limit(&mut self, limit: &Limit) -> Result<Option<Pulled>> {
        let (input, order) = nodes::limited_rows(limit);
        let Some(pulled) = self.pull_up(input)? else {
            return Ok(None);
        };
        if !pulled.has_only_equalities() || order.iter().any(|key| pulled.uses_outer_row(&key.expr))
        {
            return Ok(None);
        }
        let (pulled, keys) = self.correlation_keys(pulled)?;
        let position = self.symbol("position");
        let numbered = nodes::number_rows(pulled.plan, &position, keys, order)?;
        Ok(Some(Pulled {
            plan: nodes::filter(numbered, nodes::within_limit(limit, &position)?)?,
            ..pulled
        }))
    }
}
