//! The frames of windows.

use arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::sql::sqlparser::ast;
use tributary_spi::{Error, ErrorCode, Result, SqlType, Zone};

use super::expression::Translator;
use super::{nodes, unsupported};
use crate::semantics::{self, is_number};
use crate::typed::Typed;

pub(super) fn invalid_frame(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidWindowFrame, message)
}

impl Translator<'_, '_, '_> {
    /// May widen the one sort key of a `RANGE` frame to the type of its offsets.
    pub(super) fn frame(
        &mut self,
        frame: Option<&ast::WindowFrame>,
        keys: &mut [Typed],
    ) -> Result<WindowFrame> {
        use ast::WindowFrameBound::{CurrentRow, Following, Preceding};
        let (units, start, end) = match frame {
            Some(ast::WindowFrame {
                units,
                start_bound,
                end_bound,
            }) => (
                WindowFrameUnits::from(*units),
                start_bound,
                end_bound.as_ref().unwrap_or(&CurrentRow),
            ),
            None => (WindowFrameUnits::Range, &Preceding(None), &CurrentRow),
        };
        if matches!(
            (start, end),
            (Following(None), _)
                | (_, Preceding(None))
                | (CurrentRow, Preceding(_))
                | (Following(_), Preceding(_) | CurrentRow)
        ) {
            return Err(invalid_frame(format!(
                "Window frame cannot start at {start} and end at {end}"
            )));
        }
        let mut offset = |bound: &ast::WindowFrameBound| match bound {
            Preceding(Some(offset)) | Following(Some(offset)) => self.count(offset).map(Some),
            _ => Ok(None),
        };
        let offsets = [offset(start)?, offset(end)?];
        let has_offset = offsets.iter().any(Option::is_some);
        if keys.is_empty() && units != WindowFrameUnits::Rows {
            if has_offset {
                let message = format!(
                    "Window frame of type {units} PRECEDING or FOLLOWING requires ORDER BY"
                );
                return Err(Error::new(ErrorCode::MissingOrderBy, message));
            }
            // With no order all rows are peers.
            return Ok(WindowFrame::new(None));
        }
        let [start_offset, end_offset] = match (units, keys) {
            (WindowFrameUnits::Range, [key]) if has_offset => self.range_offsets(key, offsets)?,
            (WindowFrameUnits::Range, _) if has_offset => {
                let message = "Window frame of type RANGE PRECEDING or FOLLOWING requires single sort item in ORDER BY";
                return Err(Error::new(ErrorCode::InvalidOrderBy, message));
            }
            // DataFusion takes RANGE over few types. Without offsets GROUPS is the same.
            (WindowFrameUnits::Range, [key, ..]) if !takes_range(&key.ty) => {
                return Ok(bounds(WindowFrameUnits::Groups, (start, None), (end, None)));
            }
            _ => both(offsets, |offset| self.row_offset(offset))?,
        };
        let is_inverted = match (start, end) {
            (Preceding(Some(_)), Preceding(Some(_))) => start_offset < end_offset,
            (Following(Some(_)), Following(Some(_))) => start_offset > end_offset,
            _ => false,
        };
        if !is_inverted {
            return Ok(bounds(units, (start, start_offset), (end, end_offset)));
        }
        if units == WindowFrameUnits::Range {
            return Err(unsupported("A RANGE frame that ends before it starts"));
        }
        // DataFusion refuses such a frame, but takes an empty one before the first row.
        let far_back =
            WindowFrameBound::Preceding(ScalarValue::UInt64(Some(nodes::MOST_ROWS.unsigned_abs())));
        Ok(WindowFrame::new_bounds(
            WindowFrameUnits::Rows,
            far_back.clone(),
            far_back,
        ))
    }

    fn row_offset(&self, offset: Typed) -> Result<ScalarValue> {
        if !offset.ty.is_integer() && !matches!(offset.ty, SqlType::Decimal { scale: 0, .. }) {
            let message = format!(
                "Window frame offset must be an integer (actual: {})",
                offset.ty
            );
            return Err(Error::new(ErrorCode::TypeMismatch, message));
        }
        let count = constant_offset(semantics::cast(
            offset,
            &SqlType::Bigint,
            false,
            self.session(),
        )?)?;
        Ok(count.cast_to(&arrow::datatypes::DataType::UInt64)?)
    }

    fn range_offsets(
        &self,
        key: &mut Typed,
        offsets: [Option<Typed>; 2],
    ) -> Result<[Option<ScalarValue>; 2]> {
        let session = self.session();
        let key_type = key.ty.clone();
        let mismatch = |offset: &Typed| {
            let message = format!(
                "Window frame RANGE value type ({}) not compatible with sort item type ({key_type})",
                offset.ty
            );
            Error::new(ErrorCode::TypeMismatch, message)
        };
        if is_number(&key_type) {
            // Sums of the key and an offset must not overflow a narrow type.
            let mut ty = if key_type.is_integer() {
                SqlType::Bigint
            } else {
                key_type.clone()
            };
            for offset in offsets.iter().flatten() {
                ty = semantics::common_type(&ty, &offset.ty).ok_or_else(|| mismatch(offset))?;
            }
            *key = semantics::coerce(key.clone(), &ty, session)?;
            return both(offsets, |offset| {
                constant_offset(semantics::coerce(offset, &ty, session)?)
            });
        }
        both(offsets, |offset| {
            const MILLIS_PER_DAY: i64 = 86_400_000;
            let error = mismatch(&offset);
            let is_date = key_type == SqlType::Date;
            if matches!(
                key_type,
                SqlType::Time(_)
                    | SqlType::TimeWithZone(..)
                    | SqlType::IntervalDayToSecond
                    | SqlType::IntervalYearToMonth
            ) {
                return Err(unsupported(format!("A RANGE offset over {key_type}")));
            }
            if !is_date
                && !matches!(
                    key_type,
                    SqlType::Timestamp(_) | SqlType::TimestampWithZone(..)
                )
            {
                return Err(error);
            }
            let interval = match constant_offset(offset)? {
                ScalarValue::IntervalYearMonth(_) if matches!(key_type, SqlType::TimestampWithZone(_, zone) if zone != Zone::UTC) =>
                {
                    return Err(unsupported("A RANGE of months in a zone other than UTC"));
                }
                ScalarValue::IntervalYearMonth(Some(months)) => {
                    IntervalMonthDayNano::new(months, 0, 0)
                }
                ScalarValue::DurationMillisecond(Some(millis))
                    if !is_date || millis % MILLIS_PER_DAY == 0 =>
                {
                    let days = i32::try_from(millis / MILLIS_PER_DAY).map_err(|_| error)?;
                    IntervalMonthDayNano::new(0, days, millis % MILLIS_PER_DAY * 1_000_000)
                }
                _ => return Err(error),
            };
            Ok(ScalarValue::IntervalMonthDayNano(Some(interval)))
        })
    }
}

