//! Whether the user may do what a statement asks. What it reads is checked as it is planned.

use tributary_spi::{
    Action, Catalog, IndexPrivilege, Privilege, PropertyList, Result, Table, TableChange,
    TableName, WriteTarget, denied,
};

use super::Analyzer;
use crate::analysis::{
    Analysis, CacheChange, CatalogChange, CubeAction, CubeChange, IndexAction, IndexChange,
    PartOfTable, Survey,
};
use crate::planner::TablePath;

impl Analyzer<'_> {
    /// Every kind is listed, so that a new one cannot be forgotten.
    pub(super) fn authorize(self, analysis: &Analysis) -> Result<()> {
        match analysis {
            // What it explains has been resolved, and so checked, on its own.
            Analysis::Explain { .. } => Ok(()),
            Analysis::Write {
                catalog, target, ..
            } => self.authorize_write(&catalog.name, target),
            Analysis::Analyze(Survey { catalog, table, .. }) => {
                self.authorize_analyze(&catalog.name, &table.name)
            }
            Analysis::ShowStats(_) if self.context.usage.is_restricted() => Err(denied(
                "show statistics of a table that has a row filter, a mask or a hidden column",
            )),
            // Its report names partitions, and so tells their values.
            Analysis::Tend(it) => {
                self.own("alter table", &it.catalog, &it.table)?;
                match self.context.rights_on(&it.catalog.name, &it.table.name) {
                    rights
                        if rights.is_filtered_or_masked() || !rights.denied_columns.is_empty() =>
                    {
                        self.require_whole("tend", &it.catalog.name, &it.table.name)
                    }
                    _ => Ok(()),
                }
            }
            // The first was checked as it was resolved, and the caller knows whose a job is.
            Analysis::CreateJob { .. } | Analysis::ChangeJob { .. } => Ok(()),
            // They were checked as they were resolved.
            Analysis::ChangeView(_) | Analysis::Decide(_) => Ok(()),
            Analysis::DropTable { catalog, table } => self.own("drop table", catalog, table),
            Analysis::DropView { catalog, table } => self.own("drop view", catalog, table),
            Analysis::AlterTable {
                catalog,
                table,
                change,
            } => {
                self.own("alter table", catalog, table)?;
                self.authorize_alteration(&catalog.name, &table.name, change)
            }
            Analysis::Call {
                catalog,
                name,
                arguments,
            } => {
                self.require(Action::CallProcedure(&catalog.name, name))?;
                self.authorize_call(&catalog.name, &name.table, arguments)
            }
            Analysis::CreateView { catalog, name, .. } => {
                self.require_on(Privilege::Ownership, "create view", &catalog.name, name)
            }
            Analysis::CreateSchema {
                catalog,
                schema,
                properties,
            } => {
                self.require(Action::ChangeSchema(&catalog.name, schema))?;
                self.authorize_locations(properties)
            }
            Analysis::DropSchema { catalog, schema } => {
                self.require(Action::ChangeSchema(&catalog.name, schema))
            }
            Analysis::ChangeCatalog(
                CatalogChange::Create { name, .. } | CatalogChange::Drop { name, .. },
            ) => self.require(Action::ChangeCatalog(name)),
            Analysis::ChangeCache(change) => match change {
                CacheChange::Add(part) | CacheChange::DropPartitions { part, .. } => {
                    self.own("change the cache of table", &part.catalog, &part.table)
                }
                CacheChange::Drop { catalog, table, .. } => self.require_on(
                    Privilege::Ownership,
                    "change the cache of table",
                    catalog,
                    table,
                ),
                CacheChange::RefreshMetadata => Ok(()),
            },
            Analysis::ChangeCube(change) => self.authorize_cube(change),
            Analysis::ShowCreateCube(catalog, name) => {
                self.require_on(Privilege::Ownership, "show create cube for", catalog, name)
            }
            Analysis::ChangeIndex(IndexChange {
                catalog,
                table,
                action,
                ..
            }) => {
                let privilege = match action {
                    IndexAction::Create { .. } => IndexPrivilege::Create,
                    IndexAction::Update => IndexPrivilege::Update,
                    IndexAction::DropPartitions(_) => IndexPrivilege::Drop,
                };
                self.require(Action::ChangeIndex(privilege, &catalog.name, &table.name))
            }
            Analysis::DropIndex { name, .. } => match self.context.records.table_of_index(name) {
                Some((catalog, table)) => {
                    self.require(Action::ChangeIndex(IndexPrivilege::Drop, &catalog, &table))
                }
                None => Err(denied(format_args!("drop index {name}, which is gone"))),
            },
            Analysis::SetSession { name, .. } => self.require(Action::SetProperty(name)),
            // The caller lists what the user may see, and knows whose a query is.
            Analysis::ShowCaches(_)
            | Analysis::ShowCubes(_)
            | Analysis::ShowIndexes { .. }
            | Analysis::KillQuery { .. } => Ok(()),
            Analysis::Query(_)
            | Analysis::Validate(_)
            | Analysis::ShowStats(_)
            | Analysis::Skipped { .. }
            | Analysis::ChangeSession { .. }
            | Analysis::ResetSession { .. }
            | Analysis::ShowSession { .. } => Ok(()),
        }
    }

    pub(super) fn require(self, action: Action<'_>) -> Result<()> {
        let rights = self.context.catalogs.rights();
        rights.require(self.context.reader.identity, action)
    }

    pub(super) fn require_on(
        self,
        privilege: Privilege,
        verb: &str,
        catalog: &str,
        name: &TableName,
    ) -> Result<()> {
        match self.context.rights_on(catalog, name).has(privilege) {
            true => Ok(()),
            false => Err(denied(format_args!("{verb} {catalog}.{name}"))),
        }
    }

    fn own(self, verb: &str, catalog: &Catalog, table: &Table) -> Result<()> {
        self.require_on(Privilege::Ownership, verb, &catalog.name, &table.name)
    }

    /// For what copies or measures a table's values as they are stored.
    pub(super) fn require_whole(self, verb: &str, catalog: &str, name: &TableName) -> Result<()> {
        match self.context.rights_on(catalog, name).reads_whole() {
            true => Ok(()),
            false => Err(denied(format_args!(
                "{verb} {catalog}.{name} without the right to read all of it"
            ))),
        }
    }

    pub(super) fn refuse_if_restricted(self, verb: &str, path: &TablePath) -> Result<()> {
        if !self.names.rights(path).is_filtered_or_masked() {
            return Ok(());
        }
        Err(denied(format_args!(
            "{verb} {path}, which has a row filter or a column mask"
        )))
    }

    fn authorize_write(self, catalog: &str, target: &WriteTarget) -> Result<()> {
        let name = target.name();
        let (verb, privileges): (_, &[_]) = match target {
            WriteTarget::NewTable { properties, .. } => {
                self.require_on(Privilege::Ownership, "create table", catalog, name)?;
                return self.authorize_locations(properties);
            }
            WriteTarget::Statistics(..) => return self.authorize_analyze(catalog, name),
            WriteTarget::Existing(table) => {
                let connector = self.names.catalog(catalog)?.connector;
                match connector.inserts_overwrite(self.context.session, table) {
                    true => ("overwrite table", &[Privilege::Insert, Privilege::Delete]),
                    false => ("insert into table", &[Privilege::Insert]),
                }
            }
            WriteTarget::Overwrite(_) => {
                ("overwrite table", &[Privilege::Insert, Privilege::Delete])
            }
            WriteTarget::Rewrite(_) => ("alter table", &[Privilege::Ownership]),
            // Each of its clauses was checked as it was resolved.
            WriteTarget::Change(..) => return Ok(()),
        };
        for privilege in privileges {
            self.require_on(*privilege, verb, catalog, name)?;
        }
        let (catalog, name) = (catalog.to_owned(), name.clone());
        self.refuse_if_restricted(verb, &TablePath { catalog, name })
    }

    /// A procedure that is given a table changes it, unless it only forgets what is cached.
    fn authorize_call(
        self,
        catalog: &str,
        procedure: &str,
        arguments: &PropertyList,
    ) -> Result<()> {
        self.authorize_locations(arguments)?;
        let Some(name) = arguments
            .table()
            .filter(|_| !procedure.starts_with("flush"))
        else {
            return Ok(());
        };
        let privileges: &[_] = match procedure.ends_with("_table") {
            true => &[Privilege::Ownership],
            false => &[Privilege::Insert, Privilege::Delete],
        };
        let verb = format!("call {procedure} on");
        for privilege in privileges {
            self.require_on(*privilege, &verb, catalog, &name)?;
        }
        let catalog = catalog.to_owned();
        self.refuse_if_restricted(&verb, &TablePath { catalog, name })
    }

    fn authorize_analyze(self, catalog: &str, name: &TableName) -> Result<()> {
        self.require_on(Privilege::Insert, "analyze table", catalog, name)?;
        self.require_whole("analyze table", catalog, name)
    }

    fn authorize_alteration(
        self,
        catalog: &str,
        name: &TableName,
        change: &TableChange,
    ) -> Result<()> {
        // Rules go by names, and so would not follow.
        let keep_rules = |verb| match self.context.rights_on(catalog, name) {
            rights if rights.is_filtered_or_masked() || !rights.denied_columns.is_empty() => {
                self.require_whole(verb, catalog, name)
            }
            _ => Ok(()),
        };
        match change {
            TableChange::Rename(new) => {
                keep_rules("rename table")?;
                self.require_on(Privilege::Ownership, "rename a table to", catalog, new)
            }
            TableChange::RenameColumn { .. } | TableChange::DropColumn(_) => {
                keep_rules("rename or drop a column of")
            }
            TableChange::SetProperties(list)
            | TableChange::Execute {
                arguments: list, ..
            } => self.authorize_locations(list),
            _ => Ok(()),
        }
    }

    fn authorize_cube(
        self,
        CubeChange {
            catalog,
            name,
            action,
        }: &CubeChange,
    ) -> Result<()> {
        self.require_on(Privilege::Ownership, "change cube", catalog, name)?;
        let source: &PartOfTable = match action {
            CubeAction::Create(cube) => {
                self.authorize_locations(&cube.properties)?;
                &cube.source
            }
            CubeAction::Insert { rows, .. } | CubeAction::Reload(rows) => rows,
            CubeAction::Drop => return Ok(()),
        };
        self.require_whole("make a cube of", &source.catalog.name, &source.table.name)
    }

    pub(super) fn authorize_locations(self, properties: &PropertyList) -> Result<()> {
        (properties.locations()).try_for_each(|path| self.require(Action::NameLocation(path)))
    }
}
