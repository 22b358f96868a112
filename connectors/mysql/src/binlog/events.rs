//! Reads a stretch of the log, on a worker, and gives a row for each image of a changed row.

use async_stream::try_stream;
use futures::TryStreamExt;
use mysql_async::binlog::EventType;
use mysql_async::binlog::events::{Event, EventData, RowsEventData, TableMapEvent};
use mysql_async::binlog::row::BinlogRow;
use mysql_async::{BinlogStream, BinlogStreamRequest};
use tributary_remote_sql::{BatchBuilder, Cell, Database, Record, source_error};
use tributary_spi::{
    BatchStream, DELETED_COLUMN, Error, ErrorCode, Handle, ReadRequest, Result, SEQUENCE_COLUMN,
};

use super::statements::{Meaning, meaning};
use super::values::{self, Layout};
use super::{Binlog, Segment, cannot_follow, patiently};
use crate::dialect::MySql;
use crate::transport::driver_error;

/// Servers are usually numbered from 1, and two readers with one number end each other.
const FIRST_READER_ID: u32 = 1 << 30;
const CHARACTERS_QUOTED: usize = 200;

pub fn read(log: Binlog, request: ReadRequest, stretch: Handle) -> BatchStream {
    Box::pin(try_stream! {
        let segments: Vec<Segment> = stretch.decode()?;
        let declared = patiently(log.connect().await?.records(&MySql::columns_query(&log.table))).await?;
        let scan = &request.scan;
        let names = scan.columns.iter().filter_map(|it| scan.table.columns.get(*it)).map(|it| it.name.clone());
        let batch = BatchBuilder::new(&request)?;
        let mut reader = Reader { log: &log, declared, names: names.collect(), batch, sequence: 0, is_in_xa: false, has_rows: false };
        for segment in segments {
            let wanted = BinlogStreamRequest::new(rand::random_range(FIRST_READER_ID..u32::MAX))
                .with_non_blocking()
                .with_filename(segment.file.as_bytes())
                .with_pos(segment.start);
            let connection = patiently(log.transport.connection()).await?;
            let mut stream = patiently(async { connection.get_binlog_stream(wanted).await.map_err(driver_error) }).await?;
            let mut progress = Progress { reached: segment.start, has_begun: false };
            loop {
                let event = patiently(async { stream.try_next().await.map_err(driver_error) }).await?;
                let Some(event) = progress.within(event, &segment)? else {
                    break;
                };
                reader.take(&event, &stream)?;
                if reader.batch.is_full() {
                    yield reader.batch.take().map_err(|error| reader.stop(error))?;
                }
            }
            // All that was wanted has been read.
            drop(stream.close().await);
        }
        yield reader.batch.take().map_err(|error| reader.stop(error))?;
    })
}

struct Progress {
    reached: u64,
    has_begun: bool,
}

impl Progress {
    /// `None` once the segment is over. That shows only by what follows it, since the events of a
    /// compressed transaction come after the one that has their position.
    fn within(&mut self, event: Option<Event>, segment: &Segment) -> Result<Option<Event>> {
        let is_reached = segment.end.is_some_and(|end| self.reached >= end);
        let Some(event) = event else {
            return match is_reached {
                true => Ok(None),
                false => Err(source_error(format!(
                    "The server ended {} at {}",
                    segment.file, self.reached
                ))),
            };
        };
        let (kind, position) = (event.header().event_type_raw(), event.header().log_pos());
        if (self.has_begun && kind == EventType::ROTATE_EVENT as u8)
            || (is_reached && position != 0)
        {
            return Ok(None);
        }
        self.has_begun |= kind == EventType::FORMAT_DESCRIPTION_EVENT as u8;
        // A position has 32 bits, and one transaction can take a file past that.
        if u64::from(position) > self.reached
            || (position != 0
                && self.reached + u64::from(event.header().event_size()) > u64::from(u32::MAX))
        {
            self.reached += u64::from(position.wrapping_sub(self.reached as u32));
        }
        Ok(Some(event))
    }
}

