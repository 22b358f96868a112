//! The aggregates by name, and how a call of each is built.

use datafusion::functions_aggregate::{count, min_max};
use datafusion::logical_expr::utils::COUNT_STAR_EXPANSION;
use datafusion::logical_expr::{self, Expr, lit};
use tributary_spi::{Error, Result, Session, SqlType};

use super::hashes::{SKETCH_HASH, hashed};
use super::{Aggregate, Call, distinct_counts, float_keys, intervals, ours};
use crate::semantics::arithmetic::ADD;
use crate::semantics::casts::cast;
use crate::semantics::coercion::can_coerce;
use crate::semantics::collections::{array_of, map_of};
use crate::semantics::expression::{double_literal, exactly, null_of, when};
use crate::semantics::kernel::Kernel;
use crate::semantics::number::scale_of;
use crate::semantics::signature::Parameter::{
    Any, ArrayOf, Bigint, Boolean, Comparable, Custom, DayToSecond, Decimal, Double, HyperLogLog,
    Map, Orderable, Real, Varchar, YearToMonth,
};
use crate::semantics::signature::returns::{BIGINT, FIRST};
use crate::semantics::signature::{Function, Parameter};
use crate::typed::Typed;

type Built = Result<Call<Aggregate>>;

/// Where Trino has a form for reals and one for doubles, integers and decimals take the first.
const TO_REAL: Parameter = Custom("real", |ty| {
    can_coerce(ty, &SqlType::Real).then_some(SqlType::Real)
});
const SAMPLE: Parameter = Custom("bigint, real or double", |ty| {
    first_fit(ty, [SqlType::Bigint, SqlType::Real, SqlType::Double])
});
const MEMBER: Parameter = Custom("bigint, double or varchar", |ty| {
    first_fit(ty, [SqlType::Bigint, SqlType::Double, SqlType::VARCHAR])
});
const COUNTED: Parameter = Custom("bigint or varchar", |ty| {
    first_fit(ty, [SqlType::Bigint, SqlType::VARCHAR])
});
const FLOAT: Parameter = Custom("real or double", |ty| {
    first_fit(ty, [SqlType::Real, SqlType::Double])
});

macro_rules! returning_double {
    ($($name:literal),+ => $aggregate:ident) => {
        Function::aggregate(&[$($name),+], &[Double], |args, _| {
            folded(&ours::$aggregate, args, SqlType::Double)
        })
    };
}

macro_rules! of_pairs {
    ($name:literal, $parameter:expr => $aggregate:ident) => {
        Function::aggregate(&[$name], &[$parameter, $parameter], |args, _| {
            folded_like_first(&ours::$aggregate, args)
        })
    };
}

