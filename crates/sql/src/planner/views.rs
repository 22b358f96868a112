//! Puts a view's query in its place.

use std::sync::Arc;

use datafusion::sql::sqlparser::ast::Query;
use tributary_spi::{Column, Error, ErrorCode, Identity, MaterializedView, Result, Session, View};

use super::query::Order;
use super::scope::{Environment, Field, Relation};
use super::{Planner, TablePath};
use crate::context::{Context, Reader};
use crate::semantics;
use crate::syntax::{Kind, Statement, parse};
use crate::typed::Typed;

const BYTES_PER_EXPRESSION: usize = 64;

/// The text of a view or of an access rule, with the session and the rights that it is resolved in.
pub(super) struct Definition {
    pub statement: Statement,
    session: Session,
    pub reader: Identity,
    pub lends: bool,
}

impl Definition {
    pub fn of_view(view: &View, outer: Context<'_>) -> Result<Self> {
        let place = (view.catalog.clone(), view.schema.clone());
        let mut definition = Self::of(parse(&view.sql)?, place, outer);
        if let Some(definer) = view
            .definer
            .as_ref()
            .filter(|it| **it != definition.reader.user)
        {
            definition.reader = outer.catalogs.rights().identity_of(definer);
            definition.lends = true;
        }
        Ok(definition)
    }

    pub fn of_materialized(view: &MaterializedView, outer: Context<'_>) -> Result<Self> {
        let mut definition = Self::of_view(&view.view, outer)?;
        definition
            .session
            .properties
            .remove(Session::TIME_ZONE_PROPERTY);
        definition.session.time_zone = Some(view.zone.clone());
        Ok(definition)
    }

    pub fn of(
        statement: Statement,
        (catalog, schema): (Option<String>, Option<String>),
        outer: Context<'_>,
    ) -> Self {
        Self {
            statement,
            session: Session {
                catalog,
                schema,
                ..outer.session.clone()
            },
            reader: outer.reader.identity.clone(),
            lends: outer.reader.lends,
        }
    }

    pub fn context<'a>(&'a self, outer: Context<'a>) -> Context<'a> {
        Context {
            session: &self.session,
            reader: Reader {
                identity: &self.reader,
                lends: self.lends,
            },
            ..outer
        }
    }

    pub fn planner<'a>(&'a self, outer: Context<'a>) -> Planner<'a> {
        Planner::new(
            self.context(outer),
            &self.statement.positions,
            Default::default(),
        )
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
    use ErrorCode::{InvalidView, PermissionDenied, ViewIsRecursive, ViewIsStale};
    error.location = None;
    if matches!(
        error.code,
        InvalidView | PermissionDenied | ViewIsRecursive | ViewIsStale
    ) {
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

impl Relation {
    /// With its columns known as those of that table.
    pub(super) fn named_after(self, path: TablePath) -> Self {
        let qualifier = [&path.catalog, &path.name.schema, &path.name.table].map(String::clone);
        let (qualifier, origin) = (qualifier.into(), Arc::new(path));
        let as_column = |mut field: Field| {
            field.origin = Some(Arc::clone(&origin));
            field.with_qualifier(&qualifier)
        };
        Self {
            plan: self.plan,
            fields: self.fields.into_iter().map(as_column).collect(),
        }
    }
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
        Ok(self.compute(plan, values)?.named_after(path))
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

    fn defined_by(&mut self, view: &View) -> Result<Relation> {
        // Each use reads the text again, and views that use each other twice multiply the uses.
        self.expressions
            .spend(view.sql.len() / BYTES_PER_EXPRESSION)?;
        let definition = Definition::of_view(view, self.context)?;
        let query = definition.query()?;
        self.within(&definition, |inner| {
            inner.query(query, Environment::default(), Order::Ignored)
        })
    }

    /// The definition has a text and a session of its own, and shares this plan's symbols and limits.
    pub(super) fn within<T>(
        &mut self,
        definition: &Definition,
        plan: impl FnOnce(&mut Planner<'_>) -> T,
    ) -> T {
        let mut inner = definition.planner(self.context);
        self.exchange_plan_with(&mut inner);
        let planned = plan(&mut inner);
        self.exchange_plan_with(&mut inner);
        planned
    }

    fn exchange_plan_with(&mut self, other: &mut Planner<'_>) {
        use std::mem::swap;
        swap(&mut self.tables, &mut other.tables);
        swap(&mut self.open_views, &mut other.open_views);
        swap(&mut self.open_rules, &mut other.open_rules);
        swap(&mut self.symbols, &mut other.symbols);
        swap(&mut self.depth, &mut other.depth);
        swap(&mut self.joins, &mut other.joins);
        swap(&mut self.relations, &mut other.relations);
        swap(&mut self.expressions, &mut other.expressions);
    }
}
