//! `UNION`, `INTERSECT` and `EXCEPT`.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::logical_expr::{JoinType, LogicalPlan, Union};
use datafusion::sql::sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::nodes::{self, column};
use super::query::Ending;
use super::scope::{Environment, Field, Relation};
use super::{Planner, unsupported};
use crate::semantics;

/// The operands of consecutive unions, which become one node.
struct Run {
    first: Relation,
    rest: Vec<Relation>,
    is_distinct: bool,
}

impl Run {
    fn new(first: Relation) -> Self {
        Self {
            first,
            rest: Vec::new(),
            is_distinct: false,
        }
    }
}

impl Planner<'_> {
    pub(super) fn set_operation(
        &mut self,
        body: &SetExpr,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let mut steps = Vec::new();
        let mut first = body;
        while let SetExpr::SetOperation {
            left,
            op,
            set_quantifier,
            right,
        } = first
        {
            steps.push((op, set_quantifier, right));
            first = left;
        }
        let mut run = Run::new(self.body(first, environment, Ending::NONE)?);
        for (op, quantifier, operand) in steps.into_iter().rev() {
            let is_distinct = match quantifier {
                SetQuantifier::All => false,
                SetQuantifier::Distinct | SetQuantifier::None => true,
                other => return Err(unsupported(format!("{op} {other}"))),
            };
            let operand = self.body(operand, environment, Ending::NONE)?;
            if *op != SetOperator::Union {
                let left = self.end_run(run)?;
                run = Run::new(self.intersect_or_except(*op, is_distinct, left, operand)?);
                continue;
            }
            if run.is_distinct && !is_distinct {
                self.joins.spend(1)?;
                run = Run::new(self.end_run(run)?);
            }
            run.rest.push(operand);
            run.is_distinct = is_distinct;
        }
        self.end_run(run)
    }

    fn end_run(
        &mut self,
        Run {
            first,
            rest,
            is_distinct,
        }: Run,
    ) -> Result<Relation> {
        if rest.is_empty() {
            return Ok(first);
        }
        let union = self.union_all(first, rest)?;
        if !is_distinct {
            return Ok(union);
        }
        let symbols = union.symbols();
        Ok(Relation {
            plan: nodes::distinct(union.plan, &symbols)?,
            fields: union.fields,
        })
    }

    pub(super) fn union_all(&mut self, first: Relation, rest: Vec<Relation>) -> Result<Relation> {
        let types = common_types(SetOperator::Union, &first, &rest)?;
        let fields = self.fields_like(&first, &types);
        let inputs = std::iter::once(first)
            .chain(rest)
            .map(|input| self.conform(input, &fields).map(Arc::new))
            .collect::<Result<_>>()?;
        Ok(Relation {
            plan: LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
            fields,
        })
    }

    /// A semi-join or an anti-join in which NULL equals NULL. With `ALL`, the copies of a row are
    /// numbered on each side, so that each copy on the right accounts for one on the left.
    fn intersect_or_except(
        &mut self,
        op: SetOperator,
        is_distinct: bool,
        left: Relation,
        right: Relation,
    ) -> Result<Relation> {
        self.joins.spend(1)?;
        let types = common_types(op, &left, std::slice::from_ref(&right))?;
        let (fields, right_fields) = (
            self.fields_like(&left, &types),
            self.fields_like(&right, &types),
        );
        let (mut left, mut right) = (
            self.conform(left, &fields)?,
            self.conform(right, &right_fields)?,
        );
        let mut keys: Vec<_> = std::iter::zip(&fields, &right_fields)
            .filter(|(field, _)| field.ty != SqlType::Unknown)
            .map(|(left, right)| (column(&left.symbol), column(&right.symbol)))
            .collect();
        if is_distinct {
            left = nodes::distinct(left, fields.iter().map(|field| &field.symbol))?;
        } else {
            let (left_copy, right_copy) = (self.symbol("copy"), self.symbol("copy"));
            let (left_keys, right_keys) = keys.iter().cloned().unzip();
            left = nodes::number_rows(left, &left_copy, left_keys, Vec::new())?;
            right = nodes::number_rows(right, &right_copy, right_keys, Vec::new())?;
            keys.push((column(&left_copy), column(&right_copy)));
        }
        let kind = if op == SetOperator::Intersect {
            JoinType::LeftSemi
        } else {
            JoinType::LeftAnti
        };
        let plan =
            nodes::join_on_keys(left, right, kind, keys, None, NullEquality::NullEqualsNull)?;
        Ok(Relation { plan, fields })
    }

    pub(super) fn fields_like(&mut self, relation: &Relation, types: &[SqlType]) -> Vec<Field> {
        std::iter::zip(&relation.fields, types)
            .map(|(field, ty)| {
                field.merged(self.symbol(field.name().unwrap_or("expr")), ty.clone())
            })
            .collect()
    }

    /// The relation's columns, under these fields' symbols and types.
    pub(super) fn conform(&self, relation: Relation, fields: &[Field]) -> Result<LogicalPlan> {
        let values = std::iter::zip(&relation.fields, fields)
            .map(|(from, to)| {
                Ok((
                    to.symbol.clone(),
                    semantics::coerce(from.value(), &to.ty, self.session())?.expr,
                ))
            })
            .collect::<Result<_>>()?;
        nodes::project(relation.plan, values)
    }
}

fn common_types(op: SetOperator, first: &Relation, rest: &[Relation]) -> Result<Vec<SqlType>> {
    let mismatch = |message| Error::new(ErrorCode::TypeMismatch, message);
    let mut types: Vec<_> = first.fields.iter().map(|field| field.ty.clone()).collect();
    for relation in rest {
        let (expected, found) = (types.len(), relation.fields.len());
        if expected != found {
            return Err(mismatch(format!(
                "{op} query has different number of fields: {expected}, {found}"
            )));
        }
        for (index, (ty, field)) in types.iter_mut().zip(&relation.fields).enumerate() {
            *ty = semantics::common_type(ty, &field.ty).ok_or_else(|| {
                let position = index + 1;
                mismatch(format!(
                    "column {position} in {op} query has incompatible types: {ty}, {}",
                    field.ty
                ))
            })?;
        }
    }
    Ok(types)
}
