//! Functions that apply a lambda to the elements of arrays.

use std::cmp::Reverse;

use arrow::array::{Array as _, ArrayRef, AsArray, BooleanArray};
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::arrays::side_by_side;
use super::{array_of, element_of, element_type};
use crate::semantics::arguments::{Arguments, row_mask, wrong_layout};
use crate::semantics::coercion::{coerce, common_type};
use crate::semantics::collections::{Collections, NOWHERE, chain, gather, null_test};
use crate::semantics::expression::exactly;
use crate::semantics::kernel::Kernel;
use crate::semantics::lambda::{Closure, Lambdas};
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Any, Array, Lambda};
use crate::semantics::signature::returns::FIRST;
use crate::typed::Typed;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::higher_order(&["transform"], &[Array, Lambda(1)], transform).returning("array(R)"),
    Function::higher_order(&["zip_with"], &[Array, Array, Lambda(2)], transform).returning("array(R)"),
    Function::higher_order(&["filter"], &[Array, Lambda(1)], |args, lambdas, session| {
        test_elements(FILTER, FIRST(&args), args, lambdas, session)
    }).returning("array(T)"),
    Function::higher_order(&["any_match"], &[Array, Lambda(1)], |args, lambdas, session| {
        test_elements(ANY_MATCH, SqlType::Boolean, args, lambdas, session)
    }).returning("boolean"),
    Function::higher_order(&["all_match"], &[Array, Lambda(1)], |args, lambdas, session| {
        test_elements(ALL_MATCH, SqlType::Boolean, args, lambdas, session)
    }).returning("boolean"),
    Function::higher_order(&["none_match"], &[Array, Lambda(1)], |args, lambdas, session| {
        test_elements(NONE_MATCH, SqlType::Boolean, args, lambdas, session)
    }).returning("boolean"),
    Function::higher_order(&["reduce"], &[Array, Any, Lambda(2), Lambda(1)], reduce).returning("R"),
];

const TRANSFORM: Kernel = Kernel::new("$transform", run_transform);
pub(super) const FILTER: Kernel = Kernel::new("$filter", run_filter);
const ANY_MATCH: Kernel = Kernel::new("$any_match", |args| run_match(args, true, true));
const ALL_MATCH: Kernel = Kernel::new("$all_match", |args| run_match(args, false, false));
const NONE_MATCH: Kernel = Kernel::new("$none_match", |args| run_match(args, true, false));
const REDUCE: Kernel = Kernel::seeing_nulls("$reduce", run_reduce);
pub(super) const KERNELS: &[Kernel] =
    &[TRANSFORM, FILTER, ANY_MATCH, ALL_MATCH, NONE_MATCH, REDUCE];

/// Of one array or of two.
fn transform(mut args: Vec<Typed>, lambdas: &mut dyn Lambdas, _: &Session) -> Result<Typed> {
    let elements: Vec<_> = args.iter().map(|arg| element_of(&arg.ty)).collect();
    let lambda = lambdas.bind(0, &elements)?;
    let ty = array_of(lambda.body.ty.clone());
    args.push(lambda.close()?);
    Ok(TRANSFORM.call(args, ty))
}

fn run_transform(args: &Arguments) -> Result<ArrayRef> {
    let arrays = args.arrays().len() - 1;
    let (shape, columns) = side_by_side(args, arrays)?;
    let results = Closure::new(args, arrays)?.apply(&columns, &shape.owners())?;
    args.finish_lists(shape.lengths, shape.nulls, results)
}

fn test_elements(
    kernel: Kernel,
    ty: SqlType,
    mut args: Vec<Typed>,
    lambdas: &mut dyn Lambdas,
    session: &Session,
) -> Result<Typed> {
    let test = lambdas.bind(0, &[element_type(&args)])?;
    args.push(test.returning(&SqlType::Boolean, session)?.close()?);
    Ok(kernel.call(args, ty))
}

fn answers(test: &Closure<'_>, parameters: &[ArrayRef], owners: &[usize]) -> Result<BooleanArray> {
    let answers = test.apply(parameters, owners)?;
    Ok(answers
        .as_boolean_opt()
        .ok_or_else(|| wrong_layout(&answers))?
        .clone())
}

/// Of arrays or of maps.
fn run_filter(args: &Arguments) -> Result<ArrayRef> {
    let (collections, test) = (Collections::new(args, 0)?, Closure::new(args, 1)?);
    let all = collections.places(args)?;
    let columns = collections.keys.iter().chain([&collections.elements]);
    let columns = columns
        .map(|column| all.take(column))
        .collect::<Result<Vec<_>>>()?;
    let answers = answers(&test, &columns, &all.owners())?;
    let mut answers = answers.iter();
    let chosen = args.choose(|row, places| {
        places.extend(
            collections
                .at(row)
                .filter(|_| answers.next() == Some(Some(true))),
        );
        Ok(())
    })?;
    collections.keep(args, chosen)
}

