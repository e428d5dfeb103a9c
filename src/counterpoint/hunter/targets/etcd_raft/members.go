// Changes of members: how they are proposed, and which the application accepts.

package main

import (
	"fmt"
	"slices"

	"counterpoint/kit"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

var transitions = map[string]pb.ConfChangeTransition{
	"v1":       pb.ConfChangeTransitionAuto,
	"simple":   pb.ConfChangeTransitionAuto,
	"joint":    pb.ConfChangeTransitionJointImplicit,
	"explicit": pb.ConfChangeTransitionJointExplicit,
}

var changeTypes = map[string]pb.ConfChangeType{
	"add":         pb.ConfChangeAddNode,
	"swap":        pb.ConfChangeAddNode,
	"add_learner": pb.ConfChangeAddLearnerNode,
	"demote":      pb.ConfChangeAddLearnerNode,
	"remove":      pb.ConfChangeRemoveNode,
	"move":        pb.ConfChangeUpdateNode,
}

// With bundles, every other request waits for the next, and both become one ConfChangeV2.
func (n *node) change(name string, peer, oldPeer uint64) {
	isSecond := n.bundle != nil
	changes := append(n.bundle, single(changeTypes[name], peer))
	if n.bundle = nil; name == "swap" {
		changes = append(changes, single(pb.ConfChangeRemoveNode, oldPeer))
	}
	switch {
	case n.Bundles && !isSecond:
		n.bundle = changes
	case n.Change == "v1" && len(changes) == 1:
		n.propose(changeV1(changeTypes[name], peer))
	default:
		n.propose(field(pb.ConfChangeV2{Transition: field(transitions[n.Change]), Changes: changes}))
	}
}

func (n *node) leaveJoint() {
	if n.machine.isJoint() && !n.machine.AutoLeave && n.isLeader() && n.machine.Index == n.storage.last() {
		n.propose(field(pb.ConfChangeV2{}))
	}
}

func (n *node) propose(change pb.ConfChangeI) {
	switch {
	case n.DisableConfChangeValidation: // The application must then let only one be under way, and a valid one.
		term, isLeaving := get(n.raw.BasicStatus().Term), len(change.AsV2().Changes) == 0
		isSettled := n.isLeader() && n.machine.Term == term && n.changingIn != term
		if isSettled && n.machine.isJoint() == isLeaving && n.raw.ProposeConfChange(change) == nil {
			n.changingIn = term
		}
	case n.Batches:
		kind, data, err := pb.MarshalConfChange(change)
		kit.Check(err)
		n.hold(kind, data)
	default:
		_ = n.raw.ProposeConfChange(change)
	}
}

// allows keeps to what the library asks of applications: an ID is never used again, and a voter is left. Without
// any_change it also keeps two voters, and refuses to add one that is a voter already, or to demote it.
func (n *node) allows(changes []Single) bool {
	m, removed := n.machine, []uint64{}
	voters := slices.Clone(m.Voters)
	for _, change := range changes {
		id, kind := subject(change), get(change.Type)
		isVoter := slices.Contains(m.Voters, id)
		switch {
		case (m.Removed[id] || slices.Contains(removed, id)) && !n.ReuseIDs:
			return false
		case kind == pb.ConfChangeUpdateNode:
			continue
		case kind == pb.ConfChangeRemoveNode:
			if removed = append(removed, id); !m.has(id) || (!n.AnyChange && (!isVoter || len(m.Voters) <= 2)) {
				return false
			}
		case isVoter && !n.AnyChange:
			return false
		}
		if voters = slices.DeleteFunc(voters, func(each uint64) bool { return each == id }); kind == pb.ConfChangeAddNode {
			voters = append(voters, id)
		}
	}
	return len(voters) > 0 || len(changes) == 0
}

func (n *node) applyChange(change pb.ConfChangeI, command any) {
	m, changes := n.machine, change.AsV2().Changes
	if m.Configured = m.Index; m.Term == n.changingIn {
		n.changingIn = 0
	}
	if isBootstrap := m.Term == 1; !isBootstrap && !n.allows(changes) {
		n.out.Apply(m.Index, fmt.Sprint(command, " (refused)"))
		if _, isV1 := change.AsV1(); isV1 && n.AnyChange { // The library's other way to refuse one.
			n.raw.ApplyConfChange(changeV1(get(changes[0].Type), raft.None))
		}
		return
	}
	n.out.Apply(m.Index, command)
	members := n.raw.ApplyConfChange(change)
	if len(members.VotersOutgoing) == 0 {
		m.part(m.Voters, members.Voters)
		m.part(m.Outgoing, members.Voters)
	}
	m.Voters, m.Outgoing, m.AutoLeave = members.Voters, members.VotersOutgoing, get(members.AutoLeave)
	m.Learners, m.LearnersNext, m.Changed = members.Learners, members.LearnersNext, m.Index
	for _, each := range changes {
		if kind := get(each.Type); kind != pb.ConfChangeUpdateNode {
			m.Removed[subject(each)] = kind == pb.ConfChangeRemoveNode
		}
	}
}

type position struct{ Index, Term uint64 }

// part notes the voters that leave, if those that stay are no majority without them.
func (m *machine) part(before, after []uint64) {
	gone := slices.DeleteFunc(slices.Clone(before), func(id uint64) bool { return slices.Contains(after, id) })
	for _, id := range gone {
		if 2*len(gone) >= len(before) {
			m.Parted[id] = position{m.Index, m.Term}
		}
	}
}

// The library says that a cluster is stuck if one of two voters goes before the other knows that the change is committed.
// That is no finding, so a node that has left such a cluster tells the others.
func (n *node) sayFarewell() {
	if at, hasParted := n.machine.Parted[n.id]; hasParted && !slices.Contains(n.machine.Voters, n.id) {
		for number := range n.out.Size {
			if number != n.out.ID {
				n.out.Send(number, kit.Message{Kind: "farewell", Body: kit.Encode(at), Text: fmt.Sprint("commit=", at.Index)})
			}
		}
	}
}

// hearFarewell stores the commit index, and restarts the library with it.
func (n *node) hearFarewell(at position) {
	state, status := n.storage.state, n.raw.BasicStatus()
	term, _ := n.storage.MemoryStorage.Term(at.Index)
	if term == at.Term && term <= get(state.Term) && get(status.Commit) < at.Index && status.Lead == raft.None {
		n.write(recordOf(nil, nil, field(pb.HardState{Term: state.Term, Vote: state.Vote, Commit: field(at.Index)})))
		n.out.Disk.Sync()
		n.out.Halt("it must learn that a change is committed")
	}
}
