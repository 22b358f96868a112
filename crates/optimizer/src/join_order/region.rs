//! A tree of joins as its relations and conditions, in no order.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::common::{Column, DFSchema, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{Expr, ExprSchemable, Join, JoinType, LogicalPlan};
use itertools::Itertools;
use tributary_spi::KeyFilter;

use super::Set;
use crate::fallible::can_fail;
use crate::plans::{Definitions, aggregate, assignments, other_terms, paired_schema, substitute};

#[derive(Clone, Default)]
pub(super) struct Region {
    pub relations: Vec<Relation>,
    pub terms: Vec<Term>,
    /// The columns of the tree, and where they come from.
    pub output: Vec<(Column, Expr)>,
    owners: HashMap<Column, usize>,
    has_ambiguous_name: bool,
}

#[derive(Clone)]
pub(super) struct Relation {
    pub plan: LogicalPlan,
    /// `None` for an operand of inner joins.
    pub attachment: Option<Attachment>,
}

/// A left, semi- or anti-join. It can be made at any point at which the relations it needs are there.
#[derive(Clone)]
pub(super) struct Attachment {
    /// Its inputs mean nothing.
    pub join: Join,
    pub needs: Set,
}

#[derive(Clone)]
pub(super) struct Operand {
    pub expr: Expr,
    /// Those that it reads or, if it can fail, all that had thinned its rows as it was written.
    pub needs: Set,
    pub can_fail: bool,
}

#[derive(Clone)]
pub(super) enum Term {
    Equality(Operand, Operand),
    Other(Operand),
}

impl Term {
    pub fn needs(&self) -> Set {
        match self {
            Self::Equality(left, right) => left.needs | right.needs,
            Self::Other(term) => term.needs,
        }
    }
}

/// The relations of a part of the tree, and what its renamed columns stand for.
type Part = (Set, Definitions);

impl Region {
    /// `None` unless the plan is a join with more than one order.
    pub fn of(plan: &LogicalPlan) -> Result<Option<Self>> {
        if matches!(plan, LogicalPlan::Projection(_)) || !is_join(plan) {
            return Ok(None);
        }
        let mut region = Self::default();
        let (_, names) = region.add(plan, Set::BITS as usize)?;
        for column in plan.schema().columns() {
            let value = substitute(&Expr::Column(column.clone()), &names)?;
            region.output.push((column, value));
        }
        Ok((region.relations.len() > 2 && !region.has_ambiguous_name).then_some(region))
    }

    /// Adds at most `room` relations.
    fn add(&mut self, plan: &LogicalPlan, room: usize) -> Result<Part> {
        match plan {
            _ if room < 2 || !is_join(plan) => {
                Ok((self.add_relation(plan, None), Definitions::new()))
            }
            LogicalPlan::Projection(projection) => {
                let (set, names) = self.add(&projection.input, room)?;
                let renamed = assignments(projection)
                    .map(|(name, value)| Ok((name, substitute(value, &names)?)));
                Ok((set, renamed.collect::<Result<_>>()?))
            }
            LogicalPlan::Filter(filter) => {
                let part = self.add(&filter.input, room)?;
                for term in split_conjunction(&filter.predicate) {
                    self.terms
                        .push(Term::Other(self.operand(term, plan.schema(), &part)?));
                }
                Ok(part)
            }
            LogicalPlan::Join(join) if join.join_type == JoinType::Inner => {
                self.add_inner(join, room)
            }
            LogicalPlan::Join(join) => self.add_attached(&leftward(join), room),
            _ => Ok((self.add_relation(plan, None), Definitions::new())),
        }
    }

    fn add_inner(&mut self, join: &Join, room: usize) -> Result<Part> {
        let mut left = self.add(&join.left, room - 1)?;
        let right = self.add(&join.right, room - left.0.count_ones() as usize)?;
        for (one, other) in &join.on {
            let one = self.operand(one, join.left.schema(), &left)?;
            let other = self.operand(other, join.right.schema(), &right)?;
            self.terms.push(Term::Equality(one, other));
        }
        left.0 |= right.0;
        left.1.extend(right.1);
        for term in other_terms(join) {
            self.terms
                .push(Term::Other(self.operand(term, &join.schema, &left)?));
        }
        Ok(left)
    }

