//! The table properties `partitioning` and `sorted_by`, as Trino spells them.

use iceberg::spec::{
    FormatVersion, NullOrder, PartitionField, Schema, SortDirection, SortField, SortOrder,
    Transform, UnboundPartitionField, UnboundPartitionSpec,
};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result};

use crate::metadata::Metadata;
use crate::types::path_to;

const FIRST_FIELD_ID: i32 = 1000;

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidTableProperty, message)
}

/// A name, quoted or not, and the text that follows it.
fn leading_name(text: &str) -> Option<(String, &str)> {
    let text = text.trim_start();
    let Some(quoted) = text.strip_prefix('"') else {
        let end = text
            .find(|it: char| !it.is_alphanumeric() && !"_.".contains(it))
            .unwrap_or(text.len());
        return (end > 0).then(|| (text[..end].to_owned(), text[end..].trim()));
    };
    let end = quoted.replace("\"\"", "__").find('"')?;
    Some((
        quoted[..end].replace("\"\"", "\""),
        quoted[end + 1..].trim(),
    ))
}

fn quoted(name: &str) -> String {
    let name = name.to_lowercase();
    match leading_name(&name) {
        Some((plain, "")) if plain == name => name,
        _ => format!("\"{}\"", name.replace('"', "\"\"")),
    }
}

fn source(schema: &Schema, name: &str) -> Result<i32> {
    let field = schema.field_by_name_case_insensitive(name).filter(|it| {
        it.field_type.is_primitive() && path_to(schema.as_struct().fields(), it.id).is_some()
    });
    field.map(|it| it.id).ok_or_else(|| {
        invalid(format!(
            "Cannot partition or sort by '{name}': it is no column, or not of a primitive type"
        ))
    })
}

fn parse_field(text: &str) -> Option<(String, Transform)> {
    let (function, rest) = leading_name(text)?;
    if rest.is_empty() {
        return Some((function, Transform::Identity));
    }
    let (column, rest) = leading_name(rest.strip_prefix('(')?.strip_suffix(')')?)?;
    let number = || {
        u32::try_from(rest.strip_prefix(',')?.trim().parse::<i32>().ok()?)
            .ok()
            .filter(|it| *it > 0)
    };
    let transform = match (function.to_lowercase().as_str(), rest) {
        ("year", "") => Transform::Year,
        ("month", "") => Transform::Month,
        ("day", "") => Transform::Day,
        ("hour", "") => Transform::Hour,
        ("void", "") => Transform::Void,
        ("bucket", _) => Transform::Bucket(number()?),
        ("truncate", _) => Transform::Truncate(number()?),
        _ => return None,
    };
    Some((column, transform))
}

/// For a new table, or else as the next spec of `table`, whose fields keep their ids and names.
pub fn parse_spec(
    texts: &[String],
    schema: &Schema,
    table: Option<&Metadata>,
) -> Result<UnboundPartitionSpec> {
    // Format 1 has its fields by position, so one that is dropped leaves a void.
    let by_position = table
        .filter(|it| it.format_version() == FormatVersion::V1)
        .map(|it| it.default_partition_spec().fields());
    let all_earlier: Vec<_> = table
        .iter()
        .flat_map(|it| it.partition_specs_iter())
        .flat_map(|it| it.fields())
        .collect();
    let earlier = by_position.map_or_else(|| all_earlier.clone(), Vec::from_iter);
    let (mut fields, mut last_id) = (
        Vec::new(),
        table
            .map_or(0, |it| it.last_partition_id())
            .max(FIRST_FIELD_ID - 1),
    );
    for text in texts {
        let (column, transform) = parse_field(text)
            .ok_or_else(|| invalid(format!("Invalid partition field declaration: {text}")))?;
        let source_id = source(schema, &column)?;
        if let Some(same) = earlier
            .iter()
            .find(|it| (it.source_id, it.transform) == (source_id, transform))
        {
            fields.push(PartitionField::clone(same));
            continue;
        }
        last_id += 1;
        let mut name = format!(
            "{}{}",
            schema.name_by_field_id(source_id).unwrap_or(&column),
            suffix(transform)
        );
        if transform != Transform::Identity && all_earlier.iter().any(|it| it.name == name) {
            name = format!("{name}_{last_id}");
        }
        fields.push(PartitionField {
            source_id,
            field_id: last_id,
            name,
            transform,
        });
    }
    if let Some(old) = by_position {
        let dropped: Vec<_> = old.iter().filter(|it| !fields.contains(it)).collect();
        let void = |it: &PartitionField| match it.transform {
            Transform::Void => it.clone(),
            _ => PartitionField {
                transform: Transform::Void,
                name: format!("{}_{}", it.name, it.field_id),
                ..it.clone()
            },
        };
        fields.extend(dropped.into_iter().map(void));
        fields.sort_by_key(|it| it.field_id);
    }
    let fields = fields.into_iter().map(UnboundPartitionField::from);
    let spec = UnboundPartitionSpec::builder()
        .add_partition_fields(fields)
        .map(|it| it.build());
    let bound = spec
        .and_then(|it| it.bind(schema.clone()))
        .map_err(|error| {
            invalid(format!(
                "Unable to parse partitioning value: {}",
                error.message()
            ))
        })?;
    Ok(bound.into_unbound())
}

