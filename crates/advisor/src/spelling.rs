//! A plan's expressions as SQL, for those few that reports mostly sum and filter by.
//!
//! A mistake here can only make a view that answers nothing, since the rewrite compares plans.

use datafusion::common::{Column, ScalarValue};
use datafusion::logical_expr::expr::{Case, ScalarFunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use tributary_spi::SqlType;
use tributary_sql::{spell_text, spell_type};

/// A longer one is hardly a filter that many queries share.
const MOST_LISTED: usize = 100;

pub(crate) fn literal(value: &ScalarValue) -> Option<String> {
    let ty = spell_type(&SqlType::from_arrow(&value.data_type()).ok()?);
    Some(match value {
        _ if value.is_null() => format!("CAST(NULL AS {ty})"),
        ScalarValue::Boolean(_) | ScalarValue::Int32(_) => value.to_string(),
        ScalarValue::Utf8View(Some(text)) => spell_text(text),
        ScalarValue::Date32(_) => format!("DATE '{value}'"),
        ScalarValue::Int8(_) | ScalarValue::Int16(_) | ScalarValue::Int64(_) => {
            format!("{} '{value}'", ty.to_uppercase())
        }
        ScalarValue::Float64(Some(number)) if number.is_finite() => format!("{number:e}"),
        ScalarValue::Decimal128(..) | ScalarValue::TimestampMicrosecond(_, None) => {
            let text =
                arrow::util::display::array_value_to_string(&value.to_array().ok()?, 0).ok()?;
            format!("CAST('{}' AS {ty})", text.replace('T', " "))
        }
        _ => return None,
    })
}

pub(crate) struct Speller<'a>(pub &'a dyn Fn(&Column) -> Option<String>);

impl Speller<'_> {
    pub fn spell(&self, expr: &Expr) -> Option<String> {
        Some(match expr {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => {
                self.binary(left, &operator(*op)?, right)?
            }
            Expr::Not(inner) => format!("NOT {}", self.operand(inner)?),
            Expr::IsNull(inner) => format!("{} IS NULL", self.operand(inner)?),
            Expr::IsNotNull(inner) => format!("{} IS NOT NULL", self.operand(inner)?),
            Expr::InList(list) if list.list.len() <= MOST_LISTED => {
                let not = if list.negated { "NOT " } else { "" };
                format!(
                    "{} {not}IN ({})",
                    self.operand(&list.expr)?,
                    self.list(&list.list)?
                )
            }
            Expr::Alias(alias) => self.spell(&alias.expr)?,
            Expr::Column(column) => (self.0)(column)?,
            Expr::Literal(value, _) => literal(value)?,
            Expr::Cast(cast) => self.cast(
                &cast.expr,
                &SqlType::from_arrow(cast.field.data_type()).ok()?,
            )?,
            Expr::Case(case) => self.case(case)?,
            Expr::ScalarFunction(call) => self.call(call)?,
            _ => return None,
        })
    }

    /// A subtotal, as the call that gives it.
    pub fn subtotal(&self, call: &Expr) -> Option<String> {
        let Expr::AggregateFunction(call) = call else {
            return None;
        };
        let function = match call.func.name() {
            "$sum" | "$sum_double" => "sum",
            name @ ("count" | "min" | "max") => name,
            _ => return None,
        };
        let argument = match &call.params.args[..] {
            [Expr::Literal(value, _)] if function == "count" && !value.is_null() => "*".to_owned(),
            [Expr::ScalarFunction(key)] if key.name() == "$float_key" => {
                self.spell(key.args.first()?)?
            }
            [argument] => self.spell(argument)?,
            _ => return None,
        };
        Some(format!("{function}({argument})"))
    }

    pub fn operand(&self, expr: &Expr) -> Option<String> {
        let is_closed = matches!(
            expr,
            Expr::Column(_) | Expr::Literal(..) | Expr::Cast(_) | Expr::Case(_)
        );
        self.spell(expr)
            .map(|text| if is_closed { text } else { format!("({text})") })
    }

    fn binary(&self, left: &Expr, operator: &str, right: &Expr) -> Option<String> {
        Some(format!(
            "{} {operator} {}",
            self.operand(left)?,
            self.operand(right)?
        ))
    }

    fn list(&self, all: &[Expr]) -> Option<String> {
        Some(
            all.iter()
                .map(|it| self.spell(it))
                .collect::<Option<Vec<_>>>()?
                .join(", "),
        )
    }

    fn cast(&self, value: &Expr, ty: &SqlType) -> Option<String> {
        Some(format!(
            "CAST({} AS {})",
            self.spell(value)?,
            spell_type(ty)
        ))
    }

    fn case(&self, case: &Case) -> Option<String> {
        // The planner itself puts TRUE there.
        if case
            .expr
            .as_deref()
            .is_some_and(|it| it.as_literal() != Some(&ScalarValue::Boolean(Some(true))))
        {
            return None;
        }
        // It also puts the right side of an AND or an OR in one, to spare it the rows that the left decides.
        if let ([(guard, right)], None) = (&case.when_then_expr[..], &case.else_expr)
            && matches!(**guard, Expr::IsNotFalse(_) | Expr::IsNotTrue(_))
        {
            return self.operand(right);
        }
        let mut text = "CASE".to_owned();
        for (condition, result) in &case.when_then_expr {
            text += &format!(
                " WHEN {} THEN {}",
                self.spell(condition)?,
                self.spell(result)?
            );
        }
        if let Some(otherwise) = &case.else_expr {
            text += &format!(" ELSE {}", self.spell(otherwise)?);
        }
        Some(text + " END")
    }

    /// The last argument of one of our functions only carries the type of its result.
    fn call(&self, call: &ScalarFunction) -> Option<String> {
        match (call.name(), call.args.split_last()?.1) {
            ("$add", [left, right]) => self.binary(left, "+", right),
            ("$subtract", [left, right]) => self.binary(left, "-", right),
            ("$multiply", [left, right]) => self.binary(left, "*", right),
            ("$divide", [left, right]) => self.binary(left, "/", right),
            ("$negate", [value]) => Some(format!("- {}", self.operand(value)?)),
            ("$coalesce", values) => Some(format!("coalesce({})", self.list(values)?)),
            ("$cast", [value, description]) => {
                let description = description.as_literal()?.try_as_str()??;
                let (_, to, ..): (SqlType, SqlType, String, i64) =
                    serde_json::from_str(description).ok()?;
                self.cast(value, &to)
            }
            _ => None,
        }
    }
}

fn operator(op: Operator) -> Option<String> {
    use Operator::{And, Divide, Eq, Gt, GtEq, Lt, LtEq, Minus, Multiply, NotEq, Or, Plus};
    matches!(
        op,
        Eq | NotEq | Lt | LtEq | Gt | GtEq | And | Or | Plus | Minus | Multiply | Divide
    )
    .then(|| op.to_string())
}
