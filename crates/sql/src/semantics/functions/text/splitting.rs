//! Splitting text at a delimiter: into an array, a map, or one part.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringViewBuilder};
use tributary_spi::{Error, Result, SqlType};

use super::limits::excerpt;
use crate::semantics::arguments::Arguments;
use crate::semantics::collections::check_values;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Bigint, Varchar};
use crate::semantics::signature::returns::FIRST;
use crate::typed::Typed;

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["split"],
        &[Varchar, Varchar, Bigint],
        parts_type,
        Kernel::new("$split", split),
    )
    .optional(1),
    Function::kernel(
        &["split_part"],
        &[Varchar, Varchar, Bigint],
        FIRST,
        Kernel::new("$split_part", split_part),
    ),
    Function::kernel(
        &["split_to_map"],
        &[Varchar, Varchar, Varchar],
        |_| map_to(SqlType::VARCHAR),
        Kernel::new("$split_to_map", split_to_map),
    ),
    Function::kernel(
        &["split_to_multimap"],
        &[Varchar, Varchar, Varchar],
        |_| map_to(SqlType::Array(Box::new(SqlType::VARCHAR))),
        Kernel::new("$split_to_multimap", split_to_multimap),
    ),
];

pub(super) fn parts_type(args: &[Typed]) -> SqlType {
    SqlType::Array(Box::new(FIRST(args)))
}

fn map_to(value: SqlType) -> SqlType {
    SqlType::Map(Box::new(SqlType::VARCHAR), Box::new(value))
}

/// For a result that is an array of text. `list` is given an empty vector for each row.
pub(super) fn map_parts<'a>(
    args: &Arguments,
    mut list: impl FnMut(usize, &mut Vec<Option<&'a str>>) -> Result<()>,
) -> Result<ArrayRef> {
    let (mut elements, mut parts, mut count) = (StringViewBuilder::new(), Vec::new(), 0);
    let (lengths, nulls) = args.map_rows(|row| {
        parts.clear();
        list(row, &mut parts)?;
        count += parts.len();
        check_values(count)?;
        elements.extend(parts.iter().copied());
        Ok(Some(parts.len()))
    })?;
    args.finish_lists(lengths, nulls, Arc::new(elements.finish()))
}

fn split(args: &Arguments) -> Result<ArrayRef> {
    let (texts, delimiters, limits) = (
        args.texts(0)?,
        args.texts(1)?,
        args.optional(2, Arguments::integers)?,
    );
    map_parts(args, |row, parts| {
        let limit = match limits.as_ref().map(|limits| limits.at(row)) {
            None => usize::MAX,
            Some(limit @ 1..=0x7FFF_FFFF) => limit as usize,
            Some(_) => return Err(invalid_argument("Limit must be from 1 to 2147483647")),
        };
        if delimiters.at(row).is_empty() {
            return Err(invalid_argument(
                "The delimiter may not be the empty string",
            ));
        }
        parts.extend(texts.at(row).splitn(limit, delimiters.at(row)).map(Some));
        Ok(())
    })
}

fn split_part(args: &Arguments) -> Result<ArrayRef> {
    let (texts, delimiters, indexes) = (args.texts(0)?, args.texts(1)?, args.integers(2)?);
    args.map_optional_texts(&mut |row, out| {
        if indexes.at(row) <= 0 {
            return Err(invalid_argument("Index must be greater than zero"));
        }
        let (text, index) = (texts.at(row), indexes.at(row) as usize - 1);
        Ok(match delimiters.at(row) {
            "" => text.chars().nth(index).map(|character| out.push(character)),
            delimiter => text
                .split(delimiter)
                .nth(index)
                .map(|part| out.push_str(part)),
        })
    })
}

/// The keys in the order in which they first come, each with all its values.
fn entries<'a>(text: &'a str, between: &str, within: &str) -> Result<Vec<(&'a str, Vec<&'a str>)>> {
    if between.is_empty() || within.is_empty() || between == within {
        return Err(invalid_argument(
            "The two delimiters must differ, and neither may be empty",
        ));
    }
    let (mut entries, mut places) = (Vec::<(_, Vec<_>)>::new(), HashMap::new());
    for entry in text.split_terminator(between) {
        let pair = entry
            .split_once(within)
            .filter(|(_, value)| !value.contains(within));
        let (key, value) = pair.ok_or_else(|| bad_entry(entry))?;
        let place = *places.entry(key).or_insert(entries.len());
        match entries.get_mut(place) {
            Some((_, values)) => values.push(value),
            None => entries.push((key, vec![value])),
        }
    }
    Ok(entries)
}

fn bad_entry(entry: &str) -> Error {
    invalid_argument(format!(
        "Key-value delimiter must appear exactly once in each entry. Bad input: '{}'",
        excerpt(entry)
    ))
}

fn split_to_map(args: &Arguments) -> Result<ArrayRef> {
    let (texts, between, within) = (args.texts(0)?, args.texts(1)?, args.texts(2)?);
    let (mut keys, mut items) = (StringViewBuilder::new(), StringViewBuilder::new());
    let (lengths, nulls) = args.map_rows(|row| {
        let entries = entries(texts.at(row), between.at(row), within.at(row))?;
        if let Some((key, _)) = entries.iter().find(|(_, values)| values.len() > 1) {
            return Err(invalid_argument(format!(
                "Duplicate keys ({}) are not allowed",
                excerpt(key)
            )));
        }
        for (key, values) in &entries {
            keys.append_value(key);
            items.append_option(values.first());
        }
        Ok(Some(entries.len()))
    })?;
    args.finish_maps(
        lengths,
        nulls,
        Arc::new(keys.finish()),
        Arc::new(items.finish()),
    )
}

fn split_to_multimap(args: &Arguments) -> Result<ArrayRef> {
    let (texts, between, within) = (args.texts(0)?, args.texts(1)?, args.texts(2)?);
    let (mut keys, mut items) = (
        StringViewBuilder::new(),
        ListBuilder::new(StringViewBuilder::new()),
    );
    let (lengths, nulls) = args.map_rows(|row| {
        let entries = entries(texts.at(row), between.at(row), within.at(row))?;
        for (key, values) in &entries {
            keys.append_value(key);
            items.append_value(values.iter().map(Some));
        }
        Ok(Some(entries.len()))
    })?;
    args.finish_maps(
        lengths,
        nulls,
        Arc::new(keys.finish()),
        Arc::new(items.finish()),
    )
}
