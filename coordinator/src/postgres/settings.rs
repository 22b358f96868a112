//! The engine's session, and PostgreSQL's run-time parameters that are views of it.

use std::collections::BTreeMap;

use tributary_config::TimeSpan;
use tributary_spi::{Isolation, Session, Transaction, Zone};

use super::failure::{Failure, Result};
use crate::session_defaults::force_zone;

pub const SERVER_VERSION: &str = "17.0";
const TIME_LIMIT: &str = "query_max_run_time";
const CHOSEN_ZONE: &str = "time_zone_id";
const MAX_VALUE_BYTES: usize = 1000;

/// A parameter with one value, and the other spellings of that value.
const FIXED: &[(&str, &str, &[&str])] = &[
    ("bytea_output", "hex", &[]),
    (
        "client_encoding",
        "UTF8",
        &["UTF-8", "UNICODE", "SQL_ASCII"],
    ),
    (
        "DateStyle",
        "ISO, MDY",
        &["ISO", "ISO,MDY", "ISO, DMY", "ISO, YMD"],
    ),
    ("in_hot_standby", "off", &[]),
    ("integer_datetimes", "on", &[]),
    ("IntervalStyle", "postgres", &[]),
    ("is_superuser", "off", &[]),
    ("max_identifier_length", "255", &[]),
    ("max_index_keys", "32", &[]),
    ("server_encoding", "UTF8", &[]),
    ("server_version", SERVER_VERSION, &[]),
    ("server_version_num", "170000", &[]),
    ("standard_conforming_strings", "on", &["true"]),
];

/// Floats always have all their digits, and no notice is ever sent.
const WITHOUT_EFFECT: &[(&str, &str)] = &[
    ("client_min_messages", "notice"),
    ("extra_float_digits", "1"),
];

const OF_THE_SESSION: &[&str] = &[
    "application_name",
    "default_transaction_isolation",
    "default_transaction_read_only",
    "search_path",
    "statement_timeout",
    "TimeZone",
    "transaction_isolation",
    "transaction_read_only",
];

/// A client is told of these at the start, and whenever they change.
pub const REPORTED: &[&str] = &[
    "application_name",
    "client_encoding",
    "DateStyle",
    "default_transaction_read_only",
    "in_hot_standby",
    "integer_datetimes",
    "IntervalStyle",
    "is_superuser",
    "server_encoding",
    "server_version",
    "standard_conforming_strings",
    "TimeZone",
];

#[derive(Clone)]
pub struct Settings {
    pub session: Session,
    /// What a transaction begins as.
    pub defaults: Transaction,
    forced_zone: Option<String>,
    without_effect: BTreeMap<&'static str, String>,
}

pub fn names() -> impl Iterator<Item = &'static str> {
    let fixed = FIXED.iter().map(|(name, ..)| *name);
    let without_effect = WITHOUT_EFFECT.iter().map(|(name, _)| *name);
    fixed
        .chain(without_effect)
        .chain(OF_THE_SESSION.iter().copied())
}

/// A parameter's name in its own spelling.
pub fn named(name: &str) -> Result<&'static str> {
    names()
        .find(|known| known.eq_ignore_ascii_case(name))
        .ok_or_else(|| {
            let message = format!(
                "Unknown configuration parameter '{name}'. Session properties are set with SET SESSION"
            );
            Failure::new("42704", message)
        })
}

pub fn isolation_named(name: &str) -> Option<Isolation> {
    [
        Isolation::ReadUncommitted,
        Isolation::ReadCommitted,
        Isolation::RepeatableRead,
        Isolation::Serializable,
    ]
    .into_iter()
    .find(|level| level.name().eq_ignore_ascii_case(name))
}

impl Settings {
    pub fn new(session: Session, forced_zone: Option<String>) -> Self {
        Self {
            session,
            forced_zone,
            defaults: Transaction::default(),
            without_effect: WITHOUT_EFFECT
                .iter()
                .map(|(name, value)| (*name, (*value).to_owned()))
                .collect(),
        }
    }

    /// The session for one statement.
    pub fn statement_session(&self) -> Session {
        let mut session = self.session.clone();
        if self.defaults.read_only {
            session.transaction.get_or_insert(self.defaults);
        }
        session
    }

    /// Undoes a change of the zone, if the config forces one.
    pub fn keep_forced_zone(&mut self) {
        force_zone(self.forced_zone.as_deref(), &mut self.session);
    }

    pub fn zone(&self) -> Result<Zone> {
        Ok(Zone::of_session(&self.session)?)
    }

