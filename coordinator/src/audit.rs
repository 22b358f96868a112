//! A query's line in the audit log.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;
use tributary_spi::Error;

use crate::{Coordinator, Query};

/// The tables that analysis has found, by their full names.
#[derive(Default, Clone)]
pub(crate) struct Touched {
    pub tables: BTreeSet<String>,
    pub written: Option<String>,
}

impl Coordinator {
    pub(crate) fn audit_end(&self, query: &Query, elapsed: Duration, error: Option<&Error>) {
        self.entrance.audit.record("query", || {
            let (session, touched) = (query.session(), query.touched.lock().clone());
            // Any other message may quote a value from a table, or a secret.
            let is_refusal = |it: &&Error| {
                use tributary_spi::ErrorCode::{PermissionDenied, QueryRejected};
                matches!(it.code, PermissionDenied | QueryRejected)
            };
            json!({
                "queryId": query.id(),
                "user": session.identity.user,
                "principal": session.identity.principal,
                "address": session.client_address,
                "source": session.source,
                "catalog": session.catalog,
                "schema": session.schema,
                "query": query.shown_sql(),
                "tables": touched.tables,
                "written": touched.written,
                "elapsedMillis": elapsed.as_millis() as u64,
                "error": error.map(|it| it.code.name()),
                "reason": error.filter(is_refusal).map(|it| &it.message),
            })
        });
    }
}
