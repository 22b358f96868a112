//! The one place where DataFusion is configured.
//!
//! DataFusion's options do not travel with a plan, so every node derives them here from the
//! query's session.

use std::sync::{Arc, LazyLock};

use datafusion::common::config::ConfigNonZeroUsize;
use datafusion::execution::{
    FunctionRegistry, SessionState, SessionStateBuilder, SessionStateDefaults,
};
use datafusion::logical_expr::ScalarUDF;
use datafusion::prelude::SessionConfig;
use tributary_spi::Result;

use crate::{QueryContext, interrupt, rules};

/// A plan that is made here holds its functions, so the registry needs only those that a rule asks
/// for by name. Each of them is copied for every query.
pub(crate) fn for_planning(
    config: SessionConfig,
    query: &QueryContext,
    partitions: usize,
) -> Result<SessionState> {
    static BASE: LazyLock<SessionState> = LazyLock::new(|| {
        let mut functions = tributary_sql::scalar_functions();
        functions.retain(|it| it.name() == tributary_optimizer::DIVISION);
        base(functions).build()
    });
    for_query(&BASE, config, query, partitions)
}

/// A plan that is received has only the names of its functions.
pub(crate) fn for_task(
    config: SessionConfig,
    query: &QueryContext,
    partitions: usize,
) -> Result<SessionState> {
    static BASE: LazyLock<SessionState> = LazyLock::new(|| {
        let mut scalars = SessionStateDefaults::default_scalar_functions();
        scalars.extend(tributary_sql::scalar_functions());
        let mut windows = SessionStateDefaults::default_window_functions();
        windows.extend(tributary_sql::window_functions());
        base(scalars)
            .with_window_functions(windows)
            .with_higher_order_functions(SessionStateDefaults::default_higher_order_functions())
            .build()
    });
    for_query(&BASE, config, query, partitions)
}

/// Of two functions with one name, the later counts.
fn base(scalars: Vec<Arc<ScalarUDF>>) -> SessionStateBuilder {
    let mut aggregates = SessionStateDefaults::default_aggregate_functions();
    aggregates.extend(tributary_sql::aggregate_functions());
    SessionStateBuilder::new()
        .with_config(SessionConfig::new().with_create_default_catalog_and_schema(false))
        .with_physical_optimizer_rules(rules::physical())
        .with_scalar_functions(scalars)
        .with_aggregate_functions(aggregates)
}

fn for_query(
    base: &SessionState,
    mut config: SessionConfig,
    query: &QueryContext,
    partitions: usize,
) -> Result<SessionState> {
    let settings = &query.settings;
    let options = config.options_mut();
    options.catalog.create_default_catalog_and_schema = false;
    options.extensions.insert(query.function_clock.clone());
    options.execution.target_partitions = partitions;
    options.execution.batch_size = ConfigNonZeroUsize::try_new(settings.batch_size)?;
    // Each sort sets this much aside for merging its spill files.
    let merge_reserve = &mut options.execution.sort_spill_reservation_bytes;
    *merge_reserve = (*merge_reserve).min(query.memory.limit() / 16 / partitions);
    options.execution.sort_in_place_threshold_bytes = query.memory.small_sort_bytes();
    // A repartition that spills has several files open, and its reader waits for ever at the end of
    // the first while its rows are in the second. With one batch a file, none stays open.
    options.execution.max_spill_file_size_bytes = ConfigNonZeroUsize::try_new(1)?;

    let optimizer = &mut options.optimizer;
    // Stages cannot share the result of such a subquery. It becomes a join instead, on one node
    // too so that both run the same plan, and the analyzer checks that it has at most one row.
    optimizer.enable_physical_uncorrelated_scalar_subquery = false;
    optimizer.enable_dynamic_filter_pushdown = settings.dynamic_filtering;
    optimizer.enable_join_dynamic_filter_pushdown = false;
    optimizer.enable_topk_dynamic_filter_pushdown = settings.dynamic_filtering;
    optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    let mut state = SessionStateBuilder::new_from_existing(base.clone())
        .with_config(config)
        .with_runtime_env(Arc::clone(&query.runtime))
        .build();
    state.register_udf(interrupt::function(query.closed.clone()))?;
    // Functions are given the options only once this has been called.
    state.mark_start_execution();
    Ok(state)
}
