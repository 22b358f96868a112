//! Groups in one process, on real files, with a network that can be cut.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use openraft::storage::RaftLogStorage;
use openraft::testing::{StoreBuilder, Suite};
use parking_lot::Mutex;
use tempfile::{TempDir, tempdir};
use url::Url;

use super::log::Log;
use super::machine::Machine;
use super::{Admin, Member, Replica, Setup, StorageResult, Transport, Types};
use crate::store::tests::Tag;
use crate::{Error, Record, Result, Store};

struct OnDisk;

impl StoreBuilder<Types, Log, Machine, TempDir> for OnDisk {
    async fn build(&self) -> StorageResult<(TempDir, Log, Machine)> {
        let dir = tempdir().unwrap();
        let (log, _) = Log::open(Some(dir.path())).unwrap();
        let machine = Machine::open(Some(dir.path())).unwrap();
        Ok((dir, log, machine))
    }
}

#[test]
fn the_storage_passes_openrafts_suite() {
    Suite::test_all(OnDisk).unwrap();
}

#[tokio::test]
async fn the_log_is_purged_only_as_far_as_the_saved_snapshot() {
    let (mut log, _) = Log::open(None).unwrap();
    let saved = tokio::sync::watch::Sender::new(None);
    log.snapshot = Some(saved.subscribe());
    let last = openraft::testing::log_id(1, 1, 5);
    let early = tokio::time::timeout(Duration::from_millis(200), log.purge(last));
    assert!(early.await.is_err());
    saved.send_replace(Some(last));
    log.purge(last).await.unwrap();
    assert_eq!(
        log.get_log_state().await.unwrap().last_purged_log_id,
        Some(last)
    );
}

fn tag(name: impl ToString) -> Tag {
    Tag(name.to_string())
}

fn tags(store: &Store) -> Vec<String> {
    store.all::<Tag>().into_iter().map(|tag| tag.0).collect()
}

#[derive(Default)]
struct Wires {
    running: Mutex<HashMap<String, Arc<Replica>>>,
    cut_off: Mutex<HashSet<String>>,
}

struct Wire(Arc<Wires>, String);

#[async_trait]
impl Transport for Wire {
    async fn call(&self, address: &Url, request: Vec<u8>) -> Result<Vec<u8>, String> {
        let host = address.host_str().unwrap();
        let is_cut = |name: &str| self.0.cut_off.lock().contains(name);
        let target = self.0.running.lock().get(host).cloned();
        match target.filter(|target| target.member.grpc_uri == address.as_str()) {
            Some(target) if !is_cut(host) && !is_cut(&self.1) => Ok(target.answer(&request).await),
            _ => Err("no route".to_owned()),
        }
    }

    async fn locate(&self, http: &Url) -> Result<Url, String> {
        let running = self.0.running.lock();
        let target = running.get(http.host_str().unwrap()).ok_or("no route")?;
        Ok(target.member.grpc_uri.parse().unwrap())
    }
}

struct Group {
    wires: Arc<Wires>,
    dir: TempDir,
    listed: Vec<Url>,
    grpc_port: u16,
}

fn url(name: &str) -> Url {
    format!("http://{name}").parse().unwrap()
}

