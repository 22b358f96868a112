//! From a topic into a table. Each record lands once, there or among the dead letters.

use std::collections::BTreeMap;

use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, JobStep, Landing, Offsets, Reading, Result, Slice, Wanted};
use tributary_sql::{spell_identifier, spell_text};

use crate::record::Ingest;
use crate::runner::{Mark, Runner, Stored, now, spelled};

/// The next offset to read, by partition.
type Position = BTreeMap<i32, i64>;

/// How far one table has come.
struct Progress {
    stored: Stored<Position>,
    /// The same for as long as the target goes on from one beginning.
    origin: String,
    position: Position,
}

const REJECTED: &str = "rejected";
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
    fn progress(&self, runner: &Runner, stored: Stored<Position>) -> Progress {
        let goes_on = |mark: &&Mark<Position>| match self.start {
            None => mark.source == self.source.to_string(),
            Some(_) => mark.job_id.starts_with(&runner.job.id),
        };
        let (origin, position) = match stored.mark.as_ref().filter(goes_on) {
            Some(mark) => (mark.job_id.clone(), mark.position.clone()),
            None => (
                format!("{}-{}", runner.job.id, now()),
                self.start.clone().unwrap_or_default(),
            ),
        };
        Progress {
            stored,
            origin,
            position,
        }
    }

    /// Of the dead letters of one kind. Those of an earlier beginning do not count.
    async fn letters(&self, runner: &Runner, kind: &str, origin: &str) -> Result<Progress> {
        let stored = runner.stored::<Position>(&self.dead_letters, kind).await?;
        let own = stored.mark.as_ref().filter(|it| it.job_id == origin);
        let position = own.map(|it| it.position.clone()).unwrap_or_default();
        Ok(Progress {
            stored,
            origin: origin.to_owned(),
            position,
        })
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

    /// Commits the slice, and moves the mark to the end of `passed`.
    async fn land(
        &self,
        runner: &Runner,
        sql: &str,
        from: &Progress,
        slice: Slice,
        passed: &Offsets,
    ) -> Result<u64> {
        let mut position = from.position.clone();
        for (partition, range) in passed {
            let next = position.entry(*partition).or_default();
            *next = range.end.max(*next);
        }
        let step = JobStep {
            source: self.source.clone(),
            reading: Reading::Records(slice),
            landing: Landing::Append,
            checkpoint: runner.checkpoint(&from.stored, &from.origin, position)?,
        };
        Ok(runner.run(sql.to_owned(), Some(step)).await?.written_rows)
    }

    async fn skip(&self, runner: &Runner, from: &Progress, passed: &Offsets) -> Result<u64> {
        let nothing = Slice {
            offsets: Offsets::new(),
            selection: Wanted::Readable,
        };
        self.land(runner, &self.insert, from, nothing, passed).await
    }

    /// With no `reason`, those records that cannot be read; else all. The two kinds have a mark each,
    /// since a step that is cut off after this finds the same records again.
    async fn set_aside(
        &self,
        runner: &mut Runner,
        origin: &str,
        offsets: &Offsets,
        reason: Option<&str>,
    ) -> Result<()> {
        let (table, source) = (spelled(&self.dead_letters), &self.source);
        if runner.table(&self.dead_letters).await.is_err() {
            runner
                .run(
                    format!("CREATE TABLE IF NOT EXISTS {table} ({DEAD_LETTER_COLUMNS})"),
                    None,
                )
                .await?;
        }
        let (kind, selection) = match reason {
            Some(_) => (REJECTED, Wanted::Readable),
            None => ("unreadable", Wanted::Unreadable),
        };
        let done = self.letters(runner, kind, origin).await?;
        let rest = offsets.iter().map(|(partition, it)| {
            let next = done.position.get(partition).copied().unwrap_or(0);
            (*partition, it.start.max(next).min(it.end)..it.end)
        });
        let slice = Slice {
            offsets: rest.collect(),
            selection,
        };
        let [partition, offset, time, key, message, error] = Slice::COLUMNS.map(spell_identifier);
        let insert = format!(
            "INSERT INTO {table} SELECT {}, {}, {partition}, {offset}, {time}, {key}, {message}, {}, current_timestamp FROM {}",
            spell_text(&runner.job.name),
            spell_text(&source.to_string()),
            reason.map_or(error, spell_text),
            spelled(source)
        );
        runner.status.dead_letters += self.land(runner, &insert, &done, slice, offsets).await?;
        Ok(())
    }

    /// The record that a step has rejected and then failed to pass, if there is one. The query might
    /// take it now, and it would land twice.
    async fn half_rejected(
        &self,
        runner: &Runner,
        origin: &str,
        waiting: &Offsets,
    ) -> Result<Offsets> {
        let rejected = match self.letters(runner, REJECTED, origin).await {
            Err(error) if error.code == ErrorCode::TableNotFound => Position::new(),
            outcome => outcome?.position,
        };
        let ranges = rejected.into_iter().filter_map(|(partition, next)| {
            Some((partition, waiting.get(&partition)?.start..next))
        });
        Ok(ranges.filter(|(_, it)| !it.is_empty()).collect())
    }
}

/// Returns whether more waits. `most` is how many records a step takes: where the statement fails on
/// some, that is halved until one alone is left to blame.
pub async fn step(runner: &mut Runner, job: &Ingest, most: &mut i64) -> Result<bool> {
    let (target, asked) = (runner.job.target.clone(), now());
    // The mark first: one that another coordinator moves meanwhile could be past the offsets.
    let from = job.progress(runner, runner.stored(&target, "offsets").await?);
    let (catalog, topic) = runner.table(&job.source).await?;
    let kept = catalog.connector.offsets(&topic).await;
    let waiting = job.waiting(kept.map_err(|error| catalog.blame(error))?, &from.position)?;
    runner.status.lag_records = Some(count(&waiting) as u64);
    if count(&waiting) == 0 {
        runner.status.behind_since = None;
        return Ok(false);
    }
    runner.status.behind_since.get_or_insert(asked);
    // Dead letters name the origin, so it must be stored before any is.
    let is_new = from
        .stored
        .mark
        .as_ref()
        .is_none_or(|it| it.job_id != from.origin);
    let rejected = job.half_rejected(runner, &from.origin, &waiting).await?;
    if is_new || !rejected.is_empty() {
        return job.skip(runner, &from, &rejected).await.map(|_| true);
    }
    *most = job.most_records.min(*most);
    let offsets = first_of(&waiting, *most);
    let slice = |selection| Slice {
        offsets: offsets.clone(),
        selection,
    };
    let mut outcome = job
        .land(runner, &job.insert, &from, slice(Wanted::Strict), &offsets)
        .await;
    if outcome
        .as_ref()
        .is_err_and(|error| error.code == ErrorCode::KafkaBadRecord)
    {
        job.set_aside(runner, &from.origin, &offsets, None).await?;
        outcome = job
            .land(
                runner,
                &job.insert,
                &from,
                slice(Wanted::Readable),
                &offsets,
            )
            .await;
    }
    let rows = match outcome {
        Ok(rows) => rows,
        Err(error) if !is_of_a_record(&error) => return Err(error),
        Err(_) if count(&offsets) > 1 => {
            *most = count(&offsets) / 2;
            return Ok(true);
        }
        Err(error) => {
            // A statement that fails with no record at all is itself to blame.
            job.skip(runner, &from, &Offsets::new()).await?;
            job.set_aside(runner, &from.origin, &offsets, Some(&error.message))
                .await?;
            job.skip(runner, &from, &offsets).await?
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
