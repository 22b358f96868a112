//! Trino's SQL dialect.
