// Drives go.etcd.io/raft/v3 for Counterpoint.
package main

import (
	"crypto/rand"
	"fmt"
	"slices"

	"counterpoint/kit"
	"go.etcd.io/raft/v3"
)

type knobs struct {
	Ready                       string `json:"ready"`
	ReadyAt                     *int   `json:"ready_at"`
	AtomicWrites                bool   `json:"atomic_writes"`
	Spares                      int    `json:"spares"`
	Learners                    bool   `json:"learners"`
	ReadsAtIndex                bool   `json:"reads_at_index"`
	SnapshotLag                 int    `json:"snapshot_lag"`
	Change                      string `json:"change"`
	StopOnRemoval               bool   `json:"stop_on_removal"`
	ReuseIDs                    bool   `json:"reuse_ids"`
	CompactionKeeps             uint64 `json:"compaction_keeps"`
	RacingCompaction            bool   `json:"racing_compaction"`
	SlowSnapshots               bool   `json:"slow_snapshots"`
	ReportFailures              bool   `json:"report_failures"`
	ForgetLeader                bool   `json:"forget_leader"`
	Bootstrap                   bool   `json:"bootstrap"`
	AnyChange                   bool   `json:"any_change"`
	Bundles                     bool   `json:"bundles"`
	Batches                     bool   `json:"batches"`
	FollowersTick               bool   `json:"followers_tick"`
	TicksAfterRemoval           int    `json:"ticks_after_removal"`
	Snapshots                   string `json:"snapshots"`
	SnapshotsOvertake           bool   `json:"snapshots_overtake"`
	ReportDelay                 int    `json:"report_delay"`
	LateResponses               bool   `json:"late_responses"`
	Upgrading                   bool   `json:"upgrading"`
	HeartbeatTick               int
	DisableConfChangeValidation bool
	ElectionTick                int
	PreVote                     bool
	CheckQuorum                 bool
	MaxSizePerMsg               uint64
	MaxCommittedSizePerReady    uint64
	MaxUncommittedEntriesSize   uint64
	MaxInflightMsgs             int
	MaxInflightBytes            uint64
	DisableProposalForwarding   bool
	StepDownOnRemoval           bool
	ReadOnlyLeaseBased          bool
	Leases                      bool `json:"leases"`

	newestLead uint64             // The highest term in which any node of the run has led.
	handedOver map[string]Message // The appends of the run, by the bytes that they had then.
}

func (r *knobs) hasLeases() bool { return r.ReadOnlyLeaseBased || r.Leases }

func main() {
	raft.SetLogger(logger{})
	rand.Reader = &dice
	var current knobs
	kit.Serve(kit.Adapter{
		Description: description(),
		Reset:       func(run *kit.Run) { current = knobsOf(run) },
		Boot:        func(at *kit.Node) kit.Process { return boot(at, &current) },
	})
}

func description() kit.Description {
	off, on := []any{false, true}, []any{true, false}
	seldom := []any{false, false, false, true}
	return kit.Description{
		Pack:  "raft",
		Nodes: []int{3, 3, 3, 3, 3, 4, 5, 5, 2, 1},
		Faults: []string{
			"drop", "duplicate", "reorder", "partition", "partition_one_way",
			"crash", "restart", "crash_mid_step", "lose_unsynced",
		},
		Timers:             map[string]kit.Timer{"election": {}, "heartbeat": {Periodic: true, On: "leader"}},
		Actions:            []string{"write", "read", "retry", "compact", "transfer", "add", "add_learner", "demote", "remove", "swap", "move"},
		AnsweredEverywhere: []string{"write", "read"},
		Observes: []string{
			"term", "role", "vote", "commit", "log", "match", "next", "leads", "altered",
			"voters", "learners", "joint", "outgoing", "leaving", "configured", "needed",
		},
		LeavesOut: []string{
			"A removed ID that is added again, and a snapshot whose sending is never reported. The library forbids both.",
			"A snapshot that is stored apart from its HardState, and Advance before the entries are applied.",
			"Reads under a lease at a leader that has a successor: with clocks that agree, there is none.",
			"The goroutine and the channels of Node.",
		},
		Knobs: map[string][]any{
			"ready":                       {"eager", "eager", "batched", "stepped", "async", "async"},
			"ready_at":                    {nil, 0, 1, 2},
			"atomic_writes":               on,
			"spares":                      {0, 0, 0, 1, 1, 2},
			"learners":                    off,
			"reads_at_index":              off,
			"snapshot_lag":                {0, 0, 0, 1, 1, 2},
			"change":                      {"simple", "v1", "joint", "explicit"},
			"stop_on_removal":             on,
			"compaction_keeps":            {0, 0, 0, 0, 2, 100},
			"racing_compaction":           seldom,
			"slow_snapshots":              off,
			"report_failures":             off,
			"forget_leader":               {false, false, true},
			"bootstrap":                   seldom,
			"any_change":                  {false, true, true, true},
			"bundles":                     seldom,
			"batches":                     seldom,
			"followers_tick":              {false, false, true},
			"ticks_after_removal":         {0, 6},
			"snapshots":                   {"current", "current", "stale", "swapped"},
			"snapshots_overtake":          seldom,
			"report_delay":                {0, 0, 3},
			"late_responses":              off,
			"upgrading":                   seldom,
			"HeartbeatTick":               {1, 1, 1, 2},
			"DisableConfChangeValidation": seldom,
			"ElectionTick":                {10, 10, 3},
			"PreVote":                     off,
			"CheckQuorum":                 off,
			"MaxSizePerMsg":               {4096, 1, 30},
			"MaxCommittedSizePerReady":    {4096, 1, 30, 0},
			"MaxUncommittedEntriesSize":   {0, 0, 0, 0, 12, 12, 1},
			"MaxInflightMsgs":             {256, 1, 3},
			"MaxInflightBytes":            {0, 0, 8},
			"DisableProposalForwarding":   {false, false, true},
			"StepDownOnRemoval":           off,
			"leases":                      {false, false, false, false, true},
			// The library promises nothing with these two, so only --set turns them on.
			"reuse_ids":          {false},
			"ReadOnlyLeaseBased": {false},
		},
	}
}

