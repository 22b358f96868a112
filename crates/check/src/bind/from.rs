//! The tables, subqueries and joins of a `FROM` clause.

use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::{
    FunctionArg, Ident, JoinConstraint, JoinOperator, TableAlias, TableFactor, TableWithJoins,
};
use itertools::Itertools;
use tributary_spi::{SqlType, nearest_name};

use super::scope::{Environment, Relations, Scope};
use super::{Binder, Block, Clause, Field, Kind, Output, Problem, Role, Source, Traits, functions};
use crate::text::Span;
use crate::tree::{fold, marks, span_of};
use crate::world::parts_of;

impl<'a> Binder<'a> {
    /// Returns the scan whose plain rows the first relation is, if it is one.
    pub(super) fn joined_tables(
        &mut self,
        tables: &'a TableWithJoins,
        relations: &mut Relations,
        block: &mut Block<'a>,
        environment: Environment<'_, 'a>,
    ) -> Option<usize> {
        let first = relations.sources.len();
        let plain_read = self.factor(&tables.relation, relations, block, environment);
        for join in &tables.joins {
            use JoinOperator::*;
            self.work += relations.sources.len() / 4;
            if self.is_exhausted() {
                break;
            }
            let middle = relations.sources.len();
            self.factor(&join.relation, relations, block, environment);
            let (left, right) = (first..middle, middle..relations.sources.len());
            // The sides that may be filled with NULL, and those that the condition narrows.
            let (constraint, optional, narrowed) = match &join.join_operator {
                Left(on) | LeftOuter(on) => (on, right.clone(), right.clone()),
                Right(on) | RightOuter(on) => (on, left.clone(), left.clone()),
                FullOuter(on) => (on, left.start..right.end, 0..0),
                Anti(on) | LeftAnti(on) => (on, 0..0, right.clone()),
                Join(on) | Inner(on) | CrossJoin(on) | Semi(on) | LeftSemi(on) => {
                    (on, 0..0, 0..right.end)
                }
                _ => continue,
            };
            match constraint {
                JoinConstraint::On(condition) => {
                    self.condition(
                        condition,
                        Clause::On,
                        Scope::new(relations, environment),
                        block,
                        Some(narrowed),
                    );
                }
                JoinConstraint::Using(names) => {
                    for name in names.iter().flat_map(parts_of) {
                        self.join_using(
                            &name,
                            [left.clone(), right.clone()],
                            &optional,
                            relations,
                            block,
                        );
                    }
                }
                JoinConstraint::Natural => {
                    let of_right = relations
                        .fields()
                        .iter()
                        .filter(|it| right.contains(&it.relation));
                    let is_shared = |name: &&Arc<str>| {
                        relations
                            .named(name)
                            .iter()
                            .any(|at| left.contains(&relations.fields()[*at].relation))
                    };
                    let span = relations.sources.last().map_or(Span::empty(), |it| it.span);
                    let names = of_right.filter_map(|it| it.name.as_ref()).filter(is_shared);
                    for name in names.map(|it| Ident::with_span(span, &**it)).collect_vec() {
                        self.join_using(
                            &name,
                            [left.clone(), right.clone()],
                            &optional,
                            relations,
                            block,
                        );
                    }
                }
                JoinConstraint::None => {}
            }
            relations.sources[optional]
                .iter_mut()
                .for_each(|it| it.is_optional = true);
            if matches!(
                join.join_operator,
                Semi(_) | LeftSemi(_) | Anti(_) | LeftAnti(_)
            ) {
                relations.sources[right]
                    .iter_mut()
                    .for_each(|it| it.is_hidden = true);
            }
        }
        plain_read
    }

