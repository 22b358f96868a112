//! Translates Trino's regular expressions, which are those of Joni with Java's syntax, into what both
//! `regex` and `fancy-regex` read. Flags, names and escapes are resolved here, so that nothing is left
//! which the crates could read in another sense.

use tributary_spi::{Error, Result};

use crate::semantics::expression::invalid_argument;
use crate::semantics::functions::text::limits::excerpt;
use crate::semantics::text::write_formatted;

const MAX_LENGTH: usize = 100_000;
const MAX_DEPTH: usize = 30;
const MAX_REPEAT: usize = 100_000;

#[derive(Default)]
pub(super) struct Translation {
    pub pattern: String,
    /// For each group from the first on.
    pub names: Vec<Option<String>>,
    pub needs_backtracking: bool,
    /// Whether it must be translated anew for a text that ends in a newline.
    pub minds_final_newline: bool,
    /// As in `(a*)*`. Engines agree on whether that matches, but not on what.
    pub loops_over_nothing: bool,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Flags {
    pub ignore_case: bool,
    multiline: bool,
    dot_all: bool,
    comments: bool,
}

/// How many characters a part of the pattern matches. `usize::MAX` is no limit.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Width {
    least: usize,
    most: usize,
}

impl Width {
    pub const NONE: Self = Self::exactly(0);
    pub const ONE: Self = Self::exactly(1);
    pub const ANY: Self = Self {
        least: 0,
        most: usize::MAX,
    };

    pub const fn exactly(count: usize) -> Self {
        Self {
            least: count,
            most: count,
        }
    }

    fn combine(self, other: Self, combine: fn(usize, usize) -> usize) -> Self {
        Self {
            least: combine(self.least, other.least),
            most: combine(self.most, other.most),
        }
    }
}

pub(super) struct Translator<'a> {
    source: &'a str,
    pub rest: &'a str,
    pub out: Translation,
    pub depth: usize,
    pub highest_reference: usize,
    final_newline: bool,
    looking_behind: bool,
}

/// `$` and `^` are simple, and need no backtracking, unless the text has a `final_newline`.
pub(super) fn translate(source: &str, final_newline: bool) -> Result<Translation> {
    let mut translator = Translator {
        source,
        rest: source,
        out: Translation::default(),
        depth: 0,
        highest_reference: 0,
        final_newline,
        looking_behind: false,
    };
    if source.len() > MAX_LENGTH {
        return Err(refusal(source, &format!("more than {MAX_LENGTH} bytes")));
    }
    translator.alternatives(Flags::default())?;
    if !translator.rest.is_empty() {
        return Err(translator.invalid("a ')' has no '('"));
    }
    if translator.highest_reference > translator.out.names.len() {
        return Err(translator.invalid("a back-reference has no group"));
    }
    Ok(translator.out)
}

pub(super) fn refusal(pattern: &str, what: &str) -> Error {
    Error::not_supported(format!(
        "Regular expressions with {what} are not supported: {}",
        excerpt(pattern)
    ))
}

impl<'a> Translator<'a> {
    pub fn invalid(&self, problem: &str) -> Error {
        invalid_argument(format!(
            "Invalid regular expression, {problem}: {}",
            excerpt(self.source)
        ))
    }

    pub fn refuse(&self, what: &str) -> Error {
        refusal(self.source, what)
    }

    pub fn take(&mut self, start: &str) -> bool {
        self.rest
            .strip_prefix(start)
            .map(|rest| self.rest = rest)
            .is_some()
    }

    pub fn take_character(&mut self) -> Result<char> {
        let mut characters = self.rest.chars();
        let character = characters
            .next()
            .ok_or_else(|| self.invalid("it ends too early"))?;
        self.rest = characters.as_str();
        Ok(character)
    }

