//! Joins one batch to a table, a batch of pairs at a time.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, RecordBatch, RecordBatchOptions, UInt32Array,
    new_null_array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::SchemaRef;
use datafusion::common::{JoinSide, JoinType};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::joins::utils::ColumnIndex;

use super::index::NO_ROW;
use super::keys::{Keys, evaluate};
use super::run::Run;
use super::table::Table;
use crate::batch_size::compact;

pub(super) struct Probe<'a> {
    run: &'a Run,
    table: &'a Table,
    batch: RecordBatch,
    /// For each row of the batch, the next row of the table to pair it with.
    candidates: Vec<u32>,
    /// Which rows of the batch have had a match, here or in an earlier part of the build side.
    pub matched: Vec<bool>,
    /// Whether a row that has no match by the end of this table has none at all.
    is_last_table: bool,
    /// The rows before this one are done.
    position: usize,
}

/// Rows of the table and of the batch, side by side. Either may be `NO_ROW`.
#[derive(Default)]
struct Pairs {
    build: Vec<u32>,
    probe: Vec<u32>,
}

impl Pairs {
    fn push(&mut self, build: u32, probe: usize) {
        self.build.push(build);
        self.probe.push(probe as u32);
    }
}

impl<'a> Probe<'a> {
    /// `matched` is empty unless an earlier table has been joined to this batch.
    pub fn new(
        run: &'a Run,
        table: &'a Table,
        batch: RecordBatch,
        mut matched: Vec<bool>,
        is_last_table: bool,
    ) -> Result<Self> {
        let _timer = run.metrics.elapsed_compute().timer();
        let keys = Keys::new(&evaluate(&run.probe_keys, &batch)?, run.null_matches())?;
        if run.settles_probe_rows() {
            matched.resize(batch.num_rows(), false);
        }
        let candidates = table.index.first_rows(&keys);
        Ok(Self {
            run,
            table,
            batch,
            candidates,
            matched,
            is_last_table,
            position: 0,
        })
    }

    pub fn is_done(&self) -> bool {
        self.position == self.batch.num_rows()
    }

    /// Keeps the order of the batch's rows, which operators above may count on.
    pub fn step(&mut self) -> Result<Option<RecordBatch>> {
        use JoinType::{
            Full, LeftAnti, LeftMark, LeftSemi, Right, RightAnti, RightMark, RightSemi,
        };
        let _timer = self.run.metrics.elapsed_compute().timer();
        let start = self.position;
        let pairs = self.pair();
        let mut pairs = self.passing(pairs)?;
        if self.run.settles_build_rows() {
            pairs
                .build
                .iter()
                .for_each(|row| self.table.set_matched(*row));
        }
        if self.run.settles_probe_rows() {
            pairs
                .probe
                .iter()
                .for_each(|row| self.matched[*row as usize] = true);
        }
        let settled = if self.is_last_table {
            start..self.position
        } else {
            0..0
        };
        let mut marks = None;
        match self.run.plan.join_type() {
            LeftSemi | LeftAnti | LeftMark => return Ok(None),
            kind @ (RightSemi | RightAnti | RightMark) => {
                let is_kept =
                    |row: &usize| *kind == RightMark || self.matched[*row] == (*kind == RightSemi);
                pairs.probe = settled
                    .clone()
                    .filter(is_kept)
                    .map(|row| row as u32)
                    .collect();
                marks = (*kind == RightMark)
                    .then(|| BooleanArray::from(self.matched[settled].to_vec()));
            }
            Right | Full => {
                pairs = with_unmatched(pairs, settled.filter(|row| !self.matched[*row]))
            }
            JoinType::Inner | JoinType::Left => {}
        }
        if pairs.probe.is_empty() {
            return Ok(None);
        }
        let sides = self.sides(pairs, marks);
        sides
            .select(self.run.plan.schema(), &self.run.columns)
            .map(Some)
    }

    fn pair(&mut self) -> Pairs {
        use JoinType::{LeftAnti, LeftMark, LeftSemi, RightAnti, RightMark, RightSemi};
        let (index, kind) = (&self.table.index, self.run.plan.join_type());
        let has_filter = self.run.plan.filter().is_some();
        let asks_of_probe = matches!(kind, RightSemi | RightAnti | RightMark);
        let asks_of_build = matches!(kind, LeftSemi | LeftAnti | LeftMark);
        if index.is_unique() || (asks_of_probe && !has_filter) {
            self.position = self.candidates.len();
            return first_pairs(std::mem::take(&mut self.candidates));
        }
        let (mut pairs, mut budget) = (Pairs::default(), self.run.batch_size);
        while let Some(candidate) = self.candidates.get_mut(self.position) {
            if asks_of_probe && self.matched[self.position] {
                *candidate = NO_ROW;
            }
            while *candidate != NO_ROW {
                if budget == 0 {
                    return pairs;
                }
                budget -= 1;
                if !(asks_of_build && self.table.is_matched(*candidate)) {
                    pairs.push(*candidate, self.position);
                } else if !has_filter {
                    // Whoever matched that row matches the rest of its key too.
                    break;
                }
                *candidate = index.next(*candidate);
            }
            self.position += 1;
        }
        pairs
    }

