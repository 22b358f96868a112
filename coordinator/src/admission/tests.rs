use std::sync::atomic::{AtomicI64, Ordering};

use serde_json::{Value, json};
use tributary_spi::Identity;

use super::*;

fn group(name: &str, running: usize, more: Value) -> Value {
    let mut group = json!({"name": name, "hardConcurrencyLimit": running, "maxQueued": 20});
    let more = more.as_object().cloned().unwrap_or_default();
    group.as_object_mut().unwrap().extend(more);
    group
}

fn parse(root: Value, selectors: Value) -> Result<Admission, String> {
    let file = json!({"rootGroups": [root], "selectors": selectors});
    Rules::parse(&file.to_string()).map(Admission::new)
}

/// Each user has the subgroup of that name.
fn by_user(running: usize, policy: &str, subgroups: &[Value]) -> Admission {
    let selector = |it: &Value| {
        let name = it["name"].as_str().unwrap();
        json!({"user": name, "group": format!("all.{name}")})
    };
    let root = json!({"schedulingPolicy": policy, "subGroups": subgroups});
    let selectors = subgroups.iter().map(selector).collect();
    parse(group("all", running, root), selectors).unwrap()
}

fn session(user: &str) -> Session {
    static CLOCK: AtomicI64 = AtomicI64::new(0);
    Session {
        identity: Identity::named(user),
        start_time: CLOCK.fetch_add(1, Ordering::Relaxed),
        ..Session::default()
    }
}

fn submit<'a>(admission: &'a Admission, user: &str, priority: u32) -> Place<'a> {
    let place = admission.enqueue(&session(user), priority, QueryType::Select);
    place.unwrap()
}

fn runs(place: &Place) -> bool {
    !place.go.is_empty()
}

/// The positions of the queries in the order in which they start, when each ends before the next.
fn order(admission: &Admission, queries: &[(&str, u32)]) -> Vec<usize> {
    let submitted = queries
        .iter()
        .map(|(user, it)| submit(admission, user, *it));
    let mut places: Vec<_> = submitted.enumerate().collect();
    let mut order = Vec::new();
    while let Some(found) = places.iter().position(|(_, place)| runs(place)) {
        order.push(places.remove(found).0);
    }
    order
}

#[test]
fn fair_groups_take_turns_and_ignore_priority() {
    let admission = by_user(1, "fair", &["a", "b"].map(|it| group(it, 9, json!({}))));
    let queries = [("a", 1), ("a", 1), ("a", 9), ("b", 1), ("b", 1)];
    assert_eq!(order(&admission, &queries), [0, 3, 1, 4, 2]);
}

#[test]
fn priority_decides_across_subgroups() {
    let policy = json!({"schedulingPolicy": "query_priority"});
    let subgroups = ["a", "b"].map(|name| group(name, 9, policy.clone()));
    let admission = by_user(1, "QUERY_PRIORITY", &subgroups);
    let queries = [("a", 1), ("a", 2), ("b", 3), ("a", 4), ("b", 2)];
    assert_eq!(order(&admission, &queries), [0, 3, 2, 1, 4]);
}

#[test]
fn weights_share_the_places() {
    let weighted = |name, weight| group(name, 9, json!({"schedulingWeight": weight}));
    let subgroups = [weighted("a", 3), weighted("b", 1), weighted("c", 1)];
    let admission = by_user(4, "weighted_fair", &subgroups);
    let earlier = ["c"; 4].map(|user| submit(&admission, user, 1));
    let [b, a] = ["b", "a"].map(|user| [user; 4].map(|user| submit(&admission, user, 1)));
    drop(earlier);
    let running = |places: &[Place]| places.iter().filter(|it| runs(it)).count();
    assert_eq!((running(&a), running(&b)), (3, 1));
}

