//! Finds negative fractions of a second, which Arrow's writer gives timestamps before 1970.
//!
//! The format has no such thing, and the library would make other timestamps of them. It does not
//! show the numbers in a stream, so their runs are followed here, as far as it takes to see a sign.

/// `None` if the stream is cut short.
pub fn has_negative(mut stream: &[u8], is_version_2: bool) -> Option<bool> {
    while let Some(header) = stream.split_off_first() {
        let run = if is_version_2 {
            least_of_second_version
        } else {
            least_of_first_version
        };
        if run(*header, &mut stream)? < 0 {
            return Some(true);
        }
    }
    Some(false)
}

/// Like the next, it returns a number that has the sign of the run's least.
fn least_of_first_version(header: u8, stream: &mut &[u8]) -> Option<i64> {
    if header as i8 >= 0 {
        let (step, first) = (*stream.split_off_first()? as i8, varint(stream)?);
        return Some(first.min(first.wrapping_add(i64::from(step) * (i64::from(header) + 2))));
    }
    (0..(header as i8).unsigned_abs()).try_fold(0, |least, _| Some(varint(stream)?.min(least)))
}

fn least_of_second_version(header: u8, stream: &mut &[u8]) -> Option<i64> {
    if header >> 6 == 0 {
        return packed(stream, u32::from((header >> 3) + 1) * 8, 1)?.min();
    }
    let (code, count) = (
        (header >> 1) & 31,
        usize::from(u16::from_be_bytes([header & 1, *stream.split_off_first()?])) + 1,
    );
    match header >> 6 {
        1 => packed(stream, width(code), count)?.min(),
        2 => {
            let (base, patches) = (*stream.split_off_first()?, *stream.split_off_first()?);
            let is_negative = *stream.split_off(..usize::from(base >> 5) + 1)?.first()? >> 7 == 1;
            let entry_bits = (0..32)
                .map(width)
                .find(|it| *it > width(base & 31) + u32::from(patches >> 5))?;
            packed(stream, width(code), count)
                .and(packed(stream, entry_bits, usize::from(patches & 31)))
                .map(drop)?;
            Some(-i64::from(is_negative))
        }
        _ => {
            let (first, step) = (varint(stream)?, varint(stream)?);
            let step = ((step as u64 >> 1) as i64) ^ -(step & 1);
            let rest = match code {
                0 => step.wrapping_mul(count as i64 - 2),
                _ => packed(stream, width(code), count.saturating_sub(2))?
                    .fold(0, i64::wrapping_add)
                    .wrapping_mul(step.signum() | 1),
            };
            Some(first.min(first.wrapping_add(step).wrapping_add(rest)))
        }
    }
}

fn width(code: u8) -> u32 {
    [26, 28, 30, 32, 40, 48, 56, 64]
        .get(usize::from(code).wrapping_sub(24))
        .copied()
        .unwrap_or(u32::from(code) + 1)
}

fn varint(stream: &mut &[u8]) -> Option<i64> {
    let bytes = stream.split_off(..=stream.iter().position(|it| it >> 7 == 0)?)?;
    Some(
        bytes
            .iter()
            .rfold(0, |value, byte| value << 7 | i64::from(byte & 127)),
    )
}

fn packed<'a>(
    stream: &mut &'a [u8],
    bits: u32,
    count: usize,
) -> Option<impl Iterator<Item = i64> + use<'a>> {
    let bits = bits as usize;
    let bytes = stream.split_off(..(bits * count).div_ceil(8))?;
    Some((0..count).map(move |index| {
        let (start, end) = (index * bits, (index + 1) * bits);
        let whole = bytes[start / 8..end.div_ceil(8)]
            .iter()
            .fold(0, |value, byte| value << 8 | u128::from(*byte));
        ((whole >> (end.next_multiple_of(8) - end)) & ((1 << bits) - 1)) as i64
    }))
}
