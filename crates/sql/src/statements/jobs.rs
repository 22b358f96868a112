//! `CREATE JOB`, and the statements on jobs that exist.

use datafusion::logical_expr::{JoinType, LogicalPlan};
use datafusion::sql::sqlparser::ast::{Ident, Query};
use itertools::Itertools;
use tributary_spi::{
    Catalog, Column, Error, FullName, Privilege, PropertyOwner, Result, SqlType, WriteTarget,
    refuse,
};

use super::Analyzer;
use super::write::{query_columns, require_distinct_names};
use crate::analysis::{Analysis, JobWork, NewJob};
use crate::planner::TablePath;
use crate::syntax::{JobBody, JobStatement, fold, parse};

/// The type that a replica has for a database's. JSON becomes its text.
pub fn replica_type(catalog: &Catalog, ty: &SqlType) -> SqlType {
    match ty {
        SqlType::Json => SqlType::VARCHAR,
        other => catalog.connector.stored_type(other),
    }
}

fn full_name(TablePath { catalog, name }: TablePath) -> FullName {
    FullName { catalog, name }
}

/// How often the plan scans that table, given that each of its rows counts on its own. If not, the
/// result would depend on where one step ends and the next begins.
fn scans_row_by_row(plan: &LogicalPlan, table: &str) -> Result<usize, &'static str> {
    let below: Vec<_> = plan
        .inputs()
        .into_iter()
        .map(|it| scans_row_by_row(it, table))
        .try_collect()?;
    match (plan, below.as_slice()) {
        (LogicalPlan::TableScan(scan), _) => Ok(usize::from(scan.table_name.table() == table)),
        (_, below) if below.iter().all(|it| *it == 0) => Ok(0),
        (LogicalPlan::Join(join), &[left, right]) => match join.join_type {
            JoinType::Inner => Ok(left + right),
            JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark
                if right == 0 =>
            {
                Ok(left)
            }
            JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark
                if left == 0 =>
            {
                Ok(right)
            }
            _ => Err("put it in a subquery or on the optional side of a join"),
        },
        (LogicalPlan::Sort(sort), &[count]) if sort.fetch.is_none() => Ok(count),
        (
            LogicalPlan::Projection(_)
            | LogicalPlan::Filter(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::Unnest(_)
            | LogicalPlan::Extension(_),
            &[count],
        ) => Ok(count),
        _ => Err("aggregate, rank, limit or unite its rows"),
    }
}

impl Analyzer<'_> {
    pub(super) async fn show_jobs(self) -> Result<Analysis> {
        let query = parse("SELECT * FROM system.runtime.jobs ORDER BY name")?;
        self.enter(&query, &[]).resolve(&query.kind).await
    }

    pub(super) async fn job_statement(self, statement: &JobStatement) -> Result<Analysis> {
        let (name, if_not_exists, properties, written, body) = match statement {
            JobStatement::Create {
                name,
                if_not_exists,
                properties,
                target,
                body,
            } => (name, *if_not_exists, properties, target, body),
            JobStatement::Change {
                name,
                if_exists,
                verb,
            } => {
                return Ok(Analysis::ChangeJob {
                    name: fold(name),
                    if_exists: *if_exists,
                    verb: *verb,
                });
            }
        };
        if self.statement.parameter_count() > 0 {
            return Err(Error::not_supported("A job cannot have parameters"));
        }
        let path = self.names.table_path(written)?;
        let catalog = self.names.catalog(&path.catalog)?;
        if !catalog.connector.takes_jobs() {
            return Err(refuse("being the target of a job"));
        }
        let exists = self.names.find_table(&path).await?.is_some();
        let (work, columns, needed): (_, _, &[_]) = match body {
            JobBody::Maintain => (
                JobWork::Maintain,
                self.names.table(&path).await.map(|_| Vec::new())?,
                &[Privilege::Ownership],
            ),
            JobBody::Replicate(source) => {
                let source = self.names.table(&self.names.table_path(source)?).await?;
                self.require_whole("replicate", &source.catalog.name, &source.table.name)?;
                let column = |it: &Column| Column {
                    comment: it.comment.clone(),
                    ..Column::new(&it.name, replica_type(&catalog, &it.ty))
                };
                let columns = source.table.visible_columns().map(column).collect();
                (
                    JobWork::Replicate(full_name(source.path())),
                    columns,
                    &[Privilege::Insert, Privilege::Delete, Privilege::Ownership],
                )
            }
            JobBody::Insert {
                start,
                columns,
                query,
            } => {
                let insert = start.and_then(|at| self.statement.text_from(at));
                let insert = insert
                    .ok_or_else(|| Error::internal("The job's statement has no position"))?
                    .to_owned();
                let (source, found) = self
                    .topic_of(query, columns.as_deref(), (!exists).then_some(&catalog))
                    .await?;
                if exists {
                    self.authorize(
                        &self
                            .insert(written, columns.as_deref(), query, false)
                            .await?,
                    )?;
                }
                (
                    JobWork::Ingest { source, insert },
                    found,
                    &[Privilege::Insert],
                )
            }
        };
        for privilege in needed {
            self.require_on(*privilege, "create a job for", &path.catalog, &path.name)?;
        }
        let mut new_table = None;
        if !exists {
            self.require_on(
                Privilege::Ownership,
                "create table",
                &path.catalog,
                &path.name,
            )?;
            self.names
                .require_schema(&catalog, &path.name.schema)
                .await?;
            let properties = self.property_list(PropertyOwner::Table, &[])?;
            new_table = Some(WriteTarget::NewTable {
                name: path.name.clone(),
                columns,
                comment: None,
                properties,
            });
        }
        let job = NewJob {
            name: fold(name),
            if_not_exists,
            definition: self
                .statement
                .start
                .and_then(|at| self.statement.text_from(at))
                .unwrap_or_default()
                .to_owned(),
            target: full_name(path),
            work,
            properties: self.property_list(PropertyOwner::Job, properties)?,
        };
        Ok(Analysis::CreateJob {
            catalog,
            new_table,
            job: Box::new(job),
        })
    }

    /// The one topic that a query reads, and the columns of a table for its rows if one is to be made.
    async fn topic_of(
        self,
        query: &Query,
        names: Option<&[Ident]>,
        making_in: Option<&Catalog>,
    ) -> Result<(FullName, Vec<Column>)> {
        let (_, relation) = self.query(query).await?;
        let topics = self
            .context
            .usage
            .tables()
            .into_iter()
            .filter(|(_, (catalog, _))| catalog.connector.has_topics());
        let not_one = || Error::not_supported("A job's query must read one Kafka topic, once");
        let ((catalog, name), _) = topics.exactly_one().map_err(|_| not_one())?;
        // Its dead letters hold whole records.
        self.require_whole("ingest", &catalog, &name)?;
        let scans = scans_row_by_row(&relation.plan, &name.table);
        let scans = scans.map_err(|what| {
            Error::not_supported(format!(
                "A job reads its topic a few records at a time, so it cannot {what}"
            ))
        })?;
        if scans != 1 {
            return Err(not_one());
        }
        let mut columns = Vec::new();
        if let Some(target) = making_in {
            columns = query_columns(&relation.fields, names)?;
            require_distinct_names(&columns)?;
            columns
                .iter_mut()
                .for_each(|it| it.ty = target.connector.stored_type(&it.ty));
        }
        Ok((FullName { catalog, name }, columns))
    }
}
