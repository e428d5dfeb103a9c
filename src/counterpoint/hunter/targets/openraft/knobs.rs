//! The settings that each run draws.

use openraft::{Config, SnapshotPolicy, StepDownPolicy};
use serde::Deserialize;
use serde_json::{json, Value};

use crate::members::{Rules, Share};

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum LeaderIds {
    Advanced,
    Standard,
}

/// The three ways of recovery that the library's manual describes.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Recovery {
    /// The last snapshot, and the log up to the stored commit index.
    Committed,
    /// The last snapshot. Reads wait for `wait_for_recovery`.
    Snapshot,
    /// The state machine is itself on disk.
    Machine,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Transport {
    Sequential,
    /// It sends only the first half of a request's entries.
    Partial,
    Pipelined,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Change {
    Plain,
    Conditional,
    Append,
    /// `change_membership_with_payload`, and a new voter need not have been a learner.
    Payload,
}

/// How an operator makes another node the leader.
#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
pub enum Handover {
    Transfer,
    /// That node is told to campaign, without or with a pre-vote.
    Elect,
    PreVote,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Quorums {
    Majorities,
    HalfRead,
    HalfWrite,
    AllWrite,
}

#[derive(Clone, Copy, Deserialize)]
pub struct Knobs {
    pub leader_ids: LeaderIds,
    pub spares: usize,
    pub all_initialize: bool,
    pub recovery: Recovery,
    pub transport: Transport,
    pub conflict_hints: bool,
    pub unreachable: bool,
    pub change: Change,
    pub retain: bool,
    pub lease_reads: bool,
    pub relaxed_reads: bool,
    pub validates: bool,
    pub handover: Handover,
    pub triggers: bool,
    pub own_ticks: bool,
    pub short_reads: bool,
    pub blocking_writes: bool,
    pub defers_snapshots: bool,
    pub other_calls: bool,
    quorums: Quorums,
    pub witness: bool,
    pub learners_campaign: bool,
    pub erased: Option<usize>,
    backoff: bool,
    pre_vote: bool,
    snapshot_after: u64,
    max_in_snapshot_log_to_keep: u64,
    purge_batch_size: u64,
    max_payload_entries: u64,
    max_append_entries: u64,
    channel_size: u64,
    unbounded_state_machine_buffer: bool,
    api_batch_capacity: u64,
    api_batch_linger_ms: u64,
    replication_lag_threshold: u64,
    reset_backoff_on_transfer_leader: bool,
    broadcast_submitted_on_append: bool,
    heartbeat_min_interval: u64,
    quorum_loss_probe: bool,
    leader_restore: bool,
    local_lease_read: bool,
    step_down_after: u64,
}

impl Knobs {
    pub fn describe() -> Value {
        let (off, on, seldom) = ([false, true], [true, false], [false, false, true]);
        let rarely = [false, false, false, false, true];
        let quorums = ["majorities", "majorities", "majorities", "majorities", "half_read", "half_write", "all_write"];
        let mut own = json!({
            "leader_ids": ["advanced", "standard"],
            "spares": [0, 0, 0, 1, 1, 2],
            "all_initialize": seldom,
            "recovery": ["committed", "snapshot", "machine"],
            "transport": ["sequential", "pipelined", "pipelined", "partial"],
            "conflict_hints": on,
            "unreachable": off,
            "change": ["plain", "conditional", "append", "payload"],
            "retain": off,
            "relaxed_reads": seldom,
            "validates": on,
            "handover": ["transfer", "transfer", "elect", "pre_vote"],
            "triggers": off,
            "own_ticks": seldom,
            "short_reads": seldom,
            "blocking_writes": off,
            "defers_snapshots": seldom,
            "other_calls": off,
            "quorums": quorums,
            "witness": rarely,
            "learners_campaign": rarely,
            "erased": [null, null, null, null, null, null, 0, 1],
        });
        let mut config = json!({
            "backoff": seldom,
            "pre_vote": off,
            "snapshot_after": [5000, 5000, 1, 4],
            "max_in_snapshot_log_to_keep": [1000, 0, 0, 2],
            "purge_batch_size": [1, 1, 3],
            "max_payload_entries": [300, 1, 2],
            "max_append_entries": [4096, 1],
            "channel_size": [1024, 1024, 1],
            "unbounded_state_machine_buffer": seldom,
            "api_batch_capacity": [4096, 1],
            "api_batch_linger_ms": [0, 0, 0, 5],
            "replication_lag_threshold": [5000, 1],
            "reset_backoff_on_transfer_leader": on,
            "broadcast_submitted_on_append": off,
            "heartbeat_min_interval": [0, 0, 60],
            "quorum_loss_probe": seldom,
            "leader_restore": on,
            "local_lease_read": off,
            "step_down_after": [150, 0],
            // Leases need clocks that agree. Only --set turns this on.
            "lease_reads": [false],
        });
        // One literal would be too long for the macro.
        own.as_object_mut().unwrap().append(config.as_object_mut().unwrap());
        own
    }

    pub fn founders(&self, nodes: usize) -> usize {
        nodes.saturating_sub(self.spares).max(1)
    }

    /// The library's FAQ allows one voter to be erased, and only among an even number that vote by majorities.
    /// A witness with the longest log votes for nobody, so the others must be a quorum without it.
    pub fn within_contract(self, nodes: usize) -> Knobs {
        let (voters, has_majorities) = (self.founders(nodes), self.quorums == Quorums::Majorities);
        let erased = self.erased.filter(|_| voters % 2 == 0 && has_majorities);
        Knobs { erased, witness: self.witness && voters > 2 && has_majorities && erased.is_none(), ..self }
    }

    pub fn rules(&self, nodes: usize) -> Rules {
        let (read, write) = match self.quorums {
            Quorums::Majorities => (Share::Majority, Share::Majority),
            Quorums::HalfRead => (Share::Half, Share::Majority),
            Quorums::HalfWrite => (Share::Majority, Share::Half),
            Quorums::AllWrite => (Share::Half, Share::All),
        };
        let witness = self.witness.then(|| self.founders(nodes) as u64 - 1);
        Rules { read, write, learners_campaign: self.learners_campaign, witness }
    }

    /// Whether a leader may be elected, or commit, without a majority that the oracles can see.
    pub fn has_own_quorums(&self) -> bool {
        self.erased.is_some() || self.quorums == Quorums::HalfWrite
    }

    /// Whether a majority may not be enough. With a witness, that may be the only one left with the newest entries.
    pub fn needs_everyone(&self) -> bool {
        self.witness || self.quorums == Quorums::AllWrite
    }

    /// The timeouts are the library's defaults, which the description's `clock` is made for.
    pub fn config(&self) -> Config {
        let defaults = Config::default();
        let config = Config {
            enable_pre_vote: Some(self.pre_vote),
            snapshot_policy: SnapshotPolicy::LogsSinceLast(self.snapshot_after),
            max_in_snapshot_log_to_keep: self.max_in_snapshot_log_to_keep,
            purge_batch_size: self.purge_batch_size,
            max_payload_entries: self.max_payload_entries,
            max_append_entries: Some(self.max_append_entries),
            api_channel_size: Some(self.channel_size),
            notification_channel_size: Some(self.channel_size),
            state_machine_channel_size: Some(self.channel_size),
            enable_unbounded_state_machine_buffer: Some(self.unbounded_state_machine_buffer),
            enable_tick: !self.own_ticks,
            replication_lag_threshold: self.replication_lag_threshold,
            reset_backoff_on_transfer_leader: Some(self.reset_backoff_on_transfer_leader),
            api_batch_capacity: Some(self.api_batch_capacity),
            api_batch_linger_ms: Some(self.api_batch_linger_ms),
            broadcast_submitted_on_append: Some(self.broadcast_submitted_on_append),
            heartbeat_min_interval: Some(self.heartbeat_min_interval),
            quorum_loss_probe_interval: self.quorum_loss_probe.then_some(2 * defaults.election_timeout_max),
            enable_leader_restore: Some(self.leader_restore),
            enable_local_lease_read: Some(self.local_lease_read),
            enable_relaxed_read: Some(self.relaxed_reads),
            removed_leader_step_down: StepDownPolicy::After(self.step_down_after),
            allow_log_reversion: Some(self.erased.is_some()),
            backoff: if self.backoff { Some("1ms 4ms ...100ms".to_owned()) } else { defaults.backoff.clone() },
            ..defaults
        };
        config.validate().expect("the library refuses these knobs")
    }
}
