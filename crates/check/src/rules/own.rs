//! The rules that a policy defines for itself.

use tributary_config::Pattern;

use super::{Hits, Subject};
use crate::bind::{Kind, Origin};
use crate::policy::OwnRule;
use crate::text::Span;

pub(crate) fn find_own(rule: &OwnRule, subject: &Subject<'_>, hits: &mut Hits) {
    if let Some(span) = place(rule, subject) {
        hits.add(span, &rule.message, &rule.fix);
    }
}

/// `None` unless every condition holds. The last, which is the most exact, gives the place.
fn place(rule: &OwnRule, subject: &Subject<'_>) -> Option<Span> {
    let (facts, mut span) = (subject.facts, subject.statement.span);
    if let Some(kind) = &rule.statement {
        let written = &subject.statement.kind;
        (kind.matches(written) || kind.matches(&written.to_lowercase())).then_some(())?;
    }
    if let Some(text) = &rule.text {
        text.is_match(&subject.text.text).then_some(())?;
    }
    if let Some(name) = &rule.writes {
        span = facts
            .target
            .as_ref()
            .filter(|(table, _)| name.matches(&table.path.to_string()))?
            .1;
    }
    if let Some(name) = &rule.reads {
        let named = facts.mentions.iter().map(|it| (&it.table, it.span));
        let mut read = named.chain(
            facts
                .reads
                .iter()
                .map(|it| (&facts.tables[it.table], it.span)),
        );
        span = read
            .find(|(table, _)| name.matches(&table.path.to_string()))?
            .1;
    }
    if let Some(name) = &rule.column {
        span = column_use(name, subject)?;
    }
    if let Some(name) = &rule.function {
        let is_it = |called: &datafusion::sql::sqlparser::ast::Function| {
            let parts = crate::world::parts_of(&called.name);
            parts
                .last()
                .is_some_and(|it| name.matches(&crate::tree::fold(it)))
        };
        let mut calls = facts
            .values()
            .filter(|it| matches!(it.kind, Kind::Call(_) | Kind::Choice(_)));
        span = calls.find(|it| matches!(it.syntax, Some(datafusion::sql::sqlparser::ast::Expr::Function(call)) if is_it(call)))?.span;
    }
    Some(span)
}

/// The pattern is for `table.column`, and finds it under any alias and through any view.
fn column_use(pattern: &Pattern, subject: &Subject<'_>) -> Option<Span> {
    let facts = subject.facts;
    let is_it = |origin: &Origin| {
        pattern.matches(&format!(
            "{}.{}",
            facts.tables[origin.table].path, origin.column
        ))
    };
    let stored = facts.stores.iter().map(|it| &it.value);
    let mut given = facts.outputs.iter().chain(stored);
    if let Some(field) = given.find(|it| it.traits.origins.iter().any(is_it)) {
        return Some(field.span);
    }
    let (origin, _) = facts.influences.iter().find(|(origin, _)| is_it(origin))?;
    let is_same = |it: &Origin| it.table == origin.table && it.column == origin.column;
    let mut columns = facts.values().filter(|it| it.column().is_some());
    Some(
        columns
            .find(|it| it.traits.origins.iter().any(is_same))
            .map_or(subject.statement.span, |it| it.span),
    )
}
