//! `VALUES`.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan, Values};
use datafusion::sql::sqlparser::ast;
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::deferred::Deferred;
use super::expression::{Block, Clause};
use super::scope::{Environment, Field, Relation, Scope};
use super::subquery::unnested;
use super::{Planner, nodes};
use crate::typed::Typed;
use crate::{limits, semantics};

impl Planner<'_> {
    pub(super) fn values(
        &mut self,
        values: &ast::Values,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let mut block = Block::default();
        let mut translator = self.translator(
            Scope::new(&[], environment),
            &mut block,
            Clause::Scalar("VALUES"),
        );
        let mut rows = Vec::new();
        let mut deferred = Vec::new();
        // The parser makes each row one expression of a single list.
        for row in values.rows.iter().flat_map(|list| &list.content) {
            rows.push(match unnested(row) {
                ast::Expr::Tuple(fields) => translator.translate_all(fields)?,
                value => spread(translator.translate(value)?, translator.session())?,
            });
            deferred.push(translator.take_deferred());
        }
        let types = column_types(&rows)?;
        limits::SELECT_COLUMNS.check(types.len())?;
        let is_constant = deferred.iter().all(Vec::is_empty)
            && !rows
                .iter()
                .flatten()
                .any(|value| value.expr.contains_outer());
        if is_constant {
            return self.literal_rows(types.into_iter().map(|ty| (None, ty)).collect(), rows);
        }
        let mut relations = std::iter::zip(rows, deferred)
            .map(|(row, deferred)| self.computed_row(row, deferred))
            .collect::<Result<Vec<_>>>()?;
        let rest = relations.split_off(1);
        let first = relations.remove(0);
        if rest.is_empty() {
            Ok(first)
        } else {
            self.union_all(first, rest)
        }
    }

    /// A relation of values that need no other row.
    pub fn literal_rows(
        &mut self,
        columns: Vec<(Option<String>, SqlType)>,
        rows: Vec<Vec<Typed>>,
    ) -> Result<Relation> {
        let fields: Vec<_> = columns
            .into_iter()
            .map(|(label, ty)| Field::new(label, self.symbol("field"), ty))
            .collect();
        let values: Vec<Vec<_>> = rows
            .into_iter()
            .map(|row| {
                std::iter::zip(row, &fields)
                    .map(|(value, field)| {
                        Ok(semantics::coerce(value, &field.ty, self.session())?.expr)
                    })
                    .collect()
            })
            .collect::<Result<_>>()?;
        let arrow_fields = fields
            .iter()
            .map(|field| {
                arrow::datatypes::Field::new(&field.symbol.name, field.ty.arrow_type(), true)
            })
            .collect();
        let schema = Arc::new(DFSchema::from_unqualified_fields(
            arrow_fields,
            HashMap::new(),
        )?);
        let plan = if values.is_empty() {
            LogicalPlan::EmptyRelation(datafusion::logical_expr::EmptyRelation {
                produce_one_row: false,
                schema,
            })
        } else {
            LogicalPlan::Values(Values { schema, values })
        };
        Ok(Relation { plan, fields })
    }

    /// This many rows, and for each the condition that only it meets.
    pub(super) fn numbers(&mut self, count: usize) -> Result<(LogicalPlan, Vec<Expr>)> {
        let numbers: Vec<_> = (0..count)
            .map(|number| semantics::number_literal(&number.to_string()))
            .try_collect()?;
        let rows = numbers.iter().map(|number| vec![number.clone()]).collect();
        let Relation { plan, fields } = self.literal_rows(vec![(None, SqlType::Integer)], rows)?;
        let tests = fields
            .iter()
            .cartesian_product(numbers)
            .map(|(field, number)| field.value().expr.eq(number.expr));
        Ok((plan, tests.collect()))
    }

    fn computed_row(&mut self, row: Vec<Typed>, deferred: Vec<Deferred>) -> Result<Relation> {
        self.count_relation()?;
        let input = self.attach(nodes::one_row(), deferred)?;
        let (fields, values) = row
            .into_iter()
            .map(|value| {
                let symbol = self.symbol("field");
                (
                    Field::new(None, symbol.clone(), value.ty),
                    (symbol, value.expr),
                )
            })
            .unzip();
        Ok(Relation {
            plan: nodes::project(input, values)?,
            fields,
        })
    }
}

/// A value of a row type is a row of columns.
pub(super) fn spread(value: Typed, session: &tributary_spi::Session) -> Result<Vec<Typed>> {
    let SqlType::Row(fields) = &value.ty else {
        return Ok(vec![value]);
    };
    limits::EXPRESSIONS.check(nodes::size(&value.expr)?.saturating_mul(fields.len()))?;
    (1..=fields.len())
        .map(|position| {
            let position = semantics::number_literal(&position.to_string())?;
            semantics::call("$subscript", vec![value.clone(), position], session)
        })
        .collect()
}

fn column_types(rows: &[Vec<Typed>]) -> Result<Vec<SqlType>> {
    let mismatch = |message| Error::new(ErrorCode::TypeMismatch, message);
    let Some((first, rest)) = rows.split_first() else {
        return Err(Error::internal("VALUES has no row"));
    };
    let mut types: Vec<_> = first.iter().map(|value| value.ty.clone()).collect();
    for row in rest {
        if row.len() != types.len() {
            return Err(mismatch(format!(
                "Values rows have mismatched sizes: {} vs {}",
                types.len(),
                row.len()
            )));
        }
        let common =
            std::iter::zip(&types, row).map(|(ty, value)| semantics::common_type(ty, &value.ty));
        types = common.collect::<Option<_>>().ok_or_else(|| {
            let (before, found) = (
                types.iter().join(", "),
                row.iter().map(|value| &value.ty).join(", "),
            );
            mismatch(format!(
                "Values rows have mismatched types: row({before}) vs row({found})"
            ))
        })?;
    }
    Ok(types)
}
