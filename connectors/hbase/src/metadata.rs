//! Schemas, which are HBase's namespaces, and the beginning and end of mappings.

use std::collections::BTreeSet;

use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, PropertyList, Result, TableName};
use tributary_state::{Record, nested_key};

use crate::HBase;
use crate::client::TableId;
use crate::mapping::{FORMAT, MappedColumn, Mapping};
use crate::properties::{COLUMN_MAPPING, Declaration, SOURCE};

impl HBase {
    /// Those of the catalog, or of one schema.
    pub fn mappings(&self, schema: Option<&str>) -> Vec<Mapping> {
        let names = Vec::from_iter([self.catalog.as_str()].into_iter().chain(schema));
        self.store.under(&nested_key(&names))
    }

    pub fn mapping(&self, name: &TableName) -> Result<Option<Mapping>> {
        let key = nested_key(&[&self.catalog, &name.schema, &name.table]);
        match self.store.get::<Mapping>(&key)? {
            Some(Mapping { format, .. }) if format > FORMAT => Err(Error::not_supported(format!(
                "The mapping of '{name}' has format {format}, and this release reads up to {FORMAT}"
            ))),
            mapping => Ok(mapping),
        }
    }

    /// SQL has no name for a namespace with a capital letter. Its tables can be mapped in another.
    pub async fn schema_names(&self) -> Result<Vec<String>> {
        let mut names = BTreeSet::from_iter(self.client.namespaces().await?);
        names.retain(|it| it != TableId::SYSTEM_NAMESPACE && *it == it.to_lowercase());
        names.extend(self.mappings(None).into_iter().map(|it| it.name.schema));
        Ok(names.into_iter().collect())
    }

    pub async fn delete_schema(&self, schema: &str) -> Result<()> {
        let not_empty = |why: &str| {
            let message = format!("Cannot drop non-empty schema '{schema}'{why}");
            Error::new(ErrorCode::SchemaNotEmpty, message)
        };
        if !self.mappings(Some(schema)).is_empty() {
            return Err(not_empty(""));
        }
        match self.client.delete_namespace(schema).await {
            Err(fault) if fault.is("ConstraintException") => {
                Err(not_empty(&format!(": {}", fault.message)))
            }
            outcome => Ok(outcome?),
        }
    }

    /// Checks the HBase table or creates it, and says whether it is new.
    pub async fn provide_source(
        &self,
        declaration: Declaration,
        properties: &PropertyList,
    ) -> Result<(Mapping, bool)> {
        let mut mapping = declaration.mapping;
        let source = &mapping.source;
        let places = mapping.columns.iter().filter_map(MappedColumn::place);
        let mut needed = Vec::from_iter(places.map(|(family, _)| family).unique());
        self.unfinished.wait_for(source).await?;
        let Some(families) = self.client.families(source).await? else {
            if declaration.names_source && mapping.is_external {
                let problem = format!(
                    "names '{source}', which HBase does not have. To create it, add external = false"
                );
                return Err(properties.invalid(SOURCE, problem));
            }
            needed.extend(needed.is_empty().then_some(mapping.main_family.as_str()));
            let families = Vec::from_iter(needed.into_iter().map(str::to_owned));
            let split_keys = declaration.split_keys;
            self.create_source(source, families, split_keys).await?;
            return Ok((mapping, true));
        };
        if let Some(family) = needed.iter().find(|it| !families.iter().any(|f| f == *it)) {
            let problem = format!(
                "needs the family '{family}', and HBase's '{source}' has only {}",
                families.join(", ")
            );
            return Err(properties.invalid(COLUMN_MAPPING, problem));
        }
        // To name it takes a right, without which this would be a way round another table's rules.
        if !declaration.names_source && self.mappings(None).iter().any(|it| it.source == *source) {
            let problem = format!("is required, since another table already maps '{source}'");
            return Err(properties.invalid(SOURCE, problem));
        }
        if let (true, Some(family)) = (needed.is_empty(), families.into_iter().next()) {
            mapping.main_family = family;
        }
        Ok((mapping, false))
    }

    pub async fn add_mapping(&self, mapping: &Mapping) -> Result<()> {
        if self.store.insert(mapping).await? {
            return Ok(());
        }
        let message = format!("Table '{}.{}' already exists", self.catalog, mapping.name);
        Err(Error::new(ErrorCode::TableAlreadyExists, message))
    }

    pub async fn delete_table(&self, mapping: &Mapping) -> Result<()> {
        // First, so that a failure leaves the statement to be run again.
        if !mapping.is_external {
            self.client.delete_table(&mapping.source).await?;
        }
        Ok(self.store.remove::<Mapping>(&mapping.key()).await?)
    }
}
