//! A compiled pattern, and its matches. It runs in linear time unless it needs backtracking.

use std::ops::ControlFlow;

use fancy_regex::RegexBuilder;
use regex::{CaptureLocations, Regex};
use tributary_spi::{Error, Result};

use super::dialect::{Translation, refusal, translate};
use crate::semantics::expression::invalid_argument;
use crate::semantics::functions::text::limits::excerpt;

/// For each search.
const MAX_BACKTRACKING_STEPS: usize = 10_000_000;

type Span = (usize, usize);

enum Engine {
    Linear(Regex, CaptureLocations),
    Backtracking(fancy_regex::Regex),
}

impl Engine {
    fn new(source: &str, translation: &Translation) -> Result<Self> {
        let engine = if translation.needs_backtracking {
            let mut builder = RegexBuilder::new(&translation.pattern);
            builder
                .backtrack_limit(MAX_BACKTRACKING_STEPS)
                .build()
                .ok()
                .map(Self::Backtracking)
        } else {
            Regex::new(&translation.pattern).ok().map(|regex| {
                let locations = regex.capture_locations();
                Self::Linear(regex, locations)
            })
        };
        engine.ok_or_else(|| {
            refusal(
                source,
                "an unknown property, a repeated assertion or too many repetitions",
            )
        })
    }

    /// Puts the first match from `start` on into `groups`: as many of its groups as fit there.
    fn search(
        &mut self,
        text: &str,
        start: usize,
        groups: &mut [Option<Span>],
    ) -> fancy_regex::Result<()> {
        match (self, groups) {
            (Self::Linear(regex, _), [whole]) => {
                *whole = regex
                    .find_at(text, start)
                    .map(|found| (found.start(), found.end()))
            }
            (Self::Backtracking(regex), [whole]) => {
                *whole = regex
                    .find_from_pos(text, start)?
                    .map(|found| (found.start(), found.end()))
            }
            (Self::Linear(regex, locations), groups) => {
                let found = regex.captures_read_at(locations, text, start).is_some();
                for (index, group) in groups.iter_mut().enumerate() {
                    *group = locations.get(index).filter(|_| found);
                }
            }
            (Self::Backtracking(regex), groups) => {
                let captures = regex.captures_from_pos(text, start)?;
                for (index, group) in groups.iter_mut().enumerate() {
                    let found = captures.as_ref().and_then(|captures| captures.get(index));
                    *group = found.map(|found| (found.start(), found.end()));
                }
            }
        }
        Ok(())
    }
}

pub(super) struct Pattern {
    source: String,
    translation: Translation,
    engine: Engine,
    /// Compiled when the first text comes that needs it.
    for_final_newline: Option<Engine>,
    groups: Vec<Option<Span>>,
}

pub(super) struct Match<'m, 't> {
    text: &'t str,
    groups: &'m [Option<Span>],
    translation: &'m Translation,
    pub start: usize,
    pub end: usize,
}

impl<'t> Match<'_, 't> {
    /// `None` if the group took no part in the match.
    pub fn group(&self, index: usize) -> Option<&'t str> {
        let (start, end) = (*self.groups.get(index)?)?;
        self.text.get(start..end)
    }

    pub fn group_count(&self) -> usize {
        self.translation.names.len()
    }

    pub fn group_named(&self, name: &str) -> Option<usize> {
        self.translation.group_named(name)
    }
}

impl Pattern {
    pub fn new(source: &str) -> Result<Self> {
        let translation = translate(source, false)?;
        Ok(Self {
            source: source.to_owned(),
            engine: Engine::new(source, &translation)?,
            translation,
            for_final_newline: None,
            groups: Vec::new(),
        })
    }

    pub fn group_index(&self, group: i64) -> Result<usize> {
        let count = self.translation.names.len();
        usize::try_from(group)
            .ok()
            .filter(|&group| group <= count)
            .ok_or_else(|| {
                invalid_argument(format!(
                    "Pattern has {count} groups. Cannot access group {group}"
                ))
            })
    }

    fn prepare_for(&mut self, text: &str) -> Result<bool> {
        let special = self.translation.minds_final_newline && text.ends_with('\n');
        if special && self.for_final_newline.is_none() {
            self.for_final_newline =
                Some(Engine::new(&self.source, &translate(&self.source, true)?)?);
        }
        Ok(special)
    }

    pub fn is_match(&mut self, text: &str) -> Result<bool> {
        let special = self.prepare_for(text)?;
        match self
            .for_final_newline
            .as_ref()
            .filter(|_| special)
            .unwrap_or(&self.engine)
        {
            Engine::Linear(regex, _) => Ok(regex.is_match(text)),
            Engine::Backtracking(regex) => {
                regex.is_match(text).map_err(|_| too_costly(&self.source))
            }
        }
    }

    /// Visits the matches from the byte `start` on. They know their groups only if `with_groups`.
    pub fn each_match<'t>(
        &mut self,
        text: &'t str,
        mut start: usize,
        with_groups: bool,
        mut visit: impl FnMut(Match<'_, 't>) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        if self.translation.loops_over_nothing {
            return Err(refusal(
                &self.source,
                "a repeated part that can match nothing, except in regexp_like,",
            ));
        }
        let special = self.prepare_for(text)?;
        let engine = self
            .for_final_newline
            .as_mut()
            .filter(|_| special)
            .unwrap_or(&mut self.engine);
        self.groups.resize(
            if with_groups {
                self.translation.names.len() + 1
            } else {
                1
            },
            None,
        );
        while start <= text.len() {
            engine
                .search(text, start, &mut self.groups)
                .map_err(|_| too_costly(&self.source))?;
            let Some(&Some((from, end))) = self.groups.first() else {
                break;
            };
            let found = Match {
                text,
                groups: &self.groups,
                translation: &self.translation,
                start: from,
                end,
            };
            if visit(found)?.is_break() {
                break;
            }
            // Unlike the crates, Trino finds an empty match right after one that is not empty.
            let next_length = || {
                text.get(end..)
                    .and_then(|rest| rest.chars().next())
                    .map_or(1, char::len_utf8)
            };
            start = if from == end {
                end + next_length()
            } else {
                end
            };
        }
        Ok(())
    }
}

fn too_costly(pattern: &str) -> Error {
    Error::not_supported(format!(
        "The regular expression backtracks too much: more than {MAX_BACKTRACKING_STEPS} steps, or too deep: {}",
        excerpt(pattern)
    ))
}
