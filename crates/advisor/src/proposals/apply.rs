//! Makes a proposal's change, checks that results are as before, and takes it back.

mod fingerprint;

use datafusion::common::ScalarValue;
use std::time::Duration;
use tributary_spi::{Error, ErrorCode, Result, Session};
use tributary_sql::{spell_identifier, spell_materialized_view, spell_text};

use self::fingerprint::Fingerprint;
use super::record::{Change, Proposal};
use super::{Advisor, Answer, SOURCE};
use crate::Name;

const VIEW_SWITCH: &str = "materialized_view_rewrite_enabled";
const INDEX_SWITCH: &str = "heuristicindex_filter_enabled";
const CUBE_SWITCH: &str = "enable_star_tree_index";
/// A shorter one is too uncertain to speak for a large view.
const TELLING_TIME: Duration = Duration::from_millis(20);

/// Runs statements with one user's rights.
pub(super) struct Actor<'a> {
    advisor: &'a Advisor,
    session: Session,
}

fn unmet(why: impl Into<String>) -> Error {
    Error::new(ErrorCode::GenericUserError, why)
}

impl Advisor {
    pub(super) fn acting_as(&self, user: &str) -> Actor<'_> {
        let session = Session {
            identity: self.host.identity_of(user),
            source: Some(SOURCE.to_owned()),
            ..Session::default()
        };
        Actor {
            advisor: self,
            session,
        }
    }
}

