//! The rules, one to a file. Each has its entry in the manual and its cases beside it.

mod own;
#[cfg(test)]
pub(crate) mod testing;

use std::ops::Range;

use tributary_spi::Session;

pub(crate) use self::own::find_own;
use crate::bind::{Facts, Value};
use crate::text::{Expanded, Span};
use crate::tree::Statement;
use crate::world::World;
use crate::{Class, Dialect, Policy, Size};

mod ambiguous_column;
mod ambiguous_table;
mod banned_statement;
mod cartesian_product;
mod column_count;
mod cte_cycle;
mod division_by_zero;
mod duplicate_column;
mod filtered_outer_join;
mod implicit_narrowing;
mod impossible_condition;
mod insert_column_count;
mod insert_column_order;
mod insert_type_mismatch;
mod invalid_literal;
mod join_key_types;
mod layer_violation;
mod lossy_cast;
mod missing_where;
mod mixed_units;
mod no_partition_filter;
mod not_in_nullable;
mod null_comparison;
mod null_into_not_null;
mod scan_limit;
mod select_star;
mod self_comparison;
mod subquery_order;
mod syntax_error;
mod too_many_joins;
mod type_mismatch;
mod undefined_variable;
mod ungrouped_column;
mod unknown_column;
mod unknown_table;
mod unordered_limit;
mod unused_cte;
mod view_depth;

/// In the order of the manual.
pub(crate) static RULES: &[Rule] = &[
    syntax_error::RULE,
    undefined_variable::RULE,
    unknown_table::RULE,
    ambiguous_table::RULE,
    unknown_column::RULE,
    ambiguous_column::RULE,
    duplicate_column::RULE,
    cte_cycle::RULE,
    column_count::RULE,
    ungrouped_column::RULE,
    insert_column_count::RULE,
    insert_type_mismatch::RULE,
    insert_column_order::RULE,
    null_into_not_null::RULE,
    implicit_narrowing::RULE,
    lossy_cast::RULE,
    join_key_types::RULE,
    type_mismatch::RULE,
    invalid_literal::RULE,
    null_comparison::RULE,
    not_in_nullable::RULE,
    self_comparison::RULE,
    impossible_condition::RULE,
    division_by_zero::RULE,
    mixed_units::RULE,
    banned_statement::RULE,
    missing_where::RULE,
    unordered_limit::RULE,
    layer_violation::RULE,
    cartesian_product::RULE,
    no_partition_filter::RULE,
    scan_limit::RULE,
    view_depth::RULE,
    too_many_joins::RULE,
    subquery_order::RULE,
    filtered_outer_join::RULE,
    select_star::RULE,
    unused_cte::RULE,
];

pub(crate) const SYNTAX: Rule = syntax_error::RULE;
pub(crate) const SYNTAX_ERROR: &str = SYNTAX.name;
pub(crate) const SCAN_LIMIT: &str = scan_limit::RULE.name;

/// Of one rule in one statement.
const MOST_HITS: usize = 20;
const CHARACTERS_QUOTED: usize = 60;

pub(crate) struct Rule {
    /// It never changes once released.
    pub name: &'static str,
    pub class: Class,
    /// Whether an engine would refuse such a statement anyway.
    pub would_fail: bool,
    pub summary: &'static str,
    #[cfg(test)]
    manual: testing::Manual,
    pub find: fn(&Subject<'_>, &mut Hits),
}

impl Rule {
    pub fn hits(&self, subject: &Subject<'_>) -> Hits {
        let mut hits = Hits::default();
        (self.find)(subject, &mut hits);
        hits
    }
}

pub(crate) struct Subject<'s> {
    pub statement: &'s Statement,
    pub facts: &'s Facts<'s>,
    /// One for each of the facts' reads, or none.
    pub sizes: &'s [Size],
    pub text: &'s Expanded,
    pub policy: &'s Policy,
    pub session: &'s Session,
    pub world: &'s World,
    pub dialect: Dialect,
}

impl Subject<'_> {
    /// As it is written, if that is short.
    fn quote(&self, value: &Value<'_>) -> &str {
        let is_short = |text: &&str| text.len() <= CHARACTERS_QUOTED && !text.contains('\n');
        let is_near = value.span.start.column < 10_000;
        is_near
            .then(|| self.text.quote(value.span))
            .filter(is_short)
            .unwrap_or("the value")
    }
}

pub(crate) struct Hit {
    pub span: Span,
    /// Its bytes in the statement as it was written, where a span cannot say.
    pub written: Option<Range<usize>>,
    pub message: String,
    pub fix: String,
    /// It rests on metadata that may be missing, and so does not block by default.
    pub is_doubtful: bool,
}

#[derive(Default)]
pub(crate) struct Hits(Vec<Hit>);

impl Hits {
    fn add(&mut self, span: Span, message: impl Into<String>, fix: impl Into<String>) {
        self.push(span, None, message.into(), fix.into(), false);
    }

    fn add_doubtful(&mut self, span: Span, message: String, fix: String) {
        self.push(span, None, message, fix, true);
    }

    fn add_unexpanded(&mut self, written: Range<usize>, message: String, fix: String) {
        self.push(Span::empty(), Some(written), message, fix, false);
    }

    fn push(
        &mut self,
        span: Span,
        written: Option<Range<usize>>,
        message: String,
        fix: String,
        is_doubtful: bool,
    ) {
        if self.0.len() < MOST_HITS {
            self.0.push(Hit {
                span,
                written,
                message,
                fix,
                is_doubtful,
            });
        }
    }
}

impl IntoIterator for Hits {
    type Item = Hit;
    type IntoIter = std::vec::IntoIter<Hit>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}
