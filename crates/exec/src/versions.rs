//! Which versions of Tributary work together, as `docs/compatibility.md` promises.

use tonic::Status;
use tributary_proto::Caller;
use tributary_spi::{Error, Result};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
/// Of `data_center.proto`. Raise it with any change that an older cluster would misread.
pub const DATA_CENTER_PROTOCOL: u32 = 1;

/// In every call from node to node.
pub(crate) const VERSION_HEADER: &str = "x-tributary-version";
/// The only version that has had builds which do not name it.
const UNNAMED: &str = "0.1.0";
const LONGEST_VERSION: usize = 64;

/// The nodes of a cluster trade plans and records that only one version reads alike.
pub fn admit_node(request: &tonic::Request<()>) -> Result<(), Status> {
    let named = request.metadata().get(VERSION_HEADER);
    let theirs = named.map_or(UNNAMED.as_bytes(), |it| it.as_bytes());
    if theirs == VERSION.as_bytes() {
        return Ok(());
    }
    Err(Status::failed_precondition(format!(
        "A node of Tributary {VERSION} refuses a call from Tributary {}. \
         All nodes of a cluster must run the same version",
        printable(theirs)
    )))
}

/// Clusters are upgraded apart, so only a protocol that this one does not know is refused.
pub fn admit_data_center(caller: &Caller) -> Result<()> {
    if caller.protocol <= DATA_CENTER_PROTOCOL {
        return Ok(());
    }
    Err(Error::not_supported(format!(
        "A cluster of Tributary {VERSION} refuses a call from Tributary {}: it knows the data \
         centres' protocol up to {DATA_CENTER_PROTOCOL}, and the call is in {}. \
         Upgrade it, or give the caller's catalog dc.protocol=TRINO",
        printable(caller.version.as_bytes()),
        caller.protocol
    )))
}

/// A caller's own words go into the log.
fn printable(version: &[u8]) -> String {
    let start = version.get(..LONGEST_VERSION).unwrap_or(version);
    start.escape_ascii().to_string()
}
