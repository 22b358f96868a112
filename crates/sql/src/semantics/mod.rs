//! What literals, operators, casts and functions mean: what they mean in Trino 434.
//!
//! Each entry point takes [`Typed`](crate::typed::Typed) operands and gives a typed expression that
//! DataFusion evaluates with no coercion of its own. DataFusion's operators and functions are used
//! where they agree with Trino on every value; the rest are kernels of ours, which hold no state, so
//! that a worker finds them by name. Errors carry no position: the analyzer adds it.

mod aggregates;
mod arguments;
mod arithmetic;
mod casts;
mod coercion;
mod collections;
mod comparison;
mod descriptions;
mod expression;
mod functions;
mod kernel;
mod lambda;
mod like;
mod literals;
mod number;
mod registry;
mod signature;
pub mod text;
mod time;
mod windows;

pub(crate) use aggregates::{aggregate, single_value};
pub(crate) use arithmetic::{arithmetic, negate};
pub(crate) use casts::cast;
pub(crate) use coercion::{assign, coerce, common_type};
pub(crate) use comparison::{compare, distinct_key, grouping_key, in_list, is_orderable, join_key};
pub(crate) use descriptions::function_descriptions;
pub(crate) use expression::{boolean, type_mismatch};
pub(crate) use functions::{attempt, call, call_with_lambdas, row_field};
pub(crate) use lambda::{Lambda, Lambdas, rewrite_lambda};
pub(crate) use like::like;
pub(crate) use literals::{
    IntervalField, binary_literal, boolean_literal, interval_literal, null_literal, number_literal,
    string_literal, typed_literal,
};
pub(crate) use number::is_number;
pub(crate) use registry::{FunctionKind, argument_types, function_kind, function_names};
pub use registry::{aggregate_functions, function_of_kernel, scalar_functions};
pub(crate) use windows::window;
pub use windows::window_functions;
