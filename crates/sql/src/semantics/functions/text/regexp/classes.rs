//! The escapes and character classes of Trino's regular expressions.

use tributary_spi::Result;

use super::dialect::{Flags, Translator, Width, leading_number, quantifier};

/// What an escape stands for, in a class or outside one.
enum Member {
    Character(char),
    Set(String),
}

/// What a `-` in a class means depends on what came before it.
#[derive(Clone, Copy, PartialEq)]
enum Before {
    Nothing,
    Member,
    Range,
}

/// The members of the POSIX classes, which unlike `\d`, `\s` and `\w` reach beyond ASCII.
fn posix_members(name: &str) -> Option<&'static str> {
    Some(match name {
        "alnum" => r"\p{Alphabetic}\p{Nd}",
        "alpha" => r"\p{Alphabetic}",
        "ascii" | "inbasiclatin" => r"\x{0}-\x{7F}",
        "blank" => r"\p{Zs}\t",
        "cntrl" => r"\p{Cc}",
        "digit" => r"\p{Nd}",
        "graph" => r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}",
        "lower" | "javalowercase" => r"\p{Lowercase}",
        "print" => r"\p{L}\p{M}\p{N}\p{P}\p{S}\p{Cf}\p{Co}\p{Zs}",
        "punct" => r"\p{P}",
        "space" => r"\p{White_Space}",
        "upper" | "javauppercase" => r"\p{Uppercase}",
        "word" => r"\p{Alphabetic}\p{M}\p{Nd}\p{Pc}",
        "xdigit" => "0-9A-Fa-f",
        _ => return None,
    })
}

fn set(members: &str, negated: bool) -> Member {
    Member::Set(format!("[{}{members}]", if negated { "^" } else { "" }))
}

