//! Chooses what one scan reads of each file, by the indexes of the columns that it filters.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use itertools::Itertools;
use tributary_exec::PlannedScan;
use tributary_index::Entry;
use tributary_spi::{Constraint, Counter, Error, ErrorCode, FilePruner, ListedFile, Selection};

use super::{IndexRecord, Indexes};
use crate::warnings::{WarningKind, Warnings};

struct Pruner {
    indexes: Arc<Indexes>,
    used: Vec<Used>,
    /// The column of each that is used.
    columns: Vec<usize>,
    warnings: Arc<Warnings>,
    seen: Counter,
    dropped: Counter,
    narrowed: Counter,
}

struct Used {
    record: Arc<IndexRecord>,
    /// Its storage has failed, and is not waited for again.
    is_unreachable: AtomicBool,
}

impl Indexes {
    /// `None` if no index is on a column that the scan filters.
    pub fn pruner(
        self: &Arc<Self>,
        planned: &PlannedScan,
        warnings: &Arc<Warnings>,
    ) -> Option<Arc<dyn FilePruner>> {
        let scan = &planned.scan;
        let filtered = scan
            .constraint
            .alternatives()
            .iter()
            .flat_map(|it| it.keys());
        let joined = planned
            .filters
            .iter()
            .filter_map(|it| scan.columns.get(it.position));
        let candidates = filtered.chain(joined);
        let with_column = |record: Arc<IndexRecord>| {
            let is_it = |column: &&usize| {
                scan.table
                    .columns
                    .get(**column)
                    .is_some_and(|it| it.name == record.column)
            };
            let (column, is_unreachable) =
                (*candidates.clone().find(is_it)?, AtomicBool::new(false));
            Some((
                Used {
                    record,
                    is_unreachable,
                },
                column,
            ))
        };
        let records = self.of_table(&planned.catalog, &scan.table.name);
        let (used, columns): (Vec<_>, _) = records.into_iter().filter_map(with_column).unzip();
        (!used.is_empty()).then(|| {
            Arc::new(Pruner {
                indexes: Arc::clone(self),
                used,
                columns,
                warnings: Arc::clone(warnings),
                seen: Counter::default(),
                dropped: Counter::default(),
                narrowed: Counter::default(),
            }) as _
        })
    }
}

impl Pruner {
    /// That of the first of these files, in the index at a position.
    async fn entry(&self, position: usize, files: &[ListedFile]) -> Option<Arc<Entry>> {
        let Used {
            record,
            is_unreachable,
        } = self.used.get(position)?;
        let key_of = |file: &ListedFile| *file.keys.get(position)?;
        let (key, stored) = (key_of(files.first()?)?, &self.indexes.files);
        let cached = stored.cached(record, key);
        if cached.is_some() || is_unreachable.load(Ordering::Relaxed) {
            return cached;
        }
        let upcoming = || files.iter().skip(1).filter_map(key_of).collect();
        stored
            .load(record, key, upcoming)
            .await
            .unwrap_or_else(|error| {
                // The other segments of one that is damaged still serve.
                let is_of_one_segment =
                    error.code == ErrorCode::HiveBadData && stored.has_manifest(record);
                is_unreachable.store(!is_of_one_segment, Ordering::Relaxed);
                self.warn(record, &error);
                None
            })
    }

    fn warn(&self, record: &IndexRecord, error: &Error) {
        // An update may have deleted the file since this query began.
        let now = self.indexes.find(&record.name).ok().flatten();
        let message = format!(
            "Index '{}' is passed over, and its files are scanned. {}",
            record.name, error.message
        );
        if now.is_some_and(|now| now.manifest == record.manifest)
            && self.warnings.add(WarningKind::UnreadableIndex, &message)
        {
            tracing::warn!("{message}");
        }
    }
}

#[async_trait]
impl FilePruner for Pruner {
    fn columns(&self) -> &[usize] {
        &self.columns
    }

    async fn select(&self, files: &[ListedFile], constraint: &Constraint) -> Vec<Selection> {
        let (mut selections, mut held) = (Vec::with_capacity(files.len()), Vec::new());
        for (number, file) in files.iter().enumerate() {
            held.clear();
            for (position, column) in self.columns.iter().enumerate() {
                held.extend(
                    self.entry(position, &files[number..])
                        .await
                        .map(|entry| (*column, entry)),
                );
            }
            let entries = held.iter().map(|(column, entry)| (*column, &**entry));
            let selection =
                tributary_index::select(&entries.collect_vec(), &file.known, constraint);
            self.dropped.add((selection == Selection::Nothing).into());
            self.narrowed
                .add(matches!(selection, Selection::Groups(_)).into());
            selections.push(selection);
            tokio::task::coop::consume_budget().await;
        }
        self.seen.add(files.len() as u64);
        selections
    }

    fn skipped_files(&self) -> u64 {
        self.dropped.get()
    }

    fn describe(&self) -> Option<String> {
        let names = self.used.iter().map(|it| &it.record.name).join(", ");
        Some(
            match (self.seen.get(), self.dropped.get(), self.narrowed.get()) {
                (0, ..) => format!("Indexes: {names}"),
                (seen, dropped, narrowed) => {
                    format!(
                        "Indexes: {names}; of {seen} files, {dropped} skipped and {narrowed} read in part"
                    )
                }
            },
        )
    }
}

impl fmt::Debug for Pruner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.describe().unwrap_or_default())
    }
}
