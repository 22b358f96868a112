//! Iceberg's types as SQL's, and as they are stored in files.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field};
use datafusion::parquet::arrow::PARQUET_FIELD_ID_META_KEY;
use iceberg::spec::{
    ListType, MapType, MappedField, NestedField, NestedFieldRef, PrimitiveType, StructType, Type,
};
use tributary_lake::FieldId;
use tributary_spi::{Column, Error, Result, RowField, SqlType, Zone};

const DIGITS: u8 = 6;
const UUID_BYTES: i32 = 16;

pub fn column(field: &NestedField) -> Result<Column> {
    Ok(Column {
        nullable: !field.required,
        comment: field.doc.clone(),
        ..Column::new(field.name.to_lowercase(), sql_type(field)?)
    })
}

pub fn sql_type(field: &NestedField) -> Result<SqlType> {
    let unsupported = |what: &dyn std::fmt::Display| {
        Error::not_supported(format!(
            "Iceberg field '{}' has {what}, which is not supported",
            field.name
        ))
    };
    if field.initial_default.is_some() {
        return Err(unsupported(&"a default value"));
    }
    let part = |field: &NestedFieldRef| sql_type(field).map(Box::new);
    let row_field = |field: &NestedFieldRef| {
        Ok(RowField {
            name: Some(field.name.clone()),
            ty: sql_type(field)?,
        })
    };
    Ok(match &*field.field_type {
        Type::Struct(row) => {
            SqlType::Row(row.fields().iter().map(row_field).collect::<Result<_>>()?)
        }
        Type::List(list) => SqlType::Array(part(&list.element_field)?),
        Type::Map(map) => SqlType::Map(part(&map.key_field)?, part(&map.value_field)?),
        other => (other.as_primitive_type().and_then(primitive))
            .ok_or_else(|| unsupported(&format_args!("the type {other}")))?,
    })
}

pub fn primitive(ty: &PrimitiveType) -> Option<SqlType> {
    Some(match ty {
        PrimitiveType::Boolean => SqlType::Boolean,
        PrimitiveType::Int => SqlType::Integer,
        PrimitiveType::Long => SqlType::Bigint,
        PrimitiveType::Float => SqlType::Real,
        PrimitiveType::Double => SqlType::Double,
        PrimitiveType::Decimal {
            precision: precision @ 1..=38,
            scale,
        } if scale <= precision => SqlType::decimal(*precision as u8, *scale as u8),
        PrimitiveType::Date => SqlType::Date,
        PrimitiveType::Time => SqlType::Time(DIGITS),
        PrimitiveType::Timestamp => SqlType::Timestamp(DIGITS),
        PrimitiveType::Timestamptz => SqlType::TimestampWithZone(DIGITS, Zone::UTC),
        PrimitiveType::String => SqlType::VARCHAR,
        PrimitiveType::Uuid => SqlType::Uuid,
        PrimitiveType::Fixed(_) | PrimitiveType::Binary => SqlType::Varbinary,
        _ => return None,
    })
}

/// The nearest type that Iceberg has, where one holds every value.
pub fn stored_type(ty: &SqlType) -> SqlType {
    ty.with_leaves(&|leaf| match leaf {
        SqlType::Tinyint | SqlType::Smallint => SqlType::Integer,
        SqlType::Varchar(_) | SqlType::Char(_) => SqlType::VARCHAR,
        SqlType::Time(_) => SqlType::Time(DIGITS),
        SqlType::Timestamp(_) => SqlType::Timestamp(DIGITS),
        SqlType::TimestampWithZone(..) => SqlType::TimestampWithZone(DIGITS, Zone::UTC),
        other => other.clone(),
    })
}

/// It and its parts take the ids after `last_id`.
pub fn new_column(column: &Column, last_id: &mut i32) -> Result<NestedFieldRef> {
    let field = new_field(&column.name, &stored_type(&column.ty), last_id)?;
    Ok(Arc::new(NestedField {
        required: !column.nullable,
        doc: column.comment.clone(),
        ..field
    }))
}

