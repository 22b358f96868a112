//! `CREATE TABLE` and `INSERT`.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Ident, Query};
use itertools::Itertools;
use tributary_spi::{
    Catalog, Column, Error, ErrorCode, Privilege, PropertyOwner, Result, SqlType, Table,
    WriteTarget,
};

use super::{Analyzer, plain_not_found};
use crate::analysis::Analysis;
use crate::planner::{Field, ResolvedTable};
use crate::syntax::{
    ColumnDefinition, TableContents, TableDefinition, fold, location, resolve_type,
};
use crate::{limits, semantics};

impl Analyzer<'_> {
    pub(super) async fn create_table(self, written: &TableDefinition) -> Result<Analysis> {
        let path = self.names.table_path(&written.name)?;
        if self.names.find_table(&path).await?.is_some() {
            if written.if_not_exists {
                return Ok(Analysis::Skipped {
                    update_type: "CREATE TABLE",
                });
            }
            return Err(Error::table_exists(&path));
        }
        let catalog = self.names.catalog(&path.catalog)?;
        self.names
            .require_schema(&catalog, &path.name.schema)
            .await
            .map_err(plain_not_found)?;
        let (columns, rows): (Vec<_>, _) = match &written.contents {
            TableContents::Columns(definitions) => (
                definitions
                    .iter()
                    .map(|it| defined_column(it, &catalog))
                    .try_collect()?,
                None,
            ),
            TableContents::Query {
                aliases,
                query,
                with_data,
            } => {
                let (mut planner, mut relation) = self.query(query).await?;
                let mut columns = query_columns(&relation.fields, aliases.as_deref())?;
                let mut values = Vec::new();
                for (column, field) in columns.iter_mut().zip(&relation.fields) {
                    column.ty = catalog.connector.stored_type(&field.ty);
                    let value = match column.ty == field.ty {
                        true => field.value(),
                        false => {
                            semantics::cast(field.value(), &column.ty, false, self.context.session)?
                        }
                    };
                    values.push((column.name.clone(), value));
                }
                relation = planner.compute(relation.plan, values)?;
                (
                    columns,
                    with_data.then(|| relation.into_query_plan()).transpose()?,
                )
            }
        };
        require_distinct_names(&columns)?;
        Ok(Analysis::Write {
            catalog,
            target: WriteTarget::NewTable {
                name: path.name,
                columns,
                comment: written.comment.clone(),
                properties: self.property_list(PropertyOwner::Table, &written.properties)?,
            },
            rows,
        })
    }

    pub(super) async fn insert(
        self,
        name: &[Ident],
        listed: Option<&[Ident]>,
        query: &Query,
        overwrite: bool,
    ) -> Result<Analysis> {
        let session = self.context.session;
        let (ResolvedTable { catalog, mut table }, targets) =
            self.insert_targets(name, listed).await?;
        if catalog.connector.fills_missing_columns() {
            Arc::make_mut(&mut table).columns.clone_from(&targets);
        }
        let (mut planner, relation) = self.query(query).await?;
        let mismatch = || {
            let expected = targets.iter().map(|column| &column.ty).join(", ");
            let found = relation.fields.iter().map(|field| &field.ty).join(", ");
            let message = format!(
                "Insert query has mismatched column types: Table: [{expected}], Query: [{found}]"
            );
            Error::new(ErrorCode::TypeMismatch, message)
        };
        if targets.len() != relation.fields.len() {
            return Err(mismatch());
        }
        let sources: HashMap<_, _> = targets
            .iter()
            .map(|column| &column.name)
            .zip(&relation.fields)
            .collect();
        let values = table
            .visible_columns()
            .map(|column| {
                let value = sources
                    .get(&column.name)
                    .map_or_else(semantics::null_literal, |field| field.value());
                let value = semantics::assign(value, &column.ty, session).map_err(|error| {
                    if error.code == ErrorCode::TypeMismatch {
                        mismatch()
                    } else {
                        error
                    }
                })?;
                Ok((column.name.clone(), value))
            })
            .collect::<Result<_>>()?;
        let rows = planner.compute(relation.plan, values)?.into_query_plan()?;
        // The written types differ from the table's only in their zones, which it may want to keep.
        for (column, written) in Arc::make_mut(&mut table)
            .columns
            .iter_mut()
            .zip(&rows.columns)
        {
            column.ty = written.ty.clone();
        }
        Ok(Analysis::Write {
            catalog,
            target: match overwrite {
                true => WriteTarget::Overwrite(table),
                false => WriteTarget::Existing(table),
            },
            rows: Some(rows),
        })
    }

    /// The table of an `INSERT`, and the columns that its query fills.
    pub(super) async fn insert_targets(
        self,
        name: &[Ident],
        listed: Option<&[Ident]>,
    ) -> Result<(ResolvedTable, Vec<Column>)> {
        let path = self.names.table_path(name)?;
        let target = self.names.table(&path).await?;
        // Before an error can tell of its columns.
        self.require_on(
            Privilege::Insert,
            "insert into table",
            &path.catalog,
            &path.name,
        )?;
        if target.view()?.is_some() {
            return Err(Error::not_supported(
                "Inserting into views is not supported",
            ));
        }
        let columns = listed_columns(listed, &target.table, "Insert")?;
        Ok((target, columns))
    }
}

