//! Turns a plain function over arrays into an expression that DataFusion can run and serialise.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{ArrayRef, new_empty_array};
use arrow::datatypes::DataType;
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, Result, SqlType};

use super::arguments::Arguments;
use super::expression::{as_literal, literal, null_of};
use crate::typed::Typed;

pub(super) type Run = fn(&Arguments) -> Result<ArrayRef>;

/// A function of ours. Workers know it by its name alone, so the result's type
/// travels as one more argument, a NULL of that type, which `run` does not see.
#[derive(Debug, Clone, Copy)]
pub(super) struct Kernel {
    name: &'static str,
    run: Run,
    strict: bool,
    volatile: bool,
}

impl Kernel {
    /// A kernel whose result is NULL wherever an argument is. It never sees a constant NULL.
    pub const fn new(name: &'static str, run: Run) -> Self {
        Self {
            name,
            run,
            strict: true,
            volatile: false,
        }
    }

    pub const fn seeing_nulls(name: &'static str, run: Run) -> Self {
        Self {
            strict: false,
            ..Self::new(name, run)
        }
    }

    /// It may give another result for the same arguments, and so runs for each row.
    pub const fn volatile(self) -> Self {
        Self {
            volatile: true,
            ..self
        }
    }

    pub fn udf(self) -> Arc<ScalarUDF> {
        Arc::new(ScalarUDF::new_from_impl(self))
    }

    /// A call on literals becomes a literal. One that fails stays, and fails if it is ever reached.
    pub fn call(self, args: Vec<Typed>, ty: SqlType) -> Typed {
        let constants: Option<Vec<_>> = args
            .iter()
            .map(|arg| as_literal(arg).cloned().map(ColumnarValue::Scalar))
            .collect();
        if let Some(constants) = constants
            && !self.volatile
            && let Ok(ColumnarValue::Scalar(value)) = self.evaluate(constants, 1, ty.arrow_type())
        {
            return literal(value, ty);
        }
        let args = args
            .into_iter()
            .chain([null_of(&ty)])
            .map(|arg| arg.expr)
            .collect();
        Typed {
            expr: Expr::ScalarFunction(ScalarFunction::new_udf(self.udf(), args)),
            ty,
        }
    }

    fn evaluate(
        self,
        args: Vec<ColumnarValue>,
        rows: usize,
        result_type: DataType,
    ) -> Result<ColumnarValue> {
        if rows == 0 {
            return Ok(ColumnarValue::Array(new_empty_array(&result_type)));
        }
        if self.strict
            && args
                .iter()
                .any(|arg| matches!(arg, ColumnarValue::Scalar(value) if value.is_null()))
        {
            return Ok(ColumnarValue::Scalar(ScalarValue::try_from(&result_type)?));
        }
        let constant = !self.volatile
            && args
                .iter()
                .all(|arg| matches!(arg, ColumnarValue::Scalar(_)));
        let arrays = args
            .into_iter()
            .map(|arg| arg.into_array(1))
            .collect::<DataFusionResult<_>>()?;
        let result = (self.run)(&Arguments::new(
            arrays,
            if constant { 1 } else { rows },
            result_type,
        ))?;
        Ok(if constant {
            ColumnarValue::Scalar(ScalarValue::try_from_array(&result, 0)?)
        } else {
            ColumnarValue::Array(result)
        })
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// Takes any arguments as they are, which leaves DataFusion's coercion nothing to do.
pub(super) static ANY_ARGUMENTS: LazyLock<Signature> =
    LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        static VOLATILE: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Volatile));
        if self.volatile {
            &VOLATILE
        } else {
            &ANY_ARGUMENTS
        }
    }

    fn return_type(&self, arg_types: &[DataType]) -> DataFusionResult<DataType> {
        let missing =
            || Error::internal(format!("{} was called without its result type", self.name));
        Ok(arg_types.last().ok_or_else(missing)?.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> DataFusionResult<ColumnarValue> {
        let mut args = call.args;
        args.pop();
        let started = std::time::Instant::now();
        let result = self.evaluate(
            args,
            call.number_rows,
            call.return_field.data_type().clone(),
        );
        if let Some(clock) = call.config_options.extensions.get::<crate::FunctionClock>() {
            clock.add(self.name, started.elapsed());
        }
        Ok(result?)
    }
}
