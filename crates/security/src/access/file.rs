//! The rule file as it is written: Trino's sections, and openLooKeng's names for some.
//!
//! A misspelt field is an error, since a rule without it would match more than was meant.

use serde::de::{Error, IgnoredAny};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use tributary_config::Pattern;
use tributary_spi::{Identity, IndexPrivilege, Privilege};

/// A section that is left out has a default of its own, which an empty one has not.
pub(super) type Section<T> = Option<Vec<T>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Rules {
    pub catalogs: Section<CatalogRule>,
    pub schemas: Section<SchemaRule>,
    pub tables: Section<TableRule>,
    pub procedures: Section<ProcedureRule>,
    pub functions: Section<FunctionRule>,
    pub queries: Section<QueryRule>,
    pub impersonation: Section<ImpersonationRule>,
    pub principals: Section<PrincipalRule>,
    pub system_information: Section<InformationRule>,
    pub system_session_properties: Section<PropertyRule>,
    #[serde(alias = "session_properties", alias = "sessionProperties")]
    pub catalog_session_properties: Section<PropertyRule>,
    #[serde(rename = "indexAccess")]
    pub indexes: Section<IndexRule>,
    pub paths: Section<PathRule>,
    /// These two are about statements and routes that Tributary does not have.
    #[serde(rename = "authorization")]
    _authorization: Option<IgnoredAny>,
    #[serde(rename = "nodeInfo")]
    _node_info: Option<IgnoredAny>,
}

impl Rules {
    pub fn parse(json: &str) -> Result<Self, String> {
        let rules: Self = serde_json::from_str(json).map_err(|error| error.to_string())?;
        for rule in rules.tables.iter().flatten() {
            for sql in (rule.columns.iter().flat_map(|it| &it.mask)).chain(&rule.filter) {
                tributary_sql::check_rule_expression(sql)
                    .map_err(|error| format!("'{sql}' is no expression: {}", error.message))?;
            }
        }
        Ok(rules)
    }
}

pub(super) trait Rule {
    fn is_for(&self, who: &Identity) -> bool;
}

