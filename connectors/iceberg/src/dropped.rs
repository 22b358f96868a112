//! Tables that `DROP TABLE` has moved to the recycle bin's schema.
//!
//! Access rules go by name, so the rows of such a table can only be had under its old one.

use tributary_spi::{Error, Result, TableName};

use crate::Iceberg;

const TIME_FORMAT: &str = "%Y%m%d%H%M%S%3f";
const TIME_DIGITS: usize = 17;

/// No two names share one: where the first `__` would not be the end of the schema, its length comes first.
fn stem(name: &TableName) -> String {
    let (schema, table) = (name.schema.to_lowercase(), name.table.to_lowercase());
    match schema.contains("__") || schema.ends_with('_') {
        true => format!("__{}__{schema}__{table}", schema.len()),
        false => format!("{schema}__{table}"),
    }
}

pub fn name_in_bin(schema: &str, old: &TableName) -> TableName {
    let time = chrono::Utc::now().format(TIME_FORMAT);
    TableName::new(schema, format!("{}__{time}", stem(old)))
}

impl Iceberg {
    /// The old name of a table in the bin, as `SCHEMA__TABLE`.
    pub fn dropped_as(&self, name: &TableName) -> Option<String> {
        let bin = self.config.bin_schema.as_ref()?;
        let (old, time) = name.table.rsplit_once("__")?;
        let is_time = time.len() == TIME_DIGITS && time.bytes().all(|it| it.is_ascii_digit());
        (is_time && *bin == name.schema.to_lowercase()).then(|| old.to_lowercase())
    }

    pub fn allow_reading(&self, name: &TableName) -> Result<()> {
        match self.dropped_as(name) {
            Some(_) => Err(Error::not_supported(format!(
                "Table '{name}' is in the recycle bin. Rename it to its old name to read it"
            ))),
            None => Ok(()),
        }
    }

    pub fn allow_renaming(&self, name: &TableName, new: &TableName) -> Result<()> {
        match self.dropped_as(name) {
            Some(old) if old != stem(new) => Err(Error::not_supported(format!(
                "Table '{name}' is in the recycle bin, and can only be renamed to its old name"
            ))),
            _ => Ok(()),
        }
    }
}

#[test]
fn names_that_join_to_the_same_text_have_other_stems() {
    for (one, other) in [(("s", "u__v"), ("s__u", "v")), (("s", "_t"), ("s_", "t"))] {
        let [one, other] = [one, other].map(|(schema, table)| stem(&TableName::new(schema, table)));
        assert_ne!(one, other);
    }
}
