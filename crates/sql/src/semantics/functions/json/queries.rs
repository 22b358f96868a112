//! `json_exists`, `json_value` and `json_query`. The parser passes their clauses as arguments.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, BooleanArray, Float64Array, Int64Array, StringViewArray, new_null_array,
};
use arrow::compute::interleave;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::check_encoded_size;
use super::reader::{Fault, Reader, Token};
use super::sql_path::Path;
use super::tree::{Node, Style};
use crate::semantics::arguments::Arguments;
use crate::semantics::casts::{self, cast};
use crate::semantics::coercion::can_coerce;
use crate::semantics::expression::{
    as_literal, exactly, invalid_argument, null_of, type_mismatch, varchar_literal,
};
use crate::semantics::functions::call;
use crate::semantics::functions::text::nullable::NullableTexts;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::is_number;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Any, Varchar};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::scalar(
        &["$json_exists"],
        &[Any, Varchar, Varchar],
        |args, session| Ok(EXISTS.call(checked(args, session)?, SqlType::Boolean)),
    ),
    Function::scalar(
        &["$json_value"],
        &[Any, Varchar, Any, Varchar, Any, Varchar, Any],
        plan_value,
    ),
    Function::scalar(
        &["$json_query"],
        &[Any, Varchar, Varchar, Varchar, Varchar, Varchar],
        plan_query,
    ),
];

const EXISTS: Kernel = Kernel::new("$json_exists", exists);
const VALUE: Kernel = Kernel::seeing_nulls("$json_value", value);
const QUERY: Kernel = Kernel::new("$json_query", query);
pub(super) const KERNELS: &[Kernel] = &[EXISTS, VALUE, QUERY];

const SCALAR_COUNT: usize = 4;

/// The types of JSON's scalars, in the order of the casts that `value` is given.
static SCALAR_TYPES: [SqlType; SCALAR_COUNT] = [
    SqlType::VARCHAR,
    SqlType::Bigint,
    SqlType::Double,
    SqlType::Boolean,
];

fn literal_text(value: &Typed) -> Result<&str> {
    match as_literal(value) {
        Some(ScalarValue::Utf8View(Some(text))) => Ok(text),
        _ => Err(Error::new(
            ErrorCode::SyntaxError,
            "A JSON path must be a string literal",
        )),
    }
}

/// The text of a value that is to be read as JSON.
pub(super) fn as_document(value: Typed, session: &Session) -> Result<Typed> {
    match &value.ty {
        SqlType::Varchar(_) | SqlType::Unknown => cast(value, &SqlType::VARCHAR, false, session),
        SqlType::Varbinary => call("from_utf8", vec![value], session),
        other => Err(type_mismatch(format!(
            "Cannot read input of type {other} as JSON using formatting JSON"
        ))),
    }
}

pub(super) fn read_document(text: &str) -> Result<Node<'_>> {
    let mut reader = Reader::new(text);
    if reader.end().is_ok() {
        return Ok(Node::Scalar(Token::Null));
    }
    Fault::forgive(Node::read(&mut reader))?.ok_or_else(|| {
        Error::new(
            ErrorCode::JsonInputConversionError,
            "conversion to JSON failed: the text is malformed",
        )
    })
}

/// Checks the document and the path with which every call starts.
fn checked(args: Vec<Typed>, session: &Session) -> Result<Vec<Typed>> {
    let check = |(index, arg): (usize, Typed)| match index {
        0 => as_document(arg, session),
        1 => Path::parse(literal_text(&arg)?).map(|_| arg),
        _ => Ok(arg),
    };
    args.into_iter().enumerate().map(check).collect()
}

/// Gives `None` for an error that the `ON ERROR` clause replaces. Our own limits are never replaced.
fn recover<T>(result: Result<T>, on_error: &str) -> Result<Option<T>> {
    let is_limit = |error: &Error| {
        matches!(
            error.code,
            ErrorCode::NotSupported | ErrorCode::InvalidFunctionArgument
        )
    };
    match result {
        Err(error) if on_error != "ERROR" && !is_limit(&error) => Ok(None),
        result => result.map(Some),
    }
}

