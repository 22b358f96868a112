//! The catalog keys that say how files are read.

use std::num::NonZeroUsize;

use tributary_config::{ConfigError, DataSize, Properties};

pub const SAMPLE_FILES: &str = "schema.sample-files";
pub const SAMPLE_SIZE: &str = "text.sample-size";
pub const ALL_VARCHAR: &str = "text.all-varchar";
pub const DELIMITER: &str = "csv.delimiter";
pub const HEADER: &str = "csv.header";
pub const SKIP_TOTALS: &str = "csv.skip-totals";

#[derive(Debug, Clone, Copy)]
pub struct Options {
    /// How many of a table's files decide its columns.
    pub sample_files: usize,
    /// How much of each of those decides, if it is text.
    pub sample_bytes: u64,
    pub all_varchar: bool,
    /// This and `header` are found from each file unless set.
    pub delimiter: Option<u8>,
    pub header: Option<bool>,
    /// Unless set, a file that ends with a row of totals is refused.
    pub skip_totals: Option<bool>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            sample_files: 32,
            sample_bytes: 1 << 20,
            all_varchar: false,
            delimiter: None,
            header: None,
            skip_totals: None,
        }
    }
}

impl Options {
    pub fn new(properties: &mut Properties) -> Result<Self, ConfigError> {
        let defaults = Self::default();
        let delimiter = match properties.text(DELIMITER).as_ref().map(String::as_bytes) {
            None => None,
            Some(b"tab") => Some(b'\t'),
            Some(&[mark]) if mark.is_ascii_punctuation() && mark != b'"' => Some(mark),
            Some(_) => {
                return Err(
                    properties.invalid(DELIMITER, "must be one punctuation mark, or the word tab")
                );
            }
        };
        Ok(Self {
            sample_files: properties
                .parsed(SAMPLE_FILES)?
                .map_or(defaults.sample_files, NonZeroUsize::get),
            sample_bytes: properties
                .parsed(SAMPLE_SIZE)?
                .map_or(defaults.sample_bytes, |DataSize(bytes)| bytes),
            all_varchar: properties
                .flag(ALL_VARCHAR)?
                .unwrap_or(defaults.all_varchar),
            delimiter,
            header: properties.flag(HEADER)?,
            skip_totals: properties.flag(SKIP_TOTALS)?,
        })
    }
}
