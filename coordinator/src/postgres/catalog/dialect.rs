//! Rewrites PostgreSQL's names, casts and functions as those that DataFusion plans.

use std::ops::ControlFlow;

use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{
    Array, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Ident,
    ObjectName, Query, Select, SelectItem, SetExpr, TableFactor, Value, VisitMut, VisitorMut,
};
use tributary_spi::{Error, ErrorCode, Result, SqlType};
use tributary_sql::Parameter;

use super::directory::Directory;
use super::empty::{aggregates, has_no_rows};
use super::select_list::{drop_if_empty, name_columns, shows_name, type_name};
use super::syntax::{fill, null, string, strings};
use super::tables::PG_CLASS;
use super::{SCHEMA, functions, own_name};
use crate::postgres::lexer::{Kind, tokens};
use crate::postgres::settings::SERVER_VERSION;
use crate::postgres::values::{SCALAR_TYPES, array_elements};

const MAX_PARAMETER_BYTES: usize = 1000;

/// The ids of the system tables that drivers name, as classes of comments and dependencies.
const SYSTEM_TABLES: &[(&str, i32)] = &[
    ("pg_attribute", 1249),
    ("pg_class", PG_CLASS),
    ("pg_constraint", 2606),
    ("pg_database", 1262),
    ("pg_namespace", 2615),
    ("pg_proc", 1255),
    ("pg_type", 1247),
];

/// Whether it turns the ids of tables or schemas into names, or back, which needs their listing.
pub fn names_objects(query: &Query) -> bool {
    let needs_listing = ["regclass", "regnamespace", "pg_table_is_visible"];
    tokens(&query.to_string()).any(|token| needs_listing.contains(&token.value().as_str()))
}

pub fn rewrite(query: &mut Query, directory: &Directory, parameters: &[Parameter]) -> Result<()> {
    let mut rewriter = Rewriter {
        directory,
        parameters,
    };
    query.visit(&mut rewriter).break_value().map_or(Ok(()), Err)
}

struct Rewriter<'a> {
    directory: &'a Directory,
    parameters: &'a [Parameter],
}

impl VisitorMut for Rewriter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> ControlFlow<Error> {
        flow(drop_if_empty(query))
    }

    fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Error> {
        flow(name_columns(select))
    }

    fn pre_visit_table_factor(&mut self, table: &mut TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table { name, .. } = table {
            unqualify(name);
        }
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        replace(expr, before_operands)
    }

    fn post_visit_expr(&mut self, expr: &mut Expr) -> ControlFlow<Error> {
        replace(expr, |expr| self.after_operands(expr))
    }
}

fn flow(outcome: Result<()>) -> ControlFlow<Error> {
    outcome.map_or_else(ControlFlow::Break, ControlFlow::Continue)
}

fn replace(expr: &mut Expr, with: impl FnOnce(Expr) -> Result<Expr>) -> ControlFlow<Error> {
    flow(with(std::mem::replace(expr, null())).map(|new| *expr = new))
}

fn before_operands(expr: Expr) -> Result<Expr> {
    Ok(match expr {
        Expr::Subquery(query) if has_no_rows(&query) => null(),
        Expr::Exists { subquery, negated }
        | Expr::InSubquery {
            subquery, negated, ..
        } if has_no_rows(&subquery) => Expr::value(Value::Boolean(negated)),
        Expr::Function(call) if matches!(&call.args, FunctionArguments::Subquery(query) if has_no_rows(query)) => {
            Expr::Array(Array {
                elem: Vec::new(),
                named: true,
            })
        }
        Expr::Cast {
            expr, data_type, ..
        } if type_name(&data_type) == "text" && shows_name(&expr).is_some() => {
            // The inner cast is rewritten later, as an operand.
            Expr::Nested(Box::new(fill(
                shows_name(&expr).unwrap_or("$1"),
                vec![*expr],
            )?))
        }
        other => other,
    })
}

