//! The scalar functions, a table for each family.
//!
//! A new function is a row in a table. A row that builds its call by hand also lists the kernels it
//! uses in its file's `KERNELS`, or workers will not find them.

mod collections;
mod conditional;
mod date_fields;
mod dates;
mod letter_case;
mod math;
mod regexp;
mod rounding;
mod session;
mod strings;
mod trimming;

use tributary_spi::{Result, Session};

pub(crate) use self::collections::row_field;
use super::kernel::Kernel;
use super::registry::{resolve, wrong_kind};
use super::signature::{Body, Function};
use crate::typed::Typed;

pub(super) const TABLES: &[&[Function]] = &[
    collections::FUNCTIONS,
    conditional::FUNCTIONS,
    date_fields::FUNCTIONS,
    dates::FUNCTIONS,
    letter_case::FUNCTIONS,
    math::FUNCTIONS,
    regexp::FUNCTIONS,
    rounding::FUNCTIONS,
    session::FUNCTIONS,
    strings::FUNCTIONS,
    trimming::FUNCTIONS,
];

pub(super) const KERNELS: &[&[Kernel]] = &[
    collections::KERNELS,
    conditional::KERNELS,
    dates::KERNELS,
    math::KERNELS,
    strings::KERNELS,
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
