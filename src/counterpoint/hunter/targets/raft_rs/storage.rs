//! The disk is a write-ahead log, whose records a restart plays again. The library's MemStorage cannot serve: it
//! forgets the term before its first entry, and its snapshots hold no data.

use std::cell::{Cell, RefCell};
use std::rc::Rc;

use counterpoint_kit::Object;
use raft::prelude::*;
use raft::{GetEntriesContext, Result, StorageError};
use serde_json::Value;

use crate::machine::{Command, Machine};
use crate::node::Step;
use crate::{Knobs, World};

/// One atomic write.
#[derive(Default)]
pub struct Record {
    /// From the leader. It replaces the log.
    pub snapshot: Option<Snapshot>,
    /// The node's own snapshot, and the last index that it drops.
    pub compaction: Option<(Machine, u64)>,
    pub entries: Vec<Entry>,
    pub state: Option<HardState>,
}

#[derive(Default)]
pub struct Store {
    knobs: Knobs,
    pub state: HardState,
    /// The index and the term before the first entry.
    pub base: (u64, u64),
    entries: Vec<Entry>,
    /// Their terms and commands. It is made anew whenever the log changes.
    pub named: Rc<Vec<(u64, Value)>>,
    pub machine: Machine,
    /// `apply_conf_change` may ask for a snapshot, when the machine has the entry's index and not yet its members.
    pub before_change: Option<Machine>,
    /// The newest snapshot on the disk.
    saved: Machine,
    records: usize,
    is_snapshot_ready: Cell<bool>,
    pub fetches: RefCell<Vec<GetEntriesContext>>,
    pub has_new_fetches: Cell<bool>,
    pub is_fetched: bool,
}

impl Store {
    /// A founding member starts from a snapshot at index 1 that names the members, and a spare from nothing.
    pub fn recover(id: u64, world: &World, disk: &Object) -> Store {
        let mut store = Store { knobs: world.knobs, records: disk.len(), ..Store::default() };
        let founders = world.size.saturating_sub(world.knobs.spares).max(1);
        if id <= founders {
            let members = ConfState::from((1..=founders, []));
            let snapshot = Machine { index: 1, term: 1, members, ..Machine::default() }.snapshot();
            let state = HardState { term: 1, commit: 1, ..HardState::default() };
            store.play(&Record { snapshot: Some(snapshot), state: Some(state), ..Record::default() });
        }
        let mut places: Vec<_> = disk.values().map(|place| place.as_u64().expect("a record") as usize).collect();
        places.sort();
        places.into_iter().for_each(|place| store.play(&world.records[place]));
        store.machine = store.saved.clone();
        store
    }

    fn play(&mut self, record: &Record) {
        if let Some(snapshot) = &record.snapshot {
            self.saved = Machine::of(snapshot);
            self.machine = self.saved.clone();
            self.base = (self.saved.index, self.saved.term);
            self.entries.clear();
        }
        if let Some((machine, index)) = &record.compaction {
            self.saved = machine.clone();
            let dropped = self.entries.drain(..index.saturating_sub(self.base.0) as usize);
            self.base = dropped.last().map_or(self.base, |last| (last.index, last.term));
        }
        if let Some(first) = record.entries.first() {
            assert!(self.base.0 < first.index && first.index <= self.last() + 1, "entry {} does not fit", first.index);
            self.entries.truncate((first.index - self.base.0 - 1) as usize);
            self.entries.extend_from_slice(&record.entries);
        }
        if record.snapshot.is_some() || record.compaction.is_some() || !record.entries.is_empty() {
            self.named = Rc::new(self.entries.iter().map(|entry| (entry.term, Command::of(entry).name())).collect());
        }
        if let Some(state) = &record.state {
            self.state = state.clone();
        }
    }

    fn last(&self) -> u64 {
        self.base.0 + self.entries.len() as u64
    }
}

impl Storage for Store {
    fn initial_state(&self) -> Result<RaftState> {
        Ok(RaftState::new(self.state.clone(), self.saved.members.clone()))
    }

    fn entries(&self, low: u64, high: u64, size: impl Into<Option<u64>>, why: GetEntriesContext) -> Result<Vec<Entry>> {
        if low <= self.base.0 {
            return Err(StorageError::Compacted.into());
        }
        if high > self.last() + 1 {
            return Err(StorageError::Unavailable.into());
        }
        if self.knobs.slow_entries && why.can_async() && !self.is_fetched {
            self.has_new_fetches.set(true);
            self.fetches.borrow_mut().push(why);
            return Err(StorageError::LogTemporarilyUnavailable.into());
        }
        let mut entries = self.entries[(low - self.base.0 - 1) as usize..(high - self.base.0 - 1) as usize].to_vec();
        raft::util::limit_size(&mut entries, size.into());
        Ok(entries)
    }

    fn term(&self, index: u64) -> Result<u64> {
        match index.checked_sub(self.base.0) {
            None => Err(StorageError::Compacted.into()),
            Some(0) => Ok(self.base.1),
            Some(at) => Ok(self.entries.get(at as usize - 1).ok_or(StorageError::Unavailable)?.term),
        }
    }

    fn first_index(&self) -> Result<u64> {
        Ok(self.base.0 + 1)
    }

    fn last_index(&self) -> Result<u64> {
        Ok(self.last())
    }

    /// A node refuses one that does not name it. Without `old_snapshots`, any change of members makes a new one.
    fn snapshot(&self, request_index: u64, to: u64) -> Result<Snapshot> {
        let is_ready = self.is_snapshot_ready.replace(!self.is_snapshot_ready.get()) || !self.knobs.slow_snapshots;
        let machine = self.before_change.as_ref().unwrap_or(&self.machine);
        if !is_ready || machine.index < request_index {
            return Err(StorageError::SnapshotTemporarilyUnavailable.into());
        }
        let will_do = self.knobs.old_snapshots && self.saved.has_member(to);
        let is_stale = self.saved.index < request_index || (self.saved.index < machine.changed && !will_do);
        Ok(if is_stale { machine } else { &self.saved }.snapshot())
    }
}

impl Step<'_> {
    pub fn write(&mut self, record: Record) {
        if matches!(&record, Record { snapshot: None, compaction: None, state: None, entries } if entries.is_empty()) {
            return;
        }
        let store = self.node.raw.mut_store();
        store.play(&record);
        store.records += 1;
        self.out.write(&format!("record {}", store.records), self.world.records.len());
        self.world.records.push(record);
    }

    pub fn compact(&mut self) {
        let store = self.node.raw.store();
        if store.machine.index > store.saved.index {
            let index = store.machine.index.saturating_sub(self.world.knobs.compaction_keeps);
            self.write(Record { compaction: Some((store.machine.clone(), index)), ..Record::default() });
            self.out.sync();
        }
    }
}
