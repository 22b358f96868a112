//! Checks a statement that analysis has passed, before any of it runs.

use itertools::Itertools;
use tributary_check::{Environment, Finding, Level, Purpose, Request, Source};
use tributary_spi::{Catalogs, Error, ErrorCode, Location, Result, Session};
use tributary_sql::{Analysis, Usage};

use super::catalogs::LiveCatalogs;
use crate::{Coordinator, Query};

/// A client is sent them again with every page.
const MOST_WARNINGS: usize = 20;

pub(crate) struct Gate<'a> {
    pub coordinator: &'a Coordinator,
    pub query: &'a Query,
    pub catalogs: &'a Catalogs,
    pub session: &'a Session,
    pub usage: &'a Usage,
}

impl Gate<'_> {
    pub async fn pass(&self, sql: String, analysis: &Analysis) -> Result<()> {
        let is_wanted = match analysis {
            Analysis::Validate(_) => true,
            // They run nothing. A plan is also how to learn why a query is blocked.
            Analysis::Explain { analyze: false, .. } | Analysis::ChangeSession { .. } => false,
            _ => self.coordinator.config.check.is_gate_on,
        };
        if !is_wanted {
            return Ok(());
        }
        let precheck = &self.coordinator.precheck;
        let request = Request {
            files: vec![Source {
                name: String::new(),
                sql,
            }],
            ..Request::default()
        };
        let environment = Environment {
            purpose: Purpose::Gate,
            policy: &precheck.policy(),
            session: self.session,
            metadata: &LiveCatalogs::new(self.coordinator, self.catalogs, self.session, self.usage),
            has_all_catalogs: true,
        };
        let report = tributary_check::check(&request, environment).await?;
        // Another attempt at the query finds the same.
        if !self.session.query_id.contains('.') {
            precheck.count(&report);
        }
        let (blocks, warnings): (Vec<_>, Vec<_>) = report
            .findings
            .iter()
            .partition(|it| it.level == Level::Block);
        for finding in warnings.into_iter().take(MOST_WARNINGS) {
            let message = format!(
                "line {}:{}: {}",
                finding.line,
                finding.column,
                with_rule(finding)
            );
            self.query.warnings.add_finding(&finding.rule, message);
        }
        let Some(first) = blocks.first() else {
            return Ok(());
        };
        let reasons = blocks
            .iter()
            .unique_by(|it| &it.rule)
            .map(|it| with_rule(it))
            .join("; ");
        let at = Location {
            line: first.line as u32,
            column: first.column as u32,
        };
        Err(Error::new(
            ErrorCode::QueryRejected,
            format!("Blocked by the pre-check: {reasons}"),
        )
        .at(at))
    }
}

fn with_rule(finding: &Finding) -> String {
    format!("{} [{}]", finding.sentences(), finding.rule)
}
