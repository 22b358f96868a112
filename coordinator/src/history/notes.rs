//! What a statement's driver leaves for the history. Nothing is worked out from it until the end.

use std::collections::BTreeSet;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlan;
use tributary_advisor::{Lesson, Name};
use tributary_exec::Signature;
use tributary_spi::{Catalogs, FullName, TableChange, WriteTarget};
use tributary_sql::{Analysis, QueryPlan, ViewAction};

#[derive(Default, Clone)]
pub(crate) struct Notes {
    pub is_advisors: bool,
    pub is_recorded: bool,
    pub catalogs: Option<Arc<Catalogs>>,
    pub flow: Option<Flow>,
    /// Those that its flow reads through.
    pub views: BTreeSet<Name>,
    pub writes: Option<Name>,
    pub drops: Option<Name>,
    /// With the key that the tuner knows it by.
    pub lesson: Option<(Signature, Lesson)>,
}

/// The rows that a statement gives to its client, or to a table.
#[derive(Clone)]
pub(crate) struct Flow {
    pub plan: Arc<LogicalPlan>,
    pub columns: Vec<String>,
    /// Once tuning has needed it.
    pub signature: Option<Signature>,
}

impl Flow {
    pub fn of(rows: &QueryPlan) -> Self {
        Self {
            plan: Arc::new(rows.plan.clone()),
            signature: None,
            columns: rows.columns.iter().map(|it| it.name.clone()).collect(),
        }
    }
}

impl Notes {
    pub fn new(is_advisors: bool) -> Self {
        Self {
            is_advisors,
            ..Self::default()
        }
    }

    pub fn note(&mut self, analysis: &Analysis) {
        match analysis {
            Analysis::Explain {
                analyze: true,
                statement,
            } => self.note(statement),
            Analysis::Query(rows) => self.flow = Some(Flow::of(rows)),
            // Upkeep is no use of a table.
            Analysis::Write {
                target: WriteTarget::Rewrite(_) | WriteTarget::Statistics(..),
                ..
            } => {}
            Analysis::Write {
                catalog,
                target,
                rows,
            } => {
                self.writes = Some(Name::new(&catalog.name, target.name()));
                self.flow = rows.as_ref().map(Flow::of);
                // More columns follow, which say what to do with each row.
                if let (WriteTarget::Change(table, _), Some(flow)) = (target, &mut self.flow) {
                    flow.columns = table.visible_columns().map(|it| it.name.clone()).collect();
                }
            }
            Analysis::DropTable { catalog, table } | Analysis::DropView { catalog, table } => {
                self.drops = Some(Name::new(&catalog.name, &table.name))
            }
            Analysis::AlterTable {
                catalog,
                table,
                change: TableChange::Rename(new),
            } => {
                (self.drops, self.writes) = (
                    Some(Name::new(&catalog.name, &table.name)),
                    Some(Name::new(&catalog.name, new)),
                );
            }
            Analysis::ChangeView(change) => {
                let name = Some(Name(FullName::clone(&change.view)));
                match change.action {
                    ViewAction::Create { .. } => self.writes = name,
                    ViewAction::Drop => self.drops = name,
                    ViewAction::Refresh => {}
                }
            }
            _ => {}
        }
    }
}
