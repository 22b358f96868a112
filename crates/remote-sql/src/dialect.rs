//! What differs between sources in the SQL they are sent, and what each answers as we would.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tributary_spi::{SqlType, TableName, Value};

use crate::standard_literal;

/// Each `None` keeps that part of a query here.
pub trait Dialect: Sized + Send + Sync + 'static {
    /// Classes of values that the source compares alike.
    type Kind: Copy + Serialize + DeserializeOwned + Send + Sync;

    /// What surrounds a name.
    const QUOTE: &'static str;
    /// What follows an expression to test it for NULL.
    const IS_NULL: &'static str = "IS NULL";
    /// The comparison in which NULL equals NULL.
    const IS_SAME: &'static str = "IS NOT DISTINCT FROM";
    const HAS_FULL_JOINS: bool = true;

    /// A literal that is this text whatever the session's settings are.
    fn text_literal(text: &str) -> String;

    /// One to compare with what [`Pushdown::Through`] and [`Pushdown::Narrowed`] hold.
    fn exact_literal(ty: &SqlType, value: &Value) -> Option<String> {
        Self::literal(ty, value)
    }

    /// A literal to compare with a term of this type.
    fn literal(ty: &SqlType, value: &Value) -> Option<String> {
        standard_literal::<Self>(ty, value)
    }

    /// A literal that has this type by itself, in the form of [`Use::Value`].
    fn constant(ty: &SqlType, value: &Constant) -> Option<String>;

    /// That of what is in the form of [`Use::Value`].
    fn kind_of(ty: &SqlType) -> Self::Kind;

    /// The table of which comparisons with constants are safe. Tests for NULL always are.
    fn pushdown(kind: Self::Kind, condition: &Condition<'_>, expression: &str) -> Pushdown;

    /// The same values, in a form in which the source treats them as we do.
    fn form(term: &Term<Self::Kind>, purpose: Use) -> Option<Term<Self::Kind>>;

    /// A test that fails for what the source holds and we could not read, such as a zero date.
    fn is_proper(_term: &Term<Self::Kind>) -> Option<String> {
        None
    }

    /// `nulls_first` is `None` if there are no NULLs.
    fn sort_key(key: &Term<Self::Kind>, direction: &str, nulls_first: Option<bool>) -> String {
        let key = &key.sql;
        match nulls_first {
            Some(true) => format!("{key} {direction} NULLS FIRST"),
            Some(false) => format!("{key} {direction} NULLS LAST"),
            None => format!("{key} {direction}"),
        }
    }

    /// The table of safe operations. The result has the Arrow layout of `ty`.
    fn operation(
        operation: Operation<'_>,
        args: &[Term<Self::Kind>],
        ty: &SqlType,
        abilities: Abilities,
    ) -> Option<Term<Self::Kind>>;

    /// The same for aggregates and window functions, by their names in a plan.
    fn aggregate(
        name: &str,
        args: &[Term<Self::Kind>],
        ty: &SqlType,
        call: Call<'_>,
    ) -> Option<Term<Self::Kind>>;
}

/// Writes a call of the source's function on these arguments, with `DISTINCT` or `OVER` as needed.
pub type Call<'a> = &'a dyn Fn(&str, &str) -> String;

/// What differs between the servers of one dialect.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Abilities {
    /// Whether it holds any text, and can order it as UTF-8.
    pub any_text: bool,
    pub windows: bool,
    /// Whether it has all the functions and casts of Trino.
    pub all_functions: bool,
    /// Whether it never computes what can fail on a row that it need not look at.
    pub keeps_guards: bool,
    /// Whether it has no hash join, and compares every pair of rows where no index helps.
    pub joins_by_index_only: bool,
}

/// A value in the source's SQL.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Term<Kind> {
    /// It needs no parentheses as an operand.
    pub sql: String,
    pub ty: SqlType,
    pub kind: Kind,
    /// The source's name of it, for a column of text.
    pub collation: Option<String>,
    pub nullable: bool,
    pub can_fail: bool,
    pub(crate) is_constant: bool,
    /// Whether it is the first column of an index. Known only where a join needs one.
    pub(crate) is_indexed: bool,
    /// The plan holds floats as integers for `min` and `max`. The source needs no such step.
    pub(crate) stands_for_float_key: bool,
    /// Set if it is a literal.
    #[serde(skip)]
    pub value: Option<Value>,
}

impl<Kind: Copy> Term<Kind> {
    pub fn new(sql: String, ty: SqlType, kind: Kind) -> Self {
        Self {
            sql,
            ty,
            kind,
            collation: None,
            nullable: true,
            can_fail: false,
            is_constant: false,
            is_indexed: false,
            stands_for_float_key: false,
            value: None,
        }
    }

    /// One that is in the form of [`Use::Value`].
    pub fn computed<D: Dialect<Kind = Kind>>(sql: String, ty: &SqlType) -> Self {
        Self::new(sql, ty.clone(), D::kind_of(ty))
    }

    pub fn failing(mut self, can_fail: bool) -> Self {
        self.can_fail |= can_fail;
        self
    }

    /// If it is such a literal.
    pub fn positive_integer(&self) -> Option<i32> {
        match self.value {
            Some(Value::Integer(number @ 1..)) => number.try_into().ok(),
            _ => None,
        }
    }

    /// The same values, written another way.
    pub fn respelled(&self, sql: String, ty: SqlType, kind: Kind) -> Self {
        Self {
            sql,
            ty,
            kind,
            collation: None,
            is_indexed: false,
            ..self.clone()
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Use {
    /// With another term of its type.
    Compare,
    /// To sort, group or partition by.
    Key,
    /// To compute with, and to share a column with other terms of its type.
    Value,
}

#[derive(Debug, Clone)]
pub enum Constant {
    Null,
    Float(f64),
    Other(Value),
}

#[derive(Debug, Clone, Copy)]
pub enum Operation<'a> {
    /// A scalar function, by its name in a plan.
    Function(&'a str),
    /// As `CAST` does it, from the type that the operand was declared with.
    Cast { from: &'a SqlType },
    /// With a pattern whose escape is `!`, as a literal.
    Like(&'a str),
    /// Turns a float's -0.0 into 0.0.
    PlainZero,
    /// Whether no float among the operands is NaN; NULL if any is NULL.
    Ordered,
}

pub fn quote<D: Dialect>(name: &str) -> String {
    format!(
        "{0}{1}{0}",
        D::QUOTE,
        name.replace(D::QUOTE, &D::QUOTE.repeat(2))
    )
}

pub fn qualified<D: Dialect>(name: &TableName) -> String {
    format!("{}.{}", quote::<D>(&name.schema), quote::<D>(&name.table))
}

/// A filter on one column's values.
#[derive(Debug)]
pub struct Condition<'a> {
    pub shape: Shape,
    /// Every value that will be written as a literal.
    pub values: Vec<&'a Value>,
}

impl Condition<'_> {
    pub fn all_text(&self, test: impl Fn(&str) -> bool) -> bool {
        let passes = |value: &&Value| matches!(value, Value::Text(text) if test(text));
        self.values.iter().all(passes)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    OneOf,
    NoneOf,
    Ranges,
}

/// How a source can be made to select exactly the rows that pass a [`Condition`].
#[derive(Debug)]
pub enum Pushdown {
    /// By comparing the column as it is.
    Exact,
    /// By that, and this further test.
    Guarded(String),
    /// By comparing this expression in place of the column.
    Through(String),
    /// By comparing both: the column finds too many rows, but can use an index to find them.
    Narrowed(String),
    Refused,
}
