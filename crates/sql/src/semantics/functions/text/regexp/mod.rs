//! The `regexp_` functions.

mod classes;
mod dialect;
mod pattern;
mod replacement;

use std::ops::ControlFlow::{Break, Continue};

use arrow::array::ArrayRef;
use tributary_spi::{Result, SqlType};

use self::pattern::Pattern;
use super::compiled::Compiled;
use super::limits::check_size;
use super::splitting::{map_parts, parts_type};
use super::strings::offset_of;
use crate::semantics::arguments::{Arguments, Numbers, Texts};
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Integer, Lambda, Varchar};
use crate::semantics::signature::returns::{BIGINT, BOOLEAN, FIRST, INTEGER};

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["regexp_like"],
        &[Varchar, Varchar],
        BOOLEAN,
        Kernel::new("$regexp_like", like),
    ),
    Function::kernel(
        &["regexp_count"],
        &[Varchar, Varchar],
        BIGINT,
        Kernel::new("$regexp_count", count),
    ),
    Function::kernel(
        &["regexp_position"],
        &[Varchar, Varchar, Integer, Integer],
        INTEGER,
        Kernel::new("$regexp_position", position),
    )
    .optional(2),
    Function::kernel(
        &["regexp_extract"],
        &[Varchar, Varchar, Bigint],
        FIRST,
        Kernel::new("$regexp_extract", extract),
    )
    .optional(1),
    Function::kernel(
        &["regexp_extract_all"],
        &[Varchar, Varchar, Bigint],
        parts_type,
        Kernel::new("$regexp_extract_all", extract_all),
    )
    .optional(1),
    Function::kernel(
        &["regexp_split"],
        &[Varchar, Varchar],
        parts_type,
        Kernel::new("$regexp_split", split),
    ),
    Function::kernel(
        &["regexp_replace"],
        &[Varchar, Varchar, Varchar],
        replacement::replaced_type,
        Kernel::new("$regexp_replace", replacement::with_template),
    )
    .optional(1),
    Function::higher_order(
        &["regexp_replace"],
        &[Varchar, Varchar, Lambda(1)],
        |mut args, lambdas, session| {
            let groups = SqlType::Array(Box::new(SqlType::VARCHAR));
            args.push(
                lambdas
                    .bind(0, &[groups])?
                    .returning(&SqlType::VARCHAR, session)?
                    .close()?,
            );
            Ok(REPLACE_WITH_LAMBDA.call(args, SqlType::VARCHAR))
        },
    )
    .returning("varchar"),
];

const REPLACE_WITH_LAMBDA: Kernel =
    Kernel::new("$regexp_replace_with_lambda", replacement::with_lambda);
pub(super) const KERNELS: &[Kernel] = &[REPLACE_WITH_LAMBDA];

/// The first two arguments of every function: a text, and the pattern to look for in it.
struct Subjects<'a> {
    texts: Texts<'a>,
    sources: Texts<'a>,
    patterns: Compiled<&'a str, Pattern>,
}

impl<'a> Subjects<'a> {
    fn new(args: &'a Arguments) -> Result<Self> {
        Ok(Self {
            texts: args.texts(0)?,
            sources: args.texts(1)?,
            patterns: Compiled::new(),
        })
    }

    fn at(&mut self, row: usize) -> Result<(&'a str, &mut Pattern)> {
        Ok((
            self.texts.at(row),
            self.patterns.get(self.sources.at(row), Pattern::new)?,
        ))
    }
}

fn given_or(numbers: &Option<Numbers<i64>>, row: usize, default: i64) -> i64 {
    numbers.as_ref().map_or(default, |numbers| numbers.at(row))
}

fn like(args: &Arguments) -> Result<ArrayRef> {
    let mut subjects = Subjects::new(args)?;
    args.map_booleans(|row| {
        let (text, pattern) = subjects.at(row)?;
        pattern.is_match(text).map(Some)
    })
}

fn count(args: &Arguments) -> Result<ArrayRef> {
    let mut subjects = Subjects::new(args)?;
    args.map_numbers(|row| {
        let ((text, pattern), mut count) = (subjects.at(row)?, 0_i64);
        pattern.each_match(text, 0, false, |_| {
            count += 1;
            Ok(Continue(()))
        })?;
        Ok(count)
    })
}

fn position(args: &Arguments) -> Result<ArrayRef> {
    let mut subjects = Subjects::new(args)?;
    let (starts, occurrences) = (
        args.optional(2, Arguments::integers)?,
        args.optional(3, Arguments::integers)?,
    );
    args.map_numbers(|row| {
        let (text, pattern) = subjects.at(row)?;
        let (start, mut remaining) = (given_or(&starts, row, 1), given_or(&occurrences, row, 1));
        if start < 1 || remaining < 1 {
            return Err(invalid_argument(
                "The start position and the occurrence cannot be smaller than 1",
            ));
        }
        let (start, mut before) = (offset_of(text, start as usize - 1), None);
        if start < text.len() {
            pattern.each_match(text, start, false, |found| {
                remaining -= 1;
                if remaining > 0 {
                    return Ok(Continue(()));
                }
                before = text.get(..found.start);
                Ok(Break(()))
            })?;
        }
        Ok(before.map_or(-1, |before| before.chars().count() as i32 + 1))
    })
}

fn extract(args: &Arguments) -> Result<ArrayRef> {
    let (mut subjects, groups) = (Subjects::new(args)?, args.optional(2, Arguments::integers)?);
    args.map_optional_texts(&mut |row, out| {
        let (text, pattern) = subjects.at(row)?;
        let (group, mut extracted) = (pattern.group_index(given_or(&groups, row, 0))?, None);
        pattern.each_match(text, 0, group > 0, |found| {
            extracted = found.group(group);
            Ok(Break(()))
        })?;
        Ok(extracted.map(|text| out.push_str(text)))
    })
}

fn extract_all(args: &Arguments) -> Result<ArrayRef> {
    let (mut subjects, groups) = (Subjects::new(args)?, args.optional(2, Arguments::integers)?);
    map_parts(args, |row, parts| {
        let (text, pattern) = subjects.at(row)?;
        let (group, mut size) = (pattern.group_index(given_or(&groups, row, 0))?, 0_usize);
        pattern.each_match(text, 0, group > 0, |found| {
            parts.push(found.group(group));
            // Groups in a look-ahead can overlap, and so be much longer than the text.
            size += found.group(group).map_or(0, str::len);
            check_size(size.saturating_sub(text.len())).map(Continue)
        })
    })
}

fn split(args: &Arguments) -> Result<ArrayRef> {
    let mut subjects = Subjects::new(args)?;
    map_parts(args, |row, parts| {
        let ((text, pattern), mut start) = (subjects.at(row)?, 0);
        pattern.each_match(text, 0, false, |found| {
            parts.push(text.get(start..found.start));
            start = found.end;
            Ok(Continue(()))
        })?;
        parts.push(text.get(start..));
        Ok(())
    })
}
