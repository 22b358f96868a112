//! The columns of the results that no query gives.

use tributary_spi::{Column, SqlType};

use super::Analysis;

impl Analysis {
    /// The result of `Explain`.
    pub fn plan_column() -> Column {
        Column::new("Query Plan", SqlType::VARCHAR)
    }

    /// The result of a `Write` with rows, and of `Analyze`.
    pub fn row_count_column() -> Column {
        Column::new("rows", SqlType::Bigint)
    }

    /// The result of `Tend`.
    pub fn finding_columns() -> Vec<Column> {
        vec![
            Column::new("action", SqlType::VARCHAR),
            Column::new("item", SqlType::VARCHAR),
            Column::new("files", SqlType::Bigint),
            Column::new("bytes", SqlType::Bigint),
            Column::new("score", SqlType::Double),
        ]
    }

    /// The result of `ShowStats`.
    pub fn stats_columns() -> Vec<Column> {
        vec![
            Column::new("column_name", SqlType::VARCHAR),
            Column::new("data_size", SqlType::Double),
            Column::new("distinct_values_count", SqlType::Double),
            Column::new("nulls_fraction", SqlType::Double),
            Column::new("row_count", SqlType::Double),
            Column::new("low_value", SqlType::VARCHAR),
            Column::new("high_value", SqlType::VARCHAR),
        ]
    }

    /// The result of `ShowIndexes`, as openLooKeng names it.
    pub fn index_columns() -> Vec<Column> {
        let names = [
            "Index Name",
            "User",
            "Table Name",
            "Index Columns",
            "Index Type",
            "Index Size",
            "Index Status",
            "Partitions",
            "Index Properties",
            "Memory Usage (Coordinator Only)",
            "Disk Usage (Coordinator Only)",
        ];
        names.map(|name| Column::new(name, SqlType::VARCHAR)).into()
    }

    /// The result of `ShowCaches`.
    pub fn cache_columns() -> Vec<Column> {
        ["Table", "Cached Predicates"]
            .map(|name| Column::new(name, SqlType::VARCHAR))
            .into()
    }

    /// The result of `ShowCubes`, as openLooKeng names it.
    pub fn cube_columns() -> Vec<Column> {
        let names = [
            "Table Name",
            "Cube Name",
            "Status",
            "Dimensions",
            "Aggregations",
            "Cube Predicate",
        ];
        names.map(|name| Column::new(name, SqlType::VARCHAR)).into()
    }

    /// The result of `ShowCreateCube`.
    pub fn cube_definition_column() -> Column {
        Column::new("Create Cube", SqlType::VARCHAR)
    }

    /// The result of `ShowSession`.
    pub fn session_columns() -> Vec<Column> {
        ["Name", "Value", "Default", "Type", "Description"]
            .map(|name| Column::new(name, SqlType::VARCHAR))
            .into()
    }
}
