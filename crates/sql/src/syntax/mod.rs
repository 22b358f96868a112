//! From text to a [`Statement`].
//!
//! sqlparser reads queries; the few other statements are read here with its primitives. The token
//! pass (`tokens`, `size`) leaves it only Trino's keywords and nothing too deep. Each subquery is
//! then parsed once, innermost first (`subqueries`), so that sqlparser never backtracks over one.

mod dialect;
mod errors;
mod keywords;
mod positions;
mod primary;
mod size;
mod statements;
mod subqueries;
mod tokens;
mod types;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, Query};
use tributary_spi::{Error, ErrorCode, Location, Result};

pub(crate) use positions::{Positions, location, query_start};
pub(crate) use types::resolve_type;

use crate::limits;

/// One parsed statement.
#[derive(Debug, Clone)]
pub struct Statement {
    pub(crate) kind: Kind,
    pub(crate) start: Option<Location>,
    pub(crate) positions: Positions,
}

/// The parts of a dotted name; never empty.
pub(crate) type Name = Vec<Ident>;

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Query(Box<Query>),
    Explain {
        analyze: bool,
        statement: Box<Kind>,
    },
    Show {
        subject: Subject,
        like: Option<Pattern>,
    },
    Use(Name),
    SetSession {
        name: Name,
        value: Box<Expr>,
    },
    ResetSession(Name),
    CreateSchema {
        name: Name,
        if_not_exists: bool,
    },
    DropSchema {
        name: Name,
        if_exists: bool,
    },
    CreateTable {
        name: Name,
        if_not_exists: bool,
        contents: TableContents,
    },
    DropTable {
        name: Name,
        if_exists: bool,
    },
    Insert {
        name: Name,
        columns: Option<Vec<Ident>>,
        query: Box<Query>,
    },
}

/// What a `SHOW` lists.
#[derive(Debug, Clone)]
pub(crate) enum Subject {
    Catalogs,
    Schemas(Option<Ident>),
    Tables(Option<Name>),
    Columns(Name),
    Session,
}

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub text: String,
    pub escape: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) enum TableContents {
    Columns(Vec<ColumnDefinition>),
    Query {
        aliases: Option<Vec<Ident>>,
        query: Box<Query>,
        with_data: bool,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub ty: DataType,
    pub comment: Option<String>,
}

/// Reads one statement, which may end in a semicolon.
pub fn parse(sql: &str) -> Result<Statement> {
    let length = sql.chars().count();
    if length > limits::TEXT_LENGTH {
        return Err(Error::new(
            ErrorCode::QueryTextTooLarge,
            format!(
                "Query text length ({length}) exceeds the maximum length ({})",
                limits::TEXT_LENGTH
            ),
        ));
    }
    let tokens = tokens::tokenize(sql)?;
    size::check(&tokens)?;
    let dialect = dialect::Trino::default();
    let kind = subqueries::parse_inside_out(&dialect, &tokens)
        .map_err(|error| errors::suggest_keyword(error, &tokens))?;
    Ok(Statement {
        kind,
        start: tokens.first().and_then(|token| location(token.span)),
        positions: dialect.into_positions(),
    })
}

/// An identifier as names are compared: in lower case, even if it was quoted.
pub(crate) fn fold(ident: &Ident) -> String {
    ident.value.to_lowercase()
}

pub(crate) fn fold_name(name: &[Ident]) -> String {
    name.iter().map(fold).collect::<Vec<_>>().join(".")
}
