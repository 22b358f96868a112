//! Times the scalar functions of one query.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use datafusion::config::{ConfigEntry, ConfigExtension, ExtensionOptions};
use datafusion::error::Result;
use parking_lot::Mutex;

/// It is put among DataFusion's options, which are all that a function is told of its query.
#[derive(Debug, Clone, Default)]
pub struct FunctionClock(Arc<Mutex<BTreeMap<&'static str, u64>>>);

impl FunctionClock {
    pub(crate) fn add(&self, function: &'static str, time: Duration) {
        *self.0.lock().entry(function).or_default() += time.as_nanos() as u64;
    }

    pub fn nanos(&self) -> BTreeMap<String, u64> {
        self.0
            .lock()
            .iter()
            .map(|(name, nanos)| ((*name).to_owned(), *nanos))
            .collect()
    }
}

impl ConfigExtension for FunctionClock {
    const PREFIX: &'static str = "function_clock";
}

impl ExtensionOptions for FunctionClock {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn as_any_mut(&mut self) -> &mut dyn Any {
        self
    }

    fn cloned(&self) -> Box<dyn ExtensionOptions> {
        Box::new(self.clone())
    }

    fn set(&mut self, _: &str, _: &str) -> Result<()> {
        Ok(())
    }

    fn entries(&self) -> Vec<ConfigEntry> {
        Vec::new()
    }
}
