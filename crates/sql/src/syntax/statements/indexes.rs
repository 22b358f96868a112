//! openLooKeng's grammar of `CREATE`, `SHOW`, `UPDATE` and `DROP INDEX`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::IndexKind;

use super::Reader;
use crate::syntax::Name;
use crate::syntax::dialect::Parsed;
use crate::syntax::keywords::is_word;
use crate::syntax::primary::{expected, identifier, parenthesized};

#[derive(Debug, Clone)]
pub(crate) enum IndexStatement {
    Create(Box<IndexDefinition>),
    Show {
        name: Option<Ident>,
        if_exists: bool,
    },
    Update {
        name: Ident,
        if_exists: bool,
    },
    Drop {
        name: Ident,
        if_exists: bool,
        partitions: Option<Box<Expr>>,
    },
}

#[derive(Debug, Clone)]
pub(crate) struct IndexDefinition {
    pub name: Ident,
    pub if_not_exists: bool,
    pub kind: IndexKind,
    pub table: Name,
    pub columns: Vec<Ident>,
    pub properties: Vec<(Ident, Expr)>,
    pub partitions: Option<Expr>,
}

impl Reader<'_, '_> {
    pub(super) fn index_statement(&mut self) -> Parsed<Option<IndexStatement>> {
        let [_, _, third] = self.parser.peek_tokens_ref();
        // A table may be called `index`.
        let may_name_index = matches!(third.token, Token::Word(_)) && !is_word(third, "set");
        Ok(Some(if self.words("create index") {
            IndexStatement::Create(Box::new(self.index_definition()?))
        } else if self.words("show index") || self.words("show indexes") {
            let if_exists = self.words("if exists");
            let has_name = self.parser.peek_token_ref().token != Token::EOF;
            let name = has_name.then(|| identifier(self.parser)).transpose()?;
            IndexStatement::Show { name, if_exists }
        } else if may_name_index && self.words("update index") {
            IndexStatement::Update {
                if_exists: self.words("if exists"),
                name: identifier(self.parser)?,
            }
        } else if self.words("drop index") {
            IndexStatement::Drop {
                if_exists: self.words("if exists"),
                name: identifier(self.parser)?,
                partitions: self.expression_after("where")?.map(Box::new),
            }
        } else {
            return Ok(None);
        }))
    }

    fn index_definition(&mut self) -> Parsed<IndexDefinition> {
        let (if_not_exists, name) = (self.words("if not exists"), identifier(self.parser)?);
        let has_kind = self.words("using");
        let Some(kind) =
            (IndexKind::ALL.into_iter()).find(|kind| has_kind && self.words(kind.name()))
        else {
            return expected(
                self.parser,
                "USING and one of BLOOM, MINMAX, BITMAP and BTREE",
            );
        };
        self.expect("on")?;
        Ok(IndexDefinition {
            name,
            if_not_exists,
            kind,
            table: self.name()?,
            columns: parenthesized(self.parser, |parser| {
                parser.parse_comma_separated(identifier)
            })?,
            properties: self.properties()?,
            partitions: self.expression_after("where")?,
        })
    }
}
