//! `WITH RECURSIVE`, unrolled to the session's `max_recursion_depth` as Trino does, so that its
//! plan is an ordinary one that can be cut into stages.

use std::cell::Cell;
use std::ops::ControlFlow;

use datafusion::logical_expr::{JoinType, LogicalPlan, lit};
use datafusion::sql::sqlparser::ast::{
    Cte, Query, SetExpr, SetOperator, SetQuantifier, TableFactor, Visit, Visitor,
};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, Result};

use super::plumbing::Plumbing;
use super::query::{Ending, Order};
use super::scope::{Environment, NamedQuery, Relation, Rows};
use super::tables::{name_parts, simple_name};
use super::{Planner, nodes, refuse_clauses};
use crate::semantics;
use crate::syntax::{fold, location};

const DEFAULT_DEPTH: u32 = 10;

/// `anchor UNION [ALL] step`, of which only the step reads the query itself.
struct Recursion<'q> {
    definition: &'q Cte,
    environment: Environment<'q>,
    anchor: &'q SetExpr,
    step: &'q SetExpr,
}

/// How a step's rows depend on those of the step before, from best to worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Dependence {
    /// Each earlier row gives its own, whatever the others are.
    RowByRow,
    AsAWhole,
    /// An earlier row can take a row away.
    Negative,
}

fn invalid_reference(message: &str) -> Error {
    Error::new(ErrorCode::InvalidRecursiveReference, message)
}

pub(super) fn repeated_reference() -> Error {
    invalid_reference("multiple recursive references in the step relation of recursion")
}

impl Planner<'_> {
    /// A query of `WITH RECURSIVE`, which need not read itself.
    pub(super) fn recursive_query(
        &mut self,
        definition: &Cte,
        environment: Environment<'_>,
    ) -> Result<Relation> {
        let Cte { alias, query, .. } = definition;
        let at = location(alias.name.span);
        if alias.columns.is_empty() {
            let message = "missing column aliases in recursive WITH query";
            return Err(Error::new(ErrorCode::MissingColumnAliases, message).at(at));
        }
        let name = fold(&alias.name);
        if references(query, &name).map_err(|error| error.at(at))? == 0 {
            return self.query(query, environment, Order::Ignored);
        }
        let (anchor, step, is_distinct) = terms(query, &name).map_err(|error| error.at(at))?;
        let recursion = Recursion {
            definition,
            environment,
            anchor,
            step,
        };
        let Relation { mut plan, fields } =
            self.unroll(&recursion).map_err(|error| error.at(at))?;
        if is_distinct {
            plan = nodes::distinct(plan, fields.iter().map(|field| &field.symbol))?;
        }
        Ok(Relation { plan, fields })
    }

    fn unroll(&mut self, recursion: &Recursion<'_>) -> Result<Relation> {
        let depth = self.session().properties.get("max_recursion_depth");
        let depth = depth
            .and_then(|depth| depth.parse().ok())
            .unwrap_or(DEFAULT_DEPTH);

        let (mut beyond, dependence) = self.level(recursion, depth.saturating_add(1))?;
        // The limits keep other filters from coming before this one.
        let too_deep = vec![Plumbing::TooDeep.call(vec![lit(depth)])];
        beyond.plan = nodes::limit(
            nodes::filter(nodes::limit(beyond.plan, 0, Some(1)), too_deep)?,
            0,
            Some(1),
        );

        let mut first = self.anchor(recursion)?;
        let mut rest = Vec::new();
        for steps in 1..=depth {
            if dependence == Dependence::RowByRow {
                // All levels so far take their next step together, so the plan grows linearly.
                let (anchor, (later, _)) = (self.anchor(recursion)?, self.step(recursion, first)?);
                first = self.union_all(anchor, vec![later])?;
            } else {
                rest.push(self.level(recursion, steps)?.0);
            }
        }
        rest.push(beyond);
        self.union_all(first, rest)
    }

    fn anchor(&mut self, recursion: &Recursion<'_>) -> Result<Relation> {
        self.body(recursion.anchor, recursion.environment, Ending::NONE)
    }

    /// The rows that exactly this many steps make of the anchor.
    fn level(&mut self, recursion: &Recursion<'_>, steps: u32) -> Result<(Relation, Dependence)> {
        let anchor = (self.anchor(recursion)?, Dependence::AsAWhole);
        (0..steps).try_fold(anchor, |(previous, _), _| self.step(recursion, previous))
    }

    fn step(
        &mut self,
        recursion: &Recursion<'_>,
        mut previous: Relation,
    ) -> Result<(Relation, Dependence)> {
        self.joins.spend(1)?;
        let types: Vec<_> = previous
            .fields
            .iter()
            .map(|field| field.ty.clone())
            .collect();
        // No filter passes a limit. One that did would see rows that an earlier step had dropped,
        // and would grow at each step.
        previous.plan = nodes::limit(previous.plan, 0, Some(nodes::MOST_ROWS));
        let input = previous.plan.clone();
        let itself = [NamedQuery {
            name: fold(&recursion.definition.alias.name),
            definition: recursion.definition,
            is_used: Cell::new(true),
            rows: Rows::PreviousStep(Cell::new(Some(Box::new(previous)))),
        }];
        let next = self.body(
            recursion.step,
            recursion.environment.with(&itself),
            Ending::NONE,
        )?;

        let dependence = dependence(&next.plan, &input).unwrap_or(Dependence::AsAWhole);
        if dependence == Dependence::Negative {
            return Err(invalid_reference(
                "recursive reference on the padded side of an outer join, or on the right of EXCEPT",
            ));
        }
        let fits = next.fields.len() == types.len()
            && std::iter::zip(&next.fields, &types)
                .all(|(field, ty)| semantics::common_type(ty, &field.ty).as_ref() == Some(ty));
        if !fits {
            let message = format!(
                "recursion step relation output type ({}) is not coercible to recursion base relation output type ({})",
                next.fields.iter().map(|field| &field.ty).join(", "),
                types.iter().join(", "),
            );
            return Err(Error::new(ErrorCode::TypeMismatch, message));
        }
        let fields = self.fields_like(&next, &types);
        Ok((
            Relation {
                plan: self.conform(next, &fields)?,
                fields,
            },
            dependence,
        ))
    }
}

