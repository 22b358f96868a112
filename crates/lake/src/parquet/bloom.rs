//! Rules out row groups by their bloom filters, which are kept once they are read.
//!
//! DataFusion would fetch them for every query, and knows nothing of the keys of joins.

use std::sync::{Arc, LazyLock};

use datafusion::parquet::basic::Type as Physical;
use datafusion::parquet::bloom_filter::Sbbf;
use datafusion::parquet::schema::types::ColumnDescriptor;
use tributary_spi::{Cache, Result, SqlType, Value};

use super::Footer;
use crate::FileEntry;
use crate::read::FileRead;
use crate::storage::OpenFile;

const CACHE_BYTES: usize = 256 << 20;
/// With more values, nearly every row group passes by chance.
const MAX_VALUES: usize = 256;

/// By the file and the filter's offset in it.
static FILTERS: LazyLock<Cache<(FileEntry, u64), Arc<Sbbf>>> =
    LazyLock::new(|| Cache::new("parquet_bloom_filters", CACHE_BYTES));

/// For some of a file's leaves, the values of which a row must have one, as the file encodes them.
pub(super) struct Lookups(Vec<(usize, Vec<Vec<u8>>)>);

impl Lookups {
    pub fn new(read: &FileRead, footer: &Footer) -> Self {
        let leaves = footer.metadata.file_metadata().schema_descr().columns();
        if !footer.has_bloom_filters {
            return Self(Vec::new());
        }
        let summary = read.request.scan.constraint.summary().unwrap_or_default();
        let lookups = read.stored_columns().filter_map(|wanted| {
            let domain = summary.get(&wanted.index).filter(|it| !it.null_passes())?;
            let values = domain.values().filter(|it| it.len() <= MAX_VALUES)?;
            let stored = footer
                .schema
                .find(wanted)
                .filter(|it| !it.field.data_type().is_unsigned_integer())?;
            let (ty, leaf) = (stored.ty.as_ref().ok()?, leaves.get(stored.leaves.start)?);
            // A value shorter than its column allows was not cut to be so.
            let is_uncut = |value: &&Value| match (&wanted.column.ty, value) {
                (SqlType::Varchar(Some(length)), Value::Text(text)) => {
                    text.chars().count() < *length as usize
                }
                _ => false,
            };
            let is_as_stored = match (ty, &wanted.column.ty) {
                (SqlType::Varchar(None), SqlType::Varchar(Some(_))) => values.iter().all(is_uncut),
                (SqlType::Decimal { scale, .. }, SqlType::Decimal { scale: wanted, .. }) => {
                    scale == wanted
                }
                _ if ty.is_integer() => wanted.column.ty.is_integer(),
                _ => {
                    wanted.keeps_values(ty)
                        && *stored.field.data_type() == ty.arrow_type()
                        && *ty != SqlType::Json
                }
            };
            let encoded = values.iter().map(|value| encode(value, leaf));
            is_as_stored.then(|| Some((stored.leaves.start, encoded.collect::<Option<_>>()?)))?
        });
        Self(lookups.collect())
    }

    pub fn covers(&self, leaf: usize) -> bool {
        self.0.iter().any(|(tested, _)| *tested == leaf)
    }

    /// Those of the row groups that may have such a row.
    pub async fn sift(
        &self,
        file: &OpenFile,
        footer: &Footer,
        mut groups: Vec<usize>,
    ) -> Result<Vec<usize>> {
        for (leaf, values) in &self.0 {
            let mut kept = Vec::new();
            for group in groups {
                let filter = filter(file, footer, group, *leaf).await?;
                if filter.is_none_or(|filter| values.iter().any(|value| filter.check(value))) {
                    kept.push(group);
                }
            }
            groups = kept;
        }
        Ok(groups)
    }
}

/// In Parquet's plain encoding, without the length of a string.
fn encode(value: &Value, leaf: &ColumnDescriptor) -> Option<Vec<u8>> {
    let number = match value {
        Value::Text(text) => {
            return (leaf.physical_type() == Physical::BYTE_ARRAY)
                .then(|| text.clone().into_bytes());
        }
        Value::Integer(number) => i128::from(*number),
        Value::Decimal(digits) => *digits,
        Value::Boolean(_) => return None,
    };
    // A number too large for the column is in no row, so it does not matter what it is cut to.
    match leaf.physical_type() {
        Physical::INT32 => Some((number as i32).to_le_bytes().into()),
        Physical::INT64 => Some((number as i64).to_le_bytes().into()),
        Physical::FIXED_LEN_BYTE_ARRAY => {
            let bytes = number.to_be_bytes();
            Some(
                bytes[bytes
                    .len()
                    .checked_sub(leaf.type_length().try_into().ok()?)?..]
                    .into(),
            )
        }
        _ => None,
    }
}

async fn filter(
    file: &OpenFile,
    footer: &Footer,
    group: usize,
    leaf: usize,
) -> Result<Option<Arc<Sbbf>>> {
    let chunk = footer.metadata.row_group(group).column(leaf);
    let Some(offset) = chunk.bloom_filter_offset().map(i64::unsigned_abs) else {
        return Ok(None);
    };
    let key = (file.entry.clone(), offset);
    if let Some(filter) = FILTERS.get(&key) {
        return Ok(Some(filter));
    }
    let length = match chunk.bloom_filter_length() {
        Some(length) => length.unsigned_abs().into(),
        None => stored_length(file, offset).await?,
    };
    let bytes = file.read(offset..offset.saturating_add(length)).await?;
    let filter = Arc::new(Sbbf::from_bytes(&bytes).map_err(|error| file.entry.bad_data(error))?);
    FILTERS.insert(key, Arc::clone(&filter), bytes.len());
    Ok(Some(filter))
}

/// Older writers leave it out of the footer. A filter's header begins with the size of its bits.
async fn stored_length(file: &OpenFile, offset: u64) -> Result<u64> {
    /// The field's mark, and the three fields after it, which have only one value each.
    const FIXED_HEADER_BYTES: u64 = 14;
    const MAX_VARINT_BYTES: u64 = 5;
    let start = offset.saturating_add(1);
    let bytes = file
        .read(start..start.saturating_add(MAX_VARINT_BYTES))
        .await?;
    let mut rest = &bytes[..];
    let zigzag = prost_of_orc::encoding::decode_varint(&mut rest)
        .map_err(|error| file.entry.bad_data(error))?;
    Ok(FIXED_HEADER_BYTES + (bytes.len() - rest.len()) as u64 + zigzag / 2)
}
