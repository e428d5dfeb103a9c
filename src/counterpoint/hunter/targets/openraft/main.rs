//! Wires openraft to Counterpoint.

mod clients;
mod erasure;
mod knobs;
mod log;
mod machine;
mod members;
mod messages;
mod network;
mod observe;
mod operators;
mod types;

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::mem::replace;
use std::rc::Rc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::Arc;
use std::time::Duration;

use counterpoint_kit::{Host, Node, Object};
use futures_util::future::join;
use openraft::async_runtime::WatchReceiver;
use openraft::errors::Fatal;
use openraft::type_config::alias::WatchReceiverOf;
use openraft::{Raft, RaftMetrics, RaftState};
use serde_json::{json, Value};
use validit::Validate;

use knobs::{Handover, Knobs, LeaderIds};
use log::{Log, LogStore};
use machine::Machine;
use members::{Members, RULES};
use messages::{Reply, Request};
use network::{Incoming, Network};
use operators::Stopping;
use types::{index_of, Types, Write, IS_STANDARD};

pub struct Server {
    host: Host<Server>,
    knobs: Knobs,
    raft: Raft<Types, Machine>,
    metrics: WatchReceiverOf<Types, RaftMetrics<Types>>,
    machine: Machine,
    streams: RefCell<BTreeMap<u64, Rc<Incoming>>>,
    has_recovered: Cell<bool>,
    /// A leader has handed over to it in this life.
    was_chosen: Cell<bool>,
    /// The highest commit index in any request that it was sent, or that it knew while it did not lead.
    heard_commit: Cell<u64>,
    /// How far its state machine was when it had started.
    recovered_commit: u64,
    /// As `observe` last gave them.
    shown_commit: Cell<u64>,
    shown_log: RefCell<Option<Arc<Log>>>,
}

impl Node for Server {
    type Knobs = Knobs;
    type Message = Request;
    type Reply = Reply;

    fn describe() -> Value {
        json!({
            "pack": "raft",
            "nodes": [3, 3, 3, 3, 3, 4, 5, 5, 2, 1],
            "faults": [
                "drop", "duplicate", "reorder", "partition", "partition_one_way",
                "crash", "restart", "crash_mid_step", "lose_unsynced", "slow_storage", "fail_storage",
            ],
            "clock": {"tick": 0.025, "timeout": 0.6, "on": "leader"},
            "actions": [
                "write", "read", "compact", "transfer", "add", "add_learner", "demote", "remove", "swap", "shut_down",
            ],
            "knobs": Knobs::describe(),
            "observes": [
                "term", "role", "vote", "commit", "log", "match",
                "voters", "learners", "joint", "configured", "own_quorums", "needed",
            ],
            "answered_everywhere": ["write", "read"],
            "leaves_out": [
                "Reads under a lease, unless a knob is set for them: they need clocks that agree.",
                "An erased disk, but for one of an even number of voters that never change: the library forbids it.",
            ],
        })
    }

    async fn boot(host: Host<Server>, knobs: Knobs) -> Server {
        let knobs = knobs.within_contract(host.nodes());
        IS_STANDARD.store(knobs.leader_ids == LeaderIds::Standard, Relaxed);
        *RULES.lock().unwrap() = knobs.rules(host.nodes());
        if knobs.erased == Some(host.id()) {
            erasure::erase_once(host.disk());
        }
        let (id, network) = (host.id() as u64, Network { host: host.clone(), knobs });
        let (log, machine) = (LogStore::open(host.disk(), &knobs), Machine::open(&host, &knobs));
        let raft = Raft::new(id, Arc::new(knobs.config()), network, log, machine.clone()).await;
        let raft = raft.unwrap_or_else(|error| host.shut_down(&format!("it cannot start: {error}")));
        tokio::spawn(watch(host.clone(), raft.clone(), knobs.validates));
        if knobs.own_ticks {
            tokio::spawn(tick(raft.clone()));
        }

        let founders: BTreeSet<u64> = (0..knobs.founders(host.nodes()) as u64).collect();
        if (id == 0 || knobs.all_initialize) && erasure::forgotten_term(host.disk()).is_none() {
            let (raft, founders) = (raft.clone(), Members(founders.into()));
            tokio::spawn(async move { raft.initialize(founders).await }); // It refuses a second time, and a spare.
        }
        let (streams, has_recovered, was_chosen, heard_commit, shown_commit, shown_log) = Default::default();
        let (metrics, recovered_commit) = (raft.metrics(), machine.applied());
        Server {
            host,
            knobs,
            metrics,
            raft,
            machine,
            streams,
            has_recovered,
            was_chosen,
            heard_commit,
            recovered_commit,
            shown_commit,
            shown_log,
        }
    }

