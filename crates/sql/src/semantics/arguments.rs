//! How a kernel reads its arguments and builds its result.
//!
//! A constant is an array of one value that stands for every row. The `map_` methods visit only the
//! rows where no argument is NULL, so that whatever lies under a NULL raises no error.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayData, ArrayRef, AsArray, BinaryArray, BinaryBuilder, BooleanArray,
    NullBufferBuilder, StringViewArray, StringViewBuilder, UInt32Array, make_array,
};
use arrow::buffer::{BooleanBuffer, Buffer, NullBuffer, ScalarBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowNativeType, DataType};
use tributary_spi::{Error, Result};

use super::collections::{BYTES_PER_VALUE, check_values};
use super::number::canonical;

pub(super) struct Arguments {
    arrays: Vec<ArrayRef>,
    rows: usize,
    result_type: DataType,
    lenient: bool,
}

/// An argument's values, whichever logical type they have.
pub(super) struct Numbers<N: ArrowNativeType> {
    pub values: ScalarBuffer<N>,
    row_mask: usize,
}

impl<N: ArrowNativeType> Numbers<N> {
    #[inline]
    pub fn at(&self, row: usize) -> N {
        self.values[row & self.row_mask]
    }

    fn widen<W: ArrowNativeType + From<N>>(self) -> Numbers<W> {
        Numbers {
            values: self.values.iter().map(|&value| W::from(value)).collect(),
            row_mask: self.row_mask,
        }
    }
}

pub(super) struct Texts<'a> {
    values: &'a StringViewArray,
    row_mask: usize,
}

impl<'a> Texts<'a> {
    #[inline]
    pub fn at(&self, row: usize) -> &'a str {
        self.values.value(row & self.row_mask)
    }
}

pub(super) struct Bytes<'a> {
    values: &'a BinaryArray,
    row_mask: usize,
}

impl<'a> Bytes<'a> {
    #[inline]
    pub fn at(&self, row: usize) -> &'a [u8] {
        self.values.value(row & self.row_mask)
    }
}

pub(super) struct Booleans<'a> {
    values: &'a BooleanArray,
    row_mask: usize,
}

impl Booleans<'_> {
    #[inline]
    pub fn at(&self, row: usize) -> bool {
        self.values.value(row & self.row_mask)
    }
}

/// What to `&` a row with to find its place in the array: a constant has only place 0.
pub(super) fn row_mask(array: &dyn Array) -> usize {
    if array.len() == 1 { 0 } else { usize::MAX }
}

pub(super) fn wrong_layout(array: &dyn Array) -> Error {
    Error::internal(format!(
        "A function was given values of type {}",
        array.data_type()
    ))
}

impl Arguments {
    pub fn new(arrays: Vec<ArrayRef>, rows: usize, result_type: DataType) -> Self {
        Self {
            arrays,
            rows,
            result_type,
            lenient: false,
        }
    }

