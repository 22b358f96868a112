//! `ALTER TABLE`, which changes only the metastore's record.

use tributary_metastore::{HiveColumn, HiveTable};
use tributary_spi::{Column, Error, Result, Session, SqlType, TableChange, TableName, refuse};

use crate::Hive;
use crate::format::FileLayout;
use crate::properties::{COMMENT, folder_name, hive_column};
use crate::table::spark_provider;
use crate::types::{hive_type, sql_type};

/// Spark's copy of the columns, which it prefers to Hive's.
const SPARK_SCHEMA: &str = "spark.sql.sources.schema";

impl Hive {
    pub async fn alter(
        &self,
        session: &Session,
        name: &TableName,
        change: TableChange,
    ) -> Result<()> {
        let missing = || Error::no_table(name);
        let mut record = self.record(name).await?.ok_or_else(missing)?;
        let types = |record: &HiveTable| {
            Vec::from_iter(
                record
                    .storage
                    .columns
                    .iter()
                    .map(|it| (it.name.clone(), it.ty.clone())),
            )
        };
        let before = types(&record);
        if let TableChange::DropColumn(column) = &change {
            self.check_shifts_nothing(session, &record, column).await?;
        }
        self.change_record(&mut record, change)?;
        if types(&record) != before {
            if let Some(provider) = spark_provider(&record) {
                return Err(Error::not_supported(format!(
                    "Altering the columns of a Spark table USING {provider} is not supported"
                )));
            }
            record
                .parameters
                .retain(|key, _| !key.starts_with(SPARK_SCHEMA));
        }
        self.metastore.replace_table(name, &record).await
    }

    /// A partition may be read by position though its table is not.
    async fn check_shifts_nothing(
        &self,
        session: &Session,
        record: &HiveTable,
        dropped: &str,
    ) -> Result<()> {
        if plain_column(record, dropped)? + 1 == record.storage.columns.len() {
            return Ok(());
        }
        let names = self.all_partition_names(record).await?;
        let partitions = self.partitions(record, &names).await?;
        for storage in partitions
            .iter()
            .map(|it| &it.storage)
            .chain([&record.storage])
        {
            if FileLayout::new(record, storage, &self.config, session)?.is_positional() {
                return Err(Error::not_supported(
                    "Files of this table are read by position, so only its last column can be dropped",
                ));
            }
        }
        Ok(())
    }

    fn change_record(&self, record: &mut HiveTable, change: TableChange) -> Result<()> {
        match change {
            TableChange::Rename(name) => {
                self.config.allow("rename-table").and(folder_name(&name))?;
                record.name = name;
            }
            TableChange::AddColumn(column, properties) => {
                properties.finish()?;
                self.config.allow("add-column")?;
                record.storage.columns.push(hive_column(&column)?);
            }
            TableChange::DropColumn(name) => {
                self.config.allow("drop-column")?;
                let position = plain_column(record, &name)?;
                if record.storage.columns.len() == 1 {
                    return Err(Error::not_supported(
                        "Cannot drop the only non-partition column in a table",
                    ));
                }
                record.storage.columns.remove(position);
            }
            TableChange::RenameColumn { from, to } => {
                self.config.allow("rename-column")?;
                let position = plain_column(record, &from)?;
                record.storage.columns[position].name =
                    hive_column(&Column::new(to, SqlType::Boolean))?.name;
            }
            TableChange::SetColumnType { column, ty } => {
                self.config.allow("alter-column")?;
                let position = plain_column(record, &column)?;
                let stored = &mut record.storage.columns[position].ty;
                let old = sql_type(stored, self.config.timestamp_digits);
                if !is_widening(&old, &ty) {
                    return Err(Error::not_supported(format!(
                        "Cannot change the type of '{column}' from {old} to {ty}, which does not hold all its values"
                    )));
                }
                *stored = hive_type(&ty)?;
            }
            TableChange::SetComment(comment) => {
                self.config.allow("comment-table")?;
                record.parameters.remove(COMMENT);
                record
                    .parameters
                    .extend(comment.map(|text| (COMMENT.to_owned(), text)));
            }
            TableChange::SetColumnComment { column, comment } => {
                self.config.allow("comment-column")?;
                let columns = record
                    .storage
                    .columns
                    .iter_mut()
                    .chain(&mut record.partition_keys);
                columns
                    .filter(|it| it.name == column)
                    .for_each(|it: &mut HiveColumn| it.comment.clone_from(&comment));
            }
            TableChange::SetProperties(_) | TableChange::Execute { .. } => {
                return Err(refuse("setting table properties"));
            }
        }
        Ok(())
    }
}

/// The position of a column on which the layout of the files does not depend.
fn plain_column(record: &HiveTable, name: &str) -> Result<usize> {
    let mut buckets = record.storage.buckets.iter();
    let orders_buckets = buckets.any(|it| {
        it.columns
            .iter()
            .chain(it.sorted_by.iter().map(|(name, _)| name))
            .any(|it| it == name)
    });
    let position = record
        .storage
        .columns
        .iter()
        .position(|it| it.name == name)
        .filter(|_| !orders_buckets);
    position.ok_or_else(|| {
        Error::not_supported(format!(
            "Cannot alter '{name}', since the table is partitioned, bucketed or sorted by it"
        ))
    })
}

fn is_widening(old: &SqlType, new: &SqlType) -> bool {
    match (old, new) {
        (SqlType::Real, SqlType::Double) | (SqlType::Varchar(_), SqlType::Varchar(None)) => true,
        (SqlType::Varchar(Some(old)), SqlType::Varchar(Some(new))) => old <= new,
        (
            SqlType::Decimal { precision, scale },
            SqlType::Decimal {
                precision: new_precision,
                scale: new_scale,
            },
        ) => scale <= new_scale && precision - scale <= new_precision - new_scale,
        _ => old == new || (old.is_integer() && new.is_integer() && old < new),
    }
}
