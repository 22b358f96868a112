//! From a topic into a table. Each record lands once, there or among the dead letters.

use std::collections::BTreeMap;

use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, JobStep, Landing, Offsets, Reading, Result, Slice, Wanted};
use tributary_sql::spell_identifier;

use crate::record::Ingest;
use crate::runner::{Runner, Stored, literal, now, spelled};

/// The next offset to read, by partition.
type Position = BTreeMap<i32, i64>;

const DEAD_LETTER_COLUMNS: &str = "job varchar, source varchar, partition_id bigint, partition_offset bigint, \
    record_time timestamp(6), record_key varbinary, message varbinary, reason varchar, failed_at timestamp(6) with time zone";

/// Whether some record's values, and not the statement or the cluster, are to blame.
fn is_of_a_record(error: &Error) -> bool {
    use ErrorCode::*;
    matches!(
        error.code,
        DivisionByZero
            | InvalidCastArgument
            | NumericValueOutOfRange
            | InvalidFunctionArgument
            | InvalidLiteral
            | ConstraintViolation
            | SubqueryMultipleRows
            | GenericUserError
            | JsonInputConversionError
            | JsonOutputConversionError
            | PathEvaluationError
            | JsonValueResultError
    )
}

fn count(offsets: &Offsets) -> i64 {
    offsets.values().map(|it| it.end - it.start).sum()
}

/// The first `most` records, shared evenly between the partitions.
fn first_of(waiting: &Offsets, mut most: i64) -> Offsets {
    let shortest_first = waiting.iter().sorted_by_key(|(_, it)| it.end - it.start);
    let take = |(done, (partition, range)): (usize, (&i32, &std::ops::Range<i64>))| {
        let share = (most as u64).div_ceil((waiting.len() - done) as u64) as i64;
        let taken = share.min(range.end - range.start);
        most -= taken;
        (*partition, range.start..range.start + taken)
    };
    shortest_first.enumerate().map(take).collect()
}

impl Ingest {
    fn position(&self, runner: &Runner, stored: &Stored<Position>) -> Position {
        match (&stored.mark, &self.start) {
            (Some(mark), None) if mark.source == self.source.to_string() => mark.position.clone(),
            (Some(mark), _) if mark.job_id == runner.job.id => mark.position.clone(),
            (_, start) => start.clone().unwrap_or_default(),
        }
    }

    /// What the topic has from that position on.
    fn waiting(&self, kept: Offsets, position: &Position) -> Result<Offsets> {
        let lost = |why: String| {
            Error::not_supported(format!(
                "Cannot follow {}: {why}. Create the job anew, with a start",
                self.source
            ))
        };
        if let Some(partition) = position.keys().find(|it| !kept.contains_key(it)) {
            return Err(lost(format!("its partition {partition} is gone")));
        }
        let of_partition = |(partition, kept): (i32, std::ops::Range<i64>)| match position
            .get(&partition)
            .copied()
            .unwrap_or(kept.start)
        {
            next if next < kept.start => Err(lost(format!(
                "offsets {next} to {} of partition {partition} were deleted unread",
                kept.start - 1
            ))),
            next if next > kept.end => Err(lost(format!(
                "partition {partition} ends at {}, and was read up to {next}",
                kept.end
            ))),
            next => Ok((partition, next..kept.end)),
        };
        kept.into_iter().map(of_partition).collect()
    }

    fn step(
        &self,
        runner: &Runner,
        stored: &Stored<Position>,
        slice: Slice,
        end: &Offsets,
    ) -> Result<Option<JobStep>> {
        let mut position = self.position(runner, stored);
        for (partition, range) in end {
            position
                .entry(*partition)
                .and_modify(|it| *it = range.end.max(*it))
                .or_insert(range.end);
        }
        Ok(Some(JobStep {
            source: self.source.clone(),
            reading: Reading::Records(slice),
            landing: Landing::Append,
            checkpoint: runner.checkpoint(stored, position)?,
        }))
    }

