//! Functions that rearrange the elements of arrays without looking at them, and `array_join`.

use arrow::array::{Array as _, ArrayRef, AsArray};
use itertools::Itertools;
use rand::seq::SliceRandom;
use tributary_spi::{Error, ErrorCode, Result, Session, SqlType};

use super::{array_of, element_of, element_type, row_of};
use crate::semantics::arguments::{Arguments, row_mask, wrong_layout};
use crate::semantics::casts::cast;
use crate::semantics::collections::{
    BYTES_PER_VALUE, Collections, NOWHERE, Places, chain, check_values, gather, lists, null_test,
    weight,
};
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Parameter::{Any, Array, ArrayOf, Bigint, Integer, Varchar};
use crate::semantics::signature::returns::{FIRST, LAST};
use crate::semantics::signature::{Function, Returns};
use crate::typed::Typed;

// Trino's limits.
const MAX_REPEATS: usize = 10_000;
const MAX_REPEATED_BYTES: usize = 1_000_000;
const MAX_COMBINATION_SIZE: usize = 5;
const MAX_COMBINED_ELEMENTS: usize = 100_000;

const ARRAY_OF_FIRST: Returns = |args| array_of(FIRST(args));

#[rustfmt::skip]
pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(&["concat"], &[Array, Array], FIRST, Kernel::new("$concat_arrays", concat)).variadic().unified(),
    Function::kernel(&["concat"], &[Array, Any], FIRST, Kernel::new("$append", |args| add(args, 0, 1))).unified(),
    Function::kernel(&["concat"], &[Any, Array], LAST, Kernel::new("$prepend", |args| add(args, 1, 0))).unified(),
    Function::kernel(&["flatten"], &[ArrayOf(&Array)], element_type, Kernel::new("$flatten", flatten)),
    Function::kernel(&["repeat"], &[Any, Integer], ARRAY_OF_FIRST, Kernel::seeing_nulls("$repeat", repeat)),
    Function::kernel(&["reverse"], &[Array], FIRST, Kernel::new("$reverse_array", reverse)),
    Function::kernel(&["shuffle"], &[Array], FIRST, Kernel::new("$shuffle", shuffle).volatile()),
    Function::kernel(&["slice"], &[Array, Bigint, Bigint], FIRST, Kernel::new("$slice", slice)),
    Function::kernel(&["trim_array"], &[Array, Bigint], FIRST, Kernel::new("$trim_array", trim)),
    Function::kernel(&["combinations"], &[Array, Integer], ARRAY_OF_FIRST, Kernel::new("$combinations", combinations)),
    Function::kernel(&["ngrams"], &[Array, Integer], ARRAY_OF_FIRST, Kernel::new("$ngrams", ngrams)),
    Function::kernel(&["zip"], &[Array; 5], zipped_type, Kernel::new("$zip", zip)).optional(3),
    Function::scalar(&["array_join"], &[Array, Varchar, Varchar], join).optional(1),
];

const JOIN: Kernel = Kernel::new("$array_join", run_join);
pub(super) const KERNELS: &[Kernel] = &[JOIN];

fn concat(args: &Arguments) -> Result<ArrayRef> {
    let all = Collections::pooled(args)?;
    let chosen = args.choose(|row, places| {
        all.iter().try_for_each(|arrays| {
            places.extend(arrays.at(row));
            check_values(places.len())
        })
    })?;
    all[0].keep(args, chosen)
}

/// Joins the array and the element in these arguments, in the order of the arguments.
fn add(args: &Arguments, array: usize, element: usize) -> Result<ArrayRef> {
    let (arrays, added) = (Collections::new(args, array)?, args.array(element)?);
    let chosen = args.choose(|row, places| {
        let place = arrays.elements.len() + (row & row_mask(added));
        if element < array {
            places.extend([place].into_iter().chain(arrays.at(row)));
        } else {
            places.extend(arrays.at(row).chain([place]));
        }
        Ok(())
    })?;
    let elements = chosen.take(&chain(&[arrays.elements, added.clone()])?)?;
    args.finish_lists(chosen.lengths, chosen.nulls, elements)
}

