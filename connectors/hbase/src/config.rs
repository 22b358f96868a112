//! The catalog's keys, which are openLooKeng's.

use std::time::Duration;

use tributary_config::{ConfigError, Properties, hosts_with_ports};
use tributary_spi::CatalogDefinition;

use crate::client::Settings;

const QUORUM: &str = "hbase.zookeeper.quorum";
const ROOT_NODE: &str = "hbase.zookeeper.znode.parent";
const AUTHENTICATION: &str = "hbase.authentication.type";
const PROTECTION: &str = "hbase.rpc.protection.enable";
const OF_KERBEROS: [&str; 4] = [
    "hbase.jaas.conf.path",
    "hbase.kerberos.keytab",
    "hbase.kerberos.principal",
    "hbase.krb5.conf.path",
];
const NO_KERBEROS: &str = "asks for Kerberos, which is not supported";

pub struct Config {
    pub client: Settings,
    /// A text cell that holds this is NULL.
    pub null_text: Option<String>,
}

impl Config {
    pub fn new(definition: &CatalogDefinition) -> Result<Self, ConfigError> {
        let mut keys = Properties::new(&definition.file, definition.properties.clone());
        refuse_kerberos(&mut keys)?;
        let port: Option<u16> = keys.parsed("hbase.zookeeper.property.clientPort")?;
        let quorum = hosts_with_ports(&keys.required(QUORUM)?, port.unwrap_or(2181));
        if quorum.is_empty() || quorum.iter().any(|it| it.contains(['/', '@', ' '])) {
            return Err(keys.invalid(QUORUM, "must list hosts, with commas between them"));
        }
        let root_node = keys.text(ROOT_NODE).unwrap_or_else(|| "/hbase".to_owned());
        if !root_node.starts_with('/') {
            return Err(keys.invalid(ROOT_NODE, "must begin with a slash"));
        }
        keys.ignore(&[
            "hbase.client.side.",
            "hbase.core.site.path",
            "hbase.hbase.site.path",
            "hbase.hdfs.site.path",
            "hbase.metastore.",
        ]);
        let config = Self {
            client: Settings {
                quorum,
                root_node: root_node.trim_end_matches('/').to_owned(),
                retries: keys.parsed("hbase.client.retries.number")?.unwrap_or(3),
                pause: Duration::from_millis(
                    keys.parsed("hbase.client.pause.time")?.unwrap_or(100),
                ),
            },
            null_text: keys.text("hbase.default.value"),
        };
        keys.finish_with(&[]).map(|()| config)
    }
}

fn refuse_kerberos(keys: &mut Properties) -> Result<(), ConfigError> {
    let ways = [("simple", false), ("none", false), ("kerberos", true)];
    if keys.choice(AUTHENTICATION, ways)? == Some(true) {
        return Err(keys.invalid(AUTHENTICATION, NO_KERBEROS));
    }
    if keys.flag(PROTECTION)? == Some(true) {
        return Err(keys.invalid(PROTECTION, NO_KERBEROS));
    }
    match OF_KERBEROS.into_iter().find(|key| keys.text(key).is_some()) {
        Some(key) => Err(keys.invalid(key, NO_KERBEROS)),
        None => Ok(()),
    }
}
