//! The tables that the metadata file alone gives.

use std::collections::HashSet;

use iceberg::spec::SnapshotRetention;
use itertools::Itertools;
use tributary_spi::SqlType::{Bigint, Boolean, Integer};
use tributary_spi::{SqlType, Zone};

use super::cell::Cell;
use super::{Columns, Rows, map_type};
use crate::metadata::Metadata;

const INSTANT: SqlType = SqlType::TimestampWithZone(3, Zone::UTC);
const TEXT: SqlType = SqlType::VARCHAR;

pub fn snapshot_columns() -> Columns {
    vec![
        ("committed_at", INSTANT),
        ("snapshot_id", Bigint),
        ("parent_id", Bigint),
        ("operation", TEXT),
        ("manifest_list", TEXT),
        ("summary", map_type(TEXT, TEXT)),
    ]
}

pub fn snapshots(table: &Metadata) -> Rows {
    let snapshots = table
        .snapshots()
        .sorted_by_key(|it| (it.sequence_number(), it.timestamp_ms()));
    let rows = snapshots.map(|it| {
        let summary = it
            .summary()
            .additional_properties
            .iter()
            .map(|(key, value)| (key.as_str(), value.as_str()));
        vec![
            Cell::instant(it.timestamp_ms()),
            it.snapshot_id().into(),
            it.parent_snapshot_id().into(),
            it.summary().operation.as_str().into(),
            it.manifest_list().into(),
            Cell::map(summary.sorted()),
        ]
    });
    rows.collect()
}

pub fn history_columns() -> Columns {
    vec![
        ("made_current_at", INSTANT),
        ("snapshot_id", Bigint),
        ("parent_id", Bigint),
        ("is_current_ancestor", Boolean),
    ]
}

pub fn history(table: &Metadata) -> Rows {
    let ancestors: HashSet<_> = table
        .lineage(table.current_snapshot_id())
        .map(|it| it.snapshot_id())
        .collect();
    let rows = table.history().iter().map(|it| {
        let parent = table
            .snapshot_by_id(it.snapshot_id)
            .and_then(|it| it.parent_snapshot_id());
        vec![
            Cell::instant(it.timestamp_ms),
            it.snapshot_id.into(),
            parent.into(),
            ancestors.contains(&it.snapshot_id).into(),
        ]
    });
    rows.collect()
}

pub fn reference_columns() -> Columns {
    vec![
        ("name", TEXT),
        ("type", TEXT),
        ("snapshot_id", Bigint),
        ("max_reference_age_in_ms", Bigint),
        ("min_snapshots_to_keep", Integer),
        ("max_snapshot_age_in_ms", Bigint),
    ]
}

pub fn references(table: &Metadata) -> Rows {
    let rows = table.references().into_iter().map(|(name, reference)| {
        let (kind, age, kept, snapshot_age) = match reference.retention {
            SnapshotRetention::Branch {
                min_snapshots_to_keep,
                max_snapshot_age_ms,
                max_ref_age_ms,
            } => (
                "BRANCH",
                max_ref_age_ms,
                min_snapshots_to_keep,
                max_snapshot_age_ms,
            ),
            SnapshotRetention::Tag { max_ref_age_ms } => ("TAG", max_ref_age_ms, None, None),
        };
        vec![
            name.as_str().into(),
            kind.into(),
            reference.snapshot_id.into(),
            age.into(),
            kept.into(),
            snapshot_age.into(),
        ]
    });
    rows.collect()
}

pub fn properties(table: &Metadata) -> Rows {
    table
        .properties()
        .iter()
        .sorted()
        .map(|(key, value)| vec![key.as_str().into(), value.as_str().into()])
        .collect()
}
