//! Adds `information_schema` to a catalog.

use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use tributary_spi::{
    BatchStream, Catalog, Conjunction, Connector, Constraint, Domain, Error, ErrorType, Estimate,
    Handle, LiveConstraint, ReadRequest, Result, Scan, Session, Split, SplitStream, SqlType, Table,
    TableName, Value, WriteTarget,
};

use crate::rows::{self, Cell};

const SCHEMA: &str = "information_schema";
const TEXT: SqlType = SqlType::VARCHAR;
const CONCURRENT_LOOKUPS: usize = 4;

/// In each, the names of the catalog, the schema and the table come first.
static TABLES: &[(&str, &[(&str, SqlType)])] = &[
    (
        "columns",
        &[
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("column_name", TEXT),
            ("ordinal_position", SqlType::Bigint),
            ("column_default", TEXT),
            ("is_nullable", TEXT),
            ("data_type", TEXT),
        ],
    ),
    ("schemata", &[("catalog_name", TEXT), ("schema_name", TEXT)]),
    (
        "tables",
        &[
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("table_type", TEXT),
        ],
    ),
    (
        "views",
        &[
            ("table_catalog", TEXT),
            ("table_schema", TEXT),
            ("table_name", TEXT),
            ("view_definition", TEXT),
        ],
    ),
];

#[derive(Debug, Clone)]
pub(crate) struct WithInformationSchema(pub Catalog);

/// Whether a row that starts with these names could pass. Nothing else is asked of the source.
fn wanted(constraint: &Constraint, names: &[&str]) -> bool {
    let known: Conjunction = names
        .iter()
        .map(|name| Domain::of_values([Value::Text((*name).to_owned())]))
        .enumerate()
        .collect();
    constraint.may_match(&known)
}

fn refuse_changes(schema: &str) -> Result<()> {
    if schema == SCHEMA {
        Err(Error::not_supported("information_schema cannot be changed"))
    } else {
        Ok(())
    }
}

impl WithInformationSchema {
    async fn rows(&self, session: &Session, scan: &Scan) -> Result<Vec<Vec<Cell>>> {
        let (catalog, listing) = (self.0.name.as_str(), scan.table.name.table.as_str());
        if listing == "views" || !wanted(&scan.constraint, &[catalog]) {
            return Ok(Vec::new());
        }
        let mut rows = Vec::new();
        for schema in self.schemas_to_list(session, scan).await? {
            let start = |rest: &[&str]| {
                [catalog, &schema]
                    .iter()
                    .chain(rest)
                    .map(|name| Cell::from(*name))
                    .collect::<Vec<_>>()
            };
            if listing == "schemata" {
                rows.push(start(&[]));
                continue;
            }
            let mut tables = self.tables(session, &schema).await?;
            tables.retain(|table| wanted(&scan.constraint, &[catalog, &schema, table]));
            if listing == "tables" {
                rows.extend(tables.iter().map(|table| start(&[table, "BASE TABLE"])));
                continue;
            }
            let several = tables.len() > 1;
            let lookups = tables
                .into_iter()
                .map(|table| self.listed_table(session, TableName::new(&schema, table), several));
            let tables: Vec<_> = stream::iter(lookups.collect::<Vec<_>>())
                .buffered(CONCURRENT_LOOKUPS)
                .try_collect()
                .await?;
            for table in tables.into_iter().flatten() {
                rows.extend(table.columns.iter().zip(1u64..).map(|(column, position)| {
                    let nullable = if column.nullable { "YES" } else { "NO" };
                    let rest = [
                        position.into(),
                        None::<&str>.into(),
                        nullable.into(),
                        column.ty.to_string().into(),
                    ];
                    start(&[&table.name.table, &column.name])
                        .into_iter()
                        .chain(rest)
                        .collect()
                }));
            }
        }
        Ok(rows)
    }

    /// A schema that the query names is read even if the connector does not list it, as `tpch.sf2`.
    async fn schemas_to_list(&self, session: &Session, scan: &Scan) -> Result<Vec<String>> {
        let summary = scan.constraint.summary().unwrap_or_default();
        let named = summary
            .get(&1)
            .and_then(Domain::values)
            .filter(|_| scan.table.name.table != "schemata");
        let mut schemas = match named {
            Some(names) => names
                .into_iter()
                .filter_map(|name| match name {
                    Value::Text(name) if *name == name.to_lowercase() => Some(name.clone()),
                    _ => None,
                })
                .collect(),
            None => self.schemas(session).await?,
        };
        schemas.retain(|schema| wanted(&scan.constraint, &[&self.0.name, schema]));
        Ok(schemas)
    }

