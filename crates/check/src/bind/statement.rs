//! What each kind of statement reads and writes.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, Query, TableAlias};
use itertools::Itertools;
use tributary_spi::{Column, SqlType, nearest_name};

use super::query::Around;
use super::scope::{Environment, Relations, Scope};
use super::{Binder, Block, Clause, Field, Output, Problem, Role, Store, Value};
use crate::text::{Span, UNDEFINED};
use crate::tree::{Body, Insert, RowChange, When, fold, span_of};
use crate::world::{KnownTable, Path, Place};

/// What later statements find changed.
pub(crate) enum Effect {
    /// With whether it is temporary.
    Define(Box<KnownTable>, bool),
    Remove(Path),
    RemoveSchema(String, String),
    /// A table's lineage follows it to its new name.
    MoveRoots(Path, Path),
    /// A column's does too, and ends with it.
    MoveColumnRoots(Path, String, Option<String>),
    Use(Place),
}

impl<'a> Binder<'a> {
    pub(super) fn statement(&mut self, body: &'a Body) -> Vec<Effect> {
        let schema = |name: &[Ident]| self.place.path(&[name, &[Ident::new("")]].concat());
        match body {
            Body::Query(query) => drop(self.outermost(query)),
            Body::Insert(insert) => self.insert(insert),
            Body::ChangeRows(change) => self.change_rows(change),
            Body::Truncate(name) => drop(self.target(name, false)),
            Body::CreateTable(table) => return self.create_table(table),
            Body::CreateView(view) => return vec![self.create_view(view)],
            Body::Alter {
                name,
                if_exists,
                changes,
            } => return self.alter(name, *if_exists, changes),
            Body::Drop { name, if_exists } => {
                return vec![Effect::Remove(self.target(name, *if_exists).path.clone())];
            }
            Body::DropSchema(name) => {
                return vec![Effect::RemoveSchema(
                    schema(name).catalog,
                    schema(name).name.schema,
                )];
            }
            Body::UseSchema(name) => {
                let Path { catalog, name } = schema(name);
                return vec![Effect::Use(Place {
                    catalog: Some(catalog),
                    schema: Some(name.schema),
                })];
            }
            Body::UseCatalog(name) => {
                return vec![Effect::Use(Place {
                    catalog: Some(name.iter().map(fold).join(".")),
                    schema: None,
                })];
            }
            Body::Other => {}
        }
        Vec::new()
    }

    pub(super) fn outermost(&mut self, query: &'a Query) -> Output {
        let around = Around {
            is_outermost: true,
            ..Around::default()
        };
        let output = self.query_within(query, Environment::default(), around);
        (self.facts.outputs, self.facts.is_open) = (output.fields.clone(), output.open.is_some());
        output
    }

    pub(super) fn target(&mut self, name: &[Ident], may_be_missing: bool) -> Arc<KnownTable> {
        self.muted += usize::from(may_be_missing);
        let table = self.existing_table(name, None);
        self.muted -= usize::from(may_be_missing);
        self.facts.target = Some((Arc::clone(&table), span_of(name)));
        table
    }

    /// One that is missing is reported, and then has any type.
    pub(super) fn column_of(&mut self, table: &KnownTable, name: &Ident) -> Column {
        let wanted = fold(name);
        self.work += table.columns.len() / 16;
        table.column(&wanted).cloned().unwrap_or_else(|| {
            if !table.is_open && !wanted.contains(UNDEFINED) {
                let nearest = nearest_name(&wanted, table.columns.iter().map(|it| &it.name));
                self.report(name.span, Problem::MissingColumn(wanted.clone(), nearest));
            }
            Column::new(wanted, SqlType::Unknown)
        })
    }

    fn listed_columns(&mut self, table: &KnownTable, names: &[Ident]) -> Vec<Column> {
        self.refuse_repeats(names.iter().map(|it| (fold(it), it.span)));
        names
            .iter()
            .map(|name| self.column_of(table, name))
            .collect()
    }

    pub(super) fn refuse_repeats(&mut self, names: impl Iterator<Item = (String, Span)>) {
        for (name, span) in names.duplicates_by(|(name, _)| name.clone()) {
            self.report(span, Problem::RepeatedColumn(name));
        }
    }

    fn store(&mut self, table: &KnownTable, column: Column, value: Field, is_by_position: bool) {
        let unit = self.unit_of(table, &column);
        self.facts.stores.push(Store {
            column,
            unit,
            value,
            is_by_position,
        });
    }

    fn store_value(
        &mut self,
        table: &KnownTable,
        column: Column,
        value: Value<'a>,
        block: &mut Block<'a>,
    ) {
        self.store(
            table,
            column,
            Field::new(None, value.span, value.traits.clone()),
            false,
        );
        block.others.push(value);
    }

