//! The HyperLogLog sketch, in the format that Trino stores, so that its sketches and ours mix.

use super::packed::Packed;

const SPARSE_TAG: u8 = 2;
const DENSE_TAG: u8 = 3;
/// A sparse entry has this many leading bits of a hash, and then a count of the zeros after them.
const PREFIX_BITS: u32 = 26;
const ZEROS_BITS: u32 = u32::BITS - PREFIX_BITS;
/// A dense register is stored as its distance from the least, in four bits. The rest is listed apart.
const GREATEST_NIBBLE: u8 = 15;

pub(super) struct Sketch {
    /// There are two to the power of this many registers. It is from 1 to 16.
    bits: u8,
    form: Form,
}

enum Form {
    /// Sorted, with one entry for each prefix. This is all but exact.
    Sparse(Vec<u32>),
    /// One more than the most leading zeros that each register has seen.
    Dense(Vec<u8>),
}

fn zeros_after(hash: u64, skipped: u32) -> u32 {
    (hash << skipped).leading_zeros().min(u64::BITS - skipped)
}

impl Sketch {
    pub fn new(bits: u8) -> Self {
        Self {
            bits,
            form: Form::Sparse(Vec::new()),
        }
    }

    pub fn insert(&mut self, hash: u64) {
        let prefix = (hash >> (u64::BITS - PREFIX_BITS)) as u32;
        self.insert_entry((prefix << ZEROS_BITS) | zeros_after(hash, PREFIX_BITS));
    }

    fn insert_entry(&mut self, entry: u32) {
        let bits = u32::from(self.bits);
        match &mut self.form {
            Form::Dense(registers) => {
                let rest_of_prefix = entry >> ZEROS_BITS << (ZEROS_BITS + bits);
                let zeros = match rest_of_prefix {
                    0 => PREFIX_BITS - bits + entry % (1 << ZEROS_BITS),
                    _ => rest_of_prefix.leading_zeros(),
                };
                if let Some(register) = registers.get_mut((entry >> (u32::BITS - bits)) as usize) {
                    *register = (*register).max(zeros as u8 + 1);
                }
            }
            Form::Sparse(entries) => {
                match entries.binary_search_by_key(&(entry >> ZEROS_BITS), |e| e >> ZEROS_BITS) {
                    Ok(place) => entries[place] = entries[place].max(entry),
                    Err(place) => entries.insert(place, entry),
                }
                // Trino turns dense here: its list grows by tens, until it is the larger form.
                if entries.len() > ((1 << bits) / 8 + 3) / 10 * 10 + 1 {
                    self.replace_form(Form::Dense(vec![0; 1 << bits]));
                }
            }
        }
    }

    fn replace_form(&mut self, form: Form) {
        if let Form::Sparse(entries) = std::mem::replace(&mut self.form, form) {
            (entries.into_iter()).for_each(|entry| self.insert_entry(entry));
        }
    }

    /// Returns whether it could: two dense sketches must be of one size.
    pub fn merge(&mut self, other: Self) -> bool {
        match (&mut self.form, other.form) {
            (_, Form::Sparse(entries)) => {
                (entries.into_iter()).for_each(|entry| self.insert_entry(entry));
            }
            (Form::Sparse(_), dense) => {
                self.bits = other.bits;
                self.replace_form(dense);
            }
            (Form::Dense(_), _) if self.bits != other.bits => return false,
            (Form::Dense(registers), Form::Dense(others)) => {
                for (register, other) in registers.iter_mut().zip(others) {
                    *register = other.max(*register);
                }
            }
        }
        true
    }

    pub fn cardinality(&self) -> i64 {
        let estimate = match &self.form {
            Form::Sparse(entries) => {
                let slots = f64::from(1_u32 << PREFIX_BITS);
                linear_count(slots, slots - entries.len() as f64)
            }
            Form::Dense(registers) => estimate(registers),
        };
        estimate.round() as i64
    }
}

fn linear_count(slots: f64, empty: f64) -> f64 {
    slots * (slots / empty).ln()
}

