//! The named values of a `WITH` clause, or the arguments of a procedure.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Error, ErrorCode, Result};

/// Cubes store it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum PropertyValue {
    /// `NULL` or `DEFAULT`.
    Unset,
    Boolean(bool),
    Integer(i64),
    Text(String),
    List(Vec<PropertyValue>),
}

impl PropertyValue {
    pub fn texts<S: Into<String>>(texts: impl IntoIterator<Item = S>) -> Self {
        Self::List(texts.into_iter().map(|it| Self::Text(it.into())).collect())
    }
}

impl fmt::Display for PropertyValue {
    /// As SQL.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unset => f.write_str("NULL"),
            Self::Boolean(value) => value.fmt(f),
            Self::Integer(value) => value.fmt(f),
            Self::Text(text) => write!(f, "'{}'", text.replace('\'', "''")),
            Self::List(values) => {
                let values: Vec<_> = values.iter().map(Self::to_string).collect();
                write!(f, "ARRAY[{}]", values.join(","))
            }
        }
    }
}

/// Whose properties they are, which decides how an error is worded.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum PropertyOwner {
    Schema,
    Table,
    Column,
    Procedure,
    Job,
}

/// A connector takes out those that it knows, and [`PropertyList::finish`] refuses the rest.
#[derive(Debug, Clone, PartialEq)]
pub struct PropertyList {
    owner: PropertyOwner,
    values: BTreeMap<String, PropertyValue>,
    asked: Vec<&'static str>,
}

impl PropertyList {
    /// The names are in lower case.
    pub fn new(owner: PropertyOwner, values: BTreeMap<String, PropertyValue>) -> Self {
        Self {
            owner,
            values,
            asked: Vec::new(),
        }
    }

    pub fn into_values(self) -> BTreeMap<String, PropertyValue> {
        self.values
    }

    /// The table that a procedure's arguments name.
    pub fn table(&self) -> Option<crate::TableName> {
        let named = |keys: [&str; 2]| {
            keys.iter().find_map(|key| match self.values.get(*key)? {
                PropertyValue::Text(name) => Some(name.to_lowercase()),
                _ => None,
            })
        };
        let schema = named(["schema_name", "schema"])?;
        Some(crate::TableName::new(
            schema,
            named(["table_name", "table"])?,
        ))
    }

    /// The places in storage that it names. Every property or argument that does is a `…location`,
    /// or a `…_table_name` of the source's own.
    pub fn locations(&self) -> impl Iterator<Item = &str> {
        self.values.iter().filter_map(|(name, value)| match value {
            PropertyValue::Text(path)
                if name.ends_with("location") || name.ends_with("_table_name") =>
            {
                Some(path.as_str())
            }
            _ => None,
        })
    }

    /// Whether it is there to be taken, even as [`PropertyValue::Unset`].
    pub fn has(&self, name: &str) -> bool {
        self.values.contains_key(name)
    }

    pub fn text(&mut self, name: &'static str) -> Result<Option<String>> {
        self.take(name, "a string", as_text)
    }

    pub fn required_text(&mut self, name: &'static str) -> Result<String> {
        self.text(name)?
            .ok_or_else(|| self.invalid(name, "is required"))
    }

    pub fn required_integer(&mut self, name: &'static str) -> Result<i64> {
        self.integer(name)?
            .ok_or_else(|| self.invalid(name, "is required"))
    }

    pub fn texts(&mut self, name: &'static str) -> Result<Option<Vec<String>>> {
        self.take(name, "an array of strings", |value| match value {
            PropertyValue::List(values) => values.into_iter().map(as_text).collect(),
            _ => None,
        })
    }

    pub fn integer(&mut self, name: &'static str) -> Result<Option<i64>> {
        self.take(name, "an integer", |value| match value {
            PropertyValue::Integer(value) => Some(value),
            _ => None,
        })
    }

    pub fn flag(&mut self, name: &'static str) -> Result<Option<bool>> {
        self.take(name, "true or false", |value| match value {
            PropertyValue::Boolean(value) => Some(value),
            _ => None,
        })
    }

    fn take<T>(
        &mut self,
        name: &'static str,
        expected: &str,
        convert: impl FnOnce(PropertyValue) -> Option<T>,
    ) -> Result<Option<T>> {
        self.asked.push(name);
        match self.values.remove(name) {
            None | Some(PropertyValue::Unset) => Ok(None),
            Some(value) => convert(value)
                .map(Some)
                .ok_or_else(|| self.invalid(name, format_args!("must be {expected}"))),
        }
    }

    /// `problem` reads on from the property's name.
    pub fn invalid(&self, name: &str, problem: impl fmt::Display) -> Error {
        let (code, noun) = match self.owner {
            PropertyOwner::Schema => (ErrorCode::InvalidSchemaProperty, "Schema property"),
            PropertyOwner::Table => (ErrorCode::InvalidTableProperty, "Table property"),
            PropertyOwner::Column => (ErrorCode::InvalidColumnProperty, "Column property"),
            PropertyOwner::Job => (ErrorCode::InvalidArguments, "Job property"),
            PropertyOwner::Procedure => (ErrorCode::InvalidProcedureArgument, "Argument"),
        };
        Error::new(code, format!("{noun} '{name}' {problem}"))
    }

    pub fn finish(self) -> Result<()> {
        match self.values.keys().next() {
            Some(name) => Err(self
                .invalid(name, "does not exist")
                .suggest(name, &self.asked)),
            None => Ok(()),
        }
    }
}

fn as_text(value: PropertyValue) -> Option<String> {
    match value {
        PropertyValue::Text(text) => Some(text),
        _ => None,
    }
}
