//! What it costs to fetch rows from a source that runs SQL.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use tributary_spi::Site;

use crate::join_sides::weight;

/// The way from where some rows can be made to here.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) struct Link {
    site: u64,
    row_cost: f64,
    most_keys: f64,
}

impl Link {
    pub fn to(site: &Site) -> Self {
        Self {
            site: BuildHasherDefault::<DefaultHasher>::default().hash_one(&site.name),
            row_cost: site.row_cost,
            most_keys: site.most_keys as f64,
        }
    }

    pub fn cost(self, rows: f64, row_bytes: f64) -> f64 {
        self.row_cost * weight(rows, row_bytes)
    }
}

/// One input of a join that runs here.
#[derive(Clone, Copy)]
pub(crate) struct Input {
    pub link: Option<Link>,
    pub rows: f64,
    pub row_bytes: f64,
}

/// The build side comes whole. If its keys can be sent, only the `matched` share of the other does.
pub(crate) fn fetching(build: Input, probe: Input, matched: f64) -> f64 {
    let whole = |input: Input| {
        input
            .link
            .map_or(0.0, |link| link.cost(input.rows, input.row_bytes))
    };
    let sends_keys = probe.link.is_some_and(|link| build.rows <= link.most_keys);
    whole(build) + whole(probe) * if sends_keys { matched } else { 1.0 }
}
