//! A scan's constraint while its query runs.

use std::collections::BTreeMap;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use crate::{Conjunction, Constraint, Counter, FilePruner};

/// It only ever narrows, as dynamic filters arrive.
#[derive(Debug, Clone)]
pub struct LiveConstraint(Arc<RwLock<Parts>>);

#[derive(Debug)]
struct Parts {
    planned: Constraint,
    /// By the filter's number, with a count of what it ruled out.
    dynamic: BTreeMap<u32, (Constraint, Counter)>,
    pruner: Option<Arc<dyn FilePruner>>,
}

impl LiveConstraint {
    pub fn new(planned: Constraint) -> Self {
        Self(Arc::new(RwLock::new(Parts {
            planned,
            dynamic: BTreeMap::new(),
            pruner: None,
        })))
    }

    pub fn pruner(&self) -> Option<Arc<dyn FilePruner>> {
        self.parts().pruner.clone()
    }

    /// Before the splits are listed.
    pub fn prune_with(&self, pruner: Arc<dyn FilePruner>) {
        self.0
            .write()
            .unwrap_or_else(PoisonError::into_inner)
            .pruner = Some(pruner);
    }

    fn parts(&self) -> RwLockReadGuard<'_, Parts> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn current(&self) -> Constraint {
        let parts = self.parts();
        let dynamic = parts.dynamic.values();
        dynamic.fold(parts.planned.clone(), |all, (one, _)| all.and(one))
    }

    /// Whether a piece of the table, whose rows are known to lie within `known`, must be read.
    pub fn admits(&self, known: &Conjunction) -> bool {
        let parts = self.parts();
        parts.planned.may_match(known)
            && parts.dynamic.values().all(|(constraint, ruled_out)| {
                let passes = constraint.may_match(known);
                ruled_out.add(u64::from(!passes));
                passes
            })
    }

    pub fn narrow(&self, filter: u32, by: Constraint) {
        let mut parts = self.0.write().unwrap_or_else(PoisonError::into_inner);
        parts.dynamic.insert(filter, (by, Counter::default()));
    }

    /// How many pieces each dynamic filter has ruled out.
    pub fn ruled_out(&self) -> Vec<(u32, u64)> {
        let parts = self.parts();
        let dynamic = parts.dynamic.iter();
        dynamic
            .map(|(filter, (_, count))| (*filter, count.get()))
            .collect()
    }
}
