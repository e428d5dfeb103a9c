//! One node: what reaches its RawNode from the network, the clock and clients.

use std::collections::{BTreeSet, VecDeque};
use std::mem::take;

use counterpoint_kit::{Effects, Object, Status};
use raft::prelude::ConfChangeType::{AddLearnerNode, AddNode, RemoveNode};
use raft::prelude::*;
use raft::{SnapshotStatus, StateRole};

use crate::machine::{group, Command, DEMOTION};
use crate::observe::Picture;
use crate::ready::Unsynced;
use crate::storage::Store;
use crate::{Change, World};

pub struct Node {
    pub raw: RawNode<Store>,
    /// Those that a client here waits for.
    pub writes: BTreeSet<u64>,
    reads: Vec<Read>,
    /// The peers that have spoken since the last tick.
    heard: BTreeSet<u64>,
    /// The peers that were sent a snapshot, which is not reported yet.
    pub snapshots: Vec<u64>,
    /// The last term in which it has sent a leader's message.
    pub led: u64,
    /// A batch of inputs is waiting for its Ready.
    pub is_waking: bool,
    is_throttled: bool,
    pub unsynced: VecDeque<Unsynced>,
    pub unapplied: VecDeque<Entry>,
    /// The node as it was at its last stored Ready.
    pub picture: Picture,
    pub shown: Option<Picture>,
}

struct Read {
    op: u64,
    key: String,
    index: Option<u64>,
}

impl Node {
    /// `id` is the simulator's number plus one.
    pub fn boot(id: u64, world: &World, disk: &Object, out: &mut Effects) -> Node {
        let store = Store::recover(id, world, disk);
        out.restore(store.machine.index);
        let config = world.knobs.config(id, store.machine.index);
        let raw = RawNode::new(&config, store, &counterpoint_kit::slog_logger()).unwrap();
        Node {
            picture: Picture::of(&raw, world),
            raw,
            writes: BTreeSet::new(),
            reads: Vec::new(),
            heard: BTreeSet::new(),
            snapshots: Vec::new(),
            led: 0,
            is_waking: false,
            is_throttled: false,
            unsynced: VecDeque::new(),
            unapplied: VecDeque::new(),
            shown: None,
        }
    }

    fn is_removed(&self) -> bool {
        self.raw.store().machine.has_removed(self.raw.raft.id)
    }

    pub fn is_stopped(&self, world: &World) -> bool {
        self.raw.store().machine.has_stopped(self.raw.raft.id, &world.knobs)
    }
}

/// A node during one call.
pub struct Step<'a> {
    pub node: &'a mut Node,
    pub world: &'a mut World,
    pub out: &'a mut Effects,
}

