//! `ALTER TABLE`, `COMMENT ON`, `DROP TABLE` and the procedures.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use iceberg::spec::{MAIN_BRANCH, NestedField, NestedFieldRef, Schema, TableMetadataBuilder};
use tributary_lake::Location;
use tributary_spi::{Error, ErrorCode, PropertyList, Result, Session, TableChange, TableName};

use crate::dropped::name_in_bin;
use crate::metadata::Metadata;
use crate::properties::{BLOOM_KEY, COMMENT_KEY};
use crate::table::{OpenTable, check_new_names};
use crate::{Iceberg, against_rules, types};

pub const ROLLBACK: &str = "rollback_to_snapshot";
const UNREGISTER: &str = "unregister_table";

pub fn procedure_parameters(name: &TableName) -> Option<&'static [&'static str]> {
    match (name.schema.as_str(), name.table.as_str()) {
        ("system", ROLLBACK) => Some(&["schema", "table", "snapshot_id"]),
        ("system", UNREGISTER) => Some(&["schema_name", "table_name"]),
        _ => None,
    }
}

impl Iceberg {
    pub async fn run_procedure(
        &self,
        session: &Session,
        procedure: &str,
        mut arguments: PropertyList,
    ) -> Result<()> {
        self.config.allow_changes()?;
        let (schema, table) = if procedure == ROLLBACK {
            ("schema", "table")
        } else {
            ("schema_name", "table_name")
        };
        let name = TableName::new(
            arguments.required_text(schema)?.to_lowercase(),
            arguments.required_text(table)?.to_lowercase(),
        );
        if procedure == UNREGISTER {
            // It must work on a table whose metadata cannot be read.
            return self
                .catalog
                .drop_table(&self.table_named(&name).await?, false)
                .await
                .map(drop);
        }
        let change = TableChange::Execute {
            procedure: procedure.to_owned(),
            arguments,
        };
        self.alter(session, &self.require(&name).await?, change)
            .await
    }

    pub async fn alter(
        &self,
        session: &Session,
        table: &OpenTable,
        change: TableChange,
    ) -> Result<()> {
        self.config.allow_changes()?;
        if let TableChange::Rename(to) = change {
            check_new_names(&to, &[])?;
            let schema = self.schema_named(&to.schema).await?;
            return self
                .catalog
                .rename(&table.handle.name, &TableName { schema, ..to })
                .await;
        }
        let mut attempts = self.attempts(session, table).await?;
        loop {
            let base = attempts.next().await?;
            if attempts
                .commit(&base, self.changed(&base, change.clone())?)
                .await?
            {
                return Ok(());
            }
        }
    }

    fn changed(&self, table: &Metadata, change: TableChange) -> Result<TableMetadataBuilder> {
        let (schema, mut builder) = (table.current_schema(), table.builder());
        let (mut fields, mut last_id) =
            (schema.as_struct().fields().to_vec(), table.last_column_id());
        let position = |name: &str| {
            let position = schema
                .as_struct()
                .fields()
                .iter()
                .position(|it| it.name.to_lowercase() == name);
            position.ok_or_else(|| {
                Error::new(
                    ErrorCode::ColumnNotFound,
                    format!("Column '{name}' does not exist"),
                )
            })
        };
        let edit = |field: &mut NestedFieldRef, change: &dyn Fn(&mut NestedField)| {
            change(Arc::make_mut(field))
        };
        match change {
            TableChange::Rename(_) => return Err(Error::internal("A rename is the catalog's")),
            TableChange::SetProperties(properties) => {
                return self.with_properties(table, properties);
            }
            TableChange::Execute { mut arguments, .. } => {
                let expected = arguments.integer("from_snapshot_id")?;
                return rolled_back(table, arguments.required_integer("snapshot_id")?, expected);
            }
            TableChange::SetComment(comment) => {
                return with_property(builder, COMMENT_KEY, comment);
            }
            TableChange::AddColumn(column, _) if !column.nullable => {
                return Err(Error::not_supported(
                    "This connector does not support adding not null columns",
                ));
            }
            TableChange::AddColumn(column, properties) => {
                properties.finish()?;
                fields.push(types::new_column(&column, &mut last_id)?)
            }
            TableChange::DropColumn(name) => {
                let dropped = fields.remove(position(&name)?);
                builder = with_property(builder, &format!("{BLOOM_KEY}{}", dropped.name), None)?;
            }
            TableChange::RenameColumn { from, to } => {
                let field = &mut fields[position(&from)?];
                // Settings for one column go by its name.
                let suffix = format!(".column.{}", field.name);
                for (key, value) in table.properties() {
                    if let Some(setting) = key.strip_suffix(&suffix) {
                        builder = with_property(
                            with_property(builder, key, None)?,
                            &format!("{setting}.column.{to}"),
                            Some(value.clone()),
                        )?;
                    }
                }
                edit(field, &|it| it.name.clone_from(&to));
            }
            TableChange::SetColumnType { column, ty } => {
                let field = &mut fields[position(&column)?];
                *field = types::retyped(field, &types::stored_type(&ty), &mut last_id)?;
            }
            TableChange::SetColumnComment { column, comment } => {
                edit(&mut fields[position(&column)?], &|it| {
                    it.doc.clone_from(&comment)
                })
            }
        }
        let next = Schema::builder()
            .with_fields(fields)
            .with_identifier_field_ids(schema.identifier_field_ids());
        let next = next.build().map_err(against_rules)?;
        check_sources_stay(table, &next)?;
        builder.add_current_schema(next).map_err(against_rules)
    }

