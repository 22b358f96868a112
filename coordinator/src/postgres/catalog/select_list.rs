//! The columns of a query: their names, and how the ids in them are shown.

use std::collections::HashSet;

use datafusion::sql::sqlparser::ast::{DataType, Expr, Ident, Query, Select, SelectItem, SetExpr};
use tributary_spi::{Error, Result};

use super::empty::has_no_rows;
use super::syntax::{fill, null, parser};

/// DataFusion wants every column's name to differ, so a repeated one gets this and its position.
const REPEATED: char = '\u{1}';

pub fn shown_name(name: &str) -> &str {
    name.split_once(REPEATED).map_or(name, |(shown, _)| shown)
}

/// Leaves only the names of the columns of a query that can have no rows.
pub fn drop_if_empty(query: &mut Query) -> Result<()> {
    if !has_no_rows(query) {
        return Ok(());
    }
    let mut first = &*query.body;
    while let SetExpr::SetOperation { left, .. } = first {
        first = left;
    }
    let SetExpr::Select(select) = first else {
        return Ok(());
    };
    let Some(names) = select
        .projection
        .iter()
        .map(column_name)
        .collect::<Option<Vec<_>>>()
    else {
        return Ok(());
    };
    *query = *parser("SELECT 1 WHERE false")?
        .parse_query()
        .map_err(Error::internal)?;
    if let SetExpr::Select(select) = &mut *query.body {
        select.projection = names
            .into_iter()
            .map(|name| aliased(null(), name))
            .collect();
    }
    Ok(())
}

/// Gives each column the name that PostgreSQL does.
pub fn name_columns(select: &mut Select) -> Result<()> {
    let has_wildcard = select
        .projection
        .iter()
        .any(|item| column_name(item).is_none());
    let mut taken = HashSet::new();
    for (position, item) in select.projection.iter_mut().enumerate() {
        let Some(mut name) = column_name(item) else {
            continue;
        };
        let is_column = matches!(
            item,
            SelectItem::UnnamedExpr(Expr::Identifier(_) | Expr::CompoundIdentifier(_))
        );
        if !taken.insert(name.clone()) || (is_column && has_wildcard) {
            name = format!("{name}{REPEATED}{position}");
        } else if is_column && name != "current_schema" {
            continue;
        }
        if let SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } = item {
            let expr = std::mem::replace(expr, null());
            *item = aliased(fill(shows_name(&expr).unwrap_or("$1"), vec![expr])?, name);
        }
    }
    Ok(())
}

/// `None` for a wildcard.
fn column_name(item: &SelectItem) -> Option<String> {
    fn of(expr: &Expr) -> Option<String> {
        match expr {
            Expr::Identifier(name) => Some(folded(name)),
            Expr::CompoundIdentifier(parts) => parts.last().map(folded),
            Expr::Function(call) => call.name.0.last()?.as_ident().map(folded),
            Expr::Cast { expr, .. } | Expr::Nested(expr) => of(expr),
            _ => None,
        }
    }
    match item {
        SelectItem::UnnamedExpr(expr) => Some(of(expr).unwrap_or_else(|| "?column?".to_owned())),
        SelectItem::ExprWithAlias { alias, .. } => Some(folded(alias)),
        _ => None,
    }
}

fn folded(name: &Ident) -> String {
    match name.quote_style {
        Some(_) => name.value.clone(),
        None => name.value.to_lowercase(),
    }
}

fn aliased(expr: Expr, name: String) -> SelectItem {
    let alias = Ident::with_quote('"', name);
    SelectItem::ExprWithAlias { expr, alias }
}

/// A `regclass` and its like are held as ids. This gives the call that shows one as a name.
pub fn shows_name(expr: &Expr) -> Option<&'static str> {
    let Expr::Cast { data_type, .. } = expr else {
        return None;
    };
    match type_name(data_type).as_str() {
        "regclass" => Some("regclass_name($1)"),
        "regnamespace" => Some("regnamespace_name($1)"),
        "regtype" => Some("format_type($1, NULL)"),
        _ => None,
    }
}

pub fn type_name(ty: &DataType) -> String {
    let name = ty.to_string().to_lowercase().replace('"', "");
    name.trim_start_matches("pg_catalog.").to_owned()
}
