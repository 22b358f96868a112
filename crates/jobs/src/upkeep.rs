//! Runs the policies of all tables, which share one budget for compaction.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use arrow::array::AsArray;
use arrow::datatypes::{Float64Type, Int64Type};
use itertools::Itertools;
use tributary_spi::Result;
use tributary_sql::spell_text;
use tributary_state::Store;

use crate::record::{Policy, Work};
use crate::runner::{Runner, spelled};
use crate::scheduler::LOOK_INTERVAL;
use crate::{Host, Job, State};

/// Expiry and the search for orphans read all of a table's metadata, so they come every so many rounds.
const ROUNDS_PER_CLEANING: u64 = 10;

struct Tended {
    runner: Runner,
    policy: Policy,
    due: Instant,
    rounds: u64,
    /// The files and bytes of partitions that compaction did not improve, as when they were sorted already.
    settled: HashMap<String, (i64, u64)>,
}

/// A partition that could be written anew.
#[derive(Debug, Clone, PartialEq)]
struct Candidate {
    /// Its table, among those of the round.
    table: usize,
    procedure: &'static str,
    partition: String,
    files: i64,
    bytes: u64,
    priority: f64,
}

/// The most urgent that fit. The first is taken in any case, or a large one would never be.
fn within(budget: u64, mut candidates: Vec<Candidate>) -> Vec<Candidate> {
    candidates.sort_by(|one, other| other.priority.total_cmp(&one.priority));
    let mut spent: Option<u64> = None;
    candidates.retain(|it| {
        let total = spent.unwrap_or(0).saturating_add(it.bytes);
        let fits = spent.is_none() || total <= budget;
        spent = fits.then_some(total).or(spent);
        fits
    });
    candidates
}

fn array<'a>(texts: impl IntoIterator<Item = &'a String>) -> String {
    format!(
        "ARRAY[{}]",
        texts.into_iter().map(|it| spell_text(it)).join(", ")
    )
}

impl Tended {
    fn statement(&self, procedure: &str, extra: Option<String>) -> String {
        let (policy, text) = (&self.policy, |value: &Option<String>| {
            value.as_deref().map(spell_text)
        });
        let arguments = match procedure {
            "optimize" => vec![
                ("file_size_threshold", text(&policy.file_size_threshold)),
                ("strategy", text(&policy.strategy)),
                ("sort_by", policy.sort_by.as_ref().map(array)),
            ],
            "drop_partitions" => vec![
                ("time_to_live", text(&policy.time_to_live)),
                ("column", text(&policy.time_column)),
            ],
            "expire_snapshots" => vec![
                ("retention_threshold", text(&policy.snapshot_retention)),
                ("max_snapshots", Some(policy.max_snapshots.to_string())),
            ],
            "remove_orphan_files" => vec![("retention_threshold", text(&policy.orphan_retention))],
            _ => Vec::new(),
        };
        let mut given = arguments
            .into_iter()
            .filter_map(|(name, value)| Some(format!("\"{name}\" => {}", value?)))
            .chain(extra);
        format!(
            "ALTER TABLE {} EXECUTE {procedure}({})",
            spelled(&self.runner.job.target),
            given.join(", ")
        )
    }

    async fn execute(&self, procedure: &str) -> Result<()> {
        self.runner
            .run(self.statement(procedure, None), None)
            .await
            .map(drop)
    }

    fn is_cleaning(&self) -> bool {
        self.rounds.is_multiple_of(ROUNDS_PER_CLEANING)
    }

    async fn dry_run(&self, procedure: &'static str, table: usize) -> Result<Vec<Candidate>> {
        let statement = self.statement(procedure, Some("dry_run => true".to_owned()));
        let mut found = Vec::new();
        for batch in self.runner.run(statement, None).await?.batches {
            let [files, bytes] = [2, 3].map(|at| batch.column(at).as_primitive::<Int64Type>());
            let scores = batch.column(4).as_primitive::<Float64Type>();
            let names = batch.column(1).as_string_view();
            found.extend(scores.iter().enumerate().map(|(row, score)| Candidate {
                table,
                procedure,
                partition: names.value(row).to_owned(),
                files: files.value(row),
                bytes: bytes.value(row) as u64,
                // Recompression has no score, and gets what compaction leaves.
                priority: score.unwrap_or(0.0) * self.policy.weight as f64,
            }));
        }
        Ok(found)
    }

