//! Makes a query's record: so far while it runs, and for good once it has ended.

use std::panic::{AssertUnwindSafe, catch_unwind};

use tributary_advisor::{
    ColumnLineage, ColumnSource, Evidence, FORMAT, Name, PhaseName, Record, Run,
};
use tributary_exec::{Observation, Reuse, Subplan, SubplanKind, Tuning};
use tributary_spi::{ErrorCode, ErrorType, Placement};

use super::{Flow, Notes};
use crate::{Coordinator, Query, QueryStatus};

const MOST_CHARACTERS: usize = 100_000;
const MOST_MESSAGE_CHARACTERS: usize = 1000;
const MOST_COLUMN_SOURCES: usize = 2000;

impl Coordinator {
    /// Call it when the query's work is done. It waits for the client to take the last page.
    pub(crate) async fn record(&self, query: &Query) {
        let notes = query.notes.lock().clone();
        // A fault here must not reach the query, nor keep its plan alive.
        let made = self
            .history
            .log
            .as_ref()
            .and_then(|_| catch_unwind(AssertUnwindSafe(|| self.studied(query, &notes))).ok());
        if let Some(execution) = query.execution() {
            execution.release_plan();
        }
        drop(notes);
        *query.notes.lock() = Notes::default();
        if let Some((mut record, log)) = made.zip(self.history.log.as_ref()) {
            query.stopped().await;
            take_state(&mut record, query, &query.status());
            log.add(record);
        }
        query.notes.lock().is_recorded = true;
    }

    /// For one that ended before it had a driver. Its caller holds the query's lock.
    pub(crate) fn record_unstarted(&self, query_id: String) {
        let this = self.this.clone();
        self.spawn_cpu(async move {
            if let Some((this, query)) = this
                .upgrade()
                .and_then(|it| it.query(&query_id).map(|query| (it, query)))
            {
                this.record(&query).await;
            }
        });
    }

    /// With what the tuner and the advisor learn from it.
    fn studied(&self, query: &Query, notes: &Notes) -> Record {
        let record = self.record_so_far(query, notes);
        let mut evidence = Evidence::default();
        (evidence.is_advisors, evidence.drops) = (notes.is_advisors, notes.drops.clone());
        let micros = record
            .phases
            .iter()
            .rfind(|it| it.name == PhaseName::Execution)
            .map_or(0, |it| it.duration_micros);
        if let Some((key, lesson)) = &notes.lesson
            && lesson.tuning != Tuning::default()
            && let Some(error) = query.status().error
        {
            let lacked_resources = error.code.error_type() == ErrorType::InsufficientResources;
            evidence.run = Some(Run::failed(
                *key,
                lesson.tuning.clone(),
                micros,
                lacked_resources,
            ));
        }
        let has_succeeded = record.error_code.is_none() && notes.flow.is_some();
        if let Some(execution) = query.execution().filter(|_| has_succeeded)
            && let Some((plan, catalogs)) = execution.plan().zip(notes.catalogs.as_ref())
        {
            let mut seen = Observation::of(&plan, catalogs, &execution.reports());
            let is_long = u128::from(micros) >= self.config.history.min_tuned_time.as_micros();
            if let Some((key, lesson)) = notes
                .lesson
                .as_ref()
                .filter(|(_, it)| is_long || it.is_known() || it.tuning != Tuning::default())
            {
                let run = Run::new(
                    *key,
                    lesson.tuning.clone(),
                    &seen,
                    &record,
                    micros,
                    plan.workers.len(),
                );
                evidence.run = Some(run);
            }
            if let Some(signature) = record
                .signature
                .filter(|_| record.writes.is_some() && !record.reads.is_empty())
            {
                let tables = record.reads.iter().map(|it| it.0.to_string()).collect();
                seen.subplans.insert(
                    0,
                    Subplan {
                        kind: SubplanKind::Insert,
                        signature,
                        tables,
                        cpu_micros: record.cpu_micros,
                    },
                );
            }
            // Tables of the cluster itself are not worth sharing.
            seen.subplans.retain(|it| {
                it.tables
                    .iter()
                    .all(|table| record.reads.iter().any(|read| read.0.to_string() == *table))
            });
            evidence.take_from(seen, record.cpu_micros);
        }
        if let Some(run) = &evidence.run {
            self.history.tuner.learn(run);
        }
        Record {
            evidence: Some(evidence),
            ..record
        }
    }

