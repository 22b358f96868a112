//! What becomes of the keys of Trino and openLooKeng that no reader takes.

use std::path::Path;

/// A key that ends in a dot or a hyphen stands for all that start with it.
pub struct ForeignKeys {
    /// They tune what is not here. Leaving them out changes no answer and weakens no security.
    pub without_effect: &'static [&'static str],
    /// Each is `key=value|value`: the values that say what Tributary does anyway.
    pub only_as: &'static [&'static str],
    /// They ask for something that is not here, and that a cluster would miss.
    pub refused: &'static [&'static str],
}

impl ForeignKeys {
    /// Whether a key can be left without effect. The error completes a sentence about the key.
    /// `is_slip` says that it is nearly one of our own, which no prefix may then hide.
    pub(crate) fn allow(
        all: &[&Self],
        key: &str,
        value: &str,
        is_slip: bool,
    ) -> Result<bool, String> {
        let mut only_as = all.iter().flat_map(|it| it.only_as);
        if let Some(values) = only_as.find_map(|it| it.strip_prefix(key)?.strip_prefix('=')) {
            if values.split('|').any(|it| it.eq_ignore_ascii_case(value)) {
                return Ok(true);
            }
            let values = values.replace('|', " or ");
            return Err(format!("can only be {values} in Tributary"));
        }
        if all.iter().any(|it| covers(it.refused, key)) {
            return Err("asks for something that Tributary does not have".to_owned());
        }
        Ok(all.iter().any(|it| {
            it.without_effect.contains(&key) || (!is_slip && covers(it.without_effect, key))
        }))
    }

    pub(crate) fn log(&self, file: &Path) {
        log_keys(file, "ignores", self.without_effect);
        log_keys(file, "limits", self.only_as);
        log_keys(file, "refuses", self.refused);
    }
}

fn covers(listed: &[&str], key: &str) -> bool {
    listed
        .iter()
        .any(|it| key == *it || (it.ends_with(['.', '-']) && key.starts_with(*it)))
}

/// The manual's reference of keys is made from these lines.
pub(crate) fn log_keys(file: &Path, verb: &str, keys: &[&str]) {
    tracing::trace!("{} {verb}: {}", file.display(), keys.join(" "));
}