    fn join_using(
        &mut self,
        name: &Ident,
        sides: [std::ops::Range<usize>; 2],
        optional: &std::ops::Range<usize>,
        relations: &mut Relations,
        block: &mut Block<'a>,
    ) {
        let wanted = fold(name);
        self.work += relations.named(&wanted).len() * (1 + relations.shadowed.len() / 16);
        let [left, right] = sides.clone().map(|side| {
            let mut named = relations.named(&wanted).iter().copied();
            named.find(|at| {
                side.contains(&relations.fields()[*at].relation) && !relations.shadowed.contains(at)
            })
        });
        let mut values = Vec::new();
        for (found, side) in [left, right].into_iter().zip(sides) {
            let open = side
                .clone()
                .find(|at| relations.sources[*at].open.is_some());
            let mut value = match (found, open) {
                (Some(at), _) => relations.value(&relations.fields()[at], 0),
                (None, Some(relation)) => relations.value(
                    &Field {
                        relation,
                        ..Field::new(Some(wanted.as_str().into()), name.span, Traits::default())
                    },
                    0,
                ),
                (None, None) => {
                    let fields = relations
                        .fields()
                        .iter()
                        .filter(|it| side.contains(&it.relation));
                    let nearest = nearest_name(&wanted, fields.filter_map(|it| it.name.clone()));
                    return self.report(name.span, Problem::MissingColumn(wanted, nearest));
                }
            };
            value.span = name.span;
            values.push(value);
        }
        if let Some((left, right)) = left.zip(right) {
            // Where the left side has no row, the value is the right's.
            let [own, other] = [left, right].map(|at| relations.fields()[at].clone());
            if optional.contains(&own.relation) {
                let mut origins = other.traits.origins.to_vec();
                if optional.contains(&other.relation) {
                    origins.extend_from_slice(&own.traits.origins);
                }
                relations.set_origins(left, self.distinct(origins));
            }
            relations.shadowed.push(right);
            relations
                .shared
                .extend((!relations.shared.contains(&left)).then_some(left));
        }
        let equal = self.derived(
            Kind::Compare(Operator::Eq),
            values,
            name.span,
            Some(SqlType::Boolean),
        );
        self.influence(&equal.traits, Role::Join);
        block.conditions.push((Clause::On, equal));
    }

