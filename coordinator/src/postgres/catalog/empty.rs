//! Finds the queries that can have no rows, because they join a table that never has any.
//!
//! What drivers ask about keys, indexes, defaults and policies is where they use the most of
//! PostgreSQL that DataFusion lacks, and none of it needs to be planned.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, JoinOperator, Query, Select, SetExpr, SetOperator, TableFactor, TableWithJoins, Visit,
    Visitor,
};

use super::functions::AGGREGATES;
use super::own_name;
use super::provider::is_always_empty;

/// Arrays that are NULL in every row.
const NULL_ARRAYS: &[&str] = &[
    "attacl",
    "attoptions",
    "datacl",
    "nspacl",
    "relacl",
    "reloptions",
];

pub fn has_no_rows(query: &Query) -> bool {
    is_empty_set(&query.body)
}

fn is_empty_set(set: &SetExpr) -> bool {
    match set {
        SetExpr::Select(select) => select.from.iter().any(is_empty_join) && !aggregates(select),
        SetExpr::Query(query) => has_no_rows(query),
        SetExpr::SetOperation {
            left, op, right, ..
        } => is_empty_set(left) && (*op != SetOperator::Union || is_empty_set(right)),
        _ => false,
    }
}

fn is_empty_join(tables: &TableWithJoins) -> bool {
    let first = is_empty_table(&tables.relation);
    tables
        .joins
        .iter()
        .fold(first, |left, join| match join.join_operator {
            JoinOperator::Join(_) | JoinOperator::Inner(_) | JoinOperator::CrossJoin(_) => {
                left || is_empty_table(&join.relation)
            }
            JoinOperator::Left(_) | JoinOperator::LeftOuter(_) => left,
            _ => false,
        })
}

fn is_empty_table(table: &TableFactor) -> bool {
    let is_null_array = |array: String| {
        array
            .rsplit('.')
            .next()
            .is_some_and(|column| NULL_ARRAYS.contains(&column))
    };
    match table {
        TableFactor::Table {
            name, args: None, ..
        } => own_name(name).is_some_and(|name| is_always_empty(&name)),
        TableFactor::Table {
            name,
            args: Some(arguments),
            ..
        } => {
            own_name(name).is_some_and(|name| name == "unnest")
                && arguments
                    .args
                    .iter()
                    .map(ToString::to_string)
                    .all(is_null_array)
        }
        TableFactor::Derived { subquery, .. } => has_no_rows(subquery),
        TableFactor::NestedJoin {
            table_with_joins, ..
        } => is_empty_join(table_with_joins),
        _ => false,
    }
}

/// Whether it makes a row out of none.
pub fn aggregates(select: &Select) -> bool {
    select.having.is_some()
        || select
            .projection
            .visit(&mut Aggregates { depth: 0 })
            .is_break()
}

/// Stops at an aggregate that is not a subquery's.
struct Aggregates {
    depth: usize,
}

impl Visitor for Aggregates {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        let is_aggregate =
            |name: String| AGGREGATES.contains(&name.as_str()) || name.ends_with("_agg");
        match expr {
            Expr::Function(call)
                if self.depth == 0 && own_name(&call.name).is_some_and(is_aggregate) =>
            {
                ControlFlow::Break(())
            }
            _ => ControlFlow::Continue(()),
        }
    }
}
