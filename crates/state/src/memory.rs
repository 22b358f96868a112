//! The records as reads see them.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::RwLock;

use crate::command::{Command, Records};

#[derive(Default)]
pub(crate) struct Memory {
    records: RwLock<Records>,
    revision: AtomicU64,
}

impl Memory {
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub fn get(&self, kind: &str, key: &str) -> Option<Arc<str>> {
        let name = (kind.to_owned(), key.to_owned());
        self.records.read().get(&name).cloned()
    }

    pub fn of_kind(&self, kind: &str, prefix: &str) -> Vec<Arc<str>> {
        self.records
            .read()
            .range((kind.to_owned(), prefix.to_owned())..)
            .take_while(|((found, key), _)| found == kind && key.starts_with(prefix))
            .map(|(_, json)| Arc::clone(json))
            .collect()
    }

    pub fn copy(&self) -> Records {
        self.records.read().clone()
    }

    pub fn replace(&self, replacement: Records) {
        let mut records = self.records.write();
        *records = replacement;
        self.revision.fetch_add(1, Ordering::Release);
    }

    /// Applies none of them if a record is not as one expects.
    pub fn apply(&self, commands: Vec<Command>) -> bool {
        let mut records = self.records.write();
        let as_expected = commands.iter().all(|command| {
            let held = records.get(&(command.kind.clone(), command.key.clone()));
            command.expect.is_met_by(held.map(|json| &**json))
        });
        if as_expected {
            for command in commands {
                let name = (command.kind, command.key);
                match command.json {
                    Some(json) => records.insert(name, json),
                    None => records.remove(&name),
                };
            }
            self.revision.fetch_add(1, Ordering::Release);
        }
        as_expected
    }
}
