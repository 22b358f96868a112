//! The window functions. DataFusion computes them; it reads offsets and defaults only from literals.

use std::sync::Arc;

use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::{WindowFunctionDefinition, WindowUDF};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::aggregates::Call;
use super::casts::cast;
use super::coercion::common_type;
use super::expression::{as_bigint, as_literal, invalid_argument};
use super::registry::{resolve, wrong_kind};
use super::signature::Parameter::{Any, Bigint};
use super::signature::returns::FIRST;
use super::signature::{Body, Function};
use crate::typed::Typed;

type Window = Call<WindowFunctionDefinition>;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::window(&["row_number"], &[], |args, _| {
        Ok(number(row_number::row_number_udwf(), args))
    }),
    Function::window(&["rank"], &[], |args, _| {
        Ok(number(rank::rank_udwf(), args))
    }),
    Function::window(&["dense_rank"], &[], |args, _| {
        Ok(number(rank::dense_rank_udwf(), args))
    }),
    Function::window(&["percent_rank"], &[], |args, _| {
        Ok(call(rank::percent_rank_udwf(), args, SqlType::Double))
    }),
    Function::window(&["cume_dist"], &[], |args, _| {
        Ok(call(cume_dist::cume_dist_udwf(), args, SqlType::Double))
    }),
    Function::window(&["ntile"], &[Bigint], |args, _| {
        check_constant(args.first(), "Buckets", 1)?;
        Ok(number(ntile::ntile_udwf(), args))
    }),
    Function::window(&["lag"], &[Any, Bigint, Any], |args, session| {
        shifted(lead_lag::lag_udwf(), args, session)
    })
    .optional(2),
    Function::window(&["lead"], &[Any, Bigint, Any], |args, session| {
        shifted(lead_lag::lead_udwf(), args, session)
    })
    .optional(2),
    Function::window(&["first_value"], &[Any], |args, _| {
        Ok(value(nth_value::first_value_udwf(), args))
    }),
    Function::window(&["last_value"], &[Any], |args, _| {
        Ok(value(nth_value::last_value_udwf(), args))
    }),
    Function::window(&["nth_value"], &[Any, Bigint], |args, _| {
        check_constant(args.get(1), "Offset", 1)?;
        Ok(value(nth_value::nth_value_udwf(), args))
    }),
];

pub(crate) fn window(name: &str, args: Vec<Typed>, session: &Session) -> Result<Window> {
    match resolve(name, args, session)? {
        (Body::Window(build), args) => build(args, session),
        (Body::Aggregate(build), args) => {
            Ok(build(args, session)?.map_function(WindowFunctionDefinition::AggregateUDF))
        }
        _ => Err(wrong_kind(name, "a window")),
    }
}

fn call(function: Arc<WindowUDF>, args: Vec<Typed>, ty: SqlType) -> Window {
    Call::new(WindowFunctionDefinition::WindowUDF(function), args, ty)
}

/// DataFusion numbers rows unsigned.
fn number(function: Arc<WindowUDF>, args: Vec<Typed>) -> Window {
    call(function, args, SqlType::Bigint).converted()
}

fn value(function: Arc<WindowUDF>, args: Vec<Typed>) -> Window {
    let ty = FIRST(&args);
    call(function, args, ty)
}

fn check_constant(arg: Option<&Typed>, what: &str, least: i64) -> Result<()> {
    match arg.map(as_bigint) {
        Some(None) => Err(Error::not_supported(format!(
            "{what} of a window function must be a constant other than NULL"
        ))),
        Some(Some(number)) if number < least => {
            Err(invalid_argument(format!("{what} must be at least {least}")))
        }
        _ => Ok(()),
    }
}

fn shifted(function: Arc<WindowUDF>, args: Vec<Typed>, session: &Session) -> Result<Window> {
    check_constant(args.get(1), "Offset", 0)?;
    let [values, offset, default] = match <[Typed; 3]>::try_from(args) {
        Ok(args) => args,
        Err(args) => return Ok(value(function, args)),
    };
    let ty = common_type(&values.ty, &default.ty).ok_or_else(|| {
        let types = format!("{}, bigint, {}", values.ty, default.ty);
        Error::new(
            ErrorCode::FunctionNotFound,
            format!(
                "Unexpected parameters ({types}) for function {}",
                function.name()
            ),
        )
    })?;
    let default = cast(default, &ty, false, session)?;
    if as_literal(&default).is_none() {
        return Err(Error::not_supported(format!(
            "The default value of {} must be a constant",
            function.name()
        )));
    }
    Ok(value(
        function,
        vec![cast(values, &ty, false, session)?, offset, default],
    ))
}
