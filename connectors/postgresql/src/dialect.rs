//! PostgreSQL's spelling, and the queries of its catalog.

use tributary_remote_sql::{
    ColumnStatistics, Condition, Dialect, Mapping, PlanSize, Pushdown, Record, TypeRules,
};
use tributary_spi::{Result, SqlType, TableName};

use crate::pushdown::{self, Kind};
use crate::statistics;
use crate::types::{self, ArrayMapping};

/// Tables, partitioned and foreign tables, views and materialized views.
pub const RELATIONS: &str = "pg_class c JOIN pg_namespace n
     ON n.oid = c.relnamespace AND c.relkind IN ('r', 'p', 'f', 'v', 'm')";

pub struct PostgreSql {
    pub arrays: ArrayMapping,
}

impl Dialect for PostgreSql {
    type Kind = Kind;

    const QUOTE: &'static str = "\"";
    const IS_NULL: &'static str = "IS NULL";
    const EXPLAIN: &'static str = "EXPLAIN";
    const SCHEMAS_QUERY: &'static str = "SELECT nspname AS name FROM pg_namespace";

    fn is_system_schema(name: &str) -> bool {
        name == "information_schema" || name.starts_with("pg_")
    }

    fn tables_query(schema: &str) -> String {
        format!(
            "SELECT c.relname AS name FROM {RELATIONS} WHERE n.nspname = {}",
            Self::text_literal(schema)
        )
    }

    /// Each layer takes a domain or an array off a column's type, and the last is its base.
    fn columns_query(table: &TableName) -> String {
        format!(
            "WITH RECURSIVE layer (relation, number, depth, arrays, type, modifier) AS (
                 SELECT c.oid, a.attnum, 0, 0, a.atttypid, a.atttypmod
                 FROM {RELATIONS} JOIN pg_attribute a ON a.attrelid = c.oid
                 WHERE n.nspname = {} AND c.relname = {} AND a.attnum > 0 AND NOT a.attisdropped
               UNION ALL
                 SELECT relation, number, depth + 1, arrays + (t.typtype <> 'd')::int,
                        CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
                        CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE modifier END
                 FROM layer JOIN pg_type t ON t.oid = layer.type
                 WHERE t.typtype = 'd' OR t.typcategory = 'A' AND t.typelem <> 0
             )
             SELECT DISTINCT ON (number)
                    a.attname AS name, col_description(relation, number) AS comment,
                    CASE WHEN a.attnotnull THEN 'NO' ELSE 'YES' END AS nullable,
                    declared.typname AS type_name, modifier, arrays, a.attndims AS dimensions,
                    CASE WHEN base.typtype = 'e' THEN 'enum'
                         WHEN base.typnamespace = 'pg_catalog'::regnamespace THEN base.typname END AS base,
                    o.collisdeterministic AS deterministic, getdatabaseencoding() AS encoding
             FROM layer
             JOIN pg_attribute a ON a.attrelid = relation AND a.attnum = number
             JOIN pg_type declared ON declared.oid = a.atttypid
             JOIN pg_type base ON base.oid = layer.type
             LEFT JOIN pg_collation o ON o.oid = a.attcollation
             ORDER BY number, depth DESC",
            Self::text_literal(&table.schema),
            Self::text_literal(&table.table)
        )
    }

    fn map_type(
        &self,
        column: &Record,
        quoted: &str,
        rules: &TypeRules,
    ) -> Result<Option<Mapping<Kind>>> {
        types::map(column, quoted, rules, self.arrays)
    }

    /// `concat` prints a value as clients see it, which a cast to text does not always do.
    fn map_to_varchar(_column: &Record, quoted: &str) -> Mapping<Kind> {
        let expression = format!("CASE num_nulls({quoted}) WHEN 0 THEN concat({quoted}) END");
        Mapping {
            ty: SqlType::VARCHAR,
            kind: Kind::Opaque,
            expression,
        }
    }

    /// Only in an `E'…'` literal does a backslash mean the same under every setting.
    fn text_literal(text: &str) -> String {
        let prefix = if text.contains('\\') { "E" } else { "" };
        format!(
            "{prefix}'{}'",
            text.replace('\\', "\\\\").replace('\'', "''")
        )
    }

    fn pushdown(kind: Kind, condition: &Condition<'_>, expression: &str) -> Pushdown {
        pushdown::decide(kind, condition, expression)
    }

    /// The first line ends as in `(cost=0.00..35.50 rows=2550 width=4)`.
    fn plan_size(plan: &[Record]) -> Option<PlanSize> {
        let (_, size) = plan.first()?.get("QUERY PLAN")?.rsplit_once(" rows=")?;
        let (rows, width) = size.strip_suffix(')')?.split_once(" width=")?;
        Some(PlanSize {
            rows: rows.parse().ok()?,
            row_bytes: width.parse().ok(),
        })
    }

    fn statistics_queries(table: &TableName) -> Vec<String> {
        vec![statistics::query(table)]
    }

    fn column_statistics(record: &Record) -> ColumnStatistics {
        statistics::read(record)
    }
}
