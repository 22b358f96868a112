//! The block of cells that follows a reply.

use super::{Fault, Result};

/// A timestamp and a type end each key.
const KEY_TAIL: usize = 9;

pub struct Cell<'a> {
    pub row: &'a [u8],
    pub family: &'a [u8],
    pub qualifier: &'a [u8],
    pub value: &'a [u8],
    /// Where it begins in its block.
    pub offset: usize,
    pub length: usize,
}

/// Those of a row are together.
pub fn cells(block: &[u8]) -> impl Iterator<Item = Result<Cell<'_>>> {
    let mut rest = block;
    std::iter::from_fn(move || {
        let bytes = Some(std::mem::take(&mut rest)).filter(|it| !it.is_empty())?;
        let cell = first_cell(bytes, block.len() - bytes.len()).map(|(cell, others)| {
            rest = others;
            cell
        });
        Some(cell.ok_or_else(|| Fault::malformed("a cell that is cut short")))
    })
}

#[inline]
fn first_cell(bytes: &[u8], offset: usize) -> Option<(Cell<'_>, &[u8])> {
    let (length, bytes) = length_of::<4>(bytes)?;
    let (cell, others) = bytes.split_at_checked(length)?;
    let (key_length, cell) = length_of::<4>(cell)?;
    let (value_length, cell) = length_of::<4>(cell)?;
    let (key, value) = cell.split_at_checked(key_length)?;
    let (row_length, key) = length_of::<2>(key)?;
    let (row, key) = key.split_at_checked(row_length)?;
    let (family_length, key) = length_of::<1>(key)?;
    let (family, key) = key.split_at_checked(family_length)?;
    let cell = Cell {
        row,
        family,
        qualifier: key.get(..key.len().checked_sub(KEY_TAIL)?)?,
        value: value.get(..value_length)?,
        offset,
        length,
    };
    Some((cell, others))
}

fn length_of<const WIDTH: usize>(bytes: &[u8]) -> Option<(usize, &[u8])> {
    let (digits, rest) = bytes.split_first_chunk::<WIDTH>()?;
    let length = digits.iter().fold(0, |all, it| all << 8 | usize::from(*it));
    Some((length, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    const CELL: &[u8] = b"\0\0\0\x1a\0\0\0\x10\0\0\0\x02\0\x02r1\x01fq\0\0\0\0\0\0\0\x07\x04hi";

    #[test]
    fn a_cell_is_read_whole_or_refused() {
        let block = [CELL, CELL].concat();
        let last = cells(&block).last().unwrap().unwrap();
        let parts = [last.row, last.family, last.qualifier, last.value];
        assert_eq!(parts, [&b"r1"[..], b"f", b"q", b"hi"]);
        assert_eq!(last.offset, CELL.len());
        for length in 1..CELL.len() {
            let outcomes = Vec::from_iter(cells(&CELL[..length]).map(|it| it.is_ok()));
            assert_eq!(outcomes, [false]);
        }
    }
}
