//! The keys for TLS, sign-in, access rules and the audit log, which are Trino's.

use std::path::{Path, PathBuf};

use crate::watched::named_file;
use crate::{Pattern, Properties, Result, WatchedFile};

const SIGN_IN: &str = "http-server.authentication.type";
const KEYSTORE: &str = "http-server.https.keystore.path";
/// Newer releases of Trino have words for it.
const FORWARDED: [(&str, bool); 4] = [
    ("true", true),
    ("false", false),
    ("accept", true),
    ("ignore", false),
];

/// It has no `Debug`, for the keystore password's sake.
#[derive(Clone, Default)]
pub struct SecurityConfig {
    /// If set, every port but the plain HTTP one speaks TLS.
    pub https_port: Option<u16>,
    pub serves_plain_http: bool,
    pub keystore: Option<Keystore>,
    /// Whether nodes must reach each other over TLS.
    pub encrypts_peers: bool,
    pub passwords: Option<PasswordConfig>,
    pub tokens: Option<TokenConfig>,
    /// The config says outright that nobody signs in.
    pub is_insecure: bool,
    /// Whether a proxy's word counts that the client has used TLS.
    pub trusts_proxy: bool,
    pub takes_plain_credentials: bool,
    pub groups: Option<WatchedFile>,
    pub access: AccessConfig,
    /// The rules of single catalogs, by catalog.
    pub catalog_rules: Vec<(String, WatchedFile)>,
    pub audit_log: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Keystore {
    pub path: PathBuf,
    pub password: String,
}

#[derive(Clone)]
pub struct PasswordConfig {
    pub file: WatchedFile,
    /// Its first group makes a user of the name that has signed in.
    pub user_mapping: Option<Pattern>,
}

#[derive(Clone)]
pub struct TokenConfig {
    pub keys: TokenKeys,
    pub issuer: Option<String>,
    pub audience: Option<String>,
    pub principal_field: String,
    pub user_mapping: Option<Pattern>,
}

#[derive(Clone)]
pub enum TokenKeys {
    /// A token's key id takes the place of any `${KID}`.
    File(PathBuf),
    /// The address of a JSON Web Key Set.
    Published(String),
}

#[derive(Clone, Default)]
pub enum AccessConfig {
    #[default]
    Default,
    AllowAll,
    ReadOnly,
    File(WatchedFile),
}

impl SecurityConfig {
    pub(crate) fn take(config: &mut Properties, dir: &Path, has_http_port: bool) -> Result<Self> {
        let has_https = config.flag("http-server.https.enabled")?.unwrap_or(false);
        let https_port = config.parsed("http-server.https.port")?.unwrap_or(8443);
        let password = config.text("http-server.https.keystore.key");
        let keystore = config.text(KEYSTORE).map(|path| Keystore {
            path: named_file(dir, &path),
            password: password.unwrap_or_default(),
        });
        const PEERS: &str = "internal-communication.https.required";
        let encrypts_peers = config.flag(PEERS)?.unwrap_or(false);
        if has_https && keystore.is_none() && !encrypts_peers {
            return Err(config.invalid(KEYSTORE, "is required for HTTPS"));
        }
        const HTTP: &str = "http-server.http.enabled";
        let serves_plain_http = config.flag(HTTP)?.unwrap_or(has_http_port || !has_https);
        for (key, needs_https) in [(HTTP, !serves_plain_http), (PEERS, encrypts_peers)] {
            if needs_https && !has_https {
                return Err(config.invalid(key, "needs http-server.https.enabled=true"));
            }
        }
        let mut security = Self {
            https_port: has_https.then_some(https_port),
            serves_plain_http,
            keystore,
            encrypts_peers,
            trusts_proxy: (config.choice("http-server.process-forwarded", FORWARDED)?)
                .unwrap_or(false),
            takes_plain_credentials: config
                .flag("http-server.authentication.allow-insecure-over-http")?
                .unwrap_or(false),
            ..Self::default()
        };
        security.take_sign_in(config, dir)?;
        Ok(security)
    }

