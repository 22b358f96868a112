//! From a database's table into its replica: all its rows once, and then its log.
//!
//! The rows are read after the log's position is taken, so the first changes are applied again.
//! That is harmless, since each is a whole row, and only the last for a key counts.

use itertools::Itertools;
use tributary_spi::{
    Column, DELETED_COLUMN, Error, ErrorCode, FullName, JobStep, Landing, LogPosition, Reading,
    Result, SEQUENCE_COLUMN, SqlType, Table, denied,
};
use tributary_sql::{replica_type, spell_identifier, spell_type};

use crate::runner::{Runner, is_passing, now, spelled};

fn value_of(column: &Column) -> String {
    let name = spell_identifier(&column.name);
    match column.ty {
        SqlType::Json => format!("json_format({name})"),
        // A cast would pad it, and MySQL does not.
        SqlType::Char(_) => format!("rtrim(CAST({name} AS varchar), ' ')"),
        _ => name,
    }
}

/// Gives the replica the columns that the source has gained.
async fn match_columns(runner: &Runner, source: &Table, name: &FullName) -> Result<()> {
    let target = &runner.job.target;
    let (catalog, replica) = runner.table(target).await?;
    let differs = |why: String| Error::not_supported(format!("Cannot follow {name}: {why}"));
    if let Some(lost) = replica
        .visible_columns()
        .find(|own| source.columns.iter().all(|it| it.name != own.name))
    {
        return Err(differs(format!(
            "it has no column '{}', and {target} has",
            lost.name
        )));
    }
    for column in source.visible_columns() {
        let ty = replica_type(&catalog, &column.ty);
        match replica.visible_columns().find(|it| it.name == column.name) {
            Some(own) if own.ty.without_zones() == ty.without_zones() => {}
            Some(own) => {
                return Err(differs(format!(
                    "its column '{}' needs the type {ty}, and is {} in {target}",
                    own.name, own.ty
                )));
            }
            None => {
                let column = format!("{} {}", spell_identifier(&column.name), spell_type(&ty));
                runner
                    .run(
                        format!(
                            "ALTER TABLE {} ADD COLUMN IF NOT EXISTS {column}",
                            spelled(target)
                        ),
                        None,
                    )
                    .await?;
            }
        }
    }
    Ok(())
}

/// Returns whether more waits.
pub async fn step(runner: &mut Runner, name: &FullName) -> Result<bool> {
    let (target, asked, catalogs) = (runner.job.target.clone(), now(), runner.catalogs().await?);
    if !catalogs
        .rights()
        .on_table(
            &runner.session(&catalogs).identity,
            &name.catalog,
            &name.name,
        )
        .reads_whole()
    {
        return Err(denied(format_args!(
            "replicate {name} without the right to read all of it"
        )));
    }
    let stored = runner.stored::<LogPosition>(&target, "binlog").await?;
    let (catalog, source) = runner.table(name).await?;
    let log = catalog.connector.change_log(&source)?;
    let stretch = match stored.mark.as_ref().filter(|it| it.job_id == runner.job.id) {
        Some(mark) => match log.after(&mark.position).await? {
            None => {
                runner.status.behind_since = None;
                return Ok(false);
            }
            stretch => stretch,
        },
        None => None,
    };
    runner.status.behind_since.get_or_insert(asked);
    let (key, mut changes) = (log.key().await?, stretch);
    loop {
        let position = match &changes {
            Some(stretch) => stretch.end.clone(),
            None => log.start().await?,
        };
        // Only now, so that it has every column that the log has up to there.
        let (_, source) = runner.table(name).await?;
        match_columns(runner, &source, name).await?;
        let names = source
            .visible_columns()
            .map(|it| spell_identifier(&it.name))
            .join(", ");
        let values = source.visible_columns().map(value_of).join(", ");
        let (into, from) = (spelled(&target), spelled(name));
        let [deleted, sequence] = [DELETED_COLUMN, SEQUENCE_COLUMN].map(spell_identifier);
        let (sql, reading, landing) = match &changes {
            None => (
                format!("INSERT INTO {into} ({names}) SELECT {values} FROM {from}"),
                Reading::Whole,
                Landing::Replace,
            ),
            Some(stretch) => {
                let by_key = key.iter().map(|it| spell_identifier(it)).join(", ");
                let ranked = format!(
                    "SELECT {names}, {deleted}, row_number() OVER (PARTITION BY {by_key} ORDER BY {sequence} DESC) AS \"$rank\" FROM {from}"
                );
                let sql = format!(
                    "INSERT INTO {into} ({names}, {deleted}) SELECT {values}, {deleted} FROM ({ranked}) WHERE \"$rank\" = 1"
                );
                (
                    sql,
                    Reading::Changes(stretch.handle.clone()),
                    Landing::Upsert(key.clone()),
                )
            }
        };
        let step = JobStep {
            source: name.clone(),
            reading,
            landing,
            checkpoint: runner.checkpoint(&stored, &runner.job.id, position)?,
        };
        match runner.run(sql, Some(step)).await {
            Err(error) if error.code == ErrorCode::SnapshotNeeded && changes.take().is_some() => {
                tracing::info!(
                    job = runner.job.name,
                    cause = error.message,
                    "copying a table anew"
                );
            }
            Err(error) if !is_passing(&error) => {
                // If the source has changed since it was looked at, that is the cause to name.
                let (_, source) = runner.table(name).await?;
                match_columns(runner, &source, name).await?;
                return Err(error);
            }
            outcome => {
                runner.note_commit(outcome?.written_rows);
                let has_more = changes.is_none_or(|it| it.has_more);
                runner.status.behind_since.take_if(|_| !has_more);
                return Ok(has_more);
            }
        }
    }
}
