//! The eight tables, with Trino's column types.

use tpchgen::decimal::TPCHDecimal;
use tpchgen::generators::{
    Customer, CustomerGenerator, LineItem, LineItemGenerator, Nation, NationGenerator, Order,
    OrderGenerator, Part, PartGenerator, PartSupp, PartSuppGenerator, Region, RegionGenerator,
    Supplier, SupplierGenerator,
};

use super::fields::Field::{Bigint, Date, Integer, Money, Varchar};
use super::fields::{Definition, Rows, Start};
use crate::dataset::Key;

const FROM_ZERO: Key = Key {
    column: 0,
    of_unit: |unit| unit,
};
const FROM_ONE: Key = Key {
    column: 0,
    of_unit: |unit| unit + 1,
};
const ORDER_KEY: Key = Key {
    column: 0,
    of_unit: |unit| OrderGenerator::make_order_key(unit + 1),
};

pub(super) fn customers(scale: f64) -> u64 {
    CustomerGenerator::calculate_row_count(scale, 1, 1).unsigned_abs()
}

fn orders(scale: f64) -> u64 {
    OrderGenerator::calculate_row_count(scale, 1, 1).unsigned_abs()
}

pub(super) fn parts(scale: f64) -> u64 {
    PartGenerator::calculate_row_count(scale, 1, 1).unsigned_abs()
}

pub(super) fn suppliers(scale: f64) -> u64 {
    SupplierGenerator::calculate_row_count(scale, 1, 1).unsigned_abs()
}

pub(super) static TABLES: [Definition; 8] = [
    Definition {
        name: "customer",
        units: customers,
        rows_per_unit: 1.0,
        key: FROM_ONE,
        rows: &CUSTOMER,
    },
    Definition {
        name: "lineitem",
        units: orders,
        rows_per_unit: 4.0,
        key: ORDER_KEY,
        rows: &LINEITEM,
    },
    Definition {
        name: "nation",
        units: |_| 25,
        rows_per_unit: 1.0,
        key: FROM_ZERO,
        rows: &NATION,
    },
    Definition {
        name: "orders",
        units: orders,
        rows_per_unit: 1.0,
        key: ORDER_KEY,
        rows: &ORDERS,
    },
    Definition {
        name: "part",
        units: parts,
        rows_per_unit: 1.0,
        key: FROM_ONE,
        rows: &PART,
    },
    Definition {
        name: "partsupp",
        units: parts,
        rows_per_unit: 4.0,
        key: FROM_ONE,
        rows: &PARTSUPP,
    },
    Definition {
        name: "region",
        units: |_| 5,
        rows_per_unit: 1.0,
        key: FROM_ZERO,
        rows: &REGION,
    },
    Definition {
        name: "supplier",
        units: suppliers,
        rows_per_unit: 1.0,
        key: FROM_ONE,
        rows: &SUPPLIER,
    },
];

static CUSTOMER: Rows<Customer<'static>> = Rows {
    start: |Start {
                scale,
                part,
                parts,
                words,
                text,
            }| {
        Box::new(
            CustomerGenerator::new_with_distributions_and_text_pool(
                scale, part, parts, words, text,
            )
            .iter(),
        )
    },
    fields: &[
        ("c_custkey", Bigint(|row| row.c_custkey)),
        ("c_name", Varchar(25, |row| &row.c_name)),
        ("c_address", Varchar(40, |row| &row.c_address)),
        ("c_nationkey", Bigint(|row| row.c_nationkey)),
        ("c_phone", Varchar(15, |row| &row.c_phone)),
        ("c_acctbal", Money(|row| row.c_acctbal)),
        ("c_mktsegment", Varchar(10, |row| &row.c_mktsegment)),
        ("c_comment", Varchar(117, |row| &row.c_comment)),
    ],
};

static LINEITEM: Rows<LineItem<'static>> = Rows {
    start: |Start {
                scale,
                part,
                parts,
                words,
                text,
            }| {
        Box::new(
            LineItemGenerator::new_with_distributions_and_text_pool(
                scale, part, parts, words, text,
            )
            .iter(),
        )
    },
    fields: &[
        ("l_orderkey", Bigint(|row| row.l_orderkey)),
        ("l_partkey", Bigint(|row| row.l_partkey)),
        ("l_suppkey", Bigint(|row| row.l_suppkey)),
        ("l_linenumber", Integer(|row| row.l_linenumber)),
        ("l_quantity", Money(|row| TPCHDecimal(row.l_quantity * 100))),
        ("l_extendedprice", Money(|row| row.l_extendedprice)),
        ("l_discount", Money(|row| row.l_discount)),
        ("l_tax", Money(|row| row.l_tax)),
        ("l_returnflag", Varchar(1, |row| &row.l_returnflag)),
        ("l_linestatus", Varchar(1, |row| &row.l_linestatus)),
        ("l_shipdate", Date(|row| row.l_shipdate)),
        ("l_commitdate", Date(|row| row.l_commitdate)),
        ("l_receiptdate", Date(|row| row.l_receiptdate)),
        ("l_shipinstruct", Varchar(25, |row| &row.l_shipinstruct)),
        ("l_shipmode", Varchar(10, |row| &row.l_shipmode)),
        ("l_comment", Varchar(44, |row| &row.l_comment)),
    ],
};

