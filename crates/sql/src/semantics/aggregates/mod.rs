//! The aggregate functions. Each also works over a window, with any frame.

mod completed;
mod float_keys;
mod single_value;
mod total_groups;
mod totals;

use std::sync::{Arc, LazyLock};

use datafusion::functions_aggregate::{
    any_value, approx_distinct, array_agg, average, bool_and_or, count, min_max, stddev, sum,
    variance,
};
use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{self, AggregateUDF, Expr, lit};
use tributary_spi::{Result, Session, SqlType};

use self::completed::{Completed, Sliding};
use self::single_value::SingleValue;
use self::totals::Total;
use super::casts::cast;
use super::expression::{double_literal, exactly, when};
use super::kernel::Kernel;
use super::number::scale_of;
use super::registry::{resolve, wrong_kind};
use super::signature::Parameter::{
    Any, Bigint, Boolean, DayToSecond, Decimal, Double, Orderable, Real,
};
use super::signature::returns::FIRST;
use super::signature::{Body, Function};
use crate::typed::Typed;

/// A call of an aggregate or window function, before the planner gives it a place in a plan.
#[derive(Debug, Clone)]
pub(crate) struct Call<F> {
    pub function: F,
    pub args: Vec<Expr>,
    pub ty: SqlType,
    finish: Finish,
}

/// Turns what the function yields into a value of the call's type.
type Finish = fn(Expr, &SqlType) -> Expr;

impl<F> Call<F> {
    pub(super) fn new(function: F, args: Vec<Typed>, ty: SqlType) -> Self {
        Self {
            function,
            args: args.into_iter().map(|arg| arg.expr).collect(),
            ty,
            finish: |column, _| column,
        }
    }

    pub(super) fn finished_by(self, finish: Finish) -> Self {
        Self { finish, ..self }
    }

    /// For a function that yields the right number in another layout.
    pub(super) fn converted(self) -> Self {
        self.finished_by(|column, ty| logical_expr::cast(column, ty.arrow_type()))
    }

    pub(super) fn map_function<G>(self, map: fn(F) -> G) -> Call<G> {
        Call {
            function: map(self.function),
            args: self.args,
            ty: self.ty,
            finish: self.finish,
        }
    }

    /// The call's value, given the column that holds what the function yields.
    pub fn finish(&self, column: Expr) -> Typed {
        Typed {
            expr: (self.finish)(column, &self.ty),
            ty: self.ty.clone(),
        }
    }
}

type Aggregate = Arc<AggregateUDF>;
type Ours = LazyLock<Aggregate>;

static SUM: Ours =
    LazyLock::new(|| Completed::udf("$sum", Arc::new(Total::Sum.into()), Sliding::Retracts));
static AVERAGE: Ours =
    LazyLock::new(|| Completed::udf("$avg", Arc::new(Total::Average.into()), Sliding::Retracts));
// Subtracting a float does not undo adding it, least of all a NaN.
static FLOAT_SUM: Ours = LazyLock::new(|| recomputed("$sum_double", sum::sum_udaf()));
static FLOAT_AVERAGE: Ours = LazyLock::new(|| recomputed("$avg_double", average::avg_udaf()));
static STDDEV_SAMP: Ours = LazyLock::new(|| recomputed("$stddev_samp", stddev::stddev_udaf()));
static STDDEV_POP: Ours = LazyLock::new(|| recomputed("$stddev_pop", stddev::stddev_pop_udaf()));
static VAR_SAMP: Ours = LazyLock::new(|| recomputed("$var_samp", variance::var_samp_udaf()));
static VAR_POP: Ours = LazyLock::new(|| recomputed("$var_pop", variance::var_pop_udaf()));
static BOOL_AND: Ours = LazyLock::new(|| recomputed("$bool_and", bool_and_or::bool_and_udaf()));
static BOOL_OR: Ours = LazyLock::new(|| recomputed("$bool_or", bool_and_or::bool_or_udaf()));
static ANY_VALUE: Ours = LazyLock::new(|| recomputed("$any_value", any_value::any_value_udaf()));
static APPROX_DISTINCT: Ours =
    LazyLock::new(|| recomputed("$approx_distinct", approx_distinct::approx_distinct_udaf()));
static SINGLE_VALUE: Ours = LazyLock::new(|| Arc::new(SingleValue.into()));

pub(super) static OURS: [&Ours; 13] = [
    &SUM,
    &AVERAGE,
    &FLOAT_SUM,
    &FLOAT_AVERAGE,
    &STDDEV_SAMP,
    &STDDEV_POP,
    &VAR_SAMP,
    &VAR_POP,
    &BOOL_AND,
    &BOOL_OR,
    &ANY_VALUE,
    &APPROX_DISTINCT,
    &SINGLE_VALUE,
];

pub(super) const KERNELS: &[Kernel] = &[float_keys::ENCODE, float_keys::DECODE];

