//! What a rule file allows, as Trino 434 reads it: in each section the first rule that matches
//! decides, and none denies.

use tributary_config::Pattern;
use tributary_spi::{Action, Identity, Privilege, RuleExpression, TableName, TableRights};

use super::file::{
    CatalogAccess, Environment, Executes, QueryAccess, Rule, Rules, Section, TableRule, Word,
};
use super::{INFORMATION_SCHEMA, SYSTEM_CATALOG, read_only};
use crate::Principal;

/// The user's rules in a section.
fn of<'a, R: Rule>(section: &'a Section<R>, who: &Identity) -> impl Iterator<Item = &'a R> {
    section.iter().flatten().filter(|rule| rule.is_for(who))
}

fn executes(privileges: &[Word<Executes>]) -> bool {
    privileges.iter().any(|Word(Executes(it))| *it)
}

impl Rules {
    pub fn allows(&self, who: &Identity, action: Action<'_>) -> bool {
        let reads = |catalog| self.catalog_access(who, catalog) >= CatalogAccess::ReadOnly;
        match action {
            Action::RunQueries => self.on_queries(who, None, QueryAccess::Execute),
            Action::ViewQueriesOf(owner) => self.on_queries(who, Some(owner), QueryAccess::View),
            Action::KillQueriesOf(owner) => self.on_queries(who, Some(owner), QueryAccess::Kill),
            Action::Impersonate(user) => self.lets_impersonate(&who.user, user),
            Action::ReadMetrics => (of(&self.system_information, who).next())
                .is_some_and(|rule| rule.allow.iter().any(|it| it.0.0)),
            Action::SetProperty(name) => {
                let (section, catalog, name) = match name.split_once('.') {
                    Some((catalog, _)) if !reads(catalog) => return false,
                    Some((catalog, name)) => (&self.catalog_session_properties, catalog, name),
                    None => (&self.system_session_properties, "", name),
                };
                let rule = of(section, who)
                    .find(|it| it.catalog.matches(catalog) && it.property.matches(name));
                section.is_none() || rule.is_some_and(|rule| rule.allow)
            }
            Action::SeeCatalog(catalog) => reads(catalog) && self.grants_any(who, catalog, None),
            Action::ChangeCatalog(name) => self.catalog_access(who, name) == CatalogAccess::Owner,
            Action::SeeSchema(catalog, schema) => {
                reads(catalog)
                    && (schema == INFORMATION_SCHEMA || self.grants_any(who, catalog, Some(schema)))
            }
            Action::ChangeSchema(catalog, schema) => self.owns_schema(who, catalog, schema),
            Action::CallProcedure(SYSTEM_CATALOG, _) if self.procedures.is_none() => true,
            Action::CallProcedure(catalog, name) => {
                let rule = of(&self.procedures, who).find(|it| {
                    it.catalog.matches(catalog)
                        && it.schema.matches(&name.schema)
                        && it.procedure.matches(&name.table)
                });
                reads(catalog) && rule.is_some_and(|rule| executes(&rule.privileges))
            }
            Action::CallTableFunction(catalog, name) => {
                let rule = of(&self.functions, who).find(|it| {
                    it.catalog.matches(catalog)
                        && it.schema.matches(&name.schema)
                        && it.function.matches(&name.table)
                });
                reads(catalog) && rule.is_some_and(|rule| executes(&rule.privileges))
            }
            Action::ChangeIndex(wanted, catalog, table) => match &self.indexes {
                None => self.on_table(who, catalog, table).has(Privilege::Ownership),
                Some(_) => (of(&self.indexes, who).next())
                    .is_some_and(|rule| rule.privileges.iter().any(|it| it.0.contains(&wanted))),
            },
            Action::ReadPath(path) | Action::NameLocation(path) => {
                // Each could lead out of the folder that a rule names: URLs lose their tabs.
                let is_plain = !path.contains("..")
                    && !path.to_lowercase().contains("%2")
                    && !path.contains(char::is_control);
                let rule = of(&self.paths, who).find(|it| it.path.matches(path));
                is_plain && rule.is_some_and(|rule| rule.allow)
            }
        }
    }

    pub fn on_table(&self, who: &Identity, catalog: &str, name: &TableName) -> TableRights {
        let access = self.catalog_access(who, catalog);
        if access == CatalogAccess::None {
            return TableRights::default();
        }
        if name.schema == INFORMATION_SCHEMA {
            return read_only(TableRights::all());
        }
        let rule = of(&self.tables, who).find(|it| {
            it.catalog.matches(catalog)
                && it.schema.matches(&name.schema)
                && it.table.matches(&name.table)
        });
        let mut rights = match &self.tables {
            None => TableRights::all(),
            Some(_) => rule.map(TableRule::rights).unwrap_or_default(),
        };
        rights.is_visible |= self.owns_schema(who, catalog, &name.schema);
        match access {
            CatalogAccess::ReadOnly => read_only(rights),
            _ => rights,
        }
    }

