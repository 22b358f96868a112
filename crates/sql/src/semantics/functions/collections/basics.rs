//! Building arrays, maps and rows, and reading their elements.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, new_empty_array};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::DataType;
use arrow::util::display::array_value_to_string;
use tributary_spi::{Error, ErrorCode, Result, RowField, Session, SqlType};

use super::{array_of, element_of, element_type, key_of, map_of, row_of};
use crate::semantics::arguments::{Arguments, row_mask, wrong_layout};
use crate::semantics::casts::cast;
use crate::semantics::coercion::{can_coerce, coerce_to_common, common_type};
use crate::semantics::collections::{
    Collections, NOWHERE, chain, check_keys, check_values, gather, rows,
};
use crate::semantics::comparison::{Outcome, Purpose, comparator};
use crate::semantics::expression::{
    as_bigint, bigint_literal, exactly, invalid_argument, type_mismatch,
};
use crate::semantics::kernel::Kernel;
use crate::semantics::registry::no_such_form;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Any, ArrayOf, Bigint, Comparable, Map};
use crate::semantics::signature::returns::BIGINT;
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["$array"], &[Any], array)
        .optional(1)
        .variadic(),
    Function::kernel(
        &["$row"],
        &[Any],
        |args| row_of(args.iter().map(|arg| arg.ty.clone())),
        Kernel::seeing_nulls("$row", build_rows),
    )
    .variadic(),
    Function::scalar(&["map"], &[ArrayOf(&Comparable), Parameter::Array], map),
    Function::scalar(&["map"], &[], |_, session| {
        map(vec![array(vec![], session)?; 2], session)
    }),
    Function::kernel(&["cardinality"], &[Parameter::Array], BIGINT, CARDINALITY),
    Function::kernel(&["cardinality"], &[Map], BIGINT, CARDINALITY),
    Function::kernel(
        &["element_at"],
        &[Parameter::Array, Bigint],
        element_type,
        ELEMENT_AT,
    ),
    Function::scalar(&["element_at"], &[Map, Any], |args, session| {
        look_up(ELEMENT_AT, args, session)
    })
    .returning("V"),
    Function::scalar(&["$subscript"], &[Any, Any], subscript),
];

const ARRAY: Kernel = Kernel::seeing_nulls("$array", build_arrays);
const MAP: Kernel = Kernel::new("$map", build_maps);
const CARDINALITY: Kernel = Kernel::new("$cardinality", cardinality);
const ELEMENT_AT: Kernel = Kernel::new("$element_at", |args| element(args, false));
const SUBSCRIPT: Kernel = Kernel::new("$subscript", |args| element(args, true));
const FIELD: Kernel = Kernel::new("$field", field);
pub(super) const KERNELS: &[Kernel] = &[ARRAY, MAP, SUBSCRIPT, FIELD];

fn array(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let (elements, ty) = coerce_to_common(args, "All ARRAY elements", session)?;
    Ok(ARRAY.call(elements, array_of(ty)))
}

fn build_arrays(args: &Arguments) -> Result<ArrayRef> {
    let columns = args.arrays();
    check_values(columns.len().saturating_mul(args.rows()))?;
    let elements = match args.result_type() {
        DataType::List(field) if columns.is_empty() => new_empty_array(field.data_type()),
        _ => {
            let mut places = Vec::with_capacity(columns.len() * args.rows());
            for row in 0..args.rows() {
                let mut start = 0;
                for column in columns {
                    places.push(start + (row & row_mask(column)));
                    start += column.len();
                }
            }
            gather(&chain(columns)?, &places)?
        }
    };
    args.finish_lists(vec![columns.len(); args.rows()], None, elements)
}

fn build_rows(args: &Arguments) -> Result<ArrayRef> {
    let columns = (0..args.arrays().len()).map(|index| args.expanded(index));
    Ok(Arc::new(rows(
        args.result_type(),
        columns.collect::<Result<_>>()?,
    )?))
}

fn map(args: Vec<Typed>, _: &Session) -> Result<Typed> {
    let [keys, values] = exactly(args)?;
    let ty = map_of(element_of(&keys.ty), element_of(&values.ty));
    Ok(MAP.call(vec![keys, values], ty))
}

fn build_maps(args: &Arguments) -> Result<ArrayRef> {
    let (keys, values) = (Collections::new(args, 0)?, Collections::new(args, 1)?);
    let (key_places, value_places) = (keys.places(args)?, values.places(args)?);
    if key_places.lengths != value_places.lengths {
        return Err(invalid_argument(
            "Key and value arrays must be the same length",
        ));
    }
    let keys = key_places.take(&keys.elements)?;
    let same_key = comparator(&keys, &keys, Purpose::Equality)?;
    if (0..keys.len()).any(|key| same_key(key, key) == Outcome::Unknown) {
        return Err(invalid_argument("map key cannot be null or contain nulls"));
    }
    check_keys(&keys, key_places.lengths.iter().copied())?;
    let values = value_places.take(&values.elements)?;
    args.finish_maps(key_places.lengths, key_places.nulls, keys, values)
}

fn cardinality(args: &Arguments) -> Result<ArrayRef> {
    let collections = Collections::new(args, 0)?;
    args.map_numbers(|row| Ok(collections.at(row).len() as i64))
}

