//! How a kernel reads arrays and maps, and builds them.
//!
//! The elements of all rows lie in one Arrow array, and a *place* is an index into it. Most
//! functions only choose [`Places`], and so work on elements of any type.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, UInt64Array, new_null_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::{concat, take};
use arrow::datatypes::{DataType, Field};
use arrow::util::display::array_value_to_string;
use datafusion::common::HashSet;
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::arguments::{Arguments, row_mask, wrong_layout};
use super::comparison::Identities;
use super::expression::invalid_argument;

/// Bounds the memory of one call on one batch, which no query's limit counts.
const MAX_VALUES: usize = 50_000_000;

/// That much text or binary data counts as one more value.
pub(super) const BYTES_PER_VALUE: usize = 8;

/// The place that [`gather`] fills with NULL.
pub(super) const NOWHERE: usize = usize::MAX;

pub(super) fn array_of(element: SqlType) -> SqlType {
    SqlType::Array(Box::new(element))
}

pub(super) fn map_of(key: SqlType, value: SqlType) -> SqlType {
    SqlType::Map(Box::new(key), Box::new(value))
}

pub(super) fn check_values(count: usize) -> Result<()> {
    if count <= MAX_VALUES {
        return Ok(());
    }
    Err(Error::new(
        ErrorCode::ExceededFunctionMemoryLimit,
        format!(
            "A function would make more than {MAX_VALUES} values for one batch of rows. \
             Make less, or lower the session property batch_size"
        ),
    ))
}

pub(super) fn places_of(offsets: &[i32], row: usize) -> Range<usize> {
    offsets[row] as usize..offsets[row + 1] as usize
}

/// How many values there are in these places, with all that they hold.
pub(super) fn weight(values: &dyn Array, places: Range<usize>) -> usize {
    let within = |offsets: &[i32]| offsets[places.start] as usize..offsets[places.end] as usize;
    let held = match values.data_type() {
        DataType::List(_) => {
            let lists = values.as_list::<i32>();
            weight(lists.values(), within(lists.value_offsets()))
        }
        DataType::Map(..) => {
            let maps = values.as_map();
            weight(maps.entries(), within(maps.value_offsets()))
        }
        DataType::Struct(_) => {
            let columns = values.as_struct().columns().iter();
            return columns.map(|column| weight(column, places.clone())).sum();
        }
        DataType::Binary => {
            within(values.as_binary::<i32>().value_offsets()).len() / BYTES_PER_VALUE
        }
        DataType::Utf8View => {
            // A view starts with its length.
            let views = &values.as_string_view().views()[places.clone()];
            views
                .iter()
                .map(|&view| view as u32 as usize)
                .sum::<usize>()
                / BYTES_PER_VALUE
        }
        _ => 0,
    };
    places.len() + held
}

/// The values in these places.
pub(super) fn gather(values: &ArrayRef, places: &[usize]) -> Result<ArrayRef> {
    let present = || places.iter().copied().filter(|&place| place != NOWHERE);
    let Some(first) = present().next() else {
        return Ok(new_null_array(values.data_type(), places.len()));
    };
    if places.iter().copied().eq(first..first + places.len()) {
        return Ok(values.slice(first, places.len()));
    }
    if values.data_type().is_nested() || *values.data_type() == DataType::Binary {
        let mut total = 0;
        for place in present() {
            total += weight(values, place..place + 1);
            check_values(total)?;
        }
    }
    let indexes = if places.contains(&NOWHERE) {
        let index = |&place: &usize| (place != NOWHERE).then_some(place as u64);
        places.iter().map(index).collect()
    } else {
        UInt64Array::from_iter_values(places.iter().map(|&place| place as u64))
    };
    Ok(take(values, &indexes, None)?)
}

/// The values of each part in turn. There is at least one part.
pub(super) fn chain(parts: &[ArrayRef]) -> Result<ArrayRef> {
    if let [only] = parts {
        return Ok(only.clone());
    }
    check_values(parts.iter().map(|part| weight(part, 0..part.len())).sum())?;
    let parts: Vec<&dyn Array> = parts.iter().map(AsRef::as_ref).collect();
    Ok(concat(&parts)?)
}

