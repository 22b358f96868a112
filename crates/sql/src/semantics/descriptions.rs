//! The rows of `SHOW FUNCTIONS`. A form's result type is found by building a call on sample columns.

use datafusion::logical_expr::col;
use itertools::Itertools;
use tributary_spi::{Session, SqlType, Zone};

use super::registry::{forms_of, function_names};
use super::signature::{Body, Parameter};
use crate::typed::Typed;

pub(crate) struct FunctionDescription {
    pub name: &'static str,
    pub return_type: String,
    pub argument_types: String,
    pub function_type: &'static str,
    pub deterministic: bool,
    pub description: &'static str,
}

pub(crate) fn function_descriptions(session: &Session) -> Vec<FunctionDescription> {
    let mut all = Vec::new();
    for name in function_names() {
        for form in forms_of(name) {
            if !form.is_listed {
                continue;
            }
            for (parameters, argument_types) in form.overloads() {
                let call = sample_call(form.body, parameters, session);
                let found = || {
                    call.as_ref()
                        .map_or("T".to_owned(), |call| family(&call.ty))
                };
                all.push(FunctionDescription {
                    name,
                    return_type: form.result.map_or_else(found, str::to_owned),
                    argument_types,
                    function_type: match form.body {
                        Body::Aggregate(_) => "aggregate",
                        Body::Window(_) => "window",
                        _ => "scalar",
                    },
                    deterministic: !call.is_some_and(|call| call.expr.is_volatile()),
                    description: "",
                });
            }
        }
    }
    all
}

fn sample_call(body: Body, parameters: &[Parameter], session: &Session) -> Option<Typed> {
    let column = |ty| Typed {
        expr: col("sample"),
        ty,
    };
    let args = parameters
        .iter()
        .map(|&parameter| sample_type(parameter).map(column));
    let args: Vec<_> = args.collect::<Option<_>>()?;
    match body {
        Body::Kernel(kernel, returns) => {
            let ty = returns(&args);
            Some(kernel.call(args, ty))
        }
        Body::Scalar(build) => build(args, session).ok(),
        Body::HigherOrder(_) => None,
        Body::Aggregate(build) => Some(column(build(args, session).ok()?.ty)),
        Body::Window(build) => Some(column(build(args, session).ok()?.ty)),
    }
}

/// `unknown` stands for a type variable.
fn sample_type(parameter: Parameter) -> Option<SqlType> {
    let candidates = [
        SqlType::Unknown,
        SqlType::Real,
        SqlType::decimal(10, 2),
        SqlType::Bigint,
        SqlType::VARCHAR,
        SqlType::Timestamp(3),
        SqlType::TimestampWithZone(3, Zone::UTC),
        SqlType::Time(3),
        SqlType::TimeWithZone(3, Zone::UTC),
    ];
    candidates.iter().find_map(|ty| parameter.admit(ty))
}

/// The type's name with letters for what depends on the arguments.
fn family(ty: &SqlType) -> String {
    match ty {
        SqlType::Unknown => "T".to_owned(),
        SqlType::Decimal { .. } => "decimal(p,s)".to_owned(),
        SqlType::Varchar(_) => "varchar".to_owned(),
        SqlType::Char(_) => "char(x)".to_owned(),
        SqlType::Time(_) => "time(p)".to_owned(),
        SqlType::TimeWithZone(..) => "time(p) with time zone".to_owned(),
        SqlType::Timestamp(_) => "timestamp(p)".to_owned(),
        SqlType::TimestampWithZone(..) => "timestamp(p) with time zone".to_owned(),
        SqlType::Array(element) => format!("array({})", family(element)),
        SqlType::Map(key, value) => match (family(key), family(value)) {
            (key, value) if key == "T" && value == "T" => "map(K,V)".to_owned(),
            (key, value) => format!("map({key},{value})"),
        },
        SqlType::Row(fields) => {
            format!(
                "row({})",
                fields.iter().map(|field| family(&field.ty)).join(",")
            )
        }
        other => other.to_string(),
    }
}
