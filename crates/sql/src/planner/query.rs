//! A query: `WITH`, its body, `ORDER BY`, `OFFSET` and `LIMIT`.

use std::cell::Cell;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::{LogicalPlan, SortExpr, lit};
use datafusion::sql::sqlparser::ast::{
    self, Fetch, LimitClause, OrderBy, OrderByExpr, OrderByKind, Query, SetExpr, Value, With,
};
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::expression::{Block, Clause};
use super::parameters::parameter_index;
use super::recursion::repeated_reference;
use super::scope::{Environment, NamedQuery, Relation, Rows, Scope};
use super::select::ordinal;
use super::{Planner, nodes, refuse_clauses, unsupported};
use crate::syntax::{fold, location, query_start};
use crate::{limits, semantics};

/// Whether anyone sees the order of a query's rows. As in Trino, `ORDER BY` in a subquery does
/// nothing without `OFFSET` or `LIMIT`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Kept,
    Ignored,
}

/// The clauses after a query's body.
#[derive(Clone, Copy)]
pub(super) struct Ending<'a> {
    pub order_by: &'a [OrderByExpr],
    order: Order,
    offset: i64,
    limit: Option<i64>,
    /// Whether the peers of the last row are kept too.
    with_ties: bool,
}

impl Ending<'_> {
    pub const NONE: Self = Self {
        order_by: &[],
        order: Order::Ignored,
        offset: 0,
        limit: None,
        with_ties: false,
    };

    fn order(self) -> Order {
        if self.offset > 0 || self.limit.is_some() {
            Order::Kept
        } else {
            self.order
        }
    }
}

