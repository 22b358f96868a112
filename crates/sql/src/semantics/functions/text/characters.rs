//! Code points, their normal forms, and UTF-8.

use std::collections::HashMap;

use arrow::array::ArrayRef;
use icu_normalizer::{ComposingNormalizer, DecomposingNormalizer};
use tributary_spi::{Result, SqlType};

use super::bytes::{map_fixed, to_bytes};
use super::compiled::Compiled;
use crate::semantics::arguments::Arguments;
use crate::semantics::coercion::can_coerce;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Bigint, Custom, Varbinary, Varchar};
use crate::semantics::signature::returns::{INTEGER, VARCHAR};

const ONE_CHARACTER: SqlType = SqlType::Varchar(Some(1));
const CHARACTER: Parameter = Custom("varchar(1)", |ty| {
    can_coerce(ty, &ONE_CHARACTER).then_some(ONE_CHARACTER)
});

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["chr"],
        &[Bigint],
        |_| ONE_CHARACTER,
        Kernel::new("$chr", chr),
    ),
    Function::kernel(
        &["codepoint"],
        &[CHARACTER],
        INTEGER,
        Kernel::new("$codepoint", codepoint),
    ),
    Function::kernel(
        &["translate"],
        &[Varchar, Varchar, Varchar],
        VARCHAR,
        Kernel::new("$translate", translate),
    ),
    Function::kernel(
        &["normalize"],
        &[Varchar, Varchar],
        VARCHAR,
        Kernel::new("$normalize", normalize),
    )
    .optional(1),
    to_bytes(&["to_utf8"], &[Varchar], "$to_utf8", to_utf8),
    Function::kernel(
        &["from_utf8"],
        &[Varbinary, Varchar],
        VARCHAR,
        Kernel::new("$from_utf8", from_utf8),
    )
    .optional(1),
    Function::kernel(
        &["from_utf8"],
        &[Varbinary, Bigint],
        VARCHAR,
        Kernel::new("$from_utf8_with_code", from_utf8_with_code),
    ),
];

fn character_of(code: i64) -> Result<char> {
    let character = u32::try_from(code).ok().and_then(char::from_u32);
    character.ok_or_else(|| invalid_argument(format!("Not a valid Unicode code point: {code}")))
}

fn chr(args: &Arguments) -> Result<ArrayRef> {
    let codes = args.integers(0)?;
    args.map_texts(|row, out| character_of(codes.at(row)).map(|character| out.push(character)))
}

fn codepoint(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_numbers(|row| match texts.at(row).parse::<char>() {
        Ok(character) => Ok(character as i32),
        Err(_) => Err(invalid_argument(
            "Input string must be a single character string",
        )),
    })
}

fn translate(args: &Arguments) -> Result<ArrayRef> {
    let (texts, from, to) = (args.texts(0)?, args.texts(1)?, args.texts(2)?);
    let mut tables = Compiled::new();
    args.map_texts(|row, out| {
        let table = tables.get((from.at(row), to.at(row)), |(from, to)| {
            let (mut table, mut replacements) = (HashMap::new(), to.chars());
            for character in from.chars() {
                table.entry(character).or_insert(replacements.next());
            }
            Ok(table)
        })?;
        out.extend(
            texts
                .at(row)
                .chars()
                .filter_map(|character| table.get(&character).copied().unwrap_or(Some(character))),
        );
        Ok(())
    })
}

fn normalize(args: &Arguments) -> Result<ArrayRef> {
    let (texts, forms) = (args.texts(0)?, args.optional(1, Arguments::texts)?);
    args.map_texts(|row, out| {
        let text = texts.at(row);
        let normal = match forms.as_ref().map_or("NFC", |forms| forms.at(row)) {
            "NFC" => ComposingNormalizer::new_nfc().normalize(text),
            "NFKC" => ComposingNormalizer::new_nfkc().normalize(text),
            "NFD" => DecomposingNormalizer::new_nfd().normalize(text),
            "NFKD" => DecomposingNormalizer::new_nfkd().normalize(text),
            _ => {
                return Err(invalid_argument(
                    "Normalization form must be one of [NFD, NFC, NFKD, NFKC]",
                ));
            }
        };
        out.push_str(&normal);
        Ok(())
    })
}

fn to_utf8(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    map_fixed(args, |row| texts.at(row))
}

/// Appends UTF-8 with a replacement for each faulty sequence. `fault_length` is given the bytes from
/// a fault on and the length that Rust finds for it, and says how many of them one replacement stands for.
pub(super) fn write_repaired(
    out: &mut String,
    mut bytes: &[u8],
    replacement: Option<char>,
    fault_length: fn(&[u8], usize) -> usize,
) {
    while let Some(chunk) = bytes.utf8_chunks().next() {
        out.push_str(chunk.valid());
        if chunk.invalid().is_empty() {
            return;
        }
        out.extend(replacement);
        let faulty = bytes.get(chunk.valid().len()..).unwrap_or_default();
        bytes = faulty
            .get(fault_length(faulty, chunk.invalid().len())..)
            .unwrap_or_default();
    }
}

/// The first byte, and as many of the continuation bytes that it announces as follow it.
pub(super) fn announced_length(bytes: &[u8]) -> usize {
    let announced = match bytes.first().map_or(0, |first| first.leading_ones()) {
        length @ 2..=6 => length as usize - 1,
        _ => 0,
    };
    1 + bytes
        .iter()
        .skip(1)
        .take(announced)
        .take_while(|byte| byte.leading_ones() == 1)
        .count()
}

fn decode_utf8(
    args: &Arguments,
    replacement: impl Fn(usize) -> Result<Option<char>>,
) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    args.map_texts(|row, out| {
        write_repaired(out, values.at(row), replacement(row)?, |faulty, _| {
            announced_length(faulty)
        });
        Ok(())
    })
}

fn from_utf8(args: &Arguments) -> Result<ArrayRef> {
    let replacements = args.optional(1, Arguments::texts)?;
    decode_utf8(args, |row| {
        match replacements
            .as_ref()
            .map(|replacements| replacements.at(row))
        {
            None => Ok(Some(char::REPLACEMENT_CHARACTER)),
            Some("") => Ok(None),
            Some(text) => text.parse::<char>().map(Some).map_err(|_| {
                invalid_argument("The replacement must be empty or a single character")
            }),
        }
    })
}

fn from_utf8_with_code(args: &Arguments) -> Result<ArrayRef> {
    let codes = args.integers(1)?;
    decode_utf8(args, |row| character_of(codes.at(row)).map(Some))
}
