//! `connection-url`. It may hold a password, so no message repeats it.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

/// What a database's JDBC URLs look like.
pub struct UrlSyntax {
    /// What may follow `jdbc:`. The first is also the connector's name.
    pub schemes: &'static [&'static str],
    pub default_port: u16,
    /// Each parameter that can demand encryption, with the values that do not.
    pub plaintext: &'static [(&'static str, &'static [&'static str])],
    /// The unit of the `connectTimeout` parameter.
    pub timeout_unit: Duration,
}

/// Where to connect, and as whom. It has no `Debug`, for the password's sake.
#[derive(Clone)]
pub struct Login {
    pub host: String,
    pub port: u16,
    pub database: Option<String>,
    pub user: Option<String>,
    pub password: Option<String>,
}

pub struct JdbcUrl {
    pub login: Login,
    pub connect_timeout: Option<Duration>,
    /// The names of the parameters that have no effect.
    pub ignored: Vec<String>,
}

impl UrlSyntax {
    pub const MYSQL: Self = Self {
        schemes: &["mysql", "mariadb"],
        default_port: 3306,
        plaintext: &[
            ("sslMode", &["disabled", "disable", "preferred"]),
            ("useSSL", &["false", "no"]),
            ("requireSSL", &["false", "no"]),
            ("verifyServerCertificate", &["false", "no"]),
        ],
        timeout_unit: Duration::from_millis(1),
    };

    pub const POSTGRESQL: Self = Self {
        schemes: &["postgresql"],
        default_port: 5432,
        plaintext: &[
            ("ssl", &["false"]),
            ("sslmode", &["disable", "allow", "prefer"]),
            ("sslNegotiation", &["postgres"]),
            ("gssEncMode", &["disable", "allow", "prefer"]),
            ("channelBinding", &["disable", "prefer"]),
        ],
        timeout_unit: Duration::from_secs(1),
    };

    pub(crate) fn name(&self) -> &'static str {
        self.schemes.first().copied().unwrap_or_default()
    }

    /// An error completes a sentence that starts with the key.
    pub fn parse(&self, text: &str) -> Result<JdbcUrl, String> {
        let malformed = || {
            let name = self.name();
            format!("must be jdbc:{name}://HOST[:PORT][/DATABASE][?PARAMETERS], with one host")
        };
        let url = text
            .strip_prefix("jdbc:")
            .and_then(|rest| Url::parse(rest).ok())
            .filter(|url| self.schemes.contains(&url.scheme()) && url.fragment().is_none())
            .ok_or_else(malformed)?;
        let host = match url.host() {
            Some(Host::Domain(name)) if !name.contains([',', '=']) => name.to_owned(),
            Some(Host::Ipv4(address)) => address.to_string(),
            Some(Host::Ipv6(address)) => address.to_string(),
            _ => return Err(malformed()),
        };
        let decoded = |part: &str| {
            let text = percent_decode_str(part)
                .decode_utf8()
                .map_err(|_| malformed())?;
            Ok::<_, String>((!text.is_empty()).then(|| text.into_owned()))
        };
        let login = Login {
            host,
            port: url.port().unwrap_or(self.default_port),
            database: decoded(url.path().trim_start_matches('/'))?,
            user: decoded(url.username())?,
            password: decoded(url.password().unwrap_or_default())?,
        };
        let mut parsed = JdbcUrl {
            login,
            connect_timeout: None,
            ignored: Vec::new(),
        };
        for (name, value) in url.query_pairs() {
            self.apply(&mut parsed, &name, &value)?;
        }
        Ok(parsed)
    }

    fn apply(&self, url: &mut JdbcUrl, name: &str, value: &str) -> Result<(), String> {
        let about_tls = self
            .plaintext
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        match (name, about_tls) {
            (_, Some((known, harmless))) => {
                if !harmless.contains(&value.to_ascii_lowercase().as_str()) {
                    return Err(format!(
                        "demands encryption with '{known}', but TLS to a database is not supported"
                    ));
                }
            }
            ("user", _) => url.login.user = Some(value.to_owned()),
            ("password", _) => url.login.password = Some(value.to_owned()),
            ("connectTimeout", _) => {
                let count: u32 = value
                    .parse()
                    .map_err(|_| "needs a number for 'connectTimeout'")?;
                url.connect_timeout = (count > 0).then(|| self.timeout_unit * count);
            }
            _ => url.ignored.push(name.to_owned()),
        }
        Ok(())
    }
}
