//! `CREATE` and `DROP MATERIALIZED VIEW`.

use tributary_spi::{
    Column, Error, ErrorCode, FullName, MaterializedView, PropertyList, PropertyOwner, Result,
    WriteTarget,
};
use tributary_sql::{Analysis, ViewAction, ViewChange};
use tributary_state::Record;

use super::Driver;
use crate::Update;
use crate::materialized::{ViewQuery, ViewRecord};

impl Driver<'_> {
    pub(super) async fn change_view(&self, ViewChange { view, action }: ViewChange) -> Result<()> {
        let kind = match action {
            ViewAction::Create {
                definition,
                replace,
            } => {
                self.create_view(view, *definition, replace).await?;
                "CREATE MATERIALIZED VIEW"
            }
            ViewAction::Refresh => {
                let count = self.refresh_view(&self.view_named(&view)?).await?;
                return self
                    .answer_with_count("REFRESH MATERIALIZED VIEW", count)
                    .await;
            }
            ViewAction::Drop => {
                self.begin_commit().await?;
                self.drop_view(&self.view_named(&view)?).await?;
                "DROP MATERIALIZED VIEW"
            }
        };
        self.query.describe_result(
            Vec::new(),
            Some(Update {
                kind,
                count: None,
                session_changes: Vec::new(),
            }),
        )
    }

    /// Upkeep leaves its rows as they are, and so is allowed.
    pub(super) fn refuse_plain_change_of_view(&self, analysis: &Analysis) -> Result<()> {
        let (catalog, name) = match analysis {
            Analysis::Explain { statement, .. } => {
                return self.refuse_plain_change_of_view(statement);
            }
            Analysis::Write {
                target: WriteTarget::Rewrite(_) | WriteTarget::Statistics(..),
                ..
            } => return Ok(()),
            Analysis::CreateJob { job, .. }
                if matches!(job.work, tributary_sql::JobWork::Maintain) =>
            {
                return Ok(());
            }
            Analysis::Write {
                catalog, target, ..
            } => (catalog, target.name()),
            Analysis::CreateJob { catalog, job, .. } => (catalog, &job.target.name),
            Analysis::AlterTable { catalog, table, .. }
            | Analysis::DropTable { catalog, table } => (catalog, &table.name),
            _ => return Ok(()),
        };
        match self.coordinator.views.find(&catalog.name, name) {
            Some(view) => Err(Error::not_supported(format!(
                "'{}' is a materialized view. Use REFRESH MATERIALIZED VIEW or DROP MATERIALIZED VIEW",
                view.record.name
            ))),
            None => Ok(()),
        }
    }

    fn view_named(&self, name: &FullName) -> Result<ViewRecord> {
        let found = self
            .coordinator
            .views
            .find(&name.catalog, &name.name)
            .map(|it| it.record.clone());
        found.ok_or_else(|| {
            Error::new(
                ErrorCode::TableNotFound,
                format!("Materialized view '{name}' was dropped meanwhile"),
            )
        })
    }

    async fn create_view(
        &self,
        name: FullName,
        definition: MaterializedView,
        replace: bool,
    ) -> Result<()> {
        let (store, old) = (
            &self.coordinator.store,
            self.view_named(&name).ok().filter(|_| replace),
        );
        let catalog = self
            .catalogs
            .get(&name.catalog)
            .ok_or_else(|| Error::internal("The view's catalog is gone"))?;
        let stored = |it: &Column| Column::new(&it.name, catalog.connector.stored_type(&it.ty));
        let table = |name: &tributary_spi::TableName| WriteTarget::NewTable {
            name: name.clone(),
            columns: definition.view.columns.iter().map(stored).collect(),
            comment: definition.view.comment.clone(),
            properties: PropertyList::new(PropertyOwner::Table, definition.properties.clone()),
        };
        if let Some(old) = old {
            // A table that cannot be made must fail before the old one is gone.
            let trial = tributary_spi::TableName::new(
                &name.name.schema,
                format!("{}_{}", name.name.table, old.id),
            );
            drop(self.begin_write(catalog.clone(), table(&trial)).await?);
            self.begin_commit().await?;
            self.drop_view(&old).await?;
        }
        let write = self.begin_write(catalog.clone(), table(&name.name)).await?;
        let mut view = ViewRecord {
            tables: Vec::new(),
            name,
            id: rand::random(),
            definition,
            refreshed: None,
        };
        let query = ViewQuery::of(
            self.coordinator,
            self.versions(),
            &view,
            None,
            &self.context,
        )
        .await?;
        query.note_derivation(self.coordinator, &view).await?;
        view.tables.extend(
            query
                .tables
                .keys()
                .map(|(catalog, name)| FullName::new(catalog, name)),
        );
        self.begin_commit().await?;
        if !store.insert(&view).await? {
            return Err(Error::new(
                ErrorCode::TableAlreadyExists,
                format!("Materialized view '{}' already exists", view.name),
            ));
        }
        let made = self.commit_write(write, Vec::new()).await;
        if made.is_err() {
            store.remove::<ViewRecord>(&view.key()).await?;
        }
        made
    }

    async fn drop_view(&self, view: &ViewRecord) -> Result<()> {
        if let Some((catalog, table)) = self
            .versions()
            .find(&view.name.catalog, &view.name.name)
            .await?
        {
            self.drop_table(&catalog, &table).await?;
        }
        Ok(self
            .coordinator
            .store
            .remove::<ViewRecord>(&view.key())
            .await?)
    }
}
