//! What connects the relations of a region, and what a join of two sets of them gives and costs.

use super::measured::Measured;
use crate::Measures;
use std::rc::Rc;
use std::sync::Arc;

use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, JoinType};

use super::region::{Attachment, Operand, Region, Term};
use super::{Set, covers, members};
use crate::estimate::{Rows, Side, Spread, joined_rows, matched_share};
use crate::join_sides::{BUILD_COST, spared, weight};
use crate::link::{Input, Link as SiteLink, fetching};

pub(super) struct Graph {
    /// Without the terms that became classes.
    pub region: Region,
    pub classes: Vec<Class>,
    relations: Vec<Rows>,
    links: Vec<Link>,
    /// For each attached relation, its keys and the share that the rest of its condition passes.
    attached: Vec<Link>,
    measured: Option<Measured>,
}

/// Values that must all be equal, each of one relation. Any two of them can be a key.
pub(super) struct Class {
    pub values: Vec<Operand>,
    pub set: Set,
}

#[derive(Default)]
struct Link {
    keys: Vec<Side>,
    share: f64,
}

/// One way to join a set of relations.
pub(super) struct Tree {
    pub set: Set,
    pub cost: f64,
    pub size: Rc<Size>,
    pub inputs: Option<(Rc<Tree>, Rc<Tree>)>,
}

/// It is the same for all trees of a set.
pub(super) struct Size {
    pub rows: f64,
    width: f64,
    /// One for each class.
    spreads: Vec<Option<Spread>>,
    /// Set if one source can join them all.
    site: Option<SiteLink>,
}

impl Size {
    fn as_input(&self) -> Input {
        Input {
            link: self.site,
            rows: self.rows,
            row_bytes: self.width,
        }
    }
}

impl Graph {
    pub fn new(mut region: Region, relations: Vec<Rows>, measures: &Measures) -> Self {
        let classes = take_classes(&mut region);
        let measured = Measured::new(&region, &classes, &relations, measures);
        let mut all = relations[0].clone();
        for rows in &relations[1..] {
            let schema = all.schema.join(&rows.schema);
            all.schema = Arc::new(schema.unwrap_or_else(|_| DFSchema::empty()));
            all.columns.extend(rows.columns.iter().cloned());
            all.count = all.count.max(rows.count);
        }
        let pair = |one: &Expr, other: &Expr| (all.values(one).spread, all.values(other).spread);
        let links = region.terms.iter().map(|term| match term {
            Term::Equality(one, other) => Link {
                keys: vec![pair(&one.expr, &other.expr)],
                share: 1.0,
            },
            Term::Other(term) => Link {
                keys: Vec::new(),
                share: all.share(&term.expr),
            },
        });
        let attached = region
            .relations
            .iter()
            .map(|relation| match &relation.attachment {
                Some(Attachment { join, .. }) => Link {
                    keys: join
                        .on
                        .iter()
                        .map(|(one, other)| pair(one, other))
                        .collect(),
                    share: join
                        .filter
                        .as_ref()
                        .map_or(1.0, |condition| all.share(condition)),
                },
                None => Link::default(),
            });
        Self {
            links: links.collect(),
            attached: attached.collect(),
            measured,
            region,
            classes,
            relations,
        }
    }

    pub fn leaves(&self) -> impl Iterator<Item = Tree> {
        self.relations.iter().enumerate().map(|(index, rows)| {
            let set = 1 << index;
            let spread = |class: &Class| {
                let value = class.values.iter().find(|value| value.needs == set)?;
                Some(rows.values(&value.expr).spread)
            };
            let spreads = self.classes.iter().map(spread).collect();
            let size = Size {
                rows: rows.count,
                width: rows.width(),
                spreads,
                site: rows.link,
            };
            Tree {
                set,
                cost: rows.work,
                size: Rc::new(size),
                inputs: None,
            }
        })
    }

    /// How this set must be joined, if it is just one attached relation.
    pub fn attachment(&self, set: Set) -> Option<&Attachment> {
        let only = members(set).next().filter(|_| set.is_power_of_two())?;
        self.region.relations[only].attachment.as_ref()
    }

    /// The terms that can first be tested in a join of these.
    pub fn terms_at(&self, left: Set, right: Set) -> impl Iterator<Item = (usize, &Term)> {
        let was_tested =
            move |side: Set, needs| covers(side, needs) && self.attachment(side).is_none();
        let terms = self.region.terms.iter().enumerate();
        terms.filter(move |(_, term)| {
            let needs = term.needs();
            covers(left | right, needs) && !was_tested(left, needs) && !was_tested(right, needs)
        })
    }

    /// Whether these can be joined and, if so, whether some condition connects them. An attached
    /// relation goes on the right.
    pub fn connection(&self, left: Set, right: Set) -> Option<bool> {
        match (self.attachment(left), self.attachment(right)) {
            (Some(_), _) => None,
            (_, Some(attachment)) => covers(left, attachment.needs).then_some(true),
            _ => Some(self.has_key(left, right) || self.terms_at(left, right).next().is_some()),
        }
    }

