//! Records that are one JSON object. Only the wanted members are looked into.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;
use tributary_spi::SqlType;

use super::times::Spelling;
use super::{Fault, Wanted, scalar};
use crate::cells::Cell;

#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

struct Members<'a>(Vec<(Name<'a>, &'a RawValue)>);

impl<'a> Members<'a> {
    /// The last one counts, where a name is repeated.
    fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .rev()
            .find(|(own, _)| own.0 == name)
            .map(|(_, value)| *value)
    }
}

impl<'de> Deserialize<'de> for Members<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Members(Vec::with_capacity(16)))
    }
}

impl<'de> Visitor<'de> for Members<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}

pub fn decode<'a>(
    text: &'a str,
    fields: &[Wanted],
    cells: &mut Vec<Cell<'a>>,
) -> Result<(), Fault> {
    let members: Members<'a> = serde_json::from_str(text)
        .map_err(|error| Fault::Malformed(format!("is no JSON object: {error}")))?;
    for field in fields {
        let found = field.path.split_first().and_then(|(first, rest)| {
            rest.iter().try_fold(members.get(first)?, |outer, name| {
                serde_json::from_str::<Members<'a>>(outer.get())
                    .ok()?
                    .get(name)
            })
        });
        cells.push(match found {
            Some(value) => {
                cell(value, &field.ty, &field.spelling).ok_or_else(|| field.fault(value))?
            }
            None => Cell::Null,
        });
    }
    Ok(())
}

fn cell<'a>(value: &'a RawValue, ty: &SqlType, spelling: &Spelling) -> Option<Cell<'a>> {
    let text = value.get();
    match ty {
        _ if text == "null" => Some(Cell::Null),
        SqlType::Array(element) => {
            let items: Vec<&RawValue> = serde_json::from_str(text).ok()?;
            items
                .into_iter()
                .map(|it| cell(it, element, spelling))
                .collect::<Option<_>>()
                .map(Cell::List)
        }
        SqlType::Map(_, element) => {
            let Members(members) = serde_json::from_str(text).ok()?;
            let distinct = std::collections::BTreeMap::from_iter(
                members.into_iter().map(|(name, value)| (name.0, value)),
            );
            let entries = distinct
                .into_iter()
                .map(|(name, it)| Some((Cell::Text(name), cell(it, element, spelling)?)));
            entries.collect::<Option<_>>().map(Cell::Map)
        }
        SqlType::Row(fields) => {
            let Members(members) = serde_json::from_str(text).ok()?;
            let values = fields.iter().map(|field| {
                let found = members.iter().rev().find(|(name, _)| {
                    field
                        .name
                        .as_ref()
                        .is_some_and(|it| it.eq_ignore_ascii_case(&name.0))
                });
                found.map_or(Some(Cell::Null), |(_, it)| cell(it, &field.ty, spelling))
            });
            values.collect::<Option<_>>().map(Cell::List)
        }
        _ if text.starts_with(['{', '[']) => None,
        _ if text.starts_with('"') => {
            scalar::parse(serde_json::from_str::<Name<'a>>(text).ok()?.0, ty, spelling)
        }
        _ => scalar::parse(text.into(), ty, spelling),
    }
}
