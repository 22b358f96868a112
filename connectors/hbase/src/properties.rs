//! A mapping as the properties of `CREATE TABLE`, and back.

use std::collections::HashMap;

use bytes::Bytes;
use itertools::Itertools;
use tributary_spi::{Column, PropertyList, PropertyValue, Result, TableName};

use crate::client::TableId;
use crate::encoding::Encoding;
use crate::mapping::{DEFAULT_FAMILY, FORMAT, MappedColumn, Mapping};

pub const COLUMN_MAPPING: &str = "column_mapping";
pub const SOURCE: &str = "hbase_table_name";
const ENCODING: &str = "encoding";
const EXTERNAL: &str = "external";
const ROW_ID: &str = "row_id";
const SPLIT_BY_CHAR: &str = "split_by_char";

pub struct Declaration {
    pub mapping: Mapping,
    pub names_source: bool,
    /// Where the regions of a new table begin, but for the first.
    pub split_keys: Vec<Bytes>,
}

struct Entry {
    cell: (String, String),
    encoding: Option<Encoding>,
}

pub fn declared(
    catalog: &str,
    name: TableName,
    columns: Vec<Column>,
    comment: Option<String>,
    properties: &mut PropertyList,
) -> Result<Declaration> {
    let encoding = encoding(properties)?.unwrap_or(Encoding::Text);
    let named = properties.text(SOURCE)?;
    let source = match named.as_deref().map(|it| (it, it.split_once(':'))) {
        None => TableId::new(&name.schema, &name.table),
        Some((_, Some((namespace, table)))) => TableId::new(namespace.trim(), table.trim()),
        Some((table, None)) => TableId::new(TableId::DEFAULT_NAMESPACE, table.trim()),
    };
    if let Some(problem) = fault_in_name(&source) {
        return Err(properties.invalid(SOURCE, format!("cannot be '{source}': {problem}")));
    }
    let columns = mapped_columns(columns, encoding, properties)?;
    let family = columns.iter().find_map(MappedColumn::place);
    let mapping = Mapping {
        format: FORMAT,
        catalog: catalog.to_owned(),
        name,
        comment,
        source,
        is_external: properties.flag(EXTERNAL)?.unwrap_or(true),
        encoding,
        main_family: family.map_or(DEFAULT_FAMILY, |(it, _)| it).to_owned(),
        columns,
    };
    Ok(Declaration {
        mapping,
        names_source: named.is_some(),
        split_keys: split_keys(properties)?,
    })
}

pub fn encoding(properties: &mut PropertyList) -> Result<Option<Encoding>> {
    let Some(word) = properties.text(ENCODING)? else {
        return Ok(None);
    };
    let invalid = || properties.invalid(ENCODING, "must be 'text' or 'binary'");
    Encoding::named(&word).map(Some).ok_or_else(invalid)
}

fn fault_in_name(TableId { namespace, name }: &TableId) -> Option<&'static str> {
    let is_made_of = |text: &str, marks: &str| {
        !text.is_empty()
            && text
                .chars()
                .all(|it| it.is_alphanumeric() || marks.contains(it))
    };
    if namespace == TableId::SYSTEM_NAMESPACE {
        return Some("that namespace is HBase's own");
    }
    (!is_made_of(namespace, "_") || !is_made_of(name, "_.-") || name.starts_with(['.', '-']))
        .then_some("HBase's names are made of letters, digits and _, and a table's also of . and -")
}

pub fn fault_in_family(family: &str) -> Option<&'static str> {
    let is_barred = |it: char| it.is_control() || ":,/\\".contains(it);
    (family.is_empty() || family.starts_with('.') || family.contains(is_barred))
        .then_some("HBase allows no family of that name")
}

