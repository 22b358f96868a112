//! The grammar of `DELETE`, `UPDATE` and `MERGE`. The first two are a `MERGE` with no source.

use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::sql::sqlparser::ast::{
    Expr, Ident, Query, TableFactor, Visit, VisitMut, Visitor, VisitorMut,
};
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::ChangeKind;

use super::Reader;
use crate::syntax::Name;
use crate::syntax::dialect::Parsed;
use crate::syntax::keywords::is_word;
use crate::syntax::primary::{expected, identifier, parenthesized};

#[derive(Debug, Clone)]
pub(crate) struct RowChange {
    pub kind: ChangeKind,
    pub table: Name,
    pub alias: Option<Ident>,
    pub source: Option<TableFactor>,
    /// `WHERE`, or the `ON` of a source.
    pub condition: Option<Expr>,
    /// The first that applies to a row counts.
    pub clauses: Vec<When>,
}

#[derive(Debug, Clone)]
pub(crate) struct When {
    pub condition: Option<Expr>,
    pub action: Action,
    /// `None` for all the table's.
    pub columns: Option<Vec<Ident>>,
    pub values: Vec<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Action {
    Delete,
    Update,
    Insert,
}

impl When {
    fn delete() -> Self {
        Self {
            condition: None,
            action: Action::Delete,
            columns: Some(Vec::new()),
            values: Vec::new(),
        }
    }
}

impl Visit for RowChange {
    fn visit<V: Visitor>(&self, visitor: &mut V) -> ControlFlow<V::Break> {
        Visit::visit(&self.source, visitor)?;
        Visit::visit(&self.condition, visitor)?;
        self.clauses.iter().try_for_each(|clause| {
            Visit::visit(&clause.condition, visitor)?;
            Visit::visit(&clause.values, visitor)
        })
    }
}

impl Reader<'_, '_> {
    pub(super) fn row_change(&mut self) -> Parsed<Option<RowChange>> {
        let (kind, table, clause) = if self.words("delete") {
            self.expect("from")?;
            (ChangeKind::Delete, self.name()?, When::delete())
        } else if self.words("update") {
            (ChangeKind::Update, self.name()?, self.assignments()?)
        } else if self.words("merge") {
            return self.merge().map(Some);
        } else {
            return Ok(None);
        };
        Ok(Some(RowChange {
            kind,
            table,
            alias: None,
            source: None,
            condition: self.expression_after("where")?,
            clauses: vec![clause],
        }))
    }

    fn merge(&mut self) -> Parsed<RowChange> {
        self.expect("into")?;
        let table = self.name()?;
        let has_alias = self.words("as") || !is_word(self.parser.peek_token_ref(), "using");
        let alias = has_alias.then(|| identifier(self.parser)).transpose()?;
        self.expect("using")?;
        let source = self.filled(Parser::parse_table_factor)?;
        self.expect("on")?;
        let condition = self.filled(Parser::parse_expr)?;
        self.expect("when")?;
        let mut clauses = vec![self.when()?];
        while self.words("when") {
            clauses.push(self.when()?);
        }
        Ok(RowChange {
            kind: ChangeKind::Merge,
            table,
            alias,
            source: Some(source),
            condition: Some(condition),
            clauses,
        })
    }

    fn when(&mut self) -> Parsed<When> {
        let is_matched = !self.words("not");
        self.expect("matched")?;
        let condition = self.expression_after("and")?;
        self.expect("then")?;
        let clause = if !is_matched {
            self.insertion()?
        } else if self.words("update") {
            self.assignments()?
        } else if self.words("delete") {
            When::delete()
        } else {
            return expected(self.parser, "UPDATE or DELETE");
        };
        Ok(When {
            condition,
            ..clause
        })
    }

    fn insertion(&mut self) -> Parsed<When> {
        self.expect("insert")?;
        let columns = self.column_names()?;
        self.expect("values")?;
        let values = self.filled(|parser| {
            parenthesized(parser, |parser| {
                parser.parse_comma_separated(Parser::parse_expr)
            })
        })?;
        Ok(When {
            condition: None,
            action: Action::Insert,
            columns,
            values,
        })
    }

    fn assignments(&mut self) -> Parsed<When> {
        self.expect("set")?;
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        while columns.is_empty() || self.parser.consume_token(&Token::Comma) {
            columns.push(identifier(self.parser)?);
            self.parser.expect_token(&Token::Eq)?;
            values.push(self.filled(Parser::parse_expr)?);
        }
        Ok(When {
            condition: None,
            action: Action::Update,
            columns: Some(columns),
            values,
        })
    }

    pub(super) fn expression_after(&mut self, word: &str) -> Parsed<Option<Expr>> {
        let expression = self.words(word).then(|| self.filled(Parser::parse_expr));
        expression.transpose()
    }
}

impl<'p> Reader<'_, 'p> {
    /// What `parse` reads, with its subqueries in place of their stubs.
    pub(super) fn filled<T: VisitMut>(
        &mut self,
        parse: impl FnOnce(&mut Parser<'p>) -> Parsed<T>,
    ) -> Parsed<T> {
        let mut parsed = parse(self.parser)?;
        let ControlFlow::Continue(()) = VisitMut::visit(&mut parsed, self);
        Ok(parsed)
    }
}

impl VisitorMut for Reader<'_, '_> {
    type Break = Infallible;

    fn post_visit_query(&mut self, query: &mut Query) -> ControlFlow<Infallible> {
        (self.fill)(query);
        ControlFlow::Continue(())
    }
}
