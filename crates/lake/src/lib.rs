//! The one scan of Parquet and text files.
