//! Adds one node of a plan to the queries of its inputs.

use datafusion::common::{DFSchema, NullEquality};
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    Aggregate, Expr, FetchType, Filter, Join, JoinType, Limit, LogicalPlan, Operator, Projection,
    SkipType, Sort, Window, binary_expr,
};
use itertools::Itertools;
use tributary_spi::{Column, Declined, Error, Handle, Scan, SqlType, Table};

use super::expressions::{MAX_OPERANDS, Translator, common_type, in_form};
use super::{Select, Sent, decline};
use crate::{Dialect, Term, Use};

/// These are well within the limits of every source.
const MAX_BYTES: usize = 400_000;
const MAX_NESTING: i32 = 50;
const MAX_COLUMNS: usize = 1000;
const MAX_JOINED_TABLES: usize = 30;

/// What a catalog's keys let its source do.
#[derive(Debug, Clone, Copy)]
pub struct Allowed {
    pub aggregates: bool,
    pub expressions: bool,
    pub joins: bool,
    pub top_n: bool,
}

impl Allowed {
    pub const ALL: Self = Self {
        aggregates: true,
        expressions: true,
        joins: true,
        top_n: true,
    };

    fn admits(self, node: &LogicalPlan) -> bool {
        match node {
            LogicalPlan::Aggregate(_) | LogicalPlan::Window(_) => self.aggregates,
            LogicalPlan::Filter(_) => self.expressions,
            LogicalPlan::Projection(projection) => self.expressions || only_picks(projection),
            LogicalPlan::Join(_) => self.joins,
            LogicalPlan::Sort(_) => self.top_n,
            _ => true,
        }
    }
}

/// [`tributary_spi::Connector::push_down`], for tables whose handles are [`Select`]s.
pub fn push_down<D: Dialect>(
    node: &LogicalPlan,
    inputs: &[Scan],
    allowed: Option<Allowed>,
) -> Sent<Table> {
    if !allowed.is_some_and(|allowed| allowed.admits(node)) {
        return decline("the catalog's keys turn that off");
    }
    let selects = inputs.iter().map(Select::<D>::of_scan);
    let mut selects: Vec<_> = selects.try_collect().map_err(failed)?;
    let (Some(first), Some(last)) = (inputs.first(), selects.pop()) else {
        return decline("it has no input");
    };
    let mut select = match (node, selects.pop()) {
        (LogicalPlan::Projection(projection), _) => last.project(projection)?,
        (LogicalPlan::Filter(filter), _) => last.opened().filter(filter)?,
        (LogicalPlan::Aggregate(aggregate), _) => last.opened().aggregate(aggregate)?,
        (LogicalPlan::Window(window), _) => last.opened().window(window)?,
        (LogicalPlan::Sort(sort), _) => last.top(sort)?,
        (LogicalPlan::Limit(limit), _) => last.first_rows(limit)?,
        (LogicalPlan::SubqueryAlias(_), _) => last,
        (LogicalPlan::Join(join), Some(left)) => left.join(last, join)?,
        (LogicalPlan::Union(_), other) => {
            selects.extend(other.into_iter().chain([last]));
            Select::union(selects)?
        }
        _ => return decline("it is not one that is sent"),
    };
    select.writable.clear();
    select.check_size()?;
    let fields = node.schema().fields();
    if fields.len() != select.columns.len() {
        return decline("it has columns that no query gives");
    }
    let columns = fields.iter().zip(&select.columns).map(|(field, term)| {
        let ty = if term.stands_for_float_key {
            SqlType::Unknown
        } else {
            term.ty.clone()
        };
        Column::new(field.name(), ty)
    });
    Ok(Table {
        name: first.table.name.clone(),
        columns: columns.collect(),
        handle: Handle::new(&select).map_err(failed)?,
        version: None,
        placement: first.table.placement,
    })
}

fn failed(error: impl Into<Error>) -> Declined {
    Declined(error.into().message)
}

fn only_picks(projection: &Projection) -> bool {
    let mut values = projection.expr.iter();
    values.all(|value| matches!(value.clone().unalias(), Expr::Column(_)))
}

impl<D: Dialect> Select<D> {
    pub(super) fn translator<'a>(&'a self, schema: &'a DFSchema) -> Translator<'a, D> {
        Translator {
            schema,
            columns: &self.columns,
            abilities: self.abilities,
        }
    }

