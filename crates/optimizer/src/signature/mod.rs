//! Digests of plans that ignore aliases, and the order of joins, conditions and columns.
//!
//! Start at [`Shape`], which a node makes from those of its inputs. Joins and filters only add to
//! its sums, which is what makes their order count for nothing.

mod digest;
mod expressions;

use std::collections::HashMap;
use std::mem::discriminant;
use std::sync::Arc;

use datafusion::common::{Column, DFSchemaRef, JoinType};
use datafusion::logical_expr::utils::{grouping_set_to_exprlist, split_conjunction};
use datafusion::logical_expr::{BinaryExpr, Expr, Join, LogicalPlan, Operator, TableScan};

pub use self::digest::{Digest, Signature};
pub(crate) use self::expressions::sign;
use crate::plans::unaliased;
use crate::pushdown::RemoteScan;

#[derive(Debug, Clone)]
pub(crate) struct Shape {
    /// The sum for its relations and conditions.
    parts: Signature,
    /// Columns that are equal to each other.
    classes: Vec<Vec<Signature>>,
    is_join: bool,
    schema: DFSchemaRef,
    columns: Vec<Signature>,
}

/// That of a query as it was analysed. `table` tells what a scan reads.
pub fn signature_of(
    plan: &LogicalPlan,
    table: &dyn Fn(&TableScan) -> Option<RemoteScan>,
) -> Signature {
    fn shape(plan: &LogicalPlan, name: &mut dyn FnMut(&TableScan) -> Signature) -> Shape {
        if let LogicalPlan::TableScan(scan) = plan {
            return Shape::of_scan(scan, name(scan));
        }
        let inputs = Vec::from_iter(plan.inputs().into_iter().map(|input| shape(input, name)));
        // Filters have not yet come down to their tables, so these are told apart by number.
        Shape::of(plan, inputs.into_iter().map(Shape::unsealed).collect())
    }
    let mut seen = HashMap::<Signature, usize>::new();
    let whole = shape(plan, &mut |scan| {
        let name = name_of(table(scan).as_ref());
        name.then(Signature::of(
            seen.entry(name).and_modify(|it| *it += 1).or_default(),
        ))
    });
    whole.signature().then(whole.columns.into_iter().sum())
}

pub(crate) fn name_of(read: Option<&RemoteScan>) -> Signature {
    let Some(RemoteScan {
        catalog,
        scan,
        is_query,
    }) = read
    else {
        return Signature::default();
    };
    let name = Signature::of(&(&catalog.name, &scan.table.name));
    // All that a query at a source asks is in its handle.
    if *is_query {
        name.then(Signature::of_literal(&scan.table.handle))
    } else {
        name
    }
}

/// Names the keys of an inner join, whatever else has been joined to either side.
pub(crate) fn link(keys: impl Iterator<Item = (Signature, Signature)>) -> Signature {
    Signature::of("link").then(
        keys.map(|(one, other)| Signature::default().then(one + other))
            .sum(),
    )
}

impl Shape {
    pub fn of_scan(scan: &TableScan, table: Signature) -> Self {
        let whole = scan.source.schema();
        let at = |position: usize| table.then(Signature::of(&position));
        let positions = scan
            .projection
            .clone()
            .unwrap_or_else(|| (0..whole.fields().len()).collect());
        let by_name = |column: &Column| whole.index_of(&column.name).map(at).unwrap_or_default();
        let filters = scan.filters.iter().map(|term| sign(term, &by_name));
        Self {
            parts: table + filters.sum() + Signature::of_literal(&scan.fetch),
            classes: Vec::new(),
            is_join: false,
            schema: Arc::clone(&scan.projected_schema),
            columns: positions.into_iter().map(at).collect(),
        }
    }

