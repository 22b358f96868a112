//! The source's schemas, tables and columns, under the engine's lower-case names.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{Column, Error, Handle, Placement, Result, Table, TableName};

use crate::pool::Pool;
use crate::{Dialect, Mapping, Record, TypeRules};

/// A table's handle: all that is needed to write SQL about it.
#[derive(Debug, Serialize, Deserialize)]
pub struct RemoteTable<Kind> {
    /// As the source spells it.
    pub name: TableName,
    /// The source's name for it, qualified and quoted.
    pub relation: String,
    /// In the order of the table's columns.
    pub columns: Vec<Mapping<Kind>>,
}

pub struct Metadata<D> {
    pub dialect: D,
    pub rules: TypeRules,
    pub pool: Arc<Pool>,
}

impl<D: Dialect> Metadata<D> {
    pub async fn schemas(&self) -> Result<Vec<String>> {
        Ok(lower_case(self.remote_schemas().await?))
    }

    pub async fn tables(&self, schema: &str) -> Result<Vec<String>> {
        match resolve(schema, self.remote_schemas().await?)? {
            Some(schema) => Ok(lower_case(self.names(&D::tables_query(&schema)).await?)),
            None => Ok(Vec::new()),
        }
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        // Most names are spelt at the source as they are here, which saves listing all of them.
        if is_plain(&name.schema) && is_plain(&name.table) && !D::is_system_schema(&name.schema) {
            let columns = self.pool.records(&D::columns_query(name)).await?;
            if !columns.is_empty() {
                return self.assemble(name, name, &columns).map(Some);
            }
        }
        let Some(schema) = resolve(&name.schema, self.remote_schemas().await?)? else {
            return Ok(None);
        };
        let tables = self.names(&D::tables_query(&schema)).await?;
        let Some(table) = resolve(&name.table, tables)? else {
            return Ok(None);
        };
        let remote = TableName { schema, table };
        let columns = self.pool.records(&D::columns_query(&remote)).await?;
        self.assemble(name, &remote, &columns).map(Some)
    }

    async fn remote_schemas(&self) -> Result<Vec<String>> {
        let mut schemas = self.names(D::SCHEMAS_QUERY).await?;
        schemas.retain(|schema| !D::is_system_schema(schema));
        Ok(schemas)
    }

    async fn names(&self, query: &str) -> Result<Vec<String>> {
        let records = self.pool.records(query).await?;
        records
            .iter()
            .map(|record| record.required("name"))
            .collect()
    }

    fn assemble(&self, name: &TableName, remote: &TableName, records: &[Record]) -> Result<Table> {
        let mut columns = Vec::new();
        let mut mappings = Vec::new();
        let mut spellings = HashMap::new();
        for record in records {
            let spelling: String = record.required("name")?;
            let Some(mapping) = self.mapping(record, &quote::<D>(&spelling))? else {
                continue;
            };
            let mut column = Column::new(spelling.to_lowercase(), mapping.ty.clone());
            if let Some(other) = spellings.insert(column.name.clone(), spelling.clone()) {
                return Err(ambiguous(&[other, spelling]).context(format_args!("Table '{name}'")));
            }
            column.nullable = record.get("nullable") != Some("NO");
            column.comment = record
                .get("comment")
                .filter(|text| !text.is_empty())
                .map(str::to_owned);
            columns.push(column);
            mappings.push(mapping);
        }
        let relation = format!(
            "{}.{}",
            quote::<D>(&remote.schema),
            quote::<D>(&remote.table)
        );
        Ok(Table {
            name: name.clone(),
            columns,
            handle: Handle::new(&RemoteTable {
                name: remote.clone(),
                relation,
                columns: mappings,
            })?,
            version: None,
            placement: Placement::AnyWorker,
        })
    }

    fn mapping(&self, column: &Record, quoted: &str) -> Result<Option<Mapping<D::Kind>>> {
        let as_varchar = || D::map_to_varchar(column, quoted);
        if self
            .rules
            .forced_to_varchar
            .contains(&column.required::<String>("type_name")?.to_lowercase())
        {
            return Ok(Some(as_varchar()));
        }
        let mapping = self.dialect.map_type(column, quoted, &self.rules)?;
        Ok(mapping.or_else(|| self.rules.unsupported_as_varchar.then(as_varchar)))
    }
}

fn quote<D: Dialect>(name: &str) -> String {
    format!(
        "{0}{1}{0}",
        D::QUOTE,
        name.replace(D::QUOTE, &D::QUOTE.repeat(2))
    )
}

/// Whether every source can look the name up as it is, without refusing, padding or cutting it.
fn is_plain(name: &str) -> bool {
    name.len() < 64
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn lower_case(names: Vec<String>) -> Vec<String> {
    names
        .iter()
        .map(|name| name.to_lowercase())
        .sorted()
        .dedup()
        .collect()
}

/// The source's spelling of a name. One that is in lower case wins over any other.
fn resolve(name: &str, mut spellings: Vec<String>) -> Result<Option<String>> {
    spellings.retain(|spelling| spelling.to_lowercase() == name);
    match spellings.len() {
        0 | 1 => Ok(spellings.pop()),
        _ if spellings.iter().any(|spelling| spelling == name) => Ok(Some(name.to_owned())),
        _ => Err(ambiguous(&spellings)),
    }
}

fn ambiguous(spellings: &[String]) -> Error {
    let names = spellings.iter().sorted().join("' and '");
    Error::not_supported(format!("The names '{names}' differ only in case"))
}
