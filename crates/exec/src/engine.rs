//! What one node keeps from query to query.

use std::collections::HashMap;
use std::fs::File;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

use datafusion::execution::TaskContext;
use datafusion::execution::disk_manager::{DiskManager, DiskManagerMode};
use datafusion::execution::runtime_env::RuntimeEnv;
use futures::{StreamExt, TryStreamExt};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use tributary_proto::{CacheLoad, NodeLoad};
use tributary_spi::{BatchStream, Catalogs, Error, Result, Session, cache_figures};

use crate::memory::NodeMemory;
use crate::operators::AggregateCache;
use crate::plan_cache::PlanCache;
use crate::{
    Peers, Plan, QueryContext, QueryMemory, Scheduler, Sealed, Settings, Task, spill_folder, stages,
};

/// Without a bound, the first merge of spill files takes all the memory, and its siblings fail.
const FILES_PER_MERGE: usize = 16;

#[derive(Debug, Clone)]
pub struct Limits {
    pub threads: usize,
    pub node_memory: u64,
    pub query_memory: u64,
    /// `None` turns spilling off.
    pub spill_dir: Option<PathBuf>,
    pub max_spill: u64,
    pub aggregate_cache: u64,
}

pub struct Engine {
    /// Runs queries, and nothing that must answer on time.
    pub cpu: Handle,
    pub peers: Arc<Peers>,
    pub limits: Limits,
    pub(crate) plans: Sealed<PlanCache>,
    aggregates: Arc<AggregateCache>,
    base_runtime: Arc<RuntimeEnv>,
    memory: Arc<NodeMemory>,
    disk: Arc<DiskManager>,
    _spill_locks: Vec<File>,
    no_disk: Arc<DiskManager>,
    queries: Mutex<HashMap<String, Weak<QueryContext>>>,
    /// Each task holds a clone for as long as any of its operators lives.
    live_tasks: Arc<()>,
}

impl Engine {
    pub fn new(limits: Limits, cpu: Handle, peers: Peers) -> Result<Self> {
        let (disk, _spill_locks) = match &limits.spill_dir {
            Some(dir) => {
                let builder = DiskManager::builder()
                    .with_max_temp_directory_size(limits.max_spill)
                    .with_max_spill_merge_fan_in(FILES_PER_MERGE);
                let (disk, locks) = spill_folder::open(dir, builder).map_err(|error| {
                    Error::configuration(format!("Cannot spill to {}: {error}", dir.display()))
                })?;
                (Some(Arc::new(disk)), locks)
            }
            None => (None, Vec::new()),
        };
        let no_disk = DiskManager::builder()
            .with_mode(DiskManagerMode::Disabled)
            .build()
            .map(Arc::new)?;
        Ok(Self {
            cpu,
            peers: Arc::new(peers),
            plans: Sealed::new(PlanCache::new()),
            aggregates: Arc::new(AggregateCache::new(limits.aggregate_cache as usize)),
            base_runtime: Arc::default(),
            memory: Arc::new(NodeMemory::new(limits.node_memory as usize)),
            disk: disk.unwrap_or_else(|| Arc::clone(&no_disk)),
            _spill_locks,
            no_disk,
            queries: Mutex::default(),
            live_tasks: Arc::default(),
            limits,
        })
    }

    /// A context for the tasks of a query. A node that both coordinates the query and works on it
    /// has two, under one memory limit.
    pub fn open_query(
        &self,
        session: Arc<Session>,
        catalogs: Arc<Catalogs>,
    ) -> Result<Arc<QueryContext>> {
        let settings = Settings::new(&session.properties)?;
        let disk = if settings.spill {
            &self.disk
        } else {
            &self.no_disk
        };
        let limit = self
            .limits
            .query_memory
            .min(settings.max_memory_per_node.unwrap_or(u64::MAX));
        let mut queries = self.queries.lock();
        queries.retain(|_, query| query.strong_count() > 0);
        let memory = match queries.get(&session.query_id).and_then(Weak::upgrade) {
            Some(twin) => Arc::clone(&twin.memory),
            None => Arc::new(QueryMemory::new(
                Arc::clone(&self.memory),
                limit as usize,
                disk.tmp_files_enabled(),
                settings.max_partial_aggregation_memory as usize,
            )),
        };
        let runtime = RuntimeEnv {
            memory_pool: Arc::clone(&memory) as _,
            disk_manager: Arc::clone(disk),
            ..RuntimeEnv::clone(&self.base_runtime)
        };
        let query = Arc::new(QueryContext {
            session,
            settings,
            memory,
            catalogs,
            runtime: Arc::new(runtime),
            closed: CancellationToken::new(),
            tasks: Mutex::default(),
            filters: Mutex::default(),
            shared_results: Arc::default(),
            aggregates: Arc::clone(&self.aggregates),
            function_clock: Default::default(),
        });
        queries
            .entry(query.session.query_id.clone())
            .or_insert_with(|| Arc::downgrade(&query));
        Ok(query)
    }

    pub fn open_task(
        &self,
        query: Arc<QueryContext>,
        coordinator: Arc<dyn Scheduler>,
        stage: u32,
        index: u32,
    ) -> Task {
        Task::new(
            query,
            coordinator,
            stage,
            index,
            Arc::clone(&self.live_tasks),
        )
    }

    /// Runs the top of a plan here, which starts its other stages on their workers.
    pub fn execute(&self, plan: &Plan, task: Task) -> Result<BatchStream> {
        let context = TaskContext::from(&*plan.state);
        let mut config = context
            .session_config()
            .clone()
            .with_extension(Arc::new(task));
        stages::connect(&mut config, Arc::clone(&self.peers), plan.launch.clone());
        let context = context.with_session_config(config);
        let mut batches = plan
            .root
            .execute(0, Arc::new(context))?
            .map_err(Error::from);
        let Some(launch) = plan.launch.clone() else {
            return Ok(batches.boxed());
        };
        Ok(Box::pin(async_stream::try_stream! {
            while let Some(batch) = tokio::select! { biased; error = launch.failed() => Err(error), batch = batches.try_next() => batch }? {
                yield batch;
            }
        }))
    }

    pub fn load(&self) -> NodeLoad {
        let caches = cache_figures()
            .into_iter()
            .map(|(name, figures)| CacheLoad {
                name: name.to_owned(),
                hits: figures.hits,
                misses: figures.misses,
                entries: figures.entries,
                bytes: figures.bytes,
                max_bytes: figures.max_bytes,
            });
        NodeLoad {
            caches: caches.collect(),
            tasks: Arc::strong_count(&self.live_tasks) as u64 - 1,
            memory_bytes: self.memory.used() as u64,
            memory_limit_bytes: self.memory.limit as u64,
            spill_bytes: self.disk.used_disk_space(),
        }
    }
}