    fn insert(&mut self, insert: &'a Insert) {
        let table = insert
            .table
            .as_ref()
            .map(|name| (self.target(name, false), span_of(name)));
        let output = self.outermost(&insert.query);
        let Some((table, span)) = table else { return };
        let (relations, mut block) = (Relations::default(), Block::default());
        let (mut fixed, mut dynamic) = (Vec::new(), Vec::new());
        for (name, value) in &insert.partition {
            let column = self.column_of(&table, name);
            match value {
                Some(value) => {
                    fixed.push(column.name.clone());
                    // A partition's value is text, whatever it is written as.
                    let mut value =
                        self.value(value, Scope::new(&relations, Environment::default()));
                    value.traits.ty = None;
                    self.store_value(&table, column, value, &mut block);
                }
                None => dynamic.push(column),
            }
        }
        self.keep(block);
        let names = output
            .fields
            .iter()
            .filter_map(|it| Some(Ident::with_span(it.span, it.name.as_deref()?)));
        let mut columns = match &insert.columns {
            Some(names) => self.listed_columns(&table, names),
            None if insert.is_by_name => self.listed_columns(&table, &names.collect_vec()),
            // Its columns are taken to have the query's names, so that they can be followed.
            None if table.is_open => {
                for field in output.fields {
                    let name = field.name.clone().unwrap_or_default();
                    self.store(&table, Column::new(&*name, SqlType::Unknown), field, false);
                }
                return;
            }
            None => table
                .written_columns()
                .filter(|it| !fixed.contains(&it.name))
                .cloned()
                .collect(),
        };
        dynamic.retain(|it| columns.iter().all(|listed| listed.name != it.name));
        columns.extend(dynamic);
        if output.open.is_none() {
            self.store_all(&table, columns, output.fields, span);
        }
    }

    fn store_all(
        &mut self,
        table: &KnownTable,
        columns: Vec<Column>,
        values: Vec<Field>,
        span: Span,
    ) {
        if columns.len() != values.len() {
            return self.report(span, Problem::InsertWidth(columns.len(), values.len()));
        }
        columns
            .into_iter()
            .zip(values)
            .for_each(|(column, value)| self.store(table, column, value, true));
    }

    fn change_rows(&mut self, change: &'a RowChange) {
        let (table, span) = (self.target(&change.table, false), span_of(&change.table));
        let (mut relations, mut block, environment) = (
            Relations::default(),
            Block::default(),
            Environment::default(),
        );
        let alias = change.alias.clone().map(|name| TableAlias {
            explicit: true,
            name,
            columns: Vec::new(),
            at: None,
        });
        let output = self.scan(&table, span);
        self.add_relation(
            output,
            (table.qualifier(), span),
            alias.as_ref(),
            0,
            &mut relations,
        );
        if let Some(source) = &change.source {
            self.factor(source, &mut relations, &mut block, environment);
        }
        if let Some(condition) = &change.condition {
            let clause = if change.source.is_some() {
                Clause::On
            } else {
                Clause::Where
            };
            let inserts = change.clauses.iter().any(|it| it.lacks_target);
            self.condition(
                condition,
                clause,
                Scope::new(&relations, environment),
                &mut block,
                inserts.then_some(0..1),
            );
            self.pass_filters_over_joins(&block, &relations);
        }
        for clause in &change.clauses {
            for (at, source) in relations.sources.iter_mut().enumerate() {
                source.is_hidden = if at == 0 {
                    clause.lacks_target
                } else {
                    clause.lacks_source
                };
            }
            self.when(
                clause,
                &table,
                Scope::new(&relations, environment),
                &mut block,
            );
        }
        self.keep(Block {
            relations: relations.sources,
            ..block
        });
    }

    fn when(
        &mut self,
        clause: &'a When,
        table: &KnownTable,
        scope: Scope<'_, 'a>,
        block: &mut Block<'a>,
    ) {
        for condition in self.values_of(&clause.condition, scope) {
            self.influence(&condition.traits, Role::Filter);
            block.others.push(condition);
        }
        let span = clause.span.unwrap_or(Span::empty());
        let Some(values) = &clause.values else {
            self.work += scope.relations.fields().len() * (1 + table.columns.len() / 16);
            for field in scope
                .relations
                .fields()
                .iter()
                .filter(|it| it.relation > 0 && self.work <= super::MAX_WORK)
                .collect_vec()
            {
                if let Some(column) = field.name.as_ref().and_then(|name| table.column(name)) {
                    self.store(
                        table,
                        column.clone(),
                        Field {
                            span,
                            ..field.clone()
                        },
                        false,
                    );
                }
            }
            return;
        };
        let values = self.values_of(values, scope);
        let fields = values
            .iter()
            .map(|it| Field::new(None, it.span, it.traits.clone()))
            .collect();
        block.others.extend(values);
        let columns = match &clause.columns {
            Some(names) => self.listed_columns(table, names),
            None if table.is_open => return,
            None => table.written_columns().cloned().collect(),
        };
        self.store_all(table, columns, fields, span);
    }
}