fn suffix(transform: Transform) -> String {
    match transform {
        Transform::Identity => String::new(),
        Transform::Bucket(_) => "_bucket".to_owned(),
        Transform::Truncate(_) => "_trunc".to_owned(),
        Transform::Void => "_null".to_owned(),
        period => format!("_{period}"),
    }
}

fn spell_term(schema: &Schema, source: i32, transform: Transform) -> String {
    let column = quoted(schema.name_by_field_id(source).unwrap_or_default());
    match transform {
        Transform::Identity => column,
        Transform::Bucket(count) => format!("bucket({column}, {count})"),
        Transform::Truncate(width) => format!("truncate({column}, {width})"),
        other => format!("{other}({column})"),
    }
}

pub fn spell_spec(fields: &[PartitionField], schema: &Schema) -> Vec<String> {
    let live = fields.iter().filter(|it| it.transform != Transform::Void);
    live.map(|it| spell_term(schema, it.source_id, it.transform))
        .collect()
}

pub fn parse_order(texts: &[String], schema: &Schema) -> Result<SortOrder> {
    let field = |text: &String| {
        let unreadable = || invalid(format!("Unable to parse sort field: [{text}]"));
        let (column, rest) = leading_name(text).ok_or_else(unreadable)?;
        let words = rest.split_whitespace().join(" ").to_uppercase();
        let (direction, null_order) = match words.as_str() {
            "" | "ASC" | "NULLS FIRST" | "ASC NULLS FIRST" => {
                (SortDirection::Ascending, NullOrder::First)
            }
            "NULLS LAST" | "ASC NULLS LAST" => (SortDirection::Ascending, NullOrder::Last),
            "DESC" | "DESC NULLS LAST" => (SortDirection::Descending, NullOrder::Last),
            "DESC NULLS FIRST" => (SortDirection::Descending, NullOrder::First),
            _ => return Err(unreadable()),
        };
        Ok(SortField {
            source_id: source(schema, &column)?,
            transform: Transform::Identity,
            direction,
            null_order,
        })
    };
    Ok(SortOrder {
        order_id: i64::from(!texts.is_empty()),
        fields: texts.iter().map(field).collect::<Result<_>>()?,
    })
}

pub fn spell_order(order: &SortOrder, schema: &Schema) -> Vec<String> {
    let spell = |field: &SortField| {
        let direction = if field.direction == SortDirection::Ascending {
            "ASC"
        } else {
            "DESC"
        };
        let nulls = if field.null_order == NullOrder::First {
            "FIRST"
        } else {
            "LAST"
        };
        format!(
            "{} {direction} NULLS {nulls}",
            spell_term(schema, field.source_id, field.transform)
        )
    };
    order.fields.iter().map(spell).collect()
}