    /// With no `reason`, those records that cannot be read; else all. The two kinds have a mark each,
    /// since a step that is cut off after this finds the same records again.
    async fn set_aside(
        &self,
        runner: &mut Runner,
        offsets: &Offsets,
        reason: Option<&str>,
    ) -> Result<()> {
        let (table, source) = (spelled(&self.dead_letters), &self.source);
        runner
            .run(
                format!("CREATE TABLE IF NOT EXISTS {table} ({DEAD_LETTER_COLUMNS})"),
                None,
            )
            .await?;
        let stored = runner
            .stored(
                &self.dead_letters,
                if reason.is_some() {
                    "rejected"
                } else {
                    "unreadable"
                },
            )
            .await?;
        let done = self.position(runner, &stored);
        let rest = offsets.iter().map(|(partition, it)| {
            (
                *partition,
                done.get(partition)
                    .map_or(it.start, |next| it.start.max(*next).min(it.end))
                    ..it.end,
            )
        });
        let slice = Slice {
            offsets: rest.collect(),
            selection: if reason.is_some() {
                Wanted::Readable
            } else {
                Wanted::Unreadable
            },
        };
        let [partition, offset, time, key, message, error] = Slice::COLUMNS.map(spell_identifier);
        let insert = format!(
            "INSERT INTO {table} SELECT {}, {}, {partition}, {offset}, {time}, {key}, {message}, {}, current_timestamp FROM {}",
            literal(&runner.job.name),
            literal(&source.to_string()),
            reason.map_or(error, literal),
            spelled(source)
        );
        runner.status.dead_letters += runner
            .run(insert, self.step(runner, &stored, slice, offsets)?)
            .await?
            .written_rows;
        Ok(())
    }
}

/// Returns whether more waits. `most` is how many records a step takes: where the statement fails on
/// some, that is halved until one alone is left to blame.
pub async fn step(runner: &mut Runner, job: &Ingest, most: &mut i64) -> Result<bool> {
    let (target, asked) = (runner.job.target.clone(), now());
    // The mark first: one that another coordinator moves meanwhile could be past the offsets.
    let stored = runner.stored(&target, "offsets").await?;
    let (catalog, topic) = runner.table(&job.source).await?;
    let kept = catalog
        .connector
        .offsets(&topic)
        .await
        .map_err(|error| catalog.blame(error))?;
    let waiting = job.waiting(kept, &job.position(runner, &stored))?;
    runner.status.lag_records = Some(count(&waiting) as u64);
    if count(&waiting) == 0 {
        runner.status.behind_since = None;
        return Ok(false);
    }
    runner.status.behind_since.get_or_insert(asked);
    *most = job.most_records.min(*most);
    let offsets = first_of(&waiting, *most);
    let step_of = |runner: &Runner, read: &Offsets, selection| {
        job.step(
            runner,
            &stored,
            Slice {
                offsets: read.clone(),
                selection,
            },
            &offsets,
        )
    };
    let mut outcome = runner
        .run(
            job.insert.clone(),
            step_of(runner, &offsets, Wanted::Strict)?,
        )
        .await;
    if outcome
        .as_ref()
        .is_err_and(|error| error.code == ErrorCode::KafkaBadRecord)
    {
        job.set_aside(runner, &offsets, None).await?;
        outcome = runner
            .run(
                job.insert.clone(),
                step_of(runner, &offsets, Wanted::Readable)?,
            )
            .await;
    }
    let rows = match outcome {
        Ok(outcome) => outcome.written_rows,
        Err(error) if !is_of_a_record(&error) => return Err(error),
        Err(_) if count(&offsets) > 1 => {
            *most = count(&offsets) / 2;
            return Ok(true);
        }
        Err(error) => {
            job.set_aside(runner, &offsets, Some(&error.message))
                .await?;
            runner
                .run(
                    job.insert.clone(),
                    step_of(runner, &Offsets::new(), Wanted::Readable)?,
                )
                .await?
                .written_rows
        }
    };
    *most = most.saturating_mul(2);
    runner.note_commit(rows);
    let left = count(&waiting) - count(&offsets);
    runner.status.lag_records = Some(left as u64);
    runner.status.behind_since.take_if(|_| left == 0);
    Ok(left > 0)
}

#[test]
fn a_step_takes_what_it_may_and_no_partition_starves() {
    let waiting = Offsets::from([(0, 5..1005), (1, 7..9), (2, 0..1000), (3, 4..4)]);
    assert_eq!(
        first_of(&waiting, 100),
        Offsets::from([(0, 5..54), (1, 7..9), (2, 0..49), (3, 4..4)])
    );
    assert_eq!(count(&first_of(&waiting, 1)), 1);
    assert_eq!(first_of(&waiting, i64::MAX), waiting);
}
