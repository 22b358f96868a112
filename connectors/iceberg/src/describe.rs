//! A table's files as the lake reads them.

use std::collections::BTreeMap;
use std::sync::Arc;

use iceberg::spec::{MappedField, NestedField, Transform};
use tributary_lake::{DataFile, FieldId, Matching};
use tributary_spi::{Error, Handle, Result, Scan, SqlType, Value};

use crate::datum::Datum;
use crate::deletes::{DeleteSet, Deletes};
use crate::manifest::{Content, Entry, PATH_FIELD, POSITION_FIELD};
use crate::plan::Task;
use crate::table::OpenTable;
use crate::{invalid_metadata, types};

const NAME_MAPPING: &str = "schema.name-mapping.default";

/// A data file's part in a scan.
#[derive(Debug, Clone)]
pub struct Reading {
    pub task: Task,
    /// If there are any, only the rows that these delete are read.
    pub deleted_by: Option<Vec<Arc<Entry>>>,
    /// The values of the columns that follow the stored ones.
    pub extra: Vec<Value>,
}

impl From<Task> for Reading {
    fn from(task: Task) -> Self {
        Self {
            task,
            deleted_by: None,
            extra: Vec::new(),
        }
    }
}

/// Describes files to the lake for one scan.
pub struct Describer {
    pub table: OpenTable,
    pub scan: Arc<Scan>,
    names: Option<Vec<Arc<MappedField>>>,
    ids: BTreeMap<usize, FieldId>,
    matching: Arc<Matching>,
}

impl Describer {
    pub fn new(table: OpenTable, scan: Arc<Scan>) -> Result<Self> {
        let names = table
            .metadata
            .properties()
            .get(NAME_MAPPING)
            .map(|json| serde_json::from_str::<Vec<MappedField>>(json));
        let names = names.transpose().map_err(|error| {
            invalid_metadata(format_args!(
                "The table's {NAME_MAPPING} is damaged: {error}"
            ))
        })?;
        let names: Option<Vec<_>> = names.map(|it| it.into_iter().map(Arc::new).collect());
        let fields = scan
            .columns
            .iter()
            .filter_map(|column| Some((*column, table.schema.as_struct().fields().get(*column)?)));
        let ids: BTreeMap<_, _> = fields
            .map(|(column, field)| {
                (
                    column,
                    types::field_id(field, names.as_deref().unwrap_or_default()),
                )
            })
            .collect();
        let matching = Arc::new(Matching::FieldIds {
            columns: ids.clone(),
            has_names: names.is_some(),
        });
        Ok(Self {
            table,
            scan,
            names,
            ids,
            matching,
        })
    }

    /// Without its deletes.
    pub fn plain_file(&self, reading: &Reading) -> Result<DataFile> {
        let (data, columns) = (&reading.task.data.file, &self.scan.table.columns);
        let mut file = data.for_lake()?;
        for (field, value) in self
            .table
            .metadata
            .spec(data.spec)?
            .fields()
            .iter()
            .zip(&data.partition)
        {
            let column = self
                .table
                .column_of(field.source_id)
                .filter(|_| field.transform == Transform::Identity);
            if let Some(column) = column.filter(|it| columns[*it].ty != SqlType::Varbinary) {
                file.constants.insert(
                    column,
                    value
                        .as_ref()
                        .and_then(|it| constant(it, &columns[column].ty)),
                );
            }
        }
        let (first_extra, values) = (
            self.table.schema.as_struct().fields().len(),
            reading.extra.iter().cloned(),
        );
        file.constants
            .extend((first_extra..).zip(values.chain([Value::Text(data.path.clone())]).map(Some)));
        (file.position_column, file.matching) =
            (Some(columns.len() - 1), Arc::clone(&self.matching));
        Ok(file)
    }

    pub fn file(&self, reading: &Reading) -> Result<DataFile> {
        let mut file = self.plain_file(reading)?;
        if reading.task.deletes.is_empty() && reading.deleted_by.is_none() {
            return Ok(file);
        }
        let mut deletes = Deletes {
            path: reading.task.path().to_owned(),
            ..Deletes::default()
        };
        let mut ids = self.ids.clone();
        deletes.dropped = self.delete_set(&reading.task.deletes, &mut deletes, &mut ids)?;
        deletes.only = reading
            .deleted_by
            .as_ref()
            .map(|it| self.delete_set(it, &mut deletes, &mut ids))
            .transpose()?;
        file.matching = Arc::new(Matching::FieldIds {
            columns: ids,
            has_names: self.names.is_some(),
        });
        file.attachment = Handle::new(&deletes)?;
        Ok(file)
    }

    /// Adds the keys of equality deletes to `ids`, and those that the table has lost to `deletes`.
    fn delete_set(
        &self,
        entries: &[Arc<Entry>],
        deletes: &mut Deletes,
        ids: &mut BTreeMap<usize, FieldId>,
    ) -> Result<DeleteSet> {
        let mut set = DeleteSet::default();
        for Entry { file, .. } in entries.iter().map(Arc::as_ref) {
            let named = |id, name: &str| FieldId {
                id,
                names: vec![name.to_owned()],
                children: Vec::new(),
            };
            let with_ids = |ids: Vec<FieldId>, has_names| {
                let matching = Arc::new(Matching::FieldIds {
                    columns: ids.into_iter().enumerate().collect(),
                    has_names,
                });
                Ok::<_, Error>(DataFile {
                    matching,
                    ..file.for_lake()?
                })
            };
            if file.content == Content::PositionDeletes {
                set.positions.push(with_ids(
                    vec![named(PATH_FIELD, "file_path"), named(POSITION_FIELD, "pos")],
                    true,
                )?);
                continue;
            }
            let (mut keys, mut key_ids) = (Vec::new(), Vec::new());
            for id in &file.equality_ids {
                let field = self.key_field(*id, &file.path)?;
                let known = self
                    .table
                    .column_of(*id)
                    .or_else(|| Some(*ids.iter().find(|(_, it)| it.id == *id)?.0));
                let column =
                    known.unwrap_or(self.scan.table.columns.len() + deletes.lost_columns.len());
                deletes
                    .lost_columns
                    .extend(known.is_none().then(|| types::column(field)).transpose()?);
                let id = types::field_id(field, self.names.as_deref().unwrap_or_default());
                keys.push(column);
                key_ids.push(id.clone());
                ids.insert(column, id);
            }
            if keys.is_empty() {
                return Err(invalid_metadata(format_args!(
                    "The equality delete file {} has no key",
                    file.path
                )));
            }
            match set.equalities.iter_mut().find(|(it, _)| *it == keys) {
                Some((_, files)) => files.push(with_ids(key_ids, self.names.is_some())?),
                None => set
                    .equalities
                    .push((keys, vec![with_ids(key_ids, self.names.is_some())?])),
            }
        }
        Ok(set)
    }

    fn key_field(&self, id: i32, path: &str) -> Result<&NestedField> {
        let field = self.table.metadata.field(id)?;
        match self
            .table
            .metadata
            .schemas_iter()
            .any(|it| it.as_struct().field_by_id(id).is_some())
        {
            true => Ok(field),
            false => Err(Error::not_supported(format!(
                "Cannot read {path}: equality deletes on the nested field '{}' are not supported",
                field.name
            ))),
        }
    }
}

fn constant(value: &Datum, ty: &SqlType) -> Option<Value> {
    match value.as_float() {
        Some(float) if *ty == SqlType::Real => Some(Value::Text((float as f32).to_string())),
        Some(float) => Some(Value::Text(float.to_string())),
        None => value.clone().into_value(),
    }
}
