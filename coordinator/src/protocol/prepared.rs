//! The text of prepared statements as headers carry it. Clients send it back unread, so a long one
//! is compressed, in Trino's form: Python takes no header line over 64 KB.

use std::collections::BTreeMap;
use std::io::Read;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE;
use tributary_spi::{Error, Result};
use tributary_sql::MAX_PREPARED_BYTES;

const COMPRESSED: &str = "$zstd:";
const LONGEST_PLAIN: usize = 1 << 10;
/// Bounds the memory that a frame can ask for; twice what any of ours needs.
const MAX_WINDOW_LOG: u32 = 23;

pub fn pack(sql: &str) -> Result<String> {
    if sql.len() <= LONGEST_PLAIN {
        return Ok(sql.to_owned());
    }
    let compressed = zstd::bulk::compress(sql.as_bytes(), zstd::DEFAULT_COMPRESSION_LEVEL)
        .map_err(Error::internal)?;
    Ok(format!("{COMPRESSED}{}", URL_SAFE.encode(compressed)))
}

/// The error says what is wrong with the header.
pub fn unpack(
    mut statements: BTreeMap<String, String>,
) -> Result<BTreeMap<String, String>, String> {
    let mut room = MAX_PREPARED_BYTES;
    for text in statements.values_mut() {
        let bytes = match text.strip_prefix(COMPRESSED) {
            Some(encoded) => decompress(encoded, room + 1)
                .ok_or("holds a statement that cannot be decompressed")?,
            None => std::mem::take(text).into_bytes(),
        };
        room = room
            .checked_sub(bytes.len())
            .ok_or_else(|| format!("holds more than {MAX_PREPARED_BYTES} bytes of statements"))?;
        *text = String::from_utf8(bytes).map_err(|_| "holds a statement that is not UTF-8")?;
    }
    Ok(statements)
}

fn decompress(encoded: &str, limit: usize) -> Option<Vec<u8>> {
    let compressed = URL_SAFE.decode(encoded).ok()?;
    let mut decoder = zstd::Decoder::with_buffer(compressed.as_slice()).ok()?;
    decoder.window_log_max(MAX_WINDOW_LOG).ok()?;
    let mut bytes = Vec::new();
    decoder.take(limit as u64).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}