fn flatten(args: &Arguments) -> Result<ArrayRef> {
    let outer = Collections::new(args, 0)?;
    let (inner, is_null) = (
        Collections::of(&outer.elements)?,
        null_test(&outer.elements),
    );
    let chosen = args.choose(|row, places| {
        let present = outer.at(row).filter(|&place| !is_null(place));
        places.extend(present.flat_map(|place| inner.at(place)));
        Ok(())
    })?;
    inner.keep(args, chosen)
}

fn repeat(args: &Arguments) -> Result<ArrayRef> {
    let (values, counts) = (args.array(0)?, args.integers(1)?);
    let chosen = args.only(1)?.choose(|row, places| {
        let count = usize::try_from(counts.at(row))
            .ok()
            .filter(|&count| count <= MAX_REPEATS);
        let count = count.ok_or_else(|| {
            invalid_argument(format!(
                "count argument of repeat function must be from 0 to {MAX_REPEATS}"
            ))
        })?;
        let place = row & row_mask(values);
        let size = match (values.as_string_view_opt(), values.as_binary_opt::<i32>()) {
            _ if values.is_null(place) => 0,
            (Some(texts), _) => texts.value(place).len(),
            (_, Some(bytes)) => bytes.value(place).len(),
            _ => weight(values, place..place + 1),
        };
        if size * count > MAX_REPEATED_BYTES {
            return Err(invalid_argument(format!(
                "result of repeat function must not take more than {MAX_REPEATED_BYTES} bytes"
            )));
        }
        places.extend(std::iter::repeat_n(place, count));
        Ok(())
    })?;
    let elements = chosen.take(values)?;
    args.finish_lists(chosen.lengths, chosen.nulls, elements)
}

fn rearrange(args: &Arguments, mut change: impl FnMut(&mut [usize])) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let mut chosen = arrays.places(args)?;
    for span in chosen.spans() {
        change(&mut chosen.places[span]);
    }
    arrays.keep(args, chosen)
}

fn reverse(args: &Arguments) -> Result<ArrayRef> {
    rearrange(args, <[usize]>::reverse)
}

fn shuffle(args: &Arguments) -> Result<ArrayRef> {
    let mut random = rand::rng();
    rearrange(args, |places| places.shuffle(&mut random))
}

fn slice(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, starts, lengths) = (
        Collections::new(args, 0)?,
        args.integers(1)?,
        args.integers(2)?,
    );
    let chosen = args.choose(|row, places| {
        let length = usize::try_from(lengths.at(row))
            .map_err(|_| invalid_argument("length must be greater than or equal to 0"))?;
        let (all, distance) = (arrays.at(row), starts.at(row).unsigned_abs() as usize);
        let skipped = match starts.at(row) {
            0 => return Err(invalid_argument("SQL array indices start at 1")),
            ..0 => all.len().checked_sub(distance).unwrap_or(all.len()),
            _ => distance - 1,
        };
        places.extend(all.skip(skipped).take(length));
        Ok(())
    })?;
    arrays.keep(args, chosen)
}

fn trim(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, sizes) = (Collections::new(args, 0)?, args.integers(1)?);
    let chosen = args.choose(|row, places| {
        let (all, size) = (arrays.at(row), sizes.at(row));
        let kept = usize::try_from(size)
            .ok()
            .and_then(|size| all.len().checked_sub(size));
        let kept = kept.ok_or_else(|| {
            invalid_argument(format!(
                "size must be from 0 to the array's cardinality {}: {size}",
                all.len()
            ))
        })?;
        places.extend(all.take(kept));
        Ok(())
    })?;
    arrays.keep(args, chosen)
}

/// Builds arrays of arrays. `fill` appends the places of a row's inner arrays, which all have one
/// length, and tells their number and that length.
fn nest(
    args: &Arguments,
    arrays: &Collections<'_>,
    mut fill: impl FnMut(usize, &mut Vec<usize>) -> Result<(usize, usize)>,
) -> Result<ArrayRef> {
    let (mut places, mut inner_lengths) = (Vec::new(), Vec::new());
    let (lengths, nulls) = args.map_rows(|row| {
        let (count, length) = fill(row, &mut places)?;
        check_values(places.len())?;
        inner_lengths.extend(std::iter::repeat_n(length, count));
        Ok(Some(count))
    })?;
    let inner = lists(inner_lengths, None, gather(&arrays.elements, &places)?)?;
    args.finish_lists(lengths, nulls, inner)
}

