//! Checks and lists session properties: the engine's, and those of catalogs.

use tributary_exec::{PROPERTIES, Property};
use tributary_spi::{Action, Error, ErrorCode, Result, SessionProperty};
use tributary_sql::Analysis;

use super::Driver;
use crate::rows::Cell;

impl Driver<'_> {
    pub(super) fn check_session_properties(&self) -> Result<()> {
        let session = &self.context.session;
        for name in session.properties.keys() {
            (self.catalogs.rights()).require(&session.identity, Action::SetProperty(name))?;
        }
        let properties = session.properties.iter();
        properties
            .filter(|(name, _)| name.contains('.'))
            .try_for_each(|(name, value)| self.check_property(name, Some(value)))
    }

    /// With no value, only that it exists.
    pub(super) fn check_property(&self, name: &str, value: Option<&str>) -> Result<()> {
        let properties = self.catalog_properties();
        match (properties.iter().find(|it| it.name == name), value) {
            (Some(property), Some(value)) if property.choice(value).is_none() => {
                let choices = property.choices.join(" or ");
                let message = format!("Session property '{name}' must be {choices}, not '{value}'");
                Err(Error::new(ErrorCode::InvalidSessionProperty, message))
            }
            (Some(_), _) => Ok(()),
            (None, Some(value)) => self.context.settings.clone().set(name, value),
            (None, None) => Property::named(name).map(drop),
        }
    }

    fn catalog_properties(&self) -> Vec<SessionProperty> {
        let catalogs = self
            .catalogs
            .visible_names(&self.context.session.identity)
            .filter_map(|name| self.catalogs.get(name));
        catalogs
            .flat_map(|catalog| catalog.connector.session_properties())
            .collect()
    }

    pub(super) async fn show_session(&self, shown: impl Fn(&str) -> bool) -> Result<()> {
        let of_catalogs = self.catalog_properties();
        let of_catalogs = of_catalogs.iter().map(|it| {
            let ty = if it.choices == SessionProperty::FLAG {
                "boolean"
            } else {
                "varchar"
            };
            [&*it.name, it.default, ty, it.description]
        });
        let of_engine = PROPERTIES
            .iter()
            .map(|it| [it.name, it.default, it.sql_type, it.description]);
        let mut rows = Vec::new();
        for [name, default, ty, description] in of_engine.chain(of_catalogs) {
            let value = self
                .context
                .session
                .properties
                .get(name)
                .map_or(default, String::as_str);
            if shown(name) {
                rows.push(
                    [name, value, default, ty, description]
                        .map(Cell::from)
                        .to_vec(),
                );
            }
        }
        self.answer(Analysis::session_columns(), rows, None).await
    }
}
