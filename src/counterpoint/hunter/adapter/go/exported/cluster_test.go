//go:build go1.23

// The network, the disks and the clocks of a cluster. It routes whatever the library really sends.

package finding

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"slices"
)

const wavesMax, deliveriesMax = 12, 600

type settings struct {
	Invariant, Conduct              string
	Nodes, Seed                     int
	Knobs                           json.RawMessage
	Identities, Faulty, Starved     []int
	Connections, Reorders, Restarts bool
	IsLossy                         bool `json:"is_lossy"`
	ApplyGaps                       bool `json:"apply_gaps"`
	ProcessPerNode                  bool `json:"process_per_node"`
	Timers                          map[string]float64
	Requests                        []string
}

type link struct{ sender, receiver int }

// A pending is a message on its way, or a storage call that has not returned.
type pending struct {
	link
	name    []any           // Its type, the step that caused it, and how many like it that step had caused before.
	body    json.RawMessage // For a storage call, its writes.
	id      json.RawMessage
	options object
}

type writes map[string]json.RawMessage

type machine struct {
	clock    float64
	disk     writes
	unsynced []writes
	calls    []*pending
	applied  any
}

func (m *machine) sync(lose int) {
	for _, each := range m.unsynced[:max(len(m.unsynced)-lose, 0)] {
		maps.Copy(m.disk, each)
	}
	maps.DeleteFunc(m.disk, func(_ string, value json.RawMessage) bool { return string(value) == "null" })
	m.unsynced = nil
}

type cluster struct {
	settings
	*history
	adapter           func(call object) reply
	machines          []*machine
	messages          []*pending
	severed           map[link]bool
	origin, rewrites  int
	isOver, isHealing bool
	panic             string // What the library said, if it panicked at an honest node.
}

// newCluster boots all nodes.
func newCluster(stored json.RawMessage, adapter func(object) reply) *cluster {
	s := as[settings](stored)
	c := &cluster{settings: s, history: newHistory(s, as[any](stored)), adapter: adapter, severed: map[link]bool{}}
	adapter(object{"call": "reset", "nodes": s.Nodes, "knobs": s.Knobs, "identities": s.Identities, "verbose": true})
	for _, known := range c.nodes {
		known["up"], c.machines = true, append(c.machines, &machine{disk: writes{}})
	}
	for node := range c.nodes {
		c.boot(node)
	}
	c.notify(c.links(func(link) bool { return true }), true)
	return c
}

// take takes a step, unless it is not possible now, and says whether it was.
func (c *cluster) take(s step) bool {
	node, m := s.Node, c.machines[s.Node]
	c.origin = s.ID
	isNamed := func(each *pending) bool { return equal(each.name, s.Message) }
	switch s.Do {
	case "deliver", "duplicate", "drop", "rewrite":
		queue := those(c.messages, func(each *pending) bool { return each.link == link{s.Sender, node} })
		at := slices.IndexFunc(queue, isNamed)
		return at >= 0 && (at == 0 || c.Reorders || s.Do == "drop" || s.Do == "rewrite") && c.route(s, queue[at])
	case "partition":
		crosses := func(a, b int) bool {
			return a != b && contains(s.Args["peers"], a) && contains(s.Args["other_peers"], b)
		}
		cut := c.links(func(l link) bool {
			isCut := crosses(l.sender, l.receiver) || (!truth(s.Args["one_way"]) && crosses(l.receiver, l.sender))
			return isCut && !c.severed[l]
		})
		for _, each := range cut {
			c.severed[each] = true
		}
		c.notify(cut, false)
		return true
	case "reconnect":
		mended := c.links(func(l link) bool { return c.severed[l] })
		clear(c.severed)
		c.notify(mended, true)
		return true
	case "die":
		c.nodes[node]["gone"] = true
		c.stop(node, false)
		c.notify(c.inward(node), false)
		return true
	case "restart":
		return c.restart(node, int(number(s.Args["lose"])))
	}
	if !c.is(node, "up") {
		return false
	}
	switch s.Do {
	case "crash":
		c.stop(node, false)
	case "forget":
		c.stop(node, false)
		m.disk, m.unsynced = writes{}, nil
		c.restart(node, 0)
	case "timer":
		m.clock += c.Timers[s.Args["name"].(string)]
		c.call(node, object{"call": "timer", "name": s.Args["name"], "now": m.clock}, s)
	case "advance_clock":
		m.clock = rounded(m.clock + number(s.Args["seconds"]))
		c.call(node, object{"call": "advance", "now": m.clock, "early": truth(s.Args["early"])}, s)
	case "complete_storage", "fail_storage":
		at := slices.IndexFunc(m.calls, isNamed)
		return at >= 0 && c.complete(s, m.calls[at], s.Do == "complete_storage")
	default:
		args, kind := object{}, choose(slices.Contains(c.Requests, s.Do), "requests", "acts").(string)
		maps.Copy(args, s.Args)
		c.add(kind, node, object{"action": s.Do, "args": args, "is_probe": c.isHealing})
		c.call(node, object{"call": "act", "name": s.Do, "args": args}, s)
	}
	return true
}

