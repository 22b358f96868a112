//! Writes the manifests and the list of the next snapshot.

use std::collections::{BTreeMap, HashMap, HashSet};

use iceberg::spec::{FormatVersion, Operation, Snapshot, Summary};
use itertools::Itertools;
use tributary_spi::{Result, Session};
use uuid::Uuid;

use crate::manifest::{
    Content, ContentFile, Entry, Manifest, Status, encode_list, encode_manifest,
};
use crate::metadata::{Metadata, MetadataFiles};

const ENTRIES_PER_MANIFEST: usize = 5000;
const MANIFESTS_TO_MERGE: usize = 100;
/// A longer manifest gains little from a merge.
const SMALL_MANIFEST_BYTES: i64 = 128 << 10;

#[derive(Debug)]
pub struct Delta {
    pub operation: Operation,
    pub added: Vec<ContentFile>,
    /// The paths of data and delete files.
    pub removed: HashSet<String>,
    /// That of the added files' rows, if they are older than the snapshot.
    pub sequence: Option<i64>,
    pub merges_manifests: bool,
    /// Set on the table, and in the snapshot's summary.
    pub properties: HashMap<String, String>,
}

impl Delta {
    pub fn new(operation: Operation) -> Self {
        Self {
            operation,
            added: Vec::new(),
            removed: HashSet::new(),
            sequence: None,
            merges_manifests: false,
            properties: HashMap::new(),
        }
    }

    pub fn changes_files(&self) -> bool {
        self.merges_manifests || !self.added.is_empty() || !self.removed.is_empty()
    }
}

/// How many would be left if all were merged.
pub fn fewest_manifests(manifests: &[Manifest]) -> usize {
    let live = |it: &Manifest| {
        it.counts.map_or(1, |[(existing, _), (added, _), _]| {
            (existing + added) as usize
        })
    };
    let by_kind = manifests
        .iter()
        .map(|it| ((it.has_deletes, it.spec), live(it)))
        .into_grouping_map()
        .sum();
    // One that lists only what was removed goes with the next commit.
    let spent = manifests
        .iter()
        .filter(|it| !it.may_have_live_files())
        .count()
        .min(1);
    spent
        + by_kind
            .values()
            .map(|it| it.div_ceil(ENTRIES_PER_MANIFEST))
            .sum::<usize>()
}

impl MetadataFiles {
    /// Adds the files that it makes to `written`, even when it fails.
    pub async fn next_snapshot(
        &self,
        session: &Session,
        base: &Metadata,
        id: i64,
        delta: Delta,
        written: &mut Vec<String>,
    ) -> Result<Snapshot> {
        let (folder, name) = (base.folder("metadata"), Uuid::new_v4());
        let sequence = if base.format_version() == FormatVersion::V1 {
            0
        } else {
            base.next_sequence_number()
        };
        let old = self.manifests(base, base.current_snapshot_id()).await?;
        let (mut manifests, mut entries) = self.carried_over(base, &old, &delta).await?;
        for entry in &mut entries {
            if delta.removed.contains(&entry.file.path) {
                (entry.status, entry.snapshot) = (Status::Deleted, id);
            }
        }
        let added = |file| Entry {
            status: Status::Added,
            snapshot: id,
            sequence: delta.sequence.unwrap_or(sequence),
            file_sequence: Some(sequence),
            file,
        };
        entries.extend(delta.added.into_iter().map(added));
        let snapshot = Snapshot::builder()
            .with_snapshot_id(id)
            .with_parent_snapshot_id(base.current_snapshot_id())
            .with_sequence_number(sequence)
            .with_timestamp_ms(
                chrono::Utc::now()
                    .timestamp_millis()
                    .max(base.last_updated_ms()),
            )
            .with_manifest_list(format!("{folder}/snap-{id}-1-{name}.avro"))
            .with_summary(Summary {
                operation: delta.operation,
                additional_properties: summary(session, base, &entries)
                    .into_iter()
                    .chain(delta.properties)
                    .collect(),
            })
            .with_schema_id(base.current_schema_id())
            .build();

        // Files of one partition stay together, so that a list can rule out whole manifests.
        entries.sort_by(|a, b| (kind(a), &a.file.partition).cmp(&(kind(b), &b.file.partition)));
        let groups: Vec<_> = entries
            .chunk_by(|a, b| kind(a) == kind(b))
            .flat_map(|it| it.chunks(ENTRIES_PER_MANIFEST))
            .collect();
        for (number, group) in groups.into_iter().enumerate() {
            let (manifest, content) = encode_manifest(
                base,
                &snapshot,
                format!("{folder}/{name}-m{number}.avro"),
                group,
            )?;
            written.push(manifest.path.clone());
            self.put(&manifest.path, content).await?;
            manifests.insert(number, manifest);
        }
        written.push(snapshot.manifest_list().to_owned());
        self.put(
            snapshot.manifest_list(),
            encode_list(base.format_version(), &snapshot, &manifests)?,
        )
        .await?;
        Ok(snapshot)
    }

