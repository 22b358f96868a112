//! Calls of scalar functions and of aggregates, and their lambdas.

use arrow::datatypes::DataType;
use datafusion::functions_aggregate::grouping::grouping_udaf;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Expr, cast};
use datafusion::sql::sqlparser::ast::{
    self, DuplicateTreatment, Function, FunctionArg, FunctionArgExpr, FunctionArgumentClause,
    FunctionArgumentList, FunctionArguments, LambdaFunction, NullTreatment, OrderByExpr,
};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::deferred::Deferred;
use super::expression::{Clause, Translator};
use super::subquery::unnested;
use super::tables::name_parts;
use super::{refuse_clauses, unsupported};
use crate::limits;
use crate::semantics::{self, FunctionKind, Lambda, Lambdas};
use crate::syntax::{fold, fold_name};
use crate::typed::Typed;

/// The parts of a call that Trino has.
pub(super) struct CallSyntax<'q> {
    pub whole: &'q ast::Expr,
    pub name: String,
    args: Vec<&'q ast::Expr>,
    pub is_distinct: bool,
    pub order_by: &'q [OrderByExpr],
    filter: Option<&'q ast::Expr>,
    pub null_treatment: Option<NullTreatment>,
}

impl<'q> CallSyntax<'q> {
    fn new(function: &'q Function, whole: &'q ast::Expr) -> Result<Self> {
        let Function {
            name,
            uses_odbc_syntax,
            parameters,
            args,
            filter,
            null_treatment,
            over: _,
            within_group,
        } = function;
        let name = fold_name(&name_parts(name));
        let (FunctionArguments::List(list), FunctionArguments::None, false) =
            (args, parameters, uses_odbc_syntax)
        else {
            return Err(unsupported(whole));
        };
        let FunctionArgumentList {
            duplicate_treatment,
            args,
            clauses,
        } = list;
        let order_by = match (clauses.as_slice(), within_group.as_slice()) {
            ([FunctionArgumentClause::OrderBy(items)], []) => items.as_slice(),
            ([], items) if items.is_empty() || name == "listagg" => items,
            ([], _) => return Err(unsupported(format!("WITHIN GROUP for {name}"))),
            ([clause, ..], _) => return Err(unsupported(format!("{clause} in a call"))),
        };
        let args = match (args.as_slice(), duplicate_treatment) {
            ([FunctionArg::Unnamed(FunctionArgExpr::Wildcard)], None) => Vec::new(),
            _ => args
                .iter()
                .map(|arg| match arg {
                    FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
                    other => Err(unsupported(format!("The argument {other}"))),
                })
                .collect::<Result<_>>()?,
        };
        Ok(Self {
            whole,
            name,
            args,
            is_distinct: *duplicate_treatment == Some(DuplicateTreatment::Distinct),
            order_by,
            filter: filter.as_deref(),
            null_treatment: *null_treatment,
        })
    }

    /// Refuses the clauses that only aggregates have.
    pub fn refuse_aggregate_clauses(&self) -> Result<()> {
        let clauses = [
            (self.is_distinct, "DISTINCT"),
            (!self.order_by.is_empty(), "ORDER BY"),
            (self.filter.is_some(), "FILTER"),
        ];
        match clauses.iter().find(|(present, _)| *present) {
            Some((_, clause)) => Err(Error::new(
                ErrorCode::FunctionNotAggregate,
                format!("{clause} is not supported for non-aggregation functions"),
            )),
            None => Ok(()),
        }
    }
}

struct LambdaArguments<'c, 't, 'a, 'q> {
    translator: &'c mut Translator<'t, 'a, 'q>,
    lambdas: Vec<&'c LambdaFunction>,
}

impl Lambdas for LambdaArguments<'_, '_, '_, '_> {
    fn count(&self) -> usize {
        self.lambdas.len()
    }

    fn bind(&mut self, index: usize, parameter_types: &[SqlType]) -> Result<Lambda> {
        let missing = || Error::internal("A function was given too few lambdas");
        let syntax = self.lambdas.get(index).ok_or_else(missing)?;
        self.translator.lambda(syntax, parameter_types)
    }
}

/// Such a value is computed beforehand, once for a row, where a lambda or `TRY` has no say.
fn refuse_shared_values<'d>(mut deferred: impl Iterator<Item = &'d Deferred>) -> Result<()> {
    let is_shared =
        |item: &Deferred| matches!(item, Deferred::Value((_, value)) if value.is_volatile());
    refuse_clauses(&[(
        deferred.any(is_shared),
        "Within a lambda or TRY, a random operand of BETWEEN or CASE",
    )])
}

