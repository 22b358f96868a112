//! Generated TPC-H and TPC-DS data.
