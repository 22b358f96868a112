//! The catalogs as queries see them here, and as workers fetch them: those of this node's files,
//! and those in the state store.

mod stored;

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tributary_config::NodeConfig;
use tributary_security::Access;
use tributary_spi::{
    Catalog, CatalogDefinition, Catalogs, Connector, ConnectorFactory, Error, Result,
};
use tributary_state::Store;

pub(crate) use self::stored::StoredCatalog;
use crate::Coordinator;
use crate::information_schema::WithInformationSchema;
use crate::system::SystemConnector;

pub const SYSTEM_CATALOG: &str = "system";

pub(crate) struct CatalogRegistry {
    config: NodeConfig,
    store: Store,
    connectors: ConnectorFactory,
    from_files: Vec<Loaded>,
    access: Arc<Access>,
    system: Catalog,
    versions: Mutex<Versions>,
}

#[derive(Clone)]
pub(crate) struct Loaded {
    definition: CatalogDefinition,
    catalog: Catalog,
}

#[derive(Default)]
struct Versions {
    /// That of the store when it was last looked at.
    revision: Option<u64>,
    /// With `None` for one that cannot be loaded on this node.
    stored: Vec<(StoredCatalog, Option<Loaded>)>,
    current: Arc<Catalogs>,
    /// The current version last, after those that queries may still have pinned.
    in_use: Vec<(Weak<Catalogs>, Vec<CatalogDefinition>)>,
}

impl Loaded {
    pub fn new(
        definition: CatalogDefinition,
        connectors: &ConnectorFactory,
        access: &Arc<Access>,
    ) -> Result<Self> {
        Ok(Self {
            catalog: with_information_schema(&definition.name, connectors(&definition)?, access),
            definition,
        })
    }
}

fn with_information_schema(
    name: &str,
    connector: Arc<dyn Connector>,
    access: &Arc<Access>,
) -> Catalog {
    let name = name.to_owned();
    Catalog {
        name: name.clone(),
        connector: Arc::new(WithInformationSchema(
            Catalog { name, connector },
            Arc::clone(access),
        )),
    }
}

impl CatalogRegistry {
    pub fn new(
        config: NodeConfig,
        store: Store,
        connectors: ConnectorFactory,
        from_files: Vec<Loaded>,
        access: Arc<Access>,
        coordinator: Weak<Coordinator>,
    ) -> Self {
        Self {
            config,
            store,
            connectors,
            from_files,
            system: with_information_schema(
                SYSTEM_CATALOG,
                Arc::new(SystemConnector(coordinator)),
                &access,
            ),
            access,
            versions: Mutex::default(),
        }
    }

    /// The version for a new query to keep to, as far as this node knows the store.
    pub fn pin(&self) -> Arc<Catalogs> {
        let mut versions = self.versions.lock();
        let revision = self.store.revision();
        if versions.revision.replace(revision) != Some(revision) {
            let stored = self.store.all::<StoredCatalog>();
            let known = versions.stored.iter().map(|(record, _)| record);
            if versions.in_use.is_empty() || !known.eq(&stored) {
                self.renew(&mut versions, stored);
            }
        }
        Arc::clone(&versions.current)
    }

    /// As [`Self::pin`], once this node knows every change that any coordinator has acknowledged.
    pub async fn pin_latest(&self) -> Arc<Catalogs> {
        self.store.catch_up().await;
        self.pin()
    }

    /// The `connector.name` of a catalog that users see.
    pub fn connector_name(&self, catalog: &str) -> String {
        let versions = self.versions.lock();
        let mut definitions = versions.in_use.iter().rev().flat_map(|(_, all)| all);
        let outer = catalog.split('.').next();
        let defined = definitions.clone().find(|it| it.name == catalog);
        let defined = defined.or_else(|| definitions.find(|it| Some(it.name.as_str()) == outer));
        (defined.map_or(SYSTEM_CATALOG, |definition| &definition.connector)).to_owned()
    }

    pub fn definitions(&self, version: u64) -> Result<Vec<CatalogDefinition>> {
        let versions = self.versions.lock();
        let is_it =
            |pinned: &Weak<Catalogs>| pinned.upgrade().is_some_and(|it| it.version() == version);
        let found = versions.in_use.iter().find(|(pinned, _)| is_it(pinned));
        found.map(|(_, all)| all.clone()).ok_or_else(|| {
            Error::internal("The coordinator no longer has the catalogs that this query began with")
        })
    }

    /// A catalog that has not changed keeps its connector, with its pools, caches and tables.
    fn renew(&self, versions: &mut Versions, stored: Vec<StoredCatalog>) {
        let load = |record: StoredCatalog| {
            if let Some(kept) = versions.stored.iter().find(|(known, _)| *known == record) {
                return kept.clone();
            }
            let loaded = self.load(&record).inspect_err(|error| {
                tracing::error!(catalog = record.name, %error, "cannot load a stored catalog");
            });
            (record, loaded.ok())
        };
        versions.stored = stored.into_iter().map(load).collect();
        let stored = versions.stored.iter().flat_map(|(_, loaded)| loaded);
        let all = || {
            let visible = stored.clone().filter(|it| !self.is_fixed(&it.catalog.name));
            self.from_files.iter().chain(visible)
        };
        let catalogs = all().map(|it| it.catalog.clone());
        // Drawn at random, so that a worker never takes what it fetched before a restart for this.
        let catalogs = Catalogs::new(rand::random(), catalogs.chain([self.system.clone()]));
        let definitions = all().map(|it| it.definition.clone()).collect();
        versions.current = Arc::new(catalogs.with_rights(Arc::clone(&self.access) as _));
        versions.in_use.retain(|(it, _)| it.strong_count() > 0);
        let current = Arc::downgrade(&versions.current);
        versions.in_use.push((current, definitions));
    }

    fn is_fixed(&self, name: &str) -> bool {
        name == SYSTEM_CATALOG || self.from_files.iter().any(|it| it.catalog.name == name)
    }
}
