//! `trim`, `ltrim` and `rtrim`: of blanks, or of the characters of a second argument.

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use super::strings::greatest_length;
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::varchar_literal;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Char, Varchar};
use crate::semantics::signature::returns::FIRST;
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["trim"], &[Varchar, Varchar], FIRST, TRIM).optional(1),
    Function::scalar(&["trim"], &[Char, Varchar], |args, _| {
        Ok(trim_char(TRIM, args))
    })
    .optional(1),
    Function::kernel(&["ltrim"], &[Varchar, Varchar], FIRST, LTRIM).optional(1),
    Function::scalar(&["ltrim"], &[Char, Varchar], |args, _| {
        Ok(trim_char(LTRIM, args))
    })
    .optional(1),
    Function::kernel(&["rtrim"], &[Varchar, Varchar], FIRST, RTRIM).optional(1),
    Function::scalar(&["rtrim"], &[Char, Varchar], |args, _| {
        Ok(trim_char(RTRIM, args))
    })
    .optional(1),
];

const TRIM: Kernel = Kernel::new("$trim", |args| trim(args, true, true));
const LTRIM: Kernel = Kernel::new("$ltrim", |args| trim(args, true, false));
const RTRIM: Kernel = Kernel::new("$rtrim", |args| trim(args, false, true));

/// Java's idea of it: the separator controls count, and spaces that forbid a break do not.
fn is_blank(character: char) -> bool {
    match character {
        '\u{1C}'..='\u{1F}' => true,
        '\u{85}' | '\u{A0}' | '\u{2007}' | '\u{202F}' => false,
        _ => character.is_whitespace(),
    }
}

/// A `char` is trimmed without its padding, and loses the spaces that trimming leaves at its end.
fn trim_char(kernel: Kernel, args: Vec<Typed>) -> Typed {
    let ty = SqlType::Varchar(greatest_length(&FIRST(&args)));
    let trimmed = kernel.call(args, ty.clone());
    RTRIM.call(vec![trimmed, varchar_literal(Some(" "))], ty)
}

fn trim(args: &Arguments, start: bool, end: bool) -> Result<ArrayRef> {
    let (texts, sets) = (args.texts(0)?, args.optional(1, Arguments::texts)?);
    args.map_texts(|row, out| {
        let unwanted = |character| {
            sets.as_ref().map_or_else(
                || is_blank(character),
                |sets| sets.at(row).contains(character),
            )
        };
        let text = if start {
            texts.at(row).trim_start_matches(unwanted)
        } else {
            texts.at(row)
        };
        out.push_str(if end {
            text.trim_end_matches(unwanted)
        } else {
            text
        });
        Ok(())
    })
}
