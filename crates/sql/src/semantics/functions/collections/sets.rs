//! Arrays as sets. Elements are the same if they are not distinct, so NULL is one of them.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use datafusion::common::{HashMap, HashSet};
use tributary_spi::{Result, SqlType};

use super::{element_type, map_of};
use crate::semantics::arguments::Arguments;
use crate::semantics::collections::{Collections, null_test};
use crate::semantics::comparison::Identities;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Parameter::{self, ArrayOf, Comparable};
use crate::semantics::signature::returns::FIRST;
use crate::semantics::signature::{Function, Returns};

const SET: Parameter = ArrayOf(&Comparable);
const UNION: Kernel = Kernel::new("$array_union", union);
const COUNTS: Returns = |args| map_of(element_type(args), SqlType::Bigint);

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["array_distinct"], &[SET], FIRST, UNION),
    Function::kernel(&["array_union"], &[SET, SET], FIRST, UNION).unified(),
    Function::kernel(&["array_intersect"], &[SET, SET], FIRST, Kernel::new("$array_intersect", intersect)).unified(),
    Function::kernel(&["array_except"], &[SET, SET], FIRST, Kernel::new("$array_except", except)).unified(),
    Function::kernel(&["array_histogram"], &[SET], COUNTS, Kernel::new("$array_histogram", histogram)),
];

fn union(args: &Arguments) -> Result<ArrayRef> {
    let all = Collections::pooled(args)?;
    let identities = Identities::of(&[&all[0].elements])?;
    let mut seen = HashSet::new();
    let chosen = args.choose(|row, places| {
        seen.clear();
        let candidates = all.iter().flat_map(|arrays| arrays.at(row));
        places.extend(candidates.filter(|&place| seen.insert(identities.key(0, place))));
        Ok(())
    })?;
    all[0].keep(args, chosen)
}

/// In the order of the longer array, as in Trino.
fn intersect(args: &Arguments) -> Result<ArrayRef> {
    let all = Collections::pooled(args)?;
    let identities = Identities::of(&[&all[0].elements])?;
    let mut wanted = HashSet::new();
    let chosen = args.choose(|row, places| {
        let (left, right) = (all[0].at(row), all[1].at(row));
        let (longer, shorter) = if left.len() < right.len() {
            (right, left)
        } else {
            (left, right)
        };
        wanted.clear();
        wanted.extend(shorter.map(|place| identities.key(0, place)));
        places.extend(longer.filter(|&place| wanted.remove(&identities.key(0, place))));
        Ok(())
    })?;
    all[0].keep(args, chosen)
}

/// Taking an empty array away leaves even the duplicates, as in Trino.
fn except(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, others) = (Collections::new(args, 0)?, Collections::new(args, 1)?);
    let identities = Identities::of(&[&arrays.elements, &others.elements])?;
    let mut seen = HashSet::new();
    let chosen = args.choose(|row, places| {
        seen.clear();
        seen.extend(others.at(row).map(|place| identities.key(1, place)));
        let keeps_all = seen.is_empty();
        places.extend(
            arrays
                .at(row)
                .filter(|&place| keeps_all || seen.insert(identities.key(0, place))),
        );
        Ok(())
    })?;
    arrays.keep(args, chosen)
}

fn histogram(args: &Arguments) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let (identities, is_null) = (
        Identities::of(&[&arrays.elements])?,
        null_test(&arrays.elements),
    );
    let (mut entries, mut counts) = (HashMap::new(), Vec::<i64>::new());
    let chosen = args.choose(|row, places| {
        entries.clear();
        for place in arrays.at(row).filter(|&place| !is_null(place)) {
            let entry = *entries
                .entry(identities.key(0, place))
                .or_insert(counts.len());
            if entry == counts.len() {
                places.push(place);
                counts.push(0);
            }
            counts[entry] += 1;
        }
        Ok(())
    })?;
    let keys = chosen.take(&arrays.elements)?;
    args.finish_maps(
        chosen.lengths,
        chosen.nulls,
        keys,
        Arc::new(Int64Array::from(counts)),
    )
}
