//! Takes the statements of a request through reading, binding and the rules, in order.

mod findings;

use std::collections::{BTreeMap, HashSet};

use serde::{Deserialize, Serialize};
use tributary_spi::{Error, ErrorCode, Result, Session};

use crate::bind::{Effect, Facts, Problem, Setting, bind};
use crate::read::read;
use crate::rules;
use crate::script::{Piece, next_piece};
use crate::text::{Cursor, Expanded, Span, plain_variable, span_at};
use crate::tree::{Body, Statement};
use crate::world::{Place, World};
use crate::{Class, Dialect, Level, Metadata, Policy, Report, StatementReport, cost, lineage};

pub const MAX_REQUEST_BYTES: usize = 32 << 20;
const MAX_STATEMENTS: usize = 50_000;
/// Of the text that variables add to a request.
const MAX_EXPANSION_BYTES: usize = MAX_REQUEST_BYTES;
/// Each reads the rest of its file again.
const MOST_RECOVERIES: usize = 20;
/// The first words of commands whose arguments are not SQL.
const SHELL_COMMANDS: &[&str] = &[
    "set", "reset", "add", "list", "dfs", "source", "quit", "exit",
];

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Request {
    pub dialect: Dialect,
    /// Each knows the tables that those before it have made.
    pub files: Vec<Source>,
    /// Scripts that define the tables. Only their syntax errors are reported.
    pub ddl: Vec<Source>,
    pub variables: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Source {
    pub name: String,
    pub sql: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Purpose {
    /// Someone has asked for a check.
    Report,
    /// One statement that the engine has analysed is about to run. Only findings are given, and
    /// by default none blocks.
    Gate,
}

#[derive(Clone, Copy)]
pub struct Environment<'a> {
    pub purpose: Purpose,
    pub policy: &'a Policy,
    pub session: &'a Session,
    pub metadata: &'a dyn Metadata,
    /// Whether a table that the catalogs lack does not exist.
    pub has_all_catalogs: bool,
}

/// Fails only for a request that is too large.
pub async fn check(request: &Request, environment: Environment<'_>) -> Result<Report> {
    let mut checker = Checker {
        environment,
        dialect: request.dialect,
        world: World::default(),
        report: Report::default(),
        reported_missing: HashSet::new(),
        statements: 0,
        expansion: 0,
    };
    let count = |source: &Source| {
        let piece_at = |from| next_piece(&source.sql, from, request.dialect);
        std::iter::successors(piece_at(0), |last| piece_at(last.next)).count()
    };
    if request
        .ddl
        .iter()
        .chain(&request.files)
        .map(count)
        .sum::<usize>()
        > MAX_STATEMENTS
    {
        return Err(too_large());
    }
    checker.world.is_complete = environment.has_all_catalogs;
    for source in &request.ddl {
        checker.file(source, request, true).await?;
        checker.world.is_complete = true;
    }
    for source in &request.files {
        let first = checker.report.statements.len();
        checker.file(source, request, false).await?;
        // A file of nothing but definitions is as good as one that is named as such.
        let kinds = || {
            checker.report.statements[first..]
                .iter()
                .map(|it| it.kind.as_str())
        };
        checker.world.is_complete |= kinds().any(|it| it == "CREATE TABLE")
            && checker.report.statements[first..]
                .iter()
                .all(|it| it.lineage.is_none() || it.kind == "CREATE VIEW");
    }
    Ok(checker.report)
}

fn too_large() -> Error {
    let message = format!(
        "A check takes at most {MAX_STATEMENTS} statements, to which variables add at most {} MB",
        MAX_EXPANSION_BYTES >> 20
    );
    Error::new(ErrorCode::QueryTextTooLarge, message)
}

struct Checker<'a> {
    environment: Environment<'a>,
    dialect: Dialect,
    world: World,
    report: Report,
    /// A table of which there is no metadata is mentioned once.
    reported_missing: HashSet<String>,
    statements: usize,
    expansion: usize,
}

/// A statement in its file.
struct Site<'s> {
    source: &'s Source,
    piece: Piece,
    start: Cursor,
    is_ddl: bool,
}