    /// For any node but a scan.
    pub fn of(plan: &LogicalPlan, mut inputs: Vec<Self>) -> Self {
        let schema = Arc::clone(plan.schema());
        match (plan, &mut inputs[..]) {
            (LogicalPlan::Projection(node), [input]) => Self {
                columns: node.expr.iter().map(|value| input.sign(value)).collect(),
                is_join: input.is_join
                    && node
                        .expr
                        .iter()
                        .all(|it| unaliased(it).try_as_col().is_some()),
                classes: std::mem::take(&mut input.classes),
                parts: input.parts,
                schema,
            },
            (LogicalPlan::Filter(node), [input]) => {
                let mut shape = input.clone();
                for term in split_conjunction(&node.predicate) {
                    shape.add_term(term, &|column| input.column(column).unwrap_or_default());
                }
                shape
            }
            (LogicalPlan::Extension(_) | LogicalPlan::SubqueryAlias(_), [input]) => Self {
                schema,
                ..input.clone()
            },
            (LogicalPlan::Join(join), [left, right]) => {
                Self::of_join(join, left.as_operand(), right.as_operand())
            }
            _ => Self::of_other(plan, &inputs),
        }
    }

    fn of_join(join: &Join, left: Self, right: Self) -> Self {
        let column = |name: &Column| {
            left.column(name)
                .or_else(|| right.column(name))
                .unwrap_or_default()
        };
        let mut shape = Self {
            parts: left.parts + right.parts,
            classes: [&left.classes[..], &right.classes].concat(),
            is_join: true,
            schema: Arc::clone(&join.schema),
            columns: match join.join_type {
                JoinType::Inner | JoinType::Left | JoinType::Right | JoinType::Full => {
                    [&left.columns[..], &right.columns].concat()
                }
                kind if keeps_right(kind) => right.columns.clone(),
                _ => left.columns.clone(),
            },
        };
        // A mark join has one more.
        shape
            .columns
            .resize(join.schema.fields().len(), Signature::default());
        if join.join_type == JoinType::Inner {
            for (one, other) in &join.on {
                shape.equate(left.sign(one), right.sign(other));
            }
            for term in join.filter.iter().flat_map(split_conjunction) {
                shape.add_term(term, &column);
            }
        } else {
            let (kept, other) = if keeps_right(join.join_type) {
                (&right, &left)
            } else {
                (&left, &right)
            };
            shape.parts = kept.parts + attachment(join, other, &column);
            shape.classes.clone_from(&kept.classes);
        }
        shape
    }

    fn of_other(plan: &LogicalPlan, inputs: &[Self]) -> Self {
        let sign = |expr: &Expr| {
            inputs
                .first()
                .map_or_else(|| sign(expr, &|_| Signature::default()), |it| it.sign(expr))
        };
        let passed = || inputs.iter().flat_map(|input| input.columns.clone());
        let (own, mut columns): (Signature, Vec<_>) = match plan {
            // Its calls are columns, and do not decide which rows there are.
            LogicalPlan::Aggregate(node) => {
                let keys = grouping_set_to_exprlist(&node.group_expr).unwrap_or_default();
                let mut columns = Vec::from_iter(keys.into_iter().map(sign));
                columns.resize(
                    node.schema.fields().len() - node.aggr_expr.len(),
                    Signature::default(),
                );
                columns.extend(node.aggr_expr.iter().map(sign));
                (node.group_expr.iter().map(sign).sum(), columns)
            }
            LogicalPlan::Window(node) => (
                Signature::default(),
                passed().chain(node.window_expr.iter().map(sign)).collect(),
            ),
            LogicalPlan::Sort(node) => {
                let key = |all: Signature, key: &datafusion::logical_expr::SortExpr| {
                    all.then(sign(&key.expr))
                        .then(Signature::of(&(key.asc, key.nulls_first)))
                };
                (
                    node.expr
                        .iter()
                        .fold(Signature::of_literal(&node.fetch), key),
                    passed().collect(),
                )
            }
            LogicalPlan::Union(_) => {
                let at = |position| {
                    inputs
                        .iter()
                        .filter_map(|it| Some(it.signature().then(*it.columns.get(position)?)))
                        .sum()
                };
                (
                    Signature::default(),
                    (0..plan.schema().fields().len()).map(at).collect(),
                )
            }
            _ => (
                plan.expressions()
                    .iter()
                    .map(sign)
                    .fold(Signature::default(), Signature::then),
                passed().collect(),
            ),
        };
        let parts = Signature::of(&discriminant(plan))
            .then(own)
            .then(inputs.iter().map(Self::signature).sum());
        columns.extend(
            (columns.len()..plan.schema().fields().len())
                .map(|position| parts.then(Signature::of(&position))),
        );
        columns.truncate(plan.schema().fields().len());
        Self {
            parts,
            classes: Vec::new(),
            is_join: false,
            schema: Arc::clone(plan.schema()),
            columns,
        }
    }

