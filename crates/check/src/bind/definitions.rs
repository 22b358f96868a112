//! The tables and views that `CREATE` and `ALTER` leave for later statements.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, Query};
use itertools::Itertools;
use tributary_spi::{Column, SqlType};

use super::scope::{Environment, Relations, Scope};
use super::{Binder, Block, Effect, Store};
use crate::text::Span;
use crate::tree::{Change, CreateTable, CreateView, fold, span_of};
use crate::world::{KnownTable, Lookup, Place, ViewQuery};

impl<'a> Binder<'a> {
    /// Adds the query's columns, each as stored from there.
    fn define_from(
        &mut self,
        table: &mut KnownTable,
        query: &'a Query,
        aliases: &[Ident],
        at: Span,
    ) {
        let mut output = self.outermost(query);
        self.rename(&mut output, aliases, at);
        self.refuse_repeats(
            output
                .fields
                .iter()
                .filter_map(|it| Some((it.name.as_deref()?.to_owned(), it.span)))
                .collect_vec()
                .into_iter(),
        );
        table.is_open = output.open.is_some();
        for (position, field) in output.fields.into_iter().enumerate() {
            let name = field
                .name
                .as_deref()
                .map_or_else(|| format!("_c{position}"), str::to_owned);
            let ty = match &field.traits.ty {
                // A literal's length is not the column's.
                Some(SqlType::Varchar(_))
                    if self.dialect != crate::Dialect::Trino
                        && !field.traits.is_stored_column() =>
                {
                    SqlType::VARCHAR
                }
                ty => ty.clone().unwrap_or(SqlType::Unknown),
            };
            let column = Column {
                comment: field
                    .traits
                    .unit
                    .as_ref()
                    .map(|unit| format!("@unit({unit})")),
                ..Column::new(name, ty)
            };
            table.columns.push(column.clone());
            self.facts.stores.push(Store {
                column: Column {
                    ty: SqlType::Unknown,
                    ..column
                },
                unit: None,
                value: field,
                is_by_position: false,
            });
        }
    }

    pub(super) fn create_table(&mut self, written: &'a CreateTable) -> Vec<Effect> {
        let span = span_of(&written.name);
        let mut table = KnownTable {
            is_open: written.columns.is_empty() && written.like.is_empty(),
            partition_keys: written.partition_keys.clone(),
            size: written.size,
            ..KnownTable::open(self.place.path(&written.name))
        };
        for name in &written.like {
            let model = self.existing_table(name, None);
            self.work += model.columns.len();
            table.columns.extend(
                model
                    .columns
                    .iter()
                    .filter(|it| !it.hidden && self.work <= super::MAX_WORK)
                    .cloned(),
            );
            table
                .partition_keys
                .extend(model.partition_keys.iter().cloned());
            table.is_open |= model.is_open;
        }
        if let Some(query) = &written.query {
            self.define_from(&mut table, query, &written.aliases, span);
        }
        self.refuse_repeats(
            written
                .columns
                .iter()
                .map(|it| (it.column.name.clone(), it.span)),
        );
        let own = written
            .columns
            .iter()
            .map(|it| &it.column.name)
            .collect::<std::collections::HashSet<_>>();
        table.columns.retain(|it| !own.contains(&it.name));
        table
            .columns
            .extend(written.columns.iter().map(|it| it.column.clone()));
        table.virtual_columns.extend(
            written
                .columns
                .iter()
                .filter(|it| it.is_virtual)
                .map(|it| it.column.name.clone()),
        );
        self.computed_columns(written, &mut table);
        self.facts.target = Some((Arc::new(table.clone()), span));
        match self.world.find(self.place, &written.name) {
            (_, Lookup::Found(_)) if written.if_not_exists => Vec::new(),
            _ => vec![Effect::Define(Box::new(table), written.is_temporary)],
        }
    }

