//! Bounds the depth of the syntax tree from the tokens, before anything recursive builds it.

use datafusion::sql::sqlparser::keywords::Keyword::*;
use datafusion::sql::sqlparser::tokenizer::{Token, TokenWithSpan};
use tributary_spi::Result;

use super::keywords::keyword_of;
use super::location;
use crate::limits::{self, Budget};

/// The inside of a pair of brackets or of a `CASE`. Commas, `AND`, `OR` and the words that start
/// clauses cut it into terms; a term is as deep as its operators and its deepest bracket together.
#[derive(Default)]
struct Level {
    operators: usize,
    deepest_bracket: usize,
    deepest_term: usize,
    in_between: bool,
}

impl Level {
    fn term_depth(&self) -> usize {
        self.operators + self.deepest_bracket
    }

    fn depth(&self) -> usize {
        self.deepest_term.max(self.term_depth())
    }
}

struct Gauge {
    current: Level,
    enclosing: Vec<Level>,
    set_operations: Budget,
}

pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<()> {
    let mut gauge = Gauge {
        current: Level::default(),
        enclosing: Vec::new(),
        set_operations: Budget::new(limits::SET_OPERATIONS),
    };
    tokens.iter().try_for_each(|token| {
        gauge
            .read(token)
            .map_err(|error| error.at(location(token.span)))
    })
}

impl Gauge {
    fn read(&mut self, token: &TokenWithSpan) -> Result<()> {
        match (&token.token, keyword_of(token)) {
            (Token::LBracket, _) => {
                self.current.operators += 1;
                self.open()?;
            }
            (Token::LParen, _) | (_, CASE) => self.open()?,
            (Token::RParen | Token::RBracket, _) | (_, END) => self.close(),
            (_, AND) if self.current.in_between => self.current.in_between = false,
            (_, BETWEEN) => {
                self.current.in_between = true;
                self.current.operators += 1;
            }
            (_, UNION | INTERSECT | EXCEPT) => {
                self.set_operations.spend(1)?;
                self.end_term();
            }
            (Token::Comma, _) | (_, AND | OR | WHEN | THEN | ELSE | JOIN | WHERE | HAVING | BY) => {
                self.end_term();
            }
            (_, NOT | IS | IN | LIKE | AT) => self.current.operators += 1,
            (Token::Word(_) | Token::Number(..) | Token::SingleQuotedString(_) | Token::EOF, _) => {
            }
            (Token::Period, _) => {}
            _ => self.current.operators += 1,
        }
        limits::OPERATOR_CHAIN.check(self.current.term_depth())
    }

    fn open(&mut self) -> Result<()> {
        self.enclosing.push(std::mem::take(&mut self.current));
        limits::NESTING.check(self.enclosing.len())
    }

    fn close(&mut self) {
        if let Some(outer) = self.enclosing.pop() {
            let inner = std::mem::replace(&mut self.current, outer);
            self.current.deepest_bracket = self.current.deepest_bracket.max(inner.depth());
        }
    }

    fn end_term(&mut self) {
        self.current = Level {
            deepest_term: self.current.depth(),
            ..Level::default()
        };
    }
}