    /// That of its rows, whichever of their columns it has.
    pub fn signature(&self) -> Signature {
        let classes = self
            .classes
            .iter()
            .map(|class| Signature::default().then(class.iter().copied().sum()));
        self.parts.then(classes.sum())
    }

    /// With what its rows are. For an aggregation, that takes its calls too.
    pub fn with_columns(&self) -> Signature {
        self.signature().then(self.columns.iter().copied().sum())
    }

    pub fn is_join(&self) -> bool {
        self.is_join
    }

    /// As one of the relations of a join, whose columns then differ from those of the same table
    /// under other filters.
    pub fn as_operand(&self) -> Self {
        if self.is_join {
            return self.clone();
        }
        let parts = self.signature();
        Self {
            parts,
            classes: Vec::new(),
            is_join: true,
            schema: Arc::clone(&self.schema),
            columns: self
                .columns
                .iter()
                .map(|column| parts.then(*column))
                .collect(),
        }
    }

    fn unsealed(self) -> Self {
        Self {
            is_join: true,
            ..self
        }
    }

    pub fn column(&self, name: &Column) -> Option<Signature> {
        self.columns
            .get(self.schema.maybe_index_of_column(name)?)
            .copied()
    }

    pub fn sign(&self, expr: &Expr) -> Signature {
        sign(expr, &|name| self.column(name).unwrap_or_default())
    }

    fn add_term(&mut self, term: &Expr, column: &dyn Fn(&Column) -> Signature) {
        match term {
            Expr::BinaryExpr(BinaryExpr {
                left,
                op: Operator::Eq,
                right,
            }) if left.any_column_refs() && right.any_column_refs() => {
                self.equate(sign(left, column), sign(right, column));
            }
            _ => self.parts = self.parts + sign(term, column),
        }
    }

    fn equate(&mut self, one: Signature, other: Signature) {
        let touched = self
            .classes
            .extract_if(.., |class| class.contains(&one) || class.contains(&other));
        let mut class: Vec<_> = touched.flatten().chain([one, other]).collect();
        class.sort();
        class.dedup();
        self.classes.push(class);
    }
}

pub(crate) fn keeps_right(kind: JoinType) -> bool {
    matches!(
        kind,
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark
    )
}

/// Names a join other than an inner one, whatever else has been joined to the side that it keeps.
pub(crate) fn attachment(
    join: &Join,
    other: &Shape,
    column: &dyn Fn(&Column) -> Signature,
) -> Signature {
    let kind = if keeps_right(join.join_type) {
        join.join_type.swap()
    } else {
        join.join_type
    };
    let keys = join.on.iter().map(|(left, right)| {
        Signature::of(&Operator::Eq).then(sign(left, column) + sign(right, column))
    });
    let terms = join
        .filter
        .iter()
        .flat_map(split_conjunction)
        .map(|term| sign(term, column));
    Signature::of(&kind)
        .then(other.signature())
        .then(keys.chain(terms).sum())
}

/// Under which name a join's share of rows is measured; `None` for one without keys.
pub(crate) fn link_of(join: &Join, left: &Shape, right: &Shape) -> Option<Signature> {
    let (left, right) = (left.as_operand(), right.as_operand());
    match join.join_type {
        _ if join.on.is_empty() => None,
        JoinType::Full => None,
        JoinType::Inner => Some(link(
            join.on
                .iter()
                .map(|(one, other)| (left.sign(one), right.sign(other))),
        )),
        kind => {
            let column = |name: &Column| {
                left.column(name)
                    .or_else(|| right.column(name))
                    .unwrap_or_default()
            };
            Some(attachment(
                join,
                if keeps_right(kind) { &left } else { &right },
                &column,
            ))
        }
    }
}
