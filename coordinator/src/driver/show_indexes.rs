//! `SHOW INDEX`.

use datafusion::common::human_readable_size;
use tributary_spi::{IndexKind, Result};
use tributary_sql::Analysis;

use super::Driver;
use crate::column_values::ColumnValues;
use crate::indexes::IndexRecord;
use crate::rows::Cell;

impl Driver<'_> {
    pub(super) async fn show_indexes(&self, name: Option<String>) -> Result<()> {
        let (records, mut rows) = (self.coordinator.indexes.all(), Vec::new());
        for record in records.iter() {
            if name.as_ref().is_none_or(|name| *name == record.name)
                && self.rights_on(&record.catalog, &record.table).reads_whole()
            {
                rows.push(self.index_row(record).await);
            }
        }
        self.answer(Analysis::index_columns(), rows, None).await
    }

    async fn index_row(&self, record: &IndexRecord) -> Vec<Cell> {
        let indexes = &self.coordinator.indexes;
        let status = match indexes
            .survey_by_name(record, &self.catalogs, &self.context.session)
            .await
        {
            Ok(Some(survey)) if survey.is_complete => "OK".to_owned(),
            Ok(Some(_)) => "Out-of-sync".to_owned(),
            Ok(None) => "Table Deleted".to_owned(),
            Err(error) => format!("Unknown: {}", error.message),
        };
        let properties = match record.method.kind {
            IndexKind::Bloom | IndexKind::Btree => format!(
                "bloom.fpp={}",
                1.0 / f64::from(record.method.false_positive_odds)
            ),
            IndexKind::Bitmap | IndexKind::Minmax => String::new(),
        };
        let size = human_readable_size(record.bytes as usize);
        let cells = [
            record.name.clone(),
            record.user.clone(),
            format!("{}.{}", record.catalog, record.table),
            record.column.clone(),
            record.method.kind.name().to_uppercase(),
            size.clone(),
            status,
            ColumnValues::spell(record.partitions.as_ref()),
            properties,
            human_readable_size(indexes.files.memory_of(record)),
            size,
        ];
        cells.map(Cell::from).into()
    }
}
