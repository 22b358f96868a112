//! Bytes as text and back: hexadecimal, Base64 and Base32.

use std::sync::LazyLock;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use base64::engine::general_purpose::PAD;
use base64::engine::{DecodePaddingMode, GeneralPurpose};
use base64::{Engine, alphabet};
use data_encoding::{BASE32, BASE32_NOPAD, Encoding, HEXUPPER};
use tributary_spi::{Result, SqlType};

use super::bytes::to_bytes;
use super::limits::check_encoded_size;
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::{self, Custom, Varbinary};
use crate::semantics::signature::returns::VARCHAR;

const ENCODED: Parameter = Custom("varchar or varbinary", |ty| match ty {
    SqlType::Varchar(_) | SqlType::Varbinary => Some(ty.clone()),
    SqlType::Unknown => Some(SqlType::VARCHAR),
    _ => None,
});

pub(super) const FUNCTIONS: &[Function] = &[
    Function::kernel(
        &["to_hex"],
        &[Varbinary],
        VARCHAR,
        Kernel::new("$to_hex", |args| {
            encode(args, |bytes, out| HEXUPPER.encode_append(bytes, out))
        }),
    ),
    Function::kernel(
        &["to_base32"],
        &[Varbinary],
        VARCHAR,
        Kernel::new("$to_base32", |args| {
            encode(args, |bytes, out| BASE32.encode_append(bytes, out))
        }),
    ),
    Function::kernel(
        &["to_base64"],
        &[Varbinary],
        VARCHAR,
        Kernel::new("$to_base64", |args| {
            encode(args, |bytes, out| BASE64.encode_string(bytes, out))
        }),
    ),
    Function::kernel(
        &["to_base64url"],
        &[Varbinary],
        VARCHAR,
        Kernel::new("$to_base64url", |args| {
            encode(args, |bytes, out| BASE64_URL.encode_string(bytes, out))
        }),
    ),
    to_bytes(&["from_hex"], &[ENCODED], "$from_hex", |args| {
        decode(args, "hexadecimal", read_hex)
    }),
    to_bytes(&["from_base32"], &[ENCODED], "$from_base32", |args| {
        decode(args, "Base32", read_base32)
    }),
    to_bytes(&["from_base64"], &[ENCODED], "$from_base64", |args| {
        decode(args, "Base64", |text, out| read_base64(&BASE64, text, out))
    }),
    to_bytes(&["from_base64url"], &[ENCODED], "$from_base64url", |args| {
        decode(args, "Base64 for URLs", |text, out| {
            read_base64(&BASE64_URL, text, out)
        })
    }),
];

/// As in Base64, the spare bits of the last digit may be anything.
static BASE32_DIGITS: LazyLock<Encoding> = LazyLock::new(|| {
    let mut rules = BASE32_NOPAD.specification();
    rules.check_trailing_bits = false;
    rules.encoding().expect("a valid alphabet")
});
static BASE64: GeneralPurpose = base64_engine(&alphabet::STANDARD);
static BASE64_URL: GeneralPurpose = base64_engine(&alphabet::URL_SAFE);

const fn base64_engine(alphabet: &alphabet::Alphabet) -> GeneralPurpose {
    let config = PAD
        .with_decode_allow_trailing_bits(true)
        .with_decode_padding_mode(DecodePaddingMode::Indifferent);
    GeneralPurpose::new(alphabet, config)
}

fn encode(args: &Arguments, write: fn(&[u8], &mut String)) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    args.map_texts(|row, out| {
        write(values.at(row), out);
        check_encoded_size(out.len())
    })
}

fn decode(
    args: &Arguments,
    encoding: &str,
    read: fn(&[u8], &mut Vec<u8>) -> Option<()>,
) -> Result<ArrayRef> {
    let read = |text: &[u8], out: &mut Vec<u8>| {
        read(text, out)
            .ok_or_else(|| invalid_argument(format!("The input is not valid {encoding}")))
    };
    if *args.array(0)?.data_type() == DataType::Binary {
        let values = args.bytes(0)?;
        return args.map_bytes(|row, out| read(values.at(row), out));
    }
    let values = args.texts(0)?;
    args.map_bytes(|row, out| read(values.at(row).as_bytes(), out))
}

fn read_hex(text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    out.resize(text.len() / 2, 0);
    hex::decode_to_slice(text, out).ok()
}

/// The padding may be left out, but not in part.
fn read_base64(engine: &GeneralPurpose, text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    if text.ends_with(b"=") && !text.len().is_multiple_of(4) {
        return None;
    }
    engine.decode_vec(text, out).ok()
}

/// The padding may have any length.
fn read_base32(mut text: &[u8], out: &mut Vec<u8>) -> Option<()> {
    while let Some(rest) = text.strip_suffix(b"=") {
        text = rest;
    }
    out.resize(BASE32_DIGITS.decode_len(text.len()).ok()?, 0);
    BASE32_DIGITS.decode_mut(text, out).ok().map(drop)
}
