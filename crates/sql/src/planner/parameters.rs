//! The placeholders `$1`, `$2`…, and the types that a statement that is only described gives them.

use std::collections::HashMap;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    self, AccessExpr, BinaryOperator, Function, FunctionArg, FunctionArgExpr, FunctionArguments,
    Subscript, Value, visit_expressions,
};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::expression::{Block, Clause, Translator};
use super::scope::{Environment, Scope};
use super::subquery::{is_subquery_predicate, unnested};
use super::tables::name_parts;
use super::{Planner, literal, unsupported};
use crate::semantics;
use crate::syntax::fold_name;
use crate::typed::Typed;

#[derive(Debug, Clone)]
pub(crate) enum Binding {
    Value(Typed),
    /// Only described, as a NULL of this type.
    Declared(SqlType),
    /// Only described, as a bare NULL. Its type is what its place coerces it to.
    Unknown,
}

#[derive(Default)]
pub(super) struct Parameters {
    bindings: Vec<Binding>,
    inferred: HashMap<usize, SqlType>,
    /// While inferring, the type of each expression translated so far, by its address.
    types: Option<HashMap<usize, SqlType>>,
}

fn index_of(value: &Value) -> Option<usize> {
    let Value::Placeholder(text) = value else {
        return None;
    };
    text.strip_prefix('$')?
        .parse::<usize>()
        .ok()?
        .checked_sub(1)
}

pub(super) fn parameter_index(expr: &ast::Expr) -> Option<usize> {
    match unnested(expr) {
        ast::Expr::Value(literal) => index_of(&literal.value),
        _ => None,
    }
}

/// A `?` has been given a number too, but still spans one character.
fn is_written_with_number(expr: &ast::Expr) -> bool {
    matches!(unnested(expr), ast::Expr::Value(literal) if literal.span.end.column > literal.span.start.column + 1)
}

/// The arguments of a call that are expressions.
pub(super) fn arguments(call: &Function) -> Vec<&ast::Expr> {
    let FunctionArguments::List(list) = &call.args else {
        return Vec::new();
    };
    let expressions = list.args.iter().filter_map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
        _ => None,
    });
    expressions.collect()
}

impl Parameters {
    /// Whether the statement is only being described.
    pub fn lack_values(&self) -> bool {
        let mut bindings = self.bindings.iter();
        bindings.any(|binding| !matches!(binding, Binding::Value(_)))
    }

    /// A literal or a parameter.
    pub fn value(&self, value: &Value, session: &Session) -> Result<Typed> {
        if !matches!(value, Value::Placeholder(_)) {
            return literal::value(value);
        }
        match index_of(value).and_then(|index| self.bindings.get(index)) {
            Some(Binding::Value(value)) => Ok(value.clone()),
            Some(Binding::Declared(ty)) => {
                semantics::coerce(semantics::null_literal(), ty, session)
            }
            Some(Binding::Unknown) => Ok(semantics::null_literal()),
            None => Err(Error::new(
                ErrorCode::InvalidParameterUsage,
                "No value provided for parameter",
            )),
        }
    }

    /// If this is a parameter with no value, notes that it is a number and gives one in its place.
    fn stand_in_count(&mut self, expr: &ast::Expr) -> Option<Result<Typed>> {
        self.infer(expr, &SqlType::Bigint);
        let binding = self.bindings.get(parameter_index(expr)?)?;
        (!matches!(binding, Binding::Value(_))).then(|| semantics::number_literal("1"))
    }

    /// Notes the type that an expression must have, if it is a parameter. Its first place decides.
    pub fn infer(&mut self, expr: &ast::Expr, ty: &SqlType) {
        if let Some(index) = parameter_index(expr)
            && *ty != SqlType::Unknown
        {
            self.inferred.entry(index).or_insert_with(|| ty.clone());
        }
    }

    /// Infers the operands of an expression that has just been translated to this type.
    pub fn infer_operands(&mut self, expr: &ast::Expr, ty: &SqlType) {
        use ast::Expr as E;
        let Some(types) = &mut self.types else {
            return;
        };
        types.insert(std::ptr::from_ref(expr).addr(), ty.clone());
        match expr {
            E::BinaryOp {
                left,
                op: BinaryOperator::StringConcat,
                right,
            } => {
                let ty = if ty.is_text() { &SqlType::VARCHAR } else { ty };
                self.infer(left, ty);
                self.infer(right, ty);
            }
            E::BinaryOp { left, right, .. }
            | E::IsDistinctFrom(left, right)
            | E::IsNotDistinctFrom(left, right) => {
                self.unify(&[left, right]);
            }
            E::Between {
                expr, low, high, ..
            } => self.unify(&[expr, low, high]),
            E::InList { expr, list, .. } => {
                self.unify(&Vec::from_iter(list.iter().chain([expr.as_ref()])))
            }
            E::Like {
                expr,
                pattern,
                escape_char,
                ..
            } => {
                self.infer(expr, &SqlType::VARCHAR);
                self.infer(pattern, &SqlType::VARCHAR);
                if let Some(escape) = escape_char {
                    self.infer(&E::Value(escape.clone()), &SqlType::VARCHAR);
                }
            }
            E::Case {
                operand,
                conditions,
                else_result,
                ..
            } => {
                let tests = conditions.iter().map(|branch| &branch.condition);
                self.unify(&Vec::from_iter(tests.chain(operand.as_deref())));
                let results = conditions.iter().map(|branch| &branch.result);
                self.unify(&Vec::from_iter(results.chain(else_result.as_deref())));
            }
            E::CompoundFieldAccess { root, access_chain } => {
                if let Some(AccessExpr::Subscript(Subscript::Index { index })) =
                    access_chain.first()
                {
                    match self.type_of(root) {
                        SqlType::Map(key, _) => self.infer(index, &key),
                        _ => self.infer(index, &SqlType::Bigint),
                    }
                }
            }
            // As in PostgreSQL, a cast gives `$1` its type. As in Trino, it gives `?` none.
            E::Cast { expr, .. } if is_written_with_number(expr) => self.infer(expr, ty),
            E::Function(call) => {
                self.infer_arguments(&fold_name(&name_parts(&call.name)), &arguments(call))
            }
            _ => {}
        }
    }

