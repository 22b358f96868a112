//! The queries of PostgreSQL's catalog, and its DDL.

use async_trait::async_trait;
use tributary_remote_sql::{
    Abilities, ColumnStatistics, Connection, Database, Dialect, Mapping, PlanSize, Ranges, Record,
    TypeRules, qualified, quote,
};
use tributary_spi::{Column, Error, Result, SqlType, TableName};

use crate::dialect::{Kind, PostgreSql};
use crate::{statistics, types};

/// It would cut a longer one short.
const MAX_NAME_BYTES: usize = 63;
/// Ranges wait for their lock behind any DDL, which waits for the lock of their snapshot.
const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; \
    SET LOCAL lock_timeout = '60s'; SET LOCAL idle_in_transaction_session_timeout = 0";

/// Tables, partitioned and foreign tables, views and materialized views.
pub const RELATIONS: &str = "pg_class c JOIN pg_namespace n
     ON n.oid = c.relnamespace AND c.relkind IN ('r', 'p', 'f', 'v', 'm')";

#[async_trait]
impl Database for PostgreSql {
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

    fn columns_query(table: &TableName) -> String {
        described(&format!(
            "SELECT a.attnum, a.attname::text, a.atttypid, a.atttypmod, a.attndims::int, a.attcollation,
                    a.attnotnull, c.relkind = 'f' OR c.relhassubclass, c.relkind IN ('r', 'p', 'm'),
                    col_description(c.oid, a.attnum)
             FROM {RELATIONS} JOIN pg_attribute a ON a.attrelid = c.oid
             WHERE {} AND a.attnum > 0 AND NOT a.attisdropped",
            is_table(table)
        ))
    }