fn takes_range(ty: &SqlType) -> bool {
    is_number(ty) || ty.is_text() || matches!(ty, SqlType::Date | SqlType::Timestamp(_))
}

fn both(
    [start, end]: [Option<Typed>; 2],
    convert: impl Fn(Typed) -> Result<ScalarValue>,
) -> Result<[Option<ScalarValue>; 2]> {
    Ok([
        start.map(&convert).transpose()?,
        end.map(&convert).transpose()?,
    ])
}

fn constant_offset(offset: Typed) -> Result<ScalarValue> {
    let value = nodes::constant(offset.expr)
        .ok_or_else(|| unsupported("A window frame offset that is not constant"))?;
    if value.is_null() || ScalarValue::new_zero(&value.data_type()).is_ok_and(|zero| value < zero) {
        return Err(invalid_frame(
            "Window frame offset value must not be negative or null",
        ));
    }
    Ok(value)
}

type Bound<'q> = (&'q ast::WindowFrameBound, Option<ScalarValue>);

fn bounds(units: WindowFrameUnits, start: Bound<'_>, end: Bound<'_>) -> WindowFrame {
    let convert = |(bound, offset): Bound<'_>| {
        let offset = offset.unwrap_or(ScalarValue::UInt64(None));
        match bound {
            ast::WindowFrameBound::Preceding(_) => WindowFrameBound::Preceding(offset),
            ast::WindowFrameBound::CurrentRow => WindowFrameBound::CurrentRow,
            ast::WindowFrameBound::Following(_) => WindowFrameBound::Following(offset),
        }
    };
    WindowFrame::new_bounds(units, convert(start), convert(end))
}
