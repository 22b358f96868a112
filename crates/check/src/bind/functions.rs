//! Calls. A function that neither the engine nor this file knows gives a value of unknown type.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    WindowSpec, WindowType,
};
use itertools::Itertools;
use tributary_spi::SqlType;
use tributary_sql::typing;

use super::scope::Scope;
use super::{Binder, How, Kind, Origin, Role, Value};
use crate::tree::{fold, span_of};
use crate::world::parts_of;
use crate::{Dialect, units};

#[rustfmt::skip]
const OTHER_AGGREGATES: &[&str] = &[
    "collect", "collect_list", "collect_set", "first", "last", "mean", "median", "percentile", "percentile_approx",
    "approx_count_distinct", "std", "listagg", "any", "some",
];
/// Their result is one of the values of their first argument.
#[rustfmt::skip]
const PICK_A_VALUE: &[&str] = &[
    "min", "max", "any_value", "arbitrary", "min_by", "max_by", "first", "last", "first_value", "last_value",
    "nth_value", "lag", "lead", "nullif", "abs", "explode", "try",
];
const KEEP_THE_UNIT: &[&str] = &[
    "sum",
    "avg",
    "round",
    "floor",
    "ceil",
    "ceiling",
    "approx_percentile",
];
const PICK_AN_ARGUMENT: &[&str] = &["coalesce", "nvl", "ifnull", "greatest", "least"];
const RANKS: &[&str] = &["row_number", "rank", "dense_rank", "ntile"];
/// Others of Trino's names have other types in Hive, Spark or Flink.
const SAME_EVERYWHERE: &[&str] = &[
    "count", "sum", "lower", "upper", "trim", "ltrim", "rtrim", "split",
];
const GENERATORS: &[&str] = &[
    "explode",
    "explode_outer",
    "posexplode",
    "posexplode_outer",
    "inline",
    "stack",
    "json_tuple",
    "parse_url_tuple",
];

pub(super) fn is_aggregate(name: &str) -> bool {
    typing::is_aggregate(name) || OTHER_AGGREGATES.contains(&name)
}

pub(super) fn generates_columns(name: &str) -> bool {
    GENERATORS.contains(&name)
}

pub(super) fn argument(argument: &FunctionArg) -> Option<&Expr> {
    let (FunctionArg::Unnamed(value)
    | FunctionArg::Named { arg: value, .. }
    | FunctionArg::ExprNamed { arg: value, .. }) = argument;
    match value {
        FunctionArgExpr::Expr(expr) => Some(expr),
        _ => None,
    }
}

pub(super) fn arguments(call: &Function) -> impl Iterator<Item = &Expr> {
    let list = match &call.args {
        FunctionArguments::List(list) => list.args.as_slice(),
        _ => &[],
    };
    list.iter().filter_map(argument)
}

pub(super) fn is_partitioned_by(call: &Function, value: &Value<'_>) -> bool {
    let Some((WindowType::WindowSpec(window), column)) = call.over.as_ref().zip(value.column())
    else {
        return false;
    };
    window.partition_by.iter().any(|key| match key {
        Expr::Identifier(name) => *fold(name) == *column.name,
        Expr::CompoundIdentifier(parts) => {
            parts.last().is_some_and(|name| *fold(name) == *column.name)
        }
        _ => false,
    })
}

/// The names and types of the columns that `UNNEST` or `LATERAL VIEW` makes of a value.
pub(super) fn unnested<'v>(
    value: &'v Value<'_>,
    dialect: Dialect,
) -> Option<Vec<(Option<&'v str>, Option<SqlType>)>> {
    let (function, collection) = match (&value.kind, value.args.first()) {
        (Kind::Call(name), Some(inner)) if dialect.converts_freely() => {
            (name.trim_end_matches("_outer"), inner)
        }
        _ => ("unnest", value),
    };
    let mut columns = match (function, collection.ty()?) {
        ("unnest" | "inline", SqlType::Array(element)) if let SqlType::Row(fields) = &**element => {
            fields
                .iter()
                .map(|it| (it.name.as_deref(), Some(it.ty.clone())))
                .collect()
        }
        ("unnest" | "explode" | "posexplode", SqlType::Array(element)) => {
            vec![(Some("col"), Some(SqlType::clone(element)))]
        }
        ("unnest" | "explode" | "posexplode", SqlType::Map(key, value)) => {
            vec![
                (Some("key"), Some(SqlType::clone(key))),
                (Some("value"), Some(SqlType::clone(value))),
            ]
        }
        _ => return None,
    };
    if function == "posexplode" {
        columns.insert(0, (Some("pos"), Some(SqlType::Integer)));
    }
    Some(columns)
}

