//! Rules out manifests and files by their partitions and bounds.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ops::Bound;

use iceberg::spec::Transform;
use tributary_spi::{Conjunction, Constraint, Domain, Range, Result, SqlType, Value};

use crate::datum::Datum;
use crate::manifest::{ContentFile, Manifest, Metrics};
use crate::table::OpenTable;
use crate::{transform, types};

/// Bounds that come from ORC's statistics may be whole milliseconds.
const ORC_TIMESTAMP_MARGIN: i64 = 1000;

/// The buckets that pass, by column and bucket count. `None` is that of NULL.
type Buckets = HashMap<(usize, u32), BucketSet>;
type BucketSet = BTreeSet<Option<i64>>;

pub struct Pruner {
    constraint: Constraint,
    /// The columns of interest, each with its field id.
    columns: BTreeMap<usize, (i32, SqlType)>,
    /// By spec, the partition fields on those columns.
    partitions: HashMap<i32, Vec<PartitionSource>>,
    /// One for each of the constraint's alternatives.
    buckets: Vec<Buckets>,
}

struct PartitionSource {
    position: usize,
    column: usize,
    transform: Transform,
    ty: SqlType,
}

/// The values of one partition field, in one file or in many.
struct Span {
    has_null: bool,
    /// The least and the greatest, unless there are none or they are unknown.
    bounds: Option<(Datum, Datum)>,
    is_all_null: bool,
}

impl Pruner {
    /// It also tells what is known of the `other` columns.
    pub fn new(table: &OpenTable, constraint: Constraint, other: &[usize]) -> Result<Self> {
        let filtered = constraint.alternatives().iter().flat_map(Conjunction::keys);
        let mut columns = BTreeMap::new();
        for column in filtered.chain(other) {
            if let Some(field) = table
                .schema
                .as_struct()
                .fields()
                .get(*column)
                .filter(|it| it.field_type.is_primitive())
            {
                columns.insert(*column, (field.id, types::sql_type(field)?));
            }
        }
        let sources = |spec: &iceberg::spec::PartitionSpecRef| {
            let fields = spec.fields().iter().enumerate();
            let fields = fields
                .filter(|(_, it)| !matches!(it.transform, Transform::Void | Transform::Unknown));
            let sources = fields.filter_map(|(position, field)| {
                let column = table.column_of(field.source_id)?;
                Some(PartitionSource {
                    position,
                    column,
                    transform: field.transform,
                    ty: columns.get(&column)?.1.clone(),
                })
            });
            (spec.spec_id(), sources.collect())
        };
        let partitions: HashMap<_, Vec<_>> =
            table.metadata.partition_specs_iter().map(sources).collect();
        let buckets = constraint.alternatives().iter().map(|it| {
            partitions
                .values()
                .flatten()
                .filter_map(|source| source.buckets(it))
                .collect()
        });
        Ok(Self {
            buckets: buckets.collect(),
            constraint,
            columns,
            partitions,
        })
    }

    pub fn admits_manifest(&self, manifest: &Manifest) -> bool {
        let span = |source: &PartitionSource| {
            let (summary, ty) = (
                manifest.partitions.as_ref()?.get(source.position)?,
                transform::result_type(source.transform, &source.ty),
            );
            // Writers do not agree on the order of UUIDs.
            let decode = |bound: &Option<Vec<u8>>| {
                Datum::decode(bound.as_ref().filter(|_| ty != SqlType::Uuid)?, &ty)
            };
            Some(Span {
                has_null: summary.has_null,
                bounds: decode(&summary.lower).zip(decode(&summary.upper)),
                is_all_null: false,
            })
        };
        self.admit(manifest.spec, span, Conjunction::new())
            .is_some()
    }

    /// What is known of a data file's rows, unless none of them can pass.
    pub fn admit_file(&self, file: &ContentFile) -> Option<Conjunction> {
        let bounds = self.columns.iter().filter_map(|(column, (id, ty))| {
            Some((*column, bounded(file, file.metrics.get(id)?, ty)))
        });
        self.admit(
            file.spec,
            |source| Span::of_file(file, source),
            bounds.collect(),
        )
    }

