//! The values of expressions that read no row: settings, properties and arguments.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::Schema;
use datafusion::common::DFSchema;
use datafusion::logical_expr::Expr;
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast;
use itertools::Itertools;
use tributary_spi::{
    Error, ErrorCode, PropertyList, PropertyOwner, PropertyValue, Result, SqlType, Value,
};

use super::Planner;
use crate::analysis::Parameter;
use crate::syntax::{Argument, fold};
use crate::typed::Typed;

impl Planner<'_> {
    pub fn evaluate(&mut self, expr: &ast::Expr) -> Result<Parameter> {
        value_of(self.constant(expr)?)
    }

    /// A property with no expression is set to its default.
    pub fn property_list<'e>(
        &mut self,
        owner: PropertyOwner,
        written: impl IntoIterator<Item = (String, Option<&'e ast::Expr>)>,
    ) -> Result<PropertyList> {
        let invalid = |name: &str, problem: &str| {
            PropertyList::new(owner, BTreeMap::new()).invalid(name, problem)
        };
        let mut values = BTreeMap::new();
        for (name, expr) in written {
            let value = match expr {
                None => PropertyValue::Unset,
                Some(expr) => {
                    let Parameter { value, ty } = self.evaluate(expr)?;
                    property_value(&value, &ty).ok_or_else(|| {
                        invalid(&name, &format!("cannot be of type {ty}"))
                            .at(self.positions.start(expr))
                    })?
                }
            };
            if values.insert(name.clone(), value).is_some() {
                return Err(invalid(&name, "is given twice"));
            }
        }
        Ok(PropertyList::new(owner, values))
    }

    /// The arguments of a call, each under the name of its parameter.
    pub fn argument_list(
        &mut self,
        arguments: &[Argument],
        parameters: &[&str],
    ) -> Result<PropertyList> {
        let given = parameters.iter().zip(arrange(arguments, parameters)?);
        let given = given.map(|(name, value)| ((*name).to_owned(), value));
        self.property_list(PropertyOwner::Procedure, given)
    }
}

pub(crate) fn value_of(Typed { expr, ty }: Typed) -> Result<Parameter> {
    let physical = create_physical_expr(
        &simplified(&expr),
        &DFSchema::empty(),
        &ExecutionProps::new(),
        &Default::default(),
    )?;
    let one_row = RecordBatch::try_new_with_options(
        Arc::new(Schema::empty()),
        Vec::new(),
        &RecordBatchOptions::new().with_row_count(Some(1)),
    )?;
    let value = ScalarValue::try_from_array(&physical.evaluate(&one_row)?.into_array(1)?, 0)?;
    Ok(Parameter { value, ty })
}

pub(crate) fn simplified(expr: &Expr) -> Expr {
    simplified_on(expr, &Arc::new(DFSchema::empty()))
}

pub(super) fn simplified_on(expr: &Expr, columns: &Arc<DFSchema>) -> Expr {
    ExprSimplifier::new(
        SimplifyContext::builder()
            .with_schema(Arc::clone(columns))
            .build(),
    )
    .simplify(expr.clone())
    .unwrap_or_else(|_| expr.clone())
}

fn property_value(value: &ScalarValue, ty: &SqlType) -> Option<PropertyValue> {
    match (Value::from_scalar(value), value, ty) {
        _ if value.is_null() => Some(PropertyValue::Unset),
        (Some(Value::Boolean(flag)), ..) => Some(PropertyValue::Boolean(flag)),
        (Some(Value::Integer(number)), ..) if ty.is_integer() => {
            Some(PropertyValue::Integer(number))
        }
        (Some(Value::Text(text)), ..) if ty.is_text() => Some(PropertyValue::Text(text)),
        (_, ScalarValue::List(list), SqlType::Array(element)) => {
            let elements = list.iter().next()??;
            let each = |index| {
                property_value(
                    &ScalarValue::try_from_array(&elements, index).ok()?,
                    element,
                )
            };
            (0..elements.len())
                .map(each)
                .collect::<Option<_>>()
                .map(PropertyValue::List)
        }
        _ => None,
    }
}

/// The arguments in the order of the procedure's parameters.
pub(crate) fn arrange<'a>(
    arguments: &'a [Argument],
    parameters: &[&str],
) -> Result<Vec<Option<&'a ast::Expr>>> {
    if !arguments
        .iter()
        .map(|argument| argument.name.is_some())
        .all_equal()
    {
        return Err(invalid_arguments(
            "Named and positional arguments cannot be mixed",
        ));
    }
    let mut slots = vec![None; parameters.len()];
    for (position, Argument { name, value }) in arguments.iter().enumerate() {
        let name = name.as_ref().map(fold);
        let position = match &name {
            None => position,
            Some(name) => parameters
                .iter()
                .position(|parameter| parameter == name)
                .ok_or_else(|| {
                    invalid_arguments(format!("Unknown argument name: {name}"))
                        .suggest(name, parameters)
                })?,
        };
        let slot = slots
            .get_mut(position)
            .ok_or_else(|| invalid_arguments("Too many arguments for procedure"))?;
        if slot.replace(value).is_some() {
            return Err(invalid_arguments(format!(
                "Duplicate procedure argument: {}",
                name.unwrap_or_default()
            )));
        }
    }
    Ok(slots)
}

fn invalid_arguments(message: impl Into<String>) -> Error {
    Error::new(ErrorCode::InvalidArguments, message)
}
