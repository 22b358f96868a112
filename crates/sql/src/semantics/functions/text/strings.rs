//! Functions on text. Positions and lengths count code points, from 1.

use arrow::array::{ArrayRef, AsArray};
use arrow::compute::kernels::concat_elements::concat_elements_dyn;
use datafusion::functions::unicode;
use tributary_spi::{Error, Result, Session, SqlType};

use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::casts::cast;
use crate::semantics::coercion::MAX_CHAR_LENGTH;
use crate::semantics::expression::{as_bigint, invalid_argument};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Char, Varbinary, Varchar};
use crate::semantics::signature::returns::{BIGINT, BOOLEAN, FIRST, VARCHAR};
use crate::typed::Typed;

/// How long a function may make a value, so that a small query cannot take a node's memory.
const MAX_RESULT_BYTES: usize = 1 << 20;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["concat"], &[Varchar, Varchar], VARCHAR, CONCAT).variadic(),
    Function::scalar(&["concat"], &[Char, Char], concat_chars),
    Function::kernel(
        &["concat"],
        &[Varbinary, Varbinary],
        FIRST,
        Kernel::new("$concat_bytes", concat_bytes),
    )
    .variadic(),
    Function::kernel(&["length"], &[Varchar], BIGINT, LENGTH),
    Function::scalar(&["length"], &[Char], |args, session| {
        Ok(LENGTH.call(padded(args, session)?, SqlType::Bigint))
    }),
    Function::kernel(
        &["length"],
        &[Varbinary],
        BIGINT,
        Kernel::new("$byte_length", byte_length),
    ),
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
        &[Varchar, Varchar],
        BIGINT,
        Kernel::new("$strpos", position),
    ),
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
    Function::kernel(
        &["split_part"],
        &[Varchar, Varchar, Bigint],
        FIRST,
        Kernel::new("$split_part", split_part),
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

fn check_size(bytes: usize) -> Result<()> {
    if bytes > MAX_RESULT_BYTES {
        return Err(invalid_argument("The resulting string is larger than 1 MB"));
    }
    Ok(())
}

/// Where the code point with this index, from 0, starts; or else the end.
fn offset_of(text: &str, index: usize) -> usize {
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

fn concat_bytes(args: &Arguments) -> Result<ArrayRef> {
    (1..args.arrays().len()).try_fold(args.expanded(0)?, |joined, index| {
        let joined = concat_elements_dyn(&joined, &args.expanded(index)?)?;
        check_size(
            joined
                .as_binary::<i32>()
                .offsets()
                .lengths()
                .max()
                .unwrap_or(0),
        )?;
        Ok(joined)
    })
}

fn length(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_numbers(|row| Ok(texts.at(row).chars().count() as i64))
}

fn byte_length(args: &Arguments) -> Result<ArrayRef> {
    let array = args.array(0)?;
    let bytes = array
        .as_binary_opt::<i32>()
        .ok_or_else(|| wrong_layout(array))?;
    args.map_numbers(|row| Ok(i64::from(bytes.value_length(row))))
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

/// At worst, the replacement stands before every character and after the last.
fn replaced_type(args: &[Typed]) -> SqlType {
    let [text, _, replacement] = args else {
        return FIRST(args);
    };
    let length = |arg: &Typed| u64::from(greatest_length(&arg.ty).unwrap_or(i32::MAX as u32));
    let longest = length(text) + length(replacement) * (length(text) + 1);
    SqlType::Varchar((longest < i32::MAX as u64).then_some(longest as u32))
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

fn position(args: &Arguments) -> Result<ArrayRef> {
    let (texts, targets) = (args.texts(0)?, args.texts(1)?);
    args.map_numbers(|row| {
        Ok(texts
            .at(row)
            .split_once(targets.at(row))
            .map_or(0, |(before, _)| before.chars().count() as i64 + 1))
    })
}

fn starts_with(args: &Arguments) -> Result<ArrayRef> {
    let (texts, prefixes) = (args.texts(0)?, args.texts(1)?);
    Ok(args.test_rows(|row| texts.at(row).starts_with(prefixes.at(row))))
}

fn pad(args: &Arguments, before: bool) -> Result<ArrayRef> {
    let (texts, lengths, paddings) = (args.texts(0)?, args.integers(1)?, args.texts(2)?);
    args.map_texts(|row, out| {
        let length = usize::try_from(lengths.at(row))
            .map_err(|_| invalid_argument("Target length must be in the range [0..2147483647]"))?;
        check_size(length)?;
        if paddings.at(row).is_empty() {
            return Err(invalid_argument("Padding string must not be empty"));
        }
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

fn split_part(args: &Arguments) -> Result<ArrayRef> {
    let (texts, delimiters, indexes) = (args.texts(0)?, args.texts(1)?, args.integers(2)?);
    args.map_optional_texts(&mut |row, out| {
        if indexes.at(row) <= 0 {
            return Err(invalid_argument("Index must be greater than zero"));
        }
        let index = indexes.at(row) as usize - 1;
        Ok(match delimiters.at(row) {
            "" => texts
                .at(row)
                .chars()
                .nth(index)
                .map(|character| out.push(character)),
            delimiter => texts
                .at(row)
                .split(delimiter)
                .nth(index)
                .map(|part| out.push_str(part)),
        })
    })
}
