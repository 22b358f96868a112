//! Plans, operators and stages.
