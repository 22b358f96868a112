//! ORC's encodings of integers, and of the bits that say which values are present.

use std::io;

use arrow::buffer::{BooleanBuffer, NullBuffer};

use super::input::Input;

/// 512 values of eight bytes, with their header and patches.
const MAX_RUN_BYTES: usize = 4400;
const MAX_VARINT_BYTES: usize = 19;
const HIGH_BITS: u64 = 0x8080_8080_8080_8080;

pub struct Integers {
    input: Input,
    is_signed: bool,
    is_version_2: bool,
    /// The first `taken` have been given out, and the rest are left of the last run.
    decoded: Vec<i64>,
    taken: usize,
}

impl Integers {
    pub fn new(input: Input, is_signed: bool, is_version_2: bool) -> Self {
        Self {
            input,
            is_signed,
            is_version_2,
            decoded: Vec::new(),
            taken: 0,
        }
    }

    pub fn take(&mut self, count: usize) -> io::Result<&[i64]> {
        self.decoded.drain(..std::mem::take(&mut self.taken));
        while self.decoded.len() < count {
            self.add_run()?;
        }
        self.taken = count;
        Ok(&self.decoded[..count])
    }

    pub fn has_negative(mut self) -> io::Result<bool> {
        while self.decoded.iter().all(|it| *it >= 0) {
            if self.input.is_at_end()? {
                return Ok(false);
            }
            self.decoded.clear();
            self.add_run()?;
        }
        Ok(true)
    }

    fn add_run(&mut self) -> io::Result<()> {
        let mut run = Run {
            is_signed: self.is_signed,
            values: &mut self.decoded,
        };
        self.input.read(MAX_RUN_BYTES, |bytes| {
            match (*bytes.split_off_first()?, self.is_version_2) {
                (header, false) => run.of_version_1(header, bytes),
                (header, true) => run.of_version_2(header, bytes),
            }
        })
    }
}

/// Adds one run's values. Each way gives `None` for bytes that are no such run.
struct Run<'a> {
    is_signed: bool,
    values: &'a mut Vec<i64>,
}

impl Run<'_> {
    fn value(&self, stored: i64) -> i64 {
        if self.is_signed {
            unzigzag(stored)
        } else {
            stored
        }
    }

    fn add_steps(&mut self, first: i64, step: i64, count: usize) {
        self.values
            .extend((0..count as i64).map(|index| first.wrapping_add(step.wrapping_mul(index))));
    }

    fn of_version_1(&mut self, header: u8, bytes: &mut &[u8]) -> Option<()> {
        if header as i8 >= 0 {
            let (step, first) = (*bytes.split_off_first()? as i8, varint(bytes)? as i64);
            self.add_steps(self.value(first), step.into(), usize::from(header) + 3);
            return Some(());
        }
        for _ in 0..(header as i8).unsigned_abs() {
            self.values.push(self.value(varint(bytes)? as i64));
        }
        Some(())
    }

    fn of_version_2(&mut self, header: u8, bytes: &mut &[u8]) -> Option<()> {
        if header >> 6 == 0 {
            let repeated = self.value(big_endian(bytes, usize::from(header >> 3) + 1)?);
            self.add_steps(repeated, 0, usize::from(header & 7) + 3);
            return Some(());
        }
        let (code, count) = (
            (header >> 1) & 31,
            usize::from(u16::from_be_bytes([header & 1, *bytes.split_off_first()?])) + 1,
        );
        match header >> 6 {
            1 if self.is_signed => self
                .values
                .extend(packed(bytes, width(code), count)?.map(unzigzag)),
            1 => self.values.extend(packed(bytes, width(code), count)?),
            2 => self.patched(bytes, width(code), count)?,
            _ => self.deltas(bytes, code, count)?,
        }
        Some(())
    }

    /// Offsets from a base, the high bits of a few of which come after them all.
    fn patched(&mut self, bytes: &mut &[u8], bits: usize, count: usize) -> Option<()> {
        let (sizes, list) = (*bytes.split_off_first()?, *bytes.split_off_first()?);
        let (base_bytes, patch_bits, gap_bits) = (
            usize::from(sizes >> 5) + 1,
            width(sizes & 31),
            usize::from(list >> 5) + 1,
        );
        let (stored, sign) = (big_endian(bytes, base_bytes)?, 1 << (base_bytes * 8 - 1));
        let base = if stored & sign == 0 {
            stored
        } else {
            -(stored & !sign)
        };
        let (first, mut position) = (self.values.len(), 0_usize);
        self.values.extend(packed(bytes, bits, count)?);
        let (run, entry_bits) = (
            &mut self.values[first..],
            (0..32).map(width).find(|it| *it >= patch_bits + gap_bits)?,
        );
        for entry in packed(bytes, entry_bits, usize::from(list & 31))?.map(|it| it as u64) {
            position = position.checked_add((entry >> patch_bits) as usize)?;
            *run.get_mut(position)? |=
                (entry & ((1 << patch_bits) - 1)).checked_shl(bits as u32)? as i64;
        }
        run.iter_mut().for_each(|it| *it = it.wrapping_add(base));
        Some(())
    }

    fn deltas(&mut self, bytes: &mut &[u8], code: u8, count: usize) -> Option<()> {
        let (first, step) = (
            self.value(varint(bytes)? as i64),
            unzigzag(varint(bytes)? as i64),
        );
        self.add_steps(first, step, if code == 0 { count } else { 2 });
        if code > 0 {
            let (mut last, direction) = (first.wrapping_add(step), step.signum() | 1);
            self.values
                .extend(
                    packed(bytes, width(code), count.checked_sub(2)?)?.map(|distance| {
                        last = last.wrapping_add(distance.wrapping_mul(direction));
                        last
                    }),
                );
        }
        Some(())
    }
}

