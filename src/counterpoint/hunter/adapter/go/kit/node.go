//go:build go1.23

package kit

import (
	"bytes"
	"fmt"
	"io"
	"reflect"
)

// A Node is one life of one node, from its boot to its crash. Its methods say what the library did. Call them in the
// order in which it did it, since a crash can fall between any two.
type Node struct {
	*Run
	ID   int // Who it claims to be. A Byzantine node's twin has the same.
	Disk *Disk

	seed    uint64
	life    life
	process Process // Nil until Boot has returned.
	now     int64   // Its clock, in nanoseconds since the run began.
	isOver  bool    // It has halted or panicked, and has no more effects.

	calls   map[int]chan *Message // Those that wait for their reply.
	streams map[streamName]*incoming
	serial  int // Numbers its calls and streams.

	effects, state, log []byte // For the next reply.
	shown               map[string]any
	isObserving         bool
}

// Apply says that the entry at an index took effect. The command is a client's Op, or a text for any other entry.
func (n *Node) Apply(index uint64, command any) { n.emit("apply", index, command) }

// Restore says that a snapshot put the state machine where it is after an index.
func (n *Node) Restore(index uint64) { n.emit("restore", index) }

// Result answers a client with "ok", or with "failed" if the request had no effect and never will. When in doubt, give
// no answer. The value of a read is the Op of the write that it saw, or nil.
func (n *Node) Result(op int, status string, value any) { n.emit("result", op, status, value) }

// Note tells of something else that the pack's oracles ask to hear of.
func (n *Node) Note(name string, data any) { n.emit("note", name, data) }

// Halt says that the library has stopped on purpose. That counts as a crash, and the node is restarted later.
func (n *Node) Halt(reason string) {
	n.emit("halt", reason)
	n.isOver = true
}

// Log is for the library's logger. What it gets is kept only if the run is Verbose.
func (n *Node) Log() io.Writer { return (*logWriter)(n) }

type logWriter Node

func (n *logWriter) Write(text []byte) (int, error) {
	if n.Verbose && len(n.log) < logBytesMax {
		for _, line := range bytes.Split(bytes.TrimRight(text, "\n"), []byte("\n")) {
			n.log = appendJSON(comma(n.log), string(line))
		}
	}
	return len(text), nil
}

const logBytesMax, effectBytesMax = 100_000, 8_000_000

func (n *Node) emit(kind string, details ...any) {
	if n.isOver {
		return
	}
	if len(n.effects) > effectBytesMax {
		escape("never stops sending or writing")
	}
	text := append(append(append(comma(n.effects), `["`...), kind...), '"')
	for _, detail := range details {
		text = appendJSON(append(text, ','), detail)
	}
	n.effects = append(text, ']')
}

// observe may block, as on a lock that is held across a pending storage call. It then goes on in a later step.
func (n *Node) observe() {
	if n.process == nil || n.isObserving || n.isOver {
		return
	}
	n.isObserving = true
	n.life.run(n.now, func() {
		n.process.Observe(n.show)
		n.isObserving = false
	})
}

func (n *Node) show(name string, value any) {
	if old, isKnown := n.shown[name]; !isKnown || !areEqual(old, value) {
		n.shown[name] = value
		n.state = appendJSON(append(appendJSON(comma(n.state), name), ':'), value)
	}
}

// areEqual spares the commonest fields the cost of reflection.
func areEqual(old, value any) bool {
	switch value.(type) {
	case nil, bool, int, uint64, string:
		return old == value
	}
	return reflect.DeepEqual(old, value)
}

// as gives the process, which the description says has the methods of T.
func as[T any](n *Node) T {
	process, fits := n.process.(T)
	if !fits {
		panic(fmt.Sprintf("the description asks for a Process that is also a %v", reflect.TypeFor[T]()))
	}
	return process
}
