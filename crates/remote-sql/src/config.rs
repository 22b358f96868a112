//! The catalog keys that all databases share.

use std::num::NonZeroU16;
use std::path::Path;
use std::time::Duration;

use itertools::Itertools;
use tributary_config::{ForeignKeys, Properties, Result, TimeSpan};
use tributary_spi::SqlType;

use crate::{Allowed, Login, UrlSyntax};

pub const MAX_CONNECTIONS_KEY: &str = "jdbc.connection.pool.maxTotal";
pub const DROP_KEY: &str = "allow-drop-table";
const URL_KEY: &str = "connection-url";
const DECIMAL_SCALE_KEY: &str = "decimal-default-scale";

const DEFAULT_MAX_CONNECTIONS: NonZeroU16 = NonZeroU16::new(50).unwrap();
const DEFAULT_MAX_WAIT: Duration = Duration::from_secs(30);
const DEFAULT_CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Leaves room for the product of three such numbers in a decimal's 38 digits.
const DEFAULT_DECIMAL_SCALE: u8 = 10;

const FOREIGN_KEYS: ForeignKeys = ForeignKeys {
    without_effect: &[
        "bootstrap.quiet",
        "case-insensitive-name-matching",
        "case-insensitive-name-matching.cache-ttl",
        "complex-join-pushdown.enabled",
        "domain-compaction-threshold",
        "dynamic-filtering.",
        "experimental.join-pushdown.",
        "fetch-size",
        "insert.non-transactional-insert.enabled",
        "jdbc.bulk-list-columns.enabled",
        "jdbc.connection.pool.",
        "jdbc.pushdown-module",
        "jdbc.table-split-fields",
        "jdbc.table-split-stepCalc-refresh-interval",
        "jdbc.table-split-stepCalc-threads",
        "join-pushdown.",
        "metadata-cache-enabled",
        "metadata-cache-maximum-size",
        "metadata-cache-ttl",
        "metadata.",
        "query.comment-format",
        "query.reuse-connection",
        "remote-query-async-cancellation.enabled",
        "use-connection-pool",
        "write.",
    ],
    only_as: &["credential-provider.type=INLINE"],
    refused: &[
        "case-insensitive-name-matching.config-file",
        "case-insensitive-name-matching.config-file.",
        "connection-credential-file",
        "encrypted-properties",
        "keystore-",
        "password-credential-name",
        "user-credential-name",
    ],
};

pub struct SourceConfig {
    pub login: Login,
    pub(crate) pool: PoolLimits,
    pub(crate) types: TypeRules,
    /// Whether to ask the source for the statistics of columns.
    pub(crate) statistics: bool,
    /// `None` if nothing but filters and limits is sent.
    pub(crate) pushdown: Option<Allowed>,
    pub(crate) reads_ranges: bool,
    pub(crate) drops_tables: bool,
    pub(crate) metadata_lifetime: Duration,
}

#[derive(Debug, Clone, Copy)]
pub struct PoolLimits {
    pub max_connections: NonZeroU16,
    pub max_wait: Duration,
    pub connect_timeout: Duration,
}

impl SourceConfig {
    /// Takes the shared keys and refuses any that is left, so a connector takes its own first.
    pub fn read(mut properties: Properties, syntax: &UrlSyntax, base_dir: &Path) -> Result<Self> {
        let url = properties.required(URL_KEY)?;
        let url = syntax
            .parse(&url, base_dir)
            .map_err(|problem| properties.invalid(URL_KEY, problem))?;
        for name in &url.ignored {
            let problem = format!("has the parameter '{name}', which has no effect in Tributary");
            tracing::warn!("{}", properties.invalid(URL_KEY, problem));
        }
        let login = Login {
            user: properties.text("connection-user").or(url.login.user),
            password: properties
                .text("connection-password")
                .or(url.login.password),
            ..url.login
        };
        let timeout_key = format!("{}.connection-timeout", syntax.name());
        let pool = PoolLimits {
            max_connections: properties
                .parsed(MAX_CONNECTIONS_KEY)?
                .unwrap_or(DEFAULT_MAX_CONNECTIONS),
            // openLooKeng's -1 is for ever, which could hang a query.
            max_wait: properties
                .parsed::<i64>("jdbc.connection.pool.maxWaitMillis")?
                .and_then(|millis| millis.try_into().ok())
                .map_or(DEFAULT_MAX_WAIT, Duration::from_millis),
            connect_timeout: properties
                .parsed::<TimeSpan>(&timeout_key)?
                .map(|span| span.0)
                .or(url.connect_timeout)
                .unwrap_or(DEFAULT_CONNECT_TIMEOUT),
        };
        let types = TypeRules::read(&mut properties)?;
        let statistics = properties.flag("statistics.enabled")?.unwrap_or(true);
        let mut is_on = |key| Ok(properties.flag(key)?.unwrap_or(true));
        let allowed = Allowed {
            aggregates: is_on("aggregation-pushdown.enabled")?,
            expressions: is_on("complex-expression-pushdown.enabled")?,
            joins: is_on("join-pushdown.enabled")?,
            top_n: is_on("topn-pushdown.enabled")?,
        };
        let pushdown = is_on("jdbc.pushdown-enabled")?.then_some(allowed);
        let reads_ranges = is_on("jdbc.table-split-enabled")?;
        let drops_tables = is_on(DROP_KEY)?;
        let metadata_lifetime = properties.parsed("metadata.cache-ttl")?;
        properties.finish_with(&[&FOREIGN_KEYS])?;
        Ok(Self {
            login,
            pool,
            types,
            statistics,
            pushdown,
            reads_ranges,
            drops_tables,
            metadata_lifetime: metadata_lifetime.map_or(Duration::ZERO, |TimeSpan(time)| time),
        })
    }
}

