//! Session properties.

use std::collections::BTreeMap;
use std::time::Duration;

use tributary_config::{DataSize, TimeSpan};
use tributary_spi::{Error, ErrorCode, Result};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum JoinDistribution {
    #[default]
    Automatic,
    Partitioned,
    Broadcast,
}

#[derive(Debug, Clone, Default)]
pub struct Settings {
    pub batch_size: usize,
    pub dynamic_filtering: bool,
    pub force_distributed: bool,
    pub join_distribution: JoinDistribution,
    pub pushdown: bool,
    pub max_execution_time: Option<Duration>,
    pub max_memory_per_node: Option<u64>,
    pub max_run_time: Option<Duration>,
    pub spill: bool,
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

pub const PROPERTIES: &[Property] = &[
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
    Property {
        name: "enable_dynamic_filtering",
        sql_type: "boolean",
        default: "true",
        description: "Let joins and top-N narrow the scans of their own task while they run",
        apply: |settings, value| set(&mut settings.dynamic_filtering, flag(value)),
        expected: "true or false",
    },
    Property {
        name: "force_distributed",
        sql_type: "boolean",
        default: "false",
        description: "Spread every scan over all workers, however small it is",
        apply: |settings, value| set(&mut settings.force_distributed, flag(value)),
        expected: "true or false",
    },
    Property {
        name: "join_distribution_type",
        sql_type: "varchar",
        default: "AUTOMATIC",
        description: "Whether joins copy their smaller side to every task or partition both sides",
        apply: |settings, value| {
            settings.join_distribution = match value.to_uppercase().as_str() {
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
    Property {
        name: "pushdown_enabled",
        sql_type: "boolean",
        default: "true",
        description: "Give filters and limits to connectors, which then read less",
        apply: |settings, value| set(&mut settings.pushdown, flag(value)),
        expected: "true or false",
    },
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
        name: "spill_enabled",
        sql_type: "boolean",
        default: "true",
        description: "Let sorts and aggregations go to disk at the memory limit",
        apply: |settings, value| set(&mut settings.spill, flag(value)),
        expected: "true or false",
    },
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
        for (name, value) in properties {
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
