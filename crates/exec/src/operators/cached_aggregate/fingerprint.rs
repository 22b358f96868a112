//! A digest of all that decides what a partial aggregation makes of one split.
//!
//! The table's version is no part of it, nor is a test that every row of the split is known to
//! pass. So a result outlasts both new files and a range of days that moves on.

use std::sync::Arc;

use datafusion::error::Result;
use datafusion::physical_expr::expressions::{BinaryExpr, Column, Literal};
use datafusion::physical_expr::{PhysicalExprRef, split_conjunction};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::execution_plan::replace_children_if_necessary;
use datafusion::physical_plan::filter::FilterExec;
use serde::Serialize;
use sha2::{Digest, Sha256};
use tributary_spi::{Connector, Constraint, Domain, Error, Scan, Session, Split, Value};

use crate::operators::ScanExec;
use crate::stages;

pub(super) struct Fingerprint {
    /// What is the same for all splits.
    common: Sha256,
    /// Those of the lowest filter, and those by which the reader may drop rows.
    terms: [Vec<Term>; 2],
    constraint: Constraint,
}

struct Term {
    digest: [u8; 32],
    /// A column of the table and the values that pass, if it is that simple.
    passing: Option<(usize, Domain)>,
}

impl Fingerprint {
    pub fn new(
        aggregate: &Arc<dyn ExecutionPlan>,
        leaf: &ScanExec,
        connector: &Arc<dyn Connector>,
        session: &Session,
    ) -> Result<Self> {
        let (mut common, scan) = (Sha256::new(), leaf.scan());
        let of_catalogs = session
            .properties
            .iter()
            .filter(|(name, _)| name.contains('.'));
        // Its enforced filters only choose among files.
        let read = (
            Arc::as_ptr(connector).addr(),
            Vec::from_iter(of_catalogs),
            session.zone_name(),
            &scan.table.columns,
            &scan.columns,
        );
        add(&mut common, &read)?;
        let (mut node, mut tested) = (aggregate, Vec::new());
        while let Some(input) = node.children().pop() {
            match node
                .downcast_ref::<FilterExec>()
                .filter(|_| input.is::<ScanExec>())
            {
                Some(filter) => {
                    add(&mut common, &filter.projection().as_deref())?;
                    tested = terms([filter.predicate()], scan)?;
                }
                None => {
                    let stand_in = Arc::new(EmptyExec::new(input.schema()));
                    let alone = replace_children_if_necessary(Arc::clone(node), vec![stand_in])?;
                    common.update(Sha256::digest(stages::encode(&alone)?));
                }
            }
            node = input;
        }
        Ok(Self {
            common,
            terms: [tested, terms(leaf.hints(), scan)?],
            constraint: scan.constraint.clone(),
        })
    }

    pub fn with(&self, split: &Split) -> Result<[u8; 32]> {
        let matters = |column: &usize, passing: &Domain| {
            (split.known.get(column)).is_none_or(|held| !held.is_within(passing))
        };
        let terms = self.terms.each_ref().map(|terms| {
            let needed = terms.iter().filter(|term| {
                (term.passing.as_ref()).is_none_or(|(column, passing)| matters(column, passing))
            });
            Vec::from_iter(needed.map(|term| term.digest))
        });
        let alternatives = self.constraint.alternatives().iter();
        let alternatives = alternatives.map(|domains| {
            Vec::from_iter(
                domains
                    .iter()
                    .filter(|(column, passing)| matters(column, passing)),
            )
        });
        let mut digest = self.common.clone();
        add(
            &mut digest,
            &(
                &split.handle,
                &split.version,
                terms,
                Vec::from_iter(alternatives),
            ),
        )?;
        Ok(digest.finalize().into())
    }
}

fn add(digest: &mut Sha256, part: &impl Serialize) -> Result<()> {
    digest.update(serde_json::to_vec(part).map_err(Error::internal)?);
    Ok(())
}

fn terms<'a>(
    conditions: impl IntoIterator<Item = &'a PhysicalExprRef>,
    scan: &Scan,
) -> Result<Vec<Term>> {
    let term = |test: &PhysicalExprRef| {
        Ok(Term {
            digest: Sha256::digest(stages::encode_expr(test)?).into(),
            passing: passing(test, scan),
        })
    };
    conditions
        .into_iter()
        .flat_map(split_conjunction)
        .map(term)
        .collect()
}

fn passing(test: &PhysicalExprRef, scan: &Scan) -> Option<(usize, Domain)> {
    let test = test.downcast_ref::<BinaryExpr>()?;
    let column = *scan
        .columns
        .get(test.left().downcast_ref::<Column>()?.index())?;
    let constant = test.right().downcast_ref::<Literal>()?.value();
    let is_alike = constant.data_type() == scan.table.columns.get(column)?.ty.arrow_type();
    let value = Value::from_scalar(constant).filter(|_| is_alike)?;
    Some((column, Domain::of_comparison(*test.op(), value)?))
}
