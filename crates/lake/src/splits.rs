//! Cuts files into splits, on the coordinator.

use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, future};
use serde::{Deserialize, Serialize};
use tributary_spi::{Conjunction, Handle, LiveConstraint, Result, Scan, Split, SplitStream};

use crate::parquet::{Footer, RowGroup, row_groups};
use crate::storage::CONCURRENT_REQUESTS;
use crate::{DataFile, Format, Lake};

const MAX_SPLIT_BYTES: u64 = 64 << 20;
const MIN_SPLITS_PER_READER: u64 = 4;
/// A smaller file is not worth a request for its footer just to cut it.
const MIN_BYTES_TO_CUT: u64 = 1 << 20;

/// What a split's handle holds.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct FileSplit {
    pub file: DataFile,
    /// `None` for the whole file.
    pub row_groups: Option<Vec<usize>>,
}

impl Lake {
    /// The splits of `files`, which hold about `total_bytes`, less those that the constraint rules
    /// out by the time their turn comes. A text file is one split.
    pub fn splits(
        self: Arc<Self>,
        scan: Arc<Scan>,
        files: BoxStream<'static, Result<DataFile>>,
        total_bytes: u64,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        let mut sizes = SplitSizes {
            bytes_left: total_bytes,
            readers: readers.max(1) as u64,
        };
        let min_bytes_to_cut = sizes.next().max(MIN_BYTES_TO_CUT);
        let early_constraint = constraint.clone();
        let mut files = files
            .try_filter(move |file| future::ready(early_constraint.admits(&file.known())))
            .map_ok(move |file| Arc::clone(&self).with_footer(file, min_bytes_to_cut))
            .try_buffered(CONCURRENT_REQUESTS);
        let splits = try_stream! {
            while let Some((file, footer)) = files.try_next().await? {
                let Some(footer) = footer else {
                    sizes.pass(file.entry.size);
                    yield split(&file, None, file.known())?;
                    continue;
                };
                let mut groups = row_groups(&footer, &file, &scan).into_iter();
                while let Some((run, known)) = next_run(&mut groups, &mut sizes, &constraint) {
                    yield split(&file, Some(run), known)?;
                }
            }
        };
        splits.boxed()
    }

    async fn with_footer(
        self: Arc<Self>,
        file: DataFile,
        min_bytes_to_cut: u64,
    ) -> Result<(DataFile, Option<Arc<Footer>>)> {
        let footer = match file.format {
            Format::Parquet if file.entry.size > min_bytes_to_cut => {
                Some(Footer::for_planning(&self.storage, &file.entry).await?)
            }
            Format::Parquet => Footer::cached(&file.entry),
            Format::Text(..) => None,
        };
        Ok((file, footer))
    }
}

/// Splits shrink toward the end of a scan, so that few are needed and yet readers finish together.
struct SplitSizes {
    bytes_left: u64,
    readers: u64,
}

impl SplitSizes {
    fn next(&self) -> u64 {
        (self.bytes_left / self.readers / MIN_SPLITS_PER_READER).min(MAX_SPLIT_BYTES)
    }

    fn pass(&mut self, bytes: u64) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
    }
}

/// The next row groups that may match, up to a split's size, and what is known of all their rows.
fn next_run(
    groups: &mut impl Iterator<Item = RowGroup>,
    sizes: &mut SplitSizes,
    constraint: &LiveConstraint,
) -> Option<(Vec<usize>, Conjunction)> {
    let wanted_bytes = sizes.next();
    let (mut run, mut known, mut bytes) = (Vec::new(), None, 0_u64);
    for group in groups {
        sizes.pass(group.stored_bytes);
        if !constraint.admits(&group.known) {
            continue;
        }
        run.push(group.index);
        known = Some(match known {
            Some(known) => span(known, &group.known),
            None => group.known,
        });
        bytes = bytes.saturating_add(group.stored_bytes);
        if bytes.saturating_add(group.stored_bytes) > wanted_bytes {
            break;
        }
    }
    Some((run, known?))
}

fn span(left: Conjunction, right: &Conjunction) -> Conjunction {
    left.into_iter()
        .filter_map(|(column, domain)| Some((column, domain.union(right.get(&column)?).widened(1))))
        .collect()
}

fn split(file: &DataFile, row_groups: Option<Vec<usize>>, known: Conjunction) -> Result<Split> {
    let handle = Handle::new(&FileSplit {
        file: file.clone(),
        row_groups,
    })?;
    Ok(Split {
        handle,
        version: Some(file.entry.version()),
        known,
    })
}
