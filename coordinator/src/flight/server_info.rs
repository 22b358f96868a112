//! What the server says of itself and of its types.

use arrow::array::RecordBatch;
use arrow_flight::error::Result;
use arrow_flight::sql::metadata::{SqlInfoDataBuilder, XdbcTypeInfo, XdbcTypeInfoDataBuilder};
use arrow_flight::sql::{
    CommandGetSqlInfo, CommandGetXdbcTypeInfo, Nullable, Searchable, SqlInfo, SqlNullOrdering,
    SqlSupportedCaseSensitivity, SqlSupportedTransaction, XdbcDataType,
};
use itertools::Itertools;
use tributary_spi::SqlType;

use crate::system::jdbc_types::{JdbcType, TypeFamily, type_families};

/// `java.sql.Connection.TRANSACTION_READ_COMMITTED`
const READ_COMMITTED: i32 = 2;

const BEYOND_ALL_NAMES: u32 = 1000;

const TEXTS: &[(SqlInfo, &str)] = &[
    (SqlInfo::FlightSqlServerName, "Tributary"),
    (SqlInfo::FlightSqlServerVersion, env!("CARGO_PKG_VERSION")),
    (SqlInfo::FlightSqlServerArrowVersion, arrow::ARROW_VERSION),
    (SqlInfo::SqlIdentifierQuoteChar, "\""),
    (SqlInfo::SqlSearchStringEscape, "\\"),
    (SqlInfo::SqlExtraNameCharacters, ""),
    (SqlInfo::SqlCatalogTerm, "catalog"),
    (SqlInfo::SqlSchemaTerm, "schema"),
    (SqlInfo::SqlProcedureTerm, "procedure"),
];

const FLAGS: &[(SqlInfo, bool)] = &[
    (SqlInfo::FlightSqlServerReadOnly, false),
    (SqlInfo::FlightSqlServerSql, true),
    (SqlInfo::FlightSqlServerSubstrait, false),
    (SqlInfo::FlightSqlServerCancel, true),
    (SqlInfo::FlightSqlServerBulkIngestion, false),
    (SqlInfo::SqlDdlCatalog, false),
    (SqlInfo::SqlDdlSchema, true),
    (SqlInfo::SqlDdlTable, true),
    (SqlInfo::SqlAllTablesAreSelectable, true),
    (SqlInfo::SqlSupportsColumnAliasing, true),
    (SqlInfo::SqlNullPlusNullIsNull, true),
    (SqlInfo::SqlSupportsTableCorrelationNames, true),
    (SqlInfo::SqlSupportsExpressionsInOrderBy, true),
    (SqlInfo::SqlSupportsOrderByUnrelated, true),
    (SqlInfo::SqlSupportsLikeEscapeClause, true),
    (SqlInfo::SqlCatalogAtStart, true),
    (SqlInfo::SqlSelectForUpdateSupported, false),
    (SqlInfo::SqlStoredProceduresSupported, false),
    (SqlInfo::SqlCorrelatedSubqueriesSupported, true),
    (SqlInfo::SqlTransactionsSupported, true),
    (SqlInfo::SqlBatchUpdatesSupported, true),
    (SqlInfo::SqlSavepointsSupported, false),
    (SqlInfo::SqlNamedParametersSupported, false),
];

const LOWER_CASE: i32 = SqlSupportedCaseSensitivity::SqlCaseSensitivityLowercase as i32;
const CHOICES: &[(SqlInfo, i32)] = &[
    (
        SqlInfo::FlightSqlServerTransaction,
        SqlSupportedTransaction::Transaction as i32,
    ),
    (SqlInfo::SqlIdentifierCase, LOWER_CASE),
    (SqlInfo::SqlQuotedIdentifierCase, LOWER_CASE),
    (
        SqlInfo::SqlNullOrdering,
        SqlNullOrdering::SqlNullsSortedAtEnd as i32,
    ),
    (SqlInfo::SqlDefaultTransactionIsolation, READ_COMMITTED),
];

pub(super) fn sql_info(command: CommandGetSqlInfo) -> Result<RecordBatch> {
    let mut info = SqlInfoDataBuilder::new();
    TEXTS
        .iter()
        .for_each(|&(name, text)| info.append(name, text));
    FLAGS
        .iter()
        .for_each(|&(name, flag)| info.append(name, flag));
    CHOICES
        .iter()
        .for_each(|&(name, choice)| info.append(name, choice));
    // Each name that is asked for costs an array.
    let asked = command
        .info
        .into_iter()
        .map(|name| name.min(BEYOND_ALL_NAMES))
        .unique();
    info.build()?.record_batch(asked)
}

pub(super) fn type_info(command: CommandGetXdbcTypeInfo) -> Result<RecordBatch> {
    let mut types = XdbcTypeInfoDataBuilder::new();
    type_families()
        .iter()
        .for_each(|family| types.append(describe(family)));
    types.build()?.record_batch(command.data_type)
}

fn describe(family: &TypeFamily) -> XdbcTypeInfo {
    let (ty, jdbc) = (&family.widest, JdbcType::of(&family.widest));
    let data_type = match ty {
        SqlType::Boolean => XdbcDataType::XdbcBit,
        SqlType::TimestampWithZone(..) => XdbcDataType::XdbcTimestamp,
        SqlType::IntervalYearToMonth | SqlType::IntervalDayToSecond => XdbcDataType::XdbcInterval,
        // The rest of its numbers are JDBC's.
        _ => XdbcDataType::try_from(jdbc.code).unwrap_or_default(),
    };
    let prefix = match ty {
        SqlType::Varchar(_) => Some("'"),
        SqlType::Char(_) => Some("CHAR '"),
        SqlType::Varbinary => Some("X'"),
        SqlType::Json => Some("JSON '"),
        SqlType::Uuid => Some("UUID '"),
        SqlType::Date => Some("DATE '"),
        SqlType::Time(_) | SqlType::TimeWithZone(..) => Some("TIME '"),
        SqlType::Timestamp(_) | SqlType::TimestampWithZone(..) => Some("TIMESTAMP '"),
        _ => None,
    };
    XdbcTypeInfo {
        type_name: family.name.to_owned(),
        data_type,
        column_size: jdbc.size,
        literal_prefix: prefix.map(str::to_owned),
        literal_suffix: prefix.map(|_| "'".to_owned()),
        create_params: Some(
            family
                .parameters
                .iter()
                .map(|name| (*name).to_owned())
                .collect(),
        ),
        nullable: Nullable::NullabilityNullable,
        case_sensitive: ty.is_text(),
        searchable: match ty {
            SqlType::HyperLogLog => Searchable::None,
            _ if ty.is_text() => Searchable::Full,
            _ => Searchable::Basic,
        },
        unsigned_attribute: jdbc.radix.map(|_| false),
        minimum_scale: jdbc.scale.map(|_| 0),
        maximum_scale: jdbc.scale,
        sql_data_type: data_type,
        num_prec_radix: jdbc.radix,
        ..XdbcTypeInfo::default()
    }
}
