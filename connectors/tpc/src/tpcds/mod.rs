//! TPC-DS, from the rows of tpcdsgen in its Trino mode.

mod columns;
mod generator;

use std::sync::Arc;

use tpcdsgen::config::{CompatMode, Scaling, SessionBuilder};
use tpcdsgen::table::Table;
use tpcdsgen::types::Date;
use tributary_config::Properties;
use tributary_spi::{Column, ColumnEstimate, Error, Result, Scan};

use self::columns::COLUMNS;
use self::generator::LineGenerator;
use crate::dataset::{Dataset, Extent, Generator, Key, Part, choices, dense, unknown};

/// The Julian day of `date_dim`'s first row, 1900-01-02.
const FIRST_DATE_KEY: i64 = 2_415_022;

/// The dimension that a column refers to, by how its name ends.
const REFERENCES: [(&str, Table); 15] = [
    ("_addr_sk", Table::CustomerAddress),
    ("_call_center_sk", Table::CallCenter),
    ("_catalog_page_sk", Table::CatalogPage),
    ("_cdemo_sk", Table::CustomerDemographics),
    ("_customer_sk", Table::Customer),
    ("_hdemo_sk", Table::HouseholdDemographics),
    ("_income_band_sk", Table::IncomeBand),
    ("_item_sk", Table::Item),
    ("_promo_sk", Table::Promotion),
    ("_reason_sk", Table::Reason),
    ("_ship_mode_sk", Table::ShipMode),
    ("_store_sk", Table::Store),
    ("_warehouse_sk", Table::Warehouse),
    ("_web_page_sk", Table::WebPage),
    ("_web_site_sk", Table::WebSite),
];

#[derive(Debug)]
struct Tpcds;

pub(crate) fn configure(properties: &mut Properties) -> tributary_config::Result<Arc<dyn Dataset>> {
    properties.ignore(&["tpcds.splits-per-node", "tpcds.split-count"]);
    Ok(Arc::new(Tpcds))
}

fn table_named(name: &str) -> Result<Table> {
    name.parse().map_err(|_| unknown(name))
}

fn units(table: Table, scale: f64) -> u64 {
    Scaling::new_with_compat(scale, CompatMode::Trino).get_row_count(table)
}

impl Dataset for Tpcds {
    fn listed_scales(&self) -> &'static [u32] {
        &[1, 10, 100, 300, 1000, 3000, 10_000, 30_000, 100_000]
    }

    fn tables(&self) -> Vec<&'static str> {
        COLUMNS.iter().map(|(table, _)| table.get_name()).collect()
    }

    fn columns(&self, name: &str) -> Option<Vec<Column>> {
        let (_, columns) = COLUMNS.iter().find(|(table, _)| table.get_name() == name)?;
        Some(
            columns
                .iter()
                .map(|(name, ty)| Column::new(*name, ty.clone()))
                .collect(),
        )
    }

    fn extent(&self, table: &str, scale: f64) -> Result<Extent> {
        let numbered = |column| {
            Some(Key {
                column,
                of_unit: |unit| unit + 1,
            })
        };
        let table = table_named(table)?;
        // The unit of sales and of returns is an order; a tenth of its items come back.
        let (rows_per_unit, key) = match table {
            Table::StoreSales => (12.0, numbered(9)),
            Table::StoreReturns => (1.2, numbered(9)),
            Table::CatalogSales => (9.0, numbered(17)),
            Table::CatalogReturns => (0.9, numbered(16)),
            Table::WebSales => (12.0, numbered(17)),
            Table::WebReturns => (1.2, numbered(13)),
            Table::DateDim => (
                1.0,
                Some(Key {
                    column: 0,
                    of_unit: |unit| FIRST_DATE_KEY + unit,
                }),
            ),
            Table::TimeDim => (
                1.0,
                Some(Key {
                    column: 0,
                    of_unit: |unit| unit,
                }),
            ),
            Table::Inventory | Table::DbgenVersion => (1.0, None),
            _ => (1.0, numbered(0)),
        };
        Ok(Extent {
            units: units(table, scale),
            rows_per_unit,
            key,
        })
    }

    fn estimate_column(&self, column: &str, scale: f64) -> ColumnEstimate {
        if let Some((_, dimension)) = REFERENCES
            .iter()
            .find(|(ending, _)| column.ends_with(ending))
        {
            return dense(1, units(*dimension, scale) as i64);
        }
        match column {
            "d_year" => dense(1900, 2100),
            "d_month_seq" => dense(0, 2400),
            "d_qoy" => dense(1, 4),
            "d_moy" => dense(1, 12),
            "d_dom" => dense(1, 31),
            "d_dow" => dense(0, 6),
            "t_hour" => dense(0, 23),
            "t_minute" => dense(0, 59),
            _ if column.ends_with("_date_sk") => {
                choices(Date::JULIAN_DATA_END_DATE.abs_diff(Date::JULIAN_DATA_START_DATE))
            }
            _ => ColumnEstimate::default(),
        }
    }

    fn generator(&self, scan: &Scan, scale: f64, part: Part) -> Result<Box<dyn Generator>> {
        let table = table_named(&scan.table.name.table)?;
        let session = SessionBuilder::new()
            .with_scale_factor(scale)
            .with_compat_mode(CompatMode::Trino);
        let session = session.build().map_err(Error::internal)?;
        let units = part.units(session.get_scaling().get_row_count(table));
        Ok(Box::new(LineGenerator::new(scan, table, session, units)))
    }
}
