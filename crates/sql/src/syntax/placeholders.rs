//! Numbers a statement's parameters, so that the tree holds only `$1`, `$2` and so on.

use datafusion::sql::sqlparser::ast::{Expr, Value};
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use tributary_spi::Result;

use super::errors::mismatched;

/// Returns how many values the statement takes. It may use `?` or `$n`, but not both.
pub(super) fn number(tokens: &mut [TokenWithSpan], allows_numbered: bool) -> Result<usize> {
    let (mut marks, mut highest) = (0, 0);
    for token in tokens {
        let Token::Placeholder(text) = &mut token.token else {
            continue;
        };
        match index_of(text) {
            None if text == "?" && highest == 0 => {
                marks += 1;
                *text = format!("${marks}");
            }
            Some(index) if allows_numbered && marks == 0 && index < usize::from(u16::MAX) => {
                highest = highest.max(index + 1);
            }
            _ => return Err(mismatched(token, None)),
        }
    }
    Ok(marks.max(highest))
}

/// Which parameter this expression is, counted from 0.
pub(crate) fn parameter_index(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Nested(inner) => parameter_index(inner),
        Expr::Value(value) => match &value.value {
            Value::Placeholder(text) => index_of(text),
            _ => None,
        },
        _ => None,
    }
}

fn index_of(placeholder: &str) -> Option<usize> {
    let number: usize = placeholder.strip_prefix('$')?.parse().ok()?;
    number.checked_sub(1)
}