// settle delivers what is on its way in the order sent, finishes storage calls, and restarts nodes that have halted.
func (c *cluster) settle() {
	c.origin = -1
	left := deliveriesMax
	for range wavesMax {
		wave := those(c.messages, func(each *pending) bool { return c.is(each.receiver, "up") })
		for _, message := range wave[:min(len(wave), left)] {
			if left--; slices.Contains(c.messages, message) {
				c.passOn(message)
			}
		}
	}
	for node, m := range c.machines {
		for _, call := range m.calls {
			c.complete(step{}, call, true)
		}
		c.restart(node, 0)
	}
}

// passOn lets a Byzantine sender keep to its conduct.
func (c *cluster) passOn(message *pending) {
	variants, known := []*pending{message}, len(c.messages)
	switch conduct := choose(c.is(message.sender, "honest"), "honest", c.Conduct); {
	case conduct == "replay":
		c.route(step{Do: "duplicate"}, message)
	case conduct == "rewrite":
		if c.rewrites++; c.route(step{Do: "rewrite", Args: object{"seed": c.rewrites}}, message) {
			variants = c.messages[known:]
		}
	case conduct == "withhold" || (conduct == "starve" && slices.Contains(c.Starved, message.receiver)):
		variants = nil
	}
	if !slices.Contains(variants, message) {
		c.route(step{Do: "drop"}, message)
	}
	for _, variant := range variants {
		c.route(step{Do: "deliver"}, variant)
	}
}

func (c *cluster) route(s step, message *pending) bool {
	sender, receiver, body := message.sender, message.receiver, message.body
	if s.Do == "rewrite" {
		c.call(sender, object{"call": "rewrite", "receiver": c.Identities[receiver], "body": body, "seed": s.Args["seed"]}, step{})
		return c.is(sender, "up")
	}
	if isOpen := c.is(receiver, "up") && (c.IsLossy || !c.severed[message.link]); !isOpen && s.Do != "drop" {
		return false
	}
	if s.Do != "duplicate" {
		c.messages = those(c.messages, func(each *pending) bool { return each != message })
	}
	if s.Do != "drop" {
		c.call(receiver, object{"call": "deliver", "sender": c.Identities[sender], "body": body}, s)
	}
	return true
}

// complete lets the writes land before the library hears of it.
func (c *cluster) complete(s step, call *pending, ok bool) bool {
	m, queue := c.machines[call.sender], call.options["queue"]
	due := those(m.calls, func(each *pending) bool { return each == call || (truth(queue) && each.options["queue"] == queue) })
	if len(due) == 0 || due[0] != call || !(ok || truth(call.options["fallible"])) {
		return false
	}
	m.calls = those(m.calls, func(each *pending) bool { return each != call })
	if written := as[writes](call.body); ok && len(written) > 0 {
		m.unsynced = append(m.unsynced, written)
		m.sync(0)
	}
	c.call(call.sender, object{"call": "complete", "id": call.id, "ok": ok}, s)
	return true
}

func (c *cluster) boot(node int) {
	m, life := c.machines[node], c.nodes[node]["life"].(int)+1
	maps.Copy(c.nodes[node], object{"up": true, "life": life, "state": object{}})
	m.applied = nil
	c.call(node, object{"call": "boot", "disk": m.disk, "seed": c.Seed<<15 + life<<5 + node, "now": m.clock}, step{})
}

func (c *cluster) stop(node int, isMidStep bool) {
	if c.is(node, "up") && !c.isOver {
		c.nodes[node]["up"], c.machines[node].calls = false, nil
		c.add("crashes", node, object{"mid_step": isMidStep})
		c.empty(c.inward(node))
		c.adapter(object{"call": "crash", "node": node})
	}
}

