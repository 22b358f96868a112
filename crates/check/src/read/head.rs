//! What kind a statement is, by its first words.

use datafusion::sql::sqlparser::tokenizer::Token;
use itertools::Itertools;

use super::Dialect;
use super::tokens::{Tokens, group_length, is_any, is_word, outermost, starts_with};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Shape {
    Query,
    Insert,
    CreateTable,
    CreateView,
    Alter,
    Drop,
    DropSchema,
    Truncate,
    Update,
    Delete,
    Merge,
    UseSchema,
    UseCatalog,
    Other,
}

pub(super) struct Head {
    pub kind: String,
    pub shape: Shape,
    pub is_temporary: bool,
    /// How many tokens it takes.
    pub length: usize,
}

/// The words, with `CREATE`'s and `DROP`'s modifiers left out, and the kind that they are known by.
#[rustfmt::skip]
const HEADS: &[(&str, &str, Shape)] = &[
    ("insert overwrite table", "INSERT OVERWRITE", Shape::Insert),
    ("insert overwrite", "INSERT OVERWRITE", Shape::Insert),
    ("insert into table", "INSERT", Shape::Insert),
    ("insert into", "INSERT", Shape::Insert),
    ("create table", "CREATE TABLE", Shape::CreateTable),
    ("replace table", "CREATE TABLE", Shape::CreateTable),
    ("create view", "CREATE VIEW", Shape::CreateView),
    ("create materialized view", "CREATE MATERIALIZED VIEW", Shape::CreateView),
    ("alter table", "ALTER TABLE", Shape::Alter),
    ("alter view", "ALTER VIEW", Shape::Alter),
    ("drop table", "DROP TABLE", Shape::Drop),
    ("drop view", "DROP VIEW", Shape::Drop),
    ("drop materialized view", "DROP MATERIALIZED VIEW", Shape::Drop),
    ("drop schema", "DROP SCHEMA", Shape::DropSchema),
    ("drop database", "DROP SCHEMA", Shape::DropSchema),
    ("truncate table", "TRUNCATE", Shape::Truncate),
    ("delete from", "DELETE", Shape::Delete),
    ("merge into", "MERGE", Shape::Merge),
    ("update", "UPDATE", Shape::Update),
    ("use catalog", "USE", Shape::UseCatalog),
    ("use namespace", "USE", Shape::UseSchema),
    ("use database", "USE", Shape::UseSchema),
    ("use schema", "USE", Shape::UseSchema),
    ("use", "USE", Shape::UseSchema),
];

#[rustfmt::skip]
const MODIFIERS: &[&str] = &[
    "or", "replace", "temporary", "temp", "global", "external", "transactional", "managed", "system",
];

/// The first words of statements that are not looked into.
#[rustfmt::skip]
const OTHERS: &[&str] = &[
    "abort", "add", "alter", "analyze", "begin", "cache", "call", "clear", "comment", "commit", "compile",
    "create", "deallocate", "declare", "deny", "desc", "describe", "drop", "end", "execute",
    "export", "grant", "import", "list", "load", "lock", "msck", "optimize", "pause", "resume", "refresh", "reload",
    "remove", "repair", "reset", "revoke", "rollback", "set", "show", "start", "stop", "uncache",
    "unload", "unlock", "vacuum",
];

impl Head {
    pub fn of(tokens: &Tokens, dialect: Dialect) -> Self {
        let takes_modifiers = tokens
            .first()
            .is_some_and(|it| is_any(it, &["create", "drop"]));
        let following = tokens.iter().skip(1);
        let modifiers = following
            .take_while(|it| takes_modifiers && is_any(it, MODIFIERS))
            .count();
        let plain = tokens
            .iter()
            .take(1)
            .chain(tokens.iter().skip(1 + modifiers));
        let plain = Vec::from_iter(plain.take(5).cloned());
        let named = |kind: &str, shape, length| Self {
            kind: kind.to_owned(),
            shape,
            is_temporary: tokens
                .iter()
                .take(1 + modifiers)
                .any(|it| is_any(it, &["temporary", "temp"])),
            length,
        };
        let other = || {
            let mut words = plain
                .iter()
                .take(2)
                .take_while(|it| matches!(it.token, Token::Word(_)));
            let kind = words
                .join(" ")
                .to_uppercase()
                .replace(" DATABASE", " SCHEMA");
            named(&kind, Shape::Other, 0)
        };
        if is_engines_own(tokens, dialect) {
            return other();
        }
        if dialect == Dialect::Spark
            && let Some(length) = cached_query(tokens)
        {
            let head = named("CACHE TABLE", Shape::CreateView, length);
            return Self {
                is_temporary: true,
                ..head
            };
        }
        let is_head = |(phrase, ..): &&(&str, &str, Shape)| {
            // In Trino's `USE catalog.x`, that is a name.
            starts_with(&plain, phrase)
                && !(phrase.starts_with("use ") && dialect == Dialect::Trino)
        };
        match HEADS.iter().find(is_head) {
            Some((phrase, kind, shape)) => {
                let mut head = named(kind, *shape, phrase.split(' ').count() + modifiers);
                if *shape == Shape::Alter {
                    head.kind.extend(alteration(&tokens[head.length..]));
                }
                head
            }
            None if plain.first().is_some_and(|it| is_any(it, OTHERS)) => other(),
            None => named("SELECT", Shape::Query, 0),
        }
    }
}

