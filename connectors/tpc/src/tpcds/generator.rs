//! Batches from the rows of tpcdsgen.
//!
//! A row's fields and its NULL bitmap come together only in its `Display` form, dsdgen's line of
//! `|`-terminated fields, so columns are cut from that text and cast by Arrow.

use std::fmt::Write;
use std::ops::Range;

use arrow::array::{RecordBatch, StringViewBuilder};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::SchemaRef;
use tpcdsgen::config::Session;
use tpcdsgen::row;
use tpcdsgen::table::Table;
use tributary_spi::{Column, Error, Result, Scan, SqlType};

use crate::dataset::{Generator, batch, unknown};

/// Moves to the next row, if there is one, and writes it into the line if given one.
type NextLine = Box<dyn FnMut(Option<&mut String>) -> Option<std::fmt::Result> + Send>;

fn lines(table: Table, session: Session, units: Range<u64>) -> NextLine {
    // The generators have the same methods but share no trait.
    macro_rules! lines {
        ($generator:ident) => {{
            let mut rows = row::$generator::new(session, units.end);
            rows.skip_rows_until_starting_row_number(units.start + 1);
            Box::new(move |line| {
                rows.next()
                    .map(|row| line.map_or(Ok(()), |line| write!(line, "{row}")))
            })
        }};
    }
    match table {
        Table::CallCenter => lines!(CallCenterRowGenerator),
        Table::CatalogPage => lines!(CatalogPageRowGenerator),
        Table::CatalogReturns => lines!(CatalogReturnsRowGenerator),
        Table::CatalogSales => lines!(CatalogSalesRowGenerator),
        Table::Customer => lines!(CustomerRowGenerator),
        Table::CustomerAddress => lines!(CustomerAddressRowGenerator),
        Table::CustomerDemographics => lines!(CustomerDemographicsRowGenerator),
        Table::DateDim => lines!(DateDimRowGenerator),
        Table::DbgenVersion => lines!(DbgenVersionRowGenerator),
        Table::HouseholdDemographics => lines!(HouseholdDemographicsRowGenerator),
        Table::IncomeBand => lines!(IncomeBandRowGenerator),
        Table::Inventory => lines!(InventoryRowGenerator),
        Table::Item => lines!(ItemRowGenerator),
        Table::Promotion => lines!(PromotionRowGenerator),
        Table::Reason => lines!(ReasonRowGenerator),
        Table::ShipMode => lines!(ShipModeRowGenerator),
        Table::Store => lines!(StoreRowGenerator),
        Table::StoreReturns => lines!(StoreReturnsRowGenerator),
        Table::StoreSales => lines!(StoreSalesRowGenerator),
        Table::TimeDim => lines!(TimeDimRowGenerator),
        Table::Warehouse => lines!(WarehouseRowGenerator),
        Table::WebPage => lines!(WebPageRowGenerator),
        Table::WebReturns => lines!(WebReturnsRowGenerator),
        Table::WebSales => lines!(WebSalesRowGenerator),
        Table::WebSite => lines!(WebSiteRowGenerator),
    }
}

pub(super) struct LineGenerator {
    next_line: NextLine,
    /// For each of the scan's columns, its position in the line and whether it is a `char`.
    columns: Vec<(usize, bool)>,
    /// time_dim has none, and the only empty strings.
    has_nulls: bool,
    schema: SchemaRef,
}

impl LineGenerator {
    pub(super) fn new(scan: &Scan, table: Table, session: Session, units: Range<u64>) -> Self {
        let is_char = |position| {
            matches!(
                scan.table.columns.get(position),
                Some(Column {
                    ty: SqlType::Char(_),
                    ..
                })
            )
        };
        let columns = scan
            .columns
            .iter()
            .map(|&position| (position, is_char(position)))
            .collect();
        Self {
            next_line: lines(table, session, units),
            columns,
            has_nulls: table != Table::TimeDim,
            schema: scan.schema(),
        }
    }
}

impl Generator for LineGenerator {
    fn next_batch(&mut self, max_rows: usize) -> Result<RecordBatch> {
        let mut builders: Vec<_> = self
            .columns
            .iter()
            .map(|_| StringViewBuilder::new())
            .collect();
        let fields_needed = self
            .columns
            .iter()
            .map(|(position, _)| position + 1)
            .max()
            .unwrap_or(0);
        let mut line = String::new();
        let mut spans = Vec::with_capacity(fields_needed);
        let mut rows = 0;
        while rows < max_rows
            && let Some(written) = (self.next_line)((fields_needed > 0).then_some(&mut line))
        {
            written.map_err(Error::internal)?;
            let mut start = 0;
            for (end, _) in line.match_indices('|').take(fields_needed) {
                spans.push(start..end);
                start = end + 1;
            }
            for (&(position, is_char), builder) in self.columns.iter().zip(&mut builders) {
                match spans
                    .get(position)
                    .and_then(|span| line.get(span.clone()))
                    .ok_or_else(|| unknown(position))?
                {
                    "" if !self.has_nulls => builder.append_value(""),
                    // Only call_center spells its NULLs out.
                    "" | "NULL" => builder.append_null(),
                    text if is_char => builder.append_value(text.trim_end_matches(' ')),
                    text => builder.append_value(text),
                }
            }
            line.clear();
            spans.clear();
            rows += 1;
        }
        let strict = CastOptions {
            safe: false,
            ..CastOptions::default()
        };
        let typed = builders.iter_mut().zip(self.schema.fields());
        let columns = typed
            .map(|(texts, field)| cast_with_options(&texts.finish(), field.data_type(), &strict));
        batch(&self.schema, columns.collect::<Result<_, _>>()?, rows)
    }
}
