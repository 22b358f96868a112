//! The queries of MySQL's catalog, and its DDL.

use async_trait::async_trait;
use itertools::Itertools;
use tributary_remote_sql::{
    Abilities, ColumnStatistics, Connection, Database, Dialect, Mapping, PlanSize, Ranges, Record,
    TypeRules, qualified, quote,
};
use tributary_spi::{Column, Result, TableName};

use crate::dialect::{Kind, MySql};
use crate::{statistics, types};

#[async_trait]
impl Database for MySql {
    const EXPLAIN: &'static str = "EXPLAIN FORMAT=TRADITIONAL";
    const SCHEMAS_QUERY: &'static str =
        "SELECT schema_name AS name FROM information_schema.schemata";

    fn is_system_schema(name: &str) -> bool {
        matches!(
            name,
            "information_schema" | "mysql" | "performance_schema" | "sys"
        )
    }

    fn tables_query(schema: &str) -> String {
        let schema = Self::text_literal(schema);
        format!(
            "SELECT table_name AS name FROM information_schema.tables WHERE table_schema = {schema}"
        )
    }

    fn columns_query(table: &TableName) -> String {
        format!(
            "SELECT column_name AS name, is_nullable AS nullable, column_comment AS comment,
                    data_type AS type_name, column_type AS declaration, character_set_name AS charset,
                    character_maximum_length AS length, numeric_precision AS digits,
                    numeric_scale AS scale, datetime_precision AS fraction,
                    collation_name AS `collation`, version() AS version,
                    CASE WHEN column_name IN (SELECT column_name FROM information_schema.statistics
                                              WHERE {0} AND seq_in_index = 1) THEN 1 END AS is_indexed,
                    (SELECT 1 FROM information_schema.tables WHERE {0} AND table_type = 'BASE TABLE') AS is_stored
             FROM information_schema.columns
             WHERE {0}
             ORDER BY ordinal_position",
            is_table(table)
        )
    }

    /// Windows came with MySQL 8 and MariaDB 10.2. Our sessions forbid MariaDB's hash joins.
    fn abilities(column: &Record) -> Abilities {
        let numbers = column.get("version").unwrap_or_default().split('.');
        let version = numbers
            .map_while(|number| number.parse::<u32>().ok())
            .next_tuple();
        Abilities {
            any_text: true,
            windows: matches!(version, Some((8 | 9 | 11.., _) | (10, 2..))),
            joins_by_index_only: !matches!(version, Some((8 | 9, _))),
            ..Abilities::default()
        }
    }

    fn map_type(
        &self,
        column: &Record,
        quoted: &str,
        rules: &TypeRules,
    ) -> Result<Option<Mapping<Kind>>> {
        types::map(column, quoted, rules)
    }

    fn map_to_varchar(column: &Record, quoted: &str) -> Mapping<Kind> {
        types::map_to_varchar(column, quoted)
    }

    /// The outermost SELECT has a step for each table it joins, and their yields multiply.
    fn plan_size(plan: &[Record]) -> Option<PlanSize> {
        let steps = plan.iter().filter(|step| step.get("id") == Some("1"));
        let yields = steps.map(|step| {
            step.required::<f64>("rows").unwrap_or(1.0)
                * step.required::<f64>("filtered").unwrap_or(100.0)
                / 100.0
        });
        let rows = yields.reduce(|outer, inner| outer * inner)?;
        Some(PlanSize {
            rows: rows.ceil() as u64,
            row_bytes: None,
        })
    }

    fn statistics_queries(table: &TableName) -> Vec<String> {
        statistics::queries(table)
    }

    fn column_statistics(record: &Record) -> ColumnStatistics {
        statistics::read(record)
    }

    /// Equal spans of the primary key's first column, by which the rows are stored. MySQL cannot
    /// share a snapshot, so each range is read as of its own start.
    async fn ranges(
        connection: &mut dyn Connection,
        table: &TableName,
        count: u64,
    ) -> Result<Option<Ranges>> {
        let is_table = is_table(table);
        let keys = connection
            .records(&format!(
                "SELECT column_name AS name FROM information_schema.columns
                 WHERE {is_table} AND data_type IN ('smallint', 'mediumint', 'int', 'bigint')
                   AND column_name = (SELECT column_name FROM information_schema.statistics
                                      WHERE {is_table} AND index_name = 'PRIMARY' AND seq_in_index = 1)"
            ))
            .await?;
        let Some(key) = keys
            .first()
            .and_then(|key| key.get("name"))
            .map(quote::<Self>)
        else {
            return Ok(None);
        };
        let query = format!(
            "SELECT min({key}) AS low, max({key}) AS high FROM {}",
            qualified::<Self>(table)
        );
        let ends = connection.records(&query).await?;
        let end = |name| ends.first()?.required::<i128>(name).ok();
        let Some((low, high)) = end("low").zip(end("high")) else {
            return Ok(None);
        };
        let cuts = (1..count).map(|part| low + (high - low) * i128::from(part) / i128::from(count));
        Ok(Some(Ranges::between(
            &key,
            cuts.dedup().map(|cut| cut.to_string()).collect(),
            None,
        )))
    }

    fn keeps_values(column: &Record) -> bool {
        match column.get("type_name") {
            Some("float" | "double") => {
                !column.get("declaration").is_some_and(|it| it.contains('('))
            }
            name => name != Some("year"),
        }
    }

    fn create_table(
        name: &TableName,
        columns: &[Column],
        comment: Option<&str>,
    ) -> Result<Vec<String>> {
        // It takes no hex digits there. Our sessions read a backslash as an escape.
        let noted = |comment: Option<&str>| {
            let escaped = comment.map(|text| text.replace('\\', "\\\\").replace('\'', "''"));
            escaped
                .map(|text| format!(" COMMENT '{text}'"))
                .unwrap_or_default()
        };
        let definitions = columns.iter().map(|column| {
            let nulls = if column.nullable { "NULL" } else { "NOT NULL" };
            let (name, ty) = (quote::<Self>(&column.name), types::declaration(&column.ty)?);
            Ok(format!(
                "{name} {ty} {nulls}{}",
                noted(column.comment.as_deref())
            ))
        });
        let definitions = definitions.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(vec![format!(
            "CREATE TABLE {} ({definitions}) CHARSET utf8mb4{}",
            qualified::<Self>(name),
            noted(comment)
        )])
    }

    fn create_scratch_table(relation: &str) -> String {
        format!("CREATE TABLE {relation}")
    }

    fn rename_table(from: &TableName, to: &TableName) -> String {
        format!(
            "RENAME TABLE {} TO {}",
            qualified::<Self>(from),
            qualified::<Self>(to)
        )
    }

    fn no_rollback_query(table: &TableName) -> Option<String> {
        Some(format!(
            "SELECT engine FROM information_schema.tables JOIN information_schema.engines USING (engine)
             WHERE {} AND transactions <> 'YES'",
            is_table(table)
        ))
    }
}

fn is_table(name: &TableName) -> String {
    let [schema, table] = [&name.schema, &name.table].map(|name| MySql::text_literal(name));
    format!("table_schema = {schema} AND table_name = {table}")
}
