//! The grammar of statements about the session: settings, transactions, prepared statements, calls.

use datafusion::sql::sqlparser::ast::Expr;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::{Error, Isolation, Transaction};

use super::{Failure, Read, Reader};
use crate::syntax::dialect::Parsed;
use crate::syntax::errors::syntax_error;
use crate::syntax::primary::{expected, identifier, string};
use crate::syntax::{Argument, Executable, Kind, location};

impl Reader<'_, '_> {
    /// `None` if some other statement comes next.
    pub(super) fn session_statement(&mut self) -> Read<Option<Kind>> {
        Ok(Some(if self.words("use") {
            Kind::Use(self.name()?)
        } else if self.words("set time zone") {
            Kind::SetTimeZone(if self.words("local") {
                None
            } else {
                Some(Box::new(self.parser.parse_expr()?))
            })
        } else if self.words("set") {
            self.expect("session")?;
            let name = self.name()?;
            self.parser.expect_token(&Token::Eq)?;
            Kind::SetSession {
                name,
                value: Box::new(self.parser.parse_expr()?),
            }
        } else if self.words("reset") {
            self.expect("session")?;
            Kind::ResetSession(self.name()?)
        } else if self.words("start") {
            self.expect("transaction")?;
            Kind::StartTransaction(self.transaction_modes()?)
        } else if self.words("begin work") || self.words("begin transaction") || self.words("begin")
        {
            Kind::StartTransaction(self.transaction_modes()?)
        } else if self.words("commit work") || self.words("commit") {
            Kind::EndTransaction("COMMIT")
        } else if self.words("rollback work") || self.words("rollback") {
            Kind::EndTransaction("ROLLBACK")
        } else if self.words("prepare") {
            self.prepare()?
        } else if self.words("deallocate") {
            self.expect("prepare")?;
            Kind::Deallocate(identifier(self.parser)?.value)
        } else if self.words("execute") {
            self.execute()?
        } else if self.words("call") {
            self.call()?
        } else {
            return Ok(None);
        }))
    }

    /// PostgreSQL's drivers leave out the commas.
    fn transaction_modes(&mut self) -> Read<Transaction> {
        let (mut isolation, mut read_only) = (None, None);
        let mut more = self.parser.peek_token_ref().token != Token::EOF;
        while more {
            let at = location(self.parser.peek_token_ref().span);
            let repeated = if self.words("isolation level") {
                let Some(level) = Isolation::ALL
                    .into_iter()
                    .find(|level| self.words(level.name()))
                else {
                    return Ok(expected(self.parser, "an isolation level")?);
                };
                isolation.replace(level).map(|_| "isolation levels")
            } else if self.words("read only") {
                read_only.replace(true).map(|_| "read modes")
            } else if self.words("read write") {
                read_only.replace(false).map(|_| "read modes")
            } else {
                expected(self.parser, "ISOLATION LEVEL, READ ONLY or READ WRITE")?
            };
            if let Some(what) = repeated {
                let error = syntax_error(format!("Multiple transaction {what} specified"));
                return Err(Failure::Refused(error.at(at)));
            }
            more = self.parser.consume_token(&Token::Comma)
                || self.parser.peek_token_ref().token != Token::EOF;
        }
        Ok(Transaction {
            read_only: read_only.unwrap_or_default(),
            isolation: isolation.unwrap_or_default(),
        })
    }

    fn prepare(&mut self) -> Read<Kind> {
        let name = identifier(self.parser)?.value;
        self.expect("from")?;
        let start = location(self.parser.peek_token_ref().span);
        if let Some(word) = ["PREPARE", "EXECUTE", "DEALLOCATE"]
            .into_iter()
            .find(|word| self.words(word))
        {
            let message = format!("Invalid statement type for prepared statement: {word}");
            return Err(Failure::Refused(Error::not_supported(message).at(start)));
        }
        self.explainable()?;
        Ok(Kind::Prepare { name, start })
    }

    fn execute(&mut self) -> Parsed<Kind> {
        let [_, second] = self.parser.peek_tokens_ref();
        let (is_string, at) = (
            matches!(second.token, Token::SingleQuotedString(_)),
            location(second.span),
        );
        let statement = if is_string && self.words("immediate") {
            Executable::Text(string(self.parser)?, at)
        } else {
            Executable::Prepared(identifier(self.parser)?.value)
        };
        let arguments: Vec<Expr> = if self.words("using") {
            self.parser.parse_comma_separated(Parser::parse_expr)?
        } else {
            Vec::new()
        };
        Ok(Kind::Execute {
            statement,
            arguments,
        })
    }

    fn call(&mut self) -> Parsed<Kind> {
        let name = self.name()?;
        let arguments = self.arguments()?;
        Ok(Kind::Call { name, arguments })
    }

    pub(super) fn arguments(&mut self) -> Parsed<Vec<Argument>> {
        self.parser.expect_token(&Token::LParen)?;
        let arguments = self
            .parser
            .parse_comma_separated0(argument, Token::RParen)?;
        self.parser.expect_token(&Token::RParen)?;
        Ok(arguments)
    }
}

fn argument(parser: &mut Parser) -> Parsed<Argument> {
    let mut name = None;
    if parser.peek_nth_token_ref(1).token == Token::RArrow {
        name = Some(identifier(parser)?);
        parser.advance_token();
    }
    Ok(Argument {
        name,
        value: parser.parse_expr()?,
    })
}
