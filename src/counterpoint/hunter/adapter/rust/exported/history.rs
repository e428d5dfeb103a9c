//! What the honest nodes and their clients did, in order. The rules judge that, and nothing else.

use serde_json::{json, Value};

use super::values::*;

/// Each event in `run` has its time `at`, its `node`, that node's `name`, and in which `life` of it.
pub struct History {
    pub run: Value,
    time: u64,
}

impl History {
    pub fn new(settings: &Value) -> History {
        let nodes = items(&settings["identities"]).iter().enumerate().map(|(node, identity)| {
            let name = format!("n{identity}{}", if identity == node { "" } else { "'" });
            let honest = !contains(&settings["faulty"], identity);
            json!({"node": node, "name": name, "life": 0, "state": {}, "up": false, "gone": false, "honest": honest})
        });
        let events = json!({"states": [], "applies": [], "notes": [], "acts": [], "crashes": [], "requests": []});
        History { run: merged(&events, &json!({"settings": settings, "nodes": nodes.collect::<Value>()})), time: 0 }
    }

    pub fn node(&mut self, node: usize) -> &mut Value {
        &mut self.run["nodes"][node]
    }

    pub fn is(&self, node: usize, flag: &str) -> bool {
        self.run["nodes"][node][flag] == true
    }

    pub fn add(&mut self, kind: &str, node: usize, mut event: Value) {
        self.time += 1;
        // A client cannot know whom it asks.
        if self.is(node, "honest") || kind == "requests" {
            (event["at"], event["node"]) = (self.time.into(), node.into());
            (event["name"], event["life"]) = (self.node(node)["name"].clone(), self.node(node)["life"].clone());
            self.run[kind].as_array_mut().unwrap().push(event);
        }
    }

    pub fn answer(&mut self, node: usize, op: &Value, status: &Value, value: &Value) {
        self.time += 1;
        let counts = status != "unknown" && self.is(node, "honest");
        for request in self.run["requests"].as_array_mut().unwrap() {
            if counts && equal(&request["args"]["op"], op) && request.get("answered").is_none() {
                *request = merged(request, &json!({"answered": self.time, "status": status, "value": value}));
            }
        }
    }

    /// Add the node's whole state as it is `now` and as it was `before`, if those differ.
    pub fn observe(&mut self, node: usize, fields: &Value, is_storing: bool) {
        let before = &self.run["nodes"][node]["state"];
        if fields.as_object().into_iter().flatten().all(|(name, value)| before[name] == *value) {
            return;
        }
        let mut now = merged(before, fields);
        let log = &fields["log"];
        if self.run["settings"]["has_raft_log"] == true && !log.is_null() && *log != before["log"] {
            // The adapter shows only what has changed. `entries` is the whole log.
            let (first, start) = (number(&log[0]), number(&log[1]));
            let kept = filtered(&before["entries"], |entry| (first..start).contains(&number(&entry["index"])));
            let fresh = items(&log[2]).iter().zip(start..);
            let fresh = fresh.map(|(each, index)| json!({"index": index, "term": each[0], "command": each[1]}));
            now["entries"] = plus(&kept, &fresh.collect());
        }
        let event = json!({"now": now, "before": before, "is_storing": is_storing});
        self.node(node)["state"] = now;
        self.add("states", node, event);
    }
}
