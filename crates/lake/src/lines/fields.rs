//! Cuts a line into fields.

use std::borrow::Cow;

/// The parts between separators that are not escaped, with their escapes still in them. The last
/// of at most `most` takes all the rest.
pub fn delimited(
    mut text: &[u8],
    separator: u8,
    escape: Option<u8>,
    most: usize,
) -> impl Iterator<Item = &[u8]> {
    let mut left = most;
    std::iter::from_fn(move || {
        left = left.checked_sub(1)?;
        let end = find(text, separator, escape).filter(|_| left > 0);
        let Some(end) = end else {
            left = 0;
            return Some(text);
        };
        let field = &text[..end];
        text = &text[end + 1..];
        Some(field)
    })
}

fn find(text: &[u8], separator: u8, escape: Option<u8>) -> Option<usize> {
    let mut from = 0;
    loop {
        let at = from + memchr::memchr2(separator, escape.unwrap_or(separator), text.get(from..)?)?;
        if text[at] == separator {
            return Some(at);
        }
        from = at + 2;
    }
}

pub fn unescaped(field: &[u8], escape: Option<u8>) -> Cow<'_, [u8]> {
    let Some(escape) = escape.filter(|escape| field.contains(escape)) else {
        return Cow::Borrowed(field);
    };
    let (mut bytes, mut plain) = (field.iter().copied(), Vec::with_capacity(field.len()));
    while let Some(byte) = bytes.next() {
        plain.push(if byte == escape {
            bytes.next().unwrap_or(byte)
        } else {
            byte
        });
    }
    Cow::Owned(plain)
}

/// As Hive's OpenCSVSerde reads them. `None` if a quote is left open.
pub fn csv(line: &[u8], separator: u8, quote: u8, escape: u8) -> Option<Vec<Vec<u8>>> {
    let (mut fields, mut field) = (Vec::new(), Vec::new());
    let (mut in_quotes, mut in_field, mut at) = (false, false, 0);
    while let Some(&byte) = line.get(at) {
        let next = line.get(at + 1).copied();
        let takes_next = (in_quotes || in_field)
            && (next == Some(quote) || (byte == escape && next == Some(escape)));
        if (byte == escape || byte == quote) && takes_next {
            field.extend(next);
            at += 1;
            in_field ^= byte == quote;
        } else if byte == quote {
            let is_inside =
                at > 2 && line[at - 1] != separator && next.is_some_and(|it| it != separator);
            if is_inside && !field.is_empty() && field.iter().all(u8::is_ascii_whitespace) {
                field.clear();
            } else if is_inside {
                field.push(byte);
            }
            (in_quotes, in_field) = (!in_quotes, !in_field);
        } else if byte == separator && !in_quotes {
            fields.push(std::mem::take(&mut field));
            in_field = false;
        } else if byte != escape {
            field.push(byte);
            in_field = true;
        }
        at += 1;
    }
    fields.push(field);
    (!in_quotes).then_some(fields)
}
