//! Begins a write, on the coordinator.

mod files;

use bytes::Bytes;
use iceberg::spec::TableMetadata;
use serde::{Deserialize, Serialize};
use tributary_spi::{ChangeKind, Error, Landing, Result, Session, SqlType, TableName, WriteTarget};

use crate::layout::FileLayout;
use crate::manifest::ContentFile;
use crate::table::{Shown, TableHandle};
use crate::upsert::Key;
use crate::{Iceberg, against_rules};

#[derive(Debug, Serialize, Deserialize)]
pub enum Write {
    Rows(Box<Target>, Box<FileLayout>),
    /// With the field id and the type of each measured column.
    Statistics(Box<TableHandle>, Vec<(i32, SqlType)>),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Target {
    Create(TableName, Box<TableMetadata>),
    Append(TableHandle),
    Change(TableHandle, ChangeKind),
    Rewrite(TableHandle),
    /// The rows take the place of all others.
    Replace(TableHandle),
    Upsert(TableHandle, Key),
}

#[derive(Debug, Serialize, Deserialize)]
pub enum Fragment {
    File(ContentFile),
    /// A data file and, as a bitmap in base 64, the positions of the rows to remove from it.
    Removed(String, String),
    /// A field id and its theta sketch in base 64.
    Sketch(i32, String),
}

impl Fragment {
    pub fn encode(&self) -> Result<Bytes> {
        Ok(serde_json::to_vec(self).map_err(Error::internal)?.into())
    }

    pub fn decode_all(fragments: &[Bytes]) -> Result<Vec<Self>> {
        fragments
            .iter()
            .map(|it| serde_json::from_slice(it).map_err(Error::internal))
            .collect()
    }
}

impl Iceberg {
    pub async fn start_write(&self, session: &Session, target: WriteTarget) -> Result<Write> {
        self.config.allow_changes()?;
        let target = match target {
            WriteTarget::NewTable {
                name,
                columns,
                comment,
                properties,
            } => {
                let draft = self.draft(&name, &columns, comment, properties)?;
                let name = TableName {
                    schema: self.schema_named(&name.schema).await?,
                    ..name
                };
                let staged = self.catalog.stage(&name, draft).await?;
                Target::Create(name, Box::new(TableMetadata::clone(&staged)))
            }
            WriteTarget::Existing(table) => {
                let table = TableHandle::changeable(&table)?;
                match session.step.as_ref().map(|it| &it.landing) {
                    None | Some(Landing::Append) => Target::Append(table),
                    Some(Landing::Replace) => Target::Replace(table),
                    Some(Landing::Upsert(names)) => {
                        let key = self
                            .upsert_key(session, &self.open(table.clone()).await?, names)
                            .await?;
                        Target::Upsert(table, key)
                    }
                }
            }
            WriteTarget::Change(table, kind) => {
                Target::Change(TableHandle::changeable(&table)?, kind)
            }
            WriteTarget::Rewrite(table) => Target::Rewrite(TableHandle::changeable(&table)?),
            WriteTarget::Statistics(table, columns) => {
                let open = self.open(TableHandle::changeable(&table)?).await?;
                let measured = columns.iter().filter_map(|it| {
                    Some((
                        open.schema.as_struct().fields().get(*it)?.id,
                        table.columns.get(*it)?.ty.clone(),
                    ))
                });
                return Ok(Write::Statistics(
                    Box::new(open.handle.clone()),
                    measured.collect(),
                ));
            }
            other @ WriteTarget::Overwrite(_) => {
                return Err(tributary_spi::refuse(other.ability()));
            }
        };
        let table = self.table_before(&target).await?.metadata;
        // What the library would refuse at the commit, such as two partition fields of time on one column.
        table.builder().build().map_err(against_rules)?;
        let mut layout = FileLayout::new(
            &table,
            &self.config,
            matches!(target, Target::Change(_, ChangeKind::Delete)),
        )?;
        if let Target::Rewrite(TableHandle {
            shown: Shown::Rewritten(rewrite),
            ..
        }) = &target
        {
            layout.follow(&table, rewrite)?;
        }
        Ok(Write::Rows(Box::new(target), Box::new(layout)))
    }
}
