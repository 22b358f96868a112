//! Which machines hold the blocks of a file in HDFS.
//!
//! The client of its own protocol keeps that to itself, so this asks the name node's WebHDFS. The
//! answer only chooses a worker, and so no failure here fails a query.

use std::collections::BTreeMap;
use std::error::Error;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use serde::Deserialize;
use tributary_spi::Cache;
use url::Url;

use super::{FileEntry, Location};

/// For name nodes that stand in for each other, their service's name and their own follow.
const ADDRESS_KEY: &str = "dfs.namenode.http-address";
const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(60);
const CACHE_BYTES: usize = 32 << 20;
const BLOCK_BYTES: usize = 512;

static KNOWN: LazyLock<Cache<FileEntry, Blocks>> =
    LazyLock::new(|| Cache::new("hdfs_blocks", CACHE_BYTES));
static CLIENT: LazyLock<reqwest::Result<reqwest::Client>> = LazyLock::new(|| {
    let builder = reqwest::Client::builder().no_proxy();
    builder.timeout(ANSWER_TIMEOUT).build()
});

#[derive(Clone, Default)]
pub(crate) struct Blocks(Arc<[Block]>);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Block {
    start_offset: u64,
    locations: Vec<DataNode>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct DataNode {
    ip_addr: String,
    host_name: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Answer {
    located_blocks: Located,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Located {
    located_blocks: Vec<Block>,
}

impl Blocks {
    pub fn hosts_at(&self, offset: u64) -> Vec<String> {
        let block = self.0.iter().rfind(|block| block.start_offset <= offset);
        let nodes = block.into_iter().flat_map(|block| &block.locations);
        nodes
            .flat_map(|node| [node.ip_addr.clone(), node.host_name.to_lowercase()])
            .collect()
    }
}

#[derive(Default)]
pub struct BlockHosts {
    /// By their keys.
    addresses: BTreeMap<String, String>,
    default_name_node: String,
    /// The latest of each address.
    failures: Mutex<BTreeMap<String, Instant>>,
}

impl BlockHosts {
    pub fn new(site: &BTreeMap<String, String>) -> Self {
        let mut addresses = site.clone();
        addresses.retain(|key, _| key.starts_with(ADDRESS_KEY));
        let default = site.get("fs.defaultFS").and_then(|it| Url::parse(it).ok());
        Self {
            addresses,
            default_name_node: default.map_or_else(String::new, |it| it.authority().to_owned()),
            failures: Mutex::default(),
        }
    }

    pub fn can_be_asked(&self) -> bool {
        !self.addresses.is_empty()
    }

    pub(crate) async fn blocks(&self, entry: &FileEntry) -> Blocks {
        let Location::Hdfs { name_node, key } = &entry.location else {
            return Blocks::default();
        };
        if let Some(known) = KNOWN.get(entry) {
            return known;
        }
        for address in self.addresses_of(name_node) {
            let failed = self.failures.lock().get(&address).copied();
            if failed.is_some_and(|it| it.elapsed() < PAUSE_AFTER_FAILURE) {
                continue;
            }
            match ask(&address, key).await {
                Ok(blocks) => {
                    let bytes = (1 + blocks.0.len()) * BLOCK_BYTES;
                    KNOWN.insert(entry.clone(), blocks.clone(), bytes);
                    return blocks;
                }
                Err(error) => {
                    if self
                        .failures
                        .lock()
                        .insert(address.clone(), Instant::now())
                        .is_none()
                    {
                        tracing::info!(address, %error, "a name node does not tell where blocks are");
                    }
                }
            }
        }
        Blocks::default()
    }

    fn addresses_of(&self, name_node: &str) -> Vec<String> {
        let default = self.default_name_node.as_str();
        let name_node = if name_node.is_empty() {
            default
        } else {
            name_node
        };
        let of_service = format!("{ADDRESS_KEY}.{name_node}");
        let is_its = |key: &str| match key.strip_prefix(&of_service) {
            Some(rest) => rest.is_empty() || rest.starts_with('.'),
            None => key == ADDRESS_KEY && (default.is_empty() || name_node == default),
        };
        let (host, _) = name_node.rsplit_once(':').unwrap_or((name_node, ""));
        let own = self.addresses.iter().filter(|(key, _)| is_its(key));
        own.map(|(_, address)| match address.strip_prefix("0.0.0.0:") {
            Some(port) => format!("{host}:{port}"),
            None => address.clone(),
        })
        .collect()
    }
}

async fn ask(address: &str, path: &str) -> Result<Blocks, Box<dyn Error + Send + Sync>> {
    let mut url = Url::parse(&format!(
        "http://{address}/webhdfs/v1?op=GET_BLOCK_LOCATIONS"
    ))?;
    url.path_segments_mut()
        .map_err(|()| "no address")?
        .extend(path.split('/'));
    if let Ok(user) = std::env::var("HADOOP_USER_NAME").or_else(|_| std::env::var("USER")) {
        url.query_pairs_mut().append_pair("user.name", &user);
    }
    let response = CLIENT.as_ref()?.get(url).send().await?;
    let answer: Answer = response.error_for_status()?.json().await?;
    Ok(Blocks(answer.located_blocks.located_blocks.into()))
}
