//! The grammar of `CREATE`, `REFRESH` and `DROP MATERIALIZED VIEW`.

use datafusion::sql::sqlparser::ast::{Expr, Ident};

use super::{Read, Reader};
use crate::syntax::{Name, ViewDefinition, location};

#[derive(Debug, Clone)]
pub(crate) enum MaterializedStatement {
    Create(Box<MaterializedDefinition>),
    Refresh(Name),
    Drop { name: Name, if_exists: bool },
}

#[derive(Debug, Clone)]
pub(crate) struct MaterializedDefinition {
    pub view: ViewDefinition,
    pub if_not_exists: bool,
    pub grace: Option<Expr>,
    pub properties: Vec<(Ident, Expr)>,
}

impl Reader<'_, '_> {
    pub(super) fn materialized_view_statement(&mut self) -> Read<Option<MaterializedStatement>> {
        if self.words("refresh materialized view") {
            return Ok(Some(MaterializedStatement::Refresh(self.name()?)));
        }
        if self.words("drop materialized view") {
            let if_exists = self.words("if exists");
            return Ok(Some(MaterializedStatement::Drop {
                name: self.name()?,
                if_exists,
            }));
        }
        let replace = self.words("create or replace materialized view");
        if !replace && !self.words("create materialized view") {
            return Ok(None);
        }
        if replace {
            self.refuse("if not exists", "OR REPLACE together with IF NOT EXISTS")?;
        }
        let (if_not_exists, name) = (self.words("if not exists"), self.name()?);
        let grace = self
            .words("grace period")
            .then(|| self.parser.parse_expr())
            .transpose()?;
        let (comment, properties) = (self.string_after("comment")?, self.properties()?);
        self.expect("as")?;
        let start = location(self.parser.peek_token_ref().span);
        let view = ViewDefinition {
            name,
            replace,
            comment,
            runs_as_invoker: false,
            start,
            query: self.query()?,
        };
        Ok(Some(MaterializedStatement::Create(Box::new(
            MaterializedDefinition {
                view,
                if_not_exists,
                grace,
                properties,
            },
        ))))
    }
}
