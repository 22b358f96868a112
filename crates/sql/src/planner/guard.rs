//! A table as one user may read it: with their rows alone, and with masks in place of columns.
//!
//! This happens in analysis, so all that follows, from pushdown to caches and cubes, sees a plan
//! that simply asks for those rows and values.

use std::ops::ControlFlow;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{self, SelectItem, SetExpr};
use tributary_spi::{
    Error, ErrorCode, ErrorType, Fence, Privilege, Result, RuleExpression, SqlType, TableRights,
    denied,
};

use super::expression::{Block, Clause};
use super::scope::{Environment, Field, Relation, Scope};
use super::views::Definition;
use super::{Planner, RelationPlanner, TablePath};
use crate::context::Context;
use crate::semantics;
use crate::syntax::{Kind, Statement, parse};
use crate::typed::Typed;

/// Fails unless this is the text of one expression.
pub fn check_rule_expression(sql: &str) -> Result<()> {
    expression_of(&parse_rule(sql)?).map(drop)
}

/// A mask of one column, as a mask of a copy of it. `None` if it reads anything else.
pub fn mask_of_copy(mask: &str, original: &str, copy: &str) -> Option<String> {
    let statement = parse_rule(mask).ok()?;
    let reads_more = ast::visit_expressions(expression_of(&statement).ok()?, |part| match part {
        ast::Expr::Identifier(name) if crate::syntax::fold(name) == original => {
            ControlFlow::Continue(())
        }
        ast::Expr::Identifier(_)
        | ast::Expr::CompoundIdentifier(_)
        | ast::Expr::Subquery(_)
        | ast::Expr::InSubquery { .. }
        | ast::Expr::Exists { .. } => ControlFlow::Break(()),
        _ => ControlFlow::Continue(()),
    });
    let [original, copy] = [original, copy].map(crate::spell_identifier);
    reads_more.is_continue().then(|| match original == copy {
        true => mask.to_owned(),
        false => format!("transform(ARRAY[{copy}], {original} -> ({mask}\n))[1]"),
    })
}

fn parse_rule(sql: &str) -> Result<Statement> {
    // The text may end in a comment.
    parse(&format!("SELECT ({sql}\n)"))
}

fn expression_of(statement: &Statement) -> Result<&ast::Expr> {
    if let Kind::Query(query) = &statement.kind
        && let SetExpr::Select(select) = &*query.body
        && let [SelectItem::UnnamedExpr(expr @ (ast::Expr::Nested(_) | ast::Expr::Subquery(_)))] =
            select.projection.as_slice()
        && select.from.is_empty()
    {
        return Ok(expr);
    }
    Err(Error::new(ErrorCode::SyntaxError, "it is more than one"))
}

impl Definition {
    /// Its names are those of the table's own schema.
    pub fn of_rule(rule: &RuleExpression, path: &TablePath, reader: Context<'_>) -> Result<Self> {
        let place = (Some(path.catalog.clone()), Some(path.name.schema.clone()));
        let mut definition = Self::of(parse_rule(&rule.sql)?, place, reader);
        if let Some(user) = &rule.user {
            definition.reader = reader.catalogs.rights().identity_of(user);
        }
        definition.lends = false;
        Ok(definition)
    }
}

/// Names the table whose rule has failed. The position would be one in the rule's text.
pub(super) fn blame(path: &TablePath, mut error: Error) -> Error {
    error.location = None;
    match error.code {
        ErrorCode::InvalidRowFilter | ErrorCode::PermissionDenied => error,
        code if code.error_type() != ErrorType::User => error,
        _ => Error::new(
            ErrorCode::InvalidRowFilter,
            format!("Invalid row filter or mask for '{path}': {}", error.message),
        ),
    }
}

pub(crate) fn cannot_select(path: &TablePath) -> Error {
    match path.catalog.as_str() {
        tributary_spi::PATH_CATALOG => denied(tributary_spi::Action::ReadPath(&path.name.table)),
        _ => denied(format_args!("select from table {path}")),
    }
}

impl RelationPlanner<'_> {
    pub fn rights(self, path: &TablePath) -> TableRights {
        self.0.rights_on(&path.catalog, &path.name)
    }

    /// The reader's rights on a table, given that they may select from it.
    pub fn rights_to_read(self, path: &TablePath) -> Result<TableRights> {
        let rights = self.rights(path);
        if !rights.has(Privilege::Select) {
            return Err(cannot_select(path));
        }
        if self.0.reader.lends && !rights.has(Privilege::GrantSelect) {
            let owner = &self.0.reader.identity.user;
            return Err(denied(format_args!(
                "read {path} through a view of '{owner}', who lacks GRANT_SELECT on it"
            )));
        }
        Ok(rights)
    }
}

