//! The one integration-test binary: whole nodes in this process, with real gRPC between them.

#![allow(clippy::unwrap_used)]

mod cluster;
mod faults;
mod slt;
