//! A node's fields for the oracles.
//!
//! The term, the vote, the log and the commit index are those on disk. They are written in one order, so they always
//! fit together, which the library's metrics need not while a write is pending.

use std::sync::Arc;

use openraft::async_runtime::WatchReceiver;
use openraft::type_config::alias::VoteOf;
use openraft::vote::RaftLeaderId;
use openraft::ServerState;
use serde_json::{json, Value};

use crate::erasure::forgotten_term;
use crate::log::Log;
use crate::members::Members;
use crate::types::{command_of, index_of, Types};
use crate::Server;

impl Server {
    pub fn fields(&self) -> Value {
        let (disk, metrics) = (self.host.disk(), self.metrics.borrow_watched());
        let vote = disk.get::<VoteOf<Types>>("vote");
        let term = vote.as_ref().map_or(0, |vote| vote.leader_id.to_committed().pack_term());
        // An erased node may go back to an older term, and vote in it again. That is not shown.
        let forgotten = self.knobs.erased.and_then(|_| forgotten_term(disk)).filter(|&forgotten| term <= forgotten);
        let vote = vote.filter(|_| forgotten.is_none());
        let role = match metrics.state {
            _ if vote.as_deref() != Some(&metrics.vote) => "follower",
            ServerState::Leader => "leader",
            ServerState::Candidate => "candidate",
            _ => "follower",
        };
        let replication = metrics.replication.as_ref().filter(|_| role == "leader");
        let matched = |peer| {
            let all = replication.filter(|_| self.knobs.erased != Some(peer))?; // Its index may fall.
            all.get(&(peer as u64)).map(|id| index_of(*id))
        };
        let Members(members) = metrics.membership_config.membership();
        let sets = members.get_joint_config();
        // A node without a vote may campaign if its role says so, or if it was chosen. What it stores is then no vote.
        let may_stand = self.knobs.learners_campaign || self.was_chosen.get();
        let id = self.host.id() as u64;
        let is_outsider = may_stand && !sets.last().is_some_and(|voters| voters.contains(&id));
        let vote = vote.filter(|vote| !(is_outsider && *vote.leader_id.node_id() == id));
        let mut fields = json!({
            "term": forgotten.unwrap_or(term),
            // A committed vote names the winner, whoever this node voted for.
            "vote": vote.filter(|vote| !vote.committed && vote.leader_id.term() > 0).map(|vote| *vote.leader_id.node_id()),
            "role": role,
            "commit": self.commit(role == "leader", index_of(metrics.local_committed)),
            "match": (0..self.host.nodes()).map(matched).collect::<Vec<_>>(),
            "voters": sets.last().cloned().unwrap_or_default(),
            "learners": members.non_write_voter_ids().collect::<Vec<_>>(),
            "joint": sets.len() > 1,
            "configured": index_of(*metrics.membership_config.log_id()),
            "own_quorums": self.knobs.has_own_quorums(),
            "needed": self.needed(!sets.is_empty()),
        });
        if let Some(log) = self.log_if_changed() {
            fields["log"] = log;
        }
        fields
    }

    /// Until a founder has heard who the members are, only n0 may know.
    fn needed(&self, knows_members: bool) -> Vec<[usize; 1]> {
        let is_new = !knows_members && self.host.id() < self.knobs.founders(self.host.nodes());
        let count = if self.knobs.needs_everyone() { self.host.nodes() } else { usize::from(is_new) };
        (0..count).map(|node| [node]).collect()
    }

    /// The library takes a commit index even from a request that it refuses, so a leader can get one from the leader
    /// before it. That is safe, but the oracles would take it for this leader's own decision, so it is held back.
    /// So is one that it knew before its election, and stores only afterwards.
    fn commit(&self, leads: bool, known: u64) -> u64 {
        if !leads {
            self.heard_commit.set(self.heard_commit.get().max(known));
        }
        // It saves no commit index for what a snapshot or a restart has put into the state machine.
        let log = self.host.disk().get::<Log>("log").unwrap_or_default();
        let stored = index_of(log.committed).max(index_of(log.purged)).max(self.recovered_commit);
        if !leads || stored > self.heard_commit.get() {
            self.shown_commit.set(stored);
        }
        self.shown_commit.get()
    }

    /// In the pack's form, from the first entry that differs.
    fn log_if_changed(&self) -> Option<Value> {
        let log: Arc<Log> = self.host.disk().get("log").unwrap_or_default();
        let shown = self.shown_log.replace(Some(log.clone()));
        if shown.as_ref().is_some_and(|shown| Arc::ptr_eq(shown, &log)) {
            return None;
        }
        let (shown, first) = (shown.unwrap_or_default(), index_of(log.purged) + 1);
        let before = shown.entries.iter().skip_while(|entry| index_of(Some(entry.log_id)) < first);
        let kept = before.zip(&log.entries).take_while(|(old, new)| Arc::ptr_eq(old, new)).count();
        let fresh = log.entries[kept..].iter().map(|entry| (entry.log_id.leader_id.pack_term(), command_of(entry)));
        Some(json!([first, first + kept as u64, fresh.collect::<Vec<_>>()]))
    }
}
