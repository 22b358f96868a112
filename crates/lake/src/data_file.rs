//! A file as part of a table.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use tributary_spi::{Conjunction, Domain, Scan, Value};

use crate::{FileEntry, Format};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DataFile {
    pub entry: FileEntry,
    pub format: Format,
    /// Values that all rows share and that are not read from the file, such as those of its
    /// partition, by the column's position in the table. `None` is NULL.
    pub constants: BTreeMap<usize, Option<Value>>,
}

impl DataFile {
    /// Whether the scan needs this file, as far as its constants tell. This is what applies the
    /// scan's enforced filters, so those may only be on constants.
    pub fn is_needed_by(&self, scan: &Scan) -> bool {
        let passes = |(column, domain): &(usize, Domain)| {
            self.constants
                .get(column)
                .is_some_and(|value| domain.contains(value.as_ref()))
        };
        scan.enforced.iter().all(passes) && scan.constraint.may_match(&self.known())
    }

    pub(crate) fn known(&self) -> Conjunction {
        let domain = |value: &Option<Value>| {
            value
                .clone()
                .map_or_else(Domain::only_null, |value| Domain::of_values([value]))
        };
        self.constants
            .iter()
            .map(|(column, value)| (*column, domain(value)))
            .collect()
    }
}

/// At most `count` items, evenly spread, with the first and the last among them.
pub(crate) fn spread<T>(items: &[T], count: usize) -> Vec<&T> {
    let count = count.min(items.len());
    (0..count)
        .filter_map(|step| items.get(step * (items.len() - 1) / (count - 1).max(1)))
        .collect()
}
