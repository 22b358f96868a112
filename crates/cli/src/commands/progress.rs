//! How far a statement is, on one line of standard error.

use std::io::{IsTerminal, Write, stderr};
use std::time::{Duration, Instant};

use tributary_client::Stats;

/// Back to the start of the line, and clear it.
const ERASE: &str = "\r\x1b[K";
const INTERVAL: Duration = Duration::from_millis(200);

pub struct Progress {
    pub stats: Stats,
    /// When to show it next.
    pub due: Instant,
    started: Instant,
    on_terminal: bool,
    is_shown: bool,
}

impl Progress {
    pub fn start() -> Self {
        Self {
            stats: Stats::default(),
            due: Instant::now() + INTERVAL,
            started: Instant::now(),
            on_terminal: stderr().is_terminal(),
            is_shown: false,
        }
    }

    pub fn show(&mut self) {
        self.due = Instant::now() + INTERVAL;
        if self.on_terminal {
            let Stats {
                state,
                completed_splits,
                total_splits,
                ..
            } = &self.stats;
            let state = state.escape_debug();
            let _ = write!(
                stderr(),
                "{ERASE}{state} {}, {completed_splits}/{total_splits} splits",
                self.work()
            );
            self.is_shown = true;
        }
    }

    pub fn hide(&mut self) {
        if std::mem::take(&mut self.is_shown) {
            let _ = write!(stderr(), "{ERASE}");
        }
    }

    /// Such as `1.25s, scanned 6.0M rows, 48.0MB`.
    pub fn work(&self) -> String {
        let time = format!("{:.2}s", self.started.elapsed().as_secs_f64());
        if self.stats.processed_rows == 0 {
            return time;
        }
        let rows = abbreviated(self.stats.processed_rows, 1000);
        let bytes = abbreviated(self.stats.processed_bytes, 1024);
        format!("{time}, scanned {rows} rows, {bytes}B")
    }
}

pub fn count_of_rows(count: u64) -> String {
    format!("{count} {}", if count == 1 { "row" } else { "rows" })
}

fn abbreviated(number: u64, step: u64) -> String {
    let units = ["K", "M", "G", "T"]
        .into_iter()
        .zip(1..)
        .map(|(unit, power)| (unit, step.pow(power)));
    match units.take_while(|(_, size)| number >= *size).last() {
        Some((unit, size)) => format!("{:.1}{unit}", number as f64 / size as f64),
        None => number.to_string(),
    }
}