/// The first element whose test gives `decisive` makes the result `decided`.
fn run_match(args: &Arguments, decisive: bool, decided: bool) -> Result<ArrayRef> {
    let (arrays, test) = (Collections::new(args, 0)?, Closure::new(args, 1)?);
    let all = arrays.places(args)?;
    let mut results = vec![Some(!decided); args.rows()];
    let note = |result: &mut Option<bool>, answer: Option<bool>| match answer {
        Some(answer) if answer == decisive => *result = Some(decided),
        None if *result != Some(decided) => *result = None,
        _ => {}
    };
    let owners = all.owners();
    if let Ok(answers) = answers(&test, &[all.take(&arrays.elements)?], &owners) {
        for (&row, answer) in owners.iter().zip(&answers) {
            note(&mut results[row], answer);
        }
        return args.map_booleans(|row| Ok(results[row]));
    }
    // An element after the decisive one may fail, so go through them in order.
    let mut rows = Vec::from_iter(0..args.rows());
    for index in 0.. {
        rows.retain(|&row| index < all.lengths[row] && results[row] != Some(decided));
        if rows.is_empty() {
            break;
        }
        let places: Vec<_> = rows
            .iter()
            .map(|&row| arrays.at(row).start + index)
            .collect();
        let answers = answers(&test, &[gather(&arrays.elements, &places)?], &rows)?;
        for (&row, answer) in rows.iter().zip(&answers) {
            note(&mut results[row], answer);
        }
    }
    args.map_booleans(|row| Ok(results[row]))
}

/// The state's type widens until it is the one that the step returns.
fn reduce(args: Vec<Typed>, lambdas: &mut dyn Lambdas, session: &Session) -> Result<Typed> {
    const MOST_WIDENINGS: usize = 4;
    let [array, initial] = exactly(args)?;
    let mut state = initial.ty.clone();
    for _ in 0..MOST_WIDENINGS {
        let step = lambdas.bind(0, &[state.clone(), element_of(&array.ty)])?;
        if let Some(wider) = common_type(&state, &step.body.ty).filter(|wider| *wider != state) {
            state = wider;
            continue;
        }
        let step = step.returning(&state, session)?.close()?;
        let initial = coerce(initial, &state, session)?;
        let output = lambdas.bind(1, &[state])?;
        let ty = output.body.ty.clone();
        return Ok(REDUCE.call(vec![array, initial, step, output.close()?], ty));
    }
    Err(Error::new(
        ErrorCode::FunctionNotFound,
        "The state of reduce gets a wider type at each step. Cast the lambda's result to the type of the initial state",
    ))
}

/// Takes the first step of all rows together, then the second, and so on.
fn run_reduce(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, initial) = (Collections::new(args, 0)?, args.array(1)?);
    let (step, output) = (Closure::new(args, 2)?, Closure::new(args, 3)?);
    let (is_null, mask) = (null_test(args.array(0)?), row_mask(args.array(0)?));
    // With the longest arrays first, the rows that go on are always the first ones.
    let mut rows: Vec<_> = (0..args.rows())
        .filter(|row| !is_null(row & mask))
        .collect();
    rows.sort_by_key(|&row| Reverse(arrays.at(row).len()));
    let starts: Vec<_> = rows.iter().map(|row| row & row_mask(initial)).collect();
    let mut states = gather(initial, &starts)?;
    let mut results = Vec::new();
    for index in 0.. {
        let going_on = rows.partition_point(|&row| index < arrays.at(row).len());
        if going_on < states.len() || going_on == 0 {
            let ended = states.slice(going_on, states.len() - going_on);
            results.push(output.apply(&[ended], &rows[going_on..states.len()])?);
        }
        if going_on == 0 {
            break;
        }
        let rows = &rows[..going_on];
        let places: Vec<_> = rows
            .iter()
            .map(|&row| arrays.at(row).start + index)
            .collect();
        let elements = gather(&arrays.elements, &places)?;
        states = step.apply(&[states.slice(0, going_on), elements], rows)?;
    }
    results.reverse();
    let mut places = vec![NOWHERE; args.rows()];
    for (place, row) in rows.into_iter().enumerate() {
        places[row] = place;
    }
    gather(&chain(&results)?, &places)
}
