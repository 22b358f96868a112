//! The rows of a materialized view: as its query gives them, and as its table holds them.

use std::sync::Arc;

use datafusion::logical_expr::{Expr, cast};
use tributary_spi::{
    Catalog, Error, FullName, MaterializedView, Merge, Result, Session, SqlType, Summary, Table,
};

use super::scope::Relation;
use super::views::Definition;
use super::{Planner, RelationPlanner, ResolvedTable, TablePath};
use crate::analysis::QueryPlan;
use crate::context::{Context, StandIn};
use crate::semantics;
use crate::typed::Typed;

/// Where a view's rows go.
pub struct Storing<'a> {
    pub catalog: &'a Catalog,
    /// The view's table, if the groups that it has are to be merged with the new ones.
    pub merged_with: Option<(Arc<Table>, &'a [Merge])>,
}

/// Plans a view's query with its creator's rights. To be stored, its rows get the catalog's types.
pub async fn materialized_rows(
    name: &FullName,
    view: &MaterializedView,
    storing: Option<Storing<'_>>,
    context: Context<'_>,
) -> Result<QueryPlan> {
    let path = TablePath {
        catalog: name.catalog.clone(),
        name: name.name.clone(),
    };
    let mut definition = Definition::of_materialized(view, context)?;
    // Nobody is shown a row, so the creator lends nothing.
    definition.lends = false;
    let references = definition
        .planner(context)
        .references(definition.query()?)?;
    let tables = RelationPlanner(definition.context(context))
        .tables_of(references)
        .await?;
    let mut planner = definition.planner(context);
    planner.tables = tables;
    let mut rows = planner.view(path, &view.view)?;
    if let Some(Storing {
        catalog,
        merged_with,
    }) = storing
    {
        rows = planner.in_types_of(catalog, rows)?;
        if let Some((table, merges)) = merged_with {
            let stored = planner.visible_part(ResolvedTable {
                catalog: catalog.clone(),
                table,
            })?;
            let both = planner.union_all(stored, vec![rows])?;
            rows = planner.merged(both, merges)?;
        }
    }
    rows.into_query_plan()
}

/// What gives a view's value of type `ty` back from that column of its table, if anything is sure to.
pub fn restored_column(
    table: &Table,
    position: usize,
    ty: &SqlType,
    session: &Session,
) -> Option<Expr> {
    use SqlType::{Char, Time, Timestamp, Varchar};
    let (stored, expr) = (
        &table.columns.get(position)?.ty,
        Expr::Column(Summary::column(position)),
    );
    match (stored, ty) {
        (Varchar(_), Varchar(_)) | (Time(_), Time(_)) | (Timestamp(_), Timestamp(_)) => Some(expr),
        (Varchar(_), Char(_)) => semantics::cast(
            Typed {
                expr,
                ty: stored.clone(),
            },
            ty,
            false,
            session,
        )
        .ok()
        .map(|it| it.expr),
        _ if stored == ty => Some(expr),
        _ if stored.is_integer() && ty.is_integer() => Some(cast(expr, ty.arrow_type())),
        _ => None,
    }
}

impl Planner<'_> {
    pub(super) fn stand_in(
        &mut self,
        path: &TablePath,
        table: ResolvedTable,
        stand_in: &StandIn,
    ) -> Result<Relation> {
        let rows = match stand_in {
            StandIn::Query(view) => {
                let definition = Definition::of_materialized(view, self.context)?;
                let rows =
                    self.within(&definition, |inner| inner.view(path.clone(), &view.view))?;
                self.in_types_of(&table.catalog, rows)?
            }
            StandIn::Merged(merges) => {
                let stored = self.visible_part(table)?;
                self.merged(stored, merges)?
            }
        };
        Ok(rows.named_after(path.clone()))
    }

    fn visible_part(&mut self, table: ResolvedTable) -> Result<Relation> {
        let mut rows = self.scan(table)?;
        rows.fields.retain(|field| !field.hidden);
        Ok(rows)
    }

    fn in_types_of(&mut self, catalog: &Catalog, rows: Relation) -> Result<Relation> {
        let mut values = Vec::new();
        for field in &rows.fields {
            let stored = catalog.connector.stored_type(&field.ty);
            let value = semantics::cast(field.value(), &stored, false, self.session())?;
            values.push((field.name().unwrap_or_default().to_owned(), value));
        }
        self.compute(rows.plan, values)
    }

    /// One row for each group, with the same columns.
    fn merged(&mut self, rows: Relation, merges: &[Merge]) -> Result<Relation> {
        if rows.fields.len() != merges.len() {
            return Err(Error::internal(
                "A view's table has other columns than its query",
            ));
        }
        let (mut keys, mut calls) = (Vec::new(), Vec::new());
        for (field, merge) in rows.fields.iter().zip(merges) {
            match merge {
                Merge::Key => keys.push(field.clone()),
                Merge::Sum => calls.push(("sum", vec![field.value()])),
                Merge::Min => calls.push(("min", vec![field.value()])),
                Merge::Max => calls.push(("max", vec![field.value()])),
            }
        }
        let call_count = calls.len();
        let groups = self.summarize_by(rows.plan, &keys, calls)?;
        let (mut calls, mut keys) = (
            groups.fields[..call_count].iter(),
            groups.fields[call_count..].iter(),
        );
        let value = |(field, merge): (&super::Field, &Merge)| {
            let merged = if *merge == Merge::Key {
                keys.next()
            } else {
                calls.next()
            };
            Some((field.name()?.to_owned(), merged?.value()))
        };
        let values = rows.fields.iter().zip(merges).filter_map(value).collect();
        self.compute(groups.plan, values)
    }
}
