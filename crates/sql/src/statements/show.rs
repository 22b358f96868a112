//! `SHOW` and `DESCRIBE`, as queries with Trino's columns and order.

use std::collections::HashMap;

use datafusion::logical_expr::Operator;
use datafusion::sql::sqlparser::ast::Ident;
use regex::Regex;
use tributary_spi::{Action, Error, ErrorCode, Result, SqlType, TableName, denied};

use super::Analyzer;
use crate::analysis::Analysis;
use crate::planner::{Field, Planner, Relation, TablePath};
use crate::semantics::{self, string_literal};
use crate::syntax::{Pattern, Subject, fold_name};

impl Analyzer<'_> {
    pub(super) async fn show(self, subject: &Subject, like: Option<&Pattern>) -> Result<Analysis> {
        let mut planner = self.planner(HashMap::new());
        let mut relation = match subject {
            Subject::Session => {
                return Ok(Analysis::ShowSession {
                    like: like.map(pattern_regex).transpose()?,
                });
            }
            Subject::Functions(schema) => return self.functions(schema.as_deref(), like),
            Subject::Catalogs => {
                let names = self.context.catalogs.all_names(self.context.session).await;
                text_rows(
                    &mut planner,
                    ["Catalog"],
                    names.into_iter().map(|name| [name]),
                )?
            }
            Subject::Schemas(catalog) => {
                let catalog = catalog
                    .as_deref()
                    .map(fold_name)
                    .map_or_else(|| self.names.session_catalog(), Ok)?;
                let schemas = self
                    .metadata_table(&mut planner, catalog, "schemata")
                    .await?;
                only_column(&mut planner, schemas, "schema_name", "Schema")?
            }
            Subject::Tables(schema) => {
                self.tables(&mut planner, schema.as_deref().unwrap_or_default())
                    .await?
            }
            Subject::Columns(table) => {
                let path = self.names.table_path(table)?;
                let (table, rights) = (
                    self.names.table(&path).await?.table,
                    self.names.rights(&path),
                );
                if rights.privileges.is_empty() {
                    return Err(denied(format_args!("show columns of table {path}")));
                }
                let rows = table
                    .columns
                    .iter()
                    .filter(|column| !column.hidden && rights.shows_column(&column.name))
                    .map(|column| {
                        let (extra, comment) = (column.extra.clone(), column.comment.clone());
                        [
                            column.name.clone(),
                            column.ty.to_string(),
                            extra.unwrap_or_default(),
                            comment.unwrap_or_default(),
                        ]
                    });
                text_rows(&mut planner, ["Column", "Type", "Extra", "Comment"], rows)?
            }
        };
        let name = relation
            .fields
            .first()
            .cloned()
            .ok_or_else(|| Error::internal("SHOW has no column"))?;
        if let Some(Pattern { text, escape }) = like {
            let escape = escape.as_deref().map(string_literal);
            relation = relation.filter(semantics::like(
                name.value(),
                string_literal(text),
                escape,
                false,
            )?)?;
        }
        // Columns stay in the table's order.
        if !matches!(subject, Subject::Columns(_)) {
            relation = relation.sort_by(&name);
        }
        Ok(Analysis::Query(relation.into_query_plan()?))
    }

    /// No catalog has functions of its own, so a schema lists none.
    fn functions(self, schema: Option<&[Ident]>, like: Option<&Pattern>) -> Result<Analysis> {
        let like = like.map(pattern_regex).transpose()?;
        let mut functions = match schema {
            Some(_) => Vec::new(),
            None => semantics::function_descriptions(self.context.session),
        };
        functions.retain(|function| {
            like.as_ref()
                .is_none_or(|like| like.is_match(function.name))
        });
        functions.sort_by_cached_key(|function| {
            (
                function.name.to_lowercase(),
                function.return_type.clone(),
                function.argument_types.clone(),
            )
        });
        let rows = functions.iter().map(|function| {
            vec![
                string_literal(function.name),
                string_literal(&function.return_type),
                string_literal(&function.argument_types),
                string_literal(function.function_type),
                semantics::boolean_literal(function.deterministic),
                string_literal(function.description),
            ]
        });
        let columns = [
            ("Function", SqlType::VARCHAR),
            ("Return Type", SqlType::VARCHAR),
            ("Argument Types", SqlType::VARCHAR),
            ("Function Type", SqlType::VARCHAR),
            ("Deterministic", SqlType::Boolean),
            ("Description", SqlType::VARCHAR),
        ];
        self.listing(&columns, rows.collect())
    }

    async fn tables(self, planner: &mut Planner<'_>, schema: &[Ident]) -> Result<Relation> {
        let (catalog, schema) = self.names.schema_path(schema)?;
        self.names.catalog(&catalog)?;
        self.require(Action::SeeSchema(&catalog, &schema))?;
        self.names
            .require_schema(&self.names.catalog(&catalog)?, &schema)
            .await?;
        let tables = self.metadata_table(planner, catalog, "tables").await?;
        let table_schema = field(&tables, "table_schema")?.value();
        let in_schema = semantics::compare(
            Operator::Eq,
            table_schema,
            string_literal(&schema),
            self.context.session,
        )?;
        only_column(planner, tables.filter(in_schema)?, "table_name", "Table")
    }

    async fn metadata_table(
        self,
        planner: &mut Planner<'_>,
        catalog: String,
        table: &str,
    ) -> Result<Relation> {
        self.names.catalog(&catalog)?;
        self.require(Action::SeeCatalog(&catalog))?;
        let path = TablePath {
            catalog,
            name: TableName::new("information_schema", table),
        };
        planner.scan(self.names.table(&path).await?)
    }
}

fn field<'r>(relation: &'r Relation, name: &str) -> Result<&'r Field> {
    let field = relation
        .fields
        .iter()
        .find(|field| field.name() == Some(name));
    field.ok_or_else(|| Error::internal(format!("information_schema has no column {name}")))
}

fn only_column(
    planner: &mut Planner<'_>,
    relation: Relation,
    name: &str,
    label: &str,
) -> Result<Relation> {
    let value = field(&relation, name)?.value();
    planner.compute(relation.plan, vec![(label.to_owned(), value)])
}

fn text_rows<const N: usize>(
    planner: &mut Planner<'_>,
    labels: [&str; N],
    rows: impl Iterator<Item = [String; N]>,
) -> Result<Relation> {
    let columns = labels.map(|label| (Some(label.to_owned()), SqlType::VARCHAR));
    let rows = rows.map(|row| row.iter().map(|text| string_literal(text)).collect());
    planner.literal_rows(columns.into(), rows.collect())
}

fn pattern_regex(Pattern { text, escape }: &Pattern) -> Result<Regex> {
    let invalid = |message: &str| Error::new(ErrorCode::InvalidFunctionArgument, message);
    let escape = escape.as_deref().map(str::parse::<char>).transpose();
    let escape = escape.map_err(|_| invalid("Escape string must be a single character"))?;
    let mut regex = String::from("(?s)^");
    let mut characters = text.chars();
    while let Some(character) = characters.next() {
        let literal = match character {
            _ if Some(character) == escape => characters
                .next()
                .filter(|next| matches!(next, '%' | '_') || Some(*next) == escape)
                .ok_or_else(|| invalid("Escape character must be followed by '%', '_' or the escape character itself"))?,
            '%' | '_' => {
                regex.push_str(if character == '%' { ".*" } else { "." });
                continue;
            }
            _ => character,
        };
        regex.push_str(&regex::escape(literal.encode_utf8(&mut [0; 4])));
    }
    regex.push('$');
    Regex::new(&regex).map_err(|error| invalid(&error.to_string()))
}
