//! A query's filters on catalog, schema and table names, applied before a source is asked.

use std::iter::repeat_n;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch, StringViewArray, new_null_array};
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use tributary_spi::{Conjunction, Domain, ReadRequest, Value};

use super::listing::NameFilter;

pub(crate) struct ScanFilter<'a> {
    request: &'a ReadRequest,
    /// The positions in the table of the catalog's name, the schema's and the table's.
    positions: &'a [usize],
}

impl<'a> ScanFilter<'a> {
    pub fn new(request: &'a ReadRequest, positions: &'a [usize]) -> Self {
        Self { request, positions }
    }

    /// Which of the names a column of the scan holds.
    fn level(&self, scanned: usize) -> Option<usize> {
        let column = self.request.scan.columns.get(scanned)?;
        self.positions
            .iter()
            .position(|position| position == column)
    }

    fn meets_constraint(&self, parents: &[&str], name: &str) -> bool {
        let domains = parents
            .iter()
            .chain([&name])
            .map(|name| Domain::of_values([Value::Text((*name).to_owned())]));
        let known: Conjunction = self.positions.iter().copied().zip(domains).collect();
        self.request.scan.constraint.may_match(&known)
    }

    /// The answer for each name of a condition, such as a LIKE, that reads only it and its parents.
    fn evaluate(
        &self,
        condition: &Arc<dyn PhysicalExpr>,
        parents: &[&str],
        names: &[String],
    ) -> Option<BooleanArray> {
        let is_known = |scanned| {
            self.level(scanned)
                .is_some_and(|level| level <= parents.len())
        };
        if !collect_columns(condition)
            .iter()
            .all(|column| is_known(column.index()))
        {
            return None;
        }
        let schema = self.request.scan.schema();
        let columns = schema
            .fields()
            .iter()
            .enumerate()
            .map(|(scanned, field)| -> ArrayRef {
                match self.level(scanned).map(|level| parents.get(level)) {
                    Some(Some(parent)) => Arc::new(StringViewArray::from_iter_values(repeat_n(
                        parent,
                        names.len(),
                    ))),
                    Some(None) => Arc::new(StringViewArray::from_iter_values(names)),
                    None => new_null_array(field.data_type(), names.len()),
                }
            });
        let batch = RecordBatch::try_new(Arc::clone(&schema), columns.collect()).ok()?;
        // If it fails, the filter above the scan reports that.
        let answers = condition
            .evaluate(&batch)
            .ok()?
            .into_array(names.len())
            .ok()?;
        answers.as_boolean_opt().cloned()
    }
}

impl NameFilter for ScanFilter<'_> {
    fn keep(&self, parents: &[&str], mut names: Vec<String>) -> Vec<String> {
        names.retain(|name| self.meets_constraint(parents, name));
        for condition in self.request.predicate.iter().flat_map(split_conjunction) {
            if let Some(answers) = self.evaluate(condition, parents, &names) {
                let mut answers = answers.iter();
                names.retain(|_| answers.next() == Some(Some(true)));
            }
        }
        names
    }

    fn named_schemas(&self) -> Option<Vec<String>> {
        let summary = self.request.scan.constraint.summary()?;
        let names = summary.get(self.positions.get(1)?)?.values()?;
        let names = names.into_iter().filter_map(|name| match name {
            Value::Text(name) if *name == name.to_lowercase() => Some(name.clone()),
            _ => None,
        });
        Some(names.collect())
    }
}
