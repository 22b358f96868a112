//! A node's threads. On a full machine, those that keep it in touch with its peers go first.

use thread_priority::{ThreadPriority, set_current_thread_priority};
use tokio::runtime::{Builder, Runtime};
use tributary_spi::{Error, Result};

/// Planning recurses as deep as the SQL nests. Only the pages that a thread touches cost memory.
const QUERY_STACK: usize = 64 << 20;
const NETWORK_STACK: usize = 8 << 20;
/// Of 0 to 99. On Linux it is a niceness of 10.
const LOW_PRIORITY: u8 = 22;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Priority {
    Usual,
    Low,
}

pub fn for_peers(query_threads: usize) -> Result<Runtime> {
    let threads = query_threads.div_ceil(4);
    build("tributary-io", threads, NETWORK_STACK, Priority::Usual)
}

pub fn for_clients(query_threads: usize) -> Result<Runtime> {
    let threads = query_threads.div_ceil(4);
    build("tributary-client", threads, NETWORK_STACK, Priority::Low)
}

pub fn for_queries(threads: usize, priority: Priority) -> Result<Runtime> {
    build("tributary-query", threads, QUERY_STACK, priority)
}

fn build(name: &str, threads: usize, stack: usize, priority: Priority) -> Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    if priority == Priority::Low {
        builder.on_thread_start(lower_priority);
    }
    builder
        .thread_name(name)
        .worker_threads(threads)
        .thread_stack_size(stack)
        .enable_all()
        .build()
        .map_err(Error::internal)
}

fn lower_priority() {
    // It is refused in a process that was started with a lower one still.
    if let Ok(low) = LOW_PRIORITY.try_into()
        && let Err(error) = set_current_thread_priority(ThreadPriority::Crossplatform(low))
    {
        tracing::debug!(%error, "a thread keeps its priority");
    }
}
