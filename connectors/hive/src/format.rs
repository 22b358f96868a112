//! From what the metastore says of a table's files to how the lake reads and writes them.

use std::sync::Arc;

use tributary_lake::{
    Codec, Compression, Encoding, FileEntry, Format, LineFormat, LineSyntax, Matching,
};
use tributary_metastore::{Descriptor, HiveTable, Parameters, StorageFormat};
use tributary_spi::{Column, Error, ErrorCode, Result, Session, SqlType};

use crate::config::Config;
use crate::journal::write_of_file;
use crate::types::sql_type;

pub const HEADER_LINES: &str = "skip.header.line.count";
pub const FOOTER_LINES: &str = "skip.footer.line.count";
pub const BLOOM_FILTER_COLUMNS: &str = "parquet.bloom.filter.columns";
/// Hive's, for what lies deeper than the keys of a map.
const DEEPER_SEPARATORS: [u8; 23] = [
    4, 5, 6, 7, 8, 11, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 28, 29, 30, 31,
];
/// Settings that change how text is read, each with the values that leave it as it is read here.
const UNSUPPORTED_SETTINGS: [(&str, &[&str]); 8] = [
    ("case.insensitive", &["true"]),
    ("dots.in.keys", &["false"]),
    ("ignore.malformed.json", &["false"]),
    ("line.delim", &["\n", "10"]),
    ("serialization.encoding", &["utf-8", "utf8"]),
    ("serialization.escape.crlf", &["false"]),
    ("textinputformat.record.delimiter", &["\n"]),
    ("timestamp.formats", &[""]),
];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FileKind {
    Parquet,
    Orc,
    Text,
    Csv,
    Json,
}

impl FileKind {
    pub const SUPPORTED: &str =
        "the supported formats are PARQUET, ORC, TEXTFILE, CSV, JSON and OPENX_JSON";

    pub fn of_format(format: &StorageFormat) -> Result<Self> {
        Ok(match format.name {
            "PARQUET" => Self::Parquet,
            "ORC" => Self::Orc,
            "TEXTFILE" => Self::Text,
            "CSV" => Self::Csv,
            "JSON" | "OPENX_JSON" => Self::Json,
            other => return Err(unsupported(other)),
        })
    }

    pub fn of(storage: &Descriptor) -> Result<Self> {
        let format = StorageFormat::of(storage);
        Self::of_format(format.ok_or_else(|| {
            unsupported(&format!("{} with {}", storage.input_format, storage.serde))
        })?)
    }
}

fn unsupported(format: &str) -> Error {
    Error::not_supported(format!(
        "The Hive format {format} is not supported: {}",
        FileKind::SUPPORTED
    ))
}

/// The columns of the files. Whatever the metastore says, those of CSV are text.
pub fn data_columns(storage: &Descriptor, timestamp_digits: u8) -> Vec<Column> {
    let is_csv = FileKind::of(storage) == Ok(FileKind::Csv);
    let columns = storage.columns.iter().map(|column| Column {
        comment: column
            .comment
            .clone()
            .filter(|it| it != "from deserializer"),
        ..Column::new(
            &column.name,
            if is_csv {
                SqlType::VARCHAR
            } else {
                sql_type(&column.ty, timestamp_digits)
            },
        )
    });
    columns.collect()
}

/// How the files of a table, or of one of its partitions, are laid out.
pub struct FileLayout {
    kind: FileKind,
    lines: Option<Arc<LineFormat>>,
    pub matching: Arc<Matching>,
    /// The table's parameters count over those of the SerDe.
    settings: Parameters,
}

impl FileLayout {
    pub fn new(
        table: &HiveTable,
        storage: &Descriptor,
        config: &Config,
        session: &Session,
    ) -> Result<Self> {
        let kind = FileKind::of(storage)?;
        let mut settings = storage.serde_parameters.clone();
        settings.extend(table.parameters.clone());
        let is_positional = settings
            .get("parquet.column.index.access")
            .is_some_and(|it| it == "true");
        let matching = match kind {
            FileKind::Parquet if config.parquet_by_name && !is_positional => Matching::Names,
            FileKind::Orc if config.orc_by_name => Matching::Names,
            FileKind::Orc => Matching::ColumnPositions,
            _ => Matching::Positions,
        };
        if kind == FileKind::Json {
            check_has_no_binary(&data_columns(&table.storage, config.timestamp_digits))?;
        }
        let lines = match line_syntax(kind, &settings)? {
            None => None,
            Some(syntax) => Some(Arc::new(LineFormat {
                // JSON names its columns, so it does not matter which ones a partition once had.
                columns: data_columns(
                    if kind == FileKind::Json {
                        &table.storage
                    } else {
                        storage
                    },
                    SqlType::MAX_TIME_PRECISION,
                ),
                syntax,
                header_lines: line_count(&settings, HEADER_LINES)?,
                footer_lines: line_count(&settings, FOOTER_LINES)?,
                lenient: config.malformed_text.value(session) == "NULL",
                is_from_a_writer: false,
            })),
        };
        Ok(Self {
            kind,
            lines,
            matching: Arc::new(matching),
            settings,
        })
    }

    pub fn format_of(&self, file: &FileEntry) -> Result<Format> {
        let Some(lines) = &self.lines else {
            return Ok(if self.kind == FileKind::Orc {
                Format::Orc
            } else {
                Format::Parquet
            });
        };
        let compression = Compression::of_name(file.location.name()).map_err(|codec| {
            file.error(
                ErrorCode::NotSupported,
                format_args!("{codec} compression is not supported"),
            )
        })?;
        let lines = match write_of_file(file.location.name()) {
            Some(_) => Arc::new(LineFormat {
                is_from_a_writer: true,
                ..LineFormat::clone(lines)
            }),
            None => Arc::clone(lines),
        };
        Ok(Format::Lines(lines, compression))
    }

