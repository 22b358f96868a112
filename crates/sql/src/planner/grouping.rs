//! `GROUP BY`: its keys, its sets and the aggregation over them.

use std::collections::HashSet;

use datafusion::logical_expr::{Expr, GroupingSet, JoinType, LogicalPlan};
use datafusion::sql::sqlparser::ast::{self, GroupByExpr};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result};

use super::deferred::Deferred;
use super::expression::{Block, Translator};
use super::nodes::{self, Assignment};
use super::rebinding::Rebinding;
use super::scope::Field;
use super::select::{Output, ordinal};
use super::{Planner, unsupported};
use crate::limits;

/// Each set holds indexes of keys.
type Sets = Vec<Vec<usize>>;

pub(super) struct Grouping {
    keys: Vec<Expr>,
    sets: Sets,
    deferred: Vec<Deferred>,
}

impl Default for Grouping {
    /// All rows as one group.
    fn default() -> Self {
        Self {
            keys: Vec::new(),
            sets: vec![Vec::new()],
            deferred: Vec::new(),
        }
    }
}

impl Grouping {
    fn key(&mut self, value: Expr) -> Result<usize> {
        if let Some(index) = self.keys.iter().position(|key| *key == value) {
            return Ok(index);
        }
        self.keys.push(value);
        limits::SELECT_COLUMNS.check(self.keys.len())?;
        Ok(self.keys.len() - 1)
    }

    /// Each element of `GROUP BY` multiplies the sets by its own.
    fn multiply(&mut self, sets: &Sets) -> Result<()> {
        check_set_count(self.sets.len().saturating_mul(sets.len()))?;
        let product = self.sets.iter().cartesian_product(sets);
        self.sets = product
            .map(|(a, b)| a.iter().chain(b).copied().unique().collect())
            .collect();
        Ok(())
    }
}

fn check_set_count(count: usize) -> Result<()> {
    if count <= limits::GROUPING_SETS {
        return Ok(());
    }
    let message = format!(
        "GROUP BY has more than {} grouping sets",
        limits::GROUPING_SETS
    );
    Err(Error::new(ErrorCode::TooManyGroupingSets, message))
}

