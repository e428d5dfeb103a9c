// What both transports share: addresses, and the kinds of message.

package main

import (
	"bytes"
	"strconv"
	"strings"
	"time"

	"counterpoint/kit"
	"github.com/hashicorp/raft"
)

type endpoint interface {
	raft.Transport
	raft.WithPreVote
	// serve hands the library a request, and waits for its reply. It also gives both as values.
	serve(kind string, body []byte) (reply []byte, request, answer any)
}

func newEndpoint(n *node) endpoint {
	members, _ := n.store.members(everything)
	if n.Transport == "network" {
		return newNetwork(n, addressIn(members, n.ID))
	}
	return &transport{node: n, address: addressIn(members, n.ID), requests: make(chan raft.RPC)}
}

// An address is a node's name, with a port after it once it has moved.
func addressIn(members raft.Configuration, number int) raft.ServerAddress {
	for _, server := range members.Servers {
		if numberOf(server.ID) == number {
			return server.Address
		}
	}
	return raft.ServerAddress(nameOf(number))
}

func portOf(address raft.ServerAddress) int {
	_, port, _ := strings.Cut(string(address), ":")
	return kit.Must(strconv.Atoi("0" + port))
}

// listensAt is false once the node knows that a later address is committed. Whoever can still be elected has that one.
func (n *node) listensAt(address raft.ServerAddress) bool {
	committed, _ := n.store.members(n.raft.CommitIndex())
	return portOf(address) >= portOf(addressIn(committed, n.ID))
}

func (n *node) timeout() time.Duration { return time.Duration(n.CallTimeout) * time.Millisecond }

func (n *node) request(to raft.ServerAddress, kind string, body []byte, shown any) kit.Message {
	if request, isLeaders := shown.(*raft.AppendEntriesRequest); isLeaders && request.Term != n.led {
		n.led = request.Term
		n.Note("leads", n.led)
	}
	return n.message(kind, append([]byte(to+" "), body...), shown)
}

func (n *node) message(kind string, body []byte, shown any) kit.Message {
	message := kit.Message{Kind: kind, Body: body}
	if n.Verbose {
		message.Text = spell(shown)
	}
	return message
}

func (n *node) Deliver(message *kit.Message) {
	to, body, _ := bytes.Cut(message.Body, []byte(" "))
	if n.Moves && !n.listensAt(raft.ServerAddress(to)) {
		return
	}
	reply, request, answer := n.transport.serve(message.Kind, body)
	if ballot, isVote := answer.(*raft.RequestVoteResponse); isVote && ballot.Granted {
		n.vote = vote{request.(*raft.RequestVoteRequest).Term, message.Sender}
	}
	if reply != nil {
		message.Reply(n.message("", reply, answer))
	}
}

type snapshotRequest struct {
	raft.InstallSnapshotRequest
	Data []byte
}

// blanks are for decoding into.
func blanks(kind string) (request, answer any) {
	switch kind {
	case "vote":
		return &raft.RequestVoteRequest{}, &raft.RequestVoteResponse{}
	case "pre_vote":
		return &raft.RequestPreVoteRequest{}, &raft.RequestPreVoteResponse{}
	case "timeout_now":
		return &raft.TimeoutNowRequest{}, &raft.TimeoutNowResponse{}
	case "snapshot":
		return &snapshotRequest{}, &raft.InstallSnapshotResponse{}
	}
	return &raft.AppendEntriesRequest{}, &raft.AppendEntriesResponse{}
}

func kindOfAppend(request *raft.AppendEntriesRequest) string {
	if request.PrevLogEntry == 0 && request.PrevLogTerm == 0 && len(request.Entries) == 0 && request.LeaderCommitIndex == 0 {
		return "heartbeat"
	}
	return "append"
}