    /// `name` is one of [`names`].
    pub fn get(&self, name: &str) -> String {
        let session = &self.session;
        let transaction = session.transaction.unwrap_or(self.defaults);
        let switch = |on| if on { "on" } else { "off" }.to_owned();
        match name {
            "application_name" => session.source.clone().unwrap_or_default(),
            "default_transaction_isolation" => self.defaults.isolation.name().to_lowercase(),
            "default_transaction_read_only" => switch(self.defaults.read_only),
            "search_path" => session.schema.as_deref().map(quoted).unwrap_or_default(),
            "statement_timeout" => {
                let limit = session.properties.get(TIME_LIMIT);
                limit.map_or("0", String::as_str).to_owned()
            }
            "TimeZone" => session.zone_name().to_owned(),
            "transaction_isolation" => transaction.isolation.name().to_lowercase(),
            "transaction_read_only" => switch(transaction.read_only),
            _ => match FIXED.iter().find(|(fixed, ..)| *fixed == name) {
                Some((_, value, _)) => (*value).to_owned(),
                None => self.without_effect.get(name).cloned().unwrap_or_default(),
            },
        }
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let name = named(name)?;
        if value.len() > MAX_VALUE_BYTES {
            let message = format!("The value of '{name}' has more than {MAX_VALUE_BYTES} bytes");
            return Err(Failure::new("22023", message));
        }
        let invalid = || Failure::new("22023", format!("Invalid value for '{name}': '{value}'"));
        let session = &mut self.session;
        match name {
            "application_name" => session.source = (!value.is_empty()).then(|| value.to_owned()),
            "default_transaction_isolation" => {
                self.defaults.isolation = isolation_named(value).ok_or_else(invalid)?;
            }
            "default_transaction_read_only" => {
                self.defaults.read_only = flag(value).ok_or_else(invalid)?;
            }
            "search_path" => session.schema = first_schema(value),
            "statement_timeout" => {
                let (text, TimeSpan(limit)) = time_limit(value).ok_or_else(invalid)?;
                if limit.is_zero() {
                    session.properties.remove(TIME_LIMIT);
                } else {
                    session.properties.insert(TIME_LIMIT.to_owned(), text);
                }
            }
            "TimeZone" => {
                session.time_zone = Some(zone(value).ok_or_else(invalid)?.to_string());
                session.properties.remove(CHOSEN_ZONE);
                self.keep_forced_zone();
            }
            // Outside a transaction these two end with their own statement.
            "transaction_isolation" => {
                let isolation = isolation_named(value).ok_or_else(invalid)?;
                if let Some(open) = &mut session.transaction {
                    open.isolation = isolation;
                }
            }
            "transaction_read_only" => {
                let read_only = flag(value).ok_or_else(invalid)?;
                if let Some(open) = &mut session.transaction {
                    open.read_only = read_only;
                }
            }
            _ => match FIXED.iter().find(|(fixed, ..)| *fixed == name) {
                Some((_, only, spellings)) => {
                    let mut accepted = spellings.iter().chain([only]);
                    if !accepted.any(|spelling| spelling.eq_ignore_ascii_case(value)) {
                        return Err(Failure::not_supported(format!(
                            "'{name}' is always '{only}'"
                        )));
                    }
                }
                None => drop(self.without_effect.insert(name, value.to_owned())),
            },
        }
        Ok(())
    }

    /// Goes back to earlier settings. Prepared statements are not settings, and stay.
    pub fn restore(&mut self, earlier: Self) {
        let prepared = std::mem::take(&mut self.session.prepared_statements);
        *self = earlier;
        self.session.prepared_statements = prepared;
    }

    /// A copy for [`Settings::restore`].
    pub fn save(&mut self) -> Self {
        let prepared = std::mem::take(&mut self.session.prepared_statements);
        let saved = self.clone();
        self.session.prepared_statements = prepared;
        saved
    }
}

pub fn flag(text: &str) -> Option<bool> {
    match text.to_ascii_lowercase().as_str() {
        "t" | "true" | "y" | "yes" | "on" | "1" => Some(true),
        "f" | "false" | "n" | "no" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// A name, in quotes if it needs them.
pub fn quoted(name: &str) -> String {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
    if name.chars().all(plain) && name.starts_with(|c: char| !c.is_ascii_digit()) {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// A session has one schema.
fn first_schema(path: &str) -> Option<String> {
    path.split(',')
        .map(|name| name.trim().trim_matches('"').to_lowercase())
        .find(|name| !["", "$user", "pg_catalog", "pg_temp"].contains(&name.as_str()))
}

/// A bare number counts milliseconds.
fn time_limit(text: &str) -> Option<(String, TimeSpan)> {
    let text = match text.parse::<u32>() {
        Ok(millis) => format!("{millis}ms"),
        Err(_) => text.replace("min", "m"),
    };
    let span = text.parse().ok()?;
    Some((text, span))
}

/// pgjdbc sends a fixed offset as POSIX writes it, in which `GMT-08:00` lies east of Greenwich.
fn zone(name: &str) -> Option<Zone> {
    let after_prefix = name.strip_prefix("GMT").or(name.strip_prefix("UTC"));
    match after_prefix.and_then(|offset| offset.split_at_checked(1)) {
        Some(("-", offset)) => Zone::named(&format!("+{offset}")).ok(),
        Some(("+", offset)) => Zone::named(&format!("-{offset}")).ok(),
        _ => Zone::named(name).ok(),
    }
}
