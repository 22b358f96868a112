//! File formats, as their names tell them.

use datafusion::datasource::file_format::file_compression_type::FileCompressionType;
use serde::{Deserialize, Serialize};

/// Writers name the codec used inside a Parquet file before or after `.parquet`.
const PARQUET_CODECS: [&str; 8] = [
    "snappy", "gz", "gzip", "zst", "zstd", "lz4", "lz4raw", "brotli",
];

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Parquet,
    Text(Syntax, Compression),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Syntax {
    /// The delimiter is the one that the extension stands for; the file may use another.
    Csv {
        usual_delimiter: u8,
    },
    JsonLines,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Compression {
    None,
    Gzip,
    Zstd,
    Bzip2,
}

impl Format {
    /// Splits a file's name into what stands before its extensions, and the format that they name.
    pub fn of_name(name: &str) -> Option<(&str, Self)> {
        if let Some(stem) = without(
            without(name, &PARQUET_CODECS).unwrap_or(name),
            &["parquet", "parq"],
        ) {
            return Some((
                without(stem, &PARQUET_CODECS).unwrap_or(stem),
                Self::Parquet,
            ));
        }
        let (name, compression) = [
            ("gz", Compression::Gzip),
            ("zst", Compression::Zstd),
            ("bz2", Compression::Bzip2),
        ]
        .into_iter()
        .find_map(|(extension, compression)| Some((without(name, &[extension])?, compression)))
        .unwrap_or((name, Compression::None));
        let (stem, extension) = name.rsplit_once('.')?;
        let syntax = match extension.to_ascii_lowercase().as_str() {
            "csv" => Syntax::Csv {
                usual_delimiter: b',',
            },
            "tsv" => Syntax::Csv {
                usual_delimiter: b'\t',
            },
            "json" | "jsonl" | "ndjson" => Syntax::JsonLines,
            _ => return None,
        };
        Some((stem, Self::Text(syntax, compression)))
    }

    /// The same for files that can be parts of one table.
    pub fn family(self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Text(Syntax::Csv { .. }, _) => "CSV",
            Self::Text(Syntax::JsonLines, _) => "JSON lines",
        }
    }
}

impl Compression {
    pub fn codec(self) -> FileCompressionType {
        match self {
            Self::None => FileCompressionType::UNCOMPRESSED,
            Self::Gzip => FileCompressionType::GZIP,
            Self::Zstd => FileCompressionType::ZSTD,
            Self::Bzip2 => FileCompressionType::BZIP2,
        }
    }
}

fn without<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, last) = name.rsplit_once('.')?;
    extensions
        .iter()
        .any(|extension| extension.eq_ignore_ascii_case(last))
        .then_some(stem)
}
