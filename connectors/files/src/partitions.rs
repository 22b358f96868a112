//! Columns that come from `key=value` folders.

use percent_encoding::percent_decode_str;
use tributary_lake::{FileEntry, Location, parse_date};
use tributary_spi::{Column, Error, ErrorCode, Result, SqlType, Value};

const NULL_MARKER: &str = "__HIVE_DEFAULT_PARTITION__";

/// A partition key, and its value for each of the table's files.
pub struct PartitionColumn {
    pub column: Column,
    pub values: Vec<Option<Value>>,
}

/// Every file must lie under the same keys, in the same order.
pub fn partition_columns(table: &Location, files: &[FileEntry]) -> Result<Vec<PartitionColumn>> {
    let Some(first) = files.first() else {
        return Ok(Vec::new());
    };
    let keys: Vec<String> = folders(table, first)?
        .into_iter()
        .map(|(key, _)| key)
        .collect();
    if let Some((_, key)) = keys
        .iter()
        .enumerate()
        .find(|(index, key)| keys.iter().take(*index).any(|earlier| earlier == *key))
    {
        return Err(mismatch(
            first,
            format!("it lies under the partition key '{key}' twice"),
        ));
    }
    let mut texts = vec![Vec::with_capacity(files.len()); keys.len()];
    for file in files {
        let folders = folders(table, file)?;
        if !folders.iter().map(|(key, _)| key).eq(&keys) {
            return Err(mismatch(
                file,
                format!(
                    "its partition keys are not ({}), those of {}",
                    keys.join(", "),
                    first.location
                ),
            ));
        }
        texts
            .iter_mut()
            .zip(folders)
            .for_each(|(column, (_, text))| column.push(text));
    }
    Ok(keys
        .into_iter()
        .zip(texts)
        .map(|(key, texts)| typed(key, texts))
        .collect())
}

/// The keys and values between a table's folder and a file. Other folders mean nothing.
fn folders(table: &Location, file: &FileEntry) -> Result<Vec<(String, Option<String>)>> {
    let unescape = |text: &str| match percent_decode_str(text).decode_utf8() {
        Ok(text) => Ok(text.into_owned()),
        Err(_) => Err(mismatch(
            file,
            format!("the escapes in '{text}' are not UTF-8"),
        )),
    };
    let (path, _name) = file
        .location
        .below(table)
        .rsplit_once('/')
        .unwrap_or_default();
    let pairs = path
        .split('/')
        .filter_map(|folder| folder.split_once('='))
        .filter(|(key, _)| !key.is_empty());
    pairs
        .map(|(key, value)| {
            Ok((
                unescape(key)?.to_lowercase(),
                (value != NULL_MARKER)
                    .then(|| unescape(value))
                    .transpose()?,
            ))
        })
        .collect()
}

/// A bigint or a date only if every value is written just as that type prints, so `007` stays text.
fn typed(key: String, texts: Vec<Option<String>>) -> PartitionColumn {
    let all_as = |parse: fn(&str) -> Option<i64>| -> Option<Vec<Option<Value>>> {
        let value = |text: &Option<String>| {
            text.as_deref()
                .map_or(Some(None), |text| parse(text).map(Value::Integer).map(Some))
        };
        texts
            .iter()
            .map(value)
            .collect::<Option<Vec<_>>>()
            .filter(|values| values.iter().any(Option::is_some))
    };
    let (ty, values) = if let Some(values) = all_as(|text| {
        text.parse()
            .ok()
            .filter(|number: &i64| number.to_string() == text)
    }) {
        (SqlType::Bigint, values)
    } else if let Some(values) = all_as(|text| parse_date(text).map(i64::from)) {
        (SqlType::Date, values)
    } else {
        (
            SqlType::VARCHAR,
            texts
                .into_iter()
                .map(|text| text.map(Value::Text))
                .collect(),
        )
    };
    PartitionColumn {
        column: Column {
            extra: Some(Column::PARTITION_KEY.to_owned()),
            ..Column::new(key, ty)
        },
        values,
    }
}

fn mismatch(file: &FileEntry, problem: String) -> Error {
    file.error(ErrorCode::HivePartitionSchemaMismatch, problem)
}