async fn until(goal: &str, condition: impl Fn() -> bool) {
    let started = Instant::now();
    while !condition() {
        assert!(started.elapsed() < Duration::from_secs(60), "never: {goal}");
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
}

impl Group {
    fn listing(names: &[&str]) -> Self {
        Self {
            wires: Arc::default(),
            dir: tempdir().unwrap(),
            listed: names.iter().map(|name| url(name)).collect(),
            grpc_port: 1,
        }
    }

    async fn of(names: &[&str]) -> Self {
        let group = Self::listing(names);
        for name in names {
            group.start(name).await;
        }
        group.wait_for_voters(names).await;
        group
    }

    async fn try_start(&self, name: &str) -> Result<Arc<Replica>> {
        Replica::start(Setup {
            dir: Some(self.dir.path().join(name)),
            member: Member {
                name: name.to_owned(),
                http_uri: url(name).into(),
                grpc_uri: format!("http://{name}:{}/", self.grpc_port),
            },
            listed: self.listed.clone(),
            transport: Arc::new(Wire(Arc::clone(&self.wires), name.to_owned())),
        })
        .await
    }

    async fn start(&self, name: &str) {
        // The tasks of one that has just stopped let go of its log a moment later.
        let replica = loop {
            match self.try_start(name).await {
                Err(Error::Locked { .. }) => tokio::time::sleep(Duration::from_millis(10)).await,
                started => break started.unwrap(),
            }
        };
        self.wires.running.lock().insert(name.to_owned(), replica);
    }

    async fn stop(&self, name: &str) {
        let replica = self.wires.running.lock().remove(name).unwrap();
        replica.stop().await;
    }

    fn replica(&self, name: &str) -> Arc<Replica> {
        Arc::clone(&self.wires.running.lock()[name])
    }

    fn store(&self, name: &str) -> Store {
        Store::replicated(self.replica(name))
    }

    async fn admin(&self) -> Admin {
        let wire = Arc::new(Wire(Arc::clone(&self.wires), "operator".to_owned()));
        Admin::connect(wire, &self.listed).await.unwrap()
    }

    async fn wait_for_voters(&self, names: &[&str]) {
        let knows_all = |name: &&str| {
            let (replica, mut voters) = (self.replica(name), Vec::new());
            let status = replica.status();
            voters.extend(status.voters.iter().map(|id| &status.members[id].name));
            voters.sort();
            let is_settled = !status.is_changing;
            voters == names && is_settled && status.has_leader && status.voters.contains(&status.id)
        };
        until("the voters are known", || names.iter().all(knows_all)).await;
    }

    /// Fails if two hold the lease at once.
    async fn active(&self) -> String {
        let found = Mutex::new(None);
        let look = || {
            let running = self.wires.running.lock();
            let active: Vec<_> = (running.iter())
                .filter(|(_, replica)| replica.lease().is_some())
                .map(|(name, _)| name.clone())
                .collect();
            assert!(active.len() <= 1, "{active:?} hold the lease");
            let cut_off = self.wires.cut_off.lock();
            *found.lock() = active.into_iter().find(|name| !cut_off.contains(name));
            found.lock().is_some()
        };
        until("one is active", look).await;
        found.into_inner().unwrap()
    }

    fn cut_off(&self, names: &[&str]) {
        *self.wires.cut_off.lock() = names.iter().map(ToString::to_string).collect();
    }

    async fn current_tags(&self, name: &str) -> Vec<String> {
        let store = self.store(name);
        until("it has a quorum", || self.replica(name).has_quorum()).await;
        while !store.catch_up().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        tags(&store)
    }
}

const THREE: [&str; 3] = ["a", "b", "c"];

fn other_than(name: &str) -> &'static str {
    THREE.into_iter().find(|other| *other != name).unwrap()
}

#[tokio::test]
async fn a_group_of_one_needs_no_setup_and_outlives_a_restart() {
    let mut group = Group::of(&["a"]).await;
    assert!(group.store("a").insert(&tag("x")).await.unwrap());
    assert!(matches!(
        group.try_start("a").await,
        Err(Error::Locked { .. })
    ));
    group.stop("a").await;
    group.grpc_port = 2;
    group.start("a").await;
    assert_eq!(tags(&group.store("a")), ["x"]);
    assert!(!group.store("a").insert(&tag("x")).await.unwrap());
}

#[tokio::test]
async fn no_group_is_founded_while_a_listed_coordinator_is_silent() {
    let group = Group::listing(&THREE);
    group.start("a").await;
    group.start("b").await;
    assert_eq!(group.store("a").put(&tag("x")).await, Err(Error::NoQuorum));
    group.start("c").await;
    group.wait_for_voters(&THREE).await;
    assert!(group.current_tags("b").await.is_empty());
}

