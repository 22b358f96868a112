//! The right to run background jobs, which at most one coordinator has at a time.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::Replica;
use crate::command::{Command, Expect, Outcome, Proposal};
use crate::{Error, Record, Result};

const CHECK_INTERVAL: Duration = Duration::from_millis(25);

/// A paused process may act on one that has run out. The store then rejects its writes, and any
/// effect outside the store must be idempotent or a compare-and-swap.
#[derive(Clone)]
pub struct Lease {
    replica: Arc<Replica>,
    pub(super) term: u64,
}

impl Replica {
    pub fn lease(self: &Arc<Self>) -> Option<Lease> {
        Some(Lease {
            term: self.leased_term()?,
            replica: Arc::clone(self),
        })
    }

    /// Starts the job whenever this coordinator becomes active, and drops it when the lease runs
    /// out. Never returns.
    pub async fn while_active<F: Future>(self: Arc<Self>, job: impl Fn(Lease) -> F) {
        loop {
            if let Some(lease) = self.lease() {
                let work = async {
                    job(lease.clone()).await;
                    std::future::pending().await
                };
                tokio::select! {
                    biased;
                    () = lease.run_out() => {}
                    () = work => {}
                }
            }
            sleep(CHECK_INTERVAL).await;
        }
    }
}

impl Lease {
    /// Higher for each coordinator that becomes active.
    pub fn term(&self) -> u64 {
        self.term
    }

    pub fn holds(&self) -> bool {
        self.replica.leased_term() == Some(self.term)
    }

    pub async fn put<R: Record>(&self, record: &R) -> Result<()> {
        self.write(Command::put(record, Expect::Anything)?).await
    }

    pub async fn remove<R: Record>(&self, key: &str) -> Result<()> {
        self.write(Command::remove::<R>(key, Expect::Anything))
            .await
    }

    async fn run_out(&self) {
        while self.holds() {
            sleep(CHECK_INTERVAL).await;
        }
    }

    async fn write(&self, command: Command) -> Result<()> {
        let proposal = Proposal {
            commands: vec![command],
            term: Some(self.term),
        };
        match self.replica.propose(proposal).await {
            Ok((Outcome::StaleTerm, _)) | Err(Error::NoQuorum) => Err(Error::Deposed),
            written => written.map(drop),
        }
    }
}
