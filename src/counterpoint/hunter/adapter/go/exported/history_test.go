//go:build go1.23

package finding

import (
	"fmt"
	"maps"
	"slices"
)

// A history is what the honest nodes and their clients did, in order. The rules judge that, and nothing else. Each
// event in run has its time "at", its "node", that node's "name", and in which "life" of it.
type history struct {
	run   object
	nodes []object
	time  int
}

func newHistory(s settings, stored any) *history {
	h := &history{run: object{"settings": stored}}
	for node, identity := range s.Identities {
		name := fmt.Sprint("n", identity, choose(node == identity, "", "'"))
		known := object{"node": node, "name": name, "life": 0, "state": object{}, "up": false, "gone": false}
		known["honest"] = !slices.Contains(s.Faulty, identity)
		h.nodes, h.run["nodes"] = append(h.nodes, known), append(items(h.run["nodes"]), known)
	}
	return h
}

func (h *history) is(node int, flag string) bool { return h.nodes[node][flag] == true }

func (h *history) add(kind string, node int, event object) {
	if h.time++; h.is(node, "honest") || kind == "requests" { // A client cannot know whom it asks.
		maps.Copy(event, object{"at": h.time, "node": node, "name": h.nodes[node]["name"], "life": h.nodes[node]["life"]})
		h.run[kind] = append(items(h.run[kind]), event)
	}
}

func (h *history) answer(node int, op, status, value any) {
	h.time++
	for _, request := range items(h.run["requests"]) {
		isOpen := equal(get(request, "args", "op"), op) && get(request, "answered") == nil
		if isOpen && status != "unknown" && h.is(node, "honest") {
			maps.Copy(request.(object), object{"answered": h.time, "status": status, "value": value})
		}
	}
}

// observe adds the node's whole state as it is "now" and as it was "before", if those differ.
func (h *history) observe(node int, fields object, isStoring bool) {
	before := h.nodes[node]["state"].(object)
	now := maps.Clone(before)
	if maps.Copy(now, fields); maps.EqualFunc(now, before, equal) {
		return
	}
	if log := now["log"]; truth(get(h.run, "settings", "has_raft_log")) && !equal(log, before["log"]) {
		// The adapter shows only what has changed. "entries" is the whole log.
		entries := items(filtered(before["entries"], func(entry any) bool {
			return compare(get(entry, "index"), get(log, 0)) >= 0 && compare(get(entry, "index"), get(log, 1)) < 0
		}))
		for at, each := range items(get(log, 2)) {
			entries = append(entries, object{"index": plus(get(log, 1), at), "term": get(each, 0), "command": get(each, 1)})
		}
		now["entries"] = entries
	}
	h.nodes[node]["state"] = now
	h.add("states", node, object{"now": now, "before": before, "is_storing": isStoring})
}
