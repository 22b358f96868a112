//! Decodes the stripes of one split.
//!
//! The library's own reader is not used: given rows to skip, it reads on past the end of a run.

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, new_null_array};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use async_stream::try_stream;
use chrono_tz::Tz;
use futures::StreamExt;
use orc_rust::array_decoder::{ArrayBatchDecoder, array_decoder_factory};
use orc_rust::projection::ProjectionMask;
use orc_rust::proto::stream::Kind;
use orc_rust::proto::{ColumnEncoding, RowIndex, StripeFooter};
use orc_rust::stripe::{Stripe, StripeMetadata};
use tributary_spi::{Conjunction, ErrorCode, Result, RowRuns, SqlType};

use super::flat::{FlatColumn, Input, has_negative_fractions};
use super::messages::{Fetched, decode, encode};
use super::schema::settle;
use super::tail::{Tail, stripe_footer};
use crate::matching::Wanted;
use crate::read::{Decoded, DecodedStream, FileRead};
use crate::row_groups::matching_row_groups;
use crate::storage::OpenFile;

/// With no `stripes`, reads all that may match.
pub(crate) fn read(read: Arc<FileRead>, stripes: Option<RowRuns>) -> DecodedStream {
    let decoded = try_stream! {
        let file = read.open().await?;
        let tail = Tail::of(&file).await?;
        read.check_file(&tail.index, tail.metadata.number_of_rows())?;
        let all = tail.metadata.stripe_metadatas();
        let mut matching = matching_row_groups(&*tail, &read.file, &read.request.scan)?;
        matching.retain(|index| stripes.as_ref().is_none_or(|chosen| chosen.contains_key(index)));
        read.count_skipped("stripes_skipped_by_statistics", stripes.as_ref().map_or(all.len(), |it| it.len()) - matching.len());
        let columns = locate(&read, &tail)?;
        for index in matching {
            let first_row: u64 = all[..index].iter().map(StripeMetadata::number_of_rows).sum();
            let footer = stripe_footer(&file, &tail.metadata, &all[index]).await?;
            let stripe = StripeRead { read: &read, file: &file, tail: &tail, columns: &columns, place: &all[index], footer };
            let chosen = read.chosen_rows(stripes.as_ref(), index, all[index].number_of_rows());
            let runs = overlaps(&stripe.matching_runs().await?, &chosen);
            if runs.is_empty() {
                continue;
            }
            let mut decoders = stripe.decoders().await?;
            let (mut next, step) = (0, read.batch_size());
            for run in runs {
                for start in (next..run.start).step_by(step) {
                    stripe.skip(&mut decoders, step.min(run.start - start))?;
                }
                for start in run.clone().step_by(step) {
                    yield stripe.next(&mut decoders, first_row + start as u64, step.min(run.end - start))?;
                }
                next = run.end;
            }
        }
    };
    decoded.boxed()
}

/// The rows that are in both lists of runs.
fn overlaps(matching: &[Range<usize>], chosen: &[Range<u64>]) -> Vec<Range<usize>> {
    let pairs = matching
        .iter()
        .flat_map(|one| chosen.iter().map(move |other| (one, other)));
    let shared = pairs
        .map(|(one, other)| one.start.max(other.start as usize)..one.end.min(other.end as usize));
    shared.filter(|run| !run.is_empty()).collect()
}

/// A column that is read, and its position in the file unless that lacks it.
type Located<'a> = (Wanted<'a>, Option<usize>);
type Decoders = Vec<Option<Decoder>>;

enum Decoder {
    Flat(Box<FlatColumn>),
    /// With the layout that its arrays are settled into.
    Library(Box<dyn ArrayBatchDecoder>, DataType),
}

impl Decoder {
    fn next(&mut self, rows: usize) -> Result<ArrayRef, ArrowError> {
        match self {
            Self::Flat(column) => column.next(rows),
            Self::Library(decoder, layout) => settle(&decoder.next_batch(rows, None)?, layout),
        }
    }

    fn skip(&mut self, rows: usize) -> Result<(), ArrowError> {
        match self {
            Self::Flat(column) => column.next(rows).map(drop),
            Self::Library(decoder, _) => Ok(decoder.skip_values(rows, None)?),
        }
    }
}

