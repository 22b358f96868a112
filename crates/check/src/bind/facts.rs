//! What the binder has found out about a statement. Rules read nothing else of it.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::Expr;
use serde::{Deserialize, Serialize};
use tributary_spi::{Column, SqlType};

use crate::text::Span;
use crate::world::{Absence, KnownTable};

#[derive(Default)]
pub(crate) struct Facts<'a> {
    pub problems: Vec<(Span, Problem)>,
    /// Each `SELECT` that the user wrote, and the like for other statements. A view's are left out.
    pub blocks: Vec<Block<'a>>,
    /// Each scan that running the statement takes, through views and `WITH` queries.
    pub reads: Vec<Read<'a>>,
    /// Each table or view that the user named to read it.
    pub mentions: Vec<Mention>,
    /// What [`Origin`]s point into.
    pub tables: Vec<Arc<KnownTable>>,
    /// The table that it writes, defines, changes or drops.
    pub target: Option<(Arc<KnownTable>, Span)>,
    pub stores: Vec<Store>,
    /// The columns of its query, if it has one.
    pub outputs: Vec<Field>,
    /// Whether there may be more of them.
    pub is_open: bool,
    /// Pairs of columns that a set operation or `VALUES` puts into one.
    pub unions: Vec<[Field; 2]>,
    /// Columns that decide which rows come out.
    pub influences: BTreeSet<(Origin, Role)>,
    pub unused_queries: Vec<(String, Span)>,
    pub orderings: Vec<Ordering>,
}

/// What the binder could not resolve. Each is worded by its rule.
pub(crate) enum Problem {
    Syntax(String),
    MissingTable(String, Absence),
    RepeatedRelation(String),
    /// With the nearest name that there is.
    MissingColumn(String, Option<String>),
    /// With the relations that have it.
    AmbiguousColumn(String, Vec<String>),
    RepeatedColumn(String),
    Cycle(String),
    /// How many were wanted, and how many given.
    UnionWidth(usize, usize),
    AliasCount(usize, usize),
    InsertWidth(usize, usize),
}

/// What is known of the values of a column or an expression.
#[derive(Clone, Default)]
pub(crate) struct Traits {
    pub ty: Option<SqlType>,
    /// Set only if a NULL is known to be possible.
    pub is_nullable: bool,
    /// A bare `NULL`.
    pub is_null: bool,
    pub is_constant: bool,
    pub unit: Option<Arc<str>>,
    pub origins: Arc<[Origin]>,
    /// The scans that a filter on it reaches, each with the column's name there.
    pub bases: Arc<[(usize, Arc<str>)]>,
}

impl Traits {
    pub fn is_stored_column(&self) -> bool {
        !self.origins.is_empty() && self.origins.iter().all(|it| it.how == How::Identity)
    }
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    pub table: usize,
    pub column: Arc<str>,
    pub how: How,
}

/// OpenLineage's names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum How {
    Identity,
    Transformation,
    Aggregation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Role {
    Filter,
    Join,
    GroupBy,
    Sort,
    Window,
}

#[derive(Clone)]
pub(crate) struct Field {
    pub name: Option<Arc<str>>,
    /// The position of its relation in the block.
    pub relation: usize,
    pub hidden: bool,
    pub span: Span,
    pub traits: Traits,
}

pub(crate) struct Value<'a> {
    pub kind: Kind,
    pub args: Vec<Value<'a>>,
    /// `None` for one that the user did not write.
    pub syntax: Option<&'a Expr>,
    pub span: Span,
    pub traits: Traits,
}

#[derive(Clone, PartialEq)]
pub(crate) enum Kind {
    Column(ColumnId),
    Number(String),
    Text(String),
    /// A type's name and the text after it.
    Typed(String, String),
    Compare(Operator),
    And,
    Or,
    Not,
    IsNull,
    /// These three are negated by a [`Kind::Not`] around them.
    Between,
    InList,
    InQuery,
    Arithmetic(Operator),
    Cast,
    Call(String),
    /// `CASE`, whose arguments are its results and then its conditions.
    Choice(usize),
    Subquery,
    Other,
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct ColumnId {
    /// How many queries further out it is.
    pub level: usize,
    /// `None` if it could be in several of unknown columns.
    pub relation: Option<usize>,
    pub name: Arc<str>,
}

impl<'a> Value<'a> {
    /// Itself and all within it, but not within subqueries.
    pub fn parts(&self) -> impl Iterator<Item = &Self> {
        let mut pending = vec![self];
        std::iter::from_fn(move || {
            let next = pending.pop()?;
            pending.extend(next.args.iter().rev());
            Some(next)
        })
    }

    pub fn conjuncts(&self) -> Vec<&Self> {
        match self.kind {
            Kind::And => self.args.iter().flat_map(Self::conjuncts).collect(),
            _ => vec![self],
        }
    }

    pub fn column(&self) -> Option<&ColumnId> {
        match &self.kind {
            Kind::Column(id) => Some(id),
            _ => None,
        }
    }

    pub fn columns(&self) -> impl Iterator<Item = &ColumnId> {
        self.parts().filter_map(Self::column)
    }

