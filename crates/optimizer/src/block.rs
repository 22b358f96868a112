//! Filters, projections and inner joins as one product of relations, with conditions on it.

use arrow::datatypes::{Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{BinaryExpr, Expr, LogicalPlan, Operator, TableScan};
use tributary_spi::Summary;

use crate::plans::{Definitions, assignments, substitute};
use crate::subtotals::is_too_large;

/// All its expressions are in the columns of its leaves.
pub(crate) struct Block<'a> {
    pub leaves: Vec<&'a LogicalPlan>,
    /// Lowest first, and without those that scans apply themselves.
    terms: Vec<Expr>,
    /// What the plan's own columns stand for, where they are not those of a leaf.
    columns: Definitions,
}

/// A block in which the columns of some scans are numbered, as a [`Summary`] numbers those of its sources.
pub(crate) struct Numbered<'a> {
    block: &'a Block<'a>,
    numbers: Definitions,
    /// Of the numbered columns.
    pub schema: Schema,
    /// With those that the numbered scans apply.
    pub terms: Vec<Expr>,
    pub other_leaves: Vec<&'a LogicalPlan>,
}

impl<'a> Block<'a> {
    pub fn of(plan: &'a LogicalPlan) -> Result<Self> {
        let leaf = || Self {
            leaves: vec![plan],
            terms: Vec::new(),
            columns: Definitions::new(),
        };
        match plan {
            LogicalPlan::Filter(node) => Self::of(&node.input)?.filtered(&node.predicate),
            LogicalPlan::Projection(node) => {
                let (block, mut columns) = (Self::of(&node.input)?, Definitions::new());
                for (name, value) in assignments(node) {
                    let value = block.resolve(value)?;
                    if is_too_large(&value)? {
                        return Ok(leaf());
                    }
                    columns.insert(name, value);
                }
                Ok(Self { columns, ..block })
            }
            LogicalPlan::Join(join)
                if join.join_type == JoinType::Inner
                    && join.null_equality == NullEquality::NullEqualsNothing =>
            {
                let (mut block, right) = (Self::of(&join.left)?, Self::of(&join.right)?);
                block.leaves.extend(right.leaves);
                block.terms.extend(right.terms);
                block.columns.extend(right.columns);
                let keys = join
                    .on
                    .iter()
                    .map(|(one, other)| one.clone().eq(other.clone()));
                keys.chain(join.filter.clone())
                    .try_fold(block, |block, term| block.filtered(&term))
            }
            _ => Ok(leaf()),
        }
    }

    fn filtered(mut self, condition: &Expr) -> Result<Self> {
        for term in split_conjunction(condition) {
            self.terms.push(self.resolve(term)?);
        }
        Ok(self)
    }

    pub fn has_terms(&self) -> bool {
        !self.terms.is_empty()
    }

    /// An expression of the plan's columns, in those of the leaves.
    pub fn resolve(&self, expr: &Expr) -> Result<Expr> {
        Ok(substitute(expr, &self.columns)?.unalias_nested().data)
    }

    /// Set if that leaf gives all the rows of a table that pass its filters.
    pub fn scan(&self, leaf: usize) -> Option<&'a TableScan> {
        match self.leaves.get(leaf)? {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() => Some(scan),
            _ => None,
        }
    }

    /// `chosen` has the positions of scans among the leaves.
    pub fn numbered(&'a self, chosen: &[usize]) -> Result<Numbered<'a>> {
        let (mut numbers, mut fields, mut terms) = (Definitions::new(), Vec::new(), Vec::new());
        for scan in chosen.iter().filter_map(|leaf| self.scan(*leaf)) {
            for field in scan.source.schema().fields() {
                let number = Summary::column(fields.len());
                fields.push(Field::clone(field).with_name(&number.name));
                numbers.insert(
                    Column::new(Some(scan.table_name.clone()), field.name()),
                    Expr::Column(number),
                );
            }
            terms.extend(scan.filters.iter().flat_map(split_conjunction));
        }
        let terms = terms
            .into_iter()
            .chain(&self.terms)
            .map(|term| Ok(substitute(term, &numbers)?.unalias_nested().data));
        let others = self
            .leaves
            .iter()
            .enumerate()
            .filter(|(leaf, _)| !chosen.contains(leaf));
        Ok(Numbered {
            block: self,
            terms: terms.collect::<Result<_>>()?,
            numbers,
            schema: Schema::new(fields),
            other_leaves: others.map(|(_, plan)| *plan).collect(),
        })
    }
}

impl Numbered<'_> {
    /// An expression of the plan's columns, in the numbered ones and those of the other leaves.
    pub fn resolve(&self, expr: &Expr) -> Result<Expr> {
        substitute(&self.block.resolve(expr)?, &self.numbers)
    }
}

/// The two columns of a term that says only that they are equal.
pub fn equated_columns(term: &Expr) -> Option<(&Column, &Column)> {
    match term {
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: Operator::Eq,
            right,
        }) => left.try_as_col().zip(right.try_as_col()),
        _ => None,
    }
}

pub(crate) fn is_all_numbered(expr: &Expr) -> bool {
    let is_other = |part: &Expr| {
        Ok(part
            .try_as_col()
            .is_some_and(|it| Summary::position(it).is_none()))
    };
    matches!(expr.exists(is_other), Ok(false))
}
