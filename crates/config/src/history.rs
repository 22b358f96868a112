//! The keys of the query history, and of the advisor that reads it.

use std::time::Duration;

use url::Url;

use crate::{DataSize, Properties, Result, TimeSpan};

const DAY: Duration = Duration::from_secs(24 * 3600);
const LEAST_HISTORY_BYTES: u64 = 16 << 10;

#[derive(Clone)]
pub struct HistoryConfig {
    pub is_on: bool,
    pub max_bytes: u64,
    /// Whether queries are tuned by it, unless a session says otherwise.
    pub tunes: bool,
    /// A quicker query is not worth tuning.
    pub min_tuned_time: Duration,
}

#[derive(Clone)]
pub struct AdvisorConfig {
    /// `None` if it looks only when asked.
    pub interval: Option<Duration>,
    pub user: String,
    /// The kinds of proposal that need no approval.
    pub auto_apply: Vec<String>,
    /// It may hold a secret.
    pub webhook: Option<Url>,
    pub waiting_time: Duration,
    pub min_runs: usize,
    /// A catalog and a schema in it.
    pub view_schema: Option<(String, String)>,
    pub refresh_interval: Option<Duration>,
    pub unused_after: Duration,
    pub keep_dropped: Duration,
}

fn span(config: &mut Properties, key: &str, default: Duration) -> Result<Duration> {
    Ok(config.parsed(key)?.map_or(default, |TimeSpan(time)| time))
}

impl HistoryConfig {
    pub(crate) fn take(config: &mut Properties) -> Result<Self> {
        let max_bytes = config
            .parsed("history.max-size")?
            .map_or(64 << 20, |DataSize(bytes)| bytes);
        if max_bytes < LEAST_HISTORY_BYTES {
            return Err(config.invalid(
                "history.max-size",
                "must be at least 16kB; history.enabled=false keeps none",
            ));
        }
        Ok(Self {
            is_on: config.flag("history.enabled")?.unwrap_or(true),
            max_bytes,
            tunes: config.flag("history.tuning.enabled")?.unwrap_or(true),
            min_tuned_time: span(config, "history.tuning.min-time", Duration::from_millis(20))?,
        })
    }
}

impl AdvisorConfig {
    pub const KINDS: [&str; 5] = ["view", "index", "compaction", "recompression", "drop"];

    pub(crate) fn take(config: &mut Properties) -> Result<Self> {
        let kinds = config
            .text("advisor.auto-apply")
            .unwrap_or_default()
            .to_lowercase();
        let kinds = kinds.split(',').map(str::trim).filter(|it| !it.is_empty());
        let auto_apply: Vec<_> = kinds.map(str::to_owned).collect();
        if auto_apply
            .iter()
            .any(|it| !Self::KINDS.contains(&it.as_str()))
        {
            return Err(config.invalid(
                "advisor.auto-apply",
                format_args!("must list some of {}", Self::KINDS.join(", ")),
            ));
        }
        let webhook = config.text("advisor.webhook-url").map(|text| {
            let url = Url::parse(&text)
                .ok()
                .filter(|it| matches!(it.scheme(), "http" | "https"));
            url.ok_or_else(|| config.invalid("advisor.webhook-url", "must be an http or https URL"))
        });
        let webhook = webhook.transpose()?;
        let view_schema = config.text("advisor.view-schema").map(|text| {
            let names = text
                .split_once('.')
                .map(|(catalog, schema)| (catalog.to_lowercase(), schema.to_lowercase()));
            names.ok_or_else(|| config.invalid("advisor.view-schema", "must be catalog.schema"))
        });
        let view_schema = view_schema.transpose()?;
        let unless_zero = |time: Duration| Some(time).filter(|it| !it.is_zero());
        Ok(Self {
            interval: unless_zero(span(config, "advisor.interval", DAY / 24)?),
            user: config
                .text("advisor.user")
                .unwrap_or_else(|| "tributary-advisor".to_owned()),
            auto_apply,
            waiting_time: span(
                config,
                "advisor.waiting-time",
                if webhook.is_some() {
                    DAY
                } else {
                    Duration::ZERO
                },
            )?,
            webhook,
            min_runs: config
                .parsed("advisor.min-runs")?
                .map_or(3, std::num::NonZeroUsize::get),
            view_schema,
            refresh_interval: unless_zero(span(
                config,
                "advisor.refresh-interval",
                Duration::from_secs(60),
            )?),
            unused_after: span(config, "advisor.unused-after", 30 * DAY)?,
            keep_dropped: span(config, "advisor.keep-dropped", 30 * DAY)?,
        })
    }
}
