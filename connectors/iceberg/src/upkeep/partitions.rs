//! `drop_partitions`: those whose every row is past its time to live.

use chrono::{Months, NaiveDate};
use iceberg::spec::{Operation, PartitionField, Transform};
use itertools::Itertools;
use tributary_spi::{Finding, Result, SqlType};

use super::bin::Entry;
use super::compact::{by_partition, finding};
use super::reach::Files;
use super::{Call, duration, millis_ago};
use crate::conflicts::with_their_deletes;
use crate::manifest::ContentFile;
use crate::metadata::Metadata;
use crate::snapshot::Delta;
use crate::table::OpenTable;
use crate::{Iceberg, types};

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// When a partition's time is over, in milliseconds; `None` if it is none of time.
fn end_of(table: &Metadata, field: &PartitionField, value: i64) -> Option<i64> {
    let after_months = |months: i64| {
        let (epoch, span) = (
            NaiveDate::from_epoch_days(0)?,
            Months::new(months.unsigned_abs().try_into().ok()?),
        );
        let day = if months < 0 {
            epoch.checked_sub_months(span)
        } else {
            epoch.checked_add_months(span)
        };
        Some(i64::from(day?.to_epoch_days()) * DAY)
    };
    let next = value.checked_add(1)?;
    match (
        field.transform,
        types::sql_type(table.field(field.source_id).ok()?).ok()?,
    ) {
        (Transform::Hour, _) => next.checked_mul(HOUR),
        (Transform::Day, _) | (Transform::Identity, SqlType::Date) => next.checked_mul(DAY),
        (Transform::Month, _) => after_months(next),
        (Transform::Year, _) => after_months(next.checked_mul(12)?),
        (Transform::Identity, SqlType::Timestamp(_) | SqlType::TimestampWithZone(..)) => {
            Some(value.div_euclid(1000) + 1)
        }
        _ => None,
    }
}

fn is_over(table: &Metadata, file: &ContentFile, source: i32, cutoff: i64) -> bool {
    let fields = table.spec(file.spec).into_iter().flat_map(|it| it.fields());
    let mut own = fields
        .zip(&file.partition)
        .filter(|(field, _)| field.source_id == source);
    own.any(|(field, value)| {
        value
            .as_ref()
            .and_then(|it| end_of(table, field, it.as_integer()?))
            .is_some_and(|end| end <= cutoff)
    })
}

/// The id of the column whose time counts.
fn time_column(call: &mut Call<'_>) -> Result<i32> {
    let (table, named) = (&call.table.metadata, call.arguments.text("column")?);
    let is_named = |id: &i32| {
        named.as_ref().is_none_or(|name| {
            table
                .field(*id)
                .is_ok_and(|it| it.name.eq_ignore_ascii_case(name))
        })
    };
    let fields = table.default_partition_spec().fields().iter();
    let of_time = fields
        .filter(|it| end_of(table, it, 0).is_some())
        .map(|it| it.source_id);
    match Vec::from_iter(of_time.filter(is_named).unique()).as_slice() {
        [only] => Ok(*only),
        _ => Err(call.arguments.invalid(
            "column",
            "must be one date or timestamp by which the table is partitioned",
        )),
    }
}

impl Iceberg {
    pub async fn drop_old_partitions(&self, mut call: Call<'_>) -> Result<Vec<Finding>> {
        let life = duration(&mut call.arguments, "time_to_live")?;
        let cutoff =
            millis_ago(life.ok_or_else(|| call.arguments.invalid("time_to_live", "is required"))?);
        let source = time_column(&mut call)?;
        let mut attempts = self.attempts(call.session, call.table).await?;
        loop {
            let base = attempts.next().await?;
            let all = self
                .all_tasks(&OpenTable::present(
                    call.table.handle.name.clone(),
                    base.clone(),
                ))
                .await?;
            let old = Vec::from_iter(
                all.iter()
                    .filter(|it| is_over(&base, &it.data.file, source, cutoff))
                    .cloned(),
            );
            let partitions = by_partition(&base, &old, None)?;
            let mut findings = Vec::from_iter(
                partitions
                    .iter()
                    .map(|(name, files)| finding("drop", name, files)),
            );
            if call.is_dry || old.is_empty() {
                return Ok(findings);
            }
            // All that it takes to read them again, which expiry would otherwise let go.
            let read_from = self
                .files_of(&base, &base.current_snapshot_id().into_iter().collect())
                .await?;
            let mut files = Files::from_iter(
                read_from
                    .into_iter()
                    .filter(|(path, _)| path.ends_with(".avro")),
            );
            let content = old
                .iter()
                .flat_map(|it| it.deletes.iter().chain([&it.data]));
            files.extend(content.map(|it| (it.file.path.clone(), it.file.size)));
            let entry = Entry {
                partitions: partitions.into_keys().collect(),
                ..Entry::new("drop_partitions", files)
            };
            self.put_in_bin(&base, &entry).await?;
            let removed =
                with_their_deletes(&all, old.iter().map(|it| it.path().to_owned()).collect());
            let mut delta = Delta {
                removed,
                ..Delta::new(Operation::Delete)
            };
            // An entry whose commit never came holds rows that are still in the table.
            delta.properties.insert(
                entry.property(),
                serde_json::json!(entry.partitions).to_string(),
            );
            if self
                .commit_delta(call.session, &attempts, &base, delta)
                .await?
            {
                findings.push(entry.finding(false));
                return Ok(findings);
            }
            self.forget_entry(&base, &entry).await?;
        }
    }
}
