//! What a statement takes and gives, found without running it: for `DESCRIBE INPUT`,
//! `DESCRIBE OUTPUT` and the protocols that bind parameters.

use std::collections::HashMap;
use std::sync::Arc;

use datafusion::sql::sqlparser::ast::{Expr, Query, SetExpr};
use futures::FutureExt;
use futures::future::BoxFuture;
use tributary_spi::{Column, Result, SqlType};

use super::Analyzer;
use crate::analysis::{Analysis, Description};
use crate::context::Context;
use crate::planner::{Binding, TablePath};
use crate::semantics::{boolean_literal, number_literal, string_literal};
use crate::syntax::{
    CacheStatement, CubeStatement, Explanation, IndexStatement, Kind, Statement, TableContents,
    TableDefinition, parameter_index,
};
use crate::typed::Typed;

/// `declared` has the types that the client gave to the first parameters, if any.
pub async fn describe(
    statement: Statement,
    declared: &[Option<SqlType>],
    context: Context<'_>,
) -> Result<Description> {
    let declared_type = |index: usize| declared.get(index).cloned().flatten();
    let bindings: Vec<_> = (0..statement.parameter_count())
        .map(|index| declared_type(index).map_or(Binding::Unknown, Binding::Declared))
        .collect();
    let shape = Analyzer::new(&statement, &bindings, context)
        .shape(&statement.kind)
        .await;
    let shape = shape.map_err(|error| error.at(statement.start))?;
    let parameters = (0..bindings.len()).map(|index| {
        declared_type(index)
            .or_else(|| shape.inferred.get(index).cloned().flatten())
            .or_else(|| shape.inserted.get(&index).cloned())
    });
    Ok(Description {
        parameters: parameters.collect(),
        columns: shape
            .outputs
            .into_iter()
            .map(|output| output.column)
            .collect(),
    })
}

#[derive(Default)]
struct Shape {
    /// The parameters' types, as far as the expressions around them tell.
    inferred: Vec<Option<SqlType>>,
    /// The columns' types, for the parameters that an `INSERT` stores as they are.
    inserted: HashMap<usize, SqlType>,
    outputs: Vec<Output>,
    writes_rows: bool,
}

struct Output {
    column: Column,
    origin: Option<Arc<TablePath>>,
    aliased: bool,
}

impl From<Column> for Output {
    fn from(column: Column) -> Self {
        Self {
            column,
            origin: None,
            aliased: false,
        }
    }
}

impl<'a> Analyzer<'a> {
    pub(super) async fn describe_input(self, name: &str) -> Result<Analysis> {
        let (count, shape) = self.prepared_shape(name).await?;
        let rows = (0..count).map(|index| {
            let ty = shape.inferred.get(index).cloned().flatten();
            let ty = ty.unwrap_or(SqlType::Unknown).to_string();
            Ok(vec![
                number_literal(&index.to_string())?,
                string_literal(&ty),
            ])
        });
        let rows: Vec<_> = rows.collect::<Result<_>>()?;
        self.listing(
            &[("Position", count_type(&rows)), ("Type", SqlType::VARCHAR)],
            rows,
        )
    }

    pub(super) async fn describe_output(self, name: &str) -> Result<Analysis> {
        let (
            _,
            Shape {
                mut outputs,
                writes_rows,
                ..
            },
        ) = self.prepared_shape(name).await?;
        outputs.extend(
            writes_rows
                .then(Analysis::row_count_column)
                .map(Output::from),
        );
        let rows = outputs.iter().map(
            |Output {
                 column,
                 origin,
                 aliased,
             }| {
                let [catalog, schema, table] = origin.as_deref().map_or([""; 3], |path| {
                    [&path.catalog, &path.name.schema, &path.name.table].map(String::as_str)
                });
                let ty = column.ty.to_string();
                let mut row = [column.name.as_str(), catalog, schema, table, ty.as_str()]
                    .map(string_literal)
                    .to_vec();
                row.push(number_literal(&fixed_size(&column.ty).to_string())?);
                row.push(boolean_literal(*aliased));
                Ok(row)
            },
        );
        let rows: Vec<_> = rows.collect::<Result<_>>()?;
        let columns = [
            ("Column Name", SqlType::VARCHAR),
            ("Catalog", SqlType::VARCHAR),
            ("Schema", SqlType::VARCHAR),
            ("Table", SqlType::VARCHAR),
            ("Type", SqlType::VARCHAR),
            ("Type Size", count_type(&rows)),
            ("Aliased", SqlType::Boolean),
        ];
        self.listing(&columns, rows)
    }

