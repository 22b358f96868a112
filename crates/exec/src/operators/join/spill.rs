//! A join whose build side does not fit in memory.
//!
//! Both sides are dealt into buckets on disk by their keys, and each pair of buckets is joined in
//! turn. A bucket that is still too large is dealt again. One that dealing does not shrink, because
//! its rows share a key, is joined a part at a time.

use std::sync::Arc;

use arrow::array::UInt32Array;
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use async_stream::try_stream;
use datafusion::error::Result;
use datafusion::execution::SpillFile;
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_plan::SpillManager;
use futures::{StreamExt, TryStreamExt, stream};

use super::keys::{Keys, evaluate};
use super::run::{Batches, Run};
use super::table::Gathered;

const BUCKETS: usize = 16;

#[derive(Clone, Default)]
pub(super) struct Bucket {
    files: Vec<Arc<dyn SpillFile>>,
    rows: usize,
}

impl Bucket {
    pub fn extend(&mut self, other: Self) {
        self.files.extend(other.files);
        self.rows += other.rows;
    }
}

pub(super) enum Collected {
    InMemory(Gathered),
    OnDisk(Vec<Bucket>),
}

impl Run {
    /// `depth` is how often these rows have been dealt.
    pub async fn collect(&self, mut batches: Batches, depth: u64) -> Result<Collected> {
        let mut gathered = Gathered::new(self);
        while let Some(batch) = batches.try_next().await? {
            if let Err(refusal) = gathered.add(&batch) {
                if !self.context.runtime_env().disk_manager.tmp_files_enabled() {
                    return Err(refusal);
                }
                // Its memory is given back once its batches are written.
                let held = try_stream! {
                    let mut gathered = gathered;
                    for held in std::mem::take(&mut gathered.batches) {
                        yield held;
                    }
                    yield batch;
                };
                let all = held.chain(batches).boxed();
                let buckets = self.deal(all, self.plan.left().schema(), &self.build_keys, depth);
                return buckets.await.map(Collected::OnDisk);
            }
        }
        Ok(Collected::InMemory(gathered))
    }

    pub async fn deal_probe_side(&self, batches: Batches, depth: u64) -> Result<Vec<Bucket>> {
        self.deal(batches, self.plan.right().schema(), &self.probe_keys, depth)
            .await
    }

    fn files(&self, schema: SchemaRef) -> SpillManager {
        SpillManager::new(
            self.context.runtime_env(),
            self.spill_metrics.clone(),
            schema,
        )
    }

    async fn deal(
        &self,
        mut batches: Batches,
        schema: SchemaRef,
        keys: &[PhysicalExprRef],
        depth: u64,
    ) -> Result<Vec<Bucket>> {
        let manager = self.files(schema);
        let mut open: Vec<_> = (0..BUCKETS).map(|_| (None, 0)).collect();
        while let Some(batch) = batches.try_next().await? {
            let _timer = self.metrics.elapsed_compute().timer();
            let keys = Keys::new(&evaluate(keys, &batch)?, self.null_matches())?;
            let mut dealt = vec![Vec::new(); BUCKETS];
            for (row, hash) in keys.hashes(depth + 1).into_iter().enumerate() {
                let bucket = if keys.can_match(row) {
                    (hash >> 32) as usize
                } else {
                    row
                };
                dealt[bucket % BUCKETS].push(row as u32);
            }
            for (rows, (file, count)) in dealt
                .into_iter()
                .zip(&mut open)
                .filter(|(rows, _)| !rows.is_empty())
            {
                *count += rows.len();
                let file = match file {
                    Some(file) => file,
                    None => file.insert(manager.create_in_progress_file("a join")?),
                };
                file.append_batch(&take_record_batch(&batch, &UInt32Array::from(rows))?)?;
            }
        }
        let closed = open.into_iter().map(|(file, rows)| {
            let file = file.map(|mut file| file.finish()).transpose()?.flatten();
            Ok(Bucket {
                files: Vec::from_iter(file),
                rows,
            })
        });
        closed.collect()
    }

    fn read(&self, bucket: &Bucket, schema: SchemaRef) -> Batches {
        let manager = self.files(schema);
        let files = stream::iter(bucket.files.clone());
        files
            .map(move |file| manager.read_spill_as_stream_unbuffered(file, None))
            .try_flatten()
            .boxed()
    }

    /// Joins buckets that were dealt at this depth.
    pub fn join_buckets(
        self: Arc<Self>,
        build: Vec<Bucket>,
        probe: Vec<Bucket>,
        depth: u64,
    ) -> Batches {
        let all_rows: usize = build.iter().map(|bucket| bucket.rows).sum();
        Box::pin(try_stream! {
            for (build, probe) in build.into_iter().zip(probe) {
                if (build.rows == 0 && !self.keeps_unmatched_probe_rows()) || (probe.rows == 0 && !self.settles_build_rows()) {
                    continue;
                }
                let mut joined = match build.rows > all_rows / 2 {
                    true => Arc::clone(&self).join_in_parts(build, probe),
                    false => Arc::clone(&self).join_bucket(build, probe, depth + 1),
                };
                while let Some(batch) = joined.try_next().await? {
                    yield batch;
                }
            }
        })
    }

    fn join_bucket(self: Arc<Self>, build: Bucket, probe: Bucket, depth: u64) -> Batches {
        Box::pin(try_stream! {
            let probe = self.read(&probe, self.plan.right().schema());
            match self.collect(self.read(&build, self.plan.left().schema()), depth).await? {
                Collected::InMemory(gathered) => {
                    let (table, _) = gathered.into_table(&self)?;
                    for await batch in self.probe(&table, probe, None, true) {
                        yield batch?;
                    }
                    for batch in self.settle(&table) {
                        yield batch?;
                    }
                }
                Collected::OnDisk(build) => {
                    let probe = self.deal_probe_side(probe, depth).await?;
                    for await batch in Arc::clone(&self).join_buckets(build, probe, depth) {
                        yield batch?;
                    }
                }
            }
        })
    }

    fn join_in_parts(self: Arc<Self>, build: Bucket, probe: Bucket) -> Batches {
        Box::pin(try_stream! {
            let mut batches = self.read(&build, self.plan.left().schema());
            let (mut next, mut matched) = (batches.try_next().await?, Vec::new());
            while next.is_some() {
                let mut gathered = Gathered::new(&self);
                while let Some(batch) = &next {
                    match gathered.add(batch) {
                        Err(_) if !gathered.batches.is_empty() => break,
                        added => added?,
                    }
                    next = batches.try_next().await?;
                }
                let (table, _) = gathered.into_table(&self)?;
                let probe = self.read(&probe, self.plan.right().schema());
                for await batch in self.probe(&table, probe, Some(&mut matched), next.is_none()) {
                    yield batch?;
                }
                for batch in self.settle(&table) {
                    yield batch?;
                }
            }
        })
    }
}
