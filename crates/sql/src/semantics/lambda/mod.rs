//! Lambdas, and other expressions that a function evaluates for itself.
//!
//! A [`Lambda`] becomes an ordinary value, a *closure*: a row of its serialised body and of the
//! columns that the body captures. The optimizer thus sees which columns are used and cannot move
//! anything out of the body, and workers need no codec. A kernel runs it through [`Closure`].
//!
//! DataFusion's own lambdas number their variables after the input's columns, and its physical
//! rules change the columns without them.

mod closure;
mod work;

use std::collections::HashMap;
use std::sync::LazyLock;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column as Symbol, TableReference};
use datafusion::execution::{FunctionRegistry, SessionStateDefaults, TaskContext};
use datafusion::functions::{core, math};
use datafusion::logical_expr::{Expr, lit};
use datafusion::scalar::ScalarValue;
use datafusion_proto::bytes::Serializeable;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

pub(super) use self::closure::Closure;
use super::coercion::coerce;
use super::registry::scalar_functions;
use crate::typed::Typed;

/// A closure's fields are the start of the body's text for `EXPLAIN`, the body, and the captures.
const BODY_FIELD: usize = 1;
const FIRST_CAPTURE: usize = 2;
const SHOWN_CHARACTERS: usize = 100;

/// The lambdas of a call. Each is translated once the function knows its parameters' types.
pub(crate) trait Lambdas {
    fn count(&self) -> usize;
    fn bind(&mut self, index: usize, parameter_types: &[SqlType]) -> Result<Lambda>;
}

pub(crate) struct Lambda {
    /// The columns by which the body names its parameters.
    pub parameters: Vec<Symbol>,
    pub body: Typed,
}

impl Lambda {
    /// What a function evaluates later, or not at all.
    pub(super) fn delaying(body: Typed) -> Self {
        Self {
            parameters: Vec::new(),
            body,
        }
    }

    /// Trino does not coerce what a lambda returns, but to `varchar` any length will do.
    pub(super) fn returning(self, ty: &SqlType, session: &Session) -> Result<Self> {
        let found = &self.body.ty;
        if found != ty && !matches!((found, ty), (SqlType::Varchar(_), SqlType::Varchar(None))) {
            let message =
                format!("Unexpected parameters: the lambda must return {ty}, not {found}");
            return Err(Error::new(ErrorCode::FunctionNotFound, message));
        }
        Ok(Self {
            body: coerce(self.body, ty, session)?,
            ..self
        })
    }

    /// The argument for a kernel. A closure has no SQL type, and no user sees one.
    pub(super) fn close(self) -> Result<Typed> {
        Ok(Typed {
            expr: close(&self.parameters, self.body.expr)?,
            ty: SqlType::Unknown,
        })
    }
}

/// Within a closure, parameters and captures are named by position, so equal lambdas are equal.
fn parameter_name(index: usize) -> String {
    format!("${index}")
}

fn capture_name(index: usize) -> String {
    format!("#{index}")
}

fn column(name: String) -> Expr {
    Expr::Column(Symbol::new_unqualified(name))
}

fn close(parameters: &[Symbol], body: Expr) -> Result<Expr> {
    let mut captures = Vec::new();
    let body = body
        .transform_up(|expr| {
            let parameter = |symbol| parameters.iter().position(|other| other == symbol);
            let name = if let Some(index) = expr.try_as_col().and_then(parameter) {
                parameter_name(index)
            } else if matches!(expr, Expr::Column(_) | Expr::OuterReferenceColumn(..)) {
                let known = captures.iter().position(|capture| *capture == expr);
                capture_name(known.unwrap_or_else(|| {
                    captures.push(expr.clone());
                    captures.len() - 1
                }))
            } else {
                return Ok(Transformed::no(expr));
            };
            Ok(Transformed::yes(column(name)))
        })?
        .data;
    if body.is_volatile() {
        // Tells the optimizer, which cannot look inside.
        captures.push(math::expr_fn::random());
    }
    let bytes = body.to_bytes().map_err(|_| {
        let message =
            "The statement is too large: a lambda or TRY holds more than about 45 levels of calls";
        Error::new(ErrorCode::QueryTextTooLarge, message)
    })?;
    let text = body.to_string().chars().take(SHOWN_CHARACTERS).collect();
    let header = [
        lit(ScalarValue::Utf8View(Some(text))),
        lit(ScalarValue::BinaryView(Some(bytes.to_vec()))),
    ];
    Ok(core::r#struct().call(header.into_iter().chain(captures).collect()))
}

fn decode(body: &[u8]) -> Result<Expr> {
    static FUNCTIONS: LazyLock<TaskContext> = LazyLock::new(|| {
        let mut context = TaskContext::default();
        let theirs = SessionStateDefaults::default_scalar_functions();
        for function in theirs.into_iter().chain(scalar_functions()) {
            // Registering cannot fail.
            let _ = context.register_udf(function);
        }
        context
    });
    Expr::from_bytes_with_ctx(body, &FUNCTIONS).map_err(Error::internal)
}

/// If this is a closure, the one whose body is rewritten in terms of the columns around it.
pub(crate) fn rewrite_lambda(
    expr: &Expr,
    rewrite: impl FnOnce(Expr) -> Result<Expr>,
) -> Result<Option<Expr>> {
    /// No function gives its lambda more.
    const MOST_PARAMETERS: usize = 3;
    let Expr::ScalarFunction(call) = expr else {
        return Ok(None);
    };
    // No SQL type has this layout.
    let Some(Expr::Literal(ScalarValue::BinaryView(Some(body)), _)) = call.args.get(BODY_FIELD)
    else {
        return Ok(None);
    };
    // A qualifier keeps them apart from the user's columns and from those of an enclosing lambda.
    let qualifier = format!("lambda of {} bytes", body.len());
    let parameters: Vec<_> = (0..MOST_PARAMETERS)
        .map(|index| {
            Symbol::new(
                Some(TableReference::bare(qualifier.as_str())),
                parameter_name(index),
            )
        })
        .collect();
    let captures = call.args.iter().skip(FIRST_CAPTURE).enumerate();
    let meanings: HashMap<_, _> = captures
        .map(|(index, capture)| (capture_name(index), capture.clone()))
        .chain(
            parameters
                .iter()
                .map(|symbol| (symbol.name.clone(), Expr::Column(symbol.clone()))),
        )
        .collect();
    let open = decode(body)?.transform_up(|expr| {
        let meaning = expr
            .try_as_col()
            .and_then(|symbol| meanings.get(&symbol.name));
        Ok(meaning
            .cloned()
            .map_or(Transformed::no(expr), Transformed::yes))
    })?;
    close(&parameters, rewrite(open.data)?).map(Some)
}
