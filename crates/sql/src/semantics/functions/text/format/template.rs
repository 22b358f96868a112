//! Reads the format strings of Java's `Formatter`: `%[index$][flags][width][.precision]conversion`.

use itertools::Itertools;
use tributary_spi::{Error, Result};

use crate::semantics::expression::invalid_argument;
use crate::semantics::functions::text::limits::{check_size, excerpt};

pub(super) enum Piece<'a> {
    Text(&'a str),
    Value(Specifier<'a>),
}

pub(super) struct Specifier<'a> {
    /// From 0. `%%` and `%n` have none.
    pub argument: Option<usize>,
    flags: &'a str,
    pub width: usize,
    pub precision: Option<usize>,
    /// In lower case.
    pub conversion: char,
    pub upper_case: bool,
    /// What follows the conversion `t`.
    pub time_field: char,
}

pub(super) fn invalid_format(template: &str, problem: &str) -> Error {
    invalid_argument(format!(
        "Invalid format string: {} ({problem})",
        excerpt(template)
    ))
}

pub(super) fn parse(template: &str) -> Result<Vec<Piece<'_>>> {
    let (mut pieces, mut rest) = (Vec::new(), template);
    let (mut in_turn, mut last) = (0.., None);
    while let Some((text, after)) = rest.split_once('%') {
        rest = after;
        let mut specifier = Specifier::read(&mut rest)
            .ok_or_else(|| invalid_format(template, "a specifier is malformed"))?;
        if matches!(specifier.conversion, 'a' | 'h') {
            return Err(Error::not_supported(format!(
                "The format specifier %{} is not supported",
                specifier.conversion
            )));
        }
        if !specifier.is_consistent() {
            return Err(invalid_format(
                template,
                "a conversion is unknown, or does not take its flags, width or precision",
            ));
        }
        check_size(specifier.width.max(specifier.precision.unwrap_or(0)))?;
        if matches!(specifier.conversion, '%' | 'n') {
            specifier.argument = None;
        } else {
            if !specifier.has('<') {
                last = specifier.argument.or_else(|| in_turn.next());
            }
            specifier.argument =
                Some(last.ok_or_else(|| invalid_format(template, "an argument is missing"))?);
        }
        pieces.extend([Piece::Text(text), Piece::Value(specifier)]);
    }
    pieces.push(Piece::Text(rest));
    Ok(pieces)
}

fn take_while<'a>(rest: &mut &'a str, wanted: fn(&u8) -> bool) -> &'a str {
    let taken;
    (taken, *rest) = rest.split_at(rest.bytes().take_while(wanted).count());
    taken
}

impl<'a> Specifier<'a> {
    fn read(rest: &mut &'a str) -> Option<Self> {
        let mut ahead = *rest;
        let index = take_while(&mut ahead, u8::is_ascii_digit);
        let mut argument = None;
        if let Some(after) = ahead.strip_prefix('$') {
            (argument, *rest) = (Some(index.parse::<usize>().ok()?.checked_sub(1)?), after);
        }
        let flags = take_while(rest, |byte| b"-#+ 0,(<".contains(byte));
        let width = match take_while(rest, u8::is_ascii_digit) {
            "" => 0,
            digits => digits.parse().ok()?,
        };
        let mut precision = None;
        if let Some(after) = rest.strip_prefix('.') {
            *rest = after;
            precision = Some(take_while(rest, u8::is_ascii_digit).parse().ok()?);
        }
        let mut characters = rest.chars();
        let letter = characters.next()?;
        let conversion = letter.to_ascii_lowercase();
        let time_field = if conversion == 't' {
            characters.next()?
        } else {
            ' '
        };
        *rest = characters.as_str();
        Some(Self {
            argument,
            flags,
            width,
            precision,
            conversion,
            upper_case: letter != conversion,
            time_field,
        })
    }

    pub fn has(&self, flag: char) -> bool {
        self.flags.contains(flag)
    }

    fn is_consistent(&self) -> bool {
        let (flags, takes_precision, has_upper_case) = match self.conversion {
            's' | 'b' => ("-<", true, true),
            'c' | 't' => ("-<", false, true),
            'd' => ("-<+ 0,(", false, false),
            'o' => ("-<#+ 0(", false, false),
            'x' => ("-<#+ 0(", false, true),
            'e' => ("-<#+ 0(", true, true),
            'f' => ("-<#+ 0,(", true, false),
            'g' => ("-<+ 0,(", true, true),
            '%' => ("-", false, false),
            'n' if self.width == 0 => ("", false, false),
            _ => return false,
        };
        let paddings = usize::from(self.has('-')) + usize::from(self.has('0'));
        self.flags.chars().all(|flag| flags.contains(flag))
            && self.flags.chars().all_unique()
            && (takes_precision || self.precision.is_none())
            && (has_upper_case || !self.upper_case)
            && paddings <= self.width.min(1)
            && !(self.has('+') && self.has(' '))
    }
}
