//! `INSERT` as puts, and `DELETE` by row key.
//!
//! HBase shows each change at once. So a writer holds its first changes back for the commit, and a
//! small statement that fails leaves nothing. One that could read its own changes holds back all.

use std::sync::Arc;

use arrow::array::RecordBatch;
use bytes::Bytes;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    BatchStream, ChangeKind, Error, ErrorCode, Result, Table, WriteTarget, refuse,
};

use crate::client::{Changes, LONGEST_ROW_KEY};
use crate::encoding::datum_at;
use crate::mapping::{MappedColumn, Mapping};
use crate::unfinished::{self, Finishing};
use crate::{HBase, properties};

const BATCH_ROWS: usize = 2000;
const BATCH_BYTES: usize = 2 << 20;
const HELD_BYTES: usize = 1 << 20;
const MOST_HELD_BYTES: usize = 256 << 20;
/// HBase has no row without a cell.
const ROW_MARK: &str = "_tributary_row";

#[derive(Serialize, Deserialize)]
pub struct Write {
    mapping: Mapping,
    kind: Kind,
    pub could_read_itself: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
enum Kind {
    CreateSource,
    MapSource,
    Insert,
    Delete,
}

impl Write {
    pub fn beside(mut self, reads: &[Arc<Table>]) -> Result<Self> {
        let source = &self.mapping.source;
        if self.kind == Kind::MapSource {
            let message = format!("HBase already has '{source}'. Map it, and then use INSERT");
            return Err(Error::new(ErrorCode::TableAlreadyExists, message));
        }
        // Any catalog's: two can lead to one cluster.
        let mappings = reads.iter().flat_map(|it| it.handle.decode::<Mapping>());
        let of_source = mappings.filter(|it| it.source == *source).count();
        // A DELETE's own scan is past a row by the time that it is deleted.
        self.could_read_itself = of_source > usize::from(self.kind == Kind::Delete);
        Ok(self)
    }

    fn add_row(&self, batch: &RecordBatch, row: usize, changes: &mut Changes) -> Result<()> {
        let columns = &self.mapping.columns;
        let value = |position: usize, column: &MappedColumn| {
            let array = batch.columns().get(position);
            let array = array.ok_or_else(|| Error::internal("A written column is missing"))?;
            let encoded = datum_at(array, row).map(|it| column.encoding.encode(it, &column.ty));
            let too_far = || {
                let message = format!("A value of column '{}' is out of range", column.name);
                Error::new(ErrorCode::NumericValueOutOfRange, message)
            };
            (encoded.map(|it| it.map(Bytes::from).ok_or_else(too_far))).transpose()
        };
        let (position, column) = self.mapping.row_key()?;
        let is_delete = self.kind == Kind::Delete;
        let key = value(
            if is_delete {
                columns.len() + 1
            } else {
                position
            },
            column,
        )?;
        let key = key.filter(|it| (1..=LONGEST_ROW_KEY).contains(&it.len()));
        let key = key.ok_or_else(|| {
            let message = format!(
                "The row key '{}' cannot be NULL, empty or over {LONGEST_ROW_KEY} bytes long",
                column.name
            );
            Error::new(ErrorCode::ConstraintViolation, message)
        })?;
        if is_delete {
            changes.delete_row(key);
            return Ok(());
        }
        let mut cells = Vec::with_capacity(columns.len());
        for (position, column) in columns.iter().enumerate() {
            if let Some(place) = column.place() {
                cells.push((place, value(position, column)?));
            }
        }
        if cells.iter().all(|(_, value)| value.is_none()) {
            cells.push(((&self.mapping.main_family, ROW_MARK), Some(Bytes::new())));
        }
        changes.set_cells(key, cells);
        Ok(())
    }
}

impl HBase {
    pub async fn begin(&self, target: WriteTarget) -> Result<Write> {
        let (mapping, kind) = match target {
            WriteTarget::NewTable {
                name,
                columns,
                comment,
                mut properties,
            } => {
                let declared =
                    properties::declared(&self.catalog, name, columns, comment, &mut properties)?;
                properties.clone().finish()?;
                match self.provide_source(declared, &properties).await? {
                    (mapping, true) => (mapping, Kind::CreateSource),
                    (mapping, false) => (mapping, Kind::MapSource),
                }
            }
            WriteTarget::Existing(table) => (table.handle.decode()?, Kind::Insert),
            WriteTarget::Change(table, ChangeKind::Delete) => {
                (table.handle.decode()?, Kind::Delete)
            }
            WriteTarget::Change(_, kind) => return Err(refuse(kind.statement())),
            other => return Err(refuse(other.ability())),
        };
        Ok(Write {
            mapping,
            kind,
            could_read_itself: true,
        })
    }

    /// Gives the changes that it has held back.
    pub async fn write_rows(&self, write: &Write, mut rows: BatchStream) -> Result<Vec<Bytes>> {
        let (mut changes, mut held, mut bytes) = (Changes::default(), Vec::new(), 0);
        while let Some(batch) = rows.try_next().await? {
            for row in 0..batch.num_rows() {
                write.add_row(&batch, row, &mut changes)?;
                if changes.rows() < BATCH_ROWS && changes.bytes() < BATCH_BYTES {
                    continue;
                }
                bytes += changes.bytes();
                held.push(std::mem::take(&mut changes).encode());
                if !write.could_read_itself && bytes > HELD_BYTES {
                    self.apply(write, std::mem::take(&mut held)).await?;
                } else if bytes > MOST_HELD_BYTES {
                    return Err(too_much_held());
                }
            }
        }
        held.extend((changes.rows() > 0).then(|| changes.encode()));
        Ok(held)
    }

    pub async fn commit(&self, write: &Write, held: Vec<Bytes>) -> Result<()> {
        let _finishing = self.finishing(write);
        if let Err(error) = self.apply(write, held).await {
            self.abort(write).await;
            return Err(error);
        }
        match write.kind {
            Kind::CreateSource | Kind::MapSource => self.add_mapping(&write.mapping).await,
            Kind::Insert | Kind::Delete => Ok(()),
        }
    }

    pub async fn abort(&self, write: &Write) {
        let source = &write.mapping.source;
        let _finishing = self.finishing(write);
        // Another coordinator may have mapped it meanwhile.
        if write.kind == Kind::CreateSource
            && self.mappings(None).iter().all(|it| it.source != *source)
        {
            unfinished::delete(&self.client, source).await;
        }
    }

    fn finishing<'a>(&'a self, write: &'a Write) -> Option<Finishing<'a>> {
        (write.kind == Kind::CreateSource).then(|| self.unfinished.finishing(&write.mapping.source))
    }

    async fn apply(&self, write: &Write, batches: Vec<Bytes>) -> Result<()> {
        for changes in batches {
            self.client.change(&write.mapping.source, changes).await?;
        }
        Ok(())
    }
}

fn too_much_held() -> Error {
    let message = format!(
        "A statement that reads the HBase table which it changes can change {} MB in each writer. Copy the rows to another table first",
        MOST_HELD_BYTES >> 20
    );
    Error::new(ErrorCode::ExceededLocalMemoryLimit, message)
}