    /// Renaming it back restores it.
    pub async fn move_to_bin(
        &self,
        session: &Session,
        table: &OpenTable,
        schema: &str,
    ) -> Result<()> {
        self.config.allow_changes()?;
        match self
            .catalog
            .create_schema(schema, None, &session.identity.user)
            .await
        {
            Err(error) if error.code != ErrorCode::SchemaAlreadyExists => return Err(error),
            _ => {}
        }
        let old = &table.handle.name;
        self.catalog.rename(old, &name_in_bin(schema, old)).await
    }

    /// Deletes only what the table refers to, since another may share its folder.
    pub async fn drop_with_files(&self, table: &OpenTable) -> Result<()> {
        self.config.allow_changes()?;
        let metadata = &table.metadata;
        // First, so that a bin of a later release is refused while the table still exists.
        let in_bin = self.discard_bin(metadata).await?;
        if !self
            .catalog
            .drop_table(
                &table.handle.name,
                metadata.property("gc.enabled")? != Some(false),
            )
            .await?
        {
            return Ok(());
        }
        let mut files: HashSet<_> = metadata
            .metadata_log()
            .iter()
            .map(|it| it.metadata_file.clone())
            .chain(metadata.file.clone())
            .collect();
        files.extend(
            metadata
                .statistics_iter()
                .map(|it| it.statistics_path.clone()),
        );
        files.extend(
            metadata
                .partition_statistics_iter()
                .map(|it| it.statistics_path.clone()),
        );
        let mut manifests = HashMap::new();
        for snapshot in Vec::from_iter(metadata.snapshots()) {
            let list = self
                .files
                .manifests(metadata, Some(snapshot.snapshot_id()))
                .await
                .unwrap_or_default();
            manifests.extend(list.iter().map(|it| (it.path.clone(), it.clone())));
            files.insert(snapshot.manifest_list().to_owned());
        }
        for (path, manifest) in manifests {
            let entries = self
                .files
                .entries(metadata, &manifest)
                .await
                .unwrap_or_default();
            files.extend(entries.iter().map(|it| it.file.path.clone()).chain([path]));
        }
        files.extend(in_bin);
        self.files.discard(&Vec::from_iter(files)).await;
        self.lake
            .storage()
            .delete_empty_folder(&Location::in_metadata(metadata.location())?)
            .await
    }
}

fn with_property(
    builder: TableMetadataBuilder,
    key: &str,
    value: Option<String>,
) -> Result<TableMetadataBuilder> {
    let changed = match value {
        Some(value) => builder.set_properties([(key.to_owned(), value)].into()),
        None => builder.remove_properties(&[key.to_owned()]),
    };
    changed.map_err(against_rules)
}

/// Other engines cannot read a table that has lost the source of any partition field it ever had.
fn check_sources_stay(table: &Metadata, next: &Schema) -> Result<()> {
    let partitions = table
        .partition_specs_iter()
        .flat_map(|it| it.fields())
        .map(|it| (it.source_id, "is or was partitioned"));
    let order = table
        .default_sort_order()
        .fields
        .iter()
        .map(|it| (it.source_id, "is sorted"));
    let name = |id| {
        table
            .current_schema()
            .name_by_field_id(id)
            .filter(|_| next.field_by_id(id).is_none())
    };
    match partitions
        .chain(order)
        .find_map(|(id, role)| Some((name(id)?, role)))
    {
        Some((name, role)) => Err(Error::not_supported(format!(
            "Cannot drop '{name}': the table {role} by it"
        ))),
        None => Ok(()),
    }
}

fn rolled_back(table: &Metadata, snapshot: i64, from: Option<i64>) -> Result<TableMetadataBuilder> {
    if let Some(from) = from.filter(|it| Some(*it) != table.current_snapshot_id()) {
        let message =
            format!("Cannot roll back from snapshot {from}: the table has been written since");
        return Err(Error::new(
            tributary_spi::ErrorCode::TransactionConflict,
            message,
        ));
    }
    table.snapshot(snapshot)?;
    table
        .builder()
        .set_ref(MAIN_BRANCH, table.main_at(snapshot))
        .map_err(against_rules)
}
