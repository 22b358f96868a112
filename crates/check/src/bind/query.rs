//! `WITH`, set operations, `VALUES`, `ORDER BY` and `LIMIT`.

use std::cell::RefCell;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    self, Expr, Ident, LimitClause, OrderByKind, Query, SetExpr, SetOperator,
};
use itertools::Itertools;
use tributary_sql::typing;

use super::scope::{Binding, Environment, NamedQueries, Relations, Scope};
use super::{Binder, Block, Field, MAX_DEPTH, MAX_WORK, Ordering, Output, Problem, Role, Traits};
use crate::Dialect;
use crate::text::Span;
use crate::tree::{fold, marks};

/// What a `SELECT` needs to know of the query around it.
#[derive(Clone, Copy, Default)]
pub(super) struct Around<'s, 'a> {
    pub order: &'a [ast::OrderByExpr],
    /// Whether its columns are the statement's own.
    pub is_outermost: bool,
    /// The state of the `WITH` query that it defines.
    pub defines: Option<&'s RefCell<Binding<'a>>>,
}

impl<'a> Binder<'a> {
    pub(super) fn query(&mut self, query: &'a Query, environment: Environment<'_, 'a>) -> Output {
        self.query_within(query, environment, Around::default())
    }

    pub(super) fn query_within(
        &mut self,
        query: &'a Query,
        environment: Environment<'_, 'a>,
        around: Around<'_, 'a>,
    ) -> Output {
        if self.depth >= MAX_DEPTH {
            self.work += MAX_WORK;
        }
        if self.is_exhausted() {
            return Output::unknown();
        }
        self.depth += 1;
        let definitions = query.with.as_ref().map_or(&[][..], |with| &with.cte_tables);
        let names = definitions.iter().enumerate().rev();
        let named = NamedQueries {
            definitions,
            positions: names.map(|(at, it)| (fold(&it.alias.name), at)).collect(),
            states: definitions
                .iter()
                .map(|_| RefCell::new(Binding::Waiting))
                .collect(),
            is_recursive: query.with.as_ref().is_some_and(|with| with.recursive),
            around: environment,
        };
        let inner = Environment {
            named: Some(&named),
            ..environment
        };
        for (definition, state) in definitions.iter().zip(&named.states) {
            state.replace(Binding::InProgress(None));
            let template = self.template(|this| {
                let around = Around {
                    defines: Some(state),
                    ..Around::default()
                };
                let output = this.query_within(&definition.query, inner, around);
                this.renamed(output, &definition.alias)
            });
            state.replace(Binding::Done(Arc::new(template), false));
        }
        let output = self.ordered(query, inner, around);
        for (definition, state) in definitions.iter().zip(&named.states) {
            if self.muted == 0 && matches!(*state.borrow(), Binding::Done(_, false)) {
                let name = &definition.alias.name;
                self.facts
                    .unused_queries
                    .push((name.value.clone(), name.span));
            }
        }
        self.depth -= 1;
        output
    }

    /// The `WITH` query of this name, or else why one of that name cannot be meant.
    pub(super) fn named_query(
        &mut self,
        name: &Ident,
        environment: Environment<'_, 'a>,
    ) -> Result<Output, Option<Problem>> {
        let (wanted, mut problem) = (fold(name), None);
        for named in std::iter::successors(environment.named, |it| it.around.named) {
            let Some(at) = named.positions.get(&wanted).copied() else {
                continue;
            };
            match &mut *named.states[at].borrow_mut() {
                Binding::Done(template, is_used) => {
                    *is_used = true;
                    return Ok(self.copy(template, None));
                }
                Binding::InProgress(Some(first)) if named.is_recursive => {
                    let mut output = self.renamed(first.clone(), &named.definitions[at].alias);
                    output.fields.iter_mut().for_each(|it| {
                        (it.traits.bases, it.traits.is_constant) = (Arc::default(), false)
                    });
                    return Ok(Output {
                        plain_read: None,
                        ..output
                    });
                }
                _ => problem = Some(Problem::Cycle(wanted.clone())),
            }
        }
        Err(problem)
    }

    pub(super) fn renamed(&mut self, mut output: Output, alias: &ast::TableAlias) -> Output {
        let names = alias.columns.iter().map(|it| it.name.clone()).collect_vec();
        self.rename(&mut output, &names, alias.name.span);
        output
    }

