//! `CREATE TABLE` and `CREATE VIEW`. How a table is stored is passed over.

use datafusion::sql::sqlparser::ast::{Expr, Ident, Value, visit_expressions};
use datafusion::sql::sqlparser::tokenizer::Token;
use tributary_spi::{Column, SqlType};
use tributary_sql::grammar::{self, Parsed, expected, identifier, string};

use super::tokens::{is_any, is_name, is_word};
use super::{Dialect, Reader, types};
use crate::tree::{Body, ColumnDefinition, CreateTable, CreateView, fold};

/// The words of the clauses that are passed over, so that any other is still a syntax error.
#[rustfmt::skip]
const STORAGE_WORDS: &[&str] = &[
    "buckets", "by", "cluster", "clustered", "collection", "comment", "defined", "definer", "delimited",
    "directories", "distributed", "escaped", "fields", "format", "grace", "hash", "inputformat", "interval",
    "into", "invoker", "items", "keys", "lines", "location", "map", "null", "on", "options", "outputformat",
    "period", "range", "row", "security", "serde", "serdeproperties", "skewed", "sorted", "stored",
    "tblproperties", "terminated", "with", "day", "hour", "minute", "second", "lifecycle",
    "disable", "rewrite", "partitioned", "schema", "evolution", "binding", "compensation",
];

impl Reader<'_, '_> {
    pub(super) fn create_table(&mut self, is_temporary: bool) -> Parsed<Body> {
        let mut table = CreateTable {
            is_temporary,
            if_not_exists: self.words("if not exists"),
            name: self.name()?,
            ..CreateTable::default()
        };
        if self.at_list() {
            self.list(|this| this.table_element(&mut table))?;
        }
        while !self.at_end() && !self.at_query() {
            if self.words("like") {
                table.like.push(self.name()?);
            } else if self.any_word(&["partitioned by spec", "partitioned by"]) {
                self.list(|this| this.partition_key(&mut table))?;
            } else if self.any_word(&["with", "tblproperties"]) {
                if self.next_is(Token::LParen) {
                    self.list(|this| this.table_property(&mut table))?;
                }
            } else {
                self.pass_storage_clause()?;
            }
        }
        if !self.at_end() {
            self.words("as");
            table.query = Some(self.query()?);
            self.any_word(&["with data", "with no data"]);
        }
        Ok(Body::CreateTable(Box::new(table)))
    }

    pub(super) fn create_view(&mut self, is_temporary: bool) -> Parsed<Body> {
        self.words("if not exists");
        let (name, mut aliases) = (self.name()?, Vec::new());
        if self.at_list() {
            aliases = self.list(|this| {
                let alias = identifier(this.parser)?;
                this.pass_element();
                Ok(alias)
            })?;
        }
        while !self.at_end() && !self.at_query() {
            self.pass_storage_clause()?;
        }
        // Spark's view of a file.
        if self.at_end() && self.dialect == Dialect::Spark {
            let table = CreateTable {
                name,
                is_temporary,
                ..CreateTable::default()
            };
            return Ok(Body::CreateTable(Box::new(table)));
        }
        self.words("as");
        Ok(Body::CreateView(CreateView {
            name,
            is_temporary,
            aliases,
            query: self.query()?,
        }))
    }

    fn at_query(&self) -> bool {
        is_any(self.parser.peek_token_ref(), &["as", "select"])
    }

    fn pass_storage_clause(&mut self) -> Parsed<()> {
        if self.any_word(&["stored as", "stored by", "using", "defined as"]) {
            self.skip();
            while self.parser.consume_token(&Token::Period) {
                self.skip();
            }
            return Ok(());
        }
        let token = self.parser.peek_token_ref();
        let is_value = matches!(
            token.token,
            Token::LParen | Token::Number(..) | Token::SingleQuotedString(_)
        );
        if !is_value && !is_any(token, STORAGE_WORDS) {
            return expected(self.parser, "a clause of CREATE");
        }
        self.skip();
        Ok(())
    }

    /// Up to the end of this item of a list.
    pub(super) fn pass_element(&mut self) {
        while !self.at_element_end() {
            self.skip();
        }
    }

    fn at_element_end(&self) -> bool {
        self.at_end() || self.next_is(Token::Comma) || self.next_is(Token::RParen)
    }

