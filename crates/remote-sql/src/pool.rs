//! A capped set of connections to one source, on one node.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;
use tributary_spi::{Error, Result};

use crate::config::{MAX_CONNECTIONS_KEY, PoolLimits};
use crate::{Connection, Record, Transport, source_error};

/// Connections that a burst opened beyond these are closed when it ends.
const MAX_IDLE: usize = 16;
/// Ranges leave most of the connections to others.
const SHARE_OF_CONNECTIONS: usize = 4;
const ABORT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Pool {
    transport: Box<dyn Transport>,
    limits: PoolLimits,
    permits: Arc<Semaphore>,
    /// Each scan that is cut into ranges has one, since it may hold a connection that it does not read.
    ranged_scans: Arc<Semaphore>,
    idle: Mutex<Vec<Box<dyn Connection>>>,
    /// Where cancellations run, so that they never wait behind a query's CPU work.
    pub runtime: Handle,
}

impl Pool {
    pub fn new(transport: Box<dyn Transport>, limits: PoolLimits) -> Result<Arc<Self>> {
        Ok(Arc::new(Self {
            transport,
            limits,
            permits: Arc::new(Semaphore::new(limits.max_connections.get().into())),
            ranged_scans: Arc::new(Semaphore::new(
                usize::from(limits.max_connections.get()) / SHARE_OF_CONNECTIONS,
            )),
            idle: Mutex::default(),
            runtime: Handle::try_current().map_err(Error::internal)?,
        }))
    }

    pub async fn records(self: &Arc<Self>, sql: &str) -> Result<Vec<Record>> {
        let mut lease = self.lease().await?;
        let records = lease.connection()?.records(sql).await?;
        lease.release();
        Ok(records)
    }

    /// Leave to cut a scan into ranges, and into how many at most.
    pub fn allow_ranges(&self) -> Option<(OwnedSemaphorePermit, usize)> {
        let leave = Arc::clone(&self.ranged_scans).try_acquire_owned().ok()?;
        Some((
            leave,
            self.permits.available_permits() / SHARE_OF_CONNECTIONS,
        ))
    }

    /// The wait is bounded because the scans of one query may hold every connection while they
    /// wait for each other.
    pub async fn lease(self: &Arc<Self>) -> Result<Lease> {
        let PoolLimits {
            max_connections,
            max_wait,
            connect_timeout,
        } = self.limits;
        let permit = timeout(max_wait, Arc::clone(&self.permits).acquire_owned())
            .await
            .map_err(|_| {
                source_error(format!(
                    "All {max_connections} connections stayed busy for {max_wait:?}. \
                     Each running scan holds one; '{MAX_CONNECTIONS_KEY}' allows more"
                ))
            })?
            .map_err(Error::internal)?;
        let connection = match self.reuse().await {
            Some(connection) => connection,
            None => timeout(connect_timeout, self.transport.connect())
                .await
                .unwrap_or_else(|_| Err(source_error(format!("no answer in {connect_timeout:?}"))))
                .map_err(|error| error.context("Cannot connect"))?,
        };
        Ok(Lease {
            pool: Arc::clone(self),
            held: Some((connection, permit)),
        })
    }

    async fn reuse(&self) -> Option<Box<dyn Connection>> {
        let mut connection = self.idle.lock().pop()?;
        if timeout(self.limits.connect_timeout, connection.is_alive()).await == Ok(true) {
            return Some(connection);
        }
        // The others have been idle for longer, so what ended this one has likely ended them.
        self.idle.lock().clear();
        None
    }
}

/// The use of a connection. Dropping it without [`Lease::release`] aborts the connection.
pub struct Lease {
    pool: Arc<Pool>,
    held: Option<(Box<dyn Connection>, OwnedSemaphorePermit)>,
}

impl Lease {
    pub fn connection(&mut self) -> Result<&mut Box<dyn Connection>> {
        let connection = self.held.as_mut().map(|(connection, _)| connection);
        connection.ok_or_else(|| Error::internal("A connection was used after its release"))
    }

    /// Gives the connection back, once its statement has ended.
    pub fn release(mut self) {
        if let Some((connection, _permit)) = self.held.take() {
            let mut idle = self.pool.idle.lock();
            if idle.len() < MAX_IDLE {
                idle.push(connection);
            }
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        let Some((connection, permit)) = self.held.take() else {
            return;
        };
        self.pool.runtime.spawn(async move {
            if timeout(ABORT_TIMEOUT, connection.abort()).await.is_err() {
                tracing::warn!("A source did not answer the cancellation of a statement");
            }
            drop(permit);
        });
    }
}
