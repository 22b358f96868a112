//! Which of a file's columns holds which of the table's.

use std::collections::{BTreeMap, HashMap};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::{DataType, Fields};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use serde::{Deserialize, Serialize};
use tributary_spi::{Column, ErrorCode, Result, SqlType};

use crate::FileEntry;
use crate::conform::{conform, holds};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub enum Matching {
    /// By name in any letter case, for a table whose types were found from its files.
    #[default]
    Inferred,
    /// The same, for a table that declares its types. So do all below.
    Names,
    /// Columns by position, and the fields of rows by name.
    ColumnPositions,
    /// Columns and fields by position.
    Positions,
    FieldIds {
        /// By the position in the table.
        columns: BTreeMap<usize, FieldId>,
        /// Whether the table says which names stand for its ids, in files that have none.
        has_names: bool,
    },
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct FieldId {
    pub id: i32,
    pub names: Vec<String>,
    /// A row's fields, an array's element, or a map's key and value.
    pub children: Vec<FieldId>,
}

/// How one column or field is found among those beside it.
#[derive(Debug, Clone, Copy)]
pub(crate) enum Rule<'a> {
    Inferred,
    Name,
    Position {
        of_fields: bool,
    },
    /// With no id, it is in no file.
    Id(Option<&'a FieldId>),
}

impl Rule<'_> {
    pub fn find(self, among: &FieldIndex, position: usize, name: &str) -> Option<usize> {
        let named = |name: &str| among.by_name.get(&name.to_lowercase()).copied();
        match self {
            Self::Inferred | Self::Name => named(name),
            Self::Position { .. } => (position < among.count).then_some(position),
            Self::Id(field) if among.by_id.is_empty() => {
                field?.names.iter().find_map(|name| named(name))
            }
            Self::Id(field) => among.by_id.get(&field?.id).copied(),
        }
    }

    pub fn child(self, position: usize) -> Self {
        match self {
            Self::Position { of_fields: false } => Self::Name,
            Self::Id(field) => Self::Id(field.and_then(|field| field.children.get(position))),
            same => same,
        }
    }
}

/// The columns of a file, or the fields of a row in one.
#[derive(Debug)]
pub(crate) struct FieldIndex {
    count: usize,
    by_name: HashMap<String, usize>,
    by_id: HashMap<i32, usize>,
}

impl FieldIndex {
    pub fn new(fields: &Fields) -> Self {
        let numbered = || fields.iter().enumerate().rev();
        let ids = numbered().filter_map(|(position, field)| {
            Some((
                field
                    .metadata()
                    .get(PARQUET_FIELD_ID_META_KEY)?
                    .parse()
                    .ok()?,
                position,
            ))
        });
        Self {
            count: fields.len(),
            by_name: numbered()
                .map(|(position, field)| (field.name().to_lowercase(), position))
                .collect(),
            by_id: ids.collect(),
        }
    }
}

/// A column of the table, as a file is searched for it.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Wanted<'a> {
    /// Its position in the table.
    pub index: usize,
    pub column: &'a Column,
    rule: Rule<'a>,
}

impl Matching {
    pub(crate) fn wanted<'a>(&'a self, index: usize, column: &'a Column) -> Wanted<'a> {
        let rule = match self {
            Self::Inferred => Rule::Inferred,
            Self::Names => Rule::Name,
            Self::ColumnPositions => Rule::Position { of_fields: false },
            Self::Positions => Rule::Position { of_fields: true },
            Self::FieldIds { columns, .. } => Rule::Id(columns.get(&index)),
        };
        Wanted {
            index,
            column,
            rule,
        }
    }

    /// Gives the parts that decide which of a file's columns is taken for this one of the table.
    /// Indexes store their digest.
    pub(crate) fn identify(&self, index: usize, name: &str, add: &mut impl FnMut(&[u8])) {
        match self {
            Self::Inferred => ["inferred", name].iter().for_each(|it| add(it.as_bytes())),
            Self::Names => ["name", name].iter().for_each(|it| add(it.as_bytes())),
            Self::ColumnPositions | Self::Positions => {
                add(b"position");
                add(&(index as u64).to_le_bytes());
            }
            Self::FieldIds { columns, .. } => {
                add(b"id");
                if let Some(field) = columns.get(&index) {
                    add(&field.id.to_le_bytes());
                    field.names.iter().for_each(|it| add(it.as_bytes()));
                }
            }
        }
    }

    /// Fails on a file in which nothing could be found, and so all would pass for NULL.
    pub(crate) fn check(&self, entry: &FileEntry, columns: &FieldIndex) -> Result<()> {
        if matches!(
            self,
            Self::FieldIds {
                has_names: false,
                ..
            }
        ) && columns.by_id.is_empty()
        {
            let problem = "it has no field ids, and its table has no schema.name-mapping.default";
            return Err(entry.error(ErrorCode::IcebergBadData, problem));
        }
        Ok(())
    }
}

impl Wanted<'_> {
    pub fn find(&self, among: &FieldIndex) -> Option<usize> {
        self.rule.find(among, self.index, &self.column.name)
    }

    /// Fails unless the file's type for it, which is decoded in that layout, can be the table's.
    pub fn check(&self, entry: &FileEntry, stored: &SqlType, layout: &DataType) -> Result<()> {
        let Column { name, ty, .. } = self.column;
        let fits = match self.rule {
            Rule::Inferred => holds(ty, stored),
            rule => conform(&new_empty_array(layout), ty, rule).is_ok(),
        };
        if fits {
            return Ok(());
        }
        let problem = format!("column '{name}' is {stored} in this file, but {ty} in the table");
        Err(entry.error(ErrorCode::HivePartitionSchemaMismatch, problem))
    }

    /// Whether stored values of that type are read as they are.
    pub fn keeps_values(&self, stored: &SqlType) -> bool {
        let ty = &self.column.ty;
        ty == stored || (!ty.is_float() && holds(ty, stored))
    }

    /// Whether they at least keep their order, and none turns NULL, so that bounds stay bounds.
    pub fn keeps_order(&self, stored: &SqlType) -> bool {
        use SqlType::{Decimal, Timestamp, TimestampWithZone, Varchar};
        let is_cut_or_rounded = matches!(
            (stored, &self.column.ty),
            (Varchar(_), Varchar(_))
                | (Decimal { .. }, Decimal { .. })
                | (
                    Timestamp(_) | TimestampWithZone(..),
                    Timestamp(_) | TimestampWithZone(..)
                )
        );
        holds(&self.column.ty, stored)
            || (is_cut_or_rounded && !matches!(self.rule, Rule::Inferred))
    }

    pub fn conform(&self, entry: &FileEntry, array: &ArrayRef) -> Result<ArrayRef> {
        let Column { name, ty, .. } = self.column;
        conform(array, ty, self.rule)
            .map_err(|error| entry.bad_data(format_args!("column '{name}': {error}")))
    }
}
