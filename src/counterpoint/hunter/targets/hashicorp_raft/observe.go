// What the simulator is shown of nodes and messages.

package main

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/hashicorp/raft"
)

// A vote is taken from the reply that grants it. The library stores one in two calls, so the disk does
// not always tell.
type vote struct {
	term      uint64
	candidate int
}

type shownEntry struct {
	term    uint64
	command any
}

type shownLog struct {
	first   uint64
	entries []shownEntry
	changes int // Of the disk.
}

var roles = map[raft.RaftState]string{raft.Follower: "follower", raft.Candidate: "candidate", raft.Leader: "leader", raft.Shutdown: "follower"}

func (n *node) Observe(show func(string, any)) {
	state, term := n.raft.State(), n.raft.CurrentTerm()
	if state == raft.Shutdown && !n.isStopping {
		n.Halt("it has removed itself")
		return
	}
	show("term", term)
	show("role", roles[state])
	show("commit", n.raft.CommitIndex())
	if n.vote.term == term && term != 0 {
		show("vote", n.vote.candidate)
	} else {
		show("vote", nil)
	}
	members := n.raft.GetConfiguration().Configuration()
	show("voters", numbersOf(members, raft.Voter))
	show("learners", numbersOf(members, raft.Nonvoter))
	if n.LoneBootstrap && len(members.Servers) == 0 { // Perhaps nobody but the first founder knows the members yet.
		show("needed", [][]int{{0}})
	} else {
		show("needed", [][]int{})
	}
	if changes := n.Disk.Changes() + 1; changes != n.shownLog.changes {
		n.showLog(show)
		_, since := n.store.members(everything)
		if n.Recovers && since == 1 && n.shownLog.first > 1 { // RecoverCluster gives any members the index 1.
			since = 0
		}
		show("configured", since)
		n.shownLog.changes = changes
	}
}

func numbersOf(members raft.Configuration, suffrage raft.ServerSuffrage) []int {
	numbers := []int{}
	for _, server := range members.Servers {
		if server.Suffrage == suffrage {
			numbers = append(numbers, numberOf(server.ID))
		}
	}
	return numbers
}

// showLog shows the entries that follow the newest snapshot, from the first that has changed. Those before it are
// only kept for slow followers. If the library has left a hole in its log, only those after the hole can be shown.
func (n *node) showLog(show func(string, any)) {
	old, log := n.shownLog, shownLog{first: 1}
	if metas := n.snapshots.kept(); len(metas) > 0 {
		log.first = metas[0].Index + 1
	}
	for _, index := range n.store.stored() {
		if index > log.first+uint64(len(log.entries)) {
			log.first, log.entries = index, nil
		}
		if index >= log.first {
			entry := n.store.entry(index)
			log.entries = append(log.entries, shownEntry{entry.Term, commandOf(&entry)})
		}
	}
	same := 0
	if log.first >= old.first && old.first != 0 {
		kept := old.entries[min(int(log.first-old.first), len(old.entries)):]
		for same < min(len(kept), len(log.entries)) && kept[same] == log.entries[same] {
			same++
		}
	}
	if n.shownLog = log; log.first != old.first || same != len(old.entries) || same != len(log.entries) {
		fresh := [][2]any{}
		for _, entry := range log.entries[same:] {
			fresh = append(fresh, [2]any{entry.term, entry.command})
		}
		show("log", []any{log.first, log.first + uint64(same), fresh})
	}
}

// commandOf gives a write's op, or a text.
func commandOf(entry *raft.Log) any {
	switch entry.Type {
	case raft.LogCommand:
		if bytes.HasPrefix(entry.Data, readMark) {
			return string(entry.Data)
		}
		_, op := writeOf(entry)
		return op
	case raft.LogBarrier:
		return "barrier"
	case raft.LogConfiguration, raft.LogRemovePeerDeprecated:
		return spellMembers(membersOf(entry))
	}
	return "no-op"
}

func spellMembers(members raft.Configuration) string {
	var names []string
	for _, server := range members.Servers {
		if server.Suffrage == raft.Voter {
			names = append(names, string(server.Address))
		} else {
			names = append(names, string(server.Address)+" (learner)")
		}
	}
	return "members " + strings.Join(names, ", ")
}

func spell(message any) string {
	outcome := func(term uint64, isOK bool) string {
		return fmt.Sprintf("term=%d%s", term, map[bool]string{false: " rejected"}[isOK])
	}
	switch m := message.(type) {
	case *raft.AppendEntriesRequest:
		if kindOfAppend(m) == "heartbeat" {
			return fmt.Sprintf("term=%d", m.Term)
		}
		return fmt.Sprintf("term=%d index=%d log_term=%d commit=%d entries=%d", m.Term, m.PrevLogEntry, m.PrevLogTerm, m.LeaderCommitIndex, len(m.Entries))
	case *raft.RequestVoteRequest:
		transfer := map[bool]string{true: " transfer"}[m.LeadershipTransfer]
		return fmt.Sprintf("term=%d index=%d log_term=%d%s", m.Term, m.LastLogIndex, m.LastLogTerm, transfer)
	case *raft.RequestPreVoteRequest:
		return fmt.Sprintf("term=%d index=%d log_term=%d", m.Term, m.LastLogIndex, m.LastLogTerm)
	case *snapshotRequest:
		return fmt.Sprintf("term=%d up_to=%d log_term=%d", m.Term, m.LastLogIndex, m.LastLogTerm)
	case *raft.AppendEntriesResponse:
		return outcome(m.Term, m.Success)
	case *raft.RequestVoteResponse:
		return outcome(m.Term, m.Granted)
	case *raft.RequestPreVoteResponse:
		return outcome(m.Term, m.Granted)
	case *raft.InstallSnapshotResponse:
		return outcome(m.Term, m.Success)
	}
	return ""
}