    /// Whether a rule that may come first for some table masks or denies a column to the user.
    pub fn hides_columns_from(&self, who: &Identity) -> bool {
        let hides = |rule: &TableRule| rule.rights().hidden_columns().next().is_some();
        let covers_all = |rule: &TableRule| {
            rule.catalog.is_left_out() && rule.schema.is_left_out() && rule.table.is_left_out()
        };
        let deciding = of(&self.tables, who).find(|rule| hides(rule) || covers_all(rule));
        deciding.is_some_and(hides)
    }

    /// The older way to say who may run as whom.
    pub fn lets_principal_be(&self, principal: &Principal, user: &str) -> bool {
        let decision = self.principals.iter().flatten().find_map(|rule| {
            let groups = rule.principal.groups(&principal.name)?;
            let named = rule.principal_to_user.as_ref();
            let is_user = rule.user.as_ref().is_some_and(|it| it.matches(user))
                || named.is_some_and(|it| filled(it, &groups, str::to_owned) == user);
            is_user.then_some(rule.allow)
        });
        self.principals.is_none() || decision == Some(true)
    }

    fn catalog_access(&self, who: &Identity, catalog: &str) -> CatalogAccess {
        match of(&self.catalogs, who).find(|rule| rule.catalog.matches(catalog)) {
            Some(rule) => rule.allow.0,
            None if self.catalogs.is_none() || catalog == SYSTEM_CATALOG => CatalogAccess::All,
            None => CatalogAccess::None,
        }
    }

    fn owns_schema(&self, who: &Identity, catalog: &str, schema: &str) -> bool {
        let rule = of(&self.schemas, who)
            .find(|it| it.catalog.matches(catalog) && it.schema.matches(schema));
        self.catalog_access(who, catalog) >= CatalogAccess::All
            && (self.schemas.is_none() || rule.is_some_and(|rule| rule.owner))
    }

    /// Whether any rule, first or not, gives the user something in that catalog or schema.
    fn grants_any(&self, who: &Identity, catalog: &str, schema: Option<&str>) -> bool {
        let covers = |catalogs: &Pattern, schemas: &Pattern| {
            catalogs.matches(catalog) && schema.is_none_or(|schema| schemas.matches(schema))
        };
        let properties = &self.catalog_session_properties;
        let sets_properties = || {
            properties.is_none()
                || of(properties, who).any(|it| it.allow && it.catalog.matches(catalog))
        };
        self.schemas.is_none()
            || self.tables.is_none()
            || (schema.is_none() && sets_properties())
            || of(&self.schemas, who).any(|it| it.owner && covers(&it.catalog, &it.schema))
            || of(&self.tables, who)
                .any(|it| !it.privileges.is_empty() && covers(&it.catalog, &it.schema))
            || of(&self.procedures, who)
                .any(|it| !it.privileges.is_empty() && covers(&it.catalog, &it.schema))
            || of(&self.functions, who)
                .any(|it| !it.privileges.is_empty() && covers(&it.catalog, &it.schema))
    }

    fn on_queries(&self, who: &Identity, owner: Option<&str>, wanted: QueryAccess) -> bool {
        let rule = of(&self.queries, who).find(|rule| {
            let pattern = rule.owner.as_ref();
            pattern.is_none_or(|pattern| owner.is_some_and(|owner| pattern.matches(owner)))
        });
        self.queries.is_none()
            || owner == Some(&who.user)
            || rule.is_some_and(|rule| rule.allow.iter().any(|it| it.0 == wanted))
    }

    fn lets_impersonate(&self, original: &str, new: &str) -> bool {
        let Some(rules) = &self.impersonation else {
            return self.principals.is_some();
        };
        let decision = rules.iter().find_map(|rule| {
            let groups = rule.original_user.groups(original)?;
            let Ok(allowed) = Pattern::try_from(filled(&rule.new_user, &groups, regex::escape))
            else {
                return Some(false);
            };
            (rule.original_role.is_none() && allowed.matches(new))
                .then(|| rule.allow.unwrap_or(true))
        });
        decision == Some(true)
    }
}

/// The text with each of `$1` to `$9` in it replaced by that group.
fn filled(text: &str, groups: &[&str], spell: fn(&str) -> String) -> String {
    let mut parts = text.split('$');
    let mut result = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let number = part.get(..1).and_then(|digit| digit.parse::<usize>().ok());
        match number.and_then(|number| groups.get(number.checked_sub(1)?)) {
            Some(group) => result.extend([&spell(group), &part[1..]]),
            None => result.extend(["$", part]),
        }
    }
    result
}

impl TableRule {
    fn rights(&self) -> TableRights {
        let expression = |sql: &String, environment: &Environment| RuleExpression {
            sql: sql.clone(),
            user: environment.user.clone(),
        };
        let denied = self.columns.iter().filter(|it| it.allow == Some(false));
        let masks = self.columns.iter().filter_map(|column| {
            let mask = expression(column.mask.as_ref()?, &column.mask_environment);
            Some((column.name.to_lowercase(), mask))
        });
        TableRights {
            is_visible: !self.privileges.is_empty(),
            privileges: self.privileges.iter().map(|it| it.0).collect(),
            denied_columns: denied.map(|it| it.name.to_lowercase()).collect(),
            filters: Vec::from_iter(
                self.filter
                    .iter()
                    .map(|it| expression(it, &self.filter_environment)),
            ),
            masks: masks.collect(),
        }
    }
}
