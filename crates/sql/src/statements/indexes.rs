//! `CREATE`, `SHOW`, `UPDATE` and `DROP INDEX`.

use arrow::datatypes::DataType;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use tributary_spi::{Error, ErrorCode, IndexMethod, KeyFilter, Result};

use super::Analyzer;
use super::alter::existing;
use crate::analysis::{Analysis, IndexAction, IndexChange, PartOfTable, RowFilter};
use crate::planner::{ResolvedTable, TablePath};
use crate::syntax::{IndexDefinition, IndexStatement, fold, location};

const FALSE_POSITIVES: &str = "bloom.fpp";
const USUAL_ODDS: u32 = 1000;
/// openLooKeng's, for choices that do not arise here.
const WITHOUT_EFFECT: [&str; 3] = ["autoload", "bloom.mmapenabled", "level"];

impl Analyzer<'_> {
    pub(super) async fn index_statement(self, statement: &IndexStatement) -> Result<Analysis> {
        let skipped = |update_type| Ok(Analysis::Skipped { update_type });
        match statement {
            IndexStatement::Create(definition) => self.create_index(definition).await,
            IndexStatement::Show { name, if_exists } => {
                if let Some(name) = name {
                    self.indexed_table(name, *if_exists)?;
                }
                let name = name.as_ref().map(fold);
                Ok(Analysis::ShowIndexes { name })
            }
            IndexStatement::Update { name, if_exists } => {
                let Some(path) = self.indexed_table(name, *if_exists)? else {
                    return skipped("UPDATE INDEX");
                };
                Ok(change(
                    name,
                    self.names.table(&path).await?,
                    IndexAction::Update,
                ))
            }
            IndexStatement::Drop {
                name,
                if_exists,
                partitions,
            } => {
                let Some(path) = self.indexed_table(name, *if_exists)? else {
                    return skipped("DROP INDEX");
                };
                let Some(partitions) = partitions else {
                    let (name, catalog) = (fold(name), path.catalog);
                    return Ok(Analysis::DropIndex { name, catalog });
                };
                let table = self.names.table(&path).await?;
                let filter = self.row_filter(&table, partitions).await?;
                Ok(change(name, table, IndexAction::DropPartitions(filter)))
            }
        }
    }

    fn indexed_table(self, index: &Ident, may_be_absent: bool) -> Result<Option<TablePath>> {
        match self.context.records.table_of_index(&fold(index)) {
            None if !may_be_absent => {
                let message = format!("Index '{}' does not exist", fold(index));
                Err(Error::new(ErrorCode::NotFound, message).at(location(index.span)))
            }
            found => Ok(found.map(|(catalog, name)| TablePath { catalog, name })),
        }
    }

    async fn create_index(self, definition: &IndexDefinition) -> Result<Analysis> {
        let target = self.table_of_files(&definition.table, "indexed").await?;
        let [written] = &definition.columns[..] else {
            return Err(Error::not_supported(
                "An index has one column. A query uses those of several columns together",
            ));
        };
        let name = existing(&target.table, written)?;
        let mut columns = target.table.columns.iter().enumerate();
        let found =
            columns.find(|(_, it)| it.name == name && KeyFilter::supports(&it.ty.arrow_type()));
        let Some((column, _)) = found else {
            let error = Error::not_supported(format!(
                "Column '{name}' cannot be indexed: it must hold integers, decimals, text, dates, times or booleans"
            ));
            return Err(error.at(location(written.span)));
        };
        let partitions = match &definition.partitions {
            Some(condition) => Some(self.row_filter(&target, condition).await?),
            None => None,
        };
        let action = IndexAction::Create {
            if_not_exists: definition.if_not_exists,
            column,
            method: IndexMethod {
                kind: definition.kind,
                false_positive_odds: self.false_positive_odds(&definition.properties)?,
            },
            partitions,
        };
        Ok(change(&definition.name, target, action))
    }

    fn false_positive_odds(self, properties: &[(Ident, Expr)]) -> Result<u32> {
        let mut odds = USUAL_ODDS;
        for (property, value) in properties {
            let name = fold(property);
            let invalid = |problem: &str| {
                let message = format!("Index property '{name}' {problem}");
                Error::new(ErrorCode::GenericUserError, message).at(location(property.span))
            };
            if name == FALSE_POSITIVES {
                odds = match self.evaluate(value)?.value.cast_to(&DataType::Float64) {
                    Ok(ScalarValue::Float64(Some(rate @ 1e-9..=0.5))) => {
                        rate.recip().round() as u32
                    }
                    _ => return Err(invalid("must be a number from 1e-9 to 0.5")),
                };
            } else if !WITHOUT_EFFECT.contains(&name.as_str()) {
                return Err(invalid("does not exist").suggest(&name, [FALSE_POSITIVES]));
            }
        }
        Ok(odds)
    }

    /// `done` is what is to be done to it, as in "cannot be indexed".
    pub(super) async fn table_of_files(self, name: &[Ident], done: &str) -> Result<ResolvedTable> {
        let path = self.names.table_path(name)?;
        let target = self.names.table(&path).await?;
        if target.view()?.is_some()
            || target
                .catalog
                .connector
                .stored_files(&target.table)
                .is_none()
        {
            return Err(Error::not_supported(format!(
                "'{path}' cannot be {done}: it is no table of a files, hive or iceberg catalog"
            )));
        }
        Ok(target)
    }

    pub(super) async fn part_of(
        self,
        found: ResolvedTable,
        condition: Option<&Expr>,
    ) -> Result<PartOfTable> {
        let filter = match condition {
            Some(condition) => Some(self.row_filter(&found, condition).await?),
            None => None,
        };
        let ResolvedTable { catalog, table } = found;
        Ok(PartOfTable {
            catalog,
            table,
            filter,
        })
    }

    pub(super) async fn row_filter(
        self,
        table: &ResolvedTable,
        condition: &Expr,
    ) -> Result<RowFilter> {
        let tables = self.tables_of(condition).await?;
        self.planner(tables).row_filter(table.clone(), condition)
    }
}

fn change(
    name: &Ident,
    ResolvedTable { catalog, table }: ResolvedTable,
    action: IndexAction,
) -> Analysis {
    Analysis::ChangeIndex(IndexChange {
        name: fold(name),
        catalog,
        table,
        action,
    })
}