/// Trino's own estimate at both ends. Between them it corrects a bias from a table, and we by
/// Ertl's formula for the weight of the empty registers.
fn estimate(registers: &[u8]) -> f64 {
    let slots = registers.len() as f64;
    let empty = registers.iter().filter(|&&register| register == 0).count() as f64;
    if empty > 0.4 * slots {
        return linear_count(slots, empty);
    }
    let alpha = match registers.len() {
        16 => 0.673,
        32 => 0.697,
        64 => 0.709,
        _ => 0.7213 / (1.0 + 1.079 / slots),
    };
    let power = |&register: &u8| 0.5_f64.powi(register.into());
    let sum: f64 = registers.iter().map(power).sum();
    let raw = alpha * slots * slots / sum;
    if raw > 5.0 * slots {
        return raw;
    }
    let extra_weight: f64 = (0..7)
        .map(|step| (empty / slots).powi(2 << step) * f64::from(1 << step))
        .sum();
    alpha * slots * slots / (sum + slots * extra_weight)
}

fn pack_dense(registers: &[u8], out: &mut Vec<u8>) {
    let least = registers.iter().copied().min().unwrap_or_default();
    let nibble = |register: u8| (register - least).min(GREATEST_NIBBLE);
    let pairs = registers.as_chunks::<2>().0.iter();
    out.push(least);
    out.extend(pairs.map(|&[even, odd]| (nibble(even) << 4) | nibble(odd)));
    let (places, excesses): (Vec<u16>, Vec<u8>) = (0..=u16::MAX)
        .zip(registers)
        .map(|(place, &register)| (place, register - least - nibble(register)))
        .filter(|&(_, excess)| excess > 0)
        .unzip();
    (places.len() as u16).pack(out);
    places.iter().for_each(|place| place.pack(out));
    out.extend(excesses);
}

fn unpack_dense(bits: u8, input: &mut &[u8]) -> Option<Vec<u8>> {
    let least = u8::unpack(input)?;
    let mut registers = (input.split_off(..(1_usize << bits) / 2)?.iter())
        .flat_map(|pair| [pair >> 4, pair & GREATEST_NIBBLE])
        .map(|nibble| least.checked_add(nibble))
        .collect::<Option<Vec<_>>>()?;
    let places = (0..u16::unpack(input)?)
        .map(|_| u16::unpack(input))
        .collect::<Option<Vec<_>>>()?;
    for place in places {
        let register = registers.get_mut(usize::from(place))?;
        *register = register.checked_add(u8::unpack(input)?)?;
    }
    Some(registers)
}

impl Packed for Sketch {
    fn pack(&self, out: &mut Vec<u8>) {
        match &self.form {
            Form::Sparse(entries) => {
                out.extend([SPARSE_TAG, self.bits]);
                (entries.len() as u16).pack(out);
                entries.iter().for_each(|entry| entry.pack(out));
            }
            Form::Dense(registers) => {
                out.extend([DENSE_TAG, self.bits]);
                pack_dense(registers, out);
            }
        }
    }

    fn unpack(input: &mut &[u8]) -> Option<Self> {
        let (tag, bits) = (u8::unpack(input)?, u8::unpack(input)?);
        let form = match (tag, bits) {
            (SPARSE_TAG, 1..=16) => {
                let entries = (0..u16::unpack(input)?).map(|_| u32::unpack(input));
                let entries = entries.collect::<Option<Vec<_>>>()?;
                let is_sorted = entries.is_sorted_by(|a, b| a >> ZEROS_BITS < b >> ZEROS_BITS);
                is_sorted.then_some(Form::Sparse(entries))?
            }
            (DENSE_TAG, 1..=16) => Form::Dense(unpack_dense(bits, input)?),
            _ => return None,
        };
        Some(Self { bits, form })
    }

    fn heap_size(&self) -> usize {
        match &self.form {
            Form::Sparse(entries) => entries.heap_size(),
            Form::Dense(registers) => registers.heap_size(),
        }
    }
}
