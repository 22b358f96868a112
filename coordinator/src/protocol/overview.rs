//! `/v1/session` and `/v1/cluster`: who is asking, and the nodes, links and jobs at a glance.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::{Extension, Json};
use futures::future::join_all;
use http::HeaderMap;
use serde_json::{Value, json};
use tributary_spi::{Action, Catalog, Identity, Privilege, Rights, Session, TableName, denied};

use super::{Rejection, forbidden};
use crate::{Caller, Coordinator, Member, SYSTEM_CATALOG};

const LONGEST_PROBE: Duration = Duration::from_secs(2);

pub async fn session(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Json<Value>, Rejection> {
    Ok(Json(json!({
        "user": caller.identity(&headers).map_err(forbidden)?.user,
        "signedIn": caller.principal().is_some(),
        "nodeId": coordinator.node_id(),
        "version": env!("CARGO_PKG_VERSION"),
        "environment": coordinator.config.environment,
    })))
}

pub async fn cluster(
    State(coordinator): State<Arc<Coordinator>>,
    Extension(caller): Extension<Caller>,
    headers: HeaderMap,
) -> Result<Json<Value>, Rejection> {
    let who = caller
        .require(&headers, Action::RunQueries)
        .map_err(forbidden)?;
    let may_read = |table: &TableName| {
        coordinator
            .entrance
            .access
            .on_table(&who, SYSTEM_CATALOG, table)
            .has(Privilege::Select)
    };
    if !may_read(&TableName::new("runtime", "nodes")) {
        return Err(forbidden(denied("select from table system.runtime.nodes")));
    }
    let catalogs = coordinator.catalogs.pin();
    // A catalog that holds catalogs is another data centre.
    let links = Vec::from_iter(
        catalogs
            .visible_names(&who)
            .filter_map(|name| catalogs.get(name))
            .filter(|catalog| catalog.connector.nested(SYSTEM_CATALOG).is_some())
            .map(|catalog| link(&coordinator, &who, catalog)),
    );
    let jobs_table = TableName::new("runtime", "jobs");
    let columns = crate::system::find(&jobs_table)
        .map(|it| it.columns)
        .unwrap_or_default();
    let jobs = coordinator
        .job_rows(&who)
        .await
        .into_iter()
        .filter(|_| may_read(&jobs_table));
    let jobs = Vec::from_iter(jobs.map(|row| {
        Value::from_iter(
            columns
                .iter()
                .zip(row)
                .map(|((name, ty), cell)| (*name, cell.into_json(ty))),
        )
    }));
    let links = join_all(links).await;
    Ok(Json(json!({
        "nodes": Vec::from_iter(coordinator.nodes().iter().map(|it| node(&coordinator, it))),
        "hasQuorum": coordinator.has_quorum(),
        "links": links,
        "jobs": jobs,
    })))
}

fn node(coordinator: &Coordinator, member: &Member) -> Value {
    let is_this = member.node_id == coordinator.node_id();
    json!({
        "nodeId": member.node_id,
        "uri": member.http_uri.as_ref().map(|uri| uri.as_str().trim_end_matches('/')),
        "coordinator": member.coordinates,
        "worker": member.works || coordinator.members.all().iter().any(|it| it.node_id == member.node_id && it.works),
        "active": if is_this { coordinator.is_active() } else { coordinator.peers.is_active(&member.node_id) },
        "leaving": member.leaving,
        "threads": member.threads,
        "tasks": member.load.tasks,
        "memoryBytes": member.load.memory_bytes,
        "memoryLimitBytes": member.load.memory_limit_bytes,
        "spillBytes": member.load.spill_bytes,
    })
}

/// Asks the other cluster for its catalogs, as that user's query would.
async fn link(coordinator: &Coordinator, who: &Identity, catalog: Catalog) -> Value {
    let ask = async {
        catalog
            .connector
            .nested_names(&coordinator.begin(Session {
                identity: who.clone(),
                ..Session::default()
            })?)
            .await
    };
    let began = Instant::now();
    let error = match tokio::time::timeout(LONGEST_PROBE, ask).await {
        Ok(outcome) => outcome.err().map(|it| it.message),
        Err(_) => Some(format!("No answer in {LONGEST_PROBE:?}")),
    };
    json!({
        "catalog": catalog.name,
        "reachable": error.is_none(),
        "latencyMs": error.is_none().then(|| began.elapsed().as_secs_f64() * 1000.0),
        "error": error,
    })
}
