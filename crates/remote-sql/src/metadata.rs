//! The source's schemas, tables and columns, under the engine's lower-case names.

use std::collections::HashMap;
use std::sync::Arc;

use itertools::Itertools;
use tributary_spi::{Column, Error, Handle, Placement, PropertyList, Result, Table, TableName};

use crate::pool::Pool;
use crate::write::STAGING_PREFIX;
use crate::{Database, Mapping, Record, Select, Term, TypeRules, qualified, quote};

pub struct Metadata<D> {
    pub dialect: D,
    pub rules: TypeRules,
    pub pool: Arc<Pool>,
}

impl<D: Database> Metadata<D> {
    pub async fn schemas(&self) -> Result<Vec<String>> {
        Ok(lower_case(self.remote_schemas().await?))
    }

    pub async fn tables(&self, schema: &str) -> Result<Vec<String>> {
        let Some(schema) = self.remote_schema(schema).await? else {
            return Ok(Vec::new());
        };
        let mut tables = self.names(&D::tables_query(&schema)).await?;
        tables.retain(|table| !table.starts_with(STAGING_PREFIX));
        Ok(lower_case(tables))
    }

    /// The source's spelling of it.
    pub async fn remote_schema(&self, schema: &str) -> Result<Option<String>> {
        resolve(schema, self.remote_schemas().await?)
    }

    /// The rows of a query in the source's own SQL.
    pub async fn query(&self, name: &TableName, sql: &str) -> Result<Table> {
        let mut lease = self.pool.lease().await?;
        let columns = lease.connection()?.describe(sql).await?;
        lease.release();
        if columns.is_empty() {
            return Err(Error::not_supported(
                "Only a statement that gives rows can be passed through",
            ));
        }
        let names = columns.iter().filter_map(|column| column.get("name"));
        if let Some(name) = names.duplicates().next() {
            return Err(Error::not_supported(format!(
                "The query has several columns named '{name}'; give each a name of its own"
            )));
        }
        // On a line of its own, since the query may end in a comment.
        self.assemble(name, format!("({sql}\n) AS q"), None, &columns)
    }

    pub async fn table(&self, name: &TableName) -> Result<Option<Table>> {
        // Most names are spelt at the source as they are here, which saves listing all of them.
        if is_plain(&name.schema) && is_plain(&name.table) && !D::is_system_schema(&name.schema) {
            let columns = self.pool.records(&D::columns_query(name)).await?;
            if !columns.is_empty() {
                return self
                    .assemble(name, qualified::<D>(name), Some(name.clone()), &columns)
                    .map(Some);
            }
        }
        let Some(schema) = self.remote_schema(&name.schema).await? else {
            return Ok(None);
        };
        let tables = self.names(&D::tables_query(&schema)).await?;
        let Some(table) = resolve(&name.table, tables)? else {
            return Ok(None);
        };
        let remote = TableName { schema, table };
        let columns = self.pool.records(&D::columns_query(&remote)).await?;
        self.assemble(name, qualified::<D>(&remote), Some(remote), &columns)
            .map(Some)
    }

    async fn remote_schemas(&self) -> Result<Vec<String>> {
        let mut schemas = self.names(D::SCHEMAS_QUERY).await?;
        schemas.retain(|schema| !D::is_system_schema(schema));
        Ok(schemas)
    }

    pub async fn names(&self, query: &str) -> Result<Vec<String>> {
        let records = self.pool.records(query).await?;
        records
            .iter()
            .map(|record| record.required("name"))
            .collect()
    }

    fn assemble(
        &self,
        name: &TableName,
        from: String,
        remote: Option<TableName>,
        records: &[Record],
    ) -> Result<Table> {
        let (mut columns, mut terms, mut writable) = (Vec::new(), Vec::new(), Vec::new());
        let names: Vec<String> = records
            .iter()
            .map(|record| record.required("name"))
            .try_collect()?;
        let mut spellings = HashMap::new();
        for (record, spelling) in records.iter().zip(&names) {
            let Some((mapping, is_converted)) = self.mapping(record, &quote::<D>(spelling))? else {
                continue;
            };
            let mut column = Column::new(spelling.to_lowercase(), mapping.ty.clone());
            if let Some(other) = spellings.insert(column.name.clone(), spelling.clone()) {
                return Err(
                    ambiguous(&[other, spelling.clone()]).context(format_args!("Table '{name}'"))
                );
            }
            column.nullable = record.get("nullable") != Some("NO");
            column.comment = record
                .get("comment")
                .filter(|text| !text.is_empty())
                .map(str::to_owned);
            let mut term = Term::new(mapping.expression, mapping.ty, mapping.kind);
            term.collation = record.get("collation").map(str::to_owned);
            term.nullable = column.nullable || record.get("unchecked").is_some();
            term.is_indexed = record.get("is_indexed").is_some();
            columns.push(column);
            terms.push(term);
            writable.push((!is_converted && D::keeps_values(record)).then(|| spelling.clone()));
        }
        let abilities = records.first().map(D::abilities).unwrap_or_default();
        let mut select = Select::<D>::new(from, &names, terms, abilities);
        select.writable = writable;
        if let Some(remote) = remote {
            select = select.of_table(
                remote,
                records
                    .iter()
                    .all(|record| record.get("is_stored").is_some()),
            );
        }
        Ok(Table {
            name: name.clone(),
            columns,
            handle: Handle::new(&select)?,
            version: None,
            placement: Placement::AnyWorker,
        })
    }

    /// With whether it is read as text in place of its own type.
    fn mapping(&self, column: &Record, quoted: &str) -> Result<Option<(Mapping<D::Kind>, bool)>> {
        let as_varchar = || (D::map_to_varchar(column, quoted), true);
        let type_name = column.required::<String>("type_name")?.to_lowercase();
        if self.rules.forced_to_varchar.contains(&type_name) {
            return Ok(Some(as_varchar()));
        }
        let mapping = self.dialect.map_type(column, quoted, &self.rules)?;
        let mapping = mapping.map(|mapping| (mapping, false));
        Ok(mapping.or_else(|| self.rules.unsupported_as_varchar.then(as_varchar)))
    }
}

/// The table function `system.query`, which has the source run a query in its own SQL.
pub mod passed_query {
    use super::{PropertyList, Result, TableName};

    pub fn parameters(name: &TableName) -> Option<&'static [&'static str]> {
        (*name == TableName::new("system", "query")).then_some(&["query"])
    }

    pub fn text(mut arguments: PropertyList) -> Result<String> {
        let sql = arguments.required_text("query")?;
        arguments.finish()?;
        Ok(sql
            .trim_end_matches(|it: char| it == ';' || it.is_whitespace())
            .to_owned())
    }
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
