//! `system.history`: the records of queries, and what is made of them.

use itertools::Itertools;
use tributary_advisor::{Record, reports};
use tributary_spi::Session;
use tributary_spi::SqlType::{Bigint, Boolean, Double};

use super::runtime::TIME;
use super::{Source, SystemTable, TEXT};
use crate::Coordinator;
use crate::rows::Cell;

type Rows = Vec<Vec<Cell>>;

pub(super) static TABLES: &[SystemTable] = &[
    SystemTable {
        name: "costs",
        columns: &[
            ("dimension", TEXT),
            ("name", TEXT),
            ("queries", Bigint),
            ("time_ms", Double),
            ("percent", Double),
        ],
        source: Source::Coordinators(|coordinator, session| Box::pin(costs(coordinator, session))),
    },
    SystemTable {
        name: "functions",
        columns: &[("query_id", TEXT), ("function", TEXT), ("cpu_ms", Double)],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(per_query(coordinator, session, functions))
        }),
    },
    SystemTable {
        name: "health",
        columns: &[("finding", TEXT), ("table_name", TEXT), ("detail", TEXT)],
        source: Source::Coordinators(|coordinator, session| Box::pin(health(coordinator, session))),
    },
    SystemTable {
        name: "lineage",
        columns: &[
            ("query_id", TEXT),
            ("target_table", TEXT),
            ("target_column", TEXT),
            ("source_table", TEXT),
            ("source_column", TEXT),
            ("is_copy", Boolean),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(per_query(coordinator, session, lineage))
        }),
    },
    SystemTable {
        name: "operators",
        columns: &[
            ("query_id", TEXT),
            ("stage", Bigint),
            ("position", Bigint),
            ("depth", Bigint),
            ("operator", TEXT),
            ("detail", TEXT),
            ("output_rows", Bigint),
            ("output_bytes", Bigint),
            ("cpu_ms", Double),
            ("memory_bytes", Bigint),
            ("spilled_bytes", Bigint),
            ("skipped_rows", Bigint),
            ("skipped_splits", Bigint),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(per_query(coordinator, session, operators))
        }),
    },
    SystemTable {
        name: "phases",
        columns: &[
            ("query_id", TEXT),
            ("phase", TEXT),
            ("start_ms", Double),
            ("duration_ms", Double),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(per_query(coordinator, session, phases))
        }),
    },
    SystemTable {
        name: "proposals",
        columns: &[
            ("id", Bigint),
            ("kind", TEXT),
            ("state", TEXT),
            ("target", TEXT),
            ("owner", TEXT),
            ("standard", TEXT),
            ("evidence", TEXT),
            ("saving_ms", Double),
            ("statement", TEXT),
            ("rollback", TEXT),
            ("outcome", TEXT),
            ("approver", TEXT),
            ("created", TIME),
            ("apply_after", TIME),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(proposals(coordinator, session))
        }),
    },
    SystemTable {
        name: "queries",
        columns: &[
            ("query_id", TEXT),
            ("query", TEXT),
            ("state", TEXT),
            ("user", TEXT),
            ("source", TEXT),
            ("catalog", TEXT),
            ("schema", TEXT),
            ("coordinator", TEXT),
            ("created", TIME),
            ("elapsed_ms", Double),
            ("cpu_ms", Double),
            ("peak_memory_bytes", Bigint),
            ("spilled_bytes", Bigint),
            ("input_rows", Bigint),
            ("physical_input_bytes", Bigint),
            ("output_rows", Bigint),
            ("error_code", TEXT),
            ("signature", TEXT),
            ("template", TEXT),
            ("written_table", TEXT),
            ("tuning", TEXT),
            ("plan", TEXT),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(per_query(coordinator, session, query))
        }),
    },
    SystemTable {
        name: "repeats",
        columns: &[
            ("kind", TEXT),
            ("signature", TEXT),
            ("same_literals", Boolean),
            ("tables", TEXT),
            ("runs", Bigint),
            ("queries", Bigint),
            ("cpu_ms", Double),
            ("saving_ms", Double),
            ("example_query_id", TEXT),
        ],
        source: Source::Coordinators(|coordinator, session| {
            Box::pin(repeats(coordinator, session))
        }),
    },
    SystemTable {
        name: "tables",
        columns: &[
            ("name", TEXT),
            ("layer", TEXT),
            ("reads", Bigint),
            ("readers", Bigint),
            ("writes", Bigint),
            ("derived_tables", Bigint),
            ("depth", Bigint),
            ("last_read", TIME),
            ("last_written", TIME),
            ("last_writer", TEXT),
        ],
        source: Source::Coordinators(|coordinator, session| Box::pin(tables(coordinator, session))),
    },
];

/// Puts the query's id before each of the rows.
async fn per_query(
    coordinator: &Coordinator,
    session: &Session,
    rows: fn(&Record) -> Rows,
) -> Rows {
    let mut all = Vec::new();
    for record in coordinator.history_for(&session.identity).await.records {
        let with_id = |row: Vec<Cell>| {
            std::iter::once(record.query_id.as_str().into())
                .chain(row)
                .collect()
        };
        all.extend(rows(&record).into_iter().map(with_id));
    }
    all
}

