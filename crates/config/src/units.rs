//! Sizes and durations as Trino writes them: `512MB`, `1.5h`.

use std::str::FromStr;
use std::time::Duration;

/// Bytes. As in Trino, `1kB` is 1024 of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct DataSize(pub u64);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TimeSpan(pub Duration);

fn scaled(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let (number, unit) = text.split_at(text.find(|c: char| c.is_ascii_alphabetic())?);
    let (_, factor) = units
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit.trim()))?;
    number
        .trim()
        .parse::<f64>()
        .ok()
        .filter(|number| *number >= 0.0)
        .map(|number| number * factor)
}

impl FromStr for DataSize {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let power = |exponent| 1024f64.powi(exponent);
        let units = [
            ("B", 1.0),
            ("kB", power(1)),
            ("MB", power(2)),
            ("GB", power(3)),
            ("TB", power(4)),
            ("PB", power(5)),
        ];
        scaled(text, &units)
            .map(|bytes| Self(bytes as u64))
            .ok_or("expected a size such as 512MB or 4GB")
    }
}

impl FromStr for TimeSpan {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let units = [
            ("ns", 1e-9),
            ("us", 1e-6),
            ("ms", 1e-3),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
            ("d", 86400.0),
        ];
        scaled(text, &units)
            .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            .map(Self)
            .ok_or("expected a duration such as 500ms, 30s or 5m")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_trinos_spellings() {
        assert_eq!("1.5GB".parse(), Ok(DataSize(3 << 29)));
        assert_eq!("64 mb".parse(), Ok(DataSize(64 << 20)));
        assert_eq!("2.5m".parse(), Ok(TimeSpan(Duration::from_secs(150))));
        for bad in ["", "4", "GB", "-1GB", "4GiB"] {
            assert!(bad.parse::<DataSize>().is_err(), "{bad}");
        }
    }
}