impl Translator<'_> {
    /// What follows a backslash outside a class.
    pub fn escape(&mut self, flags: Flags) -> Result<Width> {
        let assertions = [r"\A", r"\z", r"\b", r"\B"];
        if let Some(assertion) = assertions
            .into_iter()
            .find(|escape| self.take(escape.trim_start_matches('\\')))
        {
            return Ok(self.assertion(assertion));
        }
        if self.take("Z") {
            return Ok(self.end_of_last_line());
        }
        if self.take("G") {
            return Err(self.refuse(r"\G"));
        }
        if self.take("Q") {
            return self.quotation(flags);
        }
        if let Some(group) = self.reference()? {
            self.highest_reference = self.highest_reference.max(group);
            self.out.needs_backtracking = true;
            self.emit(&format!(
                r"(?{}:\{group})",
                if flags.ignore_case { "i" } else { "" }
            ));
            return Ok(Width::ANY);
        }
        Ok(match self.escaped_member()? {
            Member::Character(character) => self.literal(character, flags),
            Member::Set(set) => {
                self.emit(&set);
                Width::ONE
            }
        })
    }

    /// What follows `\Q`.
    fn quotation(&mut self, flags: Flags) -> Result<Width> {
        let (quoted, rest) = self.rest.split_once(r"\E").unwrap_or((self.rest, ""));
        self.rest = rest;
        let count = quoted.chars().count();
        if count != 1 && quantifier(rest).is_some() {
            return Err(self.refuse(r"a quantifier after \E"));
        }
        self.emit(if flags.ignore_case { "(?i:" } else { "(?:" });
        quoted
            .chars()
            .for_each(|character| self.emit_character(character));
        self.emit(")");
        Ok(Width::exactly(count))
    }

    /// The group that a back-reference names. A number of several digits that names none is octal.
    fn reference(&mut self) -> Result<Option<usize>> {
        if self.take("k<") {
            let name = self.take_until('>')?;
            return self
                .out
                .group_named(name)
                .map(Some)
                .ok_or_else(|| self.invalid("a back-reference has no group"));
        }
        let groups = self.out.names.len().max(9);
        let reference = leading_number(self.rest)
            .filter(|&(group, _)| group <= groups && !self.rest.starts_with('0'));
        Ok(reference.map(|(group, rest)| {
            self.rest = rest;
            group
        }))
    }

    fn escaped_member(&mut self) -> Result<Member> {
        if self.rest.starts_with(|first: char| first.is_digit(8)) {
            return self.code(8, 3, 0x7F);
        }
        let letter = self.take_character()?;
        let negated = letter.is_ascii_uppercase();
        Ok(Member::Character(match letter {
            'd' | 'D' => return Ok(set("0-9", negated)),
            's' | 'S' => return Ok(set(r"\x{9}-\x{D}\x{20}", negated)),
            'w' | 'W' => return Ok(set("0-9A-Za-z_", negated)),
            'p' | 'P' => return self.property(negated),
            'u' => return self.code(16, 4, 0xFFFF),
            'x' if self.take("{") => {
                let member = self.code(16, 8, char::MAX.into())?;
                return if self.take("}") {
                    Ok(member)
                } else {
                    Err(self.invalid("a '{' has no '}'"))
                };
            }
            // From 0x80 on, Joni takes these for single bytes of UTF-8.
            'x' => return self.code(16, 2, 0x7F),
            'c' => match self.take_character()? {
                '?' => '\u{7F}',
                control @ ('@'..='[' | ']'..='z') => char::from(control as u8 & 0x1F),
                _ => return Err(self.refuse(r"\c before anything but a letter")),
            },
            'a' => '\u{7}',
            'b' => '\u{8}',
            't' => '\t',
            'n' => '\n',
            'v' => '\u{B}',
            'f' => '\u{C}',
            'r' => '\r',
            'e' => '\u{1B}',
            // Also `\h` and `\R`, which are classes to Java.
            other => other,
        }))
    }

    fn code(&mut self, radix: u32, most_digits: usize, highest: u32) -> Result<Member> {
        let length = self
            .rest
            .chars()
            .take(most_digits)
            .take_while(|digit| digit.is_digit(radix))
            .count();
        let (digits, rest) = self.rest.split_at(length);
        self.rest = rest;
        let character = u32::from_str_radix(digits, radix)
            .ok()
            .filter(|&code| code <= highest)
            .and_then(char::from_u32);
        character
            .map(Member::Character)
            .ok_or_else(|| self.refuse("the code of a byte or of a surrogate"))
    }

    fn property(&mut self, negated: bool) -> Result<Member> {
        let written = if self.take("{") {
            self.take_until('}')?.to_owned()
        } else {
            self.take_character()?.to_string()
        };
        let name = written.to_lowercase().replace([' ', '_', '-'], "");
        if let Some(members) = posix_members(&name) {
            return Ok(set(members, negated));
        }
        if name.is_empty()
            || name.starts_with("is")
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric())
        {
            return Err(self.invalid("a character property is unknown"));
        }
        Ok(set(&format!(r"\p{{{name}}}"), negated))
    }

    /// What follows a `[`.
    pub fn class(&mut self) -> Result<()> {
        self.descend()?;
        let opening = if self.take("^") { "[^" } else { "[" };
        self.emit(opening);
        let (mut before, mut last) = (Before::Nothing, '\0');
        let mut first = true;
        let ends_operand = |rest: &str| rest.starts_with(']') || rest.starts_with("&&");
        // A bracket that comes first is a member, not the end.
        while std::mem::take(&mut first) || !self.take("]") {
            let joins = before != Before::Nothing
                && self
                    .rest
                    .strip_prefix('-')
                    .is_some_and(|rest| !ends_operand(rest));
            if joins {
                self.take("-");
                (before, last) = self.after_dash(before, last)?;
            } else if self.take("&&") {
                self.emit("&&");
                before = Before::Nothing;
            } else if self.posix_class().is_none() && self.take("[") {
                self.class()?;
            } else {
                match self.member()? {
                    Member::Character(character) => {
                        self.emit_character(character);
                        last = character;
                    }
                    Member::Set(set) => self.emit(&set),
                }
                before = Before::Member;
            }
        }
        self.emit("]");
        self.depth -= 1;
        Ok(())
    }

    /// What follows a `-` between two members. `last` is the last single character before it, or 0.
    fn after_dash(&mut self, before: Before, last: char) -> Result<(Before, char)> {
        if self.rest.starts_with('[') {
            return Err(self.refuse("a '-' before a nested class"));
        }
        match (self.member()?, before) {
            // Joni drops a `-` that follows a range, as in `[a-z-_]`.
            (Member::Character(character), Before::Range) => {
                self.emit_character(character);
                Ok((Before::Member, character))
            }
            (Member::Set(_), Before::Range) => {
                Err(self.refuse("a '-' between a range and a class"))
            }
            // It makes a range from `last` even if a set stands between them, as in `[\w-.]`.
            (Member::Character(end), _) if last <= end => {
                self.emit_character(last);
                self.emit("-");
                self.emit_character(end);
                Ok((Before::Range, end))
            }
            _ => Err(self.invalid("a range in a class is empty")),
        }
    }

    /// The name in the `[:name:]` that comes next, if one does.
    fn posix_class(&self) -> Option<&str> {
        let rest = self.rest.strip_prefix("[:")?;
        let (name, rest) = rest.split_at(
            rest.bytes()
                .take_while(|&byte| byte.is_ascii_lowercase() || byte == b'^')
                .count(),
        );
        rest.starts_with(":]").then_some(name)
    }

    fn member(&mut self) -> Result<Member> {
        if let Some(name) = self.posix_class() {
            let members = posix_members(name.trim_start_matches('^'))
                .ok_or_else(|| self.invalid("a POSIX class is unknown"))?;
            let member = set(members, name.starts_with('^'));
            self.take_until(']')?;
            return Ok(member);
        }
        match self.take_character()? {
            '\\' => self.escaped_member(),
            character => Ok(Member::Character(character)),
        }
    }
}
