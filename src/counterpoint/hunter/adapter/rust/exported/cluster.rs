//! The network, the disks and the clocks of a cluster. It routes whatever the library really sends.

use std::collections::BTreeSet;
use std::rc::Rc;

use serde_json::{json, Map, Value};

use super::history::History;
use super::program::Program;
use super::values::*;

const WAVES_MAX: usize = 12;
const DELIVERIES_MAX: usize = 600;
const NO_STEP: &Value = &Value::Null;

/// A sender and a receiver.
type Link = (usize, usize);

/// A message on its way, or a storage call that has not returned.
struct Pending {
    link: Link,
    /// Its type, the step that caused it, and how many like it that step had caused before.
    name: Value,
    /// The `send` or the `begin`.
    effect: Value,
}

#[derive(Default)]
struct Machine {
    clock: f64,
    disk: Map<String, Value>,
    unsynced: Vec<Value>,
    calls: Vec<Rc<Pending>>,
    applied: Option<i64>,
}

impl Machine {
    fn sync(&mut self, lose: usize) {
        self.unsynced.truncate(self.unsynced.len().saturating_sub(lose));
        for writes in self.unsynced.drain(..) {
            self.disk.extend(writes.as_object().cloned().unwrap_or_default());
        }
        self.disk.retain(|_, value| !value.is_null());
    }
}

pub struct Cluster {
    pub history: History,
    pub adapter: Program,
    /// What the library said, if it panicked at an honest node.
    pub panic: Option<String>,
    pub is_over: bool,
    pub is_healing: bool,
    settings: Value,
    machines: Vec<Machine>,
    messages: Vec<Rc<Pending>>,
    severed: BTreeSet<Link>,
    origin: Value,
    rewrites: u64,
}

impl Cluster {
    /// With all nodes booted.
    pub fn new(settings: &Value, mut adapter: Program) -> Cluster {
        let (nodes, knobs, identities) = (&settings["nodes"], &settings["knobs"], &settings["identities"]);
        adapter
            .call(json!({"call": "reset", "nodes": nodes, "knobs": knobs, "identities": identities, "verbose": true}));
        let mut cluster = Cluster {
            history: History::new(settings),
            adapter,
            panic: None,
            is_over: false,
            is_healing: false,
            settings: settings.clone(),
            machines: items(identities).iter().map(|_| Machine::default()).collect(),
            messages: Vec::new(),
            severed: BTreeSet::new(),
            origin: json!(0),
            rewrites: 0,
        };
        (0..cluster.machines.len()).for_each(|node| cluster.history.node(node)["up"] = json!(true));
        (0..cluster.machines.len()).for_each(|node| cluster.boot(node));
        cluster.notify(&cluster.links(|_| true), true);
        cluster
    }

    /// Take a step at a node, unless it is not possible now. Returns whether it was.
    pub fn take(&mut self, step: &Value, node: usize) -> bool {
        let (verb, args) = (word(&step["do"]), merged(&step["args"], NO_STEP));
        self.origin = step["id"].clone();
        match verb.as_str() {
            "deliver" | "duplicate" | "drop" | "rewrite" => {
                let link = (number(&step["sender"]) as usize, node);
                let mut queue = self.messages.iter().filter(|each| each.link == link).cloned().enumerate();
                let Some((at, message)) = queue.find(|(_, each)| each.name == step["message"]) else { return false };
                return (at == 0 || self.has("reorders") || verb == "drop" || verb == "rewrite")
                    && self.route(step, &message);
            }
            "partition" => {
                let crosses =
                    |a, b| a != b && contains(&args["peers"], &json!(a)) && contains(&args["other_peers"], &json!(b));
                let mut cut = self.links(|(a, b)| crosses(a, b) || (!truth(&args["one_way"]) && crosses(b, a)));
                cut.retain(|link| self.severed.insert(*link));
                self.notify(&cut, false);
            }
            "reconnect" => {
                let mended = Vec::from_iter(std::mem::take(&mut self.severed));
                self.notify(&mended, true);
            }
            "die" => {
                self.history.node(node)["gone"] = json!(true);
                self.stop(node, false);
                self.notify(&self.links(|(_, b)| b == node), false);
            }
            "restart" => return self.restart(node, number(&args["lose"]) as usize),
            _ if !self.is_up(node) => return false,
            "crash" => self.stop(node, false),
            "forget" => {
                self.stop(node, false);
                self.machines[node] = Machine { clock: self.machines[node].clock, ..Machine::default() };
                self.restart(node, 0);
            }
            "timer" => {
                self.machines[node].clock += self.settings["timers"][word(&args["name"])].as_f64().unwrap();
                self.call(node, json!({"call": "timer", "name": args["name"], "now": self.machines[node].clock}), step);
            }
            "advance_clock" => {
                let now = rounded(self.machines[node].clock + args["seconds"].as_f64().unwrap());
                self.machines[node].clock = now;
                self.call(node, json!({"call": "advance", "now": now, "early": truth(&args["early"])}), step);
            }
            "complete_storage" | "fail_storage" => {
                let call = self.machines[node].calls.iter().find(|each| each.name == step["message"]).cloned();
                return call.is_some_and(|call| self.complete(step, &call, verb == "complete_storage"));
            }
            _ => {
                let kind = if contains(&self.settings["requests"], &step["do"]) { "requests" } else { "acts" };
                self.history.add(kind, node, json!({"action": verb, "args": args, "is_probe": self.is_healing}));
                self.call(node, json!({"call": "act", "name": verb, "args": args}), step);
            }
        }
        true
    }