/// Rules that begin with whom they are for. Nobody has a role, so one with a `role` is for nobody.
macro_rules! rules {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $ty:ty,)* })*) => {$(
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        pub(super) struct $name {
            #[serde(default)]
            user: Pattern,
            #[serde(default)]
            group: Pattern,
            role: Option<Pattern>,
            $($(#[$attribute])* pub $field: $ty,)*
        }

        impl Rule for $name {
            fn is_for(&self, who: &Identity) -> bool {
                self.user.matches(&who.user)
                    && self.group.matches_any(&who.groups)
                    && self.role.is_none()
            }
        }
    )*};
}

rules! {
    CatalogRule {
        #[serde(default)] catalog: Pattern,
        allow: Word<CatalogAccess>,
    }
    SchemaRule {
        #[serde(default)] catalog: Pattern,
        #[serde(default)] schema: Pattern,
        #[serde(default)] owner: bool,
    }
    TableRule {
        #[serde(default)] catalog: Pattern,
        #[serde(default)] schema: Pattern,
        #[serde(default)] table: Pattern,
        privileges: Vec<Word<Privilege>>,
        #[serde(default)] columns: Vec<ColumnRule>,
        filter: Option<String>,
        #[serde(default)] filter_environment: Environment,
    }
    ProcedureRule {
        #[serde(default)] catalog: Pattern,
        #[serde(default)] schema: Pattern,
        #[serde(default)] procedure: Pattern,
        privileges: Vec<Word<Executes>>,
    }
    FunctionRule {
        #[serde(default)] catalog: Pattern,
        #[serde(default)] schema: Pattern,
        #[serde(default)] function: Pattern,
        privileges: Vec<Word<Executes>>,
    }
    QueryRule {
        #[serde(rename = "queryOwner")] owner: Option<Pattern>,
        allow: Vec<Word<QueryAccess>>,
    }
    InformationRule {
        allow: Vec<Word<Reads>>,
    }
    PropertyRule {
        #[serde(default)] catalog: Pattern,
        #[serde(default)] property: Pattern,
        allow: bool,
    }
    IndexRule {
        privileges: Vec<Word<&'static [IndexPrivilege]>>,
    }
    PathRule {
        #[serde(default)] path: Pattern,
        allow: bool,
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ColumnRule {
    pub name: String,
    pub allow: Option<bool>,
    pub mask: Option<String>,
    #[serde(default)]
    pub mask_environment: Environment,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Environment {
    pub user: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct ImpersonationRule {
    #[serde(default, alias = "originalUser")]
    pub original_user: Pattern,
    #[serde(alias = "originalRole")]
    pub original_role: Option<Pattern>,
    /// A pattern once `$1` and so on are filled in from `original_user`.
    #[serde(alias = "newUser")]
    pub new_user: String,
    pub allow: Option<bool>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PrincipalRule {
    pub principal: Pattern,
    pub user: Option<Pattern>,
    pub principal_to_user: Option<String>,
    pub allow: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum CatalogAccess {
    None,
    ReadOnly,
    All,
    /// Also to create and drop it.
    Owner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum QueryAccess {
    Execute,
    View,
    Kill,
}

#[derive(Clone, Copy)]
pub(super) struct Executes(pub bool);

#[derive(Clone, Copy)]
pub(super) struct Reads(pub bool);

/// One of a few words, in any letter case.
pub(super) struct Word<T>(pub T);

pub(super) trait Spelled: Copy + 'static {
    const WORDS: &[(&str, Self)];
}

impl<'de, T: Spelled> Deserialize<'de> for Word<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::String(text) => text,
            other => other.to_string(),
        };
        let found = T::WORDS.iter().find(|it| it.0.eq_ignore_ascii_case(&text));
        found.map(|(_, meaning)| Self(*meaning)).ok_or_else(|| {
            let words = Vec::from_iter(T::WORDS.iter().map(|(word, _)| *word));
            D::Error::custom(format!("'{text}' is none of {}", words.join(", ")))
        })
    }
}

impl Spelled for CatalogAccess {
    const WORDS: &[(&str, Self)] = &[
        ("owner", Self::Owner),
        ("all", Self::All),
        ("read-only", Self::ReadOnly),
        ("none", Self::None),
        ("true", Self::All),
        ("false", Self::None),
    ];
}

impl Spelled for Privilege {
    const WORDS: &[(&str, Self)] = &[
        ("SELECT", Self::Select),
        ("INSERT", Self::Insert),
        ("DELETE", Self::Delete),
        ("UPDATE", Self::Update),
        ("OWNERSHIP", Self::Ownership),
        ("GRANT_SELECT", Self::GrantSelect),
    ];
}

impl Spelled for QueryAccess {
    const WORDS: &[(&str, Self)] = &[
        ("execute", Self::Execute),
        ("view", Self::View),
        ("kill", Self::Kill),
    ];
}

impl Spelled for Executes {
    const WORDS: &[(&str, Self)] = &[
        ("EXECUTE", Self(true)),
        ("GRANT_EXECUTE", Self(true)),
        ("OWNERSHIP", Self(false)),
    ];
}

impl Spelled for Reads {
    const WORDS: &[(&str, Self)] = &[("read", Self(true)), ("write", Self(false))];
}

impl Spelled for &'static [IndexPrivilege] {
    const WORDS: &'static [(&'static str, Self)] = {
        use IndexPrivilege::{Create, Drop, Update};
        &[
            ("ALL", &[Create, Update, Drop]),
            ("CREATE", &[Create]),
            ("UPDATE", &[Update]),
            ("DROP", &[Drop]),
            ("RENAME", &[]),
            ("SHOW", &[]),
        ]
    };
}
