//! `numeric_histogram`: joins the neighbouring values that add the least variance, until few
//! enough are left.

use arrow::array::{ArrayRef, Float64Array};
use arrow::compute::cast;
use itertools::Itertools;
use tributary_spi::Result;

use super::digest::{Centroid, sort};
use super::encoding::part_type;
use super::entries::null_if_empty;
use super::fold::{Fold, Groups};
use super::packed::{Packed, packed_fields};
use crate::semantics::arguments::Arguments;
use crate::semantics::expression::invalid_argument;
use crate::semantics::number::canonical;

/// Each row costs a pass over the buckets.
const MOST_BUCKETS: i64 = 1000;
const SPARE_BUCKETS: usize = 100;

pub(super) struct NumericHistogram;

#[derive(Clone, Default)]
pub(super) struct Buckets {
    wanted: usize,
    centroids: Vec<Centroid>,
}

packed_fields!(Buckets { wanted, centroids });

fn cost_of_joining((a, b): (&Centroid, &Centroid)) -> f64 {
    let gap = b.mean - a.mean;
    canonical(gap * gap * a.weight * b.weight / (a.weight + b.weight))
}

fn joined(a: Centroid, b: Centroid) -> Centroid {
    let weight = a.weight + b.weight;
    Centroid {
        mean: (a.mean * a.weight + b.mean * b.weight) / weight,
        weight,
    }
}

impl Buckets {
    fn add(&mut self, centroid: Centroid) {
        self.centroids.push(centroid);
        if self.centroids.len() > self.wanted + SPARE_BUCKETS {
            self.shrink();
        }
    }

    fn shrink(&mut self) {
        let centroids = &mut self.centroids;
        sort(centroids);
        centroids.dedup_by(|next, current| {
            let is_same = next.mean.to_bits() == current.mean.to_bits();
            current.weight += if is_same { next.weight } else { 0.0 };
            is_same
        });
        while centroids.len() > self.wanted
            && let Some(cheapest) = (centroids.iter().tuple_windows())
                .map(cost_of_joining)
                .position_min_by(f64::total_cmp)
        {
            let next = centroids.remove(cheapest + 1);
            centroids[cheapest] = joined(centroids[cheapest], next);
        }
    }
}

impl Fold for NumericHistogram {
    type State = Buckets;

    fn add(&self, args: &Arguments, groups: Groups<'_, Buckets>) -> Result<()> {
        let (counts, values) = (args.integers(0)?, args.floats(1)?);
        let weights = args.optional(2, Arguments::floats)?;
        groups.each_row(args.nulls(), |buckets, row| {
            if buckets.wanted == 0 {
                if !(2..=MOST_BUCKETS).contains(&counts.at(row)) {
                    return Err(invalid_argument(format!(
                        "numeric_histogram bucket count must be from 2 to {MOST_BUCKETS}"
                    )));
                }
                buckets.wanted = counts.at(row) as usize;
            }
            buckets.add(Centroid {
                mean: canonical(values.at(row) + 0.0),
                weight: weights.as_ref().map_or(1.0, |weights| weights.at(row)),
            });
            Ok(())
        })
    }

    fn merge(&self, buckets: &mut Buckets, other: Buckets) -> Result<()> {
        buckets.wanted = buckets.wanted.max(other.wanted);
        (other.centroids.into_iter()).for_each(|centroid| buckets.add(centroid));
        Ok(())
    }

    fn finish(&self, states: &[Buckets], out: &Arguments) -> Result<ArrayRef> {
        let mut states = states.to_vec();
        states.iter_mut().for_each(Buckets::shrink);
        let column = |number: fn(&Centroid) -> f64| -> Result<ArrayRef> {
            let centroids = states.iter().flat_map(|buckets| &buckets.centroids);
            let numbers = Float64Array::from_iter_values(centroids.map(number).map(canonical));
            Ok(cast(&numbers, part_type(out.result_type(), 0)?)?)
        };
        let (means, weights) = (column(|it| it.mean)?, column(|it| it.weight)?);
        let lengths: Vec<_> = states.iter().map(|it| it.centroids.len()).collect();
        let nulls = null_if_empty(&lengths);
        out.finish_maps(lengths, nulls, means, weights)
    }
}
