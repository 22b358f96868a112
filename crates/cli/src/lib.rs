//! A federated MPP SQL engine.
