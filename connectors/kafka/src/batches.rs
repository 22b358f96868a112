//! Record batches of format 2, as a fetch gives them.
//!
//! The protocol library's own reader loses repeated headers, the broker's timestamps, and the end
//! of a batch whose last records were compacted away.

use std::collections::HashSet;

use bytes::{Buf, Bytes};
use integer_encoding::VarInt;
use kafka_protocol::compression::{Decompressor, Gzip, Lz4, Snappy, Zstd};

const SNAPPY_FRAMING: &[u8] = b"\x82SNAPPY\0";
const LENGTH_END: usize = 12;
const MAGIC_AT: usize = 16;
const HEADER_BYTES: usize = 61;
const CODEC_BITS: i16 = 0x07;
const HAS_BROKERS_TIME: i16 = 0x08;
const IS_TRANSACTIONAL: i16 = 0x10;
const IS_CONTROL: i16 = 0x20;

#[derive(Debug, Default)]
pub struct Page {
    pub batches: Vec<Batch>,
    pub bytes: usize,
}

#[derive(Debug)]
pub struct Batch {
    pub first_offset: i64,
    /// The offset after its last.
    pub end: i64,
    /// None if it marks the end of a transaction, or is part of one that was aborted.
    count: i32,
    attributes: i16,
    first_time: i64,
    last_time: i64,
    body: Bytes,
}

#[derive(Debug, Clone)]
pub struct Record {
    pub offset: i64,
    /// In milliseconds.
    pub time: i64,
    pub key: Option<Bytes>,
    pub value: Option<Bytes>,
    pub headers: Vec<(Bytes, Option<Bytes>)>,
}

impl Page {
    /// `aborted` has the first offset and the producer of each such transaction.
    pub fn parse(mut bytes: Bytes, mut aborted: Vec<(i64, i64)>) -> Result<Self, String> {
        let mut page = Self {
            bytes: bytes.len(),
            batches: Vec::new(),
        };
        aborted.sort_unstable_by(|one, other| other.cmp(one));
        let mut aborting = HashSet::new();
        while bytes.len() >= LENGTH_END {
            let length = LENGTH_END + (&bytes[8..]).get_u32() as usize;
            // The broker cuts the last one short where the page is full.
            if length > bytes.len() {
                break;
            }
            let mut rest = bytes.split_to(length);
            if rest.len() < HEADER_BYTES || rest[MAGIC_AT] != 2 {
                return Err("its records are in a format from before Kafka 0.11".to_owned());
            }
            let first_offset = rest.get_i64();
            rest.advance(9);
            if rest.get_u32() != crc32c::crc32c(&rest) {
                return Err("a batch has the wrong checksum".to_owned());
            }
            let attributes = rest.get_i16();
            let end = first_offset.saturating_add(i64::from(rest.get_i32()) + 1);
            let (first_time, last_time, producer) =
                (rest.get_i64(), rest.get_i64(), rest.get_i64());
            rest.advance(6);
            let count = rest.get_i32();
            while let Some((_, producer)) = aborted.pop_if(|(first, _)| *first < end) {
                aborting.insert(producer);
            }
            let is_control = attributes & IS_CONTROL != 0;
            if is_control {
                aborting.remove(&producer);
            }
            let is_void =
                is_control || (attributes & IS_TRANSACTIONAL != 0 && aborting.contains(&producer));
            let count = if is_void { 0 } else { count };
            page.batches.push(Batch {
                first_offset,
                end,
                count,
                attributes,
                first_time,
                last_time,
                body: rest,
            });
        }
        Ok(page)
    }
}

