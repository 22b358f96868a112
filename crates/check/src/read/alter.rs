//! `ALTER TABLE` and `ALTER VIEW`. What leaves the names and the columns alone is passed over.

use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_sql::grammar::{Parsed, identifier};

use super::Reader;
use super::tokens::is_any;
use crate::tree::{Body, Change, CreateView};

impl Reader<'_, '_> {
    pub(super) fn alter(&mut self) -> Parsed<Body> {
        let (if_exists, name) = (self.words("if exists"), self.name()?);
        if self.words("as") {
            return Ok(Body::CreateView(CreateView {
                name,
                is_temporary: false,
                aliases: Vec::new(),
                query: self.query()?,
            }));
        }
        let changes = match self.partition()?.is_empty() {
            true => self.changes()?,
            false => Vec::new(),
        };
        while !self.at_end() {
            self.skip();
        }
        Ok(Body::Alter {
            name,
            if_exists,
            changes,
        })
    }

    fn changes(&mut self) -> Parsed<Vec<Change>> {
        let others = [
            "partition",
            "partitions",
            "constraint",
            "primary",
            "watermark",
            "if",
        ];
        if is_any(self.parser.peek_nth_token_ref(1), &others) {
            return Ok(Vec::new());
        }
        if self.words("rename to") {
            Ok(vec![Change::Rename(self.name()?)])
        } else if self.any_word(&["rename column", "rename"]) {
            self.words("if exists");
            let (from, _) = (identifier(self.parser)?, self.expect("to")?);
            let to = identifier(self.parser)?;
            Ok(vec![Change::RenameColumn { from, to }])
        } else if self.any_word(&["add columns", "add column", "add"]) {
            self.words("if not exists");
            self.each(|this| Ok(Change::Add(this.column_definition()?)))
        } else if self.words("replace columns") {
            let added = self.each(|this| Ok(Change::Add(this.column_definition()?)))?;
            Ok([Change::ClearColumns].into_iter().chain(added).collect())
        } else if self.any_word(&["drop columns", "drop column", "drop"]) {
            let if_exists = self.words("if exists");
            self.each(|this| {
                Ok(Change::Drop {
                    column: identifier(this.parser)?,
                    if_exists,
                })
            })
        } else if self.words("modify") {
            self.each(|this| {
                let column = identifier(this.parser)?;
                Ok(Change::Redefine(
                    column.clone(),
                    this.definition_of(column)?,
                ))
            })
        } else if self.any_word(&["alter column", "change column", "change"]) {
            let column = identifier(self.parser)?;
            let definition = if self.any_word(&["set data type", "type"]) {
                self.definition_of(column.clone())?
            } else if is_any(
                self.parser.peek_token_ref(),
                &["set", "drop", "comment", "first", "after"],
            ) {
                return Ok(Vec::new());
            } else {
                self.column_definition()?
            };
            Ok(vec![Change::Redefine(column, definition)])
        } else {
            Ok(Vec::new())
        }
    }

    /// A list, in parentheses or not. Constraints and the fields of a row are left out.
    fn each(&mut self, change: impl Fn(&mut Self) -> Parsed<Change>) -> Parsed<Vec<Change>> {
        let (is_enclosed, mut changes) = (self.parser.consume_token(&Token::LParen), Vec::new());
        loop {
            match self.at_constraint() || self.parser.peek_nth_token_ref(1).token == Token::Period {
                true => self.pass_element(),
                false => changes.push(change(self)?),
            }
            if !self.parser.consume_token(&Token::Comma) {
                break;
            }
        }
        if is_enclosed {
            self.parser.expect_token(&Token::RParen)?;
        }
        Ok(changes)
    }
}
