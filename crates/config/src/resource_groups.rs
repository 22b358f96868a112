//! `resource-groups.properties`, which names the file of the groups.

use std::path::{Path, PathBuf};

use crate::{Properties, Result};

pub(crate) fn file(dir: &Path) -> Result<Option<PathBuf>> {
    let path = dir.join("resource-groups.properties");
    if !path.exists() {
        return Ok(None);
    }
    let mut properties = Properties::load(&path)?;
    properties.choice("resource-groups.configuration-manager", [("file", ())])?;
    let named = properties.required("resource-groups.config-file")?;
    properties.finish()?;
    // Trino's paths start above this folder, as in `etc/resource-groups.json`.
    let as_in_trino = Path::new(&named).strip_prefix("etc").ok();
    let mut candidates = [Path::new(&named)].into_iter().chain(as_in_trino);
    let found = candidates.find(|file| dir.join(file).exists());
    Ok(Some(dir.join(found.unwrap_or(Path::new(&named)))))
}
