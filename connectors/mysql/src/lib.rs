//! The MySQL connector.
