//! One `SELECT`: its clauses are translated first, and then stacked in the order that SQL runs them.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::common::Column as Symbol;
use datafusion::logical_expr::{Expr, SortExpr};
use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, Distinct, Select, SelectFlavor, SelectItem,
};
use tributary_spi::{Error, ErrorCode, Result};

use super::deferred::Deferred;
use super::expression::{Block, Clause, Translator};
use super::query::{Ending, integer_literal};
use super::rebinding::Rebinding;
use super::scope::{Environment, Field, Relation, Scope, alias_label};
use super::wildcard::is_alias_list;
use super::{Planner, TablePath, nodes, refuse_clauses};
use crate::limits;
use crate::syntax::location;
use crate::typed::Typed;

/// A column of the select list.
pub(super) struct Output<'q> {
    /// Absent for a column of `*`.
    pub syntax: Option<&'q ast::Expr>,
    pub label: Option<String>,
    pub aliased: bool,
    pub origin: Option<Arc<TablePath>>,
    pub value: Typed,
    pub deferred: Vec<Deferred>,
}

impl Output<'_> {
    pub fn new(label: Option<String>, value: Typed) -> Self {
        Self {
            syntax: None,
            label,
            aliased: false,
            origin: None,
            value,
            deferred: Vec::new(),
        }
    }
}

struct SortItem<'q> {
    syntax: &'q ast::Expr,
    key: SortExpr,
    deferred: Vec<Deferred>,
}

