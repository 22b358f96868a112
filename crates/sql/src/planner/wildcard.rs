//! `*`, `relation.*` and `row.*` in a select list.

use datafusion::sql::sqlparser::ast::{
    self, Ident, SelectItem, SelectItemQualifiedWildcardKind, WildcardAdditionalOptions,
};
use tributary_spi::{Error, ErrorCode, Result, SqlType};

use super::expression::Translator;
use super::parameters::arguments;
use super::select::Output;
use super::tables::name_parts;
use super::unsupported;
use super::values::spread;
use crate::semantics::type_mismatch;
use crate::syntax::{fold, fold_name, location};
use crate::typed::Typed;

/// Whether this is what the token pass made of `AS (a, b)` after a wildcard.
pub(super) fn is_alias_list(item: &SelectItem) -> bool {
    matches!(item, SelectItem::UnnamedExpr(ast::Expr::Function(list)) if list.name.to_string() == "$aliases")
}

impl Translator<'_, '_, '_> {
    pub(super) fn wildcard<'q>(
        &mut self,
        item: &SelectItem,
        aliases: Option<&SelectItem>,
    ) -> Result<Vec<Output<'q>>> {
        let (prefix, options) = match item {
            SelectItem::Wildcard(options) => (None, options),
            SelectItem::QualifiedWildcard(prefix, options) => (Some(prefix), options),
            _ => return Err(unsupported(item)),
        };
        let star = location(options.wildcard_token.0.span);
        if *options != WildcardAdditionalOptions::default() {
            return Err(unsupported(format!("*{options}")).at(star));
        }
        let mut outputs = match prefix {
            None => self.named_columns(&[]),
            Some(SelectItemQualifiedWildcardKind::ObjectName(name)) => {
                let parts = name_parts(name);
                let at = parts.first().and_then(|part| location(part.span));
                self.named_columns(&parts).map_err(|error| error.at(at))
            }
            Some(SelectItemQualifiedWildcardKind::Expr(row)) => {
                self.translate(row).and_then(|row| self.fields_of(row))
            }
        }
        .map_err(|error| error.at(star))?;
        if let Some(SelectItem::UnnamedExpr(ast::Expr::Function(list))) = aliases {
            rename(&mut outputs, &arguments(list)).map_err(|error| error.at(star))?;
        }
        Ok(outputs)
    }

    /// As in Trino, a name of one part is never a column's.
    fn named_columns<'q>(&mut self, prefix: &[Ident]) -> Result<Vec<Output<'q>>> {
        let qualifier: Vec<_> = prefix.iter().map(fold).collect();
        let columns = self.scope.columns_of(&qualifier);
        columns
            .iter()
            .try_for_each(|(field, _)| field.readable().map(drop))?;
        if !columns.is_empty() {
            let outputs = columns.into_iter().map(|(field, value)| Output {
                origin: field.origin.clone(),
                ..Output::new(field.label.clone(), value)
            });
            return Ok(outputs.collect());
        }
        if prefix.is_empty() {
            let message = "SELECT * not allowed in queries without FROM clause";
            return Err(Error::new(ErrorCode::ColumnNotFound, message));
        }
        if prefix.len() > 1
            && let Ok(row) = self.translate(&ast::Expr::CompoundIdentifier(prefix.to_vec()))
            && matches!(row.ty, SqlType::Row(_))
        {
            return self.fields_of(row);
        }
        let name = fold_name(prefix);
        let relations = self
            .scope
            .fields
            .iter()
            .filter_map(|field| field.qualifier.last());
        let error = Error::new(
            ErrorCode::TableNotFound,
            format!("Unable to resolve reference {name}"),
        );
        Err(error.suggest(&name, relations))
    }

    fn fields_of<'q>(&mut self, row: Typed) -> Result<Vec<Output<'q>>> {
        let SqlType::Row(fields) = row.ty.clone() else {
            return Err(type_mismatch(format!(
                "expected expression of type Row, found {}",
                row.ty
            )));
        };
        let values = spread(self.share(row, fields.len())?, self.session())?;
        let outputs = std::iter::zip(fields, values).map(|(field, value)| Output {
            deferred: self.take_deferred(),
            ..Output::new(field.name, value)
        });
        Ok(outputs.collect())
    }
}

fn rename(outputs: &mut [Output<'_>], aliases: &[&ast::Expr]) -> Result<()> {
    if aliases.len() != outputs.len() {
        let message = format!(
            "Column alias list has {} entries but relation has {} columns",
            aliases.len(),
            outputs.len()
        );
        return Err(Error::new(ErrorCode::MismatchedColumnAliases, message));
    }
    for (output, alias) in std::iter::zip(outputs, aliases) {
        let ast::Expr::Identifier(name) = alias else {
            let message = format!("mismatched input '{alias}'. Expecting: an identifier");
            return Err(Error::new(ErrorCode::SyntaxError, message));
        };
        (output.label, output.aliased) = (Some(name.value.clone()), true);
    }
    Ok(())
}
