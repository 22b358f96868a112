//! The splits of a scan.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;
use tributary_lake::Piece;
use tributary_spi::{
    BatchStream, Constraint, Error, LiveConstraint, ReadRequest, Result, Scan, Session, SplitStream,
};

use crate::Iceberg;
use crate::describe::{Describer, Reading};
use crate::plan::Task;
use crate::pruning::Pruner;
use crate::table::{OpenTable, Shown};

/// How many files are listed before the dynamic filters are looked at again.
const FILES_PER_LOOK: usize = 256;

impl Iceberg {
    /// Those that the scan's own filters leave.
    pub async fn readings(&self, table: &OpenTable, scan: &Scan) -> Result<Vec<Reading>> {
        let tasks = match table.handle.shown {
            Shown::ChangesSince(start) => return self.changed_files(table, start, scan).await,
            Shown::AddedSince(start) => {
                self.added_between(table, start, table.handle.snapshot)
                    .await?
            }
            Shown::Rewritten(ref rewrite) => rewrite.chosen(&self.all_tasks(table).await?),
            _ => {
                self.tasks(table, table.handle.snapshot, scan.whole_constraint())
                    .await?
            }
        };
        Ok(tasks.into_iter().map(Reading::from).collect())
    }

    pub async fn all_tasks(&self, table: &OpenTable) -> Result<Vec<Task>> {
        self.tasks(table, table.handle.snapshot, Constraint::all())
            .await
    }

    pub async fn list_splits(
        self,
        session: Arc<Session>,
        scan: Arc<Scan>,
        constraint: LiveConstraint,
        readers: usize,
    ) -> Result<SplitStream> {
        let table = self.open(scan.table.handle.decode()?).await?;
        self.allow_reading(&table.handle.name)?;
        if let Shown::Inspection(inspection) = table.handle.shown {
            return self.inspection_splits(&table, inspection, &scan).await;
        }
        let mut readings = self.readings(&table, &scan).await?;
        // Small files share a split when they follow each other in one folder.
        readings.sort_by(|a, b| a.task.path().cmp(b.task.path()));
        let total_bytes = readings.iter().map(|it| it.task.data.file.size).sum();
        let chunks: Vec<Vec<_>> = readings
            .into_iter()
            .chunks(FILES_PER_LOOK)
            .into_iter()
            .map(Iterator::collect)
            .collect();
        let (describer, live) = (
            Describer::new(table, Arc::clone(&scan))?,
            constraint.clone(),
        );
        let counts = self.config.count_from_metadata.is_on(&session);
        let files = stream::iter(chunks).map(move |chunk| {
            let buckets = Pruner::new(&describer.table, live.current(), &[])?;
            let bounds = Pruner::new(&describer.table, Constraint::all(), &describer.scan.columns)?;
            let mut files = Vec::new();
            for reading in chunk
                .iter()
                .filter(|it| buckets.admits_bucket(&it.task.data.file))
            {
                let mut file = describer.file(reading)?;
                file.bounds = bounds
                    .admit_file(&reading.task.data.file)
                    .unwrap_or_default();
                file.rows = file.rows.filter(|_| counts);
                files.extend(file.is_needed_by(&describer.scan).then_some(Ok(file)));
            }
            Ok::<_, Error>(stream::iter(files))
        });
        Ok(self.lake.splits(
            scan,
            files.try_flatten().map_ok(Arc::new).boxed(),
            total_bytes,
            constraint,
            readers,
        ))
    }

    /// On this node, the rows of one file that are not deleted.
    pub fn read_task(
        &self,
        session: &Session,
        table: &OpenTable,
        task: &Task,
        columns: Vec<usize>,
    ) -> Result<BatchStream> {
        let whole = table
            .clone()
            .into_table(table.handle.name.clone(), Vec::new())?;
        let scan = Arc::new(Scan::new(Arc::new(whole), columns));
        let file = Describer::new(table.clone(), Arc::clone(&scan))?.file(&task.clone().into())?;
        Ok(self.read_piece(
            ReadRequest::new(Arc::new(session.clone()), scan),
            Piece::whole(file),
        ))
    }
}
