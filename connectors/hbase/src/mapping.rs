//! What a SQL table is in HBase. The state store holds it, and it is the table's handle.

use serde::{Deserialize, Serialize};
use tributary_spi::{Column, Error, Handle, Placement, Result, SqlType, Table, TableName};
use tributary_state::{Record, nested_key};

use crate::client::{Place, TableId};
use crate::encoding::Encoding;

pub const FORMAT: u32 = 1;
/// The family of a column for which none is named.
pub const DEFAULT_FAMILY: &str = "family";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Mapping {
    pub format: u32,
    pub catalog: String,
    pub name: TableName,
    pub comment: Option<String>,
    pub source: TableId,
    /// Whether the source outlives the mapping.
    pub is_external: bool,
    /// That of a column which names none.
    pub encoding: Encoding,
    /// One of the source's, for the cell that keeps a row of NULLs in being.
    pub main_family: String,
    pub columns: Vec<MappedColumn>,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct MappedColumn {
    pub name: String,
    pub ty: SqlType,
    pub comment: Option<String>,
    /// A family and a qualifier; `None` for the row key.
    pub cell: Option<(String, String)>,
    pub encoding: Encoding,
}

impl MappedColumn {
    pub fn new(column: Column, cell: Option<(String, String)>, encoding: Encoding) -> Result<Self> {
        let Column { name, ty, .. } = &column;
        let problem = match (&cell, encoding.refusal_of(ty)) {
            (_, Some(problem)) => problem,
            // 0.0 and -0.0 would be two rows of one key.
            (None, _) if ty.is_float() => "a row key cannot be a floating-point number",
            (Some(_), _) if !column.nullable => "only the row key can be NOT NULL",
            _ => {
                return Ok(Self {
                    name: column.name,
                    ty: column.ty,
                    comment: column.comment,
                    cell,
                    encoding,
                });
            }
        };
        Err(Error::not_supported(format!(
            "Column '{name}' of type {ty} is not supported: {problem}"
        )))
    }

    pub fn place(&self) -> Option<Place<'_>> {
        let (family, qualifier) = self.cell.as_ref()?;
        Some((family, qualifier))
    }
}

impl Mapping {
    /// With its position.
    pub fn row_key(&self) -> Result<(usize, &MappedColumn)> {
        let mut columns = self.columns.iter().enumerate();
        (columns.find(|(_, column)| column.cell.is_none()))
            .ok_or_else(|| Error::internal(format!("The mapping of {} has no key", self.name)))
    }

    pub fn table(&self) -> Result<Table> {
        let column = |mapped: &MappedColumn| Column {
            nullable: mapped.cell.is_some(),
            comment: mapped.comment.clone(),
            extra: Some(match &mapped.cell {
                Some((family, qualifier)) => format!("{family}:{qualifier}"),
                None => "row key".to_owned(),
            }),
            ..Column::new(&mapped.name, mapped.ty.clone())
        };
        Ok(Table {
            name: self.name.clone(),
            columns: self.columns.iter().map(column).collect(),
            handle: Handle::new(self)?,
            version: None,
            placement: Placement::AnyWorker,
        })
    }
}

impl Record for Mapping {
    const KIND: &'static str = "hbase-table";

    fn key(&self) -> String {
        nested_key(&[&self.catalog, &self.name.schema, &self.name.table])
    }
}
