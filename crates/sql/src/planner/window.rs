//! Window functions, their frames, and the `WINDOW` clause.

use std::collections::HashMap;

use arrow::datatypes::IntervalMonthDayNano;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::{NullTreatment, WindowFunction, WindowFunctionParams};
use datafusion::logical_expr::{Expr, WindowFrame, WindowFrameBound, WindowFrameUnits};
use datafusion::sql::sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, WindowSpec, WindowType,
};
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::deferred::Deferred;
use super::expression::{Block, Clause, Translator};
use super::function::CallSyntax;
use super::{nodes, refuse_clauses, unsupported};
use crate::syntax::{fold, location};
use crate::typed::Typed;
use crate::{limits, semantics};

/// A window with what it inherits from a named one.
#[derive(Clone, Copy, Default)]
struct Specification<'q> {
    partition_by: &'q [ast::Expr],
    order_by: &'q [OrderByExpr],
    frame: Option<&'q ast::WindowFrame>,
}

#[derive(Default)]
pub(super) struct NamedWindows<'q>(HashMap<String, Specification<'q>>);

impl<'q> NamedWindows<'q> {
    fn get(&self, name: &Ident) -> Result<Specification<'q>> {
        self.0.get(&fold(name)).copied().ok_or_else(|| {
            Error::new(
                ErrorCode::InvalidWindowReference,
                format!("Cannot resolve WINDOW name {name}"),
            )
            .suggest(&fold(name), self.0.keys())
            .at(location(name.span))
        })
    }

    fn resolve(&self, specification: &'q WindowSpec) -> Result<Specification<'q>> {
        let WindowSpec {
            window_name,
            partition_by,
            order_by,
            window_frame,
        } = specification;
        let own = Specification {
            partition_by,
            order_by,
            frame: window_frame.as_ref(),
        };
        let Some(name) = window_name else {
            return Ok(own);
        };
        let base = self.get(name)?;
        let invalid = |code, message| Err(Error::new(code, message).at(location(name.span)));
        if !partition_by.is_empty() {
            let message =
                "WINDOW specification with named WINDOW reference cannot specify PARTITION BY";
            return invalid(ErrorCode::InvalidPartitionBy, message);
        }
        if !order_by.is_empty() && !base.order_by.is_empty() {
            return invalid(
                ErrorCode::InvalidOrderBy,
                "Cannot specify ORDER BY if referenced named WINDOW specifies ORDER BY",
            );
        }
        if base.frame.is_some() {
            return invalid(
                ErrorCode::InvalidWindowReference,
                "Cannot reference named WINDOW containing frame specification",
            );
        }
        let order_by = if order_by.is_empty() {
            base.order_by
        } else {
            own.order_by
        };
        Ok(Specification {
            partition_by: base.partition_by,
            order_by,
            frame: own.frame,
        })
    }
}

impl<'q> Block<'q> {
    pub fn with_windows(definitions: &'q [NamedWindowDefinition]) -> Result<Self> {
        let mut named_windows = NamedWindows::default();
        for NamedWindowDefinition(name, window) in definitions {
            let window = match window {
                NamedWindowExpr::NamedWindow(other) => named_windows.get(other)?,
                NamedWindowExpr::WindowSpec(specification) => {
                    named_windows.resolve(specification)?
                }
            };
            if named_windows.0.insert(fold(name), window).is_some() {
                let message = format!("WINDOW name '{name}' specified more than once");
                return Err(
                    Error::new(ErrorCode::DuplicateWindowName, message).at(location(name.span))
                );
            }
        }
        Ok(Self {
            named_windows,
            ..Self::default()
        })
    }
}

fn invalid_frame(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidWindowFrame, message)
}