fn query(record: &Record) -> Rows {
    vec![vec![
        record.query.as_str().into(),
        record.state.as_str().into(),
        record.user.as_str().into(),
        record.source.clone().into(),
        record.catalog.clone().into(),
        record.schema.clone().into(),
        record.coordinator.as_str().into(),
        Cell::time(record.created),
        Cell::millis(record.elapsed_micros),
        Cell::millis(record.cpu_micros),
        record.peak_memory_bytes.into(),
        record.spilled_bytes.into(),
        record.input_rows.into(),
        record.physical_input_bytes.into(),
        record.output_rows.into(),
        record.error_code.clone().into(),
        record.signature.map(|it| String::from(it.exact)).into(),
        record.signature.map(|it| String::from(it.template)).into(),
        record.writes.as_ref().map(ToString::to_string).into(),
        Some(record.tuning.join("\n"))
            .filter(|it| !it.is_empty())
            .into(),
        record.plan_text().into(),
    ]]
}

fn phases(record: &Record) -> Rows {
    record
        .phases
        .iter()
        .map(|it| {
            vec![
                it.name.text().into(),
                Cell::millis(it.start_micros),
                Cell::millis(it.duration_micros),
            ]
        })
        .collect()
}

fn operators(record: &Record) -> Rows {
    let mut rows = Vec::new();
    for stage in &record.stages {
        rows.extend((0_u64..).zip(&stage.operators).map(|(position, it)| {
            vec![
                u64::from(stage.number).into(),
                position.into(),
                (it.depth as u64).into(),
                it.name.as_str().into(),
                it.detail.as_str().into(),
                it.rows.into(),
                it.bytes.into(),
                Cell::millis(it.cpu_micros),
                it.memory_bytes.into(),
                it.spilled_bytes.into(),
                it.skipped_rows.into(),
                it.skipped_splits.into(),
            ]
        }));
    }
    rows
}

fn functions(record: &Record) -> Rows {
    record
        .functions
        .iter()
        .map(|(name, micros)| vec![name.as_str().into(), Cell::millis(*micros)])
        .collect()
}

fn lineage(record: &Record) -> Rows {
    let (target, mut rows) = (
        Cell::from(record.writes.as_ref().map(ToString::to_string)),
        Vec::new(),
    );
    for column in &record.lineage {
        rows.extend(column.sources.iter().map(|it| {
            vec![
                target.clone(),
                column.column.as_str().into(),
                it.table.to_string().into(),
                it.column.as_str().into(),
                it.is_copy.into(),
            ]
        }));
    }
    rows
}

async fn costs(coordinator: &Coordinator, session: &Session) -> Rows {
    let costs = reports::costs(&coordinator.history_for(&session.identity).await.records);
    costs
        .into_iter()
        .map(|it| {
            vec![
                it.dimension.into(),
                it.name.into(),
                it.queries.into(),
                Cell::millis(it.micros),
                it.percent.into(),
            ]
        })
        .collect()
}

async fn repeats(coordinator: &Coordinator, session: &Session) -> Rows {
    let row = |it: reports::Repeat| {
        vec![
            format!("{:?}", it.kind).to_lowercase().into(),
            String::from(it.signature).into(),
            it.has_same_literals.into(),
            it.tables.iter().join(", ").into(),
            it.runs.into(),
            it.queries.into(),
            Cell::millis(it.cpu_micros),
            Cell::millis(it.saving_micros),
            it.example.into(),
        ]
    };
    reports::repeats(&coordinator.history_for(&session.identity).await.records)
        .into_iter()
        .map(row)
        .collect()
}

async fn tables(coordinator: &Coordinator, session: &Session) -> Rows {
    let tables = coordinator
        .warehouse_for(&session.identity)
        .await
        .tables
        .into_iter();
    let rows = tables.map(|it| {
        vec![
            it.name.to_string().into(),
            it.layer.into(),
            it.reads.into(),
            it.readers.into(),
            it.writes.into(),
            it.derived_tables.into(),
            it.depth.into(),
            Cell::time(it.last_read),
            Cell::time(it.last_written),
            it.last_writer.into(),
        ]
    });
    rows.collect()
}

async fn health(coordinator: &Coordinator, session: &Session) -> Rows {
    let findings = coordinator.warehouse_for(&session.identity).await.findings;
    findings
        .into_iter()
        .map(|it| {
            vec![
                it.finding.into(),
                it.table.to_string().into(),
                it.detail.into(),
            ]
        })
        .collect()
}

async fn proposals(coordinator: &Coordinator, session: &Session) -> Rows {
    let rows = coordinator
        .proposals_for(&session.identity)
        .await
        .into_iter()
        .map(|it| {
            vec![
                (it.id as u64).into(),
                it.kind.into(),
                it.state.into(),
                it.target.into(),
                it.owner.into(),
                it.standard.into(),
                it.evidence.into(),
                it.saving_ms.into(),
                it.statement.into(),
                it.rollback.into(),
                it.outcome.into(),
                it.approver.into(),
                Cell::time(it.created),
                Cell::time(it.apply_after),
            ]
        });
    rows.collect()
}
