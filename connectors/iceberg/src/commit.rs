//! Commits a write, on the coordinator: once, and again on what others committed first.

use std::collections::{HashMap, HashSet};
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use iceberg::spec::{FormatVersion, MAIN_BRANCH, Operation, TableMetadata, TableMetadataBuilder};
use tokio::sync::{Mutex, MutexGuard};
use tokio::time::{Instant, sleep};
use tributary_lake::CONCURRENT_REQUESTS;
use tributary_spi::{Checkpoint, Error, ErrorCode, Result, Scan, Session};

use crate::conflicts::{conflict, with_their_deletes};
use crate::manifest::{Content, ContentFile};
use crate::metadata::Metadata;
use crate::plan::by_path;
use crate::removal::Removals;
use crate::snapshot::Delta;
use crate::table::{OpenTable, Shown};
use crate::write::{Fragment, Target};
use crate::{Iceberg, against_rules};

const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
const PATIENCE_MS: u64 = 300_000;

/// This node's commits to one table go one at a time, and so compete only with other nodes'.
#[derive(Debug, Default)]
pub struct Turns {
    locks: [Mutex<()>; 32],
    hasher: RandomState,
}

pub struct Attempts<'a> {
    iceberg: &'a Iceberg,
    session: &'a Session,
    table: &'a OpenTable,
    made: u32,
    most: u32,
    deadline: Instant,
    _turn: MutexGuard<'a, ()>,
}

impl Attempts<'_> {
    /// The table as it is now.
    pub async fn next(&mut self) -> Result<Metadata> {
        let (name, first) = (&self.table.handle.name, &self.table.metadata);
        self.made += 1;
        if first.file.is_none() {
            return (self.made == 1)
                .then(|| first.clone())
                .ok_or_else(|| Error::table_exists(name));
        }
        if self.made > 1 {
            if self.made > self.most || Instant::now() > self.deadline {
                let message = format!(
                    "Cannot commit to '{name}': others came first {} times. Nothing was changed",
                    self.made - 1
                );
                return Err(Error::new(ErrorCode::IcebergCommitError, message));
            }
            sleep(
                (FIRST_PAUSE * self.made)
                    .min(LONGEST_PAUSE)
                    .mul_f64(rand::random()),
            )
            .await;
        }
        let now = self
            .iceberg
            .catalog
            .load(name)
            .await?
            .ok_or_else(|| Error::no_table(name))?;
        match now.uuid() == first.uuid() {
            true => Ok(now),
            false => Err(conflict(self.table, "the table was replaced")),
        }
    }

    /// `false` if another came first.
    pub async fn commit(&self, base: &Metadata, next: TableMetadataBuilder) -> Result<bool> {
        let next = next.build().map_err(against_rules)?;
        if next.changes.is_empty() && base.file.is_some() {
            return Ok(true);
        }
        self.iceberg
            .catalog
            .commit(
                &self.table.handle.name,
                base,
                next,
                &self.session.identity.user,
            )
            .await
    }
}

/// A write's own files, and what it removes.
struct Work<'a> {
    session: &'a Session,
    target: &'a Target,
    before: OpenTable,
    reads: &'a [Arc<Scan>],
    data: Vec<ContentFile>,
    removals: Removals,
    /// By the data file. They serve every attempt.
    deletes: HashMap<String, ContentFile>,
}

