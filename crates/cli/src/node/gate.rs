//! Lets only this cluster's nodes call the services between nodes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tonic::service::Interceptor;
use tonic::{Request, Status};
use tributary_exec::{Engine, versions};

/// A node that is refused calls again several times a second.
const QUIET_FOR: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(super) struct Gate {
    engine: Arc<Engine>,
    /// The refusal that was last logged, and when.
    logged: Arc<Mutex<Option<(String, Instant)>>>,
}

impl Gate {
    pub fn new(engine: Arc<Engine>) -> Self {
        let logged = Arc::default();
        Self { engine, logged }
    }

    fn report(&self, problem: &str) {
        let mut logged = self.logged.lock();
        if (logged.as_ref()).is_none_or(|(last, at)| last != problem || at.elapsed() > QUIET_FOR) {
            tracing::warn!(%problem, "a node of another version is refused");
            *logged = Some((problem.to_owned(), Instant::now()));
        }
    }
}

impl Interceptor for Gate {
    fn call(&mut self, request: Request<()>) -> Result<Request<()>, Status> {
        // The secret comes first, so that no stranger writes to the log.
        let request = self.engine.peers.admit(request)?;
        versions::admit_node(&request).inspect_err(|refusal| self.report(refusal.message()))?;
        Ok(request)
    }
}
