//! Functions of arrays, maps and rows.

mod array_lambdas;
mod arrays;
mod basics;
mod map_lambdas;
mod maps;
mod ordering;
mod search;
mod sequence;
mod sets;

use tributary_spi::{RowField, SqlType};

pub(crate) use self::basics::row_field;
use super::Family;
use crate::semantics::collections::{array_of, map_of};
use crate::semantics::signature::returns::FIRST;
use crate::typed::Typed;

pub(super) const FAMILY: Family = Family {
    tables: &[
        array_lambdas::FUNCTIONS,
        arrays::FUNCTIONS,
        basics::FUNCTIONS,
        map_lambdas::FUNCTIONS,
        maps::FUNCTIONS,
        ordering::FUNCTIONS,
        search::FUNCTIONS,
        sequence::FUNCTIONS,
        sets::FUNCTIONS,
    ],
    kernels: &[
        array_lambdas::KERNELS,
        arrays::KERNELS,
        basics::KERNELS,
        map_lambdas::KERNELS,
        ordering::KERNELS,
        sequence::KERNELS,
    ],
};

fn row_of(fields: impl IntoIterator<Item = SqlType>) -> SqlType {
    SqlType::Row(
        fields
            .into_iter()
            .map(|ty| RowField { name: None, ty })
            .collect(),
    )
}

/// The type of an array's elements, or of a map's values.
fn element_of(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Array(element) | SqlType::Map(_, element) => (**element).clone(),
        _ => SqlType::Unknown,
    }
}

fn key_of(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Map(key, _) => (**key).clone(),
        _ => SqlType::Unknown,
    }
}

fn element_type(args: &[Typed]) -> SqlType {
    element_of(&FIRST(args))
}

fn key_type(args: &[Typed]) -> SqlType {
    key_of(&FIRST(args))
}
