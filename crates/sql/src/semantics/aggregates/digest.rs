//! Dunning's t-digest: a distribution as centroids, which are small near its ends.

use super::packed::{Packed, packed_fields};

const COMPRESSION: f64 = 500.0;
/// Up to this many values are held as they came, so their percentiles are exact.
const MOST_CENTROIDS: usize = 1200;

#[derive(Clone, Copy)]
pub(super) struct Centroid {
    pub mean: f64,
    pub weight: f64,
}

packed_fields!(Centroid { mean, weight });

impl Centroid {
    fn with(self, other: Self) -> Self {
        let weight = self.weight + other.weight;
        let share = other.weight / weight;
        // The gap between two finite means may itself be too large, but half of it is not.
        let half_shift = (other.mean / 2.0 - self.mean / 2.0) * share;
        Self {
            mean: self.mean + half_shift + half_shift,
            weight,
        }
    }
}

pub(super) fn sort(centroids: &mut [Centroid]) {
    centroids.sort_by(|a, b| a.mean.total_cmp(&b.mean));
}

fn total_weight(centroids: &[Centroid]) -> f64 {
    centroids.iter().map(|centroid| centroid.weight).sum()
}

#[derive(Default)]
pub(super) struct Digest {
    centroids: Vec<Centroid>,
    /// How many centroids the last compression left.
    compressed: usize,
    least: f64,
    greatest: f64,
}

packed_fields!(Digest {
    centroids,
    compressed,
    least,
    greatest
});

impl Digest {
    pub fn is_empty(&self) -> bool {
        self.centroids.is_empty()
    }

    /// Both numbers are finite, and the weight is at least one.
    pub fn add(&mut self, mean: f64, weight: f64) {
        self.extend(mean, mean, &[Centroid { mean, weight }]);
    }

    pub fn merge(&mut self, other: &Self) {
        if !other.is_empty() {
            self.extend(other.least, other.greatest, &other.centroids);
        }
    }

    fn extend(&mut self, least: f64, greatest: f64, centroids: &[Centroid]) {
        if self.is_empty() {
            (self.least, self.greatest) = (least, greatest);
        }
        (self.least, self.greatest) = (self.least.min(least), self.greatest.max(greatest));
        self.centroids.extend_from_slice(centroids);
        // Uneven weights can resist compression, and must not cause one for each row.
        if self.centroids.len() > MOST_CENTROIDS.max(2 * self.compressed) {
            self.compress();
        }
    }

    fn compress(&mut self) {
        sort(&mut self.centroids);
        let total = total_weight(&self.centroids);
        let looseness = (4.0 * (total / COMPRESSION).ln() + 24.0) / COMPRESSION;
        let room_at = |rank: f64| looseness * rank * (1.0 - rank / total);
        let mut before = 0.0;
        self.centroids.dedup_by(|next, current| {
            let joined = current.with(*next);
            let fits = joined.weight <= room_at(before).min(room_at(before + joined.weight));
            if fits {
                *current = joined;
            } else {
                before += current.weight;
            }
            fits
        });
        self.compressed = self.centroids.len();
    }

    /// The values that have these fractions of the weight below them.
    pub fn quantiles(&self, fractions: &[f64]) -> Vec<f64> {
        let total = total_weight(&self.centroids);
        let curve = self.curve(total);
        let at_rank = |rank: f64| {
            let passed = curve.partition_point(|&(start, _)| start <= rank);
            match (
                passed.checked_sub(1).map(|last| curve[last]),
                curve.get(passed),
            ) {
                _ if rank < 1.0 => self.least,
                (Some((start, low)), Some(&(end, high))) if rank < total - 1.0 => {
                    low + (rank - start) / (end - start) * (high - low)
                }
                _ => self.greatest,
            }
        };
        (fractions.iter().map(|fraction| at_rank(fraction * total))).collect()
    }

    /// Ranks with their values. A single value holds for its whole rank; a heavier centroid's mean
    /// lies at its middle.
    fn curve(&self, total: f64) -> Vec<(f64, f64)> {
        let mut centroids = self.centroids.clone();
        sort(&mut centroids);
        let (mut points, mut before) = (Vec::new(), 0.0);
        for &Centroid { mean, weight } in &centroids {
            if weight == 1.0 {
                points.extend([(before, mean), (before + 1.0, mean)]);
            } else {
                points.push((before + weight / 2.0, mean));
            }
            before += weight;
        }
        let is_heavy = |centroid: &&Centroid| centroid.weight > 2.0;
        let start = centroids.first().filter(is_heavy);
        let end = centroids.last().filter(is_heavy);
        (start.map(|_| (1.0, self.least)).into_iter())
            .chain(points)
            .chain(end.map(|_| (total - 1.0, self.greatest)))
            .collect()
    }
}
