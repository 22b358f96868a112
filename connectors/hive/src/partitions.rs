//! Which partitions a scan needs, told by their names alone.

use std::collections::HashSet;

use arrow::array::{Array, RecordBatch, RecordBatchOptions};
use datafusion::scalar::ScalarValue;
use itertools::Itertools;
use tributary_lake::{constant, parse_value, render_value};
use tributary_metastore::{HiveTable, NULL_PARTITION, Partition, partition_name, partition_values};
use tributary_spi::{Column, Conjunction, Domain, Error, ErrorCode, Result, Scan, SqlType, Value};

use crate::Hive;

/// A partition's name, and its value for each key.
pub type Named = (String, Vec<Option<Value>>);

/// Whether a partition with these values may have rows for the scan.
pub fn is_needed(scan: &Scan, first_key: usize, values: &[Option<Value>]) -> bool {
    let passes = |(column, domain): &(usize, Domain)| {
        let value = column
            .checked_sub(first_key)
            .and_then(|key| values.get(key));
        value.is_none_or(|value| domain.contains(value.as_ref()))
    };
    scan.enforced.iter().all(passes) && scan.constraint.may_match(&known(first_key, values))
}

impl Hive {
    /// In order. `first_key` is the position of the first partition key among the scan's table's columns.
    pub async fn partition_names(
        &self,
        record: &HiveTable,
        scan: &Scan,
        first_key: usize,
    ) -> Result<Vec<Named>> {
        let keys = self.partition_columns(record);
        let Some(summary) = scan.whole_constraint().summary() else {
            return Ok(Vec::new());
        };
        // Only text has one spelling: the number 1 may be in a partition called `01`.
        let only_value = |(column, key): (usize, &Column)| match (
            summary
                .get(&column)
                .filter(|it| !it.null_passes())?
                .values()?
                .as_slice(),
            &key.ty,
        ) {
            ([Value::Text(text)], SqlType::Varchar(None)) => Some(text.clone()),
            ([Value::Text(text)], SqlType::Varchar(Some(length)))
                if text.len() <= *length as usize =>
            {
                Some(text.clone())
            }
            _ => None,
        };
        let wanted: Vec<_> = (first_key..).zip(&keys).map(only_value).collect();
        let mut selected = Vec::new();
        for name in self.metastore.partition_names(record, &wanted).await? {
            let texts = partition_values(&record.partition_keys, &name);
            let texts = texts.ok_or_else(|| {
                Error::new(
                    ErrorCode::HiveInvalidMetadata,
                    format!(
                        "Partition '{name}' does not have the keys of table '{}'",
                        record.name
                    ),
                )
            })?;
            let values = typed_values(&keys, &texts)?;
            if is_needed(scan, first_key, &values) {
                selected.push((name, values));
            }
        }
        if selected.len() > self.config.max_partitions_per_scan {
            let message = format!(
                "Query over table '{}' can read more than hive.max-partitions-per-scan, {} partitions",
                record.name, self.config.max_partitions_per_scan
            );
            return Err(Error::new(ErrorCode::HiveExceededPartitionLimit, message));
        }
        selected.sort();
        Ok(selected)
    }

    /// None for a table with no partition keys.
    pub async fn all_partition_names(&self, record: &HiveTable) -> Result<Vec<String>> {
        match record.partition_keys.is_empty() {
            true => Ok(Vec::new()),
            false => self.metastore.partition_names(record, &[]).await,
        }
    }

    /// The partitions that exist for each of the `wanted` values, which may be spelt in several ways, as `1` and `01`.
    pub async fn partitions_with(
        &self,
        record: &HiveTable,
        wanted: &[&Vec<String>],
    ) -> Result<Vec<Vec<Partition>>> {
        let keys = self.partition_columns(record);
        let typed = |texts: &[String]| typed_values(&keys, texts).ok();
        let names = if keys.iter().all(|key| matches!(key.ty, SqlType::Varchar(_))) {
            wanted
                .iter()
                .map(|it| partition_name(&record.partition_keys, it))
                .collect()
        } else {
            let (wanted, mut names) = (
                HashSet::<_>::from_iter(wanted.iter().map(|it| typed(it))),
                self.all_partition_names(record).await?,
            );
            names.retain(|name| {
                wanted.contains(
                    &partition_values(&record.partition_keys, name).and_then(|it| typed(&it)),
                )
            });
            names
        };
        let mut found = self
            .partitions(record, &names)
            .await?
            .into_iter()
            .into_group_map_by(|it| typed(&it.values));
        Ok(wanted
            .iter()
            .map(|it| found.remove(&typed(it)).unwrap_or_default())
            .collect())
    }

