//! Joins, in the order written.

use datafusion::logical_expr::{JoinType, LogicalPlan, Operator};
use datafusion::sql::sqlparser::ast::{
    self, JoinConstraint, JoinOperator, ObjectName, TableFactor, TableWithJoins,
};
use tributary_spi::{Error, ErrorCode, Result};

use super::expression::{Block, Clause};
use super::scope::{Environment, Field, Relation, Scope, find};
use super::subquery::unnested;
use super::tables::name_parts;
use super::unnest::is_unnest;
use super::{Planner, nodes, refuse_clauses, unsupported};
use crate::semantics;
use crate::syntax::{fold, location};

impl Planner<'_> {
    pub(super) fn tables_in_from(
        &mut self,
        tables: &[TableWithJoins],
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let Some((first, rest)) = tables.split_first() else {
            return Ok(Relation {
                plan: nodes::one_row(),
                fields: Vec::new(),
            });
        };
        let mut left = self.joined_tables(first, environment)?;
        for table in rest {
            self.joins.spend(1)?;
            let right = if table.joins.is_empty() {
                self.right_side(&left, &table.relation, environment)?
            } else {
                self.joined_tables(table, environment)?
            };
            left = self.cross_join(left, right)?;
        }
        Ok(left)
    }

    pub(super) fn joined_tables(
        &mut self,
        tables: &TableWithJoins,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let mut left = self.table_factor(&tables.relation, environment)?;
        for ast::Join {
            relation,
            global,
            join_operator,
        } in &tables.joins
        {
            refuse_clauses(&[(*global, "GLOBAL JOIN")])?;
            self.joins.spend(1)?;
            let right = self.right_side(&left, relation, environment)?;
            let (kind, constraint) = match join_operator {
                JoinOperator::CrossJoin(JoinConstraint::None) => {
                    left = self.cross_join(left, right)?;
                    continue;
                }
                JoinOperator::Join(on) | JoinOperator::Inner(on) => (JoinType::Inner, on),
                JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
                JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
                JoinOperator::FullOuter(on) => (JoinType::Full, on),
                _ => return Err(unsupported("This kind of join")),
            };
            left = match constraint {
                JoinConstraint::On(condition)
                    if kind == JoinType::Left && is_unnest(relation) && is_true(condition) =>
                {
                    Relation {
                        plan: self.left_join_unnest(left.plan, &right.plan)?,
                        fields: [left.fields, right.fields].concat(),
                    }
                }
                JoinConstraint::On(condition) => {
                    self.join_on(left, right, kind, condition, environment)?
                }
                JoinConstraint::Using(names) => self.join_using(left, right, kind, names)?,
                JoinConstraint::Natural => return Err(unsupported("NATURAL JOIN")),
                JoinConstraint::None => {
                    return Err(Error::new(ErrorCode::SyntaxError, "JOIN needs ON or USING"));
                }
            };
        }
        Ok(left)
    }

    /// `UNNEST` and `LATERAL` see the columns to their left as a subquery would.
    fn right_side(
        &mut self,
        left: &Relation,
        factor: &TableFactor,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        if is_unnest(factor) || matches!(factor, TableFactor::Derived { lateral: true, .. }) {
            return self.table_factor(factor, Scope::new(&left.fields, environment).for_subquery());
        }
        self.table_factor(factor, environment)
    }

    fn cross_join(&mut self, mut left: Relation, right: Relation) -> Result<Relation> {
        left.fields.extend(right.fields);
        Ok(Relation {
            plan: self.join(left.plan, right.plan, JoinType::Inner, Vec::new())?,
            fields: left.fields,
        })
    }

    pub(super) fn join_on(
        &mut self,
        left: Relation,
        right: Relation,
        kind: JoinType,
        condition: &ast::Expr,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let fields = [left.fields, right.fields].concat();
        let mut block = Block::default();
        let mut translator = self.translator(
            Scope::new(&fields, environment),
            &mut block,
            Clause::Scalar("JOIN"),
        );
        let conditions = translator.conjuncts(condition)?;
        let deferred = translator.take_deferred();
        let (mut left, mut right) = (left.plan, right.plan);
        if kind == JoinType::Inner && !deferred.is_empty() {
            let plan = self.join(left, right, kind, Vec::new())?;
            return Ok(Relation {
                plan: self.filter(plan, conditions, deferred)?,
                fields,
            });
        }
        // An outer join needs its whole condition, so each subquery goes below it, on the side that
        // has the columns it uses.
        for item in deferred {
            let inputs = item.inputs();
            let uses =
                |side: &LogicalPlan| inputs.iter().any(|symbol| side.schema().has_column(symbol));
            match (uses(&left), uses(&right)) {
                (true, true) => {
                    let error = unsupported("A subquery that uses both sides of an outer join");
                    return Err(error.at(self.positions.start(condition)));
                }
                (true, false) => left = self.attach(left, vec![item])?,
                (false, true) => right = self.attach(right, vec![item])?,
                (false, false) if kind == JoinType::Left => {
                    right = self.attach(right, vec![item])?
                }
                (false, false) => left = self.attach(left, vec![item])?,
            }
        }
        Ok(Relation {
            plan: self.join(left, right, kind, conditions)?,
            fields,
        })
    }

    /// The shared columns come first, once each and with no qualifier.
    fn join_using(
        &mut self,
        mut left: Relation,
        mut right: Relation,
        kind: JoinType,
        names: &[ObjectName],
    ) -> Result<Relation> {
        let session = self.session();
        let mut fields: Vec<Field> = Vec::new();
        let mut conditions = Vec::new();
        let mut shared = Vec::new();
        for name in names {
            let parts = name_parts(name);
            let at = parts.first().and_then(|part| location(part.span));
            let mut add = || {
                let [ident] = parts.as_slice() else {
                    return Err(Error::new(
                        ErrorCode::SyntaxError,
                        "A column in USING has no qualifier",
                    ));
                };
                let name = fold(ident);
                if fields.iter().any(|field| field.name() == Some(&name)) {
                    let message =
                        format!("Column '{ident}' appears multiple times in USING clause");
                    return Err(Error::new(ErrorCode::DuplicateColumnName, message));
                }
                let first = take_field(&mut left, &name, "left")?.value();
                let second = take_field(&mut right, &name, "right")?.value();
                conditions.push(
                    semantics::compare(Operator::Eq, first.clone(), second.clone(), session)?.expr,
                );
                let either =
                    semantics::call("coalesce", vec![first.clone(), second.clone()], session)?;
                let value = match kind {
                    JoinType::Full => either,
                    JoinType::Right => semantics::coerce(second, &either.ty, session)?,
                    _ => semantics::coerce(first, &either.ty, session)?,
                };
                let symbol = self.symbol(&name);
                fields.push(Field::new(
                    Some(ident.value.clone()),
                    symbol.clone(),
                    value.ty,
                ));
                shared.push((symbol, value.expr));
                Ok(())
            };
            add().map_err(|error| error.at(at))?;
        }
        fields.extend(left.fields.into_iter().chain(right.fields));
        let plan = self.join(left.plan, right.plan, kind, conditions)?;
        Ok(Relation {
            plan: nodes::extend(plan, shared)?,
            fields,
        })
    }
}

fn is_true(condition: &ast::Expr) -> bool {
    matches!(unnested(condition), ast::Expr::Value(literal) if literal.value == ast::Value::Boolean(true))
}

fn take_field(relation: &mut Relation, name: &str, side: &str) -> Result<Field> {
    let Some(field) = find(&relation.fields, &[name.to_owned()])?.cloned() else {
        let message = format!("Column '{name}' is missing from {side} side of join");
        let names = relation.fields.iter().filter_map(Field::name);
        return Err(Error::new(ErrorCode::ColumnNotFound, message).suggest(name, names));
    };
    relation.fields.retain(|other| other.symbol != field.symbol);
    Ok(field)
}
