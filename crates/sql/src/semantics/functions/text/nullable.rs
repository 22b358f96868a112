//! For kernels whose result may have a value although an argument is NULL.

use arrow::array::{Array, ArrayRef};
use tributary_spi::Result;

use crate::semantics::arguments::{Arguments, Texts, row_mask};

pub(in crate::semantics) struct NullableTexts<'a> {
    array: &'a ArrayRef,
    texts: Texts<'a>,
}

impl<'a> NullableTexts<'a> {
    pub fn new(args: &'a Arguments, index: usize) -> Result<Self> {
        Ok(Self {
            array: args.array(index)?,
            texts: args.texts(index)?,
        })
    }

    pub fn all_from(args: &'a Arguments, first: usize) -> Result<Vec<Self>> {
        (first..args.arrays().len())
            .map(|index| Self::new(args, index))
            .collect()
    }

    pub fn at(&self, row: usize) -> Option<&'a str> {
        self.array
            .is_valid(row & row_mask(self.array))
            .then(|| self.texts.at(row))
    }
}