    fn passing(&self, pairs: Pairs) -> Result<Pairs> {
        let Some(filter) = self.run.plan.filter().filter(|_| !pairs.probe.is_empty()) else {
            return Ok(pairs);
        };
        let sides = self.sides(
            Pairs {
                build: pairs.build.clone(),
                probe: pairs.probe.clone(),
            },
            None,
        );
        let operands = sides.select(Arc::clone(filter.schema()), filter.column_indices())?;
        let passed = filter
            .expression()
            .evaluate(&operands)?
            .into_array(pairs.probe.len())?;
        let passed = passed
            .as_boolean_opt()
            .map_or_else(|| BooleanBuffer::new_unset(0), true_rows);
        let kept = |rows: &[u32]| passed.set_indices().map(|pair| rows[pair]).collect();
        Ok(Pairs {
            build: kept(&pairs.build),
            probe: kept(&pairs.probe),
        })
    }

    fn sides(&self, pairs: Pairs, marks: Option<BooleanArray>) -> Sides<'_> {
        let rows = pairs.probe.len();
        let is_whole = rows == self.batch.num_rows()
            && pairs
                .probe
                .iter()
                .zip(0..)
                .all(|(row, place)| *row == place);
        Sides {
            build: (&self.table.rows, Picked::of(pairs.build)),
            probe: (
                &self.batch,
                if is_whole {
                    Picked::All
                } else {
                    Picked::Some(pairs.probe.into())
                },
            ),
            marks,
            rows,
        }
    }
}

pub(crate) fn true_rows(passed: &BooleanArray) -> BooleanBuffer {
    match passed.nulls() {
        Some(known) => passed.values() & known.inner(),
        None => passed.values().clone(),
    }
}

/// Each row with its first candidate, without a branch that could be guessed wrong.
fn first_pairs(mut build: Vec<u32>) -> Pairs {
    let (mut probe, mut count) = (vec![0; build.len()], 0);
    for row in 0..build.len() {
        let candidate = build[row];
        (build[count], probe[count]) = (candidate, row as u32);
        count += usize::from(candidate != NO_ROW);
    }
    build.truncate(count);
    probe.truncate(count);
    Pairs { build, probe }
}

fn with_unmatched(pairs: Pairs, unmatched: impl Iterator<Item = usize>) -> Pairs {
    let (mut all, mut unmatched) = (Pairs::default(), unmatched.peekable());
    for (build, probe) in pairs.build.into_iter().zip(pairs.probe) {
        while let Some(row) = unmatched.next_if(|row| *row < probe as usize) {
            all.push(NO_ROW, row);
        }
        all.push(build, probe as usize);
    }
    unmatched.for_each(|row| all.push(NO_ROW, row));
    all
}

/// What the join gives for these rows of the table, once all of the other side has been seen.
pub(super) fn settle(run: &Run, table: &Table, rows: std::ops::Range<u32>) -> Result<RecordBatch> {
    let _timer = run.metrics.elapsed_compute().timer();
    let kind = *run.plan.join_type();
    let is_kept = |row: &u32| {
        kind == JoinType::LeftMark || table.is_matched(*row) == (kind == JoinType::LeftSemi)
    };
    let rows: Vec<_> = rows.filter(is_kept).collect();
    let sides = Sides {
        marks: Some(
            rows.iter()
                .map(|row| Some(table.is_matched(*row)))
                .collect(),
        ),
        rows: rows.len(),
        build: (&table.rows, Picked::of(rows)),
        probe: (
            &RecordBatch::new_empty(run.plan.right().schema()),
            Picked::None,
        ),
    };
    sides.select(run.plan.schema(), &run.columns)
}

enum Picked {
    All,
    Some(UInt32Array),
    None,
}

impl Picked {
    fn of(mut rows: Vec<u32>) -> Self {
        if !rows.iter().fold(false, |any, row| any | (*row == NO_ROW)) {
            return Self::Some(rows.into());
        }
        let present = NullBuffer::new(BooleanBuffer::collect_bool(rows.len(), |place| {
            rows[place] != NO_ROW
        }));
        if present.null_count() == rows.len() {
            return Self::None;
        }
        rows.iter_mut()
            .filter(|row| **row == NO_ROW)
            .for_each(|row| *row = 0);
        Self::Some(UInt32Array::new(rows.into(), Some(present)))
    }
}

struct Sides<'a> {
    build: (&'a RecordBatch, Picked),
    probe: (&'a RecordBatch, Picked),
    marks: Option<BooleanArray>,
    rows: usize,
}

impl Sides<'_> {
    fn select(&self, schema: SchemaRef, columns: &[ColumnIndex]) -> Result<RecordBatch> {
        let column = |column: &ColumnIndex| -> Result<ArrayRef> {
            let (batch, picked) = match column.side {
                JoinSide::Left => &self.build,
                JoinSide::Right => &self.probe,
                JoinSide::None => {
                    return Ok(Arc::new(
                        self.marks
                            .clone()
                            .unwrap_or_else(|| BooleanArray::new_null(0)),
                    ));
                }
            };
            let values = batch.column(column.index);
            Ok(match picked {
                Picked::All => Arc::clone(values),
                Picked::Some(rows) => compact(take(values, rows, None)?),
                Picked::None => new_null_array(values.data_type(), self.rows),
            })
        };
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        let columns = columns.iter().map(column).collect::<Result<_>>()?;
        Ok(RecordBatch::try_new_with_options(
            schema, columns, &options,
        )?)
    }
}