impl<'a> Binder<'a> {
    pub(super) fn call(&mut self, call: &'a Function, scope: Scope<'_, 'a>) -> Value<'a> {
        let parts = parts_of(&call.name);
        let (name, span) = (parts.iter().map(fold).join("."), span_of(&parts));
        let mut args = self.values_of(arguments(call), scope);
        if let FunctionArguments::Subquery(query) = &call.args {
            args.push(self.subquery(query, scope));
        }
        let is = |names: &[&str]| names.contains(&name.as_str());
        let mut value = if is(PICK_AN_ARGUMENT) {
            let (count, is_nullable) = (args.len(), args.iter().all(|it| it.traits.is_nullable));
            let mut value = self.choice(args, count, span);
            value.traits.is_nullable = is_nullable;
            value
        } else if name == "if" && args.len() > 1 {
            args.rotate_left(1);
            let count = args.len() - 1;
            self.choice(args, count, span)
        } else {
            let (ty, unit) = (self.result_type(&name, &args), unit_of(&name, &args));
            let mut value = self.derived(Kind::Call(name.clone()), args, span, ty);
            value.traits.unit = unit;
            value.traits.is_nullable =
                (value.traits.is_nullable && is(PICK_A_VALUE)) || name == "nullif";
            value
        };
        let aggregates = is_aggregate(&name);
        if aggregates || call.over.is_some() {
            let summed = |it: &Origin| Origin {
                how: if aggregates { How::Aggregation } else { it.how },
                ..it.clone()
            };
            value.traits.origins = value.traits.origins.iter().map(summed).collect();
            value.traits.is_constant = false;
        }
        let mut extra = self.values_of(call.filter.as_deref(), scope);
        extra
            .iter()
            .for_each(|it| self.influence(&it.traits, Role::Filter));
        extra.extend(self.sort_keys(&call.within_group, scope));
        if let FunctionArguments::List(list) = &call.args {
            for clause in &list.clauses {
                if let FunctionArgumentClause::OrderBy(keys) = clause {
                    extra.extend(self.sort_keys(keys, scope));
                }
            }
        }
        if let Some(WindowType::WindowSpec(window)) = &call.over {
            extra.extend(self.window(window, scope));
        }
        value.args.extend(extra);
        value
    }

    pub(super) fn window(
        &mut self,
        window: &'a WindowSpec,
        scope: Scope<'_, 'a>,
    ) -> Vec<Value<'a>> {
        let keys = window
            .partition_by
            .iter()
            .chain(window.order_by.iter().map(|key| &key.expr));
        let keys = self.values_of(keys, scope);
        keys.iter()
            .for_each(|key| self.influence(&key.traits, Role::Window));
        keys
    }

    fn result_type(&self, name: &str, args: &[Value<'a>]) -> Option<SqlType> {
        let first = args.first().and_then(Value::ty);
        let is_trino = self.dialect == Dialect::Trino;
        match (name, first) {
            ("explode", Some(SqlType::Array(element))) => Some(SqlType::clone(element)),
            ("explode", _) => None,
            ("count", _) => Some(SqlType::Bigint),
            _ if PICK_A_VALUE.contains(&name) => first.cloned(),
            _ if RANKS.contains(&name) => is_trino.then_some(SqlType::Bigint),
            ("unix_timestamp", _) => Some(SqlType::Bigint),
            // Flink's sum has the type of its argument.
            ("sum", _) if self.dialect == Dialect::Flink => first.cloned(),
            _ if is_trino || SAME_EVERYWHERE.contains(&name) => {
                let types: Option<Vec<_>> = args.iter().map(Value::ty).collect();
                typing::of_call(name, &types?, self.session)
            }
            _ => None,
        }
    }
}

fn unit_of(name: &str, args: &[Value<'_>]) -> Option<Arc<str>> {
    match name {
        "to_unixtime" | "unix_timestamp" => Some(units::SECONDS.into()),
        _ if PICK_A_VALUE.contains(&name) || KEEP_THE_UNIT.contains(&name) => {
            args.first()?.traits.unit.clone()
        }
        _ => None,
    }
}