    /// Flink's expressions over a table's own columns.
    fn computed_columns(&mut self, written: &'a CreateTable, table: &mut KnownTable) {
        let computed = written
            .columns
            .iter()
            .filter_map(|it| Some((&it.column.name, it.computed.as_ref()?)));
        if written.watermarks.is_empty() && computed.clone().next().is_none() {
            return;
        }
        let (mut relations, mut block) = (Relations::default(), Block::default());
        let template =
            self.template(|this| this.scan(&Arc::new(table.clone()), span_of(&written.name)));
        let mut output = template.output;
        output
            .fields
            .iter_mut()
            .for_each(|it| it.traits.bases = Arc::default());
        self.add_relation(
            output,
            (Vec::new(), Span::empty()),
            None,
            self.facts.reads.len(),
            &mut relations,
        );
        let scope = Scope::new(&relations, Environment::default());
        block.others = self.values_of(&written.watermarks, scope);
        for (name, expr) in computed {
            let value = self.value(expr, scope);
            if let Some(at) = relations.named(name).first() {
                table.columns[*at].ty = value.ty().cloned().unwrap_or(SqlType::Unknown);
            }
            block.others.push(value);
        }
        self.keep(block);
    }

    pub(super) fn create_view(&mut self, written: &'a CreateView) -> Effect {
        let (span, mut table) = (
            span_of(&written.name),
            KnownTable::open(self.place.path(&written.name)),
        );
        self.define_from(&mut table, &written.query, &written.aliases, span);
        table.view = Some(Arc::new(ViewQuery {
            query: written.query.clone(),
            place: self.place.clone(),
            dialect: self.dialect,
        }));
        self.facts.target = Some((Arc::new(table.clone()), span));
        Effect::Define(Box::new(table), written.is_temporary)
    }

    pub(super) fn alter(
        &mut self,
        name: &[Ident],
        if_exists: bool,
        changes: &[Change],
    ) -> Vec<Effect> {
        let mut table = KnownTable::clone(&self.target(name, if_exists));
        let mut effects = Vec::new();
        for change in changes {
            let mut position = |column: &Ident, table: &KnownTable| {
                let name = self.column_of(table, column).name;
                table.columns.iter().position(|it| it.name == name)
            };
            match change {
                Change::Rename(to) => {
                    let place = Place {
                        catalog: Some(table.path.catalog.clone()),
                        schema: Some(table.path.name.schema.clone()),
                    };
                    effects.push(Effect::MoveRoots(table.path.clone(), place.path(to)));
                    effects.push(Effect::Remove(std::mem::replace(
                        &mut table.path,
                        place.path(to),
                    )));
                }
                Change::Add(added) if table.column(&added.column.name).is_some() => {}
                Change::Add(added) => {
                    // Hive's partition columns stay last.
                    let is_key = |it: &&Column| {
                        it.hidden
                            || (self.dialect == crate::Dialect::Hive
                                && table.partition_keys.contains(&it.name))
                    };
                    let at =
                        table.columns.len() - table.columns.iter().rev().take_while(is_key).count();
                    table.columns.insert(at, added.column.clone());
                }
                Change::Drop {
                    column,
                    if_exists: true,
                } if table.column(&fold(column)).is_none() => {}
                Change::Drop { column, .. } => {
                    effects.push(Effect::MoveColumnRoots(
                        table.path.clone(),
                        fold(column),
                        None,
                    ));
                    drop(position(column, &table).map(|at| table.columns.remove(at)))
                }
                Change::RenameColumn { from, to } => {
                    let path = table.path.clone();
                    effects.push(Effect::MoveColumnRoots(path, fold(from), Some(fold(to))));
                    if let Some(at) = position(from, &table) {
                        let old = std::mem::replace(&mut table.columns[at].name, fold(to));
                        table
                            .partition_keys
                            .iter_mut()
                            .filter(|it| **it == old)
                            .for_each(|it| *it = fold(to));
                    }
                }
                Change::Redefine(column, new) => {
                    let (path, to) = (table.path.clone(), new.column.name.clone());
                    effects.push(Effect::MoveColumnRoots(path, fold(column), Some(to)));
                    if let Some(at) = position(column, &table) {
                        let comment = new
                            .column
                            .comment
                            .clone()
                            .or(table.columns[at].comment.take());
                        table.columns[at] = Column {
                            comment,
                            ..new.column.clone()
                        };
                    }
                }
                Change::ClearColumns => table
                    .columns
                    .retain(|it| table.partition_keys.contains(&it.name)),
            }
        }
        effects.extend((!changes.is_empty()).then_some(Effect::Define(Box::new(table), false)));
        effects
    }
}
