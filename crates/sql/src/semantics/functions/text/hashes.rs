//! Digests and checksums of bytes, and `uuid()`.

use arrow::array::ArrayRef;
use hmac::{EagerHash, Hmac, KeyInit, Mac};
use md5::Md5;
use sha1::Sha1;
use sha2::{Digest, Sha256, Sha512};
use tributary_spi::{Error, Result, SqlType};
use twox_hash::XxHash64;
use uuid::Uuid;

use super::bytes::{map_fixed, to_bytes};
use crate::semantics::aggregates;
use crate::semantics::arguments::Arguments;
use crate::semantics::kernel::Kernel;
use crate::semantics::signature::Function;
use crate::semantics::signature::Parameter::Varbinary;
use crate::semantics::signature::returns::BIGINT;

pub(super) const FUNCTIONS: &[Function] = &[
    to_bytes(&["md5"], &[Varbinary], "$md5", digest::<Md5>),
    to_bytes(&["sha1"], &[Varbinary], "$sha1", digest::<Sha1>),
    to_bytes(&["sha256"], &[Varbinary], "$sha256", digest::<Sha256>),
    to_bytes(&["sha512"], &[Varbinary], "$sha512", digest::<Sha512>),
    to_bytes(&["xxhash64"], &[Varbinary], "$xxhash64", xxhash64),
    to_bytes(&["murmur3"], &[Varbinary], "$murmur3", murmur3),
    to_bytes(
        &["hmac_md5"],
        &[Varbinary, Varbinary],
        "$hmac_md5",
        sign::<Md5>,
    ),
    to_bytes(
        &["hmac_sha1"],
        &[Varbinary, Varbinary],
        "$hmac_sha1",
        sign::<Sha1>,
    ),
    to_bytes(
        &["hmac_sha256"],
        &[Varbinary, Varbinary],
        "$hmac_sha256",
        sign::<Sha256>,
    ),
    to_bytes(
        &["hmac_sha512"],
        &[Varbinary, Varbinary],
        "$hmac_sha512",
        sign::<Sha512>,
    ),
    Function::kernel(
        &["crc32"],
        &[Varbinary],
        BIGINT,
        Kernel::new("$crc32", crc32),
    ),
    Function::kernel(
        &["uuid"],
        &[],
        |_| SqlType::Uuid,
        Kernel::new("$uuid", random_uuid).volatile(),
    ),
];

fn digest<D: Digest>(args: &Arguments) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    map_fixed(args, |row| D::digest(values.at(row)))
}

fn xxhash64(args: &Arguments) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    map_fixed(args, |row| {
        XxHash64::oneshot(0, values.at(row)).to_be_bytes()
    })
}

fn murmur3(args: &Arguments) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    map_fixed(args, |row| {
        aggregates::murmur3(values.at(row)).to_le_bytes()
    })
}

fn sign<D: EagerHash>(args: &Arguments) -> Result<ArrayRef> {
    let (values, keys) = (args.bytes(0)?, args.bytes(1)?);
    args.map_bytes(|row, out| {
        let mac = Hmac::<D>::new_from_slice(keys.at(row)).map_err(Error::internal)?;
        out.extend_from_slice(&mac.chain_update(values.at(row)).finalize().into_bytes());
        Ok(())
    })
}

fn crc32(args: &Arguments) -> Result<ArrayRef> {
    let values = args.bytes(0)?;
    args.map_numbers(|row| Ok(i64::from(crc32fast::hash(values.at(row)))))
}

fn random_uuid(args: &Arguments) -> Result<ArrayRef> {
    args.map_texts(|_, out| {
        let uuid = uuid::Builder::from_random_bytes(rand::random()).into_uuid();
        out.push_str(uuid.hyphenated().encode_lower(&mut Uuid::encode_buffer()));
        Ok(())
    })
}