impl Rewriter<'_> {
    fn after_operands(&self, expr: Expr) -> Result<Expr> {
        Ok(match expr {
            Expr::Value(value) => match &value.value {
                Value::Placeholder(name) => self.parameter(name)?,
                _ => Expr::Value(value),
            },
            Expr::Identifier(name)
                if name.quote_style.is_none()
                    && name.value.eq_ignore_ascii_case("current_schema") =>
            {
                self.schema()?
            }
            Expr::Collate { expr, .. } => *expr,
            Expr::Cast {
                expr, data_type, ..
            } => self.cast(*expr, &type_name(&data_type))?,
            Expr::BinaryOp { left, op, right } => binary(left, op, right)?,
            Expr::Subquery(query) => Expr::Subquery(single_row(query)?),
            Expr::Function(mut call) => {
                let name = own_name(&call.name).unwrap_or_default();
                unqualify(&mut call.name);
                let arguments = match &call.args {
                    FunctionArguments::List(list) => {
                        list.args.iter().filter_map(argument).collect()
                    }
                    _ => Vec::new(),
                };
                self.call(&name, arguments)?.unwrap_or(Expr::Function(call))
            }
            other => other,
        })
    }

    fn parameter(&self, name: &str) -> Result<Expr> {
        let number = name
            .strip_prefix('$')
            .and_then(|number| number.parse::<usize>().ok());
        let parameter = number.and_then(|number| self.parameters.get(number.checked_sub(1)?));
        let Parameter { value, ty } = parameter.ok_or_else(|| {
            Error::new(
                ErrorCode::InvalidParameterUsage,
                format!("There is no parameter {name}"),
            )
        })?;
        literal(value, ty)
    }

    fn schema(&self) -> Result<Expr> {
        let schema = self.directory.session().schema.as_deref();
        fill("CAST($1 AS TEXT)", vec![schema.map_or(null(), string)])
    }

    /// `None` for a function that DataFusion is left to find.
    fn call(&self, name: &str, arguments: Vec<Expr>) -> Result<Option<Expr>> {
        let session = self.directory.session();
        Ok(Some(match name {
            "current_catalog" | "current_database" => string(&self.directory.catalog.name),
            "current_user" | "session_user" | "user" => string(&session.identity.user),
            "current_schema" => self.schema()?,
            "current_schemas" => {
                let chosen = || session.schema.as_deref().into_iter();
                let arrays = [
                    strings([SCHEMA].into_iter().chain(chosen()))?,
                    strings(chosen())?,
                ];
                let operands = arrays.into_iter().chain(arguments).collect();
                fill("CASE WHEN $3 THEN $1 ELSE $2 END", operands)?
            }
            "version" => string(&format!("PostgreSQL {SERVER_VERSION} (Tributary)")),
            _ => match functions::expansion(name) {
                Some(expansion) => fill(expansion, arguments)?,
                None => return Ok(None),
            },
        }))
    }

    fn cast(&self, operand: Expr, ty: &str) -> Result<Expr> {
        let text = match &operand {
            Expr::Value(value) if !matches!(value.value, Value::Number(..)) => {
                value.value.clone().into_string()
            }
            _ => None,
        };
        let (element, brackets) = ty
            .strip_suffix("[]")
            .map_or((ty, ""), |element| (element, "[]"));
        let target = match element {
            // The columns of this type hold the names of functions.
            "regproc" => {
                let name = text
                    .as_deref()
                    .map(|name| name.trim_start_matches("pg_catalog."));
                return Ok(name.map_or(operand, string));
            }
            "regclass" | "regnamespace" | "regtype" | "oid" | "int" | "int4" | "integer" => "INT",
            "int2" | "smallint" => "SMALLINT",
            "int8" | "bigint" => "BIGINT",
            "bool" | "boolean" => "BOOLEAN",
            "float4" | "real" => "REAL",
            "float8" | "double precision" => "DOUBLE",
            "text" | "name" | "varchar" | "character varying" | "bpchar" | "char" => "TEXT",
            _ => {
                return Err(Error::not_supported(format!(
                    "A query of {SCHEMA} cannot cast to {ty}"
                )));
            }
        };
        let operand = match text {
            Some(text) if !brackets.is_empty() => {
                let elements = array_elements(&text).ok_or_else(|| {
                    Error::new(
                        ErrorCode::InvalidLiteral,
                        format!("'{text}' is not an array"),
                    )
                })?;
                let elem = elements
                    .iter()
                    .map(|text| text.as_deref().map_or(null(), string));
                Expr::Array(Array {
                    elem: elem.collect(),
                    named: true,
                })
            }
            Some(name) if ty.starts_with("reg") && name.parse::<u32>().is_err() => {
                string(&self.object_id(ty, &name)?.to_string())
            }
            _ => operand,
        };
        fill(&format!("CAST($1 AS {target}{brackets})"), vec![operand])
    }

    fn object_id(&self, ty: &str, name: &str) -> Result<i32> {
        let parts = tokens(name).filter(|token| token.kind != Kind::Symbol);
        let parts: Vec<_> = parts.map(|token| token.value().to_lowercase()).collect();
        let (schema, object) = match parts.as_slice() {
            [schema, object] => (Some(schema), object.as_str()),
            [object] => (None, object.as_str()),
            _ => (None, ""),
        };
        let (found, code) = match ty {
            "regtype" => {
                let mut types = SCALAR_TYPES.iter();
                let found = types.find(|(ty, _, sql)| ty.name() == object || *sql == name);
                (
                    found.map(|(ty, ..)| ty.oid() as i32),
                    ErrorCode::TypeNotFound,
                )
            }
            "regnamespace" => {
                let found = self
                    .directory
                    .listed_schemas()
                    .find(|(_, name)| *name == object);
                (found.map(|(oid, _)| *oid), ErrorCode::SchemaNotFound)
            }
            _ => {
                let system = SYSTEM_TABLES.iter().find(|(name, _)| *name == object);
                let system = system.filter(|_| schema.is_none_or(|schema| schema == SCHEMA));
                let schema = schema.or(self.directory.session().schema.as_ref());
                let mut tables = self.directory.listed_tables().into_iter().flatten();
                let listed =
                    tables.find(|(_, t)| Some(&t.name.schema) == schema && t.name.table == object);
                (
                    system.map(|(_, oid)| *oid).or(listed.map(|(oid, _)| *oid)),
                    ErrorCode::TableNotFound,
                )
            }
        };
        found.ok_or_else(|| Error::new(code, format!("'{name}' does not exist")))
    }
}

