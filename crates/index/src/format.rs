//! The stored form of an entry, and the frame around it and around a manifest.
//!
//! This is a stored format, which `docs/indexes.md` describes.

use std::ops::Bound::{self, Included, Unbounded};

use bloomfilter::Bloom;
use prost::Message;
use roaring::RoaringBitmap;
use tributary_spi::{ColumnKey, Domain, Range, Value};

use crate::Entry;
use crate::entry::{Detail, Group};

const MAGIC: &[u8; 4] = b"TRIX";
const FORMAT_VERSION: u32 = 1;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unreadable {
    #[error("it is damaged")]
    Damaged,
    #[error("it has format {0}, of a later version of Tributary")]
    Newer(u32),
}

/// The magic, the version, the checksum of the message, and the message.
pub(crate) fn seal(message: &impl Message) -> Vec<u8> {
    let body = message.encode_to_vec();
    let (version, checksum) = (
        FORMAT_VERSION.to_le_bytes(),
        crc32fast::hash(&body).to_le_bytes(),
    );
    [&MAGIC[..], &version, &checksum, &body].concat()
}

pub(crate) fn unseal<M: Message + Default>(bytes: &[u8]) -> Result<M, Unreadable> {
    let parts = || {
        let (version, rest) = bytes.strip_prefix(MAGIC)?.split_first_chunk()?;
        let (checksum, body) = rest.split_first_chunk()?;
        (u32::from_le_bytes(*checksum) == crc32fast::hash(body))
            .then_some((u32::from_le_bytes(*version), body))
    };
    match parts() {
        Some((FORMAT_VERSION, body)) => M::decode(body).map_err(|_| Unreadable::Damaged),
        Some((version, _)) if version > FORMAT_VERSION => Err(Unreadable::Newer(version)),
        _ => Err(Unreadable::Damaged),
    }
}

#[derive(Message)]
struct StoredEntry {
    #[prost(bytes = "vec", tag = "1")]
    key: Vec<u8>,
    #[prost(message, repeated, tag = "2")]
    groups: Vec<StoredGroup>,
}

#[derive(Message)]
struct StoredGroup {
    #[prost(uint64, tag = "1")]
    rows: u64,
    #[prost(bool, tag = "2")]
    has_null: bool,
    /// Absent if all rows are NULL.
    #[prost(message, optional, tag = "3")]
    low: Option<StoredValue>,
    /// Absent also if it is too long.
    #[prost(message, optional, tag = "4")]
    high: Option<StoredValue>,
    #[prost(bytes = "vec", tag = "5")]
    bloom: Vec<u8>,
    #[prost(message, repeated, tag = "6")]
    bitmaps: Vec<StoredBitmap>,
}

#[derive(Message)]
struct StoredBitmap {
    /// Absent for NULL.
    #[prost(message, optional, tag = "1")]
    value: Option<StoredValue>,
    #[prost(bytes = "vec", tag = "2")]
    rows: Vec<u8>,
}

#[derive(Message)]
struct StoredValue {
    #[prost(oneof = "Typed", tags = "1, 2, 3, 4")]
    typed: Option<Typed>,
}

#[derive(prost::Oneof)]
enum Typed {
    #[prost(bool, tag = "1")]
    Boolean(bool),
    #[prost(sint64, tag = "2")]
    Integer(i64),
    /// 16 bytes, little-endian.
    #[prost(bytes = "vec", tag = "3")]
    Decimal(Vec<u8>),
    #[prost(string, tag = "4")]
    Text(String),
}

impl Entry {
    pub fn encode(&self) -> Vec<u8> {
        seal(&StoredEntry {
            key: self.key.0.into(),
            groups: self.groups.iter().map(StoredGroup::new).collect(),
        })
    }

    pub fn decode(bytes: &[u8]) -> Result<Self, Unreadable> {
        let StoredEntry { key, groups } = unseal(bytes)?;
        let groups: Option<_> = groups.into_iter().map(StoredGroup::open).collect();
        let (key, groups) = key.try_into().ok().zip(groups).ok_or(Unreadable::Damaged)?;
        let key = ColumnKey(key);
        Ok(Self { key, groups })
    }
}

impl StoredGroup {
    fn new(group: &Group) -> Self {
        let end = |bound: &Bound<Value>| match bound {
            Included(value) => Some(StoredValue::new(value)),
            _ => None,
        };
        let range = group.bounds.ranges().first();
        let mut stored = Self {
            rows: group.rows,
            has_null: group.bounds.null_passes(),
            low: range.and_then(|range| end(&range.low)),
            high: range.and_then(|range| end(&range.high)),
            ..Self::default()
        };
        match &group.detail {
            Detail::None => {}
            Detail::Bloom(filter) => stored.bloom = filter.to_bytes(),
            Detail::Bitmaps(values) => {
                stored.bitmaps = values.iter().map(StoredBitmap::new).collect()
            }
        }
        stored
    }

    fn open(self) -> Option<Group> {
        let high = StoredValue::open(self.high)?.map_or(Unbounded, Included);
        let range = StoredValue::open(self.low)?.map(|low| Range {
            low: Included(low),
            high,
        });
        let detail = if !self.bloom.is_empty() {
            Detail::Bloom(
                Bloom::from_bytes(self.bloom)
                    .ok()
                    .filter(|it| it.len() >= u8::BITS.into())?,
            )
        } else if !self.bitmaps.is_empty() {
            let values = self.bitmaps.into_iter().map(StoredBitmap::open);
            Detail::Bitmaps(values.collect::<Option<_>>()?)
        } else {
            Detail::None
        };
        Some(Group {
            rows: self.rows,
            bounds: Domain::new(range, self.has_null),
            detail,
        })
    }
}

impl StoredBitmap {
    fn new((value, bitmap): &(Option<Value>, RoaringBitmap)) -> Self {
        let mut rows = Vec::with_capacity(bitmap.serialized_size());
        bitmap
            .serialize_into(&mut rows)
            .expect("a vector takes any bytes");
        let value = value.as_ref().map(StoredValue::new);
        Self { value, rows }
    }

    fn open(self) -> Option<(Option<Value>, RoaringBitmap)> {
        let rows = RoaringBitmap::deserialize_from(&self.rows[..]).ok()?;
        Some((StoredValue::open(self.value)?, rows))
    }
}

impl StoredValue {
    fn new(value: &Value) -> Self {
        let typed = Some(match value.clone() {
            Value::Boolean(value) => Typed::Boolean(value),
            Value::Integer(value) => Typed::Integer(value),
            Value::Decimal(value) => Typed::Decimal(value.to_le_bytes().into()),
            Value::Text(value) => Typed::Text(value),
        });
        Self { typed }
    }

    /// `None` if it is there and is no value.
    fn open(stored: Option<Self>) -> Option<Option<Value>> {
        let Some(stored) = stored else {
            return Some(None);
        };
        Some(Some(match stored.typed? {
            Typed::Boolean(value) => Value::Boolean(value),
            Typed::Integer(value) => Value::Integer(value),
            Typed::Decimal(bytes) => Value::Decimal(i128::from_le_bytes(bytes.try_into().ok()?)),
            Typed::Text(value) => Value::Text(value),
        }))
    }
}
