//! The tables of `pg_catalog` that show the catalog and the session, as PostgreSQL 17 lays them out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use arrow::array::{RecordBatch, new_empty_array};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::scalar::ScalarValue;
use tributary_spi::{Column, SqlType, TableName};

use super::directory::{Directory, add_object};
use crate::postgres::settings;
use crate::postgres::values::{type_length, type_modifier, wire_type};

/// The session's user, who is shown as the owner of everything.
pub const OWNER: i32 = 10;
pub const PG_CLASS: i32 = 1259;
const UTF8: i32 = 6;

type Row = Vec<(&'static str, ScalarValue)>;

macro_rules! row {
    ($($name:ident: $value:expr),* $(,)?) => {
        vec![$((stringify!($name), ScalarValue::from($value))),*]
    };
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listing {
    Attribute,
    Class,
    Database,
    Description,
    Namespace,
    Roles,
    Settings,
    Tables,
}

impl Listing {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name {
            "pg_attribute" => Self::Attribute,
            "pg_class" => Self::Class,
            "pg_database" => Self::Database,
            "pg_description" => Self::Description,
            "pg_namespace" => Self::Namespace,
            "pg_roles" => Self::Roles,
            "pg_settings" => Self::Settings,
            "pg_tables" => Self::Tables,
            _ => return None,
        })
    }

    /// The column with the id of a table, in those that cost a look-up for each table.
    pub fn table_key(self) -> Option<&'static str> {
        match self {
            Self::Attribute => Some("attrelid"),
            Self::Description => Some("objoid"),
            _ => None,
        }
    }

    pub fn schema(self) -> SchemaRef {
        let (column, name) = (Column::new("", SqlType::Unknown), TableName::new("", ""));
        let sample = match self {
            Self::Attribute => attribute(0, 0, &column),
            Self::Class => class(0, 0, &name),
            Self::Database => database(0, ""),
            Self::Description => description(0, 0, ""),
            Self::Namespace => namespace(0, ""),
            Self::Roles => role(""),
            Self::Settings => setting("", ""),
            Self::Tables => table(&name, ""),
        };
        let field = |(name, value): (&str, ScalarValue)| Field::new(name, value.data_type(), true);
        Arc::new(Schema::new(
            sample.into_iter().map(field).collect::<Vec<_>>(),
        ))
    }

    /// `tables` holds the values of [`Listing::table_key`] that are wanted.
    pub async fn batch(
        self,
        directory: &Directory,
        tables: Option<&BTreeSet<i32>>,
    ) -> Result<RecordBatch> {
        let rows = self.rows(directory, tables).await?;
        let schema = self.schema();
        let arrays = schema.fields().iter().enumerate().map(|(index, field)| {
            if rows.is_empty() {
                return Ok(new_empty_array(field.data_type()));
            }
            let cells = rows.iter().filter_map(|row| row.get(index));
            ScalarValue::iter_to_array(cells.map(|(_, value)| value.clone()))
        });
        let arrays = arrays.collect::<Result<_>>()?;
        Ok(RecordBatch::try_new(schema, arrays)?)
    }

    async fn rows(self, directory: &Directory, tables: Option<&BTreeSet<i32>>) -> Result<Vec<Row>> {
        let user = &directory.session().identity.user;
        Ok(match self {
            Self::Attribute | Self::Description => {
                let mut rows = Vec::new();
                for (oid, columns) in directory.columns(tables).await? {
                    for (number, column) in (1..=i16::MAX).zip(columns.iter()) {
                        if self == Self::Attribute {
                            rows.push(attribute(oid, number, column));
                        } else if let Some(comment) = &column.comment {
                            rows.push(description(oid, number, comment));
                        }
                    }
                }
                rows
            }
            Self::Class => {
                let tables = directory.listing().await?.iter();
                tables
                    .map(|(oid, table)| class(*oid, table.schema_oid, &table.name))
                    .collect()
            }
            Self::Database => {
                let mut catalogs = BTreeMap::new();
                for name in &directory.catalog_names {
                    add_object(&mut catalogs, name, name);
                }
                catalogs
                    .into_iter()
                    .map(|(oid, name)| database(oid, name))
                    .collect()
            }
            Self::Namespace => {
                let schemas = directory.schemas().await?.iter();
                schemas.map(|(oid, name)| namespace(*oid, name)).collect()
            }
            Self::Roles => vec![role(user)],
            Self::Settings => {
                let names = settings::names();
                names
                    .map(|name| setting(name, &directory.settings.get(name)))
                    .collect()
            }
            Self::Tables => {
                let tables = directory.listing().await?.values();
                tables.map(|listed| table(&listed.name, user)).collect()
            }
        })
    }
}

