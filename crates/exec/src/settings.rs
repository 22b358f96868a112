//! Session properties.

use std::collections::BTreeMap;
use std::time::Duration;

use tributary_config::{DataSize, RetryPolicy, TimeSpan};
use tributary_optimizer::{JoinDistribution, Switches};
use tributary_spi::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub aggregate_cache: Option<bool>,
    pub batch_size: usize,
    pub cubes: Option<bool>,
    pub data_cache: bool,
    pub dynamic_filtering: bool,
    pub dynamic_filter_wait: Duration,
    pub force_distributed: bool,
    pub history_tuning: Option<bool>,
    pub incremental_refresh: bool,
    pub indexes: bool,
    pub materialized_views: bool,
    pub metadata_cache: bool,
    pub optimizer: Switches,
    pub plan_cache: bool,
    pub pushdown: bool,
    pub max_execution_time: Option<Duration>,
    pub max_hash_partitions: usize,
    pub max_memory_per_node: Option<u64>,
    pub max_partial_aggregation_memory: u64,
    pub max_run_time: Option<Duration>,
    pub priority: u32,
    pub retry_policy: Option<RetryPolicy>,
    pub selective_reading: bool,
    pub spill: bool,
    pub split_affinity: bool,
    pub split_affinity_wait: Duration,
    pub stepwise_rollup: bool,
    pub streaming_rank: bool,
}

pub struct Property {
    pub name: &'static str,
    pub sql_type: &'static str,
    /// Empty where the node's config decides.
    pub default: &'static str,
    pub description: &'static str,
    /// `None` if the value is not one that the property takes.
    apply: fn(&mut Settings, &str) -> Option<()>,
    expected: &'static str,
}

fn set<T>(setting: &mut T, value: Option<T>) -> Option<()> {
    value.map(|value| *setting = value)
}

fn flag(value: &str) -> Option<bool> {
    value.to_lowercase().parse().ok()
}

/// A property that is on unless set to false.
macro_rules! switch {
    ($name:literal, $($setting:ident).+, $description:literal) => {
        Property {
            name: $name,
            sql_type: "boolean",
            default: "true",
            description: $description,
            apply: |settings, value| set(&mut settings.$($setting).+, flag(value)),
            expected: "true or false",
        }
    };
}

/// A property that is as the node's config says, unless set.
macro_rules! configured_switch {
    ($name:literal, $setting:ident, $description:literal) => {
        Property {
            name: $name,
            sql_type: "boolean",
            default: "",
            description: $description,
            apply: |settings, value| set(&mut settings.$setting, flag(value).map(Some)),
            expected: "true or false",
        }
    };
}

