//! The part of a scan's predicate that one file's statistics can be trusted with.
//!
//! The result is true for every row for which the predicate is. It compares bare columns of the
//! file with literals of their stored types, because DataFusion prunes through casts that do not
//! keep order and knows nothing of NaN. `None` stands for a filter that rules nothing out.

use std::ops::Bound;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float32Array, Float64Array};
use arrow::datatypes::{DataType, TimeUnit};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, IsNullExpr, LikeExpr, Literal,
    NotExpr, lit,
};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Domain, SqlType, Value};

use super::schema::{FileSchema, StoredColumn};
use crate::conform::holds;
use crate::matching::Wanted;
use crate::read::FileRead;

type Expr = Arc<dyn PhysicalExpr>;

/// A longer `IN` list is tested by its least and greatest value.
const MAX_VALUES_TESTED: usize = 32;
/// The same for the keys of a join, which the coordinator has tested row groups with in full.
const MAX_KEYS_TESTED: usize = 4;

pub struct Pruning<'a> {
    pub read: &'a FileRead,
    pub schema: &'a FileSchema,
}

impl Pruning<'_> {
    /// For the request's predicate and the keys of joins.
    pub fn of_request(&self) -> Option<Expr> {
        let request = &self.read.request;
        let of_keys = request.scan.constraint.keys().filter_map(|(column, keys)| {
            let position = request
                .scan
                .columns
                .iter()
                .position(|read| *read == column)?;
            self.within(position, &keys.domain)
        });
        let of_predicate = request
            .predicate
            .as_ref()
            .and_then(|predicate| self.filter(predicate));
        of_keys.fold(of_predicate, |all, one| both(all, Some(one)))
    }

    fn within(&self, position: usize, domain: &Domain) -> Option<Expr> {
        let column = self
            .read
            .stored_column(position)
            .filter(|_| !domain.null_passes())?
            .column;
        let stored = self.column(&(Arc::new(Column::new(&column.name, position)) as Expr))?;
        let compare = |op, value: &Value| self.compare(stored, op, &value.to_scalar(&column.ty)?);
        let end = |op, bound: &Bound<Value>| match bound {
            Bound::Included(value) | Bound::Excluded(value) => compare(op, value),
            Bound::Unbounded => None,
        };
        match domain
            .values()
            .filter(|values| values.len() <= MAX_KEYS_TESTED)
        {
            Some(values) => any(values.into_iter().map(|value| compare(Operator::Eq, value))),
            None => both(
                end(Operator::GtEq, &domain.ranges().first()?.low),
                end(Operator::LtEq, &domain.ranges().last()?.high),
            ),
        }
    }

    /// The filter of a top-N is taken as it now stands.
    fn filter(&self, expr: &Expr) -> Option<Expr> {
        if let Some(current) = expr.snapshot().ok()? {
            self.filter(&current)
        } else if let Some(binary) = expr.downcast_ref::<BinaryExpr>() {
            let (left, op, right) = (binary.left(), *binary.op(), binary.right());
            match (op, literal(left), literal(right)) {
                (Operator::And, ..) => both(self.filter(left), self.filter(right)),
                (Operator::Or, ..) => any([left, right].into_iter().map(|side| self.filter(side))),
                (_, _, Some(value)) => self.compare(self.column(left)?, op, value),
                (_, Some(value), _) => self.compare(self.column(right)?, op.swap()?, value),
                _ => None,
            }
        } else if let Some(list) = expr.downcast_ref::<InListExpr>() {
            self.one_of(
                self.column(list.expr()).filter(|_| !list.negated())?,
                list.list(),
            )
        } else if let Some(like) = expr.downcast_ref::<LikeExpr>() {
            let column = self.column(like.expr()).filter(|column| {
                column.bounds_hold && !like.negated() && !like.case_insensitive()
            })?;
            let pattern = literal(like.pattern())?
                .try_as_str()?
                .filter(|pattern| !pattern.contains('\\'))?;
            Some(Arc::new(LikeExpr::new(
                false,
                false,
                reference(column),
                lit(ScalarValue::Utf8View(Some(pattern.to_owned()))),
            )))
        } else if let Some(test) = expr.downcast_ref::<IsNullExpr>() {
            let column = self
                .column(test.arg())
                .filter(|column| column.nulls_counted)?;
            Some(Arc::new(IsNullExpr::new(reference(column))))
        } else if let Some(test) = expr.downcast_ref::<IsNotNullExpr>() {
            let column = self
                .column(test.arg())
                .filter(|column| column.nulls_counted)?;
            Some(Arc::new(IsNotNullExpr::new(reference(column))))
        } else if let Some(not) = expr.downcast_ref::<NotExpr>() {
            self.compare(
                self.column(not.arg())?,
                Operator::Eq,
                &ScalarValue::Boolean(Some(false)),
            )
        } else if let Some(value) = literal(expr) {
            (*value != ScalarValue::Boolean(Some(true))).then(|| lit(false))
        } else {
            self.compare(
                self.column(expr)?,
                Operator::Eq,
                &ScalarValue::Boolean(Some(true)),
            )
        }
    }

    /// The stored column whose values `expr` has, perhaps in a wider type.
    fn column(&self, expr: &Expr) -> Option<&StoredColumn> {
        let (inner, cast_type) = match expr.downcast_ref::<CastExpr>() {
            Some(cast) => (
                cast.expr(),
                Some(
                    SqlType::from_arrow(cast.cast_type())
                        .ok()
                        .filter(|ty| ty.arrow_type() == *cast.cast_type())?,
                ),
            ),
            None => (expr, None),
        };
        let wanted = self
            .read
            .stored_column(inner.downcast_ref::<Column>()?.index())?;
        let stored = self.schema.find(wanted)?;
        let stored_type = stored.ty.as_ref().ok()?;
        let keeps_values =
            |ty: &SqlType| ty == stored_type || (!ty.is_float() && holds(ty, stored_type));
        (wanted.keeps_values(stored_type) && cast_type.as_ref().is_none_or(keeps_values))
            .then_some(stored)
    }

    fn compare(&self, column: &StoredColumn, op: Operator, value: &ScalarValue) -> Option<Expr> {
        use Operator::{Eq, Gt, GtEq, IsNotDistinctFrom, Lt, LtEq, NotEq};
        let op = if op == IsNotDistinctFrom { Eq } else { op };
        if !column.bounds_hold
            || value.is_null()
            || !matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq)
        {
            return None;
        }
        let stored_type = column.field.data_type();
        let test = |op, value| Some(binary(reference(column), op, lit(value)));
        let nearest = value
            .cast_to(stored_type)
            .ok()
            .filter(|nearest| !nearest.is_null())?;
        match &nearest {
            // A bound may have either zero in place of the other.
            ScalarValue::Float32(Some(number)) if !number.is_normal() => None,
            ScalarValue::Float64(Some(number)) if !number.is_normal() => None,
            ScalarValue::Float16(_) => None,
            _ if stored_type.is_floating() && op != Eq && !self.drops_nan(column) => None,
            // The table's microsecond stands for a thousand stored values.
            ScalarValue::TimestampNanosecond(Some(first), zone) => {
                let last =
                    ScalarValue::TimestampNanosecond(Some(first.checked_add(999)?), zone.clone());
                match op {
                    Eq => both(test(GtEq, nearest), test(LtEq, last)),
                    LtEq | Gt => test(op, last),
                    _ => test(op, nearest),
                }
            }
            _ if *stored_type == DataType::Time64(TimeUnit::Nanosecond) => None,
            _ if nearest.cast_to(&value.data_type()).ok()? == *value => test(op, nearest),
            // No stored value lies between the literal and `nearest`, which may be on either side of it.
            _ => match op {
                Lt | LtEq => test(LtEq, nearest),
                Gt | GtEq => test(GtEq, nearest),
                Eq => test(Eq, nearest),
                _ => None,
            },
        }
    }

    fn one_of(&self, column: &StoredColumn, list: &[Expr]) -> Option<Expr> {
        let mut values = list.iter().map(literal).collect::<Option<Vec<_>>>()?;
        if values.len() <= MAX_VALUES_TESTED {
            return any(values
                .into_iter()
                .map(|value| self.compare(column, Operator::Eq, value)));
        }
        values.retain(|value| !value.is_null());
        let least = values
            .iter()
            .copied()
            .reduce(|a, b| if b < a { b } else { a })?;
        let greatest = values
            .iter()
            .copied()
            .reduce(|a, b| if b > a { b } else { a })?;
        both(
            self.compare(column, Operator::GtEq, least),
            self.compare(column, Operator::LtEq, greatest),
        )
    }

    /// Arrow orders NaN beyond all numbers, on the side of its sign, and a file's bounds leave it out.
    fn drops_nan(&self, column: &StoredColumn) -> bool {
        let is_it = |wanted: &Wanted<'_>| wanted.find(&self.schema.index) == Some(column.index);
        let Some(wanted) = self.read.stored_columns().find(is_it) else {
            return false;
        };
        [1.0, -1.0].into_iter().all(|sign: f32| {
            let nan: ArrayRef = match column.field.data_type() {
                DataType::Float32 => Arc::new(Float32Array::from(vec![f32::NAN.copysign(sign)])),
                _ => Arc::new(Float64Array::from(vec![f64::NAN.copysign(sign.into())])),
            };
            self.read.drops_all_rows_with(Some((wanted.index, nan)))
        })
    }
}

fn both(left: Option<Expr>, right: Option<Expr>) -> Option<Expr> {
    left.into_iter()
        .chain(right)
        .reduce(|left, right| binary(left, Operator::And, right))
}

fn any(alternatives: impl Iterator<Item = Option<Expr>>) -> Option<Expr> {
    alternatives
        .collect::<Option<Vec<_>>>()?
        .into_iter()
        .reduce(|left, right| binary(left, Operator::Or, right))
}

fn binary(left: Expr, op: Operator, right: Expr) -> Expr {
    Arc::new(BinaryExpr::new(left, op, right))
}

fn reference(column: &StoredColumn) -> Expr {
    Arc::new(Column::new(column.field.name(), column.index))
}

fn literal(expr: &Expr) -> Option<&ScalarValue> {
    expr.downcast_ref::<Literal>().map(Literal::value)
}
