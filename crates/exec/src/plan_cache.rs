//! Optimized plans, each under all that it was made from.
//!
//! A query is always analysed, which checks it and finds the versions of its tables. By then its
//! parameters, its session's zone and the time of day are constants in its plan, and so in the key.

use crate::plan::Planned;
use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan};
use tributary_optimizer::{Digest, Machines, Measures};
use tributary_spi::{Cache, Table};

use crate::{QueryContext, Reuse};

const MAX_BYTES: usize = 32 << 20;
const MAX_BYTES_PER_PLAN: usize = MAX_BYTES / 16;
/// About what a term or a column takes, before and after it is optimized.
const PART_BYTES: usize = 512;

pub(crate) struct PlanCache {
    plans: Cache<Arc<PlanKey>, Arc<Planned>>,
    revision: AtomicU64,
}

#[derive(PartialEq, Eq)]
pub(crate) struct PlanKey {
    /// Of the text and the constants.
    digest: u64,
    bytes: usize,
    revision: u64,
    catalogs: u64,
    machines: Machines,
    measures: Digest,
    properties: BTreeMap<String, String>,
    /// Plans are equal whatever they scan.
    tables: Vec<(String, Arc<Table>)>,
    text: String,
    analysed: LogicalPlan,
}

impl Hash for PlanKey {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.digest.hash(state);
    }
}

impl PlanKey {
    /// `None` if the plan is not to be kept.
    pub fn new(
        plan: &LogicalPlan,
        reuse: &Reuse<'_>,
        query: &QueryContext,
        machines: Machines,
        measures: &Measures,
    ) -> Result<Option<Arc<Self>>> {
        let Some((text, revision)) = reuse.plan else {
            return Ok(None);
        };
        let (mut tables, mut digest) = (Vec::new(), DefaultHasher::new());
        let summaries = reuse.summaries.iter();
        let summaries = summaries.map(|it| (it.catalog.clone(), Arc::clone(&it.table)));
        for (catalog, table) in Reuse::tables_of(plan)?.into_iter().chain(summaries) {
            if table.version.is_none() && !catalog.connector.is_immutable() {
                return Ok(None);
            }
            table.version.hash(&mut digest);
            tables.push((catalog.name, table));
        }
        let sources = reuse.summaries.iter();
        tables.extend(sources.flat_map(|it| it.outline.sources.clone()));
        text.hash(&mut digest);
        let mut bytes = text.len();
        plan.apply(|node| {
            bytes += (1 + node.schema().fields().len()) * PART_BYTES;
            node.apply_expressions(|expr| {
                expr.apply(|term| {
                    bytes += PART_BYTES;
                    if let Expr::Literal(value, _) = term {
                        bytes += 2 * value.size();
                        if !value.data_type().is_nested() {
                            value.hash(&mut digest);
                        }
                    }
                    Ok(TreeNodeRecursion::Continue)
                })
            })
        })?;
        Ok((bytes <= MAX_BYTES_PER_PLAN).then(|| {
            Arc::new(Self {
                digest: digest.finish(),
                bytes,
                revision,
                catalogs: query.catalogs.version(),
                machines,
                measures: measures.digest(),
                properties: query.session.properties.clone(),
                tables,
                text: text.to_owned(),
                analysed: plan.clone(),
            })
        }))
    }
}

impl PlanCache {
    pub fn new() -> Self {
        Self {
            plans: Cache::new("plans", MAX_BYTES),
            revision: AtomicU64::new(0),
        }
    }

    pub fn get(&self, key: &Arc<PlanKey>) -> Option<Arc<Planned>> {
        // An old plan would keep the connector of a dropped catalog alive.
        if self.revision.swap(key.revision, Ordering::Relaxed) != key.revision {
            self.plans.remove_all(|it| it.revision != key.revision);
        }
        self.plans.get(key)
    }

    pub fn insert(&self, key: Arc<PlanKey>, plans: Arc<Planned>) {
        let bytes = key.bytes;
        self.plans.insert(key, plans, bytes);
    }
}
