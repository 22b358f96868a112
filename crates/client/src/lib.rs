//! A client of Trino's HTTP protocol.
