//! The table function `system.table_changes`: the rows that came and went between two snapshots.

use iceberg::spec::{Operation, SnapshotRef};
use tributary_spi::{
    Column, Error, ErrorCode, PropertyList, Result, Scan, SqlType, Table, TableName, Value, Zone,
};

use crate::Iceberg;
use crate::describe::Reading;
use crate::plan::{Task, by_path};
use crate::table::{OpenTable, Shown};

pub const PARAMETERS: &[&str] = &[
    "schema_name",
    "table_name",
    "start_snapshot_id",
    "end_snapshot_id",
];

impl Iceberg {
    pub async fn changes_table(&self, mut arguments: PropertyList) -> Result<Table> {
        let name = TableName::new(
            arguments.required_text(PARAMETERS[0])?.to_lowercase(),
            arguments.required_text(PARAMETERS[1])?.to_lowercase(),
        );
        let (start, end) = (
            arguments.required_integer(PARAMETERS[2])?,
            arguments.required_integer(PARAMETERS[3])?,
        );
        let mut table = self.require(&name).await?.at(end)?;
        table.metadata.snapshot(start)?;
        steps(&table, start)?;
        table.handle.shown = Shown::ChangesSince(start);
        let extra = vec![
            Column::new("_change_type", SqlType::VARCHAR),
            Column::new("_change_version_id", SqlType::Bigint),
            Column::new(
                "_change_timestamp",
                SqlType::TimestampWithZone(3, Zone::UTC),
            ),
            Column::new("_change_ordinal", SqlType::Integer),
        ];
        table.into_table(name, extra)
    }

    pub async fn changed_files(
        &self,
        table: &OpenTable,
        start: i64,
        scan: &Scan,
    ) -> Result<Vec<Reading>> {
        let mut readings = Vec::new();
        let changes = steps(table, start)?
            .into_iter()
            .filter(|it| it.summary().operation != Operation::Replace);
        for (ordinal, snapshot) in Vec::from_iter(changes).into_iter().enumerate() {
            let before = self
                .tasks(
                    table,
                    snapshot.parent_snapshot_id(),
                    scan.whole_constraint(),
                )
                .await?;
            let after = self
                .tasks(table, Some(snapshot.snapshot_id()), scan.whole_constraint())
                .await?;
            let (was, is) = (by_path(&before), by_path(&after));
            let reading = |kind: &str, task: &Task, deleted_by| Reading {
                task: task.clone(),
                deleted_by,
                extra: vec![
                    Value::Text(kind.to_owned()),
                    Value::Integer(snapshot.snapshot_id()),
                    Value::Integer(snapshot.timestamp_ms().saturating_mul(1000)),
                    Value::Integer(ordinal as i64),
                ],
            };
            readings.extend(
                after
                    .iter()
                    .filter(|it| !was.contains_key(it.path()))
                    .map(|it| reading("insert", it, None)),
            );
            for task in &before {
                match is.get(task.path()) {
                    None => readings.push(reading("delete", task, None)),
                    Some(kept) if kept.has_same_deletes(task) => {}
                    Some(kept) => {
                        readings.push(reading("delete", task, Some(kept.deletes.clone())))
                    }
                }
            }
        }
        Ok(readings)
    }
}

fn steps(table: &OpenTable, start: i64) -> Result<Vec<&SnapshotRef>> {
    let unrelated = || {
        Error::new(
            ErrorCode::InvalidFunctionArgument,
            format!("Starting snapshot {start} is not an ancestor of the end snapshot"),
        )
    };
    table
        .metadata
        .steps(Some(start), table.handle.snapshot)
        .ok_or_else(unrelated)
}
