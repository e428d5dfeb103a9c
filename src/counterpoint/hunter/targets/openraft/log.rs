//! The log store. Its writes are readable at once, and reach the disk in order.

use std::fmt::Debug;
use std::io;
use std::ops::RangeBounds;
use std::sync::{Arc, Mutex};

use counterpoint_kit::{Disk, Pending, StorageCall};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::type_config::alias::VoteOf;
use openraft::{LogState, RaftLogReader};

use crate::knobs::{Knobs, Recovery};
use crate::types::{Entry, LogId, Types};

/// Each change stores all of it, and shares the entries. So no write reaches the disk without those before it, even if
/// one of them has failed.
#[derive(Clone, Default)]
pub struct Log {
    pub purged: Option<LogId>,
    pub committed: Option<LogId>,
    pub entries: Vec<Arc<Entry>>,
}

#[derive(Clone)]
pub struct LogStore {
    disk: Disk,
    log: Arc<Mutex<Log>>,
    has_short_reads: bool,
    /// Its calls return only when their writes are done, so the library's core waits for them.
    blocks: bool,
}

impl LogStore {
    pub fn open(disk: &Disk, knobs: &Knobs) -> LogStore {
        let log = Arc::new(Mutex::new(Log::clone(&disk.get("log").unwrap_or_default())));
        let store = LogStore { disk: disk.clone(), log, has_short_reads: knobs.short_reads, blocks: knobs.blocking_writes };
        if knobs.recovery != Recovery::Committed && store.log.lock().unwrap().committed.is_some() {
            drop(store.commit(None));
        }
        store
    }

    /// The library does not ask that it be synced.
    fn commit(&self, committed: Option<LogId>) -> Pending {
        let mut log = self.log.lock().unwrap();
        log.committed = committed;
        self.disk.call("commit").queue("log").put("log", log.clone()).unsynced().start()
    }

    fn write(&self, kind: &'static str) -> StorageCall {
        self.disk.call(kind).queue("log").fallible()
    }

    fn change(&self, kind: &'static str, change: impl FnOnce(&mut Log)) -> Pending {
        let mut log = self.log.lock().unwrap();
        change(&mut log);
        self.write(kind).put("log", log.clone()).start()
    }
}

impl RaftLogReader<Types> for LogStore {
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        self.disk.call("read").start().await?;
        let log = self.log.lock().unwrap();
        Ok(log
            .entries
            .iter()
            .filter(|entry| range.contains(&entry.log_id.index))
            .map(|each| Entry::clone(each))
            .collect())
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        let mut entries = self.try_get_log_entries(start..end).await?;
        entries.truncate(if self.has_short_reads { 1 } else { usize::MAX });
        Ok(entries)
    }

    async fn read_vote(&mut self) -> io::Result<Option<VoteOf<Types>>> {
        Ok(self.disk.get("vote").as_deref().cloned())
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = LogStore;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        let Log { purged, entries, .. } = &*self.log.lock().unwrap();
        Ok(LogState { last_purged_log_id: *purged, last_log_id: entries.last().map(|entry| entry.log_id).or(*purged) })
    }

    async fn get_log_reader(&mut self) -> LogStore {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &VoteOf<Types>) -> io::Result<()> {
        self.write("vote").put("vote", *vote).start().await
    }

    /// `observe` needs it, so where recovery does without it, it is stored and then deleted by `open`.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        let written = self.commit(committed);
        if self.blocks {
            written.await?;
        }
        Ok(())
    }

    async fn read_committed(&mut self) -> io::Result<Option<LogId>> {
        Ok(self.log.lock().unwrap().committed)
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let written = self.change("append", |log| {
            for entry in entries {
                // A hole, or an entry in another's place, is kept as a real store would keep it.
                match log.entries.binary_search_by_key(&entry.log_id.index, |each| each.log_id.index) {
                    Ok(at) => log.entries[at] = Arc::new(entry),
                    Err(at) => log.entries.insert(at, Arc::new(entry)),
                }
            }
        });
        if written.is_immediate() {
            flushed.io_completed(Ok(()));
        } else if self.blocks {
            written.await?;
            flushed.io_completed(Ok(()));
        } else {
            tokio::spawn(async { flushed.io_completed(written.await) });
        }
        Ok(())
    }

    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        let is_kept = |entry: &Arc<Entry>| last.is_some_and(|last| entry.log_id.index <= last.index);
        self.change("truncate", |log| log.entries.retain(is_kept)).await
    }

    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let purged = self.change("purge", |log| {
            log.entries.retain(|entry| entry.log_id.index > last.index);
            log.purged = Some(last);
        });
        purged.await
    }
}
