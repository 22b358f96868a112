//! OpenLineage's run events, with its column lineage facet.

use chrono::{SecondsFormat, Utc};
use itertools::Itertools;
use serde_json::{Map, Value, json};

use crate::lineage::{ColumnLineage, ColumnName, Lineage};
use crate::{Report, StatementReport};

pub const DEFAULT_NAMESPACE: &str = "tributary";
const PRODUCER: &str = concat!("urn:tributary:", env!("CARGO_PKG_VERSION"));
const EVENT_SCHEMA: &str = "https://openlineage.io/spec/2-0-2/OpenLineage.json#/$defs/RunEvent";
const FACET_SCHEMA: &str = "https://openlineage.io/spec/facets/1-2-0/ColumnLineageDatasetFacet.json#/$defs/ColumnLineageDatasetFacet";

/// One event for each statement that moves values, as if it had run. Consumers take the shape of a
/// job only from a run that is `COMPLETE`.
pub fn open_lineage(report: &Report, namespace: &str) -> Vec<Value> {
    let time = Utc::now().to_rfc3339_opts(SecondsFormat::Millis, true);
    let event = |(number, (statement, lineage)): (usize, (&StatementReport, &Lineage))| {
        let inputs = lineage
            .inputs
            .iter()
            .map(|name| json!({"namespace": namespace, "name": name}));
        let output = lineage.output.iter().map(|name| {
            json!({"namespace": namespace, "name": name, "facets": {"columnLineage": facet(lineage, namespace)}})
        });
        json!({
            "eventType": "COMPLETE",
            "eventTime": time,
            "producer": PRODUCER,
            "schemaURL": EVENT_SCHEMA,
            "run": {"runId": uuid::Uuid::new_v4().to_string()},
            "job": {"namespace": namespace, "name": format!("{}.{}", statement.file, number + 1)},
            "inputs": inputs.collect_vec(),
            "outputs": output.collect_vec(),
        })
    };
    let by_file = report
        .statements
        .chunk_by(|one, other| one.file == other.file);
    let traced = by_file.flat_map(|all| {
        all.iter()
            .filter_map(|it| Some((it, it.lineage.as_ref()?)))
            .enumerate()
    });
    traced.map(event).collect()
}

fn facet(lineage: &Lineage, namespace: &str) -> Value {
    let input = |name: &ColumnName, kind: &str, subtype: Value| {
        json!({
            "namespace": namespace,
            "name": name.table,
            "field": name.column,
            "transformations": [{"type": kind, "subtype": subtype}],
        })
    };
    let field = |column: &ColumnLineage| {
        let inputs = column
            .sources
            .iter()
            .map(|it| input(&it.name, "DIRECT", json!(it.transformation)));
        (
            column.name.clone(),
            json!({"inputFields": inputs.collect_vec()}),
        )
    };
    json!({
        "_producer": PRODUCER,
        "_schemaURL": FACET_SCHEMA,
        "fields": Map::from_iter(lineage.columns.iter().map(field)),
        "dataset": lineage.influences.iter().map(|it| input(&it.name, "INDIRECT", json!(it.role))).collect_vec(),
    })
}