    /// Whether a column's values are found by its place among the others.
    pub fn is_positional(&self) -> bool {
        self.kind != FileKind::Json && !matches!(*self.matching, Matching::Names)
    }

    /// Whether a file written for one is read rightly as of the other, given the same columns.
    pub fn is_like(&self, other: &Self) -> bool {
        let syntax = |layout: &Self| layout.lines.as_ref().map(|lines| lines.syntax.clone());
        self.kind == other.kind && syntax(self) == syntax(other)
    }

    pub fn encoding(&self) -> Encoding {
        let columns = self
            .settings
            .get(BLOOM_FILTER_COLUMNS)
            .into_iter()
            .flat_map(|list| list.split(','));
        match &self.lines {
            Some(lines) => Encoding::Lines(LineFormat::clone(lines)),
            None if self.kind == FileKind::Orc => Encoding::Orc,
            None => Encoding::Parquet {
                bloom_filters: columns
                    .map(|name| (name.trim().to_lowercase(), Encoding::BLOOM_FILTER_ERROR))
                    .collect(),
                row_group_bytes: Encoding::ROW_GROUP_BYTES,
            },
        }
    }

    /// The defaults are those that every version of Hive can read.
    pub fn codec(&self, chosen: &str) -> Result<Codec> {
        let of_table = |key: &str, default| {
            self.settings
                .get(key)
                .map_or(Ok(default), |name| Codec::named(name))
        };
        match self.kind {
            _ if chosen != "DEFAULT" => Codec::named(chosen),
            FileKind::Parquet => of_table("parquet.compression", Codec::Snappy),
            FileKind::Orc => of_table("orc.compress", Codec::Gzip),
            _ => Ok(Codec::Gzip),
        }
    }
}

/// JSON SerDes disagree on whether it is in Base64.
fn check_has_no_binary(columns: &[Column]) -> Result<()> {
    let as_text = |leaf: &SqlType| {
        if *leaf == SqlType::Varbinary {
            SqlType::VARCHAR
        } else {
            leaf.clone()
        }
    };
    match columns
        .iter()
        .find(|it| it.ty.with_leaves(&as_text) != it.ty)
    {
        Some(column) => Err(Error::not_supported(format!(
            "varbinary is not supported in a JSON table, as in column '{}'",
            column.name
        ))),
        None => Ok(()),
    }
}

fn line_syntax(kind: FileKind, settings: &Parameters) -> Result<Option<LineSyntax>> {
    if matches!(kind, FileKind::Parquet | FileKind::Orc) {
        return Ok(None);
    }
    for (key, value) in settings {
        let changes_reading = |(known, harmless): &(&str, &[&str])| {
            known == key && !harmless.contains(&&*value.to_lowercase())
        };
        if UNSUPPORTED_SETTINGS.iter().any(changes_reading)
            || (kind == FileKind::Json && key.starts_with("mapping."))
        {
            return Err(Error::not_supported(format!(
                "The table's setting {key}={value:?} is not supported"
            )));
        }
    }
    // Delimited text takes a number for the code of a byte.
    let mark = |keys: &[&str], default: u8| {
        let Some((key, text)) = keys.iter().find_map(|key| settings.get_key_value(*key)) else {
            return Ok(default);
        };
        match (text.parse::<i8>(), text.as_bytes()) {
            (Ok(code), _) if kind == FileKind::Text => Ok(code as u8),
            (_, []) => Ok(default),
            (_, [first, ..]) if first.is_ascii() => Ok(*first),
            _ => Err(Error::not_supported(format!(
                "The table's setting {key}={text:?} is not supported, since it is not ASCII"
            ))),
        }
    };
    Ok(Some(match kind {
        FileKind::Text => {
            let named = [
                mark(&["field.delim", "serialization.format"], 1)?,
                // Hive 2 misspells it.
                mark(&["collection.delim", "colelction.delim"], 2)?,
                mark(&["mapkey.delim"], 3)?,
            ];
            LineSyntax::Delimited {
                separators: [&named[..], &DEEPER_SEPARATORS].concat(),
                escape: settings
                    .contains_key("escape.delim")
                    .then(|| mark(&["escape.delim"], b'\\'))
                    .transpose()?,
                null: settings
                    .get("serialization.null.format")
                    .map_or("\\N", String::as_str)
                    .to_owned(),
                last_takes_rest: settings
                    .get("serialization.last.column.takes.rest")
                    .is_some_and(|it| it.eq_ignore_ascii_case("true")),
            }
        }
        FileKind::Csv => LineSyntax::Csv {
            separator: mark(&["separatorChar"], b',')?,
            quote: mark(&["quoteChar"], b'"')?,
            // Hive takes its own default, the double quote, to mean a backslash.
            escape: Some(mark(&["escapeChar"], b'"')?)
                .filter(|it| *it != b'"')
                .unwrap_or(b'\\'),
        },
        _ => LineSyntax::Json,
    }))
}

fn line_count(settings: &Parameters, key: &str) -> Result<u64> {
    let count = settings
        .get(key)
        .map_or(Ok(0), |text| text.trim().parse::<u16>());
    count.map(u64::from).map_err(|_| {
        Error::new(
            ErrorCode::HiveInvalidMetadata,
            format!("The table's {key} is not a number from 0 to 65535"),
        )
    })
}
