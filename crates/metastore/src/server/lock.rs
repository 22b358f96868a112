//! The lock on a table under which every engine swaps an Iceberg table's metadata.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tributary_spi::{Result, TableName};

use super::wire::{Struct, Wire};
use super::{ThriftMetastore, VALUE};

const EXCLUSIVE: i32 = 3;
const ON_A_TABLE: i32 = 2;
const ACQUIRED: i64 = 1;
const WAITING: i64 = 2;
const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// Longer than the five minutes for which the server keeps the lock of a writer that has died.
const PATIENCE: Duration = Duration::from_secs(360);

impl ThriftMetastore {
    /// `work` must end well within those five minutes.
    pub async fn with_lock<T>(
        &self,
        table: &TableName,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let component = Struct::default()
            .with(1, EXCLUSIVE)
            .with(2, ON_A_TABLE)
            .with(3, &table.schema)
            .with(4, &table.table);
        let request = Struct::default()
            .with(1, Wire::structs([component]))
            .with(3, "tributary")
            .with(4, "tributary");
        let mut answer = self
            .call("lock", Struct::default().with(1, request))
            .await?;
        let lock = Struct::default().with(
            1,
            Struct::default().with(1, Wire::I64(answer.child(VALUE).number(1))),
        );
        let locked = async {
            let deadline = Instant::now() + PATIENCE;
            while answer.child(VALUE).number(2) == WAITING && Instant::now() < deadline {
                sleep(POLL_INTERVAL).await;
                answer = self.call("check_lock", lock.clone()).await?;
            }
            match answer.child(VALUE).number(2) {
                ACQUIRED => work.await,
                _ => Err(self
                    .0
                    .failure(format_args!("did not grant the lock on {table}"))),
            }
        };
        let outcome = locked.await;
        if let Err(error) = self.call("unlock", lock).await {
            tracing::warn!(%table, %error, "a lock is left to expire");
        }
        outcome
    }
}
