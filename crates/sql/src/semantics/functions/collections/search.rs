//! Functions that look for a value in an array.

use arrow::array::ArrayRef;
use tributary_spi::{Error, Result};

use crate::semantics::arguments::{Arguments, row_mask};
use crate::semantics::collections::{Collections, null_test};
use crate::semantics::comparison::{Identities, Outcome, Purpose, comparator};
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, ArrayOf, Comparable};
use crate::semantics::signature::returns::{BIGINT, BOOLEAN, FIRST};

const ARRAY: Parameter = ArrayOf(&Comparable);

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["contains"], &[ARRAY, Comparable], BOOLEAN, Kernel::new("$contains", contains)).unified(),
    Function::kernel(&["array_position"], &[ARRAY, Comparable], BIGINT, Kernel::new("$array_position", position)).unified(),
    Function::kernel(&["array_remove"], &[ARRAY, Comparable], FIRST, Kernel::new("$array_remove", remove)).unified(),
    Function::kernel(&["contains_sequence"], &[ARRAY, ARRAY], BOOLEAN, Kernel::new("$contains_sequence", contains_sequence)).unified(),
];

/// Tells whether the element in a place equals a row's second argument; `None` if it is NULL.
fn matcher(
    args: &Arguments,
    arrays: &Collections<'_>,
) -> Result<impl Fn(usize, usize) -> Result<Option<bool>> + use<>> {
    let wanted = args.array(1)?;
    let compare = comparator(&arrays.elements, wanted, Purpose::Equality)?;
    let (is_null, mask) = (null_test(&arrays.elements), row_mask(wanted));
    Ok(
        move |place: usize, row: usize| match compare(place, row & mask) {
            Outcome::Unknown if is_null(place) => Ok(None),
            Outcome::Unknown => Err(Error::not_supported(
                "Searching an array is not supported where a NULL within an element decides",
            )),
            outcome => Ok(Some(outcome == Outcome::Equal)),
        },
    )
}

fn contains(args: &Arguments) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let matches = matcher(args, &arrays)?;
    args.map_booleans(|row| {
        let mut answer = Some(false);
        for place in arrays.at(row) {
            match matches(place, row)? {
                Some(true) => return Ok(Some(true)),
                Some(false) => {}
                None => answer = None,
            }
        }
        Ok(answer)
    })
}

fn position(args: &Arguments) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let matches = matcher(args, &arrays)?;
    args.map_numbers(|row| {
        for (position, place) in (1_i64..).zip(arrays.at(row)) {
            if matches(place, row)? == Some(true) {
                return Ok(position);
            }
        }
        Ok(0)
    })
}

fn remove(args: &Arguments) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let matches = matcher(args, &arrays)?;
    let chosen = args.choose(|row, places| {
        for place in arrays.at(row) {
            if matches(place, row)? != Some(true) {
                places.push(place);
            }
        }
        Ok(())
    })?;
    arrays.keep(args, chosen)
}

/// Knuth, Morris and Pratt's search, which is linear whatever the arrays hold.
fn contains_sequence(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, sequences) = (Collections::new(args, 0)?, Collections::new(args, 1)?);
    let identities = Identities::of(&[&arrays.elements, &sequences.elements])?;
    args.map_booleans(|row| {
        let wanted: Vec<_> = sequences
            .at(row)
            .map(|place| identities.key(1, place))
            .collect();
        // How many of `wanted` are matched after one more element, when `matched` were before it.
        let advance = |fallbacks: &[usize], mut matched: usize, element: &[u8]| {
            while matched > 0 && wanted[matched] != element {
                matched = fallbacks[matched - 1];
            }
            matched + usize::from(wanted[matched] == element)
        };
        let (mut fallbacks, mut matched) = (vec![0], 0);
        for element in wanted.iter().skip(1) {
            matched = advance(&fallbacks, matched, element);
            fallbacks.push(matched);
        }
        matched = 0;
        Ok(Some(
            wanted.is_empty()
                || arrays.at(row).any(|place| {
                    matched = advance(&fallbacks, matched, identities.key(0, place));
                    matched == wanted.len()
                }),
        ))
    })
}