    /// The one test that what is known of a file's rows cannot stand in for.
    pub fn admits_bucket(&self, file: &ContentFile) -> bool {
        let span = |source: &PartitionSource| {
            Span::of_file(file, source).filter(|_| matches!(source.transform, Transform::Bucket(_)))
        };
        self.admit(file.spec, span, Conjunction::new()).is_some()
    }

    fn admit(
        &self,
        spec: i32,
        span: impl Fn(&PartitionSource) -> Option<Span>,
        mut known: Conjunction,
    ) -> Option<Conjunction> {
        let mut in_buckets = vec![true; self.buckets.len()];
        for source in self.partitions.get(&spec).into_iter().flatten() {
            let Some(span) = span(source) else { continue };
            if let Transform::Bucket(count) = source.transform {
                for (passes, buckets) in in_buckets.iter_mut().zip(&self.buckets) {
                    *passes &= buckets
                        .get(&(source.column, count))
                        .is_none_or(|it| span.meets(it));
                }
            }
            let domain = span.source_domain(source);
            known
                .entry(source.column)
                .and_modify(|it| *it = it.intersect(&domain))
                .or_insert(domain);
        }
        (in_buckets.contains(&true) && self.constraint.may_match(&known)).then_some(known)
    }
}

impl PartitionSource {
    fn buckets(&self, filter: &Conjunction) -> Option<((usize, u32), BucketSet)> {
        let (Transform::Bucket(count), domain) = (self.transform, filter.get(&self.column)?) else {
            return None;
        };
        let buckets = domain
            .values()?
            .into_iter()
            .map(|it| Some(transform::bucket_of(it, &self.ty, count)));
        Some((
            (self.column, count),
            buckets
                .chain(domain.null_passes().then_some(None))
                .collect(),
        ))
    }
}

impl Span {
    fn of_file(file: &ContentFile, source: &PartitionSource) -> Option<Self> {
        let value = file.partition.get(source.position)?;
        Some(Self {
            has_null: value.is_none(),
            bounds: value.clone().zip(value.clone()),
            is_all_null: value.is_none(),
        })
    }

    fn meets(&self, buckets: &BucketSet) -> bool {
        let bounds = self
            .bounds
            .as_ref()
            .and_then(|(low, high)| low.as_integer().zip(high.as_integer()));
        let has_values = match bounds {
            Some((low, high)) if low <= high => {
                buckets.range(Some(low)..=Some(high)).next().is_some()
            }
            _ => !self.is_all_null,
        };
        has_values || (self.has_null && buckets.contains(&None))
    }

    fn source_domain(self, source: &PartitionSource) -> Domain {
        let range = |(low, high): (Datum, Datum)| {
            transform::source_range(
                source.transform,
                &source.ty,
                low.into_value()?,
                high.into_value()?,
            )
        };
        let range = self
            .bounds
            .filter(|(low, high)| low <= high)
            .and_then(range);
        Domain::new(
            (!self.is_all_null).then(|| range.unwrap_or(Range::ALL)),
            self.has_null,
        )
    }
}

fn bounded(file: &ContentFile, metrics: &Metrics, ty: &SqlType) -> Domain {
    if metrics.nulls == Some(file.rows as i64) {
        return Domain::only_null();
    }
    let is_rough = matches!(ty, SqlType::Timestamp(_) | SqlType::TimestampWithZone(..))
        && file.format.eq_ignore_ascii_case("orc");
    let bound = |bytes: &Option<Vec<u8>>, margin: i64| match Datum::decode(
        bytes.as_ref().filter(|_| *ty != SqlType::Uuid)?,
        ty,
    )?
    .into_value()?
    {
        Value::Integer(micros) if is_rough => micros.checked_add(margin).map(Value::Integer),
        value => Some(value),
    };
    let (low, high) = match (
        bound(&metrics.lower, -ORC_TIMESTAMP_MARGIN),
        bound(&metrics.upper, ORC_TIMESTAMP_MARGIN),
    ) {
        (Some(low), Some(high)) if low > high => (None, None),
        bounds => bounds,
    };
    let included = |value: Option<Value>| value.map_or(Bound::Unbounded, Bound::Included);
    Domain::new(
        [Range {
            low: included(low),
            high: included(high),
        }],
        metrics.nulls != Some(0),
    )
}
