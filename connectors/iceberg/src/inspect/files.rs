//! The tables about a snapshot's manifests, files and partitions.

use std::collections::BTreeMap;

use iceberg::spec::PartitionField;
use itertools::Itertools;
use tributary_spi::SqlType::{Bigint, Boolean, Integer, Varbinary};
use tributary_spi::{Result, SqlType};

use super::cell::Cell;
use super::{Columns, Rows, map_type, row_type};
use crate::datum::Datum;
use crate::manifest::{ContentFile, Entries, Manifest, Metrics};
use crate::metadata::Metadata;
use crate::plan::Task;
use crate::table::OpenTable;
use crate::{transform, types};

const TEXT: SqlType = SqlType::VARCHAR;

pub fn manifest_columns() -> Columns {
    let summary = row_type([
        ("contains_null", Boolean),
        ("contains_nan", Boolean),
        ("lower_bound", TEXT),
        ("upper_bound", TEXT),
    ]);
    vec![
        ("path", TEXT),
        ("length", Bigint),
        ("partition_spec_id", Integer),
        ("added_snapshot_id", Bigint),
        ("added_data_files_count", Integer),
        ("added_rows_count", Bigint),
        ("existing_data_files_count", Integer),
        ("existing_rows_count", Bigint),
        ("deleted_data_files_count", Integer),
        ("deleted_rows_count", Bigint),
        ("partitions", SqlType::Array(Box::new(summary))),
    ]
}

pub fn manifests(table: &Metadata, manifests: &[Manifest]) -> Result<Rows> {
    let row = |manifest: &Manifest| {
        let fields = table
            .spec(manifest.spec)?
            .fields()
            .iter()
            .zip(table.partition_types(manifest.spec)?);
        let summaries =
            manifest
                .partitions
                .iter()
                .flatten()
                .zip(fields)
                .map(|(summary, (field, ty))| {
                    let spelled = |bound: &Option<Vec<u8>>| {
                        Some(Datum::text(transform::spelled(
                            field.transform,
                            &Datum::decode(bound.as_ref()?, &ty)?,
                            &ty,
                        )))
                    };
                    Cell::Parts(vec![
                        summary.has_null.into(),
                        summary.has_nan.into(),
                        spelled(&summary.lower).into(),
                        spelled(&summary.upper).into(),
                    ])
                });
        let counts = manifest
            .counts
            .map_or([None; 3], |[existing, added, deleted]| {
                [added, existing, deleted].map(Some)
            });
        let mut row = vec![
            manifest.path.as_str().into(),
            manifest.length.into(),
            manifest.spec.into(),
            manifest.snapshot.into(),
        ];
        row.extend(
            counts
                .into_iter()
                .flat_map(|it| <[_; 2]>::from(it.unzip()).map(Cell::from)),
        );
        row.push(Cell::parts(summaries));
        Ok(row)
    };
    manifests.iter().map(row).collect()
}

pub fn file_columns() -> Columns {
    let mut columns = vec![
        ("content", Integer),
        ("file_path", TEXT),
        ("file_format", TEXT),
        ("record_count", Bigint),
        ("file_size_in_bytes", Bigint),
    ];
    columns.extend(
        [
            "column_sizes",
            "value_counts",
            "null_value_counts",
            "nan_value_counts",
        ]
        .map(|name| (name, map_type(Integer, Bigint))),
    );
    columns.extend(["lower_bounds", "upper_bounds"].map(|name| (name, map_type(Integer, TEXT))));
    columns.extend([
        ("key_metadata", Varbinary),
        ("split_offsets", SqlType::Array(Box::new(Bigint))),
        ("equality_ids", SqlType::Array(Box::new(Integer))),
    ]);
    columns
}

pub fn files(table: &Metadata, manifests: &[Entries]) -> Rows {
    let spelled = |id: i32, bound: &Option<Vec<u8>>| {
        let ty = types::sql_type(table.field(id).ok()?).ok()?;
        Some(Datum::text(
            Datum::decode(bound.as_ref()?, &ty)?.spelled(&ty),
        ))
    };
    let row = |file: &ContentFile| {
        let map = |part: &dyn Fn(i32, &Metrics) -> Option<Datum>| {
            Cell::map(
                file.metrics
                    .iter()
                    .filter_map(|(id, it)| Some((*id, part(*id, it)?))),
            )
            .null_if_empty()
        };
        vec![
            (file.content as i32).into(),
            file.path.as_str().into(),
            file.format.to_uppercase().as_str().into(),
            (file.rows as i64).into(),
            (file.size as i64).into(),
            map(&|_, it| it.size.map(Datum::integer)),
            map(&|_, it| it.values.map(Datum::integer)),
            map(&|_, it| it.nulls.map(Datum::integer)),
            map(&|_, it| it.nans.map(Datum::integer)),
            map(&|id, it| spelled(id, &it.lower)),
            map(&|id, it| spelled(id, &it.upper)),
            Cell::Null,
            Cell::parts(file.split_offsets.iter().copied()).null_if_empty(),
            Cell::parts(file.equality_ids.iter().copied()).null_if_empty(),
        ]
    };
    manifests
        .iter()
        .flat_map(|it| it.iter())
        .filter(|it| it.is_live())
        .map(|it| row(&it.file))
        .collect()
}

