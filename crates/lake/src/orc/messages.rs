//! The Protobuf messages of a file, read and written past the library.

use std::io::{self, Read};

use bytes::{Buf, Bytes};
use orc_rust::compression::{Compression, Decompressor};
use orc_rust::proto::{self, PostScript, StringPair};
use orc_rust::reader::ChunkReader;
use orc_rust::reader::metadata::read_metadata;
use prost_of_orc::Message;

pub const FIELD_ID_ATTRIBUTE: &str = "iceberg.id";
pub const CHUNK_HEADER_BYTES: usize = 3;
/// No reader's buffer is smaller.
const PLAIN_CHUNK_BYTES: usize = 4 << 10;

pub fn decode<M: Message + Default>(
    stored: Bytes,
    compression: Option<Compression>,
) -> io::Result<M> {
    Ok(M::decode(&decompress(stored, compression)?[..])?)
}

pub fn decompress(stored: Bytes, compression: Option<Compression>) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    Decompressor::new(stored, compression, Vec::new()).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// In a compressed file, as chunks that are marked as not compressed.
pub fn encode(message: &impl Message, compression: Option<Compression>) -> Vec<u8> {
    let bytes = message.encode_to_vec();
    if compression.is_none() {
        return bytes;
    }
    let mut stored = Vec::new();
    for chunk in bytes.chunks(PLAIN_CHUNK_BYTES) {
        stored.extend(&(chunk.len() * 2 + 1).to_le_bytes()[..CHUNK_HEADER_BYTES]);
        stored.extend(chunk);
    }
    stored
}

/// What a file ends with.
pub struct Ending {
    /// The statistics of stripes, as they are stored.
    pub metadata: Bytes,
    pub footer: proto::Footer,
    pub postscript: PostScript,
    pub compression: Option<Compression>,
}

impl Ending {
    /// How many bytes it has, going by the last few.
    pub fn length(last: &Bytes) -> io::Result<u64> {
        let (postscript, rest) = postscript(last)?;
        let lengths = [postscript.metadata_length(), postscript.footer_length()];
        Ok(lengths
            .into_iter()
            .fold((last.len() - rest.len()) as u64, u64::saturating_add))
    }

    pub fn new(last: &Bytes) -> io::Result<Self> {
        let (postscript, mut rest) = postscript(last)?;
        let stored_footer = take_last(&mut rest, postscript.footer_length())?;
        let metadata = take_last(&mut rest, postscript.metadata_length())?;
        // The library tells how a file is compressed only with a footer that it can follow.
        let root = proto::Type {
            kind: Some(proto::r#type::Kind::Struct.into()),
            ..Default::default()
        };
        let empty = proto::Footer {
            types: vec![root],
            ..Default::default()
        }
        .encode_to_vec();
        let mut stand_in = Vec::new();
        if postscript.compression() != proto::CompressionKind::None {
            stand_in.extend(&(empty.len() * 2 + 1).to_le_bytes()[..CHUNK_HEADER_BYTES]);
        }
        stand_in.extend(empty);
        let stand_in =
            read_metadata(&mut assemble(&[], &stand_in, &postscript)).map_err(io::Error::other)?;
        let compression = stand_in.compression();
        Ok(Self {
            metadata,
            footer: decode(stored_footer, compression)?,
            postscript,
            compression,
        })
    }

    pub fn to_bytes(&self) -> Bytes {
        assemble(
            &self.metadata,
            &encode(&self.footer, self.compression),
            &self.postscript,
        )
    }
}

fn assemble(metadata: &[u8], footer: &[u8], postscript: &PostScript) -> Bytes {
    let postscript = PostScript {
        metadata_length: Some(metadata.len() as u64),
        footer_length: Some(footer.len() as u64),
        ..postscript.clone()
    };
    let postscript = postscript.encode_to_vec();
    [metadata, footer, &postscript, &[postscript.len() as u8]]
        .concat()
        .into()
}

/// Returns also the bytes before it.
fn postscript(last: &Bytes) -> io::Result<(PostScript, Bytes)> {
    let mut rest = last.clone();
    let length = take_last(&mut rest, 1)?[0];
    let postscript = PostScript::decode(take_last(&mut rest, length.into())?).ok();
    let is_orc = |it: &PostScript| {
        it.footer_length.is_some() && it.magic.as_deref().is_none_or(|magic| magic == "ORC")
    };
    Ok((postscript.filter(is_orc).ok_or_else(not_orc)?, rest))
}

fn take_last(bytes: &mut Bytes, length: u64) -> io::Result<Bytes> {
    let start = (bytes.len() as u64)
        .checked_sub(length)
        .ok_or_else(not_orc)?;
    Ok(bytes.split_off(start as usize))
}

fn not_orc() -> io::Error {
    io::Error::other("it does not end as an ORC file does")
}

/// The last bytes of a file of flat columns, with their Iceberg ids, which the library cannot write.
pub fn with_field_ids(last: &Bytes, ids: &[Option<String>]) -> io::Result<Bytes> {
    let mut ending = Ending::new(last)?;
    for (ty, id) in ending.footer.types.iter_mut().skip(1).zip(ids) {
        let key = Some(FIELD_ID_ATTRIBUTE.to_owned());
        ty.attributes.extend(id.is_some().then(|| StringPair {
            key,
            value: id.clone(),
        }));
    }
    let before = &last[..last.len() - Ending::length(last)? as usize];
    Ok([before, &ending.to_bytes()].concat().into())
}

/// Parts of a file, by their offsets, for the library to ask for. Any other is empty.
#[derive(Default)]
pub struct Fetched(pub std::collections::HashMap<u64, Bytes>);

impl ChunkReader for Fetched {
    type T = bytes::buf::Reader<Bytes>;

    fn len(&self) -> u64 {
        u64::MAX
    }

    fn get_read(&self, offset: u64) -> io::Result<Self::T> {
        Ok(self.get_bytes(offset, u64::MAX)?.reader())
    }

    fn get_bytes(&self, offset: u64, length: u64) -> io::Result<Bytes> {
        // An empty stream has the offset of the next.
        Ok(self
            .0
            .get(&offset)
            .filter(|_| length > 0)
            .cloned()
            .unwrap_or_default())
    }
}
