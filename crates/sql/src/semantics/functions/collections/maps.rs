//! Functions that take maps apart and put them together.

use arrow::array::{Array, ArrayRef, AsArray};
use datafusion::common::{HashMap, HashSet};
use tributary_spi::{Result, SqlType};

use super::{array_of, element_type, key_type, map_of, row_of};
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::collections::{Collections, Places, check_keys, gather, lists};
use crate::semantics::comparison::{Identities, is_comparable};
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Parameter::{self, ArrayOf, Custom, Map};
use crate::semantics::signature::returns::FIRST;
use crate::semantics::signature::{Function, Returns};
use crate::typed::Typed;

const ENTRIES: Parameter = ArrayOf(&Custom("row(K,V)", |ty| match ty {
    SqlType::Unknown => Some(row_of([SqlType::Unknown, SqlType::Unknown])),
    SqlType::Row(fields) if fields.len() == 2 && is_comparable(&fields[0].ty) => Some(ty.clone()),
    _ => None,
}));

const KEYS: Returns = |args| array_of(key_type(args));
const VALUES: Returns = |args| array_of(element_type(args));
const PAIRS: Returns = |args| array_of(row_of([key_type(args), element_type(args)]));
const MAP: Returns = |args| map_of(entry_field(args, 0), entry_field(args, 1));
const MULTIMAP: Returns = |args| map_of(entry_field(args, 0), array_of(entry_field(args, 1)));

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["map_keys"], &[Map], KEYS, Kernel::new("$map_keys", keys)).returning("array(K)"),
    Function::kernel(&["map_values"], &[Map], VALUES, Kernel::new("$map_values", values)).returning("array(V)"),
    Function::kernel(&["map_entries"], &[Map], PAIRS, Kernel::new("$map_entries", entries)).returning("array(row(K,V))"),
    Function::kernel(&["map_concat"], &[Map, Map], FIRST, Kernel::new("$map_concat", concat)).variadic().unified(),
    Function::kernel(&["map_from_entries"], &[ENTRIES], MAP, Kernel::new("$map_from_entries", from_entries)),
    Function::kernel(&["multimap_from_entries"], &[ENTRIES], MULTIMAP, Kernel::new("$multimap", multimap)).returning("map(K,array(V))"),
];

fn entry_field(args: &[Typed], index: usize) -> SqlType {
    match element_type(args) {
        SqlType::Row(fields) => fields
            .into_iter()
            .nth(index)
            .map_or(SqlType::Unknown, |field| field.ty),
        _ => SqlType::Unknown,
    }
}

/// The entries of the first argument, with their keys and their values.
pub(super) fn unpack(args: &Arguments) -> Result<(Places, [ArrayRef; 2])> {
    let maps = Collections::new(args, 0)?;
    let all = maps.places(args)?;
    let columns = [all.take(maps.map_keys()?)?, all.take(&maps.elements)?];
    Ok((all, columns))
}

fn keys(args: &Arguments) -> Result<ArrayRef> {
    let (all, [keys, _]) = unpack(args)?;
    args.finish_lists(all.lengths, all.nulls, keys)
}

fn values(args: &Arguments) -> Result<ArrayRef> {
    let (all, [_, values]) = unpack(args)?;
    args.finish_lists(all.lengths, all.nulls, values)
}

fn entries(args: &Arguments) -> Result<ArrayRef> {
    let (all, columns) = unpack(args)?;
    args.finish_row_lists(all, columns.into())
}

/// The last map that has a key gives its value.
fn concat(args: &Arguments) -> Result<ArrayRef> {
    let all = Collections::pooled(args)?;
    let identities = Identities::of(&[all[0].map_keys()?])?;
    let mut seen = HashSet::new();
    let chosen = args.choose(|row, places| {
        seen.clear();
        let candidates = all.iter().rev().flat_map(|maps| maps.at(row));
        places.extend(candidates.filter(|&place| seen.insert(identities.key(0, place))));
        Ok(())
    })?;
    all[0].keep(args, chosen)
}

/// Like [`unpack`], for arrays of entries.
fn unpack_entries(args: &Arguments) -> Result<(Places, [ArrayRef; 2])> {
    let arrays = Collections::new(args, 0)?;
    let all = arrays.places(args)?;
    let entries = all.take(&arrays.elements)?;
    let Some([keys, values]) = entries.as_struct_opt().map(|rows| rows.columns()) else {
        return Err(wrong_layout(&entries));
    };
    if entries.null_count() > 0 {
        return Err(invalid_argument("map entry cannot be null"));
    }
    if keys.logical_null_count() > 0 {
        return Err(invalid_argument("map key cannot be null"));
    }
    Ok((all, [keys.clone(), values.clone()]))
}

fn from_entries(args: &Arguments) -> Result<ArrayRef> {
    let (all, [keys, values]) = unpack_entries(args)?;
    check_keys(&keys, all.lengths.iter().copied())?;
    args.finish_maps(all.lengths, all.nulls, keys, values)
}

fn multimap(args: &Arguments) -> Result<ArrayRef> {
    let (all, [keys, values]) = unpack_entries(args)?;
    let (identities, spans) = (Identities::of(&[&keys])?, all.spans());
    let (mut known, mut groups) = (HashMap::new(), Vec::<Vec<usize>>::new());
    let chosen = args.choose(|row, places| {
        known.clear();
        for place in spans[row].clone() {
            let group = *known
                .entry(identities.key(0, place))
                .or_insert(groups.len());
            if group == groups.len() {
                places.push(place);
                groups.push(Vec::new());
            }
            groups[group].push(place);
        }
        Ok(())
    })?;
    let lengths = groups.iter().map(Vec::len).collect();
    let values = lists(lengths, None, gather(&values, &groups.concat())?)?;
    let keys = chosen.take(&keys)?;
    args.finish_maps(chosen.lengths, chosen.nulls, keys, values)
}