    pub(super) fn rename(&mut self, output: &mut Output, names: &[Ident], at: Span) {
        if names.is_empty() {
            return;
        }
        output.fields.retain(|field| !field.hidden);
        if output.open.take().is_some() {
            output.fields.clear();
        } else if output.fields.len() != names.len() {
            self.report(at, Problem::AliasCount(output.fields.len(), names.len()));
        }
        output.fields.resize_with(names.len(), || {
            Field::new(
                None,
                at,
                Traits {
                    origins: Arc::clone(&output.stand_in),
                    ..Traits::default()
                },
            )
        });
        for (field, name) in output.fields.iter_mut().zip(names) {
            field.name = Some(fold(name).into());
        }
    }

    fn ordered(
        &mut self,
        query: &'a Query,
        environment: Environment<'_, 'a>,
        around: Around<'_, 'a>,
    ) -> Output {
        let order = match query.order_by.as_ref().map(|it| &it.kind) {
            Some(OrderByKind::Expressions(keys)) => keys.as_slice(),
            _ => &[],
        };
        let first_read = self.facts.reads.len();
        let mut output = self.body(&query.body, environment, Around { order, ..around });
        if !order.is_empty() && !matches!(*query.body, SetExpr::Select(_)) {
            let mut relations = Relations::default();
            // The keys of a query in parentheses may be any of its own.
            let open = matches!(*query.body, SetExpr::Query(_))
                .then_some(None)
                .or(output.open);
            relations.add(
                self.source(
                    Vec::new(),
                    Span::empty(),
                    &Output {
                        open,
                        ..Output::default()
                    },
                    first_read,
                ),
                output.fields.clone(),
            );
            let others = self.sort_keys(order, Scope::new(&relations, environment));
            self.keep(Block {
                others,
                ..Block::default()
            });
        }
        let limit = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, .. }) => limit.as_ref(),
            Some(LimitClause::OffsetCommaLimit { limit, .. }) => Some(limit),
            None => None,
        };
        let limit = limit.or(query.fetch.as_ref().and_then(|it| it.quantity.as_ref()));
        let has_offset = !matches!(
            query.limit_clause,
            None | Some(LimitClause::LimitOffset { offset: None, .. })
        );
        let count = limit.and_then(|it| match it {
            Expr::Value(value) => value.to_string().parse::<u64>().ok(),
            _ => None,
        });
        if let Some(read) = output
            .plain_read
            .filter(|_| order.is_empty() && !has_offset)
        {
            self.facts.reads[read].limit = self.facts.reads[read].limit.or(count);
        }
        let is_cut = limit.is_some() || has_offset || query.fetch.is_some();
        output.is_small |= count.is_some_and(|rows| rows <= 1);
        output.plain_read = output.plain_read.filter(|_| order.is_empty());
        if is_cut {
            output
                .fields
                .iter_mut()
                .for_each(|it| it.traits.bases = Arc::default());
        }
        let spreads = matches!(order.first(), Some(key) if matches!(&key.expr, Expr::Identifier(it) if it.value == marks::SPREAD));
        if self.muted == 0 && !spreads && (is_cut || !order.is_empty()) && count != Some(0) {
            let span = |expr| ast::Spanned::span(expr);
            self.facts.orderings.push(Ordering {
                order: order.first().map(|key| span(&key.expr)),
                limit: is_cut.then(|| limit.map_or(Span::empty(), span)),
                is_outermost: around.is_outermost,
            });
        }
        output
    }

    pub(super) fn sort_keys(
        &mut self,
        order: &'a [ast::OrderByExpr],
        scope: Scope<'_, 'a>,
    ) -> Vec<super::Value<'a>> {
        let keys = order
            .iter()
            .map(|key| self.value(&key.expr, scope))
            .collect_vec();
        keys.iter()
            .for_each(|key| self.influence(&key.traits, Role::Sort));
        keys
    }

    pub(super) fn keep(&mut self, block: Block<'a>) {
        if self.muted == 0 {
            self.facts.blocks.push(block);
        }
    }

    fn body(
        &mut self,
        body: &'a SetExpr,
        environment: Environment<'_, 'a>,
        around: Around<'_, 'a>,
    ) -> Output {
        let part = Around {
            order: &[],
            defines: None,
            ..around
        };
        // A long chain leans to the left, and must not be followed by recursion.
        let (mut first, mut rest) = (body, Vec::new());
        while let SetExpr::SetOperation {
            left, op, right, ..
        } = first
        {
            rest.push((*op, &**right));
            first = left;
        }
        let around = if rest.is_empty() {
            around
        } else {
            Around {
                defines: around.defines,
                ..part
            }
        };
        let mut output = match first {
            SetExpr::Select(select) => self.select(select, environment, around),
            SetExpr::Query(query) => self.query_within(
                query,
                environment,
                Around {
                    order: &[],
                    ..around
                },
            ),
            SetExpr::Values(values) => self.values(values, environment),
            _ => Output::unknown(),
        };
        if let Some(state) = around.defines.filter(|_| !rest.is_empty()) {
            state.replace(Binding::InProgress(Some(output.clone())));
        }
        let mut united = Vec::new();
        for (operator, operand) in rest.into_iter().rev() {
            let other = self.body(operand, environment, part);
            if operator == SetOperator::Except {
                self.check_width(&output, &other);
                other
                    .fields
                    .iter()
                    .for_each(|it| self.influence(&it.traits, Role::Filter));
            } else {
                united.push(other);
            }
            output.plain_read = None;
        }
        self.unite(output, united)
    }

    fn values(&mut self, values: &'a ast::Values, environment: Environment<'_, 'a>) -> Output {
        let (relations, mut block, mut rows) = (Relations::default(), Block::default(), Vec::new());
        // The parser makes each row one expression of a single list.
        for row in values.rows.iter().flat_map(|list| &list.content) {
            let mut row = row;
            while let Expr::Nested(inner) = row {
                row = inner;
            }
            let items = match row {
                Expr::Tuple(items) => items.as_slice(),
                only => std::slice::from_ref(only),
            };
            let items = items
                .iter()
                .map(|it| self.value(it, Scope::new(&relations, environment)))
                .collect_vec();
            let stem = if self.dialect == Dialect::Trino {
                ("_col", 0)
            } else {
                ("col", 1)
            };
            let field = |(at, it): (usize, &super::Value<'a>)| {
                Field::new(
                    Some(format!("{}{}", stem.0, at + stem.1).into()),
                    it.span,
                    it.traits.clone(),
                )
            };
            rows.push(Output {
                fields: items.iter().enumerate().map(field).collect(),
                is_small: true,
                ..Output::default()
            });
            block.others.extend(items);
        }
        self.keep(block);
        let mut rows = rows.into_iter();
        let first = rows.next().unwrap_or_else(Output::unknown);
        self.unite(first, rows.collect())
    }

    fn check_width(&mut self, first: &Output, other: &Output) -> bool {
        let (wanted, given) = (first.fields.len(), other.fields.len());
        let is_known = first.open.is_none() && other.open.is_none();
        if is_known && wanted != given {
            self.report(
                other.fields.first().map_or(Span::empty(), |it| it.span),
                Problem::UnionWidth(wanted, given),
            );
        }
        is_known && wanted == given
    }

    fn unite(&mut self, mut output: Output, mut others: Vec<Output>) -> Output {
        if others.is_empty() {
            return output;
        }
        output.is_small &= others.iter().all(|it| it.is_small);
        output.open = output.open.map(|_| None);
        others.retain(|other| self.check_width(&output, other));
        for (at, field) in output.fields.iter_mut().enumerate() {
            let (mut origins, mut bases) =
                (field.traits.origins.to_vec(), field.traits.bases.to_vec());
            for other in others.iter().map(|it| &it.fields[at]) {
                if self.muted == 0 && !other.traits.is_constant {
                    self.facts.unions.push([field.clone(), other.clone()]);
                }
                let (own, theirs) = (&mut field.traits, &other.traits);
                own.ty = own
                    .ty
                    .as_ref()
                    .zip(theirs.ty.as_ref())
                    .and_then(|(one, two)| typing::common(one, two));
                own.is_nullable |= theirs.is_nullable;
                own.is_null |= theirs.is_null;
                own.is_constant &= theirs.is_constant;
                own.unit = own.unit.take().or_else(|| theirs.unit.clone());
                origins.extend_from_slice(&theirs.origins);
                bases.extend_from_slice(&theirs.bases);
            }
            field.traits.origins = self.distinct(origins);
            field.traits.bases = bases.into();
        }
        output
    }
}