fn subscript(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [base, index] = exactly(args)?;
    let is_position = can_coerce(&index.ty, &SqlType::Bigint);
    match &base.ty {
        SqlType::Unknown => Ok(base),
        SqlType::Map(..) if common_key(&base, &index).is_some() => {
            look_up(SUBSCRIPT, vec![base, index], session)
        }
        SqlType::Array(_) if is_position => {
            let ty = element_of(&base.ty);
            Ok(SUBSCRIPT.call(
                vec![base, cast(index, &SqlType::Bigint, false, session)?],
                ty,
            ))
        }
        SqlType::Row(fields) if is_position => {
            let position =
                as_bigint(&cast(index, &SqlType::Bigint, false, session)?).ok_or_else(|| {
                    Error::not_supported("Subscript expression on ROW requires a constant index")
                })?;
            let found = (1..)
                .zip(fields)
                .find(|(number, _)| *number == position)
                .map(|(_, field)| field.ty.clone());
            let ty = found.ok_or_else(|| {
                invalid_argument(format!(
                    "Subscript index out of bounds: {position}, max value is {}",
                    fields.len()
                ))
            })?;
            Ok(FIELD.call(vec![base, bigint_literal(position - 1)], ty))
        }
        _ => Err(type_mismatch(format!(
            "Cannot use {} for subscript of {}",
            index.ty, base.ty
        ))),
    }
}

/// `None` if the key cannot be one of that map's.
fn common_key(map: &Typed, key: &Typed) -> Option<SqlType> {
    common_type(&key_of(&map.ty), &key.ty)
}

fn look_up(kernel: Kernel, args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [map, key] = exactly(args)?;
    let Some(key_type) = common_key(&map, &key) else {
        return Err(no_such_form("element_at", &[map, key], 0));
    };
    let (key, ty) = (cast(key, &key_type, false, session)?, element_of(&map.ty));
    let map = cast(map, &map_of(key_type, ty.clone()), false, session)?;
    Ok(kernel.call(vec![map, key], ty))
}

/// An element that is not there is an error if it `must_exist`, and otherwise NULL.
fn element(args: &Arguments, must_exist: bool) -> Result<ArrayRef> {
    let collections = Collections::new(args, 0)?;
    let mut places = vec![NOWHERE; args.rows()];
    if let Some(keys) = &collections.keys {
        let wanted = args.array(1)?;
        let (compare, mask) = (
            comparator(keys, wanted, Purpose::Equality)?,
            row_mask(wanted),
        );
        args.map_rows(|row| {
            match collections
                .at(row)
                .find(|&key| compare(key, row & mask) == Outcome::Equal)
            {
                None if must_exist => Err(invalid_argument(format!(
                    "Key not present in map: {}",
                    array_value_to_string(wanted, row & mask)?
                ))),
                place => Ok(place.map(|place| places[row] = place)),
            }
        })?;
    } else {
        let indexes = args.integers(1)?;
        args.map_rows(|row| {
            let place = array_place(collections.at(row), indexes.at(row), must_exist)?;
            Ok(place.map(|place| places[row] = place))
        })?;
    }
    gather(&collections.elements, &places)
}

fn array_place(mut places: Range<usize>, index: i64, must_exist: bool) -> Result<Option<usize>> {
    let (length, distance) = (places.len(), index.unsigned_abs() as usize);
    match index {
        0 => Err(invalid_argument("SQL array indices start at 1")),
        ..0 if must_exist => Err(invalid_argument(format!(
            "Array subscript is negative: {index}"
        ))),
        ..0 => Ok(places.nth_back(distance - 1)),
        _ if must_exist && distance > length => Err(invalid_argument(format!(
            "Array subscript must be less than or equal to array length: {index} > {length}"
        ))),
        _ => Ok(places.nth(distance - 1)),
    }
}

/// `row.name`, in any case.
pub(crate) fn row_field(row: Typed, name: &str) -> Result<Typed> {
    let SqlType::Row(fields) = &row.ty else {
        return Err(type_mismatch(format!(
            "Expression of type {} is not of type ROW",
            row.ty
        )));
    };
    let is_named = |field: &RowField| {
        field
            .name
            .as_ref()
            .is_some_and(|known| known.to_lowercase() == name.to_lowercase())
    };
    let mut found = (0..)
        .zip(fields)
        .filter(|(_, field)| is_named(field))
        .map(|(index, field)| (index, field.ty.clone()));
    match (found.next(), found.next()) {
        (Some((index, ty)), None) => Ok(FIELD.call(vec![row, bigint_literal(index)], ty)),
        (Some(_), Some(_)) => Err(Error::new(
            ErrorCode::AmbiguousName,
            format!("Ambiguous row field reference: {name}"),
        )),
        (None, _) => Err(Error::new(
            ErrorCode::ColumnNotFound,
            format!("Field '{name}' does not exist in {}", row.ty),
        )
        .suggest(
            name,
            fields.iter().filter_map(|field| field.name.as_deref()),
        )),
    }
}

fn field(args: &Arguments) -> Result<ArrayRef> {
    let (rows, index) = (args.expanded(0)?, args.integers(1)?.at(0) as usize);
    let column = rows
        .as_struct_opt()
        .and_then(|rows| rows.columns().get(index))
        .ok_or_else(|| wrong_layout(&rows))?;
    if rows.null_count() == 0 || *column.data_type() == DataType::Null {
        return Ok(column.clone());
    }
    Ok(nullif(column, &is_null(&rows)?)?)
}
