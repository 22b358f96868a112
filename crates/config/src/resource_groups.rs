//! `resource-groups.properties`, which names the file of the groups.

use std::path::{Path, PathBuf};

use crate::{Properties, Result, named_file};

pub(crate) fn file(dir: &Path) -> Result<Option<PathBuf>> {
    let path = dir.join("resource-groups.properties");
    if !path.exists() {
        return Ok(None);
    }
    let mut properties = Properties::load(&path)?;
    properties.choice("resource-groups.configuration-manager", [("file", ())])?;
    let named = properties.required("resource-groups.config-file")?;
    properties.ignore(&["jmx.base-name"]);
    properties.finish_with(&[])?;
    Ok(Some(named_file(dir, &named)))
}
