//! What the names in a query refer to.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Cte, Ident};
use itertools::Itertools;
use tributary_spi::{SqlType, nearest_name};

use super::{Binder, ColumnId, Field, How, Kind, Origin, Problem, Source, Template, Traits, Value};
use crate::Dialect;
use crate::text::UNDEFINED;
use crate::tree::{fold, span_of};

/// Columns that Hive, Spark and Flink give every table or grouping, and words that they take for values.
#[rustfmt::skip]
const PSEUDO_COLUMNS: &[&str] = &[
    "input__file__name", "block__offset__inside__file", "row__id", "grouping__id", "_metadata", "all", "default",
    "current_database", "session_user", "user", "window", "session_window", "pi",
];
const MOST_SUGGESTED_FROM: usize = 2000;

/// The relations of a `FROM` clause, and their columns.
#[derive(Clone, Default)]
pub(super) struct Relations {
    pub sources: Vec<Source>,
    fields: Vec<Field>,
    by_name: HashMap<Arc<str>, Vec<usize>>,
    /// Columns that `USING` has joined to another, and that now need their qualifier.
    pub shadowed: Vec<usize>,
    /// Those that they were joined to, which `*` gives first.
    pub shared: Vec<usize>,
}

impl Relations {
    pub fn add(&mut self, source: Source, fields: Vec<Field>) {
        for mut field in fields {
            field.relation = self.sources.len();
            if let Some(name) = &field.name {
                self.by_name
                    .entry(Arc::clone(name))
                    .or_default()
                    .push(self.fields.len());
            }
            self.fields.push(field);
        }
        self.sources.push(source);
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    pub fn set_origins(&mut self, field: usize, origins: Arc<[Origin]>) {
        self.fields[field].traits.origins = origins;
    }

    pub fn named(&self, name: &str) -> &[usize] {
        self.by_name.get(name).map_or(&[], Vec::as_slice)
    }

    /// Those that this qualifier, which may be empty, can mean.
    pub fn called(&self, qualifier: &[String]) -> impl Iterator<Item = (usize, &Source)> {
        let sources = self.sources.iter().enumerate();
        sources.filter(move |(_, it)| !it.is_hidden && it.qualifier.ends_with(qualifier))
    }

    fn find(&self, qualifier: &[String], name: &str) -> Vec<&Field> {
        let is_meant = |at: &&usize| {
            let source = &self.sources[self.fields[**at].relation];
            !source.is_hidden
                && source.qualifier.ends_with(qualifier)
                && !(qualifier.is_empty() && self.shadowed.contains(at))
        };
        self.named(name)
            .iter()
            .filter(is_meant)
            .map(|at| &self.fields[*at])
            .collect()
    }

    pub fn value<'a>(&self, field: &Field, level: usize) -> Value<'a> {
        let mut traits = field.traits.clone();
        traits.is_nullable |= self.sources[field.relation].is_optional;
        let id = ColumnId {
            level,
            relation: Some(field.relation),
            name: field.name.clone().unwrap_or_default(),
        };
        Value::new(Kind::Column(id), Vec::new(), field.span, traits)
    }
}

/// The queries of one `WITH`.
pub(super) struct NamedQueries<'s, 'a> {
    pub definitions: &'a [Cte],
    pub positions: HashMap<String, usize>,
    pub states: Vec<RefCell<Binding<'a>>>,
    pub is_recursive: bool,
    pub around: Environment<'s, 'a>,
}

pub(super) enum Binding<'a> {
    Waiting,
    /// With the columns of its first part, once they are known.
    InProgress(Option<super::Output>),
    /// With whether it has been used.
    Done(Arc<Template<'a>>, bool),
}

/// What a query can name beside its own tables.
#[derive(Clone, Copy, Default)]
pub(super) struct Environment<'s, 'a> {
    pub outer: Option<&'s Scope<'s, 'a>>,
    pub named: Option<&'s NamedQueries<'s, 'a>>,
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'s, 'a> {
    pub relations: &'s Relations,
    /// The select list's columns, where a name can mean one.
    pub aliases: &'s [Field],
    /// As in `ORDER BY`.
    pub prefers_aliases: bool,
    /// The parameters of the lambdas around the expression.
    pub parameters: &'s [String],
    pub environment: Environment<'s, 'a>,
}

impl<'s, 'a> Scope<'s, 'a> {
    pub fn new(relations: &'s Relations, environment: Environment<'s, 'a>) -> Self {
        Self {
            relations,
            aliases: &[],
            prefers_aliases: false,
            parameters: &[],
            environment,
        }
    }

