//! The catalog behind Iceberg's REST protocol.

use async_trait::async_trait;
use iceberg::spec::{MAIN_BRANCH, TableMetadata, TableMetadataBuildResult};
use iceberg::{TableRequirement, TableUpdate};
use reqwest::{Method, StatusCode};
use serde_json::{Value as Json, json};
use tributary_config::{ConfigError, Properties};
use tributary_lake::Location;
use tributary_spi::{Error, Result, TableName};

use super::rest_client::RestClient;
use super::{Catalog, Draft, catalog_error};
use crate::invalid_metadata;
use crate::metadata::Metadata;

/// In an update, the schema, spec or order that was just added.
const LAST_ADDED: i32 = -1;

#[derive(Debug)]
pub struct RestCatalog(RestClient);

impl RestCatalog {
    pub fn new(properties: &mut Properties) -> Result<Self, ConfigError> {
        RestClient::new(properties).map(Self)
    }

    async fn list(&self, path: &[&str], member: &str) -> Result<Vec<Json>> {
        let (mut all, mut token) = (Vec::new(), None::<String>);
        loop {
            let query = Vec::from_iter(token.as_deref().map(|it| ("pageToken", it)));
            let reply = self.0.call(Method::GET, path, &query, None).await?;
            if reply.status == StatusCode::NOT_FOUND && member == "identifiers" {
                return Ok(all);
            }
            let page = reply.accepted()?;
            all.extend(page[member].as_array().into_iter().flatten().cloned());
            match page["next-page-token"]
                .as_str()
                .filter(|next| !next.is_empty() && Some(*next) != token.as_deref())
            {
                Some(next) => token = Some(next.to_owned()),
                None => return Ok(all),
            }
        }
    }

    /// `None` if the server finds a conflict.
    async fn post(&self, path: &[&str], body: Json) -> Result<Option<Json>> {
        let reply = self.0.call(Method::POST, path, &[], Some(body)).await?;
        (reply.status != StatusCode::CONFLICT)
            .then(|| reply.accepted())
            .transpose()
    }
}

/// A URL cannot hold these as a part of its path.
fn is_addressable(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
}

fn path(name: &TableName) -> [&str; 4] {
    ["namespaces", &name.schema, "tables", &name.table]
}

#[async_trait]
impl Catalog for RestCatalog {
    async fn schemas(&self) -> Result<Vec<String>> {
        let namespaces = self.list(&["namespaces"], "namespaces").await?;
        Ok(namespaces
            .iter()
            .filter_map(|levels| Some(levels[0].as_str()?.to_owned()))
            .collect())
    }

    async fn create_schema(&self, name: &str, location: Option<&Location>, _: &str) -> Result<()> {
        if !is_addressable(name) {
            return Err(Error::not_supported(format!(
                "'{name}' cannot be the name of a schema"
            )));
        }
        let properties = location.map_or(json!({}), |it| json!({"location": it.uri()}));
        let created = self
            .post(
                &["namespaces"],
                json!({"namespace": [name], "properties": properties}),
            )
            .await?;
        created.map(drop).ok_or_else(|| Error::schema_exists(name))
    }

    async fn drop_schema(&self, name: &str) -> Result<()> {
        self.0
            .call(Method::DELETE, &["namespaces", name], &[], None)
            .await?
            .accepted()
            .map(drop)
    }

    async fn tables(&self, schema: &str) -> Result<Vec<String>> {
        if !is_addressable(schema) {
            return Ok(Vec::new());
        }
        let tables = self
            .list(&["namespaces", schema, "tables"], "identifiers")
            .await?;
        Ok(tables
            .iter()
            .filter_map(|it| Some(it["name"].as_str()?.to_owned()))
            .collect())
    }

    async fn load(&self, name: &TableName) -> Result<Option<Metadata>> {
        if !is_addressable(&name.schema) || !is_addressable(&name.table) {
            return Ok(None);
        }
        let reply = self.0.call(Method::GET, &path(name), &[], None).await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let table = reply.accepted()?;
        let file = table["metadata-location"]
            .as_str()
            .ok_or_else(|| catalog_error(format_args!("gave no metadata location for '{name}'")))?;
        Metadata::parse(file, table["metadata"].to_string().as_bytes()).map(Some)
    }

    async fn stage(&self, name: &TableName, mut draft: Draft) -> Result<Metadata> {
        draft.properties.insert(
            "format-version".to_owned(),
            (draft.version as u8).to_string(),
        );
        let mut request = json!({
            "name": name.table,
            "schema": draft.schema,
            "partition-spec": draft.spec.with_spec_id(0),
            "write-order": draft.order,
            "stage-create": true,
            "properties": draft.properties,
        });
        if let Some(location) = draft.location {
            request["location"] = location.into();
        }
        let staged = self
            .post(&["namespaces", &name.schema, "tables"], request)
            .await?;
        let metadata = staged.ok_or_else(|| Error::table_exists(name))?["metadata"].take();
        serde_json::from_value(metadata)
            .map(Metadata::unborn)
            .map_err(invalid_metadata)
    }

