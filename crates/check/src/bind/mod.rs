//! Resolves the names of a statement, gives its expressions types, and follows its columns.
//!
//! Start at [`bind`]. A `WITH` query or a view is bound once, to a [`Template`] that each reference
//! copies, so that each has its own scans for filters to reach.

mod definitions;
mod expression;
mod facts;
mod filters;
mod from;
mod functions;
mod query;
mod scope;
mod select;
mod statement;
mod tables;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use tributary_spi::Session;

pub(crate) use self::facts::*;
pub use self::facts::{How, Role};
pub(crate) use self::statement::Effect;
use crate::text::Span;
use crate::tree::Statement;
use crate::world::{KnownTable, Path, Place, World};
use crate::{Dialect, Policy};

/// These count each reference to a `WITH` query or a view anew, and are no lower than the engine's.
const MAX_WORK: usize = 5_000_000;
const MAX_DEPTH: usize = 250;

pub(crate) struct Setting<'a> {
    pub world: &'a World,
    pub policy: &'a Policy,
    pub session: &'a Session,
    pub dialect: Dialect,
}

/// Returns also what the statement does to the tables that later ones know.
pub(crate) fn bind<'a>(
    statement: &'a Statement,
    setting: &Setting<'a>,
) -> (Facts<'a>, Vec<Effect>) {
    let mut binder = Binder {
        world: setting.world,
        policy: setting.policy,
        session: setting.session,
        dialect: setting.dialect,
        place: &setting.world.place,
        facts: Facts::default(),
        table_numbers: HashMap::new(),
        views: HashMap::new(),
        muted: 0,
        view_depth: 0,
        depth: 0,
        work: 0,
    };
    let effects = binder.statement(&statement.body);
    if binder.is_exhausted() {
        let message = "The statement is too large to check: its queries or views nest too deeply, or repeat each other too often";
        let problems = vec![(statement.span, Problem::Syntax(message.to_owned()))];
        return (
            Facts {
                problems,
                ..Facts::default()
            },
            effects,
        );
    }
    (binder.facts, effects)
}

struct Binder<'a> {
    world: &'a World,
    policy: &'a Policy,
    session: &'a Session,
    dialect: Dialect,
    place: &'a Place,
    facts: Facts<'a>,
    table_numbers: HashMap<Path, usize>,
    /// With how deep each goes. One that is being bound has `None`.
    views: HashMap<Path, Option<(Arc<Template<'a>>, usize)>>,
    /// Above 0 inside a view, whose text the user cannot be pointed at.
    muted: usize,
    /// That of the deepest view met so far in the one that is being bound.
    view_depth: usize,
    depth: usize,
    work: usize,
}

/// What a query gives.
#[derive(Clone, Default)]
struct Output {
    fields: Vec<Field>,
    /// It has more columns, which are not known: those of this table, if of just one.
    open: Option<Option<usize>>,
    /// Where the values of those columns come from, if they are made by a function.
    stand_in: Arc<[Origin]>,
    /// It has one row at most, or rows that are written out.
    is_small: bool,
    /// It is the rows of one scan, unfiltered.
    plain_read: Option<usize>,
}

impl Output {
    fn unknown() -> Self {
        Self {
            open: Some(None),
            ..Self::default()
        }
    }
}

struct Template<'a> {
    output: Output,
    /// The number that the first of `reads` had.
    first_read: usize,
    reads: Vec<Read<'a>>,
    influences: BTreeSet<(Origin, Role)>,
}

impl<'a> Binder<'a> {
    fn report(&mut self, span: Span, problem: Problem) {
        if self.muted == 0 {
            self.facts.problems.push((span, problem));
        }
    }

    fn is_exhausted(&self) -> bool {
        self.work > MAX_WORK
    }

    fn number_of(&mut self, table: &Arc<KnownTable>) -> usize {
        *self
            .table_numbers
            .entry(table.path.clone())
            .or_insert_with(|| {
                self.facts.tables.push(Arc::clone(table));
                self.facts.tables.len() - 1
            })
    }

    fn influence(&mut self, traits: &Traits, role: Role) {
        self.work += traits.origins.len();
        let plain = |it: &Origin| {
            (
                Origin {
                    how: How::Identity,
                    ..it.clone()
                },
                role,
            )
        };
        self.facts
            .influences
            .extend(traits.origins.iter().map(plain));
    }

    /// Binds a query whose scans happen only where it is used.
    fn template(&mut self, bind: impl FnOnce(&mut Self) -> Output) -> Template<'a> {
        let (first_read, around) = (
            self.facts.reads.len(),
            std::mem::take(&mut self.facts.influences),
        );
        let output = bind(self);
        Template {
            output,
            first_read,
            reads: self.facts.reads.split_off(first_read),
            influences: std::mem::replace(&mut self.facts.influences, around),
        }
    }

    /// With a `span`, its scans are put there.
    fn copy(&mut self, template: &Template<'a>, span: Option<Span>) -> Output {
        let fields = template.output.fields.iter();
        self.work += template.influences.len()
            + template
                .reads
                .iter()
                .map(|it| 10 + it.tests.len())
                .sum::<usize>()
            + fields.map(|it| 1 + it.traits.bases.len()).sum::<usize>();
        if self.is_exhausted() {
            return Output::unknown();
        }
        let (start, mut output) = (self.facts.reads.len(), template.output.clone());
        // A column of an outer query has no scan among these.
        let moved = |read: usize| Some(read.checked_sub(template.first_read)? + start);
        for field in &mut output.fields {
            let bases = field.traits.bases.iter();
            field.traits.bases = bases
                .filter_map(|(read, name)| Some((moved(*read)?, Arc::clone(name))))
                .collect();
        }
        output.plain_read = output.plain_read.and_then(moved);
        let placed = |read: &Read<'a>| Read {
            span: span.unwrap_or(read.span),
            ..read.clone()
        };
        self.facts.reads.extend(template.reads.iter().map(placed));
        self.facts
            .influences
            .extend(template.influences.iter().cloned());
        output
    }
}
