//! Tells whether two results have the same rows, without holding them.

use std::time::Duration;

use datafusion::common::ScalarValue;
use itertools::Itertools;
use tributary_spi::Result;

use super::unmet;

/// Of a sum of floats, beside the sum of their sizes.
const FLOAT_TOLERANCE: f64 = 1e-9;

/// The count and the checksum of a result's rows, and then for each sum of floats its total and its total size.
/// With the CPU time that it took.
#[derive(Debug)]
pub(super) struct Fingerprint(pub Vec<ScalarValue>, pub Duration);

impl Fingerprint {
    pub(super) fn query(rows: &str, are_floats: &[bool]) -> String {
        let names = || (0..are_floats.len()).map(|position| format!("c{position}"));
        let (floats, exact): (Vec<_>, Vec<_>) = names()
            .zip(are_floats)
            .partition(|(_, is_float)| **is_float);
        let exact = exact
            .into_iter()
            .map(|(name, _)| name)
            .chain(["0".to_owned()])
            .join(", ");
        let floats = floats
            .iter()
            .map(|(name, _)| format!(", sum({name}), sum(abs({name}))"))
            .join("");
        format!(
            "SELECT count(*), checksum(ROW({exact})){floats} FROM ({rows}) AS checked ({})",
            names().join(", ")
        )
    }

    pub(super) fn agrees_with(&self, other: &Self) -> bool {
        let floats_agree = |(own, others): (&[ScalarValue], &[ScalarValue])| match (own, others) {
            (
                [
                    ScalarValue::Float64(Some(one)),
                    ScalarValue::Float64(Some(size)),
                ],
                [ScalarValue::Float64(Some(other)), _],
            ) if size.is_finite() => (one - other).abs() <= FLOAT_TOLERANCE * size,
            _ => own == others,
        };
        self.0.get(..2) == other.0.get(..2)
            && self
                .0
                .chunks(2)
                .zip(other.0.chunks(2))
                .skip(1)
                .all(floats_agree)
    }

    /// Says what was checked.
    pub(super) fn require_same(&self, after: &Self) -> Result<String> {
        let rows = |it: &Self| it.0.first().map(ToString::to_string).unwrap_or_default();
        match self.agrees_with(after) {
            true => Ok(format!(
                "The check gave the same {} rows before and after",
                rows(self)
            )),
            false => Err(unmet(format!(
                "The check gave other results: {} rows before, and {} after",
                rows(self),
                rows(after)
            ))),
        }
    }
}

#[test]
fn only_sums_of_floats_may_differ_and_only_slightly() {
    let of = |rows: i64, checksum: u8, sum: f64| {
        Fingerprint(
            vec![
                rows.into(),
                ScalarValue::Binary(Some(vec![checksum])),
                sum.into(),
                1000.0.into(),
            ],
            Duration::ZERO,
        )
    };
    let before = of(5, 7, 10.0);
    assert!(before.require_same(&of(5, 7, 10.000_000_000_1)).is_ok());
    for after in [
        of(6, 7, 10.0),
        of(5, 8, 10.0),
        of(5, 7, 10.001),
        of(5, 7, f64::NAN),
    ] {
        assert!(before.require_same(&after).is_err(), "{after:?}");
    }
}
