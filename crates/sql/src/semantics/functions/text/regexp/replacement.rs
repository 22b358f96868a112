//! `regexp_replace`, with a template or a lambda.

use std::ops::ControlFlow::Continue;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListBuilder, StringViewBuilder};
use tributary_spi::{Result, SqlType};

use super::Subjects;
use super::pattern::Match;
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::collections::{BYTES_PER_VALUE, check_values};
use crate::semantics::expression::invalid_argument;
use crate::semantics::functions::text::limits::{check_size, excerpt};
use crate::semantics::functions::text::strings::varchar_of;
use crate::semantics::lambda::Closure;
use crate::semantics::signature::returns::FIRST;
use crate::typed::Typed;

/// At worst the template stands at every place, and each two of its characters give the whole text.
pub(super) fn replaced_type(args: &[Typed]) -> SqlType {
    match args {
        [text, _, template] => varchar_of([text, template], |[text, template]| {
            text + template.max(text * template / 2) * (text + 1)
        }),
        _ => FIRST(args),
    }
}

pub(super) fn with_template(args: &Arguments) -> Result<ArrayRef> {
    let (mut subjects, templates) = (Subjects::new(args)?, args.optional(2, Arguments::texts)?);
    args.map_texts(|row, out| {
        let (text, pattern) = subjects.at(row)?;
        let template = templates.as_ref().map_or("", |templates| templates.at(row));
        let mut copied = 0;
        pattern.each_match(text, 0, template.contains('$'), |found| {
            out.extend(text.get(copied..found.start));
            copied = found.end;
            expand(template, &found, |piece| {
                out.push_str(piece);
                check_size(out.len().saturating_sub(text.len()))
            })?;
            Ok(Continue(()))
        })?;
        out.extend(text.get(copied..));
        Ok(())
    })
}

fn expand(
    template: &str,
    found: &Match<'_, '_>,
    mut write: impl FnMut(&str) -> Result<()>,
) -> Result<()> {
    let illegal = || {
        invalid_argument(format!(
            "Illegal replacement sequence: {}",
            excerpt(template)
        ))
    };
    let mut rest = template;
    while let Some(place) = rest.find(['$', '\\']) {
        let (plain, special) = rest.split_at(place);
        write(plain)?;
        let piece;
        (piece, rest) = match special.strip_prefix('\\') {
            Some(escaped) => {
                escaped.split_at(escaped.chars().next().ok_or_else(illegal)?.len_utf8())
            }
            None => {
                let reference = special
                    .strip_prefix('$')
                    .and_then(|text| reference(text, found));
                let (group, rest) = reference.ok_or_else(illegal)?;
                (found.group(group).unwrap_or_default(), rest)
            }
        };
        write(piece)?;
    }
    write(rest)
}

/// The group that the text after a `$` names, and what follows. Digits count while they name a group.
fn reference<'a>(text: &'a str, found: &Match<'_, '_>) -> Option<(usize, &'a str)> {
    if let Some(named) = text.strip_prefix('{') {
        let (name, rest) = named.split_once('}').unwrap_or((named, ""));
        return Some((found.group_named(name)?, rest));
    }
    let groups = text.chars().scan(0, |group, digit| {
        *group = *group * 10 + digit.to_digit(10)? as usize;
        Some(*group).filter(|&group| group <= found.group_count())
    });
    let (last_digit, group) = groups.enumerate().last()?;
    Some((group, text.get(last_digit + 1..)?))
}

/// The lambda is given the groups of each match. If it gives NULL for one, the result is NULL.
pub(super) fn with_lambda(args: &Arguments) -> Result<ArrayRef> {
    let (mut subjects, texts) = (Subjects::new(args)?, args.texts(0)?);
    let (mut groups, mut owners, mut spans) = (
        ListBuilder::new(StringViewBuilder::new()),
        Vec::new(),
        Vec::new(),
    );
    let mut weight = 0;
    let (places, _) = args.map_rows(|row| {
        let ((text, pattern), first) = (subjects.at(row)?, owners.len());
        pattern.each_match(text, 0, true, |found| {
            let texts = (1..=found.group_count()).map(|group| found.group(group));
            weight += 1
                + found.group_count()
                + texts.clone().flatten().map(str::len).sum::<usize>() / BYTES_PER_VALUE;
            check_values(weight)?;
            groups.append_value(texts);
            owners.push(row);
            spans.push(found.start..found.end);
            Ok(Continue(()))
        })?;
        Ok(Some(first..owners.len()))
    })?;
    let groups: ArrayRef = Arc::new(groups.finish());
    let results = Closure::new(args, 2)?.apply(&[groups], &owners)?;
    let results = results
        .as_string_view_opt()
        .ok_or_else(|| wrong_layout(&results))?;
    args.map_optional_texts(&mut |row, out| {
        let (text, mut copied) = (texts.at(row), 0);
        for place in places[row].clone() {
            if results.is_null(place) {
                return Ok(None);
            }
            out.extend(text.get(copied..spans[place].start));
            out.push_str(results.value(place));
            check_size(out.len().saturating_sub(text.len()))?;
            copied = spans[place].end;
        }
        out.extend(text.get(copied..));
        Ok(Some(()))
    })
}
