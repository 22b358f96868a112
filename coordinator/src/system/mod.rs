//! The `system` catalog: the cluster and its catalogs as tables.

mod history;
mod jdbc;
pub(crate) mod jdbc_types;
pub(crate) mod listing;
mod metadata;
mod runtime;
mod scan_filter;

use std::sync::{Arc, Weak};

use async_trait::async_trait;
use futures::future::BoxFuture;
use tributary_spi::{
    BatchStream, Connector, Estimate, LiveConstraint, ReadRequest, Result, Scan, Session, Split,
    SplitStream, SqlType, Table, TableName,
};

use self::listing::{Depth, Entry, Listing};
pub(crate) use self::scan_filter::ScanFilter;
use crate::Coordinator;
use crate::rows::{self, Cell};

pub(crate) const TEXT: SqlType = SqlType::VARCHAR;

pub(crate) struct SystemTable {
    pub name: &'static str,
    pub columns: &'static [(&'static str, SqlType)],
    pub source: Source,
}

#[derive(Clone, Copy)]
pub(crate) enum Source {
    /// Tools read the table, and we have no such objects.
    Empty,
    Cluster(fn(&Coordinator) -> Vec<Vec<Cell>>),
    /// A row for each catalog, given its name.
    Catalogs(fn(&Coordinator, &str) -> Vec<Cell>),
    /// Rows that every coordinator has some of.
    Coordinators(for<'a> fn(&'a Coordinator, &'a Session) -> BoxFuture<'a, Vec<Vec<Cell>>>),
    /// Rows about what the connectors list.
    Listing {
        depth: Depth,
        /// The positions of the columns that name the catalog, the schema and the table.
        names: &'static [usize],
        rows: fn(&Entry) -> Vec<Vec<Cell>>,
    },
}

fn schemas() -> [(&'static str, &'static [SystemTable]); 4] {
    [
        ("history", history::TABLES),
        ("jdbc", jdbc::TABLES),
        ("metadata", metadata::TABLES),
        ("runtime", runtime::TABLES),
    ]
}

fn tables(schema: &str) -> &'static [SystemTable] {
    let found = schemas().into_iter().find(|(name, _)| *name == schema);
    found.map(|(_, tables)| tables).unwrap_or_default()
}

pub(crate) fn find(name: &TableName) -> Option<&'static SystemTable> {
    tables(&name.schema)
        .iter()
        .find(|table| table.name == name.table)
}

async fn read(coordinator: Weak<Coordinator>, request: ReadRequest) -> Result<Vec<Vec<Cell>>> {
    let Some((table, coordinator)) = find(&request.scan.table.name).zip(coordinator.upgrade())
    else {
        return Ok(Vec::new());
    };
    match table.source {
        Source::Empty => Ok(Vec::new()),
        Source::Cluster(rows) => Ok(rows(&coordinator)),
        Source::Catalogs(row) => {
            let names = coordinator.catalogs.pin().all_names(&request.session).await;
            Ok(names.iter().map(|name| row(&coordinator, name)).collect())
        }
        Source::Coordinators(rows) => Ok(rows(&coordinator, &request.session).await),
        Source::Listing { depth, names, rows } => {
            let catalogs = coordinator.catalogs.pin();
            let listing = Listing {
                session: &request.session,
                filter: &ScanFilter::new(&request, names),
                depth,
                rights: catalogs.rights(),
            };
            Ok(listing
                .of_all(&catalogs)
                .await?
                .iter()
                .flat_map(rows)
                .collect())
        }
    }
}

#[derive(Debug)]
pub(crate) struct SystemConnector(pub Weak<Coordinator>);

#[async_trait]
impl Connector for SystemConnector {
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        Ok(schemas().map(|(name, _)| name.to_owned()).into())
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        Ok(tables(schema)
            .iter()
            .map(|table| table.name.to_owned())
            .collect())
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        Ok(find(name).map(|table| rows::table(name, table.columns)))
    }

    async fn estimate(&self, _: &Session, _: &Scan) -> Result<Estimate> {
        Ok(Estimate::default())
    }

    fn splits(&self, _: Arc<Session>, _: Arc<Scan>, _: LiveConstraint, _: usize) -> SplitStream {
        rows::one_split()
    }

    fn read(&self, request: &ReadRequest, _: Split) -> BatchStream {
        rows::read(
            Arc::clone(&request.scan),
            read(Weak::clone(&self.0), request.clone()),
        )
    }
}