/// Tells whether the value in a place is NULL, also where the type is `unknown`.
pub(super) fn null_test(values: &ArrayRef) -> impl Fn(usize) -> bool + use<> {
    let nulls = values.logical_nulls();
    move |place| nulls.as_ref().is_some_and(|nulls| nulls.is_null(place))
}

/// An argument of arrays or maps.
pub(super) struct Collections<'a> {
    offsets: &'a [i32],
    /// The place of the first row's first element.
    start: usize,
    row_mask: usize,
    pub keys: Option<ArrayRef>,
    /// Of maps, the values.
    pub elements: ArrayRef,
}

impl<'a> Collections<'a> {
    pub fn new(args: &'a Arguments, index: usize) -> Result<Self> {
        Self::of(args.array(index)?)
    }

    pub fn of(array: &'a ArrayRef) -> Result<Self> {
        let (offsets, keys, elements) = match (array.as_list_opt::<i32>(), array.as_map_opt()) {
            (Some(lists), _) => (lists.value_offsets(), None, lists.values()),
            (_, Some(maps)) => (maps.value_offsets(), Some(maps.keys()), maps.values()),
            _ => return Err(wrong_layout(array)),
        };
        // A slice of a larger batch still has all of that one's elements.
        let (first, end) = (offsets[0] as usize, offsets[array.len()] as usize);
        Ok(Self {
            offsets,
            start: 0,
            row_mask: row_mask(array),
            keys: keys.map(|keys| keys.slice(first, end - first)),
            elements: elements.slice(first, end - first),
        })
    }

    /// Every argument, with the elements of all in one array that they share.
    pub fn pooled(args: &'a Arguments) -> Result<Vec<Self>> {
        let mut all = args
            .arrays()
            .iter()
            .map(Self::of)
            .collect::<Result<Vec<_>>>()?;
        let keys: Option<Vec<_>> = all.iter().map(|one| one.keys.clone()).collect();
        let keys = keys.map(|keys| chain(&keys)).transpose()?;
        let elements = chain(
            &all.iter()
                .map(|one| one.elements.clone())
                .collect::<Vec<_>>(),
        )?;
        let mut start = 0;
        for one in &mut all {
            one.start = start;
            start += one.elements.len();
            (one.keys, one.elements) = (keys.clone(), elements.clone());
        }
        Ok(all)
    }

    pub fn map_keys(&self) -> Result<&ArrayRef> {
        self.keys
            .as_ref()
            .ok_or_else(|| wrong_layout(&self.elements))
    }

    /// The places of one row's elements.
    pub fn at(&self, row: usize) -> Range<usize> {
        let Range { start, end } = places_of(self.offsets, row & self.row_mask);
        let first = self.offsets[0] as usize;
        start - first + self.start..end - first + self.start
    }

    /// All elements of each row that has no NULL argument.
    pub fn places(&self, args: &Arguments) -> Result<Places> {
        args.choose(|row, places| {
            places.extend(self.at(row));
            Ok(())
        })
    }

    /// The result that has, of these arrays or maps, the chosen elements.
    pub fn keep(&self, args: &Arguments, chosen: Places) -> Result<ArrayRef> {
        let elements = chosen.take(&self.elements)?;
        match &self.keys {
            Some(keys) => {
                let keys = chosen.take(keys)?;
                args.finish_maps(chosen.lengths, chosen.nulls, keys, elements)
            }
            None => args.finish_lists(chosen.lengths, chosen.nulls, elements),
        }
    }
}

/// Some places for each row, one row's after another's.
pub(super) struct Places {
    pub places: Vec<usize>,
    pub lengths: Vec<usize>,
    pub nulls: Option<NullBuffer>,
}

impl Places {
    pub fn take(&self, values: &ArrayRef) -> Result<ArrayRef> {
        gather(values, &self.places)
    }

