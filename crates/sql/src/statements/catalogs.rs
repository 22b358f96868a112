//! `CREATE CATALOG` and `DROP CATALOG`.

use std::collections::BTreeMap;

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use tributary_spi::{Error, ErrorCode, Result};

use super::Analyzer;
use crate::analysis::{Analysis, CatalogChange};
use crate::syntax::{fold, location};

impl Analyzer<'_> {
    pub(super) fn create_catalog(
        self,
        name: &Ident,
        if_not_exists: bool,
        connector: &Ident,
        written: &[(Ident, Expr)],
    ) -> Result<Analysis> {
        let mut properties = BTreeMap::new();
        for (key, value) in written {
            let invalid = |problem: &str| {
                let message = format!("The catalog property '{}' {problem}", key.value);
                Error::new(ErrorCode::GenericUserError, message).at(location(key.span))
            };
            // The reason could repeat a secret that was put in the wrong quotes.
            let value = self.text_argument(value).ok().flatten();
            let value = value.ok_or_else(|| invalid("must be a string in single quotes"))?;
            if properties.insert(key.value.clone(), value).is_some() {
                return Err(invalid("is set twice"));
            }
        }
        Ok(Analysis::ChangeCatalog(CatalogChange::Create {
            name: fold(name),
            if_not_exists,
            connector: fold(connector),
            properties,
        }))
    }
}

pub(super) fn drop_catalog(name: &Ident, if_exists: bool) -> Analysis {
    let name = fold(name);
    Analysis::ChangeCatalog(CatalogChange::Drop { name, if_exists })
}
