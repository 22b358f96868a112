//! Views as Trino stores them in a metastore: JSON, in Base64, in a comment.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::{Deserialize, Serialize};
use tributary_metastore::{Descriptor, HiveColumn, HiveTable, Parameters};
use tributary_spi::{Column, Error, ErrorCode, Result, Session, TableName, View};
use tributary_sql::{parse_sql_type, spell_type};

use crate::Hive;

const PREFIX: &str = "/* Presto View: ";
const SUFFIX: &str = " */";

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct StoredView {
    original_sql: String,
    catalog: Option<String>,
    schema: Option<String>,
    columns: Vec<StoredColumn>,
    comment: Option<String>,
    owner: Option<String>,
    #[serde(default)]
    run_as_invoker: bool,
    #[serde(default)]
    path: Vec<serde_json::Value>,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    name: String,
    #[serde(rename = "type")]
    ty: String,
    comment: Option<String>,
}

/// `None` for a table.
pub fn view_of(record: &HiveTable) -> Result<Option<View>> {
    if !record.kind.ends_with("VIEW") {
        return Ok(None);
    }
    let name = &record.name;
    let encoded = record
        .view_text
        .as_ref()
        .and_then(|text| text.strip_prefix(PREFIX)?.strip_suffix(SUFFIX));
    let encoded = encoded.ok_or_else(|| {
        Error::not_supported(format!("'{name}' is a materialized view, or a view in Hive's or Spark's SQL. Only Trino's views are supported"))
    })?;
    let invalid = |problem: &dyn std::fmt::Display| {
        Error::new(
            ErrorCode::InvalidView,
            format!("Cannot read the stored view '{name}': {problem}"),
        )
    };
    let json = STANDARD.decode(encoded).map_err(|error| invalid(&error))?;
    let stored: StoredView = serde_json::from_slice(&json).map_err(|error| invalid(&error))?;
    let column = |stored: StoredColumn| {
        let ty = parse_sql_type(&stored.ty).map_err(|error| invalid(&error.message))?;
        Ok(Column {
            comment: stored.comment,
            ..Column::new(stored.name.to_lowercase(), ty.without_zones())
        })
    };
    Ok(Some(View {
        sql: stored.original_sql,
        catalog: stored.catalog,
        schema: stored.schema,
        columns: stored
            .columns
            .into_iter()
            .map(column)
            .collect::<Result<_>>()?,
        comment: stored.comment,
        definer: stored.owner.filter(|_| !stored.run_as_invoker),
    }))
}

impl Hive {
    pub async fn store_view(
        &self,
        session: &Session,
        name: &TableName,
        view: View,
        replace: bool,
    ) -> Result<()> {
        self.config.allow("create-view")?;
        let column = |it: Column| StoredColumn {
            ty: spell_type(&it.ty),
            name: it.name,
            comment: it.comment,
        };
        let owner = Some(session.identity.user.clone());
        let stored = StoredView {
            original_sql: view.sql,
            schema: view.schema.filter(|_| view.catalog.is_some()),
            catalog: view.catalog,
            columns: view.columns.into_iter().map(column).collect(),
            comment: view.comment,
            run_as_invoker: view.definer.is_none(),
            owner: view.definer,
            path: Vec::new(),
        };
        let json = serde_json::to_vec(&stored).map_err(Error::internal)?;
        // Hive wants a column, and Trino looks for these parameters.
        let columns = vec![HiveColumn {
            name: "dummy".to_owned(),
            ty: "string".to_owned(),
            comment: None,
        }];
        let parameters = [("presto_view", "true"), ("comment", "Presto View")];
        let record = HiveTable {
            name: name.clone(),
            owner,
            kind: HiveTable::VIEW.to_owned(),
            storage: Descriptor {
                columns,
                ..Descriptor::default()
            },
            partition_keys: Vec::new(),
            parameters: Parameters::from(
                parameters.map(|(key, value)| (key.to_owned(), value.to_owned())),
            ),
            view_text: Some(format!("{PREFIX}{}{SUFFIX}", STANDARD.encode(json))),
        };
        match self.metastore.table(name).await? {
            Some(existing) if replace && existing.kind == HiveTable::VIEW => {
                self.metastore.replace_table(name, &record).await
            }
            _ => self.metastore.create_table(&record).await,
        }
    }
}
