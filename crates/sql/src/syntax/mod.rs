//! From text to a [`Statement`].
//!
//! sqlparser reads queries; the few other statements are read here with its primitives. The token
//! pass (`tokens`, `size`) leaves it only Trino's keywords and nothing too deep. Each subquery is
//! then parsed once, innermost first (`subqueries`), so that sqlparser never backtracks over one.

mod dialect;
mod errors;
mod keywords;
mod placeholders;
mod positions;
mod primary;
mod purpose;
mod size;
mod statements;
mod subqueries;
mod tokens;
mod types;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, Query};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::{Location, Result, SqlType, Transaction};

pub(crate) use placeholders::parameter_index;
pub(crate) use positions::{Positions, location, query_start};
pub use purpose::{QueryType, without_secrets};
pub(crate) use statements::{
    Action, Alteration, CacheStatement, CubeDefinition, CubeStatement, IndexDefinition,
    IndexStatement, JobBody, JobStatement, MaterializedDefinition, MaterializedStatement,
    RowChange, When,
};
pub(crate) use types::resolve_type;

/// The parts of the parser, for reading other dialects into the same tree.
pub mod grammar {
    pub use super::dialect::{Parsed, Trino};
    pub use super::errors::suggest_keyword;
    pub use super::keywords::{is_reserved, is_select, is_word};
    pub use super::primary::{call, expected, identifier, parenthesized, string, words};
    pub use super::subqueries::{Failure, Subqueries, parse_inside_out};
    pub use super::tokens::{adapt_tokens, lex};
    pub use super::types::{parse_type, resolve_type};
}

/// The token pass puts this before the name of a table function. No user can write it unquoted.
pub(crate) const TABLE_FUNCTION_MARK: &str = "$table";

/// One parsed statement.
#[derive(Debug, Clone)]
pub struct Statement {
    pub(crate) kind: Kind,
    pub(crate) start: Option<Location>,
    pub(crate) positions: Positions,
    text: String,
    placeholders: usize,
    has_table_keyword: bool,
}

impl Statement {
    /// How many values it must be given. Those of a `PREPARE` come later, with `EXECUTE`.
    pub(crate) fn parameter_count(&self) -> usize {
        match self.kind {
            Kind::Prepare { .. } => 0,
            _ => self.placeholders,
        }
    }

    /// The text from a position to the end.
    pub(crate) fn text_from(&self, start: Location) -> Option<&str> {
        let line = (start.line as usize).checked_sub(1)?;
        let rest = self.text.splitn(line + 1, '\n').nth(line)?;
        let (offset, _) = rest
            .char_indices()
            .nth((start.column as usize).checked_sub(1)?)?;
        rest.get(offset..).map(str::trim_end)
    }
}

/// The parts of a dotted name; never empty.
pub(crate) type Name = Vec<Ident>;

