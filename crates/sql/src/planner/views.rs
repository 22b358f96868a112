//! Puts a view's query in its place.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Query;
use tributary_spi::{Column, Error, ErrorCode, Result, Session, View};

use super::query::Order;
use super::scope::{Environment, Field, Relation};
use super::{Planner, TablePath};
use crate::analysis::Context;
use crate::semantics;
use crate::syntax::{Kind, Statement, parse};
use crate::typed::Typed;

const BYTES_PER_EXPRESSION: usize = 64;

/// A view's query, and the session in which its names are resolved.
pub(super) struct Definition {
    statement: Statement,
    session: Session,
}

impl Definition {
    pub fn new(view: &View, reader: &Session) -> Result<Self> {
        let session = Session {
            catalog: view.catalog.clone(),
            schema: view.schema.clone(),
            ..reader.clone()
        };
        let statement = parse(&view.sql)?;
        Ok(Self { statement, session })
    }

    pub fn planner<'a>(&'a self, reader: Context<'a>) -> Planner<'a> {
        let session = &self.session;
        let context = Context { session, ..reader };
        Planner::new(context, &self.statement.positions, Default::default())
    }

    pub fn query(&self) -> Result<&Query> {
        match &self.statement.kind {
            Kind::Query(query) => Ok(query),
            _ => Err(Error::internal("Its text is no query")),
        }
    }
}

/// Names the view whose query has failed. The position would be one in that query's text.
pub(super) fn blame(path: &TablePath, mut error: Error) -> Error {
    use ErrorCode::{InvalidView, ViewIsRecursive, ViewIsStale};
    error.location = None;
    if matches!(error.code, InvalidView | ViewIsRecursive | ViewIsStale) {
        return error;
    }
    if error.code.error_type() == tributary_spi::ErrorType::User {
        error.code = InvalidView;
    }
    error.context(format_args!("Failed analyzing stored view '{path}'"))
}

pub(crate) fn recursive(path: &TablePath) -> Error {
    let message = format!("View '{path}' is recursive: it reads itself");
    Error::new(ErrorCode::ViewIsRecursive, message)
}

impl Planner<'_> {
    pub(super) fn view(&mut self, path: TablePath, view: &View) -> Result<Relation> {
        if self.open_views.contains(&path) {
            return Err(recursive(&path));
        }
        self.open_views.push(path.clone());
        let relation = self.defined_by(view);
        self.open_views.pop();
        let Relation { plan, fields } = relation.map_err(|error| blame(&path, error))?;

        let stale = |problem: String| {
            let message = format!("View '{path}' is stale or in invalid state: {problem}");
            Error::new(ErrorCode::ViewIsStale, message)
        };
        let (stored, found) = (view.columns.len(), fields.len());
        if stored != found {
            return Err(stale(format!(
                "it has {stored} columns, and its query now gives {found}"
            )));
        }
        let columns = view.columns.iter().zip(&fields);
        let values = columns.map(|(column, field)| self.as_stored(column, field).map_err(stale));
        let values = values.collect::<Result<_>>()?;
        let Relation { plan, fields } = self.compute(plan, values)?;

        let qualifier = [&path.catalog, &path.name.schema, &path.name.table].map(String::clone);
        let (qualifier, origin) = (qualifier.into(), Arc::new(path));
        let as_column = |mut field: Field| {
            field.origin = Some(Arc::clone(&origin));
            field.with_qualifier(&qualifier)
        };
        let fields = fields.into_iter().map(as_column).collect();
        Ok(Relation { plan, fields })
    }

    fn as_stored(&self, column: &Column, field: &Field) -> Result<(String, Typed), String> {
        let Column { name, ty, .. } = column;
        let found = field.name().unwrap_or_default();
        if found != name {
            return Err(format!(
                "in place of its column '{name}' its query now gives '{found}'"
            ));
        }
        // A column's time zone follows the reader's session.
        if field.ty.without_zones() == *ty {
            return Ok((name.clone(), field.value()));
        }
        let value = semantics::coerce(field.value(), ty, self.session()).map_err(|_| {
            format!(
                "its column '{name}' is {ty}, and its query now gives {}",
                field.ty
            )
        })?;
        Ok((name.clone(), value))
    }

    /// The query has a text and a session of its own, and shares this plan's symbols and limits.
    fn defined_by(&mut self, view: &View) -> Result<Relation> {
        // Each use reads the text again, and views that use each other twice multiply the uses.
        self.expressions
            .spend(view.sql.len() / BYTES_PER_EXPRESSION)?;
        let definition = Definition::new(view, self.session())?;
        let mut inner = definition.planner(self.context);
        let query = definition.query()?;
        self.exchange_plan_with(&mut inner);
        let relation = inner.query(query, Environment::default(), Order::Ignored);
        self.exchange_plan_with(&mut inner);
        relation
    }

    fn exchange_plan_with(&mut self, other: &mut Planner<'_>) {
        use std::mem::swap;
        swap(&mut self.tables, &mut other.tables);
        swap(&mut self.open_views, &mut other.open_views);
        swap(&mut self.symbols, &mut other.symbols);
        swap(&mut self.depth, &mut other.depth);
        swap(&mut self.joins, &mut other.joins);
        swap(&mut self.relations, &mut other.relations);
        swap(&mut self.expressions, &mut other.expressions);
    }
}
