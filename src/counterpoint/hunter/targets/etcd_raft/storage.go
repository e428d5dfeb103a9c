// The disk is a write-ahead log, whose records a restart plays into the library's MemoryStorage.

package main

import (
	"cmp"
	"fmt"
	"math"
	"slices"

	"counterpoint/kit"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

type storage struct {
	*raft.MemoryStorage
	node    *node
	state   HardState
	saved   *machine // The newest snapshot on the disk.
	records int
	asked   int
	fresh   uint64 // The first index that has changed since the log was last shown.
	racing  uint64 // The log up to here is about to be dropped, by what would be another goroutine.
	spared  int    // So many reads of it still succeed.
}

const unchanged = math.MaxUint64

func (s *storage) first() uint64 { return kit.Must(s.FirstIndex()) }
func (s *storage) last() uint64  { return kit.Must(s.LastIndex()) }

func (s *storage) Term(index uint64) (uint64, error) {
	s.race(index + 1)
	return s.MemoryStorage.Term(index)
}

func (s *storage) Entries(low, high, size uint64) ([]Entry, error) {
	s.race(low)
	return s.MemoryStorage.Entries(low, high, size)
}

// race lets a compaction land just as the library asks for what it drops.
func (s *storage) race(index uint64) {
	if index <= s.racing {
		if s.spared--; s.spared < 0 {
			s.drop(s.racing)
		}
	}
}

func (s *storage) drop(index uint64) {
	if s.racing = 0; index >= s.first() {
		kit.Check(s.Compact(index))
		s.fresh = min(s.fresh, s.last()+1)
	}
}

func (s *storage) InitialState() (HardState, ConfState, error) {
	return s.state, s.saved.members(), nil
}

// Snapshot makes a new one if members have changed, since a node refuses one that does not name it. With
// stale snapshots, it does so only now and then.
func (s *storage) Snapshot() (none Snapshot, err error) {
	if s.asked++; s.node.SlowSnapshots && s.asked%2 == 1 {
		return none, raft.ErrSnapshotTemporarilyUnavailable
	}
	if s.node.machine.Changed > s.saved.Index && (s.node.Snapshots != "stale" || s.asked%4 == 0) {
		return cmp.Or(s.node.beforeChange, s.node.machine).snapshot(), nil
	}
	return s.saved.snapshot(), nil
}

// A record has the shape of a MsgStorageAppend. With an Index, its snapshot is the node's own, and the log up to there
// is dropped.
func recordOf(snapshot *pb.Snapshot, entries []Entry, state HardState) Message {
	hard := get(state)
	return field(pb.Message{Snapshot: snapshot, Entries: entries, Term: hard.Term, Vote: hard.Vote, Commit: hard.Commit})
}

func partsOf(record Message) (snapshot Snapshot, state HardState) {
	if record.Snapshot != nil {
		snapshot = field(*record.Snapshot)
	}
	return snapshot, field(pb.HardState{Term: record.Term, Vote: record.Vote, Commit: record.Commit})
}

func (s *storage) play(record Message) {
	snapshot, state := partsOf(record)
	if !raft.IsEmptySnap(snapshot) {
		s.saved = machineOf(snapshot)
		if index := get(record.Index); index == 0 {
			kit.Check(s.ApplySnapshot(snapshot))
			s.fresh = 0
		} else if s.node.RacingCompaction && s.node.raw != nil {
			s.racing, s.spared = index, s.records%3
		} else {
			s.drop(index)
		}
	}
	if len(record.Entries) > 0 {
		kit.Check(s.Append(record.Entries))
		s.fresh = min(s.fresh, get(record.Entries[0].Index))
	}
	if !raft.IsEmptyHardState(state) {
		s.state = state
	}
}

func (n *node) write(record Message) {
	n.storage.records++
	n.out.Disk.Write(fmt.Sprintf("record %06d", n.storage.records), marshal(pointer(record)))
	n.storage.play(record)
}

// persist writes entries before the HardState, as the library's README asks of a store without atomic writes. A
// snapshot always goes with its HardState: alone, it would be committed in a term that the node has forgotten. So do
// the entries of Bootstrap, which cannot be called again.
func (n *node) persist(snapshot Snapshot, entries []Entry, state HardState, mustSync bool) {
	hasState, isBootstrap := !raft.IsEmptyHardState(state), n.Bootstrap && n.storage.records == 0
	switch {
	case !raft.IsEmptySnap(snapshot):
		n.write(recordOf(pointer(snapshot), entries, state))
		n.out.Disk.Sync()
		n.restore()
		return
	case len(entries) > 0 && hasState && !n.AtomicWrites && !isBootstrap:
		n.write(recordOf(nil, entries, field(pb.HardState{})))
		n.write(recordOf(nil, nil, state))
	case len(entries) > 0 || hasState:
		n.write(recordOf(nil, entries, state))
	}
	if mustSync {
		n.out.Disk.Sync()
	}
}

func (n *node) compact() {
	m := n.machine
	if len(n.earlier) > 0 { // It takes time to build one, and the machine goes on meanwhile.
		m = n.earlier[0]
	}
	// The apply queue may be ahead of the stored commit index, or of what the library has heard. A snapshot must not be.
	if m.Index <= n.storage.saved.Index || m.Index > min(get(n.storage.state.Commit), n.raw.BasicStatus().Applied) {
		return
	}
	index := max(m.Index, n.CompactionKeeps+1) - n.CompactionKeeps
	n.write(field(pb.Message{Snapshot: pointer(m.snapshot()), Index: field(index)}))
	n.out.Disk.Sync()
}

func (n *node) founders() (ids []uint64) {
	for number := range max(n.out.Size-n.Spares, 1) {
		ids = append(ids, uint64(number)+1)
	}
	return ids
}

// recover starts a founder from a snapshot at index 1 that names the members, unless it is to call Bootstrap. The
// spares may be learners in it, and still start with nothing.
func (n *node) recover() {
	empty := field(pb.HardState{})
	n.storage = &storage{MemoryStorage: raft.NewMemoryStorage(), node: n, state: empty, saved: newMachine()}
	if founders := n.founders(); !n.Bootstrap && slices.Contains(founders, n.id) {
		first, one := newMachine(), field(uint64(1))
		first.Index, first.Term, first.Voters = 1, 1, founders
		for id := len(founders) + 1; n.Learners && id <= n.out.Size; id++ {
			first.Learners = append(first.Learners, uint64(id))
		}
		n.storage.play(recordOf(pointer(first.snapshot()), nil, field(pb.HardState{Term: one, Commit: one})))
	}
	keys := n.out.Disk.Keys("record")
	for _, key := range keys {
		var record pb.Message
		unmarshal(n.out.Disk.Get(key), &record)
		n.storage.play(field(record))
	}
	n.storage.records = len(keys)
	n.restore()
}

func (n *node) restore() {
	n.machine, n.earlier = n.storage.saved.clone(), nil
	n.out.Restore(n.machine.Index)
}
