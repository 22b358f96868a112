//! `CREATE`, `INSERT INTO`, `INSERT OVERWRITE`, `RELOAD` and `DROP CUBE`.
//!
//! Each step changes the cube's record only if no other statement has, and a load marks it before
//! it commits. So the version that is recorded for the cube's table is that of known rows.

use std::sync::Arc;

use tributary_spi::{
    Catalog, Error, ErrorCode, PropertyList, PropertyOwner, Result, Table, Version, WriteTarget,
    region,
};
use tributary_sql::{Analysis, CubeAction, CubeChange, CubeShape, NewCube, PartOfTable};

use super::Driver;
use super::write::OpenWrite;
use crate::Update;
use crate::cubes::{Condition, CubeRecord, State};

/// A cube's source, pinned.
struct Source {
    catalog: Catalog,
    table: Arc<Table>,
    version: Version,
}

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
                let count = match overwrite || cube.state == State::Empty {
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
                self.drop_cube(&existing()?).await?;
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

    async fn source(&self, rows: &PartOfTable) -> Result<Source> {
        let (table, version) = self.versions().pin(&rows.catalog, &rows.table).await?;
        Ok(Source {
            catalog: rows.catalog.clone(),
            table: Arc::new(table),
            version,
        })
    }

    async fn create_cube(&self, cube: CubeRecord, new: &NewCube) -> Result<()> {
        let part = new
            .source
            .filter
            .as_ref()
            .map(|_| part_of(&cube, &new.source));
        let (parts, source) = (
            Vec::from_iter(part.transpose()?),
            self.source(&new.source).await?,
        );
        let (write, count) = self.write_cube(&cube, &source, &parts, None).await?;
        self.begin_commit().await?;
        if !self.coordinator.cubes.insert(&cube).await? {
            let error = Error::new(
                ErrorCode::AlreadyExists,
                format!("Cube '{cube}' already exists"),
            );
            return if new.if_not_exists {
                Ok(())
            } else {
                Err(error)
            };
        }
        let committed = self.commit_cube(write, &cube, &source, &parts, count).await;
        if committed.is_err() {
            self.drop_cube(&cube).await?;
        }
        committed
    }

    /// The table is made anew, which also gives it the types that the source now has.
    async fn refill(&self, cube: &CubeRecord, source: &Source, parts: &[Condition]) -> Result<u64> {
        let cubes = &self.coordinator.cubes;
        let emptied = cubes.advance(cube, State::Empty, &cube.parts).await?;
        self.drop_table_of(cube).await?;
        let (write, count) = self.write_cube(cube, source, parts, None).await?;
        self.begin_commit().await?;
        let marked = cubes.advance(&emptied, State::Committing, parts).await?;
        self.commit_cube(write, &marked, source, parts, count)
            .await?;
        Ok(count)
    }

    async fn append(&self, cube: &CubeRecord, source: &Source, part: Condition) -> Result<u64> {
        let refusal = |why: &str| {
            let message = format!("Cube '{cube}' {why}. Use RELOAD CUBE or INSERT OVERWRITE CUBE");
            Error::new(ErrorCode::GenericUserError, message)
        };
        let State::Loaded {
            source: loaded,
            stored,
            rows,
        } = &cube.state
        else {
            return Err(refusal("has a load that has not ended"));
        };
        if *loaded != source.version {
            return Err(refusal("has expired, since its table has changed"));
        }
        let new_rows = part.on(&source.table)?;
        for held in &cube.parts {
            if !region::is_empty(&region::intersection(&held.on(&source.table)?, &new_rows)) {
                return Err(refusal(&format!(
                    "already has some of these rows, among those WHERE {}",
                    held.as_sql()
                )));
            }
        }
        let (table, version) = self.faithful_table(cube, source).await?;
        if version != *stored {
            return Err(refusal("has been changed by another program"));
        }
        let parts = [&cube.parts[..], std::slice::from_ref(&part)].concat();
        let (write, count) = self.write_cube(cube, source, &[part], Some(table)).await?;
        self.begin_commit().await?;
        let marked = self
            .coordinator
            .cubes
            .advance(cube, State::Committing, &parts)
            .await?;
        self.commit_cube(write, &marked, source, &parts, rows + count)
            .await?;
        Ok(count)
    }

    /// Writes the groups of these parts, to a new table unless one is given, and commits nothing.
    async fn write_cube(
        &self,
        cube: &CubeRecord,
        source: &Source,
        parts: &[Condition],
        table: Option<Table>,
    ) -> Result<(OpenWrite, u64)> {
        let storage = self.catalogs.get(&cube.catalog).ok_or_else(|| {
            let message = format!("Catalog '{}' does not exist", cube.catalog);
            Error::new(ErrorCode::CatalogNotFound, message)
        })?;
        let filter = cube.filter.on(&source.table)?;
        let wanted = parts
            .iter()
            .map(|it| Ok(region::intersection(&it.on(&source.table)?, &filter)));
        let wanted = wanted.collect::<Result<Vec<_>>>()?;
        let read = (source.catalog.clone(), Arc::clone(&source.table));
        let rows = cube.shape.rows(
            self.sql_context(&self.context.session),
            read,
            &storage,
            |columns| {
                tributary_exec::in_any_of(&wanted, columns)
                    .ok_or_else(|| Error::internal("A cube's condition does not fit its columns"))
            },
        )?;
        let target = match table {
            Some(table) => WriteTarget::Existing(Arc::new(table)),
            None => WriteTarget::NewTable {
                name: cube.name.clone(),
                columns: rows.columns,
                comment: None,
                properties: PropertyList::new(PropertyOwner::Table, cube.properties.clone()),
            },
        };
        let mut write = self.begin_write(storage, target).await?;
        let (_, reports) = self.execute(self.plan(rows.plan, Some(write.planned()?)).await?)?;
        let count = write.collect(reports).await?;
        Ok((write, count))
    }

    async fn commit_cube(
        &self,
        write: OpenWrite,
        cube: &CubeRecord,
        source: &Source,
        parts: &[Condition],
        rows: u64,
    ) -> Result<()> {
        self.commit_write(write, Vec::new()).await?;
        let (_, stored) = self.faithful_table(cube, source).await?;
        let source = source.version.clone();
        let state = match parts {
            [] => State::Empty,
            _ => State::Loaded {
                source,
                stored,
                rows,
            },
        };
        self.coordinator
            .cubes
            .advance(cube, state, parts)
            .await
            .map(drop)
    }

    /// The cube's table and its version, if what is written to it can be read back.
    async fn faithful_table(&self, cube: &CubeRecord, source: &Source) -> Result<(Table, Version)> {
        let found = self.versions().find(&cube.catalog, &cube.name).await?;
        let (catalog, table) = found.ok_or_else(|| {
            let message = format!("Cube '{cube}' has lost its table. Use RELOAD CUBE");
            Error::new(ErrorCode::TableNotFound, message)
        })?;
        if let Some(why) =
            catalog
                .connector
                .would_distort(&self.context.session, &table, &source.table)
        {
            return Err(Error::not_supported(format!(
                "'{cube}' cannot hold a cube: {why}"
            )));
        }
        let (_, version) = self.versions().pin(&catalog, &table).await?;
        Ok((table, version))
    }

    async fn drop_cube(&self, cube: &CubeRecord) -> Result<()> {
        self.drop_table_of(cube).await?;
        self.coordinator.cubes.remove(cube).await
    }

    /// Leaves alone a table that another program has put in its place.
    async fn drop_table_of(&self, cube: &CubeRecord) -> Result<()> {
        let found = self.versions().find(&cube.catalog, &cube.name).await?;
        let Some((catalog, table)) = found.filter(|(_, it)| CubeShape::is_table_of_a_cube(it))
        else {
            return Ok(());
        };
        let dropped = catalog.connector.drop_table(&self.context.session, &table);
        dropped.await.map_err(|error| catalog.blame(error))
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