fn new_field(name: &str, ty: &SqlType, last_id: &mut i32) -> Result<NestedField> {
    *last_id += 1;
    let id = *last_id;
    let mut part = |name: &str, ty: &SqlType| new_field(name, ty, last_id);
    let ty = match ty {
        SqlType::Array(element) => Type::List(ListType::new(part("element", element)?.into())),
        SqlType::Map(key, value) => {
            let key = NestedField {
                required: true,
                ..part("key", key)?
            };
            Type::Map(MapType::new(key.into(), part("value", value)?.into()))
        }
        SqlType::Row(fields) => {
            let fields = fields
                .iter()
                .map(|field| Ok(part(name_of(field)?, &field.ty)?.into()));
            Type::Struct(StructType::new(fields.collect::<Result<_>>()?))
        }
        other => Type::Primitive(new_primitive(other)?),
    };
    Ok(NestedField::optional(id, name, ty))
}

fn name_of(field: &RowField) -> Result<&str> {
    field
        .name
        .as_deref()
        .ok_or_else(|| Error::not_supported("Row type field does not have a name"))
}

fn new_primitive(ty: &SqlType) -> Result<PrimitiveType> {
    Ok(match ty {
        SqlType::Boolean => PrimitiveType::Boolean,
        SqlType::Integer => PrimitiveType::Int,
        SqlType::Bigint => PrimitiveType::Long,
        SqlType::Real => PrimitiveType::Float,
        SqlType::Double => PrimitiveType::Double,
        SqlType::Decimal { precision, scale } => PrimitiveType::Decimal {
            precision: (*precision).into(),
            scale: (*scale).into(),
        },
        SqlType::Date => PrimitiveType::Date,
        SqlType::Time(_) => PrimitiveType::Time,
        SqlType::Timestamp(_) => PrimitiveType::Timestamp,
        SqlType::TimestampWithZone(..) => PrimitiveType::Timestamptz,
        SqlType::Varchar(_) => PrimitiveType::String,
        SqlType::Uuid => PrimitiveType::Uuid,
        SqlType::Varbinary => PrimitiveType::Binary,
        other => {
            return Err(Error::not_supported(format!(
                "Type not supported for Iceberg: {other}"
            )));
        }
    })
}

/// The field with a type that its stored values can be read as. A row keeps the fields whose names stay.
pub fn retyped(field: &NestedField, wanted: &SqlType, last_id: &mut i32) -> Result<NestedFieldRef> {
    let current = sql_type(field)?;
    let ty = match (&*field.field_type, &current, wanted) {
        _ if current == *wanted => Type::clone(&field.field_type),
        (Type::List(list), _, SqlType::Array(element)) => Type::List(ListType::new(retyped(
            &list.element_field,
            element,
            last_id,
        )?)),
        (Type::Map(map), SqlType::Map(key, _), SqlType::Map(same, value)) if key == same => {
            Type::Map(MapType::new(
                Arc::clone(&map.key_field),
                retyped(&map.value_field, value, last_id)?,
            ))
        }
        (Type::Struct(row), _, SqlType::Row(fields)) => {
            let fields = fields.iter().map(|wanted| {
                let name = name_of(wanted)?;
                match row
                    .fields()
                    .iter()
                    .find(|it| it.name.to_lowercase() == name.to_lowercase())
                {
                    Some(kept) => retyped(kept, &wanted.ty, last_id),
                    None => Ok(new_field(name, &wanted.ty, last_id)?.into()),
                }
            });
            Type::Struct(StructType::new(fields.collect::<Result<_>>()?))
        }
        _ if widens(&current, wanted) => Type::Primitive(new_primitive(wanted)?),
        _ => {
            return Err(Error::not_supported(format!(
                "Cannot change the type of '{}' from {current} to {wanted}",
                field.name
            )));
        }
    };
    Ok(Arc::new(NestedField {
        field_type: Box::new(ty),
        ..field.clone()
    }))
}