pub(super) const FUNCTIONS: &[Function] = &[
    Function::aggregate(&["count"], &[Any], |args, _| {
        Ok(count_of(args.into_iter().next().map(|arg| arg.expr)))
    })
    .optional(1),
    Function::aggregate(&["count_if"], &[Boolean], |args, _| {
        let [condition] = exactly(args)?;
        Ok(count_of(Some(when(condition.expr, lit(true), None))))
    }),
    Function::aggregate(&["sum"], &[Bigint], |args, _| of_same_type(&SUM, args)),
    Function::aggregate(&["sum"], &[Decimal], |args, _| {
        let scale = scale_of(&FIRST(&args).arrow_type());
        Ok(Call::new(
            SUM.clone(),
            args,
            SqlType::decimal(SqlType::MAX_DECIMAL_PRECISION, scale),
        ))
    }),
    Function::aggregate(&["sum"], &[Real], |args, session| {
        of_reals(&FLOAT_SUM, args, session)
    }),
    Function::aggregate(&["sum"], &[Double], |args, _| {
        of_same_type(&FLOAT_SUM, args)
    }),
    Function::aggregate(&["sum"], &[DayToSecond], |args, _| of_same_type(&SUM, args)),
    Function::aggregate(&["avg"], &[Decimal], |args, _| of_same_type(&AVERAGE, args)),
    Function::aggregate(&["avg"], &[Real], |args, session| {
        of_reals(&FLOAT_AVERAGE, args, session)
    }),
    Function::aggregate(&["avg"], &[Double], |args, _| {
        of_same_type(&FLOAT_AVERAGE, args)
    }),
    Function::aggregate(&["min"], &[Orderable], |args, _| {
        extreme(min_max::min_udaf(), args, f64::INFINITY)
    }),
    Function::aggregate(&["max"], &[Orderable], |args, _| {
        extreme(min_max::max_udaf(), args, f64::NEG_INFINITY)
    }),
    Function::aggregate(&["stddev", "stddev_samp"], &[Double], |args, _| {
        of_same_type(&STDDEV_SAMP, args)
    }),
    Function::aggregate(&["stddev_pop"], &[Double], |args, _| {
        of_same_type(&STDDEV_POP, args)
    }),
    Function::aggregate(&["variance", "var_samp"], &[Double], |args, _| {
        of_same_type(&VAR_SAMP, args)
    }),
    Function::aggregate(&["var_pop"], &[Double], |args, _| {
        of_same_type(&VAR_POP, args)
    }),
    Function::aggregate(&["bool_and", "every"], &[Boolean], |args, _| {
        of_same_type(&BOOL_AND, args)
    }),
    Function::aggregate(&["bool_or"], &[Boolean], |args, _| {
        of_same_type(&BOOL_OR, args)
    }),
    Function::aggregate(&["arbitrary", "any_value"], &[Any], |args, _| {
        of_same_type(&ANY_VALUE, args)
    }),
    Function::aggregate(&["approx_distinct"], &[Any], |args, _| {
        let args = args
            .into_iter()
            .map(|arg| as_key(arg, f64::INFINITY))
            .collect();
        Ok(Call::new(APPROX_DISTINCT.clone(), args, SqlType::Bigint).converted())
    }),
    Function::aggregate(&["array_agg"], &[Any], |args, _| {
        let ty = SqlType::Array(Box::new(FIRST(&args)));
        Ok(Call::new(array_agg::array_agg_udaf(), args, ty))
    }),
];

pub(crate) fn aggregate(
    name: &str,
    args: Vec<Typed>,
    session: &Session,
) -> Result<Call<Aggregate>> {
    match resolve(name, args, session)? {
        (Body::Aggregate(build), args) => build(args, session),
        _ => Err(wrong_kind(name, "an aggregate")),
    }
}

/// The value of a scalar subquery: NULL for no row, and an error for more than one.
pub(crate) fn single_value(value: Typed) -> Call<Aggregate> {
    let ty = value.ty.clone();
    Call::new(SINGLE_VALUE.clone(), vec![value], ty)
}

fn recomputed(name: &'static str, aggregate: Aggregate) -> Aggregate {
    Completed::udf(name, aggregate, Sliding::Recomputes)
}

fn of_same_type(aggregate: &Aggregate, args: Vec<Typed>) -> Result<Call<Aggregate>> {
    let ty = FIRST(&args);
    Ok(Call::new(aggregate.clone(), args, ty))
}

/// Reals are added up as doubles.
fn of_reals(aggregate: &Aggregate, args: Vec<Typed>, session: &Session) -> Result<Call<Aggregate>> {
    let [values] = exactly(args)?;
    Ok(Call::new(
        aggregate.clone(),
        vec![cast(values, &SqlType::Double, false, session)?],
        SqlType::Real,
    )
    .converted())
}

fn count_of(values: Option<Expr>) -> Call<Aggregate> {
    let args = vec![values.unwrap_or(Expr::Literal(COUNT_STAR_EXPANSION, None))];
    Call {
        args,
        ..Call::new(count::count_udaf(), Vec::new(), SqlType::Bigint)
    }
}

fn as_key(value: Typed, nan_beyond: f64) -> Typed {
    if value.ty.is_float() {
        float_keys::ENCODE.call(vec![value, double_literal(nan_beyond)], SqlType::Bigint)
    } else {
        value
    }
}

/// NaN is the minimum or maximum only of nothing but NaNs, so it is put beyond the losing end.
fn extreme(aggregate: Aggregate, args: Vec<Typed>, losing_end: f64) -> Result<Call<Aggregate>> {
    let [values] = exactly(args)?;
    let ty = values.ty.clone();
    let call = Call::new(aggregate, vec![as_key(values, losing_end)], ty);
    if !call.ty.is_float() {
        return Ok(call);
    }
    Ok(call.finished_by(|expr, ty| {
        float_keys::DECODE
            .call(
                vec![Typed {
                    expr,
                    ty: SqlType::Bigint,
                }],
                ty.clone(),
            )
            .expr
    }))
}
