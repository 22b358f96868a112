//! Building arrays, maps and rows, and reading their elements.

use std::collections::HashSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, new_empty_array,
    new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{interleave, is_null, nullif, take};
use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use arrow::util::display::array_value_to_string;
use tributary_spi::{Error, ErrorCode, Result, RowField, Session, SqlType};

use crate::semantics::arguments::{Arguments, row_mask, wrong_layout};
use crate::semantics::casts::cast;
use crate::semantics::coercion::{can_coerce, coerce_to_common, common_type};
use crate::semantics::comparison::{Outcome, Purpose, comparator, refuse_maps};
use crate::semantics::expression::{
    as_bigint, bigint_literal, exactly, invalid_argument, type_mismatch,
};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Any, Bigint, Map};
use crate::semantics::signature::returns::{BIGINT, FIRST};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["$array"], &[Any], array)
        .optional(1)
        .variadic(),
    Function::kernel(
        &["$row"],
        &[Any],
        row_type,
        Kernel::seeing_nulls("$row", build_rows),
    )
    .variadic(),
    Function::scalar(&["map"], &[Parameter::Array, Parameter::Array], map),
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
    }),
    Function::scalar(&["$subscript"], &[Any, Any], subscript),
];

const ARRAY: Kernel = Kernel::seeing_nulls("$array", build_arrays);
const MAP: Kernel = Kernel::new("$map", build_maps);
const CARDINALITY: Kernel = Kernel::new("$cardinality", cardinality);
const ELEMENT_AT: Kernel = Kernel::new("$element_at", |args| element(args, false));
const SUBSCRIPT: Kernel = Kernel::new("$subscript", |args| element(args, true));
const FIELD: Kernel = Kernel::new("$field", field);
pub(super) const KERNELS: &[Kernel] = &[ARRAY, MAP, SUBSCRIPT, FIELD];

/// An argument of arrays or maps.
struct Collections<'a> {
    offsets: &'a [i32],
    keys: Option<&'a ArrayRef>,
    elements: &'a ArrayRef,
    row_mask: usize,
}

impl<'a> Collections<'a> {
    fn new(args: &'a Arguments, index: usize) -> Result<Self> {
        let array = args.array(index)?;
        let (offsets, keys, elements) = match (array.as_list_opt::<i32>(), array.as_map_opt()) {
            (Some(lists), _) => (lists.value_offsets(), None, lists.values()),
            (_, Some(maps)) => (maps.value_offsets(), Some(maps.keys()), maps.values()),
            _ => return Err(wrong_layout(array)),
        };
        Ok(Self {
            offsets,
            keys,
            elements,
            row_mask: row_mask(array),
        })
    }

    /// The places of one row's elements.
    fn at(&self, row: usize) -> Range<usize> {
        let row = row & self.row_mask;
        self.offsets[row] as usize..self.offsets[row + 1] as usize
    }
}

fn element_of(ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Array(element) | SqlType::Map(_, element) => (**element).clone(),
        _ => SqlType::Unknown,
    }
}

fn element_type(args: &[Typed]) -> SqlType {
    element_of(&FIRST(args))
}

fn array(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let (elements, ty) = coerce_to_common(args, "All ARRAY elements", session)?;
    Ok(ARRAY.call(elements, SqlType::Array(Box::new(ty))))
}

fn build_arrays(args: &Arguments) -> Result<ArrayRef> {
    let DataType::List(field) = args.result_type() else {
        return Err(Error::internal("ARRAY must give an array"));
    };
    let columns: Vec<&dyn Array> = args.arrays().iter().map(AsRef::as_ref).collect();
    let places: Vec<_> = (0..args.rows())
        .flat_map(|row| {
            columns
                .iter()
                .enumerate()
                .map(move |(index, column)| (index, row & row_mask(*column)))
        })
        .collect();
    let elements = if columns.is_empty() {
        new_empty_array(field.data_type())
    } else {
        interleave(&columns, &places)?
    };
    let offsets = OffsetBuffer::from_repeated_length(columns.len(), args.rows());
    Ok(Arc::new(ListArray::try_new(
        field.clone(),
        offsets,
        elements,
        None,
    )?))
}

fn row_type(args: &[Typed]) -> SqlType {
    SqlType::Row(
        args.iter()
            .map(|arg| RowField {
                name: None,
                ty: arg.ty.clone(),
            })
            .collect(),
    )
}

fn build_rows(args: &Arguments) -> Result<ArrayRef> {
    let DataType::Struct(fields) = args.result_type() else {
        return Err(Error::internal("ROW must give a row"));
    };
    let columns = (0..fields.len())
        .map(|index| args.expanded(index))
        .collect::<Result<_>>()?;
    Ok(Arc::new(StructArray::try_new(
        fields.clone(),
        columns,
        None,
    )?))
}

