//! A file's types, as Arrow's.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Decimal128Type, Field, Fields, TimeUnit, TimestampMicrosecondType,
};
use arrow::error::ArrowError;
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use orc_rust::proto::Type;
use orc_rust::proto::r#type::Kind;

use super::messages::FIELD_ID_ATTRIBUTE;
use crate::conform::relayout;

const MAX_DEPTH: usize = 100;
/// The library refuses to cut nanoseconds off, and in an `i64` they reach only from 1677 to 2262.
const NANOSECONDS: DataType = DataType::Decimal128(38, 9);
/// What Hive 0.11, whose decimals had no precision, took them for.
const UNDECLARED_DECIMAL: (u32, u32) = (38, 18);

/// Refuses types that do not form a tree, on which the library would not end, and completes old ones.
pub fn prepare(types: &mut [Type]) -> Result<(), &'static str> {
    let mut depths = vec![None; types.len()];
    for (index, ty) in types.iter_mut().enumerate() {
        let depth = depths[index].unwrap_or(0) + 1;
        for child in ty.subtypes.iter().map(|it| *it as usize) {
            match depths.get_mut(child) {
                Some(slot @ None) if child > index && depth <= MAX_DEPTH => *slot = Some(depth),
                _ => return Err("its types are malformed, or nested more than 100 deep"),
            }
        }
        if ty.kind() == Kind::Decimal && ty.precision() == 0 {
            (ty.precision, ty.scale) = (Some(UNDECLARED_DECIMAL.0), Some(UNDECLARED_DECIMAL.1));
        }
    }
    Ok(())
}

/// The fields of a struct among types that the library has accepted. With `for_decoder`, as it is
/// asked for them; [`settle`] makes the others of those.
pub fn fields(types: &[Type], index: usize, for_decoder: bool) -> Fields {
    let children = types[index].field_names.iter().zip(&types[index].subtypes);
    children
        .map(|(name, child)| field(types, *child as usize, name, for_decoder))
        .collect()
}

fn field(types: &[Type], index: usize, name: &str, for_decoder: bool) -> Field {
    let ty = &types[index];
    let child =
        |position: usize, name| field(types, ty.subtypes[position] as usize, name, for_decoder);
    let layout = match ty.kind() {
        Kind::Boolean => DataType::Boolean,
        Kind::Byte => DataType::Int8,
        Kind::Short => DataType::Int16,
        Kind::Int => DataType::Int32,
        Kind::Long => DataType::Int64,
        Kind::Float => DataType::Float32,
        Kind::Double => DataType::Float64,
        Kind::String | Kind::Varchar | Kind::Char => DataType::Utf8,
        Kind::Binary => DataType::Binary,
        Kind::Decimal => DataType::Decimal128(ty.precision() as u8, ty.scale() as i8),
        Kind::Date => DataType::Date32,
        Kind::Timestamp | Kind::TimestampInstant if for_decoder => NANOSECONDS,
        Kind::Timestamp => DataType::Timestamp(TimeUnit::Microsecond, None),
        Kind::TimestampInstant => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        Kind::List => DataType::List(Arc::new(child(0, "item"))),
        Kind::Map => {
            let entry = vec![child(0, "keys").with_nullable(false), child(1, "values")];
            DataType::Map(Arc::new(Field::new_struct("entries", entry, false)), false)
        }
        Kind::Struct => DataType::Struct(fields(types, index, for_decoder)),
        Kind::Union => DataType::Union(
            arrow::datatypes::UnionFields::empty(),
            arrow::datatypes::UnionMode::Sparse,
        ),
    };
    let id = ty
        .attributes
        .iter()
        .find(|it| it.key() == FIELD_ID_ATTRIBUTE);
    let id = id.map(|it| (PARQUET_FIELD_ID_META_KEY.to_owned(), it.value().to_owned()));
    Field::new(name, layout, true).with_metadata(HashMap::from_iter(id))
}

pub fn settle(decoded: &ArrayRef, layout: &DataType) -> Result<ArrayRef, ArrowError> {
    relayout(decoded, layout, &|array, layout| match (
        array.as_primitive_opt::<Decimal128Type>(),
        layout,
    ) {
        (Some(nanoseconds), DataType::Timestamp(_, zone)) => {
            let micros = nanoseconds.try_unary::<_, TimestampMicrosecondType, _>(|value| {
                let out_of_range =
                    |_| ArrowError::CastError("a timestamp is out of range".to_owned());
                value.div_euclid(1000).try_into().map_err(out_of_range)
            });
            Ok(Arc::new(micros?.with_timezone_opt(zone.clone())))
        }
        _ => Ok(Arc::clone(array)),
    })
}
