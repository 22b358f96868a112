//! Trino's SQL types and their Arrow layout.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, IntervalUnit, TimeUnit};
use serde::{Deserialize, Serialize};

use crate::{Error, Result, Session, Zone};

const FIELD_METADATA_KEY: &str = "tributary.type";

/// A type as Trino 434 knows it. Each has one Arrow layout, [`SqlType::arrow_type`], and every
/// array that a connector returns or an expression yields has exactly that layout.
#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum SqlType {
    /// The type of a bare `NULL`.
    Unknown,
    Boolean,
    Tinyint,
    Smallint,
    Integer,
    Bigint,
    Real,
    Double,
    Decimal {
        precision: u8,
        scale: u8,
    },
    /// The greatest length in code points; `None` is unbounded.
    Varchar(Option<u32>),
    /// Held without its trailing spaces, and padded on the way out.
    Char(u32),
    Varbinary,
    /// Held as its text.
    Json,
    /// Held as its lower-case text with hyphens.
    Uuid,
    Date,
    /// Held in microseconds, as are timestamps; the number is the count of fraction digits.
    Time(u8),
    Timestamp(u8),
    /// An instant, held in UTC and shown in the zone.
    TimestampWithZone(u8, Zone),
    /// Held as the time of day in UTC. The zone is never a region.
    TimeWithZone(u8, Zone),
    IntervalYearToMonth,
    /// Held in milliseconds.
    IntervalDayToSecond,
    /// A sketch of distinct values.
    HyperLogLog,
    Array(Box<SqlType>),
    Map(Box<SqlType>, Box<SqlType>),
    Row(Vec<RowField>),
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct RowField {
    pub name: Option<String>,
    pub ty: SqlType,
}

impl SqlType {
    pub const VARCHAR: Self = Self::Varchar(None);
    pub const MAX_DECIMAL_PRECISION: u8 = 38;
    pub const MAX_TIME_PRECISION: u8 = 6;

    pub const fn decimal(precision: u8, scale: u8) -> Self {
        Self::Decimal { precision, scale }
    }

    pub fn is_integer(&self) -> bool {
        matches!(
            self,
            Self::Tinyint | Self::Smallint | Self::Integer | Self::Bigint
        )
    }

    /// How many an integer or a decimal has, before and after the point.
    pub fn digits(&self) -> Option<(u8, u8)> {
        Some(match self {
            Self::Tinyint => (3, 0),
            Self::Smallint => (5, 0),
            Self::Integer => (10, 0),
            Self::Bigint => (19, 0),
            Self::Decimal { precision, scale } => (precision.checked_sub(*scale)?, *scale),
            _ => return None,
        })
    }

    pub fn is_float(&self) -> bool {
        matches!(self, Self::Real | Self::Double)
    }

    pub fn is_text(&self) -> bool {
        matches!(self, Self::Varchar(_) | Self::Char(_))
    }

