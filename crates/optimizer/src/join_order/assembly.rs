//! Makes a plan of a tree, with each term tested as soon as it can be.

use std::sync::Arc;

use datafusion::common::NullEquality;
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan};
use itertools::Itertools;

use super::graph::{Class, Graph, Tree, as_key};
use super::region::Term;
use super::{Set, covers};
use crate::plans::{filter, join_like, project};

/// The terms that cannot fail, and those that must be tested after them.
#[derive(Default)]
struct Tests {
    harmless: Vec<Expr>,
    fallible: Vec<Expr>,
}

impl Tests {
    fn add(&mut self, term: &Term) {
        let (expr, can_fail) = match term {
            Term::Equality(one, other) => (
                one.expr.clone().eq(other.expr.clone()),
                one.can_fail || other.can_fail,
            ),
            Term::Other(term) => (term.expr.clone(), term.can_fail),
        };
        if can_fail {
            &mut self.fallible
        } else {
            &mut self.harmless
        }
        .push(expr);
    }

    fn above(self, plan: LogicalPlan) -> Result<LogicalPlan> {
        filter(plan, [self.harmless, self.fallible].concat())
    }
}

impl Graph {
    pub fn assemble(&self, tree: &Tree) -> Result<LogicalPlan> {
        project(self.plan(tree)?, self.region.output.clone())
    }

    fn plan(&self, tree: &Tree) -> Result<LogicalPlan> {
        let mut tests = Tests::default();
        let Some((left, right)) = &tree.inputs else {
            let relation = &self.region.relations[tree.set.trailing_zeros() as usize];
            let own =
                |term: &&Term| relation.attachment.is_none() && covers(tree.set, term.needs());
            self.region
                .terms
                .iter()
                .filter(own)
                .for_each(|term| tests.add(term));
            return tests.above(relation.plan.clone());
        };
        let (first, second) = (self.plan(left)?, self.plan(right)?);
        let terms = self.terms_at(left.set, right.set).map(|(_, term)| term);
        if let Some(attachment) = self.attachment(right.set) {
            terms.for_each(|term| tests.add(term));
            return tests.above(join_like(&attachment.join, first, second)?);
        }
        let classes = self.classes.iter();
        let mut keys: Vec<_> = classes
            .flat_map(|class| class.keys(left.set, right.set))
            .collect();
        for term in terms {
            match as_key(term, left.set, right.set) {
                Some((one, other)) => keys.push((one.clone(), other.clone())),
                None => tests.add(term),
            }
        }
        let join = Join::try_new(
            Arc::new(first),
            Arc::new(second),
            keys,
            conjunction(std::mem::take(&mut tests.harmless)),
            JoinType::Inner,
            JoinConstraint::On,
            NullEquality::NullEqualsNothing,
            false,
        )?;
        tests.above(LogicalPlan::Join(join))
    }
}

impl Class {
    /// The keys that make all of its values on both sides equal.
    fn keys(&self, left: Set, right: Set) -> Vec<(Expr, Expr)> {
        let not_yet_equal = |side: Set| {
            let values = self.values.iter().filter(|value| covers(side, value.needs));
            // An earlier join of two relations has made all their values equal.
            let count = if (self.set & side).is_power_of_two() {
                usize::MAX
            } else {
                1
            };
            values
                .take(count)
                .map(|value| value.expr.clone())
                .collect_vec()
        };
        let (left, right) = (not_yet_equal(left), not_yet_equal(right));
        let (Some(first_left), Some(first_right)) = (left.first(), right.first()) else {
            return Vec::new();
        };
        let of_left = left
            .iter()
            .map(|value| (value.clone(), first_right.clone()));
        let of_right = right[1..]
            .iter()
            .map(|value| (first_left.clone(), value.clone()));
        of_left.chain(of_right).collect()
    }
}