    /// Deliver what is on its way in the order sent, finish storage calls, and restart the nodes that have halted.
    pub fn settle(&mut self) {
        self.origin = Value::Null;
        let mut left = DELIVERIES_MAX;
        for _ in 0..WAVES_MAX {
            let wave = Vec::from_iter(self.messages.iter().filter(|each| self.is_up(each.link.1)).take(left).cloned());
            left -= wave.len();
            for message in wave {
                if self.messages.iter().any(|each| Rc::ptr_eq(each, &message)) {
                    self.pass_on(&message);
                }
            }
        }
        for node in 0..self.machines.len() {
            for call in self.machines[node].calls.clone() {
                self.complete(NO_STEP, &call, true);
            }
            self.restart(node, 0);
        }
    }

    /// A Byzantine sender keeps to its conduct.
    fn pass_on(&mut self, message: &Rc<Pending>) {
        let ((sender, receiver), known) = (message.link, self.messages.len());
        let conduct = if self.history.is(sender, "honest") { String::new() } else { word(&self.settings["conduct"]) };
        self.rewrites += u64::from(conduct == "rewrite");
        if conduct == "replay" {
            self.route(&json!({"do": "duplicate"}), message);
        }
        let variants = match conduct.as_str() {
            "rewrite" if self.route(&json!({"do": "rewrite", "args": {"seed": self.rewrites}}), message) => {
                self.messages[known..].to_vec()
            }
            "withhold" => Vec::new(),
            "starve" if contains(&self.settings["starved"], &json!(receiver)) => Vec::new(),
            _ => vec![message.clone()],
        };
        if !variants.iter().any(|each| Rc::ptr_eq(each, message)) {
            self.route(&json!({"do": "drop"}), message);
        }
        for variant in variants {
            self.route(&json!({"do": "deliver"}), &variant);
        }
    }

    fn route(&mut self, step: &Value, message: &Rc<Pending>) -> bool {
        let ((sender, receiver), body, verb) = (message.link, &message.effect[3], &step["do"]);
        let identity = |node: usize| self.settings["identities"][node].clone();
        let (from, to) = (identity(sender), identity(receiver));
        if verb == "rewrite" {
            let call = json!({"call": "rewrite", "receiver": to, "body": body, "seed": step["args"]["seed"]});
            self.call(sender, call, NO_STEP);
            return self.is_up(sender);
        }
        let is_open = self.is_up(receiver) && (self.has("is_lossy") || !self.severed.contains(&message.link));
        if verb != "drop" && !is_open {
            return false;
        }
        if verb != "duplicate" {
            self.messages.retain(|each| !Rc::ptr_eq(each, message));
        }
        if verb != "drop" {
            self.call(receiver, json!({"call": "deliver", "sender": from, "body": body}), step);
        }
        true
    }

    /// The writes land before the library hears of it.
    fn complete(&mut self, step: &Value, call: &Rc<Pending>, ok: bool) -> bool {
        let (machine, writes, options) = (&mut self.machines[call.link.0], &call.effect[3], &call.effect[4]);
        let shares_queue = |other: &Pending| truth(&options["queue"]) && other.effect[4]["queue"] == options["queue"];
        let due = machine.calls.iter().find(|each| Rc::ptr_eq(each, call) || shares_queue(each));
        if !due.is_some_and(|each| Rc::ptr_eq(each, call)) || !(ok || truth(&options["fallible"])) {
            return false;
        }
        machine.calls.retain(|each| !Rc::ptr_eq(each, call));
        if ok && writes.as_object().is_some_and(|each| !each.is_empty()) {
            machine.unsynced.push(writes.clone());
            machine.sync(0);
        }
        self.call(call.link.0, json!({"call": "complete", "id": call.effect[1], "ok": ok}), step);
        true
    }

    fn boot(&mut self, node: usize) {
        let (known, machine) = (self.history.node(node), &mut self.machines[node]);
        let life = number(&known["life"]) + 1;
        (known["up"], known["life"], known["state"], machine.applied) = (json!(true), json!(life), json!({}), None);
        let seed = (number(&self.settings["seed"]) << 15) + (life << 5) + node as i64;
        let call = json!({"call": "boot", "disk": machine.disk, "seed": seed, "now": machine.clock});
        self.call(node, call, NO_STEP);
    }

