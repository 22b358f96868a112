//! The shares that earlier runs have measured for the joins of a region, in whichever order they ran.

use datafusion::common::Column;
use itertools::Itertools;

use super::Set;
use super::graph::Class;
use super::region::Region;
use crate::Measures;
use crate::estimate::Rows;
use crate::signature::{Signature, attachment, link, sign};

/// Each class offers several pairs of keys, and each choice among them is one lookup.
const MOST_CHOICES: usize = 16;

pub(super) struct Measured {
    measures: Measures,
    /// The values of each class, each with its relation.
    classes: Vec<Vec<(Set, Signature)>>,
    /// One for each relation.
    attached: Vec<Option<f64>>,
}

impl Measured {
    pub fn new(
        region: &Region,
        classes: &[Class],
        relations: &[Rows],
        measures: &Measures,
    ) -> Option<Self> {
        let shapes: Vec<_> = relations
            .iter()
            .map(|it| Some(it.shape.as_ref()?.as_operand()))
            .collect::<Option<_>>()?;
        let column = |name: &Column| {
            shapes
                .iter()
                .find_map(|it| it.column(name))
                .unwrap_or_default()
        };
        let values = |class: &Class| {
            class
                .values
                .iter()
                .map(|it| (it.needs, sign(&it.expr, &column)))
                .collect()
        };
        let attached = region
            .relations
            .iter()
            .zip(&shapes)
            .map(|(relation, shape)| {
                measures.share_of(attachment(
                    &relation.attachment.as_ref()?.join,
                    shape,
                    &column,
                ))
            });
        Some(Self {
            measures: measures.clone(),
            classes: classes.iter().map(values).collect(),
            attached: attached.collect(),
        })
    }

    pub fn of_attached(&self, set: Set) -> Option<f64> {
        *self.attached.get(set.trailing_zeros() as usize)?
    }

    /// The largest, if several keys that could join these have been measured.
    pub fn between(&self, left: Set, right: Set) -> Option<f64> {
        let pairs = self.classes.iter().map(|class| {
            let within = |side: Set| {
                class
                    .iter()
                    .filter(move |(set, _)| set & side != 0)
                    .map(|(_, value)| *value)
            };
            Vec::from_iter(within(left).cartesian_product(within(right)))
        });
        let choices = pairs
            .filter(|pairs| !pairs.is_empty())
            .multi_cartesian_product()
            .take(MOST_CHOICES);
        choices
            .filter_map(|keys| self.measures.share_of(link(keys.into_iter())))
            .reduce(f64::max)
    }
}
