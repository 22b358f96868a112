//! What a table's metadata file says.

mod files;

use std::collections::{BTreeMap, HashSet};
use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use iceberg::spec::{
    FormatVersion, MAIN_BRANCH, NestedFieldRef, PartitionSpecRef, SnapshotRef, SnapshotReference,
    SnapshotRetention, TableMetadata,
};
use serde::Deserialize;
use tributary_spi::{Cache, Error, ErrorCode, Result, SqlType};
use uuid::Uuid;

pub use self::files::MetadataFiles;
use crate::{invalid_metadata, transform, types};

const CACHE_BYTES: usize = 64 << 20;

/// By location, since a metadata file is never written again.
static CACHE: LazyLock<Cache<String, Metadata>> =
    LazyLock::new(|| Cache::new("iceberg_metadata", CACHE_BYTES));

#[derive(Debug, Clone)]
pub struct Metadata {
    /// `None` until the table's first commit.
    pub file: Option<String>,
    table: Arc<TableMetadata>,
    /// As the file has them. The library hides them, and drops those of format 1.
    stored_references: Arc<References>,
}

type References = BTreeMap<String, SnapshotReference>;

#[derive(Deserialize)]
struct WithReferences {
    refs: Option<References>,
}

impl std::ops::Deref for Metadata {
    type Target = TableMetadata;

    fn deref(&self) -> &TableMetadata {
        &self.table
    }
}

impl Metadata {
    pub fn unborn(table: TableMetadata) -> Self {
        Self {
            file: None,
            table: Arc::new(table),
            stored_references: Arc::default(),
        }
    }

    /// From the content of `file`, which is remembered.
    pub fn parse(file: &str, json: &[u8]) -> Result<Self> {
        let table: TableMetadata =
            serde_json::from_slice(json).map_err(|error| damaged(file, error))?;
        if table.format_version() > FormatVersion::V2 {
            return Err(Error::not_supported(format!(
                "Iceberg format version {} is not supported",
                table.format_version() as u8
            )));
        }
        if table.properties().contains_key("encryption.key-id") {
            return Err(Error::not_supported(
                "Encrypted Iceberg tables are not supported",
            ));
        }
        let WithReferences { refs } =
            serde_json::from_slice(json).map_err(|error| damaged(file, error))?;
        let metadata = Self {
            file: Some(file.to_owned()),
            table: Arc::new(table),
            stored_references: Arc::new(refs.unwrap_or_default()),
        };
        CACHE.insert(
            cache_key(file, metadata.uuid()),
            metadata.clone(),
            json.len(),
        );
        Ok(metadata)
    }

    /// As its catalog gave it. A REST catalog's own copy of the file need not be readable.
    pub fn remembered(file: &str, table: Uuid) -> Option<Self> {
        CACHE.peek(&cache_key(file, table))
    }

    pub fn builder(&self) -> iceberg::spec::TableMetadataBuilder {
        TableMetadata::clone(self).into_builder(self.file.clone())
    }

    pub fn property<T: FromStr>(&self, key: &str) -> Result<Option<T>> {
        let parse = |text: &String| {
            let invalid = |_| {
                Error::new(
                    ErrorCode::InvalidTableProperty,
                    format!("The table's property {key} cannot be '{text}'"),
                )
            };
            text.trim().to_lowercase().parse().map_err(invalid)
        };
        self.properties().get(key).map(parse).transpose()
    }

    /// Where new files of one kind, `data` or `metadata`, go.
    pub fn folder(&self, kind: &str) -> String {
        match self.properties().get(&format!("write.{kind}.path")) {
            Some(folder) => folder.trim_end_matches('/').to_owned(),
            None => format!("{}/{kind}", self.location().trim_end_matches('/')),
        }
    }

    pub fn snapshot(&self, id: i64) -> Result<&SnapshotRef> {
        let missing = || {
            Error::new(
                ErrorCode::IcebergInvalidSnapshotId,
                format!("Iceberg snapshot ID does not exist: {id}"),
            )
        };
        self.snapshot_by_id(id).ok_or_else(missing)
    }

    /// That snapshot, its parent and so on, as far as they are kept.
    pub fn lineage(&self, id: Option<i64>) -> impl Iterator<Item = &SnapshotRef> {
        let newest = id.and_then(|id| self.snapshot_by_id(id));
        let mut seen = HashSet::new();
        let all = std::iter::successors(newest, |it| self.snapshot_by_id(it.parent_snapshot_id()?));
        all.take_while(move |it| seen.insert(it.snapshot_id()))
    }

    /// The snapshots that lead from `start` to `end`, oldest first; `None` if none do.
    pub fn steps(&self, start: Option<i64>, end: Option<i64>) -> Option<Vec<&SnapshotRef>> {
        let mut steps: Vec<_> = self
            .lineage(end)
            .take_while(|it| Some(it.snapshot_id()) != start)
            .collect();
        steps.reverse();
        (steps.first().map_or(end, |it| it.parent_snapshot_id()) == start).then_some(steps)
    }

    pub fn references(&self) -> References {
        self.references_with_main(self.current_snapshot_id())
    }

    fn references_with_main(&self, snapshot: Option<i64>) -> References {
        let mut references = References::clone(&self.stored_references);
        references.extend(snapshot.map(|id| (MAIN_BRANCH.to_owned(), self.main_at(id))));
        references
    }

    /// The main branch, moved to that snapshot.
    pub fn main_at(&self, snapshot: i64) -> SnapshotReference {
        let retention = self
            .stored_references
            .get(MAIN_BRANCH)
            .map(|it| it.retention.clone());
        SnapshotReference::new(
            snapshot,
            retention.unwrap_or(SnapshotRetention::branch(None, None, None)),
        )
    }

    pub fn spec(&self, id: i32) -> Result<&PartitionSpecRef> {
        self.partition_spec_by_id(id)
            .ok_or_else(|| invalid_metadata(format_args!("The table has no partition spec {id}")))
    }

    /// As it is now or, if it was dropped, as it last was.
    pub fn field(&self, id: i32) -> Result<&NestedFieldRef> {
        let earlier = || {
            self.schemas_iter()
                .filter_map(|it| Some((it.schema_id(), it.field_by_id(id)?)))
                .max_by_key(|(schema, _)| *schema)
        };
        let field = self
            .current_schema()
            .field_by_id(id)
            .or_else(|| Some(earlier()?.1));
        field.ok_or_else(|| invalid_metadata(format_args!("The table has no field {id}")))
    }

    pub fn partition_types(&self, spec: i32) -> Result<Vec<SqlType>> {
        let fields = self.spec(spec)?.fields().iter();
        fields
            .map(|it| {
                Ok(transform::result_type(
                    it.transform,
                    &types::sql_type(self.field(it.source_id)?)?,
                ))
            })
            .collect()
    }
}

pub fn damaged(file: &str, problem: impl Display) -> Error {
    invalid_metadata(format_args!("Cannot read {file}: {problem}"))
}

/// A name with no UUID in it, such as `v1.metadata.json`, may come again with a new table.
fn cache_key(file: &str, table: Uuid) -> String {
    match file.rsplit('/').next() {
        Some(name) if name.len() > uuid::fmt::Hyphenated::LENGTH => file.to_owned(),
        _ => format!("{file} {table}"),
    }
}