impl Planner<'_> {
    pub(super) fn query(
        &mut self,
        query: &Query,
        environment: Environment<'_>,
        order: Order,
    ) -> Result<Relation> {
        self.depth += 1;
        let relation = limits::QUERY_DEPTH
            .check(self.depth)
            .and_then(|()| self.query_with_named_queries(query, environment, order));
        self.depth -= 1;
        relation.map_err(|error| error.at(query_start(query)))
    }

    fn query_with_named_queries(
        &mut self,
        query: &Query,
        around: Environment<'_>,
        order: Order,
    ) -> Result<Relation> {
        let Query {
            with,
            body,
            order_by,
            limit_clause,
            fetch,
            locks,
            for_clause,
            settings,
            format_clause,
            pipe_operators,
        } = query;
        refuse_clauses(&[
            (!locks.is_empty() || for_clause.is_some(), "A FOR clause"),
            (settings.is_some(), "SETTINGS"),
            (format_clause.is_some(), "FORMAT"),
            (!pipe_operators.is_empty(), "A pipe operator"),
        ])?;
        let (offset, limit) = self.row_range(limit_clause.as_ref(), fetch.as_ref())?;
        let ending = Ending {
            order_by: sort_items(order_by.as_ref())?,
            order,
            offset,
            limit,
            with_ties: fetch.as_ref().is_some_and(|fetch| fetch.with_ties),
        };
        if ending.with_ties && ending.order_by.is_empty() {
            let message = "FETCH FIRST WITH TIES clause requires ORDER BY";
            return Err(Error::new(ErrorCode::MissingOrderBy, message));
        }
        let Some(with) = with else {
            return self.body(body, around, ending);
        };

        let queries = named_queries(with)?;
        let relation = self.body(body, around.with(&queries), ending)?;
        // A query that nothing refers to must still be valid.
        for (index, query) in queries.iter().enumerate().rev() {
            if !query.is_used.get() {
                self.named_query(query, around.with(&queries[..index]))?;
            }
        }
        Ok(relation)
    }

    /// Plans one reference to a `WITH` query, with symbols of its own.
    pub(super) fn named_query(
        &mut self,
        query: &NamedQuery<'_>,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        query.is_used.set(true);
        let (rows, definition) = (&query.rows, query.definition);
        let ast::Cte {
            alias,
            query,
            from,
            materialized,
            closing_paren_token: _,
        } = definition;
        refuse_clauses(&[(
            from.is_some() || materialized.is_some(),
            "This form of WITH",
        )])?;
        match rows {
            Rows::Definition => self.query(query, environment, Order::Ignored)?,
            Rows::RecursiveDefinition => self.recursive_query(definition, environment)?,
            Rows::PreviousStep(rows) => *rows.take().ok_or_else(repeated_reference)?,
        }
        .aliased(Some(alias))
    }

    pub(super) fn body(
        &mut self,
        body: &SetExpr,
        environment: Environment<'_>,
        ending: Ending<'_>,
    ) -> Result<Relation> {
        self.count_relation()?;
        let relation = match body {
            SetExpr::Select(select) => {
                let relation = self.select(select, environment, ending);
                return relation.map_err(|error| error.at(location(select.select_token.0.span)));
            }
            SetExpr::Query(query) if ending.order_by.is_empty() => {
                self.query(query, environment, ending.order())?
            }
            SetExpr::Query(query) => self.query(query, environment, Order::Ignored)?,
            SetExpr::SetOperation { .. } => self.set_operation(body, environment)?,
            SetExpr::Values(values) => self.values(values, environment)?,
            SetExpr::Table(_) => {
                let message =
                    "Only a set operation, ORDER BY or a row count may follow TABLE and its name";
                return Err(Error::new(ErrorCode::SyntaxError, message));
            }
            SetExpr::Insert(_) | SetExpr::Update(_) | SetExpr::Delete(_) | SetExpr::Merge(_) => {
                return Err(unsupported("A write inside a query"));
            }
        };
        let Relation { plan, fields } = relation;
        let mut block = Block::default();
        let mut translator = self.translator(
            Scope::new(&fields, environment),
            &mut block,
            Clause::Scalar("ORDER BY"),
        );
        let mut keys = Vec::new();
        for item in ending.order_by {
            let value = match ordinal(&item.expr, &fields, "ORDER BY")? {
                Some((_, field)) => field.value(),
                None => translator.translate(&item.expr)?,
            };
            keys.push(translator.sort_key(value, item)?);
        }
        let deferred = translator.take_deferred();
        let plan = self.attach(plan, deferred)?;
        Ok(Relation {
            plan: self.end(plan, keys, ending)?,
            fields,
        })
    }

    pub(super) fn end(
        &mut self,
        mut plan: LogicalPlan,
        mut keys: Vec<SortExpr>,
        mut ending: Ending<'_>,
    ) -> Result<LogicalPlan> {
        if ending.order() == Order::Kept {
            // Only a later key, or WITH TIES, shows which rows are peers.
            let with_peers = keys.len().saturating_sub(usize::from(!ending.with_ties));
            nodes::merge_peers(
                keys.iter_mut().take(with_peers).map(|key| &mut key.expr),
                &plan,
            )?;
            let computed = keys
                .iter_mut()
                .map(|key| self.as_column(&mut key.expr))
                .collect();
            plan = nodes::extend(plan, computed)?;
            if let Some(limit) = ending.limit.take_if(|_| ending.with_ties) {
                let rank = self.symbol("rank");
                let last = lit((ending.offset + limit).unsigned_abs());
                plan = nodes::rank_rows(plan, &rank, keys.clone())?;
                plan = nodes::filter(plan, vec![nodes::column(&rank).lt_eq(last)])?;
            }
            plan = nodes::sort(plan, keys);
        }
        Ok(nodes::limit(plan, ending.offset, ending.limit))
    }

    fn row_range(
        &mut self,
        clause: Option<&LimitClause>,
        fetch: Option<&Fetch>,
    ) -> Result<(i64, Option<i64>)> {
        let (limit, offset) = match clause {
            None => (None, None),
            Some(LimitClause::LimitOffset {
                limit,
                offset,
                limit_by,
            }) if limit_by.is_empty() => (limit.as_ref(), offset.as_ref()),
            Some(_) => return Err(unsupported("This form of LIMIT")),
        };
        let offset = offset.map_or(Ok(0), |offset| self.row_count(&offset.value, "OFFSET"))?;
        let Some(Fetch {
            with_ties: _,
            percent,
            quantity,
        }) = fetch
        else {
            return Ok((
                offset,
                limit
                    .map(|limit| self.row_count(limit, "LIMIT"))
                    .transpose()?,
            ));
        };
        refuse_clauses(&[
            (*percent, "FETCH FIRST PERCENT"),
            (limit.is_some(), "LIMIT together with FETCH FIRST"),
        ])?;
        match quantity
            .as_ref()
            .map_or(Ok(1), |count| self.row_count(count, "FETCH FIRST"))?
        {
            0 => Err(Error::new(
                ErrorCode::NumericValueOutOfRange,
                "FETCH FIRST row count must be positive (actual value: 0)",
            )),
            count => Ok((offset, Some(count))),
        }
    }

    fn row_count(&mut self, expr: &ast::Expr, clause: &str) -> Result<i64> {
        let count = match integer_literal(expr) {
            Some(count) => Ok(count),
            None if parameter_index(expr).is_some() => self.given_row_count(expr, clause),
            None => {
                let message = format!("mismatched input '{expr}'. Expecting: a number of rows");
                Err(Error::new(ErrorCode::SyntaxError, message))
            }
        };
        Ok(count
            .map_err(|error| error.at(self.positions.start(expr)))?
            .min(nodes::MOST_ROWS))
    }

    fn given_row_count(&mut self, parameter: &ast::Expr, clause: &str) -> Result<i64> {
        let count = semantics::coerce(
            self.constant_count(parameter)?,
            &SqlType::Bigint,
            self.session(),
        )?;
        match nodes::constant(count.expr) {
            Some(ScalarValue::Int64(Some(count @ 0..))) => Ok(count),
            Some(ScalarValue::Int64(Some(count))) => Err(Error::new(
                ErrorCode::NumericValueOutOfRange,
                format!("{clause} row count must be greater or equal to 0 (actual value: {count})"),
            )),
            _ => Err(Error::new(
                ErrorCode::InvalidArguments,
                format!("Parameter value provided for {clause} is NULL or not constant"),
            )),
        }
    }
}

