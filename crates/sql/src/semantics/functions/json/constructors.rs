//! `json_array` and `json_object`. The parser passes their clauses as arguments, and after each value
//! whether it is JSON text already.

use std::collections::HashSet;

use arrow::array::ArrayRef;
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_spi::{Error, Result, Session, SqlType};

use super::check_encoded_size;
use super::queries::{as_document, read_document};
use super::strings::write_string;
use super::tree::Style;
use crate::semantics::arguments::Arguments;
use crate::semantics::casts::cast;
use crate::semantics::expression::{as_literal, invalid_argument};
use crate::semantics::functions::text::nullable::NullableTexts;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::is_number;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Any;
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(&["$json_array"], &[Any], plan_array).variadic(),
    Function::scalar(&["$json_object"], &[Any, Any], plan_object).variadic(),
];

const ARRAY: Kernel = Kernel::seeing_nulls("$json_array", array);
const OBJECT: Kernel = Kernel::seeing_nulls("$json_object", object);
const REWRITE: Kernel = Kernel::new("$json_rewrite", rewrite);
pub(super) const KERNELS: &[Kernel] = &[ARRAY, OBJECT, REWRITE];

fn as_json(value: Typed, is_json: &Typed, session: &Session) -> Result<Typed> {
    if as_literal(is_json) == Some(&ScalarValue::Boolean(Some(true))) {
        return Ok(REWRITE.call(vec![as_document(value, session)?], SqlType::Json));
    }
    let ty = value.ty.clone();
    let plain = if is_number(&ty) || ty == SqlType::Boolean {
        value
    } else {
        cast(value, &SqlType::VARCHAR, false, session).map_err(|_| {
            Error::not_supported(format!(
                "A value of type {ty} cannot be put into JSON this way"
            ))
        })?
    };
    cast(plain, &SqlType::Json, false, session)
}

fn rewrite(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| {
        read_document(texts.at(row)).map(|root| root.write(out, Style::Escaped))
    })
}

fn plan_array(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let mut args = args.into_iter();
    let mut planned: Vec<_> = args.by_ref().take(1).collect();
    for (value, is_json) in args.tuples() {
        planned.push(as_json(value, &is_json, session)?);
    }
    Ok(ARRAY.call(planned, SqlType::VARCHAR))
}

fn plan_object(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let mut args = args.into_iter();
    let mut planned: Vec<_> = args.by_ref().take(2).collect();
    for (key, value, is_json) in args.tuples() {
        if !key.ty.is_text() {
            return Err(invalid_argument(format!(
                "Invalid type of JSON object key: {}",
                key.ty
            )));
        }
        planned.push(cast(key, &SqlType::VARCHAR, false, session)?);
        planned.push(as_json(value, &is_json, session)?);
    }
    Ok(OBJECT.call(planned, SqlType::VARCHAR))
}

fn array(args: &Arguments) -> Result<ArrayRef> {
    let (rows, columns) = (args.only(0)?, NullableTexts::all_from(args, 1)?);
    let null = (args.texts(0)?.at(0) == "NULL").then_some("null");
    rows.map_texts(|row, out| {
        out.push('[');
        for (index, value) in columns
            .iter()
            .filter_map(|column| column.at(row).or(null))
            .enumerate()
        {
            out.extend([if index > 0 { "," } else { "" }, value]);
            check_encoded_size(out.len())?;
        }
        out.push(']');
        Ok(())
    })
}

fn object(args: &Arguments) -> Result<ArrayRef> {
    let (rows, columns) = (args.only(0)?, NullableTexts::all_from(args, 2)?);
    let null = (args.texts(0)?.at(0) == "NULL").then_some("null");
    let unique = args.booleans(1)?.at(0);
    let (mut members, mut seen) = (Vec::new(), HashSet::new());
    rows.map_texts(|row, out| {
        members.clear();
        seen.clear();
        for (keys, values) in columns.iter().tuples() {
            let key = keys
                .at(row)
                .ok_or_else(|| invalid_argument("A key of JSON_OBJECT is NULL"))?;
            match values.at(row).or(null) {
                None => {}
                Some(value) if seen.insert(key) => members.push((key, value)),
                Some(_) if unique => {
                    return Err(invalid_argument(
                        "duplicate key passed to JSON_OBJECT function",
                    ));
                }
                Some(_) => {
                    return Err(Error::not_supported(
                        "cannot construct a JSON object with duplicate key",
                    ));
                }
            }
        }
        let count = members.len();
        members.sort_by_key(|(key, _)| java_bucket(key, count));
        out.push('{');
        for (index, &(key, value)) in members.iter().enumerate() {
            out.extend((index > 0).then_some(','));
            write_string(out, key);
            out.extend([":", value]);
            check_encoded_size(out.len())?;
        }
        out.push('}');
        Ok(())
    })
}

/// The key's place in a Java `HashMap` of that many, in whose order Trino writes the members.
fn java_bucket(key: &str, count: usize) -> usize {
    let hash = key.encode_utf16().fold(0_u32, |hash, unit| {
        hash.wrapping_mul(31).wrapping_add(unit.into())
    });
    let buckets = (count * 4).div_ceil(3).next_power_of_two().max(16);
    (hash ^ (hash >> 16)) as usize % buckets
}
