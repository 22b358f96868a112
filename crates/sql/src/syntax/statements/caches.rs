//! openLooKeng's grammar of `CACHE TABLE`, `SHOW CACHE`, `DROP CACHE` and `REFRESH META CACHE`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::tokenizer::Token;

use super::Reader;
use crate::syntax::Name;
use crate::syntax::dialect::Parsed;
use crate::syntax::primary::identifier;

#[derive(Debug, Clone)]
pub(crate) enum CacheStatement {
    Add {
        table: Name,
        partitions: Option<Expr>,
    },
    Drop {
        table: Name,
        if_exists: bool,
        partitions: Option<Expr>,
    },
    Show(Option<Name>),
    RefreshMetadata(Option<Ident>),
}

impl Reader<'_, '_> {
    pub(super) fn cache_statement(&mut self) -> Parsed<Option<CacheStatement>> {
        Ok(Some(if self.words("cache table") {
            CacheStatement::Add {
                table: self.name()?,
                partitions: self.expression_after("where")?,
            }
        } else if self.words("drop cache") {
            CacheStatement::Drop {
                if_exists: self.words("if exists"),
                table: self.name()?,
                partitions: self.expression_after("where")?,
            }
        } else if self.words("show cache") {
            let has_name = self.parser.peek_token_ref().token != Token::EOF;
            CacheStatement::Show(has_name.then(|| self.name()).transpose()?)
        } else if self.words("refresh meta cache") {
            let catalog = self.words("for").then(|| identifier(self.parser));
            CacheStatement::RefreshMetadata(catalog.transpose()?)
        } else {
            return Ok(None);
        }))
    }
}