    /// Returns also the number of its parameters.
    async fn prepared_shape(self, name: &str) -> Result<(usize, Shape)> {
        let statement = self.prepared(name)?;
        let bindings = vec![Binding::Unknown; statement.parameter_count()];
        let shape = self
            .enter(&statement, &bindings)
            .shape(&statement.kind)
            .await?;
        Ok((bindings.len(), shape))
    }

    fn shape(self, kind: &'a Kind) -> BoxFuture<'a, Result<Shape>> {
        async move {
            Ok(match kind {
                Kind::Query(query) => self.query_shape(query).await?,
                Kind::Explain {
                    explanation,
                    statement,
                } => Shape {
                    outputs: vec![match explanation {
                        Explanation::Validity => Column::new("Valid", SqlType::Boolean).into(),
                        _ => Analysis::plan_column().into(),
                    }],
                    writes_rows: false,
                    ..self.shape(statement).await?
                },
                Kind::Insert {
                    name,
                    columns,
                    query,
                    ..
                } => {
                    let (_, targets) = self.insert_targets(name, columns.as_deref()).await?;
                    Shape {
                        inferred: self.query_shape(query).await?.inferred,
                        inserted: inserted_parameters(query, &targets),
                        writes_rows: true,
                        ..Shape::default()
                    }
                }
                Kind::ChangeRows(change) => Shape {
                    inferred: self.change_rows(change).await?.0,
                    writes_rows: true,
                    ..Shape::default()
                },
                Kind::CreateTable(TableDefinition {
                    contents: TableContents::Query { query, .. },
                    ..
                }) => Shape {
                    inferred: self.query_shape(query).await?.inferred,
                    writes_rows: true,
                    ..Shape::default()
                },
                Kind::Execute {
                    statement,
                    arguments,
                } => {
                    let (statement, bindings) = self.bound(statement, arguments)?;
                    let shape = self
                        .enter(&statement, &bindings)
                        .shape(&statement.kind)
                        .await?;
                    Shape {
                        outputs: shape.outputs,
                        writes_rows: shape.writes_rows,
                        ..Shape::default()
                    }
                }
                Kind::Cube(it)
                    if matches!(
                        **it,
                        CubeStatement::Insert { .. } | CubeStatement::Reload { .. }
                    ) =>
                {
                    Shape {
                        writes_rows: true,
                        ..Shape::default()
                    }
                }
                Kind::Materialized(it) => Shape {
                    writes_rows: matches!(**it, crate::syntax::MaterializedStatement::Refresh(_)),
                    ..Shape::default()
                },
                Kind::Analyze { .. } => Shape {
                    writes_rows: true,
                    ..Shape::default()
                },
                Kind::ShowQueryStats(query) => {
                    let inferred = self.query_shape(query).await?.inferred;
                    let columns = Analysis::stats_columns();
                    Shape {
                        inferred,
                        outputs: columns.into_iter().map(Output::from).collect(),
                        ..Shape::default()
                    }
                }
                _ if let Some(columns) = listed_by_caller(kind) => Shape {
                    outputs: columns.into_iter().map(Output::from).collect(),
                    ..Shape::default()
                },
                Kind::AlterTable { alteration, .. }
                    if matches!(**alteration, crate::syntax::Alteration::Execute { .. }) =>
                {
                    let reports = matches!(self.resolve(kind).await, Ok(Analysis::Tend(_)));
                    let columns = Analysis::finding_columns().into_iter().filter(|_| reports);
                    Shape {
                        outputs: columns.map(Output::from).collect(),
                        ..Shape::default()
                    }
                }
                Kind::Show { .. }
                | Kind::ShowJobs
                | Kind::ShowTableStats(_)
                | Kind::ShowCreate { .. }
                | Kind::DescribeInput(_)
                | Kind::DescribeOutput(_) => {
                    let columns = match self.resolve(kind).await? {
                        Analysis::Query(rows) => rows.columns,
                        Analysis::ShowStats(_) => Analysis::stats_columns(),
                        _ => Analysis::session_columns(),
                    };
                    Shape {
                        outputs: columns.into_iter().map(Output::from).collect(),
                        ..Shape::default()
                    }
                }
                _ => Shape::default(),
            })
        }
        .boxed()
    }

    async fn query_shape(self, query: &Query) -> Result<Shape> {
        let (planner, relation) = self.query(query).await?;
        let origins: Vec<_> = relation
            .fields
            .iter()
            .map(|field| (field.origin.clone(), field.aliased))
            .collect();
        let outputs = std::iter::zip(relation.into_query_plan()?.columns, origins).map(
            |(column, (origin, aliased))| Output {
                column,
                origin,
                aliased,
            },
        );
        Ok(Shape {
            inferred: planner.parameter_types(),
            outputs: outputs.collect(),
            ..Shape::default()
        })
    }
}

fn inserted_parameters(query: &Query, targets: &[Column]) -> HashMap<usize, SqlType> {
    let SetExpr::Values(values) = query.body.as_ref() else {
        return HashMap::new();
    };
    // The parser makes each row one expression of a single list.
    let rows = values
        .rows
        .iter()
        .flat_map(|list| &list.content)
        .map(|row| match row {
            Expr::Tuple(fields) => fields.as_slice(),
            only => std::slice::from_ref(only),
        });
    rows.flat_map(|row| row.iter().zip(targets))
        .filter_map(|(value, column)| Some((parameter_index(value)?, column.ty.clone())))
        .collect()
}

/// Trino's type for a column of small numbers depends on whether there are any.
fn count_type(rows: &[Vec<Typed>]) -> SqlType {
    if rows.is_empty() {
        SqlType::Bigint
    } else {
        SqlType::Integer
    }
}

/// The bytes that Trino holds a value in, or 0 if that varies.
fn fixed_size(ty: &SqlType) -> u8 {
    use SqlType::*;
    match ty {
        Unknown | Boolean | Tinyint => 1,
        Smallint => 2,
        Integer | Real | Date | IntervalYearToMonth => 4,
        Uuid
        | Decimal {
            precision: 19.., ..
        } => 16,
        TimestampWithZone(4.., _) => 12,
        Bigint | Double | Decimal { .. } | IntervalDayToSecond => 8,
        Time(_) | TimeWithZone(..) | Timestamp(_) | TimestampWithZone(..) => 8,
        _ => 0,
    }
}

/// The columns of a `SHOW` whose rows only the caller knows.
fn listed_by_caller(kind: &Kind) -> Option<Vec<Column>> {
    Some(match kind {
        Kind::Index(it) if matches!(**it, IndexStatement::Show { .. }) => Analysis::index_columns(),
        Kind::Cache(it) if matches!(**it, CacheStatement::Show(_)) => Analysis::cache_columns(),
        Kind::Cube(it) if matches!(**it, CubeStatement::Show(_)) => Analysis::cube_columns(),
        Kind::Cube(it) if matches!(**it, CubeStatement::ShowCreate(_)) => {
            vec![Analysis::cube_definition_column()]
        }
        _ => return None,
    })
}