    pub fn comparison(&self) -> Option<(Operator, [&Self; 2])> {
        match (&self.kind, self.args.as_slice()) {
            (Kind::Compare(operator), [left, right]) => Some((*operator, [left, right])),
            _ => None,
        }
    }

    /// The pairs of values that it compares.
    pub fn compared(&self) -> impl Iterator<Item = [&Self; 2]> {
        let compares = matches!(
            self.kind,
            Kind::Compare(_) | Kind::Between | Kind::InList | Kind::InQuery
        );
        let split = self.args.split_first().filter(|_| compares);
        split
            .into_iter()
            .flat_map(|(first, rest)| rest.iter().map(move |other| [first, other]))
    }

    /// The columns of its own block that cannot be NULL in a row for which it is true.
    pub fn rejects_null_in(&self) -> impl Iterator<Item = &ColumnId> {
        let operands = match (&self.kind, self.args.as_slice()) {
            (Kind::Compare(Operator::IsDistinctFrom | Operator::IsNotDistinctFrom), _) => &[],
            (Kind::Compare(_) | Kind::Between, all) => all,
            (Kind::InList | Kind::InQuery, [first, ..]) => std::slice::from_ref(first),
            (Kind::Not, [test]) if test.kind == Kind::IsNull => &test.args,
            _ => &[],
        };
        operands
            .iter()
            .filter_map(Self::column)
            .filter(|it| it.level == 0)
    }

    pub fn ty(&self) -> Option<&SqlType> {
        self.traits.ty.as_ref()
    }
}

#[derive(Default)]
pub(crate) struct Block<'a> {
    pub relations: Vec<Source>,
    pub conditions: Vec<(Clause, Value<'a>)>,
    pub outputs: Vec<Value<'a>>,
    pub group_keys: Option<Vec<Value<'a>>>,
    /// Those of `HAVING`, `ORDER BY` and the like.
    pub others: Vec<Value<'a>>,
    /// The places of its `*`, if its columns are the statement's own.
    pub stars: Vec<Span>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clause {
    Where,
    On,
}

/// One relation of a `FROM` clause.
#[derive(Clone)]
pub(crate) struct Source {
    /// Its alias, or a table's catalog, schema and name.
    pub qualifier: Vec<String>,
    pub span: Span,
    /// Whether joining it multiplies no rows by a table's: it has one, is written out, or is made
    /// of each row before it.
    pub is_small: bool,
    /// An outer join may fill it with NULL.
    pub is_optional: bool,
    /// Its columns are out of sight, as after a semi join.
    pub is_hidden: bool,
    /// The relations whose values it unnests.
    pub drawn_from: BTreeSet<usize>,
    /// It has columns that are not known, of this table if of any.
    pub open: Option<Option<usize>>,
    pub reads: std::ops::Range<usize>,
}

impl Source {
    pub fn label(&self) -> &str {
        self.qualifier.last().map_or("a subquery", String::as_str)
    }
}

#[derive(Clone)]
pub(crate) struct Read<'a> {
    pub table: usize,
    pub span: Span,
    /// By the column's name.
    pub tests: Vec<(Arc<str>, Arc<Test<'a>>)>,
    /// Set if it stops after this many rows.
    pub limit: Option<u64>,
}

/// What a filter asks of one column.
pub(crate) enum Test<'a> {
    Compare(Operator, &'a Expr),
    IsNull,
    All(Vec<Arc<Test<'a>>>),
    Any(Vec<Arc<Test<'a>>>),
    /// It narrows the column in a way that shows only as the query runs.
    Unknown,
}

pub(crate) struct Mention {
    pub table: Arc<KnownTable>,
    pub span: Span,
    /// How many views deep its definition goes; 0 for a table.
    pub depth: usize,
}

/// A value on its way into a table's column.
pub(crate) struct Store {
    pub column: Column,
    pub unit: Option<Arc<str>>,
    pub value: Field,
    /// Whether only its position has chosen the column.
    pub is_by_position: bool,
}

/// The end of a query that has an `ORDER BY` or a `LIMIT`.
pub(crate) struct Ordering {
    pub order: Option<Span>,
    pub limit: Option<Span>,
    pub is_outermost: bool,
}

impl<'a> Facts<'a> {
    /// Every expression that the user wrote, and every part of one.
    pub fn values(&self) -> impl Iterator<Item = &Value<'a>> {
        self.blocks.iter().flat_map(Block::values)
    }
}

impl<'a> Block<'a> {
    pub fn values(&self) -> impl Iterator<Item = &Value<'a>> {
        let conditions = self.conditions.iter().map(|(_, value)| value);
        let keys = self.group_keys.iter().flatten();
        conditions
            .chain(&self.outputs)
            .chain(keys)
            .chain(&self.others)
            .flat_map(Value::parts)
    }

    /// The relations of this block that a value names, or `None` if that is not sure.
    pub fn relations_in(value: &Value<'_>) -> Option<BTreeSet<usize>> {
        value
            .columns()
            .filter(|it| it.level == 0)
            .map(|it| it.relation)
            .collect()
    }
}
