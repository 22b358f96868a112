//! Every function by name, and every kernel and aggregate of ours that a plan can hold.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use datafusion::logical_expr::{AggregateUDF, ScalarUDF, ScalarUDFImpl};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::casts::cast;
use super::expression::null_of;
use super::kernel::Kernel;
use super::signature::{Body, Function};
use super::{aggregates, arithmetic, casts, coercion, comparison, functions, like, windows};
use crate::planner::plumbing_functions;
use crate::typed::Typed;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum FunctionKind {
    Scalar,
    Aggregate,
    Window,
}

/// The forms of a name keep the order of their table: the first that takes the arguments is called.
static FUNCTIONS: LazyLock<BTreeMap<&str, Vec<&Function>>> = LazyLock::new(|| {
    let mut by_name = BTreeMap::<_, Vec<_>>::new();
    for function in functions::FAMILIES
        .iter()
        .flat_map(|family| family.tables)
        .copied()
        .chain([aggregates::FUNCTIONS, windows::FUNCTIONS])
        .flatten()
    {
        for &name in function.names {
            by_name.entry(name).or_default().push(function);
        }
    }
    by_name
});

/// Our scalar functions, for the registry from which a received plan takes them.
pub fn scalar_functions() -> Vec<Arc<ScalarUDF>> {
    static ALL: LazyLock<Vec<Arc<ScalarUDF>>> = LazyLock::new(|| {
        let in_tables = FUNCTIONS
            .values()
            .flatten()
            .filter_map(|function| match &function.body {
                Body::Kernel(kernel, _) => Some(kernel),
                _ => None,
            });
        let others = [
            aggregates::KERNELS,
            arithmetic::KERNELS,
            casts::KERNELS,
            coercion::KERNELS,
            comparison::KERNELS,
            like::KERNELS,
        ];
        let others = others
            .into_iter()
            .chain(
                functions::FAMILIES
                    .iter()
                    .flat_map(|family| family.kernels)
                    .copied(),
            )
            .flatten();
        in_tables
            .chain(others)
            .copied()
            .unique()
            .map(Kernel::udf)
            .chain(plumbing_functions())
            .collect()
    });
    ALL.clone()
}

/// Our aggregate functions, for the registry from which a received plan takes them.
pub fn aggregate_functions() -> Vec<Arc<AggregateUDF>> {
    aggregates::OURS
        .iter()
        .map(|&aggregate| Arc::clone(aggregate))
        .collect()
}

pub(crate) fn function_kind(name: &str) -> Option<FunctionKind> {
    Some(match forms_of(name).first()?.body {
        Body::Kernel(..) | Body::Scalar(_) | Body::HigherOrder(_) => FunctionKind::Scalar,
        Body::Aggregate(_) => FunctionKind::Aggregate,
        Body::Window(_) => FunctionKind::Window,
    })
}

/// The names that a user can call, in order.
pub(crate) fn function_names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS
        .keys()
        .copied()
        .filter(|name| !name.starts_with('$'))
}

pub(super) fn forms_of(name: &str) -> &'static [&'static Function] {
    FUNCTIONS.get(name).map_or(&[], Vec::as_slice)
}

/// The types that a call would coerce these arguments to.
pub(crate) fn argument_types(name: &str, args: &[Typed]) -> Option<Vec<SqlType>> {
    forms_of(name).iter().find_map(|form| form.admit(args, 0))
}

/// The function that a user calls to have this kernel run on just these arguments, and the type
/// of its result. Only the types of `args` count.
pub fn function_of_kernel(kernel: &str, args: &[SqlType]) -> Option<(&'static str, SqlType)> {
    let args: Vec<_> = args.iter().map(null_of).collect();
    let runs_it =
        |form: &Function| matches!(form.body, Body::Kernel(own, _) if own.name() == kernel);
    let mut candidates =
        function_names().filter(|name| forms_of(name).iter().any(|form| runs_it(form)));
    candidates.find_map(|name| {
        let (form, types) = forms_of(name)
            .iter()
            .find_map(|form| Some((form, form.admit(&args, 0)?)))?;
        let needs_no_cast = args.iter().zip(&types).all(|(arg, ty)| arg.ty == *ty);
        match form.body {
            Body::Kernel(_, returns) if runs_it(form) && needs_no_cast => {
                Some((name, returns(&args)))
            }
            _ => None,
        }
    })
}

/// Finds the form of a function that takes these arguments, and coerces them for it.
pub(super) fn resolve(
    name: &str,
    args: Vec<Typed>,
    session: &Session,
) -> Result<(Body, Vec<Typed>)> {
    resolve_with_lambdas(name, args, 0, session)
}

pub(super) fn resolve_with_lambdas(
    name: &str,
    args: Vec<Typed>,
    lambdas: usize,
    session: &Session,
) -> Result<(Body, Vec<Typed>)> {
    let (body, types) = forms_of(name)
        .iter()
        .find_map(|form| Some((form.body, form.admit(&args, lambdas)?)))
        .ok_or_else(|| no_such_form(name, &args, lambdas))?;
    let args = args
        .into_iter()
        .zip(types)
        .map(|(arg, ty)| cast(arg, &ty, false, session));
    Ok((body, args.collect::<Result<_>>()?))
}

pub(super) fn no_such_form(name: &str, args: &[Typed], lambdas: usize) -> Error {
    let not_found = |message: String| Error::new(ErrorCode::FunctionNotFound, message);
    let forms = forms_of(name);
    if forms.is_empty() {
        return not_found(format!("Function '{name}' not registered"))
            .suggest(name, function_names());
    }
    let given = args.iter().map(|arg| arg.ty.to_string());
    not_found(format!(
        "Unexpected parameters ({}) for function {name}. Expected: {}",
        given
            .chain(vec!["<function>".to_owned(); lambdas])
            .join(", "),
        forms.iter().map(|form| form.describe(name)).join(", "),
    ))
}

pub(super) fn wrong_kind(name: &str, kind: &str) -> Error {
    Error::new(
        ErrorCode::FunctionNotFound,
        format!("Function '{name}' is not {kind} function"),
    )
}
