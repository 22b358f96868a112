//! The standard of each kind of proposal, and where the history falls short of it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use datafusion::common::{ScalarValue, human_readable_size};
use itertools::Itertools;
use tributary_exec::Digest;
use tributary_spi::TableName;

use super::Advisor;
use super::record::{Change, Proposal, State};
use crate::drafts::{Draft, Joined, view_for};
use crate::record::Lookup;
use crate::warehouse::last_used;
use crate::{History, Name, Record};

/// A view with this share of the rows of its largest table is taken to be worth them.
const VIEW_SHARE: u64 = 4;
const LEAST_SMALL_FILES: i64 = 10;
/// Each takes two dry runs. Those that are read most often come first.
const MOST_TABLES_EXAMINED: usize = 100;

/// Drafts with the same joins, and the columns that one view would need for them all.
struct Family<'a> {
    joined: &'a Joined,
    columns: BTreeSet<&'a String>,
    runs: Vec<(&'a Record, &'a Draft)>,
}

impl Advisor {
    /// Those that would save the most come first.
    pub(super) async fn detect(&self, history: &History, known: &[Proposal]) -> Vec<Proposal> {
        let mut found = Vec::from_iter(
            self.families(history)
                .iter()
                .filter_map(|it| self.view(history, it, known)),
        );
        found.extend(self.indexes(history));
        found.sort_by_key(|it| Reverse(it.saving_micros));
        found.extend(self.rewrites(history).await);
        found.extend(self.drops(history));
        found
    }

    fn is_plain_table(&self, name: &Name) -> bool {
        !name.0.name.table.contains('$')
            && !self.host.is_cube(name)
            && self.host.materialized_view(name).is_none()
    }

