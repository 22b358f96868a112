//! The grammar of `CREATE VIEW` and `DROP VIEW`, after those words.

use super::{Read, Reader};
use crate::syntax::{Kind, ViewDefinition, location};

impl Reader<'_, '_> {
    pub(super) fn create_view(&mut self, replace: bool) -> Read<Kind> {
        let name = self.name()?;
        let comment = self.string_after("comment")?;
        let runs_as_invoker = !self.words("security definer") && self.words("security invoker");
        self.expect("as")?;
        let start = location(self.parser.peek_token_ref().span);
        Ok(Kind::CreateView(ViewDefinition {
            name,
            replace,
            comment,
            runs_as_invoker,
            start,
            query: self.query()?,
        }))
    }

    pub(super) fn drop_view(&mut self) -> Read<Kind> {
        let if_exists = self.words("if exists");
        let name = self.name()?;
        Ok(Kind::DropView { name, if_exists })
    }
}