impl Relation {
    /// Makes it an error to name the columns that the user may not read.
    pub(super) fn deny_columns(&mut self, rights: &TableRights, path: &TablePath) {
        let (reads, path) = (rights.has(Privilege::Select), Arc::new(path.clone()));
        let hides_values = rights.hidden_columns().next().is_some();
        for field in &mut self.fields {
            let name = field.name().unwrap_or_default();
            // One such as `$path` can repeat the value of another.
            let could_tell = field.hidden && hides_values && !rights.masks.contains_key(name);
            if !reads || could_tell || rights.denied_columns.contains(name) {
                field.denied = Some(Arc::new((Arc::clone(&path), name.to_owned())));
            }
        }
    }
}

impl Planner<'_> {
    /// `relation` is all of the table or view at `path`.
    pub(super) fn guard(
        &mut self,
        mut relation: Relation,
        rights: &TableRights,
        path: &TablePath,
    ) -> Result<Relation> {
        if rights.reads_whole() {
            return Ok(relation);
        }
        self.context.usage.note_restriction();
        let reading = (path.clone(), self.context.reader.identity.user.clone());
        if self.open_rules.contains(&reading) {
            let error = Error::new(ErrorCode::GenericUserError, "it reads its own table");
            return Err(blame(path, error));
        }
        self.open_rules.push(reading);
        let restricted = self.apply_rules(relation, rights, path);
        self.open_rules.pop();
        relation = restricted.map_err(|error| blame(path, error))?;
        relation.deny_columns(rights, path);
        Ok(relation)
    }

    fn apply_rules(
        &mut self,
        Relation { mut plan, fields }: Relation,
        rights: &TableRights,
        path: &TablePath,
    ) -> Result<Relation> {
        for filter in &rights.filters {
            plan = self.with_rule(filter, path, |planner, condition| {
                planner.keep_rows(plan, &fields, condition)
            })?;
        }
        if !rights.filters.is_empty() {
            plan = Fence::around(plan);
        }
        let mut values = Vec::new();
        for field in &fields {
            let name = field.name().unwrap_or_default();
            let value = match rights.masks.get(name) {
                // Nothing can name it. Should that ever fail, there is nothing to find.
                _ if rights.denied_columns.contains(name) => {
                    semantics::coerce(semantics::null_literal(), &field.ty, self.session())?
                }
                Some(mask) => {
                    let masked;
                    (plan, masked) = self.with_rule(mask, path, |planner, mask| {
                        planner.masked(plan, &fields, mask, &field.ty)
                    })?;
                    masked
                }
                None => field.value(),
            };
            values.push((name.to_owned(), value));
        }
        let mut shown = self.compute(plan, values)?;
        for (new, old) in shown.fields.iter_mut().zip(fields) {
            *new = old.with_value_of(new);
        }
        Ok(shown)
    }

    fn with_rule<T>(
        &mut self,
        rule: &RuleExpression,
        path: &TablePath,
        plan: impl FnOnce(&mut Planner<'_>, &ast::Expr) -> Result<T>,
    ) -> Result<T> {
        let definition = Definition::of_rule(rule, path, self.context)?;
        let expr = expression_of(&definition.statement)?;
        self.within(&definition, |inner| plan(inner, expr))
    }

    fn keep_rows(
        &mut self,
        plan: LogicalPlan,
        fields: &[Field],
        condition: &ast::Expr,
    ) -> Result<LogicalPlan> {
        let (scope, mut block) = (Scope::new(fields, Environment::default()), Block::default());
        let mut translator = self.translator(scope, &mut block, Clause::Scalar("a row filter"));
        let (terms, deferred) = (translator.conjuncts(condition)?, translator.take_deferred());
        self.filter(plan, terms, deferred)
    }

    fn masked(
        &mut self,
        plan: LogicalPlan,
        fields: &[Field],
        mask: &ast::Expr,
        ty: &SqlType,
    ) -> Result<(LogicalPlan, Typed)> {
        let (scope, mut block) = (Scope::new(fields, Environment::default()), Block::default());
        let mut translator = self.translator(scope, &mut block, Clause::Scalar("a column mask"));
        let (value, deferred) = (translator.translate(mask)?, translator.take_deferred());
        let value = match value.ty.is_text() && ty.is_text() {
            true => semantics::cast(value, ty, false, self.session())?,
            false => semantics::assign(value, ty, self.session())?,
        };
        Ok((self.attach(plan, deferred)?, value))
    }
}
