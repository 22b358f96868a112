//! Runs a closure's body on many values at once.

use std::cell::OnceCell;
use std::ops::Range;
use std::sync::{Arc, LazyLock};

use arrow::array::{
    Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, new_empty_array, new_null_array,
};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::config::ConfigOptions;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::physical_planning_context::PhysicalPlanningContext;
use datafusion::optimizer::analyzer::type_coercion::TypeCoercionRewriter;
use datafusion::physical_expr::{PhysicalExpr, create_physical_expr};
use tributary_spi::{Error, ErrorCode, ErrorType, Result};

use super::work::{STEPS_PER_COMPILATION, STEPS_PER_EVALUATION, Work};
use super::{BODY_FIELD, FIRST_CAPTURE, capture_name, decode, parameter_name};
use crate::semantics::arguments::{Arguments, row_mask, wrong_layout};
use crate::semantics::collections::{chain, check_values, gather, weight};

/// A captured value is copied for each element, so the elements are taken in runs of this weight.
const RUN_WEIGHT: usize = 1 << 20;
const RUN_LENGTH: usize = 8192;

/// Values among which one failed are tried again in that many parts.
const RETRY_PARTS: usize = 16;

pub(in crate::semantics) struct Closure<'a> {
    body: &'a [u8],
    captures: &'a [ArrayRef],
    row_mask: usize,
    /// The errors that make a value's result NULL.
    caught: Option<fn(&Error) -> bool>,
    program: OnceCell<Program>,
    work: Work,
}

struct Program {
    expr: Arc<dyn PhysicalExpr>,
    input: SchemaRef,
    output: DataType,
    is_volatile: bool,
}

impl<'a> Closure<'a> {
    pub fn new(args: &'a Arguments, index: usize) -> Result<Self> {
        let array = args.array(index)?;
        let parts = array.as_struct_opt().and_then(|closures| {
            let bodies = closures.columns().get(BODY_FIELD)?.as_binary_view_opt()?;
            Some((
                bodies.iter().next()??,
                closures.columns().get(FIRST_CAPTURE..)?,
            ))
        });
        let (body, captures) = parts.ok_or_else(|| wrong_layout(array))?;
        Ok(Self {
            body,
            captures,
            row_mask: row_mask(array),
            caught: None,
            program: OnceCell::new(),
            work: Work::begin(),
        })
    }

    pub fn catching(self, caught: fn(&Error) -> bool) -> Self {
        Self {
            caught: Some(caught),
            ..self
        }
    }

    /// The body's value for each of `owners`, which are the rows whose captures it sees. Each
    /// parameter has a value for each of them.
    pub fn apply(&self, parameters: &[ArrayRef], owners: &[usize]) -> Result<ArrayRef> {
        let program = self.program(parameters)?;
        let (mut results, mut total, mut start) = (Vec::new(), 0, 0);
        while start < owners.len() {
            // Trying a volatile body again would favour the values for which it fails less.
            let is_single = program.is_volatile && self.caught.is_some();
            let length = if is_single {
                1
            } else {
                self.run_length(&owners[start..])
            };
            let result = self.run(program, parameters, owners, start..start + length)?;
            total += weight(&result, 0..length);
            check_values(total)?;
            results.push(result);
            start += length;
        }
        if results.is_empty() {
            return Ok(new_empty_array(&program.output));
        }
        chain(&results)
    }

    fn run_length(&self, owners: &[usize]) -> usize {
        let is_copied = |capture: &&ArrayRef| {
            capture.data_type().is_nested() || *capture.data_type() == DataType::Binary
        };
        let copied: Vec<_> = self.captures.iter().filter(is_copied).collect();
        if copied.is_empty() {
            return owners.len().min(RUN_LENGTH);
        }
        let mut total = 0;
        let fits = |owner: &&usize| {
            let (before, row) = (total, **owner & self.row_mask);
            total += copied
                .iter()
                .map(|capture| weight(capture, row..row + 1))
                .sum::<usize>();
            before < RUN_WEIGHT
        };
        owners.iter().take(RUN_LENGTH).take_while(fits).count()
    }

    /// An error counts only if a value raises it alone. Among others, it may come from a side of
    /// `AND` or `OR` that the value does not need.
    fn run(
        &self,
        program: &Program,
        parameters: &[ArrayRef],
        owners: &[usize],
        span: Range<usize>,
    ) -> Result<ArrayRef> {
        self.work.spend(span.len() + STEPS_PER_EVALUATION)?;
        let rows: Vec<_> = owners[span.clone()]
            .iter()
            .map(|owner| owner & self.row_mask)
            .collect();
        let parameters_here = parameters
            .iter()
            .map(|values| Ok(values.slice(span.start, span.len())));
        let captures = self.captures.iter().map(|capture| gather(capture, &rows));
        let batch = RecordBatch::try_new_with_options(
            Arc::clone(&program.input),
            parameters_here.chain(captures).collect::<Result<_>>()?,
            &RecordBatchOptions::new().with_row_count(Some(span.len())),
        )?;
        let error = match program.expr.evaluate(&batch) {
            Ok(values) => return Ok(values.into_array(span.len())?),
            Err(error) => Error::from(error),
        };
        let is_of_a_value = error.code.error_type() == ErrorType::User
            && error.code != ErrorCode::ExceededFunctionMemoryLimit;
        if span.len() > 1 && is_of_a_value {
            let size = span.len().div_ceil(RETRY_PARTS);
            let part = |start: usize| {
                self.run(
                    program,
                    parameters,
                    owners,
                    start..span.end.min(start + size),
                )
            };
            return chain(
                &span
                    .clone()
                    .step_by(size)
                    .map(part)
                    .collect::<Result<Vec<_>>>()?,
            );
        }
        match self.caught {
            Some(is_caught) if is_caught(&error) => Ok(new_null_array(&program.output, span.len())),
            _ => Err(error),
        }
    }

    fn program(&self, parameters: &[ArrayRef]) -> Result<&Program> {
        if let Some(program) = self.program.get() {
            return Ok(program);
        }
        self.work.spend(STEPS_PER_COMPILATION)?;
        let program = Program::compile(self.body, parameters, self.captures)?;
        Ok(self.program.get_or_init(|| program))
    }
}

impl Program {
    fn compile(body: &[u8], parameters: &[ArrayRef], captures: &[ArrayRef]) -> Result<Self> {
        static OPTIONS: LazyLock<Arc<ConfigOptions>> = LazyLock::new(Arc::default);
        let fields = |columns: &[ArrayRef], name: fn(usize) -> String| -> Vec<_> {
            let field = |(index, column): (usize, &ArrayRef)| {
                Field::new(name(index), column.data_type().clone(), true)
            };
            columns.iter().enumerate().map(field).collect()
        };
        let fields = [
            fields(parameters, parameter_name),
            fields(captures, capture_name),
        ];
        let input = Arc::new(Schema::new(fields.concat()));
        let schema = DFSchema::try_from(Arc::clone(&input))?;
        let body = decode(body)?
            .rewrite(&mut TypeCoercionRewriter::new(&schema))?
            .data;
        let mut properties = ExecutionProps::new();
        properties.config_options = Some(Arc::clone(&OPTIONS));
        let expr = create_physical_expr(
            &body,
            &schema,
            &properties,
            &PhysicalPlanningContext::default(),
        )?;
        Ok(Self {
            output: expr.data_type(&input)?,
            is_volatile: body.is_volatile(),
            expr,
            input,
        })
    }
}
