//! What the store holds of a job.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tributary_config::{DataSize, TimeSpan};
use tributary_spi::{
    Catalogs, Error, ErrorCode, FullName, Privilege, PropertyList, Result, Session, TableName,
    denied,
};
use tributary_sql::{JobWork, NewJob};
use tributary_state::Record;

const LEAST_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub name: String,
    /// Differs from that of an earlier job of its name.
    pub id: String,
    pub owner: String,
    pub state: State,
    /// The statement that made it.
    pub definition: String,
    pub target: FullName,
    pub interval: Duration,
    pub work: Work,
    pub catalog: Option<String>,
    pub schema: Option<String>,
    pub time_zone: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Running,
    Paused,
    Failed,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Work {
    Ingest(Ingest),
    Replicate { source: FullName },
    Maintain(Policy),
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ingest {
    pub source: FullName,
    pub insert: String,
    pub dead_letters: FullName,
    pub most_records: i64,
    /// By partition. With `None` it goes on where an earlier job of its name has stopped.
    pub start: Option<BTreeMap<i32, i64>>,
}

/// Sizes and times are as they were written, since they go into procedures' arguments.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Policy {
    pub weight: i64,
    pub least_files: i64,
    pub file_size_threshold: Option<String>,
    pub strategy: Option<String>,
    pub sort_by: Option<Vec<String>>,
    pub recompresses: bool,
    pub snapshot_retention: Option<String>,
    pub max_snapshots: i64,
    pub orphan_retention: Option<String>,
    pub time_to_live: Option<String>,
    pub time_column: Option<String>,
}

/// For people to watch. Nothing depends on it, and a lost coordinator loses its last second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Status {
    pub job_id: String,
    pub rows: u64,
    pub dead_letters: u64,
    pub lag_records: Option<u64>,
    /// All that its source had then has landed. `None` while nothing is known to wait.
    pub behind_since: Option<i64>,
    pub last_commit: Option<i64>,
    pub is_retrying: bool,
    pub last_error: Option<(i64, String)>,
}

impl Record for Job {
    const KIND: &'static str = "job";

    fn key(&self) -> String {
        self.name.clone()
    }
}

impl Record for Status {
    const KIND: &'static str = "job-status";

    fn key(&self) -> String {
        self.job_id.clone()
    }
}

/// The text of a size or a time, given that it is one.
fn checked<T: std::str::FromStr<Err: std::fmt::Display>>(
    given: &mut PropertyList,
    name: &'static str,
) -> Result<Option<(String, T)>> {
    let Some(text) = given.text(name)? else {
        return Ok(None);
    };
    let value = text
        .parse()
        .map_err(|problem| given.invalid(name, format_args!("cannot be '{text}': {problem}")))?;
    Ok(Some((text, value)))
}

fn positive(given: &mut PropertyList, name: &'static str, usual: i64) -> Result<i64> {
    match given.integer(name)?.unwrap_or(usual) {
        ..1 => Err(given.invalid(name, "must be at least 1")),
        number => Ok(number),
    }
}

impl Policy {
    fn take(given: &mut PropertyList) -> Result<Self> {
        let mut time = |name| checked::<TimeSpan>(given, name).map(|it| it.map(|(text, _)| text));
        Ok(Self {
            snapshot_retention: time("snapshot_retention")?,
            orphan_retention: time("orphan_retention")?,
            time_to_live: time("time_to_live")?,
            time_column: given.text("time_column")?,
            weight: positive(given, "weight", 1)?,
            least_files: positive(given, "min_files", 5)?,
            max_snapshots: positive(given, "max_snapshots", 1000)?,
            file_size_threshold: checked::<DataSize>(given, "file_size_threshold")?
                .map(|(text, _)| text),
            strategy: given.text("strategy")?,
            sort_by: given.texts("sort_by")?,
            recompresses: given.flag("recompress")?.unwrap_or(false),
        })
    }
}

