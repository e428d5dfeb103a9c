//! The state machine: registers, and the members of the cluster.

use std::collections::{BTreeMap, BTreeSet};

use counterpoint_kit::Status;
use protobuf::Message as _;
use raft::prelude::*;
use raft::{StateRole, INVALID_ID};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::node::Step;
use crate::Knobs;

/// With group commit, an entry must reach both an odd and an even node.
pub fn group(id: u64) -> u64 {
    1 + id % 2
}

#[derive(Clone, Default, Deserialize, Serialize)]
pub struct Machine {
    pub index: u64,
    pub term: u64,
    pub values: BTreeMap<String, u64>,
    /// A forwarded proposal can be duplicated on its way, and so be committed twice.
    pub done: BTreeSet<u64>,
    #[serde(skip)]
    pub members: ConfState,
    pub removed: BTreeSet<u64>,
    /// Those that were needed when they were removed.
    pub needed: BTreeSet<u64>,
    /// The index of the last change of members, and of the last that was either made or refused.
    pub changed: u64,
    pub configured: u64,
}

impl Machine {
    pub fn of(snapshot: &Snapshot) -> Machine {
        let members = snapshot.get_metadata().get_conf_state().clone();
        Machine { members, ..serde_json::from_slice(&snapshot.data).expect("a snapshot") }
    }

    pub fn snapshot(&self) -> Snapshot {
        let mut snapshot = Snapshot { data: serde_json::to_vec(self).unwrap().into(), ..Snapshot::default() };
        let metadata = snapshot.mut_metadata();
        (metadata.index, metadata.term) = (self.index, self.term);
        metadata.set_conf_state(self.members.clone());
        snapshot
    }

    pub fn has_member(&self, id: u64) -> bool {
        let ConfState { voters, voters_outgoing, learners, .. } = &self.members;
        [voters, voters_outgoing, learners].iter().any(|ids| ids.contains(&id))
    }

    pub fn has_removed(&self, id: u64) -> bool {
        self.removed.contains(&id) && !self.has_member(id)
    }

    /// A removed node stops for good, unless the others may need it to learn that its removal is committed.
    pub fn has_stopped(&self, id: u64, knobs: &Knobs) -> bool {
        knobs.stop_on_removal && !knobs.reuse_ids && self.has_removed(id) && !self.needed.contains(&id)
    }

    /// Whether the other voters cannot commit without it: it is one of two, or the last of its group.
    fn needs(&self, id: u64, knobs: &Knobs) -> bool {
        let voters = &self.members.voters;
        let is_last = knobs.group_commit && voters.iter().all(|&other| other == id || group(other) != group(id));
        voters.contains(&id) && (voters.len() <= 2 || is_last)
    }

    /// An application may refuse any change. One that vets them refuses those that another has overtaken, and those
    /// that take a voter which is needed.
    fn allows(&self, change: &ConfChangeSingle, may_demote: bool, knobs: &Knobs) -> bool {
        let (id, is_voter) = (change.node_id, self.members.voters.contains(&change.node_id));
        match change.change_type {
            ConfChangeType::RemoveNode => {
                !knobs.vets_changes || ((is_voter || self.members.learners.contains(&id)) && !self.needs(id, knobs))
            }
            _ if self.removed.contains(&id) && !knobs.reuse_ids => false,
            ConfChangeType::AddLearnerNode if may_demote => !knobs.vets_changes || (is_voter && !self.needs(id, knobs)),
            _ => !knobs.vets_changes || !is_voter,
        }
    }
}

/// The context of a change that is meant to make a voter a learner.
pub const DEMOTION: &[u8] = b"demote";

pub enum Command<'a> {
    Nothing,
    Write(&'a str, u64),
    Change(ConfChangeV2),
}

impl<'a> Command<'a> {
    pub fn encode_write(key: &str, op: u64) -> Vec<u8> {
        format!("{key}={op}").into_bytes()
    }

