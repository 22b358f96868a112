//! One JSON object a row, with the protocol's values.

use std::collections::HashSet;
use std::fmt::Write;

use serde_json::Value;
use tributary_client::{Column, Row};

use super::Printer;

pub struct JsonLines {
    /// Quoted, and all different.
    keys: Vec<String>,
}

impl JsonLines {
    /// A second column named `a` gets the key `a_2`, or the next that no column has.
    pub fn new(columns: &[Column]) -> Self {
        let mut taken: HashSet<_> = columns.iter().map(|column| column.name.clone()).collect();
        let mut seen = HashSet::new();
        let keys = columns.iter().map(|Column { name, .. }| {
            let renamed = if seen.insert(name) {
                None
            } else {
                (2..)
                    .map(|number| format!("{name}_{number}"))
                    .find(|key| taken.insert(key.clone()))
            };
            Value::from(renamed.unwrap_or_else(|| name.clone())).to_string()
        });
        Self {
            keys: keys.collect(),
        }
    }
}

impl Printer for JsonLines {
    fn rows(&mut self, rows: Vec<Row>, out: &mut String) {
        for row in rows {
            out.push('{');
            for (index, (key, value)) in self.keys.iter().zip(row).enumerate() {
                let separator = if index > 0 { "," } else { "" };
                let _ = write!(out, "{separator}{key}:{value}");
            }
            out.push_str("}\n");
        }
    }
}
