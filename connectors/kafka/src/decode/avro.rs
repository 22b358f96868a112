//! Records that are an Avro file of one datum, as Trino reads them.

use apache_avro::types::Value;
use apache_avro::{Reader, Schema};
use bigdecimal::BigDecimal;
use bigdecimal::num_bigint::BigInt;
use tributary_spi::SqlType;

use super::times::{Spelling, of_micros};
use super::{Fault, Wanted, scalar};
use crate::cells::Cell;

pub fn decode(
    bytes: &[u8],
    schema: Option<&Schema>,
    fields: &[Wanted],
    cells: &mut Vec<Cell<'_>>,
) -> Result<(), Fault> {
    let malformed = |error| Fault::Malformed(format!("is no Avro file: {error}"));
    let mut reader = Reader::new(bytes).map_err(malformed)?;
    let written = reader.writer_schema().clone();
    let (Some(datum), None) = (reader.next(), reader.next()) else {
        return Err(Fault::Malformed(
            "holds no Avro record, or several".to_owned(),
        ));
    };
    let datum = datum.map_err(malformed)?;
    for field in fields {
        cells.push(find(Typed(&datum, &written), schema, &field.path, field)?);
    }
    Ok(())
}

/// The reader's schema gives a member's former names, and its value where the writer had none. The
/// library's own resolution refuses a decimal that is written in fewer bytes than it could need.
fn find(
    outer: Typed<'_>,
    reader: Option<&Schema>,
    path: &[String],
    field: &Wanted,
) -> Result<Cell<'static>, Fault> {
    let Some((name, rest)) = path.split_first() else {
        return outer
            .cell(&field.ty, &field.spelling)
            .ok_or_else(|| field.fault(format_args!("{:?}", outer.plain().0)));
    };
    let variants = match reader {
        Some(Schema::Union(union)) => union.variants(),
        other => other.map_or(&[][..], std::slice::from_ref),
    };
    let declared = variants.iter().find_map(|it| match it {
        Schema::Record(record) => record.fields.iter().find(|it| it.name == *name),
        _ => None,
    });
    let aliases = declared
        .and_then(|it| it.aliases.as_deref())
        .unwrap_or_default();
    let inner = declared.map(|it| &it.schema);
    if let Some(found) = outer.member(|it| it == name || aliases.iter().any(|alias| alias == it)) {
        return find(found, inner, rest, field);
    }
    match declared
        .filter(|_| matches!(outer.plain().0, Value::Record(_)))
        .and_then(|it| Some((it.default.clone()?, &it.schema)))
    {
        Some((default, schema)) => {
            let value = Value::from(default)
                .resolve(schema)
                .map_err(|error| field.fault(error))?;
            find(Typed(&value, schema), inner, rest, field)
        }
        None => Ok(Cell::Null),
    }
}

/// A value with its schema, which alone has a decimal's scale.
#[derive(Clone, Copy)]
struct Typed<'a>(&'a Value, &'a Schema);

impl Typed<'_> {
    fn plain(self) -> Self {
        match self {
            Self(Value::Union(at, value), Schema::Union(union)) => {
                Self(value, union.variants().get(*at as usize).unwrap_or(self.1))
            }
            Self(Value::Union(_, value), schema) => Self(value, schema),
            other => other,
        }
    }

    fn member(self, is_wanted: impl Fn(&str) -> bool) -> Option<Self> {
        let Self(Value::Record(members), schema) = self.plain() else {
            return None;
        };
        let at = members.iter().position(|(name, _)| is_wanted(name))?;
        Some(Self(
            &members[at].1,
            match schema {
                Schema::Record(record) => &record.fields.get(at)?.schema,
                other => other,
            },
        ))
    }

    fn cell(self, ty: &SqlType, spelling: &Spelling) -> Option<Cell<'static>> {
        let Self(value, schema) = self.plain();
        let inner = match schema {
            Schema::Array(array) => &array.items,
            Schema::Map(map) => &map.types,
            other => other,
        };
        let parsed = |text: String| scalar::parse(text.into(), ty, spelling);
        let time =
            |count: i64, unit: i64| of_micros(count.checked_mul(unit)?, ty).map(Cell::Integer);
        match (value, ty) {
            (Value::Null, _) => Some(Cell::Null),
            (Value::Array(items), SqlType::Array(element)) => items
                .iter()
                .map(|it| Typed(it, inner).cell(element, spelling))
                .collect::<Option<_>>()
                .map(Cell::List),
            (Value::Map(entries), SqlType::Map(_, element)) => {
                let sorted = std::collections::BTreeMap::from_iter(entries);
                let entries = sorted.into_iter().map(|(key, it)| {
                    Some((
                        Cell::Text(key.clone().into()),
                        Typed(it, inner).cell(element, spelling)?,
                    ))
                });
                entries.collect::<Option<_>>().map(Cell::Map)
            }
            (Value::Record(_), SqlType::Row(fields)) => {
                let values = fields.iter().map(|field| {
                    let found = self.member(|name| {
                        field
                            .name
                            .as_ref()
                            .is_some_and(|it| it.eq_ignore_ascii_case(name))
                    });
                    found.map_or(Some(Cell::Null), |it| it.cell(&field.ty, spelling))
                });
                values.collect::<Option<_>>().map(Cell::List)
            }
            (Value::Bytes(bytes) | Value::Fixed(_, bytes), SqlType::Varbinary) => {
                Some(Cell::Bytes(bytes.clone().into()))
            }
            (Value::Float(number), _) if ty.is_float() => Some(Cell::Float((*number).into())),
            (Value::Double(number), _) if ty.is_float() => Some(Cell::Float(*number)),
            (Value::Decimal(digits), _) => {
                let Schema::Decimal(declared) = schema else {
                    return None;
                };
                scalar::decimal(
                    &BigDecimal::new(BigInt::from(digits.clone()), declared.scale as i64),
                    ty,
                )
            }
            (Value::Date(count) | Value::TimeMillis(count), _) if ty.is_integer() => {
                scalar::integer((*count).into(), ty)
            }
            (
                Value::TimeMicros(count)
                | Value::TimestampMillis(count)
                | Value::TimestampMicros(count),
                _,
            ) if ty.is_integer() => scalar::integer(*count, ty),
            (Value::Date(days), _) => time((*days).into(), 86_400_000_000),
            (Value::TimeMillis(count), _) => time((*count).into(), 1000),
            (Value::TimestampMillis(count) | Value::LocalTimestampMillis(count), _) => {
                time(*count, 1000)
            }
            (
                Value::TimeMicros(count)
                | Value::TimestampMicros(count)
                | Value::LocalTimestampMicros(count),
                _,
            ) => time(*count, 1),
            (Value::Boolean(flag), _) => parsed(flag.to_string()),
            (Value::Int(number), _) => parsed(number.to_string()),
            (Value::Long(number), _) => parsed(number.to_string()),
            (Value::String(text) | Value::Enum(_, text), _) => parsed(text.clone()),
            (Value::Uuid(id), _) => parsed(id.to_string()),
            _ => None,
        }
    }
}
