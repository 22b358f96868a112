//! From the bytes of a key or a message to the cells of its fields.

mod avro;
mod json;
mod scalar;
mod times;

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use tributary_spi::{Error, Result, SqlType};

use crate::cells::Cell;
use crate::description::{Field, Part};
use times::Spelling;

/// Of a value, in a message about it.
const CHARACTERS_QUOTED: usize = 60;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Format {
    #[default]
    Raw,
    Json,
    Csv,
    Avro,
}

impl Format {
    pub fn named(name: &str) -> Result<Self> {
        Ok(match name.to_lowercase().as_str() {
            "raw" => Self::Raw,
            "json" => Self::Json,
            "csv" => Self::Csv,
            "avro" => Self::Avro,
            _ => {
                return Err(Error::configuration(format!(
                    "dataFormat cannot be '{name}': it must be json, csv, avro or raw"
                )));
            }
        })
    }
}

/// Each completes "Its message …".
#[derive(Debug)]
pub enum Fault {
    Malformed(String),
    Field(String),
}

pub struct Decoder {
    format: Format,
    schema: Option<apache_avro::Schema>,
    fields: Vec<Wanted>,
}

struct Wanted {
    name: String,
    ty: SqlType,
    /// The names that lead to it in JSON or Avro.
    path: Vec<String>,
    /// Its column in CSV, or its bytes in a raw record.
    start: usize,
    end: Option<usize>,
    spelling: Spelling,
}

impl Wanted {
    fn new(field: &Field, format: Format) -> Result<Self, String> {
        let (ty, mapping) = (
            &field.column.ty,
            field.mapping.as_deref().unwrap_or_default(),
        );
        if !is_supported(ty, format) {
            return Err(format!("cannot be {ty} in this format"));
        }
        let number = |text: &str| {
            text.trim()
                .parse::<usize>()
                .map_err(|_| format!("needs a number as its mapping, not '{mapping}'"))
        };
        let (start, mut end) = match (format, mapping.split_once(':')) {
            (Format::Raw, Some((start, end))) => (number(start)?, Some(number(end)?)),
            (Format::Raw, None) if !mapping.is_empty() => (number(mapping)?, None),
            (Format::Csv, _) => (number(mapping)?, None),
            _ => (0, None),
        };
        if format == Format::Raw && !matches!(ty, SqlType::Varchar(_) | SqlType::Varbinary) {
            let width = match (field.format.as_deref().unwrap_or("byte"), ty.is_float()) {
                ("byte", false) => 1,
                ("short", false) => 2,
                ("int", false) | ("float", true) => 4,
                ("long", false) | ("double", true) => 8,
                (other, _) => return Err(format!("cannot be {ty} with the dataFormat '{other}'")),
            };
            end = Some(start.saturating_add(width));
        }
        Ok(Self {
            name: field.column.name.clone(),
            ty: ty.clone(),
            path: mapping
                .split('/')
                .filter(|it| !it.is_empty())
                .map(str::to_owned)
                .collect(),
            start,
            end,
            spelling: Spelling::new(
                field.format.as_deref().filter(|_| format != Format::Raw),
                field.hint.as_deref(),
            )?,
        })
    }

    fn fault(&self, value: impl std::fmt::Display) -> Fault {
        let value: String = value.to_string().chars().take(CHARACTERS_QUOTED).collect();
        Fault::Field(format!(
            "has {value} for '{}', which is no {}",
            self.name, self.ty
        ))
    }

    fn raw<'a>(&self, bytes: &'a [u8]) -> Result<Cell<'a>, Fault> {
        let own = bytes.get(self.start..self.end.unwrap_or(bytes.len()));
        let own = own.ok_or_else(|| {
            Fault::Field(format!(
                "has {} bytes, too few for '{}'",
                bytes.len(),
                self.name
            ))
        })?;
        let bits = || {
            own.iter().fold(
                -i64::from(own.first().is_some_and(|it| *it > 127)),
                |bits, byte| bits << 8 | i64::from(*byte),
            )
        };
        Ok(match &self.ty {
            SqlType::Varbinary => Cell::Bytes(own.into()),
            SqlType::Varchar(length) => scalar::cut(String::from_utf8_lossy(own), *length),
            SqlType::Boolean => Cell::Boolean(bits() != 0),
            ty if ty.is_float() && own.len() == 4 => {
                Cell::Float(f32::from_bits(bits() as u32).into())
            }
            ty if ty.is_float() => Cell::Float(f64::from_bits(bits() as u64)),
            ty => scalar::integer(bits(), ty).ok_or_else(|| self.fault(bits()))?,
        })
    }
}

