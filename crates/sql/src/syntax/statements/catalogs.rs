//! The grammar of `CREATE CATALOG` and `DROP CATALOG`, after those words.

use super::{Read, Reader};
use crate::syntax::Kind;
use crate::syntax::primary::identifier;

impl Reader<'_, '_> {
    pub(super) fn create_catalog(&mut self) -> Read<Kind> {
        let if_not_exists = self.words("if not exists");
        let name = identifier(self.parser)?;
        self.expect("using")?;
        let connector = identifier(self.parser)?;
        self.refuse("comment", "A catalog comment")?;
        self.refuse("authorization", "AUTHORIZATION")?;
        Ok(Kind::CreateCatalog {
            name,
            if_not_exists,
            connector,
            properties: self.properties()?,
        })
    }

    pub(super) fn drop_catalog(&mut self) -> Read<Kind> {
        let if_exists = self.words("if exists");
        let name = identifier(self.parser)?;
        self.refuse("cascade", "DROP CATALOG CASCADE")?;
        self.words("restrict");
        Ok(Kind::DropCatalog { name, if_exists })
    }
}
