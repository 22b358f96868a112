//! Where the columns of an analysed plan come from, and its signature.

use datafusion::common::JoinType;
use std::collections::{BTreeSet, HashMap};
use tributary_sql::ViewColumn;

use datafusion::common::Column;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::utils::grouping_set_to_exprlist;
use datafusion::logical_expr::{Expr, LogicalPlan};
use serde::{Deserialize, Serialize};
use tributary_optimizer::{Signature, signature_of};
use tributary_spi::FullName;

use crate::estimates::{remote_scan, with_table};

/// The state store holds these.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Origin {
    pub table: FullName,
    pub column: String,
    /// Whether each value is one of that column's, unchanged.
    pub is_copy: bool,
}

pub fn signature(plan: &LogicalPlan) -> Signature {
    signature_of(plan, &remote_scan)
}

/// For each of its columns, those whose values go into it. What only chooses or counts rows does not.
/// Those of the `views` are named beside those of the tables below them.
pub fn lineage(plan: &LogicalPlan, views: &[ViewColumn]) -> Vec<BTreeSet<Origin>> {
    let mut known = Known {
        of_views: views.iter().map(|it| (it.0.as_str(), it)).collect(),
        ..Known::default()
    };
    known.learn(plan);
    plan.schema()
        .columns()
        .iter()
        .map(|column| known.origins(column))
        .collect()
}

/// What each column is made of. Every column of a plan has its own name, so one map serves all its nodes.
#[derive(Default)]
struct Known<'a> {
    stored: HashMap<&'a str, (&'a datafusion::logical_expr::TableScan, usize)>,
    of_views: HashMap<&'a str, &'a ViewColumn>,
    /// Each operand with whether it is only copied.
    made: HashMap<&'a str, Vec<(&'a str, bool)>>,
}

impl<'a> Known<'a> {
    fn learn(&mut self, plan: &'a LogicalPlan) {
        plan.inputs()
            .into_iter()
            .for_each(|input| self.learn(input));
        let names = || {
            plan.schema()
                .fields()
                .iter()
                .map(|field| field.name().as_str())
        };
        match plan {
            LogicalPlan::TableScan(scan) => {
                let position = |index| {
                    scan.projection
                        .as_ref()
                        .and_then(|it| it.get(index).copied())
                        .unwrap_or(index)
                };
                self.stored.extend(
                    names()
                        .enumerate()
                        .map(|(index, name)| (name, (scan, position(index)))),
                );
            }
            LogicalPlan::Projection(node) => self.define(names(), node.expr.iter()),
            LogicalPlan::Window(node) => self.define(names().rev(), node.window_expr.iter().rev()),
            LogicalPlan::Aggregate(node) => {
                self.define(
                    names(),
                    grouping_set_to_exprlist(&node.group_expr)
                        .into_iter()
                        .flatten(),
                );
                self.define(names().rev(), node.aggr_expr.iter().rev());
            }
            LogicalPlan::Union(_)
            | LogicalPlan::SubqueryAlias(_)
            | LogicalPlan::RecursiveQuery(_) => {
                for input in plan.inputs() {
                    for (name, field) in names().zip(input.schema().fields()) {
                        self.made
                            .entry(name)
                            .or_default()
                            .push((field.name(), true));
                    }
                }
            }
            // Its last column says whether a row has a match.
            LogicalPlan::Join(join)
                if matches!(join.join_type, JoinType::LeftMark | JoinType::RightMark) =>
            {
                let compared = join
                    .on
                    .iter()
                    .flat_map(|(one, other)| [one, other])
                    .chain(&join.filter)
                    .flat_map(Expr::column_refs);
                if let Some(mark) = names().next_back() {
                    self.made
                        .entry(mark)
                        .or_default()
                        .extend(compared.map(|it| (it.name.as_str(), false)));
                }
            }
            LogicalPlan::Unnest(node) => {
                let below = node
                    .dependency_indices
                    .iter()
                    .filter_map(|it| node.input.schema().fields().get(*it));
                for (field, source) in plan
                    .schema()
                    .fields()
                    .iter()
                    .zip(below)
                    .filter(|(new, old)| new != old)
                {
                    // It may keep the name of its array, which is then no longer what was stored.
                    self.made
                        .entry(field.name())
                        .or_default()
                        .push((source.name(), false));
                }
            }
            _ => {}
        }
    }

    fn define(
        &mut self,
        names: impl Iterator<Item = &'a str>,
        values: impl Iterator<Item = &'a Expr>,
    ) {
        for (name, value) in names.zip(values) {
            let (operands, is_copy) = (self.made.entry(name).or_default(), is_copy(value));
            // The visitor never fails.
            let _ = value.apply(|part| {
                match part {
                    Expr::AggregateFunction(call) if call.func.name() == "count" => {
                        return Ok(TreeNodeRecursion::Jump);
                    }
                    Expr::Column(column) if column.name != name || !is_copy => {
                        operands.push((&column.name, is_copy))
                    }
                    _ => {}
                }
                Ok(TreeNodeRecursion::Continue)
            });
        }
    }

    fn origins(&self, column: &Column) -> BTreeSet<Origin> {
        let (mut origins, mut seen) = (BTreeSet::new(), BTreeSet::new());
        let mut pending = vec![(column.name.as_str(), true)];
        while let Some((name, is_copy)) = pending.pop() {
            if !seen.insert((name, is_copy)) {
                continue;
            }
            origins.extend(self.of_views.get(name).map(|(_, view, column)| Origin {
                table: view.clone(),
                column: column.clone(),
                is_copy,
            }));
            origins.extend(self.stored.get(name).and_then(|(scan, position)| {
                with_table(scan, |it| {
                    let column = it.table.columns.get(*position)?.name.clone();
                    Some(Origin {
                        table: FullName::new(&it.catalog.name, &it.table.name),
                        column,
                        is_copy,
                    })
                })?
            }));
            pending.extend(
                self.made
                    .get(name)
                    .into_iter()
                    .flatten()
                    .map(|(operand, copies)| (*operand, is_copy && *copies)),
            );
        }
        origins
    }
}

fn is_copy(value: &Expr) -> bool {
    match value {
        Expr::Alias(alias) => is_copy(&alias.expr),
        Expr::ScalarFunction(call) if call.name() == "$same" => call.args.iter().all(is_copy),
        other => other.try_as_col().is_some(),
    }
}