    fn add_attached(&mut self, join: &Join, room: usize) -> Result<Part> {
        let left = self.add(&join.left, room - 1)?;
        let (schema, mut join, mut needs) = (paired_schema(join)?, join.clone(), 0);
        let keys = join.on.iter_mut().map(|(key, _)| key);
        for expr in keys.chain(&mut join.filter) {
            let operand = self.operand(expr, &schema, &left)?;
            (*expr, needs) = (operand.expr, needs | operand.needs);
        }
        let right = Arc::clone(&join.right);
        let needs = if needs == 0 { left.0 } else { needs };
        let set = self.add_relation(&right, Some(Attachment { join, needs }));
        Ok((left.0 | set, left.1))
    }

    fn add_relation(&mut self, plan: &LogicalPlan, attachment: Option<Attachment>) -> Set {
        let index = self.relations.len();
        for column in plan.schema().columns() {
            let is_taken = self.owners.keys().any(|other| other.name == column.name);
            self.has_ambiguous_name |= is_taken;
            self.owners.insert(column, index);
        }
        self.relations.push(Relation {
            plan: plan.clone(),
            attachment,
        });
        1 << index
    }

    fn operand(&self, written: &Expr, schema: &DFSchema, (scope, names): &Part) -> Result<Operand> {
        let (expr, can_fail) = (substitute(written, names)?, can_fail(written, schema));
        let owners = expr
            .column_refs()
            .into_iter()
            .filter_map(|column| self.owners.get(column));
        let read = owners.fold(0, |set, index| set | 1 << index);
        let needs = if can_fail || read == 0 { *scope } else { read };
        Ok(Operand {
            expr,
            needs,
            can_fail,
        })
    }

    /// The same with a semi-join as an inner join of its distinct keys, if it is that simple.
    pub fn with_inner_join(&self, index: usize) -> Result<Option<Self>> {
        let Relation {
            plan,
            attachment: Some(Attachment { join, .. }),
        } = &self.relations[index]
        else {
            return Ok(None);
        };
        let is_plain = |(outer, inner): &(Expr, Expr)| {
            outer.try_as_col().is_some()
                && inner.try_as_col().is_some()
                && inner
                    .get_type(plan.schema())
                    .is_ok_and(|layout| KeyFilter::supports(&layout))
        };
        if join.join_type != JoinType::LeftSemi
            || join.null_equality != NullEquality::NullEqualsNothing
            || join.filter.is_some()
            || join.on.is_empty()
            || !join.on.iter().all(is_plain)
        {
            return Ok(None);
        }
        let mut region = self.clone();
        let keys = join.on.iter().map(|(_, key)| key.clone()).unique();
        region.relations[index] = Relation {
            plan: aggregate(plan.clone(), keys.collect(), Vec::new())?,
            attachment: None,
        };
        let column = |key| self.operand(key, plan.schema(), &(0, Definitions::new()));
        for (outer, inner) in &join.on {
            region
                .terms
                .push(Term::Equality(column(outer)?, column(inner)?));
        }
        Ok(Some(region))
    }
}

/// Whether the plan is a join that can be taken apart, perhaps under filters and new names.
fn is_join(plan: &LogicalPlan) -> bool {
    use JoinType::{Inner, Left, LeftAnti, LeftSemi, Right, RightAnti, RightSemi};
    match plan {
        LogicalPlan::Projection(projection) => {
            assignments(projection).all(|(_, value)| value.try_as_col().is_some())
                && is_join(&projection.input)
        }
        LogicalPlan::Filter(filter) => !filter.predicate.is_volatile() && is_join(&filter.input),
        LogicalPlan::Join(join) => {
            let keys = join.on.iter().flat_map(|(left, right)| [left, right]);
            let is_movable = match join.join_type {
                Inner => join.null_equality == NullEquality::NullEqualsNothing,
                Left | LeftSemi | LeftAnti | Right | RightSemi | RightAnti => {
                    !join.null_aware && paired_schema(join).is_ok()
                }
                _ => false,
            };
            is_movable && !keys.chain(&join.filter).any(Expr::is_volatile)
        }
        _ => false,
    }
}

/// The join with the side that it keeps on the left.
fn leftward(join: &Join) -> Join {
    if matches!(
        join.join_type,
        JoinType::Left | JoinType::LeftSemi | JoinType::LeftAnti
    ) {
        return join.clone();
    }
    Join {
        left: Arc::clone(&join.right),
        right: Arc::clone(&join.left),
        on: join
            .on
            .iter()
            .map(|(left, right)| (right.clone(), left.clone()))
            .collect(),
        join_type: join.join_type.swap(),
        ..join.clone()
    }
}