impl Planner<'_> {
    pub(super) fn select(
        &mut self,
        select: &Select,
        environment: Environment<'_>,
        ending: Ending<'_>,
    ) -> Result<Relation> {
        refuse_foreign_clauses(select)?;
        let Relation {
            mut plan,
            fields: source,
        } = self.tables_in_from(&select.from, environment)?;
        let scope = Scope::new(&source, environment);
        let mut block = Block::with_windows(&select.named_window)?;

        let mut translator = self.translator(scope, &mut block, Clause::Scalar("WHERE"));
        let (conditions, deferred) = translator.filter(select.selection.as_ref())?;
        plan = self.filter(plan, conditions, deferred)?;

        let mut translator = self.translator(scope, &mut block, Clause::Select);
        let mut outputs = translator.select_list(&select.projection)?;
        translator.clause = Clause::Scalar("GROUP BY");
        let grouping = translator.group_by(&select.group_by, &mut outputs)?;
        translator.clause = Clause::Having;
        let (mut having, mut having_deferred) = translator.filter(select.having.as_ref())?;
        let is_grouped = grouping.is_some() || select.having.is_some() || block.has_aggregates();

        let fields = self.output_fields(&outputs);
        let clause = if is_grouped {
            Clause::Select
        } else {
            Clause::UngroupedOrderBy
        };
        let mut translator = self.translator(
            Scope {
                outputs: &fields,
                ..scope
            },
            &mut block,
            clause,
        );
        let mut sort_items = translator.order_by(ending.order_by, &fields)?;

        let is_distinct = select.distinct == Some(Distinct::Distinct);
        if is_distinct {
            self.order_by_outputs(&mut sort_items, &outputs, &fields)?;
        }
        if is_grouped {
            let keys;
            (plan, keys) = self.aggregate(plan, grouping.unwrap_or_default(), block, &source)?;
            for (output, field) in outputs.iter_mut().zip(&fields) {
                let is_grouped = keys.apply([&mut output.value.expr], &mut output.deferred)?;
                self.require_grouped(is_grouped, output.syntax, field.name())?;
            }
            let is_grouped = keys.apply(&mut having, &mut having_deferred)?;
            self.require_grouped(is_grouped, select.having.as_ref(), None)?;
            for item in &mut sort_items {
                let is_grouped = keys.apply([&mut item.key.expr], &mut item.deferred)?;
                self.require_grouped(is_grouped, Some(item.syntax), None)?;
            }
            plan = self.filter(plan, having, having_deferred)?;
        }

        let deferred = outputs
            .iter_mut()
            .flat_map(|output| output.deferred.drain(..))
            .collect();
        plan = self.attach(plan, deferred)?;
        let symbols: Vec<_> = fields.iter().map(|field| field.symbol.clone()).collect();
        let values = symbols
            .iter()
            .cloned()
            .zip(outputs.into_iter().map(|output| output.value.expr));
        plan = if is_distinct {
            nodes::distinct(nodes::project(plan, values.collect())?, &symbols)?
        } else if sort_items.is_empty() {
            nodes::project(plan, values.collect())?
        } else {
            nodes::extend(plan, values.collect())?
        };

        let deferred = sort_items
            .iter_mut()
            .flat_map(|item| item.deferred.drain(..))
            .collect();
        plan = self.attach(plan, deferred)?;
        plan = self.end(
            plan,
            sort_items.into_iter().map(|item| item.key).collect(),
            ending,
        )?;
        Ok(Relation {
            plan: nodes::keep(plan, &symbols)?,
            fields,
        })
    }

    /// A column that is selected as it is keeps its symbol.
    fn output_fields(&mut self, outputs: &[Output<'_>]) -> Vec<Field> {
        let mut taken: HashSet<&Symbol> = HashSet::new();
        outputs
            .iter()
            .map(
                |Output {
                     label,
                     aliased,
                     origin,
                     value,
                     ..
                 }| {
                    let symbol = match &value.expr {
                        Expr::Column(symbol) if taken.insert(symbol) => symbol.clone(),
                        _ => self.symbol(&label.as_deref().unwrap_or("expr").to_lowercase()),
                    };
                    let mut field = Field::new(label.clone(), symbol, value.ty.clone());
                    (field.aliased, field.origin) = (*aliased, origin.clone());
                    field
                },
            )
            .collect()
    }

    /// After `DISTINCT`, only the select list's columns are left to sort by.
    fn order_by_outputs(
        &self,
        items: &mut [SortItem<'_>],
        outputs: &[Output<'_>],
        fields: &[Field],
    ) -> Result<()> {
        let values = outputs.iter().map(|output| output.value.expr.clone());
        let selected = Rebinding::only(
            fields
                .iter()
                .map(|field| field.symbol.clone())
                .zip(values)
                .collect(),
        );
        for item in items {
            if !item.deferred.is_empty() || !selected.apply([&mut item.key.expr], &mut [])? {
                let message =
                    "For SELECT DISTINCT, ORDER BY expressions must appear in select list";
                let at = self.positions.start(item.syntax);
                return Err(Error::new(ErrorCode::ExpressionNotInDistinct, message).at(at));
            }
        }
        Ok(())
    }

    fn require_grouped(
        &self,
        is_grouped: bool,
        syntax: Option<&ast::Expr>,
        name: Option<&str>,
    ) -> Result<()> {
        if is_grouped {
            return Ok(());
        }
        let text = syntax.map_or_else(|| name.unwrap_or("*").to_owned(), ast::Expr::to_string);
        let message =
            format!("'{text}' must be an aggregate expression or appear in GROUP BY clause");
        let at = syntax.and_then(|syntax| self.positions.of(syntax));
        Err(Error::new(ErrorCode::ExpressionNotAggregate, message).at(at))
    }
}

impl Translator<'_, '_, '_> {
    fn filter(&mut self, condition: Option<&ast::Expr>) -> Result<(Vec<Expr>, Vec<Deferred>)> {
        let conjuncts = condition
            .map(|condition| self.conjuncts(condition))
            .transpose()?;
        Ok((conjuncts.unwrap_or_default(), self.take_deferred()))
    }

    fn select_list<'q>(&mut self, items: &'q [SelectItem]) -> Result<Vec<Output<'q>>> {
        let mut outputs = Vec::new();
        let mut items = items.iter().peekable();
        while let Some(item) = items.next() {
            match item {
                SelectItem::UnnamedExpr(expr) => {
                    outputs.push(self.output(expr, implied_label(expr))?)
                }
                SelectItem::ExprWithAlias { expr, alias } => {
                    let label = alias_label(alias).map_err(|error| error.at(self.locate(expr)))?;
                    outputs.push(Output {
                        aliased: true,
                        ..self.output(expr, Some(label))?
                    });
                }
                _ => {
                    let aliases = items.next_if(|next| is_alias_list(next));
                    outputs.extend(self.wildcard(item, aliases)?);
                }
            }
            limits::SELECT_COLUMNS.check(outputs.len())?;
        }
        Ok(outputs)
    }

    fn output<'q>(&mut self, syntax: &'q ast::Expr, label: Option<String>) -> Result<Output<'q>> {
        let value = self.translate(syntax)?;
        let mut fields = self.scope.fields.iter();
        let source = value
            .expr
            .try_as_col()
            .and_then(|symbol| fields.find(|field| field.symbol == *symbol));
        Ok(Output {
            syntax: Some(syntax),
            origin: source.and_then(|field| field.origin.clone()),
            deferred: self.take_deferred(),
            ..Output::new(label, value)
        })
    }

    fn order_by<'q>(
        &mut self,
        items: &'q [ast::OrderByExpr],
        outputs: &[Field],
    ) -> Result<Vec<SortItem<'q>>> {
        items
            .iter()
            .map(|item| {
                let value = match ordinal(&item.expr, outputs, "ORDER BY")? {
                    Some((_, field)) => field.value(),
                    None => self.translate(&item.expr)?,
                };
                Ok(SortItem {
                    syntax: &item.expr,
                    key: self.sort_key(value, item)?,
                    deferred: self.take_deferred(),
                })
            })
            .collect()
    }
}

