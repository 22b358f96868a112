//! A file that is read again while the node runs.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::{ConfigError, Properties, Result, TimeSpan};

const USUAL_PERIOD: Duration = Duration::from_secs(5);

#[derive(Debug, Clone)]
pub struct WatchedFile {
    pub path: PathBuf,
    pub period: Duration,
}

impl WatchedFile {
    pub fn new(path: PathBuf) -> Self {
        let period = USUAL_PERIOD;
        Self { path, period }
    }

    /// The file that one key names, with the period of another.
    pub fn take(properties: &mut Properties, dir: &Path, [key, period]: [&str; 2]) -> Result<Self> {
        Ok(Self {
            path: named_file(dir, &properties.required(key)?),
            period: (properties.parsed(period)?).map_or(USUAL_PERIOD, |TimeSpan(span)| span),
        })
    }

    fn read(&self) -> std::result::Result<String, String> {
        crate::read_text(&self.path).map_err(|error| error.to_string())
    }
}

/// A path from the config folder, or from above it as Trino's are: `etc/rules.json`.
pub fn named_file(dir: &Path, named: &str) -> PathBuf {
    let as_in_trino = Path::new(named).strip_prefix("etc").ok();
    let mut candidates = [Path::new(named)].into_iter().chain(as_in_trino);
    let found = candidates.find(|file| dir.join(file).exists());
    dir.join(found.unwrap_or(Path::new(named)))
}

type Parse<T> = fn(&str) -> std::result::Result<T, String>;

/// What the file last said that could be understood.
pub struct Watched<T> {
    file: WatchedFile,
    parse: Parse<T>,
    last: Mutex<Reading<T>>,
}

struct Reading<T> {
    at: Instant,
    text: std::result::Result<String, String>,
    value: Arc<T>,
}

impl<T> Watched<T> {
    pub fn load(file: &WatchedFile, parse: Parse<T>) -> Result<Self> {
        let text = file.read();
        let value =
            (text.clone().and_then(|text| parse(&text))).map_err(|problem| ConfigError {
                file: file.path.clone(),
                problem,
            })?;
        let (at, value) = (Instant::now(), Arc::new(value));
        Ok(Self {
            file: file.clone(),
            parse,
            last: Mutex::new(Reading { at, text, value }),
        })
    }

    pub fn get(&self) -> Arc<T> {
        let mut last = self.last.lock();
        if last.at.elapsed() >= self.file.period {
            let text = self.file.read();
            if text != last.text {
                match text.clone().and_then(|text| (self.parse)(&text)) {
                    Ok(value) => last.value = Arc::new(value),
                    Err(problem) => tracing::error!(
                        "{}: {problem}. What it said before still holds",
                        self.file.path.display()
                    ),
                }
            }
            (last.at, last.text) = (Instant::now(), text);
        }
        Arc::clone(&last.value)
    }
}

impl<T> std::fmt::Debug for Watched<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.file.fmt(f)
    }
}
