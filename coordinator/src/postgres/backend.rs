//! The part of a connection that others reach: its cancel key and its queries.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::failure::{Failure, Result};
use crate::Query;

const MAX_CONNECTIONS: usize = 1000;

pub struct Backend {
    pub secret: i32,
    cancel: Mutex<CancellationToken>,
    queries: Mutex<Vec<Weak<Query>>>,
}

impl Backend {
    pub fn new() -> Self {
        Self {
            secret: rand::random(),
            cancel: Mutex::default(),
            queries: Mutex::default(),
        }
    }

    /// Fires when the client asks to cancel.
    pub fn cancel_request(&self) -> CancellationToken {
        self.cancel.lock().clone()
    }

    /// A request cancels what runs when it arrives, and nothing later.
    pub fn forget_cancel_request(&self) {
        let mut cancel = self.cancel.lock();
        if cancel.is_cancelled() {
            *cancel = CancellationToken::new();
        }
    }

    pub fn adopt(&self, query: &Arc<Query>) {
        self.queries.lock().push(Arc::downgrade(query));
    }

    /// Any sign of life from the client saves all its open cursors from being abandoned.
    pub fn keep_alive(&self) {
        self.queries.lock().retain(|query| {
            let live = query.upgrade().filter(|query| !query.state().is_done());
            live.inspect(|query| query.keep_alive()).is_some()
        });
    }
}

/// The open connections, by the process id that each client was told.
#[derive(Default)]
pub struct Backends(Mutex<HashMap<i32, Weak<Backend>>>);

impl Backends {
    pub fn register(&self, backend: &Arc<Backend>) -> Result<i32> {
        let mut backends = self.0.lock();
        backends.retain(|_, backend| backend.strong_count() > 0);
        if backends.len() >= MAX_CONNECTIONS {
            return Err(Failure::new(
                "53300",
                format!("Too many connections: {MAX_CONNECTIONS} are open"),
            ));
        }
        loop {
            if let Entry::Vacant(free) = backends.entry(rand::random_range(1..i32::MAX)) {
                let process_id = *free.key();
                free.insert(Arc::downgrade(backend));
                return Ok(process_id);
            }
        }
    }

    pub fn cancel(&self, process_id: i32, secret: i32) {
        let backend = self.0.lock().get(&process_id).and_then(Weak::upgrade);
        if let Some(backend) = backend.filter(|backend| backend.secret == secret) {
            backend.cancel.lock().cancel();
        }
    }
}
