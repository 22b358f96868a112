//! The window functions. Those that rank rows are DataFusion's.

mod by_place;
mod whole_partition;

use std::sync::Arc;

use datafusion::functions_window::{cume_dist, rank, row_number};
use datafusion::logical_expr::{WindowFunctionDefinition, WindowUDF};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use self::by_place::{ByPlace, Place};
use super::aggregates::Call;
use super::casts::cast;
use super::coercion::common_type;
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
        Ok(call(Place::Tile.udf(false), args, SqlType::Bigint))
    }),
    Function::window(&["lag"], &[Any, Bigint, Any], |args, session| {
        shifted(Place::Before, args, session)
    })
    .optional(2),
    Function::window(&["lead"], &[Any, Bigint, Any], |args, session| {
        shifted(Place::After, args, session)
    })
    .optional(2),
    Function::window(&["first_value"], &[Any], |args, _| {
        Ok(value(Place::First, args))
    }),
    Function::window(&["last_value"], &[Any], |args, _| {
        Ok(value(Place::Last, args))
    }),
    Function::window(&["nth_value"], &[Any, Bigint], |args, _| {
        Ok(value(Place::Nth, args))
    }),
];

/// Our window functions, for the registry from which a received plan takes them.
pub fn window_functions() -> Vec<Arc<WindowUDF>> {
    Place::ALL
        .into_iter()
        .flat_map(|place| [place.udf(false), place.udf(true)])
        .collect()
}

impl Window {
    /// Applies `IGNORE NULLS`.
    pub fn ignoring_nulls(mut self) -> Self {
        if let WindowFunctionDefinition::WindowUDF(function) = &mut self.function
            && let Some(ours) = function.inner().downcast_ref::<ByPlace>()
        {
            *function = ours.place.udf(true);
        }
        self
    }
}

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

fn value(place: Place, args: Vec<Typed>) -> Window {
    let ty = FIRST(&args);
    call(place.udf(false), args, ty)
}

fn shifted(place: Place, args: Vec<Typed>, session: &Session) -> Result<Window> {
    let [values, offset, default] = match <[Typed; 3]>::try_from(args) {
        Ok(args) => args,
        Err(args) => return Ok(value(place, args)),
    };
    let ty = common_type(&values.ty, &default.ty).ok_or_else(|| {
        let types = format!("{}, bigint, {}", values.ty, default.ty);
        Error::new(
            ErrorCode::FunctionNotFound,
            format!(
                "Unexpected parameters ({types}) for function {}",
                place.sql_name()
            ),
        )
    })?;
    let args = vec![
        cast(values, &ty, false, session)?,
        offset,
        cast(default, &ty, false, session)?,
    ];
    Ok(value(place, args))
}
