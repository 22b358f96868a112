//! Finds the names of tables in a statement, so that they can be looked up before it is bound.

use std::collections::{HashMap, HashSet};
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{Query, TableFactor, Visit, Visitor};
use itertools::Itertools;

use super::parts_of;
use crate::tree::{Body, Name, fold};

pub(super) fn names_in(body: &Body) -> Vec<Name> {
    match body {
        Body::Query(query) => tables_in(query),
        Body::Insert(insert) => [
            tables_in(&insert.query),
            Vec::from_iter(insert.table.clone()),
        ]
        .concat(),
        Body::CreateTable(table) => {
            let existing = table.if_not_exists.then(|| table.name.clone());
            [
                tables_in(&table.query),
                table.like.clone(),
                Vec::from_iter(existing),
            ]
            .concat()
        }
        Body::CreateView(view) => tables_in(&view.query),
        Body::Alter { name, .. } | Body::Drop { name, .. } | Body::Truncate(name) => {
            vec![name.clone()]
        }
        Body::ChangeRows(change) => {
            let clauses = change
                .clauses
                .iter()
                .flat_map(|it| [tables_in(&it.condition), tables_in(&it.values)]);
            let own = [
                vec![change.table.clone()],
                tables_in(&change.source),
                tables_in(&change.condition),
            ];
            own.into_iter().chain(clauses).concat()
        }
        Body::DropSchema(_) | Body::UseSchema(_) | Body::UseCatalog(_) | Body::Other => Vec::new(),
    }
}

/// Leaves out the names of `WITH` queries wherever those are surely meant.
pub(super) fn tables_in(syntax: &impl Visit) -> Vec<Name> {
    #[derive(Default)]
    struct Finder {
        names: Vec<Name>,
        /// For each query that is being visited, its `WITH` queries that have been passed.
        visible: Vec<HashSet<String>>,
        definitions: HashMap<*const Query, String>,
    }

    impl Visitor for Finder {
        type Break = ();

        fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            self.visible.push(HashSet::new());
            let named = query.with.iter().flat_map(|with| &with.cte_tables);
            (self.definitions)
                .extend(named.map(|it| (std::ptr::from_ref(&*it.query), fold(&it.alias.name))));
            ControlFlow::Continue(())
        }

        fn post_visit_query(&mut self, query: &Query) -> ControlFlow<()> {
            self.visible.pop();
            if let Some(around) = self.visible.last_mut() {
                around.extend(self.definitions.remove(&std::ptr::from_ref(query)));
            }
            ControlFlow::Continue(())
        }

        fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<()> {
            if let TableFactor::Table {
                name, args: None, ..
            } = factor
            {
                let parts = parts_of(name);
                let is_query = matches!(parts.as_slice(), [only] if self.visible.iter().any(|it| it.contains(&fold(only))));
                self.names.extend((!is_query).then_some(parts));
            }
            ControlFlow::Continue(())
        }
    }

    let mut finder = Finder::default();
    let _ = syntax.visit(&mut finder);
    finder.names
}
