//! What the server adds to each client's session.

use crate::{Properties, Result};

#[derive(Clone)]
pub struct SessionConfig {
    /// These two are for a client that names no catalog.
    pub catalog: Option<String>,
    pub schema: Option<String>,
    /// Holds whatever zone a client names.
    pub forced_zone: Option<String>,
}

impl SessionConfig {
    pub const ZONE_KEY: &str = "sql.forced-session-time-zone";

    pub(crate) fn take(config: &mut Properties) -> Result<Self> {
        let mut given = |key: &str| config.text(key).filter(|it| !it.is_empty());
        let session = Self {
            catalog: given("sql.default-catalog").map(|it| it.to_lowercase()),
            schema: given("sql.default-schema").map(|it| it.to_lowercase()),
            forced_zone: given(Self::ZONE_KEY),
        };
        if session.schema.is_some() && session.catalog.is_none() {
            return Err(config.invalid("sql.default-schema", "needs 'sql.default-catalog'"));
        }
        Ok(session)
    }
}
