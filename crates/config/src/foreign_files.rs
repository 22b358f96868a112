//! The files in a folder of Trino or openLooKeng that nothing here reads.

use std::path::Path;

/// Each with what takes its place.
const WITHOUT_EFFECT: &[(&str, &str)] = &[
    (
        "event-listener.properties",
        "see the audit log and the history",
    ),
    (
        "exchange-manager.properties",
        "a retry repeats the whole query",
    ),
    ("hetu-metastore.properties", "its records are not imported"),
    ("log.properties", "TRIBUTARY_LOG sets the levels"),
    (
        "session-property-config.properties",
        "clients must set these session properties",
    ),
    (
        "state-store.properties",
        "discovery.uri lists the coordinators",
    ),
];

pub(crate) fn warn(dir: &Path) {
    for (name, instead) in WITHOUT_EFFECT {
        let file = dir.join(name);
        if file.exists() {
            tracing::warn!("{} has no effect in Tributary: {instead}", file.display());
        }
    }
}