    fn take_sign_in(&mut self, config: &mut Properties, dir: &Path) -> Result<()> {
        let key = |name: &str| format!("http-server.authentication.{name}");
        let mut mapping = |kind: &str| {
            let key = key(&format!("{kind}.user-mapping.pattern"));
            let pattern = config.text(&key).map(Pattern::try_from).transpose();
            pattern.map_err(|problem| config.invalid(&key, format!("is wrong: {problem}")))
        };
        let (password_mapping, token_mapping) = (mapping("password")?, mapping("jwt")?);
        let [keys, issuer, audience, principal_field] = [
            "jwt.key-file",
            "jwt.required-issuer",
            "jwt.required-audience",
            "jwt.principal-field",
        ]
        .map(|name| config.text(&key(name)));
        let kinds = config.text(SIGN_IN).unwrap_or_default().to_uppercase();
        let kinds = Vec::from_iter(kinds.split(',').map(str::trim).filter(|it| !it.is_empty()));
        self.is_insecure = kinds == ["INSECURE"];
        let is_known = |kind: &&&str| matches!(**kind, "PASSWORD" | "JWT");
        if let Some(kind) = kinds.iter().find(|it| !is_known(it) && !self.is_insecure) {
            let problem = format!("cannot have {kind}: it is PASSWORD, JWT, both, or INSECURE");
            return Err(config.invalid(SIGN_IN, problem));
        }
        let named = one_file(config, "password-authenticator.config-files", dir)?;
        if kinds.contains(&"PASSWORD") {
            let path = named.unwrap_or_else(|| dir.join("password-authenticator.properties"));
            let mut file = Properties::load(&path)?;
            file.choice("password-authenticator.name", [("file", ())])?;
            let keys = ["file.password-file", "file.refresh-period"];
            self.passwords = Some(PasswordConfig {
                file: WatchedFile::take(&mut file, dir, keys)?,
                user_mapping: password_mapping,
            });
            file.ignore(&["file.auth-token-cache.max-size"]);
            file.finish_with(&[])?;
        }
        if kinds.contains(&"JWT") {
            let invalid = |problem| config.invalid(&key("jwt.key-file"), problem);
            self.tokens = Some(TokenConfig {
                keys: match keys.ok_or_else(|| invalid("is required for JWT"))? {
                    url if url.starts_with("https://") => TokenKeys::Published(url),
                    url if url.starts_with("http://") => return Err(invalid("must use https")),
                    path => TokenKeys::File(named_file(dir, &path)),
                },
                issuer,
                audience,
                principal_field: principal_field.unwrap_or_else(|| "sub".to_owned()),
                user_mapping: token_mapping,
            });
        }
        Ok(())
    }

    /// `group-provider.properties` and `access-control.properties`.
    pub(crate) fn read_files(&mut self, config: &mut Properties, dir: &Path) -> Result<()> {
        let path = dir.join("group-provider.properties");
        if path.exists() {
            let mut file = Properties::load(&path)?;
            file.choice("group-provider.name", [("file", ())])?;
            let keys = ["file.group-file", "file.refresh-period"];
            self.groups = Some(WatchedFile::take(&mut file, dir, keys)?);
            file.finish_with(&[])?;
        }
        let usual = Some(dir.join("access-control.properties")).filter(|it| it.exists());
        if let Some(path) = one_file(config, "access-control.config-files", dir)?.or(usual) {
            const NAME: &str = "access-control.name";
            let mut file = Properties::load(&path)?;
            let names = [
                ("default", Some(AccessConfig::Default)),
                ("allow-all", Some(AccessConfig::AllowAll)),
                ("read-only", Some(AccessConfig::ReadOnly)),
                ("file", None),
            ];
            let named = file.choice(NAME, names)?;
            self.access = match named.ok_or_else(|| file.invalid(NAME, "is required"))? {
                Some(access) => access,
                None => AccessConfig::File(rules_file(&mut file, dir)?),
            };
            file.finish_with(&[])?;
        }
        Ok(())
    }

    /// Takes the keys by which a catalog's file names access rules of its own.
    pub fn take_catalog_rules(
        &mut self,
        catalog: &str,
        properties: &mut Properties,
        dir: &Path,
    ) -> Result<()> {
        for key in ["hive.security", "iceberg.security"] {
            if properties.take_if(key, "file") {
                let file = rules_file(properties, dir)?;
                self.catalog_rules.push((catalog.to_owned(), file));
            }
        }
        Ok(())
    }

    pub fn has_sign_in(&self) -> bool {
        self.passwords.is_some() || self.tokens.is_some()
    }

    pub fn has_rules(&self) -> bool {
        matches!(self.access, AccessConfig::File(_))
    }
}

/// Trino takes a list here, and heeds every file of it.
fn one_file(config: &mut Properties, key: &str, dir: &Path) -> Result<Option<PathBuf>> {
    match config.text(key) {
        Some(named) if named.contains(',') => {
            Err(config.invalid(key, "can only name one file in Tributary"))
        }
        named => Ok(named.map(|it| named_file(dir, &it))),
    }
}

fn rules_file(properties: &mut Properties, dir: &Path) -> Result<WatchedFile> {
    let keys = ["security.config-file", "security.refresh-period"];
    WatchedFile::take(properties, dir, keys)
}