#[derive(Debug, Clone)]
pub(crate) enum Kind {
    Query(Box<Query>),
    Explain {
        explanation: Explanation,
        statement: Box<Kind>,
    },
    Show {
        subject: Subject,
        like: Option<Pattern>,
    },
    ShowCreate {
        object: Object,
        name: Name,
    },
    ShowTableStats(Name),
    ShowQueryStats(Box<Query>),
    Analyze {
        name: Name,
        properties: Vec<(Ident, Expr)>,
    },
    /// Names of prepared statements keep their case.
    Prepare {
        name: String,
        start: Option<Location>,
    },
    Execute {
        statement: Executable,
        arguments: Vec<Expr>,
    },
    Deallocate(String),
    DescribeInput(String),
    DescribeOutput(String),
    StartTransaction(Transaction),
    /// Holds `COMMIT` or `ROLLBACK`.
    EndTransaction(&'static str),
    Call {
        name: Name,
        arguments: Vec<Argument>,
    },
    Use(Name),
    /// `None` is `LOCAL`.
    SetTimeZone(Option<Box<Expr>>),
    SetSession {
        name: Name,
        value: Box<Expr>,
    },
    ResetSession(Name),
    CreateCatalog {
        name: Ident,
        if_not_exists: bool,
        connector: Ident,
        properties: Vec<(Ident, Expr)>,
    },
    DropCatalog {
        name: Ident,
        if_exists: bool,
    },
    CreateView(ViewDefinition),
    DropView {
        name: Name,
        if_exists: bool,
    },
    CreateSchema {
        name: Name,
        if_not_exists: bool,
        properties: Vec<(Ident, Expr)>,
    },
    DropSchema {
        name: Name,
        if_exists: bool,
    },
    CreateTable(TableDefinition),
    AlterTable {
        name: Name,
        if_exists: bool,
        alteration: Box<Alteration>,
    },
    ChangeRows(Box<RowChange>),
    Index(Box<IndexStatement>),
    Cache(Box<CacheStatement>),
    Cube(Box<CubeStatement>),
    Job(Box<JobStatement>),
    Materialized(Box<MaterializedStatement>),
    ShowJobs,
    DropTable {
        name: Name,
        if_exists: bool,
    },
    Insert {
        name: Name,
        columns: Option<Vec<Ident>>,
        query: Box<Query>,
        overwrite: bool,
    },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Explanation {
    Plan,
    /// `ANALYZE`
    Run,
    /// `(TYPE VALIDATE)`
    Validity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Object {
    Schema,
    Table,
    View,
    MaterializedView,
}

#[derive(Debug, Clone)]
pub(crate) enum Executable {
    Prepared(String),
    /// The string of `EXECUTE IMMEDIATE`, and where its opening quote stands.
    Text(String, Option<Location>),
}

#[derive(Debug, Clone)]
pub(crate) struct Argument {
    pub name: Option<Ident>,
    pub value: Expr,
}

/// What a `SHOW` lists.
#[derive(Debug, Clone)]
pub(crate) enum Subject {
    Catalogs,
    Schemas(Option<Name>),
    Tables(Option<Name>),
    Columns(Name),
    Functions(Option<Name>),
    Session,
}

#[derive(Debug, Clone)]
pub(crate) struct Pattern {
    pub text: String,
    pub escape: Option<String>,
}

#[derive(Debug, Clone)]
pub(crate) struct TableDefinition {
    pub name: Name,
    pub if_not_exists: bool,
    pub contents: TableContents,
    pub comment: Option<String>,
    pub properties: Vec<(Ident, Expr)>,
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
pub(crate) struct ViewDefinition {
    pub name: Name,
    pub replace: bool,
    pub comment: Option<String>,
    pub runs_as_invoker: bool,
    /// Where the query begins.
    pub start: Option<Location>,
    pub query: Box<Query>,
}

#[derive(Debug, Clone)]
pub(crate) struct ColumnDefinition {
    pub name: Ident,
    pub ty: DataType,
    pub nullable: bool,
    pub comment: Option<String>,
}

/// Reads one statement, which may end in a semicolon. Its parameters are written `?`.
pub fn parse(sql: &str) -> Result<Statement> {
    read(sql, false)
}

/// As [`parse`], but the parameters may instead be `$1`, `$2` and so on.
pub fn parse_numbered(sql: &str) -> Result<Statement> {
    read(sql, true)
}

/// Reads a type as SQL spells it.
pub fn parse_sql_type(text: &str) -> Result<SqlType> {
    let tokens = tokens::tokenize(text)?;
    size::check(&tokens)?;
    let dialect = dialect::Trino::default();
    let mut parser = Parser::new(&dialect).with_tokens_with_locations(tokens.clone());
    let ty = types::parse_type(&mut parser)
        .and_then(|ty| parser.expect_token(&Token::EOF).map(|_| ty))
        .map_err(|error| errors::from_parser(error, &tokens))?;
    resolve_type(&ty)
}

fn read(sql: &str, allows_numbered: bool) -> Result<Statement> {
    let mut tokens = tokens::tokenize(sql)?;
    let placeholders = placeholders::number(&mut tokens, allows_numbered)?;
    size::check(&tokens)?;
    let dialect = dialect::Trino::default();
    let kind = subqueries::parse_inside_out(&dialect, &tokens, |parser, subqueries| {
        statements::statement(parser, &mut |query| subqueries.fill(query))
    })
    .map_err(|error| errors::suggest_keyword(error, &tokens))?;
    Ok(Statement {
        kind,
        start: tokens.first().and_then(|token| location(token.span)),
        positions: dialect.into_positions(),
        text: sql.to_owned(),
        placeholders,
        has_table_keyword: tokens.iter().any(purpose::may_precede_table),
    })
}

/// An identifier as names are compared: in lower case, even if it was quoted.
pub(crate) fn fold(ident: &Ident) -> String {
    ident.value.to_lowercase()
}

/// A name as SQL text, in quotes if it needs them.
pub fn spell_identifier(name: &str) -> String {
    // Trino reserves these too, where our parser need not.
    #[rustfmt::skip]
    const SPECIAL_FORMS: &[&str] = &[
        "current_catalog", "current_date", "current_path", "current_role", "current_schema",
        "current_time", "current_timestamp", "current_user", "json_array", "json_exists",
        "json_object", "json_query", "json_table", "json_value", "listagg", "localtime",
        "localtimestamp", "normalize", "skip", "uescape",
    ];
    let is_word = name.starts_with(|first: char| !first.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let is_reserved = SPECIAL_FORMS
        .iter()
        .any(|word| word.eq_ignore_ascii_case(name))
        || matches!(Token::make_word(name, None), Token::Word(word) if keywords::is_reserved(word.keyword));
    if is_word && !is_reserved {
        name.to_owned()
    } else {
        format!("\"{}\"", name.replace('"', "\"\""))
    }
}

/// A string literal that reads back as the same text.
pub fn spell_text(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub(crate) fn fold_name(name: &[Ident]) -> String {
    name.iter().map(fold).collect::<Vec<_>>().join(".")
}
