//! Keys, aggregates and window functions.

use datafusion::logical_expr::expr::{AggregateFunctionParams, WindowFunctionParams};
use datafusion::logical_expr::{Expr, SortExpr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_spi::SqlType;

use super::expressions::{Translator, differs, in_form, made_of, shown};
use super::{Sent, decline};
use crate::{Call, Dialect, Term, Use};

/// They take one argument and skip its NULLs, so a `FILTER` can be a `CASE`.
const SKIP_NULLS: &[&str] = &[
    "count",
    "min",
    "max",
    "$sum",
    "$avg",
    "$sum_double",
    "$avg_double",
    "$bool_and",
    "$bool_or",
];
const TAKE_NO_FRAME: &[&str] = &[
    "row_number",
    "rank",
    "dense_rank",
    "percent_rank",
    "cume_dist",
    "$ntile",
    "$lag",
    "$lead",
];

impl<D: Dialect> Translator<'_, D> {
    pub fn key(&self, expr: &Expr) -> Sent<Term<D::Kind>> {
        match self.in_form(expr, Use::Key)? {
            // A number there would be taken for a position.
            key if key.is_constant => decline("one of its keys is a constant"),
            key => Ok(key),
        }
    }

    pub fn sort_key(&self, order: &SortExpr) -> Sent<String> {
        let key = self.key(&order.expr)?;
        let direction = if order.asc { "ASC" } else { "DESC" };
        Ok(D::sort_key(
            &key,
            direction,
            key.nullable.then_some(order.nulls_first),
        ))
    }

    pub fn aggregate(&self, expr: &Expr) -> Sent<Term<D::Kind>> {
        let (
            name,
            AggregateFunctionParams {
                args,
                distinct,
                filter,
                order_by,
                null_treatment,
            },
        ) = match expr {
            Expr::Alias(alias) => return self.aggregate(&alias.expr),
            // The planner asks whether a subquery has a NULL with DataFusion's own.
            Expr::AggregateFunction(call) if call.func.name() == "bool_or" => {
                ("$bool_or", &call.params)
            }
            Expr::AggregateFunction(call) => (call.func.name(), &call.params),
            _ => return decline("it is no aggregate"),
        };
        if !order_by.is_empty()
            || null_treatment.is_some()
            || (filter.is_some() && !SKIP_NULLS.contains(&name))
        {
            return decline(format_args!(
                "{} is not sent with ORDER BY or FILTER",
                shown(name)
            ));
        }
        let mut args = self.arguments(name, args, *distinct)?;
        if let (Some(filter), [arg]) = (filter, &mut args[..]) {
            let is_key = std::mem::take(&mut arg.stands_for_float_key);
            let parts = [
                self.operand(filter)?,
                in_form::<D>(arg, Use::Value, self.abilities)?,
            ];
            let sql = format!("CASE WHEN {} THEN {} END", parts[0].sql, parts[1].sql);
            *arg = Term {
                stands_for_float_key: is_key,
                ..made_of(Term::computed::<D>(sql, &parts[1].ty), &parts)
            };
        }
        if *distinct {
            args = args
                .iter()
                .map(|arg| in_form::<D>(arg, Use::Key, self.abilities))
                .try_collect()?;
        }
        let words = if *distinct { "DISTINCT " } else { "" };
        self.call(expr, name, &args, &|function, args| {
            format!("{function}({words}{args})")
        })
    }

    pub fn window(&self, expr: &Expr) -> Sent<Term<D::Kind>> {
        let (
            name,
            WindowFunctionParams {
                args,
                partition_by,
                order_by,
                window_frame,
                filter,
                null_treatment,
                distinct,
            },
        ) = match expr {
            Expr::Alias(alias) => return self.window(&alias.expr),
            Expr::WindowFunction(call) => (call.fun.name(), &call.params),
            _ => return decline("it is no window function"),
        };
        // MariaDB ranks nothing without an order.
        let lacks_order =
            order_by.is_empty() && TAKE_NO_FRAME.contains(&name) && name != "row_number";
        if filter.is_some() || null_treatment.is_some() || *distinct || lacks_order {
            return decline(format_args!("this form of {} is not sent", shown(name)));
        }
        let groups: Vec<_> = partition_by
            .iter()
            .map(|key| Ok(self.key(key)?.sql))
            .collect::<Sent<_>>()?;
        let order: Vec<_> = order_by
            .iter()
            .map(|key| self.sort_key(key))
            .try_collect()?;
        let clause = |words: &str, keys: Vec<String>| {
            (!keys.is_empty()).then(|| format!("{words} {}", keys.join(", ")))
        };
        let frame = (!TAKE_NO_FRAME.contains(&name))
            .then(|| frame(window_frame))
            .transpose()?;
        let over = [
            clause("PARTITION BY", groups),
            clause("ORDER BY", order),
            frame,
        ];
        let over = over.into_iter().flatten().join(" ");
        let args = self.arguments(name, args, false)?;
        self.call(expr, name, &args, &|function, args| {
            format!("{function}({args}) OVER ({over})")
        })
    }

    /// Sums and averages take integers as they are, and so stay exact for longer.
    fn arguments(&self, name: &str, args: &[Expr], distinct: bool) -> Sent<Vec<Term<D::Kind>>> {
        let uncast = match args {
            [Expr::Cast(cast)] => Some(cast.expr.as_ref()),
            // Bigints that differ may be the same double.
            [Expr::ScalarFunction(call)] if call.name() == "$cast" && !distinct => {
                call.args.first()
            }
            _ => None,
        };
        if let (Some(integers), [cast]) = (uncast, args)
            && self.type_of(integers)?.is_integer()
            && matches!(
                (name, self.type_of(cast)?),
                ("$sum", SqlType::Bigint) | ("$avg_double", SqlType::Double)
            )
        {
            return Ok(vec![self.operand(integers)?]);
        }
        match name {
            "min" | "max" => args.iter().map(|arg| self.column(arg)).try_collect(),
            _ => args.iter().map(|arg| self.operand(arg)).try_collect(),
        }
    }

    /// It cannot fail on its own: we too compute it for all groups, whatever is done with them.
    fn call(
        &self,
        whole: &Expr,
        name: &str,
        args: &[Term<D::Kind>],
        call: Call<'_>,
    ) -> Sent<Term<D::Kind>> {
        let float = args.first().filter(|arg| arg.stands_for_float_key);
        let ty = float.map_or_else(|| self.type_of(whole), |float| Ok(float.ty.clone()))?;
        let is_possible =
            self.abilities.any_text || name == "count" || !args.iter().any(|arg| arg.ty.is_text());
        let term = D::aggregate(name, args, &ty, call)
            .filter(|term| is_possible && term.ty.arrow_type() == ty.arrow_type());
        let term = term.ok_or_else(|| differs(shown(name), args))?;
        Ok(Term {
            stands_for_float_key: float.is_some(),
            can_fail: false,
            ..term
        })
    }
}

fn frame(frame: &WindowFrame) -> Sent<String> {
    let counts_rows = frame.units == WindowFrameUnits::Rows;
    let bound = |bound: &WindowFrameBound| {
        let (offset, direction) = match bound {
            WindowFrameBound::CurrentRow => return Ok("CURRENT ROW".to_owned()),
            WindowFrameBound::Preceding(offset) => (offset, "PRECEDING"),
            WindowFrameBound::Following(offset) => (offset, "FOLLOWING"),
        };
        match offset {
            _ if offset.is_null() => Ok(format!("UNBOUNDED {direction}")),
            ScalarValue::UInt64(Some(rows)) if counts_rows && i32::try_from(*rows).is_ok() => {
                Ok(format!("{rows} {direction}"))
            }
            _ => decline("only frames of ROWS are sent with an offset"),
        }
    };
    // Without offsets, GROUPS is RANGE.
    let units = if counts_rows { "ROWS" } else { "RANGE" };
    Ok(format!(
        "{units} BETWEEN {} AND {}",
        bound(&frame.start_bound)?,
        bound(&frame.end_bound)?
    ))
}
