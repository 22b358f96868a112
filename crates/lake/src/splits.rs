//! Cuts files into splits, on the coordinator.

use std::ops::Range;
use std::sync::Arc;

use async_stream::try_stream;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    BatchStream, Conjunction, Handle, LiveConstraint, Result, RowRuns, Scan, Selection, Split,
    SplitStream, Version,
};

use crate::format::Compression;
use crate::indexing::selected;
use crate::row_groups::{RowGroup, Statistics, cached_statistics, row_groups, statistics};
use crate::storage::CONCURRENT_REQUESTS;
use crate::{DataFile, Format, Lake};

const MIN_SPLITS_PER_READER: u64 = 4;
/// A smaller file is not worth a request for its footer just to cut it.
const MIN_BYTES_TO_CUT: u64 = 1 << 20;

#[derive(Debug, Clone, Copy)]
pub struct SplitLimits {
    pub bytes: u64,
    /// How many small files of one folder a split may have.
    pub files: usize,
}

impl Default for SplitLimits {
    fn default() -> Self {
        Self {
            bytes: 64 << 20,
            files: 1,
        }
    }
}

/// A split's handle holds one or more.
#[derive(Debug, Serialize, Deserialize)]
pub struct Piece {
    pub file: DataFile,
    pub(crate) part: Part,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Part {
    Whole,
    RowGroups(RowRuns),
    /// The lines that begin after the first of these bytes, or just after the last.
    Bytes(Range<u64>),
}

impl Piece {
    pub fn whole(file: DataFile) -> Self {
        let part = Part::Whole;
        Self { file, part }
    }

    /// Reads the pieces of a split, one after another.
    pub fn read_all(
        split: &Split,
        read: impl FnMut(Self) -> BatchStream + Send + 'static,
    ) -> BatchStream {
        match split.handle.decode::<Vec<Self>>() {
            Ok(pieces) => stream::iter(pieces).flat_map(read).boxed(),
            Err(error) => stream::iter([Err(error)]).boxed(),
        }
    }
}

impl Lake {
    /// The splits of `files`, which hold about `total_bytes`, less those that the constraint rules
    /// out by the time their turn comes.
    pub fn splits(
        self: Arc<Self>,
        scan: Arc<Scan>,
        files: BoxStream<'static, Result<Arc<DataFile>>>,
        total_bytes: u64,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        if scan.is_steady {
            return self.steady_splits(scan, files, constraint);
        }
        let limits = self.split_limits;
        let mut sizes = SplitSizes {
            bytes_left: total_bytes,
            readers: readers.max(1) as u64,
            most: limits.bytes,
        };
        let min_bytes_to_cut = sizes.next().max(MIN_BYTES_TO_CUT).min(limits.bytes).max(1);
        let early_scan = Arc::clone(&scan);
        let mut files = selected(files, &scan, constraint.clone())
            .map_ok(move |(file, selection)| {
                Arc::clone(&self).with_statistics(
                    file,
                    selection,
                    Arc::clone(&early_scan),
                    min_bytes_to_cut,
                )
            })
            .try_buffered(CONCURRENT_REQUESTS);
        let splits = try_stream! {
            let mut small = Bundle::default();
            while let Some((file, chosen, statistics)) = files.try_next().await? {
                let size = file.entry.size;
                if limits.files > 1 && size <= min_bytes_to_cut {
                    if !small.takes(&file, limits.files, min_bytes_to_cut) {
                        yield std::mem::take(&mut small).into_split()?;
                    }
                    sizes.pass(size);
                    let known = file.known();
                    small.add(Piece { file, part: chosen.map_or(Part::Whole, Part::RowGroups) }, known);
                } else if let Some(statistics) = statistics {
                    let groups = row_groups(&*statistics, &file, &scan)?.into_iter();
                    let mut groups = groups.filter(|group| chosen.as_ref().is_none_or(|it| it.contains_key(&group.index)));
                    while let Some((run, known)) = next_run(&mut groups, &mut sizes, &constraint) {
                        let rows = |group| chosen.as_ref().and_then(|it| it.get(&group).cloned()).unwrap_or_default();
                        let part = Part::RowGroups(run.into_iter().map(|group| (group, rows(group))).collect());
                        yield split(&file, part, known)?;
                    }
                } else if matches!(&file.format, Format::Lines(format, Compression::None) if format.can_be_cut()) {
                    sizes.pass(size);
                    for start in (0..size).step_by(min_bytes_to_cut as usize) {
                        yield split(&file, Part::Bytes(start..size.min(start + min_bytes_to_cut)), file.known())?;
                    }
                } else {
                    sizes.pass(size);
                    yield split(&file, chosen.map_or(Part::Whole, Part::RowGroups), file.known())?;
                }
            }
            if !small.pieces.is_empty() {
                yield small.into_split()?;
            }
        };
        splits.boxed()
    }