pub(super) fn integer_literal(expr: &ast::Expr) -> Option<i64> {
    match expr {
        ast::Expr::Value(ast::ValueWithSpan {
            value: Value::Number(digits, _),
            ..
        }) => digits.parse().ok(),
        _ => None,
    }
}

fn sort_items(order_by: Option<&OrderBy>) -> Result<&[OrderByExpr]> {
    match order_by {
        None => Ok(&[]),
        Some(OrderBy {
            kind: OrderByKind::Expressions(items),
            interpolate: None,
        }) => Ok(items),
        Some(_) => Err(unsupported("This form of ORDER BY")),
    }
}

fn named_queries(with: &With) -> Result<Vec<NamedQuery<'_>>> {
    let With {
        with_token: _,
        recursive,
        cte_tables,
    } = with;
    let mut queries: Vec<NamedQuery<'_>> = Vec::new();
    for definition in cte_tables {
        let name = fold(&definition.alias.name);
        if queries.iter().any(|query| query.name == name) {
            let message = format!("WITH query name '{name}' specified more than once");
            let at = location(definition.alias.name.span);
            return Err(Error::new(ErrorCode::DuplicateNamedQuery, message).at(at));
        }
        queries.push(NamedQuery {
            name,
            definition,
            is_used: Cell::new(false),
            rows: if *recursive {
                Rows::RecursiveDefinition
            } else {
                Rows::Definition
            },
        });
    }
    Ok(queries)
}
