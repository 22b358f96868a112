//! Protocols, sessions and the life of a query.
