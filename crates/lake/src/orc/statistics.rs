//! What the statistics of a stripe, or of a row group in one, say of a column.

use arrow::compute::kernels::cast_utils::parse_decimal;
use arrow::datatypes::{DataType, Decimal128Type};
use datafusion::scalar::ScalarValue;
use orc_rust::proto::ColumnStatistics;
use tributary_spi::{SqlType, Value};

use super::Tail;
use super::messages::Ending;
use crate::FileEntry;
use crate::matching::{FieldIndex, Wanted};
use crate::row_groups::{Chunk, Statistics, decoded_width};

/// The first version of ORC's Java writer without each fault.
const STRINGS_ORDERED_SINCE: u32 = 1;
const DECIMALS_BOUNDED_SINCE: u32 = 7;
/// Writers differ in the time zone of their bounds, and cut them to milliseconds.
const TIMESTAMP_MARGIN_MILLIS: i64 = 27 * 3_600_000;

/// Which bounds a file's writer got right.
pub struct Trust {
    strings: bool,
    decimals: bool,
}

impl Trust {
    pub fn new(ending: &Ending) -> Self {
        let (is_java, version) = (
            ending.footer.writer() == 0,
            ending.postscript.writer_version(),
        );
        Self {
            strings: version >= STRINGS_ORDERED_SINCE,
            decimals: !is_java || version >= DECIMALS_BOUNDED_SINCE,
        }
    }
}

impl Statistics for Tail {
    fn columns(&self) -> &FieldIndex {
        &self.index
    }

    fn sizes(&self) -> Vec<(u64, u64)> {
        let stripes = self.metadata.stripe_metadatas().iter();
        stripes
            .map(|it| (it.number_of_rows(), it.data_length()))
            .collect()
    }

    fn chunks(&self, entry: &FileEntry, position: usize, wanted: Wanted<'_>) -> Vec<Chunk> {
        let id = self.column_id(position);
        let dictionary = self
            .encodings
            .get(id)
            .and_then(|it| it.dictionary_size)
            .filter(|size| *size > 0);
        let chunk = |(index, (rows, _))| {
            let statistics = self
                .stripe_statistics
                .get::<usize>(index)
                .and_then(|it| it.col_stats.get(id));
            Chunk {
                distinct: dictionary.map(u64::from),
                ..self.chunk(entry, position, wanted, statistics, rows)
            }
        };
        self.sizes().into_iter().enumerate().map(chunk).collect()
    }
}

impl Tail {
    pub(super) fn chunk(
        &self,
        entry: &FileEntry,
        position: usize,
        wanted: Wanted<'_>,
        statistics: Option<&ColumnStatistics>,
        rows: u64,
    ) -> Chunk {
        let layout = self.fields[position].data_type();
        let text_bytes = statistics.and_then(|it| it.string_statistics.as_ref()?.sum);
        let mut chunk = Chunk {
            decoded_bytes: (rows.saturating_mul(decoded_width(&wanted.column.ty)))
                .saturating_add(text_bytes.unwrap_or(0).unsigned_abs()),
            ..Chunk::default()
        };
        let holds = !layout.is_nested()
            && SqlType::from_arrow(layout).is_ok_and(|ty| wanted.keeps_order(&ty));
        if let Some(statistics) = statistics.filter(|_| holds) {
            let value = |stored: ScalarValue| {
                let array = wanted
                    .conform(entry, &stored.cast_to(layout).ok()?.to_array().ok()?)
                    .ok()?;
                Value::from_scalar(&ScalarValue::try_from_array(&array, 0).ok()?)
            };
            chunk.nulls = statistics
                .number_of_values
                .and_then(|values| rows.checked_sub(values));
            if let Some((min, max)) = self
                .bounds(statistics, layout)
                .filter(|_| chunk.nulls != Some(rows))
            {
                (chunk.min, chunk.max) = (value(min), value(max));
            }
        }
        chunk
    }

    fn bounds(
        &self,
        statistics: &ColumnStatistics,
        layout: &DataType,
    ) -> Option<(ScalarValue, ScalarValue)> {
        Some(match layout {
            _ if layout.is_integer() => {
                let integers = statistics.int_statistics.as_ref()?;
                (integers.minimum?.into(), integers.maximum?.into())
            }
            DataType::Date32 => {
                let dates = statistics.date_statistics.as_ref()?;
                (
                    ScalarValue::Date32(Some(dates.minimum?)),
                    ScalarValue::Date32(Some(dates.maximum?)),
                )
            }
            DataType::Utf8 if self.trust.strings => {
                let texts = statistics.string_statistics.as_ref()?;
                let min = texts.minimum.as_deref().or(texts.lower_bound.as_deref())?;
                let max = texts.maximum.as_deref().or(texts.upper_bound.as_deref())?;
                (min.into(), max.into())
            }
            DataType::Decimal128(precision, scale) if self.trust.decimals => {
                let decimals = statistics.decimal_statistics.as_ref()?;
                let parse = |text: &Option<String>| {
                    let digits =
                        parse_decimal::<Decimal128Type>(text.as_deref()?, *precision, *scale)
                            .ok()?;
                    Some(ScalarValue::Decimal128(Some(digits), *precision, *scale))
                };
                (parse(&decimals.minimum)?, parse(&decimals.maximum)?)
            }
            DataType::Timestamp(_, zone) => {
                let times = statistics.timestamp_statistics.as_ref()?;
                let at = |millis: i64, margin: i64| {
                    let micros = millis.checked_add(margin)?.checked_mul(1000)?;
                    Some(ScalarValue::TimestampMicrosecond(
                        Some(micros),
                        zone.clone(),
                    ))
                };
                (
                    at(times.minimum_utc?, -TIMESTAMP_MARGIN_MILLIS)?,
                    at(times.maximum_utc?, TIMESTAMP_MARGIN_MILLIS)?,
                )
            }
            _ => return None,
        })
    }
}
