//! A node's access control: the rules for everything, and those of single catalogs.

mod decide;
mod file;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use tributary_config::{AccessConfig, SecurityConfig, Watched};
use tributary_spi::{
    Action, Error, ErrorCode, Identity, PATH_CATALOG, Result, Rights, TableName, TableRights,
};

use self::file::Rules;
use crate::Principal;
use crate::groups::Groups;

const SYSTEM_CATALOG: &str = "system";
/// The table function that takes a source's own SQL.
const PASS_THROUGH: &str = "query";
const INFORMATION_SCHEMA: &str = "information_schema";

#[derive(Debug)]
pub struct Access {
    mode: Mode,
    /// In a user's own process, which reads nothing that the user could not.
    is_embedded: bool,
    has_sign_in: bool,
    of_catalogs: HashMap<String, Watched<Rules>>,
    groups: Option<Watched<Groups>>,
}

#[derive(Debug)]
enum Mode {
    Default,
    AllowAll,
    ReadOnly,
    File(Watched<Rules>),
}

impl Access {
    pub fn new(config: &SecurityConfig, is_embedded: bool) -> Result<Self> {
        let rules = |file| Watched::load(file, Rules::parse).map_err(Error::configuration);
        let of_catalogs = config.catalog_rules.iter();
        let groups = config
            .groups
            .as_ref()
            .map(|it| Watched::load(it, Groups::parse));
        Ok(Self {
            mode: match &config.access {
                AccessConfig::Default => Mode::Default,
                AccessConfig::AllowAll => Mode::AllowAll,
                AccessConfig::ReadOnly => Mode::ReadOnly,
                AccessConfig::File(file) => Mode::File(rules(file)?),
            },
            is_embedded,
            has_sign_in: config.has_sign_in(),
            of_catalogs: of_catalogs
                .map(|(catalog, file)| Ok((catalog.clone(), rules(file)?)))
                .collect::<Result<_>>()?,
            groups: groups.transpose().map_err(Error::configuration)?,
        })
    }

    /// Who a request runs as, given who has signed in and the user that it names.
    pub fn identify(&self, principal: Option<&Principal>, user: &str) -> Result<Identity> {
        if let Some(principal) = principal {
            let is_barred = matches!(&self.mode, Mode::File(rules) if !rules.get().lets_principal_be(principal, user));
            let own = self.identity_of(&principal.user);
            if is_barred || (own.user != user && !self.allows(&own, Action::Impersonate(user))) {
                let message = format!(
                    "Access Denied: User {} cannot impersonate user {user}",
                    own.user
                );
                return Err(Error::new(ErrorCode::PermissionDenied, message));
            }
        }
        Ok(Identity {
            principal: principal.map(|it| it.name.clone()),
            ..self.identity_of(user)
        })
    }

    /// Whether a column of some table may be masked or denied to the user.
    pub fn hides_columns_from(&self, who: &Identity) -> bool {
        let hides = |rules: &Watched<Rules>| rules.get().hides_columns_from(who);
        matches!(&self.mode, Mode::File(rules) if hides(rules))
            || self.of_catalogs.values().any(hides)
    }

    fn allows_without_rules(&self, action: Action<'_>) -> bool {
        let (allows_all, only_reads) = (
            matches!(self.mode, Mode::AllowAll),
            matches!(self.mode, Mode::ReadOnly),
        );
        match action {
            Action::RunQueries
            | Action::ViewQueriesOf(_)
            | Action::ReadMetrics
            | Action::SetProperty(_)
            | Action::SeeCatalog(_)
            | Action::CallProcedure(SYSTEM_CATALOG, _)
            | Action::SeeSchema(..) => true,
            Action::KillQueriesOf(_)
            | Action::ChangeCatalog(_)
            | Action::ChangeSchema(..)
            | Action::CallProcedure(..)
            | Action::ChangeIndex(..) => !only_reads,
            Action::Impersonate(_) => allows_all,
            Action::CallTableFunction(_, name) => {
                name.table != PASS_THROUGH || allows_all || (self.is_embedded && !only_reads)
            }
            Action::ReadPath(_) => self.is_embedded,
            // A table could be laid over the password file.
            Action::NameLocation(_) => {
                self.is_embedded || (!self.has_sign_in && self.of_catalogs.is_empty())
            }
        }
    }

    /// A catalog's own file is asked only about what it has sections for.
    fn catalog_allows(&self, who: &Identity, action: Action<'_>) -> bool {
        let catalog = match action {
            Action::SetProperty(name) => name.split_once('.').map(|(catalog, _)| catalog),
            Action::SeeSchema(catalog, _)
            | Action::ChangeSchema(catalog, _)
            | Action::CallProcedure(catalog, _)
            | Action::ChangeIndex(_, catalog, _) => Some(catalog),
            _ => None,
        };
        let rules = catalog.and_then(|name| self.of_catalogs.get(name));
        rules.is_none_or(|rules| rules.get().allows(who, action))
    }

    fn on_named_table(&self, who: &Identity, catalog: &str, table: &TableName) -> TableRights {
        let rights = match &self.mode {
            Mode::File(rules) => rules.get().on_table(who, catalog, table),
            Mode::ReadOnly => read_only(TableRights::all()),
            Mode::Default | Mode::AllowAll => TableRights::all(),
        };
        match self.of_catalogs.get(catalog) {
            Some(rules) => rights.and(rules.get().on_table(who, catalog, table)),
            None => rights,
        }
    }
}

impl Rights for Access {
    fn allows(&self, who: &Identity, action: Action<'_>) -> bool {
        let is_allowed = match (&self.mode, action) {
            (_, Action::KillQueriesOf(owner)) if owner == who.user => true,
            (Mode::File(rules), _) => rules.get().allows(who, action),
            _ => self.allows_without_rules(action),
        };
        is_allowed && self.catalog_allows(who, action)
    }

    fn on_table(&self, who: &Identity, catalog: &str, table: &TableName) -> TableRights {
        if catalog == PATH_CATALOG {
            return match self.allows(who, Action::ReadPath(&table.table)) {
                true => read_only(TableRights::all()),
                false => TableRights::default(),
            };
        }
        let rights = self.on_named_table(who, catalog, table);
        // `orders$files` and its like tell of the values in `orders`.
        let is_readable = |(dollar, _): (usize, &str)| {
            let base = TableName::new(&table.schema, &table.table[..dollar]);
            self.on_named_table(who, catalog, &base).reads_whole()
        };
        match table.table.rmatch_indices('$').take(1).all(is_readable) {
            true => rights,
            false => TableRights::default(),
        }
    }

    fn identity_of(&self, user: &str) -> Identity {
        Identity {
            groups: self
                .groups
                .as_ref()
                .map(|it| it.get().of(user))
                .unwrap_or_default(),
            ..Identity::named(user)
        }
    }
}

fn read_only(mut rights: TableRights) -> TableRights {
    rights.privileges.retain(|privilege| privilege.only_reads());
    rights
}
