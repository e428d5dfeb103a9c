//! Drives raft-rs for Counterpoint.

mod machine;
mod node;
mod observe;
mod ready;
mod storage;

use counterpoint_kit::{Adapter, Effects, Object};
use raft::prelude::*;
use raft::{ReadOnlyOption, StateRole};
use serde::Deserialize;
use serde_json::{json, Value};

use node::Node;
use storage::Record;

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Mode {
    #[default]
    Eager,
    Batched,
    Async,
}

#[derive(Clone, Copy, Default, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Change {
    #[default]
    Simple,
    V1,
    Joint,
    Explicit,
}

#[derive(Clone, Copy, Default, Deserialize)]
struct Knobs {
    ready: Mode,
    atomic_writes: bool,
    spares: u64,
    change: Change,
    stop_on_removal: bool,
    reuse_ids: bool,
    vets_changes: bool,
    retain: bool,
    compaction_keeps: u64,
    slow_snapshots: bool,
    old_snapshots: bool,
    async_snapshots: bool,
    split_snapshots: bool,
    tunes: bool,
    slow_entries: bool,
    report_failures: bool,
    request_snapshot: bool,
    group_commit: bool,
    priority: bool,
    election_tick: usize,
    shortest_timeout: bool,
    pre_vote: bool,
    check_quorum: bool,
    max_size_per_msg: u64,
    max_committed_size_per_ready: u64,
    max_uncommitted_size: u64,
    max_inflight_msgs: usize,
    skip_bcast_commit: bool,
    batch_append: bool,
    lease_based: bool,
    leases: bool,
}

impl Knobs {
    fn has_leases(&self) -> bool {
        self.lease_based || self.leases
    }

    fn config(&self, id: u64, applied: u64) -> Config {
        // The library draws its election timeouts from its own randomness. This leaves it one to draw.
        let timeout = if self.shortest_timeout { self.election_tick } else { 2 * self.election_tick };
        Config {
            id,
            applied,
            heartbeat_tick: 1,
            election_tick: self.election_tick,
            min_election_tick: timeout,
            max_election_tick: timeout + 1,
            pre_vote: self.pre_vote,
            check_quorum: self.check_quorum || self.has_leases(),
            read_only_option: if self.has_leases() { ReadOnlyOption::LeaseBased } else { ReadOnlyOption::Safe },
            max_size_per_msg: self.max_size_per_msg.min(self.max_uncommitted_size), // It refuses more.
            max_committed_size_per_ready: self.max_committed_size_per_ready,
            max_uncommitted_size: self.max_uncommitted_size,
            max_inflight_msgs: self.max_inflight_msgs,
            skip_bcast_commit: self.skip_bcast_commit,
            batch_append: self.batch_append,
            priority: if self.priority { (id % 2) as _ } else { 0 },
            ..Config::default()
        }
    }
}

/// What the nodes of one run share. Only the places of messages and disk records in here cross the wire.
#[derive(Default)]
struct World {
    knobs: Knobs,
    size: u64,
    verbose: bool,
    /// The highest term in which any node has led.
    newest_lead: u64,
    messages: Vec<Message>,
    records: Vec<Record>,
}

#[derive(Default)]
struct Run {
    world: World,
    nodes: Vec<Option<Node>>,
}

impl Run {
    fn at(&mut self, node: usize, out: &mut Effects, input: impl FnOnce(&mut node::Step)) {
        let node = self.nodes[node].as_mut().expect("the node is up");
        let mut step = node::Step { node, world: &mut self.world, out };
        if !step.is_stopped() {
            input(&mut step);
            step.proceed();
            let raft = &step.node.raw.raft;
            if raft.state == StateRole::Leader {
                step.world.newest_lead = step.world.newest_lead.max(raft.term);
            }
        }
    }
}

