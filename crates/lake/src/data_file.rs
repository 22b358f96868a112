//! A file as part of a table.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use tributary_spi::{Conjunction, Constraint, Domain, Handle, Scan, Value};

use crate::{FileEntry, Format, Matching};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct DataFile {
    pub entry: FileEntry,
    pub format: Format,
    /// Values that all rows share and that are not read from the file, such as those of its
    /// partition, by the column's position in the table. `None` is NULL, and a float is its text.
    pub constants: BTreeMap<usize, Option<Value>>,
    pub matching: Arc<Matching>,
    /// The column of the table that has each row's position in the file, counted from 0.
    pub position_column: Option<usize>,
    /// Its rows as the table counts them. A read of no stored column then leaves the file alone.
    pub rows: Option<u64>,
    /// What the table knows of its values. It stays on the coordinator.
    #[serde(skip)]
    pub bounds: Conjunction,
    /// For the connector's own use when the file is read.
    pub attachment: Handle,
}

impl DataFile {
    pub fn new(entry: FileEntry, format: Format) -> Self {
        Self {
            entry,
            format,
            constants: BTreeMap::new(),
            matching: Arc::default(),
            position_column: None,
            rows: None,
            bounds: Conjunction::new(),
            attachment: Handle::default(),
        }
    }

    pub(crate) fn stores(&self, column: usize) -> bool {
        !self.constants.contains_key(&column) && self.position_column != Some(column)
    }

    /// Its number of rows, if that is all that the scan needs of its content.
    pub(crate) fn rows_in_place_of_content(&self, scan: &Scan) -> Option<u64> {
        self.rows
            .filter(|_| !scan.columns.iter().any(|column| self.stores(*column)))
    }

    /// Whether the scan needs this file, as far as its constants and bounds tell. This is what applies the
    /// scan's enforced filters, so those may only be on constants.
    pub fn is_needed_by(&self, scan: &Scan) -> bool {
        let passes = |(column, domain): &(usize, Domain)| {
            self.constants
                .get(column)
                .is_some_and(|value| domain.contains(value.as_ref()))
        };
        scan.enforced.iter().all(passes)
            && scan.constraint.may_match(&self.known_for(&scan.constraint))
    }

    pub(crate) fn known(&self) -> Conjunction {
        self.known_of(|_| true)
    }

    /// Of the columns that it tests.
    pub(crate) fn known_for(&self, constraint: &Constraint) -> Conjunction {
        self.known_of(|column| constraint.tests(column))
    }

    fn known_of(&self, is_wanted: impl Fn(usize) -> bool) -> Conjunction {
        let bounds = self.bounds.iter().filter(|(column, _)| is_wanted(**column));
        let constants = self
            .constants
            .iter()
            .filter(|(column, _)| is_wanted(**column));
        let mut known = Conjunction::new();
        known.extend(bounds.map(|(column, values)| (*column, values.clone())));
        known.extend(constants.map(|(column, value)| (*column, Domain::of_one(value.clone()))));
        known
    }
}

/// At most `count` items, evenly spread, with the first and the last among them.
pub fn spread<T>(items: &[T], count: usize) -> Vec<&T> {
    let count = count.min(items.len());
    (0..count)
        .filter_map(|step| items.get(step * (items.len() - 1) / (count - 1).max(1)))
        .collect()
}