/// The meaning of a key that takes one of a few words, in any case.
pub fn choice<T: Copy>(
    properties: &mut Properties,
    key: &str,
    words: &[(&str, T)],
) -> Result<Option<T>> {
    let Some(written) = properties.text(key) else {
        return Ok(None);
    };
    match words
        .iter()
        .find(|(word, _)| word.eq_ignore_ascii_case(&written))
    {
        Some((_, meaning)) => Ok(Some(*meaning)),
        None => {
            let known = words.iter().map(|(word, _)| word).join(" or ");
            Err(properties.invalid(key, format!("must be {known}, not '{written}'")))
        }
    }
}

/// What to do with columns that no SQL type holds.
#[derive(Debug)]
pub struct TypeRules {
    pub(crate) unsupported_as_varchar: bool,
    /// The source's names of types that are read as text even if they are supported.
    pub(crate) forced_to_varchar: Vec<String>,
    /// The greatest scale of a decimal that is too wide; `None` if those are unsupported.
    overflow_scale: Option<u8>,
    rounds: bool,
}

/// The type that a source's decimal is read as.
#[derive(Debug)]
pub struct DecimalFit {
    pub ty: SqlType,
    /// Set if the source is to round its values to this many fraction digits.
    pub round_to: Option<u8>,
}

impl TypeRules {
    fn read(properties: &mut Properties) -> Result<Self> {
        let handlings = [("IGNORE", false), ("CONVERT_TO_VARCHAR", true)];
        let unsupported_as_varchar =
            choice(properties, "unsupported-type-handling", &handlings)? == Some(true);
        let forced = properties
            .text("jdbc-types-mapped-to-varchar")
            .unwrap_or_default();
        let scale = properties.parsed::<u8>(DECIMAL_SCALE_KEY)?;
        if scale > Some(SqlType::MAX_DECIMAL_PRECISION) {
            return Err(properties.invalid(DECIMAL_SCALE_KEY, "must be at most 38"));
        }
        let mappings = [("STRICT", false), ("ALLOW_OVERFLOW", true)];
        let overflow_scale = match choice(properties, "decimal-mapping", &mappings)? {
            Some(true) => Some(scale.unwrap_or(0)),
            // Trino would leave the column out without a word.
            None if !unsupported_as_varchar => Some(scale.unwrap_or(DEFAULT_DECIMAL_SCALE)),
            _ => None,
        };
        let roundings = [("UNNECESSARY", false), ("HALF_UP", true)];
        Ok(Self {
            unsupported_as_varchar,
            forced_to_varchar: forced
                .split(',')
                .map(|name| name.trim().to_lowercase())
                .collect(),
            overflow_scale,
            rounds: choice(properties, "decimal-rounding-mode", &roundings)? == Some(true),
        })
    }

    /// `declared` is the source's precision and scale, if the column has them.
    pub fn decimal(&self, declared: Option<(u16, u16)>) -> Option<DecimalFit> {
        let widest = SqlType::MAX_DECIMAL_PRECISION;
        let (precision, scale) = declared.unwrap_or((u16::MAX, u16::MAX));
        let narrow = |digits: u16| u8::try_from(digits).unwrap_or(u8::MAX);
        let (precision, scale) = (narrow(precision.max(scale)), narrow(scale));
        if precision <= widest {
            return Some(DecimalFit {
                ty: SqlType::decimal(precision, scale),
                round_to: None,
            });
        }
        let kept = self.overflow_scale?.min(scale);
        let round_to = (self.rounds && kept < scale).then_some(kept);
        Some(DecimalFit {
            ty: SqlType::decimal(widest, kept),
            round_to,
        })
    }
}
