//! Writes a cube's rows, and records what they are of.
//!
//! Each step changes the cube's record only if no other statement has, and a load marks it before
//! it commits. So the version that is recorded for the cube's table is that of known rows.

use std::sync::Arc;

use tributary_spi::{
    Catalog, Error, ErrorCode, PropertyList, PropertyOwner, Result, Table, Version, WriteTarget,
    region,
};
use tributary_sql::{CubeShape, PartOfTable};

use super::Driver;
use super::write::OpenWrite;
use crate::cubes::{Condition, CubeRecord, State};

/// A cube's source, pinned.
pub(super) struct Source {
    catalog: Catalog,
    table: Arc<Table>,
    version: Version,
}

impl Driver<'_> {
    pub(super) async fn source(&self, rows: &PartOfTable) -> Result<Source> {
        let (table, version) = self.versions().pin(&rows.catalog, &rows.table).await?;
        Ok(Source {
            catalog: rows.catalog.clone(),
            table: Arc::new(table),
            version,
        })
    }

    /// Returns false if its name is taken by the time of the commit.
    pub(super) async fn fill_new(
        &self,
        cube: &CubeRecord,
        source: &Source,
        parts: &[Condition],
    ) -> Result<bool> {
        let cubes = &self.coordinator.cubes;
        let (write, count) = self.write_cube(cube, source, parts, None).await?;
        self.begin_commit().await?;
        if !cubes.insert(cube).await? {
            return Ok(false);
        }
        if let Err(error) = self.commit_write(write, Vec::new()).await {
            cubes.remove(cube).await?;
            return Err(error);
        }
        match self.state_after(cube, source, parts, count).await {
            Ok(state) => cubes.advance(cube, state, parts).await.map(|_| true),
            Err(error) => {
                self.drop_table_of(cube).await?;
                cubes.remove(cube).await.and(Err(error))
            }
        }
    }

    /// The table is made anew, which also gives it the types that the source now has.
    pub(super) async fn refill(
        &self,
        cube: &CubeRecord,
        source: &Source,
        parts: &[Condition],
    ) -> Result<u64> {
        let cubes = &self.coordinator.cubes;
        let emptied = cubes.advance(cube, State::Empty, &cube.parts).await?;
        self.drop_table_of(cube).await?;
        let (write, count) = self.write_cube(cube, source, parts, None).await?;
        self.begin_commit().await?;
        let marked = cubes.advance(&emptied, State::Committing, parts).await?;
        self.commit_write(write, Vec::new()).await?;
        let state = self.state_after(cube, source, parts, count).await?;
        cubes.advance(&marked, state, parts).await.map(|_| count)
    }

    pub(super) async fn append(
        &self,
        cube: &CubeRecord,
        source: &Source,
        part: Condition,
    ) -> Result<u64> {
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
        let as_loaded = || async {
            let (catalog, table, version) = self.faithful_table(cube, source).await?;
            if catalog
                .connector
                .inserts_overwrite(&self.context.session, &table)
            {
                return Err(Error::not_supported(format!(
                    "Cube '{cube}' cannot be added to while inserts are set to overwrite partitions"
                )));
            }
            (version == *stored)
                .then_some(table)
                .ok_or_else(|| refusal("has been changed by another program"))
        };
        let (cubes, table) = (&self.coordinator.cubes, as_loaded().await?);
        let parts = [&cube.parts[..], std::slice::from_ref(&part)].concat();
        let (write, count) = self.write_cube(cube, source, &[part], Some(table)).await?;
        self.begin_commit().await?;
        as_loaded().await?;
        let marked = cubes.advance(cube, State::Committing, &parts).await?;
        if let Err(error) = self.commit_write(write, Vec::new()).await {
            // If it has landed all the same, the table has another version than this says.
            cubes
                .advance(&marked, cube.state.clone(), &cube.parts)
                .await?;
            return Err(error);
        }
        let state = self.state_after(cube, source, &parts, rows + count).await?;
        cubes.advance(&marked, state, &parts).await.map(|_| count)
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
        if write.shows_early()? {
            return Err(Error::not_supported(format!(
                "Catalog '{}' shows rows before they are committed, so it cannot hold a cube",
                cube.catalog
            )));
        }
        let (_, reports) = self.execute(self.plan_write(rows.plan, &write).await?)?;
        let count = write.collect(reports).await?;
        Ok((write, count))
    }

    async fn state_after(
        &self,
        cube: &CubeRecord,
        source: &Source,
        parts: &[Condition],
        rows: u64,
    ) -> Result<State> {
        let (.., stored) = self.faithful_table(cube, source).await?;
        let source = source.version.clone();
        Ok(match parts {
            [] => State::Empty,
            _ => State::Loaded {
                source,
                stored,
                rows,
            },
        })
    }

    /// The cube's table and its version, if what is written to it can be read back.
    async fn faithful_table(
        &self,
        cube: &CubeRecord,
        source: &Source,
    ) -> Result<(Catalog, Table, Version)> {
        let found = self.versions().find(&cube.catalog, &cube.name).await?;
        let (catalog, table) = found.ok_or_else(|| {
            let message = format!("Cube '{cube}' has lost its table. Use RELOAD CUBE");
            Error::new(ErrorCode::TableNotFound, message)
        })?;
        if let Some(why) = catalog.connector.would_distort(&table, &source.table) {
            return Err(Error::not_supported(format!(
                "'{cube}' cannot hold a cube: {why}"
            )));
        }
        let (_, version) = self.versions().pin(&catalog, &table).await?;
        Ok((catalog, table, version))
    }

    /// Leaves alone a table that another program has put in its place.
    pub(super) async fn drop_table_of(&self, cube: &CubeRecord) -> Result<()> {
        let found = self.versions().find(&cube.catalog, &cube.name).await?;
        let Some((catalog, table)) = found.filter(|(_, it)| CubeShape::is_table_of_a_cube(it))
        else {
            return Ok(());
        };
        let dropped = catalog.connector.drop_table(&self.context.session, &table);
        dropped.await.map_err(|error| catalog.blame(error))
    }
}