    /// With the row groups that an index has chosen, and the statistics by which to cut the file.
    async fn with_statistics(
        self: Arc<Self>,
        file: DataFile,
        selection: Selection,
        scan: Arc<Scan>,
        min_bytes_to_cut: u64,
    ) -> Result<(DataFile, Option<RowRuns>, Option<Arc<dyn Statistics>>)> {
        let chosen = match selection {
            Selection::Uncut => return Ok((file, None, None)),
            Selection::Groups(groups) => Some(groups),
            Selection::All | Selection::Nothing => None,
        };
        let statistics = match file.rows_in_place_of_content(&scan) {
            Some(_) => None,
            None if file.entry.size > min_bytes_to_cut => statistics(&self.storage, &file).await?,
            None => cached_statistics(&file),
        };
        Ok((file, chosen, statistics))
    }
}

/// Splits shrink toward the end of a scan, so that few are needed and yet readers finish together.
struct SplitSizes {
    bytes_left: u64,
    readers: u64,
    most: u64,
}

impl SplitSizes {
    fn next(&self) -> u64 {
        (self.bytes_left / self.readers / MIN_SPLITS_PER_READER).min(self.most)
    }

    fn pass(&mut self, bytes: u64) {
        self.bytes_left = self.bytes_left.saturating_sub(bytes);
    }
}

/// The pieces of one split, and what is known of all their rows.
#[derive(Default)]
struct Bundle {
    pieces: Vec<Piece>,
    known: Conjunction,
    bytes: u64,
}

impl Bundle {
    /// Files of other folders are of other partitions, which a join may yet rule out.
    fn takes(&self, file: &DataFile, max_files: usize, max_bytes: u64) -> bool {
        let folder = |file: &DataFile| {
            file.entry
                .location
                .to_string()
                .rsplit_once('/')
                .map(|(it, _)| it.to_owned())
        };
        self.pieces.first().is_none_or(|first| {
            self.pieces.len() < max_files
                && self.bytes + file.entry.size <= max_bytes
                && folder(&first.file) == folder(file)
        })
    }

    fn add(&mut self, piece: Piece, known: Conjunction) {
        self.known = if self.pieces.is_empty() {
            known
        } else {
            span(known, &self.known)
        };
        self.bytes += piece.file.entry.size;
        self.pieces.push(piece);
    }

    fn into_split(self) -> Result<Split> {
        let mut versions = self.pieces.iter().map(|it| it.file.entry.version().0);
        Ok(Split {
            version: Some(Version(versions.join(","))),
            known: self.known,
            ..Split::new(Handle::new(&self.pieces)?)
        })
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

pub(crate) fn span(left: Conjunction, right: &Conjunction) -> Conjunction {
    left.into_iter()
        .filter_map(|(column, domain)| Some((column, domain.union(right.get(&column)?).widened(1))))
        .collect()
}

pub(crate) fn split(file: &DataFile, part: Part, known: Conjunction) -> Result<Split> {
    let (mut bundle, file) = (Bundle::default(), file.clone());
    bundle.add(Piece { file, part }, known);
    bundle.into_split()
}