    async fn commit(
        &self,
        name: &TableName,
        base: &Metadata,
        next: TableMetadataBuildResult,
        _: &str,
    ) -> Result<bool> {
        let (requirements, mut updates) = match base.file {
            Some(_) => (is_unchanged(base), Vec::new()),
            None => (vec![TableRequirement::NotExist], creation(base)),
        };
        updates.extend(
            next.changes
                .into_iter()
                .filter_map(|it| without_repeats(it, base, &next.metadata)),
        );
        let request = json!({"identifier": identifier(name), "requirements": requirements, "updates": updates});
        Ok(self.post(&path(name), request).await?.is_some())
    }

    async fn rename(&self, from: &TableName, to: &TableName) -> Result<()> {
        let renamed = self
            .post(
                &["tables", "rename"],
                json!({"source": identifier(from), "destination": identifier(to)}),
            )
            .await?;
        renamed.map(drop).ok_or_else(|| Error::table_exists(to))
    }

    async fn drop_table(&self, name: &TableName, with_files: bool) -> Result<bool> {
        let query = Vec::from_iter(with_files.then_some(("purgeRequested", "true")));
        match self
            .0
            .call(Method::DELETE, &path(name), &query, None)
            .await?
        {
            reply if reply.status == StatusCode::NOT_FOUND => Err(Error::no_table(name)),
            reply => reply.accepted().map(|_| false),
        }
    }
}

fn identifier(name: &TableName) -> Json {
    json!({"namespace": [name.schema], "name": name.table})
}

fn is_unchanged(base: &Metadata) -> Vec<TableRequirement> {
    vec![
        TableRequirement::UuidMatch { uuid: base.uuid() },
        TableRequirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.to_owned(),
            snapshot_id: base.current_snapshot_id(),
        },
        TableRequirement::CurrentSchemaIdMatch {
            current_schema_id: base.current_schema_id(),
        },
        TableRequirement::LastAssignedFieldIdMatch {
            last_assigned_field_id: base.last_column_id(),
        },
        TableRequirement::DefaultSpecIdMatch {
            default_spec_id: base.default_partition_spec_id(),
        },
        TableRequirement::DefaultSortOrderIdMatch {
            default_sort_order_id: base.default_sort_order_id(),
        },
    ]
}

/// A server adds nothing that the table has had before, and then has no last added one to set.
fn without_repeats(
    update: TableUpdate,
    base: &Metadata,
    next: &TableMetadata,
) -> Option<TableUpdate> {
    let (schema_id, spec_id, sort_order_id) = (
        next.current_schema_id(),
        next.default_partition_spec_id(),
        next.default_sort_order_id(),
    );
    let (old_schema, old_spec, old_order) = (
        base.schema_by_id(schema_id).is_some(),
        base.partition_spec_by_id(spec_id).is_some(),
        base.sort_order_by_id(sort_order_id).is_some(),
    );
    Some(match update {
        TableUpdate::AddSchema { .. } if old_schema => return None,
        TableUpdate::AddSpec { .. }
            if next.partition_specs_iter().len() == base.partition_specs_iter().len() =>
        {
            return None;
        }
        TableUpdate::AddSortOrder { .. } if old_order => return None,
        TableUpdate::SetCurrentSchema { .. } if old_schema => {
            TableUpdate::SetCurrentSchema { schema_id }
        }
        TableUpdate::SetDefaultSpec { .. } if old_spec => TableUpdate::SetDefaultSpec { spec_id },
        TableUpdate::SetDefaultSortOrder { .. } if old_order => {
            TableUpdate::SetDefaultSortOrder { sort_order_id }
        }
        other => other,
    })
}

/// What makes a staged table out of nothing.
fn creation(staged: &Metadata) -> Vec<TableUpdate> {
    vec![
        TableUpdate::AssignUuid {
            uuid: staged.uuid(),
        },
        TableUpdate::UpgradeFormatVersion {
            format_version: staged.format_version(),
        },
        TableUpdate::AddSchema {
            schema: staged.current_schema().as_ref().clone(),
        },
        TableUpdate::SetCurrentSchema {
            schema_id: LAST_ADDED,
        },
        TableUpdate::AddSpec {
            spec: staged
                .default_partition_spec()
                .as_ref()
                .clone()
                .into_unbound(),
        },
        TableUpdate::SetDefaultSpec {
            spec_id: LAST_ADDED,
        },
        TableUpdate::AddSortOrder {
            sort_order: staged.default_sort_order().as_ref().clone(),
        },
        TableUpdate::SetDefaultSortOrder {
            sort_order_id: LAST_ADDED.into(),
        },
        TableUpdate::SetLocation {
            location: staged.location().to_owned(),
        },
        TableUpdate::SetProperties {
            updates: staged.properties().clone(),
        },
    ]
}
