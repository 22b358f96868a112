//! `LIKE`. DataFusion matches; its escape is always a backslash, and Trino's is none unless one is
//! named, so the pattern is translated first. A literal pattern is translated once.

use arrow::array::ArrayRef;
use datafusion::logical_expr::{Expr, Like};
use tributary_spi::{Result, Session, SqlType};

use super::arguments::Arguments;
use super::casts::cast;
use super::expression::{boolean, invalid_argument, type_mismatch};
use super::kernel::Kernel;
use crate::typed::Typed;

const PATTERN: Kernel = Kernel::new("$like_pattern", translate);
pub(super) const KERNELS: &[Kernel] = &[PATTERN];

pub(crate) fn like(
    value: Typed,
    pattern: Typed,
    escape: Option<Typed>,
    negated: bool,
) -> Result<Typed> {
    // No cast between text types reads the session.
    let as_varchar = |operand: Typed, role: &str| {
        if !matches!(operand.ty, SqlType::Varchar(_) | SqlType::Unknown) {
            return Err(type_mismatch(format!(
                "{role} LIKE expression must evaluate to a varchar (actual: {})",
                operand.ty
            )));
        }
        cast(operand, &SqlType::VARCHAR, false, &Session::default())
    };
    let value = match value.ty {
        // It is matched with its padding.
        SqlType::Char(_) => cast(value, &SqlType::VARCHAR, false, &Session::default())?,
        _ => as_varchar(value, "Left side of")?,
    };
    let mut args = vec![as_varchar(pattern, "Pattern for")?];
    args.extend(
        escape
            .map(|escape| as_varchar(escape, "Escape for"))
            .transpose()?,
    );
    let pattern = PATTERN.call(args, SqlType::VARCHAR);
    Ok(boolean(Expr::Like(Like::new(
        negated,
        Box::new(value.expr),
        Box::new(pattern.expr),
        None,
        false,
    ))))
}

/// To Trino, a character beyond U+FFFF is two.
fn escape_character(text: &str) -> Result<char> {
    let character = text
        .parse::<char>()
        .ok()
        .filter(|character| character.len_utf16() == 1);
    character.ok_or_else(|| invalid_argument("Escape string must be a single character"))
}

fn translate(args: &Arguments) -> Result<ArrayRef> {
    let (patterns, escapes) = (args.texts(0)?, args.optional(1, Arguments::texts)?);
    args.map_texts(|row, out| {
        let escape = escapes.as_ref().map(|escapes| escape_character(escapes.at(row))).transpose()?;
        let mut characters = patterns.at(row).chars();
        while let Some(mut character) = characters.next() {
            let escaped = Some(character) == escape;
            if escaped {
                character = characters.next().filter(|&next| matches!(next, '%' | '_') || Some(next) == escape).ok_or_else(|| {
                    invalid_argument("Escape character must be followed by '%', '_' or the escape character itself")
                })?;
            }
            if character == '\\' || (escaped && matches!(character, '%' | '_')) {
                out.push('\\');
            }
            out.push(character);
        }
        Ok(())
    })
}
