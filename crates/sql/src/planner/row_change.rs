//! `DELETE`, `UPDATE` and `MERGE`, as the query for the rows of a [`WriteTarget::Change`].
//!
//! Each row first gets the number of the clause that applies to it. A clause's values are computed
//! under a `CASE` on that number, so that they cannot fail on the rows of another.
//!
//! [`WriteTarget::Change`]: tributary_spi::WriteTarget::Change

use datafusion::logical_expr::{Case, Expr, JoinType, lit};
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::TableAlias;
use tributary_spi::{Column, Error, ErrorCode, Result, SqlType};

use super::deferred::Deferred;
use super::expression::{Block, Clause};
use super::scope::{Environment, Field, Relation, Scope};
use super::{Planner, RelationPlanner, ResolvedTable, nodes};
use crate::semantics;
use crate::syntax::{Action, RowChange, When};
use crate::typed::Typed;

const CLAUSE: Clause = Clause::Scalar("DELETE, UPDATE or MERGE");

impl Planner<'_> {
    /// `assigned` has, for each clause, the columns that its values go to.
    pub fn row_change(
        &mut self,
        change: &RowChange,
        target: ResolvedTable,
        assigned: &[Vec<Column>],
    ) -> Result<Relation> {
        let identity = target.catalog.connector.row_identity(&target.table)?;
        let columns: Vec<_> = target.table.visible_columns().cloned().collect();
        let alias = change.alias.clone().map(|name| TableAlias {
            explicit: true,
            name,
            columns: Vec::new(),
            at: None,
        });
        let path = target.path();
        let mut target = self.scan(target)?;
        target.deny_columns(&RelationPlanner(self.context).rights(&path), &path);
        let target = target.aliased(alias.as_ref())?;
        let old = target.fields.clone();
        let identity: Vec<_> = identity
            .iter()
            .filter_map(|index| old.get(*index))
            .map(Field::value)
            .collect();
        let is_matched = identity.first().map(|part| part.expr.clone().is_not_null());
        let is_matched =
            is_matched.ok_or_else(|| Error::internal("The table's rows have no identity"))?;

        let Relation { mut plan, fields } = self.candidates(change, target)?;
        // A row that is inserted has no values in the target.
        let visible = |clause: &When| match clause.action {
            Action::Insert => &fields[old.len()..],
            _ => &fields[..],
        };
        let number = self.symbol("clause");
        let (mut matched, mut unmatched, mut deferred) = (Vec::new(), Vec::new(), Vec::new());
        for (index, clause) in (0_i64..).zip(&change.clauses) {
            let mut block = Block::default();
            let scope = Scope::new(visible(clause), Environment::default());
            let mut translator = self.translator(scope, &mut block, CLAUSE);
            let condition = clause.condition.as_ref();
            let condition = condition
                .map(|it| translator.predicate(it, "WHEN clause"))
                .transpose()?;
            deferred.extend(translator.take_deferred());
            let branches = if clause.action == Action::Insert {
                &mut unmatched
            } else {
                &mut matched
            };
            branches.push((condition.unwrap_or(lit(true)), lit(index)));
        }
        let none = || lit(ScalarValue::Int64(None));
        let chosen = case(
            None,
            vec![(is_matched, case(None, matched, none()))],
            case(None, unmatched, none()),
        );
        plan = self.attach(plan, deferred)?;
        let is_only_clause = change.source.is_none();
        if !is_only_clause {
            plan = nodes::extend(plan, vec![(number.clone(), chosen)])?;
            plan = nodes::filter(plan, vec![nodes::column(&number).is_not_null()])?;
        }

        let mut by_column = vec![Vec::new(); columns.len() + 1];
        for (clause, assigned) in change.clauses.iter().zip(assigned) {
            let (values, deferred) = self.assigned_values(clause, assigned, visible(clause))?;
            plan = self.attach(plan, deferred)?;
            for ((column, old), branches) in columns.iter().zip(&old).zip(&mut by_column) {
                let given = assigned.iter().position(|it| it.name == column.name);
                branches.push(match given.and_then(|index| values.get(index)) {
                    Some(value) => value.clone(),
                    None if clause.action == Action::Update => old.value().expr,
                    None => lit(ScalarValue::try_from(column.ty.arrow_type())?),
                });
            }
            by_column[columns.len()].push(lit(clause.action != Action::Delete));
        }
        let by_clause = |mut branches: Vec<Expr>| {
            let last = branches.pop().unwrap_or_else(none);
            let numbered = (0_i64..).map(lit).zip(branches).collect();
            case(Some(nodes::column(&number)), numbered, last)
        };
        let types = columns.iter().map(|column| column.ty.clone());
        let types = types.chain([SqlType::Boolean]);
        let values = by_column.into_iter().map(by_clause).zip(types);
        let values = values.map(|(expr, ty)| Typed { expr, ty }).chain(identity);
        self.compute(
            plan,
            values.map(|value| ("written".to_owned(), value)).collect(),
        )
    }

    /// The rows to which a clause may apply. The target's fields come first.
    fn candidates(&mut self, change: &RowChange, target: Relation) -> Result<Relation> {
        let environment = Environment::default();
        match (&change.source, &change.condition) {
            (_, None) => Ok(target),
            (None, Some(condition)) => {
                let mut block = Block::default();
                let scope = Scope::new(&target.fields, environment);
                let mut translator = self.translator(scope, &mut block, Clause::Scalar("WHERE"));
                let (conjuncts, deferred) =
                    (translator.conjuncts(condition)?, translator.take_deferred());
                let plan = self.filter(target.plan, conjuncts, deferred)?;
                Ok(Relation {
                    plan,
                    fields: target.fields,
                })
            }
            (Some(source), Some(condition)) => {
                let source = self.table_factor(source, environment)?;
                let inserts = change.clauses.iter().any(|it| it.action == Action::Insert);
                let kind = if inserts {
                    JoinType::Right
                } else {
                    JoinType::Inner
                };
                self.join_on(target, source, kind, condition, environment)
            }
        }
    }

    fn assigned_values(
        &mut self,
        clause: &When,
        columns: &[Column],
        fields: &[Field],
    ) -> Result<(Vec<Expr>, Vec<Deferred>)> {
        if columns.len() != clause.values.len() {
            let (columns, values) = (columns.len(), clause.values.len());
            let message = format!("MERGE inserts {values} values into {columns} columns");
            return Err(Error::new(ErrorCode::TypeMismatch, message));
        }
        let mut block = Block::default();
        let scope = Scope::new(fields, Environment::default());
        let mut translator = self.translator(scope, &mut block, CLAUSE);
        let mut values = Vec::new();
        for (syntax, column) in clause.values.iter().zip(columns) {
            translator.planner.parameters.infer(syntax, &column.ty);
            let value = translator.translate(syntax)?;
            let value = semantics::assign(value, &column.ty, translator.session());
            values.push(
                value
                    .map_err(|error| error.at(translator.locate(syntax)))?
                    .expr,
            );
        }
        Ok((values, translator.take_deferred()))
    }
}

fn case(operand: Option<Expr>, branches: Vec<(Expr, Expr)>, otherwise: Expr) -> Expr {
    if branches.is_empty() {
        return otherwise;
    }
    let branches = branches
        .into_iter()
        .map(|(when, then)| (Box::new(when), Box::new(then)));
    Expr::Case(Case::new(
        operand.map(Box::new),
        branches.collect(),
        Some(Box::new(otherwise)),
    ))
}
