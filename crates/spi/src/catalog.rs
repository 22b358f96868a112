//! Named connectors, as one version of the cluster's catalogs.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;

use futures::future::join_all;
use serde::{Deserialize, Serialize};

use crate::rights::Unchecked;
use crate::{
    Action, Connector, Error, ErrorType, Identity, Result, Rights, Session, Table, TableName,
};

/// The unlisted catalog that answers `FROM 'path/to/file'`; a table's name is its path.
pub const PATH_CATALOG: &str = "$path";

/// A catalog's properties file.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CatalogDefinition {
    pub name: String,
    /// The value of `connector.name`, which is not among the `properties`.
    pub connector: String,
    /// Named in errors.
    pub file: PathBuf,
    /// Where relative paths start.
    pub base_dir: PathBuf,
    pub properties: BTreeMap<String, String>,
}

impl CatalogDefinition {
    /// A catalog with no file and no properties.
    pub fn built_in(name: &str, connector: &str) -> Self {
        Self {
            name: name.to_owned(),
            connector: connector.to_owned(),
            file: PathBuf::new(),
            base_dir: PathBuf::new(),
            properties: BTreeMap::new(),
        }
    }
}

impl fmt::Debug for CatalogDefinition {
    /// Leaves out the properties, which hold secrets.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CatalogDefinition({}: {})", self.name, self.connector)
    }
}

/// Makes the connector that a definition asks for. Only the binary knows them all.
pub type ConnectorFactory =
    Arc<dyn Fn(&CatalogDefinition) -> Result<Arc<dyn Connector>> + Send + Sync>;

#[derive(Debug, Clone)]
pub struct Catalog {
    pub name: String,
    pub connector: Arc<dyn Connector>,
}

impl Catalog {
    /// Names this catalog in a failure of its source.
    pub fn blame(&self, error: Error) -> Error {
        match error.code.error_type() {
            ErrorType::External if self.name != PATH_CATALOG => {
                error.context(format_args!("Catalog '{}'", self.name))
            }
            _ => error,
        }
    }
}

/// One version of the catalogs. A query pins one, and its workers fetch that same one.
#[derive(Debug, Clone, Default)]
pub struct Catalogs {
    version: u64,
    by_name: BTreeMap<String, Catalog>,
    rights: Option<Arc<dyn Rights>>,
}

impl Catalogs {
    pub fn new(version: u64, catalogs: impl IntoIterator<Item = Catalog>) -> Self {
        Self {
            version,
            by_name: catalogs
                .into_iter()
                .map(|catalog| (catalog.name.clone(), catalog))
                .collect(),
            rights: None,
        }
    }

    pub fn with_rights(self, rights: Arc<dyn Rights>) -> Self {
        let rights = Some(rights);
        Self { rights, ..self }
    }

    pub fn rights(&self) -> &dyn Rights {
        self.rights.as_deref().unwrap_or(&Unchecked)
    }

    pub fn version(&self) -> u64 {
        self.version
    }

    /// A name with a dot may be that of a catalog within another.
    pub fn get(&self, name: &str) -> Option<Catalog> {
        self.by_name.get(name).cloned().or_else(|| {
            let connector = name.match_indices('.').find_map(|(dot, _)| {
                let outer = self.by_name.get(&name[..dot])?;
                outer.connector.nested(&name[dot + 1..])
            })?;
            let name = name.to_owned();
            Some(Catalog { name, connector })
        })
    }

    /// `None` if the catalog or the table does not exist. It checks no rights.
    pub async fn find_table(
        &self,
        session: &Session,
        catalog: &str,
        name: &TableName,
    ) -> Result<Option<(Catalog, Table)>> {
        let Some(catalog) = self.get(catalog) else {
            return Ok(None);
        };
        let table = catalog.connector.table(session, name).await;
        let table = table.map_err(|error| catalog.blame(error))?;
        Ok(table.map(|table| (catalog, table)))
    }

    /// As [`Self::visible_names`], with the catalogs within them. Those of one that fails are left out, so
    /// that the others can be browsed.
    pub async fn all_names(&self, session: &Session) -> Vec<String> {
        let outer = self.names().filter_map(|name| self.by_name.get(name));
        let lists = outer.map(|Catalog { name, connector }| async move {
            let nested = connector.nested_names(session).await.unwrap_or_else(|error| {
                tracing::warn!(catalog = name, %error, "its catalogs are left out of a listing");
                Vec::new()
            });
            let nested = nested.iter().map(|inner| format!("{name}.{inner}"));
            nested.chain([name.clone()]).collect::<Vec<_>>()
        });
        let mut names = join_all(lists.collect::<Vec<_>>()).await.concat();
        names.retain(|name| {
            self.rights()
                .allows(&session.identity, Action::SeeCatalog(name))
        });
        names.sort();
        names.dedup();
        names
    }

    pub fn visible_names(&self, who: &Identity) -> impl Iterator<Item = &str> {
        (self.names()).filter(move |name| self.rights().allows(who, Action::SeeCatalog(name)))
    }

    /// The names that users have given, in order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name
            .keys()
            .map(String::as_str)
            .filter(|name| *name != PATH_CATALOG)
    }
}
