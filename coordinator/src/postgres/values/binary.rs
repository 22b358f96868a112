//! The binary format of `numeric`, and the length that precedes every value.

use bytes::{Buf, BufMut, Bytes, BytesMut};
use tributary_spi::SqlType;

const NEGATIVE: u16 = 0x4000;
/// Groups of four digits on either side of the point, of which no decimal has more.
const MAX_GROUPS: i32 = SqlType::MAX_DECIMAL_PRECISION as i32 / 4 + 1;

/// Writes something after its length, which may count its own `extra` bytes.
pub fn sized(out: &mut BytesMut, extra: usize, write: impl FnOnce(&mut BytesMut)) {
    let start = out.len();
    out.put_i32(0);
    write(out);
    let length = (out.len() - start - 4 + extra) as u32;
    if let Some(slot) = out.get_mut(start..start + 4) {
        slot.copy_from_slice(&length.to_be_bytes());
    }
}

/// A `numeric` is groups of four digits, the first of which counts `10000^weight`.
pub fn write_numeric(out: &mut BytesMut, digits: i128, scale: u8) {
    let fraction_groups = scale.div_ceil(4);
    let padding = 10u128.pow((fraction_groups * 4 - scale).into());
    let size = digits.unsigned_abs();
    // Padding only the last group keeps 38 digits from overflowing.
    let mut groups = vec![(size % (10_000 / padding) * padding) as u16];
    let mut rest = size / (10_000 / padding);
    while rest > 0 {
        groups.push((rest % 10_000) as u16);
        rest /= 10_000;
    }
    let weight = groups.len() as i16 - 1 - i16::from(fraction_groups);
    let trailing_zeros = groups.iter().take_while(|group| **group == 0).count();
    groups.drain(..trailing_zeros);
    out.put_u16(groups.len() as u16);
    out.put_i16(if groups.is_empty() { 0 } else { weight });
    out.put_u16(if digits < 0 { NEGATIVE } else { 0 });
    out.put_u16(scale.into());
    groups.iter().rev().for_each(|group| out.put_u16(*group));
}

/// The digits of a `numeric`; `None` for NaN, the infinities and what is far beyond a decimal.
pub fn read_numeric(body: &mut Bytes) -> Option<String> {
    let count = body.try_get_u16().ok()?;
    let weight = i32::from(body.try_get_i16().ok()?);
    let mut text = match body.try_get_u16().ok()? {
        0 => String::from("0"),
        NEGATIVE => String::from("-0"),
        _ => return None,
    };
    let scale = body.try_get_u16().ok()?;
    let groups = (0..count).map(|_| body.try_get_u16().ok().filter(|group| *group < 10_000));
    let groups: Vec<_> = groups.collect::<Option<_>>()?;
    if weight > MAX_GROUPS || scale > u16::from(SqlType::MAX_DECIMAL_PRECISION) {
        return None;
    }
    let group = |power: i32| {
        let index = usize::try_from(weight - power).ok();
        format!(
            "{:04}",
            index.and_then(|index| groups.get(index)).unwrap_or(&0)
        )
    };
    text.extend((0..=weight).rev().map(group));
    text.push('.');
    let length = text.len() + usize::from(scale);
    text.extend((-MAX_GROUPS..0).rev().map(group));
    text.truncate(length);
    Some(text)
}