/// The anchor and the step of a query that reads itself, and whether their union is distinct.
fn terms<'q>(query: &'q Query, name: &str) -> Result<(&'q SetExpr, &'q SetExpr, bool)> {
    let SetExpr::SetOperation {
        left,
        op: SetOperator::Union,
        set_quantifier,
        right,
    } = query.body.as_ref()
    else {
        return Err(invalid_reference(
            "recursive reference not allowed in this context",
        ));
    };
    if references(left, name)? > 0 {
        return Err(invalid_reference(
            "WITH table name is referenced in the base relation of recursion",
        ));
    }
    let mut step = right.as_ref();
    while let SetExpr::Query(inner) = step {
        step = &inner.body;
    }
    let in_from = match step {
        SetExpr::Select(select) => references(&select.from, name)?,
        _ => 0,
    };
    match (references(right, name)?, in_from) {
        (2.., _) => return Err(repeated_reference()),
        (_, 0) => {
            return Err(invalid_reference(
                "recursive reference outside of FROM clause of the step relation of recursion",
            ));
        }
        _ => {}
    }
    refuse_clauses(&[
        (query.with.is_some(), "WITH directly in a recursive query"),
        (
            query.order_by.is_some(),
            "ORDER BY directly in a recursive query",
        ),
    ])?;
    if query.limit_clause.is_some() || query.fetch.is_some() {
        let message = "immediate OFFSET, FETCH FIRST or LIMIT clause in recursive query";
        return Err(Error::new(ErrorCode::InvalidLimitClause, message));
    }
    Ok((left, right, *set_quantifier != SetQuantifier::All))
}

/// `None` if the plan does not hold the input.
fn dependence(plan: &LogicalPlan, input: &LogicalPlan) -> Option<Dependence> {
    use JoinType::{Full, Inner, Left, LeftAnti, Right};
    if plan.schema() == input.schema() && plan == input {
        return Some(Dependence::RowByRow);
    }
    let mut children = plan.inputs().into_iter().enumerate();
    let (side, below) =
        children.find_map(|(side, child)| Some((side, dependence(child, input)?)))?;
    let own = match plan {
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::Unnest(_) => {
            Dependence::RowByRow
        }
        LogicalPlan::Join(join) => match (join.join_type, side) {
            (Full, _) | (Left | LeftAnti, 1) | (Right, 0) => Dependence::Negative,
            (Inner | Right, _) | (_, 0) => Dependence::RowByRow,
            _ => Dependence::AsAWhole,
        },
        _ => Dependence::AsAWhole,
    };
    Some(own.max(below))
}

/// How often a part of a query reads the `WITH` query of this name.
fn references(syntax: &impl Visit, name: &str) -> Result<usize> {
    let mut counter = ReferenceCounter {
        name,
        shadowing: 0,
        count: 0,
    };
    match syntax.visit(&mut counter) {
        ControlFlow::Continue(()) => Ok(counter.count),
        ControlFlow::Break(error) => Err(error),
    }
}

struct ReferenceCounter<'a> {
    name: &'a str,
    /// The queries being visited that define the name anew.
    shadowing: usize,
    count: usize,
}

impl ReferenceCounter<'_> {
    fn shadows(&self, query: &Query) -> bool {
        let mut definitions = query.with.iter().flat_map(|with| &with.cte_tables);
        definitions.any(|definition| fold(&definition.alias.name) == self.name)
    }
}

impl Visitor for ReferenceCounter<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        if query.with.as_ref().is_some_and(|with| with.recursive) {
            return ControlFlow::Break(Error::new(
                ErrorCode::NestedRecursive,
                "nested recursive WITH query",
            ));
        }
        self.shadowing += usize::from(self.shadows(query));
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.shadowing -= usize::from(self.shadows(query));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        if let TableFactor::Table {
            name, args: None, ..
        } = factor
            && self.shadowing == 0
            && simple_name(&name_parts(name)).is_some_and(|name| name == self.name)
        {
            self.count += 1;
        }
        ControlFlow::Continue(())
    }
}