static NATION: Rows<Nation<'static>> = Rows {
    start: |Start { words, text, .. }| {
        Box::new(NationGenerator::new_with_distributions_and_text_pool(words, text).iter())
    },
    fields: &[
        ("n_nationkey", Bigint(|row| row.n_nationkey)),
        ("n_name", Varchar(25, |row| &row.n_name)),
        ("n_regionkey", Bigint(|row| row.n_regionkey)),
        ("n_comment", Varchar(152, |row| &row.n_comment)),
    ],
};

static ORDERS: Rows<Order<'static>> = Rows {
    start: |Start {
                scale,
                part,
                parts,
                words,
                text,
            }| {
        Box::new(
            OrderGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, text)
                .iter(),
        )
    },
    fields: &[
        ("o_orderkey", Bigint(|row| row.o_orderkey)),
        ("o_custkey", Bigint(|row| row.o_custkey)),
        ("o_orderstatus", Varchar(1, |row| &row.o_orderstatus)),
        ("o_totalprice", Money(|row| row.o_totalprice)),
        ("o_orderdate", Date(|row| row.o_orderdate)),
        ("o_orderpriority", Varchar(15, |row| &row.o_orderpriority)),
        ("o_clerk", Varchar(15, |row| &row.o_clerk)),
        ("o_shippriority", Integer(|row| row.o_shippriority)),
        ("o_comment", Varchar(79, |row| &row.o_comment)),
    ],
};

static PART: Rows<Part<'static>> = Rows {
    start: |Start {
                scale,
                part,
                parts,
                words,
                text,
            }| {
        Box::new(
            PartGenerator::new_with_distributions_and_text_pool(scale, part, parts, words, text)
                .iter(),
        )
    },
    fields: &[
        ("p_partkey", Bigint(|row| row.p_partkey)),
        ("p_name", Varchar(55, |row| &row.p_name)),
        ("p_mfgr", Varchar(25, |row| &row.p_mfgr)),
        ("p_brand", Varchar(10, |row| &row.p_brand)),
        ("p_type", Varchar(25, |row| &row.p_type)),
        ("p_size", Integer(|row| row.p_size)),
        ("p_container", Varchar(10, |row| &row.p_container)),
        ("p_retailprice", Money(|row| row.p_retailprice)),
        ("p_comment", Varchar(23, |row| &row.p_comment)),
    ],
};

static PARTSUPP: Rows<PartSupp<'static>> = Rows {
    start: |Start {
                scale,
                part,
                parts,
                text,
                ..
            }| {
        Box::new(PartSuppGenerator::new_with_text_pool(scale, part, parts, text).iter())
    },
    fields: &[
        ("ps_partkey", Bigint(|row| row.ps_partkey)),
        ("ps_suppkey", Bigint(|row| row.ps_suppkey)),
        ("ps_availqty", Integer(|row| row.ps_availqty)),
        ("ps_supplycost", Money(|row| row.ps_supplycost)),
        ("ps_comment", Varchar(199, |row| &row.ps_comment)),
    ],
};

static REGION: Rows<Region<'static>> = Rows {
    start: |Start { words, text, .. }| {
        Box::new(RegionGenerator::new_with_distributions_and_text_pool(words, text).iter())
    },
    fields: &[
        ("r_regionkey", Bigint(|row| row.r_regionkey)),
        ("r_name", Varchar(25, |row| &row.r_name)),
        ("r_comment", Varchar(152, |row| &row.r_comment)),
    ],
};

static SUPPLIER: Rows<Supplier> = Rows {
    start: |Start {
                scale,
                part,
                parts,
                words,
                text,
            }| {
        Box::new(
            SupplierGenerator::new_with_distributions_and_text_pool(
                scale, part, parts, words, text,
            )
            .iter(),
        )
    },
    fields: &[
        ("s_suppkey", Bigint(|row| row.s_suppkey)),
        ("s_name", Varchar(25, |row| &row.s_name)),
        ("s_address", Varchar(40, |row| &row.s_address)),
        ("s_nationkey", Bigint(|row| row.s_nationkey)),
        ("s_phone", Varchar(15, |row| &row.s_phone)),
        ("s_acctbal", Money(|row| row.s_acctbal)),
        ("s_comment", Varchar(101, |row| &row.s_comment)),
    ],
};
