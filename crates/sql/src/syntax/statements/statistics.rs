//! The grammar of `ANALYZE` and `SHOW STATS`, after those words.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Reader;
use crate::syntax::Kind;
use crate::syntax::dialect::Parsed;
use crate::syntax::primary::{identifier, parenthesized};

impl Reader<'_, '_> {
    pub(super) fn analyze(&mut self) -> Parsed<Kind> {
        let name = self.name()?;
        let mut properties = Vec::new();
        if self.words("with") {
            properties = parenthesized(self.parser, |parser| {
                parser.parse_comma_separated(|parser| {
                    let property = identifier(parser)?;
                    parser.expect_token(&Token::Eq)?;
                    Ok((property, parser.parse_expr()?))
                })
            })?;
        }
        Ok(Kind::Analyze { name, properties })
    }

    pub(super) fn show_stats(&mut self) -> Parsed<Kind> {
        self.expect("for")?;
        Ok(if self.parser.peek_token_ref().token == Token::LParen {
            Kind::ShowQueryStats(self.query()?)
        } else {
            Kind::ShowTableStats(self.name()?)
        })
    }
}
