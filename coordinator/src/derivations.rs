//! Keeps a masked or denied column so in the tables that are written from it.
//!
//! A record says which columns went into a table. The rules are asked about those each time it is
//! read, so a rule that changes later holds for it too.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_config::NodeConfig;
use tributary_exec::Origin;
use tributary_security::Access;
use tributary_spi::{
    FullName, Identity, Result, Rights, RuleExpression, TableChange, TableName, TableRights,
};
use tributary_state::{Record, Store, key_of_names};

use crate::history::Flow;

pub(crate) struct Derivations {
    store: Store,
    access: Arc<Access>,
    has_rules: bool,
}

/// A stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Derivation {
    table: FullName,
    /// With the sources of those sources, and so on.
    columns: BTreeMap<String, BTreeSet<Source>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Source {
    origin: Origin,
    /// The mask through which the writer read it. Whoever has the same has nothing more to learn.
    seen_through: Option<String>,
}

impl Record for Derivation {
    const KIND: &'static str = "derivation";

    fn key(&self) -> String {
        key(&self.table.catalog, &self.table.name)
    }
}

fn key(catalog: &str, name: &TableName) -> String {
    key_of_names(&[catalog, &name.schema, &name.table])
}

impl Derivations {
    pub fn new(config: &NodeConfig, store: Store, access: Arc<Access>) -> Self {
        Self {
            store,
            access,
            has_rules: config.security.has_rules() || !config.security.catalog_rules.is_empty(),
        }
    }

    fn find(&self, table: &FullName) -> Result<Option<Derivation>> {
        Ok(self.store.get(&key(&table.catalog, &table.name))?)
    }

    /// Call it before the rows can be seen. `masked_for` is the user whose rules they were read under, if any were.
    pub async fn note_write(
        &self,
        table: &FullName,
        flow: &Flow,
        masked_for: Option<&Identity>,
    ) -> Result<()> {
        if !self.has_rules {
            return Ok(());
        }
        let (mut columns, mut earlier) =
            (BTreeMap::<String, BTreeSet<Source>>::new(), BTreeMap::new());
        for (column, origins) in flow.columns.iter().zip(tributary_exec::lineage(&flow.plan)) {
            for origin in origins
                .into_iter()
                .filter(|it| !(it.table == *table && it.column == *column && it.is_copy))
            {
                if !earlier.contains_key(&origin.table) {
                    earlier.insert(origin.table.clone(), self.find(&origin.table)?);
                }
                let mask_of = |origin: &Origin| {
                    let mut rights = self.access.on_table(
                        masked_for?,
                        &origin.table.catalog,
                        &origin.table.name,
                    );
                    rights.masks.remove(&origin.column).map(|it| it.sql)
                };
                let roots = earlier
                    .get(&origin.table)
                    .into_iter()
                    .flatten()
                    .filter_map(|it| it.columns.get(&origin.column))
                    .flatten();
                let own = Source {
                    origin: origin.clone(),
                    seen_through: None,
                };
                let sources = roots.cloned().chain([own]).map(|mut source| {
                    source.origin.is_copy &= origin.is_copy;
                    source.seen_through = source
                        .seen_through
                        .or_else(|| mask_of(&source.origin).filter(|_| !origin.is_copy));
                    source
                });
                columns.entry(column.clone()).or_default().extend(sources);
            }
        }
        self.add(table, columns).await
    }

    async fn add(
        &self,
        table: &FullName,
        columns: BTreeMap<String, BTreeSet<Source>>,
    ) -> Result<()> {
        loop {
            let old = self.find(table)?;
            let mut new = old.clone().unwrap_or_else(|| Derivation {
                table: table.clone(),
                columns: BTreeMap::new(),
            });
            for (column, sources) in &columns {
                new.columns
                    .entry(column.clone())
                    .or_default()
                    .extend(sources.iter().cloned());
            }
            let is_stored = match old {
                _ if new.columns.is_empty() => true,
                Some(old) => old == new || self.store.replace(&new, |stored| stored == old).await?,
                None => self.store.insert(&new).await?,
            };
            if is_stored {
                return Ok(());
            }
            self.store.catch_up().await;
        }
    }

    /// Call it before the change is made, so that the new name is never without its masks.
    pub async fn prepare(&self, table: &FullName, change: &TableChange) -> Result<()> {
        match (self.find(table)?, change) {
            (Some(old), TableChange::Rename(name)) => {
                self.add(&FullName::new(&table.catalog, name), old.columns)
                    .await
            }
            (Some(mut old), TableChange::RenameColumn { from, to }) => {
                self.add(
                    table,
                    old.columns
                        .remove(from)
                        .map(|it| (to.clone(), it))
                        .into_iter()
                        .collect(),
                )
                .await
            }
            _ => Ok(()),
        }
    }

    /// Call it once the change has been made; `None` is a drop. What is left behind only hides too much.
    pub async fn follow(&self, table: &FullName, change: Option<&TableChange>) {
        let Ok(Some(old)) = self.find(table) else {
            return;
        };
        let outcome = match change {
            None | Some(TableChange::Rename(_)) => {
                self.store.remove::<Derivation>(&old.key()).await
            }
            Some(TableChange::DropColumn(gone) | TableChange::RenameColumn { from: gone, .. }) => {
                let mut new = old.clone();
                new.columns.remove(gone);
                self.store
                    .replace(&new, |stored| stored == old)
                    .await
                    .map(drop)
            }
            Some(_) => Ok(()),
        };
        if let Err(error) = outcome {
            tracing::warn!(%table, %error, "A name that is gone still has the masks of its sources");
        }
    }

    /// `None` if its sources hide nothing from that user.
    pub fn inherited(
        &self,
        who: &Identity,
        catalog: &str,
        name: &TableName,
    ) -> Option<TableRights> {
        if !self.has_rules {
            return None;
        }
        let Ok(derivation) = self.store.get::<Derivation>(&key(catalog, name)) else {
            return Some(TableRights::default());
        };
        let (mut rights, mut on_sources) = (TableRights::all(), BTreeMap::new());
        for (column, sources) in &derivation?.columns {
            let mut masks = Vec::new();
            for Source {
                origin,
                seen_through,
            } in sources
            {
                let of_source = on_sources.entry(origin.table.clone()).or_insert_with(|| {
                    self.access
                        .on_table(who, &origin.table.catalog, &origin.table.name)
                });
                if of_source.denied_columns.contains(&origin.column) {
                    rights.denied_columns.insert(column.clone());
                }
                let mask = of_source
                    .masks
                    .get(&origin.column)
                    .filter(|it| Some(&it.sql) != seen_through.as_ref());
                masks.extend(mask.map(|it| {
                    tributary_sql::mask_of_copy(&it.sql, &origin.column, column)
                        .filter(|_| origin.is_copy)
                }));
            }
            if !masks.is_empty() {
                let sql = masks
                    .into_iter()
                    .all_equal_value()
                    .ok()
                    .flatten()
                    .unwrap_or_else(|| "NULL".to_owned());
                rights
                    .masks
                    .insert(column.clone(), RuleExpression { sql, user: None });
            }
        }
        Some(rights).filter(|it| !it.reads_whole())
    }
}