    /// A table with no partition keys is its own one partition.
    pub async fn partitions(&self, record: &HiveTable, names: &[String]) -> Result<Vec<Partition>> {
        if !record.partition_keys.is_empty() {
            let mut partitions = self.metastore.partitions(record, names).await?;
            partitions.sort_by(|one, other| one.values.cmp(&other.values));
            return Ok(partitions);
        }
        Ok(vec![Partition {
            values: Vec::new(),
            storage: record.storage.clone(),
            parameters: record.parameters.clone(),
        }])
    }

    /// As `partition_names`, for a scan of the table's rows.
    pub async fn needed_partitions(&self, record: &HiveTable, scan: &Scan) -> Result<Vec<Named>> {
        match record.partition_keys.is_empty() {
            true => Ok(vec![Named::default()]),
            false => {
                self.partition_names(record, scan, record.storage.columns.len())
                    .await
            }
        }
    }
}

pub fn known(first_key: usize, values: &[Option<Value>]) -> Conjunction {
    (first_key..)
        .zip(values.iter().cloned().map(Domain::of_one))
        .collect()
}

pub fn typed_values(keys: &[Column], texts: &[String]) -> Result<Vec<Option<Value>>> {
    let value = |(key, text): (&Column, &String)| {
        if text == NULL_PARTITION || text == "\\N" {
            return Ok(None);
        }
        let is_too_long = matches!(key.ty, SqlType::Varchar(Some(length)) if text.chars().count() > length as usize);
        parse_value(text, &key.ty)
            .filter(|_| !is_too_long)
            .map(Some)
            .ok_or_else(|| {
                let message = format!(
                    "Invalid partition value '{text}' for {} partition key: {}",
                    key.ty, key.name
                );
                Error::new(ErrorCode::HiveInvalidPartitionValue, message)
            })
    };
    keys.iter().zip(texts).map(value).collect()
}

/// A value as Trino spells it in a partition's name. Hive has no empty one, and takes it for NULL.
pub fn spelled(value: &dyn Array, ty: &SqlType) -> Result<String> {
    let text = if value.is_null(0) {
        String::new()
    } else {
        render_value(value, 0)?
    };
    Ok(match ty {
        _ if text.is_empty() => NULL_PARTITION.to_owned(),
        SqlType::Decimal { scale: 1.., .. } => {
            text.trim_end_matches('0').trim_end_matches('.').to_owned()
        }
        SqlType::Timestamp(_) if text.contains('.') => text.trim_end_matches('0').to_owned(),
        SqlType::Char(length) => format!("{text:width$}", width = *length as usize),
        _ => text,
    })
}

/// Some rows of `"table$partitions"`, of which there is at least one.
pub fn as_rows(scan: &Scan, partitions: &[Vec<Option<Value>>]) -> Result<RecordBatch> {
    let array = |key: &usize| {
        let ty = &scan.table.columns[*key].ty;
        let null = ScalarValue::try_from(ty.arrow_type())?;
        let value = |values: &Vec<Option<Value>>| constant(values.get(*key)?.as_ref()?, ty);
        ScalarValue::iter_to_array(
            partitions
                .iter()
                .map(|values| value(values).unwrap_or_else(|| null.clone())),
        )
    };
    let arrays = scan.columns.iter().map(array).collect::<Result<_, _>>()?;
    let options = RecordBatchOptions::new().with_row_count(Some(partitions.len()));
    Ok(RecordBatch::try_new_with_options(
        scan.schema(),
        arrays,
        &options,
    )?)
}
