//! Builds the expressions that the rewrites put in a query.

use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Array, Expr, Value, visit_expressions_mut};
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use tributary_spi::{Error, ErrorCode, Result};

pub fn null() -> Expr {
    Expr::value(Value::Null)
}

pub fn string(text: &str) -> Expr {
    Expr::value(Value::SingleQuotedString(text.to_owned()))
}

pub fn strings<'a>(texts: impl Iterator<Item = &'a str>) -> Result<Expr> {
    let elem = texts.map(string).collect();
    fill(
        "CAST($1 AS TEXT[])",
        vec![Expr::Array(Array { elem, named: true })],
    )
}

pub fn parser(sql: &str) -> Result<Parser<'static>> {
    Parser::new(&PostgreSqlDialect {})
        .try_with_sql(sql)
        .map_err(Error::internal)
}

/// The expression `template` with operands for `$1`, `$2`…, which thus never become text.
pub fn fill(template: &str, operands: Vec<Expr>) -> Result<Expr> {
    let mut operands: Vec<_> = operands.into_iter().map(Some).collect();
    let mut expr = parser(template)?.parse_expr().map_err(Error::internal)?;
    let filled = visit_expressions_mut(&mut expr, |expr| {
        if let Expr::Value(value) = expr
            && let Value::Placeholder(name) = &value.value
        {
            let number = name.trim_start_matches('$').parse::<usize>().ok();
            match number.and_then(|number| operands.get_mut(number.checked_sub(1)?)?.take()) {
                Some(operand) => *expr = operand,
                None => return ControlFlow::Break(()),
            }
        }
        ControlFlow::Continue(())
    });
    if filled.is_break() {
        return Err(Error::new(
            ErrorCode::FunctionNotFound,
            "A function has too few arguments",
        ));
    }
    Ok(expr)
}
