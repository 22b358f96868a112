//! Casts from `json` to arrays, maps and rows. Each level is cut into the texts of its parts, and
//! these are cast a column at a time.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, StringViewArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::DataType;
use tributary_spi::{Error, ErrorCode, Result, RowField, SqlType};

use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::casts::{Conversion, invalid_cast};
use crate::semantics::collections::{check_keys, lists};
use crate::semantics::functions::json::{Fault, Node, Read, Reader, Style, Token, excerpt};

/// The JSON text of each value. It need not be well-formed, or free of blanks.
type Column<'a> = [Option<&'a str>];

/// Fails for the whole column even if the cast is lenient.
pub(in crate::semantics::casts) fn to_nested(
    cast: Conversion<'_>,
    values: &ArrayRef,
) -> Result<ArrayRef> {
    let texts = values
        .as_string_view_opt()
        .ok_or_else(|| wrong_layout(values))?;
    convert(cast, &texts.iter().collect::<Vec<_>>(), cast.to).map_err(|error| match error.code {
        ErrorCode::InvalidCastArgument | ErrorCode::NumericValueOutOfRange => {
            invalid_cast(format!("Cannot cast to {}. {}", cast.to, error.message))
        }
        _ => error,
    })
}

fn convert(cast: Conversion<'_>, texts: &Column<'_>, to: &SqlType) -> Result<ArrayRef> {
    let column = || -> ArrayRef { Arc::new(texts.iter().copied().collect::<StringViewArray>()) };
    match to {
        SqlType::Array(element) => to_arrays(cast, texts, element),
        SqlType::Map(key, value) => to_maps(cast, texts, to, [key, value]),
        SqlType::Row(fields) => to_rows(cast, texts, to, fields),
        SqlType::Json => {
            Arguments::new(vec![column()], texts.len(), to.arrow_type()).map_texts(|row, out| {
                let text = texts[row].unwrap_or_default();
                let node = Fault::forgive(Node::read(&mut Reader::new(text)))?;
                node.map(|node| node.write(out, Style::Plain))
                    .ok_or_else(|| misfit(text))
            })
        }
        _ => Conversion {
            to,
            lenient: false,
            ..cast
        }
        .apply(&column()),
    }
}

fn misfit(text: &str) -> Error {
    invalid_cast(format!(
        "This JSON is malformed or has another shape: {}",
        excerpt(text)
    ))
}

/// Calls `cut` with the row and first token of each value that is not NULL, and gives the NULLs.
fn cut_each<'a>(
    texts: &Column<'a>,
    mut cut: impl FnMut(usize, Token<'a>, &mut Reader<'a>) -> Read<()>,
) -> Result<Option<NullBuffer>> {
    let mut present = Vec::with_capacity(texts.len());
    for (row, text) in texts.iter().enumerate() {
        let text = text.unwrap_or("null");
        let mut reader = Reader::new(text);
        let read = reader.token().and_then(|token| {
            let is_present = !matches!(token, Token::Null);
            if is_present {
                cut(row, token, &mut reader)?;
            }
            reader.end().map(|()| is_present)
        });
        present.push(Fault::forgive(read)?.ok_or_else(|| misfit(text))?);
    }
    Ok(Some(NullBuffer::from(present)).filter(|nulls| nulls.null_count() > 0))
}

fn require(holds: bool) -> Read<()> {
    if holds { Ok(()) } else { Err(Fault::Malformed) }
}

fn to_arrays(cast: Conversion<'_>, texts: &Column<'_>, element: &SqlType) -> Result<ArrayRef> {
    let (mut lengths, mut elements) = (vec![0; texts.len()], Vec::new());
    let nulls = cut_each(texts, |row, token, reader| {
        require(matches!(token, Token::Array))?;
        while reader.next_element()? {
            elements.push(Some(reader.value_text()?));
            lengths[row] += 1;
        }
        Ok(())
    })?;
    lists(lengths, nulls, convert(cast, &elements, element)?)
}

fn to_maps(
    cast: Conversion<'_>,
    texts: &Column<'_>,
    to: &SqlType,
    [key, value]: [&SqlType; 2],
) -> Result<ArrayRef> {
    let (mut lengths, mut keys, mut values) = (vec![0; texts.len()], Vec::new(), Vec::new());
    let nulls = cut_each(texts, |row, token, reader| {
        require(matches!(token, Token::Object))?;
        while let Some(key) = reader.next_key()? {
            keys.push(Some(key.source()));
            values.push(Some(reader.value_text()?));
            lengths[row] += 1;
        }
        Ok(())
    })?;
    let keys = convert(cast, &keys, key)?;
    check_keys(&keys, lengths.iter().copied()).map_err(|error| invalid_cast(error.message))?;
    let values = convert(cast, &values, value)?;
    Arguments::new(Vec::new(), texts.len(), to.arrow_type())
        .finish_maps(lengths, nulls, keys, values)
}

/// An array gives the fields in their order. An object gives them by name, with its keys in lower case.
fn to_rows(
    cast: Conversion<'_>,
    texts: &Column<'_>,
    to: &SqlType,
    fields: &[RowField],
) -> Result<ArrayRef> {
    let DataType::Struct(layout) = to.arrow_type() else {
        return Err(cast.missing());
    };
    let mut columns = vec![vec![None; texts.len()]; fields.len()];
    let nulls = cut_each(texts, |row, token, reader| {
        if matches!(token, Token::Array) {
            for column in &mut columns {
                require(reader.next_element()?)?;
                column[row] = Some(reader.value_text()?);
            }
            return require(!reader.next_element()?);
        }
        require(matches!(token, Token::Object) && fields.iter().all(|field| field.name.is_some()))?;
        while let Some(key) = reader.next_key()? {
            let (name, text) = (Some(key.plain().to_lowercase()), reader.value_text()?);
            if let Some((column, _)) = columns
                .iter_mut()
                .zip(fields)
                .find(|(_, field)| field.name == name)
            {
                require(column[row].replace(text).is_none())?;
            }
        }
        Ok(())
    })?;
    let columns = columns
        .iter()
        .zip(fields)
        .map(|(column, field)| convert(cast, column, &field.ty));
    Ok(Arc::new(StructArray::try_new(
        layout,
        columns.collect::<Result<_>>()?,
        nulls,
    )?))
}