func (c *cluster) restart(node, lose int) bool {
	if c.is(node, "up") || c.is(node, "gone") || !c.Restarts {
		return false
	}
	inward, outward := c.inward(node), c.links(func(l link) bool { return l.sender == node })
	c.machines[node].sync(lose)
	c.empty(outward)
	c.boot(node)
	c.notify(those(inward, func(l link) bool { return l.sender != node }), false)
	c.notify(those(append(inward, outward...), func(l link) bool { return !c.severed[l] }), true)
	return true
}

func (c *cluster) links(test func(link) bool) (all []link) {
	for a := range c.nodes {
		for b := range c.nodes {
			all = append(all, link{a, b})
		}
	}
	return those(all, test)
}

func (c *cluster) inward(node int) []link {
	return c.links(func(l link) bool { return l.receiver == node })
}

// empty is for connections, which lose what was on its way when they break.
func (c *cluster) empty(links []link) {
	c.messages = those(c.messages, func(each *pending) bool { return !c.Connections || !slices.Contains(links, each.link) })
}

func (c *cluster) notify(links []link, isUp bool) {
	if !isUp {
		c.empty(links)
	}
	for _, l := range links {
		if c.Connections && l.sender != l.receiver && (c.is(l.receiver, "up") || !isUp) {
			c.call(l.sender, object{"call": "link", "peer": c.Identities[l.receiver], "up": isUp}, step{})
		}
	}
}

// call crashes the node after as many of the call's effects as the step's Cut says, if it has one.
func (c *cluster) call(node int, call object, s step) {
	if c.isOver || !c.is(node, "up") {
		return
	}
	call["node"], call["slow"] = node, s.Slow
	answer, stops := c.adapter(call), s.Cut != nil
	if stops {
		answer.Effects = answer.Effects[:int(number(s.Cut))%(len(answer.Effects)+1)]
	}
	for _, effect := range answer.Effects {
		kind := as[string](effect[0])
		c.carryOut(node, kind, append(effect[1:], nil, nil, nil))
		stops = stops || kind == "halt"
	}
	if answer.Now != nil {
		c.machines[node].clock = min(rounded(*answer.Now), c.machines[node].clock)
	}
	if stops {
		c.stop(node, true)
	} else {
		c.observe(node, answer.State, len(c.machines[node].calls) > 0)
	}
}

func (c *cluster) carryOut(node int, kind string, raw []json.RawMessage) {
	m, detail := c.machines[node], func(at int) any { return as[any](raw[at]) }
	switch kind {
	case "send":
		for peer, identity := range c.Identities {
			l := link{node, peer}
			if equal(identity, detail(0)) && !(c.IsLossy && c.severed[l]) && (c.is(peer, "up") || !c.Connections) {
				c.messages = append(c.messages, &pending{link: l, name: c.name(c.messages, l, detail(1)), body: raw[2]})
			}
		}
	case "begin":
		l := link{node, node}
		m.calls = append(m.calls, &pending{l, c.name(m.calls, l, detail(1)), raw[2], raw[0], as[object](raw[3])})
	case "write":
		m.unsynced = append(m.unsynced, writes{as[string](raw[0]): raw[1]})
	case "write_all":
		m.unsynced = append(m.unsynced, as[writes](raw[0]))
	case "sync":
		m.sync(0)
	case "apply", "restore":
		if kind == "apply" && c.ApplyGaps && m.applied != nil {
			for _, index := range items(span(plus(m.applied, 1), detail(0))) {
				c.add("applies", node, object{"index": index, "command": "nothing"})
			}
		}
		m.applied = detail(0)
		c.add("applies", node, object{"index": detail(0), "command": detail(1)})
	case "result":
		c.answer(node, detail(0), detail(1), detail(2))
	case "note":
		c.add("notes", node, object{"kind": detail(0), "data": detail(1)})
	case "panic":
		if c.isOver = true; c.is(node, "honest") {
			c.panic = fmt.Sprintf("%v panicked at %v: %v\n%v", c.nodes[node]["name"], detail(1), detail(0), detail(2))
		}
	}
}

func (c *cluster) name(others []*pending, l link, kind any) []any {
	like := those(others, func(each *pending) bool { return each.link == l && equal(each.name[:2], []any{kind, c.origin}) })
	return []any{kind, c.origin, len(like)}
}

func those[T any](all []T, test func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(all), func(each T) bool { return !test(each) })
}

func rounded(seconds float64) float64 { return math.Round(seconds*1e6) / 1e6 }
