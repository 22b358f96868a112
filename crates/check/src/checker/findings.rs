//! Turns what the rules find in one statement into findings, at the levels that the policy gives them.

use std::ops::Range;

use super::{Checker, Environment, Purpose, Site};
use crate::bind::Facts;
use crate::rules::{self, Hit, Hits, Subject};
use crate::text::Expanded;
use crate::tree::Statement;
use crate::{Class, Finding, Level};

pub(super) struct Found {
    rule: String,
    class: Class,
    level: Level,
    hit: Hit,
}

impl Checker<'_> {
    pub(super) fn level(&self, rule: &str, class: Class, usual: Level) -> Level {
        let Environment {
            policy, session, ..
        } = self.environment;
        policy
            .level(&session.identity, rule, class)
            .unwrap_or(usual)
    }

    pub(super) fn judge(
        &self,
        statement: &Statement,
        facts: Facts<'_>,
        sizes: &[crate::Size],
        text: &Expanded,
        site: &Site<'_>,
    ) -> Vec<Found> {
        let Environment {
            purpose,
            policy,
            session,
            ..
        } = self.environment;
        let subject = Subject {
            statement,
            facts: &facts,
            sizes,
            text,
            policy,
            session,
            world: &self.world,
            dialect: self.dialect,
        };
        let (is_gate, mut found) = (purpose == Purpose::Gate, Vec::new());
        let mut run = |rule: &str, class, usual, find: &dyn Fn(&mut Hits)| {
            let mut hits = Hits::default();
            let level = self.level(rule, class, usual);
            if level != Level::Off {
                find(&mut hits);
            }
            found.extend(hits.into_iter().map(|hit| Found {
                level: if hit.is_doubtful {
                    self.level(rule, class, Level::Warn)
                } else {
                    level
                },
                rule: rule.to_owned(),
                class,
                hit,
            }));
        };
        for rule in rules::RULES
            .iter()
            .filter(|it| !site.is_ddl || it.name == rules::SYNTAX_ERROR)
        {
            let usual = match (is_gate, rule.class) {
                (false, _) if rule.would_fail => Level::Block,
                (true, Class::Style) => Level::Off,
                _ => Level::Warn,
            };
            // The engine has accepted the statement, so such a finding could only be wrong.
            if !(is_gate && rule.would_fail) {
                run(rule.name, rule.class, usual, &|hits| {
                    (rule.find)(&subject, hits)
                });
            }
        }
        for rule in policy.rules.iter().filter(|_| !site.is_ddl) {
            run(&rule.name, rule.class, rule.level, &|hits| {
                rules::find_own(rule, &subject, hits)
            });
        }
        found.extend(self.unchecked(&subject).filter(|_| is_gate));
        found
    }

    /// What cannot be checked must not get past a rule that blocks.
    fn unchecked(&self, subject: &Subject<'_>) -> Option<Found> {
        let hit = rules::SYNTAX.hits(subject).into_iter().next()?;
        let policy = self.environment.policy;
        let built_in = rules::RULES
            .iter()
            .filter(|it| !it.would_fail)
            .map(|it| (it.name, it.class, Level::Warn));
        let mut all = built_in.chain(
            policy
                .rules
                .iter()
                .map(|it| (it.name.as_str(), it.class, it.level)),
        );
        all.any(|(name, class, usual)| self.level(name, class, usual) == Level::Block)
            .then(|| Found {
                rule: rules::SYNTAX_ERROR.to_owned(),
                class: Class::Quality,
                level: Level::Block,
                hit: Hit {
                    message: format!(
                        "It cannot be checked, and some rules block: {}",
                        hit.message
                    ),
                    ..hit
                },
            })
    }

    pub(super) fn add(
        &mut self,
        Found {
            rule,
            class,
            level,
            hit,
        }: Found,
        text: &Expanded,
        site: &Site<'_>,
    ) {
        if level == Level::Warn && site.piece.suppressed.covers(&rule) {
            return *self.report.suppressed.entry(rule).or_default() += 1;
        }
        if hit.is_doubtful && !self.reported_missing.insert(hit.message.clone()) {
            return;
        }
        let Range { start, end } = hit
            .written
            .unwrap_or_else(|| text.in_original(text.range(hit.span)));
        let (file, piece) = (&site.source.sql, &site.piece.range);
        let offset =
            |within: usize| file.floor_char_boundary((piece.start + within).min(piece.end));
        let first = site.start.forward_to(offset(start), file);
        let last = first.forward_to(offset(end), file);
        self.report.blocked |= level == Level::Block;
        self.report.findings.push(Finding {
            rule,
            class,
            level,
            file: site.source.name.clone(),
            line: first.line,
            column: first.column,
            end_line: last.line,
            end_column: last.column,
            message: hit.message,
            fix: hit.fix,
        });
    }
}
