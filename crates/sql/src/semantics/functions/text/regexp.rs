//! Regular expressions: Java's syntax, run by the `regex` crate. What that would read in another
//! sense is translated or refused.

use arrow::array::ArrayRef;
use regex::Regex;
use tributary_spi::{Error, Result};

use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Varchar;
use crate::semantics::signature::returns::BOOLEAN;

pub(super) const FUNCTIONS: &[Function] = &[Function::kernel(
    &["regexp_like"],
    &[Varchar, Varchar],
    BOOLEAN,
    Kernel::new("$regexp_like", regexp_like),
)];

fn regexp_like(args: &Arguments) -> Result<ArrayRef> {
    let (texts, patterns) = (args.texts(0)?, args.texts(1)?);
    let mut last: Option<(&str, Regex)> = None;
    args.map_booleans(|row| {
        let pattern = patterns.at(row);
        if last.as_ref().is_none_or(|(source, _)| *source != pattern) {
            let regex = Regex::new(&translate(pattern)?)
                .map_err(|error| invalid_argument(error.to_string()))?;
            last = Some((pattern, regex));
        }
        Ok(last
            .as_ref()
            .map(|(_, regex)| regex.is_match(texts.at(row))))
    })
}

/// The result finds a match in the same texts, though not always the same match.
fn translate(pattern: &str) -> Result<String> {
    let refuse = |what| {
        Err(Error::not_supported(format!(
            "Regular expressions with {what} are not supported: {pattern}"
        )))
    };
    let mut translated = String::with_capacity(pattern.len());
    let (mut class_depth, mut multiline) = (0_usize, false);
    let mut characters = pattern.chars();
    while let Some(character) = characters.next() {
        let rest = characters.as_str();
        match character {
            '\\' => match characters.next() {
                // Trino's classes hold only ASCII.
                Some(class @ ('d' | 'D' | 's' | 'S' | 'w' | 'W')) => {
                    let name = match class.to_ascii_lowercase() {
                        'd' => "digit",
                        's' => "space",
                        _ => "word",
                    };
                    translated.extend([
                        "[[:",
                        if class.is_ascii_uppercase() { "^" } else { "" },
                        name,
                        ":]]",
                    ]);
                }
                // These are word boundaries to the crate.
                Some(plain @ ('<' | '>')) => translated.push(plain),
                Some(property @ ('p' | 'P' | 'x')) if rest[1..].starts_with('{') => {
                    translated.extend(['\\', property]);
                    translated.extend(
                        characters
                            .by_ref()
                            .take_while(|&next| next != '}')
                            .chain(['}']),
                    );
                }
                escaped => translated.extend(['\\'].into_iter().chain(escaped)),
            },
            '[' if class_depth > 0 && rest.starts_with(':') => return refuse("POSIX classes"),
            '-' | '~' if class_depth > 0 && rest.starts_with(character) => {
                return refuse("'--' or '~~' in a class");
            }
            '[' => {
                class_depth += 1;
                translated.push('[');
                // A bracket that comes first is a member, not the end.
                let leading = ["]", "^]"]
                    .into_iter()
                    .find(|start| rest.starts_with(start))
                    .map_or(0, str::len);
                translated.extend(characters.by_ref().take(leading));
            }
            _ if class_depth > 0 => {
                class_depth -= usize::from(character == ']');
                translated.push(character);
            }
            '*' | '+' | '?' | '}' if rest.starts_with('+') => {
                return refuse("possessive quantifiers");
            }
            '$' if multiline => translated.push('$'),
            // Java's `$` also matches before a newline that ends the text.
            '$' if rest.is_empty() || rest.starts_with(['|', ')']) => {
                translated.push_str(r"(?:\n?\z)")
            }
            '$' => return refuse("anything after '$'"),
            '(' if rest.starts_with('?') => {
                if ["?=", "?!", "?<=", "?<!", "?>"]
                    .iter()
                    .any(|start| rest.starts_with(start))
                {
                    return refuse("look-around or atomic groups");
                }
                multiline |= rest[1..]
                    .chars()
                    .take_while(char::is_ascii_alphabetic)
                    .any(|flag| flag == 'm');
                translated.push('(');
            }
            _ => translated.push(character),
        }
    }
    Ok(translated)
}