impl Actor<'_> {
    pub async fn run(&self, sql: String) -> Result<Answer> {
        self.advisor.host.run(sql, self.session.clone()).await
    }

    async fn run_without(&self, sql: String, switches: &[&str]) -> Result<Answer> {
        let properties = switches
            .iter()
            .map(|it| ((*it).to_owned(), "false".to_owned()))
            .collect();
        self.advisor
            .host
            .run(
                sql,
                Session {
                    properties,
                    ..self.session.clone()
                },
            )
            .await
    }

    async fn fingerprint(&self, query: &str, switches_off: &[&str]) -> Result<Fingerprint> {
        let mut answer = self.run_without(query.to_owned(), switches_off).await?;
        Ok(Fingerprint(
            answer.rows.pop().unwrap_or_default(),
            answer.cpu_time,
        ))
    }

    /// The query for the fingerprint of a table's rows. `rest` follows its name.
    async fn table_query(&self, table: &Name, rest: &str) -> Result<String> {
        let columns = self
            .run(format!("DESCRIBE {}", table.sql()))
            .await?
            .rows
            .len();
        Ok(Fingerprint::query(
            &format!("SELECT * FROM {} {rest}", table.sql()),
            &vec![false; columns],
        ))
    }

    async fn of_table(&self, table: &Name, rest: &str) -> Result<Fingerprint> {
        self.fingerprint(
            &self.table_query(table, rest).await?,
            &[VIEW_SWITCH, CUBE_SWITCH],
        )
        .await
    }

    /// Runs the query with something off, and then on. Returns also the CPU time of each run.
    async fn compare(
        &self,
        query: &str,
        off: &[&str],
        kept_off: &[&str],
    ) -> Result<(String, [Duration; 2])> {
        let all_off = [off, kept_off].concat();
        let (before, after) = (
            self.fingerprint(query, &all_off).await?,
            self.fingerprint(query, kept_off).await?,
        );
        if !before.agrees_with(&after)
            && !before.agrees_with(&self.fingerprint(query, &all_off).await?)
        {
            return Err(unmet(
                "The tables changed during the check. Approve it again when they are quiet",
            ));
        }
        Ok((before.require_same(&after)?, [before.1, after.1]))
    }

    /// Returns the result of the check. On a failure nothing is left changed, or the error says so.
    pub async fn apply(&self, proposal: &mut Proposal) -> Result<String> {
        if matches!(proposal.change, Change::DropTable | Change::DropView(_)) {
            let history = self.advisor.host.history().await?;
            if !history
                .unused(self.advisor.config.unused_after)
                .any(|(name, _)| *name == proposal.target)
            {
                return Err(unmet("It is no longer known to be unused"));
            }
            if self.advisor.host.is_needed(&proposal.target) {
                return Err(unmet(
                    "A materialized view, a cube or a job now depends on it",
                ));
            }
            // The history does not see other engines.
            let (log, age) = (
                proposal.target.with_suffix("$snapshots").sql(),
                self.advisor.config.unused_after.as_secs_f64(),
            );
            let sql = format!(
                "SELECT 1 FROM {log} WHERE operation <> 'replace' AND to_unixtime(committed_at) > to_unixtime(now()) - {age:e} LIMIT 1"
            );
            if !self.run(sql).await?.rows.is_empty() {
                return Err(unmet(
                    "It has been written lately, though by no statement of the history",
                ));
            }
        }
        let before = match &proposal.change {
            Change::DropTable => Some(self.of_table(&proposal.target, "").await?),
            Change::DropView(view)
                if self
                    .advisor
                    .host
                    .materialized_view(&proposal.target)
                    .as_ref()
                    != Some(view) =>
            {
                return Err(unmet("The view has been replaced or dropped since"));
            }
            _ => None,
        };
        let made = self.run(proposal.statement()).await?;
        let error = match self.check(proposal, &made, before).await {
            Ok(outcome) => return Ok(outcome),
            Err(error) => error,
        };
        Err(match self.undo(proposal).await {
            Ok(()) => error,
            Err(stuck) => unmet(format!(
                "{}. It could not be taken back: {}",
                error.message, stuck.message
            )),
        })
    }

    async fn check(
        &self,
        proposal: &mut Proposal,
        made: &Answer,
        before: Option<Fingerprint>,
    ) -> Result<String> {
        let (target, retired) = (proposal.target.clone(), proposal.retired_name());
        match &mut proposal.change {
            Change::View {
                sample: (sample, are_floats),
                most_rows,
                ..
            } => {
                let rows = self
                    .run(format!("REFRESH MATERIALIZED VIEW {}", target.sql()))
                    .await?
                    .written_rows;
                let query = Fingerprint::query(sample, are_floats);
                let plan = self
                    .run_without(format!("EXPLAIN {query}"), &[CUBE_SWITCH])
                    .await?
                    .rows;
                if !plan.iter().flatten().any(|text| {
                    text.to_string()
                        .contains(&format!("ScanExec: {},", target.0))
                }) {
                    return Err(unmet(
                        "The view does not answer the query that it was made for, or another does so better",
                    ));
                }
                let (outcome, [before, after]) =
                    self.compare(&query, &[VIEW_SWITCH], &[CUBE_SWITCH]).await?;
                // The first read of a table is also that of its footers.
                let after = after.min(self.fingerprint(&query, &[CUBE_SWITCH]).await?.1);
                if rows > *most_rows && (before < TELLING_TIME || after > before / 2) {
                    return Err(unmet(format!(
                        "The view would save too little: it has {rows} rows, and its query took {after:.1?} of CPU in place of {before:.1?}"
                    )));
                }
                Ok(format!(
                    "{outcome}, in {after:.1?} of CPU in place of {before:.1?}"
                ))
            }
            Change::Index { column, value } => {
                let query = self
                    .table_query(
                        &target,
                        &format!("WHERE {} = {value}", spell_identifier(column)),
                    )
                    .await?;
                Ok(self
                    .compare(&query, &[INDEX_SWITCH], &[VIEW_SWITCH])
                    .await?
                    .0)
            }
            Change::Rewrite { snapshots, .. } => {
                let (log, id) = (
                    target.with_suffix("$snapshots").sql(),
                    spell_text(&made.query_id),
                );
                let sql = format!(
                    "SELECT parent_id, snapshot_id FROM {log} WHERE starts_with(element_at(summary, 'tributary.query-id'), {id})"
                );
                let row = self.run(sql).await?.rows.pop().unwrap_or_default();
                let [ScalarValue::Int64(Some(old)), ScalarValue::Int64(Some(new))] = row[..] else {
                    return Err(unmet("There was nothing left to write anew"));
                };
                *snapshots = Some((old, new));
                let at = async |snapshot: i64| {
                    self.of_table(&target, &format!("FOR VERSION AS OF {snapshot}"))
                        .await
                };
                at(old).await?.require_same(&at(new).await?)
            }
            Change::DropTable => before
                .ok_or_else(|| Error::internal("The table was not read"))?
                .require_same(&self.of_table(&retired, "").await?),
            Change::DropView(_) => {
                Ok("No query had read it, and its tables still hold all that it had".to_owned())
            }
        }
    }

    pub async fn undo(&self, proposal: &Proposal) -> Result<()> {
        let target = proposal.target.sql();
        let sql = match &proposal.change {
            Change::View { .. } => format!("DROP MATERIALIZED VIEW IF EXISTS {target}"),
            Change::Index { .. } => format!("DROP INDEX IF EXISTS {}", proposal.index_name()),
            Change::Rewrite {
                snapshots: None, ..
            } => return Ok(()),
            Change::Rewrite {
                snapshots: Some((old, new)),
                ..
            } => {
                format!(
                    "ALTER TABLE {target} EXECUTE rollback_to_snapshot(snapshot_id => {old}, from_snapshot_id => {new})"
                )
            }
            Change::DropTable => format!(
                "ALTER TABLE {} RENAME TO {target}",
                proposal.retired_name().sql()
            ),
            Change::DropView(view) => {
                let (catalog, schema) = (view.view.catalog.clone(), view.view.schema.clone());
                let session = Session {
                    catalog,
                    schema,
                    time_zone: Some(view.zone.clone()),
                    ..self.session.clone()
                };
                // An earlier try may have failed after this step.
                if self
                    .advisor
                    .host
                    .materialized_view(&proposal.target)
                    .is_none_or(|it| it.view.sql != view.view.sql)
                {
                    self.advisor
                        .host
                        .run(spell_materialized_view(&target, view), session)
                        .await?;
                }
                format!("REFRESH MATERIALIZED VIEW {target}")
            }
        };
        self.run(sql).await.map(drop)
    }
}