    /// One whose columns are among those of a wider one joins that.
    fn families<'a>(&self, history: &'a History) -> Vec<Family<'a>> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (record, evidence) in history
            .records
            .iter()
            .filter_map(|it| Some((it, it.users_evidence()?)))
        {
            for draft in &evidence.drafts {
                let columns = BTreeSet::from_iter(draft.columns());
                alike
                    .entry((&draft.joined, Reverse(columns.len()), columns))
                    .or_default()
                    .push((record, draft));
            }
        }
        let mut families = Vec::<Family<'_>>::new();
        for ((joined, _, columns), runs) in alike {
            let mut wider = families
                .iter_mut()
                .rev()
                .take_while(|it| it.joined == joined);
            match wider.find(|it| it.columns.is_superset(&columns)) {
                Some(family) => family.runs.extend(runs),
                // One that is too rare must not widen the view of others.
                None if runs.len() < self.config.min_runs => {}
                None if joined.tables.iter().all(|(name, _)| {
                    self.is_plain_table(name)
                        && history.usage.tables.get(name).is_some_and(|it| it.exists())
                }) =>
                {
                    families.push(Family {
                        joined,
                        columns,
                        runs,
                    });
                }
                None => {}
            }
        }
        families
    }

    fn view(
        &self,
        history: &History,
        Family {
            joined,
            columns,
            runs,
        }: &Family<'_>,
        known: &[Proposal],
    ) -> Option<Proposal> {
        let subject = format!(
            "view {}",
            String::from(Digest::of(&format!("{joined:?} {columns:?}")))
        );
        let applied = known
            .iter()
            .filter(|it| it.subject == subject && it.state == State::Applied)
            .map(|it| it.changed)
            .max();
        let unserved = Vec::from_iter(
            runs.iter()
                .filter(|(record, _)| Some(record.created) > applied),
        );
        let (_, latest) = unserved
            .iter()
            .max_by_key(|(record, _)| record.created)
            .filter(|_| unserved.len() >= self.config.min_runs)?;
        let largest = &latest.largest.0;
        let (catalog, schema) = self
            .config
            .view_schema
            .clone()
            .unwrap_or((largest.catalog.clone(), largest.name.schema.clone()));
        if !self.host.keeps_snapshots(&catalog) {
            return None;
        }
        let (query, order) = view_for(&Vec::from_iter(runs.iter().map(|(_, draft)| *draft)))?;
        let change = Change::View {
            query,
            order,
            sample: latest.sample(),
            most_rows: latest.largest_rows / VIEW_SHARE,
        };
        let target = Name::new(
            &catalog,
            &TableName::new(schema, format!("advised_{}", largest.name.table)),
        );
        let micros: u64 = unserved.iter().map(|(_, draft)| draft.cpu_micros).sum();
        let standard = format!(
            "An aggregate over the same joins that has run {} times is kept in a view",
            self.config.min_runs
        );
        let tables: BTreeSet<_> = joined.tables.iter().map(|(name, _)| name.clone()).collect();
        let evidence = format!(
            "{} aggregates over {} took {:.1} s of CPU",
            unserved.len(),
            tables.iter().join(", "),
            micros as f64 / 1e6
        );
        let users = Vec::from_iter(runs.iter().map(|(record, _)| &record.user));
        Some(Proposal {
            subject,
            tables,
            saving_micros: Some(micros - micros / unserved.len() as u64),
            users: users.iter().copied().cloned().collect(),
            ..Proposal::new(
                change,
                &target,
                owner(history, &latest.largest, &users)?,
                standard,
                evidence,
            )
        })
    }

    fn indexes(&self, history: &History) -> Vec<Proposal> {
        let mut by_column = BTreeMap::<_, Vec<(&Record, &Lookup)>>::new();
        for (record, evidence) in history
            .records
            .iter()
            .filter_map(|it| Some((it, it.users_evidence()?)))
        {
            for lookup in &evidence.lookups {
                by_column
                    .entry((&lookup.table, &lookup.column))
                    .or_default()
                    .push((record, lookup));
            }
        }
        by_column.retain(|(table, column), runs| {
            let exists = history
                .usage
                .tables
                .get(table)
                .is_some_and(|it| it.exists());
            exists && runs.len() >= self.config.min_runs && !self.host.has_index(table, column)
        });
        let proposal = |((table, column), runs): ((&Name, &String), Vec<(&Record, &Lookup)>)| {
            let change = Change::Index {
                column: column.clone(),
                value: runs.last()?.1.value.clone(),
            };
            let micros: u64 = runs.iter().map(|(_, it)| it.cpu_micros).sum();
            let standard = format!(
                "A column is indexed if {} queries looked up values of it, read at least {} splits, and kept under 1% of the rows",
                self.config.min_runs,
                Lookup::LEAST_SPLITS
            );
            let evidence = format!(
                "{} lookups by {column} took {:.1} s of CPU",
                runs.len(),
                micros as f64 / 1e6
            );
            let users = Vec::from_iter(runs.iter().map(|(record, _)| &record.user));
            let new = Proposal::new(
                change,
                table,
                owner(history, table, &users)?,
                standard,
                evidence,
            );
            Some(Proposal {
                subject: format!("{} {column}", new.subject),
                saving_micros: Some(micros),
                users: users.into_iter().cloned().collect(),
                ..new
            })
        };
        by_column.into_iter().filter_map(proposal).collect()
    }

    async fn rewrites(&self, history: &History) -> Vec<Proposal> {
        let of_users = history
            .records
            .iter()
            .filter(|it| it.users_evidence().is_some());
        let mut tables = Vec::from_iter(
            of_users
                .flat_map(|it| it.reads.iter().map(|name| (name, &it.user)))
                .into_group_map(),
        );
        tables.retain(|(name, _)| {
            self.host.keeps_snapshots(&name.0.catalog) && self.is_plain_table(name)
        });
        tables.retain(|(name, _)| history.usage.tables.get(name).is_some_and(|it| it.exists()));
        tables.sort_by_key(|(name, readers)| (Reverse(readers.len()), *name));
        tables.truncate(MOST_TABLES_EXAMINED);
        let mut found = Vec::new();
        for (table, readers) in tables {
            for (recompresses, least_files) in [(false, LEAST_SMALL_FILES), (true, 1)] {
                let (files, bytes) = self
                    .dry_run(
                        table,
                        if recompresses {
                            "recompress"
                        } else {
                            "optimize"
                        },
                    )
                    .await;
                let standard = match recompresses {
                    true => "A table that is read keeps its files in zstd".to_owned(),
                    false => format!(
                        "A table that is read has fewer than {LEAST_SMALL_FILES} files that are small or have deletes"
                    ),
                };
                let evidence = format!(
                    "It has {files} files to replace, of {} in all",
                    human_readable_size(bytes as usize)
                );
                let owner = owner(history, table, &readers).filter(|_| files >= least_files);
                found.extend(owner.map(|it| {
                    Proposal::new(
                        Change::Rewrite {
                            recompresses,
                            snapshots: None,
                        },
                        table,
                        it,
                        standard,
                        evidence,
                    )
                }));
            }
        }
        found
    }

    /// The files that the procedure would replace, and their size.
    async fn dry_run(&self, table: &Name, procedure: &str) -> (i64, i64) {
        let sql = format!(
            "ALTER TABLE {} EXECUTE {procedure}(dry_run => true)",
            table.sql()
        );
        let rows = match self.acting_as(&self.config.user).run(sql).await {
            Ok(answer) => answer.rows,
            Err(error) => {
                tracing::info!(%table, error = error.code.name(), "The advisor cannot look into a table");
                Vec::new()
            }
        };
        rows.iter().fold((0, 0), |sum, row| match row[..] {
            [
                _,
                _,
                ScalarValue::Int64(Some(files)),
                ScalarValue::Int64(Some(bytes)),
                ..,
            ] => (sum.0 + files, sum.1 + bytes),
            _ => sum,
        })
    }

    fn drops(&self, history: &History) -> Vec<Proposal> {
        let unused = history
            .unused(self.config.unused_after)
            .filter(|(name, _)| {
                self.host.keeps_snapshots(&name.0.catalog)
                    && !self.host.is_cube(name)
                    && !self.host.is_needed(name)
            });
        let proposal = |(name, last): (&Name, i64)| {
            let change = self
                .host
                .materialized_view(name)
                .map_or(Change::DropTable, |it| Change::DropView(Box::new(it)));
            let standard = format!(
                "What nothing has read or written for {} is dropped",
                spelled(self.config.unused_after)
            );
            Some(Proposal::new(
                change,
                name,
                history.last_writer(name)?,
                standard,
                last_used(last),
            ))
        };
        unused.filter_map(proposal).collect()
    }
}

/// Its last writer, or else the user who is named most often.
fn owner<'a>(history: &'a History, table: &Name, users: &[&'a String]) -> Option<&'a String> {
    let keenest = || {
        users
            .iter()
            .copied()
            .counts()
            .into_iter()
            .max_by_key(|(user, count)| (*count, *user))
    };
    history
        .last_writer(table)
        .or_else(|| keenest().map(|(user, _)| user))
}

fn spelled(time: std::time::Duration) -> String {
    match time.as_secs() / (24 * 3600) {
        days @ 2.. => format!("{days} days"),
        _ => format!("{time:?}"),
    }
}