    fn abilities(column: &Record) -> Abilities {
        Abilities {
            any_text: column.get("encoding") == Some("UTF8"),
            windows: true,
            ..Abilities::default()
        }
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

    /// Spans of pages, in one snapshot: without it, a row that is updated meanwhile could be read
    /// twice or not at all. Before version 14 each range would scan the whole table.
    async fn ranges(
        connection: &mut dyn Connection,
        table: &TableName,
        count: u64,
    ) -> Result<Option<Ranges>> {
        let sizes = connection
            .records(&format!(
                "SELECT max(pg_relation_size(part.oid)) / current_setting('block_size')::int AS pages
                 FROM {RELATIONS}
                 JOIN pg_class part ON part.oid = c.oid OR part.oid IN (SELECT relid FROM pg_partition_tree(c.oid))
                 LEFT JOIN pg_am method ON method.oid = part.relam
                 WHERE {} AND has_table_privilege(c.oid, 'SELECT') AND current_setting('server_version_num')::int >= 140000
                 HAVING bool_and(part.relkind = 'p' OR coalesce(method.amname = 'heap', false) AND NOT part.relhassubclass)",
                is_table(table)
            ))
            .await?;
        let Some(pages) = sizes
            .first()
            .and_then(|size| size.required::<u64>("pages").ok())
            .filter(|pages| *pages >= count)
        else {
            return Ok(None);
        };
        // Reading the table locks it, so that VACUUM FULL cannot move its rows between two ranges.
        let export = format!(
            "{BEGIN_SNAPSHOT}; SELECT FROM {} LIMIT 0; SELECT pg_export_snapshot() AS id",
            qualified::<Self>(table)
        );
        let exported = connection.records(&export).await?;
        let snapshot: String = exported
            .last()
            .ok_or_else(|| Error::internal("No snapshot was exported"))?
            .required("id")?;
        let begin = format!(
            "{BEGIN_SNAPSHOT}; SET TRANSACTION SNAPSHOT {}",
            Self::text_literal(&snapshot)
        );
        let cuts = (1..count).map(|part| format!("'({},0)'::tid", pages * part / count));
        Ok(Some(Ranges::between("ctid", cuts.collect(), Some(begin))))
    }

    fn keeps_values(column: &Record) -> bool {
        !matches!(column.get("base"), Some("name" | "char" | "money" | "oid"))
    }

    fn create_table(
        name: &TableName,
        columns: &[Column],
        comment: Option<&str>,
    ) -> Result<Vec<String>> {
        let table = qualified::<Self>(name);
        let definitions = columns.iter().map(|column| {
            let ty = types::declaration(&column.ty);
            let ty = ty.ok_or_else(|| {
                Error::not_supported(format!("PostgreSQL has no column type for {}", column.ty))
            })?;
            let nulls = if column.nullable { "" } else { " NOT NULL" };
            Ok(format!("{} {ty}{nulls}", quote::<Self>(&column.name)))
        });
        let create = format!(
            "CREATE TABLE {table} ({})",
            definitions.collect::<Result<Vec<_>>>()?.join(", ")
        );
        let of_columns = columns.iter().map(|it| {
            (
                format!("COLUMN {table}.{}", quote::<Self>(&it.name)),
                it.comment.as_deref(),
            )
        });
        let comments = of_columns
            .chain([(format!("TABLE {table}"), comment)])
            .filter_map(|(object, comment)| {
                Some(format!(
                    "COMMENT ON {object} IS {}",
                    Self::text_literal(comment?)
                ))
            });
        Ok([create].into_iter().chain(comments).collect())
    }

    fn create_scratch_table(relation: &str) -> String {
        format!("CREATE UNLOGGED TABLE {relation}")
    }

    fn rename_table(from: &TableName, to: &TableName) -> String {
        format!(
            "ALTER TABLE {} RENAME TO {}",
            qualified::<Self>(from),
            quote::<Self>(&to.table)
        )
    }

    fn check_name(name: &str) -> Result<()> {
        match name.len() {
            ..=MAX_NAME_BYTES => Ok(()),
            _ => Err(Error::not_supported(format!(
                "The name '{name}' is longer than PostgreSQL's {MAX_NAME_BYTES} bytes"
            ))),
        }
    }
}

fn is_table(name: &TableName) -> String {
    let [schema, table] = [&name.schema, &name.table].map(|name| PostgreSql::text_literal(name));
    format!("n.nspname = {schema} AND c.relname = {table}")
}

/// What `columns_query` yields, for the columns that this query lists. Each layer takes a domain or
/// an array off a column's type, and the last is its base.
pub fn described(columns: &str) -> String {
    format!(
        "WITH RECURSIVE
         listed (number, name, type, modifier, dimensions, collator, required, unchecked, stored, comment)
         AS ({columns}),
         layer (number, depth, arrays, type, modifier) AS (
             SELECT number, 0, 0, type, modifier FROM listed
           UNION ALL
             SELECT number, depth + 1, arrays + (t.typtype <> 'd')::int,
                    CASE t.typtype WHEN 'd' THEN t.typbasetype ELSE t.typelem END,
                    CASE t.typtype WHEN 'd' THEN t.typtypmod ELSE modifier END
             FROM layer JOIN pg_type t ON t.oid = layer.type
             WHERE t.typtype = 'd' OR t.typcategory = 'A' AND t.typelem <> 0
         )
         SELECT DISTINCT ON (number)
                name, comment, CASE WHEN required THEN 'NO' ELSE 'YES' END AS nullable,
                nullif(unchecked, false) AS unchecked, nullif(stored, false) AS is_stored,
                declared.typname AS type_name, layer.modifier, arrays, dimensions,
                CASE WHEN base.typtype = 'e' THEN 'enum'
                     WHEN base.typnamespace = 'pg_catalog'::regnamespace THEN base.typname END AS base,
                o.oid AS \"collation\", collator = 0 OR o.collisdeterministic AS deterministic,
                getdatabaseencoding() AS encoding
         FROM layer JOIN listed USING (number)
         JOIN pg_type declared ON declared.oid = listed.type
         JOIN pg_type base ON base.oid = layer.type
         LEFT JOIN pg_collation o ON o.oid = collator
         ORDER BY number, depth DESC"
    )
}
