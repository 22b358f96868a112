//! Takes each condition to the scans that it narrows, as an engine's pushdown would.

use std::ops::Range;
use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::Expr;
use itertools::Itertools;

use super::scope::{Relations, Scope};
use super::{Binder, Block, Clause, Kind, Role, Test, Value};

/// Columns, each with what is asked of it.
type Tests<'v, 'a> = Vec<(&'v Value<'a>, Arc<Test<'a>>)>;

impl<'a> Binder<'a> {
    /// `narrowed` has the relations that it can take rows from, where not all.
    pub(super) fn condition(
        &mut self,
        syntax: &'a Expr,
        clause: Clause,
        scope: Scope<'_, 'a>,
        block: &mut Block<'a>,
        narrowed: Option<Range<usize>>,
    ) {
        let condition = self.value(syntax, scope);
        for term in condition.conjuncts() {
            let joins = Block::relations_in(term).is_some_and(|relations| relations.len() > 1);
            self.influence(&term.traits, if joins { Role::Join } else { Role::Filter });
        }
        for (column, test) in tests_of(&condition) {
            let relation = column.column().and_then(|it| it.relation);
            if narrowed
                .as_ref()
                .is_none_or(|sides| relation.is_some_and(|it| sides.contains(&it)))
            {
                self.narrow(column, &test);
            }
        }
        block.conditions.push((clause, condition));
    }

    /// Where `a = b`, what is asked of `a` holds for `b`, and a filter on `a`'s table narrows `b` as
    /// the query runs.
    pub(super) fn pass_filters_over_joins(&mut self, block: &Block<'a>, relations: &Relations) {
        let mut passed = Vec::new();
        for (clause, condition) in &block.conditions {
            for (_, [left, right]) in condition
                .conjuncts()
                .into_iter()
                .filter_map(Value::comparison)
                .filter(|it| it.0 == Operator::Eq)
            {
                let source = |value: &Value<'_>| {
                    relations
                        .sources
                        .get(value.column().filter(|it| it.level == 0)?.relation?)
                };
                let Some((of_left, of_right)) = source(left).zip(source(right)) else {
                    continue;
                };
                for (from, known, to, other) in [
                    (left, of_left, right, of_right),
                    (right, of_right, left, of_left),
                ] {
                    if *clause == Clause::On
                        && known.is_optional
                        && !(other.is_optional && other.reads.start > known.reads.start)
                    {
                        continue;
                    }
                    let reads = &self.facts.reads[known.reads.clone()];
                    self.work += reads.len();
                    if known.is_small || reads.iter().any(|it| !it.tests.is_empty()) {
                        passed.push((to, Arc::new(Test::Unknown)));
                    }
                    if let [(read, name)] = &*from.traits.bases {
                        let tests = &self.facts.reads[*read].tests;
                        self.work += tests.len();
                        passed.extend(
                            tests
                                .iter()
                                .filter(|it| it.0 == *name)
                                .map(|it| (to, Arc::clone(&it.1))),
                        );
                    }
                    if self.is_exhausted() {
                        return;
                    }
                }
            }
        }
        passed
            .into_iter()
            .for_each(|(column, test)| self.narrow(column, &test));
    }

    fn narrow(&mut self, column: &Value<'a>, test: &Arc<Test<'a>>) {
        self.work += column.traits.bases.len();
        for (read, name) in column
            .traits
            .bases
            .iter()
            .filter(|_| self.work <= super::MAX_WORK)
        {
            self.facts.reads[*read]
                .tests
                .push((Arc::clone(name), Arc::clone(test)));
        }
    }
}

fn own_column<'v, 'a>(value: &'v Value<'a>) -> Option<&'v Value<'a>> {
    value.column().filter(|it| it.level == 0).map(|_| value)
}

fn tests_of<'v, 'a>(condition: &'v Value<'a>) -> Tests<'v, 'a> {
    match condition.kind {
        Kind::And => condition.args.iter().flat_map(tests_of).collect(),
        // Only a column that every alternative narrows is narrowed.
        Kind::Or => {
            let name = |it: &Value<'a>| it.column().map(|id| (id.relation, Arc::clone(&id.name)));
            let alternatives = condition.args.iter().map(|it| {
                tests_of(it)
                    .into_iter()
                    .into_group_map_by(|(column, _)| name(column))
            });
            let alternatives = alternatives.collect_vec();
            let shared = alternatives
                .first()
                .into_iter()
                .flatten()
                .filter_map(|(key, tests)| {
                    let of_each = alternatives.iter().map(|it| {
                        Some(Arc::new(Test::All(
                            it.get(key)?.iter().map(|it| Arc::clone(&it.1)).collect(),
                        )))
                    });
                    Some((
                        tests.first()?.0,
                        Arc::new(Test::Any(of_each.collect::<Option<_>>()?)),
                    ))
                });
            shared.collect()
        }
        _ => Vec::from_iter(test_of(condition).map(|(column, test)| (column, Arc::new(test)))),
    }
}

fn test_of<'v, 'a>(term: &'v Value<'a>) -> Option<(&'v Value<'a>, Test<'a>)> {
    let column = term.parts().find_map(own_column)?;
    if term
        .columns()
        .any(|other| other.level == 0 && Some(other) != column.column())
    {
        return None;
    }
    let compare = |operator, other: &Value<'a>| match other.syntax {
        Some(constant) if other.traits.is_constant => Test::Compare(operator, constant),
        _ => Test::Unknown,
    };
    let is_first = term.args.first().and_then(own_column).is_some();
    let test = match (&term.kind, term.args.as_slice()) {
        (Kind::Compare(Operator::NotEq | Operator::IsDistinctFrom), _) | (Kind::Not, _) => {
            return None;
        }
        (Kind::Compare(operator), [_, other]) if is_first => compare(*operator, other),
        (Kind::Compare(operator), [other, right]) if own_column(right).is_some() => {
            compare(operator.swap()?, other)
        }
        (Kind::Between, [_, low, high]) if is_first => Test::All(vec![
            compare(Operator::GtEq, low).into(),
            compare(Operator::LtEq, high).into(),
        ]),
        (Kind::InList, [_, list @ ..]) if is_first => Test::Any(
            list.iter()
                .map(|it| compare(Operator::Eq, it).into())
                .collect(),
        ),
        (Kind::IsNull, _) if is_first => Test::IsNull,
        _ => Test::Unknown,
    };
    Some((column, test))
}
