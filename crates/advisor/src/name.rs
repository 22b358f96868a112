//! A table's full name as one text.

use std::fmt;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{FullName, TableName};
use tributary_sql::spell_identifier;

/// It is written with dots between its parts, and quotes around a part that has a dot or a quote.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Name(pub FullName);

impl Name {
    pub fn new(catalog: &str, name: &TableName) -> Self {
        Self(FullName::new(catalog, name))
    }

    fn parts(&self) -> [&str; 3] {
        [&self.0.catalog, &self.0.name.schema, &self.0.name.table]
    }

    pub(crate) fn sql(&self) -> String {
        self.parts().map(spell_identifier).join(".")
    }

    pub(crate) fn with_suffix(&self, suffix: &str) -> Self {
        let mut name = self.clone();
        name.0.name.table += suffix;
        name
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |part: &str| match part.contains(['.', '"', '\n', '\r']) {
            true => format!("\"{}\"", part.replace('"', "\"\"")),
            false => part.to_owned(),
        };
        f.write_str(&self.parts().map(quoted).join("."))
    }
}

impl From<Name> for String {
    fn from(name: Name) -> Self {
        name.to_string()
    }
}

impl TryFrom<String> for Name {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let of_parts =
            |(catalog, schema, table)| Self::new(catalog, &TableName::new(schema, table));
        let name = match text.contains('"') {
            false => text
                .split('.')
                .collect_tuple::<(&str, &str, &str)>()
                .map(of_parts),
            true => {
                let mut reader = csv::ReaderBuilder::new()
                    .delimiter(b'.')
                    .has_headers(false)
                    .from_reader(text.as_bytes());
                let parts = reader
                    .deserialize::<(String, String, String)>()
                    .next()
                    .and_then(Result::ok);
                parts.map(|(catalog, schema, table)| {
                    Self::new(&catalog, &TableName::new(schema, table))
                })
            }
        };
        name.ok_or("a table's name has three parts")
    }
}

#[test]
fn a_name_reads_back_as_it_was() {
    for [catalog, schema, table] in [
        ["a", "b", "c"],
        ["dc.lake", "s", "t"],
        ["$path", "", "x/\"y\".csv"],
        ["a", "b", "c\nd"],
    ] {
        let name = Name::new(catalog, &TableName::new(schema, table));
        assert_eq!(Name::try_from(name.to_string()), Ok(name));
    }
}
