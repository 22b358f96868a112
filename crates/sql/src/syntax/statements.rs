//! The grammar of statements. Whatever follows the clauses read here is a syntax error, so no
//! clause can be dropped.

mod alter;
mod caches;
mod catalogs;
mod cubes;
mod indexes;
mod jobs;
mod materialized;
mod row_changes;
mod session;
mod statistics;
mod views;

use datafusion::sql::sqlparser::ast::{Expr, Ident, Query};
use datafusion::sql::sqlparser::keywords::Keyword;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::{Error, ErrorCode};

use super::dialect::Parsed;
use super::keywords::keyword_of;
use super::primary::{expected, identifier, parenthesized, string, words};
use super::subqueries::Failure;
use super::types::parse_type;
use super::{
    ColumnDefinition, Explanation, Kind, Name, Object, Pattern, Subject, TableContents,
    TableDefinition, location,
};

pub(crate) use alter::Alteration;
pub(crate) use caches::CacheStatement;
pub(crate) use cubes::{CubeDefinition, CubeStatement};
pub(crate) use indexes::{IndexDefinition, IndexStatement};
pub(crate) use jobs::{JobBody, JobStatement};
pub(crate) use materialized::{MaterializedDefinition, MaterializedStatement};
pub(crate) use row_changes::{Action, RowChange, When};

/// The first words of Trino's other statements, each with the second words that tell them apart.
#[rustfmt::skip]
const UNSUPPORTED: &[(&str, &[&str])] = &[
    ("alter", &["schema", "view", "materialized view"]),
    ("create", &["or replace", "role", "function"]),
    ("drop", &["role", "function"]),
    ("set", &["role", "path", "session authorization"]),
    ("reset", &["session authorization"]),
    ("show", &["create function", "grants", "roles", "role grants", "current roles"]),
    ("deny", &[]), ("grant", &[]), ("revoke", &[]), ("truncate", &[]),
];

type Read<T> = Result<T, Failure>;

/// `fill` swaps a query's stubs for its subqueries.
pub(super) fn statement(parser: &mut Parser, fill: &mut dyn FnMut(&mut Query)) -> Read<Kind> {
    let kind = Reader { parser, fill }.explainable()?;
    if parser.peek_token_ref().token != Token::EOF {
        expected::<()>(parser, "the end of the statement")?;
    }
    Ok(kind)
}

struct Reader<'a, 'p> {
    parser: &'a mut Parser<'p>,
    fill: &'a mut dyn FnMut(&mut Query),
}

impl Reader<'_, '_> {
    fn words(&mut self, phrase: &str) -> bool {
        words(self.parser, &phrase.split(' ').collect::<Vec<_>>())
    }

    /// As `words` for a phrase of two, whose second may also be the name of a table.
    fn words_before_name(&mut self, phrase: &str) -> bool {
        matches!(self.parser.peek_nth_token_ref(2).token, Token::Word(_)) && self.words(phrase)
    }

    fn expect(&mut self, phrase: &str) -> Parsed<()> {
        if self.words(phrase) {
            Ok(())
        } else {
            expected(self.parser, &phrase.to_uppercase())
        }
    }

    /// Refuses `what` if its words come next.
    fn refuse(&mut self, phrase: &str, what: &str) -> Read<()> {
        let at = location(self.parser.peek_token_ref().span);
        if self.words(phrase) {
            let error = Error::not_supported(format!("{what} is not supported"));
            return Err(Failure::Refused(error.at(at)));
        }
        Ok(())
    }

    fn properties(&mut self) -> Parsed<Vec<(Ident, Expr)>> {
        if !self.words("with") {
            return Ok(Vec::new());
        }
        parenthesized(self.parser, |parser| {
            parser.parse_comma_separated(|parser| {
                let property = identifier(parser)?;
                parser.expect_token(&Token::Eq)?;
                Ok((property, parser.parse_expr()?))
            })
        })
    }

    /// No catalog has any, so the first of them is unknown.
    fn refuse_column_properties(&mut self) -> Read<()> {
        if !self.words("with") {
            return Ok(());
        }
        self.parser.expect_token(&Token::LParen)?;
        let name = identifier(self.parser)?;
        let error = Error::new(
            ErrorCode::InvalidColumnProperty,
            format!("Column property '{}' does not exist", name.value),
        );
        Err(Failure::Refused(error.at(location(name.span))))
    }

    fn name(&mut self) -> Parsed<Name> {
        let mut parts = vec![identifier(self.parser)?];
        while self.parser.consume_token(&Token::Period) {
            parts.push(identifier(self.parser)?);
        }
        Ok(parts)
    }

    fn at_query(&self) -> bool {
        let token = self.parser.peek_token_ref();
        token.token == Token::LParen
            || matches!(
                keyword_of(token),
                Keyword::SELECT | Keyword::WITH | Keyword::VALUES | Keyword::TABLE
            )
    }

