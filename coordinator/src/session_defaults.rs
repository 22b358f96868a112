//! The catalog, schema and time zone that the config gives to clients' sessions.

use tributary_config::{NodeConfig, SessionConfig};
use tributary_spi::{Error, Result, Session, Zone};

pub(crate) fn checked(config: &NodeConfig) -> Result<SessionConfig> {
    if let Some(zone) = &config.session.forced_zone
        && Zone::named(zone).is_err()
    {
        return Err(Error::configuration(format!(
            "{}: '{}' must be a zone such as Europe/Berlin or +08:00, not '{zone}'",
            config.base_dir.join("config.properties").display(),
            SessionConfig::ZONE_KEY
        )));
    }
    Ok(config.session.clone())
}

pub(crate) fn apply(config: &SessionConfig, session: &mut Session) {
    // The default schema is the default catalog's, and so goes with no other.
    if session.catalog.is_none() {
        session.catalog.clone_from(&config.catalog);
        session.schema.clone_from(&config.schema);
    }
    // A part of another cluster's query must be in the zone of the rest.
    if session.route.is_empty() {
        force_zone(config.forced_zone.as_deref(), session);
    }
}

/// It also outweighs `SET TIME ZONE`.
pub(crate) fn force_zone(zone: Option<&str>, session: &mut Session) {
    if let Some(zone) = zone {
        session.time_zone = Some(zone.to_owned());
        session.properties.remove(Session::TIME_ZONE_PROPERTY);
    }
}