fn binary(left: Box<Expr>, op: BinaryOperator, right: Box<Expr>) -> Result<Expr> {
    let op = match op {
        BinaryOperator::PGCustomBinaryOperator(parts) => match parts.last().map(String::as_str) {
            Some("=") => BinaryOperator::Eq,
            Some("<>") => BinaryOperator::NotEq,
            Some("~") => BinaryOperator::PGRegexMatch,
            Some("!~") => BinaryOperator::PGRegexNotMatch,
            Some("~*") => BinaryOperator::PGRegexIMatch,
            _ => BinaryOperator::PGCustomBinaryOperator(parts),
        },
        BinaryOperator::StringConcat => {
            return match &*right {
                Expr::Array(array) if array.elem.is_empty() => Ok(*left),
                Expr::Array(_) => Err(Error::not_supported(format!(
                    "A query of {SCHEMA} cannot join arrays"
                ))),
                _ => fill(
                    "textcat(CAST($1 AS TEXT), CAST($2 AS TEXT))",
                    vec![*left, *right],
                ),
            };
        }
        other => other,
    };
    Ok(Expr::BinaryOp { left, op, right })
}

/// DataFusion plans a correlated subquery only if an aggregate proves that it has one row.
fn single_row(mut query: Box<Query>) -> Result<Box<Query>> {
    if query.limit_clause.is_none()
        && query.order_by.is_none()
        && let SetExpr::Select(select) = &mut *query.body
        && !aggregates(select)
        && let [SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }] =
            select.projection.as_mut_slice()
    {
        *expr = fill("max($1)", vec![std::mem::replace(expr, null())])?;
    }
    Ok(query)
}

fn unqualify(name: &mut ObjectName) {
    if let Some(own) = own_name(name) {
        *name = ObjectName::from(vec![Ident::new(own)]);
    }
}

fn argument(argument: &FunctionArg) -> Option<Expr> {
    match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr.clone()),
        _ => None,
    }
}

fn literal(value: &ScalarValue, ty: &SqlType) -> Result<Expr> {
    let text = value.to_string();
    if text.len() > MAX_PARAMETER_BYTES {
        let message =
            format!("A parameter of a query of {SCHEMA} may have {MAX_PARAMETER_BYTES} bytes");
        return Err(Error::new(ErrorCode::QueryTextTooLarge, message));
    }
    let text = if value.is_null() {
        null()
    } else {
        string(&text)
    };
    match ty {
        SqlType::Varchar(_) if !value.is_null() => Ok(text),
        SqlType::Varchar(_) | SqlType::Unknown => fill("CAST($1 AS TEXT)", vec![text]),
        SqlType::Boolean | SqlType::Smallint | SqlType::Integer | SqlType::Bigint => {
            fill(&format!("CAST($1 AS {ty})"), vec![text])
        }
        _ => Err(Error::not_supported(format!(
            "A query of {SCHEMA} cannot take a {ty}"
        ))),
    }
}
