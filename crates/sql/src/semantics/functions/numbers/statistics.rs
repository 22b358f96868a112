//! Distribution functions, confidence intervals and the similarity of sparse vectors.

use std::collections::HashMap;
use std::f64::consts::SQRT_2;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::Float64Type;
use tributary_spi::Result;

use super::distributions::{beta, erf, inverse_erf, least};
use crate::semantics::arguments::{Arguments, wrong_layout};
use crate::semantics::collections::Collections;
use crate::semantics::kernel::Kernel;
use crate::semantics::number::{canonical, require};
use crate::semantics::signature::Parameter::{Bigint, Double, MapOf, Varchar};
use crate::semantics::signature::returns::DOUBLE;
use crate::semantics::signature::{Function, Parameter};

const THREE_DOUBLES: &[Parameter] = &[Double, Double, Double];
const VECTOR: Parameter = MapOf(&Varchar, &Double);

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["normal_cdf"],
        THREE_DOUBLES,
        DOUBLE,
        Kernel::new("$normal_cdf", |args| of_three(args, normal_cdf)),
    ),
    Function::kernel(
        &["inverse_normal_cdf"],
        THREE_DOUBLES,
        DOUBLE,
        Kernel::new("$inverse_normal_cdf", |args| {
            of_three(args, inverse_normal_cdf)
        }),
    ),
    Function::kernel(
        &["beta_cdf"],
        THREE_DOUBLES,
        DOUBLE,
        Kernel::new("$beta_cdf", |args| of_three(args, beta_cdf)),
    ),
    Function::kernel(
        &["inverse_beta_cdf"],
        THREE_DOUBLES,
        DOUBLE,
        Kernel::new("$inverse_beta_cdf", |args| of_three(args, inverse_beta_cdf)),
    ),
    Function::kernel(
        &["wilson_interval_lower"],
        &[Bigint, Bigint, Double],
        DOUBLE,
        Kernel::new("$wilson_lower", |args| wilson_bound(args, -1.0)),
    ),
    Function::kernel(
        &["wilson_interval_upper"],
        &[Bigint, Bigint, Double],
        DOUBLE,
        Kernel::new("$wilson_upper", |args| wilson_bound(args, 1.0)),
    ),
    Function::kernel(
        &["cosine_similarity"],
        &[VECTOR, VECTOR],
        DOUBLE,
        Kernel::new("$cosine_similarity", cosine_similarity),
    ),
];

fn of_three(args: &Arguments, function: fn(f64, f64, f64) -> Result<f64>) -> Result<ArrayRef> {
    let (first, second, third) = (args.floats(0)?, args.floats(1)?, args.floats(2)?);
    args.map_floats(|row| function(first.at(row), second.at(row), third.at(row)))
}

fn normal_cdf(mean: f64, deviation: f64, value: f64) -> Result<f64> {
    require(deviation > 0.0, "The standard deviation must be positive")?;
    Ok((1.0 + erf((value - mean) / (deviation * SQRT_2))) / 2.0)
}

fn inverse_normal_cdf(mean: f64, deviation: f64, probability: f64) -> Result<f64> {
    require(
        probability > 0.0 && probability < 1.0,
        "The probability must be strictly between 0 and 1",
    )?;
    require(deviation > 0.0, "The standard deviation must be positive")?;
    Ok(mean + deviation * SQRT_2 * inverse_erf(2.0 * probability - 1.0))
}

fn check_beta(a: f64, b: f64, fraction: f64) -> Result<()> {
    require(
        (0.0..=1.0).contains(&fraction),
        "The third argument must be between 0 and 1",
    )?;
    require(a > 0.0 && b > 0.0, "a, b must be > 0")
}

fn beta_cdf(a: f64, b: f64, value: f64) -> Result<f64> {
    check_beta(a, b, value)?;
    Ok(beta(a, b, value))
}

fn inverse_beta_cdf(a: f64, b: f64, probability: f64) -> Result<f64> {
    check_beta(a, b, probability)?;
    Ok(if probability == 1.0 {
        1.0
    } else if beta(a, b, a / (a + b)).is_nan() {
        f64::NAN
    } else {
        least(1.0, |value| beta(a, b, value) >= probability)
    })
}

fn wilson_bound(args: &Arguments, side: f64) -> Result<ArrayRef> {
    let (successes, trials, scores) = (args.integers(0)?, args.integers(1)?, args.floats(2)?);
    args.map_floats(|row| {
        let (successes, trials, z) = (successes.at(row), trials.at(row), scores.at(row));
        require(successes >= 0, "number of successes must not be negative")?;
        require(trials > 0, "number of trials must be positive")?;
        require(
            successes <= trials,
            "number of successes must not be larger than number of trials",
        )?;
        require(z >= 0.0, "z-score must not be negative")?;
        let n = trials as f64;
        let p = successes as f64 / n;
        let spread = z * (p * (1.0 - p) / n + z * z / (4.0 * n * n)).sqrt();
        Ok((p + z * z / (2.0 * n) + side * spread) / (1.0 + z * z / n))
    })
}

/// The coordinates of a row's vector, each with its dimension's name. Unknown if one is NULL.
fn vector<'a>(maps: &'a Collections, row: usize) -> Result<Option<Vec<(&'a str, f64)>>> {
    let (names, coordinates) = (maps.map_keys()?.as_string_view_opt())
        .zip(maps.elements.as_primitive_opt::<Float64Type>())
        .ok_or_else(|| wrong_layout(&maps.elements))?;
    let entry = |place| {
        (coordinates.is_valid(place)).then(|| (names.value(place), coordinates.value(place)))
    };
    Ok(maps.at(row).map(entry).collect())
}

fn length(vector: &[(&str, f64)]) -> f64 {
    let squares = vector.iter().map(|(_, value)| value * value);
    squares.sum::<f64>().sqrt()
}

fn cosine_similarity(args: &Arguments) -> Result<ArrayRef> {
    let (left, right) = (Collections::new(args, 0)?, Collections::new(args, 1)?);
    let (values, nulls) = args.map_rows(|row| {
        let Some((left, right)) = vector(&left, row)?.zip(vector(&right, row)?) else {
            return Ok(None);
        };
        let others: HashMap<_, _> = right.iter().copied().collect();
        let product = (left.iter())
            .filter_map(|(name, value)| Some(value * others.get(name)?))
            .fold(0.0, |sum, term| sum + term);
        Ok(Some(canonical(product / (length(&left) * length(&right)))))
    })?;
    args.finish(values, nulls)
}
