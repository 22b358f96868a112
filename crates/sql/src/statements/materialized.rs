//! The statements on materialized views.

use datafusion::common::ScalarValue;
use datafusion::sql::sqlparser::ast::{Expr, Ident};
use itertools::Itertools;
use tributary_spi::{
    Error, ErrorCode, FullName, MaterializedView, Privilege, PropertyOwner, Result, refuse,
};

use super::Analyzer;
use super::show_create::comment_clause;
use super::views::name_is_taken;
use crate::analysis::{Analysis, ViewAction, ViewChange};
use crate::planner::TablePath;
use crate::syntax::{MaterializedDefinition, MaterializedStatement};

impl Analyzer<'_> {
    pub(super) async fn materialized_view_statement(
        self,
        statement: &MaterializedStatement,
    ) -> Result<Analysis> {
        let (name, action, if_exists): (&[Ident], _, _) = match statement {
            MaterializedStatement::Create(written) => {
                return self.create_materialized_view(written).await;
            }
            MaterializedStatement::Refresh(name) => (name, ViewAction::Refresh, false),
            MaterializedStatement::Drop { name, if_exists } => (name, ViewAction::Drop, *if_exists),
        };
        let path = self.names.table_path(name)?;
        // Before the answer can tell whether it exists.
        let is_updated = matches!(action, ViewAction::Refresh)
            && self.names.rights(&path).has(Privilege::Update);
        if !is_updated {
            self.require_on(
                Privilege::Ownership,
                "change materialized view",
                &path.catalog,
                &path.name,
            )?;
        }
        if self
            .context
            .records
            .materialized_view(&path.catalog, &path.name)
            .is_some()
        {
            return Ok(change(&path, action));
        }
        let has_catalog = self.context.catalogs.get(&path.catalog).is_some();
        if has_catalog && self.names.find_table(&path).await?.is_some() {
            let message = format!("'{path}' is a table or a view, and not a materialized view");
            return Err(Error::new(ErrorCode::GenericUserError, message));
        }
        match if_exists {
            true => Ok(Analysis::Skipped {
                update_type: "DROP MATERIALIZED VIEW",
            }),
            false => Err(Error::new(
                ErrorCode::TableNotFound,
                format!("Materialized view '{path}' does not exist"),
            )),
        }
    }

    async fn create_materialized_view(self, written: &MaterializedDefinition) -> Result<Analysis> {
        let (path, replace) = (
            self.names.table_path(&written.view.name)?,
            written.view.replace,
        );
        self.require_on(
            Privilege::Ownership,
            "create materialized view",
            &path.catalog,
            &path.name,
        )?;
        if !self.names.catalog(&path.catalog)?.connector.takes_jobs() {
            return Err(refuse(
                "materialized views. They are kept in an Iceberg catalog",
            ));
        }
        match self
            .context
            .records
            .materialized_view(&path.catalog, &path.name)
        {
            Some(_) if written.if_not_exists => {
                return Ok(Analysis::Skipped {
                    update_type: "CREATE MATERIALIZED VIEW",
                });
            }
            Some(_) if replace => {}
            None if self.names.find_table(&path).await?.is_none() => {}
            _ => return Err(name_is_taken(&path)),
        }
        let (_, view) = self.define_view(&path, &written.view).await?;
        let mut properties = self.property_list(PropertyOwner::Table, &written.properties)?;
        self.authorize_locations(&properties)?;
        let definition = MaterializedView {
            view,
            zone: self.context.session.zone_name().to_owned(),
            grace_millis: written
                .grace
                .as_ref()
                .map(|it| self.grace_millis(it))
                .transpose()?,
            merges_on_read: properties
                .flag(MaterializedView::MERGE_ON_READ)?
                .unwrap_or(false),
            properties: properties.into_values(),
        };
        Ok(change(
            &path,
            ViewAction::Create {
                definition: Box::new(definition),
                replace,
            },
        ))
    }

    fn grace_millis(self, written: &Expr) -> Result<i64> {
        match self.evaluate(written)?.value {
            ScalarValue::DurationMillisecond(Some(millis @ 0..)) => Ok(millis),
            _ => {
                let message = "GRACE PERIOD must be an interval of days, hours, minutes or seconds, and not negative";
                Err(Error::new(ErrorCode::TypeMismatch, message)
                    .at(self.statement.positions.start(written)))
            }
        }
    }
}

fn change(path: &TablePath, action: ViewAction) -> Analysis {
    Analysis::ChangeView(ViewChange {
        view: FullName::new(&path.catalog, &path.name),
        action,
    })
}

/// The statement that makes it, given its name as SQL.
pub fn spell_materialized_view(name: &str, definition: &MaterializedView) -> String {
    let mut text = format!("CREATE MATERIALIZED VIEW {name}");
    if let Some(millis) = definition.grace_millis {
        let seconds = millis / 1000;
        let (days, hours, minutes) = (seconds / 86_400, seconds / 3600 % 24, seconds / 60 % 60);
        text += &format!(
            "\nGRACE PERIOD INTERVAL '{days} {hours:02}:{minutes:02}:{:02}.{:03}' DAY TO SECOND",
            seconds % 60,
            millis % 1000
        );
    }
    if let Some(comment) = &definition.view.comment {
        text += &format!("\n{}", comment_clause(comment).trim_start());
    }
    let merges = definition
        .merges_on_read
        .then(|| format!("{} = true", MaterializedView::MERGE_ON_READ));
    let properties = definition
        .properties
        .iter()
        .map(|(name, value)| format!("{} = {value}", crate::spell_identifier(name)));
    let properties = properties.chain(merges).join(",\n   ");
    if !properties.is_empty() {
        text += &format!("\nWITH (\n   {properties}\n)");
    }
    format!("{text} AS\n{}", definition.view.sql)
}