#[test]
fn a_full_queue_refuses_until_a_query_leaves_it() {
    let admission = by_user(9, "fair", &[group("a", 1, json!({"maxQueued": 1}))]);
    let [_running, queued] = ["a"; 2].map(|user| submit(&admission, user, 1));
    let refusal = admission.enqueue(&session("a"), 1, QueryType::Select);
    let refusal = refusal.map(drop).unwrap_err();
    assert_eq!(refusal.message, "Too many queued queries for \"all.a\"");
    drop(queued);
    assert!(!runs(&submit(&admission, "a", 1)));
}

#[test]
fn memory_holds_back_new_queries() {
    let admission = by_user(
        9,
        "fair",
        &[group("a", 9, json!({"softMemoryLimit": "50%"}))],
    );
    let large = submit(&admission, "a", 1);
    admission.measure(&[(large.group.clone(), 501)], 1000);
    let next = submit(&admission, "a", 1);
    assert!(!runs(&next));
    admission.measure(&[(large.group.clone(), 500)], 1000);
    assert!(runs(&next));
}

#[test]
fn coordinators_share_a_limit_and_the_longest_waiting_goes_first() {
    let [one, other] = [(); 2].map(|()| by_user(1, "fair", &[group("a", 1, json!({}))]));
    let running = submit(&one, "a", 1);
    other.hear("one", Some(&one.usage()));
    let (earlier, later) = (submit(&other, "a", 1), submit(&one, "a", 1));
    one.hear("other", Some(&other.usage()));
    assert!(!runs(&earlier));
    drop(running);
    other.hear("one", Some(&one.usage()));
    assert!(runs(&earlier) && !runs(&later));
    one.hear("other", None);
    assert!(runs(&later));
}

#[test]
fn the_first_matching_selector_names_the_group() {
    let subgroups = ["ddl", "tagged", "bi-${tool}", "${USER}"].map(|it| group(it, 9, json!({})));
    let selectors = json!([
        {"userGroup": "admin", "group": "all.ddl"},
        {"queryType": "DATA_DEFINITION", "group": "all.ddl"},
        {"clientTags": ["x", "y"], "group": "all.tagged"},
        {"source": "jdbc#(?<tool>.*)", "group": "all.bi-${tool}"},
        {"user": "a.*", "group": "all.${USER}"},
    ]);
    let admission = parse(group("all", 9, json!({"subGroups": subgroups})), selectors).unwrap();
    let chosen = |user, source: &str, tags: &[&str], query_type| {
        let session = Session {
            source: Some(source.to_owned()),
            client_tags: tags.iter().map(ToString::to_string).collect(),
            ..session(user)
        };
        let place = admission.enqueue(&session, 1, query_type);
        place.map_or_else(|error| error.code.name().into(), |it| it.group.to_string())
    };
    let select = QueryType::Select;
    assert_eq!(chosen("ann", "", &[], QueryType::DataDefinition), "all.ddl");
    assert_eq!(chosen("ann", "", &["y", "z", "x"], select), "all.tagged");
    assert_eq!(chosen("ann", "jdbc#pbi", &["x"], select), "all.bi-pbi");
    assert_eq!(chosen("a${USER}", "", &[], select), "all.a${USER}");
    assert_eq!(chosen("dan", "", &[], select), "QUERY_REJECTED");
}

#[test]
fn a_wrong_file_is_refused_with_its_cause() {
    let leaf = json!([group("${x}", 1, json!({}))]);
    for (more, path, cause) in [
        (json!({"maxQueue": 1}), "all", "unknown field `maxQueue`"),
        (json!({"softMemoryLimit": "120%"}), "all", "softMemoryLimit"),
        (json!({"schedulingPolicy": "x"}), "all", "schedulingPolicy"),
        (json!({}), "all.b", "'b', which is not there"),
        (json!({"subGroups": leaf}), "all", "with subgroups"),
        (json!({"subGroups": leaf}), "all.${x}", "variable"),
    ] {
        let refusal = parse(group("all", 1, more), json!([{"group": path}]));
        assert!(refusal.map(drop).unwrap_err().contains(cause), "{cause}");
    }
}
