//! Casts to `json`. The parts of an array, map or row are cast first, a column at a time, and then joined.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use tributary_spi::{Result, RowField, SqlType};

use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::casts::{Conversion, strings};
use crate::semantics::collections::Collections;
use crate::semantics::functions::json::{
    check_encoded_size, compare_utf16, write_float, write_java_decimal, write_string,
};
use crate::semantics::number::precision_and_scale;

pub(in crate::semantics::casts) fn to_json(
    cast: Conversion<'_>,
    args: &Arguments,
) -> Result<ArrayRef> {
    if let Some((_, scale)) = precision_and_scale(cast.from) {
        let values = args.exact(0)?;
        return args.map_texts(|row, out| {
            write_java_decimal(out, values.at(row), scale);
            Ok(())
        });
    }
    match cast.from {
        SqlType::Array(element) => from_arrays(cast, args, element),
        SqlType::Map(key, value) => from_maps(cast, args, key, value),
        SqlType::Row(fields) => from_rows(cast, args, fields),
        SqlType::Boolean => args.map_texts(strings::writer(cast, args)?),
        SqlType::Real | SqlType::Double => {
            let values = args.floats(0)?;
            args.map_texts(|row, out| {
                write_float(out, values.at(row), *cast.from == SqlType::Real);
                Ok(())
            })
        }
        _ => {
            let (write, mut text) = (strings::writer(cast, args)?, String::new());
            args.map_texts(|row, out| {
                text.clear();
                write(row, &mut text)?;
                write_string(out, &text);
                check_encoded_size(out.len())
            })
        }
    }
}

fn texts(
    cast: Conversion<'_>,
    values: &ArrayRef,
    from: &SqlType,
    to: &SqlType,
) -> Result<StringViewArray> {
    let texts = Conversion {
        from,
        to,
        lenient: false,
        ..cast
    }
    .apply(values)?;
    texts
        .as_string_view_opt()
        .cloned()
        .ok_or_else(|| wrong_layout(&texts))
}

/// Writes the items of one array or object: each an optional key, and a place in a column of JSON.
fn write_items<'a>(
    out: &mut String,
    [opening, closing]: [char; 2],
    items: impl Iterator<Item = (Option<&'a str>, &'a StringViewArray, usize)>,
) -> Result<()> {
    out.push(opening);
    for (index, (key, values, place)) in items.enumerate() {
        out.extend((index > 0).then_some(','));
        if let Some(key) = key {
            write_string(out, key);
            out.push(':');
        }
        out.push_str(if values.is_valid(place) {
            values.value(place)
        } else {
            "null"
        });
        check_encoded_size(out.len())?;
    }
    out.push(closing);
    Ok(())
}

fn from_arrays(cast: Conversion<'_>, args: &Arguments, element: &SqlType) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let elements = texts(cast, &arrays.elements, element, &SqlType::Json)?;
    args.map_texts(|row, out| {
        write_items(
            out,
            ['[', ']'],
            arrays.at(row).map(|place| (None, &elements, place)),
        )
    })
}

fn from_maps(
    cast: Conversion<'_>,
    args: &Arguments,
    key: &SqlType,
    value: &SqlType,
) -> Result<ArrayRef> {
    let maps = Collections::new(args, 0)?;
    // A float is spelled as in JSON, where NaN and the infinities have quotes already.
    let spelling = if key.is_float() {
        SqlType::Json
    } else {
        SqlType::VARCHAR
    };
    let keys = texts(cast, maps.map_keys()?, key, &spelling)?;
    let key_at = |place: usize| {
        if key.is_float() {
            keys.value(place).trim_matches('"')
        } else {
            keys.value(place)
        }
    };
    let values = texts(cast, &maps.elements, value, &SqlType::Json)?;
    let mut places = Vec::new();
    args.map_texts(|row, out| {
        places.clear();
        places.extend(maps.at(row));
        places.sort_unstable_by(|&left, &right| compare_utf16(key_at(left), key_at(right)));
        write_items(
            out,
            ['{', '}'],
            places
                .iter()
                .map(|&place| (Some(key_at(place)), &values, place)),
        )
    })
}

/// A field with no name has the empty key.
fn from_rows(cast: Conversion<'_>, args: &Arguments, fields: &[RowField]) -> Result<ArrayRef> {
    let rows = args.array(0)?;
    let columns = rows
        .as_struct_opt()
        .ok_or_else(|| wrong_layout(rows))?
        .columns()
        .iter()
        .zip(fields);
    let columns = columns
        .map(|(column, field)| {
            Ok((
                field.name.as_deref().unwrap_or_default(),
                texts(cast, column, &field.ty, &SqlType::Json)?,
            ))
        })
        .collect::<Result<Vec<_>>>()?;
    args.map_texts(|row, out| {
        write_items(
            out,
            ['{', '}'],
            columns
                .iter()
                .map(|(name, values)| (Some(*name), values, row)),
        )
    })
}
