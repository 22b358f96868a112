//! One aggregation of a query as the parts of a view's SQL, and the view that would serve many of them.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_exec::{Aggregation, equated_columns};
use tributary_spi::{KeyFilter, Placement, Summary};
use tributary_sql::spell_identifier;

use crate::Name;
use crate::spelling::Speller;

const MOST_SORT_KEYS: usize = 4;
const FEW_VALUES: RangeInclusive<u64> = 2..=3;

/// The history stores it. All its texts are SQL.
#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Draft {
    pub joined: Joined,
    pub largest: Name,
    pub largest_rows: u64,
    groups: BTreeSet<String>,
    filters: Vec<Filter>,
    /// Each with whether it adds up floats.
    subtotals: BTreeSet<(String, bool)>,
    pub cpu_micros: u64,
}

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Joined {
    /// Each with its alias.
    pub tables: Vec<(Name, String)>,
    keys: BTreeSet<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
struct Filter {
    /// `None` if it cannot be spelled.
    sql: Option<String>,
    columns: BTreeSet<String>,
    is_equality: bool,
    /// It picks one of a column's few values. Several runs may well pick the same by chance, and a
    /// view of them all is not much larger.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    is_choice: bool,
}

impl Draft {
    pub fn of(aggregation: &Aggregation, cpu_micros: u64) -> Option<Self> {
        let (mut tables, mut columns, mut are_keys) =
            (Vec::<(Name, String)>::new(), Vec::new(), Vec::new());
        for (position, (read, _)) in aggregation.tables.iter().enumerate() {
            let table = &read.scan.table;
            // A view of it could not be told to be fresh.
            if table.placement == Placement::System
                || (table.version.is_none() && read.catalog.connector.site(table).is_some())
            {
                return None;
            }
            let mut alias = spell_identifier(&table.name.table);
            if tables.iter().any(|(_, taken)| *taken == alias) {
                alias = spell_identifier(&format!("{}_{}", table.name.table, position + 1));
            }
            columns.extend(table.columns.iter().map(|column| (position, &column.name)));
            are_keys.extend(
                table
                    .columns
                    .iter()
                    .map(|column| KeyFilter::supports(&column.ty.arrow_type())),
            );
            tables.push((Name::new(&read.catalog.name, &table.name), alias));
        }
        if aggregation
            .keys
            .iter()
            .any(|it| are_keys.get(*it) != Some(&true))
        {
            return None;
        }
        let at = |number: usize| {
            columns
                .get(number)
                .map(|(table, name)| format!("{}.{}", tables[*table].1, spell_identifier(name)))
        };
        let name = |column: &Column| at(Summary::position(column)?);
        let table_of = |column: &Column| Some(columns.get(Summary::position(column)?)?.0);
        let has_few_values = |column: &Column| {
            let count = Summary::position(column).and_then(|it| *aggregation.distinct.get(it)?);
            count.is_some_and(|it| FEW_VALUES.contains(&it))
        };
        let speller = Speller(&name);

        let (mut keys, mut filters, mut part_of) =
            (BTreeSet::new(), Vec::new(), Vec::from_iter(0..tables.len()));
        for term in &aggregation.terms {
            let read: BTreeSet<_> = term
                .column_refs()
                .into_iter()
                .filter_map(table_of)
                .collect();
            let is_equality = matches!(term, Expr::BinaryExpr(it) if it.op == datafusion::logical_expr::Operator::Eq);
            match read.into_iter().collect_tuple().filter(|_| is_equality) {
                Some((one, other)) => {
                    let (one, other) = (part_of[one], part_of[other]);
                    part_of
                        .iter_mut()
                        .filter(|it| **it == one)
                        .for_each(|it| *it = other);
                    keys.insert(match equated_columns(term) {
                        Some((left, right)) => {
                            [name(left)?, name(right)?].iter().sorted().join(" = ")
                        }
                        None => speller.spell(term)?,
                    });
                }
                None => {
                    // An OR that spans a join is kept under IS TRUE while the plan is simplified.
                    let sql = speller.operand(if let Expr::IsTrue(inner) = term {
                        inner
                    } else {
                        term
                    });
                    filters.push(Filter {
                        sql,
                        is_equality,
                        is_choice: is_equality
                            && term.column_refs().into_iter().all(has_few_values),
                        columns: term.column_refs().into_iter().filter_map(name).collect(),
                    });
                }
            }
        }
        let adds_floats = |call: &Expr| matches!(call, Expr::AggregateFunction(it) if it.func.name() == "$sum_double");
        let subtotals = aggregation
            .subtotals
            .iter()
            .map(|call| Some((speller.subtotal(call)?, adds_floats(call))));
        let largest = aggregation
            .tables
            .iter()
            .position_max_by_key(|(_, rows)| *rows)?;
        Some(Self {
            largest: tables[largest].0.clone(),
            largest_rows: aggregation.tables[largest].1,
            groups: aggregation.keys.iter().filter_map(|it| at(*it)).collect(),
            subtotals: subtotals.collect::<Option<_>>()?,
            filters,
            cpu_micros,
            joined: Joined {
                tables: tables.clone(),
                keys,
            },
        })
        .filter(|it| part_of.iter().all_equal() && it.columns().next().is_some())
    }

    /// All that it groups or filters by.
    pub fn columns(&self) -> impl Iterator<Item = &String> {
        self.groups
            .iter()
            .chain(self.filters.iter().flat_map(|it| &it.columns))
    }

    /// A query like the one that it is of, with whether each column is a sum of floats.
    pub fn sample(&self) -> (String, Vec<bool>) {
        let filters = self.filters.iter().filter_map(|it| it.sql.as_ref());
        let groups = self.groups.iter().map(|it| (it.clone(), false));
        let (values, are_floats): (Vec<_>, _) =
            groups.chain(self.subtotals.iter().cloned()).unzip();
        (self.joined.query(values, filters, &self.groups), are_floats)
    }
}

impl Joined {
    fn query<'a>(
        &'a self,
        values: Vec<String>,
        filters: impl Iterator<Item = &'a String>,
        groups: &BTreeSet<String>,
    ) -> String {
        let tables = self.tables.iter().map(|(name, alias)| {
            match spell_identifier(&name.0.name.table) == *alias {
                true => name.sql(),
                false => format!("{} AS {alias}", name.sql()),
            }
        });
        let mut text = format!(
            "SELECT {}\nFROM {}",
            values.join(",\n  "),
            tables.format(", ")
        );
        let terms = self.keys.iter().chain(filters).unique().join("\n  AND ");
        for (clause, list) in [("WHERE", terms), ("GROUP BY", groups.iter().join(", "))] {
            if !list.is_empty() {
                text += &format!("\n{clause} {list}");
            }
        }
        text
    }
}