    /// Whether a parenthesis comes next that does not open a query.
    fn at_list(&self) -> bool {
        let [open, first] = self.parser.peek_tokens_ref();
        open.token == Token::LParen
            && first.token != Token::LParen
            && keyword_of(first) != Keyword::SELECT
    }

    fn query(&mut self) -> Parsed<Box<Query>> {
        let mut query = self.parser.parse_query()?;
        (self.fill)(&mut query);
        Ok(query)
    }

    fn explainable(&mut self) -> Read<Kind> {
        if !self.words("explain") {
            return self.statement();
        }
        let explanation = self.explanation()?;
        self.refuse("prepare", "EXPLAIN PREPARE")?;
        Ok(Kind::Explain {
            explanation,
            statement: Box::new(self.statement()?),
        })
    }

    fn statement(&mut self) -> Read<Kind> {
        if self.at_query() {
            return Ok(Kind::Query(self.query()?));
        }
        if self.words("create or replace view") {
            return self.create_view(true);
        }
        if let Some(statement) = self.materialized_view_statement()? {
            return Ok(Kind::Materialized(Box::new(statement)));
        }
        self.refuse_other_statements()?;
        Ok(if let Some(kind) = self.session_statement()? {
            kind
        } else if let Some(statement) = self.index_statement()? {
            Kind::Index(Box::new(statement))
        } else if let Some(statement) = self.cache_statement()? {
            Kind::Cache(Box::new(statement))
        } else if let Some(statement) = self.cube_statement()? {
            Kind::Cube(Box::new(statement))
        } else if let Some(statement) = self.job_statement()? {
            Kind::Job(Box::new(statement))
        } else if self.words("show jobs") {
            Kind::ShowJobs
        } else if self.words("show create") {
            self.show_create()?
        } else if self.words("show stats") {
            self.show_stats()?
        } else if self.words("show") {
            self.show()?
        } else if self.words_before_name("describe input") {
            Kind::DescribeInput(identifier(self.parser)?.value)
        } else if self.words_before_name("describe output") {
            Kind::DescribeOutput(identifier(self.parser)?.value)
        } else if self.words("describe") || self.words("desc") {
            Kind::Show {
                subject: Subject::Columns(self.name()?),
                like: None,
            }
        } else if self.words("analyze") {
            self.analyze()?
        } else if self.words("create catalog") {
            self.create_catalog()?
        } else if self.words("drop catalog") {
            self.drop_catalog()?
        } else if self.words("create view") {
            self.create_view(false)?
        } else if self.words("drop view") {
            self.drop_view()?
        } else if self.words("create") {
            self.create()?
        } else if self.words("drop") {
            self.drop()?
        } else if self.words("insert") {
            let overwrite = self.words("overwrite");
            if overwrite {
                self.words("table");
            } else {
                self.expect("into")?;
            }
            Kind::Insert {
                name: self.name()?,
                columns: self.column_names()?,
                query: self.query()?,
                overwrite,
            }
        } else if self.words("alter table") {
            self.alter_table()?
        } else if self.words("comment on") {
            self.comment_on()?
        } else if let Some(change) = self.row_change()? {
            Kind::ChangeRows(Box::new(change))
        } else {
            expected(self.parser, "a statement")?
        })
    }

    fn refuse_other_statements(&mut self) -> Read<()> {
        for (first, seconds) in UNSUPPORTED {
            if seconds.is_empty() {
                self.refuse(first, &first.to_uppercase())?;
            }
            for second in *seconds {
                let phrase = format!("{first} {second}");
                self.refuse(&phrase, &phrase.to_uppercase())?;
            }
        }
        Ok(())
    }

    fn explanation(&mut self) -> Read<Explanation> {
        if self.words("analyze") {
            self.refuse("verbose", "EXPLAIN ANALYZE VERBOSE")?;
            return Ok(Explanation::Run);
        }
        let mut explanation = Explanation::Plan;
        if !self.at_list() {
            return Ok(explanation);
        }
        self.parser.advance_token();
        loop {
            for option in ["TYPE IO", "TYPE LOGICAL", "FORMAT JSON", "FORMAT GRAPHVIZ"] {
                self.refuse(option, &format!("EXPLAIN ({option})"))?;
            }
            if self.words("type validate") {
                explanation = Explanation::Validity;
            } else if !self.words("type distributed") && !self.words("format text") {
                expected::<()>(self.parser, "TYPE or FORMAT, with its value")?;
            }
            if !self.parser.consume_token(&Token::Comma) {
                self.parser.expect_token(&Token::RParen)?;
                return Ok(explanation);
            }
        }
    }

