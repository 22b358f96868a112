//! What a cube needs of a Hive table: a version, which Hive does not keep, and faithful storage.

use std::sync::Arc;

use tributary_spi::{Constraint, Handle, LiveConstraint, Result, Scan, Session, Table, Version};

use crate::Hive;
use crate::format::FileKind;
use crate::table::{Content, PARTITION_KEY, TableHandle};

impl Hive {
    /// Its version is a digest of its definition, and of each partition and file.
    pub async fn pin(&self, session: &Session, table: &Table) -> Result<Option<Table>> {
        let TableHandle {
            record,
            content: Content::Rows,
        } = TableHandle::of(table)?
        else {
            return Ok(None);
        };
        let whole = Scan::new(Arc::new(table.clone()), Vec::new());
        let mut listing = match self.cached_listing(session, &record, &whole).await {
            Some((_, listing)) => listing,
            None => {
                let everything = LiveConstraint::new(Constraint::all());
                self.committed_files(&record, &whole, &everything).await?
            }
        };
        listing.sort_by(|(one, _), (other, _)| one.values.cmp(&other.values));
        let content = Content::Files(listing);
        let handle = Handle::new(&TableHandle { record, content })?;
        Ok(Some(Table {
            version: Some(Version::of(&(
                &handle,
                self.config.malformed_text.value(session),
            ))?),
            handle,
            ..table.clone()
        }))
    }

    pub fn distortion(&self, session: &Session, table: &Table, origin: &Table) -> Option<String> {
        let record = TableHandle::of(table).ok()?.record;
        if !matches!(
            FileKind::of(&record.storage),
            Ok(FileKind::Orc | FileKind::Parquet)
        ) {
            return Some("its format is neither ORC nor PARQUET".to_owned());
        }
        if !record.is_managed() {
            return Some("it is an external table".to_owned());
        }
        let keys = self.partition_columns(&record);
        if !keys.is_empty() && self.config.existing_partitions.value(session) == "OVERWRITE" {
            return Some("inserts are set to overwrite its partitions".to_owned());
        }
        let was_key = |name: &str| {
            let mut columns = origin.columns.iter();
            columns.any(|it| it.name == name && it.extra.as_deref() == Some(PARTITION_KEY))
        };
        let key = keys
            .iter()
            .find(|it| it.ty.is_text() && !was_key(&it.name))?;
        Some(format!(
            "as a partition key, an empty '{}' would become NULL",
            key.name
        ))
    }
}
