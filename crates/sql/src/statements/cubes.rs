//! The statements on cubes.

use datafusion::sql::sqlparser::ast::{Expr, Ident};
use itertools::Itertools;
use tributary_spi::{Error, ErrorCode, PropertyOwner, Result};

use super::alter::existing;
use super::{Analyzer, plain_not_found};
use crate::analysis::{Analysis, CubeAction, CubeChange, NewCube, PartOfTable};
use crate::cube::{Aggregation, CubeShape};
use crate::planner::{ResolvedTable, TablePath};
use crate::syntax::{CubeDefinition, CubeStatement};

impl Analyzer<'_> {
    pub(super) async fn cube_statement(self, statement: &CubeStatement) -> Result<Analysis> {
        let skipped = |update_type| Ok(Analysis::Skipped { update_type });
        match statement {
            CubeStatement::Create(definition) => self.create_cube(definition).await,
            CubeStatement::Reload {
                name,
                if_exists: true,
            } if self.lacks_cube(name)? => skipped("RELOAD CUBE"),
            CubeStatement::Drop {
                name,
                if_exists: true,
            } if self.lacks_cube(name)? => skipped("DROP CUBE"),
            CubeStatement::Insert {
                name,
                overwrite,
                rows,
            } => {
                let (cube, source) = self.cube(name)?;
                let rows = self.rows_for_cube(&source, rows.as_deref()).await?;
                Ok(change(
                    cube,
                    CubeAction::Insert {
                        rows,
                        overwrite: *overwrite,
                    },
                ))
            }
            CubeStatement::Reload { name, .. } => {
                let (cube, source) = self.cube(name)?;
                Ok(change(
                    cube,
                    CubeAction::Reload(self.rows_for_cube(&source, None).await?),
                ))
            }
            CubeStatement::Drop { name, .. } => Ok(change(self.cube(name)?.0, CubeAction::Drop)),
            CubeStatement::Show(table) => {
                let path = table
                    .as_ref()
                    .map(|it| self.names.table_path(it))
                    .transpose()?;
                Ok(Analysis::ShowCubes(path.map(|it| (it.catalog, it.name))))
            }
            CubeStatement::ShowCreate(name) => {
                let (cube, _) = self.cube(name)?;
                Ok(Analysis::ShowCreateCube(cube.catalog, cube.name))
            }
        }
    }

    fn lacks_cube(self, name: &[Ident]) -> Result<bool> {
        let path = self.names.table_path(name)?;
        Ok(self
            .context
            .records
            .table_of_cube(&path.catalog, &path.name)
            .is_none())
    }

    /// Its own path, and that of its source.
    fn cube(self, name: &[Ident]) -> Result<(TablePath, TablePath)> {
        let path = self.names.table_path(name)?;
        match self
            .context
            .records
            .table_of_cube(&path.catalog, &path.name)
        {
            Some((catalog, name)) => Ok((path, TablePath { catalog, name })),
            None => Err(Error::new(
                ErrorCode::NotFound,
                format!("Cube '{path}' does not exist"),
            )),
        }
    }

    async fn rows_for_cube(
        self,
        source: &TablePath,
        condition: Option<&Expr>,
    ) -> Result<PartOfTable> {
        let found = self.names.table(source).await?;
        if found.view()?.is_some() {
            return Err(Error::not_supported(format!(
                "'{source}' is a view, and cannot have a cube"
            )));
        }
        self.part_of(found, condition).await
    }

    async fn create_cube(self, written: &CubeDefinition) -> Result<Analysis> {
        let path = self.names.table_path(&written.name)?;
        match (self.lacks_cube(&written.name)?, written.if_not_exists) {
            (false, true) => {
                return Ok(Analysis::Skipped {
                    update_type: "CREATE CUBE",
                });
            }
            (false, false) => {
                return Err(Error::new(
                    ErrorCode::AlreadyExists,
                    format!("Cube '{path}' already exists"),
                ));
            }
            (true, _) if self.names.find_table(&path).await?.is_some() => {
                let message = format!("Table '{path}' already exists");
                return Err(Error::new(ErrorCode::TableAlreadyExists, message));
            }
            (true, _) => {}
        }
        let catalog = self.names.catalog(&path.catalog)?;
        let schema = self.names.require_schema(&catalog, &path.name.schema);
        schema.await.map_err(plain_not_found)?;

        let source = self.names.table_path(&written.table)?;
        let source = self.rows_for_cube(&source, written.rows.as_ref()).await?;
        let column = |name: &Ident| existing(&source.table, name);
        let aggregations = written.aggregations.iter().map(|(function, name)| {
            let column = name.as_ref().map(column).transpose()?;
            Ok::<_, Error>(Aggregation {
                function: *function,
                column,
            })
        });
        let mut shape = CubeShape {
            dimensions: written.dimensions.iter().map(column).try_collect()?,
            aggregations: aggregations.try_collect()?,
        };
        let properties = self.property_list(PropertyOwner::Table, &written.properties)?;
        if let Some(name) = ["external", "external_location"]
            .iter()
            .find(|it| properties.has(it))
        {
            return Err(
                properties.invalid(name, "cannot be given to a cube, whose files are its own")
            );
        }
        // Such columns must come last in their table, and in this order.
        let last = properties
            .clone()
            .texts("partitioned_by")?
            .unwrap_or_default();
        (shape.dimensions)
            .sort_by_key(|name| last.iter().position(|it| it.to_lowercase() == *name));
        shape.check(&source.table)?;
        let table = ResolvedTable {
            catalog: source.catalog.clone(),
            table: source.table.clone(),
        };
        let filter = match &written.filter {
            Some(condition) => Some(self.row_filter(&table, condition).await?),
            None => None,
        };
        let cube = NewCube {
            if_not_exists: written.if_not_exists,
            source,
            shape,
            filter,
            properties,
        };
        Ok(change(path, CubeAction::Create(Box::new(cube))))
    }
}

fn change(TablePath { catalog, name }: TablePath, action: CubeAction) -> Analysis {
    Analysis::ChangeCube(CubeChange {
        catalog,
        name,
        action,
    })
}
