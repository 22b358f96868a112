//! The special functions behind the normal and beta distributions. Every loop is bounded.

use std::f64::consts::{FRAC_2_SQRT_PI, TAU};

/// Beyond this the continued fraction converges quickly, and before it the series does.
const ERF_TAIL: f64 = 2.0;

pub(super) fn erf(x: f64) -> f64 {
    if x.abs() >= ERF_TAIL {
        return (1.0 - erfc(x.abs())).copysign(x);
    }
    let series = (1..=40).rev().fold(1.0, |rest, n| {
        1.0 + rest * 2.0 * x * x / f64::from(2 * n + 1)
    });
    FRAC_2_SQRT_PI * x * (-x * x).exp() * series
}

fn erfc(x: f64) -> f64 {
    if x < ERF_TAIL {
        return 1.0 - erf(x);
    }
    let fraction = (1..=80)
        .rev()
        .fold(x, |rest, n| x + f64::from(n) / 2.0 / rest);
    FRAC_2_SQRT_PI / 2.0 * (-x * x).exp() / fraction
}

pub(super) fn inverse_erf(y: f64) -> f64 {
    let x = match y.abs() {
        1.0.. => f64::INFINITY,
        size @ 0.5.. => least(6.0, |x| erfc(x) <= 1.0 - size),
        size => least(1.0, |x| erf(x) >= size),
    };
    x.copysign(y)
}

/// The least double from zero to `limit` that passes a test which all greater ones pass too.
/// Such doubles are in the order of their bits, so halving takes at most 64 steps.
pub(super) fn least(limit: f64, passes: impl Fn(f64) -> bool) -> f64 {
    let (mut low, mut high) = (0_u64, limit.to_bits());
    while low < high {
        let middle = low.midpoint(high);
        if passes(f64::from_bits(middle)) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    f64::from_bits(low)
}

/// What Stirling's formula lacks of `ln Γ(x)`, for a positive `x`.
fn stirling_error(mut x: f64) -> f64 {
    const SERIES: [f64; 5] = [12.0, -360.0, 1260.0, -1680.0, 1188.0];
    let mut steps = 0.0;
    while x < 20.0 {
        steps += (x + 0.5) * x.recip().ln_1p() - 1.0;
        x += 1.0;
    }
    let series = (SERIES.iter().rev()).fold(0.0, |rest, divisor| divisor.recip() + rest / (x * x));
    steps + series / x
}

/// The regularized incomplete beta function, for positive `a` and `b` and an `x` from 0 to 1.
pub(super) fn beta(a: f64, b: f64, x: f64) -> f64 {
    if x <= 0.0 || x >= 1.0 {
        x.abs()
    } else if x < (a + 1.0) / (a + b + 2.0) {
        lower_beta(a, b, x, 1.0 - x)
    } else {
        1.0 - lower_beta(b, a, 1.0 - x, x)
    }
}

/// By Lentz's method. It is NaN if that does not settle, which takes parameters of billions.
fn lower_beta(a: f64, b: f64, x: f64, rest: f64) -> f64 {
    const MOST_TERMS: u32 = 20_000;
    let total = a + b;
    let exponent = a * (x * total / a).ln() + b * (rest * total / b).ln() + stirling_error(total)
        - stirling_error(a)
        - stirling_error(b);
    let scale = exponent.exp() * (b / (TAU * a * total)).sqrt();
    let nonzero = |value: f64| if value == 0.0 { 1e-300 } else { value };
    let (mut fraction, mut upper, mut lower) = (1.0, 1.0, 0.0);
    for term in 1..MOST_TERMS {
        let (n, m) = (f64::from(term), f64::from(term / 2));
        let numerator = if term % 2 == 1 {
            -(a + m) * (total + m)
        } else {
            m * (b - m)
        };
        let coefficient = numerator * x / ((a + (n - 1.0)) * (a + n));
        upper = nonzero(1.0 + coefficient / upper);
        lower = nonzero(1.0 + coefficient * lower).recip();
        fraction *= upper * lower;
        if fraction.is_nan() || (upper * lower - 1.0).abs() < 2.0 * f64::EPSILON {
            return scale / fraction;
        }
    }
    f64::NAN
}