    fn infer_arguments(&mut self, function: &str, arguments: &[&ast::Expr]) {
        match (function, arguments) {
            ("coalesce" | "nullif" | "greatest" | "least" | "$array", _) => self.unify(arguments),
            ("if", [condition, results @ ..]) => {
                self.infer(condition, &SqlType::Boolean);
                self.unify(results);
            }
            _ => {
                let null = semantics::null_literal();
                let samples = arguments.iter().map(|argument| Typed {
                    ty: self.type_of(argument),
                    ..null.clone()
                });
                let types = semantics::argument_types(function, &Vec::from_iter(samples));
                for (argument, ty) in std::iter::zip(arguments, types.unwrap_or_default()) {
                    // A bare NULL is taken for the shortest text.
                    self.infer(argument, if ty.is_text() { &SqlType::VARCHAR } else { &ty });
                }
            }
        }
    }

    /// For operands that are coerced to one type.
    fn unify(&mut self, operands: &[&ast::Expr]) {
        let common = operands.iter().try_fold(SqlType::Unknown, |ty, operand| {
            semantics::common_type(&ty, &self.type_of(operand))
        });
        if let Some(ty) = common {
            operands.iter().for_each(|operand| self.infer(operand, &ty));
        }
    }

    fn type_of(&self, expr: &ast::Expr) -> SqlType {
        let ty = self
            .types
            .as_ref()
            .and_then(|types| types.get(&std::ptr::from_ref(expr).addr()));
        ty.cloned().unwrap_or(SqlType::Unknown)
    }
}

impl Planner<'_> {
    /// Gives `$n` the n-th of these.
    pub fn bind(&mut self, bindings: Vec<Binding>) {
        let infers = bindings
            .iter()
            .any(|binding| matches!(binding, Binding::Unknown));
        self.parameters = Parameters {
            bindings,
            inferred: HashMap::new(),
            types: infers.then(HashMap::new),
        };
    }

    /// The type of each parameter, where what has been planned tells it.
    pub fn parameter_types(&self) -> Vec<Option<SqlType>> {
        let Parameters {
            bindings, inferred, ..
        } = &self.parameters;
        let types = bindings
            .iter()
            .enumerate()
            .map(|(index, binding)| match binding {
                Binding::Value(Typed { ty, .. }) | Binding::Declared(ty) => Some(ty.clone()),
                Binding::Unknown => inferred.get(&index).cloned(),
            });
        types.collect()
    }

    /// An expression that reads no row.
    pub fn constant(&mut self, expr: &ast::Expr) -> Result<Typed> {
        let at = self.positions.start(expr);
        let subquery = visit_expressions(expr, |part| {
            if matches!(part, ast::Expr::Subquery(_)) || is_subquery_predicate(part) {
                return ControlFlow::Break(());
            }
            ControlFlow::Continue(())
        });
        if subquery.is_break() {
            return Err(unsupported("A subquery in a constant").at(at));
        }
        let mut block = Block::default();
        let scope = Scope::new(&[], Environment::default());
        let mut translator = self.translator(scope, &mut block, Clause::Scalar("Constant"));
        let not_constant = |message| Error::new(ErrorCode::ExpressionNotConstant, message).at(at);
        match translator.translate(expr) {
            Err(error) if error.code == ErrorCode::ColumnNotFound => Err(not_constant(
                "Constant expression cannot contain column references",
            )),
            Ok(_) if !translator.deferred.is_empty() => Err(not_constant(
                "Constant expression cannot compare a random value",
            )),
            result => result,
        }
    }

    /// A constant whose value shapes the plan.
    pub(super) fn constant_count(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.parameters
            .stand_in_count(expr)
            .unwrap_or_else(|| self.constant(expr))
    }
}

impl Translator<'_, '_, '_> {
    /// An expression whose value shapes the plan.
    pub(super) fn count(&mut self, expr: &ast::Expr) -> Result<Typed> {
        self.planner
            .parameters
            .stand_in_count(expr)
            .unwrap_or_else(|| self.translate(expr))
    }
}
