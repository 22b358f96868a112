//! The grammar of `ANALYZE` and `SHOW STATS`, after those words.

use datafusion::sql::sqlparser::tokenizer::Token;

use super::Reader;
use crate::syntax::Kind;
use crate::syntax::dialect::Parsed;

impl Reader<'_, '_> {
    pub(super) fn analyze(&mut self) -> Parsed<Kind> {
        let name = self.name()?;
        let properties = self.properties()?;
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