    pub fn is_nested(&self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(..) | Self::Row(_))
    }

    pub fn zone(&self) -> Option<Zone> {
        match self {
            Self::TimestampWithZone(_, zone) | Self::TimeWithZone(_, zone) => Some(*zone),
            _ => None,
        }
    }

    /// This type with other zones, at any depth. `choose` is given each zoned type in it, and what
    /// stands in the same place of `other`: or around that place, if the shapes differ.
    pub fn with_zones(&self, other: &Self, choose: &dyn Fn(&Self, &Self) -> Zone) -> Self {
        let inner = |ty: &Self, other: &Self| Box::new(ty.with_zones(other, choose));
        match (self, other) {
            (Self::TimestampWithZone(digits, _), _) => {
                Self::TimestampWithZone(*digits, choose(self, other))
            }
            (Self::TimeWithZone(digits, _), _) => Self::TimeWithZone(*digits, choose(self, other)),
            (Self::Array(element), Self::Array(other)) => Self::Array(inner(element, other)),
            (Self::Array(element), _) => Self::Array(inner(element, other)),
            (Self::Map(key, value), Self::Map(other_key, other)) => {
                Self::Map(inner(key, other_key), inner(value, other))
            }
            (Self::Map(key, value), _) => Self::Map(inner(key, other), inner(value, other)),
            (Self::Row(fields), _) => {
                let field = |(index, field): (usize, &RowField)| {
                    let other = match other {
                        Self::Row(others) => others.get(index).map_or(other, |field| &field.ty),
                        _ => other,
                    };
                    RowField {
                        name: field.name.clone(),
                        ty: field.ty.with_zones(other, choose),
                    }
                };
                Self::Row(fields.iter().enumerate().map(field).collect())
            }
            _ => self.clone(),
        }
    }

    /// This type with another in place of each that is no array, map or row, at any depth.
    pub fn with_leaves(&self, replace: &dyn Fn(&Self) -> Self) -> Self {
        let inner = |ty: &Self| Box::new(ty.with_leaves(replace));
        match self {
            Self::Array(element) => Self::Array(inner(element)),
            Self::Map(key, value) => Self::Map(inner(key), inner(value)),
            Self::Row(fields) => {
                let field = |field: &RowField| RowField {
                    name: field.name.clone(),
                    ty: field.ty.with_leaves(replace),
                };
                Self::Row(fields.iter().map(field).collect())
            }
            leaf => replace(leaf),
        }
    }

    /// This type as it is declared: with no zone at any depth.
    pub fn without_zones(&self) -> Self {
        self.with_zones(self, &|_, _| Zone::UNSET)
    }

    /// The type of a column that also holds values of `other`, which differs only in its zones.
    pub fn merge_zones(&self, other: &Self) -> Self {
        let zone = |ty: &Self| ty.zone().unwrap_or(Zone::UNSET);
        self.with_zones(other, &|own, other| zone(own).merge(zone(other)))
    }

    /// This type with the session's zone wherever [`Zone::SESSION`] stood for it.
    pub fn settle_zones(&self, session: &Session) -> Self {
        self.with_zones(self, &|ty, _| {
            let session_zone = Zone::of_session(session).unwrap_or(Zone::MIXED);
            match ty {
                Self::TimeWithZone(_, zone) => {
                    zone.settle(session_zone.fixed_at(session.start_time))
                }
                _ => ty.zone().unwrap_or(Zone::UNSET).settle(session_zone),
            }
        })
    }

    pub fn arrow_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Null,
            Self::Boolean => DataType::Boolean,
            Self::Tinyint => DataType::Int8,
            Self::Smallint => DataType::Int16,
            Self::Integer => DataType::Int32,
            Self::Bigint => DataType::Int64,
            Self::Real => DataType::Float32,
            Self::Double => DataType::Float64,
            Self::Decimal { precision, scale } => DataType::Decimal128(*precision, *scale as i8),
            Self::Varchar(_) | Self::Char(_) | Self::Json | Self::Uuid => DataType::Utf8View,
            Self::Varbinary | Self::HyperLogLog => DataType::Binary,
            Self::Date => DataType::Date32,
            Self::Time(_) | Self::TimeWithZone(..) => DataType::Time64(TimeUnit::Microsecond),
            Self::Timestamp(_) => DataType::Timestamp(TimeUnit::Microsecond, None),
            Self::TimestampWithZone(..) => {
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
            }
            Self::IntervalYearToMonth => DataType::Interval(IntervalUnit::YearMonth),
            Self::IntervalDayToSecond => DataType::Duration(TimeUnit::Millisecond),
            Self::Array(element) => DataType::new_list(element.arrow_type(), true),
            Self::Map(key, value) => {
                let entry = Fields::from(vec![
                    Field::new("key", key.arrow_type(), false),
                    Field::new("value", value.arrow_type(), true),
                ]);
                DataType::Map(
                    Arc::new(Field::new("entries", DataType::Struct(entry), false)),
                    false,
                )
            }
            Self::Row(fields) => DataType::Struct(
                fields
                    .iter()
                    .enumerate()
                    .map(|(index, field)| {
                        let name = field.name.clone().unwrap_or_else(|| format!("c{index}"));
                        Field::new(name, field.ty.arrow_type(), true)
                    })
                    .collect(),
            ),
        }
    }

    /// A nullable field that remembers what Arrow forgets: lengths, precisions, `json` and `uuid`.
    pub fn field(&self, name: impl Into<String>) -> Field {
        let field = Field::new(name, self.arrow_type(), true);
        match serde_json::to_string(self) {
            Ok(json) => field.with_metadata(HashMap::from([(FIELD_METADATA_KEY.to_owned(), json)])),
            Err(_) => field,
        }
    }

    /// The type that [`SqlType::field`] recorded, or else the one that fits the Arrow type.
    pub fn of_field(field: &Field) -> Result<Self> {
        match field.metadata().get(FIELD_METADATA_KEY) {
            Some(json) => serde_json::from_str(json).map_err(Error::internal),
            None => Self::from_arrow(field.data_type()),
        }
    }

    /// The narrowest type that holds every value of an Arrow type, to the microsecond.
    pub fn from_arrow(data_type: &DataType) -> Result<Self> {
        let digits = |unit: &TimeUnit| match unit {
            TimeUnit::Second => 0,
            TimeUnit::Millisecond => 3,
            TimeUnit::Microsecond | TimeUnit::Nanosecond => Self::MAX_TIME_PRECISION,
        };
        Ok(match data_type {
            DataType::Null => Self::Unknown,
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::Tinyint,
            DataType::Int16 | DataType::UInt8 => Self::Smallint,
            DataType::Int32 | DataType::UInt16 => Self::Integer,
            DataType::Int64 | DataType::UInt32 => Self::Bigint,
            DataType::UInt64 => Self::decimal(20, 0),
            DataType::Float16 | DataType::Float32 => Self::Real,
            DataType::Float64 => Self::Double,
            DataType::Decimal32(precision, scale)
            | DataType::Decimal64(precision, scale)
            | DataType::Decimal128(precision, scale)
            | DataType::Decimal256(precision, scale)
                if *precision <= Self::MAX_DECIMAL_PRECISION && *scale >= 0 =>
            {
                Self::decimal(*precision, *scale as u8)
            }
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Self::VARCHAR,
            DataType::Binary
            | DataType::LargeBinary
            | DataType::BinaryView
            | DataType::FixedSizeBinary(_) => Self::Varbinary,
            DataType::Date32 | DataType::Date64 => Self::Date,
            DataType::Time32(unit) | DataType::Time64(unit) => Self::Time(digits(unit)),
            DataType::Timestamp(unit, None) => Self::Timestamp(digits(unit)),
            DataType::Timestamp(unit, Some(zone)) => {
                Self::TimestampWithZone(digits(unit), Zone::named(zone).unwrap_or(Zone::MIXED))
            }
            DataType::Interval(IntervalUnit::YearMonth) => Self::IntervalYearToMonth,
            DataType::Duration(TimeUnit::Second | TimeUnit::Millisecond) => {
                Self::IntervalDayToSecond
            }
            DataType::Dictionary(_, values) => Self::from_arrow(values)?,
            DataType::List(element)
            | DataType::LargeList(element)
            | DataType::FixedSizeList(element, _) => {
                Self::Array(Box::new(Self::from_arrow(element.data_type())?))
            }
            DataType::Map(entries, _) => match entries.data_type() {
                DataType::Struct(entry) if entry.len() == 2 => Self::Map(
                    Box::new(Self::from_arrow(entry[0].data_type())?),
                    Box::new(Self::from_arrow(entry[1].data_type())?),
                ),
                other => {
                    return Err(Error::internal(format!(
                        "A map has entries of type {other}"
                    )));
                }
            },
            DataType::Struct(fields) => Self::Row(
                fields
                    .iter()
                    .map(|field| {
                        Ok(RowField {
                            name: Some(field.name().clone()),
                            ty: Self::from_arrow(field.data_type())?,
                        })
                    })
                    .collect::<Result<_>>()?,
            ),
            other => {
                return Err(Error::not_supported(format!(
                    "No SQL type holds Arrow's {other}"
                )));
            }
        })
    }
}

