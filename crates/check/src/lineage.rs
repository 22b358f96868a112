//! Where each column of a statement comes from.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::bind::{Facts, Field, How, Origin, Role};
use crate::tree::{Body, Statement};
use crate::world::{ColumnPath, World};

/// Views and `WITH` queries are looked through, so only tables are named as sources.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Lineage {
    pub inputs: Vec<String>,
    /// The table or view that it writes.
    pub output: Option<String>,
    pub columns: Vec<ColumnLineage>,
    /// The columns that decide which rows there are, and in which order.
    pub influences: Vec<Influence>,
    /// Not if the columns of some table are unknown, and so could not all be followed.
    pub is_complete: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnLineage {
    pub name: String,
    pub sources: Vec<ColumnSource>,
    /// The sources, followed back through what earlier statements wrote.
    pub roots: Vec<ColumnName>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnName {
    pub table: String,
    pub column: String,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ColumnSource {
    #[serde(flatten)]
    pub name: ColumnName,
    pub transformation: How,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Influence {
    #[serde(flatten)]
    pub name: ColumnName,
    pub role: Role,
}

/// `None` for a statement that moves no values.
pub(crate) fn trace(statement: &Statement, facts: &Facts<'_>, world: &World) -> Option<Lineage> {
    let named = |(at, field): (usize, &Field)| {
        field
            .name
            .as_deref()
            .map_or_else(|| format!("_col{at}"), str::to_owned)
    };
    let columns: Vec<(String, &Field)> = match &statement.body {
        Body::Query(_) => facts
            .outputs
            .iter()
            .enumerate()
            .map(|it| (named(it), it.1))
            .collect(),
        Body::Insert(_) | Body::ChangeRows(_) | Body::CreateView(_) => Vec::new(),
        Body::CreateTable(table) if table.query.is_some() => Vec::new(),
        _ => return None,
    };
    // A `MERGE` may fill a column in several ways.
    let stored = facts.stores.iter().filter(|it| !it.column.name.is_empty());
    let mut by_column = stored
        .clone()
        .map(|it| (&it.column.name, &it.value))
        .into_group_map();
    let stored =
        stored.filter_map(|it| Some((it.column.name.clone(), by_column.remove(&it.column.name)?)));

    let tables = Vec::from_iter(facts.tables.iter().map(|it| it.path.to_string()));
    // Through a view, a user can read what they may not know of.
    let is_shown = |table: usize| {
        facts.tables[table]
            .live
            .as_ref()
            .is_none_or(|it| it.rights.is_visible)
    };
    let name_of = |origin: &Origin| ColumnName {
        table: tables[origin.table].clone(),
        column: origin.column.to_string(),
    };
    let column = |(name, fields): (String, Vec<&Field>)| {
        let origins: BTreeSet<_> = fields
            .iter()
            .flat_map(|it| it.traits.origins.iter())
            .filter(|it| is_shown(it.table))
            .collect();
        let roots = origins.iter().flat_map(|origin| {
            let own: ColumnPath = (tables[origin.table].clone(), origin.column.to_string());
            world
                .roots
                .get(&own.0)
                .and_then(|columns| columns.get(&own.1))
                .cloned()
                .unwrap_or_else(|| [own].into())
        });
        ColumnLineage {
            name,
            roots: BTreeSet::from_iter(roots)
                .into_iter()
                .map(|(table, column)| ColumnName { table, column })
                .collect(),
            sources: origins
                .iter()
                .map(|it| ColumnSource {
                    name: name_of(it),
                    transformation: it.how,
                })
                .collect(),
        }
    };
    let read: BTreeSet<_> = facts.reads.iter().map(|it| it.table).collect();
    let influences = facts.influences.iter().filter(|(it, _)| is_shown(it.table));
    Some(Lineage {
        inputs: read
            .iter()
            .filter(|it| is_shown(**it))
            .map(|it| tables[*it].clone())
            .sorted()
            .collect(),
        output: facts
            .target
            .as_ref()
            .map(|(table, _)| table.path.to_string()),
        columns: columns
            .into_iter()
            .map(|(name, field)| (name, vec![field]))
            .chain(stored)
            .map(column)
            .collect(),
        influences: influences
            .map(|(it, role)| Influence {
                name: name_of(it),
                role: *role,
            })
            .collect(),
        is_complete: !facts.is_open && read.iter().all(|it| !facts.tables[*it].is_open),
    })
}

/// Lets later statements follow their columns through this one.
pub(crate) fn remember(lineage: &Lineage, statement: &Statement, world: &mut World) {
    let Some(output) = &lineage.output else {
        return;
    };
    let replaces = match &statement.body {
        Body::Insert(insert) => insert.overwrites && insert.partition.is_empty(),
        body => matches!(body, Body::CreateTable(_)),
    };
    for column in &lineage.columns {
        let roots = world
            .roots
            .entry(output.clone())
            .or_default()
            .entry(column.name.clone())
            .or_default();
        if replaces {
            roots.clear();
        }
        let more = column
            .roots
            .iter()
            .map(|it| (it.table.clone(), it.column.clone()));
        roots.extend(more.take(MOST_ROOTS.saturating_sub(roots.len())));
    }
    for input in &lineage.inputs {
        world
            .feeds
            .entry(input.clone())
            .or_default()
            .insert(output.clone());
    }
}

/// For one column, so that a long script does not take quadratic memory.
const MOST_ROOTS: usize = 1000;
