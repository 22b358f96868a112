//! Functions that order the elements of an array.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{Array as _, ArrayRef, AsArray};
use arrow::datatypes::Int32Type;
use tributary_spi::{Result, Session, SqlType};

use super::element_type;
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::collections::{Collections, NOWHERE, gather, null_test};
use crate::semantics::comparison::{Identities, Purpose, comparator};
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::lambda::{Closure, Lambdas};
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Array, ArrayOf, Lambda, Orderable};
use crate::semantics::signature::returns::{BOOLEAN, FIRST};
use crate::typed::Typed;

const ORDERABLE: Parameter = ArrayOf(&Orderable);

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["array_max"], &[ORDERABLE], element_type, MAX),
    Function::kernel(&["array_min"], &[ORDERABLE], element_type, MIN),
    Function::kernel(&["array_sort"], &[ORDERABLE], FIRST, Kernel::new("$array_sort", sort)),
    Function::higher_order(&["array_sort"], &[Array, Lambda(2)], sort_by).returning("array(T)"),
    Function::kernel(&["arrays_overlap"], &[ORDERABLE, ORDERABLE], BOOLEAN, Kernel::new("$arrays_overlap", overlap)).unified(),
];

const MAX: Kernel = Kernel::new("$array_max", |args| {
    extreme(args, Purpose::Greatest, Ordering::Greater)
});
const MIN: Kernel = Kernel::new("$array_min", |args| {
    extreme(args, Purpose::Order, Ordering::Less)
});
const SORT_BY: Kernel = Kernel::new("$array_sort_by", run_sort_by);
pub(super) const KERNELS: &[Kernel] = &[SORT_BY];

/// NULL if any element is.
fn extreme(args: &Arguments, purpose: Purpose, wanted: Ordering) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let compare = comparator(&arrays.elements, &arrays.elements, purpose)?;
    let is_null = null_test(&arrays.elements);
    let mut places = vec![NOWHERE; args.rows()];
    args.map_rows(|row| {
        let mut best = NOWHERE;
        for place in arrays.at(row) {
            if is_null(place) {
                return Ok(None);
            }
            if best == NOWHERE || compare(place, best).ordering()? == wanted {
                best = place;
            }
        }
        places[row] = best;
        Ok(Some(()))
    })?;
    gather(&arrays.elements, &places)
}

/// Sorts places stably, with NULLs last. It fails if a NULL within an element would decide.
fn sorter<'a>(
    elements: &ArrayRef,
    identities: &'a Identities,
) -> Result<impl Fn(&mut [usize]) -> Result<()> + use<'a>> {
    let compare = comparator(elements, elements, Purpose::Order)?;
    let (is_null, is_nested) = (null_test(elements), elements.data_type().is_nested());
    Ok(move |places: &mut [usize]| {
        places.sort_by_key(|&place| (is_null(place), identities.key(0, place)));
        if is_nested {
            for pair in places.windows(2).filter(|pair| !is_null(pair[1])) {
                compare(pair[0], pair[1]).ordering()?;
            }
        }
        Ok(())
    })
}

fn sort(args: &Arguments) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let identities = Identities::of(&[&arrays.elements])?;
    let sort = sorter(&arrays.elements, &identities)?;
    let mut chosen = arrays.places(args)?;
    for span in chosen.spans() {
        sort(&mut chosen.places[span])?;
    }
    arrays.keep(args, chosen)
}

/// Trino orders the elements to find one in common, so NaN is in common with NaN.
fn overlap(args: &Arguments) -> Result<ArrayRef> {
    let all = Collections::pooled(args)?;
    let elements = &all[0].elements;
    let identities = Identities::of(&[elements])?;
    let (sort, is_null) = (sorter(elements, &identities)?, null_test(elements));
    let mut places = Vec::new();
    args.map_booleans(|row| {
        let (left, right) = (all[0].at(row), all[1].at(row));
        if left.is_empty() || right.is_empty() {
            return Ok(Some(false));
        }
        places.clear();
        places.extend(
            left.clone()
                .chain(right.clone())
                .filter(|&place| !is_null(place)),
        );
        sort(&mut places)?;
        let found = places.windows(2).any(|pair| {
            left.contains(&pair[0])
                && right.contains(&pair[1])
                && identities.key(0, pair[0]) == identities.key(0, pair[1])
        });
        Ok((found || places.len() == left.len() + right.len()).then_some(found))
    })
}

fn sort_by(mut args: Vec<Typed>, lambdas: &mut dyn Lambdas, session: &Session) -> Result<Typed> {
    let (ty, element) = (FIRST(&args), element_type(&args));
    let comparator = lambdas.bind(0, &[element.clone(), element])?;
    args.push(comparator.returning(&SqlType::Integer, session)?.close()?);
    Ok(SORT_BY.call(args, ty))
}

/// Two sorted neighbours within a row, of which the rests are still to be merged.
struct Merge {
    row: usize,
    left: Range<usize>,
    right: Range<usize>,
    /// Where the next element goes.
    next: usize,
}

/// A merge sort in which all merges of one width, in all rows, take each step together. The lambda
/// thus runs on many pairs at once, and the sort ends whatever it answers.
fn run_sort_by(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, comparator) = (Collections::new(args, 0)?, Closure::new(args, 1)?);
    let mut chosen = arrays.places(args)?;
    let (spans, longest) = (
        chosen.spans(),
        chosen.lengths.iter().copied().max().unwrap_or(0),
    );
    let mut width = 1;
    while width < longest {
        let unmerged = chosen.places.clone();
        let mut merges = Vec::new();
        for (row, span) in spans.iter().enumerate() {
            for middle in (span.start + width..span.end).step_by(2 * width) {
                let (left, right) = (middle - width..middle, middle..span.end.min(middle + width));
                merges.push(Merge {
                    row,
                    next: left.start,
                    left,
                    right,
                });
            }
        }
        while !merges.is_empty() {
            let heads = |side: fn(&Merge) -> usize| {
                let places: Vec<_> = merges.iter().map(|merge| unmerged[side(merge)]).collect();
                gather(&arrays.elements, &places)
            };
            // The later element comes first, which matters to a lambda that never answers 0.
            let pairs = [
                heads(|merge| merge.right.start)?,
                heads(|merge| merge.left.start)?,
            ];
            let rows: Vec<_> = merges.iter().map(|merge| merge.row).collect();
            let answers = comparator.apply(&pairs, &rows)?;
            let answers = answers
                .as_primitive_opt::<Int32Type>()
                .ok_or_else(|| wrong_layout(&answers))?;
            for (merge, answer) in merges.iter_mut().zip(answers) {
                let side = match answer {
                    Some(-1) => &mut merge.right,
                    Some(0 | 1) => &mut merge.left,
                    _ => {
                        return Err(invalid_argument(
                            "Lambda comparator must return either -1, 0, or 1",
                        ));
                    }
                };
                chosen.places[merge.next] = unmerged[side.start];
                side.start += 1;
                merge.next += 1;
                if merge.right.is_empty() {
                    chosen.places[merge.next..merge.right.end]
                        .copy_from_slice(&unmerged[merge.left.clone()]);
                }
            }
            // When the left runs out, the rest of the right is already in its place.
            merges.retain(|merge| !merge.left.is_empty() && !merge.right.is_empty());
        }
        width *= 2;
    }
    arrays.keep(args, chosen)
}