/// Those of all specs, each as its latest spec that does not void it has it.
fn partition_fields(table: &Metadata) -> Result<Vec<(&PartitionField, SqlType)>> {
    let mut fields = BTreeMap::new();
    for spec in table
        .partition_specs_iter()
        .sorted_by_key(|it| it.spec_id())
    {
        let typed = spec
            .fields()
            .iter()
            .zip(table.partition_types(spec.spec_id())?);
        fields.extend(
            typed
                .filter(|(it, _)| it.transform != iceberg::spec::Transform::Void)
                .map(|it| (it.0.field_id, it)),
        );
    }
    Ok(fields.into_values().collect())
}

/// The name, the id and the type of each column whose values `$partitions` sums up.
fn measured_columns(table: &OpenTable) -> Result<Vec<(String, i32, SqlType)>> {
    let keys = table.metadata.default_partition_spec().fields();
    let is_key = |id| {
        keys.iter()
            .any(|it| it.source_id == id && it.transform == iceberg::spec::Transform::Identity)
    };
    let fields = table
        .schema
        .as_struct()
        .fields()
        .iter()
        .filter(|it| it.field_type.is_primitive() && !is_key(it.id));
    fields
        .map(|it| Ok((it.name.to_lowercase(), it.id, types::sql_type(it)?)))
        .collect()
}

pub fn partition_columns(table: &OpenTable) -> Result<Columns> {
    let (fields, measured) = (partition_fields(&table.metadata)?, measured_columns(table)?);
    let figures = |(name, _, ty): (String, i32, SqlType)| {
        (
            name,
            row_type([
                ("min", ty.clone()),
                ("max", ty),
                ("null_count", Bigint),
                ("nan_count", Bigint),
            ]),
        )
    };
    let mut columns = Vec::from_iter((!fields.is_empty()).then(|| {
        (
            "partition",
            row_type(fields.into_iter().map(|(field, ty)| (&field.name, ty))),
        )
    }));
    columns.extend([
        ("record_count", Bigint),
        ("file_count", Bigint),
        ("total_size", Bigint),
    ]);
    columns.extend(
        (!measured.is_empty()).then(|| ("data", row_type(measured.into_iter().map(figures)))),
    );
    Ok(columns)
}

pub fn partitions(table: &OpenTable, tasks: &[Task]) -> Result<Rows> {
    let (fields, measured) = (partition_fields(&table.metadata)?, measured_columns(table)?);
    let mut partitions = BTreeMap::<_, Vec<&ContentFile>>::new();
    for file in tasks.iter().map(|it| &it.data.file) {
        let own = table.metadata.spec(file.spec)?.fields();
        let value = |id| {
            file.partition
                .get(own.iter().position(|it| it.field_id == id)?)?
                .clone()
        };
        partitions
            .entry(Vec::from_iter(
                fields.iter().map(|(it, _)| value(it.field_id)),
            ))
            .or_default()
            .push(file);
    }
    let row = |(values, files): (Vec<Option<Datum>>, Vec<&ContentFile>)| {
        let sum = |amount: fn(&ContentFile) -> u64| {
            Cell::from(files.iter().map(|it| amount(it)).sum::<u64>() as i64)
        };
        let is_measured = files.iter().any(|it| !it.metrics.is_empty());
        let mut row = Vec::from_iter((!fields.is_empty()).then(|| Cell::parts(values)));
        row.extend([
            sum(|it| it.rows),
            sum(|_| 1),
            sum(|it| it.size),
            is_measured
                .then(|| Cell::parts(measured.iter().map(|(_, id, ty)| figures(&files, *id, ty))))
                .into(),
        ]);
        row
    };
    Ok(partitions.into_iter().map(row).collect())
}

fn figures(files: &[&ContentFile], id: i32, ty: &SqlType) -> Cell {
    let sum = |count: fn(&Metrics) -> Option<i64>| {
        files
            .iter()
            .map(|it| count(it.metrics.get(&id)?))
            .sum::<Option<i64>>()
    };
    let bounds = |bound: fn(&Metrics) -> &Option<Vec<u8>>| {
        let with_values = files
            .iter()
            .map(|it| (it.rows, it.metrics.get(&id)))
            .filter(|(rows, it)| it.is_none_or(|it| it.nulls != Some(*rows as i64)));
        with_values
            .map(|(_, it)| Datum::decode(bound(it?).as_ref()?, ty))
            .collect::<Option<Vec<_>>>()
            .unwrap_or_default()
    };
    let (min, max) = (
        bounds(|it| &it.lower).into_iter().min(),
        bounds(|it| &it.upper).into_iter().max(),
    );
    Cell::Parts(vec![
        min.into(),
        max.into(),
        sum(|it| it.nulls).into(),
        sum(|it| it.nans).into(),
    ])
}
