//! From the name of a table or a view to its columns.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use tributary_spi::{Column, SqlType};

use super::scope::Environment;
use super::{Binder, Field, How, Mention, Origin, Output, Problem, Read, Traits};
use crate::text::Span;
use crate::tree::span_of;
use crate::units;
use crate::world::{KnownTable, Lookup, ViewQuery};

impl<'a> Binder<'a> {
    /// One that is missing is reported, as `instead` if that is given, and then has any columns.
    pub(super) fn existing_table(
        &mut self,
        parts: &[Ident],
        instead: Option<Problem>,
    ) -> Arc<KnownTable> {
        let (path, lookup) = self.world.find(self.place, parts);
        match lookup {
            Lookup::Found(table) => return table,
            Lookup::Unknowable => {}
            Lookup::Missing(absence) => {
                self.work += 1000;
                self.report(
                    span_of(parts),
                    instead.unwrap_or(Problem::MissingTable(path.to_string(), absence)),
                );
            }
        }
        Arc::new(KnownTable::open(path))
    }

    pub(super) fn relation_of(&mut self, table: Arc<KnownTable>, span: Span) -> Output {
        let (output, depth) = match self.world.view_query(&table) {
            Some(view) => self.view(&table, view, span),
            None => (self.scan(&table, span), 0),
        };
        self.view_depth = self.view_depth.max(depth);
        if self.muted == 0 {
            self.facts.mentions.push(Mention { table, span, depth });
        }
        output
    }

    pub(super) fn scan(&mut self, table: &Arc<KnownTable>, span: Span) -> Output {
        let (number, read) = (self.number_of(table), self.facts.reads.len());
        self.facts.reads.push(Read {
            table: number,
            span,
            tests: Vec::new(),
            limit: None,
        });
        let field = |column: &Column| {
            let name: Arc<str> = column.name.as_str().into();
            let traits = Traits {
                ty: Some(column.ty.clone()).filter(|ty| *ty != SqlType::Unknown),
                is_nullable: column.nullable,
                unit: self.unit_of(table, column),
                origins: [Origin {
                    table: number,
                    column: Arc::clone(&name),
                    how: How::Identity,
                }]
                .into(),
                bases: [(read, Arc::clone(&name))].into(),
                ..Traits::default()
            };
            Field {
                hidden: column.hidden,
                ..Field::new(Some(name), span, traits)
            }
        };
        Output {
            fields: table.columns.iter().map(field).collect(),
            open: table.is_open.then_some(Some(number)),
            plain_read: Some(read),
            ..Output::default()
        }
    }

    pub(super) fn unit_of(&self, table: &KnownTable, column: &Column) -> Option<Arc<str>> {
        let declared = self.policy.unit_of(&table.path, &column.name);
        declared.or_else(|| units::in_comment(column.comment.as_deref()?))
    }

    fn view(
        &mut self,
        table: &Arc<KnownTable>,
        view: &'a ViewQuery,
        span: Span,
    ) -> (Output, usize) {
        if !self.views.contains_key(&table.path) {
            self.views.insert(table.path.clone(), None);
            let outer = (self.place, self.dialect, self.view_depth);
            (self.place, self.dialect, self.view_depth) = (&view.place, view.dialect, 0);
            self.muted += 1;
            let template = self.template(|this| this.query(&view.query, Environment::default()));
            self.muted -= 1;
            self.views.insert(
                table.path.clone(),
                Some((Arc::new(template), self.view_depth + 1)),
            );
            (self.place, self.dialect, self.view_depth) = outer;
        }
        let Some((template, depth)) = self.views.get(&table.path).cloned().flatten() else {
            self.facts
                .problems
                .push((Span::empty(), Problem::Cycle(table.path.to_string())));
            return (Output::unknown(), 0);
        };
        let mut output = self.copy(&template, Some(span));
        if table.is_open {
            return (output, depth);
        }
        // Its columns are those that it was made with, less any that the user may not see.
        let all = table
            .live
            .as_ref()
            .map_or(&table.columns, |live| &live.table.columns);
        let mut given = std::mem::take(&mut output.fields)
            .into_iter()
            .filter(|_| output.open.is_none());
        let fields = all
            .iter()
            .map(|column| (column, given.next()))
            .filter(|(it, _)| table.column(&it.name).is_some());
        output.fields = fields
            .map(|(column, field)| {
                let mut traits = field.map(|it| it.traits).unwrap_or_default();
                traits.ty = Some(column.ty.clone())
                    .filter(|ty| *ty != SqlType::Unknown)
                    .or(traits.ty);
                traits.unit = self.unit_of(table, column).or(traits.unit);
                Field::new(Some(column.name.as_str().into()), span, traits)
            })
            .collect();
        (
            Output {
                open: None,
                ..output
            },
            depth,
        )
    }
}