    pub fn of(entry: &'a Entry) -> Self {
        match entry.get_entry_type() {
            EntryType::EntryNormal => match std::str::from_utf8(&entry.data).unwrap().rsplit_once('=') {
                Some((key, op)) => Command::Write(key, op.parse().unwrap()),
                None => Command::Nothing,
            },
            EntryType::EntryConfChange => {
                let change = ConfChange::parse_from_bytes(&entry.data).unwrap();
                let ConfChange { change_type, node_id, context, .. } = change;
                let changes = vec![ConfChangeSingle { change_type, node_id, ..Default::default() }].into();
                Command::Change(ConfChangeV2 { changes, context, ..Default::default() })
            }
            EntryType::EntryConfChangeV2 => Command::Change(ConfChangeV2::parse_from_bytes(&entry.data).unwrap()),
        }
    }

    /// A write's op, or a text.
    pub fn name(&self) -> Value {
        let spell = |change: &ConfChangeSingle| match change.change_type {
            ConfChangeType::AddNode => format!("add n{}", change.node_id - 1),
            ConfChangeType::AddLearnerNode => format!("add learner n{}", change.node_id - 1),
            ConfChangeType::RemoveNode => format!("remove n{}", change.node_id - 1),
        };
        match self {
            Command::Nothing => "no-op".into(),
            Command::Write(_, op) => (*op).into(),
            Command::Change(change) if change.changes.is_empty() => "members: leave joint".into(),
            Command::Change(change) => {
                format!("members: {}", change.changes.iter().map(spell).collect::<Vec<_>>().join(", ")).into()
            }
        }
    }
}

impl Step<'_> {
    pub fn apply(&mut self, entry: &Entry) {
        let (command, store) = (Command::of(entry), self.node.raw.mut_store());
        store.before_change = matches!(command, Command::Change(_)).then(|| store.machine.clone());
        let machine = &mut store.machine;
        (machine.index, machine.term) = (entry.index, entry.term);
        let name = command.name();
        match command {
            Command::Nothing => self.out.apply(entry.index, name),
            Command::Write(_, op) if !machine.done.insert(op) => {
                self.out.apply(entry.index, format!("write {op} again"));
            }
            Command::Write(key, op) => {
                machine.values.insert(key.to_owned(), op);
                self.out.apply(entry.index, name);
                if self.node.writes.remove(&op) {
                    self.out.result(op, Status::Ok, ());
                }
            }
            Command::Change(change) => {
                machine.configured = entry.index;
                if change.changes.iter().all(|each| machine.allows(each, change.context == DEMOTION, &self.world.knobs))
                {
                    self.out.apply(entry.index, name);
                    self.change_members(&change);
                } else {
                    self.out.apply(entry.index, format!("{} (refused)", name.as_str().unwrap()));
                }
                self.node.raw.mut_store().before_change = None;
            }
        }
    }

    /// The library may refuse a change too. Every node then does, so that does no harm.
    fn change_members(&mut self, change: &ConfChangeV2) {
        let Ok(mut members) = self.node.raw.apply_conf_change(change) else { return };
        members.voters.sort();
        let (raft, knobs) = (&mut self.node.raw.raft, &self.world.knobs);
        let machine = &mut raft.mut_store().machine;
        for removal in change.changes.iter().filter(|each| each.change_type == ConfChangeType::RemoveNode) {
            machine.removed.insert(removal.node_id);
            if machine.needs(removal.node_id, knobs) {
                machine.needed.insert(removal.node_id);
            }
        }
        (machine.members, machine.changed) = (members, machine.index);
        let machine = &raft.store().machine;
        if !machine.has_removed(raft.id) {
            self.assign_groups();
        } else if knobs.stop_on_removal && !machine.has_stopped(raft.id, knobs) && raft.state == StateRole::Leader {
            raft.become_follower(raft.term, INVALID_ID); // It has to go on answering, but not as the leader.
        }
    }
}
