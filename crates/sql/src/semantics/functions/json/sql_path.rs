//! The SQL standard's path language, as far as members, subscripts and wildcards go.

use tributary_spi::{Error, ErrorCode, Result};

use super::tree::Node;

/// Repeated subscripts multiply what a path finds.
const MAX_ITEMS: usize = 1_000_000;

pub(super) struct Path {
    /// Whether a document of another shape is an error, rather than adapted or passed over.
    strict: bool,
    steps: Vec<Step>,
}

enum Step {
    Member(String),
    AnyMember,
    /// Ranges that hold both their ends.
    Elements(Vec<(Index, Index)>),
    AnyElement,
}

#[derive(Clone, Copy)]
enum Index {
    FromStart(i64),
    BeforeLast(i64),
}

/// The part of a path that is still to be read.
struct Parser<'a>(&'a str);

impl<'a> Parser<'a> {
    fn take(&mut self, symbol: &str) -> bool {
        self.0
            .trim_start()
            .strip_prefix(symbol)
            .map(|rest| self.0 = rest)
            .is_some()
    }

    fn word(&mut self) -> &'a str {
        let text = self.0.trim_start();
        let end =
            text.find(|character: char| !character.is_ascii_alphanumeric() && character != '_');
        let (word, rest) = text.split_at(end.unwrap_or(text.len()));
        self.0 = rest;
        word
    }

    fn steps(&mut self) -> Option<Vec<Step>> {
        self.take("$").then_some(())?;
        let mut steps = Vec::new();
        while !self.0.trim_start().is_empty() {
            steps.push(if self.take(".") {
                self.member()?
            } else {
                self.subscripts()?
            });
        }
        Some(steps)
    }

    fn member(&mut self) -> Option<Step> {
        if self.take("*") {
            return Some(Step::AnyMember);
        }
        if !self.take("\"") {
            let name = self.word();
            let is_name = name.starts_with(|first: char| !first.is_ascii_digit());
            return is_name.then(|| Step::Member(name.to_owned()));
        }
        let mut name = String::new();
        loop {
            let (piece, rest) = self.0.split_once('"')?;
            name.push_str(piece);
            self.0 = rest.strip_prefix('"').unwrap_or(rest);
            if !rest.starts_with('"') {
                return Some(Step::Member(name));
            }
            name.push('"');
        }
    }

    fn subscripts(&mut self) -> Option<Step> {
        self.take("[").then_some(())?;
        if self.take("*") {
            return self.take("]").then_some(Step::AnyElement);
        }
        let mut ranges = Vec::new();
        loop {
            let from = self.index()?;
            ranges.push((
                from,
                if self.take("to ") {
                    self.index()?
                } else {
                    from
                },
            ));
            if !self.take(",") {
                return self.take("]").then_some(Step::Elements(ranges));
            }
        }
    }

    fn index(&mut self) -> Option<Index> {
        let sign = if self.take("-") { -1 } else { 1 };
        let number = |word: &str| word.parse::<i32>().ok().map(i64::from);
        match (self.word(), sign) {
            ("last", 1) if self.take("-") => number(self.word()).map(Index::BeforeLast),
            ("last", 1) => Some(Index::BeforeLast(0)),
            (word, _) => number(word).map(|index| Index::FromStart(sign * index)),
        }
    }
}

impl Path {
    pub fn parse(text: &str) -> Result<Self> {
        let mut parser = Parser(text);
        let strict = match parser.word() {
            "strict" => true,
            "lax" => false,
            _ => {
                let message = format!("A JSON path must start with 'lax' or 'strict': '{text}'");
                return Err(Error::new(ErrorCode::SyntaxError, message));
            }
        };
        let steps = parser.steps().ok_or_else(|| {
            Error::not_supported(format!(
                "The JSON path '{text}' is not supported: after '$' it may only have members, subscripts and wildcards"
            ))
        })?;
        Ok(Self { strict, steps })
    }

    pub fn find<'t, 'a>(&self, root: &'t Node<'a>) -> Result<Vec<&'t Node<'a>>> {
        let mut items = vec![root];
        for step in &self.steps {
            for item in std::mem::take(&mut items) {
                match step {
                    Step::Member(name) => self.members(item, Some(name), &mut items)?,
                    Step::AnyMember => self.members(item, None, &mut items)?,
                    Step::Elements(ranges) => {
                        self.ranges(self.elements(item)?, ranges, &mut items)?
                    }
                    Step::AnyElement => items.extend(self.elements(item)?),
                }
                check_count(items.len())?;
            }
        }
        Ok(items)
    }

    fn mismatch(&self, problem: &str) -> Result<()> {
        if self.strict {
            let message = format!("path evaluation failed: {problem}");
            return Err(Error::new(ErrorCode::PathEvaluationError, message));
        }
        Ok(())
    }

    fn members<'t, 'a>(
        &self,
        item: &'t Node<'a>,
        name: Option<&str>,
        found: &mut Vec<&'t Node<'a>>,
    ) -> Result<()> {
        let objects = match item {
            Node::Array(elements) if !self.strict => elements.as_slice(),
            _ => std::slice::from_ref(item),
        };
        for object in objects {
            let Node::Object(members) = object else {
                self.mismatch("only an object has members")?;
                continue;
            };
            let count = found.len();
            let named = members
                .iter()
                .filter(|member| name.is_none_or(|name| member.key.equals(name)));
            found.extend(named.map(|member| &member.value));
            if name.is_some() && found.len() == count {
                self.mismatch("the object has no such member")?;
            }
        }
        Ok(())
    }

    fn elements<'t, 'a>(&self, item: &'t Node<'a>) -> Result<&'t [Node<'a>]> {
        match item {
            Node::Array(elements) => Ok(elements.as_slice()),
            _ => self
                .mismatch("only an array has elements")
                .map(|()| std::slice::from_ref(item)),
        }
    }

    fn ranges<'t, 'a>(
        &self,
        elements: &'t [Node<'a>],
        ranges: &[(Index, Index)],
        found: &mut Vec<&'t Node<'a>>,
    ) -> Result<()> {
        let last = elements.len() as i64 - 1;
        let place = |index: Index| match index {
            Index::FromStart(place) => place,
            Index::BeforeLast(distance) => last - distance,
        };
        for &(from, to) in ranges {
            let (from, to) = (place(from), place(to));
            if from < 0 || to > last || from > to {
                self.mismatch("the subscript is outside the array")?;
            }
            found.extend(
                (from.max(0)..=to.min(last)).filter_map(|place| elements.get(place as usize)),
            );
            check_count(found.len())?;
        }
        Ok(())
    }
}

fn check_count(items: usize) -> Result<()> {
    if items > MAX_ITEMS {
        return Err(Error::not_supported(format!(
            "A JSON path that finds more than {MAX_ITEMS} items is not supported"
        )));
    }
    Ok(())
}
