//! Functions that apply a lambda to the entries of maps.

use arrow::array::{Array, ArrayRef};
use datafusion::common::HashMap;
use tributary_spi::{Result, Session, SqlType};

use super::array_lambdas::FILTER;
use super::maps::unpack;
use super::{element_of, element_type, key_of, key_type, map_of};
use crate::semantics::arguments::Arguments;
use crate::semantics::coercion::{coerce, common_type};
use crate::semantics::collections::{Collections, NOWHERE, chain, check_keys, gather};
use crate::semantics::comparison::Identities;
use crate::semantics::expression::exactly;
use crate::semantics::kernel::Kernel;
use crate::semantics::lambda::{Closure, Lambdas};
use crate::semantics::registry::no_such_form;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{Lambda, Map};
use crate::semantics::signature::returns::FIRST;
use crate::typed::Typed;

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::higher_order(&["map_filter"], &[Map, Lambda(2)], filter).returning("map(K,V)"),
    Function::higher_order(&["transform_keys"], &[Map, Lambda(2)], transform_keys).returning("map(R,V)"),
    Function::higher_order(&["transform_values"], &[Map, Lambda(2)], transform_values).returning("map(K,R)"),
    Function::higher_order(&["map_zip_with"], &[Map, Map, Lambda(3)], zip_with).returning("map(K,R)"),
];

const TRANSFORM_KEYS: Kernel = Kernel::new("$transform_keys", run_transform_keys);
const TRANSFORM_VALUES: Kernel = Kernel::new("$transform_values", run_transform_values);
const ZIP_WITH: Kernel = Kernel::new("$map_zip_with", run_zip_with);
pub(super) const KERNELS: &[Kernel] = &[TRANSFORM_KEYS, TRANSFORM_VALUES, ZIP_WITH];

fn filter(mut args: Vec<Typed>, lambdas: &mut dyn Lambdas, session: &Session) -> Result<Typed> {
    let test = lambdas.bind(0, &[key_type(&args), element_type(&args)])?;
    let ty = FIRST(&args);
    args.push(test.returning(&SqlType::Boolean, session)?.close()?);
    Ok(FILTER.call(args, ty))
}

fn transform_keys(mut args: Vec<Typed>, lambdas: &mut dyn Lambdas, _: &Session) -> Result<Typed> {
    let lambda = lambdas.bind(0, &[key_type(&args), element_type(&args)])?;
    let ty = map_of(lambda.body.ty.clone(), element_type(&args));
    args.push(lambda.close()?);
    Ok(TRANSFORM_KEYS.call(args, ty))
}

fn run_transform_keys(args: &Arguments) -> Result<ArrayRef> {
    let (all, entries) = unpack(args)?;
    let keys = Closure::new(args, 1)?.apply(&entries, &all.owners())?;
    check_keys(&keys, all.lengths.iter().copied())?;
    let [_, values] = entries;
    args.finish_maps(all.lengths, all.nulls, keys, values)
}

fn transform_values(mut args: Vec<Typed>, lambdas: &mut dyn Lambdas, _: &Session) -> Result<Typed> {
    let lambda = lambdas.bind(0, &[key_type(&args), element_type(&args)])?;
    let ty = map_of(key_type(&args), lambda.body.ty.clone());
    args.push(lambda.close()?);
    Ok(TRANSFORM_VALUES.call(args, ty))
}

fn run_transform_values(args: &Arguments) -> Result<ArrayRef> {
    let (all, entries) = unpack(args)?;
    let values = Closure::new(args, 1)?.apply(&entries, &all.owners())?;
    let [keys, _] = entries;
    args.finish_maps(all.lengths, all.nulls, keys, values)
}

fn zip_with(args: Vec<Typed>, lambdas: &mut dyn Lambdas, session: &Session) -> Result<Typed> {
    let [left, right] = exactly(args)?;
    let Some(key) = common_type(&key_of(&left.ty), &key_of(&right.ty)) else {
        return Err(no_such_form("map_zip_with", &[left, right], 1));
    };
    let lambda = lambdas.bind(
        0,
        &[key.clone(), element_of(&left.ty), element_of(&right.ty)],
    )?;
    let with_key = |map: Typed| {
        let ty = map_of(key.clone(), element_of(&map.ty));
        coerce(map, &ty, session)
    };
    let ty = map_of(key.clone(), lambda.body.ty.clone());
    Ok(ZIP_WITH.call(vec![with_key(left)?, with_key(right)?, lambda.close()?], ty))
}

fn run_zip_with(args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (Collections::new(args, 0)?, Collections::new(args, 1)?);
    let (left_keys, right_keys) = (left.map_keys()?, right.map_keys()?);
    let identities = Identities::of(&[left_keys, right_keys])?;
    let (mut entries, mut lefts, mut rights) = (HashMap::new(), Vec::new(), Vec::new());
    // The right maps' keys are placed after the left ones'.
    let chosen = args.choose(|row, places| {
        entries.clear();
        for place in left.at(row) {
            entries.insert(identities.key(0, place), places.len());
            places.push(place);
            lefts.push(place);
            rights.push(NOWHERE);
        }
        for place in right.at(row) {
            if let Some(&entry) = entries.get(&identities.key(1, place)) {
                rights[entry] = place;
            } else {
                places.push(left_keys.len() + place);
                lefts.push(NOWHERE);
                rights.push(place);
            }
        }
        Ok(())
    })?;
    let keys = chosen.take(&chain(&[left_keys.clone(), right_keys.clone()])?)?;
    let parameters = [
        keys.clone(),
        gather(&left.elements, &lefts)?,
        gather(&right.elements, &rights)?,
    ];
    let values = Closure::new(args, 2)?.apply(&parameters, &chosen.owners())?;
    args.finish_maps(chosen.lengths, chosen.nulls, keys, values)
}