#[tokio::test]
async fn a_deposed_leader_stops_its_job_changes_nothing_and_still_reads() {
    let group = Group::of(&THREE).await;
    let jobs = Arc::new(());
    let started = Arc::new(AtomicUsize::new(0));
    for name in THREE {
        let (jobs, started) = (Arc::downgrade(&jobs), Arc::clone(&started));
        tokio::spawn(group.replica(name).while_active(move |_| {
            let running = jobs.upgrade();
            started.fetch_add(1, Ordering::Relaxed);
            async move {
                let _running = running;
                std::future::pending::<()>().await
            }
        }));
    }
    let old = group.active().await;
    let lease = group.replica(&old).lease().unwrap();
    lease.put(&tag("before")).await.unwrap();
    until("the job runs", || Arc::strong_count(&jobs) == 2).await;

    let starts = started.load(Ordering::Relaxed);
    group.cut_off(&[&old]);
    let new = group.active().await;
    assert!(!lease.holds());
    until("the job has moved", || {
        started.load(Ordering::Relaxed) > starts && Arc::strong_count(&jobs) == 2
    })
    .await;
    assert_eq!(lease.put(&tag("late")).await, Err(Error::Deposed));
    assert_eq!(group.store(&old).put(&tag("x")).await, Err(Error::NoQuorum));
    group.store(&new).put(&tag("after")).await.unwrap();
    assert!(!group.store(&old).catch_up().await);
    assert_eq!(tags(&group.store(&old)), ["before"]);

    group.cut_off(&[]);
    assert_eq!(group.current_tags(&old).await, ["after", "before"]);
}

#[tokio::test]
async fn a_lease_of_an_earlier_term_is_rejected_though_its_holder_leads_again() {
    let group = Group::of(&["a"]).await;
    group.active().await;
    let replica = group.replica("a");
    let mut stale = replica.lease().unwrap();
    stale.term -= 1;
    assert_eq!(stale.put(&tag("x")).await, Err(Error::Deposed));
    assert!(group.current_tags("a").await.is_empty());
}

#[tokio::test]
async fn a_member_that_was_cut_off_keeps_its_term_and_catches_up_from_a_snapshot() {
    let group = Group::of(&THREE).await;
    let leader = group.active().await;
    let absent = other_than(&leader);
    group.cut_off(&[absent]);
    let before = group.replica(absent).status();
    let (store, started) = (group.store(&leader), Instant::now());
    for number in 0..200 {
        // One slow sync among so many can cost the leader its place.
        while let Err(error) = store.put(&tag(number)).await {
            assert!(matches!(error, Error::NoQuorum | Error::Unconfirmed));
            assert!(started.elapsed() < Duration::from_secs(120), "{error}");
        }
    }
    let is_compacted = |name: &&str| group.replica(name).status().purged > Some(50);
    let present = || THREE.iter().filter(|name| **name != absent);
    until("the logs are compacted", || present().all(is_compacted)).await;
    until("it misses its leader", || {
        !group.replica(absent).has_quorum()
    })
    .await;
    assert_eq!(group.replica(absent).status().term, before.term);
    group.cut_off(&[]);
    assert_eq!(group.current_tags(absent).await.len(), 200);
}

#[tokio::test]
async fn members_find_each_other_after_all_have_moved() {
    let mut group = Group::of(&THREE).await;
    group.store("a").put(&tag("x")).await.unwrap();
    for name in THREE {
        group.stop(name).await;
    }
    group.grpc_port = 2;
    for name in THREE {
        group.start(name).await;
    }
    let has_moved = |member: &Member| member.grpc_uri.ends_with(":2/");
    until("the addresses are recorded", || {
        group.replica("a").status().members.values().all(has_moved)
    })
    .await;
    assert_eq!(group.current_tags("c").await, ["x"]);
}

#[tokio::test]
async fn a_member_knows_its_peers_as_soon_as_it_has_restarted() {
    let group = Group::of(&THREE).await;
    group.stop("b").await;
    group.start("b").await;
    assert_eq!(group.replica("b").peers().len(), 2);
}

