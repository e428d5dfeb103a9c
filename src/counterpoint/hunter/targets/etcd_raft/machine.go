// The state machine: registers, and the members of the cluster.

package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"counterpoint/kit"
	pb "go.etcd.io/raft/v3/raftpb"
)

type machine struct {
	Index, Term uint64
	Writes      []write

	Voters, Outgoing, Learners, LearnersNext []uint64
	AutoLeave                                bool
	Removed                                  map[uint64]bool
	Changed                                  uint64              // The index of the last change of members.
	Configured                               uint64              // The same, counting refused ones.
	Parted                                   map[uint64]position // See sayFarewell.
}

type write struct {
	Index uint64
	Key   string
	Op    int
}

func newMachine() *machine {
	return &machine{Removed: map[uint64]bool{}, Parted: map[uint64]position{}}
}

func machineOf(snapshot Snapshot) *machine { return kit.Decode[*machine](snapshot.Data) }

func (m *machine) clone() *machine {
	other := *m
	other.Writes, other.Removed, other.Parted = slices.Clip(m.Writes), maps.Clone(m.Removed), maps.Clone(m.Parted)
	return &other
}

func (m *machine) valueAt(key string, index uint64) (op *int) {
	for at, each := range m.Writes {
		if each.Key == key && each.Index <= index {
			op = &m.Writes[at].Op
		}
	}
	return op
}

// A forwarded proposal can be duplicated on its way, and so be committed twice.
func (m *machine) hasDone(op int) bool {
	return slices.ContainsFunc(m.Writes, func(each write) bool { return each.Op == op })
}

func (m *machine) snapshot() Snapshot {
	metadata := field(pb.SnapshotMetadata{ConfState: m.members(), Index: field(m.Index), Term: field(m.Term)})
	return field(pb.Snapshot{Data: kit.Must(json.Marshal(m)), Metadata: metadata})
}

func (m *machine) members() ConfState {
	return field(pb.ConfState{
		Voters:         slices.Clone(m.Voters),
		VotersOutgoing: slices.Clone(m.Outgoing),
		Learners:       slices.Clone(m.Learners),
		LearnersNext:   slices.Clone(m.LearnersNext),
		AutoLeave:      field(m.AutoLeave),
	})
}

func (m *machine) isJoint() bool { return len(m.Outgoing) > 0 }

func (m *machine) has(id uint64) bool {
	return slices.Contains(m.Voters, id) || slices.Contains(m.Outgoing, id) || slices.Contains(m.Learners, id)
}

func (n *node) apply(entries []Entry) {
	for _, entry := range entries {
		m, command := n.machine, commandOf(entry)
		if n.SnapshotsOvertake && n.Ready == "async" && get(entry.Index) <= n.storage.saved.Index {
			continue // The other queue has installed a snapshot meanwhile.
		}
		if n.SnapshotLag > 0 {
			n.earlier = append(n.earlier[max(len(n.earlier)+1-n.SnapshotLag, 0):], m.clone())
		}
		if get(entry.Type) != pb.EntryNormal {
			n.beforeChange = m.clone()
		}
		m.Index, m.Term = get(entry.Index), get(entry.Term)
		op, isWrite := command.(int)
		switch change := changeOf(entry); {
		case isWrite && m.hasDone(op):
			n.out.Apply(m.Index, fmt.Sprintf("write %d again", op))
		case isWrite:
			key, _, _ := strings.Cut(string(entry.Data), "=")
			m.Writes = append(m.Writes, write{m.Index, key, op})
			n.out.Apply(m.Index, op)
			if n.writes[op] {
				n.out.Result(op, "ok", nil)
			}
		case change == nil:
			n.out.Apply(m.Index, command)
		default:
			n.applyChange(change, command)
			n.beforeChange = nil
		}
	}
}

func changeOf(entry Entry) pb.ConfChangeI {
	switch get(entry.Type) {
	case pb.EntryConfChange:
		change := &pb.ConfChange{}
		unmarshal(entry.Data, change)
		return change
	case pb.EntryConfChangeV2:
		change := &pb.ConfChangeV2{}
		unmarshal(entry.Data, change)
		return change
	}
	return nil
}

var verbs = map[pb.ConfChangeType]string{
	pb.ConfChangeAddNode:        "add",
	pb.ConfChangeAddLearnerNode: "add learner",
	pb.ConfChangeRemoveNode:     "remove",
	pb.ConfChangeUpdateNode:     "update",
}

// commandOf gives a write's op, or a text.
func commandOf(entry Entry) any {
	if change := changeOf(entry); change != nil {
		var parts []string
		for _, each := range change.AsV2().Changes {
			parts = append(parts, fmt.Sprintf("%s n%d", verbs[get(each.Type)], subject(each)-1))
		}
		if parts == nil {
			return "members leave joint"
		}
		return "members " + strings.Join(parts, ", ")
	}
	if _, op, isWrite := strings.Cut(string(entry.Data), "="); isWrite {
		return kit.Must(strconv.Atoi(op))
	}
	return "no-op"
}