fn is_supported(ty: &SqlType, format: Format) -> bool {
    let nests = matches!(format, Format::Json | Format::Avro);
    match ty {
        SqlType::Boolean | SqlType::Varchar(_) => true,
        _ if ty.is_integer() || ty.is_float() => true,
        SqlType::Varbinary => matches!(format, Format::Raw | Format::Avro),
        SqlType::Decimal { .. }
        | SqlType::Date
        | SqlType::Time(_)
        | SqlType::Timestamp(_)
        | SqlType::TimestampWithZone(..) => format != Format::Raw,
        SqlType::Array(element) => nests && is_supported(element, format),
        SqlType::Map(key, value) => {
            nests && **key == SqlType::VARCHAR && is_supported(value, format)
        }
        SqlType::Row(fields) => {
            nests
                && fields
                    .iter()
                    .all(|it| it.name.is_some() && is_supported(&it.ty, format))
        }
        _ => false,
    }
}

impl Decoder {
    /// It gives a cell for each of the `wanted` fields, in that order.
    pub fn new(part: &Part, wanted: &[usize]) -> Result<Self> {
        let field = |field: &Field| {
            Wanted::new(field, part.format).map_err(|problem| {
                Error::configuration(format!("The field '{}' {problem}", field.column.name))
            })
        };
        let schema = part
            .schema
            .as_deref()
            .map(apache_avro::Schema::parse_str)
            .transpose();
        Ok(Self {
            format: part.format,
            schema: schema.map_err(|error| {
                Error::configuration(format!("Its dataSchema cannot be read: {error}"))
            })?,
            fields: wanted
                .iter()
                .filter_map(|it| part.fields.get(*it))
                .map(field)
                .collect::<Result<_>>()?,
        })
    }

    pub fn decode<'a>(&self, bytes: &'a [u8], cells: &mut Vec<Cell<'a>>) -> Result<(), Fault> {
        let text = || {
            let text =
                str::from_utf8(bytes).map_err(|_| Fault::Malformed("is not UTF-8".to_owned()))?;
            Ok(text.trim_start_matches('\u{feff}'))
        };
        match self.format {
            _ if bytes.is_empty() && self.format != Format::Raw => Ok(()),
            Format::Json => json::decode(text()?, &self.fields, cells),
            Format::Csv => self.csv(text()?, cells),
            Format::Avro => avro::decode(bytes, self.schema.as_ref(), &self.fields, cells),
            Format::Raw => self
                .fields
                .iter()
                .try_for_each(|it| it.raw(bytes).map(|cell| cells.push(cell))),
        }
    }

    fn csv<'a>(&self, text: &'a str, cells: &mut Vec<Cell<'a>>) -> Result<(), Fault> {
        let line = text.trim_end_matches(['\r', '\n']);
        // A reader takes longer to set up than a line does to read.
        let values: Vec<Cow<'a, str>> = if line.contains(['"', '\n']) {
            let reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .buffer_capacity(line.len())
                .from_reader(line.as_bytes());
            match Vec::from_iter(reader.into_records().take(2)).as_slice() {
                [Ok(record)] => record.iter().map(|it| it.to_owned().into()).collect(),
                _ => return Err(Fault::Malformed("is not one line of CSV".to_owned())),
            }
        } else {
            line.split(',').map(Cow::Borrowed).collect()
        };
        for field in &self.fields {
            cells.push(match values.get(field.start).filter(|it| !it.is_empty()) {
                Some(value) => scalar::parse(value.clone(), &field.ty, &field.spelling)
                    .ok_or_else(|| field.fault(format_args!("'{value}'")))?,
                None => Cell::Null,
            });
        }
        Ok(())
    }
}
