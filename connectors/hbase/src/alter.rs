//! `ALTER TABLE` and `COMMENT ON`, which change the mapping and no cell.

use tributary_spi::{Column, Error, ErrorCode, PropertyList, Result, TableChange, refuse};
use tributary_state::Record;

use crate::HBase;
use crate::mapping::{MappedColumn, Mapping};
use crate::properties;

const FAMILY: &str = "family";
const QUALIFIER: &str = "qualifier";

impl HBase {
    pub async fn alter(&self, before: Mapping, change: TableChange) -> Result<()> {
        let mut mapping = before.clone();
        let mut columns = mapping.columns.iter_mut();
        match change {
            TableChange::Rename(name) => {
                self.add_mapping(&Mapping { name, ..mapping }).await?;
                return Ok(self.store.remove::<Mapping>(&before.key()).await?);
            }
            TableChange::AddColumn(column, properties) => {
                let added = self.new_column(&before, column, properties).await?;
                mapping.columns.push(added);
            }
            TableChange::DropColumn(name) if before.row_key()?.1.name == name => {
                return Err(refuse("dropping the row key"));
            }
            TableChange::DropColumn(name) => mapping.columns.retain(|it| it.name != name),
            TableChange::RenameColumn { from, to } => {
                if let Some(renamed) = columns.find(|it| it.name == from) {
                    renamed.name = to;
                }
            }
            TableChange::SetComment(comment) => mapping.comment = comment,
            TableChange::SetColumnComment { column, comment } => {
                if let Some(described) = columns.find(|it| it.name == column) {
                    described.comment = comment;
                }
            }
            TableChange::SetColumnType { .. } => return Err(refuse("setting column types")),
            TableChange::SetProperties(_) => return Err(refuse("setting table properties")),
            TableChange::Execute { .. } => return Err(refuse("table procedures")),
        }
        if self.store.replace(&mapping, |it| it == before).await? {
            return Ok(());
        }
        let message = format!("Another statement has changed '{}' meanwhile", before.name);
        Err(Error::new(ErrorCode::TransactionConflict, message))
    }

    async fn new_column(
        &self,
        mapping: &Mapping,
        column: Column,
        mut properties: PropertyList,
    ) -> Result<MappedColumn> {
        let family = properties.text(FAMILY)?;
        let family = family.unwrap_or_else(|| mapping.main_family.clone());
        let qualifier = properties.text(QUALIFIER)?;
        let qualifier = qualifier.unwrap_or_else(|| column.name.clone());
        let encoding = properties::encoding(&mut properties)?.unwrap_or(mapping.encoding);
        if let Some(problem) = properties::fault_in_family(&family) {
            return Err(properties.invalid(FAMILY, format!("cannot be '{family}': {problem}")));
        }
        let cell = Some((family.clone(), qualifier));
        if let Some(other) = mapping.columns.iter().find(|it| it.cell == cell) {
            let problem = format!("names the cell of the column '{}'", other.name);
            return Err(properties.invalid(QUALIFIER, problem));
        }
        properties.finish()?;
        let added = MappedColumn::new(column, cell, encoding)?;
        let families = self.client.families(&mapping.source).await?;
        if !families.is_some_and(|it| it.contains(&family)) {
            self.client.add_family(&mapping.source, &family).await?;
        }
        Ok(added)
    }
}
