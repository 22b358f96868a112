//! From a query's syntax tree to a DataFusion plan, resolving names and types on the way.
//!
//! Start at [`Planner::plan`]. Every column gets a *symbol*, a name that no other column of the
//! statement has, and a [`scope::Scope`] maps the user's names to symbols. Expressions are
//! translated with a symbol standing for each aggregate, window function and subquery in them;
//! `select` then builds the nodes that compute those symbols, in SQL's order.

mod case;
mod constant;
mod decorrelate;
mod deferred;
mod expression;
mod frame;
mod from;
mod function;
mod grouping;
mod guard;
mod join;
mod lateral;
mod literal;
mod materialized;
mod nodes;
mod pairing;
mod parameters;
mod plumbing;
mod pull_up;
mod query;
mod rebinding;
mod recursion;
mod references;
mod row_change;
mod row_filter;
mod scope;
mod select;
mod set_operation;
mod subquery;
mod summary;
mod table_reference;
mod tables;
mod unnest;
mod values;
mod views;
mod wildcard;
mod window;

use std::collections::HashMap;

use datafusion::common::Column as Symbol;
use datafusion::sql::sqlparser::ast::Query;
use tributary_spi::{Column, Result, Session};

use constant::simplified_on;
pub(crate) use constant::{arrange, simplified, value_of};
pub use guard::{check_rule_expression, mask_of_copy};
pub use materialized::{Storing, materialized_rows, restored_column};
pub(crate) use parameters::Binding;
pub(crate) use plumbing::plumbing_functions;
pub(crate) use scope::{Field, Relation};
pub(crate) use tables::{RelationPlanner, ResolvedTable, TablePath, Tables, schema_not_found};
pub(crate) use views::recursive;

use crate::analysis::QueryPlan;
use crate::context::Context;
use crate::limits::{self, Budget};
use crate::syntax::Positions;
use crate::typed::Typed;

pub(crate) struct Planner<'a> {
    context: Context<'a>,
    positions: &'a Positions,
    tables: tables::Tables,
    /// The views whose queries are being planned, outermost first.
    open_views: Vec<TablePath>,
    /// The tables whose filters and masks are being planned, each with its reader.
    open_rules: Vec<(TablePath, String)>,
    parameters: parameters::Parameters,
    /// How often each stem has been used for a symbol, and every symbol made.
    symbols: HashMap<String, usize>,
    depth: usize,
    joins: Budget,
    relations: Budget,
    expressions: Budget,
}

impl<'a> Planner<'a> {
    pub fn new(context: Context<'a>, positions: &'a Positions, tables: tables::Tables) -> Self {
        Self {
            context,
            positions,
            tables,
            open_views: Vec::new(),
            open_rules: Vec::new(),
            parameters: parameters::Parameters::default(),
            symbols: HashMap::from([(decorrelate::MARK.to_owned(), 1)]),
            depth: 0,
            joins: Budget::new(limits::JOINS),
            relations: Budget::new(limits::RELATIONS),
            expressions: Budget::new(limits::EXPRESSIONS),
        }
    }

    /// Plans a statement's outermost query.
    pub fn plan(&mut self, query: &Query) -> Result<Relation> {
        self.query(query, scope::Environment::default(), query::Order::Kept)
    }

    fn session(&self) -> &'a Session {
        self.context.session
    }

    fn symbol(&mut self, stem: &str) -> Symbol {
        let mut name = stem.to_owned();
        while self.symbols.contains_key(&name) {
            let uses = self.symbols.entry(stem.to_owned()).or_default();
            *uses += 1;
            name = format!("{stem}_{uses}");
        }
        self.symbols.insert(name.clone(), 1);
        Symbol::new_unqualified(name)
    }

    /// Counts one more table or query towards the size of the plan.
    fn count_relation(&mut self) -> Result<()> {
        self.relations.spend(1)?;
        limits::COLUMNS.check(self.symbols.len())
    }

    /// A relation of these values, computed from each row of `input`.
    pub fn compute(
        &mut self,
        input: datafusion::logical_expr::LogicalPlan,
        columns: Vec<(String, Typed)>,
    ) -> Result<Relation> {
        let (fields, values) = columns
            .into_iter()
            .map(|(name, value)| {
                let symbol = self.symbol(&name.to_lowercase());
                (
                    Field::new(Some(name), symbol.clone(), value.ty),
                    (symbol, value.expr),
                )
            })
            .unzip();
        Ok(Relation {
            plan: nodes::project(input, values)?,
            fields,
        })
    }
}

impl Relation {
    /// The relation as a client sees it.
    pub fn into_query_plan(self) -> Result<QueryPlan> {
        let plan = nodes::keep(self.plan, self.fields.iter().map(|field| &field.symbol))?;
        let columns = self
            .fields
            .into_iter()
            .enumerate()
            .map(|(index, field)| {
                Column::new(
                    field.label.unwrap_or_else(|| format!("_col{index}")),
                    field.ty,
                )
            })
            .collect();
        Ok(QueryPlan { plan, columns })
    }

    pub fn filter(self, predicate: Typed) -> Result<Self> {
        Ok(Self {
            plan: nodes::filter(self.plan, vec![predicate.expr])?,
            ..self
        })
    }

    pub fn sort_by(self, field: &Field) -> Self {
        Self {
            plan: nodes::sort(self.plan, vec![field.value().expr.sort(true, false)]),
            ..self
        }
    }
}

/// Refuses the first of these clauses that is present.
fn refuse_clauses(clauses: &[(bool, &str)]) -> Result<()> {
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => Err(unsupported(clause)),
        None => Ok(()),
    }
}

fn unsupported(what: impl std::fmt::Display) -> tributary_spi::Error {
    tributary_spi::Error::not_supported(format!("{what} is not supported"))
}
