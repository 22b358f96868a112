//! What still matters of Trino's `jvm.config`.

use std::path::{Path, PathBuf};

use crate::{ConfigError, Properties, Result};

const UTC: [&str; 5] = ["UTC", "Etc/UTC", "GMT", "Etc/GMT", "Z"];

#[derive(Default)]
pub(crate) struct JvmOptions {
    file: PathBuf,
    /// The last comes first, since that is the one which Java heeds.
    options: Vec<String>,
}

impl JvmOptions {
    /// A missing file has no options.
    pub fn load(dir: &Path) -> Result<Self> {
        let mut jvm = Self {
            file: dir.join("jvm.config"),
            options: Vec::new(),
        };
        if jvm.file.exists() {
            let bytes = std::fs::read(&jvm.file).map_err(|error| jvm.error(error.to_string()))?;
            // Little of it is read, so a comment in another encoding does no harm.
            let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
            let lines = text.lines().flat_map(|it| it.split('\r'));
            jvm.options = lines.rev().map(|it| it.trim().to_owned()).collect();
        }
        Ok(jvm)
    }

    pub fn is_present(&self) -> bool {
        !self.options.is_empty()
    }

    /// How much of the machine's memory the server was given. It may have to share the rest.
    pub fn heap(&self, machine: u64) -> Result<u64> {
        let heap = if let Some(size) = self.value("-Xmx") {
            bytes(size).ok_or_else(|| self.error("'-Xmx' must have a size such as 16G"))?
        } else if let Some(share) = self.value("-XX:MaxRAMPercentage=") {
            let share = share.parse::<f64>().ok().filter(|it| *it > 0.0);
            let share = share
                .ok_or_else(|| self.error("'-XX:MaxRAMPercentage' must be a number above 0"))?;
            (machine as f64 * share / 100.0) as u64
        } else {
            machine
        };
        Ok(heap.min(machine))
    }

    /// Of the system properties by which Trino would answer otherwise, or be set up otherwise.
    pub fn warn(&self, config: &Properties) {
        let file = self.file.display();
        if (self.value("-Duser.timezone=")).is_some_and(|zone| !UTC.contains(&zone)) {
            tracing::warn!(
                "{file}: '-Duser.timezone' has no effect in Tributary, whose zone is UTC"
            );
        }
        let keys =
            (self.options.iter()).filter_map(|it| Some(it.strip_prefix("-D")?.split_once('=')?.0));
        for key in keys.filter(|key| config.was_asked(key)) {
            tracing::warn!("{file}: '{key}' has no effect there: set it in config.properties");
        }
    }

    fn value(&self, start: &str) -> Option<&str> {
        self.options.iter().find_map(|it| it.strip_prefix(start))
    }

    fn error(&self, problem: impl Into<String>) -> ConfigError {
        ConfigError {
            file: self.file.clone(),
            problem: problem.into(),
        }
    }
}

/// A size as Java writes it: `16G`, `512m` or plain bytes.
fn bytes(size: &str) -> Option<u64> {
    let number = size.trim_end_matches(|it: char| it.is_ascii_alphabetic());
    let unit = size.strip_prefix(number)?.to_lowercase();
    let power = ["", "k", "m", "g", "t"].iter().position(|it| *it == unit)?;
    let bytes = number.parse::<u64>().ok()?.checked_mul(1 << (10 * power))?;
    (bytes > 0).then_some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn heap(options: &[&str]) -> Option<u64> {
        let jvm = JvmOptions {
            options: options.iter().map(|it| (*it).to_owned()).collect(),
            ..JvmOptions::default()
        };
        jvm.heap(10 << 30).ok()
    }

    #[test]
    fn the_heap_is_javas_within_the_machines_memory() {
        assert_eq!(heap(&["-server", "#-Xmx1G"]), Some(10 << 30));
        assert_eq!(heap(&["-Xmx512m"]), Some(512 << 20));
        assert_eq!(heap(&["-Xmx16G"]), Some(10 << 30));
        assert_eq!(heap(&["-XX:MaxRAMPercentage=80"]), Some(8 << 30));
        assert_eq!(heap(&["-XX:MaxRAMPercentage=80", "-Xmx1G"]), Some(1 << 30));
        for bad in ["-Xmx", "-Xmx0", "-Xmx1GB", "-XX:MaxRAMPercentage=x"] {
            assert_eq!(heap(&[bad]), None, "{bad}");
        }
    }
}
