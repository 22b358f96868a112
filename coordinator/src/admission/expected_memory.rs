//! Makes a query wait until the memory that its earlier runs needed is free.

use tokio::sync::{Mutex, watch};

#[derive(Default)]
pub(crate) struct ExpectedMemory {
    /// Whoever holds it is next, so that small queries cannot starve a large one.
    line: Mutex<()>,
    taken: watch::Sender<u64>,
}

pub(crate) struct SetAside {
    taken: watch::Sender<u64>,
    bytes: u64,
}

impl ExpectedMemory {
    /// One that needs more than there is runs alone.
    pub async fn set_aside(&self, bytes: u64, capacity: u64) -> SetAside {
        let _next = self.line.lock().await;
        // It fails only without a sender, and this has one.
        let _ = self
            .taken
            .subscribe()
            .wait_for(|taken| *taken == 0 || taken + bytes <= capacity)
            .await;
        self.taken.send_modify(|taken| *taken += bytes);
        SetAside {
            taken: self.taken.clone(),
            bytes,
        }
    }
}

impl Drop for SetAside {
    fn drop(&mut self) {
        self.taken.send_modify(|taken| *taken -= self.bytes);
    }
}

#[tokio::test]
async fn queries_wait_in_order_for_room_and_one_that_is_too_large_runs_alone() {
    use futures::poll;

    let memory = ExpectedMemory::default();
    let (first, second) = (
        memory.set_aside(60, 100).await,
        memory.set_aside(30, 100).await,
    );
    let (mut large, mut small) = (
        Box::pin(memory.set_aside(500, 100)),
        Box::pin(memory.set_aside(1, 100)),
    );
    assert!(poll!(&mut large).is_pending() && poll!(&mut small).is_pending());
    drop(first);
    assert!(poll!(&mut large).is_pending());
    drop(second);
    let large = large.await;
    assert!(poll!(&mut small).is_pending());
    drop(large);
    small.await;
}
