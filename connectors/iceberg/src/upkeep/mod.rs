//! The procedures that keep a table fast and small.
//!
//! None deletes a file but `empty_recycle_bin`. The others list what they have made needless in the
//! table's `bin`, and a file leaves only if the table does not refer to it when its time there is up.

mod bin;
mod compact;
mod expire;
mod orphans;
mod partitions;
mod reach;

use std::time::Duration;

use iceberg::spec::Operation;
use tributary_config::TimeSpan;
use tributary_spi::{Finding, PropertyList, Result, Session, Table};

pub use compact::Rewrite;

use crate::Iceberg;
use crate::snapshot::Delta;
use crate::table::{OpenTable, Shown};

const OPTIMIZE: &str = "optimize";
const RECOMPRESS: &str = "recompress";
const RESTORE: &str = "restore";
const DRY_RUN: &str = "dry_run";
const RETENTION: &str = "retention_threshold";
const USUAL_RETENTION: Duration = Duration::from_secs(7 * 86_400);

pub fn parameters(procedure: &str) -> Option<&'static [&'static str]> {
    Some(match procedure {
        OPTIMIZE => &[
            "file_size_threshold",
            "strategy",
            "sort_by",
            "partitions",
            DRY_RUN,
        ],
        RECOMPRESS => &["partitions", DRY_RUN],
        "optimize_manifests" | "rewrite_manifests" => &[DRY_RUN],
        "expire_snapshots" => &[RETENTION, "retain_last", "max_snapshots", DRY_RUN],
        "remove_orphan_files" | "empty_recycle_bin" => &[RETENTION, DRY_RUN],
        "drop_partitions" => &["time_to_live", "column", DRY_RUN],
        "show_recycle_bin" => &[],
        RESTORE => &["entry", "snapshot_id", "partitions"],
        _ => return None,
    })
}

fn is_dry(arguments: &mut PropertyList) -> Result<bool> {
    Ok(arguments.flag(DRY_RUN)?.unwrap_or(false))
}

/// The others answer with the number of rows that they wrote, as `optimize` always has.
pub fn reports(procedure: &str, mut arguments: PropertyList) -> bool {
    let only_writes =
        [OPTIMIZE, RESTORE].contains(&procedure) && is_dry(&mut arguments) != Ok(true);
    parameters(procedure).is_some() && !only_writes
}

fn duration(arguments: &mut PropertyList, name: &'static str) -> Result<Option<Duration>> {
    let parse = |text: String| match text.parse() {
        Ok(TimeSpan(time)) => Ok(time),
        Err(problem) => Err(format!("cannot be '{text}': {problem}")),
    };
    arguments
        .text(name)?
        .map(parse)
        .transpose()
        .map_err(|problem| arguments.invalid(name, problem))
}

fn millis_ago(age: Duration) -> i64 {
    chrono::Utc::now()
        .timestamp_millis()
        .saturating_sub(age.as_millis().try_into().unwrap_or(i64::MAX))
}

/// One call of a procedure that writes no rows.
pub struct Call<'a> {
    session: &'a Session,
    table: &'a OpenTable,
    arguments: PropertyList,
    is_dry: bool,
    /// When the oldest statement that still runs began, in milliseconds. It may need anything since.
    running_since: i64,
}

impl Call<'_> {
    /// What is older than this may go.
    fn cutoff(&mut self, (key, least): (&str, Duration)) -> Result<i64> {
        let age = duration(&mut self.arguments, RETENTION)?.unwrap_or(USUAL_RETENTION.max(least));
        if age < least {
            let problem =
                format!("is {age:?}, which is shorter than the {least:?} of the catalog's {key}");
            return Err(self.arguments.invalid(RETENTION, problem));
        }
        Ok(millis_ago(age).min(self.running_since))
    }
}

impl Iceberg {
    /// The table narrowed to the rows that a procedure writes anew, if it does.
    pub async fn rewritten(
        &self,
        table: &Table,
        mut open: OpenTable,
        procedure: &str,
        mut arguments: PropertyList,
    ) -> Result<Option<Table>> {
        if is_dry(&mut arguments)? {
            return Ok(None);
        }
        let rewrite = match procedure {
            OPTIMIZE => self.plan_compaction(&open, arguments).await?.0,
            RECOMPRESS => self.plan_recompression(&open, arguments).await?.0,
            RESTORE => return self.restored(table, &open, arguments).await.map(Some),
            _ => return Ok(None),
        };
        open.handle.shown = Shown::Rewritten(rewrite);
        open.with_columns(table.name.clone(), table.columns.clone())
            .map(Some)
    }

    pub async fn run_upkeep(
        &self,
        session: &Session,
        table: &OpenTable,
        procedure: &str,
        mut arguments: PropertyList,
        running_since: i64,
    ) -> Result<Vec<Finding>> {
        let is_dry = is_dry(&mut arguments)?;
        if !is_dry && procedure != "show_recycle_bin" {
            self.config.allow_changes()?;
        }
        let call = Call {
            session,
            table,
            arguments,
            is_dry,
            running_since,
        };
        match procedure {
            OPTIMIZE => Ok(self.plan_compaction(table, call.arguments).await?.1),
            RECOMPRESS if is_dry => Ok(self.plan_recompression(table, call.arguments).await?.1),
            RECOMPRESS => self.saving(session, table).await,
            "expire_snapshots" => self.expire_snapshots(call).await,
            "remove_orphan_files" => self.remove_orphans(call).await,
            "drop_partitions" => self.drop_old_partitions(call).await,
            "empty_recycle_bin" => self.empty_bin(call).await,
            "show_recycle_bin" => self.show_bin(table).await,
            _ => self.rewrite_manifests(call).await,
        }
    }

    async fn rewrite_manifests(
        &self,
        Call {
            session,
            table,
            is_dry,
            ..
        }: Call<'_>,
    ) -> Result<Vec<Finding>> {
        let mut attempts = self.attempts(session, table).await?;
        loop {
            let base = attempts.next().await?;
            let manifests = self
                .files
                .manifests(&base, base.current_snapshot_id())
                .await?;
            if manifests.len() <= crate::snapshot::fewest_manifests(&manifests) {
                return Ok(Vec::new());
            }
            let delta = Delta {
                merges_manifests: true,
                ..Delta::new(Operation::Replace)
            };
            if is_dry || self.commit_delta(session, &attempts, &base, delta).await? {
                return Ok(vec![Finding {
                    action: "rewrite",
                    item: "manifests".to_owned(),
                    files: manifests.len() as u64,
                    bytes: manifests.iter().map(|it| it.length as u64).sum(),
                    score: None,
                }]);
            }
        }
    }
}