impl Iceberg {
    pub async fn attempts<'a>(
        &'a self,
        session: &'a Session,
        table: &'a OpenTable,
    ) -> Result<Attempts<'a>> {
        let Turns { locks, hasher } = &*self.turns;
        let turn = locks[hasher.hash_one(&table.handle.name) as usize % locks.len()]
            .lock()
            .await;
        let patience = table
            .metadata
            .property::<u32>("commit.retry.total-timeout-ms")?
            .map_or(PATIENCE_MS, u64::from);
        Ok(Attempts {
            iceberg: self,
            session,
            table,
            made: 0,
            most: table
                .metadata
                .property("commit.retry.num-retries")?
                .unwrap_or(u32::MAX)
                .saturating_add(1),
            deadline: Instant::now() + Duration::from_millis(patience),
            _turn: turn,
        })
    }

    pub async fn table_before(&self, target: &Target) -> Result<OpenTable> {
        match target {
            Target::Create(name, staged) => Ok(OpenTable::present(
                name.clone(),
                Metadata::unborn(TableMetadata::clone(staged)),
            )),
            Target::Append(table)
            | Target::Change(table, _)
            | Target::Rewrite(table)
            | Target::Replace(table)
            | Target::Upsert(table, _) => self.open(table.clone()).await,
        }
    }

    pub async fn commit_rows(
        &self,
        session: &Session,
        target: &Target,
        fragments: Vec<Fragment>,
        reads: &[Arc<Scan>],
    ) -> Result<()> {
        let before = self.table_before(target).await?;
        let mut work = Work {
            session,
            target,
            before,
            reads,
            data: Vec::new(),
            removals: Removals::default(),
            deletes: HashMap::new(),
        };
        let mut outcome = Ok(());
        for fragment in fragments {
            match fragment {
                Fragment::File(file) => work.data.push(file),
                Fragment::Removed(path, bitmap) => {
                    outcome = outcome.and(work.removals.add_fragment(path, &bitmap))
                }
                Fragment::Sketch(..) => {}
            }
        }
        if outcome.is_ok() {
            outcome = self.commit_work(&mut work).await;
        }
        if outcome
            .as_ref()
            .is_err_and(|error| error.code != ErrorCode::OutcomeUnknown)
        {
            let files = work.data.into_iter().chain(work.deletes.into_values());
            self.files
                .discard(&Vec::from_iter(files.map(|it| it.path)))
                .await;
        }
        outcome
    }

    async fn commit_work(&self, work: &mut Work<'_>) -> Result<()> {
        let before = work.before.clone();
        let mut attempts = self.attempts(work.session, &before).await?;
        loop {
            let base = attempts.next().await?;
            let adding = |operation| Delta {
                added: work.data.clone(),
                ..Delta::new(operation)
            };
            let mut delta = match work.target {
                Target::Create(..) | Target::Append(_) => adding(Operation::Append),
                Target::Upsert(..) => adding(Operation::Overwrite),
                Target::Replace(_) => {
                    let live = self.live_entries(&base).await?;
                    Delta {
                        removed: live.iter().map(|it| it.file.path.clone()).collect(),
                        ..adding(Operation::Overwrite)
                    }
                }
                Target::Change(_, kind) => {
                    self.check_reads(work.session, &before, &base, *kind, work.reads)
                        .await?;
                    self.change(work, &base).await?
                }
                Target::Rewrite(_) => {
                    let Shown::Rewritten(rewrite) = &before.handle.shown else {
                        return Err(Error::internal("A rewrite names no files"));
                    };
                    self.rewrite(&before, rewrite, work.data.clone(), &base)
                        .await?
                }
            };
            if let Some(Checkpoint {
                key,
                previous,
                next,
            }) = work.session.step.as_ref().map(|it| &it.checkpoint)
            {
                if base.properties().get(key) != previous.as_ref() {
                    return Err(conflict(&before, "another run of its job came first"));
                }
                delta.properties.insert(key.clone(), next.clone());
            }
            if self
                .commit_delta(work.session, &attempts, &base, delta)
                .await?
            {
                return Ok(());
            }
        }
    }

    /// `false` if another came first. It clears away its own manifests, unless they may be in use.
    pub async fn commit_delta(
        &self,
        session: &Session,
        attempts: &Attempts<'_>,
        base: &Metadata,
        delta: Delta,
    ) -> Result<bool> {
        let (id, mut written) = (rand::random_range(1..i64::MAX), Vec::new());
        let commit = async {
            let mut next = base
                .builder()
                .set_properties(delta.properties.clone())
                .map_err(against_rules)?;
            if delta.changes_files() || base.file.is_none() {
                let snapshot = self
                    .files
                    .next_snapshot(session, base, id, delta, &mut written)
                    .await?;
                next = next
                    .add_snapshot(snapshot)
                    .and_then(|it| it.set_ref(MAIN_BRANCH, base.main_at(id)))
                    .map_err(against_rules)?;
            }
            attempts.commit(base, next).await
        };
        match commit.await {
            Ok(true) => Ok(true),
            Err(error) if error.code == ErrorCode::OutcomeUnknown => {
                let now = self
                    .catalog
                    .load(&attempts.table.handle.name)
                    .await
                    .ok()
                    .flatten();
                now.filter(|it| it.snapshot_by_id(id).is_some())
                    .map(|_| true)
                    .ok_or(error)
            }
            outcome => {
                self.files.discard(&written).await;
                outcome
            }
        }
    }

    /// A file that loses all its rows goes, and any other gets a delete file.
    async fn change(&self, work: &mut Work<'_>, base: &Metadata) -> Result<Delta> {
        let now = OpenTable::present(work.before.handle.name.clone(), base.clone());
        let (was, is) = (
            self.all_tasks(&work.before).await?,
            self.all_tasks(&now).await?,
        );
        let (was_by_path, is_by_path) = (by_path(&was), by_path(&is));
        let (mut whole, mut partly) = (HashSet::new(), Vec::new());
        for (path, positions) in &work.removals.0 {
            let task = *is_by_path
                .get(path.as_str())
                .ok_or_else(|| conflict(&now, "another removed or rewrote rows that it changes"))?;
            let is_as_read = was_by_path
                .get(path.as_str())
                .is_some_and(|it| it.has_same_deletes(task));
            // Which rows an equality delete leaves takes a read of the file, which only a conflict is worth.
            if is_as_read
                && task
                    .deletes
                    .iter()
                    .any(|it| it.file.content == Content::EqualityDeletes)
            {
                partly.push((task, positions));
                continue;
            }
            let live = self.live_positions(work.session, &now, task).await?;
            match (positions.is_subset(&live), positions.len() == live.len()) {
                (false, _) => return Err(conflict(&now, "another changed the same rows")),
                (true, true) => drop(whole.insert(path.clone())),
                (true, false) => partly.push((task, positions)),
            }
        }
        if !partly.is_empty() && base.format_version() == FormatVersion::V1 {
            return Err(Error::not_supported(
                "Iceberg table updates require at least format version 2",
            ));
        }
        let missing = partly
            .iter()
            .filter(|(task, _)| !work.deletes.contains_key(task.path()));
        let writes: Vec<_> = missing
            .map(|(task, positions)| self.write_position_deletes(base, &task.data.file, positions))
            .collect();
        let (mut failure, files) = (
            Ok(()),
            stream::iter(writes)
                .buffer_unordered(CONCURRENT_REQUESTS)
                .collect::<Vec<_>>()
                .await,
        );
        for file in files {
            failure = failure.and(file.map(|it| {
                drop(
                    work.deletes
                        .insert(it.referenced_file.clone().unwrap_or_default(), it),
                )
            }));
        }
        failure?;
        let deletes = partly
            .iter()
            .filter_map(|(task, _)| work.deletes.get(task.path()));
        let operation = match (work.data.is_empty(), work.removals.0.is_empty()) {
            (true, _) => Operation::Delete,
            (false, true) => Operation::Append,
            (false, false) => Operation::Overwrite,
        };
        Ok(Delta {
            added: work.data.iter().chain(deletes).cloned().collect(),
            removed: with_their_deletes(&is, whole),
            ..Delta::new(operation)
        })
    }
}
