//! The `vdm` connector: a virtual data mart, which holds schemas and views and no data.
//!
//! Start at [`connector`]. All is in the state store, so every coordinator has it. The analyzer
//! puts a view's query in its place, so nothing here is ever scanned.

mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use async_trait::async_trait;
use futures::{StreamExt, stream};
use tributary_config::Properties;
use tributary_spi::{
    BatchStream, CatalogDefinition, Connector, Error, ErrorCode, Estimate, Handle, LiveConstraint,
    Placement, PropertyList, ReadRequest, Result, Scan, Session, Split, SplitStream, Table,
    TableChange, TableName, View, refuse,
};
use tributary_state::{Store, nested_key};

use crate::records::{StoredSchema, StoredView};

pub fn connector(definition: &CatalogDefinition, store: Store) -> Result<Arc<dyn Connector>> {
    let mut properties = Properties::new(&definition.file, definition.properties.clone());
    properties.ignore(&[
        "vdm.metadata-cache-enabled",
        "vdm.metadata-cache-maximum-size",
        "vdm.metadata-cache-ttl",
    ]);
    properties.finish_with(&[]).map_err(Error::configuration)?;
    let catalog = definition.name.clone();
    Ok(Arc::new(Mart { catalog, store }))
}

#[derive(Debug)]
struct Mart {
    catalog: String,
    store: Store,
}

impl Mart {
    fn views_in(&self, schema: &str) -> Vec<StoredView> {
        self.store.under(&nested_key(&[&self.catalog, schema]))
    }

    fn key_of(&self, name: &TableName) -> String {
        nested_key(&[&self.catalog, &name.schema, &name.table])
    }

    /// The error of a change that another has come before.
    fn require(&self, done: bool, code: ErrorCode, subject: &str, state: &str) -> Result<()> {
        let message = || format!("'{}.{subject}' {state}", self.catalog);
        done.then_some(())
            .ok_or_else(|| Error::new(code, message()))
    }
}

fn no_data() -> Error {
    Error::internal("A view was scanned")
}

#[async_trait]
impl Connector for Mart {
    /// A view that was made while its schema was dropped keeps the schema alive.
    async fn schemas(&self, _: &Session) -> Result<Vec<String>> {
        let own = nested_key(&[&self.catalog]);
        let created = self.store.under::<StoredSchema>(&own).into_iter();
        let in_use = self.store.under::<StoredView>(&own).into_iter();
        let names = created
            .map(|it| it.schema)
            .chain(in_use.map(|it| it.schema));
        Ok(names.collect::<BTreeSet<_>>().into_iter().collect())
    }

    async fn tables(&self, _: &Session, schema: &str) -> Result<Vec<String>> {
        Ok(self
            .views_in(schema)
            .into_iter()
            .map(|it| it.name)
            .collect())
    }

    async fn table(&self, _: &Session, name: &TableName) -> Result<Option<Table>> {
        let Some(StoredView { view, .. }) = self.store.get(&self.key_of(name))? else {
            return Ok(None);
        };
        Ok(Some(Table {
            name: name.clone(),
            handle: Handle::new(&view)?,
            columns: view.columns,
            version: None,
            placement: Placement::Coordinator,
        }))
    }

    fn view_of(&self, table: &Table) -> Result<Option<View>> {
        table.handle.decode().map(Some)
    }

    async fn views(&self, _: &Session, schema: &str) -> Result<BTreeMap<String, View>> {
        let views = self.views_in(schema).into_iter();
        Ok(views.map(|it| (it.name, it.view)).collect())
    }

    async fn estimate(&self, _: &Session, _: &Scan) -> Result<Estimate> {
        Err(no_data())
    }

    fn splits(&self, _: Arc<Session>, _: Arc<Scan>, _: LiveConstraint, _: usize) -> SplitStream {
        stream::iter([Err(no_data())]).boxed()
    }

    fn read(&self, _: &ReadRequest, _: Split) -> BatchStream {
        stream::iter([Err(no_data())]).boxed()
    }

    async fn create_schema(
        &self,
        _: &Session,
        schema: &str,
        properties: PropertyList,
    ) -> Result<()> {
        properties.finish()?;
        let record = StoredSchema {
            catalog: self.catalog.clone(),
            schema: schema.to_owned(),
        };
        let created = self.store.insert(&record).await?;
        self.require(
            created,
            ErrorCode::SchemaAlreadyExists,
            schema,
            "already exists",
        )
    }

    async fn drop_schema(&self, _: &Session, schema: &str) -> Result<()> {
        let is_empty = self.views_in(schema).is_empty();
        self.require(
            is_empty,
            ErrorCode::SchemaNotEmpty,
            schema,
            "still has views",
        )?;
        let key = nested_key(&[&self.catalog, schema]);
        let dropped = self.store.delete::<StoredSchema>(&key).await?;
        self.require(dropped, ErrorCode::SchemaNotFound, schema, "does not exist")
    }

    async fn create_view(
        &self,
        _: &Session,
        name: &TableName,
        view: View,
        replace: bool,
    ) -> Result<()> {
        let record = StoredView {
            catalog: self.catalog.clone(),
            schema: name.schema.clone(),
            name: name.table.clone(),
            view,
        };
        if replace {
            return Ok(self.store.put(&record).await?);
        }
        let (created, name) = (self.store.insert(&record).await?, name.to_string());
        self.require(
            created,
            ErrorCode::TableAlreadyExists,
            &name,
            "already exists",
        )
    }

    async fn alter_table(&self, _: &Session, table: &Table, change: TableChange) -> Result<()> {
        let name = table.name.to_string();
        let mut updated = false;
        if let Some(mut record) = self.store.get::<StoredView>(&self.key_of(&table.name))? {
            match change {
                TableChange::SetComment(comment) => record.view.comment = comment,
                TableChange::SetColumnComment { column, comment } => {
                    let named = record
                        .view
                        .columns
                        .iter_mut()
                        .filter(|it| it.name == column);
                    named.for_each(|column| column.comment.clone_from(&comment));
                }
                _ => return Err(refuse("altering views")),
            }
            updated = self.store.update(&record).await?;
        }
        self.require(updated, ErrorCode::TableNotFound, &name, "does not exist")
    }

    async fn drop_table(&self, _: &Session, table: &Table) -> Result<()> {
        let key = self.key_of(&table.name);
        let (dropped, name) = (
            self.store.delete::<StoredView>(&key).await?,
            table.name.to_string(),
        );
        self.require(dropped, ErrorCode::TableNotFound, &name, "does not exist")
    }
}