    /// What comes before `end`, which is taken too.
    pub fn take_until(&mut self, end: char) -> Result<&'a str> {
        let (before, rest) = self
            .rest
            .split_once(end)
            .ok_or_else(|| self.invalid("it ends too early"))?;
        self.rest = rest;
        Ok(before)
    }

    pub fn emit(&mut self, text: &str) {
        self.out.pattern.push_str(text);
    }

    pub fn emit_character(&mut self, character: char) {
        if character.is_ascii_alphanumeric() {
            self.out.pattern.push(character);
        } else {
            write_formatted(
                &mut self.out.pattern,
                format_args!(r"\x{{{:X}}}", u32::from(character)),
            );
        }
    }

    fn enclose(&mut self, start: usize, opening: &str) {
        self.out.pattern.insert_str(start, opening);
        self.emit(")");
    }

    pub fn descend(&mut self) -> Result<()> {
        self.depth += 1;
        if self.depth > MAX_DEPTH {
            return Err(self.refuse(&format!("more than {MAX_DEPTH} levels")));
        }
        Ok(())
    }

    /// Reads up to a `)` or the end, and gives the width of each alternative.
    fn alternatives(&mut self, flags: Flags) -> Result<Vec<Width>> {
        self.descend()?;
        let (mut widths, mut width) = (Vec::new(), Width::NONE);
        loop {
            self.skip_comments(flags)?;
            if self.rest.is_empty() || self.rest.starts_with(')') {
                break;
            }
            if self.take("|") {
                self.emit("|");
                widths.push(std::mem::replace(&mut width, Width::NONE));
            } else {
                let start = self.out.pattern.len();
                let atom = self.atom(flags)?;
                width = width.combine(self.repetitions(start, atom, flags)?, usize::saturating_add);
            }
        }
        widths.push(width);
        self.depth -= 1;
        Ok(widths)
    }

    fn skip_comments(&mut self, flags: Flags) -> Result<()> {
        loop {
            if flags.comments {
                self.rest = self.rest.trim_ascii_start();
            }
            if self.take("(?#") {
                self.take_until(')')?;
            } else if flags.comments && self.take("#") {
                self.rest = self.rest.split_once('\n').map_or("", |(_, rest)| rest);
            } else {
                return Ok(());
            }
        }
    }

    fn atom(&mut self, flags: Flags) -> Result<Width> {
        if quantifier(self.rest).is_some() {
            return Err(self.invalid("there is nothing to repeat"));
        }
        match self.take_character()? {
            '(' => return self.group(flags),
            '\\' => return self.escape(flags),
            '^' if flags.multiline => return Ok(self.anchor("(?m:^)", r"(?:(?m:^)(?!\z))")),
            '^' => return Ok(self.assertion(r"\A")),
            '$' if flags.multiline => return Ok(self.assertion("(?m:$)")),
            '$' => return Ok(self.end_of_last_line()),
            '.' => self.emit(if flags.dot_all { "(?s:.)" } else { "." }),
            '[' => {
                let start = self.out.pattern.len();
                self.class()?;
                if flags.ignore_case {
                    self.enclose(start, "(?i:");
                }
            }
            character => return Ok(self.literal(character, flags)),
        }
        Ok(Width::ONE)
    }

    pub fn assertion(&mut self, pattern: &str) -> Width {
        self.emit(pattern);
        Width::NONE
    }

    fn anchor(&mut self, usually: &str, with_final_newline: &str) -> Width {
        self.out.minds_final_newline = true;
        self.out.needs_backtracking |= self.final_newline;
        self.assertion(if self.final_newline {
            with_final_newline
        } else {
            usually
        })
    }

    pub fn end_of_last_line(&mut self) -> Width {
        self.anchor(r"\z", r"(?=\n?\z)")
    }

    pub fn literal(&mut self, character: char, flags: Flags) -> Width {
        let start = self.out.pattern.len();
        let after_ss = self
            .rest
            .strip_prefix(['s', 'S'])
            .filter(|rest| matches!(character, 's' | 'S') && quantifier(rest).is_none());
        let width = if flags.ignore_case
            && !self.looking_behind
            && (character == 'ß' || after_ss.is_some())
        {
            // To Joni these are one letter in two cases.
            self.rest = after_ss.unwrap_or(self.rest);
            self.emit("ss|ß");
            Width { least: 1, most: 2 }
        } else {
            self.emit_character(character);
            Width::ONE
        };
        if flags.ignore_case {
            self.enclose(start, "(?i:");
        }
        width
    }

    /// Applies the quantifiers that follow the atom which was emitted from `start` on.
    fn repetitions(&mut self, start: usize, mut width: Width, flags: Flags) -> Result<Width> {
        let depth = self.depth;
        loop {
            self.skip_comments(flags)?;
            let Some((times, rest)) = quantifier(self.rest) else {
                self.depth = depth;
                return Ok(width);
            };
            self.rest = rest;
            self.descend()?;
            let Width { least, most } = times;
            if least > most || least > MAX_REPEAT || (most > MAX_REPEAT && most != usize::MAX) {
                return Err(self.invalid("a number of repetitions is out of range"));
            }
            self.out.loops_over_nothing |= width.least == 0 && most > least.max(1);
            self.enclose(start, "(?:");
            match most {
                usize::MAX => self.emit(&format!("{{{least},}}")),
                _ => self.emit(&format!("{{{least},{most}}}")),
            }
            if self.take("?") {
                self.emit("?");
            } else if self.take("+") {
                self.out.needs_backtracking = true;
                self.enclose(start, "(?>");
            }
            width = width.combine(times, usize::saturating_mul);
        }
    }

    fn group(&mut self, flags: Flags) -> Result<Width> {
        let special = ["(?=", "(?!", "(?<=", "(?<!", "(?>"]
            .into_iter()
            .find(|opening| self.take(opening.trim_start_matches('(')));
        if let Some(opening) = special {
            return self.backtracking_group(opening, flags);
        }
        let name = if self.take("?<") {
            Some(self.take_until('>')?)
        } else if self.take("?'") {
            Some(self.take_until('\'')?)
        } else if self.take("?") {
            return self.flagged_group(flags);
        } else {
            None
        };
        if let Some(name) = name {
            let is_word = name
                .chars()
                .all(|character| character.is_alphanumeric() || character == '_');
            if !is_word
                || !name.starts_with(|first: char| !first.is_ascii_digit())
                || self.out.group_named(name).is_some()
            {
                return Err(self.invalid("a group's name is malformed or used twice"));
            }
        }
        self.out.names.push(name.map(str::to_owned));
        Ok(span(&self.body("(", flags)?))
    }

    fn backtracking_group(&mut self, opening: &str, flags: Flags) -> Result<Width> {
        let (behind, outer) = (opening.contains('<'), self.looking_behind);
        self.out.needs_backtracking = true;
        self.looking_behind |= behind;
        let widths = self.body(opening, flags)?;
        self.looking_behind = outer;
        if behind && widths.iter().any(|width| width.least != width.most) {
            return Err(self.invalid("each alternative of a look-behind must have a fixed length"));
        }
        Ok(if opening == "(?>" {
            span(&widths)
        } else {
            Width::NONE
        })
    }

    fn flagged_group(&mut self, mut flags: Flags) -> Result<Width> {
        let mut on = true;
        if self.rest.starts_with(')') {
            return Err(self.invalid("a group has no flags"));
        }
        loop {
            match self.take_character()? {
                '-' => on = false,
                'i' => flags.ignore_case = on,
                'm' => flags.multiline = on,
                's' => flags.dot_all = on,
                'x' => flags.comments = on,
                ':' => return Ok(span(&self.body("(?:", flags)?)),
                // All the rest of the enclosing group becomes a group, so `a(?i)b|c` is `a(?i:b|c)`.
                ')' => {
                    self.emit("(?:");
                    let widths = self.alternatives(flags)?;
                    self.emit(")");
                    return Ok(span(&widths));
                }
                _ => return Err(self.invalid("a group has an unknown flag")),
            }
        }
    }

    fn body(&mut self, opening: &str, flags: Flags) -> Result<Vec<Width>> {
        self.emit(opening);
        let widths = self.alternatives(flags)?;
        if !self.take(")") {
            return Err(self.invalid("a '(' has no ')'"));
        }
        self.emit(")");
        Ok(widths)
    }
}

