//! The settings that the figures of one run speak for.

use serde::{Deserialize, Serialize};
use tributary_exec::{Measure, Observation, Signature, SplitSize, Tuning};

const CPU_MICROS_PER_TASK: u64 = 200_000;
const LONG_SPLIT_NANOS: u64 = 500_000_000;
const SHORT_SPLIT_NANOS: u64 = 1_000_000;
const MANY_SPLITS: u64 = 32;
const ONE_FILE_BYTES: u64 = 128 << 20;

/// One run, as far as the next can learn from it. The history stores it.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    /// Of the query with its session's properties.
    pub(super) key: Signature,
    pub(super) used: Tuning,
    /// What its figures speak for, if that is something else.
    pub(super) wanted: Option<Tuning>,
    pub(super) time: Time,
    pub(super) failure: Option<Failure>,
    pub(super) peak_memory_bytes: u64,
    pub(super) rows: Vec<Measure>,
    pub(super) shares: Vec<Measure>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Time {
    pub(super) micros: u64,
    pub(super) cpu_micros: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum Failure {
    /// It met a limit of memory or time.
    Resources,
    Other,
}

impl Run {
    pub fn new(
        key: Signature,
        used: Tuning,
        seen: &Observation,
        figures: &crate::Record,
        micros: u64,
        workers: usize,
    ) -> Self {
        let mut wanted = used.clone();
        if seen.is_misjudged {
            wanted.measures.rows.extend(
                seen.rows
                    .iter()
                    .map(|Measure(name, rows)| (name.exact, *rows)),
            );
            wanted.measures.shares.extend(
                seen.shares
                    .iter()
                    .map(|Measure(name, share)| (name.exact, *share)),
            );
        }
        // The other figures are worth little while they are those of a bad plan.
        if wanted == used {
            let tasks =
                ((figures.cpu_micros / CPU_MICROS_PER_TASK) as usize).clamp(1, workers.max(1));
            if tasks >= 2 * seen.tasks || 2 * tasks <= seen.tasks {
                wanted.tasks = Some(tasks);
            }
            wanted.split_size = match (
                used.split_size,
                seen.file_cpu_nanos.checked_div(seen.file_splits),
            ) {
                (SplitSize::Usual, Some(LONG_SPLIT_NANOS..)) => SplitSize::Smaller,
                (SplitSize::Usual, Some(..SHORT_SPLIT_NANOS))
                    if seen.file_splits >= MANY_SPLITS =>
                {
                    SplitSize::Larger
                }
                (size, _) => size,
            };
        }
        wanted.has_one_writer =
            (seen.writers > 1 || used.has_one_writer) && seen.written_bytes < ONE_FILE_BYTES;
        Self {
            key,
            wanted: Some(wanted).filter(|it| *it != used),
            used,
            time: Time {
                micros,
                cpu_micros: figures.cpu_micros,
            },
            peak_memory_bytes: figures.peak_memory_bytes,
            rows: seen.rows.clone(),
            shares: seen.shares.clone(),
            failure: None,
        }
    }

    pub fn failed(key: Signature, used: Tuning, micros: u64, lacked_resources: bool) -> Self {
        let failure = Some(if lacked_resources {
            Failure::Resources
        } else {
            Failure::Other
        });
        Self {
            key,
            used,
            time: Time {
                micros,
                cpu_micros: 0,
            },
            failure,
            ..Self::default()
        }
    }
}