impl Checker<'_> {
    async fn file(&mut self, source: &Source, request: &Request, is_ddl: bool) -> Result<()> {
        let Session {
            catalog, schema, ..
        } = self.environment.session.clone();
        self.world.place = Place { catalog, schema };
        self.world.variables.clone_from(&request.variables);
        let (file, is_gate) = (
            source.sql.as_str(),
            self.environment.purpose == Purpose::Gate,
        );
        let (mut from, mut start, mut recoveries) = (0, Cursor::START, 0);
        while let Some(mut piece) = next_piece(file, from, self.dialect) {
            if is_gate {
                (piece.range, piece.next, piece.early_end) = (0..file.len(), file.len(), None);
            }
            self.statements += 1;
            if self.statements > MAX_STATEMENTS || self.expansion > MAX_EXPANSION_BYTES {
                return Err(too_large());
            }
            let mut outcome = self.read(&file[piece.range.clone()]);
            if let (Some(end), (_, Err(_)), ..MOST_RECOVERIES) =
                (piece.early_end, &outcome, recoveries)
            {
                (piece.range.end, piece.next, recoveries) = (end, end + 1, recoveries + 1);
                outcome = self.read(&file[piece.range.clone()]);
            }
            (from, start) = (piece.next, start.forward_to(piece.range.start, file));
            let (site, (text, statements)) = (
                Site {
                    source,
                    piece,
                    start,
                    is_ddl,
                },
                outcome,
            );
            let first = self.report.findings.len();
            match statements {
                Ok(statements) => {
                    for statement in &statements {
                        self.statement(statement, &text, &site).await;
                    }
                }
                Err(error) => self.unreadable(error, &text, &site),
            }
            // The inserts that share a `FROM` find the same in it.
            let mut findings = self.report.findings.split_off(first);
            findings.sort_by(|one, other| {
                (one.line, one.column, &one.rule).cmp(&(other.line, other.column, &other.rule))
            });
            findings.dedup_by(|one, other| {
                (one.line, one.column, &one.message) == (other.line, other.column, &other.message)
            });
            self.report.findings.extend(findings);
        }
        Ok(())
    }

    fn read(&mut self, written: &str) -> (Expanded, Result<Vec<Statement>>) {
        let variables =
            (self.environment.purpose == Purpose::Report).then_some(&self.world.variables);
        let text = match Expanded::new(written, variables) {
            Ok(text) => text,
            Err(error) => {
                self.expansion += MAX_EXPANSION_BYTES / 8;
                return (Expanded::default(), Err(error));
            }
        };
        self.expansion += text.text.len().saturating_sub(written.len());
        let statements = match self.shell_command(&text.text) {
            Some(kind) => Ok(vec![Statement {
                kind,
                span: Span::empty(),
                is_explained: false,
                body: Body::Other,
            }]),
            None => read(&text.text, self.dialect),
        };
        (text, statements)
    }

    /// `SET name=value` and its like, whose value may be any text.
    fn shell_command(&mut self, text: &str) -> Option<String> {
        let (word, rest) = text.split_once(char::is_whitespace).unwrap_or((text, ""));
        let word = word.to_lowercase();
        if self.dialect == Dialect::Trino
            || !(word.starts_with('!') || SHELL_COMMANDS.contains(&word.as_str()))
        {
            return None;
        }
        if let Some((name, value)) = rest.split_once('=').filter(|_| word == "set") {
            let (name, value) = match self.dialect {
                Dialect::Flink => (
                    name.trim().trim_matches('\''),
                    value.trim().trim_matches('\''),
                ),
                _ => (name.trim(), value.trim()),
            };
            self.world
                .variables
                .insert(plain_variable(name).to_owned(), value.to_owned());
        }
        Some(word.to_uppercase())
    }

    fn unreadable(&mut self, error: Error, text: &Expanded, site: &Site<'_>) {
        let statement = Statement {
            kind: String::new(),
            span: Span::empty(),
            is_explained: true,
            body: Body::Other,
        };
        let problems = vec![(span_at(error.location), Problem::Syntax(error.message))];
        self.judge(
            &statement,
            Facts {
                problems,
                ..Facts::default()
            },
            &[],
            text,
            site,
        )
        .into_iter()
        .for_each(|it| self.add(it, text, site));
    }

    async fn statement(&mut self, statement: &Statement, text: &Expanded, site: &Site<'_>) {
        let Environment {
            purpose,
            policy,
            session,
            metadata,
            ..
        } = self.environment;
        self.world.load(&statement.body, metadata).await;
        let setting = Setting {
            world: &self.world,
            policy,
            session,
            dialect: self.dialect,
        };
        let (facts, effects) = bind(statement, &setting);
        let has_limit = policy.max_scan_bytes.is_some() || policy.max_scan_rows.is_some();
        let is_limited = has_limit
            && self.level(rules::SCAN_LIMIT, Class::Performance, Level::Warn) != Level::Off;
        let scans = !site.is_ddl && !matches!(statement.body, Body::CreateView(_));
        let sizes = match scans && (purpose == Purpose::Report || is_limited) {
            true => cost::sizes(&facts, metadata).await,
            false => Vec::new(),
        };
        let traced = (purpose == Purpose::Report)
            .then(|| lineage::trace(statement, &facts, &self.world))
            .flatten();
        let cost = cost::cost(&facts, &sizes, policy);
        for found in self.judge(statement, facts, &sizes, text, site) {
            self.add(found, text, site);
        }
        if !statement.is_explained {
            traced
                .iter()
                .for_each(|it| lineage::remember(it, statement, &mut self.world));
            effects.into_iter().for_each(|effect| self.apply(effect));
        }
        if !site.is_ddl {
            self.report.statements.push(StatementReport {
                file: site.source.name.clone(),
                line: site.start.line,
                kind: statement.kind.clone(),
                cost,
                lineage: traced,
            });
        }
    }

    fn apply(&mut self, effect: Effect) {
        match effect {
            Effect::Define(table, is_temporary) => self.world.define(*table, is_temporary),
            Effect::Remove(path) => self.world.remove(path),
            Effect::RemoveSchema(catalog, schema) => self.world.remove_schema(&catalog, &schema),
            Effect::MoveRoots(from, to) => {
                let roots = self.world.roots.remove(&from.to_string());
                self.world
                    .roots
                    .insert(to.to_string(), roots.unwrap_or_default());
            }
            Effect::MoveColumnRoots(table, from, to) => {
                let roots = self.world.roots.entry(table.to_string()).or_default();
                let moved = roots.remove(&from);
                roots.extend(to.zip(moved));
            }
            Effect::Use(place) => self.world.place = place,
        }
    }
}
