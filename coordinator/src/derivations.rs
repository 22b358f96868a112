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
    Error, ErrorCode, FullName, Identity, Result, Rights, RuleExpression, TableChange, TableName,
    TableRights,
};
use tributary_sql::Usage;
use tributary_state::{Record, Store, key_of_table};

use crate::cubes::Cubes;
use crate::history::Flow;

/// In place of a column's name.
const ANY_COLUMN: &str = "";

pub(crate) struct Derivations {
    store: Store,
    cubes: Cubes,
    access: Arc<Access>,
    has_rules: bool,
}

/// A stored format.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Derivation {
    table: FullName,
    /// When it was dropped or renamed, in milliseconds since the epoch.
    ended: Option<i64>,
    /// With the sources of those sources, and so on. A column that is gone stays, for the table's past versions.
    columns: BTreeMap<String, BTreeSet<Source>>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Source {
    origin: Origin,
    /// The writer, and the mask through which they read it.
    seen_through: Option<(String, String)>,
}

impl Source {
    /// Whether that user's mask would show them all that the writer saw.
    fn is_no_news_to(&self, user: &str, mask: &str) -> bool {
        let may_differ_by_user = ["current_", "select", "table"]
            .iter()
            .any(|word| mask.to_lowercase().contains(word));
        self.seen_through.as_ref().is_some_and(|(writer, theirs)| {
            theirs == mask && (writer == user || !may_differ_by_user)
        })
    }
}

impl Record for Derivation {
    const KIND: &'static str = "derivation";

    fn key(&self) -> String {
        key_of_table(&self.table.catalog, &self.table.name)
    }
}

impl Derivations {
    pub fn new(config: &NodeConfig, store: Store, access: Arc<Access>) -> Self {
        Self {
            cubes: Cubes::new(store.clone()),
            store,
            access,
            has_rules: config.security.has_rules() || !config.security.catalog_rules.is_empty(),
        }
    }

    fn find(&self, table: &FullName) -> Result<Option<Derivation>> {
        Ok(self.store.get(&key_of_table(&table.catalog, &table.name))?)
    }

    /// Call it before the rows can be seen. `usage` is that of the statement which `writer` has had analysed.
    pub async fn note_write(
        &self,
        table: &FullName,
        flow: &Flow,
        usage: &Usage,
        writer: &Identity,
    ) -> Result<()> {
        if !self.has_rules {
            return Ok(());
        }
        let seen_through = |origin: &Origin| {
            let mut rights =
                self.access
                    .on_table(writer, &origin.table.catalog, &origin.table.name);
            let mask = rights
                .masks
                .remove(&origin.column)
                .filter(|_| usage.is_restricted());
            mask.map(|it| (writer.user.clone(), it.sql))
        };
        let mut columns = BTreeMap::<String, BTreeSet<Source>>::new();
        for (column, origins) in flow
            .columns
            .iter()
            .zip(tributary_exec::lineage(&flow.plan, &usage.view_columns()))
        {
            for origin in origins
                .into_iter()
                .filter(|it| !(it.table == *table && it.column == *column && it.is_copy))
            {
                for mut source in self.sources_of(&origin)? {
                    source.origin.is_copy &= origin.is_copy;
                    source.seen_through = source
                        .seen_through
                        .or_else(|| seen_through(&source.origin).filter(|_| !origin.is_copy));
                    columns.entry(column.clone()).or_default().insert(source);
                }
            }
        }
        self.add(table, columns).await
    }

    /// The column itself, and those that it was written from.
    fn sources_of(&self, origin: &Origin) -> Result<Vec<Source>> {
        let FullName { catalog, name } = &origin.table;
        // A cube, a table such as `orders$files` and a column such as `$path` may tell of any column.
        let whole = match (self.cubes.find(catalog, name)?, name.table.rsplit_once('$')) {
            (Some(cube), _) => Some(FullName::new(&cube.source_catalog, &cube.source)),
            (_, Some((base, _))) => {
                Some(FullName::new(catalog, &TableName::new(&name.schema, base)))
            }
            _ => origin.column.starts_with('$').then(|| origin.table.clone()),
        };
        let mut earlier = self
            .find(whole.as_ref().unwrap_or(&origin.table))?
            .map(|it| it.columns)
            .unwrap_or_default();
        earlier.retain(|column, _| whole.is_some() || *column == origin.column);
        let mut sources = Vec::from_iter(earlier.into_values().flatten());
        sources
            .iter_mut()
            .for_each(|it| it.origin.is_copy &= whole.is_none());
        let any = whole.map(|table| Origin {
            table,
            column: ANY_COLUMN.to_owned(),
            is_copy: false,
        });
        sources.extend(
            any.into_iter()
                .chain([origin.clone()])
                .map(|origin| Source {
                    origin,
                    seen_through: None,
                }),
        );
        Ok(sources)
    }

    async fn add(
        &self,
        table: &FullName,
        columns: BTreeMap<String, BTreeSet<Source>>,
    ) -> Result<()> {
        loop {
            let old = self.find(table)?;
            let mut new = Derivation {
                table: table.clone(),
                ended: None,
                columns: old.clone().map(|it| it.columns).unwrap_or_default(),
            };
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
            (old, TableChange::Rename(name)) => {
                self.add(
                    &FullName::new(&table.catalog, name),
                    old.map(|it| it.columns).unwrap_or_default(),
                )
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

    /// Call it once the table has lost its name. It may come back from a recycle bin, so its record is kept for a while.
    pub async fn note_end(&self, table: &FullName) {
        if let Ok(Some(old)) = self.find(table) {
            let ended = Derivation {
                ended: Some(chrono::Utc::now().timestamp_millis()),
                ..old.clone()
            };
            if let Err(error) = self.store.replace(&ended, |stored| stored == old).await {
                tracing::warn!(%table, %error, "A new table of this name will have the masks of the old one's sources");
            }
        }
    }

    /// Call it before a table is made.
    pub async fn note_beginning(&self, table: &FullName) -> Result<()> {
        let Some(old) = self.find(table)?.filter(|it| it.ended.is_some()) else {
            return Ok(());
        };
        let empty = Derivation {
            columns: BTreeMap::new(),
            ..old.clone()
        };
        Ok(self
            .store
            .replace(&empty, |stored| stored == old)
            .await
            .map(drop)?)
    }

    /// The keys of the records whose tables ended before that time.
    pub fn ended_before(&self, millis: i64) -> Vec<String> {
        let all = self.store.all::<Derivation>().into_iter();
        all.filter(|it| it.ended.is_some_and(|ended| ended < millis))
            .map(|it| it.key())
            .collect()
    }

    /// Call it when the store may be behind: a table copied since then would lack its masks here.
    pub fn refuse_if_needed_by(&self, who: &Identity) -> Result<()> {
        match self.access.hides_columns_from(who) {
            true => Err(Error::new(
                ErrorCode::NoQuorum,
                "This coordinator has no quorum, so it cannot tell which columns are hidden from you",
            )),
            false => Ok(()),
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
        let Ok(derivation) = self.store.get::<Derivation>(&key_of_table(catalog, name)) else {
            return Some(TableRights::default());
        };
        let (mut rights, mut on_sources) = (TableRights::all(), BTreeMap::new());
        for (column, sources) in &derivation?.columns {
            let mut masks = Vec::new();
            for source @ Source { origin, .. } in sources {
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
                    .filter(|it| !source.is_no_news_to(&who.user, &it.sql));
                if origin.column == ANY_COLUMN && of_source.hidden_columns().next().is_some() {
                    masks.push(None);
                }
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
