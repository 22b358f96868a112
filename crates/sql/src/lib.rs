//! Trino's SQL dialect: from text to a DataFusion plan that means what Trino 434 means.
//!
//! Start at [`parse`], then [`analyze`] or [`describe`]. `syntax` reads the text, `statements`
//! resolves what each statement names, `planner` turns queries into plans, and `semantics` gives
//! literals, operators and functions their meaning.
//!
//! A plan holds only DataFusion's ordinary nodes and no subquery expression. Each of its columns
//! has a name that no other has, and the Arrow layout of its SQL type. What is not handled is
//! refused by name, never dropped. This crate runs nothing and names no connector.

mod analysis;
mod context;
mod cube;
mod function_clock;
mod limits;
mod planner;
mod semantics;
mod statements;
mod syntax;
mod typed;
pub mod typing;
mod usage;

pub use analysis::{
    Analysis, CacheChange, CatalogChange, CubeAction, CubeChange, Decision, Description,
    IndexAction, IndexChange, JobVerb, JobWork, Measure, NewCube, NewJob, Parameter, PartOfTable,
    QueryPlan, RowFilter, Survey, Tending, ViewAction, ViewChange,
};
pub use context::{Context, Reader, Records, StandIn, TableSourceFactory};
pub use cube::CubeShape;
pub use function_clock::FunctionClock;
pub use planner::{
    Storing, check_rule_expression, mask_of_copy, materialized_rows, restored_column,
};
pub use semantics::{
    aggregate_functions, function_of_kernel, scalar_functions, text, window_functions,
};
pub use statements::{
    MAX_PREPARED_BYTES, MAX_PREPARED_STATEMENTS, analyze, describe, replica_type,
    spell_materialized_view, spell_type,
};
pub use syntax::{
    QueryType, Statement, grammar, parse, parse_numbered, parse_sql_type, spell_identifier,
    spell_text, without_secrets,
};
pub use usage::{Usage, ViewColumn};
