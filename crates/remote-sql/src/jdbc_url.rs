//! `connection-url`. It may hold a password, so no message repeats it.

use std::net::IpAddr;
use std::path::Path;
use std::time::Duration;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::TlsMode::{Disabled, Preferred, Required, VerifyCa, VerifyIdentity};
use crate::{Tls, TlsMode};

type Choices = &'static [(&'static str, Option<TlsMode>)];

/// What a database's JDBC URLs look like.
pub struct UrlSyntax {
    /// What may follow `jdbc:`. The first is also the connector's name.
    pub schemes: &'static [&'static str],
    pub default_port: u16,
    /// Each parameter about encryption, with the values that can be honoured and what they ask for.
    pub encryption: &'static [(&'static str, Choices)],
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
    pub tls: Tls,
}

pub struct JdbcUrl {
    pub login: Login,
    pub connect_timeout: Option<Duration>,
    /// The names of the parameters that have no effect.
    pub ignored: Vec<String>,
    /// As in the drivers, `sslmode` wins over the older parameters.
    named_mode: Option<TlsMode>,
    implied_mode: Option<TlsMode>,
}

impl UrlSyntax {
    pub const MYSQL: Self = Self {
        schemes: &["mysql", "mariadb"],
        default_port: 3306,
        encryption: &[
            (
                "sslMode",
                &[
                    ("disabled", Some(Disabled)),
                    ("preferred", Some(Preferred)),
                    ("required", Some(Required)),
                    ("verify_ca", Some(VerifyCa)),
                    ("verify_identity", Some(VerifyIdentity)),
                    // MariaDB's words.
                    ("disable", Some(Disabled)),
                    ("trust", Some(Required)),
                    ("verify-ca", Some(VerifyCa)),
                    ("verify-full", Some(VerifyIdentity)),
                ],
            ),
            (
                "useSSL",
                &[
                    ("true", Some(Required)),
                    ("yes", Some(Required)),
                    ("false", Some(Disabled)),
                    ("no", Some(Disabled)),
                ],
            ),
            (
                "requireSSL",
                &[
                    ("true", Some(Required)),
                    ("yes", Some(Required)),
                    ("false", None),
                    ("no", None),
                ],
            ),
            (
                "verifyServerCertificate",
                &[
                    ("true", Some(VerifyCa)),
                    ("yes", Some(VerifyCa)),
                    ("false", None),
                    ("no", None),
                ],
            ),
        ],
        timeout_unit: Duration::from_millis(1),
    };

    pub const POSTGRESQL: Self = Self {
        schemes: &["postgresql"],
        default_port: 5432,
        encryption: &[
            (
                "sslmode",
                &[
                    ("disable", Some(Disabled)),
                    ("allow", Some(Preferred)),
                    ("prefer", Some(Preferred)),
                    ("require", Some(Required)),
                    ("verify-ca", Some(VerifyCa)),
                    ("verify-full", Some(VerifyIdentity)),
                ],
            ),
            (
                "ssl",
                &[
                    ("true", Some(VerifyIdentity)),
                    ("", Some(VerifyIdentity)),
                    ("false", None),
                ],
            ),
            ("sslNegotiation", &[("postgres", None)]),
            (
                "gssEncMode",
                &[("disable", None), ("allow", None), ("prefer", None)],
            ),
            ("channelBinding", &[("disable", None), ("prefer", None)]),
        ],
        timeout_unit: Duration::from_secs(1),
    };

    pub(crate) fn name(&self) -> &'static str {
        self.schemes.first().copied().unwrap_or_default()
    }

    /// An error completes a sentence that starts with the key.
    pub fn parse(&self, text: &str, base_dir: &Path) -> Result<JdbcUrl, String> {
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
            tls: Tls::default(),
        };
        let mut parsed = JdbcUrl {
            login,
            connect_timeout: None,
            ignored: Vec::new(),
            named_mode: None,
            implied_mode: None,
        };
        for (name, value) in url.query_pairs() {
            self.apply(&mut parsed, &name, &value, base_dir)?;
        }
        let host = &parsed.login.host;
        let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
        let usual = if is_local { Disabled } else { Preferred };
        let tls = &mut parsed.login.tls;
        tls.mode = match (parsed.named_mode.or(parsed.implied_mode), &tls.roots) {
            (Some(Required), Some(_)) => VerifyCa,
            // Anyone can have a public authority certify some name.
            (Some(VerifyCa), None) => return Err("checks only who signed the certificate, so 'sslrootcert' must name a PEM file of whom to trust".to_owned()),
            (mode, _) => mode.unwrap_or(usual),
        };
        Ok(parsed)
    }

    fn apply(
        &self,
        url: &mut JdbcUrl,
        name: &str,
        value: &str,
        base_dir: &Path,
    ) -> Result<(), String> {
        let about_tls = self
            .encryption
            .iter()
            .find(|(known, _)| known.eq_ignore_ascii_case(name));
        match (name, about_tls) {
            (_, Some((known, choices))) => {
                let Some((_, mode)) = choices
                    .iter()
                    .find(|(word, _)| word.eq_ignore_ascii_case(value))
                else {
                    let words: Vec<_> = choices
                        .iter()
                        .map(|(word, _)| *word)
                        .filter(|word| !word.is_empty())
                        .collect();
                    return Err(format!(
                        "has a '{known}' that is not supported: it must be {}",
                        words.join(" or ")
                    ));
                };
                match known.eq_ignore_ascii_case("sslmode") {
                    true => url.named_mode = *mode,
                    false => url.implied_mode = url.implied_mode.max(*mode),
                }
            }
            ("sslrootcert" | "serverSslCert", _) => {
                url.login.tls.roots = Some(base_dir.join(value))
            }
            ("sslcert", _) => url.login.tls.certificate = Some(base_dir.join(value)),
            ("sslkey", _) => url.login.tls.key = Some(base_dir.join(value)),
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