    /// For each place, the row that chose it.
    pub fn owners(&self) -> Vec<usize> {
        let rows = self.lengths.iter().enumerate();
        rows.flat_map(|(row, &length)| std::iter::repeat_n(row, length))
            .collect()
    }

    /// Where each row's share of `places` lies.
    pub fn spans(&self) -> Vec<Range<usize>> {
        let mut end = 0;
        let span = |&length: &usize| {
            end += length;
            end - length..end
        };
        self.lengths.iter().map(span).collect()
    }
}

impl Arguments {
    /// `choose` appends the places of each row that has no NULL argument.
    pub fn choose(
        &self,
        mut choose: impl FnMut(usize, &mut Vec<usize>) -> Result<()>,
    ) -> Result<Places> {
        let mut places = Vec::new();
        let (lengths, nulls) = self.map_rows(|row| {
            let before = places.len();
            choose(row, &mut places)?;
            check_values(places.len())?;
            Ok(Some(places.len() - before))
        })?;
        Ok(Places {
            places,
            lengths,
            nulls,
        })
    }

    pub fn finish_lists(
        &self,
        lengths: Vec<usize>,
        nulls: Option<NullBuffer>,
        elements: ArrayRef,
    ) -> Result<ArrayRef> {
        lists(lengths, nulls, elements)
    }

    pub fn finish_maps(
        &self,
        lengths: Vec<usize>,
        nulls: Option<NullBuffer>,
        keys: ArrayRef,
        values: ArrayRef,
    ) -> Result<ArrayRef> {
        let DataType::Map(field, sorted) = self.result_type() else {
            return Err(Error::internal(
                "A function made maps that it did not promise",
            ));
        };
        let entries = rows(field.data_type(), vec![keys, values])?;
        check_values(weight(&entries, 0..entries.len()))?;
        let offsets = OffsetBuffer::from_lengths(lengths);
        Ok(Arc::new(MapArray::try_new(
            field.clone(),
            offsets,
            entries,
            nulls,
            *sorted,
        )?))
    }

    /// The result that is arrays of rows, with a column for each field.
    pub fn finish_row_lists(&self, shape: Places, columns: Vec<ArrayRef>) -> Result<ArrayRef> {
        let DataType::List(field) = self.result_type() else {
            return Err(Error::internal(
                "A function made arrays that it did not promise",
            ));
        };
        lists(
            shape.lengths,
            shape.nulls,
            Arc::new(rows(field.data_type(), columns)?),
        )
    }
}

/// Checks that these are the keys of maps of these lengths.
pub(super) fn check_keys(keys: &ArrayRef, lengths: impl Iterator<Item = usize>) -> Result<()> {
    if keys.logical_null_count() > 0 {
        return Err(invalid_argument("map key cannot be null"));
    }
    let identities = Identities::of(&[keys])?;
    let (mut seen, mut start) = (HashSet::new(), 0);
    for length in lengths {
        seen.clear();
        if let Some(place) =
            (start..start + length).find(|&place| !seen.insert(identities.key(0, place)))
        {
            let key = array_value_to_string(keys, place)?;
            return Err(invalid_argument(format!(
                "Duplicate map keys ({key}) are not allowed"
            )));
        }
        start += length;
    }
    Ok(())
}

/// Cuts the elements into arrays of these lengths.
pub(super) fn lists(
    lengths: Vec<usize>,
    nulls: Option<NullBuffer>,
    elements: ArrayRef,
) -> Result<ArrayRef> {
    check_values(weight(&elements, 0..elements.len()))?;
    let field = Arc::new(Field::new_list_field(elements.data_type().clone(), true));
    let offsets = OffsetBuffer::from_lengths(lengths);
    Ok(Arc::new(ListArray::try_new(
        field, offsets, elements, nulls,
    )?))
}

pub(super) fn rows(layout: &DataType, columns: Vec<ArrayRef>) -> Result<StructArray> {
    let DataType::Struct(fields) = layout else {
        return Err(Error::internal(
            "A function made rows that it did not promise",
        ));
    };
    Ok(StructArray::try_new(fields.clone(), columns, None)?)
}
