//! `upper` and `lower`.

use arrow::array::ArrayRef;
use tributary_spi::Result;

use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Char, Varchar};
use crate::semantics::signature::returns::FIRST;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["upper"], &[Varchar], FIRST, UPPER),
    Function::kernel(&["upper"], &[Char], FIRST, UPPER),
    Function::kernel(&["lower"], &[Varchar], FIRST, LOWER),
    Function::kernel(&["lower"], &[Char], FIRST, LOWER),
];

const UPPER: Kernel = Kernel::new("$upper", |args| {
    change_case(args, str::make_ascii_uppercase, upper)
});
const LOWER: Kernel = Kernel::new("$lower", |args| {
    change_case(args, str::make_ascii_lowercase, lower)
});

/// Trino maps each code point to one code point, so `ß` stays as it is.
fn upper(character: char) -> char {
    // The Greek letters with an iota below are the only ones with both a longer and a single capital.
    let capital = match u32::from(character) {
        code @ 0x1F80..=0x1FAF => char::from_u32(code | 8),
        code @ (0x1FB3 | 0x1FC3 | 0x1FF3) => char::from_u32(code + 9),
        _ => Some(character.to_uppercase())
            .filter(|capital| capital.len() == 1)
            .and_then(|mut capital| capital.next()),
    };
    capital.unwrap_or(character)
}

fn lower(character: char) -> char {
    character.to_lowercase().next().unwrap_or(character)
}

fn change_case(
    args: &Arguments,
    change_ascii: fn(&mut str),
    change: fn(char) -> char,
) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| {
        let text = texts.at(row);
        if text.is_ascii() {
            out.push_str(text);
            change_ascii(out);
        } else {
            out.extend(text.chars().map(change));
        }
        Ok(())
    })
}
