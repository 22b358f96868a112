//! Cuts a large table into ranges that are read at once, each over a connection of its own.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::OwnedSemaphorePermit;
use tributary_spi::{Error, Handle, LiveConstraint, Result, Scan, Split, SplitStream};

use crate::pool::{Lease, Pool};
use crate::{Database, Select};

/// Fewer rows are read sooner than a range is set up.
const ROWS_PER_RANGE: u64 = 100_000;
/// A reader that is done early takes another range.
const RANGES_PER_READER: usize = 2;

/// A split's handle. With neither, it is the whole table.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Part {
    pub filter: Option<String>,
    pub begin: Option<String>,
}

pub(crate) fn list<D: Database>(
    pool: Arc<Pool>,
    scan: Arc<Scan>,
    constraint: LiveConstraint,
    readers: usize,
) -> SplitStream {
    holding(async move { cut::<D>(&pool, &scan, &constraint, readers).await })
}

/// The splits that have these handles. What comes with them is kept until the stream is dropped,
/// which is when its query ends.
pub fn holding<H: Serialize + Send + 'static, K: Send + 'static>(
    listing: impl Future<Output = Result<(Vec<H>, K)>> + Send + 'static,
) -> SplitStream {
    let kept = Mutex::new(None);
    let handles = stream::once(listing).map_ok(move |(handles, keep)| {
        *kept.lock() = Some(keep);
        stream::iter(handles).map(Ok::<_, Error>)
    });
    handles
        .try_flatten()
        .map(|handle| Handle::new(&handle?).map(Split::new))
        .boxed()
}

async fn cut<D: Database>(
    pool: &Arc<Pool>,
    scan: &Scan,
    constraint: &LiveConstraint,
    readers: usize,
) -> Result<(Vec<Part>, Option<(Lease, OwnedSemaphorePermit)>)> {
    let whole = Ok((vec![Part::default()], None));
    let select = Select::<D>::narrowed(scan, &constraint.current())?;
    let allowed = pool
        .allow_ranges()
        .filter(|(_, most)| readers > 1 && *most > 1);
    let Some((table, (leave, most))) = select.plain_table().zip(allowed) else {
        return whole;
    };
    // A filter that an index answers leaves few rows, and ranges would only get in its way.
    let plan = pool
        .records(&format!("{} {}", D::EXPLAIN, select.sql()))
        .await;
    let rows = plan
        .ok()
        .and_then(|plan| D::plan_size(&plan))
        .map_or(0, |size| size.rows);
    let count = (rows / ROWS_PER_RANGE).min(most.min(readers * RANGES_PER_READER) as u64);
    if count < 2 {
        return whole;
    }
    let mut lease = pool.lease().await?;
    let ranges = match D::ranges(lease.connection()?.as_mut(), table, count).await {
        Ok(Some(ranges)) => ranges,
        Ok(None) => {
            lease.release();
            return whole;
        }
        Err(error) => {
            tracing::debug!(%table, %error, "The source could not cut a table into ranges");
            return whole;
        }
    };
    let parts = ranges.filters.into_iter().map(|filter| Part {
        filter: Some(filter),
        begin: ranges.begin.clone(),
    });
    let parts = parts.collect();
    if ranges.begin.is_some() {
        return Ok((parts, Some((lease, leave))));
    }
    lease.release();
    Ok((parts, None))
}
