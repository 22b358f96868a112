//! Lines in a bounded series of files, of which the oldest go first.

use std::collections::BTreeMap;
use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::path::PathBuf;

const SEGMENTS: u64 = 16;
const SUFFIX: &str = ".jsonl";

/// Another process may use the same folder, so nothing but the open file is remembered of it.
pub(super) enum Medium {
    Folder { path: PathBuf, open: Option<File> },
    Memory(BTreeMap<String, Vec<u8>>),
}

pub(super) struct Segments {
    medium: Medium,
    max_bytes: u64,
    /// The name and the size of the one that is being written.
    last: Option<(String, u64)>,
}

fn unless_absent<T: Default>(outcome: io::Result<T>) -> io::Result<T> {
    outcome.or_else(|error| {
        if error.kind() == ErrorKind::NotFound {
            Ok(T::default())
        } else {
            Err(error)
        }
    })
}

impl Segments {
    pub fn new(folder: Option<PathBuf>, max_bytes: u64) -> Self {
        let medium = folder.map_or(Medium::Memory(BTreeMap::new()), |path| Medium::Folder {
            path,
            open: None,
        });
        Self {
            medium,
            max_bytes,
            last: None,
        }
    }

    /// Oldest first, each with its size.
    pub fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let mut all: Vec<_> = match &self.medium {
            Medium::Memory(files) => files
                .iter()
                .map(|(name, bytes)| (name.clone(), bytes.len() as u64))
                .collect(),
            Medium::Folder { path, .. } => {
                let entries = unless_absent(fs::read_dir(path).map(Some))?
                    .into_iter()
                    .flatten()
                    .flatten();
                entries
                    .filter_map(|it| {
                        Some((
                            it.file_name().into_string().ok()?,
                            it.metadata().ok()?.len(),
                        ))
                    })
                    .collect()
            }
        };
        all.retain(|(name, _)| name.ends_with(SUFFIX));
        all.sort();
        Ok(all)
    }

    /// Empty if there is no such file.
    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        match &self.medium {
            Medium::Memory(files) => Ok(files.get(name).cloned().unwrap_or_default()),
            Medium::Folder { path, .. } => unless_absent(fs::read(path.join(name))),
        }
    }

    /// For a file beside the segments.
    pub fn replace(&mut self, name: &str, bytes: Vec<u8>) -> io::Result<()> {
        match &mut self.medium {
            Medium::Memory(files) => drop(files.insert(name.to_owned(), bytes)),
            Medium::Folder { path, .. } => {
                let mut file = tempfile::NamedTempFile::new_in(&path)?;
                file.write_all(&bytes)?;
                file.as_file().sync_all()?;
                file.persist(path.join(name))?;
            }
        }
        Ok(())
    }

    /// `retire` is given the name of each segment that is about to be deleted.
    pub fn append(
        &mut self,
        line: &[u8],
        retire: fn(&mut Self, &str) -> io::Result<()>,
    ) -> io::Result<()> {
        let length = line.len() as u64;
        if length > self.max_bytes {
            return Err(io::Error::other(
                "the record is larger than history.max-size",
            ));
        }
        let (name, size) = match self
            .last
            .take()
            .filter(|(_, size)| size + length <= self.max_bytes / SEGMENTS)
        {
            Some(last) => last,
            None => self.begin_segment(length, retire)?,
        };
        match &mut self.medium {
            Medium::Memory(files) => files.entry(name.clone()).or_default().extend(line),
            Medium::Folder { open, .. } => {
                open.iter_mut().try_for_each(|file| file.write_all(line))?
            }
        }
        self.last = Some((name, size + length));
        Ok(())
    }

    /// It goes on with the newest, if that has room.
    fn begin_segment(
        &mut self,
        length: u64,
        retire: fn(&mut Self, &str) -> io::Result<()>,
    ) -> io::Result<(String, u64)> {
        let (mut all, segment_bytes) = (self.list()?, self.max_bytes / SEGMENTS);
        let number = all
            .last()
            .and_then(|(name, _)| name.strip_suffix(SUFFIX)?.parse::<u64>().ok());
        let unfilled = all.pop_if(|(_, size)| *size + length < segment_bytes);
        let (name, size) = unfilled.unwrap_or_else(|| {
            (
                format!("{:012}{SUFFIX}", number.unwrap_or(0).saturating_add(1)),
                0,
            )
        });
        let mut total = all.iter().map(|(_, size)| size).sum::<u64>() + length.max(segment_bytes);
        for (old, size) in all {
            if total <= self.max_bytes {
                break;
            }
            retire(self, &old)?;
            total -= size;
            match &mut self.medium {
                Medium::Memory(files) => drop(files.remove(&old)),
                Medium::Folder { path, .. } => unless_absent(fs::remove_file(path.join(old)))?,
            }
        }
        let Medium::Folder { path, open } = &mut self.medium else {
            return Ok((name, size));
        };
        let mut folder = DirBuilder::new();
        // Statements may quote private values.
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut folder, 0o700);
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        folder.recursive(true).create(&path)?;
        let file = open.insert(
            OpenOptions::new()
                .create(true)
                .append(true)
                .open(path.join(&name))?,
        );
        if size == 0 {
            return Ok((name, 0));
        }
        // A crash may have left half a line.
        file.write_all(b"\n")?;
        Ok((name, size + 1))
    }
}