    fn table_element(&mut self, table: &mut CreateTable) -> Parsed<()> {
        let [first, second] = self.parser.peek_tokens_ref();
        if is_name(first) && matches!(second.token, Token::Comma | Token::RParen) {
            table.aliases.push(identifier(self.parser)?);
        } else if self.words("like") {
            table.like.push(self.name()?);
            self.pass_element();
        } else if self.words("watermark for") {
            table
                .watermarks
                .push(Expr::CompoundIdentifier(self.name()?));
            self.expect("as")?;
            table.watermarks.push(self.expression()?);
        } else if self.at_constraint() {
            self.pass_element();
        } else {
            table.columns.push(self.column_definition()?);
        }
        Ok(())
    }

    pub(super) fn at_constraint(&self) -> bool {
        let [first, second] = self.parser.peek_tokens_ref();
        is_word(first, "constraint")
            || (is_any(first, &["primary", "foreign"]) && is_word(second, "key"))
            || (is_any(first, &["watermark", "period"]) && is_word(second, "for"))
            || (is_any(first, &["unique", "check"]) && second.token == Token::LParen)
    }

    pub(super) fn column_definition(&mut self) -> Parsed<ColumnDefinition> {
        let name = identifier(self.parser)?;
        self.definition_of(name)
    }

    pub(super) fn definition_of(&mut self, name: Ident) -> Parsed<ColumnDefinition> {
        let computed = self.expression_after("as")?;
        let ty = match (&computed, self.dialect) {
            (Some(_), _) => None,
            (None, Dialect::Trino) => Some(grammar::parse_type(self.parser)?),
            (None, _) => Some(types::parse_type(self.parser)?),
        };
        let ty = ty.and_then(|ty| grammar::resolve_type(&ty).ok());
        let mut definition = ColumnDefinition {
            span: name.span,
            column: Column::new(fold(&name), ty.unwrap_or(SqlType::Unknown)),
            is_virtual: computed.is_some(),
            computed,
        };
        while !self.at_element_end() {
            if self.any_word(&["not null", "primary key"]) {
                definition.column.nullable = false;
            } else if self.words("comment") {
                definition.column.comment = Some(string(self.parser)?);
            } else if self.words("virtual") {
                definition.is_virtual = true;
            } else if self.any_word(&["metadata from", "after", "with"]) {
                self.skip();
            } else if self.any_word(&["default", "generated", "constraint", "check", "references"])
            {
                self.pass_element();
            } else if !self.any_word(&[
                "null",
                "metadata",
                "not enforced",
                "unique",
                "first",
                "cascade",
                "restrict",
                "enable",
                "disable",
                "novalidate",
                "rely",
                "norely",
            ]) {
                return expected(self.parser, "',' or ')'");
            }
        }
        Ok(definition)
    }

    /// Hive defines a new column here. The others name one, or a function of one.
    fn partition_key(&mut self, table: &mut CreateTable) -> Parsed<()> {
        if is_name(self.parser.peek_nth_token_ref(1)) {
            let definition = self.column_definition()?;
            table.partition_keys.push(definition.column.name.clone());
            table.columns.push(definition);
            return Ok(());
        }
        let key = self.expression()?;
        let is_bucket = matches!(&key, Expr::Function(it) if it.name.to_string().eq_ignore_ascii_case("bucket"));
        let _ = visit_expressions(&key, |part| {
            if let Expr::Identifier(name) = part
                && !is_bucket
            {
                table.partition_keys.push(fold(name));
            }
            std::ops::ControlFlow::<()>::Continue(())
        });
        Ok(())
    }

    fn table_property(&mut self, table: &mut CreateTable) -> Parsed<()> {
        let key = match self.parser.peek_token_ref().token {
            Token::SingleQuotedString(_) => string(self.parser)?.to_lowercase(),
            _ => self.name()?.iter().map(fold).collect(),
        };
        self.parser.expect_token(&Token::Eq)?;
        let mut texts = Vec::new();
        let _ = visit_expressions(&self.expression()?, |part| {
            if let Expr::Value(value) = part
                && let Value::SingleQuotedString(text) | Value::Number(text, _) = &value.value
            {
                texts.push(text.to_lowercase());
            }
            std::ops::ControlFlow::<()>::Continue(())
        });
        let number = texts.first().and_then(|text| text.parse().ok());
        match key.as_str() {
            "numrows" => table.size.rows = number,
            "totalsize" => table.size.bytes = number,
            "partitioned_by" | "partitioning" => {
                // Iceberg's are such as `day(created)`.
                let keys = texts.iter().filter(|it| !it.starts_with("bucket("));
                let columns = keys.filter_map(|it| it.rsplit('(').next()?.split([',', ')']).next());
                table
                    .partition_keys
                    .extend(columns.map(|it| it.trim().to_owned()));
            }
            _ => {}
        }
        Ok(())
    }
}
