//! The Ready loop, in three forms. "eager" runs it after each input. "batched" lets inputs gather before each
//! Ready. "async" uses `advance_append_async`, and leaves syncing and applying to two queues. What waits is woken by a
//! message from the node to itself, so the simulator decides how long it waits.

use std::mem::replace;

use raft::prelude::*;
use serde::{Deserialize, Serialize};

use crate::node::Step;
use crate::observe::{kind_of, spell, Picture};
use crate::storage::Record;
use crate::Mode;

/// A library that always has a Ready would hang the hunt. What is left waits for the next call.
const READIES_MAX: usize = 1000;

/// A Ready that is written, but not yet known to be on the disk.
pub struct Unsynced {
    number: u64,
    must_sync: bool,
    /// The index of its snapshot, or 0.
    snapshot: u64,
    messages: Vec<Message>,
    picture: Picture,
}

/// A nudge may be lost, late or repeated like any message. The next one makes up for it, and timers send one.
#[derive(Deserialize, Serialize)]
pub enum Nudge {
    Ready,
    Store(u64),
    Apply(u64),
    Fetch,
}

impl Step<'_> {
    pub fn proceed(&mut self) {
        if self.world.knobs.ready != Mode::Batched {
            self.drain(READIES_MAX);
        } else if !self.node.is_waking && !self.is_stopped() && self.node.raw.has_ready() {
            self.node.is_waking = true;
            self.nudge(Nudge::Ready);
        }
        if self.node.raw.store().has_new_fetches.take() {
            self.nudge(Nudge::Fetch);
        }
    }

    /// Otherwise a node with a snapshot does nothing else until that is stored and applied, as in TiKV.
    pub fn defers_snapshots(&self) -> bool {
        self.world.knobs.ready == Mode::Async && self.world.knobs.async_snapshots
    }

    fn drain(&mut self, readies: usize) {
        for _ in 0..readies {
            if self.is_stopped() || !self.node.raw.has_ready() {
                return;
            }
            let mut ready = self.node.raw.ready();
            self.send(ready.take_messages());
            self.persist(&mut ready);
            self.answer(ready.take_read_states());
            if self.defers_snapshots() || (self.world.knobs.ready == Mode::Async && ready.snapshot().is_empty()) {
                self.defer(ready);
            } else {
                self.finish(ready);
            }
        }
    }

    /// Entries go before the HardState, as in the library's examples.
    fn persist(&mut self, ready: &mut Ready) {
        let (entries, state) = (ready.take_entries(), ready.hs().cloned());
        if !ready.snapshot().is_empty() {
            self.persist_snapshot(ready.snapshot(), entries, state);
        } else if self.world.knobs.atomic_writes {
            self.write(Record { entries, state, ..Record::default() });
        } else {
            self.write(Record { entries, ..Record::default() });
            self.write(Record { state, ..Record::default() });
        }
    }

    /// At the least, its index and term go with it into the HardState, as in `MemStorage::apply_snapshot`.
    fn persist_snapshot(&mut self, snapshot: &Snapshot, entries: Vec<Entry>, state: Option<HardState>) {
        let (&SnapshotMetadata { index, term, .. }, snapshot) = (snapshot.get_metadata(), Some(snapshot.clone()));
        if self.world.knobs.split_snapshots {
            let mut least = HardState { commit: index, ..self.node.raw.store().state.clone() };
            if term > least.term {
                (least.term, least.vote) = (term, 0);
            }
            self.write(Record { snapshot, state: Some(least), ..Record::default() });
            self.write(Record { entries, ..Record::default() });
            self.write(Record { state, ..Record::default() });
        } else {
            self.write(Record { snapshot, entries, state, ..Record::default() });
        }
        self.node.unapplied.clear();
        self.out.restore(index);
    }

    fn finish(&mut self, mut ready: Ready) {
        if ready.must_sync() {
            self.out.sync();
        }
        while let Some(earlier) = self.node.unsynced.pop_front() {
            self.send(earlier.messages);
        }
        self.send(ready.take_persisted_messages());
        let has_snapshot = !ready.snapshot().is_empty();
        let committed = ready.take_committed_entries();
        let mut light = self.node.raw.advance_append(ready);
        if let Some(commit) = light.commit_index() {
            let state = HardState { commit, ..self.node.raw.store().state.clone() };
            self.write(Record { state: Some(state), ..Record::default() });
        }
        self.node.picture = Picture::of(&self.node.raw, self.world);
        self.send(light.take_messages());
        self.node.unapplied.extend(committed.into_iter().chain(light.take_committed_entries()));
        self.apply_up_to(u64::MAX);
        if has_snapshot {
            self.node.raw.advance_apply();
            self.assign_groups();
        }
    }

    fn defer(&mut self, mut ready: Ready) {
        let (number, must_sync, messages) = (ready.number(), ready.must_sync(), ready.take_persisted_messages());
        let (snapshot, committed) = (ready.snapshot().get_metadata().index, ready.take_committed_entries());
        self.node.raw.advance_append_async(ready);
        if snapshot > 0 {
            self.assign_groups();
        }
        let picture = Picture::of(&self.node.raw, self.world);
        self.node.unsynced.push_back(Unsynced { number, must_sync, snapshot, messages, picture });
        if must_sync {
            self.nudge(Nudge::Store(number));
        } else if self.node.unsynced.len() == 1 {
            self.sync_up_to(number);
        }
        if let Some(last) = committed.last() {
            self.nudge(Nudge::Apply(last.index));
        }
        self.node.unapplied.extend(committed);
    }

    /// The Readies that need no sync of their own follow at once.
    fn sync_up_to(&mut self, number: u64) {
        while self.node.unsynced.front().is_some_and(|first| first.number <= number || !first.must_sync) {
            let ready = self.node.unsynced.pop_front().unwrap();
            if ready.must_sync {
                self.out.sync();
            }
            self.node.picture = ready.picture;
            self.send(ready.messages);
            self.node.raw.on_persist_ready(ready.number);
            if ready.snapshot > 0 {
                self.node.raw.advance_apply_to(ready.snapshot);
            }
        }
    }

    pub fn apply_up_to(&mut self, index: u64) {
        let mut applied = None;
        while self.node.unapplied.front().is_some_and(|entry| entry.index <= index) {
            let entry = self.node.unapplied.pop_front().unwrap();
            self.apply(&entry);
            applied = Some(entry.index);
        }
        self.answer(Vec::new());
        if let Some(index) = applied.filter(|_| !self.is_stopped()) {
            self.node.raw.advance_apply_to(index);
        }
    }

    fn nudge(&mut self, nudge: Nudge) {
        let kind = match nudge {
            Nudge::Ready => "ready",
            Nudge::Store(_) => "store",
            Nudge::Apply(_) => "apply",
            Nudge::Fetch => "fetch",
        };
        self.out.send(self.node.raw.raft.id as usize - 1, kind, nudge, "");
    }

    pub fn remind(&mut self) {
        self.node.is_waking = false;
        if let Some(last) = self.node.unsynced.back() {
            self.nudge(Nudge::Store(last.number));
        }
        if let Some(last) = self.node.unapplied.back() {
            self.nudge(Nudge::Apply(last.index));
        }
        let store = self.node.raw.store();
        store.has_new_fetches.set(!store.fetches.borrow().is_empty());
    }

    pub fn wake(&mut self, nudge: Nudge) {
        match nudge {
            Nudge::Ready => {
                self.node.is_waking = false;
                self.drain(1);
            }
            Nudge::Store(number) => self.sync_up_to(number),
            Nudge::Apply(index) => self.apply_up_to(index),
            Nudge::Fetch => {
                let raw = &mut self.node.raw;
                raw.mut_store().is_fetched = true;
                raw.store().fetches.take().into_iter().for_each(|context| raw.on_entries_fetched(context));
                raw.mut_store().is_fetched = false;
            }
        }
    }

    fn send(&mut self, messages: Vec<Message>) {
        for message in messages {
            if message.get_msg_type() == MessageType::MsgSnapshot {
                self.node.snapshots.push(message.to);
            }
            let is_leaders = matches!(kind_of(&message), "append" | "heartbeat" | "snapshot");
            if is_leaders && replace(&mut self.node.led, message.term) != message.term {
                self.out.note("leads", message.term);
            }
            let text = if self.world.verbose { spell(&message) } else { String::new() };
            self.out.send(message.to as usize - 1, kind_of(&message), self.world.messages.len(), &text);
            self.world.messages.push(message);
        }
    }
}
