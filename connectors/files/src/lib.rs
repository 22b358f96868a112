//! Folders of Parquet, CSV and JSON files as tables.