/// The column of the select list that a bare number stands for, and its index.
pub(super) fn ordinal<'c, T>(
    expr: &ast::Expr,
    columns: &'c [T],
    clause: &str,
) -> Result<Option<(usize, &'c T)>> {
    let (Some(position), ast::Expr::Value(literal)) = (integer_literal(expr), expr) else {
        return Ok(None);
    };
    let index = usize::try_from(position - 1).ok();
    index
        .and_then(|index| Some((index, columns.get(index)?)))
        .map(Some)
        .ok_or_else(|| {
            let message = format!("{clause} position {position} is not in select list");
            Error::new(ErrorCode::InvalidColumnReference, message).at(location(literal.span))
        })
}

fn implied_label(expr: &ast::Expr) -> Option<String> {
    match expr {
        ast::Expr::Identifier(name) => Some(name.value.clone()),
        ast::Expr::CompoundIdentifier(parts) => parts.last().map(|name| name.value.clone()),
        ast::Expr::Nested(inner) => implied_label(inner),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last() {
            Some(AccessExpr::Dot(field)) => implied_label(field),
            _ => None,
        },
        _ => None,
    }
}

fn refuse_foreign_clauses(select: &Select) -> Result<()> {
    let Select {
        select_token: _,
        // Hints are comments.
        optimizer_hints: _,
        distinct,
        select_modifiers,
        top,
        top_before_distinct: _,
        projection: _,
        exclude,
        into,
        from: _,
        lateral_views,
        prewhere,
        selection: _,
        connect_by,
        group_by: _,
        cluster_by,
        distribute_by,
        sort_by,
        having: _,
        named_window: _,
        qualify,
        window_before_qualify: _,
        value_table_mode,
        flavor,
    } = select;
    refuse_clauses(&[
        (matches!(distinct, Some(Distinct::On(_))), "DISTINCT ON"),
        (
            select_modifiers.is_some() || value_table_mode.is_some(),
            "A modifier of SELECT",
        ),
        (top.is_some(), "TOP"),
        (exclude.is_some(), "EXCLUDE"),
        (into.is_some(), "SELECT INTO"),
        (!lateral_views.is_empty(), "LATERAL VIEW"),
        (prewhere.is_some(), "PREWHERE"),
        (!connect_by.is_empty(), "CONNECT BY"),
        (!cluster_by.is_empty(), "CLUSTER BY"),
        (!distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!sort_by.is_empty(), "SORT BY"),
        (qualify.is_some(), "QUALIFY"),
        (*flavor != SelectFlavor::Standard, "FROM before SELECT"),
    ])
}