#[tokio::test]
async fn members_are_added_removed_and_replaced() {
    let group = Group::of(&THREE).await;
    group.store("a").put(&tag("x")).await.unwrap();

    let wiped = other_than(&group.active().await);
    group.stop(wiped).await;
    std::fs::remove_dir_all(group.dir.path().join(wiped)).unwrap();
    group.start(wiped).await;
    group.wait_for_voters(&THREE).await;
    assert_eq!(group.current_tags(wiped).await, ["x"]);

    let leader = group.active().await;
    group.admin().await.remove(leader.clone()).await.unwrap();
    let rest: Vec<_> = THREE.into_iter().filter(|it| *it != leader).collect();
    group.wait_for_voters(&rest).await;
    until("another is active", || {
        rest.iter()
            .any(|name| group.replica(name).lease().is_some())
    })
    .await;
    group.admin().await.add(&url(&leader), None).await.unwrap();
    group.wait_for_voters(&THREE).await;

    group.stop("c").await;
    group.active().await;
    let unsafe_removal = group.admin().await.remove("a".to_owned()).await;
    assert!(matches!(unsafe_removal, Err(Error::Refused(_))));
    group.start("d").await;
    let admin = group.admin().await;
    admin.add(&url("d"), Some("c".to_owned())).await.unwrap();
    group.wait_for_voters(&["a", "b", "d"]).await;
    assert_eq!(group.current_tags("d").await, ["x"]);
}

#[tokio::test]
async fn a_coordinator_of_another_group_is_not_added() {
    let group = Group::of(&["a"]).await;
    group.start("b").await;
    group.store("b").put(&tag("x")).await.unwrap();
    let refusal = group.admin().await.add(&url("b"), None).await.unwrap_err();
    assert!(refusal.to_string().contains("is in another group"));
    assert_eq!(group.current_tags("b").await, ["x"]);
}

#[tokio::test]
async fn a_backup_replaces_the_records_of_another_group() {
    let (source, target) = (Group::of(&["a"]).await, Group::of(&THREE).await);
    source.store("a").put(&tag("kept")).await.unwrap();
    target.store("a").put(&tag("surplus")).await.unwrap();
    let (backup, is_current) = source.admin().await.backup().await.unwrap();
    assert!(is_current);
    let admin = target.admin().await;
    let none = admin.restore(backup.as_bytes(), Path::new(""), &[Tag::KIND]);
    assert_eq!(none.await, Ok(0));
    assert_eq!(target.current_tags("b").await, ["surplus"]);
    assert_eq!(
        admin.restore(backup.as_bytes(), Path::new(""), &[]).await,
        Ok(1)
    );
    assert_eq!(target.current_tags("b").await, ["kept"]);
}

#[tokio::test]
async fn a_server_takes_in_what_other_processes_store_in_its_folder() {
    let group = Group::listing(&["a"]);
    let shell = Store::open(&group.dir.path().join("a")).unwrap();
    shell.insert(&tag("earlier")).await.unwrap();
    group.start("a").await;
    let server = group.store("a");
    assert_eq!(tags(&server), ["earlier"]);

    shell.put(&tag("later")).await.unwrap();
    assert_eq!(tags(&shell), ["earlier", "later"]);
    until("it is taken in", || tags(&server).len() == 2).await;
    let refusal = shell.delete::<Tag>("earlier").await;
    assert!(matches!(refusal, Err(Error::HeldByServer(_))));

    assert!(server.delete::<Tag>("earlier").await.unwrap());
    group.stop("a").await;
    shell.refresh().await.unwrap();
    assert_eq!(tags(&shell), ["later"]);
}

#[tokio::test]
async fn a_log_that_is_damaged_or_newer_is_refused() {
    let dir = tempdir().unwrap();
    drop(Log::open(Some(dir.path())).unwrap());
    let path = dir.path().join("raft/log.redb");
    let database = redb::Database::open(&path).unwrap();
    let change = database.begin_write().unwrap();
    let mut format = change.open_table(crate::file::FORMAT).unwrap();
    format.insert((), 2).unwrap();
    drop(format);
    change.commit().unwrap();
    drop(database);
    let open = || Log::open(Some(dir.path())).map(drop);
    assert!(matches!(open(), Err(Error::NewerFormat { found: 2, .. })));
    for damaged in [Vec::new(), vec![b'x'; 9000]] {
        std::fs::write(&path, damaged).unwrap();
        assert!(matches!(open(), Err(Error::Damaged { .. })));
    }
}
