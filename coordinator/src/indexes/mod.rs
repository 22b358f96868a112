//! Sparse indexes: recorded in the state store, kept in files, and consulted as splits are listed.
//!
//! Start at [`Indexes::pruner`] for a query, and at [`Indexes::survey`] for a statement that builds.

mod catch_up;
mod files;
mod pruner;
mod record;
mod update;

use std::sync::Arc;

use parking_lot::Mutex;
use tributary_config::NodeConfig;
use tributary_spi::{Error, ErrorCode, Result, TableChange, TableName};
use tributary_state::Store;

pub(crate) use catch_up::keep_catching_up;
pub(crate) use record::IndexRecord;
pub(crate) use update::Draft;

use self::files::IndexFiles;

pub(crate) struct Indexes {
    store: Store,
    pub files: IndexFiles,
    /// As of a revision of the store, so that a query need not decode them.
    decoded: Mutex<Option<(u64, Records)>>,
}

type Records = Arc<[Arc<IndexRecord>]>;

impl Indexes {
    pub fn new(config: &NodeConfig, store: Store) -> Result<Self> {
        Ok(Self {
            store,
            files: IndexFiles::new(config)?,
            decoded: Mutex::default(),
        })
    }

    /// In the order of their names.
    pub fn all(&self) -> Records {
        let (revision, decoded) = (self.store.revision(), &mut *self.decoded.lock());
        decoded.take_if(|(known, _)| *known != revision);
        let load = || {
            (
                revision,
                self.store.all().into_iter().map(Arc::new).collect(),
            )
        };
        Arc::clone(&decoded.get_or_insert_with(load).1)
    }

    pub fn find(&self, name: &str) -> Result<Option<IndexRecord>> {
        Ok(self.store.get(name)?)
    }

    pub fn named(&self, name: &str) -> Result<IndexRecord> {
        self.find(name)?.ok_or_else(|| dropped(name))
    }

    fn of_table(&self, catalog: &str, table: &TableName) -> Vec<Arc<IndexRecord>> {
        let all = self.all();
        let own = all
            .iter()
            .filter(|it| it.catalog == catalog && it.table == *table);
        own.cloned().collect()
    }

    /// Applies a change to the record as it now is.
    pub async fn modify(
        &self,
        name: &str,
        change: impl Fn(&mut IndexRecord) -> Result<()>,
    ) -> Result<IndexRecord> {
        loop {
            let old = self.named(name)?;
            let mut new = old.clone();
            change(&mut new)?;
            if new == old || self.store.replace(&new, |stored| stored == old).await? {
                return Ok(new);
            }
            self.store.catch_up().await;
        }
    }

    pub async fn remove(&self, record: &IndexRecord) -> Result<()> {
        self.store.remove::<IndexRecord>(&record.name).await?;
        self.files.delete_all(record).await;
        Ok(())
    }

    /// After a table was changed or, with no change, dropped. An index that stays behind is only
    /// unused, so this fails no statement.
    pub async fn follow(&self, catalog: &str, table: &TableName, change: Option<&TableChange>) {
        for record in self.of_table(catalog, table) {
            let outcome = match change {
                None => self.remove(&record).await,
                Some(TableChange::DropColumn(column)) if *column == record.column => {
                    self.remove(&record).await
                }
                Some(change) => self
                    .modify(&record.name, |it| {
                        it.follow(change);
                        Ok(())
                    })
                    .await
                    .map(drop),
            };
            if let Err(error) = outcome {
                tracing::warn!(index = record.name, %error, "An index has not followed its table");
            }
        }
    }
}

fn dropped(name: &str) -> Error {
    Error::new(
        ErrorCode::NotFound,
        format!("Index '{name}' was dropped meanwhile"),
    )
}