impl Translator<'_, '_, '_> {
    pub(super) fn group_by(
        &mut self,
        clause: &GroupByExpr,
        outputs: &mut [Output<'_>],
    ) -> Result<Option<Grouping>> {
        let elements = match clause {
            GroupByExpr::Expressions(elements, modifiers) if modifiers.is_empty() => elements,
            other => return Err(unsupported(other)),
        };
        if elements.is_empty() {
            return Ok(None);
        }
        let (is_distinct, elements) = match elements.as_slice() {
            [ast::Expr::Identifier(word), rest @ ..]
                if word.value == "$distinct" && word.quote_style.is_none() =>
            {
                (true, rest)
            }
            all => (false, all),
        };
        let mut grouping = Grouping::default();
        for element in elements {
            let sets = match element {
                ast::Expr::GroupingSets(sets) => self.column_lists(sets, &mut grouping)?,
                ast::Expr::Rollup(lists) => {
                    check_set_count(lists.len() + 1)?;
                    let lists = self.column_lists(lists, &mut grouping)?;
                    (0..=lists.len())
                        .rev()
                        .map(|length| lists[..length].concat())
                        .collect()
                }
                ast::Expr::Cube(lists) => {
                    check_set_count(
                        2_usize.saturating_pow(lists.len().try_into().unwrap_or(u32::MAX)),
                    )?;
                    let lists = self.column_lists(lists, &mut grouping)?;
                    lists
                        .into_iter()
                        .powerset()
                        .map(|subset| subset.concat())
                        .collect()
                }
                ast::Expr::Tuple(keys) => {
                    vec![
                        keys.iter()
                            .map(|key| self.key(key, outputs, &mut grouping))
                            .try_collect()?,
                    ]
                }
                key => vec![vec![self.key(key, outputs, &mut grouping)?]],
            };
            grouping.multiply(&sets)?;
        }
        if is_distinct {
            let mut seen = HashSet::new();
            grouping
                .sets
                .retain(|set| seen.insert(set.iter().copied().sorted().collect_vec()));
        }
        Ok(Some(grouping))
    }

    fn key(
        &mut self,
        syntax: &ast::Expr,
        outputs: &mut [Output<'_>],
        grouping: &mut Grouping,
    ) -> Result<usize> {
        // Translating a selected subquery again would give it another symbol.
        let selected = match ordinal(syntax, outputs, "GROUP BY")? {
            Some((index, _)) => outputs.get_mut(index),
            None => outputs
                .iter_mut()
                .find(|output| !output.deferred.is_empty() && output.syntax == Some(syntax)),
        };
        let Some(output) = selected else {
            let value = self.translate(syntax)?;
            grouping.deferred.extend(self.take_deferred());
            return grouping.key(value.expr);
        };
        let mut inputs: Vec<_> = output
            .value
            .expr
            .column_refs()
            .into_iter()
            .cloned()
            .collect();
        inputs.extend(output.deferred.iter().flat_map(Deferred::inputs));
        if inputs
            .iter()
            .any(|symbol| self.block.is_aggregate_or_window(symbol))
        {
            return Err(self
                .not_scalar(output.syntax.unwrap_or(syntax))
                .at(self.locate(syntax)));
        }
        grouping.deferred.append(&mut output.deferred);
        grouping.key(output.value.expr.clone())
    }

    fn column_lists(&mut self, lists: &[Vec<ast::Expr>], grouping: &mut Grouping) -> Result<Sets> {
        let mut key = |syntax: &ast::Expr| match self.translate(syntax)?.expr {
            value @ Expr::Column(_) if self.take_deferred().is_empty() => grouping.key(value),
            _ => {
                let message = format!("GROUP BY expression must be a column reference: {syntax}");
                Err(Error::new(ErrorCode::InvalidColumnReference, message).at(self.locate(syntax)))
            }
        };
        lists
            .iter()
            .map(|list| list.iter().map(&mut key).collect())
            .collect()
    }
}

impl Planner<'_> {
    /// Returns also how to rewrite the expressions that follow the aggregation.
    pub(super) fn aggregate(
        &mut self,
        input: LogicalPlan,
        Grouping {
            mut keys,
            mut sets,
            mut deferred,
        }: Grouping,
        block: Block<'_>,
        source: &[Field],
    ) -> Result<(LogicalPlan, Rebinding)> {
        let Block {
            aggregates: mut calls,
            before_aggregation,
            grouping_arguments,
            ..
        } = block;
        if let Some((_, at)) = grouping_arguments
            .iter()
            .find(|(argument, _)| !keys.contains(argument))
        {
            let message = "The arguments to GROUPING() must be expressions referenced by the GROUP BY \
                           at the associated query level";
            return Err(Error::new(ErrorCode::InvalidArguments, message).at(*at));
        }
        // DataFusion takes no grouping sets without a key.
        let copies = if keys.is_empty() {
            std::mem::take(&mut sets).len()
        } else {
            1
        };
        if calls.is_empty() && (keys.is_empty() || sets.len() > 1) {
            calls.push((self.symbol("count"), nodes::count_rows()));
        }
        deferred.extend(before_aggregation);
        let computed: Vec<_> = keys.iter_mut().map(|key| self.as_column(key)).collect();
        let input = nodes::extend(self.attach(input, deferred)?, computed.clone())?;
        let input = nodes::with_keys(input, &keys)?;
        if sets.len() > 1 {
            let sets = sets
                .drain(..)
                .map(|set| set.into_iter().map(|index| keys[index].clone()).collect());
            keys = vec![Expr::GroupingSet(GroupingSet::GroupingSets(sets.collect()))];
        }
        let gone = source.iter().map(|field| field.symbol.clone()).collect();
        let mut plan = nodes::aggregate(input, keys, calls)?;
        if copies > 1 {
            plan = nodes::join(plan, self.numbers(copies)?.0, JoinType::Inner, Vec::new())?;
        }
        Ok((
            plan,
            Rebinding {
                available: computed,
                gone: Some(gone),
            },
        ))
    }

    /// Gives an expression a symbol unless it is one, and leaves the symbol in its place.
    pub(super) fn as_column(&mut self, expr: &mut Expr) -> Assignment {
        let symbol = expr
            .try_as_col()
            .cloned()
            .unwrap_or_else(|| self.symbol("expr"));
        (
            symbol.clone(),
            std::mem::replace(expr, Expr::Column(symbol)),
        )
    }
}
