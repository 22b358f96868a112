//! A client of Trino's HTTP protocol.
//!
//! Start at [`Client`]: [`Client::query`] runs a statement to its end, and [`Client::execute`]
//! gives its pages one at a time. A [`Transport`] carries the requests, over the network or to a
//! server in the same process.
//!
//! The client holds the [`Session`], and changes it as the server's replies say.
//! This crate knows no SQL and no Arrow: values stay as the JSON that the protocol defines.

mod client;
mod error;
mod page;
mod session;
mod transport;

pub use client::{Client, Execution, Rows};
pub use error::{Error, Location, QueryError, Result};
pub use page::{Column, Page, Row, Stats, Warning};
pub use session::Session;
pub use transport::{HttpTransport, Transport, is_loopback};
