//! The result of a statement that has started, taken as fast as the client reads it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use arrow::array::RecordBatch;
use tributary_spi::{Column, Zone};

use super::failure::{Result, notice};
use super::lexer::Text;
use super::values::{Formats, write_rows};
use super::wire::Wire;
use crate::protocol::canceled;
use crate::{Query, Update};

/// Well below any sensible `query.client.timeout`, which each poll renews.
const POLL_WAIT: Duration = Duration::from_millis(250);
const POLL_BYTES: usize = 1 << 20;
/// Rows that are encoded between two looks at the socket.
const ROWS_AT_A_TIME: usize = 2048;

/// Dropping it cancels its query.
#[derive(Default)]
pub struct Rows {
    /// `None` once the query has ended well.
    running: Option<(Arc<Query>, Text)>,
    columns: Option<Arc<[Column]>>,
    batches: VecDeque<RecordBatch>,
    warnings_sent: usize,
    pub update: Option<Update>,
}

impl Rows {
    pub fn of_query(query: Arc<Query>, text: Text) -> Self {
        let mut rows = Self::default();
        rows.running = Some((query, text));
        rows
    }

    pub fn complete(columns: Vec<Column>, batches: Vec<RecordBatch>) -> Self {
        Self {
            running: None,
            columns: Some(columns.into()),
            batches: batches.into(),
            warnings_sent: 0,
            update: None,
        }
    }

    /// Waits until they are known. An update has none, and runs to its end.
    pub async fn columns(&mut self, wire: &mut Wire) -> Result<Arc<[Column]>> {
        while self.running.is_some() && (self.columns.is_none() || self.update.is_some()) {
            self.pull(wire).await?;
        }
        let columns = self.columns.clone().filter(|_| self.update.is_none());
        Ok(columns.unwrap_or_default())
    }

    /// Sends up to `limit` rows and counts them. With no formats it only counts.
    pub async fn send(
        &mut self,
        wire: &mut Wire,
        formats: Option<&Formats>,
        zone: Zone,
        limit: Option<u64>,
    ) -> Result<u64> {
        let columns = self.columns(wire).await?;
        let limit = limit.map_or(usize::MAX, |rows| rows.try_into().unwrap_or(usize::MAX));
        let mut sent = 0;
        while sent < limit && !self.is_exhausted() {
            let Some(batch) = self.batches.pop_front() else {
                self.pull(wire).await?;
                continue;
            };
            let count = batch.num_rows().min(ROWS_AT_A_TIME).min(limit - sent);
            if count < batch.num_rows() {
                let rest = batch.slice(count, batch.num_rows() - count);
                self.batches.push_front(rest);
            }
            if let Some(formats) = formats {
                let rows = batch.slice(0, count);
                write_rows(&mut wire.output, &columns, &rows, formats, zone)?;
            }
            sent += count;
            if wire.is_full() {
                wire.flush().await?;
                let turn = wire.attend(tokio::task::yield_now()).await?;
                turn.ok_or_else(canceled)?;
            }
        }
        Ok(sent as u64)
    }

    pub fn is_exhausted(&self) -> bool {
        self.running.is_none() && self.batches.is_empty()
    }

    async fn pull(&mut self, wire: &mut Wire) -> Result<()> {
        let Some((query, text)) = &self.running else {
            return Ok(());
        };
        let Some(progress) = wire.attend(query.poll(POLL_WAIT, POLL_BYTES)).await? else {
            // A write that is committing goes on, so the outcome comes from the next polls.
            query.cancel(canceled());
            return Ok(());
        };
        for warning in progress.warnings.iter().skip(self.warnings_sent) {
            wire.send(notice(warning))?;
        }
        self.warnings_sent = progress.warnings.len();
        self.update = progress.update_without_report();
        self.columns = progress.columns;
        self.batches.extend(progress.batches);
        if let Some(end) = progress.end {
            end.map_err(|error| text.blame(error))?;
            self.running = None;
        }
        Ok(())
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        if let Some((query, _)) = &self.running {
            query.dismiss(canceled());
        }
    }
}
