//! From the text of values to their types.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BinaryArray, BinaryViewArray, BooleanArray, StringViewArray};
use arrow::compute::cast;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bigdecimal::BigDecimal;
use datafusion::scalar::ScalarValue;
use tributary_spi::{SqlType, Value};

use crate::coerce::coerce;
use crate::text::{NOT_UTF8, shown};

const MAX_DIGITS: usize = 400;

/// With `lenient`, what is not of the type is NULL. The error says what was wrong.
pub fn typed(texts: &BinaryViewArray, ty: &SqlType, lenient: bool) -> Result<ArrayRef, String> {
    if *ty == SqlType::Varbinary {
        let decoded = |text: &[u8]| STANDARD.decode(text).unwrap_or_else(|_| text.to_vec());
        return Ok(Arc::new(BinaryArray::from_iter(
            texts.iter().map(|text| text.map(decoded)),
        )));
    }
    let texts = match texts.clone().to_string_view() {
        Ok(texts) => texts,
        Err(_) if lenient => texts
            .iter()
            .map(|text| text.map(String::from_utf8_lossy))
            .collect(),
        Err(_) => return Err(NOT_UTF8.to_owned()),
    };
    let failed = |error| format!("{error}");
    if ty.is_text() {
        return coerce(&(Arc::new(texts) as _), ty).map_err(failed);
    }
    let is_value = |text: &&str| !text.is_empty() && !text.eq_ignore_ascii_case("null");
    let texts: StringViewArray = texts
        .iter()
        .map(|text| text.map(str::trim).filter(is_value))
        .collect();
    let parsed = match ty {
        SqlType::Boolean => {
            let flags = texts
                .iter()
                .map(|text| text?.to_ascii_lowercase().parse::<bool>().ok());
            Arc::new(BooleanArray::from_iter(flags))
        }
        SqlType::Decimal { .. } if texts.iter().flatten().any(|it| it.contains(['e', 'E'])) => {
            let plain =
                StringViewArray::from_iter(texts.iter().map(|text| without_exponent(text?)));
            cast(&plain, &ty.arrow_type()).map_err(failed)?
        }
        _ => cast(&texts, &ty.arrow_type()).map_err(failed)?,
    };
    if !lenient && parsed.null_count() > texts.null_count() {
        let row = (0..texts.len()).find(|row| parsed.is_null(*row) && texts.is_valid(*row));
        return Err(format!(
            "'{}' is no {ty}",
            shown(row.map_or("", |row| texts.value(row)))
        ));
    }
    coerce(&parsed, ty).map_err(failed)
}

/// Arrow's cast takes no exponent.
fn without_exponent(text: &str) -> Option<String> {
    let number = (text.len() <= MAX_DIGITS).then(|| text.parse::<BigDecimal>().ok())??;
    (number.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64)
        .then(|| number.to_plain_string())
}

/// The text of a partition's value, as one of a file's constants. `None` if it is not of the type.
pub fn parse_value(text: &str, ty: &SqlType) -> Option<Value> {
    let array = typed(&BinaryViewArray::from_iter_values([text]), ty, false).ok()?;
    match ScalarValue::try_from_array(&array, 0).ok()? {
        number if ty.is_float() => (!number.is_null()).then(|| Value::Text(number.to_string())),
        other => Value::from_scalar(&other),
    }
}
