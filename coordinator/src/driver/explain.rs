//! `EXPLAIN` and `EXPLAIN ANALYZE`.

use std::sync::Arc;

use datafusion::common::human_readable_size;
use futures::TryStreamExt;
use tributary_exec::PlannedWrite;
use tributary_spi::{Error, Handle, Result, WriteLayout};
use tributary_sql::Analysis;

use super::Driver;

impl Driver<'_> {
    pub(super) async fn explain(&self, analyze: bool, statement: Analysis) -> Result<()> {
        let (plan, write) = match statement {
            Analysis::Query(rows) => (self.plan(rows.plan, None).await?, None),
            Analysis::Write {
                catalog,
                target,
                rows: Some(rows),
            } if analyze => {
                let write = self.begin_write(catalog, target).await?;
                (self.plan_write(rows.plan, &write).await?, Some(write))
            }
            Analysis::Write {
                catalog,
                rows: Some(rows),
                ..
            } => {
                let not_begun = PlannedWrite {
                    catalog: catalog.name,
                    handle: Handle::default(),
                    layout: WriteLayout::default(),
                };
                (self.plan(rows.plan, Some(not_begun)).await?, None)
            }
            _ => {
                return Err(Error::not_supported(
                    "Only a query or a write of rows can be explained",
                ));
            }
        };
        let mut reports = Vec::new();
        if analyze {
            let (execution, batches) = self.execute(Arc::clone(&plan))?;
            match write {
                Some(write) => drop(self.finish_write(write, &plan, batches).await?),
                None => batches.try_for_each(async |_| Ok(())).await?,
            }
            execution.end(true).await;
            reports = execution.reports();
        }
        let taught = self
            .query
            .notes
            .lock()
            .lesson
            .as_ref()
            .map(|(_, it)| it.lines().join("\n"));
        let mut text = taught
            .filter(|it| !it.is_empty())
            .map(|it| it + "\n\n")
            .unwrap_or_default();
        text += &tributary_exec::explain(&plan, &self.catalogs, &reports);
        if analyze {
            let status = self.query.status();
            let execution = status
                .elapsed_time
                .saturating_sub(status.queued_time + status.planning_time);
            let peak = human_readable_size(status.stats.peak_memory_bytes as usize);
            text = format!(
                "Planning: {:.2?}, execution: {execution:.2?}, peak memory: {peak}\n\n{text}",
                status.planning_time
            );
        }
        self.answer(vec![Analysis::plan_column()], vec![vec![text.into()]], None)
            .await
    }
}
