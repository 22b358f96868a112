//! Functions on text. Positions and lengths count code points, from 1.

use arrow::array::{Array, ArrayRef, AsArray};
use datafusion::functions::unicode;
use memchr::memmem;
use tributary_spi::{Error, Result, Session, SqlType};

use super::limits::check_size;
use super::nullable::NullableTexts;
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::casts::cast;
use crate::semantics::coercion::MAX_CHAR_LENGTH;
use crate::semantics::collections::Collections;
use crate::semantics::expression::{as_bigint, invalid_argument};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{ArrayOf, Bigint, Char, Varchar};
use crate::semantics::signature::returns::{BIGINT, BOOLEAN, FIRST, VARCHAR};
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["concat"], &[Varchar, Varchar], VARCHAR, CONCAT).variadic(),
    Function::scalar(&["concat"], &[Char, Char], concat_chars),
    Function::kernel(
        &["concat_ws"],
        &[Varchar, Varchar],
        VARCHAR,
        Kernel::seeing_nulls("$concat_ws", join_arguments),
    )
    .variadic(),
    Function::kernel(
        &["concat_ws"],
        &[Varchar, ArrayOf(&Varchar)],
        VARCHAR,
        Kernel::new("$concat_ws_array", join_elements),
    ),
    Function::kernel(&["length"], &[Varchar], BIGINT, LENGTH),
    Function::scalar(&["length"], &[Char], |args, session| {
        Ok(LENGTH.call(padded(args, session)?, SqlType::Bigint))
    }),
    Function::scalar(
        &["substr", "substring"],
        &[Varchar, Bigint, Bigint],
        substring,
    )
    .optional(1),
    Function::scalar(&["substr", "substring"], &[Char, Bigint, Bigint], substring).optional(1),
    Function::kernel(
        &["replace"],
        &[Varchar, Varchar, Varchar],
        replaced_type,
        Kernel::new("$replace", replace),
    )
    .optional(1),
    Function::kernel(
        &["strpos"],
        &[Varchar, Varchar, Bigint],
        BIGINT,
        Kernel::new("$strpos", position),
    )
    .optional(1),
    Function::kernel(
        &["starts_with"],
        &[Varchar, Varchar],
        BOOLEAN,
        Kernel::new("$starts_with", starts_with),
    ),
    Function::kernel(
        &["lpad"],
        &[Varchar, Bigint, Varchar],
        VARCHAR,
        Kernel::new("$lpad", |args| pad(args, true)),
    ),
    Function::kernel(
        &["rpad"],
        &[Varchar, Bigint, Varchar],
        VARCHAR,
        Kernel::new("$rpad", |args| pad(args, false)),
    ),
    Function::kernel(
        &["reverse"],
        &[Varchar],
        FIRST,
        Kernel::new("$reverse", reverse),
    ),
];

const CONCAT: Kernel = Kernel::new("$concat", concat);
const LENGTH: Kernel = Kernel::new("$length", length);
const SUBSTRING: Kernel = Kernel::new("$substring", run_substring);
pub(super) const KERNELS: &[Kernel] = &[SUBSTRING];

pub(super) fn greatest_length(ty: &SqlType) -> Option<u32> {
    match ty {
        SqlType::Varchar(length) => *length,
        SqlType::Char(length) => Some(*length),
        _ => None,
    }
}

/// Makes each `char` argument a `varchar` with its padding.
fn padded(args: Vec<Typed>, session: &Session) -> Result<Vec<Typed>> {
    let pad = |arg: Typed| match arg.ty {
        SqlType::Char(length) => cast(arg, &SqlType::Varchar(Some(length)), false, session),
        _ => Ok(arg),
    };
    args.into_iter().map(pad).collect()
}

/// Where the code point with this index, from 0, starts; or else the end.
pub(super) fn offset_of(text: &str, index: usize) -> usize {
    text.char_indices()
        .nth(index)
        .map_or(text.len(), |(offset, _)| offset)
}

fn concat(args: &Arguments) -> Result<ArrayRef> {
    let parts = (0..args.arrays().len())
        .map(|index| args.texts(index))
        .collect::<Result<Vec<_>>>()?;
    args.map_texts(|row, out| {
        parts.iter().try_for_each(|part| {
            out.push_str(part.at(row));
            check_size(out.len())
        })
    })
}

fn concat_chars(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let length = args.iter().filter_map(|arg| greatest_length(&arg.ty)).sum();
    if length > MAX_CHAR_LENGTH {
        return Err(Error::not_supported(format!(
            "The result would be char({length}): cast the char to varchar first"
        )));
    }
    cast(
        CONCAT.call(padded(args, session)?, SqlType::VARCHAR),
        &SqlType::Char(length),
        false,
        session,
    )
}

/// Leaves out the NULLs.
fn join<'a>(
    out: &mut String,
    separator: &str,
    parts: impl Iterator<Item = Option<&'a str>>,
) -> Result<()> {
    parts.flatten().enumerate().try_for_each(|(index, part)| {
        out.extend([if index > 0 { separator } else { "" }, part]);
        check_size(out.len())
    })
}

fn join_arguments(args: &Arguments) -> Result<ArrayRef> {
    let (separators, parts) = (args.texts(0)?, NullableTexts::all_from(args, 1)?);
    args.only(0)?.map_texts(|row, out| {
        join(
            out,
            separators.at(row),
            parts.iter().map(|part| part.at(row)),
        )
    })
}

fn join_elements(args: &Arguments) -> Result<ArrayRef> {
    let (separators, arrays) = (args.texts(0)?, Collections::new(args, 1)?);
    let elements = arrays
        .elements
        .as_string_view_opt()
        .ok_or_else(|| wrong_layout(&arrays.elements))?;
    args.map_texts(|row, out| {
        let parts = arrays
            .at(row)
            .map(|place| elements.is_valid(place).then(|| elements.value(place)));
        join(out, separators.at(row), parts)
    })
}

