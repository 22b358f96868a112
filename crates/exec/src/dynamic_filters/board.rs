//! Where the parts of a query's dynamic filters meet, on its coordinator.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tributary_spi::{Constraint, KeyFilter};

use super::{Filters, KeyReport};
use crate::{Plan, PlannedScan};

pub struct FilterBoard {
    scans: Vec<PlannedScan>,
    wait: Duration,
    partial: Mutex<HashMap<u32, Partial>>,
    complete: watch::Sender<HashMap<u32, Arc<KeyFilter>>>,
}

/// It would drop rows that match a missing part, so nobody sees it.
struct Partial {
    parts: BTreeSet<u32>,
    union: Arc<KeyFilter>,
}

impl FilterBoard {
    pub fn new(plan: &Plan, wait: Duration) -> Self {
        let board = Self {
            scans: plan.scans.clone(),
            wait,
            partial: Mutex::default(),
            complete: watch::Sender::default(),
        };
        for (number, result) in (0..).zip(&plan.result_filters) {
            board.add(number, Arc::clone(&result.keys), 0, 1);
        }
        board
    }

    /// Returns when the filters are complete, or the time to wait for them is over.
    pub async fn report(&self, report: KeyReport) {
        let numbers: Vec<_> = report.filters.iter().map(|(number, _)| *number).collect();
        for (number, filter) in report.filters {
            self.add(number, filter, report.part, report.parts);
        }
        let mut complete = self.complete.subscribe();
        let all_there = complete
            .wait_for(|complete| numbers.iter().all(|number| complete.contains_key(number)));
        let _overdue = tokio::time::timeout(self.wait, all_there).await;
    }

    /// Those of these filters that are complete.
    pub fn complete(&self, numbers: &[u32]) -> Filters {
        let complete = self.complete.borrow();
        let found = numbers
            .iter()
            .filter_map(|number| Some((*number, Arc::clone(complete.get(number)?))));
        found.collect()
    }

    fn add(&self, number: u32, filter: Arc<KeyFilter>, part: u32, parts: u32) {
        let mut all = self.partial.lock();
        let partial = all.entry(number).or_insert_with(|| Partial {
            parts: BTreeSet::new(),
            union: Arc::clone(&filter),
        });
        // Each task of a broadcast join has the whole build side, and tells it as the only part.
        if !partial.parts.insert(part) {
            return;
        }
        if partial.parts.len() > 1 {
            partial.union = Arc::new(partial.union.union(&filter));
        }
        if partial.parts.len() < parts as usize {
            return;
        }
        for scan in &self.scans {
            let uses = scan.filters.iter().filter(|used| used.filter == number);
            let columns = uses.filter_map(|used| scan.scan.columns.get(used.position));
            let on_each =
                columns.map(|column| Constraint::on_keys(*column, Arc::clone(&partial.union)));
            if let Some(constraint) = on_each.reduce(|one, other| one.and(&other)) {
                scan.constraint.narrow(number, constraint);
            }
        }
        self.complete
            .send_modify(|complete| drop(complete.insert(number, Arc::clone(&partial.union))));
    }
}