fn mapped_columns(
    columns: Vec<Column>,
    encoding: Encoding,
    properties: &mut PropertyList,
) -> Result<Vec<MappedColumn>> {
    let names = Vec::from_iter(columns.iter().map(|column| column.name.clone()));
    let (row_id, listed) = (properties.text(ROW_ID)?, properties.text(COLUMN_MAPPING)?);
    let row_id = row_id.map(|it| it.trim().to_lowercase());
    let row_id = row_id.or(names.first().cloned()).unwrap_or_default();
    let invalid = |problem: String| properties.invalid(COLUMN_MAPPING, problem);
    let mut entries = listed.map(|it| entries(&it)).transpose().map_err(invalid)?;
    let mentioned = entries.iter().flatten().map(|it| (COLUMN_MAPPING, it.0));
    for (property, name) in [(ROW_ID, &row_id)].into_iter().chain(mentioned) {
        if !names.contains(name) {
            let error = properties.invalid(property, format!("names '{name}', which is no column"));
            return Err(error.suggest(name, &names));
        }
    }
    let mut mapped = Vec::new();
    for column in columns {
        let name = &column.name;
        let entry = entries.as_mut().map(|entries| entries.remove(name));
        let own = entry.iter().flatten().find_map(|entry| entry.encoding);
        let cell = match entry {
            _ if *name == row_id => None,
            None => Some((DEFAULT_FAMILY.to_owned(), name.clone())),
            Some(None) => return Err(invalid(format!("leaves out the column '{name}'"))),
            Some(Some(entry)) => Some(entry.cell),
        };
        if let Some((family, _)) = &cell
            && let Some(problem) = fault_in_family(family)
        {
            return Err(invalid(format!("puts '{name}' in '{family}': {problem}")));
        }
        mapped.push(MappedColumn::new(column, cell, own.unwrap_or(encoding))?);
    }
    let places = mapped.iter().filter_map(MappedColumn::place);
    if let Some((family, qualifier)) = places.duplicates().next() {
        return Err(invalid(format!("has two columns in {family}:{qualifier}")));
    }
    Ok(mapped)
}

/// The error reads on from the property's name.
fn entries(listed: &str) -> Result<HashMap<String, Entry>, String> {
    let mut entries = HashMap::new();
    for written in listed.split(',').map(str::trim).filter(|it| !it.is_empty()) {
        let malformed = || {
            format!(
                "has '{written}' for column:family:qualifier, which :text or :binary may follow"
            )
        };
        let parts = Vec::from_iter(written.split(':').map(str::trim));
        let encoding = match parts.get(3..) {
            Some([]) => None,
            Some([word]) => Some(Encoding::named(word).ok_or_else(malformed)?),
            _ => return Err(malformed()),
        };
        let (name, cell) = (parts[0], (parts[1].to_owned(), parts[2].to_owned()));
        let earlier = entries.insert(name.to_lowercase(), Entry { cell, encoding });
        if earlier.is_some() {
            return Err(format!("names the column '{name}' twice"));
        }
    }
    Ok(entries)
}

fn split_keys(properties: &mut PropertyList) -> Result<Vec<Bytes>> {
    let Some(ranges) = properties.text(SPLIT_BY_CHAR)? else {
        return Ok(Vec::new());
    };
    let first = |range: &str| match range.trim().chars().collect_tuple() {
        Some((first, '~', last)) if first <= last => Ok(Bytes::from(first.to_string())),
        _ => Err(properties.invalid(SPLIT_BY_CHAR, "must list ranges as in '0~9,a~z'")),
    };
    let firsts: Vec<_> = ranges.split(',').map(first).try_collect()?;
    Ok(firsts.into_iter().sorted().dedup().skip(1).collect())
}

pub fn described(mapping: &Mapping) -> Result<Vec<(&'static str, PropertyValue)>> {
    let entry = |column: &MappedColumn| {
        let (name, (family, qualifier)) = (&column.name, column.place().unwrap_or_default());
        match column.encoding {
            own if own != mapping.encoding => Some(format!("{name}:{family}:{qualifier}:{own}")),
            _ => (column.cell.as_ref()).map(|_| format!("{name}:{family}:{qualifier}")),
        }
    };
    let entries = mapping.columns.iter().filter_map(entry).join(", ");
    let (row_id, text) = (mapping.row_key()?.1.name.clone(), PropertyValue::Text);
    let TableId { namespace, name } = &mapping.source;
    Ok(vec![
        (COLUMN_MAPPING, text(entries)),
        (ENCODING, text(mapping.encoding.to_string())),
        (EXTERNAL, PropertyValue::Boolean(mapping.is_external)),
        (SOURCE, text(format!("{namespace}:{name}"))),
        (ROW_ID, text(row_id)),
    ])
}
