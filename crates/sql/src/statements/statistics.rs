//! `ANALYZE`, as one aggregate query, and `SHOW STATS` of a table.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::AsArray;
use datafusion::logical_expr::lit;
use datafusion::scalar::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use itertools::Itertools;
use tributary_spi::{Column, Error, ErrorCode, Result, Session, SqlType, Table, WriteTarget};

use super::Analyzer;
use crate::analysis::{Analysis, Measure, Survey};
use crate::planner::ResolvedTable;
use crate::semantics;
use crate::syntax::{fold, location};
use crate::typed::Typed;

const COLUMNS_PROPERTY: &str = "columns";
/// Takes a sketch of 16,384 registers for each column.
const DISTINCT_STANDARD_ERROR: f64 = 0.01;

impl Analyzer<'_> {
    pub(super) async fn show_table_stats(self, name: &[Ident]) -> Result<Analysis> {
        let source = self.readable_table(name).await?;
        let table = Arc::clone(&source.table);
        let mut relation = self.planner(HashMap::new()).scan(source)?;
        relation.fields = std::iter::zip(relation.fields, &table.columns)
            .filter(|(_, column)| !column.hidden)
            .map(|(field, _)| field)
            .collect();
        Ok(Analysis::ShowStats(relation.into_query_plan()?))
    }

    pub(super) async fn analyze_table(
        self,
        name: &[Ident],
        properties: &[(Ident, Expr)],
    ) -> Result<Analysis> {
        let source = self.readable_table(name).await?;
        let listed = self.columns_property(&source, properties)?;
        let mut planner = self.planner(HashMap::new());
        let mut relation = planner.scan(source.clone())?;
        let ResolvedTable { catalog, table } = source;
        let is_measured = |column: &Column| {
            !column.hidden
                && listed
                    .as_ref()
                    .is_none_or(|names| names.contains(&column.name))
        };
        if catalog.connector.keeps_statistics() {
            let positions: Vec<_> = table.columns.iter().positions(is_measured).collect();
            relation.fields = positions
                .iter()
                .map(|it| relation.fields[*it].clone())
                .collect();
            return Ok(Analysis::Write {
                catalog,
                target: WriteTarget::Statistics(table, positions),
                rows: Some(relation.into_query_plan()?),
            });
        }

        let mut calls = vec![("count", Vec::new())];
        let mut measures = Vec::new();
        for (position, (column, field)) in table.columns.iter().zip(&relation.fields).enumerate() {
            if !is_measured(column) {
                continue;
            }
            for &measure in measures_of(&column.ty) {
                calls.push(aggregate_call(
                    measure,
                    field.value(),
                    self.context.session,
                )?);
                measures.push((position, measure));
            }
        }
        Ok(Analysis::Analyze(Survey {
            catalog,
            table,
            plan: planner
                .summarize(relation.plan, calls)?
                .into_query_plan()?
                .plan,
            measures,
        }))
    }

    async fn readable_table(self, name: &[Ident]) -> Result<ResolvedTable> {
        let path = self.names.table_path(name)?;
        let source = self.names.table(&path).await?;
        self.require_whole("measure table", &path.catalog, &path.name)?;
        self.require_isolation(&source)?;
        Ok(source)
    }

    /// `None` stands for all columns.
    fn columns_property(
        self,
        source: &ResolvedTable,
        properties: &[(Ident, Expr)],
    ) -> Result<Option<Vec<String>>> {
        let mut listed = None;
        for (property, value) in properties {
            let (name, at) = (fold(property), location(property.span));
            if name != COLUMNS_PROPERTY {
                let catalog = &source.catalog.name;
                let message =
                    format!("Catalog '{catalog}' analyze property '{name}' does not exist");
                return Err(invalid(message).suggest(&name, [COLUMNS_PROPERTY]).at(at));
            }
            if listed.is_some() {
                return Err(invalid(format!("Duplicate property: {name}")).at(at));
            }
            let names = column_names(&self.evaluate(value)?.value, &source.table);
            listed = Some(names.map_err(|error| error.at(at))?);
        }
        Ok(listed)
    }
}

fn column_names(value: &ScalarValue, table: &Table) -> Result<Vec<String>> {
    let names = texts(value)
        .filter(|names| !names.is_empty())
        .ok_or_else(|| {
            invalid(format!(
                "Analyze property '{COLUMNS_PROPERTY}' must be an array of one or more column names"
            ))
        })?;
    let visible = table.columns.iter().filter(|column| !column.hidden);
    let known: Vec<&String> = visible.map(|column| &column.name).collect();
    let unknown: Vec<&String> = names.iter().filter(|name| !known.contains(name)).collect();
    if let Some(first) = unknown.first() {
        let list = unknown.iter().join(", ");
        let error = invalid(format!("Invalid columns specified for analysis: [{list}]"));
        return Err(error.suggest(first, known));
    }
    Ok(names)
}

/// `None` unless the value is an array of text with no NULL.
fn texts(value: &ScalarValue) -> Option<Vec<String>> {
    let ScalarValue::List(list) = value else {
        return None;
    };
    let elements = list.iter().next()??;
    let elements = elements.as_string_view_opt()?;
    elements
        .iter()
        .map(|text| text.map(str::to_owned))
        .collect()
}

fn invalid(message: String) -> Error {
    Error::new(ErrorCode::InvalidAnalyzeProperty, message)
}

/// Floats have no range because of NaN, and text has none because its ends may be of any size.
fn measures_of(ty: &SqlType) -> &'static [Measure] {
    use Measure::{Bytes, Distinct, Max, Min, Values};
    use SqlType::*;
    match ty {
        Tinyint | Smallint | Integer | Bigint | Decimal { .. } => &[Values, Distinct, Min, Max],
        Date | Time(_) | Timestamp(_) | TimestampWithZone(..) => &[Values, Distinct, Min, Max],
        Varchar(_) | Char(_) | Varbinary => &[Values, Distinct, Bytes],
        Boolean | Real | Double | Uuid | TimeWithZone(..) => &[Values, Distinct],
        IntervalYearToMonth | IntervalDayToSecond => &[Values, Distinct],
        Json | HyperLogLog | Array(_) | Map(..) | Row(_) => &[Values],
        Unknown => &[],
    }
}

fn aggregate_call(
    measure: Measure,
    value: Typed,
    session: &Session,
) -> Result<(&'static str, Vec<Typed>)> {
    Ok(match measure {
        Measure::Values => ("count", vec![value]),
        Measure::Distinct => {
            let error = Typed {
                expr: lit(DISTINCT_STANDARD_ERROR),
                ty: SqlType::Double,
            };
            ("approx_distinct", vec![value, error])
        }
        Measure::Min => ("min", vec![value]),
        Measure::Max => ("max", vec![value]),
        Measure::Bytes => {
            let bytes = if value.ty.is_text() {
                let text = semantics::cast(value, &SqlType::VARCHAR, false, session)?;
                semantics::call("to_utf8", vec![text], session)?
            } else {
                value
            };
            (
                "sum",
                vec![semantics::call("length", vec![bytes], session)?],
            )
        }
    })
}
