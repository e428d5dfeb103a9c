// Drives github.com/hashicorp/raft for Counterpoint.
package main

import (
	"reflect"
	"slices"
	"time"

	"counterpoint/kit"
	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
)

type knobs struct {
	Spares         int    `json:"spares"`
	LiveBootstrap  bool   `json:"live_bootstrap"`
	FastHeartbeats bool   `json:"fast_heartbeats"`
	InFlight       int    `json:"in_flight"`
	CallTimeout    int    `json:"call_timeout_ms"`
	LogStore       string `json:"log_store"`
	SnapshotsKept  int    `json:"snapshots_kept"`
	Machine        string `json:"machine"`
	Reads          string `json:"reads"`
	PickSuccessor  bool   `json:"pick_successor"`
	Reloads        bool   `json:"reloads"`
	CommitTimeout  int    `json:"commit_timeout_ms"`
	Transport      string `json:"transport"`
	LoneBootstrap  bool   `json:"lone_bootstrap"`
	FallibleReads  bool   `json:"fallible_reads"`
	QueuedChanges  bool   `json:"queued_changes"`
	TransferTries  int    `json:"transfer_tries"`
	Moves          bool   `json:"moves"`
	Upgrading      bool   `json:"upgrading"`
	Watched        bool   `json:"watched"`
	FromBackup     bool   `json:"from_backup"`
	Recovers       bool   `json:"recovers"`

	PreVoteDisabled, BatchApplyCh, ShutdownOnRemove bool
	NoSnapshotRestoreOnStart                        bool
	ProtocolVersion                                 raft.ProtocolVersion
	MaxAppendEntries                                int
	TrailingLogs, SnapshotThreshold                 uint64
}

// Since v1.8.0.
const restoreCommittedLogs = "RestoreCommittedLogs"

var (
	logStores  = []any{"plain", "monotonic", "cached"}
	machines   = []any{"plain", "batching", "configuration_store"}
	reads      = []any{"verified", "barrier", "logged"}
	transports = []any{"simulated", "simulated", "simulated", "network"}
)

func main() {
	if _, exists := reflect.TypeFor[raft.Config]().FieldByName(restoreCommittedLogs); exists {
		logStores = append(logStores, "commit_tracking")
	}
	var current knobs
	kit.Serve(kit.Adapter{
		Description: description(),
		Reset:       func(run *kit.Run) { current = knobsOf(run) },
		Boot:        func(at *kit.Node) kit.Process { return boot(at, &current) },
	})
}

func description() kit.Description {
	off, on := []any{false, true}, []any{true, false}
	seldom := []any{false, false, false, false, true}
	return kit.Description{
		Pack:  "raft",
		Nodes: []int{3, 3, 3, 3, 3, 3, 4, 5, 2, 1},
		// No "lose_unsynced": each store must be durable.
		Faults: []string{
			"drop", "duplicate", "reorder", "partition", "partition_one_way",
			"crash", "restart", "crash_mid_step", "slow_storage", "fail_storage",
		},
		// A follower can take three of its timeouts to notice a silence, and a leader backs off for up to 10 seconds.
		Clock:              &kit.Clock{Tick: 250 * time.Millisecond, Timeout: 4 * time.Second, Recovery: 30 * time.Second, On: "leader"},
		Actions:            []string{"write", "read", "compact", "transfer", "add", "add_learner", "demote", "remove", "move", "shut_down"},
		Observes:           []string{"term", "role", "vote", "commit", "log", "voters", "learners", "configured", "needed", "leads"},
		ApplyGaps:          true,
		AnsweredEverywhere: []string{"write"},
		LeavesOut: []string{
			"Restore and RecoverCluster in a cluster of several voters, where they give up Raft's guarantees.",
			"The code of FileSnapshotStore and of the TCP layer, and the stores and the transport that are only for tests.",
		},
		Knobs: map[string][]any{
			"spares":                   {0, 0, 0, 0, 1, 1, 2},
			"live_bootstrap":           off,
			"fast_heartbeats":          {false, true, true},
			"in_flight":                {1, 2, 2, 8},
			"call_timeout_ms":          {600, 600, 2000, 10_000},
			"log_store":                logStores,
			"snapshots_kept":           {2, 1},
			"machine":                  machines,
			"reads":                    {"verified", "verified", "barrier", "logged", "logged"},
			"pick_successor":           {false, false, true},
			"reloads":                  {false, false, false, true},
			"commit_timeout_ms":        {400, 400, 50},
			"transport":                transports,
			"lone_bootstrap":           seldom,
			"fallible_reads":           {false, false, true},
			"queued_changes":           off,
			"transfer_tries":           {1, 3},
			"moves":                    seldom,
			"upgrading":                seldom,
			"watched":                  seldom,
			"from_backup":              slices.Concat(seldom[:4], seldom),
			"recovers":                 seldom,
			"ProtocolVersion":          {3, 3, 3, 3, 3, 3, 3, 3, 2, 1},
			"NoSnapshotRestoreOnStart": seldom,
			"PreVoteDisabled":          on,
			"BatchApplyCh":             off,
			"ShutdownOnRemove":         on,
			"MaxAppendEntries":         {64, 1, 2},
			"TrailingLogs":             {10240, 0, 0, 2},
			"SnapshotThreshold":        {8192, 8192, 2},
		},
	}
}

// knobsOf refuses what cannot work, so that it does not pass for a finding.
func knobsOf(run *kit.Run) (k knobs) {
	run.Knobs(&k)
	isIn := func(values []any, value any) bool { return slices.Contains(values, value) }
	if !isIn(logStores, k.LogStore) || !isIn(machines, k.Machine) || !isIn(reads, k.Reads) || !isIn(transports, k.Transport) {
		panic("log_store, machine, reads and transport must each have one of the values that the target lists")
	}
	if k.Spares < 0 || k.InFlight < 1 || k.SnapshotsKept < 1 || k.CallTimeout < 500 || k.CallTimeout > 10_000 || k.CommitTimeout > 2_000 {
		panic("spares must be at least 0, in_flight and snapshots_kept at least 1, call_timeout_ms from 500 to 10000, and commit_timeout_ms at most 2000")
	}
	kit.Check(raft.ValidateConfig(k.config(0)))
	// Before version 3, a server's ID is its address.
	k.Moves = k.Moves && k.ProtocolVersion == 3 && !k.Upgrading
	return k
}

func (k *knobs) config(number int) *raft.Config {
	config := raft.DefaultConfig()
	config.LocalID, config.Logger = raft.ServerID(nameOf(number)), hclog.NewNullLogger()
	config.CommitTimeout = time.Duration(k.CommitTimeout) * time.Millisecond
	config.LeaderLeaseTimeout, config.SnapshotInterval = config.HeartbeatTimeout, time.Second
	config.PreVoteDisabled, config.BatchApplyCh = k.PreVoteDisabled, k.BatchApplyCh
	config.ShutdownOnRemove, config.MaxAppendEntries = k.ShutdownOnRemove, k.MaxAppendEntries
	config.TrailingLogs, config.SnapshotThreshold = k.TrailingLogs, k.SnapshotThreshold
	config.ProtocolVersion, config.NoSnapshotRestoreOnStart = k.ProtocolVersion, k.NoSnapshotRestoreOnStart
	if k.Upgrading && number%2 == 1 {
		config.ProtocolVersion, config.PreVoteDisabled = max(k.ProtocolVersion-1, 1), true
	}
	if k.LogStore == "commit_tracking" {
		reflect.ValueOf(config).Elem().FieldByName(restoreCommittedLogs).SetBool(true)
	}
	return config
}