fn combinations(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, sizes) = (Collections::new(args, 0)?, args.integers(1)?);
    nest(args, &arrays, |row, places| {
        let size = usize::try_from(sizes.at(row))
            .ok()
            .filter(|&size| size <= MAX_COMBINATION_SIZE);
        let size = size.ok_or_else(|| {
            invalid_argument(format!(
                "combination size must be from 0 to {MAX_COMBINATION_SIZE}: {}",
                sizes.at(row)
            ))
        })?;
        let (start, mut count) = (places.len(), 0);
        // Trino's order, in which the first element changes fastest, is the mirror of the usual one.
        for combination in arrays.at(row).rev().combinations(size) {
            places.extend(combination);
            count += 1;
            if count * size > MAX_COMBINED_ELEMENTS {
                return Err(invalid_argument("combinations exceed max size"));
            }
        }
        places[start..].reverse();
        Ok((count, size))
    })
}

fn ngrams(args: &Arguments) -> Result<ArrayRef> {
    let (arrays, sizes) = (Collections::new(args, 0)?, args.integers(1)?);
    nest(args, &arrays, |row, places| {
        if sizes.at(row) <= 0 {
            return Err(invalid_argument("N must be positive"));
        }
        let all = arrays.at(row);
        let size = all.len().min(sizes.at(row) as usize);
        let count = all.len() - size + 1;
        check_values(count * size)?;
        places.extend(
            (all.start..)
                .take(count)
                .flat_map(|start| start..start + size),
        );
        Ok((count, size))
    })
}

fn zipped_type(args: &[Typed]) -> SqlType {
    array_of(row_of(args.iter().map(|arg| element_of(&arg.ty))))
}

/// The elements of the first `count` arguments, each padded with NULLs to the longest of its row.
pub(super) fn side_by_side(args: &Arguments, count: usize) -> Result<(Places, Vec<ArrayRef>)> {
    let all = (0..count).map(|index| Collections::new(args, index));
    let all = all.collect::<Result<Vec<_>>>()?;
    let padded = |arrays: &Collections<'_>| {
        args.choose(|row, places| {
            let longest = all.iter().map(|other| other.at(row).len()).max();
            places.extend(arrays.at(row).pad_using(longest.unwrap_or(0), |_| NOWHERE));
            Ok(())
        })
    };
    let shape = padded(&all[0])?;
    let mut columns = vec![shape.take(&all[0].elements)?];
    for arrays in &all[1..] {
        columns.push(padded(arrays)?.take(&arrays.elements)?);
    }
    Ok((shape, columns))
}

fn zip(args: &Arguments) -> Result<ArrayRef> {
    let (shape, columns) = side_by_side(args, args.arrays().len())?;
    args.finish_row_lists(shape, columns)
}

fn join(mut args: Vec<Typed>, session: &Session) -> Result<Typed> {
    let element = element_type(&args);
    let texts =
        cast(args.remove(0), &array_of(SqlType::VARCHAR), false, session).map_err(|_| {
            Error::new(
                ErrorCode::OperatorNotFound,
                format!("Cannot cast {element} to varchar"),
            )
        })?;
    args.insert(0, texts);
    Ok(JOIN.call(args, SqlType::VARCHAR))
}

fn run_join(args: &Arguments) -> Result<ArrayRef> {
    let arrays = Collections::new(args, 0)?;
    let (separators, for_nulls) = (args.texts(1)?, args.optional(2, Arguments::texts)?);
    let texts = arrays
        .elements
        .as_string_view_opt()
        .ok_or_else(|| wrong_layout(&arrays.elements))?;
    let mut bytes = 0;
    args.map_texts(|row, out| {
        let for_null = for_nulls.as_ref().map(|texts| texts.at(row));
        let parts = arrays.at(row).filter_map(|place| {
            if texts.is_null(place) {
                for_null
            } else {
                Some(texts.value(place))
            }
        });
        for part in Itertools::intersperse(parts, separators.at(row)) {
            bytes += part.len();
            check_values(bytes / BYTES_PER_VALUE)?;
            out.push_str(part);
        }
        Ok(())
    })
}