pub(in crate::semantics) const FUNCTIONS: &[Function] = &[
    Function::aggregate(&["count"], &[Any], |args, _| {
        count_of(args.into_iter().next().map(|arg| arg.expr))
    })
    .optional(1),
    Function::aggregate(&["count_if"], &[Boolean], |args, _| {
        let [condition] = exactly(args)?;
        count_of(Some(when(condition.expr, lit(true), None)))
    }),
    Function::aggregate(&["sum"], &[Bigint], |args, _| like_first(&ours::SUM, args)),
    Function::aggregate(&["sum"], &[Decimal], |args, _| {
        let scale = scale_of(&FIRST(&args).arrow_type());
        let ty = SqlType::decimal(SqlType::MAX_DECIMAL_PRECISION, scale);
        Ok(Call::new(ours::SUM.clone(), args, ty))
    }),
    Function::aggregate(&["sum"], &[Real], sum_of_floats),
    Function::aggregate(&["sum"], &[Double], sum_of_floats),
    Function::aggregate(&["sum"], &[DayToSecond], |args, _| {
        like_first(&ours::SUM, args)
    }),
    Function::aggregate(&["sum"], &[YearToMonth], |args, _| {
        of_intervals(&ours::SUM, args, SqlType::Bigint)
    }),
    Function::aggregate(&["avg"], &[Decimal], |args, _| {
        like_first(&ours::AVERAGE, args)
    }),
    Function::aggregate(&["avg"], &[Real], average_of_floats),
    Function::aggregate(&["avg"], &[Double], average_of_floats),
    Function::aggregate(&["avg"], &[DayToSecond], average_of_intervals),
    Function::aggregate(&["avg"], &[YearToMonth], average_of_intervals),
    Function::aggregate(&["min"], &[Orderable], |args, _| {
        extreme(min_max::min_udaf(), &ours::MIN_BY, args, f64::INFINITY)
    }),
    Function::aggregate(&["max"], &[Orderable], |args, _| {
        extreme(min_max::max_udaf(), &ours::MAX_BY, args, f64::NEG_INFINITY)
    }),
    Function::aggregate(&["min"], &[Orderable, Bigint], |args, _| {
        several(&ours::LEAST_BY, keyed_by_itself(args))
    }),
    Function::aggregate(&["max"], &[Orderable, Bigint], |args, _| {
        several(&ours::GREATEST_BY, keyed_by_itself(args))
    }),
    Function::aggregate(&["min_by"], &[Any, Orderable], |args, _| {
        folded_like_first(&ours::MIN_BY, args)
    }),
    Function::aggregate(&["max_by"], &[Any, Orderable], |args, _| {
        folded_like_first(&ours::MAX_BY, args)
    }),
    Function::aggregate(&["min_by"], &[Any, Orderable, Bigint], |args, _| {
        several(&ours::LEAST_BY, args)
    }),
    Function::aggregate(&["max_by"], &[Any, Orderable, Bigint], |args, _| {
        several(&ours::GREATEST_BY, args)
    }),
    Function::aggregate(&["bool_and", "every"], &[Boolean], |args, _| {
        like_first(&ours::BOOL_AND, args)
    }),
    Function::aggregate(&["bool_or"], &[Boolean], |args, _| {
        like_first(&ours::BOOL_OR, args)
    }),
    Function::aggregate(&["bitwise_and_agg"], &[Bigint], |args, _| {
        like_first(&ours::BITWISE_AND, args)
    }),
    Function::aggregate(&["bitwise_or_agg"], &[Bigint], |args, _| {
        like_first(&ours::BITWISE_OR, args)
    }),
    Function::aggregate(&["arbitrary", "any_value"], &[Any], |args, _| {
        like_first(&ours::ANY_VALUE, args)
    }),
    Function::aggregate(&["checksum"], &[Comparable], |args, _| {
        folded(
            &ours::CHECKSUM,
            with_first_hashed(args)?,
            SqlType::Varbinary,
        )
    }),
    Function::aggregate(&["array_agg"], &[Any], |args, _| {
        let ty = array_of(FIRST(&args));
        Ok(Call::new(ours::ARRAY_AGG.clone(), args, ty))
    }),
    Function::aggregate(&["listagg"], &[Varchar, Varchar], |args, _| {
        folded(&ours::LISTAGG, args, SqlType::VARCHAR)
    })
    .optional(1),
    Function::aggregate(&["histogram"], &[Comparable], |args, _| {
        let ty = map_of(FIRST(&args), SqlType::Bigint);
        folded(&ours::HISTOGRAM, args, ty)
    }),
    Function::aggregate(&["map_agg"], &[Comparable, Any], |args, _| {
        let ty = map_of(FIRST(&args), second(&args));
        folded(&ours::MAP_AGG, args, ty)
    }),
    Function::aggregate(&["multimap_agg"], &[Comparable, Any], |args, _| {
        let ty = map_of(FIRST(&args), array_of(second(&args)));
        folded(&ours::MULTIMAP_AGG, args, ty)
    }),
    Function::aggregate(&["map_union"], &[Map], |args, _| {
        folded_like_first(&ours::MAP_UNION, args)
    }),
    returning_double!("variance", "var_samp" => VAR_SAMP),
    returning_double!("var_pop" => VAR_POP),
    returning_double!("stddev", "stddev_samp" => STDDEV_SAMP),
    returning_double!("stddev_pop" => STDDEV_POP),
    returning_double!("skewness" => SKEWNESS),
    returning_double!("kurtosis" => KURTOSIS),
    Function::aggregate(&["geometric_mean"], &[SAMPLE], |mut args, session| {
        if FIRST(&args) == SqlType::Bigint {
            args = as_doubles(args, session)?;
        }
        folded_like_first(&ours::GEOMETRIC_MEAN, args)
    })
    .returning("real or double"),
    of_pairs!("covar_samp", TO_REAL => COVAR_SAMP),
    of_pairs!("covar_samp", Double => COVAR_SAMP),
    of_pairs!("covar_pop", TO_REAL => COVAR_POP),
    of_pairs!("covar_pop", Double => COVAR_POP),
    of_pairs!("corr", TO_REAL => CORR),
    of_pairs!("corr", Double => CORR),
    of_pairs!("regr_slope", TO_REAL => REGR_SLOPE),
    of_pairs!("regr_slope", Double => REGR_SLOPE),
    of_pairs!("regr_intercept", TO_REAL => REGR_INTERCEPT),
    of_pairs!("regr_intercept", Double => REGR_INTERCEPT),
    Function::aggregate(&["approx_distinct"], &[Comparable, Double], |args, _| {
        let args = with_first_hashed(args)?;
        folded(&ours::APPROX_DISTINCT, args, SqlType::Bigint)
    })
    .optional(1),
    Function::aggregate(&["approx_set"], &[MEMBER], |args, _| {
        let hashes = SKETCH_HASH.call(args, SqlType::Bigint);
        folded(&ours::APPROX_SET, vec![hashes], SqlType::HyperLogLog)
    }),
    Function::aggregate(&["merge"], &[HyperLogLog], |args, _| {
        folded_like_first(&ours::MERGE, args)
    }),
    Function::scalar(&["empty_approx_set"], &[], |_, _| {
        Ok(distinct_counts::empty_set())
    }),
    Function::kernel(
        &["cardinality"],
        &[HyperLogLog],
        BIGINT,
        distinct_counts::CARDINALITY,
    ),
    Function::aggregate(PERCENTILE, &[SAMPLE, Double], percentile)
        .returning("bigint, real or double"),
    Function::aggregate(PERCENTILE, &[SAMPLE, Double, Double], percentile)
        .returning("bigint, real or double"),
    Function::aggregate(PERCENTILE, &[SAMPLE, ArrayOf(&Double)], percentiles)
        .returning("array(bigint, real or double)"),
    Function::aggregate(PERCENTILE, &[SAMPLE, Double, ArrayOf(&Double)], percentiles)
        .returning("array(bigint, real or double)"),
    Function::aggregate(PERCENTILE, &[SAMPLE, Double, Double, Double], |_, _| {
        Err(Error::not_supported(
            "approx_percentile with an accuracy is not supported",
        ))
    })
    .unlisted(),
    Function::aggregate(
        &["approx_most_frequent"],
        &[Bigint, COUNTED, Bigint],
        |args, _| {
            let ty = map_of(second(&args), SqlType::Bigint);
            folded(&ours::APPROX_MOST_FREQUENT, args, ty)
        },
    )
    .returning("map(bigint or varchar,bigint)"),
    Function::aggregate(
        &["numeric_histogram"],
        &[Bigint, FLOAT, Double],
        |args, _| {
            let ty = map_of(second(&args), second(&args));
            folded(&ours::NUMERIC_HISTOGRAM, args, ty)
        },
    )
    .returning("map(real or double,real or double)")
    .optional(1),
];

