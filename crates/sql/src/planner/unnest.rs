//! `UNNEST`, planned as a subquery of one row that `lateral` then joins.

use std::sync::Arc;

use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column as Symbol, NullHandling, UnnestOptions};
use datafusion::logical_expr::{LogicalPlan, Unnest};
use datafusion::sql::sqlparser::ast::{FunctionArg, FunctionArgExpr, TableFactor};
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::Planner;
use super::expression::{Block, Clause, Translator};
use super::nodes::{self, column};
use super::plumbing::Plumbing;
use super::scope::{Environment, Field, Relation, Scope};
use super::tables::name_parts;
use super::values::spread;
use crate::typed::Typed;
use crate::{limits, semantics};

pub(super) fn is_unnest(factor: &TableFactor) -> bool {
    let TableFactor::Table {
        name,
        args: Some(_),
        ..
    } = factor
    else {
        return false;
    };
    matches!(name_parts(name).as_slice(),
        [word] if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("unnest"))
}

/// An array to be unnested.
struct Elements {
    array: Typed,
    /// Whether an element that is a row gives a column for each of its fields.
    spreads: bool,
}

impl Planner<'_> {
    pub(super) fn unnest(
        &mut self,
        arguments: &[FunctionArg],
        with_ordinality: bool,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let mut block = Block::default();
        let mut translator = self.translator(
            Scope::new(&[], environment),
            &mut block,
            Clause::Scalar("UNNEST"),
        );
        let arrays = translator.arrays(arguments)?;
        let deferred = translator.take_deferred();

        let (mut lists, mut columns) = (Vec::new(), Vec::new());
        for Elements { array, spreads } in arrays {
            let SqlType::Array(ty) = array.ty else {
                let message = format!("Cannot unnest type: {}", array.ty);
                return Err(Error::new(ErrorCode::InvalidFunctionArgument, message));
            };
            let symbol = self.symbol("element");
            let element = Typed {
                expr: column(&symbol),
                ty: *ty,
            };
            lists.push((symbol, array.expr));
            match &element.ty {
                SqlType::Row(fields) if spreads => {
                    let labels = fields.iter().map(|field| field.name.clone());
                    columns.extend(labels.zip(spread(element.clone(), self.session())?));
                }
                _ => columns.push((None, element)),
            }
            limits::SELECT_COLUMNS.check(columns.len())?;
        }
        let mut symbols: Vec<_> = lists.iter().map(|(symbol, _)| symbol.clone()).collect();
        let mut plan = nodes::project(self.attach(nodes::one_row(), deferred)?, lists)?;
        if with_ordinality {
            let position;
            (plan, position) = self.add_positions(plan, &mut symbols)?;
            columns.push((
                None,
                Typed {
                    expr: column(&position),
                    ty: SqlType::Bigint,
                },
            ));
        }
        let (fields, values) = columns
            .into_iter()
            .map(|(label, value)| {
                let symbol = self.symbol("field");
                (
                    Field::new(label, symbol.clone(), value.ty),
                    (symbol, value.expr),
                )
            })
            .unzip();
        Ok(Relation {
            plan: nodes::project(expand(plan, symbols, NullHandling::Drop)?, values)?,
            fields,
        })
    }

    /// Adds to the arrays one that numbers their elements.
    pub(super) fn add_positions(
        &mut self,
        input: LogicalPlan,
        arrays: &mut Vec<Symbol>,
    ) -> Result<(LogicalPlan, Symbol)> {
        let symbol = self.symbol("position");
        let positions = Plumbing::Positions.call(arrays.iter().map(column).collect());
        arrays.push(symbol.clone());
        Ok((
            nodes::extend(input, vec![(symbol.clone(), positions)])?,
            symbol,
        ))
    }
}

impl Translator<'_, '_, '_> {
    /// A map gives two arrays.
    fn arrays(&mut self, arguments: &[FunctionArg]) -> Result<Vec<Elements>> {
        let syntax_error = || {
            Error::new(
                ErrorCode::SyntaxError,
                "UNNEST takes one or more expressions",
            )
        };
        let mut arrays = Vec::new();
        for argument in arguments {
            let FunctionArg::Unnamed(FunctionArgExpr::Expr(argument)) = argument else {
                return Err(syntax_error());
            };
            let array = self.translate(argument)?;
            if !matches!(array.ty, SqlType::Map(..)) {
                arrays.push(Elements {
                    array,
                    spreads: true,
                });
                continue;
            }
            let map = self.share(array, 2)?;
            for part in ["map_keys", "map_values"] {
                let array = semantics::call(part, vec![map.clone()], self.session())?;
                arrays.push(Elements {
                    array,
                    spreads: false,
                });
            }
        }
        if arrays.is_empty() {
            return Err(syntax_error());
        }
        Ok(arrays)
    }
}

/// Gives a row for each position in these arrays, whose columns then hold their elements.
pub(super) fn expand(
    mut input: LogicalPlan,
    arrays: Vec<Symbol>,
    empty: NullHandling,
) -> Result<LogicalPlan> {
    // DataFusion takes a key of the input for a key of the result, and then drops columns from
    // sorts and groupings. Only these nodes make keys.
    if input.exists(|node| {
        Ok(matches!(
            node,
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_)
        ))
    })? {
        let mut columns = nodes::unchanged(&input.schema().columns());
        for (_, value) in &mut columns {
            *value = Plumbing::Same.call(vec![value.clone()]);
        }
        input = nodes::project(input, columns)?;
    }
    let options = UnnestOptions::new().with_null_handling(empty);
    Ok(LogicalPlan::Unnest(Unnest::try_new(
        Arc::new(input),
        arrays,
        options,
    )?))
}
