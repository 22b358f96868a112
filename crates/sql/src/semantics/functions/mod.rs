//! The scalar functions, a table for each family.
//!
//! A new function is a row in a table. A row that builds its call by hand also lists the kernels it
//! uses in its file's `KERNELS`, or workers will not find them.

mod collections;
mod conditional;
pub(super) mod json;
mod numbers;
mod text;
mod time;

use tributary_spi::{Result, Session};

pub(crate) use self::collections::row_field;
pub(crate) use self::conditional::attempt;
use super::kernel::Kernel;
use super::lambda::Lambdas;
use super::registry::{resolve, resolve_with_lambdas, wrong_kind};
use super::signature::{Body, Function};
use crate::typed::Typed;

pub(super) struct Family {
    pub tables: &'static [&'static [Function]],
    pub kernels: &'static [&'static [Kernel]],
}

pub(super) const FAMILIES: &[Family] = &[
    Family {
        tables: &[conditional::FUNCTIONS],
        kernels: &[conditional::KERNELS],
    },
    json::FAMILY,
    numbers::FAMILY,
    text::FAMILY,
    time::FAMILY,
    // Last, or `concat` would take a bare NULL for an array.
    collections::FAMILY,
];

pub(crate) fn call(name: &str, args: Vec<Typed>, session: &Session) -> Result<Typed> {
    match resolve(name, args, session)? {
        (Body::Kernel(kernel, returns), args) => {
            let ty = returns(&args);
            Ok(kernel.call(args, ty))
        }
        (Body::Scalar(build), args) => build(args, session),
        _ => Err(wrong_kind(name, "a scalar")),
    }
}

/// Calls a function whose last arguments are lambdas.
pub(crate) fn call_with_lambdas(
    name: &str,
    args: Vec<Typed>,
    lambdas: &mut dyn Lambdas,
    session: &Session,
) -> Result<Typed> {
    match resolve_with_lambdas(name, args, lambdas.count(), session)? {
        (Body::HigherOrder(build), args) => build(args, lambdas, session),
        _ => Err(wrong_kind(name, "a scalar")),
    }
}