impl Batch {
    pub fn records(&self) -> Result<Vec<Record>, String> {
        let mut body = self.body.clone();
        let whole = |plain: &mut Bytes| Ok(std::mem::take(plain));
        let plain = match self.attributes & CODEC_BITS {
            _ if self.count == 0 => return Ok(Vec::new()),
            0 => Ok(body),
            1 => Gzip::decompress(&mut body, whole),
            // The library loses the start of a block that has no framing, as librdkafka writes it.
            2 if !body.starts_with(SNAPPY_FRAMING) => snap::raw::Decoder::new()
                .decompress_vec(&body)
                .map(Bytes::from)
                .map_err(Into::into),
            2 => Snappy::decompress(&mut body, whole),
            3 => Lz4::decompress(&mut body, whole),
            4 => Zstd::decompress(&mut body, whole),
            other => return Err(format!("a batch has the unknown codec {other}")),
        };
        let mut plain = plain.map_err(|error| error.to_string())?;
        let records = (0..self.count).map(|_| self.record(&mut plain));
        records
            .collect::<Option<_>>()
            .ok_or_else(|| "a batch is damaged".to_owned())
    }

    fn record(&self, plain: &mut Bytes) -> Option<Record> {
        let rest = &mut sized(plain)??;
        rest.try_get_u8().ok()?;
        let created = self.first_time.checked_add(number(rest)?)?;
        Some(Record {
            time: if self.attributes & HAS_BROKERS_TIME == 0 {
                created
            } else {
                self.last_time
            },
            offset: self.first_offset.checked_add(number(rest)?)?,
            key: sized(rest)?,
            value: sized(rest)?,
            headers: (0..number(rest)?)
                .map(|_| Some((sized(rest)??, sized(rest)?)))
                .collect::<Option<_>>()?,
        })
    }
}

/// A zigzag varint.
fn number(bytes: &mut Bytes) -> Option<i64> {
    let (number, length) = i64::decode_var(bytes)?;
    bytes.advance(length);
    Some(number)
}

/// Bytes after their length, which is negative for null.
fn sized(bytes: &mut Bytes) -> Option<Option<Bytes>> {
    match usize::try_from(number(bytes)?) {
        Ok(length) => (length <= bytes.len()).then(|| Some(bytes.split_to(length))),
        Err(_) => Some(None),
    }
}

#[cfg(test)]
mod tests {
    use bytes::BytesMut;
    use kafka_protocol::records::{
        self, Compression, RecordBatchEncoder, RecordEncodeOptions, TimestampType,
    };

    use super::*;

    /// Batches of one record each, by the library's writer: the producer, and whether it is a marker.
    fn log(entries: &[(i64, bool)]) -> Bytes {
        let mut bytes = BytesMut::new();
        for (offset, (producer, control)) in entries.iter().enumerate() {
            let record = records::Record {
                transactional: true,
                control: *control,
                partition_leader_epoch: 0,
                producer_id: *producer,
                producer_epoch: 0,
                timestamp_type: TimestampType::Creation,
                offset: offset as i64,
                sequence: 0,
                timestamp: 5,
                key: None,
                value: Some(Bytes::from_static(b"v")),
                headers: Default::default(),
            };
            let options = RecordEncodeOptions {
                version: 2,
                compression: Compression::None,
            };
            RecordBatchEncoder::encode(&mut bytes, [&record], &options).unwrap();
        }
        bytes.freeze()
    }

    fn offsets(bytes: Bytes, aborted: Vec<(i64, i64)>) -> Vec<i64> {
        let batches = Page::parse(bytes, aborted).unwrap().batches;
        batches
            .iter()
            .flat_map(|it| it.records().unwrap())
            .map(|it| it.offset)
            .collect()
    }

    #[test]
    fn an_aborted_transaction_is_left_out_and_its_producers_next_is_not() {
        let bytes = log(&[
            (7, false),
            (8, false),
            (7, false),
            (7, true),
            (7, false),
            (8, true),
            (7, true),
        ]);
        assert_eq!(offsets(bytes, vec![(0, 7)]), [1, 4]);
    }

    #[test]
    fn a_batch_that_is_cut_short_waits_for_the_next_page() {
        let bytes = log(&[(7, false), (7, false)]);
        assert_eq!(offsets(bytes.slice(..bytes.len() - 1), Vec::new()), [0]);
    }

    #[test]
    fn a_changed_byte_is_found() {
        let mut bytes = log(&[(7, false)]).to_vec();
        *bytes.last_mut().unwrap() ^= 1;
        assert!(
            Page::parse(bytes.into(), Vec::new())
                .unwrap_err()
                .contains("checksum")
        );
    }
}