impl Translator<'_, '_, '_> {
    pub(super) fn function(&mut self, function: &Function, whole: &ast::Expr) -> Result<Typed> {
        let call = CallSyntax::new(function, whole)?;
        let name = call.name.as_str();
        let takes_null_treatment = matches!(
            name,
            "lag" | "lead" | "first_value" | "last_value" | "nth_value"
        );
        if call.null_treatment.is_some() && !takes_null_treatment {
            let message = format!("Cannot specify null treatment clause for {name} function");
            return Err(Error::new(ErrorCode::NullTreatmentNotAllowed, message));
        }
        match (semantics::function_kind(name), &function.over) {
            (_, None) if name == "grouping" => self.grouping(&call),
            (_, None) if name == "try" => self.attempt(&call),
            (Some(FunctionKind::Aggregate), None) => self.aggregate(&call),
            (Some(FunctionKind::Aggregate), Some(window)) => self.window_function(&call, window),
            (Some(FunctionKind::Window), Some(window)) => {
                call.refuse_aggregate_clauses()?;
                self.window_function(&call, window)
            }
            (Some(FunctionKind::Window), None) => Err(Error::new(
                ErrorCode::MissingOver,
                format!("Window function {name} requires an OVER clause"),
            )),
            (None, _) if !name.starts_with('$') => Err(Error::new(
                ErrorCode::FunctionNotFound,
                format!("Function '{name}' not registered"),
            )
            .suggest(name, semantics::function_names())),
            (_, over) => {
                refuse_clauses(&[(over.is_some(), "OVER for a scalar function")])?;
                call.refuse_aggregate_clauses()?;
                let value = self.scalar(&call)?;
                self.bounded(value)
            }
        }
    }

    fn scalar(&mut self, call: &CallSyntax<'_>) -> Result<Typed> {
        let session = self.session();
        let last_lambdas = call.args.iter().rev().map_while(|arg| match unnested(arg) {
            ast::Expr::Lambda(lambda) => Some(lambda),
            _ => None,
        });
        let mut lambdas: Vec<_> = last_lambdas.collect();
        if lambdas.is_empty() {
            return semantics::call(&call.name, self.arguments(call)?, session);
        }
        lambdas.reverse();
        let values = call.args.iter().take(call.args.len() - lambdas.len());
        let values = values
            .map(|arg| self.translate(arg))
            .collect::<Result<_>>()?;
        let mut lambdas = LambdaArguments {
            translator: self,
            lambdas,
        };
        semantics::call_with_lambdas(&call.name, values, &mut lambdas, session)
    }

    /// `TRY`. Aggregates, windows and subqueries within it are computed outside, as in Trino.
    fn attempt(&mut self, call: &CallSyntax<'_>) -> Result<Typed> {
        let ([value], Ok(())) = (call.args.as_slice(), call.refuse_aggregate_clauses()) else {
            let message = "The 'try' function must have exactly one argument, and no clause";
            return Err(Error::new(ErrorCode::SyntaxError, message));
        };
        let before = self.deferred.len();
        let value = self.translate(value)?;
        refuse_shared_values(self.deferred.iter().skip(before))?;
        semantics::attempt(value)
    }

    fn lambda(&mut self, syntax: &LambdaFunction, types: &[SqlType]) -> Result<Lambda> {
        let names: Vec<_> = syntax
            .params
            .iter()
            .map(|parameter| fold(&parameter.name))
            .collect();
        if names.len() != types.len() {
            let message = format!(
                "Expected a lambda that takes {} argument(s) but got {}",
                types.len(),
                names.len()
            );
            return Err(Error::new(ErrorCode::InvalidParameterUsage, message));
        }
        if let Some(name) = names.iter().duplicates().next() {
            let message = format!("Column '{name}' is ambiguous");
            return Err(Error::new(ErrorCode::AmbiguousName, message));
        }
        let (around, mut parameters) = (self.lambda_parameters.len(), Vec::new());
        for (name, ty) in names.into_iter().zip(types.iter().cloned()) {
            let symbol = self.planner.symbol("parameter");
            let expr = Expr::Column(symbol.clone());
            self.lambda_parameters.push((name, Typed { expr, ty }));
            parameters.push(symbol);
        }
        let clause = std::mem::replace(&mut self.clause, Clause::Scalar("Lambda"));
        let outside = self.take_deferred();
        let body = self.translate(&syntax.body);
        let within = std::mem::replace(&mut self.deferred, outside);
        self.clause = clause;
        self.lambda_parameters.truncate(around);
        let body = body?;
        refuse_shared_values(within.iter())?;
        if !within.is_empty() {
            return Err(Error::not_supported(
                "Lambda expression cannot contain subqueries",
            ));
        }
        Ok(Lambda { parameters, body })
    }

    pub(super) fn arguments(&mut self, call: &CallSyntax<'_>) -> Result<Vec<Typed>> {
        call.args.iter().map(|arg| self.translate(arg)).collect()
    }

    pub(super) fn call_filter(&mut self, call: &CallSyntax<'_>) -> Result<Option<Box<Expr>>> {
        call.filter
            .map(|filter| self.predicate(filter, "Filter expression").map(Box::new))
            .transpose()
    }

    pub(super) fn not_scalar(&self, call: &ast::Expr) -> Error {
        let clause = if let Clause::Scalar(name) = self.clause {
            name
        } else {
            "This"
        };
        let message = format!(
            "{clause} clause cannot contain aggregations, window functions or grouping operations: [{call}]"
        );
        Error::new(ErrorCode::ExpressionNotScalar, message)
    }

    fn require_aggregates_allowed(&self, call: &CallSyntax<'_>) -> Result<()> {
        match self.clause {
            Clause::Select | Clause::Having => Ok(()),
            Clause::Scalar(_) => Err(self.not_scalar(call.whole)),
            Clause::InAggregate => Err(Error::new(
                ErrorCode::NestedAggregation,
                format!(
                    "Cannot nest aggregations inside aggregation: [{}]",
                    call.whole
                ),
            )),
            Clause::UngroupedOrderBy => Err(Error::new(
                ErrorCode::ExpressionNotAggregate,
                format!(
                    "'{}' in ORDER BY needs GROUP BY or an aggregate in the select list",
                    call.whole
                ),
            )),
        }
    }

    /// Runs `translate` for the rows before aggregation, where the select list is not visible.
    fn before_aggregation<T>(
        &mut self,
        translate: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outputs = std::mem::take(&mut self.scope.outputs);
        let clause = std::mem::replace(&mut self.clause, Clause::InAggregate);
        let after_aggregation = self.take_deferred();
        let result = translate(self);
        self.block
            .before_aggregation
            .extend(std::mem::replace(&mut self.deferred, after_aggregation));
        (self.scope.outputs, self.clause) = (outputs, clause);
        result
    }

    fn aggregate(&mut self, syntax: &CallSyntax<'_>) -> Result<Typed> {
        self.require_aggregates_allowed(syntax)?;
        let (mut args, filter, mut order_by) = self.before_aggregation(|this| {
            Ok((
                this.arguments(syntax)?,
                this.call_filter(syntax)?,
                this.sort_keys(syntax.order_by)?,
            ))
        })?;
        if syntax.is_distinct
            && !order_by
                .iter()
                .all(|key| args.iter().any(|arg| arg.expr == key.expr))
        {
            let message = "For aggregate function with DISTINCT, ORDER BY expressions must appear in arguments";
            return Err(Error::new(ErrorCode::ExpressionNotInDistinct, message));
        }
        if syntax.is_distinct {
            for arg in &mut args {
                let key = semantics::distinct_key(arg.clone()).expr;
                for sort in order_by.iter_mut().filter(|sort| sort.expr == arg.expr) {
                    sort.expr = key.clone();
                }
                arg.expr = key;
            }
        }
        let call = semantics::aggregate(&syntax.name, args, self.session())?;
        // The others give the same result in any order, and DataFusion's count cannot take one.
        if !call.function.order_sensitivity().is_beneficial() {
            order_by.clear();
        }
        let (function, args) = (call.function.clone(), call.args.clone());
        let function =
            AggregateFunction::new_udf(function, args, syntax.is_distinct, filter, order_by, None);
        Ok(call.finish(self.aggregate_result(&syntax.name, Expr::AggregateFunction(function))?))
    }

    pub(super) fn sort_keys(
        &mut self,
        items: &[OrderByExpr],
    ) -> Result<Vec<datafusion::logical_expr::SortExpr>> {
        items
            .iter()
            .map(|item| {
                let value = self.translate(&item.expr)?;
                self.sort_key(value, item)
            })
            .collect()
    }

    /// The column for a call, which is computed once however often it is written.
    fn aggregate_result(&mut self, name: &str, call: Expr) -> Result<Expr> {
        if let Some((symbol, _)) = self
            .block
            .aggregates
            .iter()
            .find(|(_, other)| *other == call)
        {
            return Ok(Expr::Column(symbol.clone()));
        }
        let symbol = self.planner.symbol(name);
        self.block.aggregates.push((symbol.clone(), call));
        limits::SELECT_COLUMNS.check(self.block.aggregates.len())?;
        Ok(Expr::Column(symbol))
    }

    fn grouping(&mut self, syntax: &CallSyntax<'_>) -> Result<Typed> {
        const MOST_ARGUMENTS: usize = 31;
        self.require_aggregates_allowed(syntax)?;
        syntax.refuse_aggregate_clauses()?;
        if !(1..=MOST_ARGUMENTS).contains(&syntax.args.len()) {
            return Err(unsupported(format!(
                "GROUPING with {} arguments",
                syntax.args.len()
            )));
        }
        let args = self.before_aggregation(|this| this.arguments(syntax))?;
        let args: Vec<_> = args.into_iter().map(|arg| arg.expr).collect();
        if args.iter().any(|arg| arg.try_as_col().is_none()) {
            return Err(Error::new(
                ErrorCode::SyntaxError,
                "The arguments to GROUPING() must be columns",
            ));
        }
        let at = self.locate(syntax.whole);
        self.block
            .grouping_arguments
            .extend(args.iter().map(|arg| (arg.clone(), at)));
        let bits = self.aggregate_result("grouping", grouping_udaf().call(args))?;
        Ok(Typed {
            expr: cast(bits, DataType::Int32),
            ty: SqlType::Integer,
        })
    }
}
