//! Parquet's runs of small numbers, each either one value repeated or packed bit by bit.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::BooleanBuffer;
use bytes::{Buf, Bytes};
use integer_encoding::VarInt;

use super::{Result, damaged};

pub(super) struct Runs {
    /// From the run at hand on, or from the next if that is a repeated value.
    bytes: Bytes,
    width: usize,
    run: Run,
    /// How many of the run's values have been passed, and how many it has.
    used: usize,
    length: usize,
}

#[derive(Clone, Copy)]
enum Run {
    Repeated(u32),
    Packed,
}

impl Runs {
    pub fn new(bytes: Bytes, width: usize) -> Result<Self> {
        if width > 32 {
            return Err(damaged("a page packs more than 32 bits a value"));
        }
        Ok(Self {
            bytes,
            width,
            run: Run::Repeated(0),
            used: 0,
            length: 0,
        })
    }

    /// Bits with no header before them.
    pub fn of_bits(bytes: Bytes) -> Self {
        let length = bytes.len() * 8;
        Self {
            bytes,
            width: 1,
            run: Run::Packed,
            used: 0,
            length,
        }
    }

    fn next_run(&mut self) -> Result<()> {
        if let Run::Packed = self.run {
            self.bytes.advance((self.length * self.width).div_ceil(8));
        }
        let ended = || damaged("a page has fewer values than its header counts");
        let (header, length) = u32::decode_var(&self.bytes).ok_or_else(ended)?;
        self.bytes.advance(length);
        let header = header as usize;
        self.used = 0;
        if header & 1 == 0 {
            let value = self
                .bytes
                .try_get_uint_le(self.width.div_ceil(8))
                .map_err(|_| ended())?;
            (self.run, self.length) = (Run::Repeated(value as u32), header >> 1);
        } else {
            // Some writers leave out the padding of the last group.
            let present = (self.bytes.len() * 8).checked_div(self.width);
            (self.run, self.length) = (
                Run::Packed,
                ((header >> 1) * 8).min(present.unwrap_or(usize::MAX)),
            );
        }
        Ok(())
    }

    /// Passes `count` values. `each` gets every run that they touch, with how many came before it
    /// and how many of them it holds.
    fn pass(&mut self, count: usize, mut each: impl FnMut(&Self, usize, usize)) -> Result<()> {
        let mut passed = 0;
        while passed < count {
            if self.used == self.length {
                self.next_run()?;
            }
            let taken = (self.length - self.used).min(count - passed);
            each(self, passed, taken);
            self.used += taken;
            passed += taken;
        }
        Ok(())
    }

    pub fn read(&mut self, count: usize) -> Result<Vec<u32>> {
        let mut values = vec![0; count];
        self.pass(count, |runs, start, length| {
            let values = &mut values[start..start + length];
            match runs.run {
                Run::Repeated(value) => values.fill(value),
                Run::Packed => unpack(&runs.bytes, runs.width, runs.used, values),
            }
        })?;
        Ok(values)
    }

    /// Of the next `count` values, replaces each of these ascending positions by its value.
    pub fn pick(&mut self, count: usize, mut positions: &mut [u32]) -> Result<()> {
        self.pass(count, |runs, start, length| {
            let (bytes, mut done) = (&runs.bytes[..], 0);
            for position in positions
                .iter_mut()
                .take_while(|position| (**position as usize) < start + length)
            {
                *position = match runs.run {
                    Run::Repeated(value) => value,
                    Run::Packed => {
                        packed(bytes, runs.width, runs.used + *position as usize - start)
                    }
                };
                done += 1;
            }
            positions = &mut std::mem::take(&mut positions)[done..];
        })
    }

    /// For runs of one bit a value.
    pub fn read_bits(&mut self, count: usize) -> Result<BooleanBuffer> {
        let mut bits = BooleanBufferBuilder::new(count.min(1 << 20));
        self.pass(count, |runs, _, length| match runs.run {
            Run::Repeated(value) => bits.append_n(length, value != 0),
            Run::Packed => bits.append_packed_range(runs.used..runs.used + length, &runs.bytes),
        })?;
        Ok(bits.finish())
    }
}

#[inline]
fn packed(bytes: &[u8], width: usize, position: usize) -> u32 {
    let bit = position * width;
    let rest = bytes.get(bit / 8..).unwrap_or_default();
    let word = match rest.first_chunk() {
        Some(word) => u64::from_le_bytes(*word),
        None => rest
            .iter()
            .rev()
            .fold(0, |word, byte| word << 8 | u64::from(*byte)),
    };
    (word >> (bit % 8) & ((1 << width) - 1)) as u32
}

fn unpack(bytes: &[u8], width: usize, first: usize, values: &mut [u32]) {
    let before_group = (first.next_multiple_of(8) - first).min(values.len());
    let groups = bytes
        .get((first + before_group) / 8 * width..)
        .unwrap_or_default();
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => unpack_groups::<$width>(groups, &mut values[before_group..]),)*
                _ => 0,
            }
        };
    }
    let in_groups = by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20);
    for index in (0..before_group).chain(before_group + in_groups..values.len()) {
        values[index] = packed(bytes, width, first + index);
    }
}

/// Eight values take `WIDTH` bytes, so every shift is a constant. Returns how many it has read.
fn unpack_groups<const WIDTH: usize>(bytes: &[u8], values: &mut [u32]) -> usize {
    let mut done = 0;
    for (group, window) in values
        .chunks_exact_mut(8)
        .zip(bytes.windows(WIDTH + 8).step_by(WIDTH))
    {
        for (index, value) in group.iter_mut().enumerate() {
            *value = packed(window, WIDTH, index);
        }
        done += 8;
    }
    done
}
