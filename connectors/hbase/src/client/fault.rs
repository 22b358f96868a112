//! What can go wrong, and how long each kind is tried again.

use std::fmt::Display;
use std::time::{Duration, Instant};

use super::Settings;

pub type Result<T> = std::result::Result<T, Fault>;

/// How long a region may be on its way, or a server busy.
const PATIENCE: Duration = Duration::from_secs(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// The exceptions of a cluster that is rearranging itself, or catching up.
const PASSING: &[&str] = &[
    "CallDroppedException",
    "CallQueueTooBigException",
    "LeaseException",
    "MasterNotRunningException",
    "MultiActionResultTooLarge",
    "NotServingRegionException",
    "OutOfOrderScannerNextException",
    "PleaseHoldException",
    "RegionMovedException",
    "RegionOpeningException",
    "RegionServerAbortedException",
    "RegionServerStoppedException",
    "RegionTooBusyException",
    "RpcThrottlingException",
    "ScannerResetException",
    "ServerNotRunningYetException",
    "UnknownScannerException",
    "WrongRegionException",
];

#[derive(Debug, Clone)]
pub struct Fault {
    pub message: String,
    class: String,
    outlook: Outlook,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Outlook {
    Final,
    /// Worth the configured number of retries.
    Uncertain,
    Passing,
}

impl Fault {
    fn new(outlook: Outlook, message: impl Display) -> Self {
        Self {
            message: message.to_string(),
            class: String::new(),
            outlook,
        }
    }

    pub(super) fn lasting(message: impl Display) -> Self {
        Self::new(Outlook::Final, message)
    }

    pub(super) fn uncertain(message: impl Display) -> Self {
        Self::new(Outlook::Uncertain, message)
    }

    pub(super) fn passing(message: impl Display) -> Self {
        Self::new(Outlook::Passing, message)
    }

    pub(super) fn malformed(what: impl Display) -> Self {
        Self::lasting(format!("HBase sent what cannot be read: {what}"))
    }

    /// `text` is the exception's message, or its stack trace.
    pub(super) fn thrown(full_class: &str, text: &str, is_final: bool) -> Self {
        let class = full_class.rsplit(['.', '$']).next().unwrap_or_default();
        let line = text.lines().next().unwrap_or_default();
        let said = line.trim_start_matches(full_class).trim_start_matches(": ");
        if said == "Authentication is required" {
            return Self::lasting("HBase asks for Kerberos, which is not supported");
        }
        let outlook = match (PASSING.contains(&class), is_final) {
            (true, _) => Outlook::Passing,
            (_, true) => Outlook::Final,
            _ => Outlook::Uncertain,
        };
        Self {
            class: class.to_owned(),
            ..Self::new(outlook, format!("{class}: {said}"))
        }
    }

    /// Whether HBase threw the exception of that simple name.
    pub fn is(&self, class: &str) -> bool {
        self.class == class
    }
}

impl From<prost::DecodeError> for Fault {
    fn from(error: prost::DecodeError) -> Self {
        Self::malformed(error)
    }
}

/// The failures since the last progress.
#[derive(Default)]
pub(super) struct Retries {
    first: Option<Instant>,
    all: u32,
    uncertain: u32,
}

impl Retries {
    /// Waits until the next attempt is due, or gives the fault back.
    pub async fn after(&mut self, fault: Fault, settings: &Settings) -> Result<()> {
        let waited = self.first.get_or_insert_with(Instant::now).elapsed();
        self.uncertain += u32::from(fault.outlook == Outlook::Uncertain);
        let gives_up = match fault.outlook {
            Outlook::Final => true,
            Outlook::Uncertain => self.uncertain > settings.retries,
            Outlook::Passing => waited > PATIENCE,
        };
        if gives_up {
            return Err(fault);
        }
        tracing::debug!(fault = fault.message, "asking HBase again");
        let pause = settings.pause.saturating_mul(1 << self.all.min(16));
        self.all += 1;
        tokio::time::sleep(pause.min(LONGEST_PAUSE.max(settings.pause))).await;
        Ok(())
    }
}