const PERCENTILE: &[&str] = &["approx_percentile"];

fn first_fit<const N: usize>(ty: &SqlType, candidates: [SqlType; N]) -> Option<SqlType> {
    (candidates.into_iter()).find(|candidate| can_coerce(ty, candidate))
}

fn second(args: &[Typed]) -> SqlType {
    args.get(1).map_or(SqlType::Unknown, |arg| arg.ty.clone())
}

fn like_first(aggregate: &Aggregate, args: Vec<Typed>) -> Built {
    let ty = FIRST(&args);
    Ok(Call::new(aggregate.clone(), args, ty))
}

/// A fold is told its result's type by one more argument.
fn folded(aggregate: &Aggregate, mut args: Vec<Typed>, ty: SqlType) -> Built {
    args.push(null_of(&ty));
    Ok(Call::new(aggregate.clone(), args, ty))
}

fn folded_like_first(aggregate: &Aggregate, args: Vec<Typed>) -> Built {
    let ty = FIRST(&args);
    folded(aggregate, args, ty)
}

fn several(aggregate: &Aggregate, args: Vec<Typed>) -> Built {
    let ty = array_of(FIRST(&args));
    folded(aggregate, args, ty)
}

fn percentile(args: Vec<Typed>, _: &Session) -> Built {
    folded_like_first(&ours::APPROX_PERCENTILE, args)
}