fn widens(from: &SqlType, to: &SqlType) -> bool {
    match (from, to) {
        (
            SqlType::Decimal { precision, scale },
            SqlType::Decimal {
                precision: more,
                scale: same,
            },
        ) => more >= precision && same == scale,
        pair => matches!(
            pair,
            (SqlType::Integer, SqlType::Bigint) | (SqlType::Real, SqlType::Double)
        ),
    }
}

fn parts(field: &NestedField) -> Vec<&NestedFieldRef> {
    match &*field.field_type {
        Type::Struct(row) => row.fields().iter().collect(),
        Type::List(list) => vec![&list.element_field],
        Type::Map(map) => vec![&map.key_field, &map.value_field],
        _ => Vec::new(),
    }
}

/// How the field is found in files. `mapped` are the names of it and its siblings in those without ids.
pub fn field_id(field: &NestedField, mapped: &[Arc<MappedField>]) -> FieldId {
    let mapped = mapped.iter().find(|it| it.field_id() == Some(field.id));
    let children = parts(field).into_iter();
    FieldId {
        id: field.id,
        names: mapped.map(|it| it.names().to_vec()).unwrap_or_default(),
        children: children
            .map(|part| field_id(part, mapped.map_or(&[], |it| it.fields())))
            .collect(),
    }
}

pub fn stored_field(field: &NestedField) -> Result<Field> {
    let parts = parts(field).into_iter().map(|part| stored_field(part));
    let mut parts = parts.collect::<Result<Vec<_>>>()?;
    let layout = match &*field.field_type {
        Type::Struct(_) => DataType::Struct(parts.into()),
        Type::List(_) => DataType::List(Arc::new(parts.swap_remove(0))),
        Type::Map(_) => DataType::Map(
            Arc::new(Field::new_struct("key_value", parts, false)),
            false,
        ),
        Type::Primitive(PrimitiveType::Uuid) => DataType::FixedSizeBinary(UUID_BYTES),
        Type::Primitive(PrimitiveType::Fixed(size)) => {
            DataType::FixedSizeBinary(i32::try_from(*size).map_err(crate::invalid_metadata)?)
        }
        _ => sql_type(field)?.arrow_type(),
    };
    let id = HashMap::from([(PARQUET_FIELD_ID_META_KEY.to_owned(), field.id.to_string())]);
    Ok(Field::new(&field.name, layout, !field.required).with_metadata(id))
}

/// As a Hive Metastore lists it for people to see.
pub fn hive_name(field: &NestedField) -> String {
    let parts = parts(field)
        .into_iter()
        .map(|part| match field.field_type.is_struct() {
            true => format!("{}:{}", part.name, hive_name(part)),
            false => hive_name(part),
        });
    let parts = parts.collect::<Vec<_>>().join(",");
    match (&*field.field_type, sql_type(field)) {
        (Type::Struct(_), _) => format!("struct<{parts}>"),
        (Type::List(_), _) => format!("array<{parts}>"),
        (Type::Map(_), _) => format!("map<{parts}>"),
        (_, Ok(SqlType::Integer)) => "int".to_owned(),
        (_, Ok(SqlType::Real)) => "float".to_owned(),
        (_, Ok(SqlType::Varbinary)) => "binary".to_owned(),
        (_, Ok(SqlType::Timestamp(_) | SqlType::TimestampWithZone(..))) => "timestamp".to_owned(),
        (_, Ok(SqlType::Varchar(_) | SqlType::Uuid | SqlType::Time(_)) | Err(_)) => {
            "string".to_owned()
        }
        (_, Ok(same)) => same.to_string(),
    }
}

/// The positions of the fields on the way down to one, through rows alone.
pub fn path_to(fields: &[NestedFieldRef], id: i32) -> Option<Vec<usize>> {
    fields
        .iter()
        .enumerate()
        .find_map(|(position, field)| match &*field.field_type {
            _ if field.id == id => Some(vec![position]),
            Type::Struct(row) => Some([vec![position], path_to(row.fields(), id)?].concat()),
            _ => None,
        })
}