fn exists(args: &Arguments) -> Result<ArrayRef> {
    let (documents, path, on_error) = (
        args.texts(0)?,
        Path::parse(args.texts(1)?.at(0))?,
        args.texts(2)?.at(0),
    );
    let fallback = (on_error != "UNKNOWN").then_some(on_error == "TRUE");
    args.map_booleans(|row| {
        let found =
            read_document(documents.at(row)).and_then(|root| Ok(!path.find(&root)?.is_empty()));
        Ok(recover(found, on_error)?.or(fallback))
    })
}

fn plan_query(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    if let [_, _, wrapper, quotes, ..] = args.as_slice()
        && literal_text(wrapper)? != "WITHOUT"
        && !literal_text(quotes)?.is_empty()
    {
        return Err(invalid_argument(
            "KEEP QUOTES and OMIT QUOTES cannot be combined with an array wrapper",
        ));
    }
    Ok(QUERY.call(checked(args, session)?, SqlType::VARCHAR))
}

fn query(args: &Arguments) -> Result<ArrayRef> {
    let clause = |index| args.texts(index).map(|texts| texts.at(0));
    let (documents, path) = (args.texts(0)?, Path::parse(clause(1)?)?);
    let (wrapper, quotes, on_empty, on_error) = (clause(2)?, clause(3)?, clause(4)?, clause(5)?);
    let failure = |problem: &str| {
        Error::new(
            ErrorCode::JsonOutputConversionError,
            format!("conversion from JSON failed: {problem}"),
        )
    };
    let write_found = |text: &str, out: &mut String| -> Result<bool> {
        let root = read_document(text)?;
        match (path.find(&root)?.as_slice(), wrapper) {
            ([], _) => return Ok(false),
            ([Node::Scalar(Token::Text(text))], _) if quotes == "OMIT" => text.write_plain(out),
            ([item], "WITHOUT") | ([item @ (Node::Array(_) | Node::Object(_))], "CONDITIONAL") => {
                item.write(out, Style::Escaped)
            }
            (_, "WITHOUT") => return Err(failure("JSON path found multiple items")),
            (items, _) => {
                for item in items {
                    out.push(if out.is_empty() { '[' } else { ',' });
                    item.write(out, Style::Escaped);
                    check_encoded_size(out.len())?;
                }
                out.push(']');
            }
        }
        Ok(true)
    };
    args.map_optional_texts(&mut |row, out| {
        let fallback = match recover(write_found(documents.at(row), out), on_error)? {
            Some(true) => return Ok(Some(())),
            Some(false) => on_empty,
            None => on_error,
        };
        match fallback {
            "ERROR" => return Err(failure("JSON path found no items")),
            "EMPTY ARRAY" => out.push_str("[]"),
            "EMPTY OBJECT" => out.push_str("{}"),
            _ => return Ok(None),
        }
        Ok(Some(()))
    })
}

fn plan_value(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    use SqlType::*;
    let [
        document,
        path,
        returning,
        on_empty,
        if_empty,
        on_error,
        if_error,
    ] = exactly(checked(args, session)?)?;
    let ty = returning.ty;
    let is_temporal = matches!(
        ty,
        Date | Time(_) | TimeWithZone(..) | Timestamp(_) | TimestampWithZone(..)
    );
    if !(ty.is_text() || is_number(&ty) || is_temporal || ty == Boolean) {
        return Err(type_mismatch(format!(
            "Invalid return type of function JSON_VALUE: {ty}"
        )));
    }
    let default = |value: Typed| {
        if !can_coerce(&value.ty, &ty) {
            return Err(type_mismatch(format!(
                "The default of JSON_VALUE must evaluate to a {ty} (actual: {})",
                value.ty
            )));
        }
        cast(value, &ty, false, session)
    };
    let mut args = vec![
        document,
        path,
        on_empty,
        default(if_empty)?,
        on_error,
        default(if_error)?,
    ];
    for from in &SCALAR_TYPES {
        args.push(match cast(null_of(from), &ty, false, session) {
            Ok(_) => casts::describe(from, &ty, session)?,
            Err(_) => varchar_literal(Some("")),
        });
    }
    Ok(VALUE.call(args, ty))
}

