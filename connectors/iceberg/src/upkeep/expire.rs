//! `expire_snapshots`

use std::collections::HashSet;
use std::time::Duration;

use iceberg::spec::{MAIN_BRANCH, SnapshotRetention};
use tributary_spi::{Finding, Result};

use super::bin::{Entry, allow_cleaning};
use super::reach::file_name;
use super::{Call, millis_ago};
use crate::Iceberg;
use crate::metadata::Metadata;

struct Policy {
    cutoff: i64,
    running_since: i64,
    least: usize,
    most: usize,
}

impl Policy {
    fn kept(&self, table: &Metadata) -> HashSet<i64> {
        let (mut kept, mut on_branches) = (HashSet::new(), HashSet::new());
        for (name, reference) in table.references() {
            kept.insert(reference.snapshot_id);
            let SnapshotRetention::Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                ..
            } = reference.retention
            else {
                continue;
            };
            let least = self
                .least
                .max(min_snapshots_to_keep.unwrap_or(0).max(0) as usize);
            let cutoff = max_snapshot_age_ms.map_or(self.cutoff, |age| {
                self.cutoff
                    .min(millis_ago(Duration::from_millis(age.max(0) as u64)))
            });
            let most = if name == MAIN_BRANCH && max_snapshot_age_ms.is_none() {
                self.most
            } else {
                usize::MAX
            };
            // The one that was current when the oldest statement began is the last that it can need.
            let mut is_in_use = true;
            for (newer, snapshot) in table.lineage(Some(reference.snapshot_id)).enumerate() {
                on_branches.insert(snapshot.snapshot_id());
                if is_in_use || newer < least || (newer < most && snapshot.timestamp_ms() >= cutoff)
                {
                    kept.insert(snapshot.snapshot_id());
                }
                is_in_use &= snapshot.timestamp_ms() >= self.running_since;
            }
        }
        let loose = table
            .snapshots()
            .filter(|it| !on_branches.contains(&it.snapshot_id()));
        kept.extend(
            loose
                .filter(|it| it.timestamp_ms() >= self.cutoff)
                .map(|it| it.snapshot_id()),
        );
        kept.retain(|id| table.snapshot_by_id(*id).is_some());
        kept
    }
}

impl Iceberg {
    pub async fn expire_snapshots(&self, mut call: Call<'_>) -> Result<Vec<Finding>> {
        let cutoff = call.cutoff(self.config.least_snapshot_age)?;
        let mut count = |name| match call.arguments.integer(name)? {
            Some(..1) => Err(call.arguments.invalid(name, "must be at least 1")),
            count => Ok(count.map(|it| it as usize)),
        };
        let (least, most) = (
            count("retain_last")?.unwrap_or(1),
            count("max_snapshots")?.unwrap_or(usize::MAX),
        );
        let policy = Policy {
            cutoff,
            running_since: call.running_since,
            least,
            most,
        };
        let mut attempts = self.attempts(call.session, call.table).await?;
        // Others commit meanwhile, and only ever make files needed that the kept snapshots have.
        let mut base = attempts.next().await?;
        allow_cleaning(&base)?;
        let kept = policy.kept(&base);
        let expired: HashSet<_> = base
            .snapshots()
            .map(|it| it.snapshot_id())
            .filter(|it| !kept.contains(it))
            .collect();
        if expired.is_empty() {
            return Ok(Vec::new());
        }
        let (mut files, needed) = (
            self.files_of(&base, &expired).await?,
            self.files_of(&base, &kept).await?,
        );
        let needed: HashSet<_> = needed.keys().map(|it| file_name(it)).collect();
        files.retain(|path, _| !needed.contains(file_name(path)));
        let mut ids = Vec::from_iter(expired);
        ids.sort_by_key(|id| {
            base.snapshot_by_id(*id)
                .map(|it| (it.timestamp_ms(), it.sequence_number()))
        });
        let entry = Entry {
            snapshots: ids.clone(),
            ..Entry::new("expire_snapshots", files)
        };
        let mut findings = Vec::from_iter(ids.iter().map(|id| Finding {
            action: "expire",
            item: id.to_string(),
            ..Finding::default()
        }));
        findings.push(entry.finding(call.is_dry));
        if call.is_dry {
            return Ok(findings);
        }
        self.put_in_bin(&base, &entry).await?;
        loop {
            if base
                .references()
                .values()
                .any(|it| ids.contains(&it.snapshot_id))
            {
                return Err(crate::conflicts::conflict(
                    call.table,
                    "another gave a name to a snapshot that it expires",
                ));
            }
            let without = |next: iceberg::spec::TableMetadataBuilder, id: &i64| {
                next.remove_statistics(*id).remove_partition_statistics(*id)
            };
            if attempts
                .commit(
                    &base,
                    ids.iter()
                        .fold(base.builder(), without)
                        .remove_snapshots(&ids),
                )
                .await?
            {
                return Ok(findings);
            }
            base = attempts.next().await?;
        }
    }
}