    /// When lenient, a row that fails gives NULL.
    pub fn lenient(self, lenient: bool) -> Self {
        Self { lenient, ..self }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn result_type(&self) -> &DataType {
        &self.result_type
    }

    pub fn arrays(&self) -> &[ArrayRef] {
        &self.arrays
    }

    pub fn array(&self, index: usize) -> Result<&ArrayRef> {
        self.arrays
            .get(index)
            .ok_or_else(|| Error::internal("A function was given too few arguments"))
    }

    /// The argument with a value for each row, even if it is a constant.
    pub fn expanded(&self, index: usize) -> Result<ArrayRef> {
        let array = self.array(index)?;
        if array.len() == self.rows {
            return Ok(array.clone());
        }
        Ok(take(array, &UInt32Array::from_value(0, self.rows), None)?)
    }

    pub fn numbers<N: ArrowNativeType>(&self, index: usize) -> Result<Numbers<N>> {
        let array = self.array(index)?;
        let data = array.to_data();
        match data.buffers() {
            [buffer] if array.data_type().primitive_width() == Some(size_of::<N>()) => {
                Ok(Numbers {
                    values: ScalarBuffer::new(buffer.clone(), data.offset(), data.len()),
                    row_mask: row_mask(array),
                })
            }
            _ => Err(wrong_layout(array)),
        }
    }

    /// Any argument that is held as an integer of up to 64 bits.
    pub fn integers(&self, index: usize) -> Result<Numbers<i64>> {
        Ok(match self.array(index)?.data_type().primitive_width() {
            Some(1) => self.numbers::<i8>(index)?.widen(),
            Some(2) => self.numbers::<i16>(index)?.widen(),
            Some(4) => self.numbers::<i32>(index)?.widen(),
            _ => self.numbers(index)?,
        })
    }

    /// The digits of an integer or a decimal.
    pub fn exact(&self, index: usize) -> Result<Numbers<i128>> {
        match self.array(index)?.data_type() {
            DataType::Decimal128(..) => self.numbers(index),
            _ => Ok(self.integers(index)?.widen()),
        }
    }

    pub fn floats(&self, index: usize) -> Result<Numbers<f64>> {
        match self.array(index)?.data_type() {
            DataType::Float32 => Ok(self.numbers::<f32>(index)?.widen()),
            _ => self.numbers(index),
        }
    }

    pub fn texts(&self, index: usize) -> Result<Texts<'_>> {
        let array = self.array(index)?;
        let values = array
            .as_string_view_opt()
            .ok_or_else(|| wrong_layout(array))?;
        Ok(Texts {
            values,
            row_mask: row_mask(array),
        })
    }

