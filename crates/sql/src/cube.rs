//! What a cube holds: the columns of its table, and what each of them stands for.
//!
//! Those columns and these fields are a stored format, which `docs/cubes.md` describes.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, cast, lit};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use tributary_spi::{
    Catalog, Error, ErrorCode, KeyFilter, Result, Session, SqlType, Subtotal, Summary, Table,
};

use crate::analysis::QueryPlan;
use crate::context::Context;
use crate::planner::{Planner, ResolvedTable};
use crate::semantics;
use crate::syntax::{Positions, spell_identifier};
use crate::typed::Typed;

/// Every cube has it, which also tells its table from any other.
const ROW_COUNT: &str = "cube_row_count";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct CubeShape {
    pub dimensions: Vec<String>,
    pub aggregations: Vec<Aggregation>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Aggregation {
    pub(crate) function: Function,
    pub(crate) column: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Function {
    Avg,
    Count,
    CountDistinct,
    Max,
    Min,
    Sum,
}

impl Function {
    pub const NAMED: [Self; 5] = [Self::Avg, Self::Count, Self::Max, Self::Min, Self::Sum];

    pub fn name(self) -> &'static str {
        match self {
            Self::Avg => "avg",
            Self::Count | Self::CountDistinct => "count",
            Self::Max => "max",
            Self::Min => "min",
            Self::Sum => "sum",
        }
    }
}

impl fmt::Display for Aggregation {
    /// As SQL.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = self
            .column
            .as_deref()
            .map_or("*".to_owned(), spell_identifier);
        match self.function {
            Function::CountDistinct => write!(f, "count(DISTINCT {column})"),
            function => write!(f, "{}({column})", function.name()),
        }
    }
}

/// A column of the cube that is no key.
#[derive(PartialEq, Eq, Hash, Clone)]
struct Measure {
    name: String,
    function: Function,
    /// By its position in the source.
    column: Option<usize>,
    as_double: bool,
}

impl CubeShape {
    pub fn is_table_of_a_cube(table: &Table) -> bool {
        table.columns.iter().any(|column| column.name == ROW_COUNT)
    }

    /// The query that fills it, in the types that `storage` has. `condition` chooses the source's rows.
    pub fn rows(
        &self,
        context: Context<'_>,
        (catalog, table): (Catalog, Arc<Table>),
        storage: &Catalog,
        condition: impl FnOnce(&DFSchema) -> Result<Expr>,
    ) -> Result<QueryPlan> {
        let (session, positions) = (context.session, Positions::default());
        let (measures, keys) = (self.measures(&table)?, self.keys(&table)?);
        let mut planner = Planner::new(context, &positions, HashMap::new());
        let source = planner.scan(ResolvedTable { catalog, table })?;
        let expr = condition(source.plan.schema())?;
        let source = source.filter(Typed {
            expr,
            ty: SqlType::Boolean,
        })?;
        let calls = measures.iter().map(|measure| {
            let value = measure.column.map(|it| source.fields[it].value());
            Ok((measure.function.name(), measure.arguments(value, session)?))
        });
        let calls = calls.collect::<Result<_>>()?;
        let keys = Vec::from_iter(keys.into_iter().map(|it| source.fields[it].clone()));
        let groups = planner.summarize_by(source.plan, &keys, calls)?;

        let key_names = keys
            .iter()
            .map(|key| key.name().unwrap_or_default().to_owned());
        let names = measures.into_iter().map(|it| it.name).chain(key_names);
        let mut values = Vec::new();
        for (name, field) in names.zip(&groups.fields) {
            let stored = storage.connector.stored_type(&field.ty);
            let value = semantics::coerce(field.value(), &stored, session).map_err(|_| {
                Error::not_supported(format!(
                    "Catalog '{}' cannot hold this cube: it would store '{name}' of type {} as {stored}",
                    storage.name, field.ty
                ))
            })?;
            values.push((name, value));
        }
        // With no key there is a group even of no rows, and it would be taken for some.
        let expr = groups.fields[0].value().expr.gt(lit(0_i64));
        let groups = groups.filter(Typed {
            expr,
            ty: SqlType::Boolean,
        })?;
        planner.compute(groups.plan, values)?.into_query_plan()
    }