fn percentiles(args: Vec<Typed>, _: &Session) -> Built {
    several(&ours::APPROX_PERCENTILE, args)
}

fn keyed_by_itself(args: Vec<Typed>) -> Vec<Typed> {
    args.first().cloned().into_iter().chain(args).collect()
}

fn with_first_hashed(args: Vec<Typed>) -> Result<Vec<Typed>> {
    let mut args = args.into_iter();
    let first = args.next().map(hashed).transpose()?;
    Ok(first.into_iter().chain(args).collect())
}

fn as_doubles(args: Vec<Typed>, session: &Session) -> Result<Vec<Typed>> {
    (args.into_iter())
        .map(|arg| cast(arg, &SqlType::Double, false, session))
        .collect()
}

fn count_of(values: Option<Expr>) -> Built {
    let args = vec![values.unwrap_or(Expr::Literal(COUNT_STAR_EXPANSION, None))];
    Ok(Call {
        args,
        ..Call::new(count::count_udaf(), Vec::new(), SqlType::Bigint)
    })
}

fn sum_of_floats(args: Vec<Typed>, session: &Session) -> Built {
    of_floats(&ours::FLOAT_SUM, args, session)
}

fn average_of_floats(args: Vec<Typed>, session: &Session) -> Built {
    of_floats(&ours::FLOAT_AVERAGE, args, session)
}

/// Reals are added up as doubles. Adding zero at the end leaves the one NaN, and no negative zero.
fn of_floats(aggregate: &Aggregate, args: Vec<Typed>, session: &Session) -> Built {
    let ty = FIRST(&args);
    let call = Call::new(aggregate.clone(), as_doubles(args, session)?, ty);
    Ok(call.finished_by(|expr, ty| {
        let total = Typed {
            expr,
            ty: SqlType::Double,
        };
        let total = ADD.call(vec![total, double_literal(0.0)], SqlType::Double);
        logical_expr::cast(total.expr, ty.arrow_type())
    }))
}

/// The kernel goes by the column's layout, so the type that it is said to have does not matter.
fn convert(kernel: Kernel, expr: Expr, ty: &SqlType) -> Expr {
    let column = Typed {
        expr,
        ty: SqlType::Bigint,
    };
    kernel.call(vec![column], ty.clone()).expr
}

fn average_of_intervals(args: Vec<Typed>, _: &Session) -> Built {
    of_intervals(&ours::FLOAT_AVERAGE, args, SqlType::Double)
}

fn of_intervals(aggregate: &Aggregate, args: Vec<Typed>, number: SqlType) -> Built {
    let ty = FIRST(&args);
    let numbers = vec![intervals::TO_NUMBER.call(args, number)];
    let call = Call::new(aggregate.clone(), numbers, ty);
    Ok(call.finished_by(|expr, ty| convert(intervals::FROM_NUMBER, expr, ty)))
}

/// NaN is the minimum or maximum only of nothing but NaNs, so it is put beyond the losing end.
fn extreme(plain: Aggregate, by_key: &Aggregate, mut args: Vec<Typed>, losing_end: f64) -> Built {
    match FIRST(&args) {
        SqlType::Array(_) | SqlType::Row(_) => folded_like_first(by_key, keyed_by_itself(args)),
        ty if ty.is_float() => {
            args.push(double_literal(losing_end));
            let keys = vec![float_keys::ENCODE.call(args, SqlType::Bigint)];
            let call = Call::new(plain, keys, ty);
            Ok(call.finished_by(|expr, ty| convert(float_keys::DECODE, expr, ty)))
        }
        _ => like_first(&plain, args),
    }
}
