//! Where each entry of an index is stored.
//!
//! This is a stored format, which `docs/indexes.md` describes.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use prost::Message;
use tributary_spi::ColumnKey;

use crate::format::{Unreadable, seal, unseal};

/// About what an entry's place takes in memory.
const PLACE_BYTES: usize = 64;

/// A file of entries, one after another. It is never written again.
#[derive(Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Segment {
    pub name: String,
    pub size: u64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Place {
    pub segment: Arc<Segment>,
    pub bytes: Range<u64>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Manifest {
    pub places: HashMap<ColumnKey, Place>,
}

#[derive(Message)]
struct StoredManifest {
    #[prost(message, repeated, tag = "1")]
    segments: Vec<StoredSegment>,
}

#[derive(Message)]
struct StoredSegment {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint64, tag = "2")]
    size: u64,
    #[prost(message, repeated, tag = "3")]
    places: Vec<StoredPlace>,
}

#[derive(Message)]
struct StoredPlace {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(uint64, tag = "2")]
    start: u64,
    #[prost(uint64, tag = "3")]
    end: u64,
}

impl Manifest {
    /// Each with the bytes of it that are in use.
    pub fn segments(&self) -> BTreeMap<&Segment, u64> {
        let mut segments = BTreeMap::new();
        for Place { segment, bytes } in self.places.values() {
            *segments.entry(&**segment).or_default() += bytes.end.saturating_sub(bytes.start);
        }
        segments
    }

    pub fn memory_size(&self) -> usize {
        self.places.len() * PLACE_BYTES
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut by_segment = BTreeMap::<_, Vec<_>>::new();
        for (key, Place { segment, bytes }) in &self.places {
            by_segment.entry(segment).or_default().push(StoredPlace {
                key: key.0.into(),
                start: bytes.start,
                end: bytes.end,
            });
        }
        let segments = by_segment
            .into_iter()
            .map(|(segment, places)| StoredSegment {
                name: segment.name.clone(),
                size: segment.size,
                places,
            });
        seal(&StoredManifest {
            segments: segments.collect(),
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let mut manifest = Self::default();
        for StoredSegment { name, size, places } in unseal::<StoredManifest>(bytes)?.segments {
            let segment = Arc::new(Segment { name, size });
            for StoredPlace { key, start, end } in places {
                let key = ColumnKey(key.try_into().map_err(|_| Unreadable::Damaged)?);
                let (segment, bytes) = (Arc::clone(&segment), start..end);
                manifest.places.insert(key, Place { segment, bytes });
            }
        }
        Ok(manifest)
    }
}
