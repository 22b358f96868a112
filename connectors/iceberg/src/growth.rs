//! What has been added to a table since one of its earlier states.

use iceberg::spec::Operation;
use tributary_spi::{Growth, Handle, Result, Table};

use crate::Iceberg;
use crate::table::{Shown, TableHandle};

impl Iceberg {
    pub async fn growth_since(&self, table: &Table, earlier: &Handle) -> Result<Growth> {
        let now: TableHandle = table.handle.decode()?;
        let is_comparable = |then: &TableHandle| {
            (then.uuid, then.schema) == (now.uuid, now.schema)
                && then.shown == Shown::Present
                && now.shown == Shown::Present
        };
        let Some(then) = earlier.decode().ok().filter(is_comparable) else {
            return Ok(Growth::Unknown);
        };
        let mut open = self.open(now).await?;
        let Some(steps) = open.metadata.steps(then.snapshot, open.handle.snapshot) else {
            return Ok(Growth::Unknown);
        };
        // An expired snapshot leaves its child without a parent, as if that were the first.
        if then.snapshot.is_none() && !steps.is_empty() {
            return Ok(Growth::Unknown);
        }
        let mut has_grown = false;
        for step in steps {
            match step.summary().operation {
                Operation::Append => has_grown = true,
                Operation::Replace => {}
                Operation::Overwrite | Operation::Delete => return Ok(Growth::Unknown),
            }
        }
        if !has_grown {
            return Ok(Growth::Same);
        }
        open.handle.shown = Shown::AddedSince(then.snapshot);
        open.with_columns(table.name.clone(), table.columns.clone())
            .map(Growth::Appended)
    }
}
