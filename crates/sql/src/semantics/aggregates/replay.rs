//! Two ways to hold rows back and aggregate them later: for `DISTINCT` and `ORDER BY`, and for a
//! frame that slides.

use std::collections::VecDeque;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, new_empty_array};
use arrow::datatypes::{FieldRef, Schema};
use arrow::row::{OwnedRow, RowConverter, SortField};
use datafusion::error::Result as DataFusionResult;
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, EmitTo, GroupsAccumulator};
use datafusion::physical_expr::{GroupsAccumulatorAdapter, PhysicalExpr, PhysicalSortExpr};
use datafusion::scalar::ScalarValue;
use tributary_spi::{Error, Result};

use super::entries::Entries;
use super::fold::{Fold, Folding, Groups, row_count};
use crate::semantics::arguments::Arguments;
use crate::semantics::comparison::canonical;

/// What it takes to start an aggregate anew, with neither `DISTINCT` nor an order.
#[derive(Debug)]
pub(super) struct Recipe {
    aggregate: Arc<AggregateUDF>,
    result: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    fields: Vec<FieldRef>,
}

impl Recipe {
    pub fn new(aggregate: &Arc<AggregateUDF>, args: &AccumulatorArgs) -> Self {
        Self {
            aggregate: Arc::clone(aggregate),
            result: Arc::clone(&args.return_field),
            schema: args.schema.clone(),
            exprs: args.exprs.to_vec(),
            fields: args.expr_fields.to_vec(),
        }
    }

    fn args(&self) -> AccumulatorArgs<'_> {
        AccumulatorArgs {
            return_field: Arc::clone(&self.result),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.aggregate.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.fields,
        }
    }

    fn sort_fields(&self) -> impl Iterator<Item = SortField> {
        (self.fields.iter()).map(|field| SortField::new(field.data_type().clone()))
    }

    fn for_groups(self: &Arc<Self>) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        if self.aggregate.groups_accumulator_supported(self.args()) {
            return self.aggregate.create_groups_accumulator(self.args());
        }
        let recipe = Arc::clone(self);
        let start = move || recipe.aggregate.accumulator(recipe.args());
        Ok(Box::new(GroupsAccumulatorAdapter::new(start)))
    }
}

/// Counts each row, encoded behind its sort keys. That orders the rows and finds the distinct ones.
pub(super) struct Arranged {
    recipe: Arc<Recipe>,
    converter: RowConverter,
    is_distinct: bool,
}

impl Arranged {
    /// A batch has the arguments and then the sort keys.
    pub fn folding(
        recipe: Recipe,
        order: &[PhysicalSortExpr],
        is_distinct: bool,
    ) -> DataFusionResult<Folding<Self>> {
        let mut fields = Vec::new();
        for key in order {
            let data_type = key.expr.data_type(&recipe.schema)?;
            fields.push(SortField::new_with_options(data_type, key.options));
        }
        fields.extend(recipe.sort_fields());
        let (columns, result) = (fields.len(), Arc::clone(&recipe.result));
        let fold = Self {
            recipe: Arc::new(recipe),
            converter: RowConverter::new(fields)?,
            is_distinct,
        };
        Ok(Folding::new(Arc::new(fold), columns, result.data_type()))
    }
}

impl Fold for Arranged {
    type State = Entries<i64>;

    fn add(&self, args: &Arguments, groups: Groups<'_, Self::State>) -> Result<()> {
        let (all, arity) = (args.arrays().iter(), self.recipe.fields.len());
        let keys = all.clone().skip(arity).map(canonical);
        let values = all.take(arity).map(|values| {
            if self.is_distinct {
                canonical(values)
            } else {
                Ok(values.clone())
            }
        });
        let columns = keys.chain(values).collect::<Result<Vec<_>>>()?;
        let rows = self.converter.convert_columns(&columns)?;
        groups.each_row(None, |state, row| {
            state.put(rows.row(row).data(), 1);
            Ok(())
        })
    }

    fn merge(&self, state: &mut Self::State, other: Self::State) -> Result<()> {
        state.merge(other);
        Ok(())
    }

    fn finish(&self, states: &[Self::State], out: &Arguments) -> Result<ArrayRef> {
        if states.is_empty() {
            return Ok(new_empty_array(out.result_type()));
        }
        let parser = self.converter.parser();
        let (mut rows, mut groups) = (Vec::new(), Vec::new());
        for (group, state) in states.iter().enumerate() {
            for (row, &count) in state.iter() {
                let count = if self.is_distinct { 1 } else { count as usize };
                rows.extend(std::iter::repeat_n(parser.parse(row), count));
            }
            groups.resize(rows.len(), group);
        }
        let mut keys = self.converter.convert_rows(rows)?;
        let values = keys.split_off(keys.len().saturating_sub(self.recipe.fields.len()));
        // Without a filter, DataFusion's accumulators take it that every group has a row.
        let every_row = BooleanArray::from(vec![true; groups.len()]);
        let mut accumulator = self.recipe.for_groups()?;
        accumulator.update_batch(&values, &groups, Some(&every_row), states.len())?;
        Ok(accumulator.evaluate(EmitTo::All)?)
    }
}

/// Holds the rows of a sliding frame, and aggregates them from the start for each result.
#[derive(Debug)]
pub(super) struct Frame {
    recipe: Recipe,
    converter: RowConverter,
    rows: VecDeque<OwnedRow>,
}

impl Frame {
    pub fn new(recipe: Recipe) -> DataFusionResult<Self> {
        Ok(Self {
            converter: RowConverter::new(recipe.sort_fields().collect())?,
            recipe,
            rows: VecDeque::new(),
        })
    }
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        let rows = self.converter.convert_columns(values)?;
        self.rows.extend(rows.iter().map(|row| row.owned()));
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> DataFusionResult<()> {
        self.rows.drain(..row_count(values).min(self.rows.len()));
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> DataFusionResult<ScalarValue> {
        let values = (self.converter).convert_rows(self.rows.iter().map(OwnedRow::row))?;
        let mut accumulator = self.recipe.aggregate.accumulator(self.recipe.args())?;
        accumulator.update_batch(&values)?;
        accumulator.evaluate()
    }

    fn state(&mut self) -> DataFusionResult<Vec<ScalarValue>> {
        Err(Error::internal("A window's frame has no partial state").into())
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> DataFusionResult<()> {
        self.state().map(drop)
    }

    fn size(&self) -> usize {
        let sizes = (self.rows.iter()).map(|row| size_of_val(row) + row.row().data().len());
        size_of_val(self) + sizes.sum::<usize>()
    }
}