    pub fn bytes(&self, index: usize) -> Result<Bytes<'_>> {
        let array = self.array(index)?;
        Ok(Bytes {
            values: array.as_binary_opt().ok_or_else(|| wrong_layout(array))?,
            row_mask: row_mask(array),
        })
    }

    pub fn booleans(&self, index: usize) -> Result<Booleans<'_>> {
        let array = self.array(index)?;
        Ok(Booleans {
            values: array.as_boolean_opt().ok_or_else(|| wrong_layout(array))?,
            row_mask: row_mask(array),
        })
    }

    /// The same call with this argument alone, so that only its NULLs make a row NULL.
    pub fn only(&self, index: usize) -> Result<Self> {
        let arrays = vec![self.array(index)?.clone()];
        Ok(Self::new(arrays, self.rows, self.result_type.clone()))
    }

    /// Reads an argument that a call may leave out.
    pub fn optional<'a, T>(
        &'a self,
        index: usize,
        read: fn(&'a Self, usize) -> Result<T>,
    ) -> Result<Option<T>> {
        (index < self.arrays.len())
            .then(|| read(self, index))
            .transpose()
    }

    /// The rows in which any argument is NULL.
    pub fn nulls(&self) -> Option<NullBuffer> {
        let nulls = self.arrays.iter().filter_map(|array| array.logical_nulls());
        nulls
            .filter(|nulls| nulls.null_count() > 0)
            .fold(None, |all, nulls| {
                let nulls = if nulls.len() == self.rows {
                    nulls
                } else {
                    NullBuffer::new_null(self.rows)
                };
                NullBuffer::union(all.as_ref(), Some(&nulls))
            })
    }

    /// The result that has these values, one for each row.
    pub fn finish<N: ArrowNativeType>(
        &self,
        values: Vec<N>,
        nulls: Option<NullBuffer>,
    ) -> Result<ArrayRef> {
        let data = ArrayData::builder(self.result_type.clone()).len(values.len());
        Ok(make_array(
            data.add_buffer(Buffer::from_vec(values))
                .nulls(nulls)
                .build()?,
        ))
    }

    /// Computes each row that has no NULL argument; `None` makes its result NULL.
    pub fn map_rows<T: Default>(
        &self,
        mut compute: impl FnMut(usize) -> Result<Option<T>>,
    ) -> Result<(Vec<T>, Option<NullBuffer>)> {
        let skipped = self.nulls();
        let mut values = Vec::with_capacity(self.rows);
        let mut nulls = NullBufferBuilder::new(self.rows);
        for row in 0..self.rows {
            let value = if skipped.as_ref().is_some_and(|skipped| skipped.is_null(row)) {
                None
            } else {
                self.forgive(compute(row))?
            };
            nulls.append(value.is_some());
            values.push(value.unwrap_or_default());
        }
        Ok((values, nulls.finish()))
    }

    #[inline]
    fn forgive<T>(&self, result: Result<Option<T>>) -> Result<Option<T>> {
        match result {
            Err(_) if self.lenient => Ok(None),
            result => result,
        }
    }

    pub fn map_numbers<N: ArrowNativeType>(
        &self,
        mut compute: impl FnMut(usize) -> Result<N>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.map_rows(|row| compute(row).map(Some))?;
        self.finish(values, nulls)
    }

    /// For a result that is held as an integer of any width. `compute` keeps to the type's range.
    pub fn map_exact(&self, mut compute: impl FnMut(usize) -> Result<i128>) -> Result<ArrayRef> {
        let (values, nulls) = self.map_rows(|row| compute(row).map(Some))?;
        self.finish_exact(values, nulls)
    }

    fn finish_exact(&self, values: Vec<i128>, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
        match self.result_type.primitive_width() {
            Some(1) => self.finish(values.iter().map(|&value| value as i8).collect(), nulls),
            Some(2) => self.finish(values.iter().map(|&value| value as i16).collect(), nulls),
            Some(4) => self.finish(values.iter().map(|&value| value as i32).collect(), nulls),
            Some(8) => self.finish(values.iter().map(|&value| value as i64).collect(), nulls),
            _ => self.finish(values, nulls),
        }
    }

    /// For a `real` or `double` result.
    pub fn map_floats(&self, mut compute: impl FnMut(usize) -> Result<f64>) -> Result<ArrayRef> {
        let (values, nulls) = self.map_rows(|row| Ok(Some(canonical(compute(row)?))))?;
        match self.result_type {
            DataType::Float32 => {
                self.finish(values.iter().map(|&value| value as f32).collect(), nulls)
            }
            _ => self.finish(values, nulls),
        }
    }

    pub fn map_booleans(
        &self,
        compute: impl FnMut(usize) -> Result<Option<bool>>,
    ) -> Result<ArrayRef> {
        let (values, nulls) = self.map_rows(compute)?;
        Ok(Arc::new(BooleanArray::new(values.into(), nulls)))
    }

    /// For a test that cannot fail, and so may run on every row.
    pub fn test_rows(&self, test: impl FnMut(usize) -> bool) -> ArrayRef {
        Arc::new(BooleanArray::new(
            BooleanBuffer::collect_bool(self.rows, test),
            self.nulls(),
        ))
    }

    /// `write` is given an empty string for each row.
    pub fn map_texts(
        &self,
        mut write: impl FnMut(usize, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        self.map_optional_texts(&mut |row, out| write(row, out).map(Some))
    }

    pub fn map_optional_texts(&self, write: &mut WriteText<'_>) -> Result<ArrayRef> {
        let skipped = self.nulls();
        let mut texts = StringViewBuilder::with_capacity(self.rows);
        let mut text = String::new();
        for row in 0..self.rows {
            text.clear();
            let skip = skipped.as_ref().is_some_and(|skipped| skipped.is_null(row));
            if skip || self.forgive(write(row, &mut text))?.is_none() {
                texts.append_null();
            } else {
                texts.try_append_value(&text)?;
            }
        }
        Ok(Arc::new(texts.finish()))
    }

    /// `write` is given an empty buffer for each row.
    pub fn map_bytes(
        &self,
        mut write: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
    ) -> Result<ArrayRef> {
        let skipped = self.nulls();
        let mut values = BinaryBuilder::with_capacity(self.rows, 0);
        let mut bytes = Vec::new();
        for row in 0..self.rows {
            bytes.clear();
            let skip = skipped.as_ref().is_some_and(|skipped| skipped.is_null(row));
            if skip || self.forgive(write(row, &mut bytes).map(Some))?.is_none() {
                values.append_null();
            } else {
                check_values((values.values_slice().len() + bytes.len()) / BYTES_PER_VALUE)?;
                values.append_value(&bytes);
            }
        }
        Ok(Arc::new(values.finish()))
    }
}

/// Writes the text of a row, or gives `None` for NULL.
type WriteText<'a> = dyn FnMut(usize, &mut String) -> Result<Option<()>> + 'a;
