//! Starts nodes for a test, with the catalogs that need no source.

use std::time::{Duration, Instant};

use tributary::node::{Node, Setup};
use tributary_client::Client;

pub struct Cluster {
    /// The coordinator comes first.
    nodes: Vec<Node>,
}

impl Cluster {
    pub fn in_process() -> Self {
        Self {
            nodes: vec![Node::embedded(Setup::sample().unwrap()).unwrap()],
        }
    }

    pub fn with_workers(workers: usize) -> Self {
        Self::start(Setup::sample().unwrap(), false, workers)
    }

    pub fn with_working_coordinator(other_workers: usize) -> Self {
        Self::start(Setup::sample().unwrap(), true, other_workers)
    }

    pub fn start(mut setup: Setup, coordinator_works: bool, workers: usize) -> Self {
        (setup.config.http_port, setup.config.grpc_port) = (0, 0);
        setup.config.worker = coordinator_works;
        let mut nodes = vec![Node::serve(setup.clone()).unwrap()];
        setup.config.discovery = vec![nodes[0].url().unwrap()];
        (setup.config.coordinator, setup.config.worker) = (false, true);
        nodes.extend((0..workers).map(|_| Node::serve(setup.clone()).unwrap()));
        let cluster = Self { nodes };
        cluster.wait_until(&format!(
            "SELECT count(*) = {} FROM system.runtime.nodes",
            workers + 1
        ));
        cluster
    }

    pub fn client(&self) -> Client {
        self.nodes[0].client()
    }

    pub fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.nodes[0].block_on(future)
    }

    /// Repeats a query until its one value is true.
    pub fn wait_until(&self, condition: &str) {
        let started = Instant::now();
        while self.block_on(self.client().query(condition)).unwrap().rows[0][0] != true {
            assert!(
                started.elapsed() < Duration::from_secs(60),
                "never true: {condition}"
            );
            std::thread::sleep(Duration::from_millis(20));
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.nodes.drain(..).rev().for_each(Node::shutdown);
    }
}
