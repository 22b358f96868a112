//! What the names in a query refer to.

use std::cell::Cell;
use std::sync::Arc;

use datafusion::common::Column as Symbol;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::sql::sqlparser::ast::{Cte, Ident};
use tributary_spi::{Error, ErrorCode, Result, SqlType, denied};

use super::TablePath;
use crate::syntax::{fold, fold_name};
use crate::typed::Typed;

/// A column that the user can see. No two fields of a relation have the same symbol.
#[derive(Debug, Clone)]
pub(crate) struct Field {
    /// The relation's alias, or a table's catalog, schema and name.
    pub(super) qualifier: Arc<[String]>,
    /// The name in the case that it was written in.
    pub label: Option<String>,
    name: Option<String>,
    pub(super) symbol: Symbol,
    pub ty: SqlType,
    /// The table whose column this is, unchanged.
    pub origin: Option<Arc<TablePath>>,
    /// Whether its select item has an alias.
    pub aliased: bool,
    /// It can be named, but is not part of `*`.
    pub(super) hidden: bool,
    /// The table and the column, if the user may not read it.
    pub(super) denied: Option<Arc<(Arc<TablePath>, String)>>,
}

impl Field {
    pub(super) fn new(label: Option<String>, symbol: Symbol, ty: SqlType) -> Self {
        let name = label.as_deref().map(str::to_lowercase);
        Self {
            qualifier: Arc::default(),
            label,
            name,
            symbol,
            ty,
            origin: None,
            aliased: false,
            hidden: false,
            denied: None,
        }
    }

    pub(super) fn relabel(&mut self, label: String) {
        self.name = Some(label.to_lowercase());
        self.label = Some(label);
    }

    /// The column of a set operation whose first operand has this one.
    pub(super) fn merged(&self, symbol: Symbol, ty: SqlType) -> Self {
        Self {
            qualifier: Arc::default(),
            symbol,
            ty,
            ..self.clone()
        }
    }

    pub(super) fn with_value_of(self, other: &Self) -> Self {
        Self {
            symbol: other.symbol.clone(),
            ty: other.ty.clone(),
            ..self
        }
    }

    pub(super) fn readable(&self) -> Result<&Self> {
        match self.denied.as_deref() {
            None => Ok(self),
            Some((table, column)) => Err(denied(format_args!(
                "select from columns [{column}] in table or view {table}"
            ))),
        }
    }

    pub(super) fn with_qualifier(self, qualifier: &Arc<[String]>) -> Self {
        Self {
            qualifier: Arc::clone(qualifier),
            ..self
        }
    }

    pub fn name(&self) -> Option<&str> {
        self.name.as_deref()
    }

    pub fn value(&self) -> Typed {
        Typed {
            expr: Expr::Column(self.symbol.clone()),
            ty: self.ty.clone(),
        }
    }

    /// The value as it is seen from this many subqueries further in.
    fn value_at(&self, level: usize) -> Typed {
        if level == 0 {
            return self.value();
        }
        let field = arrow::datatypes::Field::new(&self.symbol.name, self.ty.arrow_type(), true);
        let expr = Expr::OuterReferenceColumn(Arc::new(field), self.symbol.clone());
        Typed {
            expr,
            ty: self.ty.clone(),
        }
    }
}

/// The plan has a column for each field, and perhaps more.
#[derive(Debug)]
pub(crate) struct Relation {
    pub plan: LogicalPlan,
    pub fields: Vec<Field>,
}

impl Relation {
    pub(super) fn symbols(&self) -> Vec<Symbol> {
        self.fields
            .iter()
            .map(|field| field.symbol.clone())
            .collect()
    }
}

/// What a query can name beside its own tables.
#[derive(Clone, Copy, Default)]
pub(super) struct Environment<'a> {
    pub outer: Option<&'a Scope<'a>>,
    pub named_queries: Option<NamedQueries<'a>>,
}

/// The queries of one `WITH` that are visible, and what was visible around that `WITH`.
#[derive(Clone, Copy)]
pub(super) struct NamedQueries<'a> {
    pub queries: &'a [NamedQuery<'a>],
    pub around: &'a Environment<'a>,
}

pub(super) struct NamedQuery<'a> {
    pub name: String,
    pub definition: &'a Cte,
    pub is_used: Cell<bool>,
    pub rows: Rows,
}

/// Where the rows of a `WITH` query come from.
pub(super) enum Rows {
    Definition,
    RecursiveDefinition,
    /// Inside its own definition. Only one reference can take them.
    PreviousStep(Cell<Option<Box<Relation>>>),
}