impl Translation {
    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.names
            .iter()
            .position(|known| known.as_deref() == Some(name))
            .map(|index| index + 1)
    }
}

/// The width of a choice among these.
fn span(widths: &[Width]) -> Width {
    Width {
        least: widths.iter().map(|width| width.least).min().unwrap_or(0),
        most: widths.iter().map(|width| width.most).max().unwrap_or(0),
    }
}

/// How often the quantifier at the start of the text repeats, and what follows it. A brace that
/// starts no well-formed one is a plain character.
pub(super) fn quantifier(text: &str) -> Option<(Width, &str)> {
    let mut characters = text.chars();
    let (least, most) = match characters.next()? {
        '*' => (0, usize::MAX),
        '+' => (1, usize::MAX),
        '?' => (0, 1),
        '{' => {
            let (least, rest) = leading_number(characters.as_str())?;
            let (most, rest) = match rest.strip_prefix(',') {
                Some(rest) => leading_number(rest).unwrap_or((usize::MAX, rest)),
                None => (least, rest),
            };
            return Some((Width { least, most }, rest.strip_prefix('}')?));
        }
        _ => return None,
    };
    Some((Width { least, most }, characters.as_str()))
}

/// A number that is too long to read is still too large for every use.
pub(super) fn leading_number(text: &str) -> Option<(usize, &str)> {
    let (digits, rest) = text.split_at(text.bytes().take_while(u8::is_ascii_digit).count());
    (!digits.is_empty()).then(|| (digits.parse::<u32>().unwrap_or(u32::MAX) as usize, rest))
}
