//! A regular expression in a JSON file, which must match the whole of a name, as Trino's do.

use fancy_regex::Regex;
use serde::Deserialize;

/// The default matches anything.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern(Option<Regex>);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        // On its own first, since `a)|(b` would slip out of the anchors.
        let whole = Regex::new(&text).and_then(|_| Regex::new(&format!("(?s)^(?:{text})$")));
        let whole = whole.map_err(|error| format!("'{text}' is no regular expression: {error}"))?;
        Ok(Self(Some(whole)))
    }
}

impl Pattern {
    pub fn matches(&self, name: &str) -> bool {
        (self.0.as_ref()).is_none_or(|regex| regex.is_match(name).unwrap_or(false))
    }

    pub fn is_left_out(&self) -> bool {
        self.0.is_none()
    }

    /// A pattern that is left out also matches an empty list.
    pub fn matches_any<'a>(&self, names: impl IntoIterator<Item = &'a String>) -> bool {
        self.0.is_none() || names.into_iter().any(|name| self.matches(name))
    }

    /// What each of its groups has matched, from the first on.
    pub fn groups<'a>(&self, name: &'a str) -> Option<Vec<&'a str>> {
        let Some(regex) = &self.0 else {
            return Some(Vec::new());
        };
        let found = regex.captures(name).ok()??;
        let groups = found.iter().skip(1);
        Some(groups.map(|it| it.map_or("", |it| it.as_str())).collect())
    }
}
