//! openLooKeng's grammar of the statements on cubes.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Reader;
use crate::cube::Function;
use crate::syntax::Name;
use crate::syntax::dialect::Parsed;
use crate::syntax::primary::{expected, identifier, parenthesized, words};

#[derive(Debug, Clone)]
pub(crate) enum CubeStatement {
    Create(Box<CubeDefinition>),
    Insert {
        name: Name,
        overwrite: bool,
        rows: Option<Box<Expr>>,
    },
    Reload {
        name: Name,
        if_exists: bool,
    },
    Drop {
        name: Name,
        if_exists: bool,
    },
    /// Those of one table, or all.
    Show(Option<Name>),
    ShowCreate(Name),
}

/// With no column, `count(*)`.
type Call = (Function, Option<Ident>);

#[derive(Debug, Clone, Default)]
pub(crate) struct CubeDefinition {
    pub name: Name,
    pub if_not_exists: bool,
    pub table: Name,
    pub aggregations: Vec<Call>,
    pub dimensions: Vec<Ident>,
    pub filter: Option<Expr>,
    pub properties: Vec<(Ident, Expr)>,
    pub rows: Option<Expr>,
}

impl Reader<'_, '_> {
    pub(super) fn cube_statement(&mut self) -> Parsed<Option<CubeStatement>> {
        let overwrite = self.words("insert overwrite cube");
        Ok(Some(if overwrite || self.words("insert into cube") {
            CubeStatement::Insert {
                name: self.name()?,
                overwrite,
                rows: self.expression_after("where")?.map(Box::new),
            }
        } else if self.words("create cube") {
            CubeStatement::Create(Box::new(self.cube_definition()?))
        } else if self.words("reload cube") {
            CubeStatement::Reload {
                if_exists: self.words("if exists"),
                name: self.name()?,
            }
        } else if self.words("drop cube") {
            CubeStatement::Drop {
                if_exists: self.words("if exists"),
                name: self.name()?,
            }
        } else if self.words("show cubes") {
            CubeStatement::Show(self.words("for").then(|| self.name()).transpose()?)
        } else if self.words("show create cube") {
            CubeStatement::ShowCreate(self.name()?)
        } else {
            return Ok(None);
        }))
    }

    fn cube_definition(&mut self) -> Parsed<CubeDefinition> {
        let mut cube = CubeDefinition {
            if_not_exists: self.words("if not exists"),
            name: self.name()?,
            ..CubeDefinition::default()
        };
        self.expect("on")?;
        cube.table = self.name()?;
        self.expect("with")?;
        self.parser.expect_token(&Token::LParen)?;
        let mut dimensions = None;
        loop {
            if cube.aggregations.is_empty() && self.is_assigned("aggregations")? {
                cube.aggregations =
                    parenthesized(self.parser, |it| it.parse_comma_separated(call))?;
            } else if dimensions.is_none() && self.is_assigned("group")? {
                let names = |it: &mut Parser| it.parse_comma_separated0(identifier, Token::RParen);
                dimensions = Some(parenthesized(self.parser, names)?);
            } else if cube.filter.is_none() && self.is_assigned("filter")? {
                cube.filter = Some(self.filled(Parser::parse_expr)?);
            } else {
                let property = identifier(self.parser)?;
                self.parser.expect_token(&Token::Eq)?;
                cube.properties.push((property, self.parser.parse_expr()?));
            }
            if !self.parser.consume_token(&Token::Comma) {
                break;
            }
        }
        let Some(dimensions) = dimensions.filter(|_| !cube.aggregations.is_empty()) else {
            return expected(self.parser, "both AGGREGATIONS = (…) and GROUP = (…)");
        };
        self.parser.expect_token(&Token::RParen)?;
        Ok(CubeDefinition {
            dimensions,
            rows: self.expression_after("where")?,
            ..cube
        })
    }

    fn is_assigned(&mut self, word: &str) -> Parsed<bool> {
        Ok(self.words(word) && self.parser.expect_token(&Token::Eq).map(|_| true)?)
    }
}

fn call(parser: &mut Parser) -> Parsed<Call> {
    let named = Function::NAMED
        .into_iter()
        .find(|it| words(parser, &[it.name()]));
    let Some(function) = named else {
        return expected(parser, "COUNT, SUM, AVG, MIN or MAX");
    };
    parenthesized(parser, |parser| {
        let call = match function {
            Function::Count if parser.consume_token(&Token::Mul) => (function, None),
            Function::Count if words(parser, &["distinct"]) => {
                (Function::CountDistinct, Some(identifier(parser)?))
            }
            _ => (function, Some(identifier(parser)?)),
        };
        match parser.peek_token_ref().token {
            Token::RParen => Ok(call),
            _ => expected(parser, "')', since a cube aggregates plain columns"),
        }
    })
}
