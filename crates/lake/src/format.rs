//! File formats, as their names tell them.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::LineFormat;

/// Writers name the codec used inside a Parquet file before or after `.parquet`.
const PARQUET_CODECS: [&str; 8] = [
    "snappy", "gz", "gzip", "zst", "zstd", "lz4", "lz4raw", "brotli",
];

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    Parquet,
    Orc,
    /// Text whose layout is found from the file.
    Text(Syntax, Compression),
    /// Text whose layout the table declares.
    Lines(Arc<LineFormat>, Compression),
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
    /// With zlib's header.
    Deflate,
    /// This and LZ4 come in Hadoop's blocks.
    Snappy,
    Lz4,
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
    pub fn family(&self) -> &'static str {
        match self {
            Self::Parquet => "Parquet",
            Self::Orc => "ORC",
            Self::Lines(..) => "text",
            Self::Text(Syntax::Csv { .. }, _) => "CSV",
            Self::Text(Syntax::JsonLines, _) => "JSON lines",
        }
    }
}

impl Compression {
    const EXTENSIONS: [(&str, Self); 6] = [
        ("gz", Self::Gzip),
        ("zst", Self::Zstd),
        ("bz2", Self::Bzip2),
        ("deflate", Self::Deflate),
        ("snappy", Self::Snappy),
        ("lz4", Self::Lz4),
    ];

    /// As Hadoop tells it from a file's name. The error names one that cannot be read.
    pub fn of_name(name: &str) -> Result<Self, &'static str> {
        if without(name, &["lzo", "lzo_deflate"]).is_some() {
            return Err("LZO");
        }
        let mut known = Self::EXTENSIONS.into_iter();
        let found = known.find(|(extension, _)| without(name, &[extension]).is_some());
        Ok(found.map_or(Self::None, |(_, compression)| compression))
    }

    /// With its dot.
    pub(crate) fn extension(self) -> String {
        let found = Self::EXTENSIONS.iter().find(|(_, it)| *it == self);
        found.map_or_else(String::new, |(extension, _)| format!(".{extension}"))
    }
}

fn without<'a>(name: &'a str, extensions: &[&str]) -> Option<&'a str> {
    let (stem, last) = name.rsplit_once('.')?;
    extensions
        .iter()
        .any(|extension| extension.eq_ignore_ascii_case(last))
        .then_some(stem)
}