pub(super) fn defined_column(written: &ColumnDefinition, catalog: &Catalog) -> Result<Column> {
    let ty = catalog.connector.stored_type(&resolve_type(&written.ty)?);
    Ok(Column {
        nullable: written.nullable,
        comment: written.comment.clone(),
        ..Column::new(fold(&written.name), ty)
    })
}

pub(super) fn require_distinct_names(columns: &[Column]) -> Result<()> {
    limits::SELECT_COLUMNS.check(columns.len())?;
    if let Some(name) = columns
        .iter()
        .map(|column| &column.name)
        .duplicates()
        .next()
    {
        let message = format!("Column name '{name}' specified more than once");
        return Err(Error::new(ErrorCode::DuplicateColumnName, message));
    }
    Ok(())
}

pub(super) fn query_columns(fields: &[Field], aliases: Option<&[Ident]>) -> Result<Vec<Column>> {
    let names: Vec<_> = match aliases {
        Some(aliases) if aliases.len() != fields.len() => {
            let (given, needed) = (aliases.len(), fields.len());
            let message =
                format!("Column alias list has {given} entries but relation has {needed} columns");
            return Err(Error::new(ErrorCode::MismatchedColumnAliases, message));
        }
        Some(aliases) => aliases.iter().map(|alias| Some(fold(alias))).collect(),
        None => fields
            .iter()
            .map(|field| field.name().map(str::to_owned))
            .collect(),
    };
    (1..)
        .zip(names)
        .zip(fields)
        .map(|((position, name), field)| match name {
            None => Err(Error::new(
                ErrorCode::MissingColumnName,
                format!("Column name not specified at position {position}"),
            )),
            Some(name) if field.ty == SqlType::Unknown => Err(Error::new(
                ErrorCode::ColumnTypeUnknown,
                format!("Column type is unknown: {name}"),
            )),
            Some(name) => Ok(Column::new(name, field.ty.clone())),
        })
        .collect()
}

/// With no names, all that are not hidden. `verb` begins a message.
pub(super) fn listed_columns(
    names: Option<&[Ident]>,
    table: &Table,
    verb: &str,
) -> Result<Vec<Column>> {
    let columns: Vec<_> = table.visible_columns().cloned().collect();
    let Some(names) = names else {
        return Ok(columns);
    };
    let mut seen = HashSet::new();
    names
        .iter()
        .map(|ident| {
            let (name, at) = (fold(ident), location(ident.span));
            let Some(column) = columns.iter().find(|column| column.name == name) else {
                let message = format!("{verb} column name does not exist in target table: {name}");
                let candidates = columns.iter().map(|column| &column.name);
                return Err(Error::new(ErrorCode::ColumnNotFound, message)
                    .suggest(&name, candidates)
                    .at(at));
            };
            if !seen.insert(&column.name) {
                let message = format!("{verb} column name is specified more than once: {name}");
                return Err(Error::new(ErrorCode::DuplicateColumnName, message).at(at));
            }
            Ok(column.clone())
        })
        .collect()
}
