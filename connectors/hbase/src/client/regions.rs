//! A table's regions, from `hbase:meta`.

use std::sync::Arc;

use bytes::Bytes;
use itertools::Itertools;

use super::fault::Retries;
use super::messages::{RegionId, RegionInfo, TableState};
use super::scanner::RegionScanner;
use super::zookeeper::{META_SERVER, marked};
use super::{Client, Fault, Result, Selection, Span, TableId, cells};

const BY_FULL_NAME: i32 = 1;
const DISABLED: i32 = 1;

#[derive(Debug, Clone)]
pub(super) struct Region {
    name: Bytes,
    pub keys: Span,
    /// `None` while it is on its way to one.
    server: Option<String>,
}

impl Region {
    pub fn id(&self) -> RegionId {
        RegionId {
            kind: BY_FULL_NAME,
            name: self.name.clone(),
        }
    }

    pub fn server(&self) -> Result<&str> {
        let name = self.name.escape_ascii();
        (self.server.as_deref()).ok_or_else(|| Fault::passing(format!("No server has {name}")))
    }
}

/// Of a table's regions, which cover all keys.
pub(super) fn position_of(regions: &[Region], key: &[u8]) -> usize {
    regions.partition_point(|region| region.keys.ends_by(key))
}

impl Client {
    /// The keys of each region, as they are now.
    pub async fn region_spans(&self, table: &TableId) -> Result<Vec<Span>> {
        let mut retries = Retries::default();
        loop {
            self.forget_regions(table);
            match self.regions(table).await {
                Ok(regions) => return Ok(regions.iter().map(|it| it.keys.clone()).collect()),
                Err(fault) => retries.after(fault, &self.settings).await?,
            }
        }
    }

    pub(super) fn forget_regions(&self, table: &TableId) {
        self.regions.lock().remove(table);
    }

    /// They may be out of date, which their servers then say.
    pub(super) async fn regions(&self, table: &TableId) -> Result<Arc<[Region]>> {
        if let Some(known) = self.regions.lock().get(table) {
            return Ok(Arc::clone(known));
        }
        let rows = self.meta_rows(table).await;
        let rows = rows.inspect_err(|_| self.forget_server(META_SERVER))?;
        let regions: Arc<[Region]> = listed_regions(table, &rows)?.into();
        let mut known = self.regions.lock();
        known.insert(table.clone(), Arc::clone(&regions));
        Ok(regions)
    }

    /// The table's state is in a row of its name, and its regions in those that add a comma.
    async fn meta_rows(&self, table: &TableId) -> Result<Vec<u8>> {
        let meta = Region {
            name: Bytes::from_static(b"hbase:meta,,1"),
            keys: Span::default(),
            server: Some(self.server(META_SERVER).await?),
        };
        let keys = Span {
            start: table.to_string().into(),
            stop: Some(format!("{table} ,,0").into()),
        };
        let wanted = [
            ("info", "regioninfo"),
            ("info", "server"),
            ("table", "state"),
        ];
        let selection = Selection::of_rows_with(wanted);
        let mut scanner = RegionScanner::new(self, &meta, &keys, &selection)?;
        let mut rows = Vec::new();
        while let Some(block) = scanner.next().await? {
            rows.extend_from_slice(&block);
        }
        Ok(rows)
    }
}

fn listed_regions(table: &TableId, rows: &[u8]) -> Result<Vec<Region>> {
    if rows.is_empty() {
        return Err(Fault::lasting(format!("HBase has no table '{table}'")));
    }
    let all: Vec<_> = cells(rows).try_collect()?;
    let mut regions = Vec::new();
    for row in all.chunk_by(|one, other| one.row == other.row) {
        let cell = |qualifier: &[u8]| row.iter().find(|cell| cell.qualifier == qualifier);
        if let Some(state) = cell(b"state")
            && <TableState as prost::Message>::decode(state.value)?.state == DISABLED
        {
            return Err(Fault::lasting(format!("HBase's '{table}' is disabled")));
        }
        let Some(described) = cell(b"regioninfo") else {
            continue;
        };
        let info: RegionInfo = marked(described.value)?;
        if !info.is_split() && !info.is_offline() {
            regions.push(Region {
                name: Bytes::copy_from_slice(described.row),
                keys: Span {
                    start: info.start().to_vec(),
                    stop: Some(info.end().to_vec()).filter(|end| !end.is_empty()),
                },
                server: cell(b"server")
                    .filter(|it| !it.value.is_empty())
                    .map(|it| String::from_utf8_lossy(it.value).into_owned()),
            });
        }
    }
    let starts = regions.iter().map(|it| Some(&it.keys.start[..]));
    let stops = regions.iter().map(|it| it.keys.stop.as_deref());
    if !starts
        .chain([None])
        .eq([Some(&[][..])].into_iter().chain(stops))
    {
        return Err(Fault::passing(format!(
            "The regions of HBase's '{table}' overlap or leave a gap"
        )));
    }
    Ok(regions)
}
