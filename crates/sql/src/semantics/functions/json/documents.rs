//! Functions of a whole document: `json_parse`, `json_format` and `is_json_scalar`.

use arrow::array::ArrayRef;
use datafusion::logical_expr::Expr;
use tributary_spi::{Result, SqlType};

use super::reader::{Fault, Read, Reader};
use super::tree::{Node, Style};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::{exactly, invalid_argument};
use crate::semantics::functions::text::limits::excerpt;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Custom, Json, Varchar};
use crate::semantics::signature::returns::{BOOLEAN, JSON};
use crate::typed::Typed;

const PARSE: &str = "$json_parse";

/// JSON, or text that may hold it.
pub(super) const DOCUMENT: Parameter = Custom("json or varchar", |ty| match ty {
    SqlType::Json | SqlType::Varchar(_) => Some(ty.clone()),
    SqlType::Unknown => Some(SqlType::Json),
    _ => None,
});

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["json_parse"], &[Varchar], JSON, Kernel::new(PARSE, parse)),
    Function::scalar(&["json_format"], &[Json], |args, _| {
        let [json] = exactly(args)?;
        Ok(Typed {
            expr: json.expr,
            ty: SqlType::VARCHAR,
        })
    }),
    Function::kernel(
        &["is_json_scalar"],
        &[DOCUMENT],
        BOOLEAN,
        Kernel::new("$is_json_scalar", is_scalar),
    ),
];

/// JSON text with its keys sorted and no blanks, so that equal values have equal text.
pub fn canonical_json(text: &str) -> Option<String> {
    let mut json = String::new();
    write_canonical(&mut json, text).ok().map(|()| json)
}

fn write_canonical(out: &mut String, text: &str) -> Read<()> {
    let mut reader = Reader::new(text);
    Node::read_sorted(&mut reader)?.write(out, Style::Escaped);
    reader.end()
}

/// The argument, if this is a call of `json_parse`.
pub fn parsed_text(value: &Expr) -> Option<&Expr> {
    match value {
        Expr::ScalarFunction(call) if call.name() == PARSE => call.args.first(),
        _ => None,
    }
}

fn parse(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    args.map_texts(|row, out| {
        let text = texts.at(row);
        Fault::forgive(write_canonical(out, text))?.ok_or_else(|| {
            invalid_argument(format!("Cannot convert value to JSON: '{}'", excerpt(text)))
        })
    })
}

fn is_scalar(args: &Arguments) -> Result<ArrayRef> {
    let texts = args.texts(0)?;
    let test = |mut reader: Reader<'_>| -> Read<bool> {
        let token = reader.token()?;
        reader.skip(token)?;
        reader.end()?;
        Ok(token.is_scalar())
    };
    args.map_booleans(|row| {
        let text = texts.at(row);
        Fault::forgive(test(Reader::new(text)))?
            .map(Some)
            .ok_or_else(|| invalid_argument(format!("Invalid JSON value: {}", excerpt(text))))
    })
}