func knobsOf(run *kit.Run) (r knobs) {
	run.Knobs(&r)
	r.handedOver = map[string]Message{}
	// The library panics at a Config that it refuses, and that must not pass for a finding.
	if r.HeartbeatTick < 1 || r.ElectionTick <= r.HeartbeatTick || r.MaxInflightMsgs < 1 || r.MaxSizePerMsg+r.MaxCommittedSizePerReady == 0 {
		panic("ElectionTick must be above HeartbeatTick, and that, MaxInflightMsgs and MaxCommittedSizePerReady at least 1")
	}
	if _, known := transitions[r.Change]; !known || r.Spares < 0 {
		panic("change must be simple, v1, joint or explicit, and spares at least 0")
	}
	if !slices.Contains([]string{"eager", "batched", "stepped", "async"}, r.Ready) {
		panic("ready must be eager, batched, stepped or async")
	}
	if !slices.Contains([]string{"current", "stale", "swapped"}, r.Snapshots) || r.ReportDelay > 10 || r.TicksAfterRemoval > 10 {
		panic("snapshots must be current, stale or swapped, and report_delay and ticks_after_removal at most 10")
	}
	return r
}

func (r *knobs) config(n *node) *raft.Config {
	config := &raft.Config{
		ID:                          n.id,
		Storage:                     n.storage,
		Applied:                     n.machine.Index,
		Logger:                      logger{n.out},
		HeartbeatTick:               r.HeartbeatTick,
		DisableConfChangeValidation: r.DisableConfChangeValidation,
		ElectionTick:                r.ElectionTick,
		AsyncStorageWrites:          n.Ready == "async",
		PreVote:                     r.PreVote,
		CheckQuorum:                 r.CheckQuorum || r.hasLeases(),
		MaxSizePerMsg:               r.MaxSizePerMsg,
		MaxCommittedSizePerReady:    r.MaxCommittedSizePerReady,
		MaxUncommittedEntriesSize:   r.MaxUncommittedEntriesSize,
		MaxInflightMsgs:             r.MaxInflightMsgs,
		MaxInflightBytes:            r.MaxInflightBytes,
		DisableProposalForwarding:   r.DisableProposalForwarding,
		StepDownOnRemoval:           r.StepDownOnRemoval,
	}
	if r.MaxInflightBytes > 0 { // The library refuses a message that is larger than its window.
		config.MaxSizePerMsg = min(r.MaxSizePerMsg, r.MaxInflightBytes)
	}
	if r.Upgrading { // It differs between nodes, and between the lives of one.
		config.PreVote = (int(n.id)+n.storage.records)%2 == 0
	}
	if r.hasLeases() {
		config.ReadOnlyOption = raft.ReadOnlyLeaseBased
	}
	return config
}

// A logger without a node says nothing.
type logger struct{ node *kit.Node }

func (l logger) Debugf(format string, v ...any) {
	if l.node != nil && l.node.Verbose {
		fmt.Fprintf(l.node.Log(), format, v...)
	}
}

func (l logger) Debug(v ...any)                   { l.Debugf("%s", fmt.Sprint(v...)) }
func (l logger) Info(v ...any)                    { l.Debug(v...) }
func (l logger) Infof(format string, v ...any)    { l.Debugf(format, v...) }
func (l logger) Warning(v ...any)                 { l.Debug(v...) }
func (l logger) Warningf(format string, v ...any) { l.Debugf(format, v...) }
func (l logger) Error(v ...any)                   { l.Debug(v...) }
func (l logger) Errorf(format string, v ...any)   { l.Debugf(format, v...) }
func (logger) Fatal(v ...any)                     { panic(kit.Relayed(fmt.Sprint(v...))) }
func (logger) Fatalf(format string, v ...any)     { panic(kit.Relayed(fmt.Sprintf(format, v...))) }
func (logger) Panic(v ...any)                     { panic(kit.Relayed(fmt.Sprint(v...))) }
func (logger) Panicf(format string, v ...any)     { panic(kit.Relayed(fmt.Sprintf(format, v...))) }