impl<'a> Environment<'a> {
    pub fn with(&'a self, queries: &'a [NamedQuery<'a>]) -> Self {
        Self {
            outer: self.outer,
            named_queries: Some(NamedQueries {
                queries,
                around: self,
            }),
        }
    }

    /// The `WITH` query of this name, and what it can itself see.
    pub fn named_query(&self, name: &str) -> Option<(&'a NamedQuery<'a>, Self)> {
        let NamedQueries { queries, around } = self.named_queries?;
        match queries.iter().position(|query| query.name == name) {
            Some(index) => Some((&queries[index], around.with(&queries[..index]))),
            None => around.named_query(name),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Scope<'a> {
    /// In `ORDER BY`, the select list's columns, which hide the others.
    pub outputs: &'a [Field],
    pub fields: &'a [Field],
    pub environment: Environment<'a>,
}

/// A name has at most a catalog, a schema and a table before the column.
const MAX_COLUMN_PARTS: usize = 4;

impl<'a> Scope<'a> {
    pub fn new(fields: &'a [Field], environment: Environment<'a>) -> Self {
        Self {
            outputs: &[],
            fields,
            environment,
        }
    }

    /// What a subquery in this scope can name.
    pub fn for_subquery(&'a self) -> Environment<'a> {
        Environment {
            outer: Some(self),
            ..self.environment
        }
    }

    fn levels(&self) -> impl Iterator<Item = &Scope<'a>> {
        std::iter::successors(Some(self), |scope| scope.environment.outer)
    }

    /// The column that a dotted name starts with, and the rest of the name: fields of a row.
    pub fn resolve<'n>(&self, parts: &'n [Ident]) -> Result<(Typed, &'n [Ident])> {
        let names: Vec<_> = parts.iter().take(MAX_COLUMN_PARTS).map(fold).collect();
        for (level, scope) in self.levels().enumerate() {
            for length in (1..=names.len()).rev() {
                let name = &names[..length];
                let field = match find(scope.outputs, name)? {
                    Some(field) => Some(field),
                    None => find(scope.fields, name)?,
                };
                if let Some(field) = field {
                    return Ok((field.value_at(level), &parts[length..]));
                }
            }
            // A relation hides any of the same name further out.
            if let [qualifier @ .., _] = names.as_slice()
                && !qualifier.is_empty()
                && scope
                    .fields
                    .iter()
                    .any(|field| field.qualifier.ends_with(qualifier))
            {
                break;
            }
        }
        Err(self.not_found(parts))
    }

    /// The columns of `qualifier.*`, from the nearest query that has such a relation.
    pub fn columns_of(&self, qualifier: &[String]) -> Vec<(&Field, Typed)> {
        let levels = if qualifier.is_empty() { 1 } else { usize::MAX };
        self.levels()
            .take(levels)
            .enumerate()
            .map(|(level, scope)| {
                let fields = scope.fields.iter();
                fields
                    .filter(|field| !field.hidden && field.qualifier.ends_with(qualifier))
                    .map(|field| (field, field.value_at(level)))
                    .collect::<Vec<_>>()
            })
            .find(|columns| !columns.is_empty())
            .unwrap_or_default()
    }

    fn not_found(&self, parts: &[Ident]) -> Error {
        let name = fold_name(parts);
        let fields = self
            .levels()
            .flat_map(|scope| scope.outputs.iter().chain(scope.fields))
            .filter(|field| field.denied.is_none());
        let candidates = fields.filter_map(|field| {
            let skipped = field.qualifier.len().checked_sub(parts.len() - 1)?;
            let qualifier = field.qualifier[skipped..].iter().map(String::as_str);
            Some(
                qualifier
                    .chain([field.name()?])
                    .collect::<Vec<_>>()
                    .join("."),
            )
        });
        Error::new(
            ErrorCode::ColumnNotFound,
            format!("Column '{name}' cannot be resolved"),
        )
        .suggest(&name, candidates)
    }
}

/// The one field of this name, whose parts are in lower case.
pub(super) fn find<'f>(fields: &'f [Field], parts: &[String]) -> Result<Option<&'f Field>> {
    let Some((name, qualifier)) = parts.split_last() else {
        return Ok(None);
    };
    let mut matches = fields
        .iter()
        .filter(|field| field.name.as_ref() == Some(name) && field.qualifier.ends_with(qualifier));
    let first = matches.next();
    if matches.next().is_some() {
        let message = format!("Column '{}' is ambiguous", parts.join("."));
        return Err(Error::new(ErrorCode::AmbiguousName, message));
    }
    first.map(Field::readable).transpose()
}

/// An alias as it was written. sqlparser would also take a string for one.
pub(super) fn alias_label(alias: &Ident) -> Result<String> {
    if alias.quote_style == Some('\'') {
        let message = format!("mismatched input '{alias}'. Quote a name with double quotes");
        return Err(Error::new(ErrorCode::SyntaxError, message));
    }
    Ok(alias.value.clone())
}
