//! The Avro form of a manifest list.

use apache_avro::types::Value;
use iceberg::spec::{FormatVersion, Snapshot};
use tributary_spi::{Error, Result};

use super::avro::{self, Record, list_type, nullable, optional, record, record_type, required};
use super::{FieldSummary, Manifest};

/// The ids of the counts of files and of rows, for each status.
const COUNTS: [(i32, i32); 3] = [(505, 513), (504, 512), (506, 514)];

pub fn decode(file: &[u8]) -> avro::Result<Vec<Manifest>> {
    avro::decode(file, |record| {
        manifest(record).ok_or_else(|| "it is not a manifest list".to_owned())
    })
}

fn manifest(mut record: Record) -> Option<Manifest> {
    let [existing, added, deleted] =
        COUNTS.map(|(files, rows)| record.number(files).zip(record.number(rows)));
    let summary = |mut field: Record| FieldSummary {
        has_null: field.flag(509).unwrap_or(true),
        has_nan: field.flag(518),
        lower: field.bytes(510),
        upper: field.bytes(511),
    };
    Some(Manifest {
        path: record.text(500)?,
        length: record.number(501)?,
        spec: record.number(502)?.try_into().ok()?,
        has_deletes: record.number(517).unwrap_or_default() != 0,
        sequence: record.number(515).unwrap_or_default(),
        min_sequence: record.number(516).unwrap_or_default(),
        snapshot: record.number(503).unwrap_or_default(),
        counts: existing
            .zip(added)
            .zip(deleted)
            .map(|((existing, added), deleted)| [existing, added, deleted]),
        partitions: record
            .has(507)
            .then(|| record.list(507).map(Record::new).map(summary).collect()),
    })
}

/// Each manifest must have its counts.
pub fn encode_list(
    version: FormatVersion,
    snapshot: &Snapshot,
    manifests: &[Manifest],
) -> Result<Vec<u8>> {
    let summary = vec![
        required(509, "contains_null", "boolean"),
        optional(518, "contains_nan", "boolean"),
        optional(510, "lower_bound", "bytes"),
        optional(511, "upper_bound", "bytes"),
    ];
    let mut fields = vec![
        required(500, "manifest_path", "string"),
        required(501, "manifest_length", "long"),
        required(502, "partition_spec_id", "int"),
    ];
    if version > FormatVersion::V1 {
        fields.extend([
            required(517, "content", "int"),
            required(515, "sequence_number", "long"),
            required(516, "min_sequence_number", "long"),
        ]);
    }
    fields.extend([
        required(503, "added_snapshot_id", "long"),
        required(504, "added_files_count", "int"),
        required(505, "existing_files_count", "int"),
        required(506, "deleted_files_count", "int"),
        required(512, "added_rows_count", "long"),
        required(513, "existing_rows_count", "long"),
        required(514, "deleted_rows_count", "long"),
        optional(
            507,
            "partitions",
            list_type(508, record_type("r508", summary)),
        ),
    ]);
    let extra = vec![
        ("snapshot-id", snapshot.snapshot_id().to_string()),
        (
            "parent-snapshot-id",
            snapshot
                .parent_snapshot_id()
                .map_or("null".to_owned(), |it| it.to_string()),
        ),
        ("sequence-number", snapshot.sequence_number().to_string()),
        ("format-version", (version as u8).to_string()),
    ];
    avro::encode(
        record_type("manifest_file", fields),
        extra,
        manifests.iter().map(as_record),
    )
    .map_err(Error::internal)
}

fn as_record(manifest: &Manifest) -> Value {
    let summary = |it: &FieldSummary| {
        record([
            (509, it.has_null.into()),
            (518, nullable(it.has_nan)),
            (510, nullable(it.lower.clone())),
            (511, nullable(it.upper.clone())),
        ])
    };
    let counts = COUNTS
        .into_iter()
        .zip(manifest.counts.into_iter().flatten());
    let counts = counts.flat_map(|((files_id, rows_id), (files, rows))| {
        [(files_id, files.into()), (rows_id, rows.into())]
    });
    record(
        counts.chain([
            (500, manifest.path.as_str().into()),
            (501, manifest.length.into()),
            (502, manifest.spec.into()),
            (517, i32::from(manifest.has_deletes).into()),
            (515, manifest.sequence.into()),
            (516, manifest.min_sequence.into()),
            (503, manifest.snapshot.into()),
            (
                507,
                nullable(
                    manifest
                        .partitions
                        .as_ref()
                        .map(|it| Value::Array(it.iter().map(summary).collect())),
                ),
            ),
        ]),
    )
}
