//! `DELETE`, `UPDATE` and `MERGE`.

use tributary_spi::{Error, Privilege, Result, SqlType, WriteTarget};

use super::Analyzer;
use super::write::listed_columns;
use crate::analysis::Analysis;
use crate::syntax::{Action, RowChange, When};

impl Analyzer<'_> {
    /// Returns also the types of the parameters, as far as the statement tells them.
    pub(super) async fn change_rows(
        self,
        change: &RowChange,
    ) -> Result<(Vec<Option<SqlType>>, Analysis)> {
        let path = self.names.table_path(&change.table)?;
        let target = self.names.table(&path).await?;
        if target.view()?.is_some() {
            let statement = change.kind.statement();
            return Err(Error::not_supported(format!(
                "{statement} is not supported on a view"
            )));
        }
        for clause in &change.clauses {
            let (privilege, verb) = match clause.action {
                Action::Delete => (Privilege::Delete, "delete from table"),
                Action::Update => (Privilege::Update, "update table"),
                Action::Insert => (Privilege::Insert, "insert into table"),
            };
            self.require_on(privilege, verb, &path.catalog, &path.name)?;
            self.refuse_if_restricted(verb, &path)?;
        }
        let assigned = |clause: &When| {
            let verb = if clause.action == Action::Insert {
                "Insert"
            } else {
                "Update"
            };
            listed_columns(clause.columns.as_deref(), &target.table, verb)
        };
        let assigned: Vec<_> = change.clauses.iter().map(assigned).collect::<Result<_>>()?;
        let mut tables = self.tables_of(change).await?;
        // So that a subquery sees the target in the version that is changed.
        tables.insert(path.into(), target.clone());
        let mut planner = self.planner(tables);
        let rows = planner.row_change(change, target.clone(), &assigned)?;
        let analysis = Analysis::Write {
            catalog: target.catalog,
            target: WriteTarget::Change(target.table, change.kind),
            rows: Some(rows.into_query_plan()?),
        };
        Ok((planner.parameter_types(), analysis))
    }
}