/// The query of a view that serves them all, and the columns to sort it by. They must have the same joins.
pub(crate) fn view_for(drafts: &[&Draft]) -> Option<(String, Vec<String>)> {
    let first = drafts.first()?;
    let is_fixed = |filter: &&Filter| {
        filter.sql.is_some()
            && !filter.is_choice
            && drafts.iter().all(|it| it.filters.contains(filter))
    };
    let mut fixed = Vec::from_iter(first.filters.iter().filter(is_fixed));
    let varying = drafts
        .iter()
        .flat_map(|it| &it.filters)
        .filter(|it| !fixed.contains(it));
    let varying = Vec::from_iter(varying);
    let mut groups: BTreeSet<_> = drafts
        .iter()
        .flat_map(|it| &it.groups)
        .chain(varying.iter().flat_map(|it| &it.columns))
        .cloned()
        .collect();
    // A filter of its keys may vary yet, and costs no key more.
    fixed.retain(|it| !it.columns.is_subset(&groups));
    // A grand total would serve only the very same query.
    if groups.is_empty() {
        groups = fixed.drain(..).flat_map(|it| it.columns.clone()).collect();
    }
    let subtotals: BTreeSet<_> = drafts
        .iter()
        .flat_map(|it| &it.subtotals)
        .map(|(call, _)| call)
        .collect();
    let keys = (1..)
        .zip(&groups)
        .map(|(number, column)| format!("{column} AS key_{number}"));
    let values = keys.chain(
        (1..)
            .zip(subtotals)
            .map(|(number, call)| format!("{call} AS value_{number}")),
    );
    // Rows with one value of the columns that are tested most often then lie together.
    let tested = varying
        .iter()
        .filter_map(|it| Some((it.columns.iter().exactly_one().ok()?, !it.is_equality)))
        .counts();
    let tested = tested
        .into_iter()
        .sorted_by_key(|((column, is_range), runs)| (std::cmp::Reverse(*runs), *is_range, *column));
    let order = tested
        .map(|((column, _), _)| column)
        .unique()
        .filter_map(|column| groups.iter().position(|it| it == column));
    let query = first.joined.query(
        values.collect(),
        fixed.iter().filter_map(|it| it.sql.as_ref()),
        &groups,
    );
    Some((
        query,
        order
            .take(MOST_SORT_KEYS)
            .map(|position| format!("key_{}", position + 1))
            .collect(),
    ))
}
