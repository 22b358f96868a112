//! The grammar of `ALTER TABLE` and `COMMENT ON`, after those words.

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident};
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::Error;

use super::{Failure, Read, Reader};
use crate::syntax::dialect::Parsed;
use crate::syntax::primary::{expected, identifier, string};
use crate::syntax::types::parse_type;
use crate::syntax::{Argument, ColumnDefinition, Kind, Name, location};

#[derive(Debug, Clone)]
pub(crate) enum Alteration {
    Rename(Name),
    AddColumn {
        column: ColumnDefinition,
        properties: Vec<(Ident, Expr)>,
        if_not_exists: bool,
    },
    DropColumn {
        column: Ident,
        if_exists: bool,
    },
    RenameColumn {
        column: Ident,
        to: Ident,
        if_exists: bool,
    },
    SetColumnType {
        column: Ident,
        ty: DataType,
    },
    /// No value is `DEFAULT`.
    SetProperties(Vec<(Ident, Option<Expr>)>),
    SetComment(Option<String>),
    SetViewComment(Option<String>),
    SetColumnComment {
        column: Ident,
        comment: Option<String>,
    },
    Execute {
        procedure: Ident,
        arguments: Vec<Argument>,
    },
}

impl Reader<'_, '_> {
    pub(super) fn alter_table(&mut self) -> Read<Kind> {
        Ok(Kind::AlterTable {
            if_exists: self.words("if exists"),
            name: self.name()?,
            alteration: Box::new(self.alteration()?),
        })
    }

    fn alteration(&mut self) -> Read<Alteration> {
        self.refuse("set authorization", "SET AUTHORIZATION")?;
        Ok(if self.words("rename to") {
            Alteration::Rename(self.name()?)
        } else if self.words("add column") {
            let if_not_exists = self.words("if not exists");
            self.refuse_field()?;
            let column = self.column_definition()?;
            Alteration::AddColumn {
                column,
                properties: self.properties()?,
                if_not_exists,
            }
        } else if self.words("drop column") {
            let if_exists = self.words("if exists");
            let column = self.column()?;
            Alteration::DropColumn { column, if_exists }
        } else if self.words("rename column") {
            let (if_exists, column) = (self.words("if exists"), self.column()?);
            self.expect("to")?;
            let to = identifier(self.parser)?;
            Alteration::RenameColumn {
                column,
                to,
                if_exists,
            }
        } else if self.words("alter column") {
            let column = self.column()?;
            self.expect("set data type")?;
            let ty = parse_type(self.parser)?;
            Alteration::SetColumnType { column, ty }
        } else if self.words("set properties") {
            let mut properties = vec![self.property_assignment()?];
            while self.parser.consume_token(&Token::Comma) {
                properties.push(self.property_assignment()?);
            }
            Alteration::SetProperties(properties)
        } else if self.words("execute") {
            let procedure = identifier(self.parser)?;
            let arguments = match self.parser.peek_token_ref().token {
                Token::LParen => self.arguments()?,
                _ => Vec::new(),
            };
            self.refuse("where", "ALTER TABLE EXECUTE with WHERE")?;
            Alteration::Execute {
                procedure,
                arguments,
            }
        } else {
            let choices = "RENAME TO, ADD COLUMN, DROP COLUMN, RENAME COLUMN, ALTER COLUMN, SET PROPERTIES or EXECUTE";
            expected(self.parser, choices)?
        })
    }

    fn column(&mut self) -> Read<Ident> {
        self.refuse_field()?;
        Ok(identifier(self.parser)?)
    }

    fn refuse_field(&self) -> Read<()> {
        let [name, next] = self.parser.peek_tokens_ref();
        if next.token == Token::Period {
            let error = Error::not_supported("Altering a field of a row is not supported");
            return Err(Failure::Refused(error.at(location(name.span))));
        }
        Ok(())
    }

    fn property_assignment(&mut self) -> Parsed<(Ident, Option<Expr>)> {
        let name = identifier(self.parser)?;
        self.parser.expect_token(&Token::Eq)?;
        let value = (!self.words("default")).then(|| self.parser.parse_expr());
        Ok((name, value.transpose()?))
    }

    pub(super) fn comment_on(&mut self) -> Parsed<Kind> {
        let is_column = self.words("column");
        let is_view = !is_column && self.words("view");
        if !is_column && !is_view && !self.words("table") {
            return expected(self.parser, "TABLE, VIEW or COLUMN");
        }
        let mut name = self.name()?;
        if is_column && name.len() == 1 {
            return expected(self.parser, "the column's name after that of its table");
        }
        self.expect("is")?;
        let comment = (!self.words("null")).then(|| string(self.parser));
        let comment = comment.transpose()?;
        let alteration = match name.pop_if(|_| is_column) {
            Some(column) => Alteration::SetColumnComment { column, comment },
            None if is_view => Alteration::SetViewComment(comment),
            None => Alteration::SetComment(comment),
        };
        Ok(Kind::AlterTable {
            name,
            if_exists: false,
            alteration: Box::new(alteration),
        })
    }
}
