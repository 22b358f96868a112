//! `CREATE`, `INSERT INTO`, `INSERT OVERWRITE`, `RELOAD` and `DROP CUBE`.

use tributary_spi::{Error, ErrorCode, Result};
use tributary_sql::{Analysis, CubeAction, CubeChange, NewCube, PartOfTable};

use super::Driver;
use crate::Update;
use crate::cubes::{Condition, CubeRecord, State};

impl Driver<'_> {
    pub(super) async fn change_cube(
        &self,
        CubeChange {
            catalog,
            name,
            action,
        }: CubeChange,
    ) -> Result<()> {
        let existing = || self.coordinator.cubes.named(&catalog, &name);
        let kind = match action {
            CubeAction::Create(new) => {
                let cube = CubeRecord {
                    catalog: catalog.clone(),
                    name: name.clone(),
                    source_catalog: new.source.catalog.name.clone(),
                    source: new.source.table.name.clone(),
                    user: self.context.session.identity.user.clone(),
                    shape: new.shape.clone(),
                    filter: Condition::new(new.filter.as_ref(), &new.source.table)?,
                    properties: new.properties.clone().into_values(),
                    parts: Vec::new(),
                    state: State::Committing,
                    mark: rand::random(),
                };
                self.create_cube(cube, &new).await?;
                "CREATE CUBE"
            }
            CubeAction::Insert { rows, overwrite } => {
                let (cube, source) = (existing()?, self.source(&rows).await?);
                let part = part_of(&cube, &rows)?;
                let count = match overwrite || (cube.state == State::Empty && cube.parts.is_empty())
                {
                    true => self.refill(&cube, &source, &[part]).await?,
                    false => self.append(&cube, &source, part).await?,
                };
                return self.answer_with_count("INSERT CUBE", count).await;
            }
            CubeAction::Reload(rows) => {
                let (cube, all) = (existing()?, [Condition::default()]);
                let parts = if cube.parts.is_empty() {
                    &all
                } else {
                    &cube.parts[..]
                };
                let count = self
                    .refill(&cube, &self.source(&rows).await?, parts)
                    .await?;
                return self.answer_with_count("RELOAD CUBE", count).await;
            }
            CubeAction::Drop => {
                self.begin_commit().await?;
                let cube = existing()?;
                self.drop_table_of(&cube).await?;
                self.coordinator.cubes.remove(&cube).await?;
                "DROP CUBE"
            }
        };
        let update = Update {
            kind,
            count: None,
            session_changes: Vec::new(),
        };
        self.query.describe_result(Vec::new(), Some(update))
    }

    /// Its record would not know of the change.
    pub(super) fn refuse_plain_change_of_cube(&self, analysis: &Analysis) -> Result<()> {
        let (catalog, name) = match analysis {
            Analysis::Explain { statement, .. } => {
                return self.refuse_plain_change_of_cube(statement);
            }
            Analysis::Write {
                catalog, target, ..
            } => (catalog, target.name()),
            Analysis::Tend(it) => (&it.catalog, &it.table.name),
            Analysis::CreateJob { catalog, job, .. } => (catalog, &job.target.name),
            Analysis::AlterTable { catalog, table, .. }
            | Analysis::DropTable { catalog, table } => (catalog, &table.name),
            _ => return Ok(()),
        };
        match self.coordinator.cubes.find(&catalog.name, name)? {
            Some(cube) => Err(Error::not_supported(format!(
                "'{cube}' is a cube. Use INSERT INTO CUBE, RELOAD CUBE or DROP CUBE"
            ))),
            None => Ok(()),
        }
    }

    async fn create_cube(&self, cube: CubeRecord, new: &NewCube) -> Result<()> {
        let is_loaded = new.source.filter.is_some();
        let parts = Vec::from_iter(is_loaded.then(|| part_of(&cube, &new.source)).transpose()?);
        let source = self.source(&new.source).await?;
        if self.fill_new(&cube, &source, &parts).await? || new.if_not_exists {
            return Ok(());
        }
        let message = format!("Cube '{cube}' already exists");
        Err(Error::new(ErrorCode::AlreadyExists, message))
    }
}

fn part_of(cube: &CubeRecord, rows: &PartOfTable) -> Result<Condition> {
    let part = Condition::new(rows.filter.as_ref(), &rows.table)?;
    match part
        .0
        .iter()
        .find(|it| !cube.shape.dimensions.contains(&it.column))
    {
        Some(other) => Err(Error::not_supported(format!(
            "The WHERE of a cube can test only the columns of its GROUP, and not '{}'",
            other.column
        ))),
        None => Ok(part),
    }
}
