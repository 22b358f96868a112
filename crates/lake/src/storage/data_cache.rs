//! Blocks of files on S3 and HDFS, in this node's memory and on its disk.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;
use sha2::{Digest, Sha256};
use tokio::sync::OnceCell;
use tributary_config::DataCacheConfig;
use tributary_spi::{Cache, Error, Result};

use super::block_folder::{BlockFolder, BlockKey};
use super::{FileEntry, blocking};

/// Blocks on disk are known by their numbers, so another size needs another format.
const BLOCK_BYTES: u64 = 256 << 10;

static DATA_CACHE: OnceLock<DataCache> = OnceLock::new();

/// All catalogs of a process share one. It holds and makes nothing before it is used.
pub fn set_up_data_cache(config: &DataCacheConfig) {
    DATA_CACHE.get_or_init(|| DataCache {
        memory: (config.max_memory > 0)
            .then(|| Cache::new("data_in_memory", config.max_memory as usize)),
        disk: OnceCell::new(),
        config: config.clone(),
    });
}

struct DataCache {
    memory: Option<Cache<BlockKey, Bytes>>,
    disk: OnceCell<BlockFolder>,
    config: DataCacheConfig,
}

/// One version of one file.
pub(super) struct CachedFile {
    cache: &'static DataCache,
    digest: [u8; 16],
    size: u64,
}

impl CachedFile {
    /// `server` tells apart files that have one location in different catalogs.
    pub fn new(entry: &FileEntry, server: &str) -> Option<Self> {
        let mut digest = Sha256::new_with_prefix(server);
        entry.identify(&mut |part| {
            digest.update([0]);
            digest.update(part);
        });
        Some(Self {
            cache: DATA_CACHE.get()?,
            digest: *digest.finalize().first_chunk()?,
            size: entry.size,
        })
    }

    /// The ranges lie within the file.
    pub async fn read<F: Future<Output = Result<Bytes>> + Send>(
        &self,
        ranges: &[Range<u64>],
        fetch: impl FnMut(Range<u64>) -> F + Send,
    ) -> Result<Vec<Bytes>> {
        let disk = self.disk().await?;
        let (mut blocks, mut missing) = (BTreeMap::new(), Vec::new());
        for number in ranges.iter().flat_map(numbers).collect::<BTreeSet<_>>() {
            match self.held(number, disk) {
                Some(block) => drop(blocks.insert(number, block)),
                None => missing.push(number),
            }
        }
        if !missing.is_empty() {
            let extents: Vec<_> = missing.iter().map(|it| self.extent(*it)).collect();
            let fetched = object_store::coalesce_ranges(&extents, fetch, 0).await?;
            let mut new = Vec::new();
            for (number, bytes) in missing.into_iter().zip(fetched) {
                // A slice would keep all that came with it in memory.
                let block = Bytes::copy_from_slice(&bytes);
                if !self.is_whole(number, &block) {
                    return Err(Error::internal(
                        "Storage has given a part of what was asked for",
                    ));
                }
                self.hold_in_memory(number, &block);
                new.push((self.key(number), block.clone()));
                blocks.insert(number, block);
            }
            if let Some(disk) = disk {
                blocking(move || {
                    new.iter().for_each(|(key, block)| disk.put(*key, block));
                    Ok(())
                })
                .await?;
            }
        }
        Ok(ranges
            .iter()
            .map(|range| assembled(range, &blocks))
            .collect())
    }

    async fn disk(&self) -> Result<Option<&'static BlockFolder>> {
        let DataCache { disk, config, .. } = self.cache;
        if config.max_disk == 0 {
            return Ok(None);
        }
        let open = || blocking(|| Ok(BlockFolder::open(&config.folder, config.max_disk)));
        disk.get_or_try_init(open).await.map(Some)
    }

    fn held(&self, number: u64, disk: Option<&BlockFolder>) -> Option<Bytes> {
        let in_memory = self
            .cache
            .memory
            .as_ref()
            .and_then(|it| it.get(&self.key(number)));
        in_memory.or_else(|| {
            let block = disk?
                .get(self.key(number))
                .filter(|it| self.is_whole(number, it))?;
            self.hold_in_memory(number, &block);
            Some(block)
        })
    }

    fn hold_in_memory(&self, number: u64, block: &Bytes) {
        if let Some(memory) = &self.cache.memory {
            memory.insert(self.key(number), block.clone(), block.len());
        }
    }

    fn key(&self, number: u64) -> BlockKey {
        let file = u128::from_be_bytes(self.digest);
        BlockKey { file, number }
    }

    fn extent(&self, number: u64) -> Range<u64> {
        number * BLOCK_BYTES..self.size.min((number + 1) * BLOCK_BYTES)
    }

    fn is_whole(&self, number: u64, block: &Bytes) -> bool {
        let extent = self.extent(number);
        block.len() as u64 == extent.end - extent.start
    }
}

fn numbers(range: &Range<u64>) -> Range<u64> {
    match range.is_empty() {
        true => 0..0,
        false => range.start / BLOCK_BYTES..range.end.div_ceil(BLOCK_BYTES),
    }
}

fn assembled(range: &Range<u64>, blocks: &BTreeMap<u64, Bytes>) -> Bytes {
    let parts = blocks.range(numbers(range)).map(|(number, block)| {
        let start = number * BLOCK_BYTES;
        block.slice(
            range.start.saturating_sub(start) as usize
                ..block.len().min((range.end - start) as usize),
        )
    });
    match &parts.collect::<Vec<_>>()[..] {
        [only] => only.clone(),
        parts => parts.concat().into(),
    }
}