impl fmt::Display for SqlType {
    /// Trino's spelling, as in `DESCRIBE`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unknown => f.write_str("unknown"),
            Self::Boolean => f.write_str("boolean"),
            Self::Tinyint => f.write_str("tinyint"),
            Self::Smallint => f.write_str("smallint"),
            Self::Integer => f.write_str("integer"),
            Self::Bigint => f.write_str("bigint"),
            Self::Real => f.write_str("real"),
            Self::Double => f.write_str("double"),
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Varchar(None) => f.write_str("varchar"),
            Self::Varchar(Some(length)) => write!(f, "varchar({length})"),
            Self::Char(length) => write!(f, "char({length})"),
            Self::Varbinary => f.write_str("varbinary"),
            Self::Json => f.write_str("json"),
            Self::Uuid => f.write_str("uuid"),
            Self::Date => f.write_str("date"),
            Self::Time(digits) => write!(f, "time({digits})"),
            Self::Timestamp(digits) => write!(f, "timestamp({digits})"),
            Self::TimestampWithZone(digits, _) => write!(f, "timestamp({digits}) with time zone"),
            Self::TimeWithZone(digits, _) => write!(f, "time({digits}) with time zone"),
            Self::HyperLogLog => f.write_str("HyperLogLog"),
            Self::IntervalYearToMonth => f.write_str("interval year to month"),
            Self::IntervalDayToSecond => f.write_str("interval day to second"),
            Self::Array(element) => write!(f, "array({element})"),
            Self::Map(key, value) => write!(f, "map({key}, {value})"),
            Self::Row(fields) => {
                f.write_str("row(")?;
                for (index, field) in fields.iter().enumerate() {
                    if index > 0 {
                        f.write_str(", ")?;
                    }
                    if let Some(name) = &field.name {
                        write!(f, "{name} ")?;
                    }
                    write!(f, "{}", field.ty)?;
                }
                f.write_str(")")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_field_remembers_what_arrow_forgets() {
        let nested = SqlType::Array(Box::new(SqlType::Char(3)));
        for ty in [
            SqlType::Varchar(Some(7)),
            SqlType::Timestamp(1),
            SqlType::Json,
            nested,
        ] {
            assert_eq!(SqlType::of_field(&ty.field("c")), Ok(ty));
        }
    }
}