impl Job {
    /// Fails for a job that could not take its first step.
    pub async fn new(new: NewJob, session: &Session, catalogs: &Catalogs) -> Result<Self> {
        let NewJob {
            name,
            definition,
            target,
            work,
            properties: mut given,
            ..
        } = new;
        let interval = checked::<TimeSpan>(&mut given, "interval")?.map(|(_, TimeSpan(time))| time);
        if interval.is_some_and(|it| it < LEAST_INTERVAL) {
            return Err(given.invalid(
                "interval",
                format_args!("must be at least {LEAST_INTERVAL:?}"),
            ));
        }
        let (work, usual_seconds) = match work {
            JobWork::Maintain => (Work::Maintain(Policy::take(&mut given)?), 60),
            JobWork::Replicate(source) => (Work::Replicate { source }, 5),
            JobWork::Ingest { source, insert } => {
                let start = match given.text("start")?.map(|it| it.to_lowercase()).as_deref() {
                    None => None,
                    Some("earliest") => Some(BTreeMap::new()),
                    Some("latest") => {
                        let (catalog, table) =
                            crate::runner::find(catalogs, session, &source).await?;
                        let offsets = catalog.connector.offsets(&table).await?;
                        Some(
                            offsets
                                .into_iter()
                                .map(|(partition, kept)| (partition, kept.end))
                                .collect(),
                        )
                    }
                    Some(_) => return Err(given.invalid("start", "must be 'earliest' or 'latest'")),
                };
                let named = given.text("dead_letter_table")?.map(|it| it.to_lowercase());
                let named = named.unwrap_or_else(|| format!("{}_dead_letters", target.name.table));
                let (schema, table) = named
                    .split_once('.')
                    .unwrap_or((&target.name.schema, &named));
                let dead_letters = FullName {
                    catalog: target.catalog.clone(),
                    name: TableName::new(schema, table),
                };
                if dead_letters == target || table.contains('.') {
                    return Err(given.invalid(
                        "dead_letter_table",
                        "must be another [schema.]table in the target's catalog",
                    ));
                }
                let rights = catalogs.rights().on_table(
                    &session.identity,
                    &target.catalog,
                    &dead_letters.name,
                );
                let exists = crate::runner::find(catalogs, session, &dead_letters)
                    .await
                    .is_ok();
                if !rights.has(Privilege::Insert) || !(exists || rights.has(Privilege::Ownership)) {
                    return Err(denied(format_args!("write dead letters to {dead_letters}")));
                }
                let most_records = positive(&mut given, "max_records", 2_000_000)?;
                (
                    Work::Ingest(Ingest {
                        source,
                        insert,
                        dead_letters,
                        most_records,
                        start,
                    }),
                    5,
                )
            }
        };
        given.finish()?;
        let job = Self {
            name,
            id: uuid::Uuid::new_v4().simple().to_string(),
            owner: session.identity.user.clone(),
            state: State::Running,
            definition,
            target,
            interval: interval.unwrap_or(Duration::from_secs(usual_seconds)),
            work,
            catalog: session.catalog.clone(),
            schema: session.schema.clone(),
            time_zone: session.zone_name().to_owned(),
        };
        if let Work::Replicate { source } = &job.work {
            let (catalog, table) = crate::runner::find(catalogs, session, source).await?;
            catalog.connector.change_log(&table)?.key().await?;
        }
        Ok(job)
    }

    pub fn kind(&self) -> &'static str {
        match self.work {
            Work::Ingest(_) => "INGEST",
            Work::Replicate { .. } => "REPLICATE",
            Work::Maintain(_) => "MAINTAIN",
        }
    }

    pub fn source(&self) -> Option<&FullName> {
        match &self.work {
            Work::Ingest(Ingest { source, .. }) | Work::Replicate { source } => Some(source),
            Work::Maintain(_) => None,
        }
    }

    /// A replica is its source's alone, and a table needs one policy.
    pub fn check_beside(&self, other: &Self) -> Result<()> {
        let can_share = match (&self.work, &other.work) {
            (Work::Maintain(_), Work::Maintain(_)) => false,
            (Work::Maintain(_), _)
            | (_, Work::Maintain(_))
            | (Work::Ingest(_), Work::Ingest(_)) => true,
            _ => false,
        };
        match can_share || self.target != other.target {
            true => Ok(()),
            false => Err(Error::new(
                ErrorCode::AlreadyExists,
                format!(
                    "The job '{}' already does that for {}",
                    other.name, other.target
                ),
            )),
        }
    }
}