    pub(super) fn factor(
        &mut self,
        factor: &'a TableFactor,
        relations: &mut Relations,
        block: &mut Block<'a>,
        environment: Environment<'_, 'a>,
    ) -> Option<usize> {
        let first_argument = block.others.len();
        let (first_read, left) = (self.facts.reads.len(), Scope::new(relations, environment));
        let (output, qualifier, span, alias) = match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_ordinality,
                ..
            } => {
                let parts = parts_of(name);
                let (output, qualifier) = match args {
                    Some(list) => (
                        self.table_function(&parts, &list.args, *with_ordinality, left, block),
                        Vec::new(),
                    ),
                    None => self.named_relation(&parts, environment),
                };
                (output, qualifier, span_of(&parts), alias)
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                ..
            } => {
                let mut output = self.query(
                    subquery,
                    if *lateral {
                        left.for_subquery()
                    } else {
                        environment
                    },
                );
                output.is_small |= *lateral;
                let span = output.fields.first().map_or(Span::empty(), |it| it.span);
                (
                    output,
                    Vec::new(),
                    alias.as_ref().map_or(span, |it| it.name.span),
                    alias,
                )
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias: None,
            } => {
                return self.joined_tables(table_with_joins, relations, block, environment);
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => {
                let (mut inner, mut own) = (Relations::default(), Block::default());
                self.joined_tables(table_with_joins, &mut inner, &mut own, environment);
                let shown = (0..inner.fields().len()).filter(|at| !inner.shadowed.contains(at));
                let output = Output {
                    fields: shown.map(|at| inner.fields()[at].clone()).collect(),
                    open: inner.sources.iter().find_map(|it| it.open).map(|_| None),
                    ..Output::default()
                };
                self.keep(Block {
                    relations: inner.sources,
                    ..own
                });
                (
                    output,
                    Vec::new(),
                    alias.as_ref().map_or(Span::empty(), |it| it.name.span),
                    alias,
                )
            }
            _ => (
                Output {
                    is_small: true,
                    ..Output::unknown()
                },
                Vec::new(),
                Span::empty(),
                &None,
            ),
        };
        let plain_read = output.plain_read;
        self.add_relation(
            output,
            (qualifier, span),
            alias.as_ref(),
            first_read,
            relations,
        );
        if let Some(source) = relations.sources.last_mut() {
            let arguments = block.others[first_argument..].iter();
            source.drawn_from = arguments
                .filter_map(Block::relations_in)
                .flatten()
                .collect();
        }
        plain_read
    }

    pub(super) fn add_relation(
        &mut self,
        mut output: Output,
        (mut qualifier, span): (Vec<String>, Span),
        alias: Option<&TableAlias>,
        first_read: usize,
        relations: &mut Relations,
    ) {
        if let Some(alias) = alias {
            qualifier = vec![fold(&alias.name)];
            output = self.renamed(output, alias);
        }
        let is_named = qualifier.last().is_some_and(|it| !it.starts_with('$'));
        self.work += output.fields.len() + relations.sources.len() / 4;
        if is_named && relations.sources.iter().any(|it| it.qualifier == qualifier) {
            let at = alias.map_or(span, |it| it.name.span);
            self.report(
                at,
                Problem::RepeatedRelation(qualifier.last().cloned().unwrap_or_default()),
            );
        }
        relations.add(
            self.source(qualifier, span, &output, first_read),
            output.fields,
        );
    }

    pub(super) fn source(
        &self,
        qualifier: Vec<String>,
        span: Span,
        output: &Output,
        first_read: usize,
    ) -> Source {
        Source {
            qualifier,
            span,
            is_small: output.is_small,
            is_optional: false,
            is_hidden: false,
            drawn_from: Default::default(),
            open: output.open,
            reads: first_read..self.facts.reads.len(),
        }
    }

    /// Returns also its qualifier.
    fn named_relation(
        &mut self,
        parts: &[Ident],
        environment: Environment<'_, 'a>,
    ) -> (Output, Vec<String>) {
        let mut cycle = None;
        if let [name] = parts
            && name.quote_style != Some('\'')
        {
            if name.value == marks::OPAQUE && name.quote_style.is_none() {
                return (
                    Output {
                        is_small: true,
                        ..Output::unknown()
                    },
                    Vec::new(),
                );
            }
            match self.named_query(name, environment) {
                Ok(output) => return (output, vec![fold(name)]),
                Err(problem) => cycle = problem,
            }
        }
        let table = self.existing_table(parts, cycle);
        let qualifier = table.qualifier();
        (self.relation_of(table, span_of(parts)), qualifier)
    }

    /// `UNNEST`, or a function of which nothing is known.
    fn table_function(
        &mut self,
        name: &[Ident],
        arguments: &'a [FunctionArg],
        has_ordinality: bool,
        left: Scope<'_, 'a>,
        block: &mut Block<'a>,
    ) -> Output {
        let unknown = Output {
            is_small: true,
            ..Output::unknown()
        };
        if !matches!(name, [only] if fold(only) == "unnest") {
            return unknown;
        }
        let (span, mut fields) = (span_of(name), Some(Vec::new()));
        let mut origins = Vec::new();
        for argument in arguments.iter().filter_map(functions::argument) {
            let value = self.value(argument, left);
            let traits = self.derived_traits(std::slice::from_ref(&value), None);
            let columns = functions::unnested(&value, self.dialect).map(|columns| {
                let field = |(name, ty): (Option<&str>, _)| {
                    Field::new(
                        name.map(Arc::from),
                        span,
                        Traits {
                            ty,
                            is_constant: false,
                            ..traits.clone()
                        },
                    )
                };
                columns.into_iter().map(field).collect_vec()
            });
            fields = fields
                .zip(columns)
                .map(|(fields, more)| [fields, more].concat());
            origins.extend_from_slice(&traits.origins);
            block.others.push(value);
        }
        let Some(mut fields) = fields else {
            return Output {
                stand_in: self.distinct(origins),
                ..unknown
            };
        };
        let number = Traits {
            ty: Some(SqlType::Bigint),
            ..Traits::default()
        };
        fields.extend(has_ordinality.then(|| Field::new(None, span, number)));
        Output {
            fields,
            open: None,
            ..unknown
        }
    }
}