impl Translator<'_, '_, '_> {
    pub(super) fn window_function(
        &mut self,
        syntax: &CallSyntax<'_>,
        window: &WindowType,
    ) -> Result<Typed> {
        let nested = |place| {
            Err(Error::new(
                ErrorCode::NestedWindow,
                format!("{place}: [{}]", syntax.whole),
            ))
        };
        match self.clause {
            Clause::Scalar(_) => return Err(self.not_scalar(syntax.whole)),
            Clause::Having => {
                return nested(
                    "HAVING clause cannot contain window functions or row pattern measures",
                );
            }
            Clause::InAggregate => {
                return nested("Cannot nest window functions inside aggregation");
            }
            _ if self.in_window => {
                return nested("Cannot nest window functions inside a window function");
            }
            Clause::Select | Clause::UngroupedOrderBy => {}
        }
        refuse_clauses(&[
            (syntax.is_distinct, "DISTINCT in window function parameters"),
            (
                !syntax.order_by.is_empty(),
                "ORDER BY in window function parameters",
            ),
        ])?;
        let named: &NamedWindows<'_> = &self.block.named_windows;
        let window = match window {
            WindowType::NamedWindow(name) => named.get(name)?,
            WindowType::WindowSpec(specification) => named.resolve(specification)?,
        };
        if matches!(syntax.name.as_str(), "lag" | "lead") {
            if window.order_by.is_empty() {
                let message = format!(
                    "{} function requires an ORDER BY window clause",
                    syntax.name
                );
                return Err(Error::new(ErrorCode::MissingOrderBy, message));
            }
            if window.frame.is_some() {
                return Err(invalid_frame(format!(
                    "Cannot specify window frame for {} function",
                    syntax.name
                )));
            }
        }
        let (partition_by, order_by, frame) = (
            window.partition_by.to_vec(),
            window.order_by.to_vec(),
            window.frame.cloned(),
        );

        self.in_window = true;
        let call = semantics::window(&syntax.name, self.arguments(syntax)?, self.session())?;
        let filter = self.call_filter(syntax)?;
        let partition_by = self
            .translate_all(&partition_by)?
            .into_iter()
            .map(|key| key.expr)
            .collect();
        let mut keys = order_by
            .iter()
            .map(|item| self.translate(&item.expr))
            .collect::<Result<Vec<_>>>()?;
        let window_frame = self.frame(frame.as_ref(), &mut keys)?;
        self.in_window = false;

        let params = WindowFunctionParams {
            args: call.args.clone(),
            partition_by,
            order_by: keys
                .into_iter()
                .zip(&order_by)
                .map(|(key, item)| self.sort_key(key, item))
                .collect::<Result<_>>()?,
            window_frame,
            filter,
            null_treatment: (syntax.null_treatment == Some(ast::NullTreatment::IgnoreNulls))
                .then_some(NullTreatment::IgnoreNulls),
            distinct: false,
        };
        let function = Expr::from(WindowFunction {
            fun: call.function.clone(),
            params,
        });
        Ok(call.finish(self.window_result(&syntax.name, function)?))
    }

    fn window_result(&mut self, name: &str, call: Expr) -> Result<Expr> {
        if let Some((symbol, _)) = self.block.windows.iter().find(|(_, other)| *other == call) {
            return Ok(Expr::Column(symbol.clone()));
        }
        let assignment = (self.planner.symbol(name), call);
        let result = nodes::column(&assignment.0);
        self.block.windows.push(assignment.clone());
        self.deferred.push(Deferred::Window(assignment));
        limits::SELECT_COLUMNS.check(self.block.windows.len())?;
        Ok(result)
    }

    /// May widen the one sort key of a `RANGE` frame to the type of its offsets.
    fn frame(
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
            Preceding(Some(offset)) | Following(Some(offset)) => self.translate(offset).map(Some),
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
        Ok(bounds(units, (start, start_offset), (end, end_offset)))
    }

    fn row_offset(&self, offset: Typed) -> Result<ScalarValue> {
        if !offset.ty.is_integer() {
            let message = format!(
                "Window frame offset must be an integer (actual: {})",
                offset.ty
            );
            return Err(Error::new(ErrorCode::TypeMismatch, message));
        }
        let count = constant_offset(semantics::coerce(offset, &SqlType::Bigint, self.session())?)?;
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
            if !is_date
                && !matches!(
                    key_type,
                    SqlType::Timestamp(_) | SqlType::TimestampWithZone(..)
                )
            {
                return Err(error);
            }
            let interval = match constant_offset(offset)? {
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

fn is_number(ty: &SqlType) -> bool {
    ty.is_integer() || ty.is_float() || matches!(ty, SqlType::Decimal { .. })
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