fn unzigzag(stored: i64) -> i64 {
    (stored as u64 >> 1) as i64 ^ -(stored & 1)
}

/// In bits. None lies between 56 and 64.
fn width(code: u8) -> usize {
    let wide = usize::from(code)
        .checked_sub(24)
        .and_then(|it| [26, 28, 30, 32, 40, 48, 56, 64].get(it));
    wide.copied().unwrap_or(usize::from(code) + 1)
}

fn big_endian(bytes: &mut &[u8], length: usize) -> Option<i64> {
    Some(
        bytes
            .split_off(..length)?
            .iter()
            .fold(0, |value, byte| value << 8 | i64::from(*byte)),
    )
}

/// The eight bytes from `at`, with zeros for any past the end.
#[inline]
fn word(bytes: &[u8], at: usize) -> [u8; 8] {
    let rest = bytes.get(at..).unwrap_or_default();
    rest.first_chunk()
        .copied()
        .unwrap_or_else(|| std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)))
}

fn packed<'a>(
    bytes: &mut &'a [u8],
    bits: usize,
    count: usize,
) -> Option<impl Iterator<Item = i64> + use<'a>> {
    let all = *bytes;
    bytes.split_off(..(bits * count).div_ceil(8))?;
    Some((0..count).map(move |index| {
        (u64::from_be_bytes(word(all, index * bits / 8)) << (index * bits % 8) >> (64 - bits))
            as i64
    }))
}

#[inline]
fn varint(bytes: &mut &[u8]) -> Option<u128> {
    let word = u64::from_le_bytes(word(bytes, 0));
    let ends = !word & HIGH_BITS;
    if ends == 0 {
        let long = bytes.split_off(
            ..=bytes
                .iter()
                .take(MAX_VARINT_BYTES)
                .position(|it| it >> 7 == 0)?,
        )?;
        return Some(
            long.iter()
                .rfold(0, |value, byte| value << 7 | u128::from(byte & 127)),
        );
    }
    // With no branch on its length, which varies from one value to the next.
    bytes.split_off(..=ends.trailing_zeros() as usize / 8)?;
    let mut value = word & (ends ^ (ends - 1)) & !HIGH_BITS;
    value = (value & 0x007f_007f_007f_007f) | (value & 0x7f00_7f00_7f00_7f00) >> 1;
    value = (value & 0x0000_3fff_0000_3fff) | (value & 0x3fff_0000_3fff_0000) >> 2;
    Some(((value & 0x0fff_ffff) | (value >> 32) << 28).into())
}

/// The digits of decimals.
pub fn signed_varints(input: &mut Input, count: usize) -> io::Result<Vec<i128>> {
    let mut values = vec![0; count];
    for some in values.chunks_mut(MAX_RUN_BYTES / MAX_VARINT_BYTES) {
        input.read(MAX_RUN_BYTES, |bytes| {
            let mut rest = *bytes;
            for value in some {
                let stored = varint(&mut rest)?;
                *value = (stored >> 1) as i128 ^ -((stored & 1) as i128);
            }
            *bytes = rest;
            Some(())
        })?;
    }
    Ok(values)
}

pub struct Presence {
    input: Input,
    decoded: Vec<u8>,
    taken_bits: usize,
}

impl Presence {
    pub fn new(input: Input) -> Self {
        Self {
            input,
            decoded: Vec::new(),
            taken_bits: 0,
        }
    }

    pub fn take(&mut self, rows: usize) -> io::Result<NullBuffer> {
        self.decoded.drain(..self.taken_bits / 8);
        let (first, decoded) = (self.taken_bits % 8, &mut self.decoded);
        while decoded.len() * 8 < first + rows {
            self.input.read(MAX_RUN_BYTES, |bytes| {
                match *bytes.split_off_first()? as i8 {
                    count @ 0.. => decoded.extend(std::iter::repeat_n(
                        bytes.split_off_first()?.reverse_bits(),
                        count as usize + 3,
                    )),
                    count => decoded.extend(
                        bytes
                            .split_off(..usize::from(count.unsigned_abs()))?
                            .iter()
                            .map(|it| it.reverse_bits()),
                    ),
                }
                Some(())
            })?;
        }
        self.taken_bits = first + rows;
        Ok(NullBuffer::new(BooleanBuffer::new(
            decoded.clone().into(),
            first,
            rows,
        )))
    }
}
