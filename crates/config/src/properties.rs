//! The keys of one properties file, taken one by one so that what is left over is unknown.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use java_properties::PropertiesIter;

use crate::foreign_keys::{ForeignKeys, log_keys};

/// What is wrong with a file, naming it and the key.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct ConfigError {
    pub file: PathBuf,
    pub problem: String,
}

pub type Result<T> = std::result::Result<T, ConfigError>;

pub struct Properties {
    file: PathBuf,
    values: BTreeMap<String, String>,
    asked: BTreeSet<String>,
}

impl Properties {
    pub fn new(file: impl Into<PathBuf>, values: BTreeMap<String, String>) -> Self {
        Self {
            file: file.into(),
            values,
            asked: BTreeSet::new(),
        }
    }

    /// Reads a file in Java's properties format, and fills in `${ENV:NAME}`.
    pub fn load(file: &Path) -> Result<Self> {
        let mut properties = Self::new(file, BTreeMap::new());
        let text = crate::read_text(file).map_err(|error| properties.error(error))?;
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|error| properties.error(error))?;
            if let java_properties::LineContent::KVPair(key, value) = line.consume_content() {
                let value = with_environment(value.trim())
                    .map_err(|problem| properties.invalid(&key, problem))?;
                if properties.values.insert(key.clone(), value).is_some() {
                    return Err(properties.invalid(&key, "is set twice"));
                }
            }
        }
        Ok(properties)
    }

    /// A missing file sets no key.
    pub fn load_if_present(file: &Path) -> Result<Self> {
        if file.exists() {
            return Self::load(file);
        }
        Ok(Self::new(file, BTreeMap::new()))
    }

    /// The value as written. An error about it must not repeat it if it may hold a secret.
    pub fn text(&mut self, key: &str) -> Option<String> {
        self.asked.insert(key.to_owned());
        self.values.remove(key)
    }

    /// Takes the key only if it is set to this word.
    pub fn take_if(&mut self, key: &str, word: &str) -> bool {
        let is_set = self
            .values
            .get(key)
            .is_some_and(|it| it.eq_ignore_ascii_case(word));
        is_set && self.text(key).is_some()
    }

    pub fn required(&mut self, key: &str) -> Result<String> {
        self.text(key).ok_or_else(|| {
            let near = self.values.keys().find(|written| is_near(written, key));
            self.invalid(
                key,
                near.map_or_else(
                    || "is required".to_owned(),
                    |near| format!("is required; is '{near}' meant to be it?"),
                ),
            )
        })
    }

    pub fn parsed<T: FromStr<Err: Display>>(&mut self, key: &str) -> Result<Option<T>> {
        self.text(key)
            .map(|text| {
                text.parse()
                    .map_err(|error| self.invalid(key, format!("cannot be '{text}': {error}")))
            })
            .transpose()
    }

    pub fn flag(&mut self, key: &str) -> Result<Option<bool>> {
        self.choice(key, [("true", true), ("false", false)])
    }

    /// The meaning of the word that the key is set to, in any letter case.
    pub fn choice<T, const N: usize>(
        &mut self,
        key: &str,
        choices: [(&str, T); N],
    ) -> Result<Option<T>> {
        let Some(text) = self.text(key) else {
            return Ok(None);
        };
        let words = choices.each_ref().map(|(word, _)| *word).join(" or ");
        let chosen = (choices.into_iter()).find(|(word, _)| word.eq_ignore_ascii_case(&text));
        let (_, meaning) =
            chosen.ok_or_else(|| self.invalid(key, format!("must be {words}, not '{text}'")))?;
        Ok(Some(meaning))
    }

    /// Accepts, with a warning, keys of Trino or openLooKeng that mean nothing here.
    /// A key that ends in a dot stands for all that start with it.
    pub fn ignore(&mut self, keys: &[&str]) {
        let ignored = |key: &str| {
            keys.iter()
                .any(|known| key == *known || (known.ends_with('.') && key.starts_with(known)))
        };
        for (key, _) in self.values.extract_if(.., |key, _| ignored(key)) {
            tracing::warn!(
                "{}: '{key}' has no effect in Tributary",
                self.file.display()
            );
        }
    }

    /// Fails on a key that nobody asked for.
    pub fn finish(self) -> Result<()> {
        let Some(key) = self.values.keys().next() else {
            return Ok(());
        };
        let nearest = self
            .asked
            .iter()
            .filter(|known| is_near(key, known))
            .min_by_key(|known| distance(key, known));
        Err(self.error(match nearest {
            Some(nearest) => format!("unknown key '{key}'. Did you mean '{nearest}'?"),
            None => format!("unknown key '{key}'"),
        }))
    }

    /// As [`Self::finish`], once the keys of Trino and openLooKeng have had their warning or
    /// their error. It also logs the keys for the manual's reference.
    pub fn finish_with(mut self, foreign: &[&ForeignKeys]) -> Result<()> {
        self.log_asked();
        for keys in foreign {
            keys.log(&self.file);
        }
        let mut harmless = Vec::new();
        for (key, value) in &self.values {
            let is_slip = self.asked.iter().any(|known| distance(key, known) <= 2);
            let allowed = ForeignKeys::allow(foreign, key, value, is_slip);
            if allowed.map_err(|problem| self.invalid(key, problem))? {
                harmless.push(key.clone());
            }
        }
        self.ignore(&Vec::from_iter(harmless.iter().map(String::as_str)));
        self.finish()
    }

    /// Logs the keys that have been asked for, at the level `trace`.
    pub fn log_asked(&self) {
        let keys = Vec::from_iter(self.asked.iter().map(String::as_str));
        log_keys(&self.file, "reads", &keys);
    }

    pub(crate) fn was_asked(&self, key: &str) -> bool {
        self.asked.contains(key)
    }

    /// The keys that nobody has asked for yet.
    pub fn into_rest(self) -> BTreeMap<String, String> {
        self.values
    }

    /// An error that reads `FILE: 'KEY' PROBLEM`.
    pub fn invalid(&self, key: &str, problem: impl Display) -> ConfigError {
        self.error(format!("'{key}' {problem}"))
    }

    fn error(&self, problem: impl Display) -> ConfigError {
        ConfigError {
            file: self.file.clone(),
            problem: problem.to_string(),
        }
    }
}

fn distance(written: &str, known: &str) -> usize {
    strsim::osa_distance(&written.to_lowercase(), known)
}

fn is_near(written: &str, known: &str) -> bool {
    distance(written, known) <= (known.len() / 4).max(2)
}

/// Fills in each `${ENV:NAME}`. The error completes a sentence about the key.
pub fn with_environment(value: &str) -> std::result::Result<String, String> {
    let mut parts = value.split("${ENV:");
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part
            .split_once('}')
            .ok_or("has a '${ENV:' with no closing brace")?;
        filled += &std::env::var(name)
            .map_err(|_| format!("needs the environment variable {name}, which is not set"))?;
        filled += rest;
    }
    Ok(filled)
}
