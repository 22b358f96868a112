//! Finds the tables that some syntax reads, so that they can be looked up before it is planned.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Query, TableFactor, Visit, Visitor};
use tributary_spi::{Error, Result};

use super::Planner;
use super::table_reference::{Reference, TableKey, Written};
use super::tables::simple_name;
use crate::limits;
use crate::syntax::fold;

/// The tables that some syntax reads.
pub(crate) struct References(pub(super) Vec<Reference>);

impl Planner<'_> {
    pub fn references(self, syntax: &impl Visit) -> Result<References> {
        let mut finder = ReferenceFinder {
            planner: self,
            visible: Vec::new(),
            marks: Vec::new(),
            definitions: HashMap::new(),
            seen: HashSet::new(),
            references: Vec::new(),
        };
        match syntax.visit(&mut finder) {
            ControlFlow::Continue(()) => Ok(References(finder.references)),
            ControlFlow::Break(error) => Err(error),
        }
    }
}

/// Finds the names in `FROM` clauses that are not those of `WITH` queries.
struct ReferenceFinder<'a> {
    planner: Planner<'a>,
    visible: Vec<String>,
    /// The length of `visible` on entering each query that is being visited.
    marks: Vec<usize>,
    /// The name that a query defines, which becomes visible after it, and whether inside it too.
    definitions: HashMap<*const Query, (String, bool)>,
    seen: HashSet<TableKey>,
    references: Vec<Reference>,
}

impl ReferenceFinder<'_> {
    fn add(&mut self, written: &Written<'_>) -> Result<()> {
        let name = simple_name(&written.name).filter(|_| written.is_bare());
        if name.is_some_and(|name| self.visible.iter().rev().any(|cte| *cte == name)) {
            return Ok(());
        }
        let reference = self.planner.reference(written)?;
        if self.seen.insert(reference.key.clone()) {
            self.references.push(reference);
        }
        Ok(())
    }
}

impl Visitor for ReferenceFinder<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.marks.push(self.visible.len());
        if let Some((name, true)) = self.definitions.get(&std::ptr::from_ref(query)) {
            self.visible.push(name.clone());
        }
        if let Some(with) = &query.with {
            for cte in &with.cte_tables {
                self.definitions
                    .insert(cte.query.as_ref(), (fold(&cte.alias.name), with.recursive));
            }
        }
        match limits::NAMED_QUERIES.check(self.definitions.len()) {
            Ok(()) => ControlFlow::Continue(()),
            Err(error) => ControlFlow::Break(error),
        }
    }

    fn post_visit_query(&mut self, query: &Query) -> ControlFlow<Error> {
        self.visible.truncate(self.marks.pop().unwrap_or_default());
        let definition = self.definitions.get(&std::ptr::from_ref(query));
        self.visible
            .extend(definition.map(|(name, _)| name.clone()));
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Error> {
        if let Some(written) = Written::of(factor)
            && let Err(error) = self.add(&written)
        {
            return ControlFlow::Break(error.at(written.location()));
        }
        ControlFlow::Continue(())
    }
}