    /// Fills in the keys and the subtotals of a summary, as the plans of this session would spell them.
    pub fn describe(&self, source: &Table, summary: &mut Summary, session: &Session) -> Result<()> {
        let (table, mut groups) = (Arc::clone(&summary.table), tributary_spi::Groups::default());
        let of_source = |position: usize| Typed {
            expr: Expr::Column(Summary::column(position)),
            ty: source.columns[position].ty.clone(),
        };
        let stored =
            |name: &str| Ok::<_, Error>(Expr::Column(Summary::column(position(&table, name)?)));
        let restored = |name: &str, ty: &SqlType| {
            let is_alike =
                table.columns[position(&table, name)?].ty.arrow_type() == ty.arrow_type();
            let expr = if is_alike {
                stored(name)?
            } else {
                cast(stored(name)?, ty.arrow_type())
            };
            Ok::<_, Error>(Typed {
                expr,
                ty: ty.clone(),
            })
        };
        for key in self.keys(source)? {
            let column = &source.columns[key];
            summary.outline.keys.push((
                of_source(key).expr,
                restored(&column.name, &column.ty)?.expr,
            ));
        }
        for measure in self.measures(source)? {
            let (name, value) = (measure.function.name(), measure.column.map(of_source));
            let spelled = |arguments| {
                let call = semantics::aggregate(name, arguments, session)?;
                let argument = call.args.into_iter().exactly_one();
                let argument =
                    argument.map_err(|_| Error::internal("A measure has several arguments"))?;
                Ok::<_, Error>((call.function.name().to_owned(), argument))
            };
            let mut forms = vec![measure.arguments(value.clone(), session)?];
            let result = match (measure.function, value) {
                // The plan compares floats by a key that it makes of them.
                (Function::Min | Function::Max, Some(value)) => {
                    spelled(vec![restored(&measure.name, &value.ty)?])?.1
                }
                // An average counts the values that it has converted.
                (Function::Count, Some(value)) => {
                    forms.extend(
                        semantics::coerce(value, &SqlType::Double, session).map(|it| vec![it]),
                    );
                    stored(&measure.name)?
                }
                _ => stored(&measure.name)?,
            };
            for arguments in forms {
                let ((function, argument), value) = (spelled(arguments)?, result.clone());
                groups.subtotals.push(Subtotal {
                    function,
                    argument,
                    value,
                });
            }
        }
        summary.outline.groups = Some(groups);
        Ok(())
    }

    /// Fails unless a cube of this shape can be made of the table.
    pub(crate) fn check(&self, source: &Table) -> Result<()> {
        let (measures, keys) = (self.measures(source)?, self.keys(source)?);
        let names = measures.iter().map(|it| &it.name);
        let names = names.chain(keys.iter().map(|it| &source.columns[*it].name));
        match names.duplicates().next() {
            Some(name) => {
                let message = format!("The cube would have two columns named '{name}'");
                Err(Error::new(ErrorCode::DuplicateColumnName, message))
            }
            None => Ok(()),
        }
    }

    /// Counts of distinct values cannot be added up, so such a column is one more key.
    fn keys(&self, source: &Table) -> Result<Vec<usize>> {
        let distinct = self
            .aggregations
            .iter()
            .filter(|it| it.function == Function::CountDistinct);
        let more = distinct
            .flat_map(|it| &it.column)
            .filter(|it| !self.dimensions.contains(it));
        let key = |name: &String| {
            let position = position(source, name)?;
            let is_plain = KeyFilter::supports(&source.columns[position].ty.arrow_type());
            is_plain.then_some(position).ok_or_else(|| {
                Error::not_supported(format!(
                    "A cube cannot group by '{name}': it must hold integers, decimals, text, dates, times or booleans"
                ))
            })
        };
        more.chain(&self.dimensions).unique().map(key).collect()
    }

    /// The count of rows comes first.
    fn measures(&self, source: &Table) -> Result<Vec<Measure>> {
        let mut measures = vec![Measure {
            name: ROW_COUNT.to_owned(),
            function: Function::Count,
            column: None,
            as_double: false,
        }];
        for aggregation in &self.aggregations {
            let Some(name) = &aggregation.column else {
                continue;
            };
            let column = position(source, name)?;
            let ty = &source.columns[column].ty;
            let is_number =
                ty.is_integer() || ty.is_float() || matches!(ty, SqlType::Decimal { .. });
            let measure = |stem: &str, function, as_double| Measure {
                name: format!("{stem}_{name}"),
                function,
                column: Some(column),
                as_double,
            };
            let (count, sum) = (
                measure("count", Function::Count, false),
                measure("sum", Function::Sum, ty.is_float()),
            );
            measures.extend(match aggregation.function {
                Function::CountDistinct => Vec::new(),
                Function::Count => vec![count],
                Function::Sum if is_number => vec![sum],
                Function::Avg if ty.is_integer() => {
                    vec![measure("double_sum", Function::Sum, true), count]
                }
                Function::Avg if is_number => vec![sum, count],
                function @ (Function::Min | Function::Max)
                    if is_number || KeyFilter::supports(&ty.arrow_type()) =>
                {
                    vec![measure(function.name(), function, false)]
                }
                _ => {
                    let message = format!("A cube cannot hold {aggregation}, of type {ty}");
                    return Err(Error::not_supported(message));
                }
            });
        }
        Ok(measures.into_iter().unique().collect())
    }
}

impl Measure {
    fn arguments(&self, value: Option<Typed>, session: &Session) -> Result<Vec<Typed>> {
        let converted = value.map(|value| match self.as_double {
            true => semantics::coerce(value, &SqlType::Double, session),
            false => Ok(value),
        });
        converted.into_iter().collect()
    }
}

fn position(table: &Table, name: &str) -> Result<usize> {
    let found = table.columns.iter().position(|column| column.name == name);
    found.ok_or_else(|| {
        let message = format!(
            "The cube needs the column '{name}', which '{}' has lost",
            table.name
        );
        Error::new(ErrorCode::ColumnNotFound, message)
    })
}
