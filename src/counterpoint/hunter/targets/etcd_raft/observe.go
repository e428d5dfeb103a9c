// What the simulator is shown of nodes and messages.

package main

import (
	"fmt"
	"strings"

	"counterpoint/kit"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
	"go.etcd.io/raft/v3/tracker"
)

// standing is the part of a node's state that is never stored.
type standing struct {
	role        string
	match, next []any
}

func (n *node) stand() standing {
	switch status := n.raw.BasicStatus(); status.RaftState {
	case raft.StateFollower:
		return standing{role: "follower"}
	case raft.StateLeader:
		n.newestLead = max(n.newestLead, get(status.Term))
		leader := standing{"leader", make([]any, n.out.Size), make([]any, n.out.Size)}
		n.raw.WithProgress(func(id uint64, _ raft.ProgressType, progress tracker.Progress) {
			leader.match[id-1], leader.next[id-1] = progress.Match, progress.Next
		})
		return leader
	}
	return standing{role: "candidate"}
}

// Observe shows the node as it was at its last stored Ready. A term or a vote that is only in memory may be lost in a
// crash without any harm, and the oracles could not know that.
func (n *node) Observe(show func(string, any)) {
	if n.isStopped() {
		n.standing = standing{role: "follower"}
	} else if len(n.appends) == 0 && n.taken == nil && !n.raw.HasReady() {
		n.standing = n.stand()
	}
	state := n.storage.state
	show("term", get(state.Term))
	show("commit", get(state.Commit))
	if vote := get(state.Vote); vote == raft.None {
		show("vote", nil)
	} else {
		show("vote", vote-1)
	}
	show("role", n.standing.role)
	show("match", n.standing.match)
	show("next", n.standing.next)
	voters := n.machine.Voters
	if n.Bootstrap && n.machine.Term == 1 { // Bootstrap adds them all at once, and a restart one by one.
		voters = n.founders()
	}
	show("voters", numbersOf(voters))
	show("learners", numbersOf(n.machine.Learners))
	show("configured", n.machine.Configured)
	var needed [][]int // A node that has stopped may still count for others, who then cannot spare a second one.
	for number := 0; n.isStopped() && number < n.out.Size; number++ {
		needed = append(needed, []int{number})
	}
	show("needed", needed)
	show("joint", n.machine.isJoint())
	show("outgoing", numbersOf(n.machine.Outgoing))
	show("leaving", n.machine.AutoLeave)
	if n.storage.fresh != unchanged {
		show("log", n.storage.news())
	}
}

func numbersOf(ids []uint64) []uint64 {
	numbers := make([]uint64, len(ids))
	for at, id := range ids {
		numbers[at] = id - 1
	}
	return numbers
}

func (s *storage) news() []any {
	start, entries := max(s.fresh, s.first()), [][2]any{}
	if s.fresh = unchanged; start <= s.last() {
		for _, entry := range kit.Must(s.MemoryStorage.Entries(start, s.last()+1, unchanged)) {
			entries = append(entries, [2]any{get(entry.Term), commandOf(entry)})
		}
	}
	return []any{s.first(), start, entries}
}

var kinds = map[pb.MessageType]string{
	pb.MsgVote: "vote", pb.MsgVoteResp: "vote_reply",
	pb.MsgPreVote: "pre_vote", pb.MsgPreVoteResp: "pre_vote_reply",
	pb.MsgApp: "append", pb.MsgAppResp: "append_reply",
	pb.MsgHeartbeat: "heartbeat", pb.MsgHeartbeatResp: "heartbeat_reply",
	pb.MsgReadIndex: "read", pb.MsgReadIndexResp: "read_reply",
	pb.MsgProp: "forward", pb.MsgTransferLeader: "forward",
	pb.MsgSnap: "snapshot", pb.MsgTimeoutNow: "timeout_now",
}

func kindOf(message Message) string {
	if kind, known := kinds[get(message.Type)]; known {
		return kind
	}
	return get(message.Type).String()
}

func spell(message Message) string {
	var words []string
	say := func(name string, value uint64) {
		if value != 0 {
			words = append(words, fmt.Sprintf("%s=%d", name, value))
		}
	}
	say("term", get(message.Term))
	say("index", get(message.Index))
	say("log_term", get(message.LogTerm))
	say("commit", get(message.Commit))
	if get(message.Reject) {
		words = append(words, "rejected")
		say("hint", get(message.RejectHint))
	}
	if message.Snapshot != nil {
		say("up_to", get(message.Snapshot.Metadata.Index))
	}
	switch entries := message.Entries; get(message.Type) {
	case pb.MsgReadIndex, pb.MsgReadIndexResp:
		words = append(words, fmt.Sprintf("context=%q", entries[0].Data))
	case pb.MsgProp:
		for _, entry := range entries {
			words = append(words, fmt.Sprint("entry=", commandOf(entry)))
		}
	case pb.MsgTransferLeader:
		words = append(words, fmt.Sprintf("transfer=n%d", get(message.From)-1))
	default:
		say("entries", uint64(len(entries)))
	}
	if len(message.Context) > 0 {
		words = append(words, fmt.Sprintf("context=%q", strings.TrimRight(string(message.Context), "\x00")))
	}
	return strings.Join(words, " ")
}
