//! What is guessed of one column.

use arrow::datatypes::DataType;
use itertools::Itertools;
use tributary_spi::{ColumnEstimate, Value};

const VIEW_BYTES: f64 = 16.0;
const USUAL_CONTENT_BYTES: f64 = 12.0;

/// How many different values a column has, and among how many.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Spread {
    pub distinct: f64,
    /// What `distinct` was before filters on other columns thinned the rows.
    pub universe: f64,
    pub is_counted: bool,
    /// The size of the table that it comes from, which also tells that table from others.
    pub table_rows: f64,
    /// The same for the largest table that has a column equal to it.
    pub largest_table_rows: f64,
    /// How many of its own table's rows are left.
    pub rows_left: f64,
    /// The share of rows that are NULL.
    pub nulls: f64,
}

impl Spread {
    pub fn of_table(distinct: f64, rows: f64) -> Self {
        let distinct = distinct.min(rows).max(1.0);
        Self {
            distinct,
            universe: distinct,
            is_counted: false,
            table_rows: rows,
            largest_table_rows: rows,
            rows_left: rows,
            nulls: 0.0,
        }
    }

    pub fn within(self, rows: f64) -> Self {
        Self {
            distinct: self.distinct.min(rows),
            rows_left: self.rows_left.min(rows),
            ..self
        }
    }

    pub fn looks_unique(&self) -> bool {
        self.universe >= 0.9 * self.table_rows
    }

    /// How many different combinations of these columns there are in so many rows.
    pub fn combinations(columns: &[Self], rows: f64) -> f64 {
        let by_table = columns
            .iter()
            .into_group_map_by(|column| column.table_rows as u64);
        let of_table = |columns: &Vec<&Self>| {
            let product: f64 = columns.iter().map(|column| column.distinct).product();
            let rows_left = columns.iter().map(|column| column.rows_left);
            product.min(rows_left.fold(1.0, f64::max))
        };
        let possible: f64 = by_table
            .values()
            .map(of_table)
            .sorted_by(f64::total_cmp)
            .product();
        let possible = possible.min(super::MOST_ROWS);
        let met_by_chance = possible * -(-rows / possible).exp_m1();
        let at_least = columns
            .iter()
            .map(|column| column.distinct)
            .fold(1.0, f64::max);
        met_by_chance.max(at_least).min(rows)
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Values {
    pub spread: Spread,
    pub min: Option<Value>,
    pub max: Option<Value>,
    /// The bytes that one takes in memory.
    pub width: f64,
    /// Which figures come from statistics, and are not mere defaults.
    pub has_distinct: bool,
    pub has_nulls: bool,
    content_bytes: Option<f64>,
}

pub(crate) fn number(value: &Value) -> Option<f64> {
    match value {
        Value::Boolean(value) => Some(u8::from(*value).into()),
        Value::Integer(value) => Some(*value as f64),
        Value::Decimal(value) => Some(*value as f64),
        Value::Text(_) => None,
    }
}

impl Values {
    pub fn unknown(layout: &DataType, rows: f64) -> Self {
        Self::of_table(layout, None, rows)
    }

    pub fn of_table(layout: &DataType, estimate: Option<&ColumnEstimate>, rows: f64) -> Self {
        let estimate = estimate.cloned().unwrap_or_default();
        let content_bytes = estimate.bytes.map(|bytes| bytes as f64 / rows);
        let mut values = Self {
            spread: Spread::of_table(rows, rows),
            min: estimate.min,
            max: estimate.max,
            width: match (layout, layout.primitive_width()) {
                (DataType::Boolean, _) => 1.0,
                (_, Some(width)) => width as f64,
                _ => VIEW_BYTES + content_bytes.unwrap_or(USUAL_CONTENT_BYTES),
            },
            has_distinct: estimate.distinct.is_some(),
            has_nulls: estimate.nulls.is_some(),
            content_bytes,
        };
        let nulls = estimate.nulls.map_or(0.0, |nulls| (nulls as f64).min(rows));
        let told = estimate.distinct.map_or(rows, |distinct| distinct as f64);
        let in_range = values.bounds().map_or(rows, |(min, max)| max - min + 1.0);
        values.spread = Spread {
            is_counted: estimate.counted,
            nulls: nulls / rows,
            ..Spread::of_table(told.min(in_range).min(rows - nulls), rows)
        };
        values
    }

    pub fn bounds(&self) -> Option<(f64, f64)> {
        let (min, max) = (number(self.min.as_ref()?)?, number(self.max.as_ref()?)?);
        (min <= max).then_some((min, max))
    }

    pub fn union(&self, rows: f64, other: &Self, other_rows: f64) -> Self {
        let (one, another) = (self.spread, other.spread);
        let both = |one: &Option<Value>, another: &Option<Value>| one.clone().zip(another.clone());
        // Constants tell the inputs apart. Other columns mostly hold the same kind of thing in each.
        let merged = |one: f64, another: f64| one.max(another) + f64::from(one.min(another) == 1.0);
        Self {
            spread: Spread {
                distinct: merged(one.distinct, another.distinct),
                universe: merged(one.universe, another.universe),
                is_counted: one.is_counted && another.is_counted,
                table_rows: one.table_rows + another.table_rows,
                largest_table_rows: one.table_rows + another.table_rows,
                rows_left: one.rows_left + another.rows_left,
                nulls: (one.nulls * rows + another.nulls * other_rows) / (rows + other_rows),
            },
            min: both(&self.min, &other.min).map(|(one, another)| one.min(another)),
            max: both(&self.max, &other.max).map(|(one, another)| one.max(another)),
            has_distinct: self.has_distinct && other.has_distinct,
            has_nulls: self.has_nulls && other.has_nulls,
            ..*self
        }
    }

    pub fn to_estimate(&self, rows: f64) -> ColumnEstimate {
        let whole = |amount: f64| amount.round() as u64;
        let distinct = if self.spread.nulls < 1.0 {
            self.spread.distinct
        } else {
            0.0
        };
        ColumnEstimate {
            min: self.min.clone(),
            max: self.max.clone(),
            nulls: self.has_nulls.then(|| whole(self.spread.nulls * rows)),
            distinct: self.has_distinct.then(|| whole(distinct)),
            counted: self.spread.is_counted,
            bytes: self.content_bytes.map(|bytes| whole(bytes * rows)),
        }
    }
}