    /// The manifests that stay as they are, and the live entries of the others.
    async fn carried_over(
        &self,
        base: &Metadata,
        old: &[Manifest],
        Delta {
            removed,
            merges_manifests,
            ..
        }: &Delta,
    ) -> Result<(Vec<Manifest>, Vec<Entry>)> {
        let merges = base.property("commit.manifest-merge.enabled")? != Some(false);
        let enough = base
            .property("commit.manifest.min-count-to-merge")?
            .unwrap_or(MANIFESTS_TO_MERGE);
        let old: Vec<_> = old.iter().filter(|it| it.may_have_live_files()).collect();
        let is_small = |manifest: &Manifest| merges && manifest.length < SMALL_MANIFEST_BYTES;
        let small = old
            .iter()
            .filter(|it| is_small(it))
            .counts_by(|it| (it.has_deletes, it.spec));
        let (mut kept, mut carried) = (Vec::new(), Vec::new());
        for manifest in old {
            let is_due = *merges_manifests
                || manifest.counts.is_none()
                || (is_small(manifest) && small[&(manifest.has_deletes, manifest.spec)] >= enough);
            if is_due || !removed.is_empty() {
                let entries = self.entries(base, manifest).await?;
                let live = || entries.iter().filter(|it| it.is_live());
                if is_due || live().any(|it| removed.contains(&it.file.path)) {
                    carried.extend(live().map(|it| Entry {
                        status: Status::Existing,
                        ..Entry::clone(it)
                    }));
                    continue;
                }
            }
            kept.push(manifest.clone());
        }
        Ok((kept, carried))
    }
}

/// What the entries of one manifest share.
fn kind(entry: &Entry) -> (bool, i32) {
    (entry.file.content != Content::Data, entry.file.spec)
}

/// The names of a figure for added files, for removed ones, and of its total.
type Figure = [&'static str; 3];
const DATA_FILES: Figure = ["added-data-files", "deleted-data-files", "total-data-files"];
const RECORDS: Figure = ["added-records", "deleted-records", "total-records"];
const DELETE_FILES: Figure = [
    "added-delete-files",
    "removed-delete-files",
    "total-delete-files",
];
const POSITIONS: Figure = [
    "added-position-deletes",
    "removed-position-deletes",
    "total-position-deletes",
];
const KEYS: Figure = [
    "added-equality-deletes",
    "removed-equality-deletes",
    "total-equality-deletes",
];
const BYTES: Figure = ["added-files-size", "removed-files-size", "total-files-size"];

fn summary(session: &Session, base: &Metadata, entries: &[Entry]) -> HashMap<String, String> {
    let changed = || entries.iter().filter(|it| it.status != Status::Existing);
    let mut sums = BTreeMap::<&str, u64>::new();
    for Entry { status, file, .. } in changed() {
        let (files, rows) = match file.content {
            Content::Data => (DATA_FILES, RECORDS),
            Content::PositionDeletes => (DELETE_FILES, POSITIONS),
            Content::EqualityDeletes => (DELETE_FILES, KEYS),
        };
        for (figure, amount) in [(files, 1), (rows, file.rows), (BYTES, file.size)] {
            *sums
                .entry(figure[usize::from(*status == Status::Deleted)])
                .or_default() += amount;
        }
    }
    for [added, removed, total] in [DATA_FILES, RECORDS, DELETE_FILES, POSITIONS, KEYS, BYTES] {
        let before = base.current_snapshot().map_or(Some(0), |it| {
            it.summary()
                .additional_properties
                .get(total)?
                .parse::<u64>()
                .ok()
        });
        let sum = |name| sums.get(name).copied().unwrap_or_default();
        let after = before.and_then(|it| it.checked_add(sum(added))?.checked_sub(sum(removed)));
        sums.extend(after.map(|it| (total, it)));
    }
    sums.insert(
        "changed-partition-count",
        changed()
            .map(|it| (it.file.spec, &it.file.partition))
            .unique()
            .count() as u64,
    );
    let origin = [
        ("engine-name", "tributary".to_owned()),
        ("tributary.query-id", session.query_id.clone()),
    ];
    sums.into_iter()
        .map(|(name, sum)| (name, sum.to_string()))
        .chain(origin)
        .map(|(name, text)| (name.to_owned(), text))
        .collect()
}
