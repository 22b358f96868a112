//! The offsets that a scan must read.

use std::ops::{Bound, Range};
use std::sync::Arc;

use futures::future::try_join_all;
use futures::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tributary_spi::{
    Conjunction, Constraint, Domain, Handle, LiveConstraint, Result, Scan, Split, SplitStream,
    Value,
};

use crate::Kafka;
use crate::client::{EARLIEST, LATEST, Partition};
use crate::connector::{Origin, TableHandle};
use crate::description::Internal;

/// A split's handle.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Piece {
    pub partition: Partition,
    pub offsets: Range<i64>,
    /// Of the first record that the broker still has.
    pub earliest: i64,
}

impl TableHandle {
    fn column(&self, wanted: Internal) -> usize {
        self.origins
            .iter()
            .position(|it| *it == Origin::Internal(wanted))
            .unwrap_or(usize::MAX)
    }

    fn known(&self, partition: i32, offsets: &Range<i64>) -> Conjunction {
        let range = tributary_spi::Range {
            low: Bound::Included(Value::Integer(offsets.start)),
            high: Bound::Excluded(Value::Integer(offsets.end)),
        };
        Conjunction::from([
            (
                self.column(Internal::Partition),
                Domain::of_values([Value::Integer(partition.into())]),
            ),
            (self.column(Internal::Offset), Domain::new([range], false)),
        ])
    }
}

/// The least and the greatest value that may pass.
fn bounds(domain: Option<&Domain>) -> (Option<i64>, Option<i64>) {
    let ranges = domain.map_or(&[][..], Domain::ranges);
    let number = |bound: &Bound<Value>, step| match bound {
        Bound::Included(Value::Integer(number)) => Some(*number),
        Bound::Excluded(Value::Integer(number)) => number.checked_add(step),
        _ => None,
    };
    (
        ranges.first().and_then(|it| number(&it.low, 1)),
        ranges.last().and_then(|it| number(&it.high, -1)),
    )
}

impl Kafka {
    pub async fn kept_offsets(&self, partition: &Partition) -> Result<Range<i64>> {
        let start = self.client.offset(partition, EARLIEST).await?.unwrap_or(0);
        let mut end = self
            .client
            .offset(partition, LATEST)
            .await?
            .unwrap_or(start);
        // Tansu gives an offset within its last batch, whose other records would be lost.
        if end > start {
            let page = self.client.fetch(partition, end - 1, 1).await?;
            let last = page.batches.iter().find(|it| it.first_offset < end);
            end = end.max(last.map_or(end, |it| it.end));
        }
        Ok(start..end)
    }

    /// One for each partition that is not ruled out.
    pub async fn needed(&self, table: &TableHandle, constraint: &Constraint) -> Result<Vec<Piece>> {
        let Some(filters) = constraint.summary() else {
            return Ok(Vec::new());
        };
        let mut partitions = self.client.partitions(&table.topic.name).await?;
        partitions.retain(|it| constraint.may_match(&table.known(it.number, &(0..i64::MAX))));
        let pieces = partitions
            .into_iter()
            .map(|it| self.narrowed(table, &filters, it));
        let mut pieces = try_join_all(Vec::from_iter(pieces)).await?;
        pieces.retain(|it| !it.offsets.is_empty());
        Ok(pieces)
    }

    async fn narrowed(
        &self,
        table: &TableHandle,
        filters: &Conjunction,
        partition: Partition,
    ) -> Result<Piece> {
        let (earliest, Range { mut start, mut end }) = match &table.topic.slice {
            Some(slice) => (
                self.client.offset(&partition, EARLIEST).await?.unwrap_or(0),
                slice
                    .offsets
                    .get(&partition.number)
                    .cloned()
                    .unwrap_or_default(),
            ),
            None => self
                .kept_offsets(&partition)
                .await
                .map(|it| (it.start, it))?,
        };
        let (least, most) = bounds(filters.get(&table.column(Internal::Offset)));
        start = start.max(least.unwrap_or(0));
        end = end.min(most.map_or(end, |it| it.saturating_add(1)));
        // A broker that names no offset for a time may just not know, so nothing follows from that.
        let (since, until) = bounds(filters.get(&table.column(Internal::Timestamp)));
        if let Some(micros) = since.filter(|it| *it > 0) {
            start = start.max(
                self.client
                    .offset(&partition, micros / 1000)
                    .await?
                    .unwrap_or(0),
            );
        }
        if let Some(micros) = until.filter(|it| *it > 0 && self.has_ordered_times) {
            end = end.min(
                self.client
                    .offset(&partition, micros / 1000 + 1)
                    .await?
                    .unwrap_or(end),
            );
        }
        Ok(Piece {
            partition,
            offsets: start..end,
            earliest,
        })
    }

    pub async fn list_splits(
        self,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
    ) -> Result<SplitStream> {
        let table: TableHandle = scan.table.handle.decode()?;
        let (pieces, size) = (
            self.needed(&table, &constraint.current()).await?,
            self.records_per_split,
        );
        let cut = pieces.into_iter().flat_map(move |whole| {
            let starts = whole.offsets.clone().step_by(size as usize);
            starts.map(move |start| Piece {
                offsets: start..whole.offsets.end.min(start.saturating_add(size)),
                ..whole.clone()
            })
        });
        let splits = cut.map(move |piece| {
            Ok(Split {
                known: table.known(piece.partition.number, &piece.offsets),
                ..Split::new(Handle::new(&piece)?)
            })
        });
        Ok(stream::iter(splits).boxed())
    }
}
