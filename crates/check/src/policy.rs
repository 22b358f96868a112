//! The administrator's JSON file: what each rule does for whom, its limits, and rules of their own.

use std::sync::Arc;

use regex::{Regex, RegexBuilder};
use serde::{Deserialize, Deserializer};
use tributary_config::{DataSize, Pattern};
use tributary_spi::{Identity, nearest_name};

use crate::rules::RULES;
use crate::world::Path;
use crate::{Class, Level, units};

#[derive(Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Policy {
    levels: Vec<LevelRule>,
    /// The first words of each, such as `DROP SCHEMA`.
    pub(crate) banned_statements: Vec<String>,
    pub(crate) max_view_depth: usize,
    pub(crate) max_joins: usize,
    pub(crate) max_scan_rows: Option<u64>,
    #[serde(deserialize_with = "data_size")]
    pub(crate) max_scan_bytes: Option<u64>,
    /// From the raw data up.
    pub(crate) layers: Vec<Layer>,
    units: Vec<UnitRule>,
    pub(crate) currency: String,
    pub(crate) prices: Vec<Price>,
    pub(crate) rules: Vec<OwnRule>,
}

impl Default for Policy {
    fn default() -> Self {
        Self {
            levels: Vec::new(),
            banned_statements: vec!["TRUNCATE".to_owned()],
            max_view_depth: 5,
            max_joins: 20,
            max_scan_rows: None,
            max_scan_bytes: None,
            layers: Vec::new(),
            units: Vec::new(),
            currency: "USD".to_owned(),
            prices: Vec::new(),
            rules: Vec::new(),
        }
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct LevelRule {
    #[serde(default)]
    user: Pattern,
    #[serde(default)]
    group: Pattern,
    rule: Option<String>,
    class: Option<Class>,
    level: Level,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Layer {
    pub name: String,
    pub tables: Pattern,
    /// Whether a query that writes to no layer may read it. By default all but the first.
    pub queried: Option<bool>,
    /// For a table of this layer, the one to read in its place.
    #[serde(default)]
    pub instead: std::collections::BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UnitRule {
    #[serde(default)]
    table: Pattern,
    column: Pattern,
    unit: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub(crate) struct Price {
    #[serde(default)]
    pub table: Pattern,
    #[serde(default)]
    pub per_terabyte: f64,
    #[serde(default)]
    pub per_million_rows: f64,
}

/// It fires on a statement that meets all the conditions that it has.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnRule {
    pub name: String,
    #[serde(default = "quality")]
    pub class: Class,
    #[serde(default)]
    pub level: Level,
    pub message: String,
    #[serde(default)]
    pub fix: String,
    pub statement: Option<Pattern>,
    pub reads: Option<Pattern>,
    pub writes: Option<Pattern>,
    pub column: Option<Pattern>,
    pub function: Option<Pattern>,
    #[serde(default, deserialize_with = "any_case")]
    pub text: Option<Regex>,
}

fn quality() -> Class {
    Class::Quality
}

fn data_size<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<u64>, D::Error> {
    let text = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(text) => text,
        number => format!("{number}B"),
    };
    let size = text
        .parse()
        .map_err(|error| serde::de::Error::custom(format!("'{text}': {error}")));
    size.map(|DataSize(bytes)| Some(bytes))
}

fn any_case<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Regex>, D::Error> {
    let regex = RegexBuilder::new(&String::deserialize(deserializer)?)
        .case_insensitive(true)
        .build();
    regex.map(Some).map_err(serde::de::Error::custom)
}

impl Policy {
    pub fn parse(json: &str) -> Result<Self, String> {
        let policy: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        let names = Vec::from_iter(policy.rule_classes().map(|(name, _)| name));
        for own in &policy.rules {
            let OwnRule {
                name,
                statement,
                reads,
                writes,
                column,
                function,
                text,
                ..
            } = own;
            let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            let problem = if name.is_empty() || !name.chars().all(is_plain) {
                "must have a name of small letters, digits and '-'"
            } else if names.iter().filter(|it| *it == name).count() > 1 {
                "has the name of another"
            } else if [statement, reads, writes, column, function]
                .iter()
                .all(|it| it.is_none())
                && text.is_none()
            {
                "has no condition: statement, reads, writes, column, function or text"
            } else {
                continue;
            };
            return Err(format!("the rule '{name}' {problem}"));
        }
        let mut named = policy.levels.iter().filter_map(|it| it.rule.as_deref());
        if let Some(name) = named.find(|name| !names.contains(name)) {
            let advice = nearest_name(name, &names).map(|near| format!(". Did you mean '{near}'?"));
            return Err(format!(
                "there is no rule '{name}'{}",
                advice.unwrap_or_default()
            ));
        }
        Ok(policy)
    }

    /// The built-in rules, and then the file's own.
    pub fn rule_classes(&self) -> impl Iterator<Item = (&str, Class)> {
        let own = self.rules.iter().map(|it| (it.name.as_str(), it.class));
        RULES.iter().map(|it| (it.name, it.class)).chain(own)
    }

    /// What the first entry that matches says.
    pub(crate) fn level(&self, who: &Identity, rule: &str, class: Class) -> Option<Level> {
        let is_about = |it: &&LevelRule| {
            it.rule.as_ref().is_none_or(|it| it == rule) && it.class.is_none_or(|it| it == class)
        };
        let mut entries = self.levels.iter().filter(is_about);
        entries
            .find(|it| it.user.matches(&who.user) && it.group.matches_any(&who.groups))
            .map(|it| it.level)
    }

    pub(crate) fn unit_of(&self, table: &Path, column: &str) -> Option<Arc<str>> {
        let declared = self
            .units
            .iter()
            .find(|it| it.column.matches(column) && it.table.matches(&table.to_string()))?;
        Some(units::named(&declared.unit))
    }

    pub fn layer_name(&self, table: &str) -> Option<&str> {
        Some(&self.layers[self.layer_of(table)?].name)
    }

    /// Whether the layers let a statement that writes this table, or none, read that one.
    pub fn allows_read(&self, written: Option<&str>, read: &str) -> bool {
        let written = written.and_then(|it| self.layer_of(it));
        self.layer_of(read)
            .is_none_or(|layer| self.allows_layer(written, layer))
    }

    pub(crate) fn allows_layer(&self, written: Option<usize>, read: usize) -> bool {
        match written {
            Some(own) => read == own || read + 1 == own,
            None => self.layers[read].queried.unwrap_or(read > 0),
        }
    }

    pub(crate) fn layer_of(&self, table: &str) -> Option<usize> {
        self.layers
            .iter()
            .position(|layer| layer.tables.matches(table))
    }
}
