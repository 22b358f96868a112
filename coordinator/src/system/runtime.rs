//! `system.runtime`: the cluster's nodes, caches, jobs, queries and tasks, and the pre-check's hits.

use std::collections::HashSet;
use std::time::Duration;

use chrono::DateTime;
use tributary_spi::SqlType::{self, Bigint, Boolean};
use tributary_spi::{Session, Zone};
use url::Url;

use super::{Source, SystemTable, TEXT};
use crate::Coordinator;
use crate::precheck::Hits;
use crate::rows::Cell;
use crate::summary::Summary;

pub(super) const TIME: SqlType = SqlType::TimestampWithZone(3, Zone::UTC);

pub(super) static TABLES: &[SystemTable] = &[
    SystemTable {
        name: "caches",
        columns: &[
            ("node_id", TEXT),
            ("cache", TEXT),
            ("hits", Bigint),
            ("misses", Bigint),
            ("hit_percent", Bigint),
            ("entries", Bigint),
            ("bytes", Bigint),
            ("max_bytes", Bigint),
        ],
        source: Source::Cluster(caches),
    },
    SystemTable {
        name: "check_rules",
        columns: &[
            ("rule", TEXT),
            ("class", TEXT),
            ("blocked", Bigint),
            ("warned", Bigint),
            ("suppressed", Bigint),
        ],
        source: Source::Coordinators(|coordinator, _| Box::pin(check_rules(coordinator))),
    },
    SystemTable {
        name: "jobs",
        columns: &[
            ("name", TEXT),
            ("kind", TEXT),
            ("state", TEXT),
            ("source", TEXT),
            ("target", TEXT),
            ("owner", TEXT),
            ("lag_records", Bigint),
            ("lag_ms", Bigint),
            ("written_rows", Bigint),
            ("dead_letters", Bigint),
            ("last_commit", TIME),
            ("last_error", TEXT),
            ("last_error_time", TIME),
            ("definition", TEXT),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(coordinator.job_rows(&session.identity))
        }),
    },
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
            ("coordinator", TEXT),
            ("resource_group", TEXT),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(queries(coordinator, session))
        }),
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
        source: Source::Coordinators(|coordinator, session| Box::pin(tasks(coordinator, session))),
    },
];

fn caches(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let mut rows = Vec::new();
    for member in coordinator.nodes() {
        rows.extend(member.load.caches.into_iter().map(|cache| {
            let lookups = cache.hits.saturating_add(cache.misses);
            vec![
                member.node_id.as_str().into(),
                cache.name.into(),
                cache.hits.into(),
                cache.misses.into(),
                cache.hits.saturating_mul(100).checked_div(lookups).into(),
                cache.entries.into(),
                cache.bytes.into(),
                cache.max_bytes.into(),
            ]
        }));
    }
    rows
}

fn node_load(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let row = |member: crate::Member| {
        let load = member.load;
        vec![
            member.node_id.into(),
            load.tasks.into(),
            load.memory_bytes.into(),
            load.memory_limit_bytes.into(),
            load.spill_bytes.into(),
        ]
    };
    coordinator.nodes().into_iter().map(row).collect()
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
            member.coordinates.into(),
            if member.leaving {
                "shutting_down"
            } else {
                "active"
            }
            .into(),
        ]
    };
    coordinator.nodes().iter().map(row).collect()
}

fn millis(time: Duration) -> Cell {
    (time.as_millis() as u64).into()
}

async fn queries(coordinator: &Coordinator, session: &Session) -> Vec<Vec<Cell>> {
    let time = |millis: Option<i64>| millis.and_then(DateTime::from_timestamp_millis).into();
    let row = |query: Summary| {
        vec![
            query.query_id.into(),
            query.state.name().into(),
            query.user.into(),
            query.source.into(),
            query.sql.into(),
            query.queued_ms.into(),
            query.planning_ms.into(),
            time(Some(query.created)),
            time(query.started),
            time(Some(query.last_heartbeat)),
            time(query.ended),
            query.error.map(|code| code.error_type().name()).into(),
            query.error.map(|code| code.name()).into(),
            query.coordinator.into(),
            query.resource_group.into(),
        ]
    };
    let visible = coordinator.summaries(&session.identity).await;
    visible.into_iter().map(row).collect()
}

async fn check_rules(coordinator: &Coordinator) -> Vec<Vec<Cell>> {
    let row = |(rule, hits): (String, Hits)| {
        vec![
            rule.into(),
            hits.class.name().into(),
            hits.blocked.into(),
            hits.warned.into(),
            hits.suppressed.into(),
        ]
    };
    coordinator
        .check_hits()
        .await
        .into_iter()
        .map(row)
        .collect()
}

async fn tasks(coordinator: &Coordinator, session: &Session) -> Vec<Vec<Cell>> {
    let (mut rows, mut reports) = (Vec::new(), coordinator.task_reports().await);
    let visible = coordinator.summaries(&session.identity).await;
    let visible: HashSet<_> = visible.into_iter().map(|it| it.query_id).collect();
    reports.retain(|report| visible.contains(&report.query_id));
    for report in reports {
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
