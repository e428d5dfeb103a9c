// The Ready loop, in four forms. "eager" runs it after each input. "batched" lets inputs gather before each Ready.
// "stepped" takes inputs while a Ready is stored, and again while it is applied. "async" leaves storing and applying to
// two queues, as AsyncStorageWrites asks. What waits is woken by a message from the node to itself, so the simulator
// decides how long it waits.

package main

import (
	"strconv"

	"counterpoint/kit"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"
)

// A job is a MsgStorageAppend or a MsgStorageApply, or one of their responses to the node itself.
type job struct {
	number   int
	message  Message
	mustSync bool
	standing standing
}

// The threads that can be woken.
const (
	readyThread = iota
	appendThread
	applyThread
	responseThread
	threads
)

var threadNames = [threads]string{"ready", "store", "apply", "respond"}

// A library that always has a Ready would hang the hunt. What is left waits for the next call.
const readiesMax = 1000

func (n *node) proceed() {
	switch {
	case n.Ready == "eager" || n.Ready == "async":
		n.drain(readiesMax)
	case !n.isWaking && !n.isStopped() && (n.taken != nil || n.raw.HasReady()):
		if n.Ready == "stepped" && n.taken == nil {
			ready := n.raw.Ready()
			n.taken, n.isStored, n.standingAtReady = &ready, false, n.stand()
		}
		n.isWaking = true
		n.nudge(readyThread, 1)
	}
}

func (n *node) drain(readies int) {
	for count := 0; count < readies && !n.isStopped() && n.raw.HasReady(); count++ {
		if ready := n.raw.Ready(); n.Ready == "async" {
			n.dispatch(ready)
		} else {
			n.store(&ready, n.stand())
			n.advance(&ready)
		}
	}
}

// stage does the next half of the Ready that is taken.
func (n *node) stage() {
	if n.isStored {
		n.advance(n.taken)
		n.taken = nil
	} else {
		n.store(n.taken, n.standingAtReady)
		n.isStored = true
	}
}

func (n *node) store(ready *raft.Ready, then standing) {
	n.persist(ready.Snapshot, ready.Entries, ready.HardState, ready.MustSync)
	n.standing = then
	for _, message := range ready.Messages {
		n.send(message)
	}
}

func (n *node) advance(ready *raft.Ready) {
	n.apply(ready.CommittedEntries)
	n.answer(ready.ReadStates)
	n.raw.Advance(*ready)
}

func (n *node) dispatch(ready raft.Ready) {
	for _, message := range ready.Messages {
		switch get(message.To) {
		case raft.LocalAppendThread:
			n.jobs++
			n.appends = append(n.appends, job{n.jobs, message, ready.MustSync, n.stand()})
			n.nudge(appendThread, n.jobs)
		case raft.LocalApplyThread:
			n.jobs++
			n.applies = append(n.applies, job{number: n.jobs, message: message})
			n.nudge(applyThread, n.jobs)
		default:
			n.send(message)
		}
	}
	n.answer(ready.ReadStates)
}

// work does a queue's jobs up to a number, in order.
func (n *node) work(queue *[]job, number int) {
	for len(*queue) > 0 && (*queue)[0].number <= number && !n.isStopped() {
		job := (*queue)[0]
		*queue = (*queue)[1:]
		switch message := job.message; get(message.To) {
		case n.id:
			_ = n.raw.Step(message)
		case raft.LocalApplyThread:
			n.apply(message.Entries)
		default:
			snapshot, state := partsOf(message)
			n.persist(snapshot, message.Entries, state, job.mustSync || len(message.Responses) > 0)
			n.standing = job.standing
		}
		n.answer(nil)
		n.respond(job.message.Responses)
	}
}

func (n *node) respond(responses []Message) {
	waiting := len(n.responses)
	for _, response := range responses {
		switch {
		case get(response.To) != n.id:
			n.send(response)
		case n.LateResponses:
			n.jobs++
			n.responses = append(n.responses, job{number: n.jobs, message: response})
		default:
			_ = n.raw.Step(response) // As Advance does.
		}
	}
	if len(n.responses) > waiting {
		n.nudge(responseThread, n.jobs)
	}
}

// A nudge may be lost, late or repeated like any message. The next one makes up for it, and timers send one.
func (n *node) nudge(thread, number int) {
	n.out.Send(int(n.id-1), kit.Message{Kind: threadNames[thread], Body: []byte(strconv.Itoa(number))})
}

func (n *node) remind() {
	n.isWaking = false
	if len(n.appends) > 0 {
		n.nudge(appendThread, n.jobs)
	}
	if len(n.applies) > 0 {
		n.nudge(applyThread, n.jobs)
	}
	if len(n.responses) > 0 {
		n.nudge(responseThread, n.jobs)
	}
}

func (n *node) wake(thread, number int) {
	switch thread {
	case readyThread:
		if n.isWaking = false; n.taken != nil {
			n.stage()
		} else {
			n.drain(1)
		}
	case responseThread:
		n.work(&n.responses, number)
	case appendThread:
		n.work(&n.appends, number)
	case applyThread:
		n.work(&n.applies, number)
	}
}

func (n *node) send(message Message) {
	to, kind, text := get(message.To), get(message.Type), ""
	if term := get(message.Term); term != n.led && (kind == pb.MsgApp || kind == pb.MsgHeartbeat || kind == pb.MsgSnap) {
		n.led = term
		n.out.Note("leads", term)
	}
	if kind == pb.MsgSnap {
		n.sendings = append(n.sendings, sending{to, n.ticks + n.ReportDelay})
		if n.Snapshots == "swapped" { // For the state as it is now, as etcd does.
			snapshot := pointer(n.machine.snapshot())
			message = field(pb.Message{Type: message.Type, From: message.From, To: message.To, Term: message.Term, Snapshot: snapshot})
		}
	}
	if n.out.Verbose {
		text = spell(message)
	}
	body := marshal(pointer(message))
	if kind == pb.MsgApp && len(message.Entries) > 0 { // They may share their memory with the log.
		n.handedOver[string(body)] = message
	}
	n.out.Send(int(to-1), kit.Message{Kind: kindOf(message), Body: body, Text: text})
}
