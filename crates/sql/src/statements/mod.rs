//! Resolves what each kind of statement names, and says what is to be done.

mod show;
mod write;

use datafusion::sql::sqlparser::ast::{self, Ident, Query, UnaryOperator, Value};
use tributary_spi::{Error, ErrorCode, Result};

use crate::analysis::{Analysis, Context};
use crate::planner::{Planner, Relation, RelationPlanner, ResolvedTable, schema_not_found};
use crate::syntax::{Kind, Positions, Statement, fold_name};

/// Checks a statement against the catalogs, and plans its query if it has one. Changes nothing.
pub async fn analyze(statement: Statement, context: Context<'_>) -> Result<Analysis> {
    let Statement {
        kind,
        start,
        positions,
    } = statement;
    let analyzer = Analyzer {
        context,
        names: RelationPlanner(context),
        positions: &positions,
    };
    analyzer
        .explained(&kind)
        .await
        .map_err(|error| error.at(start))
}

#[derive(Clone, Copy)]
struct Analyzer<'a> {
    context: Context<'a>,
    names: RelationPlanner<'a>,
    positions: &'a Positions,
}

impl<'a> Analyzer<'a> {
    async fn explained(self, kind: &Kind) -> Result<Analysis> {
        let Kind::Explain { analyze, statement } = kind else {
            return self.statement(kind).await;
        };
        match self.statement(statement).await? {
            statement @ (Analysis::Query(_) | Analysis::Write { rows: Some(_), .. }) => {
                Ok(Analysis::Explain {
                    analyze: *analyze,
                    statement: Box::new(statement),
                })
            }
            _ => Err(Error::not_supported(
                "EXPLAIN is not supported for a statement that runs no query",
            )),
        }
    }

    async fn statement(self, kind: &Kind) -> Result<Analysis> {
        match kind {
            Kind::Query(query) => Ok(Analysis::Query(
                self.query(query).await?.1.into_query_plan()?,
            )),
            Kind::Explain { .. } => {
                Err(Error::not_supported("EXPLAIN of EXPLAIN is not supported"))
            }
            Kind::Show { subject, like } => self.show(subject, like.as_ref()).await,
            Kind::Use(name) => {
                let (catalog, schema) = self.names.schema_path(name)?;
                self.names
                    .require_schema(&self.names.catalog(&catalog)?, &schema)
                    .await?;
                Ok(Analysis::Use { catalog, schema })
            }
            Kind::SetSession { name, value } => {
                let text =
                    property_text(value).map_err(|error| error.at(self.positions.start(value)))?;
                Ok(Analysis::SetSession {
                    name: fold_name(name),
                    value: text,
                })
            }
            Kind::ResetSession(name) => Ok(Analysis::ResetSession {
                name: fold_name(name),
            }),
            Kind::CreateSchema {
                name,
                if_not_exists,
            } => self.create_schema(name, *if_not_exists).await,
            Kind::DropSchema { name, if_exists } => self.drop_schema(name, *if_exists).await,
            Kind::CreateTable {
                name,
                if_not_exists,
                contents,
            } => self.create_table(name, *if_not_exists, contents).await,
            Kind::DropTable { name, if_exists } => self.drop_table(name, *if_exists).await,
            Kind::Insert {
                name,
                columns,
                query,
            } => self.insert(name, columns.as_deref(), query).await,
        }
    }

    /// Returns also the planner, for building on the result.
    async fn query(self, query: &Query) -> Result<(Planner<'a>, Relation)> {
        let tables = self.names.tables_of(query).await?;
        let mut planner = Planner::new(self.context, self.positions, tables);
        let relation = planner.plan(query)?;
        Ok((planner, relation))
    }

    async fn create_schema(self, name: &[Ident], if_not_exists: bool) -> Result<Analysis> {
        let (catalog, schema) = self.names.schema_path(name)?;
        let catalog = self.names.catalog(&catalog)?;
        match (
            self.names.schemas(&catalog).await?.contains(&schema),
            if_not_exists,
        ) {
            (false, _) => Ok(Analysis::CreateSchema { catalog, schema }),
            (true, true) => Ok(Analysis::Skipped {
                update_type: "CREATE SCHEMA",
            }),
            (true, false) => Err(Error::new(
                ErrorCode::SchemaAlreadyExists,
                format!("Schema '{}.{schema}' already exists", catalog.name),
            )),
        }
    }

    async fn drop_schema(self, name: &[Ident], if_exists: bool) -> Result<Analysis> {
        let skipped = Analysis::Skipped {
            update_type: "DROP SCHEMA",
        };
        let (catalog, schema) = self.names.schema_path(name)?;
        if if_exists && self.context.catalogs.get(&catalog).is_none() {
            return Ok(skipped);
        }
        let catalog = self.names.catalog(&catalog)?;
        let schemas = self.names.schemas(&catalog).await?;
        match (schemas.contains(&schema), if_exists) {
            (true, _) => Ok(Analysis::DropSchema { catalog, schema }),
            (false, true) => Ok(skipped),
            (false, false) => Err(schema_not_found(&schema, &schemas)),
        }
    }

    async fn drop_table(self, name: &[Ident], if_exists: bool) -> Result<Analysis> {
        let path = self.names.table_path(name)?;
        let table = match (if_exists, self.context.catalogs.get(&path.catalog)) {
            (false, _) => Some(self.names.table(&path).await?),
            (true, Some(_)) => self.names.find_table(&path).await?,
            (true, None) => None,
        };
        Ok(match table {
            Some(ResolvedTable { catalog, table }) => Analysis::DropTable { catalog, table },
            None => Analysis::Skipped {
                update_type: "DROP TABLE",
            },
        })
    }
}

fn property_text(value: &ast::Expr) -> Result<String> {
    let not_literal = || {
        Error::new(
            ErrorCode::InvalidSessionProperty,
            "A session property must be set to a literal",
        )
    };
    match value {
        ast::Expr::Value(literal) => match &literal.value {
            Value::SingleQuotedString(text) | Value::Number(text, _) => Ok(text.clone()),
            Value::Boolean(truth) => Ok(truth.to_string()),
            _ => Err(not_literal()),
        },
        ast::Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => Ok(format!("-{}", property_text(expr)?)),
        _ => Err(not_literal()),
    }
}
