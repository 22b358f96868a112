//! `listagg`, once its rows are in order.

use std::sync::Arc;

use arrow::array::{ArrayRef, StringViewBuilder};
use tributary_spi::{Error, ErrorCode, Result};

use super::fold::{Fold, Groups};
use super::packed::{Bytes, Packed, packed_fields};
use crate::semantics::arguments::Arguments;

const LONGEST_RESULT: usize = 1 << 20;

pub(super) struct ListAgg;

pub(super) struct Joined {
    separator: Bytes,
    text: Vec<u8>,
}

packed_fields!(Joined { separator, text });

fn append(state: &mut Option<Joined>, separator: &[u8], text: &[u8]) -> Result<()> {
    if let Some(joined) = state {
        joined.text.extend_from_slice(separator);
    }
    let joined = state.get_or_insert_with(|| Joined {
        separator: separator.into(),
        text: Vec::new(),
    });
    joined.text.extend_from_slice(text);
    if joined.text.len() > LONGEST_RESULT {
        return Err(Error::new(
            ErrorCode::ExceededFunctionMemoryLimit,
            format!("The result of listagg is longer than {LONGEST_RESULT} bytes"),
        ));
    }
    Ok(())
}

impl Fold for ListAgg {
    type State = Option<Joined>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let (texts, separators) = (args.texts(0)?, args.optional(1, Arguments::texts)?);
        groups.each_row(args.nulls(), |state, row| {
            let separator = separators.as_ref().map_or("", |texts| texts.at(row));
            append(state, separator.as_bytes(), texts.at(row).as_bytes())
        })
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()> {
        other.map_or(Ok(()), |other| append(state, &other.separator, &other.text))
    }

    fn finish(&self, states: &[Self::State], _: &Arguments) -> Result<ArrayRef> {
        let mut texts = StringViewBuilder::with_capacity(states.len());
        for state in states {
            let text = state.as_ref().map(|joined| str::from_utf8(&joined.text));
            texts.append_option(text.transpose().map_err(Error::internal)?);
        }
        Ok(Arc::new(texts.finish()))
    }
}