    fn project(mut self, projection: &Projection) -> Sent<Self> {
        // Or it might be computed for rows that the limit drops, or not be seen to be made of keys.
        let has_keys = self.grouping.as_ref().is_some_and(|keys| !keys.is_empty());
        if (self.limit.is_some() || has_keys) && !only_picks(projection) {
            self = self.opened();
        }
        let translator = self.translator(projection.input.schema());
        self.columns = projection
            .expr
            .iter()
            .map(|value| translator.column(value))
            .try_collect()?;
        Ok(self)
    }

    fn filter(mut self, filter: &Filter) -> Sent<Self> {
        for term in split_conjunction(&filter.predicate) {
            let test = self.translator(filter.input.schema()).operand(term)?;
            let test = match &self.filters[..] {
                _ if !test.can_fail || self.abilities.keeps_guards => test.sql,
                _ if !self.is_stored => return decline(SEES_MORE_ROWS),
                [] => test.sql,
                // A source tests filters in any order, and one may be the guard of the next.
                earlier => format!("CASE WHEN {} THEN {} END", earlier.join(" AND "), test.sql),
            };
            self.filters.push(test);
            self.check_size()?;
        }
        Ok(self)
    }

    fn aggregate(mut self, aggregate: &Aggregate) -> Sent<Self> {
        let translator = self.translator(aggregate.input.schema());
        let keys: Vec<_> = aggregate
            .group_expr
            .iter()
            .map(|key| translator.key(key))
            .try_collect()?;
        let calls: Vec<_> = aggregate
            .aggr_expr
            .iter()
            .map(|call| translator.aggregate(call))
            .try_collect()?;
        self.grouping = Some(keys.iter().map(|key| key.sql.clone()).collect());
        (self.columns, self.was_sorted) = ([keys, calls].concat(), false);
        Ok(self)
    }

    fn window(mut self, window: &Window) -> Sent<Self> {
        if !self.abilities.windows {
            return decline("the source has no window functions");
        }
        let translator = self.translator(window.input.schema());
        let calls: Vec<_> = window
            .window_expr
            .iter()
            .map(|call| translator.window(call))
            .try_collect()?;
        self.columns.extend(calls);
        (self.has_windows, self.was_sorted) = (true, false);
        Ok(self)
    }

    fn top(mut self, sort: &Sort) -> Sent<Self> {
        if sort.fetch.is_some() {
            self = self.opened();
            let translator = self.translator(sort.input.schema());
            self.order = sort
                .expr
                .iter()
                .map(|key| translator.sort_key(key))
                .try_collect()?;
            self.limit_to(sort.fetch);
        }
        self.was_sorted = true;
        Ok(self)
    }

    fn first_rows(mut self, limit: &Limit) -> Sent<Self> {
        match (limit.get_skip_type(), limit.get_fetch_type()) {
            (Ok(SkipType::Literal(0)), Ok(FetchType::Literal(rows))) if !self.was_sorted => {
                self.limit_to(rows)
            }
            _ => return decline("it goes by the order of the rows"),
        }
        Ok(self)
    }

