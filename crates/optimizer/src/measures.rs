//! What earlier runs of a query have measured, and where in a plan that is measured.

use std::collections::BTreeMap;
use std::rc::Rc;

use datafusion::common::JoinType;
use datafusion::logical_expr::LogicalPlan;
use serde::{Deserialize, Serialize};

use crate::Optimizer;
use crate::estimate::Rows;
use crate::signature::{Digest, Shape, Signature, keeps_right, link_of};

/// Each is under the exact digest of a [`Landmark`]'s signature, or under its template.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Measures {
    /// Of what is not a join.
    pub rows: BTreeMap<Digest, f64>,
    /// What a join gave for each pair of rows or, if it keeps one side, for each row of that.
    pub shares: BTreeMap<Digest, f64>,
}

impl Measures {
    pub fn is_empty(&self) -> bool {
        self.rows.is_empty() && self.shares.is_empty()
    }

    pub fn digest(&self) -> Digest {
        let all = self.rows.iter().chain(&self.shares);
        Digest::of(&Vec::from_iter(
            all.map(|(name, value)| (name, value.to_bits())),
        ))
    }

    pub(crate) fn rows_of(&self, shape: &Shape) -> Option<f64> {
        find(&self.rows, shape.signature()).filter(|_| !shape.is_join())
    }

    pub(crate) fn share_of(&self, link: Signature) -> Option<f64> {
        find(&self.shares, link)
    }
}

fn find(measured: &BTreeMap<Digest, f64>, name: Signature) -> Option<f64> {
    measured
        .get(&name.exact)
        .or_else(|| measured.get(&name.template))
        .copied()
}

/// A scan with its filters, a join or an aggregation, and those below it.
#[derive(Debug, Clone)]
pub struct Landmark {
    pub kind: LandmarkKind,
    /// That of the rows which it hands to the next one above, after any filters between them.
    pub rows: Signature,
    pub estimate: f64,
    /// That of its own work.
    pub work: Signature,
    /// The sum of [`crate::Tables::identity`] for the scans below, by which its operator is found.
    pub scans: u64,
    pub inputs: Vec<Landmark>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LandmarkKind {
    Scan,
    Join {
        link: Option<Signature>,
        /// The position of the input whose rows it keeps, unless it is an inner join.
        kept: Option<usize>,
    },
    Aggregate,
    /// Such as a union, a window or a limit.
    Other,
}

impl Optimizer<'_> {
    pub fn landmarks(&self, plan: &LogicalPlan) -> Landmark {
        self.mark(plan).0
    }

    fn mark(&self, plan: &LogicalPlan) -> (Landmark, Rows) {
        let (mut inputs, guesses): (Vec<_>, Vec<_>) =
            plan.inputs().into_iter().map(|it| self.mark(it)).unzip();
        let shapes = Vec::from_iter(
            guesses
                .iter()
                .filter_map(|it| it.shape.as_ref().map(Rc::clone)),
        );
        let guess = self.guess_with_shape(plan, guesses);
        let (rows, whole) = guess
            .shape
            .as_ref()
            .map(|it| (it.signature(), it.with_columns()))
            .unwrap_or_default();
        let mut scans = inputs
            .iter()
            .fold(0_u64, |sum, it| sum.wrapping_add(it.scans));
        let kind = match (plan, &shapes[..]) {
            (LogicalPlan::TableScan(scan), _) => {
                scans = self.tables.identity(scan);
                LandmarkKind::Scan
            }
            (LogicalPlan::Join(join), [left, right]) => LandmarkKind::Join {
                link: link_of(join, left, right),
                kept: (join.join_type != JoinType::Inner)
                    .then(|| keeps_right(join.join_type).into()),
            },
            (LogicalPlan::Aggregate(_), _) => LandmarkKind::Aggregate,
            (
                LogicalPlan::Filter(_) | LogicalPlan::Projection(_) | LogicalPlan::Extension(_),
                _,
            ) if let Some(below) = inputs.pop() => {
                let work = if below.kind == LandmarkKind::Scan {
                    rows
                } else {
                    below.work
                };
                return (
                    Landmark {
                        rows,
                        work,
                        estimate: guess.count,
                        ..below
                    },
                    guess,
                );
            }
            _ => LandmarkKind::Other,
        };
        let work = if kind == LandmarkKind::Aggregate {
            whole
        } else {
            rows
        };
        (
            Landmark {
                kind,
                rows,
                estimate: guess.count,
                work,
                scans,
                inputs,
            },
            guess,
        )
    }
}