    pub(crate) fn record_so_far(&self, query: &Query, notes: &Notes) -> Record {
        let (session, status) = (query.session(), query.status());
        let mut record = Record {
            format: FORMAT,
            query_id: query.id().to_owned(),
            query: beginning(query.shown_sql(), MOST_CHARACTERS),
            user: session.identity.user.clone(),
            source: session.source.clone(),
            catalog: session.catalog.clone(),
            schema: session.schema.clone(),
            coordinator: self.node_id().to_owned(),
            created: status.created.timestamp_millis(),
            writes: notes.writes.clone(),
            tuning: notes.lesson.iter().flat_map(|(_, it)| it.lines()).collect(),
            ..Record::default()
        };
        take_state(&mut record, query, &status);
        if let Some(flow) = &notes.flow {
            record.reads.clone_from(&notes.views);
            take_flow(&mut record, flow);
        }
        if let Some(execution) = query.execution()
            && let Some((plan, catalogs)) = execution.plan().zip(notes.catalogs.as_ref())
        {
            let reports = execution.reports_with(true);
            record.stages = tributary_exec::profile(&plan, catalogs, &reports, session.start_time);
            for (function, nanos) in reports.iter().flat_map(|it| &it.function_nanos) {
                *record
                    .functions
                    .entry(function.trim_start_matches('$').to_owned())
                    .or_default() += nanos / 1000;
            }
            // It may read a cube or a view that it does not name.
            let stands_in = |it: &&tributary_exec::PlannedScan| {
                let name = &it.scan.table.name;
                self.views.find(&it.catalog, name).is_some()
                    || matches!(self.cubes.find(&it.catalog, name), Ok(Some(_)))
            };
            let scans = plan
                .scans
                .iter()
                .filter(|_| notes.flow.is_some() && notes.writes.is_none())
                .filter(stands_in);
            record
                .reads
                .extend(scans.map(|it| Name::new(&it.catalog, &it.scan.table.name)));
        }
        record
    }
}

fn beginning(text: &str, characters: usize) -> String {
    text[..text
        .char_indices()
        .nth(characters)
        .map_or(text.len(), |(end, _)| end)]
        .to_owned()
}

fn take_state(
    record: &mut Record,
    query: &Query,
    QueryStatus {
        state,
        error,
        elapsed_time,
        stats,
        ..
    }: &QueryStatus,
) {
    record.state = state.name().to_owned();
    record.error_code = error.as_ref().map(|it| it.code.name().to_owned());
    // A message may quote a secret of the statement.
    let tells_nothing = |it: &&tributary_spi::Error| {
        query.shown_sql() == query.sql() || it.code == ErrorCode::PermissionDenied
    };
    record.error_message = error
        .as_ref()
        .filter(tells_nothing)
        .map(|it| beginning(&it.message, MOST_MESSAGE_CHARACTERS));
    (record.phases, record.output_rows) = (query.phases(), query.output_rows());
    (record.elapsed_micros, record.cpu_micros) = (
        elapsed_time.as_micros() as u64,
        stats.cpu_time.as_micros() as u64,
    );
    (record.peak_memory_bytes, record.spilled_bytes) =
        (stats.peak_memory_bytes, stats.spilled_bytes);
    (record.input_rows, record.physical_input_bytes) =
        (stats.processed_rows, stats.physical_input_bytes);
}

fn take_flow(record: &mut Record, flow: &Flow) {
    let tables = Reuse::tables_of(&flow.plan).unwrap_or_default().into_iter();
    let stored = tables.filter(|(_, table)| table.placement != Placement::System);
    record
        .reads
        .extend(stored.map(|(catalog, table)| Name::new(&catalog.name, &table.name)));
    record.signature = flow
        .signature
        .or_else(|| Some(tributary_exec::signature(&flow.plan)));
    let mut room = MOST_COLUMN_SOURCES;
    for (column, origins) in flow
        .columns
        .iter()
        .zip(tributary_exec::lineage(&flow.plan, &[]))
    {
        let sources = origins.into_iter().map(|it| ColumnSource {
            table: Name(it.table),
            column: it.column,
            is_copy: it.is_copy,
        });
        let sources = Vec::from_iter(sources.take(room));
        room -= sources.len();
        record.lineage.push(ColumnLineage {
            column: column.clone(),
            sources,
        });
    }
}