impl Step<'_> {
    pub fn is_stopped(&self) -> bool {
        self.node.is_stopped(self.world)
    }

    /// Leases are safe if clocks agree, and the simulator's do not. With clocks that did, this node would no longer lead.
    fn has_outlived_lease(&self) -> bool {
        let raft = &self.node.raw.raft;
        self.world.knobs.leases && raft.state == StateRole::Leader && raft.term < self.world.newest_lead
    }

    pub fn deliver(&mut self, sender: u64, place: usize) {
        let message = self.world.messages[place].clone();
        self.node.heard.insert(sender);
        if message.get_msg_type() == MessageType::MsgSnapshot && !self.defers_snapshots() {
            // `step` installs the snapshot's members at once, and an older change must not be applied on top of them.
            self.apply_up_to(u64::MAX);
        }
        if !self.is_stopped() && !(message.get_msg_type() == MessageType::MsgReadIndex && self.has_outlived_lease()) {
            let _ = self.node.raw.step(message); // A dropped proposal, or a reply from a stranger.
        }
    }

    /// Only the election timer lets a whole timeout pass.
    pub fn timer(&mut self, is_election: bool) {
        self.remind();
        if self.node.is_throttled {
            self.limit_inflight(self.world.knobs.max_inflight_msgs);
        }
        // Nodes that differ on this for good can shut each other out, so a change lasts only until the next tick.
        self.node.raw.raft.set_check_quorum(self.world.knobs.check_quorum || self.world.knobs.has_leases());
        let heard = take(&mut self.node.heard);
        let raft = &mut self.node.raw.raft;
        let last_tick = raft.randomized_election_timeout() - 1;
        if is_election {
            raft.election_elapsed = raft.election_elapsed.max(last_tick);
        }
        if raft.state != StateRole::Leader {
            if is_election || raft.election_elapsed < last_tick {
                self.node.raw.tick();
            }
        } else if self.node.is_removed() {
            // It does not step down. It is up to the application that neither its heartbeats nor its lease hold off a
            // successor.
            self.node.raw.raft.election_elapsed += usize::from(is_election);
        } else {
            self.report(&heard);
            let raw = &mut self.node.raw;
            raw.tick();
            let members = &raw.store().machine.members;
            let must_leave = !members.voters_outgoing.is_empty() && !members.auto_leave;
            if must_leave && raw.raft.state == StateRole::Leader && !raw.raft.has_pending_conf() {
                let _ = raw.propose_conf_change(vec![], ConfChangeV2::default());
            }
        }
    }

    /// Plays the transport, which must say what became of each snapshot. Silence counts as failure, or not at all.
    fn report(&mut self, heard: &BTreeSet<u64>) {
        let (id, raw) = (self.node.raw.raft.id, &mut self.node.raw);
        let has_failed = |peer: &u64| self.world.knobs.report_failures && *peer != id && !heard.contains(peer);
        for peer in take(&mut self.node.snapshots) {
            raw.report_snapshot(peer, if has_failed(&peer) { SnapshotStatus::Failure } else { SnapshotStatus::Finish });
        }
        (1..=self.world.size).filter(has_failed).for_each(|peer| raw.report_unreachable(peer));
    }

    pub fn act(&mut self, name: &str, args: &Object) {
        let number = |name: &str| args[name].as_u64().expect("a number");
        let key = || args["key"].as_str().expect("a key").to_owned();
        let peer = || number("peer") + 1;
        match name {
            "write" => match self.node.raw.propose(vec![], Command::encode_write(&key(), number("op"))) {
                Ok(()) => drop(self.node.writes.insert(number("op"))),
                Err(_) => self.out.result(number("op"), Status::Failed, ()),
            },
            "read" | "retry" => {
                let op = number("op");
                if self.node.reads.iter().all(|read| read.op != op) {
                    self.node.reads.push(Read { op, key: key(), index: None });
                }
                if !self.has_outlived_lease() {
                    self.node.raw.read_index(op.to_string().into_bytes());
                }
            }
            "compact" => {
                self.compact();
                if self.world.knobs.tunes {
                    self.tune();
                }
                if self.world.knobs.request_snapshot {
                    let _ = self.node.raw.request_snapshot(); // Only a follower may.
                }
            }
            "transfer" => self.node.raw.transfer_leader(peer()),
            "add" => self.change(&[(AddNode, peer())], b""),
            "add_learner" => self.change(&[(AddLearnerNode, peer())], b""),
            "demote" => self.change(&[(AddLearnerNode, peer())], DEMOTION),
            "remove" => self.change(&[(RemoveNode, peer())], b""),
            "swap" if self.world.knobs.retain => {
                self.change(&[(AddNode, peer()), (AddLearnerNode, number("old_peer") + 1)], DEMOTION)
            }
            "swap" => self.change(&[(AddNode, peer()), (RemoveNode, number("old_peer") + 1)], b""),
            other => panic!("there is no action {other}"),
        }
    }

    /// The settings that may change while a node runs, and the calls that the pack has no action for, in turn.
    fn tune(&mut self) {
        let (turn, raw) = (self.world.messages.len(), &mut self.node.raw);
        let (is_on, size) = (turn / 6 % 2 == 0, turn / 6 % 4);
        match turn % 6 {
            0 => self.limit_inflight(size),
            1 => raw.raft.maybe_free_inflight_buffers(),
            2 => raw.raft.set_max_committed_size_per_ready(30 * size as u64),
            3 => raw.skip_bcast_commit(is_on),
            4 if !raw.store().machine.has_removed(raw.raft.id) => raw.ping(),
            _ => raw.raft.set_check_quorum(is_on || self.world.knobs.has_leases()),
        }
    }

    /// With 0 nothing is sent, so the next tick lifts that.
    fn limit_inflight(&mut self, limit: usize) {
        self.node.is_throttled = limit == 0;
        (1..=self.world.size).for_each(|peer| self.node.raw.raft.adjust_max_inflight_msgs(peer, limit));
    }

    fn change(&mut self, changes: &[(ConfChangeType, u64)], context: &'static [u8]) {
        let context = context.into();
        let transition = match (self.world.knobs.change, changes) {
            (Change::V1, &[(change_type, node_id)]) => {
                let change = ConfChange { change_type, node_id, context, ..Default::default() };
                let _ = self.node.raw.propose_conf_change(vec![], change);
                return;
            }
            (Change::V1 | Change::Simple, _) => ConfChangeTransition::Auto,
            (Change::Joint, _) => ConfChangeTransition::Implicit,
            (Change::Explicit, _) => ConfChangeTransition::Explicit,
        };
        let single = |&(change_type, node_id)| ConfChangeSingle { change_type, node_id, ..Default::default() };
        let changes = changes.iter().map(single).collect();
        let change = ConfChangeV2 { transition, changes, context, ..Default::default() };
        let _ = self.node.raw.propose_conf_change(vec![], change);
    }

    pub fn assign_groups(&mut self) {
        if self.world.knobs.group_commit {
            let groups: Vec<_> = (1..=self.world.size).map(|id| (id, group(id))).collect();
            self.node.raw.raft.enable_group_commit(true);
            self.node.raw.raft.assign_commit_groups(&groups);
        }
    }

    /// Serve the reads whose index has been applied.
    pub fn answer(&mut self, states: Vec<ReadState>) {
        let (reads, machine) = (&mut self.node.reads, &self.node.raw.store().machine);
        for state in states {
            if let Some(read) = reads.iter_mut().find(|read| read.op.to_string().as_bytes() == state.request_ctx) {
                read.index.get_or_insert(state.index);
            }
        }
        reads.retain(|read| {
            let is_due = read.index.is_some_and(|index| index <= machine.index);
            if is_due {
                self.out.result(read.op, Status::Ok, machine.values.get(&read.key));
            }
            !is_due
        });
    }
}
