// The state machine: registers.

package main

import (
	"bytes"
	"fmt"
	"io"
	"strconv"

	"counterpoint/kit"
	"github.com/hashicorp/raft"
)

type machine struct {
	node   *node
	Index  uint64 // That of the last command. The library shows a state machine few other entries.
	Values map[string]*int
}

func newMachine(n *node) *machine { return &machine{node: n, Values: map[string]*int{}} }

// fsm gives it the optional methods that the knob asks for, since the library looks for them.
func (m *machine) fsm() raft.FSM {
	switch m.node.Machine {
	case "batching":
		return batching{m}
	case "configuration_store":
		return configurationStore{m}
	}
	return m
}

var readMark = []byte("read ")

// An answer is the response to a read that goes through the log.
type answer struct{ value *int }

func writeOf(entry *raft.Log) (key string, op int) {
	before, after, _ := bytes.Cut(entry.Data, []byte("="))
	return string(before), kit.Must(strconv.Atoi(string(after)))
}

func (m *machine) Apply(entry *raft.Log) any {
	m.node.Disk.Pause("apply", fmt.Sprint(entry.Index))
	m.Index = entry.Index
	m.node.Apply(entry.Index, commandOf(entry))
	if key, isRead := bytes.CutPrefix(entry.Data, readMark); isRead {
		return answer{m.Values[string(key)]}
	}
	key, op := writeOf(entry)
	m.Values[key] = &op
	return nil
}

func (m *machine) Snapshot() (raft.FSMSnapshot, error) {
	if err := m.node.attempt("freeze", m.Index); err != nil {
		return nil, err
	}
	return frozen{m.node, m.Index, kit.Encode(m)}, nil
}

// Restore leaves the state as it was if it fails.
func (m *machine) Restore(source io.ReadCloser) error {
	restored := kit.Decode[machine](kit.Must(io.ReadAll(source)))
	if err := m.node.attempt("restore", restored.Index); err != nil {
		return err
	}
	m.Index, m.Values = restored.Index, restored.Values
	m.node.Restore(m.Index)
	return nil
}

type frozen struct {
	node  *node
	index uint64
	data  []byte
}

func (frozen) Release() {}

func (f frozen) Persist(sink raft.SnapshotSink) error {
	kit.Must(sink.Write(f.data))
	if err := f.node.attempt("persist", f.index); err != nil {
		kit.Check(sink.Cancel())
		return err
	}
	return sink.Close()
}

type batching struct{ *machine }

func (m batching) ApplyBatch(entries []*raft.Log) []any {
	responses := make([]any, len(entries))
	for at, entry := range entries {
		if entry.Type == raft.LogCommand {
			responses[at] = m.Apply(entry)
		}
	}
	return responses
}

type configurationStore struct{ *machine }

func (configurationStore) StoreConfiguration(uint64, raft.Configuration) {}
