//! The keys of the SQL pre-check. Its rules are in a JSON file.

use std::path::Path;

use crate::watched::named_file;
use crate::{Properties, Result, TimeSpan, WatchedFile};

#[derive(Clone)]
pub struct CheckConfig {
    /// Whether each statement is checked before it runs.
    pub is_gate_on: bool,
    pub policy: Option<WatchedFile>,
    /// Whether a check that misses a table's statistics starts an `ANALYZE`.
    pub analyzes: bool,
}

impl CheckConfig {
    pub(crate) fn take(config: &mut Properties, dir: &Path) -> Result<Self> {
        let named = config.text("check.config-file");
        let mut policy = named.map(|path| WatchedFile::new(named_file(dir, &path)));
        if let (Some(TimeSpan(period)), Some(policy)) =
            (config.parsed("check.refresh-period")?, &mut policy)
        {
            policy.period = period;
        }
        Ok(Self {
            is_gate_on: config.flag("check.enabled")?.unwrap_or(true),
            policy,
            analyzes: config.flag("check.auto-analyze")?.unwrap_or(true),
        })
    }
}
