//! Resource groups and their selectors, as Trino's JSON file defines them.

use std::collections::HashMap;
use std::path::Path;
use std::sync::Arc;

use regex::Regex;
use serde::Deserialize;
use serde::de::IgnoredAny;
use tributary_config::{DataSize, NodeConfig};
use tributary_spi::{Error, ErrorCode, Result, Session};
use tributary_sql::QueryType;

pub(super) struct Rules(Vec<Selector>);

/// A group with its variables filled in, below the groups that hold it.
#[derive(Debug, Clone)]
pub(crate) struct Group {
    pub(super) names: Vec<String>,
    /// One for each name.
    pub(super) limits: Arc<[Limits]>,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Limits {
    pub running: usize,
    /// Past it, siblings go first.
    pub preferred_running: usize,
    pub queued: usize,
    pub memory: Option<MemoryLimit>,
    pub weight: u32,
    /// How it chooses among its own subgroups or queries.
    pub policy: Policy,
}

#[derive(Debug, Clone, Copy)]
pub(super) enum MemoryLimit {
    Bytes(u64),
    ShareOfCluster(f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Policy {
    Fair,
    Weighted,
    WeightedFair,
    QueryPriority,
}

struct Selector {
    user: Option<Regex>,
    user_group: Option<Regex>,
    source: Option<Regex>,
    query_type: Option<QueryType>,
    client_tags: Vec<String>,
    /// Its names may hold variables.
    group: Group,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenFile {
    root_groups: Vec<WrittenGroup>,
    selectors: Vec<WrittenSelector>,
    #[serde(rename = "cpuQuotaPeriod")]
    _cpu_quota_period: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenGroup {
    name: String,
    #[serde(alias = "maxRunning")]
    hard_concurrency_limit: usize,
    soft_concurrency_limit: Option<usize>,
    max_queued: usize,
    soft_memory_limit: Option<String>,
    scheduling_policy: Option<String>,
    scheduling_weight: Option<std::num::NonZeroU32>,
    #[serde(default)]
    sub_groups: Vec<WrittenGroup>,
    soft_cpu_limit: Option<IgnoredAny>,
    hard_cpu_limit: Option<IgnoredAny>,
    #[serde(rename = "jmxExport")]
    _jmx_export: Option<IgnoredAny>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct WrittenSelector {
    user: Option<String>,
    source: Option<String>,
    query_type: Option<String>,
    #[serde(default)]
    client_tags: Vec<String>,
    group: String,
    user_group: Option<String>,
    selector_resource_estimate: Option<IgnoredAny>,
}

type Checked<T> = Result<T, String>;

impl Rules {
    pub fn load(config: &NodeConfig) -> Result<Self> {
        let Some(file) = &config.resource_groups else {
            return Ok(Self::one_group(config));
        };
        Self::read(file)
            .map_err(|problem| Error::configuration(format!("{}: {problem}", file.display())))
    }

    fn read(file: &Path) -> Checked<Self> {
        Self::parse(&tributary_config::read_text(file).map_err(|error| error.to_string())?)
    }

    pub fn parse(json: &str) -> Checked<Self> {
        let file: WrittenFile = serde_json::from_str(json.trim_start_matches('\u{feff}'))
            .map_err(|error| error.to_string())?;
        check_groups(&file.root_groups)?;
        if file.selectors.is_empty() {
            return Err("there is no selector, so no query could run".to_owned());
        }
        let mut selectors = Vec::new();
        for written in file.selectors {
            let selector = Selector::new(&written, &file.root_groups)
                .map_err(|problem| format!("the selector of '{}' {problem}", written.group))?;
            if written.selector_resource_estimate.is_some() {
                tracing::warn!(
                    group = written.group,
                    "a selector with selectorResourceEstimate matches no query"
                );
            } else {
                selectors.push(selector);
            }
        }
        Ok(Self(selectors))
    }

    fn one_group(config: &NodeConfig) -> Self {
        let limits = Limits {
            running: config.max_concurrent_queries,
            preferred_running: config.max_concurrent_queries,
            queued: config.max_queued_queries,
            memory: None,
            weight: 1,
            policy: Policy::QueryPriority,
        };
        Self(vec![Selector {
            user: None,
            user_group: None,
            source: None,
            query_type: None,
            client_tags: Vec::new(),
            group: Group {
                names: vec!["global".to_owned()],
                limits: [limits].into(),
            },
        }])
    }

    pub fn limit_memory(&self) -> bool {
        let mut limits = self.0.iter().flat_map(|it| it.group.limits.iter());
        limits.any(|limits| limits.memory.is_some())
    }

    /// The first selector that matches decides.
    pub fn select(&self, session: &Session, query_type: QueryType) -> Result<Group> {
        let chosen = self.0.iter().find_map(|selector| {
            let has_type = selector.query_type.is_none_or(|it| it == query_type);
            selector.group_for(session).filter(|_| has_type)
        });
        chosen.ok_or_else(|| {
            Error::new(
                ErrorCode::QueryRejected,
                "No matching resource group found with the configured selection rules",
            )
        })
    }
}

impl Selector {
    fn new(written: &WrittenSelector, roots: &[WrittenGroup]) -> Checked<Self> {
        let whole = |pattern: &String| {
            Regex::new(&format!("^(?:{pattern})$"))
                .map_err(|_| format!("has '{pattern}', which is no regular expression"))
        };
        let query_type = written.query_type.as_ref().map(|name| {
            serde_json::from_value(name.to_uppercase().into())
                .map_err(|error| format!("has a wrong queryType: {error}"))
        });
        let selector = Self {
            user: written.user.as_ref().map(whole).transpose()?,
            user_group: written.user_group.as_ref().map(whole).transpose()?,
            source: written.source.as_ref().map(whole).transpose()?,
            query_type: query_type.transpose()?,
            client_tags: written.client_tags.clone(),
            group: find_leaf(&written.group, roots)?,
        };
        let patterns = selector.user.iter().chain(&selector.source);
        let captured = patterns.flat_map(|pattern| pattern.capture_names().flatten());
        let variables = captured.chain(["USER", "SOURCE"]).map(|name| (name, ""));
        match fill(&written.group, &variables.collect()) {
            Some(_) => Ok(selector),
            None => Err("names a variable that its user and source do not capture".to_owned()),
        }
    }

    fn group_for(&self, session: &Session) -> Option<Group> {
        let is_member = |it: &Regex| {
            session
                .identity
                .groups
                .iter()
                .any(|group| it.is_match(group))
        };
        self.user_group
            .as_ref()
            .is_none_or(is_member)
            .then_some(())?;
        let user = session.identity.user.as_str();
        let source = session.source.as_deref().unwrap_or_default();
        let mut variables = HashMap::from([("USER", user), ("SOURCE", source)]);
        for (pattern, text) in [(&self.user, user), (&self.source, source)] {
            let Some(pattern) = pattern else { continue };
            let found = pattern.captures(text)?;
            for name in pattern.capture_names().flatten() {
                variables.insert(name, found.name(name).map_or("", |it| it.as_str()));
            }
        }
        let has = |tag| session.client_tags.contains(tag);
        self.client_tags.iter().all(has).then_some(())?;
        let names = self.group.names.iter().map(|name| fill(name, &variables));
        Some(Group {
            names: names.collect::<Option<_>>()?,
            limits: Arc::clone(&self.group.limits),
        })
    }
}

/// `None` if the template names a variable that is not there.
fn fill(template: &str, variables: &HashMap<&str, &str>) -> Option<String> {
    let mut parts = template.split("${");
    let mut filled = parts.next()?.to_owned();
    for part in parts {
        let (name, rest) = part.split_once('}')?;
        filled.extend([*variables.get(name)?, rest]);
    }
    Some(filled)
}

fn find_leaf(path: &str, roots: &[WrittenGroup]) -> Checked<Group> {
    let (mut level, mut limits) = (roots, Vec::new());
    for name in path.split('.') {
        let group = level.iter().find(|group| group.name == name);
        let group = group.ok_or_else(|| format!("names the group '{name}', which is not there"))?;
        limits.push(group.limits()?);
        level = &group.sub_groups;
    }
    if !level.is_empty() {
        return Err("names a group with subgroups, which cannot hold queries itself".to_owned());
    }
    Ok(Group {
        names: path.split('.').map(str::to_owned).collect(),
        limits: limits.into(),
    })
}

fn check_groups(siblings: &[WrittenGroup]) -> Checked<()> {
    for (position, group) in siblings.iter().enumerate() {
        let name = &group.name;
        if name.contains('.') || siblings[..position].iter().any(|it| it.name == *name) {
            return Err(format!(
                "the group '{name}' is there twice, or has a dot in its name"
            ));
        }
        group.limits()?;
        if group.soft_cpu_limit.is_some() || group.hard_cpu_limit.is_some() {
            tracing::warn!(group = name, "CPU limits have no effect in Tributary");
        }
        check_groups(&group.sub_groups)?;
    }
    Ok(())
}

impl WrittenGroup {
    fn limits(&self) -> Checked<Limits> {
        let wrong = |key, expected| format!("the {key} of '{}' must be {expected}", self.name);
        let policy = self.scheduling_policy.as_deref().unwrap_or("fair");
        let policy = match policy.to_lowercase().as_str() {
            "fair" => Policy::Fair,
            "weighted" => Policy::Weighted,
            "weighted_fair" => Policy::WeightedFair,
            "query_priority" => Policy::QueryPriority,
            _ => {
                let expected = "fair, weighted, weighted_fair or query_priority";
                return Err(wrong("schedulingPolicy", expected));
            }
        };
        let memory = self.soft_memory_limit.as_deref().map(|text| {
            memory_limit(text).ok_or_else(|| wrong("softMemoryLimit", "such as 4GB or 80%"))
        });
        Ok(Limits {
            running: self.hard_concurrency_limit,
            preferred_running: (self.soft_concurrency_limit).unwrap_or(self.hard_concurrency_limit),
            queued: self.max_queued,
            memory: memory.transpose()?,
            weight: self.scheduling_weight.map_or(1, Into::into),
            policy,
        })
    }
}

fn memory_limit(text: &str) -> Option<MemoryLimit> {
    match text.trim().strip_suffix('%') {
        Some(percent) => (percent.trim().parse().ok())
            .filter(|percent| (0.0..=100.0).contains(percent))
            .map(|percent: f64| MemoryLimit::ShareOfCluster(percent / 100.0)),
        None => (text.parse().ok()).map(|DataSize(bytes)| MemoryLimit::Bytes(bytes)),
    }
}

impl std::fmt::Display for Group {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.names.join("."))
    }
}