fn length(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_numbers(|row| Ok(texts.at(row).chars().count() as i64))
}

fn substring(args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let args = padded(args, session)?;
    let ty = FIRST(&args);
    // DataFusion's shares its input's bytes, and agrees with Trino when the numbers are positive.
    if args
        .iter()
        .skip(1)
        .all(|arg| as_bigint(arg).is_some_and(|number| number > 0))
    {
        return Ok(Typed {
            expr: unicode::substr().call(args.into_iter().map(|arg| arg.expr).collect()),
            ty,
        });
    }
    Ok(SUBSTRING.call(args, ty))
}

fn run_substring(args: &Arguments) -> Result<ArrayRef> {
    let (texts, starts, lengths) = (
        args.texts(0)?,
        args.integers(1)?,
        args.optional(2, Arguments::integers)?,
    );
    args.map_texts(|row, out| {
        let (text, start) = (texts.at(row), starts.at(row));
        let rest = match (start.unsigned_abs() as usize).checked_sub(1) {
            None => "",
            Some(index) if start > 0 => &text[offset_of(text, index)..],
            Some(index) => text
                .char_indices()
                .nth_back(index)
                .map_or("", |(offset, _)| &text[offset..]),
        };
        let end = lengths.as_ref().map_or(rest.len(), |lengths| {
            offset_of(rest, lengths.at(row).max(0) as usize)
        });
        out.push_str(&rest[..end]);
        Ok(())
    })
}

/// A `varchar` whose length follows from those of a call's arguments.
pub(super) fn varchar_of<const N: usize>(
    args: [&Typed; N],
    longest: fn([u128; N]) -> u128,
) -> SqlType {
    const UNBOUNDED: u32 = i32::MAX as u32;
    let longest = longest(args.map(|arg| greatest_length(&arg.ty).unwrap_or(UNBOUNDED).into()));
    SqlType::Varchar((longest < u128::from(UNBOUNDED)).then_some(longest as u32))
}

/// At worst, the replacement stands before every character and after the last.
fn replaced_type(args: &[Typed]) -> SqlType {
    match args {
        [text, _, replacement] => varchar_of([text, replacement], |[text, replacement]| {
            text + replacement * (text + 1)
        }),
        _ => FIRST(args),
    }
}

fn replace(args: &Arguments) -> Result<ArrayRef> {
    let (texts, targets, replacements) = (
        args.texts(0)?,
        args.texts(1)?,
        args.optional(2, Arguments::texts)?,
    );
    args.map_texts(|row, out| {
        let (text, replacement) = (
            texts.at(row),
            replacements
                .as_ref()
                .map_or("", |replacements| replacements.at(row)),
        );
        for (index, piece) in text.split(targets.at(row)).enumerate() {
            out.push_str(if index > 0 { replacement } else { "" });
            out.push_str(piece);
            check_size(out.len().saturating_sub(text.len()))?;
        }
        Ok(())
    })
}

/// Where an occurrence starts, counted from the end if `instance` is negative. They may overlap.
fn find_instance(text: &[u8], target: &[u8], instance: i64) -> Option<usize> {
    if target.is_empty() {
        return Some(0);
    }
    let (mut window, mut found) = (0..text.len(), 0);
    for _ in 0..instance.unsigned_abs() {
        let searched = text.get(window.clone())?;
        if instance > 0 {
            found = window.start + memmem::find(searched, target)?;
            window.start = found + 1;
        } else {
            found = memmem::rfind(searched, target)?;
            window.end = found + target.len() - 1;
        }
    }
    Some(found)
}

fn position(args: &Arguments) -> Result<ArrayRef> {
    let (texts, targets, instances) = (
        args.texts(0)?,
        args.texts(1)?,
        args.optional(2, Arguments::integers)?,
    );
    args.map_numbers(|row| {
        let (text, instance) = (
            texts.at(row),
            instances.as_ref().map_or(1, |instances| instances.at(row)),
        );
        if instance == 0 {
            return Err(invalid_argument(
                "'instance' must be a positive or negative number.",
            ));
        }
        let before = find_instance(text.as_bytes(), targets.at(row).as_bytes(), instance)
            .and_then(|start| text.get(..start));
        Ok(before.map_or(0, |before| before.chars().count() as i64 + 1))
    })
}

fn starts_with(args: &Arguments) -> Result<ArrayRef> {
    let (texts, prefixes) = (args.texts(0)?, args.texts(1)?);
    Ok(args.test_rows(|row| texts.at(row).starts_with(prefixes.at(row))))
}

pub(super) fn padded_length(length: i64, padding: &[u8]) -> Result<usize> {
    let length = usize::try_from(length)
        .map_err(|_| invalid_argument("Target length must be in the range [0..2147483647]"))?;
    check_size(length)?;
    if padding.is_empty() {
        return Err(invalid_argument("Padding must not be empty"));
    }
    Ok(length)
}

fn pad(args: &Arguments, before: bool) -> Result<ArrayRef> {
    let (texts, lengths, paddings) = (args.texts(0)?, args.integers(1)?, args.texts(2)?);
    args.map_texts(|row, out| {
        let length = padded_length(lengths.at(row), paddings.at(row).as_bytes())?;
        let text = &texts.at(row)[..offset_of(texts.at(row), length)];
        out.push_str(if before { "" } else { text });
        out.extend(
            paddings
                .at(row)
                .chars()
                .cycle()
                .take(length - text.chars().count()),
        );
        out.push_str(if before { text } else { "" });
        Ok(())
    })
}

fn reverse(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| {
        out.extend(texts.at(row).chars().rev());
        Ok(())
    })
}
