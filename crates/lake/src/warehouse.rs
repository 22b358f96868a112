//! Where a catalog keeps its tables, and where SQL may not put them.

use std::path::{Path, PathBuf};

use tributary_config::{ConfigError, Properties};
use tributary_spi::{CatalogDefinition, Error, ErrorCode, Result};

use crate::Location;

/// The folders of a node's configuration that hold the passwords of catalogs.
const PRIVATE_FOLDERS: [&str; 2] = ["catalog", "var"];

#[derive(Debug, Clone)]
pub struct Warehouse {
    pub root: Location,
    base_dir: PathBuf,
}

impl Warehouse {
    /// Takes its root from `key`, or else has one beside the node's configuration.
    pub fn new(
        properties: &mut Properties,
        key: &str,
        definition: &CatalogDefinition,
    ) -> Result<Self, ConfigError> {
        let text = properties
            .text(key)
            .unwrap_or_else(|| format!("warehouse/{}", definition.name));
        let root = Location::parse(&text, &definition.base_dir)
            .map_err(|problem| properties.invalid(key, problem))?;
        let base_dir = definition.base_dir.clone();
        Ok(Self { root, base_dir })
    }

    /// A location that a statement gives. A text table on a node's configuration would show its
    /// secrets, and dropping it would delete them.
    pub fn location_from_sql(&self, text: &str) -> Result<Location> {
        let location = Location::in_metadata(text)?;
        if let Location::Local(path) = &location {
            let (path, base_dir) = (resolved(path), resolved(&self.base_dir));
            let is_private = |name: &&str| path.starts_with(base_dir.join(name));
            if base_dir.starts_with(&path) || PRIVATE_FOLDERS.iter().any(is_private) {
                let message = format!(
                    "{location} cannot be a location, since the node's configuration is there"
                );
                return Err(Error::new(ErrorCode::PermissionDenied, message));
            }
        }
        Ok(location)
    }
}

/// With no link and no `..`, as far as it exists.
fn resolved(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.to_owned());
    let real = |start: &Path| {
        Some(
            start
                .canonicalize()
                .ok()?
                .join(path.strip_prefix(start).ok()?),
        )
    };
    path.ancestors()
        .find_map(real)
        .unwrap_or_else(|| path.clone())
}
