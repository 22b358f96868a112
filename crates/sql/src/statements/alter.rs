//! `ALTER TABLE` and `COMMENT ON`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Ident;
use tributary_spi::{
    Error, ErrorCode, Privilege, PropertyOwner, Result, Table, TableChange, TableName, WriteTarget,
};

use super::Analyzer;
use super::write::defined_column;
use crate::analysis::Analysis;
use crate::planner::{ResolvedTable, TablePath};
use crate::syntax::{Alteration, Argument, fold, location, resolve_type};

const SKIPPED: Analysis = Analysis::Skipped {
    update_type: "ALTER TABLE",
};

impl Analyzer<'_> {
    pub(super) async fn alter_table(
        self,
        name: &[Ident],
        if_exists: bool,
        alteration: &Alteration,
    ) -> Result<Analysis> {
        let path = self.names.table_path(name)?;
        if if_exists && self.names.find_table(&path).await?.is_none() {
            return Ok(SKIPPED);
        }
        let target = self.names.table(&path).await?;
        // Before an error can tell of its columns.
        self.require_on(
            Privilege::Ownership,
            "alter table",
            &path.catalog,
            &path.name,
        )?;
        let problem = match (target.view()?, alteration) {
            (None, Alteration::SetViewComment(_)) => Some("is a table; use COMMENT ON TABLE"),
            (Some(_), Alteration::SetComment(_)) => Some("is a view; use COMMENT ON VIEW"),
            (None, _)
            | (_, Alteration::SetViewComment(_) | Alteration::SetColumnComment { .. }) => None,
            (Some(_), _) => Some("is a view, which cannot be altered"),
        };
        if let Some(problem) = problem {
            return Err(Error::not_supported(format!("'{path}' {problem}")));
        }
        let ResolvedTable { catalog, table } = target;
        let change = match alteration {
            Alteration::AddColumn {
                column,
                if_not_exists: true,
                ..
            } if has_column(&table, &column.name) => return Ok(SKIPPED),
            Alteration::DropColumn {
                column,
                if_exists: true,
            }
            | Alteration::RenameColumn {
                column,
                if_exists: true,
                ..
            } if !has_column(&table, column) => return Ok(SKIPPED),
            Alteration::Rename(to) => TableChange::Rename(self.new_name(&path, to).await?),
            Alteration::AddColumn {
                column, properties, ..
            } => {
                vacant(&table, &column.name)?;
                let properties = self.property_list(PropertyOwner::Column, properties)?;
                TableChange::AddColumn(defined_column(column, &catalog)?, properties)
            }
            Alteration::DropColumn { column, .. } => {
                let column = existing(&table, column)?;
                if table.visible_columns().count() == 1 {
                    return Err(Error::not_supported(
                        "Cannot drop the only column in a table",
                    ));
                }
                TableChange::DropColumn(column)
            }
            Alteration::RenameColumn { column, to, .. } => TableChange::RenameColumn {
                from: existing(&table, column)?,
                to: vacant(&table, to)?,
            },
            Alteration::SetColumnType { column, ty } => TableChange::SetColumnType {
                column: existing(&table, column)?,
                ty: catalog.connector.stored_type(&resolve_type(ty)?),
            },
            Alteration::SetProperties(written) => {
                let written = written
                    .iter()
                    .map(|(name, value)| (fold(name), value.as_ref()));
                TableChange::SetProperties(
                    self.planner(HashMap::new())
                        .property_list(PropertyOwner::Table, written)?,
                )
            }
            Alteration::SetComment(comment) | Alteration::SetViewComment(comment) => {
                TableChange::SetComment(comment.clone())
            }
            Alteration::SetColumnComment { column, comment } => TableChange::SetColumnComment {
                column: existing(&table, column)?,
                comment: comment.clone(),
            },
            Alteration::Execute {
                procedure,
                arguments,
            } => {
                let target = ResolvedTable { catalog, table };
                return self
                    .execute_on_table(target, fold(procedure), arguments)
                    .await;
            }
        };
        Ok(Analysis::AlterTable {
            catalog,
            table,
            change,
        })
    }

    /// What the new name leaves out is as in the old one.
    async fn new_name(self, old: &TablePath, written: &[Ident]) -> Result<TableName> {
        let (catalog, name) = match written {
            [table] => (
                old.catalog.clone(),
                TableName::new(&old.name.schema, fold(table)),
            ),
            [schema, table] => (
                old.catalog.clone(),
                TableName::new(fold(schema), fold(table)),
            ),
            _ => self
                .names
                .table_path(written)
                .map(|it| (it.catalog, it.name))?,
        };
        if catalog != old.catalog {
            return Err(Error::not_supported(
                "Table rename across catalogs is not supported",
            ));
        }
        let new = TablePath { catalog, name };
        self.names
            .require_schema(&self.names.catalog(&new.catalog)?, &new.name.schema)
            .await?;
        if self.names.find_table(&new).await?.is_some() {
            let message = format!("Target table '{new}' already exists");
            return Err(Error::new(ErrorCode::TableAlreadyExists, message));
        }
        Ok(new.name)
    }

    async fn execute_on_table(
        self,
        target: ResolvedTable,
        procedure: String,
        arguments: &[Argument],
    ) -> Result<Analysis> {
        let ResolvedTable { catalog, table } = target;
        let connector = &catalog.connector;
        let parameters = connector
            .table_procedure_parameters(&procedure)
            .ok_or_else(|| {
                let message = format!("Table procedure not registered: {procedure}");
                Error::new(ErrorCode::ProcedureNotFound, message)
            })?;
        let arguments = self
            .planner(HashMap::new())
            .argument_list(arguments, parameters)?;
        let rewritten =
            connector.rows_to_rewrite(self.context.session, &table, &procedure, arguments.clone());
        let rewritten = rewritten.await.map_err(|error| catalog.blame(error))?;
        let rewrite = rewritten.map(Arc::new).map(|table| {
            let source = ResolvedTable {
                catalog: catalog.clone(),
                table: Arc::clone(&table),
            };
            let mut relation = self.planner(HashMap::new()).scan(source)?;
            relation.fields.truncate(table.visible_columns().count());
            Ok::<_, Error>((WriteTarget::Rewrite(table), relation.into_query_plan()?))
        });
        Ok(
            match (
                connector.reports(&procedure, arguments.clone()),
                rewrite.transpose()?,
            ) {
                (true, rewrite) => Analysis::Tend(Box::new(crate::Tending {
                    catalog,
                    table,
                    procedure,
                    arguments,
                    rewrite,
                })),
                (false, Some((target, rows))) => Analysis::Write {
                    catalog,
                    target,
                    rows: Some(rows),
                },
                (false, None) => Analysis::AlterTable {
                    catalog,
                    table,
                    change: TableChange::Execute {
                        procedure,
                        arguments,
                    },
                },
            },
        )
    }
}

fn has_column(table: &Table, name: &Ident) -> bool {
    table
        .visible_columns()
        .any(|column| column.name == fold(name))
}

pub(super) fn existing(table: &Table, written: &Ident) -> Result<String> {
    let name = fold(written);
    if has_column(table, written) {
        return Ok(name);
    }
    let error = Error::new(
        ErrorCode::ColumnNotFound,
        format!("Column '{name}' does not exist"),
    );
    let names = table.visible_columns().map(|column| &column.name);
    Err(error.suggest(&name, names).at(location(written.span)))
}

fn vacant(table: &Table, written: &Ident) -> Result<String> {
    let name = fold(written);
    if table.columns.iter().any(|column| column.name == name) {
        let message = format!("Column '{name}' already exists");
        return Err(Error::new(ErrorCode::ColumnAlreadyExists, message).at(location(written.span)));
    }
    Ok(name)
}
