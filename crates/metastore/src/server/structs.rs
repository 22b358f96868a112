//! The records as the structs of `hive_metastore.thrift`, whose field numbers these are.
//!
//! Each is written over the struct that it was read from, or over an empty one.

use tributary_spi::TableName;

use super::wire::{Struct, Wire};
use crate::{Buckets, Descriptor, HiveColumn, HiveTable, Parameters, Partition};

const ASCENDING: i32 = 1;
const DESCENDING: i32 = 0;

pub fn table(stored: &Struct) -> HiveTable {
    HiveTable {
        name: TableName::new(stored.text(2), stored.text(1)),
        owner: stored.optional_text(3),
        storage: descriptor(stored.child(7)),
        partition_keys: columns(stored, 8),
        parameters: stored.parameters(9),
        view_text: stored.optional_text(10),
        kind: stored.text(12),
    }
}

pub fn of_table(table: &HiveTable, stored: &Struct) -> Struct {
    let expanded = stored.optional_text(11);
    let expanded = table
        .view_text
        .as_ref()
        .map(|_| expanded.as_deref().unwrap_or(HiveTable::EXPANDED_VIEW_TEXT));
    (stored.clone())
        .with(1, &table.name.table)
        .with(2, &table.name.schema)
        .with_optional(3, table.owner.as_deref())
        .with(7, of_descriptor(&table.storage, stored.child(7)))
        .with(8, of_columns(&table.partition_keys))
        .with(9, &table.parameters)
        .with_optional(10, table.view_text.as_deref())
        .with_optional(11, expanded)
        .with(12, &table.kind)
}

pub fn partition(stored: &Struct) -> Partition {
    Partition {
        values: stored.texts(1),
        storage: descriptor(stored.child(6)),
        parameters: stored.parameters(7),
    }
}

pub fn of_partition(table: &TableName, partition: &Partition, stored: &Struct) -> Struct {
    (stored.clone())
        .with(1, &partition.values[..])
        .with(2, &table.schema)
        .with(3, &table.table)
        .with(6, of_descriptor(&partition.storage, stored.child(6)))
        .with(7, &partition.parameters)
}

fn descriptor(stored: &Struct) -> Descriptor {
    let sorted_by = stored.children(9).map(|order| {
        (
            order.text(1).to_lowercase(),
            order.number(2) == i64::from(DESCENDING),
        )
    });
    let buckets = Buckets {
        count: stored.number(6).try_into().unwrap_or(0),
        columns: stored
            .texts(8)
            .iter()
            .map(|name| name.to_lowercase())
            .collect(),
        sorted_by: sorted_by.collect(),
    };
    Descriptor {
        columns: columns(stored, 1),
        location: stored.text(2),
        input_format: stored.text(3),
        output_format: stored.text(4),
        serde: stored.child(7).text(2),
        serde_parameters: stored.child(7).parameters(3),
        buckets: Some(buckets).filter(|it| it.count > 0 && !it.columns.is_empty()),
    }
}

fn of_descriptor(storage: &Descriptor, stored: &Struct) -> Struct {
    fn unless_empty(text: &str) -> Option<&str> {
        Some(text).filter(|it| !it.is_empty())
    }
    let serde = stored
        .child(7)
        .clone()
        .with_optional(2, unless_empty(&storage.serde));
    let mut written = (stored.clone())
        .with(1, of_columns(&storage.columns))
        .with_optional(2, unless_empty(&storage.location))
        .with_optional(3, unless_empty(&storage.input_format))
        .with_optional(4, unless_empty(&storage.output_format))
        .with(7, serde.with(3, &storage.serde_parameters));
    if stored.0.is_empty() {
        // Hive's own code expects these to be set.
        written = written
            .with(6, -1)
            .with(8, &[][..])
            .with(9, Wire::structs([]))
            .with(10, &Parameters::new());
    }
    let Some(buckets) = &storage.buckets else {
        return written;
    };
    let order = |(column, descends): &(String, bool)| {
        Struct::default()
            .with(1, column)
            .with(2, if *descends { DESCENDING } else { ASCENDING })
    };
    written
        .with(6, buckets.count as i32)
        .with(8, &buckets.columns[..])
        .with(9, Wire::structs(buckets.sorted_by.iter().map(order)))
}

fn columns(stored: &Struct, field: i16) -> Vec<HiveColumn> {
    let column = |stored: &Struct| HiveColumn {
        name: stored.text(1).to_lowercase(),
        ty: stored.text(2),
        comment: stored.optional_text(3),
    };
    stored.children(field).map(column).collect()
}

fn of_columns(columns: &[HiveColumn]) -> Wire {
    let column = |it: &HiveColumn| {
        Struct::default()
            .with(1, &it.name)
            .with(2, &it.ty)
            .with_optional(3, it.comment.as_deref())
    };
    Wire::structs(columns.iter().map(column))
}
