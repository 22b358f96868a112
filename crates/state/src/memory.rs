//! The records as reads see them.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use parking_lot::{Mutex, RwLock};

use crate::command::{Command, Records};

#[derive(Default)]
pub(crate) struct Memory {
    records: RwLock<Records>,
    /// Counts each change of a record, and each replacement of all.
    revision: AtomicU64,
    /// The part of that count which is each kind's.
    changes: Mutex<HashMap<String, u64>>,
}

impl Memory {
    pub fn revision(&self) -> u64 {
        self.revision.load(Ordering::Acquire)
    }

    pub fn revision_without(&self, kinds: &[&str]) -> u64 {
        let changes = self.changes.lock();
        let left_out = kinds.iter().filter_map(|kind| changes.get(*kind));
        self.revision() - left_out.sum::<u64>()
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
            let mut changes = self.changes.lock();
            for command in commands {
                *changes.entry(command.kind.clone()).or_default() += 1;
                self.revision.fetch_add(1, Ordering::Release);
                let name = (command.kind, command.key);
                match command.json {
                    Some(json) => records.insert(name, json),
                    None => records.remove(&name),
                };
            }
        }
        as_expected
    }
}
