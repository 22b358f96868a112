//! The aggregate functions. Each also works over a window, with any frame.
//!
//! `table` has their names and forms, and `ours` what a plan holds for them. A new one is a
//! `Fold`; `Completed` then gives it `DISTINCT`, `ORDER BY` and sliding frames.

mod completed;
mod digest;
mod distinct_counts;
mod encoding;
mod entries;
mod extremes;
mod float_keys;
mod fold;
mod frequent;
mod hashes;
mod hyperloglog;
mod intervals;
mod listagg;
mod maps;
mod moments;
mod numeric_histogram;
mod ours;
mod packed;
mod percentiles;
mod replay;
mod single_value;
mod table;
mod total_groups;
mod totals;

use std::sync::Arc;

use datafusion::logical_expr::{self, AggregateUDF, Expr};
use tributary_spi::{Result, Session, SqlType};

pub(super) use self::hashes::murmur3;
pub(super) use self::ours::OURS;
pub(super) use self::table::FUNCTIONS;
use super::kernel::Kernel;
use super::registry::{resolve, wrong_kind};
use super::signature::Body;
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

pub(super) const KERNELS: &[Kernel] = &[
    float_keys::ENCODE,
    float_keys::DECODE,
    hashes::XX_HASH,
    hashes::SKETCH_HASH,
    intervals::TO_NUMBER,
    intervals::FROM_NUMBER,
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
    Call::new(ours::SINGLE_VALUE.clone(), vec![value], ty)
}
