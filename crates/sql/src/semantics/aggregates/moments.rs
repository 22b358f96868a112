//! Statistics of one or two columns, from sums of deviations that merge without losing digits.

use arrow::array::{ArrayRef, Float64Array};
use arrow::compute::cast;
use tributary_spi::Result;

use super::fold::{Fold, Groups};
use super::packed::{Packed, packed_fields};
use crate::semantics::arguments::Arguments;
use crate::semantics::number::canonical;

pub(super) trait Moments: Packed + Default + Copy + Send + Sync + 'static {
    /// Those of one row. A statistic of one column is given its value twice.
    fn of(first: f64, second: f64) -> Self;

    fn count(&self) -> f64;

    /// Neither is empty.
    fn with(self, other: Self) -> Self;
}

/// Gives its result from the moments of at least one row.
pub(super) struct Statistic<M>(pub fn(M) -> Option<f64>);

fn combine<M: Moments>(state: &mut M, other: M) {
    if state.count() == 0.0 {
        *state = other;
    } else if other.count() > 0.0 {
        *state = state.with(other);
    }
}

impl<M: Moments> Fold for Statistic<M> {
    type State = M;

    fn add(&self, args: &Arguments, groups: Groups<'_, M>) -> Result<()> {
        let (first, second) = (args.floats(0)?, args.optional(1, Arguments::floats)?);
        let second = second.as_ref().unwrap_or(&first);
        groups.each_row(args.nulls(), |state, row| {
            combine(state, M::of(first.at(row), second.at(row)));
            Ok(())
        })
    }

    fn merge(&self, state: &mut M, other: M) -> Result<()> {
        combine(state, other);
        Ok(())
    }

    fn finish(&self, states: &[M], out: &Arguments) -> Result<ArrayRef> {
        let results: Float64Array = states
            .iter()
            .map(|&state| self.0(state).filter(|_| state.count() > 0.0).map(canonical))
            .collect();
        Ok(cast(&results, out.result_type())?)
    }
}

/// How far a value is from itself.
fn own_deviation(value: f64) -> f64 {
    if value.is_finite() { 0.0 } else { f64::NAN }
}

fn finite(value: f64) -> Option<f64> {
    value.is_finite().then_some(value)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Logarithms {
    count: f64,
    sum: f64,
}

packed_fields!(Logarithms { count, sum });

impl Moments for Logarithms {
    fn of(value: f64, _: f64) -> Self {
        Self {
            count: 1.0,
            sum: value.ln(),
        }
    }

    fn count(&self) -> f64 {
        self.count
    }

    fn with(self, other: Self) -> Self {
        Self {
            count: self.count + other.count,
            sum: self.sum + other.sum,
        }
    }
}

impl Logarithms {
    pub fn geometric_mean(self) -> Option<f64> {
        Some((self.sum / self.count).exp())
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Spread {
    count: f64,
    mean: f64,
    squares: f64,
}

packed_fields!(Spread {
    count,
    mean,
    squares
});

impl Moments for Spread {
    fn of(value: f64, _: f64) -> Self {
        Self {
            count: 1.0,
            mean: value,
            squares: own_deviation(value),
        }
    }

    fn count(&self) -> f64 {
        self.count
    }

    fn with(self, other: Self) -> Self {
        let (count, gap) = (self.count + other.count, other.mean - self.mean);
        let shift = gap * other.count / count;
        Self {
            count,
            mean: self.mean + shift,
            squares: self.squares + other.squares + gap * shift * self.count,
        }
    }
}

impl Spread {
    pub fn of_population(self) -> Option<f64> {
        Some(self.squares / self.count)
    }

    pub fn of_sample(self) -> Option<f64> {
        (self.count > 1.0).then(|| self.squares / (self.count - 1.0))
    }
}

#[derive(Clone, Copy, Default)]
pub(super) struct Shape {
    spread: Spread,
    cubes: f64,
    fourth_powers: f64,
}

packed_fields!(Shape {
    spread,
    cubes,
    fourth_powers
});

impl Moments for Shape {
    fn of(value: f64, _: f64) -> Self {
        Self {
            spread: Spread::of(value, value),
            ..Self::default()
        }
    }

    fn count(&self) -> f64 {
        self.spread.count
    }

    /// Pébay's formulas.
    fn with(self, other: Self) -> Self {
        let (a, b) = (self.count(), other.count());
        let (a_squares, b_squares) = (self.spread.squares, other.spread.squares);
        let gap = other.spread.mean - self.spread.mean;
        let step = gap / (a + b);
        let between = gap * step * a * b;
        Self {
            spread: self.spread.with(other.spread),
            cubes: self.cubes
                + other.cubes
                + between * step * (a - b)
                + 3.0 * step * (a * b_squares - b * a_squares),
            fourth_powers: self.fourth_powers
                + other.fourth_powers
                + between * step * step * (a * a - a * b + b * b)
                + 6.0 * step * step * (a * a * b_squares + b * b * a_squares)
                + 4.0 * step * (a * other.cubes - b * self.cubes),
        }
    }
}

impl Shape {
    /// That of the population.
    pub fn skewness(self) -> Option<f64> {
        let Spread { count, squares, .. } = self.spread;
        (count > 2.0).then(|| count.sqrt() * self.cubes / squares.powf(1.5))
    }

    /// The unbiased estimate of the excess.
    pub fn kurtosis(self) -> Option<f64> {
        let Spread { count, squares, .. } = self.spread;
        let of_population = count * self.fourth_powers / (squares * squares);
        let correction = (count - 1.0) / ((count - 2.0) * (count - 3.0));
        (count > 3.0).then_some(correction * ((count + 1.0) * of_population - 3.0 * (count - 1.0)))
    }
}

/// The dependent column comes first.
#[derive(Clone, Copy, Default)]
pub(super) struct Pairs {
    y: Spread,
    x: Spread,
    products: f64,
}

packed_fields!(Pairs { y, x, products });

impl Moments for Pairs {
    fn of(y: f64, x: f64) -> Self {
        Self {
            y: Spread::of(y, y),
            x: Spread::of(x, x),
            products: own_deviation(y) + own_deviation(x),
        }
    }

    fn count(&self) -> f64 {
        self.x.count
    }

    fn with(self, other: Self) -> Self {
        let (y, x) = (self.y.with(other.y), self.x.with(other.x));
        let shift = (other.x.mean - self.x.mean) * other.count() / x.count;
        let between = (other.y.mean - self.y.mean) * shift * self.count();
        Self {
            y,
            x,
            products: self.products + other.products + between,
        }
    }
}

impl Pairs {
    pub fn covariance_of_population(self) -> Option<f64> {
        Some(self.products / self.count())
    }

    pub fn covariance_of_sample(self) -> Option<f64> {
        (self.count() > 1.0).then(|| self.products / (self.count() - 1.0))
    }

    pub fn correlation(self) -> Option<f64> {
        finite(self.products / self.x.squares.sqrt() / self.y.squares.sqrt())
    }

    pub fn slope(self) -> Option<f64> {
        finite(self.products / self.x.squares)
    }

    pub fn intercept(self) -> Option<f64> {
        finite(self.y.mean - self.slope()? * self.x.mean)
    }
}