    pub fn for_subquery(&'s self) -> Environment<'s, 'a> {
        Environment {
            outer: Some(self),
            ..self.environment
        }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'s, 'a>> {
        std::iter::successors(Some(self), |scope| scope.environment.outer)
    }
}

impl<'a> Binder<'a> {
    /// A column, and perhaps fields of the row that it holds.
    pub(super) fn column(&mut self, parts: &[Ident], scope: Scope<'_, 'a>) -> Value<'a> {
        let (names, span) = (Vec::from_iter(parts.iter().map(fold)), span_of(parts));
        let unknown = |is_constant| {
            Value::new(
                Kind::Other,
                Vec::new(),
                span,
                Traits {
                    is_constant,
                    ..Traits::default()
                },
            )
        };
        let Some(first) = names.first().filter(|it| !scope.parameters.contains(it)) else {
            return unknown(true);
        };
        self.work += scope.aliases.len() / 16 + scope.relations.sources.len() / 4;
        let alias = || {
            let field = scope
                .aliases
                .iter()
                .find(|it| it.name.as_deref() == Some(first))?;
            Some((
                Value::new(Kind::Other, Vec::new(), span, field.traits.clone()),
                1,
            ))
        };
        let found = alias().filter(|_| scope.prefers_aliases && names.len() == 1);
        let found = found
            .or_else(|| self.known_column(&names, span, scope))
            .or_else(alias);
        let is_mark = first.starts_with('$')
            || first.starts_with("expr$")
            || names.iter().any(|it| it.contains(UNDEFINED));
        let Some((mut value, used)) =
            found.or_else(|| open_column(&names, scope).filter(|_| !is_mark))
        else {
            if !is_mark
                && (self.dialect == Dialect::Trino || !PSEUDO_COLUMNS.contains(&first.as_str()))
            {
                let name = names.join(".");
                let nearest = nearest_column(&name, names.len(), scope);
                self.report(span, Problem::MissingColumn(name, nearest));
            }
            return unknown(is_mark);
        };
        value.span = span;
        parts[used..]
            .iter()
            .fold(value, |row, name| self.field_of(row, name))
    }

    /// Returns also how many of the names it takes.
    fn known_column(
        &mut self,
        names: &[String],
        span: crate::text::Span,
        scope: Scope<'_, 'a>,
    ) -> Option<(Value<'a>, usize)> {
        for (level, scope) in scope.levels().enumerate() {
            for length in (1..=names.len().min(5)).rev() {
                let (name, qualifier) = names[..length].split_last()?;
                self.work += scope.relations.named(name).len();
                let found = scope.relations.find(qualifier, name);
                if found.len() > 1 {
                    let owners = found
                        .iter()
                        .map(|it| scope.relations.sources[it.relation].label().to_owned());
                    self.report(
                        span,
                        Problem::AmbiguousColumn(
                            names[..length].join("."),
                            owners.take(10).collect(),
                        ),
                    );
                }
                if let Some(field) = found.first() {
                    return Some((scope.relations.value(field, level), length));
                }
            }
            // A relation of unknown columns may have it, and would hide one further out.
            let qualifier = &names[..names.len().min(2) - 1];
            if scope
                .relations
                .called(qualifier)
                .any(|(_, it)| it.open.is_some())
            {
                return None;
            }
        }
        None
    }

    pub(super) fn field_of(&mut self, row: Value<'a>, name: &Ident) -> Value<'a> {
        let mut ty = None;
        if let Some(SqlType::Row(fields)) = row.ty() {
            let wanted = fold(name);
            let names = Vec::from_iter(
                fields
                    .iter()
                    .map(|it| it.name.as_deref().unwrap_or_default().to_lowercase()),
            );
            match names.iter().position(|it| *it == wanted) {
                Some(at) => ty = Some(fields[at].ty.clone()),
                None => self.report(
                    name.span,
                    Problem::MissingColumn(wanted.clone(), nearest_name(&wanted, names)),
                ),
            }
        }
        let span = row.span.union(&name.span);
        self.derived(Kind::Other, vec![row], span, ty)
    }
}

/// A column of a relation whose columns are not known.
fn open_column<'a>(names: &[String], scope: Scope<'_, 'a>) -> Option<(Value<'a>, usize)> {
    let lengths = (1..=names.len().min(4)).rev();
    lengths
        .cartesian_product(scope.levels().enumerate().collect_vec())
        .find_map(|(length, (level, scope))| {
            let (name, qualifier) = names[..length].split_last()?;
            // `o.x` is no field of an unknown column `o`, where a relation has that name.
            if qualifier.is_empty()
                && names.len() > 1
                && scope.relations.called(&names[..1]).next().is_some()
            {
                return None;
            }
            let open = scope
                .relations
                .called(qualifier)
                .filter_map(|(at, it)| Some((at, it.open?)));
            let (relation, table) = match open.at_most_one() {
                Ok(only) => only.map(|(at, table)| (Some(at), table))?,
                Err(_) => (None, None),
            };
            let name: Arc<str> = name.as_str().into();
            let origin = |table| Origin {
                table,
                column: Arc::clone(&name),
                how: How::Identity,
            };
            let traits = Traits {
                origins: table.map(origin).into_iter().collect(),
                ..Traits::default()
            };
            let kind = Kind::Column(ColumnId {
                level,
                relation,
                name,
            });
            Some((
                Value::new(kind, Vec::new(), crate::text::Span::empty(), traits),
                length,
            ))
        })
}

fn nearest_column(name: &str, parts: usize, scope: Scope<'_, '_>) -> Option<String> {
    let of_level = |scope: &Scope<'_, '_>| {
        let fields = scope.relations.fields.iter().take(MOST_SUGGESTED_FROM);
        let spelled = fields.filter_map(|field| {
            let qualifier = &scope.relations.sources[field.relation].qualifier;
            let qualifier = qualifier[qualifier.len().checked_sub(parts - 1)?..]
                .iter()
                .map(String::as_str);
            Some(qualifier.chain([field.name.as_deref()?]).join("."))
        });
        spelled.collect_vec()
    };
    nearest_name(
        name,
        scope.levels().flat_map(of_level).take(MOST_SUGGESTED_FROM),
    )
}
