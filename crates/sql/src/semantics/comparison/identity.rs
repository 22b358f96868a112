//! Which values are the same for `IS DISTINCT FROM`, `GROUP BY` and sets: NULL is NULL, NaN is NaN,
//! 0.0 is -0.0, and the order of a map's entries does not count.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, make_comparator};
use arrow::compute::SortOptions;
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::logical_expr::Expr;
use tributary_spi::{Error, Result, SqlType};

use super::contains;
use crate::semantics::collections::{gather, places_of};
use crate::semantics::kernel::Kernel;
use crate::typed::Typed;

pub(super) const CANONICAL: Kernel =
    Kernel::new("$canonical", |args| canonical(&args.expanded(0)?));
pub(super) const IDENTITY: Kernel = Kernel::new("$identity", |args| {
    let identities = Identities::of(&[&args.expanded(0)?])?;
    args.map_bytes(|row, out| {
        out.extend_from_slice(identities.key(0, row));
        Ok(())
    })
});

/// The value in the one form that all have that are the same, for an aggregate with `DISTINCT`.
pub(crate) fn distinct_key(value: Typed) -> Typed {
    if !contains(&value.ty, |ty| {
        ty.is_float() || matches!(ty, SqlType::Map(..))
    }) {
        return value;
    }
    let ty = value.ty.clone();
    CANONICAL.call(vec![value], ty)
}

/// The same to group or partition by, where DataFusion itself takes a bare -0.0 for 0.0.
pub(crate) fn grouping_key(expr: Expr, layout: &DataType) -> Result<Expr> {
    if !layout.is_nested() {
        return Ok(expr);
    }
    let ty = SqlType::from_arrow(layout)?;
    Ok(distinct_key(Typed { expr, ty }).expr)
}

/// Bytes in place of a nested value. A join seeks the least of its keys, and a map has no order.
pub(crate) fn join_key(expr: Expr, layout: &DataType) -> Result<Expr> {
    if !layout.is_nested() {
        return Ok(expr);
    }
    let ty = SqlType::from_arrow(layout)?;
    Ok(IDENTITY
        .call(vec![Typed { expr, ty }], SqlType::Varbinary)
        .expr)
}

/// The same values, such that those that are not distinct have the same bits.
pub(in crate::semantics) fn canonical(values: &ArrayRef) -> Result<ArrayRef> {
    let nulls = values.nulls().cloned();
    Ok(match values.data_type() {
        // Adding zero changes only -0.0.
        DataType::Float32 => Arc::new(
            values
                .as_primitive::<Float32Type>()
                .unary::<_, Float32Type>(|value| {
                    if value.is_nan() {
                        f32::NAN
                    } else {
                        value + 0.0
                    }
                }),
        ),
        DataType::Float64 => Arc::new(
            values
                .as_primitive::<Float64Type>()
                .unary::<_, Float64Type>(|value| {
                    if value.is_nan() {
                        f64::NAN
                    } else {
                        value + 0.0
                    }
                }),
        ),
        DataType::List(field) => {
            let lists = values.as_list::<i32>();
            let (offsets, elements) = (lists.offsets().clone(), canonical(lists.values())?);
            Arc::new(ListArray::try_new(field.clone(), offsets, elements, nulls)?)
        }
        DataType::Struct(fields) => {
            let columns = values.as_struct().columns().iter().map(canonical);
            let columns = columns.collect::<Result<_>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, nulls)?)
        }
        DataType::Map(field, sorted) => {
            let maps = values.as_map();
            let entries: ArrayRef = Arc::new(maps.entries().clone());
            let entries = canonical(&entries)?;
            let compare = make_comparator(&entries, &entries, SortOptions::default())?;
            let mut order: Vec<_> = (0..entries.len()).collect();
            for row in 0..maps.len() {
                order[places_of(maps.offsets(), row)].sort_unstable_by(|&a, &b| compare(a, b));
            }
            let entries = gather(&entries, &order)?.as_struct().clone();
            let offsets = maps.offsets().clone();
            Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                entries,
                nulls,
                *sorted,
            )?)
        }
        _ => values.clone(),
    })
}

/// For each value of some arrays of one type, bytes that are equal where the values are the same.
pub(in crate::semantics) struct Identities(Vec<Rows>);

impl Identities {
    pub fn of(arrays: &[&ArrayRef]) -> Result<Self> {
        let first = arrays
            .first()
            .ok_or_else(|| Error::internal("There are no values to tell apart"))?;
        let converter = RowConverter::new(vec![SortField::new(first.data_type().clone())])?;
        let encode = |array: &&ArrayRef| Ok(converter.convert_columns(&[canonical(array)?])?);
        arrays.iter().map(encode).collect::<Result<_>>().map(Self)
    }

    pub fn key(&self, array: usize, place: usize) -> &[u8] {
        self.0[array].row(place).data()
    }
}
