//! Window functions and the `WINDOW` clause.

use std::collections::HashMap;

use datafusion::logical_expr::Expr;
use datafusion::logical_expr::expr::{WindowFunction, WindowFunctionParams};
use datafusion::sql::sqlparser::ast::{
    self, Ident, NamedWindowDefinition, NamedWindowExpr, OrderByExpr, WindowSpec, WindowType,
};
use tributary_spi::{Error, ErrorCode, Result};

use super::deferred::Deferred;
use super::expression::{Block, Clause, Translator};
use super::frame::invalid_frame;
use super::function::CallSyntax;
use super::{nodes, refuse_clauses};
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
        let mut call = semantics::window(&syntax.name, self.arguments(syntax)?, self.session())?;
        if syntax.null_treatment == Some(ast::NullTreatment::IgnoreNulls) {
            call = call.ignoring_nulls();
        }
        refuse_clauses(&[(
            self.call_filter(syntax)?.is_some(),
            "FILTER for a window function",
        )])?;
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
            filter: None,
            null_treatment: None,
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
}