fn value_failure(problem: &str) -> Error {
    Error::new(
        ErrorCode::JsonValueResultError,
        format!("cannot extract SQL scalar from JSON: {problem}"),
    )
}

fn find_scalar<'a>(text: &'a str, path: &Path) -> Result<Option<Token<'a>>> {
    let root = read_document(text)?;
    match path.find(&root)?.as_slice() {
        [] => Ok(None),
        [Node::Scalar(token)] if !text.trim_ascii().is_empty() => Ok(Some(*token)),
        [_] => Err(value_failure(
            "JSON path found an item that cannot be converted to an SQL value",
        )),
        _ => Err(value_failure("JSON path found multiple items")),
    }
}

/// A column for each of [`SCALAR_TYPES`], which is NULL in the rows that hold another.
fn scalar_columns<'a>(tokens: impl Iterator<Item = Token<'a>> + Clone) -> [ArrayRef; SCALAR_COUNT] {
    let texts = tokens.clone().map(|token| match token {
        Token::Text(text) => Some(text.plain()),
        _ => None,
    });
    let integers = tokens.clone().map(|token| match token {
        Token::Integer(number) => number.parse::<i64>().ok(),
        _ => None,
    });
    let floats = tokens.clone().map(|token| match token {
        Token::Float(number) => number.parse::<f64>().ok(),
        _ => None,
    });
    let booleans = tokens.map(|token| match token {
        Token::Boolean(value) => Some(value),
        _ => None,
    });
    [
        Arc::new(texts.collect::<StringViewArray>()),
        Arc::new(integers.collect::<Int64Array>()),
        Arc::new(floats.collect::<Float64Array>()),
        Arc::new(BooleanArray::from(booleans.collect::<Vec<_>>())),
    ]
}

fn value(args: &Arguments) -> Result<ArrayRef> {
    const IF_EMPTY: usize = SCALAR_COUNT;
    const IF_ERROR: usize = IF_EMPTY + 1;
    const NULL: usize = IF_ERROR + 1;
    let clause = |index| args.texts(index).map(|texts| texts.at(0));
    let (documents, path, on_empty, on_error) = (
        NullableTexts::new(args, 0)?,
        Path::parse(clause(1)?)?,
        clause(2)?,
        clause(4)?,
    );
    let find = |row: usize| match documents.at(row) {
        Some(document) => recover(find_scalar(document, &path), on_error),
        None => Ok(Some(Some(Token::Null))),
    };
    let found = (0..args.rows()).map(find).collect::<Result<Vec<_>>>()?;

    let mut sources = Vec::new();
    let tokens = found
        .iter()
        .map(|found| found.flatten().unwrap_or(Token::Null));
    for (index, column) in scalar_columns(tokens).iter().enumerate() {
        sources.push(match clause(6 + index)? {
            "" => new_null_array(args.result_type(), args.rows()),
            description => casts::apply(description, column, true)?,
        });
    }
    sources.extend([
        args.expanded(3)?,
        args.expanded(5)?,
        new_null_array(args.result_type(), args.rows()),
    ]);

    let source_of = |row: usize, found: Option<Option<Token<'_>>>| match found {
        None => Ok(IF_ERROR),
        Some(None) if on_empty == "ERROR" => Err(value_failure("JSON path found no items")),
        Some(None) => Ok(IF_EMPTY),
        Some(Some(Token::Null)) => Ok(NULL),
        Some(Some(_)) => match sources
            .iter()
            .take(IF_EMPTY)
            .position(|column| column.is_valid(row))
        {
            Some(source) => Ok(source),
            None if on_error == "ERROR" => Err(value_failure(
                "the item cannot be cast to the type of the result",
            )),
            None => Ok(IF_ERROR),
        },
    };
    let places = found
        .iter()
        .enumerate()
        .map(|(row, &found)| Ok((source_of(row, found)?, row)));
    let places = places.collect::<Result<Vec<_>>>()?;
    let sources: Vec<&dyn Array> = sources.iter().map(AsRef::as_ref).collect();
    Ok(interleave(&sources, &places)?)
}