fn no_text() -> ScalarValue {
    ScalarValue::Utf8(None)
}

fn no_list() -> ScalarValue {
    ScalarValue::new_null_list(DataType::Utf8, true, 1)
}

fn attribute(table: i32, number: i16, column: &Column) -> Row {
    let ty = wire_type(&column.ty);
    let length = type_length(&ty);
    row! {
        attrelid: table, attname: column.name.as_str(), atttypid: ty.oid() as i32, attlen: length,
        attnum: number, atttypmod: type_modifier(&column.ty),
        attndims: i16::from(ty.name().starts_with('_')), attbyval: (1..=8).contains(&length),
        attstorage: if length < 0 { "x" } else { "p" }, attcompression: "",
        attnotnull: !column.nullable, atthasdef: false, atthasmissing: false, attidentity: "",
        attgenerated: "", attisdropped: false, attislocal: true, attinhcount: 0i16, attcollation: 0,
        attstattarget: None::<i16>, attacl: no_list(), attoptions: no_list(),
        attfdwoptions: no_list(),
    }
}

fn class(oid: i32, schema: i32, name: &TableName) -> Row {
    row! {
        oid: oid, relname: name.table.as_str(), relnamespace: schema, reltype: 0, reloftype: 0,
        relowner: OWNER, relam: 0, relfilenode: 0, reltablespace: 0, relpages: 0, reltuples: -1f32,
        relallvisible: 0, reltoastrelid: 0, relhasindex: false, relisshared: false,
        relpersistence: "p", relkind: "r", relchecks: 0i16, relhasrules: false,
        relhastriggers: false, relhassubclass: false, relrowsecurity: false,
        relforcerowsecurity: false, relispopulated: true, relreplident: "d", relispartition: false,
        relacl: no_list(), reloptions: no_list(), relpartbound: no_text(),
    }
}

fn database(oid: i32, name: &str) -> Row {
    row! {
        oid: oid, datname: name, datdba: OWNER, encoding: UTF8, datlocprovider: "c",
        datistemplate: false, datallowconn: true, datconnlimit: -1, dattablespace: 0,
        datcollate: "C", datctype: "C", datlocale: no_text(), daticulocale: no_text(),
        daticurules: no_text(), datacl: no_list(),
    }
}

fn description(table: i32, number: i16, comment: &str) -> Row {
    row! { objoid: table, classoid: PG_CLASS, objsubid: i32::from(number), description: comment }
}

fn namespace(oid: i32, name: &str) -> Row {
    row! { oid: oid, nspname: name, nspowner: OWNER, nspacl: no_list() }
}

fn role(name: &str) -> Row {
    row! {
        oid: OWNER, rolname: name, rolsuper: false, rolinherit: true, rolcreaterole: false,
        rolcreatedb: false, rolcanlogin: true, rolreplication: false, rolconnlimit: -1,
        rolvaliduntil: no_text(), rolbypassrls: false, rolconfig: no_list(),
    }
}

fn setting(name: &str, value: &str) -> Row {
    row! { name: name, setting: value }
}

fn table(name: &TableName, owner: &str) -> Row {
    row! {
        schemaname: name.schema.as_str(), tablename: name.table.as_str(), tableowner: owner,
        tablespace: no_text(), hasindexes: false, hasrules: false, hastriggers: false,
        rowsecurity: false,
    }
}