    async fn candidates(&self, table: usize) -> Result<Vec<Candidate>> {
        if self.policy.time_to_live.is_some() {
            self.execute("drop_partitions").await?;
        }
        let mut found = self.dry_run("optimize", table).await?;
        found.retain(|it| {
            it.files >= self.policy.least_files
                && self.settled.get(&it.partition) != Some(&(it.files, it.bytes))
        });
        if self.policy.recompresses && self.is_cleaning() {
            found.extend(self.dry_run("recompress", table).await?);
        }
        Ok(found)
    }

    async fn tend(&mut self, chosen: Vec<&Candidate>) -> Result<()> {
        for procedure in ["optimize", "recompress"] {
            let own = chosen.iter().filter(|it| it.procedure == procedure);
            let files: HashMap<_, _> = own.map(|it| (&it.partition, it.files)).collect();
            if files.is_empty() {
                continue;
            }
            let partitions = format!("partitions => {}", array(files.keys().copied()));
            let outcome = self
                .runner
                .run(self.statement(procedure, Some(partitions)), None)
                .await?;
            self.runner.note_commit(outcome.written_rows);
            if procedure == "optimize" {
                let mut left = self.dry_run(procedure, 0).await?;
                self.settled
                    .retain(|name, _| left.iter().any(|it| it.partition == *name));
                left.retain(|it| {
                    files
                        .get(&it.partition)
                        .is_some_and(|before| it.files >= *before)
                });
                self.settled.extend(
                    left.into_iter()
                        .map(|it| (it.partition, (it.files, it.bytes))),
                );
            }
        }
        if self.is_cleaning() || !chosen.is_empty() {
            self.execute("optimize_manifests").await?;
        }
        if self.is_cleaning() {
            for procedure in [
                "expire_snapshots",
                "remove_orphan_files",
                "empty_recycle_bin",
            ] {
                self.execute(procedure).await?;
            }
        }
        self.rounds += 1;
        Ok(())
    }
}

pub async fn keep_up(host: Arc<dyn Host>, store: Store, budget: u64) {
    let (mut all, mut seen) = (HashMap::<String, Tended>::new(), None);
    loop {
        tokio::time::sleep(LOOK_INTERVAL).await;
        if seen.replace(store.revision()) != Some(store.revision()) {
            let tended = |job: Job| {
                let (Work::Maintain(policy), State::Running) = (job.work.clone(), job.state) else {
                    return None;
                };
                let (id, known) = (job.id.clone(), all.remove(&job.id));
                let new = || Tended {
                    runner: Runner::new(job, Arc::clone(&host), store.clone()),
                    policy,
                    due: Instant::now(),
                    rounds: 0,
                    settled: HashMap::new(),
                };
                Some((id, known.unwrap_or_else(new)))
            };
            all = store.all::<Job>().into_iter().filter_map(tended).collect();
        }
        let began = Instant::now();
        // Those that are nearly due join in, or tables would never compete.
        let slack = |it: &Tended| {
            if it.runner.status.is_retrying {
                Duration::ZERO
            } else {
                it.runner.job.interval / 2
            }
        };
        if all.values().all(|it| it.due > began) {
            continue;
        }
        let mut round = Vec::from_iter(all.values_mut().filter(|it| it.due <= began + slack(it)));
        let mut surveys = Vec::new();
        for (table, tended) in round.iter().enumerate() {
            surveys.push(tended.candidates(table).await);
        }
        let chosen = within(
            budget,
            surveys.iter().flatten().flatten().cloned().collect(),
        );
        for (table, (tended, survey)) in round.iter_mut().zip(surveys).enumerate() {
            let is_wanted = store
                .get::<Job>(&tended.runner.job.name)
                .is_ok_and(|it| it.as_ref() == Some(&tended.runner.job));
            let outcome = match survey {
                Ok(_) if is_wanted => {
                    tended
                        .tend(Vec::from_iter(chosen.iter().filter(|it| it.table == table)))
                        .await
                }
                other => other.map(drop),
            };
            let pause = tended.runner.conclude(began, outcome.map(|()| false)).await;
            tended.due = Instant::now() + pause;
        }
    }
}

#[test]
fn the_budget_goes_to_the_most_urgent_that_fit() {
    let one = |(bytes, priority)| Candidate {
        table: 0,
        procedure: "optimize",
        partition: String::new(),
        files: 5,
        bytes,
        priority,
    };
    let chosen = |budget| {
        Vec::from_iter(
            within(
                budget,
                [(60, 0.9), (50, 1.8), (40, 0.2), (20, 0.1)].map(one).into(),
            )
            .iter()
            .map(|it| it.bytes),
        )
    };
    assert_eq!(chosen(100), [50, 40]);
    assert_eq!(chosen(10), [50]);
    assert_eq!(chosen(1000), [50, 60, 40, 20]);
}
