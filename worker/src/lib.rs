//! Runs the tasks that coordinators send, and tells them that it is there.
//!
//! Start at [`Worker`]. It holds nothing that must outlive it, so losing one costs the queries it
//! was running and no data. It names no connector and chooses no split.

mod announcer;
mod coordinator_link;
mod worker;

pub use announcer::{Discovery, Presence};
pub use worker::{Worker, control_service};