impl Adapter for Run {
    fn describe(&self) -> Value {
        let (off, on, seldom) = ([false, true], [true, false], [false, false, true]);
        let knobs = json!({
            "ready": ["eager", "eager", "batched", "async", "async"],
            "atomic_writes": on,
            "spares": [0, 0, 0, 1, 1, 2],
            "change": ["simple", "v1", "joint", "explicit"],
            "stop_on_removal": on,
            "vets_changes": [true, false, false, false],
            "retain": off,
            "compaction_keeps": [0, 0, 0, 2],
            "slow_snapshots": off,
            "old_snapshots": off,
            "async_snapshots": [false, true, true],
            "split_snapshots": seldom,
            "tunes": seldom,
            "slow_entries": seldom,
            "report_failures": off,
            "request_snapshot": seldom,
            "group_commit": seldom,
            "priority": seldom,
            "election_tick": [10, 10, 3],
            "shortest_timeout": seldom,
            "pre_vote": off,
            "check_quorum": off,
            "max_size_per_msg": [4096, 0, 30],
            "max_committed_size_per_ready": [4096, 0, 30],
            "max_uncommitted_size": [4096, 4096, 12],
            "max_inflight_msgs": [256, 1, 3],
            "skip_bcast_commit": off,
            "batch_append": off,
            "leases": [false, false, false, false, true],
            // IDs are not meant to be used again, and leases break if clocks drift. Only --set turns these on.
            "reuse_ids": [false],
            "lease_based": [false],
        });
        json!({
            "pack": "raft",
            "nodes": [3, 3, 3, 3, 3, 4, 5, 5, 2, 1],
            "faults": [
                "drop", "duplicate", "reorder", "partition", "partition_one_way",
                "crash", "restart", "crash_mid_step", "lose_unsynced",
            ],
            "timers": {"election": {}, "heartbeat": {"periodic": true, "on": "leader"}},
            "actions": [
                "write", "read", "retry", "compact", "transfer", "add", "add_learner", "demote", "remove", "swap",
            ],
            "answered_everywhere": ["write", "read"],
            "leaves_out": [
                "A step between a Ready and its advance: the library forbids it.",
                "A snapshot whose sending is never reported, and a removed leader that is still ticked.",
                "A removed ID that is added again, and reads under a lease at a leader that has a successor.",
            ],
            "observes": [
                "term", "role", "vote", "commit", "log", "match", "next",
                "voters", "learners", "joint", "outgoing", "leaving", "configured", "needed", "leads",
            ],
            "knobs": knobs,
        })
    }

    fn reset(&mut self, nodes: usize, knobs: Object, _: Vec<usize>, verbose: bool) {
        let knobs: Knobs = serde_json::from_value(knobs.into()).expect("a knob's value does not fit");
        knobs.config(1, 0).validate().expect("the library refuses these knobs");
        self.world = World { knobs, size: nodes as u64, verbose, ..World::default() };
        self.nodes = (0..nodes).map(|_| None).collect();
    }

    fn boot(&mut self, out: &mut Effects, node: usize, disk: Object, _: u64, _: f64) {
        self.nodes[node] = Some(Node::boot(node as u64 + 1, &self.world, &disk, out));
        self.at(node, out, |step| step.assign_groups());
    }

    fn crash(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    fn deliver(&mut self, out: &mut Effects, node: usize, sender: usize, body: Value) {
        self.at(node, out, |step| match body.as_u64() {
            Some(place) => step.deliver(sender as u64 + 1, place as usize),
            None => step.wake(serde_json::from_value(body).expect("a nudge")),
        });
    }

    fn timer(&mut self, out: &mut Effects, node: usize, name: &str, _: f64) {
        self.at(node, out, |step| step.timer(name == "election"));
    }

    fn act(&mut self, out: &mut Effects, node: usize, name: &str, args: Object) {
        self.at(node, out, |step| step.act(name, &args));
    }

    fn observe(&mut self, node: usize) -> Value {
        self.nodes[node].as_mut().expect("the node is up").observe(&self.world)
    }
}

fn main() {
    counterpoint_kit::serve(Run::default());
}
