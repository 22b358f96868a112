//! JSON text in the form Trino holds it, so that equal documents compare equal: no spaces,
//! keys in order, fractions as doubles, and integers with every digit.

use std::collections::BTreeMap;

use serde::de::Error;
use serde_json::value::RawValue;

const MAX_DEPTH: usize = 200;

pub fn canonical(text: &str) -> serde_json::Result<String> {
    let mut out = String::with_capacity(text.len());
    write(serde_json::from_str(text)?, 0, &mut out)?;
    Ok(out)
}

fn write(value: &RawValue, depth: usize, out: &mut String) -> serde_json::Result<()> {
    if depth > MAX_DEPTH {
        return Err(Error::custom(format!(
            "it nests more than {MAX_DEPTH} levels deep"
        )));
    }
    let text = value.get();
    let separator = |position| if position == 0 { "" } else { "," };
    match text.as_bytes().first() {
        Some(b'{') => {
            let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
            out.push('{');
            for (position, (key, member)) in members.into_iter().enumerate() {
                out.extend([separator(position), &serde_json::to_string(&key)?, ":"]);
                write(member, depth + 1, out)?;
            }
            out.push('}');
        }
        Some(b'[') => {
            let elements: Vec<&RawValue> = serde_json::from_str(text)?;
            out.push('[');
            for (position, element) in elements.into_iter().enumerate() {
                out.push_str(separator(position));
                write(element, depth + 1, out)?;
            }
            out.push(']');
        }
        Some(b'"') if text.contains('\\') => {
            out.push_str(&serde_json::to_string(&serde_json::from_str::<String>(
                text,
            )?)?);
        }
        Some(b'-' | b'0'..=b'9') if text.contains(['.', 'e', 'E']) => {
            out.push_str(&serde_json::to_string(&serde_json::from_str::<f64>(text)?)?);
        }
        _ => out.push_str(text),
    }
    Ok(())
}
