//! `key=value/key=value`, which is a partition's name and usually its folder.

use itertools::Itertools;
use percent_encoding::percent_decode_str;

use crate::HiveColumn;

/// The value that stands for NULL.
pub const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";
const ESCAPED: &str = "\"#%'*/:=?\\{[]^";

pub fn partition_name(keys: &[HiveColumn], values: &[String]) -> String {
    let mut pairs = keys
        .iter()
        .zip(values)
        .map(|(key, value)| format!("{}={}", escape(&key.name), escape(value)));
    pairs.join("/")
}

/// `None` unless the name has exactly these keys, in any letter case.
pub fn partition_values(keys: &[HiveColumn], name: &str) -> Option<Vec<String>> {
    let value = |(key, pair): (&HiveColumn, &str)| {
        let (written, value) = pair.split_once('=')?;
        (unescape(written).to_lowercase() == key.name.to_lowercase()).then(|| unescape(value))
    };
    let pairs = Some(name.split('/').collect_vec()).filter(|it| it.len() == keys.len())?;
    keys.iter().zip(pairs).map(value).collect()
}

fn escape(text: &str) -> String {
    let escaped = |letter: char| match letter.is_ascii_control() || ESCAPED.contains(letter) {
        true => format!("%{:02X}", u32::from(letter)),
        false => letter.into(),
    };
    text.chars().map(escaped).collect()
}

fn unescape(text: &str) -> String {
    percent_decode_str(text).decode_utf8_lossy().into_owned()
}
