//! How a server writes its log.

use std::path::Path;

use crate::{Properties, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum LogFormat {
    #[default]
    Text,
    /// One object a line.
    Json,
}

impl LogFormat {
    /// Read before the other keys, since reading those may log. Their reader reports any fault.
    pub fn of(dir: &Path) -> Self {
        Properties::load(&dir.join("config.properties"))
            .and_then(|mut config| Self::take(&mut config))
            .unwrap_or_default()
    }

    pub(crate) fn take(config: &mut Properties) -> Result<Self> {
        let mut read = |key| config.choice(key, [("text", Self::Text), ("json", Self::Json)]);
        let format = read("log.console-format")?.or(read("log.format")?);
        Ok(format.unwrap_or_default())
    }
}
