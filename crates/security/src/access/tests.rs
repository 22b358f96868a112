use tributary_spi::{Action, Identity, IndexPrivilege, Privilege, TableName};

use super::file::Rules;
use crate::Principal;

fn ann() -> Identity {
    Identity {
        groups: vec!["sales".to_owned()],
        ..Identity::named("ann")
    }
}

fn check(json: &str, action: Action<'_>, expected: bool) {
    let allowed = Rules::parse(json).unwrap().allows(&ann(), action);
    assert_eq!(allowed, expected, "{action} under {json}");
}

#[test]
fn columns_are_hidden_only_by_a_rule_that_can_come_first() {
    let mask = r#"{"table": "t", "privileges": [], "columns": [{"name": "c", "mask": "1"}]}"#;
    for (first, expected) in [
        (r#"{"group": "sales", "privileges": []}"#, false),
        (r#"{"group": "admin", "privileges": []}"#, true),
        (r#"{"schema": "other", "privileges": []}"#, true),
    ] {
        let rules = Rules::parse(&format!(r#"{{"tables": [{first}, {mask}]}}"#)).unwrap();
        assert_eq!(rules.hides_columns_from(&ann()), expected, "{first}");
    }
}

#[test]
fn a_section_that_is_left_out_differs_from_an_empty_one() {
    let name = TableName::new("system", "query");
    for (section, action, if_absent) in [
        ("catalogs", Action::SeeCatalog("hive"), true),
        ("schemas", Action::ChangeSchema("hive", "web"), true),
        ("queries", Action::RunQueries, true),
        ("system_session_properties", Action::SetProperty("x"), true),
        ("sessionProperties", Action::SetProperty("hive.x"), true),
        ("procedures", Action::CallProcedure("hive", &name), false),
        ("functions", Action::CallTableFunction("hive", &name), false),
        ("impersonation", Action::Impersonate("bob"), false),
        ("system_information", Action::ReadMetrics, false),
        ("paths", Action::ReadPath("/data/x"), false),
        (
            "indexAccess",
            Action::ChangeIndex(IndexPrivilege::Drop, "hive", &name),
            true,
        ),
    ] {
        check("{}", action, if_absent);
        check(&format!(r#"{{"{section}": []}}"#), action, false);
    }
    check(r#"{"catalogs": []}"#, Action::SeeCatalog("system"), true);
    check("{}", Action::ChangeCatalog("hive"), false);
}

#[test]
fn a_rule_is_for_those_who_match_all_of_its_names_whole() {
    for (whom, expected) in [
        (r#""user": "ann""#, true),
        (r#""user": "an""#, false),
        (r#""user": "x|an""#, false),
        (r#""user": "(?!bob).*""#, true),
        (r#""group": "sal.*""#, true),
        (r#""user": "ann", "group": "admin""#, false),
        (r#""role": ".*""#, false),
    ] {
        let json = format!(r#"{{"catalogs": [{{{whom}, "allow": "Read-Only"}}]}}"#);
        check(&json, Action::SeeCatalog("hive"), expected);
    }
}

#[test]
fn a_path_cannot_lead_out_of_its_folder() {
    let json = r#"{"paths": [{"path": "/data/.*", "allow": true}]}"#;
    check(json, Action::ReadPath("/data/a.csv"), true);
    check(json, Action::ReadPath("/data/../etc/passwd"), false);
    check(json, Action::NameLocation("/data/%2E%2E/etc"), false);
}

#[test]
fn a_group_of_the_original_user_stays_text_in_the_new_one() {
    let json = r#"{"impersonation": [{"original_user": "team_(.*)", "new_user": "box_$1"}]}"#;
    let rules = Rules::parse(json).unwrap();
    let may = |user, other| rules.allows(&Identity::named(user), Action::Impersonate(other));
    assert!(may("team_a", "box_a"));
    assert!(!may("team_a", "box_b"));
    assert!(!may("team_.*", "box_b"));
}

#[test]
fn principal_rules_say_who_may_be_whom() {
    let json =
        r#"{"principals": [{"principal": "(.*)@corp", "principal_to_user": "$1", "allow": true}]}"#;
    let (name, user) = ("ann@corp".to_owned(), "ann@corp".to_owned());
    let (rules, principal) = (Rules::parse(json).unwrap(), Principal { name, user });
    assert!(rules.lets_principal_be(&principal, "ann"));
    assert!(!rules.lets_principal_be(&principal, "bob"));
}

#[test]
fn a_read_only_catalog_takes_away_what_a_table_rule_gives() {
    let json = r#"{"catalogs": [{"allow": "read-only"}], "tables": [{"privileges": ["select", "INSERT"]}]}"#;
    let rights = Rules::parse(json)
        .unwrap()
        .on_table(&ann(), "hive", &TableName::new("a", "b"));
    assert_eq!(rights.privileges, [Privilege::Select]);
}

#[test]
fn a_mistake_in_the_file_is_named() {
    for (json, expected) in [
        (r#"{"tabels": []}"#, "unknown field `tabels`"),
        (
            r#"{"catalogs": [{"usr": "a", "allow": "all"}]}"#,
            "unknown field `usr`",
        ),
        (
            r#"{"catalogs": [{"allow": "some"}]}"#,
            "'some' is none of owner, all",
        ),
        (
            r#"{"catalogs": [{"user": "a)|(b", "allow": "all"}]}"#,
            "no regular expression",
        ),
        (
            r#"{"tables": [{"privileges": [], "filter": "a) OR (b"}]}"#,
            "is no expression",
        ),
    ] {
        let problem = Rules::parse(json).err().unwrap();
        assert!(problem.contains(expected), "{problem}");
    }
}
