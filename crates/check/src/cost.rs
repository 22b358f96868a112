//! What a statement would scan, and what that would cost.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use futures::StreamExt;
use tributary_spi::{Domain, SqlType};

use crate::bind::{Facts, Read, Test};
use crate::report::ScanCost;
use crate::world::KnownTable;
use crate::{Cost, Metadata, Policy, Size};

const CONCURRENT_ESTIMATES: usize = 8;
const TERABYTE: f64 = (1_u64 << 40) as f64;
/// Past this many in a statement, a scan is taken to read all of its table.
const MOST_PRUNED_SCANS: usize = 200;

type Filters = Vec<(usize, Domain)>;

/// One for each of the facts' reads. No filter is taken to prune unless it surely does.
pub(crate) async fn sizes(facts: &Facts<'_>, metadata: &dyn Metadata) -> Vec<Size> {
    let mut used = HashMap::<usize, Vec<&str>>::new();
    let stored = facts.stores.iter().map(|it| &it.value);
    let origins = facts
        .outputs
        .iter()
        .chain(stored)
        .flat_map(|it| it.traits.origins.iter());
    for origin in origins.chain(facts.influences.iter().map(|(origin, _)| origin)) {
        used.entry(origin.table).or_default().push(&origin.column);
    }
    let (mut distinct, mut positions) = (Vec::<(usize, Filters)>::new(), Vec::new());
    for (number, read) in facts.reads.iter().enumerate() {
        let table = &facts.tables[read.table];
        let filters = if number < MOST_PRUNED_SCANS {
            filters(read, table, metadata)
        } else {
            Vec::new()
        };
        let scan = (read.table, filters);
        positions.push(
            distinct
                .iter()
                .position(|it| *it == scan)
                .unwrap_or_else(|| {
                    distinct.push(scan);
                    distinct.len() - 1
                }),
        );
    }
    let estimate = |(number, filters): (usize, Filters)| {
        let (table, names) = (
            &facts.tables[number],
            used.get(&number).map_or(&[][..], Vec::as_slice),
        );
        async move {
            let Some(live) = &table.live else {
                return table.size;
            };
            let columns = live.table.columns.iter().enumerate();
            let columns = columns
                .filter(|(_, it)| names.contains(&it.name.as_str()))
                .map(|(at, _)| at);
            metadata.size(live, columns.collect(), filters).await
        }
    };
    let estimates = Vec::from_iter(distinct.into_iter().map(estimate));
    let sizes: Vec<_> = futures::stream::iter(estimates)
        .buffered(CONCURRENT_ESTIMATES)
        .collect()
        .await;
    let limited = |(read, at): (&Read<'_>, usize)| match (sizes[at], read.limit) {
        (
            Size {
                rows: Some(all),
                bytes,
            },
            Some(limit),
        ) if limit < all => Size {
            rows: Some(limit),
            bytes: bytes.map(|bytes| (bytes as f64 * limit as f64 / all as f64).ceil() as u64),
        },
        (size, _) => size,
    };
    facts.reads.iter().zip(positions).map(limited).collect()
}

fn filters(read: &Read<'_>, table: &KnownTable, metadata: &dyn Metadata) -> Filters {
    let Some(live) = &table.live else {
        return Vec::new();
    };
    let mut domains = BTreeMap::new();
    // A filter on a masked column is one on the mask.
    for (name, test) in read
        .tests
        .iter()
        .filter(|(name, _)| !live.rights.masks.contains_key(&**name))
    {
        let Some(at) = live.table.columns.iter().position(|it| *it.name == **name) else {
            continue;
        };
        let domain = domains.entry(at).or_insert_with(Domain::all);
        *domain = domain.intersect(&passing(test, &live.table.columns[at].ty, metadata));
    }
    domains
        .into_iter()
        .filter(|(_, domain)| !domain.is_all())
        .collect()
}

fn passing(test: &Test<'_>, ty: &SqlType, metadata: &dyn Metadata) -> Domain {
    let each = |test: &Arc<Test<'_>>| passing(test, ty, metadata);
    match test {
        Test::Compare(operator, constant) => (metadata.constant(constant, ty))
            .and_then(|value| Domain::of_comparison(*operator, value))
            .unwrap_or_else(Domain::all),
        Test::IsNull => Domain::only_null(),
        Test::All(tests) => tests
            .iter()
            .map(each)
            .fold(Domain::all(), |all, one| all.intersect(&one)),
        Test::Any(tests) => {
            let domains = Vec::from_iter(tests.iter().map(each));
            let ranges = domains.iter().flat_map(|it| it.ranges().iter().cloned());
            Domain::new(ranges, domains.iter().any(Domain::null_passes))
        }
        Test::Unknown => Domain::all(),
    }
}

/// Whether its size would tell the user of rows or values that they may not read.
pub(crate) fn is_confidential(table: &KnownTable) -> bool {
    table.live.as_ref().is_some_and(|it| {
        !it.rights.filters.is_empty() || !it.rights.has(tributary_spi::Privilege::Select)
    })
}

pub(crate) fn cost(facts: &Facts<'_>, sizes: &[Size], policy: &Policy) -> Option<Cost> {
    let scan = |(read, size): (&Read<'_>, &Size)| {
        let table = &facts.tables[read.table];
        ScanCost {
            table: table.path.to_string(),
            size: if is_confidential(table) {
                Size::default()
            } else {
                *size
            },
        }
    };
    let scans = Vec::from_iter(facts.reads.iter().zip(sizes).map(scan));
    let total = |of: fn(&Size) -> Option<u64>| {
        scans
            .iter()
            .try_fold(0_u64, |sum, it| Some(sum.saturating_add(of(&it.size)?)))
    };
    let price = |scan: &ScanCost| {
        let Some(rates) = policy
            .prices
            .iter()
            .find(|it| it.table.matches(&scan.table))
        else {
            return Some(0.0);
        };
        let part = |rate: f64, amount: Option<u64>| {
            if rate == 0.0 {
                Some(0.0)
            } else {
                Some(rate * amount? as f64)
            }
        };
        Some(
            part(rates.per_terabyte, scan.size.bytes)? / TERABYTE
                + part(rates.per_million_rows, scan.size.rows)? / 1e6,
        )
    };
    let price = scans
        .iter()
        .map(price)
        .sum::<Option<f64>>()
        .filter(|_| !policy.prices.is_empty());
    let cost = Cost {
        size: Size {
            rows: total(|it| it.rows),
            bytes: total(|it| it.bytes),
        },
        price,
        currency: price.map(|_| policy.currency.clone()),
        scans,
    };
    (!cost.scans.is_empty()).then_some(cost)
}
