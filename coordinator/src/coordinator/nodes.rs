//! The cluster's nodes, as this coordinator sees them.

use super::Coordinator;
use crate::members::Member;

impl Coordinator {
    pub fn has_workers(&self) -> bool {
        !self.members.worker_set().workers.is_empty()
    }

    /// This node first, and then the coordinators and workers that it hears.
    pub(crate) fn nodes_heard(&self) -> Vec<Member> {
        let (mut nodes, peers) = (self.members.all(), self.peers.alive());
        let coordinators = self.peers.all();
        nodes.retain(|node| coordinators.iter().all(|it| it.node_id != node.node_id));
        if let Some(this_node) = nodes.first_mut() {
            (this_node.leaving, this_node.load) = (self.is_draining(), self.engine.load());
        }
        nodes.splice(1..1, peers);
        nodes
    }

    /// Those of [`Self::nodes_heard`] that the active coordinator has not found lost.
    pub(crate) fn nodes(&self) -> Vec<Member> {
        let mut nodes = self.nodes_heard();
        nodes.retain(|node| node.node_id == self.node_id() || !self.members.is_judged_lost(node));
        nodes
    }

    pub(crate) fn workers_memory(&self) -> u64 {
        let mut workers = self.members.all();
        workers.retain(|member| member.works);
        let limit = |member: &Member| match member.node_id == self.node_id() {
            true => self.engine.limits.node_memory,
            false => member.load.memory_limit_bytes,
        };
        workers.iter().map(limit).sum()
    }
}
