//! `SHOW CUBES` and `SHOW CREATE CUBE`.

use itertools::Itertools;
use tributary_spi::{Result, TableName};
use tributary_sql::{Analysis, spell_identifier};

use super::Driver;
use crate::cubes::{Condition, CubeRecord, State};
use crate::rows::Cell;

impl Driver<'_> {
    pub(super) async fn show_cubes(&self, only: Option<(String, TableName)>) -> Result<()> {
        let mut rows = Vec::new();
        for cube in self.coordinator.cubes.all() {
            if only
                .as_ref()
                .is_none_or(|(catalog, table)| cube.is_of(catalog, table))
                && self.rights_on(&cube.catalog, &cube.name).reads_whole()
            {
                let cells = [
                    format!("{}.{}", cube.source_catalog, cube.source),
                    cube.to_string(),
                    self.status(&cube).await.unwrap_or("Invalid").to_owned(),
                    cube.shape.dimensions.join(", "),
                    cube.shape.aggregations.iter().join(", "),
                    cube.parts.iter().map(Condition::as_sql).join(" OR "),
                ];
                rows.push(cells.map(Cell::from).into());
            }
        }
        self.answer(Analysis::cube_columns(), rows, None).await
    }

    /// `None` if it cannot be used or told.
    async fn status(&self, cube: &CubeRecord) -> Option<&'static str> {
        let versions = self.versions();
        let (catalog, table) = versions
            .find(&cube.source_catalog, &cube.source)
            .await
            .ok()??;
        let (source, stored) = match &cube.state {
            State::Empty => return Some("Inactive"),
            State::Committing => return None,
            State::Loaded { source, stored, .. } => (source, stored),
        };
        versions
            .unchanged(&cube.catalog, &cube.name, stored)
            .await
            .ok()??;
        let (_, now) = versions.pin(&catalog, &table).await.ok()?;
        Some(if now == *source { "Active" } else { "Expired" })
    }

    pub(super) async fn show_create_cube(&self, catalog: &str, name: &TableName) -> Result<()> {
        let cube = self.coordinator.cubes.named(catalog, name)?;
        let dotted = |catalog: &str, name: &TableName| {
            [catalog, &name.schema, &name.table]
                .map(spell_identifier)
                .join(".")
        };
        let dimensions = cube
            .shape
            .dimensions
            .iter()
            .map(|it| spell_identifier(it))
            .join(", ");
        let mut clauses = vec![
            format!(
                "AGGREGATIONS = ({})",
                cube.shape.aggregations.iter().join(", ")
            ),
            format!("GROUP = ({dimensions})"),
        ];
        clauses.extend(
            (!cube.filter.0.is_empty()).then(|| format!("FILTER = ({})", cube.filter.as_sql())),
        );
        clauses.extend(
            cube.properties
                .iter()
                .map(|(name, value)| format!("{} = {value}", spell_identifier(name))),
        );
        let text = format!(
            "CREATE CUBE {} ON {} WITH (\n   {}\n)",
            dotted(catalog, name),
            dotted(&cube.source_catalog, &cube.source),
            clauses.join(",\n   ")
        );
        self.answer(
            vec![Analysis::cube_definition_column()],
            vec![vec![text.into()]],
            None,
        )
        .await
    }
}
