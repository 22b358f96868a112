//! Cuts each file in a way that depends on no other, so that what a worker keeps of a split serves
//! later queries, whatever they skip and however the table has grown.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::Arc;

use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use itertools::Itertools;
use tributary_spi::{
    Conjunction, Home, LiveConstraint, Result, RowRuns, Scan, Selection, Split, SplitStream,
};

use crate::format::Compression;
use crate::indexing::selected;
use crate::row_groups::{RowGroup, row_groups, statistics};
use crate::splits::{Part, span, split};
use crate::storage::CONCURRENT_REQUESTS;
use crate::{DataFile, Format, Lake};

const SPLITS_PER_FILE: u64 = 16;
const MIN_BYTES: u64 = 4 << 20;

/// With the number of the step of its file in which it begins.
type Cut = (u64, Part, Conjunction);

impl Lake {
    pub(crate) fn steady_splits(
        self: Arc<Self>,
        scan: Arc<Scan>,
        files: BoxStream<'static, Result<Arc<DataFile>>>,
        constraint: LiveConstraint,
    ) -> SplitStream {
        selected(files, &scan, constraint.clone())
            .map_ok(move |(file, selection)| {
                Arc::clone(&self).cut(file, selection, Arc::clone(&scan), constraint.clone())
            })
            .try_buffered(CONCURRENT_REQUESTS)
            .map_ok(|splits| stream::iter(splits).map(Ok))
            .try_flatten()
            .boxed()
    }

    async fn cut(
        self: Arc<Self>,
        file: DataFile,
        selection: Selection,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
    ) -> Result<Vec<Split>> {
        let size = file.entry.size;
        let step = (size / SPLITS_PER_FILE).max(MIN_BYTES);
        let step = step.min(self.split_limits.bytes).max(1);
        let chosen = match selection {
            Selection::Groups(groups) => Some(groups),
            _ => None,
        };
        // The footer may show that all rows pass, and then what is kept outlasts that filter.
        let is_unknown = |column: &usize| file.stores(*column) && !file.bounds.contains_key(column);
        let has_use = size > step
            || scan
                .constraint
                .alternatives()
                .iter()
                .flat_map(|it| it.keys())
                .any(is_unknown);
        let footer = match has_use && file.rows_in_place_of_content(&scan).is_none() {
            true => statistics(&self.storage, &file).await?,
            false => None,
        };
        let cuts = match (footer, &file.format) {
            (Some(footer), _) => {
                let groups = row_groups(&*footer, &file, &scan)?;
                runs(groups, step, chosen.as_ref(), &constraint)
            }
            (_, Format::Lines(format, Compression::None)) if format.can_be_cut() => {
                let bytes = |number: u64| number * step..size.min((number + 1) * step);
                (0..size.div_ceil(step))
                    .map(|number| (number, Part::Bytes(bytes(number)), file.known()))
                    .collect()
            }
            _ => vec![(0, chosen.map_or(Part::Whole, Part::RowGroups), file.known())],
        };
        let blocks = self.storage.blocks(&file.entry).await;
        let hasher = BuildHasherDefault::<DefaultHasher>::default();
        let with_home = |(number, part, known): Cut| {
            let home = Home {
                key: hasher.hash_one((&file.entry.location, number)),
                hosts: blocks.hosts_at(number * step + step.min(size) / 2),
            };
            Ok(Split {
                home,
                ..split(&file, part, known)?
            })
        };
        cuts.into_iter().map(with_home).collect()
    }
}

/// The row groups that may match, together with those that begin in the same step.
fn runs(
    groups: Vec<RowGroup>,
    step: u64,
    chosen: Option<&RowRuns>,
    constraint: &LiveConstraint,
) -> Vec<Cut> {
    let mut end = 0_u64;
    let needed = groups.into_iter().filter_map(|group| {
        let number = end / step;
        end = end.saturating_add(group.stored_bytes);
        let rows = chosen.map_or(Some(Vec::new()), |it| it.get(&group.index).cloned())?;
        (constraint.admits(&group.known))
            .then(|| (number, RowRuns::from([(group.index, rows)]), group.known))
    });
    let joined = needed.coalesce(|(number, mut rows, known), next| {
        if number != next.0 {
            return Err(((number, rows, known), next));
        }
        rows.extend(next.1);
        Ok((number, rows, span(known, &next.2)))
    });
    joined
        .map(|(number, rows, known)| (number, Part::RowGroups(rows), known))
        .collect()
}
