//! `CREATE VIEW`.

use tributary_spi::{Catalog, Error, ErrorCode, Result, View};

use super::write::{query_columns, require_distinct_names};
use super::{Analyzer, plain_not_found};
use crate::analysis::Analysis;
use crate::planner::{TablePath, recursive};
use crate::syntax::ViewDefinition;

impl Analyzer<'_> {
    pub(super) async fn create_view(self, written: &ViewDefinition) -> Result<Analysis> {
        let path = self.names.table_path(&written.name)?;
        if let Some(existing) = self.names.find_table(&path).await?
            && !(written.replace && existing.view()?.is_some())
        {
            return Err(name_is_taken(&path));
        }
        let (catalog, view) = self.define_view(&path, written).await?;
        Ok(Analysis::CreateView {
            catalog,
            name: path.name,
            view,
            replace: written.replace,
        })
    }

    pub(super) async fn define_view(
        self,
        path: &TablePath,
        written: &ViewDefinition,
    ) -> Result<(Catalog, View)> {
        if self.statement.parameter_count() > 0 {
            return Err(Error::not_supported("A view cannot have parameters"));
        }
        let catalog = self.names.catalog(&path.catalog)?;
        let schema = self.names.require_schema(&catalog, &path.name.schema);
        schema.await.map_err(plain_not_found)?;

        let tables = self.tables_of(&*written.query).await?;
        if tables.contains_key(&path.clone().into()) {
            return Err(recursive(path));
        }
        let relation = self.planner(tables).plan(&written.query)?;
        let mut columns = query_columns(&relation.fields, None)?;
        require_distinct_names(&columns)?;
        for column in &mut columns {
            column.ty = column.ty.without_zones();
        }
        let sql = written.start.and_then(|at| self.statement.text_from(at));
        let sql = sql.ok_or_else(|| Error::internal("The view's query has no position"))?;
        let view = View {
            sql: sql.trim_end_matches(';').trim_end().to_owned(),
            catalog: self.context.session.catalog.clone(),
            schema: self.context.session.schema.clone(),
            columns,
            comment: written.comment.clone(),
            definer: (!written.runs_as_invoker).then(|| self.context.session.identity.user.clone()),
        };
        Ok((catalog, view))
    }
}

pub(super) fn name_is_taken(path: &TablePath) -> Error {
    Error::new(
        ErrorCode::TableAlreadyExists,
        format!("Table or view '{path}' already exists"),
    )
}
