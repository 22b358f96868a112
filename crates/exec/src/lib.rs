//! Turns a logical plan into running operators, on one node or in stages on many.
//!
//! Start at [`Engine`]: [`Engine::plan`] makes a [`Plan`] on the coordinator, [`Engine::execute`]
//! runs its top there, and [`task_service`] runs the other stages on workers. Whatever runs
//! belongs to a [`Task`], through which scans get their splits and report their figures.
//!
//! All use of datafusion-distributed is in `stages`, with a guard for each of its known faults.
//! This crate names no connector and chooses no split.

mod batch_size;
pub mod between_clusters;
mod dynamic_filters;
mod engine;
mod estimates;
mod explain;
mod held_rows;
mod hints;
mod interrupt;
mod lineage;
mod measured;
mod memory;
mod observation;
mod operators;
mod partial_bound;
mod peers;
mod plan;
mod plan_cache;
mod profile;
mod reuse;
mod rules;
mod sealed;
mod session_state;
mod settings;
mod shared_results;
mod short_circuit;
mod spill_folder;
mod stages;
mod table_source;
mod task;
mod tuning;
pub mod versions;

pub use batch_size::decoded_size;
pub use dynamic_filters::{
    FilterBoard, FilterUse, Filters, KeyReport, ResultFilter, filters_from_proto, filters_to_proto,
};
pub use engine::{Engine, Limits};
pub use estimates::StoredStatistics;
pub use explain::explain;
pub use held_rows::hold_until_complete;
pub use lineage::{Origin, lineage, signature};
pub use memory::QueryMemory;
pub use observation::{Lookup, Measure, Observation, Subplan, SubplanKind};
pub use operators::{PlannedScan, WrittenRows};
pub use peers::{PeerChannel, Peers, connect_lazily, from_status, to_status};
pub use plan::{Plan, PlanRequest, PlannedWrite, WorkerSet};
pub use profile::{OperatorProfile, StageProfile, TaskProfile, profile};
pub use reuse::Reuse;
pub use sealed::Sealed;
pub use settings::{PROPERTIES, Property, Settings};
pub use stages::{TaskHost, TaskTicket, task_service};
pub use table_source::table_source;
pub use task::{Assignment, QueryContext, Scheduler, Task, Work};
pub use tributary_optimizer::{
    Aggregation, Digest, Measures, Outlined, RemoteScan, Signature, equated_columns, exact_domain,
    in_any_of,
};
pub use tuning::{SplitSize, Tuning};
