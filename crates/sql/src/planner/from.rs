//! The tables, subqueries and aliases of a `FROM` clause.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::{Column as Symbol, ScalarValue, TableReference};
use datafusion::functions::expr_fn::random;
use datafusion::logical_expr::{LogicalPlan, TableScanBuilder, lit};
use datafusion::sql::sqlparser::ast::{self, TableAlias, TableFactor, TableSampleKind};
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::query::Order;
use super::scope::{Environment, Field, Relation, alias_label};
use super::table_reference::Written;
use super::tables::{name_parts, simple_name};
use super::unnest::is_unnest;
use super::{
    Planner, RelationPlanner, ResolvedTable, TablePath, nodes, refuse_clauses, unsupported,
};
use crate::semantics;
use crate::syntax::{fold_name, location};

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
                let written = Written::of(factor);
                if written.is_none() && !is_unnest(factor) {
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
                    (
                        version.is_some() && args.is_some(),
                        "A version of a function",
                    ),
                    (
                        *with_ordinality && written.is_some(),
                        "WITH ORDINALITY after a table",
                    ),
                    (!partitions.is_empty(), "PARTITION"),
                    (json_path.is_some(), "A JSON path"),
                ])
                .and_then(|()| {
                    let relation = match &written {
                        Some(written) => self.named_relation(written, environment)?,
                        None => {
                            let arguments = args.as_ref().map_or(&[][..], |list| &list.args);
                            self.unnest(arguments, *with_ordinality, environment)?
                        }
                    };
                    self.sample(relation.aliased(alias.as_ref())?, sample.as_ref())
                })
                .map_err(|error| error.at(at))
            }
            TableFactor::Derived {
                lateral: _,
                subquery,
                alias,
                sample,
            } => {
                let relation = self.query(subquery, environment, Order::Ignored)?;
                self.sample(relation.aliased(alias.as_ref())?, sample.as_ref())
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

    /// Both methods draw each row on its own.
    fn sample(&mut self, relation: Relation, sample: Option<&TableSampleKind>) -> Result<Relation> {
        let percentage = match sample {
            None => return Ok(relation),
            Some(TableSampleKind::AfterTableAlias(sample)) if sample.offset.is_none() => sample
                .quantity
                .as_ref()
                .filter(|quantity| quantity.parenthesized && quantity.unit.is_none()),
            Some(_) => None,
        };
        let percentage = &percentage
            .ok_or_else(|| unsupported("This form of TABLESAMPLE"))?
            .value;
        let ratio = self
            .sample_ratio(percentage)
            .map_err(|error| error.at(self.positions.start(percentage)))?;
        Ok(Relation {
            plan: self.filter(relation.plan, vec![random().lt(lit(ratio))], Vec::new())?,
            fields: relation.fields,
        })
    }

    fn sample_ratio(&mut self, percentage: &ast::Expr) -> Result<f64> {
        let percentage = self.constant_count(percentage)?;
        let percentage =
            semantics::coerce(percentage, &SqlType::Double, self.session()).map_err(|_| {
                Error::new(
                    ErrorCode::TypeMismatch,
                    "Sample percentage should be a numeric expression",
                )
            })?;
        let (code, message) = match nodes::constant(percentage.expr) {
            Some(ScalarValue::Float64(Some(percent @ 0.0..=100.0))) => return Ok(percent / 100.0),
            Some(ScalarValue::Float64(Some(_))) => {
                (ErrorCode::NumericValueOutOfRange, "must be from 0 to 100")
            }
            Some(_) => (ErrorCode::InvalidArguments, "cannot be NULL"),
            None => (ErrorCode::ExpressionNotConstant, "must be a constant"),
        };
        Err(Error::new(code, format!("Sample percentage {message}")))
    }

    fn named_relation(
        &mut self,
        written: &Written<'_>,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        if let Some(name) = simple_name(&written.name).filter(|_| written.is_bare())
            && let Some((query, environment)) = environment.named_query(&name)
        {
            return self.named_query(query, environment);
        }
        let key = self.table_key(written)?;
        let (table, path) = (self.tables.get(&key).cloned(), key.path);
        let table = table.ok_or_else(|| Error::internal(format!("{path} was not looked up")))?;
        let names = RelationPlanner(self.context);
        if written.is_function() {
            names.require_function(&path)?;
            // One that shows a table's rows, as `table_changes` does, goes by that table's name.
            let shown = table.path();
            if shown != path && !names.rights_to_read(&shown)?.reads_whole() {
                return Err(super::guard::cannot_select(&shown));
            }
            return self.scan(table);
        }
        let rights = names.rights_to_read(&path)?;
        // An older version may hold its values under another name.
        let is_absent = |name: &&String| table.table.columns.iter().all(|it| it.name != **name);
        let absent = rights.hidden_columns().find(is_absent);
        if let Some(column) = absent.filter(|_| !written.is_bare()) {
            return Err(tributary_spi::denied(format_args!(
                "read a version of {path} that lacks the restricted column '{column}'"
            )));
        }
        let stand_in = self
            .context
            .usage
            .stand_in(&path)
            .filter(|_| written.is_bare());
        let relation = match (table.view()?, stand_in) {
            (Some(view), _) => self.view(path.clone(), &view)?,
            (None, Some(stand_in)) => self.stand_in(&path, table, &stand_in)?,
            (None, None) => {
                let relation = self.scan(table)?;
                return self.guard(relation, &rights, &path);
            }
        };
        self.context
            .usage
            .note_view_columns(&path, &relation.fields);
        self.guard(relation, &rights, &path)
    }

    pub fn scan(&mut self, source: ResolvedTable) -> Result<Relation> {
        refuse_clauses(&[(source.view()?.is_some(), "This statement on a view")])?;
        let ResolvedTable { catalog, table } = source;
        let reference = TableReference::bare(table.name.table.as_str());
        let qualifier = [&catalog.name, &table.name.schema, &table.name.table]
            .map(String::clone)
            .into();
        let origin = Arc::new(TablePath {
            catalog: catalog.name.clone(),
            name: table.name.clone(),
        });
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
            let mut field = Field::new(Some(column.name.clone()), symbol, column.ty.clone());
            (field.origin, field.hidden) = (Some(Arc::clone(&origin)), column.hidden);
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
        fields.retain(|field| columns.is_empty() || !field.hidden);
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
            field.relabel(alias_label(&column.name)?);
        }
        let qualifier = [alias_label(name)?.to_lowercase()].into();
        let fields = fields
            .into_iter()
            .map(|field| field.with_qualifier(&qualifier))
            .collect();
        Ok(Self { plan, fields })
    }
}