    /// One table that cannot be read must not hide the others from a tool that browses them.
    async fn listed_table(
        &self,
        session: &Session,
        name: TableName,
        among_others: bool,
    ) -> Result<Option<Table>> {
        match self.table(session, &name).await {
            Err(error)
                if among_others
                    && error.code != tributary_spi::ErrorCode::JdbcError
                    && error.code.error_type() != ErrorType::Internal =>
            {
                tracing::warn!(catalog = self.0.name, table = %name, %error, "a table is left out of information_schema.columns");
                Ok(None)
            }
            found => found,
        }
    }

    fn inner(&self) -> &dyn Connector {
        self.0.connector.as_ref()
    }
}

fn is_ours(table: &Table) -> bool {
    table.name.schema == SCHEMA
}

#[async_trait]
impl Connector for WithInformationSchema {
    async fn schemas(&self, session: &Session) -> Result<Vec<String>> {
        let mut schemas = self.inner().schemas(session).await?;
        schemas.push(SCHEMA.to_owned());
        schemas.sort();
        schemas.dedup();
        Ok(schemas)
    }

    async fn tables(&self, session: &Session, schema: &str) -> Result<Vec<String>> {
        if schema == SCHEMA {
            return Ok(TABLES.iter().map(|(name, _)| (*name).to_owned()).collect());
        }
        self.inner().tables(session, schema).await
    }

    async fn table(&self, session: &Session, name: &TableName) -> Result<Option<Table>> {
        if name.schema == SCHEMA {
            return Ok(TABLES
                .iter()
                .find(|(table, _)| *table == name.table)
                .map(|(_, columns)| rows::table(name, columns)));
        }
        self.inner().table(session, name).await
    }

    async fn estimate(&self, session: &Session, scan: &Scan) -> Result<Estimate> {
        if is_ours(&scan.table) {
            Ok(Estimate::default())
        } else {
            self.inner().estimate(session, scan).await
        }
    }

    fn enforces(&self, table: &Table, column: usize, domain: &Domain) -> bool {
        !is_ours(table) && self.inner().enforces(table, column, domain)
    }

    fn describe(&self, scan: &Scan) -> Option<String> {
        if is_ours(&scan.table) {
            None
        } else {
            self.inner().describe(scan)
        }
    }

    fn splits(
        &self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> SplitStream {
        if is_ours(&scan.table) {
            rows::one_split()
        } else {
            self.inner().splits(session, scan, constraint, readers)
        }
    }

    fn read(&self, request: &ReadRequest, split: Split) -> BatchStream {
        if !is_ours(&request.scan.table) {
            return self.inner().read(request, split);
        }
        let (this, session, scan) = (
            self.clone(),
            Arc::clone(&request.session),
            Arc::clone(&request.scan),
        );
        rows::read(Arc::clone(&scan), async move {
            this.rows(&session, &scan).await
        })
    }

    async fn create_schema(&self, session: &Session, schema: &str) -> Result<()> {
        refuse_changes(schema)?;
        self.inner().create_schema(session, schema).await
    }

    async fn drop_schema(&self, session: &Session, schema: &str) -> Result<()> {
        refuse_changes(schema)?;
        self.inner().drop_schema(session, schema).await
    }

    async fn drop_table(&self, session: &Session, table: &Table) -> Result<()> {
        refuse_changes(&table.name.schema)?;
        self.inner().drop_table(session, table).await
    }

    async fn begin_write(&self, session: &Session, target: WriteTarget) -> Result<Handle> {
        refuse_changes(match &target {
            WriteTarget::NewTable { name, .. } => &name.schema,
            WriteTarget::Existing(table) => &table.name.schema,
        })?;
        self.inner().begin_write(session, target).await
    }

    async fn write(
        &self,
        session: &Session,
        write: &Handle,
        rows: BatchStream,
    ) -> Result<Vec<Bytes>> {
        self.inner().write(session, write, rows).await
    }

    async fn commit_write(
        &self,
        session: &Session,
        write: &Handle,
        fragments: Vec<Bytes>,
    ) -> Result<()> {
        self.inner().commit_write(session, write, fragments).await
    }
}
