//! What a cube needs of a Hive table: a version, which Hive does not keep, and faithful storage.

use std::sync::Arc;

use tributary_metastore::Descriptor;
use tributary_spi::{Handle, Result, Scan, Session, Table, Version};

use crate::Hive;
use crate::format::FileKind;
use crate::table::{Content, TableHandle};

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
            None => self.all_committed_files(&record, &whole.table).await?,
        };
        listing.sort_by(|(one, _), (other, _)| one.values.cmp(&other.values));
        let has_text = listing.iter().any(|(it, _)| !is_columnar(&it.storage));
        let of_text = has_text.then(|| self.config.malformed_text.value(session));
        let content = Content::Files(listing);
        let handle = Handle::new(&TableHandle { record, content })?;
        Ok(Some(Table {
            version: Some(Version::of(&(&handle, of_text))?),
            handle,
            ..table.clone()
        }))
    }

    pub fn distortion(&self, table: &Table, origin: &Table) -> Option<String> {
        let record = TableHandle::of(table).ok()?.record;
        if !is_columnar(&record.storage) {
            return Some("its format is neither ORC nor PARQUET".to_owned());
        }
        // What was read from the name of a Hive partition can be written as one.
        let earlier_keys =
            TableHandle::of(origin).map_or(Vec::new(), |it| self.partition_columns(&it.record));
        let mut keys = self.partition_columns(&record).into_iter();
        let key =
            keys.find(|key| key.ty.is_text() && earlier_keys.iter().all(|it| it.name != key.name))?;
        Some(format!(
            "as a partition key, an empty '{}' would become NULL",
            key.name
        ))
    }
}

fn is_columnar(storage: &Descriptor) -> bool {
    matches!(FileKind::of(storage), Ok(FileKind::Orc | FileKind::Parquet))
}
