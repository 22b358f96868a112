//! `system.runtime`: the cluster's nodes, queries and tasks.

use std::sync::Arc;
use std::time::Duration;

use tributary_spi::SqlType::{self, Bigint, Boolean};
use tributary_spi::Zone;
use url::Url;

use super::{Source, SystemTable, TEXT};
use crate::Coordinator;
use crate::rows::Cell;

const TIME: SqlType = SqlType::TimestampWithZone(3, Zone::UTC);

pub(super) static TABLES: &[SystemTable] = &[
    SystemTable {
        name: "node_load",
        columns: &[
            ("node_id", TEXT),
            ("tasks", Bigint),
            ("memory_bytes", Bigint),
            ("memory_limit_bytes", Bigint),
            ("spill_bytes", Bigint),
        ],
        source: Source::Cluster(node_load),
    },
    SystemTable {
        name: "nodes",
        columns: &[
            ("node_id", TEXT),
            ("http_uri", TEXT),
            ("node_version", TEXT),
            ("coordinator", Boolean),
            ("state", TEXT),
        ],
        source: Source::Cluster(nodes),
    },
    SystemTable {
        name: "queries",
        columns: &[
            ("query_id", TEXT),
            ("state", TEXT),
            ("user", TEXT),
            ("source", TEXT),
            ("query", TEXT),
            ("queued_time_ms", Bigint),
            ("planning_time_ms", Bigint),
            ("created", TIME),
            ("started", TIME),
            ("last_heartbeat", TIME),
            ("end", TIME),
            ("error_type", TEXT),
            ("error_code", TEXT),
        ],
        source: Source::Cluster(queries),
    },
    SystemTable {
        name: "tasks",
        columns: &[
            ("node_id", TEXT),
            ("task_id", TEXT),
            ("stage_id", TEXT),
            ("query_id", TEXT),
            ("splits", Bigint),
            ("completed_splits", Bigint),
            ("split_cpu_time_ms", Bigint),
            ("processed_input_bytes", Bigint),
            ("processed_input_rows", Bigint),
            ("output_bytes", Bigint),
            ("output_rows", Bigint),
            ("physical_input_bytes", Bigint),
            ("spilled_bytes", Bigint),
        ],
        source: Source::Cluster(tasks),
    },
];

fn node_load(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let row = |member: crate::Member| {
        let load = if member.node_id == coordinator.node_id() {
            coordinator.engine.load()
        } else {
            member.load
        };
        vec![
            member.node_id.into(),
            load.tasks.into(),
            load.memory_bytes.into(),
            load.memory_limit_bytes.into(),
            load.spill_bytes.into(),
        ]
    };
    coordinator.members.all().into_iter().map(row).collect()
}

fn nodes(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let row = |member: &crate::Member| {
        vec![
            member.node_id.as_str().into(),
            member
                .http_uri
                .as_ref()
                .map(Url::as_str)
                .map(|uri| uri.trim_end_matches('/'))
                .into(),
            env!("CARGO_PKG_VERSION").into(),
            (member.node_id == coordinator.node_id()).into(),
            if member.leaving {
                "shutting_down"
            } else {
                "active"
            }
            .into(),
        ]
    };
    coordinator.members.all().iter().map(row).collect()
}

fn millis(time: Duration) -> Cell {
    (time.as_millis() as u64).into()
}

fn queries(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let row = |query: &Arc<crate::Query>| {
        let (status, session) = (query.status(), query.session());
        let code = status.error.map(|error| error.code);
        vec![
            query.id().into(),
            status.state.name().into(),
            session.identity.user.as_str().into(),
            session.source.as_deref().into(),
            query.sql().into(),
            millis(status.queued_time),
            millis(status.planning_time),
            status.created.into(),
            (status.state != crate::QueryState::Queued)
                .then(|| status.created + status.queued_time)
                .into(),
            (chrono::Utc::now() - status.idle_time).into(),
            status
                .state
                .is_done()
                .then(|| status.created + status.elapsed_time)
                .into(),
            code.map(|code| code.error_type().name()).into(),
            code.map(|code| code.name()).into(),
        ]
    };
    coordinator.all_queries().iter().map(row).collect()
}

fn tasks(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let executions = coordinator
        .all_queries()
        .into_iter()
        .filter_map(|query| query.execution());
    let mut rows = Vec::new();
    for report in executions.flat_map(|execution| execution.reports()) {
        rows.extend(report.tasks.iter().map(|task| {
            let stage = format!("{}.{}", report.query_id, task.stage);
            vec![
                report.node_id.as_str().into(),
                format!("{stage}.{}", task.index).into(),
                stage.into(),
                report.query_id.as_str().into(),
                task.started_splits.into(),
                task.completed_splits.into(),
                millis(Duration::from_nanos(task.cpu_nanos)),
                task.input_bytes.into(),
                task.input_rows.into(),
                task.output_bytes.into(),
                task.output_rows.into(),
                task.physical_input_bytes.into(),
                task.spilled_bytes.into(),
            ]
        }));
    }
    rows
}