/// Statements on cubes and indexes that begin as those on tables do. Both words can name a table.
fn is_engines_own(tokens: &Tokens, dialect: Dialect) -> bool {
    let updates_index =
        starts_with(tokens, "update index") && !tokens.iter().any(|it| is_word(it, "set"));
    let fills_cube = ["insert into cube", "insert overwrite cube"]
        .iter()
        .any(|it| starts_with(tokens, it));
    let uses_modules = dialect == Dialect::Flink && starts_with(tokens, "use modules");
    uses_modules || (dialect == Dialect::Trino && (updates_index || fills_cube))
}

fn cached_query(tokens: &Tokens) -> Option<usize> {
    let heads = [("cache table", 2), ("cache lazy table", 3)];
    let (_, length) = heads
        .into_iter()
        .find(|(phrase, _)| starts_with(tokens, phrase))?;
    tokens
        .iter()
        .any(|it| is_word(it, "select"))
        .then_some(length)
}

/// What a ban can name after `ALTER TABLE`.
fn alteration(tokens: &Tokens) -> Option<String> {
    let verbs = ["add", "drop", "rename", "change", "replace", "execute"];
    let verb = outermost(tokens).find(|at| {
        let is_name =
            *at == 0 || tokens[at - 1].token == Token::Period || is_word(&tokens[at - 1], "exists");
        is_any(&tokens[*at], &verbs) && !is_name
    })?;
    let nouns = ["partition", "column", "columns"];
    let noun = tokens[verb + 1..]
        .iter()
        .take(3)
        .find(|it| is_any(it, &nouns));
    let noun = noun.map(|it| format!(" {it}")).unwrap_or_default();
    Some(
        format!(" {}{noun}", tokens[verb])
            .to_uppercase()
            .replace("COLUMNS", "COLUMN"),
    )
}

/// The statement within an `EXPLAIN`, a `PREPARE` or a statement set, and whether it is not to run.
pub(super) fn without_prefix(mut tokens: &Tokens) -> (bool, &Tokens) {
    #[rustfmt::skip]
    const OPTIONS: &[&str] = &[
        "verbose", "extended", "formatted", "codegen", "cost", "cbo", "ast", "dependency", "plan", "for",
        "authorization", "vectorization", "logical", "estimated_cost", "changelog_mode", "json_execution_plan",
        "only", "summary", "operator", "expression", "detail",
    ];
    let mut is_explained = false;
    loop {
        let length = if starts_with(tokens, "explain analyze") {
            2
        } else if starts_with(tokens, "explain") {
            is_explained = true;
            let has_options = ["explain ( type", "explain ( format"]
                .iter()
                .any(|it| starts_with(tokens, it));
            1 + if has_options {
                group_length(&tokens[1..])
            } else {
                0
            }
        } else if starts_with(tokens, "prepare")
            && tokens.get(2).is_some_and(|it| is_word(it, "from"))
        {
            is_explained = true;
            3
        } else if starts_with(tokens, "statement set begin") {
            3
        } else if starts_with(tokens, "execute statement set begin") {
            4
        } else if starts_with(tokens, "execute insert")
            || tokens
                .first()
                .is_some_and(|it| is_explained && (is_any(it, OPTIONS) || it.token == Token::Comma))
        {
            1
        } else {
            return (is_explained, tokens);
        };
        tokens = &tokens[length..];
    }
}