fn map(args: Vec<Typed>, _: &Session) -> Result<Typed> {
    let [keys, values] = exactly(args)?;
    refuse_maps(&keys.ty)?;
    let ty = SqlType::Map(
        Box::new(element_of(&keys.ty)),
        Box::new(element_of(&values.ty)),
    );
    Ok(MAP.call(vec![keys, values], ty))
}

fn build_maps(args: &Arguments) -> Result<ArrayRef> {
    let wrong_type = || Error::internal("map must give a map");
    let DataType::Map(field, sorted) = args.result_type() else {
        return Err(wrong_type());
    };
    let DataType::Struct(entry) = field.data_type() else {
        return Err(wrong_type());
    };
    let (keys, values) = (Collections::new(args, 0)?, Collections::new(args, 1)?);
    let same_key = comparator(keys.elements, keys.elements, Purpose::Equality)?;
    let converter = RowConverter::new(vec![SortField::new(keys.elements.data_type().clone())])?;
    let encoded = converter.convert_columns(std::slice::from_ref(keys.elements))?;
    let (mut seen, mut key_places, mut value_places) = (HashSet::new(), Vec::new(), Vec::new());
    let (lengths, nulls) = args.map_rows(|row| {
        if keys.at(row).len() != values.at(row).len() {
            return Err(invalid_argument(
                "Key and value arrays must be the same length",
            ));
        }
        seen.clear();
        for key in keys.at(row) {
            if same_key(key, key) == Outcome::Unknown {
                return Err(invalid_argument("map key cannot be null or contain nulls"));
            }
            if !seen.insert(encoded.row(key)) {
                let key = array_value_to_string(keys.elements, key)?;
                return Err(invalid_argument(format!(
                    "Duplicate map keys ({key}) are not allowed"
                )));
            }
        }
        key_places.extend(keys.at(row).map(|place| place as u64));
        value_places.extend(values.at(row).map(|place| place as u64));
        Ok(Some(keys.at(row).len()))
    })?;
    let pick = |source: &Collections<'_>, places: Vec<u64>| {
        take(source.elements, &UInt64Array::from(places), None)
    };
    let entries = StructArray::try_new(
        entry.clone(),
        vec![pick(&keys, key_places)?, pick(&values, value_places)?],
        None,
    )?;
    Ok(Arc::new(MapArray::try_new(
        field.clone(),
        OffsetBuffer::from_lengths(lengths),
        entries,
        nulls,
        *sorted,
    )?))
}

fn cardinality(args: &Arguments) -> Result<ArrayRef> {
    let collections = Collections::new(args, 0)?;
    args.map_numbers(|row| Ok(collections.at(row).len() as i64))
}

fn subscript(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [base, index] = exactly(args)?;
    let is_position = can_coerce(&index.ty, &SqlType::Bigint);
    match &base.ty {
        SqlType::Map(..) => look_up(SUBSCRIPT, vec![base, index], session),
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

fn look_up(kernel: Kernel, args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let [map, key] = exactly(args)?;
    let key_type = match &map.ty {
        SqlType::Map(key_type, _) => common_type(key_type, &key.ty),
        _ => None,
    };
    let key_type = key_type.ok_or_else(|| {
        type_mismatch(format!("Cannot use {} for subscript of {}", key.ty, map.ty))
    })?;
    refuse_maps(&key_type)?;
    let (key, ty) = (cast(key, &key_type, false, session)?, element_of(&map.ty));
    let map = cast(
        map,
        &SqlType::Map(Box::new(key_type), Box::new(ty.clone())),
        false,
        session,
    )?;
    Ok(kernel.call(vec![map, key], ty))
}

/// An element that is not there is an error if it `must_exist`, and otherwise NULL.
fn element(args: &Arguments, must_exist: bool) -> Result<ArrayRef> {
    let collections = Collections::new(args, 0)?;
    let (places, nulls) = if let Some(keys) = collections.keys {
        let wanted = args.expanded(1)?;
        let compare = comparator(keys, &wanted, Purpose::Equality)?;
        args.map_rows(|row| {
            match collections
                .at(row)
                .find(|&key| compare(key, row) == Outcome::Equal)
            {
                None if must_exist => Err(invalid_argument(format!(
                    "Key not present in map: {}",
                    array_value_to_string(&wanted, row)?
                ))),
                place => Ok(place.map(|place| place as u64)),
            }
        })?
    } else {
        let indexes = args.integers(1)?;
        args.map_rows(|row| {
            Ok(
                array_place(collections.at(row), indexes.at(row), must_exist)?
                    .map(|place| place as u64),
            )
        })?
    };
    if collections.elements.is_empty() {
        return Ok(new_null_array(args.result_type(), args.rows()));
    }
    Ok(take(
        collections.elements,
        &UInt64Array::new(places.into(), nulls),
        None,
    )?)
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