    fn has_key(&self, left: Set, right: Set) -> bool {
        if let Some(attachment) = self.attachment(right) {
            return !attachment.join.on.is_empty();
        }
        let spans = |class: &Class| class.set & left != 0 && class.set & right != 0;
        self.classes.iter().any(spans)
            || self
                .terms_at(left, right)
                .any(|(_, term)| as_key(term, left, right).is_some())
    }

    fn keys(&self, left: &Tree, right: &Tree) -> Vec<Side> {
        let pairs = left.size.spreads.iter().zip(&right.size.spreads);
        pairs.filter_map(|(one, other)| one.zip(*other)).collect()
    }

    pub fn size(&self, left: &Tree, right: &Tree) -> Size {
        let (mut keys, mut share) = (self.keys(left, right), 1.0);
        for (index, _) in self.terms_at(left.set, right.set) {
            keys.extend(&self.links[index].keys);
            share *= self.links[index].share;
        }
        let (one, other) = (&left.size, &right.size);
        let rows = match self.attachment(right.set) {
            Some(attachment) => {
                let link = &self.attached[right.set.trailing_zeros() as usize];
                let kind = attachment.join.join_type;
                let measured = self
                    .measured
                    .as_ref()
                    .and_then(|it| it.of_attached(right.set));
                let rows = measured.map_or_else(
                    || joined_rows(kind, one.rows, other.rows, &link.keys, link.share),
                    |it| it * one.rows,
                );
                joined_rows(JoinType::Inner, rows, 1.0, &keys, share.max(0.1))
            }
            None => match self
                .measured
                .as_ref()
                .and_then(|it| it.between(left.set, right.set))
            {
                Some(share) => {
                    (share * one.rows * other.rows).clamp(1.0, crate::estimate::MOST_ROWS)
                }
                None => joined_rows(JoinType::Inner, one.rows, other.rows, &keys, share),
            },
        };
        let merged = |spreads: (&Option<Spread>, &Option<Spread>)| match (*spreads.0, *spreads.1) {
            // The larger table's column is the one that refers to other keys.
            (Some(one), Some(other)) if one.table_rows >= other.table_rows => {
                Some(one.equal_to(other))
            }
            (Some(one), Some(other)) => Some(other.equal_to(one)),
            (one, other) => one.or(other),
        };
        let spreads = one.spreads.iter().zip(&other.spreads).map(merged);
        Size {
            rows,
            site: one.site.filter(|_| one.site == other.site),
            // Keys are dropped once they are used.
            width: one.width.max(other.width) + one.width.min(other.width) / 2.0,
            spreads: spreads
                .map(|spread| spread.map(|spread| spread.within(rows)))
                .collect(),
        }
    }

    pub fn cost(&self, left: &Tree, right: &Tree, size: &Size) -> f64 {
        let fetched = |build: &Tree, probe: &Tree, matched: f64| match size.site {
            Some(_) => 0.0,
            None => fetching(build.size.as_input(), probe.size.as_input(), matched),
        };
        let own = if self.has_key(left.set, right.set) {
            let hashing = |build: &Tree, probe: &Tree| {
                let built = BUILD_COST * weight(build.size.rows, build.size.width);
                let mut cost = built + probe.size.rows;
                let is_read_whole = probe.inputs.is_none() || probe.size.site.is_some();
                let mut matched = 1.0;
                if is_read_whole && self.attachment(right.set).is_none() {
                    matched = matched_share(&self.keys(probe, build), build.size.rows);
                    cost -= spared(probe.cost.min(probe.size.rows), matched);
                }
                cost + fetched(build, probe, matched)
            };
            hashing(left, right).min(hashing(right, left))
        } else {
            left.size.rows * right.size.rows + fetched(left, right, 1.0)
        };
        left.cost + right.cost + own + weight(size.rows, size.width)
    }
}

/// The operands of an equality, the left one first, if each side has all that one of them needs.
pub(super) fn as_key(term: &Term, left: Set, right: Set) -> Option<(&Expr, &Expr)> {
    let Term::Equality(one, other) = term else {
        return None;
    };
    [(one, other), (other, one)]
        .into_iter()
        .find(|(one, other)| covers(left, one.needs) && covers(right, other.needs))
        .map(|(one, other)| (&one.expr, &other.expr))
}

fn take_classes(region: &mut Region) -> Vec<Class> {
    let mut classes: Vec<Class> = Vec::new();
    let is_free = |value: &Operand| {
        let mut relations = members(value.needs).map(|index| &region.relations[index]);
        value.needs.is_power_of_two() && relations.all(|relation| relation.attachment.is_none())
    };
    region.terms.retain(|term| {
        let Term::Equality(one, other) = term else {
            return true;
        };
        if !is_free(one) || !is_free(other) {
            return true;
        }
        let has =
            |values: &[Operand], value: &Operand| values.iter().any(|held| held.expr == value.expr);
        let touched = classes.extract_if(.., |class| {
            has(&class.values, one) || has(&class.values, other)
        });
        let mut values: Vec<_> = touched.flat_map(|class| class.values).collect();
        for value in [one, other] {
            if !has(&values, value) {
                values.push(value.clone());
            }
        }
        let set = values.iter().fold(0, |set, value| set | value.needs);
        classes.push(Class { values, set });
        false
    });
    classes
}
