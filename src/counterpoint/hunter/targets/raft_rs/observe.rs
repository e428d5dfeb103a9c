//! What the simulator is shown of nodes and messages.

use std::rc::Rc;

use raft::prelude::*;
use raft::StateRole;
use serde_json::{json, Value};

use crate::machine::{group, Command};
use crate::node::Node;
use crate::storage::Store;
use crate::World;

/// A node at a moment when its store holds all that it knows.
#[derive(Clone)]
pub struct Picture {
    state: HardState,
    role: StateRole,
    /// At a leader, each node's match index and next index.
    progress: Option<(Vec<Option<u64>>, Vec<Option<u64>>)>,
    first: u64,
    log: Rc<Vec<(u64, Value)>>,
}

impl Picture {
    pub fn of(raw: &RawNode<Store>, world: &World) -> Picture {
        let (store, role) = (raw.store(), raw.raft.state);
        let progress = (1..=world.size).map(|id| raw.raft.prs().get(id).map(|it| (it.matched, it.next_idx)).unzip());
        Picture {
            state: store.state.clone(),
            role,
            progress: (role == StateRole::Leader).then(|| progress.unzip()),
            first: store.base.0 + 1,
            log: store.named.clone(),
        }
    }

    /// The log's first index, the first that differs from `old`, and the entries from there on.
    fn news(&self, old: Option<&Picture>) -> Value {
        let before = old.and_then(|old| old.log.get(self.first.checked_sub(old.first)? as usize..)).unwrap_or(&[]);
        let kept = self.log.iter().zip(before).take_while(|(new, old)| new == old).count();
        json!([self.first, self.first + kept as u64, self.log[kept..]])
    }
}

impl Node {
    /// The node as it was at its last stored Ready. A term or a vote that is only in memory may be lost in a crash
    /// without any harm, and the oracles could not know that.
    pub fn observe(&mut self, world: &World) -> Value {
        if self.is_stopped(world) {
            (self.picture.role, self.picture.progress) = (StateRole::Follower, None);
        } else if self.unsynced.is_empty() && !self.raw.has_ready() {
            self.picture = Picture::of(&self.raw, world);
        }
        let (picture, machine) = (&self.picture, &self.raw.store().machine);
        let members = &machine.members;
        let mut state = json!({
            "term": picture.state.term,
            "vote": picture.state.vote.checked_sub(1),
            "commit": picture.state.commit,
            "role": match picture.role {
                StateRole::Leader => "leader",
                StateRole::Follower => "follower",
                StateRole::Candidate | StateRole::PreCandidate => "candidate",
            },
            "match": picture.progress.as_ref().map(|progress| &progress.0),
            "next": picture.progress.as_ref().map(|progress| &progress.1),
            "voters": numbers(&members.voters),
            "learners": numbers(&members.learners),
            "configured": machine.configured,
            "needed": self.needed(world),
            "joint": !members.voters_outgoing.is_empty(),
            "outgoing": numbers(&members.voters_outgoing),
            "leaving": members.auto_leave,
        });
        if !self.shown.as_ref().is_some_and(|old| Rc::ptr_eq(&old.log, &picture.log)) {
            state["log"] = picture.news(self.shown.as_ref());
            self.shown = Some(picture.clone());
        }
        state
    }

    /// A voter of each commit group. And once a node has stopped, the others may have none to spare.
    fn needed(&self, world: &World) -> Vec<Vec<u64>> {
        let ConfState { voters, voters_outgoing, .. } = &self.raw.store().machine.members;
        if self.is_stopped(world) {
            return (0..world.size).map(|number| vec![number]).collect();
        }
        let sets = [voters, voters_outgoing].into_iter().filter(|_| world.knobs.group_commit);
        let groups = sets.flat_map(|ids| [1, 2].map(|each| numbers(ids.iter().filter(|&&id| group(id) == each))));
        groups.filter(|ids| !ids.is_empty()).collect()
    }
}

/// The simulator's, in order.
fn numbers<'a>(ids: impl IntoIterator<Item = &'a u64>) -> Vec<u64> {
    let mut numbers: Vec<u64> = ids.into_iter().map(|id| id - 1).collect();
    numbers.sort();
    numbers
}

pub fn kind_of(message: &Message) -> &'static str {
    use MessageType::*;
    match message.get_msg_type() {
        MsgRequestVote => "vote",
        MsgRequestVoteResponse => "vote_reply",
        MsgRequestPreVote => "pre_vote",
        MsgRequestPreVoteResponse => "pre_vote_reply",
        MsgAppend => "append",
        MsgAppendResponse => "append_reply",
        MsgHeartbeat => "heartbeat",
        MsgHeartbeatResponse => "heartbeat_reply",
        MsgReadIndex => "read",
        MsgReadIndexResp => "read_reply",
        MsgPropose | MsgTransferLeader => "forward",
        MsgSnapshot => "snapshot",
        MsgTimeoutNow => "timeout_now",
        _ => "other",
    }
}

pub fn spell(message: &Message) -> String {
    let numbers = [
        ("term", message.term),
        ("index", message.index),
        ("log_term", message.log_term),
        ("commit", message.commit),
        ("hint", message.reject_hint),
        ("request_snapshot", message.request_snapshot),
        ("up_to", message.get_snapshot().get_metadata().index),
    ];
    let mut words: Vec<_> = numbers.iter().filter(|each| each.1 > 0).map(|(name, n)| format!("{name}={n}")).collect();
    let context = |data: &[u8]| format!("context={:?}", String::from_utf8_lossy(data));
    words.extend(message.reject.then(|| "rejected".to_owned()));
    words.extend(match (message.get_msg_type(), message.get_entries()) {
        (MessageType::MsgReadIndex | MessageType::MsgReadIndexResp, [entry]) => Some(context(&entry.data)),
        (MessageType::MsgPropose, [entry]) => Some(format!("entry={}", Command::of(entry).name())),
        (MessageType::MsgTransferLeader, _) => Some(format!("transfer=n{}", message.from - 1)),
        (_, [first, .., last]) => Some(format!("entries={}..{}", first.index, last.index)),
        (_, [only]) => Some(format!("entries={}", only.index)),
        (_, []) => None,
    });
    words.extend((!message.context.is_empty()).then(|| context(&message.context)));
    words.join(" ")
}