    fn stop(&mut self, node: usize, mid_step: bool) {
        if self.is_up(node) && !self.is_over {
            self.history.node(node)["up"] = json!(false);
            self.machines[node].calls.clear();
            self.history.add("crashes", node, json!({"mid_step": mid_step}));
            self.empty(&self.links(|(_, b)| b == node));
            self.adapter.call(json!({"call": "crash", "node": node}));
        }
    }

    fn restart(&mut self, node: usize, lose: usize) -> bool {
        if self.is_up(node) || self.history.is(node, "gone") || !self.has("restarts") {
            return false;
        }
        let (inward, outward) = (self.links(|(a, b)| a != node && b == node), self.links(|(a, _)| a == node));
        self.machines[node].sync(lose);
        self.empty(&outward);
        self.boot(node);
        self.notify(&inward, false);
        let open = Vec::from_iter(inward.into_iter().chain(outward).filter(|link| !self.severed.contains(link)));
        self.notify(&open, true);
        true
    }

    /// A connection that breaks loses what was on its way.
    fn empty(&mut self, links: &[Link]) {
        if self.has("connections") {
            self.messages.retain(|each| !links.contains(&each.link));
        }
    }

    fn notify(&mut self, links: &[Link], up: bool) {
        self.empty(if up { &[] } else { links });
        for &(a, b) in links {
            if self.has("connections") && a != b && (self.is_up(b) || !up) {
                self.call(a, json!({"call": "link", "peer": self.settings["identities"][b], "up": up}), NO_STEP);
            }
        }
    }

    /// With a `cut`, the node crashes after that many of the call's effects.
    fn call(&mut self, node: usize, mut call: Value, step: &Value) {
        if self.is_over || !self.is_up(node) {
            return;
        }
        (call["node"], call["slow"]) = (json!(node), json!(truth(&step["slow"])));
        let reply = self.adapter.call(call);
        let (effects, cut) = (items(&reply["effects"]), step["cut"].as_u64());
        for effect in &effects[..cut.map_or(effects.len(), |cut| cut as usize % (effects.len() + 1))] {
            self.carry_out(node, effect);
        }
        if let Some(now) = reply["now"].as_f64() {
            self.machines[node].clock = self.machines[node].clock.min(rounded(now));
        }
        if cut.is_some() || effects.iter().any(|effect| effect[0] == "halt") {
            self.stop(node, true);
        } else {
            self.history.observe(node, &reply["state"], !self.machines[node].calls.is_empty());
        }
    }

    fn carry_out(&mut self, node: usize, effect: &Value) {
        let (has_gaps, machine) = (self.has("apply_gaps"), &mut self.machines[node]);
        match effect[0].as_str().unwrap_or_default() {
            "send" => {
                for link in self.links(|(a, b)| a == node && self.settings["identities"][b] == effect[1]) {
                    let is_cut = self.has("is_lossy") && self.severed.contains(&link);
                    if !is_cut && (self.is_up(link.1) || !self.has("connections")) {
                        self.messages.push(named(&self.messages, link, &self.origin, effect));
                    }
                }
            }
            "begin" => machine.calls.push(named(&machine.calls, (node, node), &self.origin, effect)),
            "write" => machine.unsynced.push(json!({word(&effect[1]): effect[2]})),
            "write_all" => machine.unsynced.push(effect[1].clone()),
            "sync" => machine.sync(0),
            kind @ ("apply" | "restore") => {
                let index = number(&effect[1]);
                let last = machine.applied.replace(index).filter(|_| kind == "apply" && has_gaps);
                for skipped in last.unwrap_or(index) + 1..index {
                    self.history.add("applies", node, json!({"index": skipped, "command": "nothing"}));
                }
                self.history.add("applies", node, json!({"index": index, "command": effect[2]}));
            }
            "result" => self.history.answer(node, &effect[1], &effect[2], &effect[3]),
            "note" => self.history.add("notes", node, json!({"kind": effect[1], "data": effect[2]})),
            "panic" => {
                let [said, place, stack] = [1, 2, 3].map(|at| word(&effect[at]));
                let text = format!("{} panicked at {place}: {said}\n{stack}", word(&self.history.node(node)["name"]));
                (self.is_over, self.panic) = (true, self.history.is(node, "honest").then_some(text));
            }
            _ => {}
        }
    }

    fn links(&self, test: impl Fn(Link) -> bool) -> Vec<Link> {
        let count = self.machines.len();
        (0..count * count).map(|at| (at / count, at % count)).filter(|link| test(*link)).collect()
    }

    fn has(&self, setting: &str) -> bool {
        self.settings[setting] == true
    }

    fn is_up(&self, node: usize) -> bool {
        self.history.is(node, "up")
    }
}

fn named(others: &[Rc<Pending>], link: Link, origin: &Value, effect: &Value) -> Rc<Pending> {
    let like = others.iter().filter(|each| each.link == link && each.name[0] == effect[2] && each.name[1] == *origin);
    Rc::new(Pending { link, name: json!([effect[2], origin, like.count()]), effect: effect.clone() })
}

fn rounded(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}
