//! The share of rows that a condition lets through.

use std::collections::BTreeMap;
use std::ops::Bound;

use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use tributary_spi::{Domain, Range, Value};

use super::values::number;
use super::{Rows, Values};
use crate::domains::exact_domain;

/// The shares for what statistics say nothing of.
const EQUAL: f64 = 0.05;
const MATCHING: f64 = 0.1;
const OTHER: f64 = 0.35;

impl Rows {
    pub fn filtered(mut self, condition: &Expr) -> Self {
        let (domains, others) = self.by_column(condition);
        let mut count = self.count;
        count *= others
            .iter()
            .map(|term| self.term_share(term))
            .product::<f64>();
        for (column, domain) in domains {
            count *= self.columns[column].narrow(&domain);
        }
        self.with_count(count)
    }

    pub fn share(&self, condition: &Expr) -> f64 {
        let (domains, others) = self.by_column(condition);
        let simple = domains
            .iter()
            .map(|(column, domain)| self.columns[*column].clone().narrow(domain));
        simple
            .chain(others.iter().map(|term| self.term_share(term)))
            .product()
    }

    /// The terms on each single column as one domain, since they are not independent, and the others.
    fn by_column<'a>(&self, condition: &'a Expr) -> (BTreeMap<usize, Domain>, Vec<&'a Expr>) {
        let (mut domains, mut others) = (BTreeMap::<usize, Domain>::new(), Vec::new());
        for term in split_conjunction(condition) {
            match exact_domain(term, self.schema.as_arrow()) {
                Some((column, domain)) => {
                    let held = domains.entry(column).or_insert_with(Domain::all);
                    *held = held.intersect(&domain);
                }
                None => others.push(term),
            }
        }
        (domains, others)
    }

    fn term_share(&self, term: &Expr) -> f64 {
        let one_of = |value: &Expr| {
            let values = self.values(value);
            if values.has_distinct {
                1.0 / values.spread.distinct
            } else {
                EQUAL
            }
        };
        let negated = |is_negated: bool, share: f64| if is_negated { 1.0 - share } else { share };
        match term {
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => match op {
                Operator::Or => {
                    let (left, right) = (self.share(left), self.share(right));
                    left + right - left * right
                }
                Operator::Eq | Operator::IsNotDistinctFrom => {
                    one_of(left).min(one_of(right)).max(1e-4)
                }
                Operator::NotEq | Operator::IsDistinctFrom => 1.0 - EQUAL,
                _ => OTHER,
            },
            Expr::Not(inner) => (1.0 - self.share(inner)).max(EQUAL),
            Expr::InList(list) => negated(
                list.negated,
                (one_of(&list.expr) * list.list.len() as f64).min(0.5),
            ),
            Expr::Like(like) => negated(like.negated, MATCHING),
            Expr::IsNull(_) => MATCHING,
            Expr::IsNotNull(_) | Expr::Literal(..) => 1.0,
            _ => OTHER,
        }
    }
}

impl Values {
    /// Leaves the values in the domain, and returns their share of the rows.
    fn narrow(&mut self, domain: &Domain) -> f64 {
        let is_known = self.has_distinct || self.bounds().is_some();
        let one_value = if is_known {
            1.0 / self.spread.distinct
        } else {
            EQUAL.max(1.0 / self.spread.distinct)
        };
        let of_values = match (domain.values(), domain.other_values().values()) {
            (Some(values), _) => values.len() as f64 * one_value,
            (_, Some(others)) => (1.0 - others.len() as f64 * one_value).max(one_value),
            _ => domain
                .ranges()
                .iter()
                .map(|range| self.range_share(range).max(one_value))
                .sum(),
        };
        let of_values = of_values.min(1.0);
        let nulls = if self.has_nulls {
            self.spread.nulls
        } else {
            self.spread.nulls.max(0.01)
        };
        let of_nulls = if domain.null_passes() { nulls } else { 0.0 };
        let share = of_values * (1.0 - self.spread.nulls) + of_nulls;

        self.spread.distinct = (self.spread.distinct * of_values).max(1.0);
        self.spread.universe = (self.spread.universe * of_values).max(1.0);
        self.spread.nulls = of_nulls / share.max(f64::MIN_POSITIVE);
        if let Some(low) = domain
            .ranges()
            .first()
            .and_then(|range| Range::value_at(&range.low))
        {
            self.min = self.min.take().max(Some(low.clone()));
        }
        if let Some(high) = domain
            .ranges()
            .last()
            .and_then(|range| Range::value_at(&range.high))
        {
            self.max = Some(
                self.max
                    .take()
                    .map_or(high.clone(), |max| max.min(high.clone())),
            );
        }
        share.min(1.0)
    }

    fn range_share(&self, range: &Range) -> f64 {
        let Some((min, max)) = self.bounds() else {
            return if range.as_point().is_some() {
                0.0
            } else {
                OTHER
            };
        };
        let end = |bound: &Bound<Value>, inward: f64| {
            let step = if matches!(bound, Bound::Excluded(_)) {
                inward
            } else {
                0.0
            };
            Some(number(Range::value_at(bound)?)? + step)
        };
        let low = end(&range.low, 1.0).map_or(min, |low| low.max(min));
        let high = end(&range.high, -1.0).map_or(max, |high| high.min(max));
        (high - low + 1.0).max(0.0) / (max - min + 1.0)
    }
}
