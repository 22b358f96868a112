//! The part of the data cache that is on disk, one file for each block. Every function here blocks.
//!
//! This is a stored format, which `docs/caches.md` describes. Whatever is wrong with a block, it is
//! only fetched again.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::Once;

use bytes::Bytes;
use tributary_spi::Cache;

/// The format's version is the name of a folder.
const FORMAT_FOLDER: &str = "v1";
/// A file takes whole blocks of the disk.
const DISK_BLOCK_BYTES: usize = 4096;
const CHECKSUM_BYTES: usize = 4;

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct BlockKey {
    pub file: u128,
    pub number: u64,
}

impl BlockKey {
    fn name(self) -> String {
        format!("{:032x}-{}", self.file, self.number)
    }

    fn of_name(name: &str) -> Option<Self> {
        let (file, number) = name.split_once('-')?;
        Some(Self {
            file: u128::from_str_radix(file, 16).ok()?,
            number: number.parse().ok()?,
        })
    }

    /// Of the name too, so that no block passes for another.
    fn checksum(self, block: &[u8]) -> [u8; CHECKSUM_BYTES] {
        let mut checksum = crc32fast::Hasher::new();
        checksum.update(self.name().as_bytes());
        checksum.update(block);
        checksum.finalize().to_le_bytes()
    }
}

pub(super) struct BlockFolder {
    folder: PathBuf,
    held: Cache<BlockKey, ()>,
    complaint: Once,
}

impl BlockFolder {
    /// Takes up what an earlier process has left, the oldest first.
    pub fn open(folder: &Path, max_bytes: u64) -> Self {
        let opened = Self {
            folder: folder.join(FORMAT_FOLDER),
            held: Cache::new("data_on_disk", max_bytes as usize),
            complaint: Once::new(),
        };
        let children = |folder: &Path| fs::read_dir(folder).into_iter().flatten().flatten();
        let files = children(&opened.folder).flat_map(|shard| children(&shard.path()));
        let described = |file: fs::DirEntry| {
            let (key, metadata) = (
                BlockKey::of_name(file.file_name().to_str()?)?,
                file.metadata().ok()?,
            );
            Some((metadata.modified().ok()?, key, metadata.len()))
        };
        let mut blocks: Vec<_> = files.filter_map(described).collect();
        blocks.sort_unstable();
        for (_, key, bytes) in blocks {
            opened.hold(key, bytes as usize);
        }
        opened
    }

    pub fn get(&self, key: BlockKey) -> Option<Bytes> {
        let mut block = None;
        self.held.get_if(&key, |()| {
            block = self.read(key);
            block.is_some()
        });
        block
    }

    fn read(&self, key: BlockKey) -> Option<Bytes> {
        let stored = Bytes::from(fs::read(self.path(key)).ok()?);
        let (checksum, block) = stored.split_first_chunk()?;
        (*checksum == key.checksum(block)).then(|| stored.slice(CHECKSUM_BYTES..))
    }

    pub fn put(&self, key: BlockKey, block: &[u8]) {
        match self.write(key, block) {
            Ok(()) => self.hold(key, CHECKSUM_BYTES + block.len()),
            Err(error) => {
                drop(fs::remove_file(self.path(key)));
                self.complaint.call_once(|| {
                    tracing::warn!(%error, "The data cache cannot write to {}", self.folder.display());
                });
            }
        }
    }

    /// A write that is cut short, or read before its end, fails its checksum.
    fn write(&self, key: BlockKey, block: &[u8]) -> io::Result<()> {
        let path = self.path(key);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        let mut file = fs::File::create(path)?;
        file.write_all(&key.checksum(block))?;
        file.write_all(block)
    }

    fn hold(&self, key: BlockKey, bytes: usize) {
        let bytes = bytes.next_multiple_of(DISK_BLOCK_BYTES);
        for evicted in self.held.insert(key, (), bytes) {
            drop(fs::remove_file(self.path(evicted)));
        }
    }

    fn path(&self, key: BlockKey) -> PathBuf {
        self.folder
            .join(format!("{:02x}/{}", key.file >> 120, key.name()))
    }
}