pub const PROPERTIES: &[Property] = &[
    configured_switch!(
        "aggregate_cache_enabled",
        aggregate_cache,
        "Keep each split's share of an aggregation, and compute only those of new files"
    ),
    Property {
        name: "batch_size",
        sql_type: "integer",
        default: "8192",
        description: "Rows that operators pass to each other at a time",
        apply: |settings, value| {
            set(
                &mut settings.batch_size,
                value
                    .parse()
                    .ok()
                    .filter(|rows| (1..=1 << 20).contains(rows)),
            )
        },
        expected: "a number from 1 to 1048576",
    },
    switch!(
        "cte_reuse_enabled",
        optimizer.sharing,
        "Compute a repeated subquery once, where that is cheaper"
    ),
    switch!(
        "data_cache_enabled",
        data_cache,
        "Read the tables that are cached through the workers' memory and disks"
    ),
    switch!(
        "derive_predicates",
        optimizer.derived_predicates,
        "Filter one side of a join by what its condition and the other side imply"
    ),
    Property {
        name: "dynamic_filtering_wait_time",
        sql_type: "varchar",
        default: "1s",
        description: "Time that one part of a join waits for the keys of the others",
        apply: |settings, value| {
            set(
                &mut settings.dynamic_filter_wait,
                value.parse().ok().map(|TimeSpan(time)| time),
            )
        },
        expected: "a duration such as 1s",
    },
    switch!(
        "enable_dynamic_filtering",
        dynamic_filtering,
        "Let joins and top-N narrow scans while they run"
    ),
    configured_switch!(
        "enable_star_tree_index",
        cubes,
        "Answer an aggregation from a fresh cube that covers it"
    ),
    Property {
        name: "force_distributed",
        sql_type: "boolean",
        default: "false",
        description: "Spread every scan over all workers, however small it is",
        apply: |settings, value| set(&mut settings.force_distributed, flag(value)),
        expected: "true or false",
    },
    switch!(
        "heuristicindex_filter_enabled",
        indexes,
        "Skip the files, row groups and rows that an index rules out"
    ),
    configured_switch!(
        "history_tuning_enabled",
        history_tuning,
        "Plan a query by what its earlier runs have measured"
    ),
    Property {
        name: "join_distribution_type",
        sql_type: "varchar",
        default: "AUTOMATIC",
        description: "Whether joins copy their smaller side to every task or partition both sides",
        apply: |settings, value| {
            settings.optimizer.join_distribution = match value.to_uppercase().as_str() {
                "AUTOMATIC" => JoinDistribution::Automatic,
                "PARTITIONED" => JoinDistribution::Partitioned,
                "BROADCAST" => JoinDistribution::Broadcast,
                _ => return None,
            };
            Some(())
        },
        expected: "AUTOMATIC, PARTITIONED or BROADCAST",
    },
    Property {
        name: "join_max_broadcast_table_size",
        sql_type: "varchar",
        default: "100MB",
        description: "The largest estimated side of a join that is copied to every worker",
        apply: |settings, value| {
            set(
                &mut settings.optimizer.max_broadcast_bytes,
                value.parse().ok().map(|DataSize(bytes)| bytes),
            )
        },
        expected: "a size such as 100MB",
    },
    Property {
        name: "join_reordering_strategy",
        sql_type: "varchar",
        default: "AUTOMATIC",
        description: "Whether joins are ordered by their cost, or run as they are written",
        apply: |settings, value| {
            settings.optimizer.join_order = match value.to_uppercase().as_str() {
                "AUTOMATIC" => true,
                "ELIMINATE_CROSS_JOINS" | "NONE" => false,
                _ => return None,
            };
            Some(())
        },
        expected: "AUTOMATIC, ELIMINATE_CROSS_JOINS or NONE",
    },
    switch!(
        "materialized_view_incremental_enabled",
        incremental_refresh,
        "Refresh a materialized view from the appended rows alone, where that gives the same"
    ),
    switch!(
        "materialized_view_rewrite_enabled",
        materialized_views,
        "Answer a query from a fresh materialized view that covers it"
    ),
    Property {
        name: "max_hash_partition_count",
        sql_type: "integer",
        default: "100",
        description: "The most tasks among which a shuffle divides the rows of a large scan",
        apply: |settings, value| {
            set(
                &mut settings.max_hash_partitions,
                value.parse().ok().filter(|tasks| *tasks > 0),
            )
        },
        expected: "a positive number",
    },
    Property {
        name: "max_partial_aggregation_memory",
        sql_type: "varchar",
        default: "16MB",
        description: "The size at which a thread's share of an aggregation passes its groups on",
        apply: |settings, value| {
            set(
                &mut settings.max_partial_aggregation_memory,
                value.parse().ok().map(|DataSize(bytes)| bytes),
            )
        },
        expected: "a size such as 64MB",
    },
    Property {
        name: "max_recursion_depth",
        sql_type: "integer",
        default: "10",
        description: "Steps that a WITH RECURSIVE query may take",
        // The planner reads it from the session.
        apply: |_, value| {
            (1..=100)
                .contains(&value.parse::<u32>().ok()?)
                .then_some(())
        },
        expected: "a number from 1 to 100",
    },
    switch!(
        "metadata_cache_enabled",
        metadata_cache,
        "Use the listings and columns that a catalog has kept, within their time to live"
    ),
    switch!(
        "optimize_top_n_ranking",
        optimizer.top_n,
        "Drop rows early that a filter on rank or row_number would drop"
    ),
    switch!(
        "plan_cache_enabled",
        plan_cache,
        "Use the plan again that a query had, while its tables are unchanged"
    ),
    switch!(
        "push_aggregation_through_join",
        optimizer.early_aggregation,
        "Aggregate below a join or grouping sets, where that leaves far fewer rows"
    ),
    switch!(
        "pushdown_enabled",
        pushdown,
        "Give filters and limits to connectors, which then read less"
    ),
    Property {
        name: "query_max_execution_time",
        sql_type: "varchar",
        default: "",
        description: "Time that a query may run once it has started",
        apply: |settings, value| {
            set(
                &mut settings.max_execution_time,
                value.parse().ok().map(|TimeSpan(time)| Some(time)),
            )
        },
        expected: "a duration such as 30s",
    },
    Property {
        name: "query_max_memory_per_node",
        sql_type: "varchar",
        default: "",
        description: "Memory that a query may use on one node, if less than query.max-memory-per-node",
        apply: |settings, value| {
            set(
                &mut settings.max_memory_per_node,
                value.parse().ok().map(|DataSize(bytes)| Some(bytes)),
            )
        },
        expected: "a size such as 512MB",
    },
    Property {
        name: "query_max_run_time",
        sql_type: "varchar",
        default: "",
        description: "Time that a query may take, if less than query.max-run-time",
        apply: |settings, value| {
            set(
                &mut settings.max_run_time,
                value.parse().ok().map(|TimeSpan(time)| Some(time)),
            )
        },
        expected: "a duration such as 30s",
    },
    Property {
        name: "query_priority",
        sql_type: "integer",
        default: "1",
        description: "Rank in the queue of a resource group that schedules by priority",
        apply: |settings, value| {
            set(
                &mut settings.priority,
                value.parse().ok().filter(|it| *it > 0),
            )
        },
        expected: "a positive number",
    },
    Property {
        name: "retry_policy",
        sql_type: "varchar",
        default: "",
        description: "When a query that has lost a worker runs again: NONE, BEFORE_ROWS or QUERY",
        apply: |settings, value| set(&mut settings.retry_policy, value.parse().ok().map(Some)),
        expected: "NONE, BEFORE_ROWS or QUERY",
    },
    switch!(
        "rewrite_filtering_semi_join_to_inner_join",
        optimizer.semi_join_to_inner,
        "Run IN and EXISTS as inner joins, where that allows a cheaper order"
    ),
    switch!(
        "selective_reading_enabled",
        selective_reading,
        "Decode Parquet columns only for the rows that filters have kept"
    ),
    switch!(
        "spill_enabled",
        spill,
        "Let joins, sorts and aggregations go to disk at the memory limit"
    ),
    switch!(
        "split_affinity_enabled",
        split_affinity,
        "Give a split to the worker that has it cached, or whose host stores it"
    ),
    Property {
        name: "split_affinity_wait_time",
        sql_type: "varchar",
        default: "200ms",
        description: "Time that a worker with nothing to do leaves the splits of others alone",
        apply: |settings, value| {
            set(
                &mut settings.split_affinity_wait,
                value.parse().ok().map(|TimeSpan(time)| time),
            )
        },
        expected: "a duration such as 200ms",
    },
    switch!(
        "stepwise_rollup_enabled",
        stepwise_rollup,
        "Make each set of a ROLLUP from the subtotals of the one before it"
    ),
    switch!(
        "streaming_rank_enabled",
        streaming_rank,
        "Work out row_number, rank and dense_rank a batch at a time"
    ),
    switch!(
        "subquery_pushdown_enabled",
        optimizer.subquery_pushdown,
        "Have databases and other clusters compute expressions, joins, aggregates and top-N"
    ),
    switch!(
        "transform_self_join_to_aggregates",
        optimizer.differing_row,
        "Find a row that differs by the least and greatest value of each key"
    ),
];

impl Property {
    pub fn named(name: &str) -> Result<&'static Self> {
        PROPERTIES
            .iter()
            .find(|property| property.name == name)
            .ok_or_else(|| {
                Error::new(
                    ErrorCode::InvalidSessionProperty,
                    format!("Session property '{name}' does not exist"),
                )
                .suggest(name, PROPERTIES.iter().map(|property| property.name))
            })
    }
}

impl Settings {
    pub fn new(properties: &BTreeMap<String, String>) -> Result<Self> {
        let mut settings = Self::default();
        for property in PROPERTIES
            .iter()
            .filter(|property| !property.default.is_empty())
        {
            settings.set(property.name, property.default)?;
        }
        // A name with a dot is that of a catalog's property, which its connector reads.
        for (name, value) in properties.iter().filter(|(name, _)| !name.contains('.')) {
            settings.set(name, value)?;
        }
        Ok(settings)
    }

    pub fn set(&mut self, name: &str, value: &str) -> Result<()> {
        let property = Property::named(name)?;
        (property.apply)(self, value).ok_or_else(|| {
            let message = format!(
                "Session property '{name}' must be {}, not '{value}'",
                property.expected
            );
            Error::new(ErrorCode::InvalidSessionProperty, message)
        })
    }
}