    fn show_create(&mut self) -> Parsed<Kind> {
        let objects = [
            ("schema", Object::Schema),
            ("table", Object::Table),
            ("view", Object::View),
            ("materialized view", Object::MaterializedView),
        ];
        match objects.into_iter().find(|(noun, _)| self.words(noun)) {
            Some((_, object)) => Ok(Kind::ShowCreate {
                object,
                name: self.name()?,
            }),
            None => expected(self.parser, "SCHEMA, TABLE, VIEW or MATERIALIZED VIEW"),
        }
    }

    fn show(&mut self) -> Parsed<Kind> {
        let subject = if self.words("catalogs") {
            Subject::Catalogs
        } else if self.words("schemas") {
            Subject::Schemas(self.names_place().then(|| self.name()).transpose()?)
        } else if self.words("tables") {
            Subject::Tables(self.names_place().then(|| self.name()).transpose()?)
        } else if self.words("columns") {
            if !self.names_place() {
                return expected(self.parser, "FROM or IN");
            }
            Subject::Columns(self.name()?)
        } else if self.words("functions") {
            Subject::Functions(self.names_place().then(|| self.name()).transpose()?)
        } else if self.words("session") {
            Subject::Session
        } else {
            return expected(
                self.parser,
                "CATALOGS, SCHEMAS, TABLES, COLUMNS, CREATE, FUNCTIONS, SESSION or STATS",
            );
        };
        let like = match self.string_after("like")? {
            Some(text) => Some(Pattern {
                text,
                escape: self.string_after("escape")?,
            }),
            None => None,
        };
        Ok(Kind::Show { subject, like })
    }

    fn names_place(&mut self) -> bool {
        self.words("from") || self.words("in")
    }

    fn string_after(&mut self, word: &str) -> Parsed<Option<String>> {
        self.words(word).then(|| string(self.parser)).transpose()
    }

    fn create(&mut self) -> Read<Kind> {
        let is_schema = self.schema_or_table()?;
        let if_not_exists = self.words("if not exists");
        let name = self.name()?;
        if is_schema {
            self.refuse("authorization", "AUTHORIZATION")?;
            return Ok(Kind::CreateSchema {
                name,
                if_not_exists,
                properties: self.properties()?,
            });
        }
        let columns = self.column_definitions()?;
        let aliases = match columns {
            Some(_) => None,
            None => self.column_names()?,
        };
        let (comment, properties) = (self.string_after("comment")?, self.properties()?);
        let contents = match columns {
            Some(columns) => TableContents::Columns(columns),
            None => {
                self.expect("as")?;
                TableContents::Query {
                    aliases,
                    query: self.query()?,
                    with_data: self.words("with data") || !self.words("with no data"),
                }
            }
        };
        Ok(Kind::CreateTable(TableDefinition {
            name,
            if_not_exists,
            contents,
            comment,
            properties,
        }))
    }

    fn schema_or_table(&mut self) -> Parsed<bool> {
        let is_schema = self.words("schema");
        if is_schema || self.words("table") {
            return Ok(is_schema);
        }
        expected(self.parser, "CATALOG, SCHEMA, TABLE or VIEW")
    }

    fn column_definitions(&mut self) -> Read<Option<Vec<ColumnDefinition>>> {
        let [_, _, third] = self.parser.peek_tokens_ref();
        if !self.at_list() || matches!(third.token, Token::Comma | Token::RParen) {
            return Ok(None);
        }
        self.parser.advance_token();
        let mut columns = Vec::new();
        while columns.is_empty() || self.parser.consume_token(&Token::Comma) {
            columns.push(self.column_definition()?);
            self.refuse_column_properties()?;
        }
        self.parser.expect_token(&Token::RParen)?;
        Ok(Some(columns))
    }

    fn column_definition(&mut self) -> Read<ColumnDefinition> {
        self.refuse("like", "CREATE TABLE LIKE")?;
        let name = identifier(self.parser)?;
        let ty = parse_type(self.parser)?;
        let nullable = !self.words("not null");
        let comment = self.string_after("comment")?;
        Ok(ColumnDefinition {
            name,
            ty,
            nullable,
            comment,
        })
    }

    fn column_names(&mut self) -> Parsed<Option<Vec<Ident>>> {
        self.at_list()
            .then(|| {
                parenthesized(self.parser, |parser| {
                    parser.parse_comma_separated(identifier)
                })
            })
            .transpose()
    }

    fn drop(&mut self) -> Read<Kind> {
        let is_schema = self.schema_or_table()?;
        let if_exists = self.words("if exists");
        let name = self.name()?;
        if !is_schema {
            return Ok(Kind::DropTable { name, if_exists });
        }
        self.refuse("cascade", "DROP SCHEMA CASCADE")?;
        self.words("restrict");
        Ok(Kind::DropSchema { name, if_exists })
    }
}
