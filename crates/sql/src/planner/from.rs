//! The tables, subqueries and aliases of a `FROM` clause.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Column as Symbol, TableReference};
use datafusion::logical_expr::{LogicalPlan, TableScanBuilder};
use datafusion::sql::sqlparser::ast::{Ident, TableAlias, TableFactor};
use tributary_spi::{Error, ErrorCode, Result};

use super::query::Order;
use super::scope::{Environment, Field, Relation, alias_label};
use super::tables::{name_parts, simple_name};
use super::{Planner, RelationPlanner, ResolvedTable, refuse_clauses, unsupported};
use crate::syntax::{fold_name, location, query_start};

impl Planner<'_> {
    pub(super) fn table_factor(
        &mut self,
        factor: &TableFactor,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        self.count_relation()?;
        match factor {
            TableFactor::Table {
                name,
                alias,
                args,
                with_hints,
                version,
                with_ordinality,
                partitions,
                json_path,
                sample,
                index_hints,
            } => {
                let parts = name_parts(name);
                let at = parts.first().and_then(|part| location(part.span));
                if args.is_some() {
                    return Err(unsupported(format!(
                        "{} in FROM",
                        fold_name(&parts).to_uppercase()
                    ))
                    .at(at));
                }
                refuse_clauses(&[
                    (
                        !with_hints.is_empty() || !index_hints.is_empty(),
                        "A table hint",
                    ),
                    (version.is_some(), "A table version"),
                    (*with_ordinality, "WITH ORDINALITY"),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "A JSON path"),
                    (sample.is_some(), "TABLESAMPLE"),
                ])
                .and_then(|()| {
                    self.named_relation(&parts, environment)?
                        .aliased(alias.as_ref())
                })
                .map_err(|error| error.at(at))
            }
            TableFactor::Derived {
                lateral,
                subquery,
                alias,
                sample,
            } => {
                refuse_clauses(&[(*lateral, "LATERAL"), (sample.is_some(), "TABLESAMPLE")])
                    .map_err(|error| error.at(query_start(subquery)))?;
                self.query(subquery, environment, Order::Ignored)?
                    .aliased(alias.as_ref())
            }
            TableFactor::NestedJoin {
                table_with_joins,
                alias,
            } => self
                .joined_tables(table_with_joins, environment)?
                .aliased(alias.as_ref()),
            _ => Err(unsupported("A table function")),
        }
    }

    fn named_relation(
        &mut self,
        parts: &[Ident],
        environment: Environment<'_>,
    ) -> Result<Relation> {
        if let Some(name) = simple_name(parts)
            && let Some((query, environment)) = environment.named_query(&name)
        {
            return self.named_query(query, environment);
        }
        let path = RelationPlanner(self.context).table_path(parts)?;
        let table = self.tables.get(&path).cloned();
        self.scan(table.ok_or_else(|| Error::internal(format!("{path} was not looked up")))?)
    }

    pub fn scan(&mut self, ResolvedTable { catalog, table }: ResolvedTable) -> Result<Relation> {
        let reference = TableReference::bare(table.name.table.as_str());
        let qualifier = [&catalog.name, &table.name.schema, &table.name.table]
            .map(String::clone)
            .into();
        let mut fields = Vec::new();
        let mut arrow_fields = Vec::new();
        for column in &table.columns {
            let name = self.symbol(&column.name).name;
            arrow_fields.push(arrow::datatypes::Field::new(
                &name,
                column.ty.arrow_type(),
                true,
            ));
            let symbol = Symbol::new(Some(reference.clone()), name);
            let field = Field::new(Some(column.name.clone()), symbol, column.ty.clone());
            fields.push(field.with_qualifier(&qualifier));
        }
        let source =
            (self.context.table_source)(catalog, table, Arc::new(Schema::new(arrow_fields)));
        let plan = LogicalPlan::TableScan(TableScanBuilder::new(reference, source).build()?);
        Ok(Relation { plan, fields })
    }
}

impl Relation {
    pub(super) fn aliased(self, alias: Option<&TableAlias>) -> Result<Self> {
        let Some(TableAlias {
            explicit: _,
            name,
            columns,
            at,
        }) = alias
        else {
            return Ok(self);
        };
        refuse_clauses(&[
            (at.is_some(), "AT after an alias"),
            (
                columns.iter().any(|column| column.data_type.is_some()),
                "A type in a column alias",
            ),
        ])?;
        let Self { plan, mut fields } = self;
        if !columns.is_empty() && columns.len() != fields.len() {
            let message = format!(
                "Column alias list has {} entries but '{name}' has {} columns available",
                columns.len(),
                fields.len()
            );
            return Err(
                Error::new(ErrorCode::MismatchedColumnAliases, message).at(location(name.span))
            );
        }
        for (field, column) in fields.iter_mut().zip(columns) {
            *field = Field::new(
                Some(alias_label(&column.name)?),
                field.symbol.clone(),
                field.ty.clone(),
            );
        }
        let qualifier = [alias_label(name)?.to_lowercase()].into();
        let fields = fields
            .into_iter()
            .map(|field| field.with_qualifier(&qualifier))
            .collect();
        Ok(Self { plan, fields })
    }
}