struct Reader<'a> {
    log: &'a Binlog,
    /// The table's columns as the server now has them.
    declared: Vec<Record>,
    /// Of the scan's columns.
    names: Vec<String>,
    batch: BatchBuilder,
    sequence: i64,
    is_in_xa: bool,
    /// Whether the open transaction has changed the table.
    has_rows: bool,
}

impl Reader<'_> {
    /// A value that cannot be read now never can.
    fn stop(&self, error: Error) -> Error {
        cannot_follow(&self.log.table, error.message)
    }

    fn take(&mut self, event: &Event, stream: &BinlogStream) -> Result<()> {
        let table = &self.log.table;
        match event.read_data().map_err(source_error)? {
            Some(EventData::QueryEvent(it)) => self.statement(&it.query(), &it.schema())?,
            Some(EventData::ExecuteLoadQueryEvent(it)) => {
                self.statement(&it.query(), &it.schema())?
            }
            Some(EventData::IncidentEvent(_)) => {
                return Err(Error::new(
                    ErrorCode::SnapshotNeeded,
                    "The server has lost events",
                ));
            }
            Some(EventData::RowsEvent(rows)) => {
                let map = stream
                    .get_tme(rows.table_id())
                    .ok_or_else(|| source_error("The binlog has rows of an unknown table"))?;
                if map.database_name() == table.schema && map.table_name() == table.table {
                    self.rows(&rows, map)?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn statement(&mut self, text: &str, schema: &str) -> Result<()> {
        let table = &self.log.table;
        let quoted = || text.chars().take(CHARACTERS_QUOTED).collect::<String>();
        match meaning(text, schema, table) {
            Meaning::Nothing => {}
            Meaning::Begin { is_xa } => (self.is_in_xa, self.has_rows) = (is_xa, false),
            Meaning::Rollback if !self.has_rows => {}
            Meaning::Rollback | Meaning::UnloggedRows => {
                return Err(Error::new(ErrorCode::SnapshotNeeded, quoted()));
            }
            Meaning::Break => {
                return Err(cannot_follow(
                    table,
                    format_args!("it was changed by: {}", quoted()),
                ));
            }
        }
        Ok(())
    }

    fn rows(&mut self, rows: &RowsEventData<'_>, map: &TableMapEvent<'_>) -> Result<()> {
        let stop = |why: &str| cannot_follow(&self.log.table, why);
        if self.is_in_xa {
            return Err(stop(
                "an XA transaction has changed it, which may yet be rolled back",
            ));
        }
        if matches!(rows, RowsEventData::PartialUpdateRowsEvent(_)) {
            return Err(stop(
                "a change was logged with binlog_row_value_options=PARTIAL_JSON",
            ));
        }
        let layouts =
            values::layouts(map, &self.declared, &self.names).map_err(|why| stop(&why))?;
        self.has_rows = true;
        for images in rows.rows(map) {
            let (before, after) = images.map_err(|error| cannot_follow(&self.log.table, error))?;
            // The row before an update counts as deleted, in case its key has changed.
            for (image, is_deleted) in [(before, true), (after, false)] {
                if let Some(image) = image {
                    if image.len() as u64 != map.columns_count() {
                        return Err(cannot_follow(
                            &self.log.table,
                            "a change was logged without binlog_row_image=FULL",
                        ));
                    }
                    self.append(&image, is_deleted, &layouts)
                        .map_err(|error| self.stop(error))?;
                }
            }
        }
        Ok(())
    }

    fn append(
        &mut self,
        image: &BinlogRow,
        is_deleted: bool,
        layouts: &[Option<Layout>],
    ) -> Result<()> {
        self.sequence += 1;
        let (names, sequence) = (&self.names, self.sequence);
        self.batch
            .append_rows(1, values::size(image), |position, column| {
                match (&layouts[position], names[position].as_str()) {
                    (Some(layout), _) => layout.append(image, column),
                    (None, SEQUENCE_COLUMN) => column.append(Cell::Integer(sequence)),
                    (None, DELETED_COLUMN) => column.append(Cell::Boolean(is_deleted)),
                    // It was added after this change.
                    (None, _) => column.append(Cell::Null),
                }
            })
    }
}
