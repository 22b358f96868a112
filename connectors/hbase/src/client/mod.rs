//! A client of HBase 2's RPC. It knows rows and cells as bytes, and no SQL.
//!
//! ZooKeeper names the master and the server of `hbase:meta`, and that table names each region's
//! server. Every request is one that may be repeated, so any that fails is sent anew to wherever
//! its rows are by then.

mod admin;
mod batch;
mod cells;
mod connection;
mod fault;
mod regions;
mod scanner;
mod selection;
mod span;
mod zookeeper;

#[allow(clippy::all, reason = "generated")]
mod messages {
    include!(concat!(env!("OUT_DIR"), "/hbase.rs"));
}

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

pub use batch::Changes;
pub use cells::cells;
pub use fault::{Fault, Result};
pub use selection::{Place, Selection};
pub use span::{LONGEST_ROW_KEY, Span, after};

#[derive(Debug)]
pub struct Settings {
    /// ZooKeeper's servers, each as `host:port`.
    pub quorum: Vec<String>,
    pub root_node: String,
    pub retries: u32,
    pub pause: Duration,
}

pub struct Client {
    settings: Settings,
    connections: connection::Pool,
    /// By the name of their node in ZooKeeper.
    servers: Mutex<HashMap<&'static str, String>>,
    regions: Mutex<HashMap<TableId, Arc<[regions::Region]>>>,
}

impl Client {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            connections: connection::Pool::default(),
            servers: Mutex::default(),
            regions: Mutex::default(),
        }
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.settings.fmt(f)
    }
}

/// A table's name in HBase, where letter case counts. Mappings store it.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TableId {
    pub namespace: String,
    pub name: String,
}

impl TableId {
    pub const DEFAULT_NAMESPACE: &str = "default";
    pub const SYSTEM_NAMESPACE: &str = "hbase";

    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.to_owned(),
            name: name.to_owned(),
        }
    }

    fn message(&self) -> messages::TableId {
        messages::TableId {
            namespace: self.namespace.clone().into(),
            name: self.name.clone().into(),
        }
    }
}

impl fmt::Display for TableId {
    /// As `hbase:meta` spells it.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.namespace.as_str() {
            Self::DEFAULT_NAMESPACE => f.write_str(&self.name),
            namespace => write!(f, "{namespace}:{}", self.name),
        }
    }
}