    fn join(self, right: Self, join: &Join) -> Sent<Self> {
        let ((left_item, left_columns), (right_item, right_columns)) =
            (self.derived("l"), right.derived("r"));
        let (split, mut columns) = (left_columns.len(), [left_columns, right_columns].concat());
        let schema = join
            .left
            .schema()
            .join(join.right.schema())
            .map_err(failed)?;
        let translator = Translator::<D> {
            schema: &schema,
            columns: &columns,
            abilities: self.abilities,
        };
        let equals = match join.null_equality {
            NullEquality::NullEqualsNothing => Operator::Eq,
            NullEquality::NullEqualsNull => Operator::IsNotDistinctFrom,
        };
        let keys = join
            .on
            .iter()
            .map(|(one, other)| binary_expr(one.clone(), equals, other.clone()));
        let terms = keys.chain(join.filter.iter().flat_map(split_conjunction).cloned());
        let tests: Vec<_> = terms.map(|term| translator.operand(&term)).try_collect()?;
        if !self.abilities.keeps_guards && tests.iter().chain(&columns).any(|term| term.can_fail) {
            return decline(SEES_MORE_ROWS);
        }
        if join.null_aware || tests.len() > MAX_OPERANDS {
            return decline("its condition is not one that is sent");
        }
        let condition = match tests.is_empty() {
            true => "TRUE".to_owned(),
            false => tests.iter().map(|test| &test.sql).join(" AND "),
        };
        let mut paired = |words: &str, padded: std::ops::Range<usize>| {
            columns
                .iter_mut()
                .take(padded.end)
                .skip(padded.start)
                .for_each(|column| column.nullable = true);
            (
                format!("{left_item} {words} {right_item} ON {condition}"),
                None,
            )
        };
        let exists = |words: &str, other: &str| {
            Some(format!("{words} (SELECT 1 FROM {other} WHERE {condition})"))
        };
        let (from, filter) = match join.join_type {
            JoinType::Inner => paired("JOIN", 0..0),
            JoinType::Left => paired("LEFT JOIN", split..usize::MAX),
            JoinType::Right => paired("RIGHT JOIN", 0..split),
            // PostgreSQL needs an equality for it.
            JoinType::Full
                if D::HAS_FULL_JOINS && !join.on.is_empty() && equals == Operator::Eq =>
            {
                paired("FULL JOIN", 0..usize::MAX)
            }
            JoinType::Full => return decline("the source has no such FULL JOIN"),
            JoinType::LeftSemi => (left_item, exists("EXISTS", &right_item)),
            JoinType::LeftAnti => (left_item, exists("NOT EXISTS", &right_item)),
            JoinType::RightSemi => (right_item, exists("EXISTS", &left_item)),
            JoinType::RightAnti => (right_item, exists("NOT EXISTS", &left_item)),
            JoinType::LeftMark | JoinType::RightMark => {
                return decline("the source might run its subquery once for each row");
            }
        };
        match join.join_type {
            JoinType::LeftSemi | JoinType::LeftAnti => columns.truncate(split),
            JoinType::RightSemi | JoinType::RightAnti => columns = columns.split_off(split),
            _ => {}
        }
        let mut joined = Self::new(from, &[], columns, self.abilities);
        joined.filters.extend(filter);
        joined.joined_tables = self.joined_tables + right.joined_tables;
        Ok(joined)
    }

    fn union(branches: Vec<Self>) -> Sent<Self> {
        let mut branches = branches.into_iter().map(Self::into_branch);
        let first = branches
            .next()
            .unwrap_or_else(|| decline("it has no input"))?;
        let (mut texts, mut columns) = (vec![first.write(true)], first.derived("t").1);
        for branch in branches {
            let branch = branch?;
            for (column, other) in columns.iter_mut().zip(&branch.columns) {
                let ty = common_type(&column.ty, &other.ty)?;
                let can_fail = column.can_fail || other.can_fail;
                *column = Term::computed::<D>(column.sql.clone(), &ty).failing(can_fail);
            }
            texts.push(branch.sql());
            if texts.len() > MAX_OPERANDS {
                return decline(TOO_LARGE);
            }
        }
        let from = format!("({}) AS t", texts.join(" UNION ALL "));
        Ok(Self::new(from, &[], columns, first.abilities))
    }

    fn into_branch(mut self) -> Sent<Self> {
        // A limit would count for the whole union.
        if self.limit.is_some() {
            self = self.opened();
        }
        let values = self
            .columns
            .iter()
            .map(|column| in_form::<D>(column, Use::Value, self.abilities));
        self.columns = values.try_collect()?;
        Ok(self)
    }

    fn check_size(&self) -> Sent<()> {
        let sql = self.sql();
        let depths = sql.bytes().scan(0, |depth, byte| {
            *depth += i32::from(byte == b'(') - i32::from(byte == b')');
            Some(*depth)
        });
        let fits = sql.len() <= MAX_BYTES
            && depths.max() <= Some(MAX_NESTING)
            && self.columns.len() <= MAX_COLUMNS
            && self.filters.len() <= MAX_OPERANDS
            && self.joined_tables <= MAX_JOINED_TABLES;
        if fits { Ok(()) } else { decline(TOO_LARGE) }
    }
}

pub(super) const SEES_MORE_ROWS: &str =
    "it can fail, and the source might compute it for rows that we would not";
pub(super) const TOO_LARGE: &str = "its SQL would be too large";
