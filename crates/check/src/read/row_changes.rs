//! `DELETE`, `UPDATE` and `MERGE`.

use datafusion::sql::sqlparser::ast::Ident;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_sql::grammar::{Parsed, expected, identifier};

use super::Reader;
use super::tokens::{is_any, is_name};
use crate::tree::{Body, RowChange, When};

impl Reader<'_, '_> {
    pub(super) fn delete(&mut self) -> Parsed<Body> {
        let mut change = self.target()?;
        change.condition = self.expression_after("where")?;
        Ok(Body::ChangeRows(change))
    }

    pub(super) fn update(&mut self) -> Parsed<Body> {
        let mut change = self.target()?;
        change.clauses.push(self.assignments()?);
        change.condition = self.expression_after("where")?;
        Ok(Body::ChangeRows(change))
    }

    pub(super) fn merge(&mut self) -> Parsed<Body> {
        let mut change = self.target()?;
        self.expect("using")?;
        change.source = Some(self.filled(Parser::parse_table_factor)?);
        self.expect("on")?;
        change.condition = Some(self.expression()?);
        while change.clauses.is_empty() || !self.at_end() {
            self.expect("when")?;
            change.clauses.push(self.when()?);
        }
        Ok(Body::ChangeRows(change))
    }

    fn target(&mut self) -> Parsed<Box<RowChange>> {
        let table = self.name()?;
        let next = self.parser.peek_token_ref();
        let has_alias = is_name(next) && !is_any(next, &["set", "using", "where"]);
        self.words("as");
        Ok(Box::new(RowChange {
            table,
            alias: has_alias.then(|| identifier(self.parser)).transpose()?,
            source: None,
            condition: None,
            clauses: Vec::new(),
        }))
    }

    fn when(&mut self) -> Parsed<When> {
        let is_unmatched = self.words("not");
        self.expect("matched")?;
        let lacks_source = !self.words("by target") && self.words("by source");
        let condition = self.expression_after("and")?;
        self.expect("then")?;
        let span = Some(self.parser.peek_token_ref().span);
        let clause = if self.words("insert") {
            self.insertion()?
        } else if self.words("update") {
            self.assignments()?
        } else if self.words("delete") {
            When {
                columns: Some(Vec::new()),
                values: Some(Vec::new()),
                ..When::default()
            }
        } else {
            return expected(self.parser, "INSERT, UPDATE or DELETE");
        };
        Ok(When {
            span,
            lacks_target: is_unmatched && !lacks_source,
            lacks_source,
            condition,
            ..clause
        })
    }

    fn insertion(&mut self) -> Parsed<When> {
        if self.parser.consume_token(&Token::Mul) {
            return Ok(When::default());
        }
        let columns = self
            .at_list()
            .then(|| self.list(Self::assigned_column))
            .transpose()?;
        self.expect("values")?;
        Ok(When {
            columns,
            values: Some(self.list(Self::expression)?),
            ..When::default()
        })
    }

    fn assignments(&mut self) -> Parsed<When> {
        self.expect("set")?;
        if self.parser.consume_token(&Token::Mul) {
            return Ok(When::default());
        }
        let (mut columns, mut values) = (Vec::new(), Vec::new());
        while columns.is_empty() || self.parser.consume_token(&Token::Comma) {
            columns.push(self.assigned_column()?);
            self.parser.expect_token(&Token::Eq)?;
            values.push(self.expression()?);
        }
        Ok(When {
            columns: Some(columns),
            values: Some(values),
            ..When::default()
        })
    }

    /// Spark lets the table's alias come before it.
    fn assigned_column(&mut self) -> Parsed<Ident> {
        let mut column = identifier(self.parser)?;
        while self.parser.consume_token(&Token::Period) {
            column = identifier(self.parser)?;
        }
        Ok(column)
    }
}
