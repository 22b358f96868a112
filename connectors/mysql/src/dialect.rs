//! MySQL's spelling, and the queries of its catalog.

use tributary_remote_sql::{
    ColumnStatistics, Condition, Dialect, Mapping, PlanSize, Pushdown, Record, TypeRules,
};
use tributary_spi::{Result, TableName};

use crate::pushdown::{self, Kind};
use crate::statistics;
use crate::types;

pub struct MySql;

impl Dialect for MySql {
    type Kind = Kind;

    const QUOTE: &'static str = "`";
    // IS NULL also finds the zero date in a NOT NULL column.
    const IS_NULL: &'static str = "<=> NULL";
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
                    numeric_scale AS scale, datetime_precision AS fraction
             FROM information_schema.columns
             WHERE table_schema = {} AND table_name = {}
             ORDER BY ordinal_position",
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
        types::map(column, quoted, rules)
    }

    fn map_to_varchar(column: &Record, quoted: &str) -> Mapping<Kind> {
        types::map_to_varchar(column, quoted)
    }

    /// What a backslash means depends on `sql_mode`, so text that needs one goes as hex digits.
    fn text_literal(text: &str) -> String {
        if text.contains(|character: char| character == '\\' || character.is_control()) {
            let digits: String = text.bytes().map(|byte| format!("{byte:02X}")).collect();
            format!("_utf8mb4 X'{digits}'")
        } else {
            format!("'{}'", text.replace('\'', "''"))
        }
    }

    fn pushdown(kind: Kind, condition: &Condition<'_>, expression: &str) -> Pushdown {
        pushdown::decide(kind, condition, expression)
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
}