    async fn deliver(&self, _: usize, request: Request) -> Option<Reply> {
        let raft = &self.raft;
        Some(match request {
            Request::Vote(request) => Reply::Vote(raft.vote(request).await.ok()?),
            Request::PreVote(request) => Reply::PreVote(raft.pre_vote(request).await.ok()?),
            Request::Append(request, place) => {
                self.heard_commit.set(self.heard_commit.get().max(index_of(request.leader_commit)));
                let reply = if request.entries.is_empty() { Reply::Heartbeat } else { Reply::Append };
                reply(match place {
                    Some(place) => self.stream(place.stream).append(place.number, request).await?,
                    None => raft.append_entries(request).await.ok()?,
                })
            }
            Request::Snapshot(vote, image) => Reply::Snapshot(raft.install_full_snapshot(vote, image).await.ok()?),
            Request::Transfer(request) => {
                self.was_chosen.set(self.was_chosen.get() || request.to_node_id() == raft.node_id());
                Reply::Transfer(raft.handle_transfer_leader(request).await.ok()?)
            }
            Request::Read => Reply::Read(self.authorize_read().await),
            Request::Campaign => {
                raft.trigger().elect(self.knobs.handover == Handover::PreVote).await.ok()?;
                return None;
            }
        })
    }

    async fn act(&self, name: &str, args: Object) {
        let number = |name: &str| args[name].as_u64().expect("a number");
        let key = || args["key"].as_str().expect("a key");
        let retain = self.knobs.retain;
        match name {
            "write" => self.write(Write { key: key().to_owned(), op: number("op") }).await,
            "read" => drop(join(self.read(number("op"), key()), self.trigger(number("op"))).await),
            "compact" => drop(self.compact().await),
            "transfer" => self.hand_over(number("peer")).await,
            "shut_down" => self.stop().await,
            // Members must never change around an erased disk, and a change could leave the witness as the only voter.
            _ if self.knobs.erased.is_some() || self.knobs.witness => {}
            "add_learner" => self.add_learner(number("peer")).await,
            "add" => self.change_voters(Some(number("peer")), None, retain).await,
            "demote" => self.change_voters(None, Some(number("peer")), true).await,
            "remove" if self.is_learner(number("peer")) => self.remove_learners([number("peer")].into()).await,
            "remove" => self.change_voters(None, Some(number("peer")), false).await,
            "swap" => self.change_voters(Some(number("peer")), Some(number("old_peer")), retain).await,
            other => panic!("there is no action {other}"),
        }
    }

    fn observe(&self) -> Value {
        self.fields()
    }
}

impl Server {
    fn stream(&self, id: u64) -> Rc<Incoming> {
        self.streams.borrow_mut().entry(id).or_insert_with(|| Rc::new(Incoming::open(&self.raft))).clone()
    }
}

/// Stands in for the library's own heartbeat timer.
async fn tick(raft: Raft<Types, Machine>) {
    while raft.trigger().tick().await.is_ok() {
        tokio::time::sleep(Duration::from_millis(raft.config().heartbeat_interval / 2)).await;
    }
}

/// The library's core stops at a fatal error, and an application then has to end the process.
///
/// A debug build would check the library's own invariants at each access to its state, which takes most of its time.
/// Here they are checked when the metrics change. That wakes the core, and so is left out of some runs.
async fn watch(host: Host<Server>, raft: Raft<Types, Machine>, validates: bool) {
    let (mut metrics, mut validated) = (raft.metrics(), None);
    while metrics.changed().await.is_ok() {
        let state = metrics.borrow_watched().running_state.clone();
        match state {
            Err(Fatal::Stopped) if raft.extensions().contains::<Stopping>() => return,
            Err(error) => host.shut_down(&format!("it shut down: {error}")),
            Ok(()) => {}
        }
        let RaftMetrics { vote, last_log_index, local_committed, last_applied, snapshot, purged, .. } =
            *metrics.borrow_watched();
        let now = Some((vote, last_log_index, local_committed, last_applied, snapshot, purged));
        if validates && replace(&mut validated, now) != now {
            let host = host.clone();
            let check = move |state: &RaftState<Types>| {
                state.validate().unwrap_or_else(|error| host.shut_down(&format!("invalid state: {error}")))
            };
            let _ = raft.external_request(check).await;
        }
    }
}

fn main() {
    counterpoint_kit::run::<Server>();
}
