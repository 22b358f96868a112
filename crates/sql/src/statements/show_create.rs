//! `SHOW CREATE`: an object's definition, laid out as Trino does it.

use datafusion::sql::sqlparser::ast::Ident;
use itertools::Itertools;
use tributary_spi::{Action, Column, Error, ErrorCode, Privilege, Result, SqlType, denied};

use super::Analyzer;
use crate::analysis::Analysis;
use crate::semantics::string_literal;
use crate::syntax::{Object, spell_identifier, spell_text};

impl Analyzer<'_> {
    pub(super) async fn show_create(self, object: Object, name: &[Ident]) -> Result<Analysis> {
        let (label, definition) = match object {
            Object::Schema => ("Create Schema", self.schema_definition(name).await?),
            Object::View => ("Create View", self.table_definition(object, name).await?),
            Object::MaterializedView => (
                "Create Materialized View",
                self.table_definition(object, name).await?,
            ),
            Object::Table => ("Create Table", self.table_definition(object, name).await?),
        };
        self.listing(
            &[(label, SqlType::VARCHAR)],
            vec![vec![string_literal(&definition)]],
        )
    }

    async fn schema_definition(self, name: &[Ident]) -> Result<String> {
        let (catalog, schema) = self.names.schema_path(name)?;
        if !self.context.catalogs.rights().allows(
            self.context.reader.identity,
            Action::ChangeSchema(&catalog, &schema),
        ) {
            return Err(denied(format_args!(
                "show create schema for {catalog}.{schema}"
            )));
        }
        let schemas = match self.context.catalogs.get(&catalog) {
            Some(catalog) => self.names.schemas(&catalog).await?,
            None => Vec::new(),
        };
        if !schemas.contains(&schema) {
            let message = format!("Schema '{catalog}.{schema}' does not exist");
            return Err(Error::new(ErrorCode::SchemaNotFound, message).suggest(&schema, schemas));
        }
        Ok(format!("CREATE SCHEMA {}", dotted(&[&catalog, &schema])))
    }

    async fn table_definition(self, object: Object, name: &[Ident]) -> Result<String> {
        let path = self.names.table_path(name)?;
        let found = match self.context.catalogs.get(&path.catalog) {
            Some(_) => self.names.find_table(&path).await?,
            None => None,
        };
        let noun = match object {
            Object::View => "View",
            Object::MaterializedView => "Materialized view",
            Object::Table | Object::Schema => "Table",
        };
        let found = found.ok_or_else(|| {
            Error::new(
                ErrorCode::TableNotFound,
                format!("{noun} '{path}' does not exist"),
            )
        })?;
        self.require_on(
            Privilege::Ownership,
            "show create table for",
            &path.catalog,
            &path.name,
        )?;
        let name = dotted(&[&path.catalog, &path.name.schema, &path.name.table]);
        match (
            object,
            self.context
                .records
                .materialized_view(&path.catalog, &path.name),
        ) {
            (_, None) => {}
            (Object::MaterializedView, Some(view)) => {
                return Ok(super::spell_materialized_view(&name, &view));
            }
            (_, Some(_)) => {
                let noun = noun.to_lowercase();
                return Err(Error::not_supported(format!(
                    "Relation '{path}' is a materialized view, not a {noun}"
                )));
            }
        }
        match (object, found.view()?) {
            (Object::Table, None) => {}
            (Object::View, Some(view)) => {
                let comment = view
                    .comment
                    .as_deref()
                    .map(comment_clause)
                    .unwrap_or_default();
                let security = view.definer.map_or(" SECURITY INVOKER", |_| "");
                return Ok(format!(
                    "CREATE VIEW {name}{comment}{security} AS\n{}",
                    view.sql
                ));
            }
            (_, view) => {
                let (kind, noun) = (view.map_or("table", |_| "view"), noun.to_lowercase());
                let message = format!("Relation '{path}' is a {kind}, not a {noun}");
                return Err(Error::not_supported(message));
            }
        }
        let details = found
            .catalog
            .connector
            .details(self.context.session, &found.table);
        let details = details.await.map_err(|error| found.catalog.blame(error))?;
        let columns = found
            .table
            .visible_columns()
            .map(column_definition)
            .join(",\n   ");
        let mut text = format!("CREATE TABLE {name} (\n   {columns}\n)");
        if let Some(comment) = &details.comment {
            text += &format!("\n{}", comment_clause(comment).trim_start());
        }
        if !details.properties.is_empty() {
            let properties = details.properties.iter().sorted_by_key(|(name, _)| name);
            let mut properties = properties.map(|(name, value)| format!("{name} = {value}"));
            text += &format!("\nWITH (\n   {}\n)", properties.join(",\n   "));
        }
        Ok(text)
    }
}

fn dotted(parts: &[&String]) -> String {
    parts.iter().map(|part| spell_identifier(part)).join(".")
}

fn column_definition(column: &Column) -> String {
    let mut text = format!(
        "{} {}",
        spell_identifier(&column.name),
        spell_type(&column.ty)
    );
    if !column.nullable {
        text.push_str(" NOT NULL");
    }
    text.extend(column.comment.as_deref().map(comment_clause));
    text
}

pub(super) fn comment_clause(comment: &str) -> String {
    format!(" COMMENT {}", spell_text(comment))
}

/// A type as SQL text that reads back as the same.
pub fn spell_type(ty: &SqlType) -> String {
    match ty {
        SqlType::Decimal { precision, scale } => format!("decimal({precision}, {scale})"),
        SqlType::IntervalYearToMonth | SqlType::IntervalDayToSecond => {
            ty.to_string().to_uppercase()
        }
        SqlType::Array(element) => format!("array({})", spell_type(element)),
        SqlType::Map(key, value) => {
            format!("map({}, {})", spell_type(key), spell_type(value))
        }
        SqlType::Row(fields) => {
            let mut fields = fields.iter().map(|field| match &field.name {
                Some(name) => format!("{} {}", spell_identifier(name), spell_type(&field.ty)),
                None => spell_type(&field.ty),
            });
            format!("ROW({})", fields.join(", "))
        }
        _ => ty.to_string(),
    }
}
