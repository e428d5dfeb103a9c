// One node: the application around the library, with its clients.

package main

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"counterpoint/kit"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

type node struct {
	*kit.Node
	*knobs
	raft      *raft.Raft
	config    *raft.Config
	transport endpoint
	machine   *machine
	store     *store
	snapshots *snapshotStore

	settledTerm             uint64 // The last in which a barrier of its own has been applied.
	led                     uint64 // The last in which it has sent a leader's message.
	isRestoring, isStopping bool
	vote                    vote
	shownLog                shownLog
}

const patience = 2 * time.Second // How long a client waits for the library to take its request.

func nameOf(number int) string { return "n" + strconv.Itoa(number) }

// numberOf takes an ID or an address.
func numberOf[Name ~string](name Name) int {
	number, _, _ := strings.Cut(string(name[1:]), ":")
	return kit.Must(strconv.Atoi(number))
}

func boot(at *kit.Node, k *knobs) *node {
	n := &node{Node: at, knobs: k, config: k.config(at.ID)}
	n.store, n.snapshots, n.machine = &store{node: n}, &snapshotStore{n}, newMachine(n)
	if n.Verbose {
		n.config.Logger = hclog.New(&hclog.LoggerOptions{Output: n.Log(), Level: hclog.Debug, DisableTime: true})
	}
	n.transport = newEndpoint(n)
	logs, founders := n.store.logStore(), n.founders()
	isFounder := n.ID == 0 || (n.ID < len(founders.Servers) && !k.LoneBootstrap)
	mustBootstrap := isFounder && !kit.Must(raft.HasExistingState(logs, n.store, n.snapshots))
	n.Restore(0)
	n.recoverAlone(logs)
	if mustBootstrap && !k.LiveBootstrap {
		kit.Check(raft.BootstrapCluster(n.config, logs, n.store, n.snapshots, n.transport, founders))
	}
	if metas := n.snapshots.kept(); k.NoSnapshotRestoreOnStart && len(metas) > 0 {
		_, source, _ := n.snapshots.Open(metas[0].ID)
		kit.Check(n.machine.Restore(source))
	}
	leads := make(chan bool)
	if k.Watched {
		n.config.NotifyCh = leads
	}
	n.raft = kit.Must(raft.NewRaft(n.config, n.machine.fsm(), logs, n.store, n.snapshots, n.transport))
	if k.Watched {
		n.watch(leads)
	}
	if mustBootstrap && k.LiveBootstrap {
		kit.Check(n.raft.BootstrapCluster(founders).Error())
	}
	return n
}

func (n *node) founders() (members raft.Configuration) {
	count := max(n.Size-n.Spares, 1)
	if n.FromBackup {
		count = 1
	}
	for number := range count {
		name := nameOf(number)
		members.Servers = append(members.Servers, raft.Server{ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	return members
}

// watch reads NotifyCh at once, as the library demands. A blocking observer may take its time.
func (n *node) watch(leads <-chan bool) {
	observations := make(chan raft.Observation)
	n.raft.RegisterObserver(raft.NewObserver(observations, true, nil))
	go func() {
		for range leads {
		}
	}()
	go func() {
		for each := range observations {
			n.Disk.Pause("observer", fmt.Sprintf("%T", each.Data))
		}
	}()
}

func (n *node) Act(name string, args kit.Args) {
	switch {
	case !n.hasRestored():
	case name == "write":
		n.write(args.Op, args.Key)
	case name == "read":
		n.read(args.Op, args.Key)
	default:
		n.operate(name, args.Peer)
	}
}

func (n *node) write(op int, key string) {
	switch err := n.raft.Apply(fmt.Appendf(nil, "%s=%d", key, op), patience).Error(); {
	case err == nil:
		n.Result(op, "ok", nil)
	case errors.Is(err, raft.ErrNotLeader), errors.Is(err, raft.ErrEnqueueTimeout), errors.Is(err, raft.ErrLeadershipTransferInProgress):
		n.Result(op, "failed", nil)
	}
}

// read is verified in the way of Consul and Nomad: one barrier in each term, so that the state machine has caught up,
// and then VerifyLeader for each read. Or else each read has a barrier of its own, or goes through the log.
func (n *node) read(op int, key string) {
	if n.Reads == "logged" {
		if future := n.raft.Apply(fmt.Appendf(nil, "%s%s", readMark, key), patience); future.Error() == nil {
			response, _ := future.Response().(answer) // Another entry's response makes a wrong read.
			n.Result(op, "ok", response.value)
		}
		return
	}
	term := n.raft.CurrentTerm()
	if n.Reads == "barrier" || n.settledTerm != term {
		if n.raft.Barrier(patience).Error() != nil || n.raft.CurrentTerm() != term {
			return
		}
		n.settledTerm = term
	}
	if n.Reads == "barrier" || (n.raft.VerifyLeader().Error() == nil && n.raft.CurrentTerm() == term) {
		n.Result(op, "ok", n.machine.Values[key])
	}
}