fn locate<'a>(read: &'a FileRead, tail: &Tail) -> Result<Vec<Located<'a>>> {
    let entry = &read.file.entry;
    let locate = |wanted: Wanted<'a>| {
        let position = wanted.find(&tail.index);
        if let Some(layout) = position.map(|it| tail.fields[it].data_type()) {
            let ty = SqlType::from_arrow(layout).map_err(|error| {
                entry.error(
                    error.code,
                    format_args!("column '{}': {error}", wanted.column.name),
                )
            })?;
            wanted.check(entry, &ty, layout)?;
        }
        Ok((wanted, position))
    };
    read.stored_columns().map(locate).collect()
}

struct StripeRead<'a> {
    read: &'a FileRead,
    file: &'a OpenFile,
    tail: &'a Tail,
    columns: &'a [Located<'a>],
    place: &'a StripeMetadata,
    footer: StripeFooter,
}

impl StripeRead<'_> {
    /// The streams that `is_wanted` by their column and kind: each one's column, and its bytes.
    fn streams(&self, is_wanted: impl Fn(usize, Kind) -> bool) -> (Vec<usize>, Vec<Range<u64>>) {
        let (mut start, mut found) = (self.place.offset(), (Vec::new(), Vec::new()));
        for stream in &self.footer.streams {
            let (column, end) = (
                stream.column() as usize,
                start.saturating_add(stream.length()),
            );
            if end > start && is_wanted(column, stream.kind()) {
                found.extend([(column, start..end)]);
            }
            start = end;
        }
        found
    }

    /// The rows of the row groups that may match.
    async fn matching_runs(&self) -> Result<Vec<Range<usize>>> {
        let (tail, entry, constraint) = (
            self.tail,
            &self.file.entry,
            &self.read.request.scan.constraint,
        );
        let rows = self.place.number_of_rows() as usize;
        let stride = tail
            .metadata
            .row_index_stride()
            .filter(|it| *it > 0)
            .unwrap_or(rows)
            .max(1);
        let mut constrained: BTreeSet<_> = constraint
            .alternatives()
            .iter()
            .flat_map(Conjunction::keys)
            .copied()
            .collect();
        constrained.extend(constraint.keys().map(|(column, _)| column));
        let column_of = |id: usize| {
            let mut stored = self
                .columns
                .iter()
                .filter_map(|(wanted, position)| Some((*wanted, (*position)?)));
            stored.find(|(wanted, position)| {
                tail.column_id(*position) == id && constrained.contains(&wanted.index)
            })
        };
        let (ids, ranges) = self
            .streams(|id, kind| kind == Kind::RowIndex && rows > stride && column_of(id).is_some());
        if ids.is_empty() {
            return Ok(Vec::from_iter(Some(0..rows)));
        }
        let mut indexes = Vec::new();
        for (id, stored) in ids.into_iter().zip(self.file.read_ranges(&ranges).await?) {
            let index: RowIndex = decode(stored, tail.metadata.compression())
                .map_err(|error| entry.bad_data(error))?;
            indexes.extend(
                column_of(id)
                    .filter(|_| index.entry.len() == rows.div_ceil(stride))
                    .zip(Some(index)),
            );
        }
        let (mut runs, mut skipped): (Vec<Range<usize>>, _) = (Vec::new(), 0);
        for (group, start) in (0..rows).step_by(stride).enumerate() {
            let end = rows.min(start + stride);
            let known = indexes.iter().map(|((wanted, position), index)| {
                let (statistics, rows) =
                    (index.entry[group].statistics.as_ref(), (end - start) as u64);
                (
                    wanted.index,
                    tail.chunk(entry, *position, *wanted, statistics, rows)
                        .domain(rows),
                )
            });
            match runs.last_mut() {
                _ if !constraint.may_match(&known.collect()) => skipped += 1,
                Some(last) if last.end == start => last.end = end,
                _ => runs.push(start..end),
            }
        }
        self.read
            .count_skipped("row_groups_skipped_by_statistics", skipped);
        Ok(runs)
    }

    async fn decoders(&self) -> Result<Decoders> {
        let (tail, entry) = (self.tail, &self.file.entry);
        let root = tail.metadata.root_data_type();
        let ids = self
            .columns
            .iter()
            .filter_map(|(_, position)| Some(tail.column_id((*position)?)));
        let projected = root.project(&ProjectionMask::roots(root, ids));
        let is_index = |kind| {
            matches!(
                kind,
                Kind::RowIndex | Kind::BloomFilter | Kind::BloomFilterUtf8
            )
        };
        let (_, ranges) =
            self.streams(|id, kind| projected.contains_column_index(id) && !is_index(kind));
        let streams = self.file.read_ranges(&ranges).await?;
        let mut fetched = Fetched(
            ranges
                .iter()
                .map(|range| range.start)
                .zip(streams)
                .collect(),
        );
        self.check_fractions(&fetched)?;
        let footer = StripeFooter {
            writer_timezone: self.writer_zone()?,
            ..self.footer.clone()
        };
        fetched.0.insert(
            self.place.footer_offset(),
            encode(&footer, tail.metadata.compression()).into(),
        );
        let stripe = Stripe::new(&mut fetched, &tail.metadata, &projected, self.place)
            .map_err(|error| entry.bad_data(error))?;
        let decoder = |position: usize| {
            let (id, layout) = (tail.column_id(position), tail.fields[position].data_type());
            if self.is_flat(position) {
                let column = FlatColumn::new(layout, self.encoding(id)?, |kind| {
                    self.input(&fetched, id, kind)
                });
                return Ok(Decoder::Flat(Box::new(
                    column.map_err(|error| entry.bad_data(error))?,
                )));
            }
            let mut columns = stripe.columns().iter();
            let column = columns.find(|it| it.column_id() as usize == id);
            let column = column.ok_or_else(|| entry.undecodable())?;
            array_decoder_factory(column, tail.decoder_fields[position].data_type(), &stripe)
                .map(|it| Decoder::Library(it, layout.clone()))
                .map_err(|error| entry.bad_data(error))
        };
        self.columns
            .iter()
            .map(|(_, position)| position.map(decoder).transpose())
            .collect()
    }

    /// Whether the column at a position in the file is decoded without the library.
    fn is_flat(&self, position: usize) -> bool {
        self.read.request.selective
            && FlatColumn::can_decode(self.tail.fields[position].data_type())
    }

    fn encoding(&self, id: usize) -> Result<&ColumnEncoding> {
        self.footer
            .columns
            .get(id)
            .ok_or_else(|| self.file.entry.bad_data("a column has no encoding"))
    }

    fn input(&self, fetched: &Fetched, id: usize, kind: Kind) -> Input {
        let (_, ranges) = self.streams(|column, its_kind| (column, its_kind) == (id, kind));
        let stored = ranges.first().and_then(|it| fetched.0.get(&it.start));
        Input::new(
            stored.cloned().unwrap_or_default(),
            self.tail.metadata.compression(),
        )
    }

    fn check_fractions(&self, fetched: &Fetched) -> Result<()> {
        let entry = &self.file.entry;
        for id in &self.tail.doubtful_timestamps {
            let found = has_negative_fractions(
                self.input(fetched, *id, Kind::Secondary),
                self.encoding(*id)?,
            );
            if found.map_err(|error| entry.bad_data(error))? {
                return Err(entry.bad_data("a timestamp before 1970 has a negative fraction of a second, which ORC does not allow"));
            }
        }
        Ok(())
    }

    /// The library panics on a zone that it does not know. A fixed offset does not change what
    /// the clock showed, so it can be left out.
    fn writer_zone(&self) -> Result<Option<String>> {
        let has_times =
            |(wanted, _): &Located<'_>| wanted.column.ty.to_string().contains("timestamp");
        match self.footer.writer_timezone() {
            zone if zone.parse::<Tz>().is_ok() => Ok(Some(zone.to_owned())),
            zone if zone.is_empty()
                || zone.starts_with("GMT")
                || !self.columns.iter().any(has_times) =>
            {
                Ok(None)
            }
            zone => Err(self.file.entry.error(
                ErrorCode::NotSupported,
                format_args!("it was written in the unknown time zone '{zone}'"),
            )),
        }
    }

    fn skip(&self, decoders: &mut Decoders, rows: usize) -> Result<()> {
        let skipped = decoders
            .iter_mut()
            .flatten()
            .try_for_each(|it| it.skip(rows));
        skipped.map_err(|error| self.file.entry.bad_data(error))
    }

    fn next(&self, decoders: &mut Decoders, first_row: u64, rows: usize) -> Result<Decoded> {
        let entry = &self.file.entry;
        let mut arrays = Vec::with_capacity(decoders.len());
        for ((wanted, _), decoder) in self.columns.iter().zip(decoders) {
            arrays.push(match decoder {
                Some(decoder) => wanted.conform(
                    entry,
                    &decoder.next(rows).map_err(|error| entry.bad_data(error))?,
                )?,
                None => new_null_array(&wanted.column.ty.arrow_type(), rows),
            });
        }
        let positions = self.read.positions(first_row..first_row + rows as u64);
        Ok(Decoded {
            arrays,
            rows,
            positions,
        })
    }
}
