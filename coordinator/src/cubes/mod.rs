//! Cubes: recorded in the state store, kept in ordinary tables, and offered to the optimizer as summaries.
//!
//! Start at [`CubeRecord`]. A cube is fresh while both its source and its own table have the
//! versions that they had when it was loaded.

mod condition;
mod record;
mod versions;

use tributary_spi::{Error, ErrorCode, Result, TableName};
use tributary_state::{Store, key_of_table};

pub(crate) use condition::Condition;
pub(crate) use record::{CubeRecord, State};
pub(crate) use versions::Versions;

pub(crate) struct Cubes {
    store: Store,
}

impl Cubes {
    pub fn new(store: Store) -> Self {
        Self { store }
    }

    pub fn all(&self) -> Vec<CubeRecord> {
        self.store.all()
    }

    pub fn find(&self, catalog: &str, name: &TableName) -> Result<Option<CubeRecord>> {
        Ok(self.store.get(&key_of_table(catalog, name))?)
    }

    pub fn named(&self, catalog: &str, name: &TableName) -> Result<CubeRecord> {
        self.find(catalog, name)?.ok_or_else(|| {
            let message = format!("Cube '{catalog}.{name}' was dropped meanwhile");
            Error::new(ErrorCode::NotFound, message)
        })
    }

    /// Returns false if its name is taken.
    pub async fn insert(&self, new: &CubeRecord) -> Result<bool> {
        Ok(self.store.insert(new).await?)
    }

    /// Gives the record a new state, unless another statement has changed it since it was read.
    pub async fn advance(
        &self,
        old: &CubeRecord,
        state: State,
        parts: &[Condition],
    ) -> Result<CubeRecord> {
        let new = CubeRecord {
            state,
            parts: parts.to_vec(),
            mark: rand::random(),
            ..old.clone()
        };
        if self.store.replace(&new, |stored| stored == *old).await? {
            return Ok(new);
        }
        let message = format!("Cube '{old}' was changed by another statement meanwhile");
        Err(Error::new(ErrorCode::TransactionConflict, message))
    }

    pub async fn remove(&self, cube: &CubeRecord) -> Result<()> {
        let key = key_of_table(&cube.catalog, &cube.name);
        Ok(self.store.remove::<CubeRecord>(&key).await?)
    }
}
