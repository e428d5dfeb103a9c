// One node: what reaches its RawNode from the network and from clients.

package main

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"

	"counterpoint/kit"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

type node struct {
	*knobs
	id      uint64 // The simulator's number plus one.
	Ready   string // The knob's, unless that is for another node.
	out     *kit.Node
	raw     *raft.RawNode
	storage *storage
	machine *machine
	// ApplyConfChange may ask for a snapshot, when the machine has the entry's index and not yet its members.
	beforeChange *machine
	earlier      []*machine // As it was up to snapshot_lag entries ago, the oldest first.

	writes     map[int]bool // Those that a client here waits for.
	reads      []read
	heard      map[uint64]bool // The peers, since the last tick.
	sendings   []sending
	batch      []Entry
	bundle     []Single
	changingIn uint64 // The term in which it has proposed a change that is not applied yet.
	led        uint64 // The last term in which it has sent a leader's message.

	hasCompared bool // An append with what its sender had handed over.

	ticks, overtime int // The last counts its ticks as a leader that has been removed.

	isWaking                    bool // A Ready waits to be taken, or for its next stage.
	taken                       *raft.Ready
	isStored                    bool // The one that is taken.
	appends, applies, responses []job
	jobs                        int
	standing, standingAtReady   standing
}

type read struct {
	op    int
	key   string
	index uint64 // 0 until the library gives one.
}

func boot(out *kit.Node, k *knobs) *node {
	n := &node{knobs: k, id: uint64(out.ID) + 1, out: out, writes: map[int]bool{}, heard: map[uint64]bool{}}
	if n.Ready = k.Ready; k.ReadyAt != nil && *k.ReadyAt%out.Size != out.ID {
		n.Ready = "eager"
	}
	n.recover()
	n.roll()
	n.raw = kit.Must(raft.NewRawNode(k.config(n)))
	if founders := n.founders(); n.Bootstrap && n.storage.last() == 0 && slices.Contains(founders, n.id) {
		var peers []raft.Peer
		for _, id := range founders {
			peers = append(peers, raft.Peer{ID: id})
		}
		kit.Check(n.raw.Bootstrap(peers))
	}
	n.standing = n.stand()
	n.take(func() {})
	return n
}

func (n *node) Deliver(message *kit.Message)   { n.take(func() { n.deliver(message) }) }
func (n *node) Act(name string, args kit.Args) { n.take(func() { n.act(name, args) }) }

func (n *node) Timer(name string) {
	n.take(func() { n.timer(name) })
	if name == "election" {
		n.sayFarewell()
	}
}

func (n *node) roll() { dice.Seed(n.id, get(n.storage.state.Term)) }

// take hands the library one input, and then runs the Ready loop.
func (n *node) take(input func()) {
	if !n.isStopped() {
		n.roll()
		input()
		n.proceed()
	}
}

func (n *node) isRemoved() bool { return n.machine.Removed[n.id] && !n.machine.has(n.id) }
func (n *node) isStopped() bool { return n.StopOnRemoval && n.isRemoved() && !n.ReuseIDs }
func (n *node) isLeader() bool  { return n.raw.BasicStatus().RaftState == raft.StateLeader }

// Leases are safe if clocks agree, and the simulator's do not. With clocks that did, this node would no longer lead.
func (n *node) hasOutlivedLease() bool {
	return n.Leases && n.isLeader() && get(n.raw.BasicStatus().Term) < n.newestLead
}

func (n *node) deliver(delivered *kit.Message) {
	if thread := slices.Index(threadNames[:], delivered.Kind); thread >= 0 {
		n.wake(thread, kit.Must(strconv.Atoi(string(delivered.Body))))
		return
	}
	if delivered.Kind == "farewell" {
		n.hearFarewell(kit.Decode[position](delivered.Body))
		return
	}
	body := delivered.Body
	if original, isKept := n.handedOver[string(body)]; isKept { // As by a transport that encodes only when it sends.
		if body = marshal(pointer(original)); !bytes.Equal(body, delivered.Body) {
			n.out.Note("altered", delivered.Sender)
		} else if !n.hasCompared {
			n.out.Note("altered", nil)
		}
		n.hasCompared = true
	}
	var message pb.Message
	unmarshal(body, &message)
	n.heard[uint64(delivered.Sender)+1] = true
	if get(message.Type) == pb.MsgSnap && !n.SnapshotsOvertake {
		// Step installs the snapshot's members at once, and an older change would be applied on top of them.
		n.work(&n.applies, n.jobs)
		for n.taken != nil && !n.isStopped() {
			n.stage()
		}
	}
	if !n.isStopped() && !(get(message.Type) == pb.MsgReadIndex && n.hasOutlivedLease()) {
		_ = n.raw.Step(field(message)) // A dropped proposal, or a reply from a stranger.
	}
}

func (n *node) act(name string, args kit.Args) {
	switch name {
	case "write":
		n.proposeWrite(args.Op, fmt.Appendf(nil, "%s=%d", args.Key, args.Op))
	case "read", "retry":
		if !slices.ContainsFunc(n.reads, func(each read) bool { return each.op == args.Op }) {
			n.reads = append(n.reads, read{op: args.Op, key: args.Key})
		}
		if !n.hasOutlivedLease() {
			n.raw.ReadIndex([]byte(strconv.Itoa(args.Op)))
		}
	case "compact":
		n.compact()
	case "transfer":
		n.raw.TransferLeader(uint64(args.Peer) + 1)
	default:
		n.change(name, uint64(args.Peer)+1, uint64(args.OldPeer)+1)
	}
}

func (n *node) proposeWrite(op int, data []byte) {
	n.writes[op] = true
	if n.Batches {
		n.hold(pb.EntryNormal, data)
	} else if n.raw.Propose(data) != nil {
		n.out.Result(op, "failed", nil)
	}
}

// hold gathers entries for one proposal, until there are three or a timer fires.
func (n *node) hold(kind pb.EntryType, data []byte) {
	if n.batch = append(n.batch, field(pb.Entry{Type: field(kind), Data: data})); len(n.batch) == 3 {
		n.flush()
	}
}

func (n *node) flush() {
	batch := n.batch
	if n.batch = nil; batch != nil && n.raw.Step(field(pb.Message{Type: field(pb.MsgProp), From: field(n.id), Entries: batch})) != nil {
		for _, entry := range batch {
			if op, isWrite := commandOf(entry).(int); isWrite {
				n.out.Result(op, "failed", nil)
			}
		}
	}
}

// answer serves the reads whose index has been applied.
func (n *node) answer(states []raft.ReadState) {
	for _, state := range states {
		op := kit.Must(strconv.Atoi(string(state.RequestCtx)))
		if at := slices.IndexFunc(n.reads, func(each read) bool { return each.op == op && each.index == 0 }); at >= 0 {
			n.reads[at].index = state.Index
		}
	}
	n.reads = slices.DeleteFunc(n.reads, func(each read) bool {
		if each.index == 0 || each.index > n.machine.Index {
			return false
		}
		index := n.machine.Index
		if n.ReadsAtIndex {
			index = each.index
		}
		n.out.Result(each.op, "ok", n.machine.valueAt(each.key, index))
		return true
	})
}
