//! The connector: finds a table's files and hands them to the lake.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryFutureExt, stream};
use serde::{Deserialize, Serialize};
use tributary_lake::{Lake, Location};
use tributary_spi::{
    BatchStream, Connector, Domain, Estimate, Expiring, Handle, LiveConstraint, Placement,
    ReadRequest, Result, Scan, Session, Split, SplitStream, StoredFiles, Table, TableName,
};

use crate::metadata::{self, Root};
use crate::snapshot::{Snapshot, Snapshots};

#[derive(Serialize, Deserialize)]
struct TableHandle {
    location: Location,
    /// The columns from this one on are partition keys.
    first_partition_column: usize,
}

pub struct Files {
    lake: Arc<Lake>,
    /// With none, a table's name is its path.
    root: Option<Location>,
    snapshots: Arc<Snapshots>,
    /// Each with the table's file or folder.
    listings: Expiring<TableName, (Location, Arc<Snapshot>)>,
}

impl fmt::Debug for Files {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Files")
            .field("root", &self.root)
            .finish_non_exhaustive()
    }
}

impl Files {
    pub fn new(lake: Lake, root: Option<Location>, listing_lifetime: Duration) -> Self {
        let lake = Arc::new(lake);
        Self {
            snapshots: Arc::new(Snapshots::new(Arc::clone(&lake))),
            listings: Expiring::new("file_listings", listing_lifetime, |(_, snapshot)| {
                snapshot.memory_size()
            }),
            lake,
            root,
        }
    }

    async fn list(&self, name: &TableName) -> Result<Option<(Location, Arc<Snapshot>)>> {
        let listing = match self.root() {
            Some(root) => root.table(name).await?,
            None => metadata::at_path(self.lake.storage(), &name.table).await?,
        };
        let Some(listing) = listing else {
            return Ok(None);
        };
        let location = listing.location.clone();
        Ok(Some((location, self.snapshots.of_listing(listing).await?)))
    }

    fn root(&self) -> Option<Root<'_>> {
        self.root.as_ref().map(|location| Root {
            storage: self.lake.storage(),
            location,
        })
    }
}

fn handle(table: &Table) -> Result<TableHandle> {
    table.handle.decode()
}

#[async_trait]
impl Connector for Files {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        let Some(root) = self.root() else {
            return Ok(Vec::new());
        };
        root.schemas().await
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        let Some(root) = self.root() else {
            return Ok(Vec::new());
        };
        root.tables(schema).await
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        let Some((location, snapshot)) = self
            .listings
            .get_or_ask(session, name, self.list(name))
            .await?
        else {
            return Ok(None);
        };
        Ok(Some(Table {
            name: name.clone(),
            columns: snapshot.columns.clone(),
            handle: Handle::new(&TableHandle {
                location,
                first_partition_column: snapshot.first_partition_column,
            })?,
            version: Some(snapshot.version.clone()),
            placement: Placement::AnyWorker,
        }))
    }

    async fn estimate(&self, _: &Session, scan: &Scan) -> Result<Estimate> {
        let snapshot = self
            .snapshots
            .of_table(&scan.table, &handle(&scan.table)?.location)
            .await?;
        let files: Vec<_> = snapshot
            .files
            .iter()
            .filter(|file| file.is_needed_by(scan))
            .map(Arc::as_ref)
            .collect();
        Ok(self
            .lake
            .estimate(scan, &files, snapshot.text_row_bytes)
            .await)
    }

    fn enforces(&self, table: &Table, column: usize, _: &Domain) -> bool {
        handle(table).is_ok_and(|handle| column >= handle.first_partition_column)
    }

    fn stored_files(&self, _: &Table) -> Option<Arc<dyn StoredFiles>> {
        Some(Arc::clone(&self.lake) as _)
    }

    fn caches_metadata(&self) -> bool {
        self.listings.is_on()
    }

    fn splits(
        &self,
        _: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        let (lake, snapshots) = (Arc::clone(&self.lake), Arc::clone(&self.snapshots));
        let splits = async move {
            let snapshot = snapshots
                .of_table(&scan.table, &handle(&scan.table)?.location)
                .await?;
            let needed = snapshot
                .files
                .iter()
                .filter(|file| file.is_needed_by(&scan));
            let needed: Vec<_> = needed.cloned().collect();
            let total_bytes = needed.iter().map(|file| file.entry.size).sum();
            let files = stream::iter(needed).map(Ok);
            Ok(lake.splits(scan, files.boxed(), total_bytes, constraint, readers))
        };
        splits.try_flatten_stream().boxed()
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        Arc::clone(&self.lake).read(request, &split)
    }
}
