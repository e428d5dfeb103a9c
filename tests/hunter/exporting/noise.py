"""An adapter that does things at random, from few values. So it uses every effect, and breaks every invariant."""

from random import Random
from unittest.mock import patch

from hunter.systems import system_of

from counterpoint import Adapter, Clock, Description, Timer
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.simulator.cluster import Cluster
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.replay import finish, play
from counterpoint.hunter.simulator.steps import Config

PACKS = ("raft", "paxos", "bft", "dag")


class Noise(Adapter):
    def __init__(self, pack, seed):
        super().__init__()
        self.pack, self.seed = load_pack(pack), seed

    def describe(self):
        random, faults = Random(self.seed), set(self.pack.faults)
        links = random.choice([(), (), ("drop", "duplicate", "reorder"), ("drop",)])
        return Description(
            pack=self.pack.name,
            nodes=[4] if "twins" in faults else [2, 3],
            faults=faults - set(links),
            connections=len(links) == 3,
            timers={"election": Timer(seconds=1.5), "heartbeat": Timer(seconds=0.1, periodic=True)},
            clock=Clock(tick=0.3, timeout=1, recovery=1),
            actions=list(self.pack.actions),
            observes=set(self.pack.observations)
            | {"next_leader", "execute", "commit"} - random.choice([set(), {"forker"}]),
            apply_gaps=random.random() < 0.3,
        )

    def reset(self, nodes, knobs, identities, verbose):
        self.random, self.size, self.serial = Random(self.seed), nodes, 0
        self.requests, self.logs, self.states = {}, {}, {}

    def boot(self, node, disk, seed, now):
        self.logs[node], self.states[node] = None, {}
        self.do()

    def act(self, node, name, args):
        if "op" in args:
            self.requests.setdefault(args["op"], name)
        self.do()

    def advance(self, node, now, early):
        self.do()
        return now - 0.1 if early else None

    def do(self, **arguments):
        for _ in range(self.random.randrange(4)):
            self.serial += 1
            self.random.choice([self.message, self.message, self.store, self.serve, self.serve, self.tell, self.tell])()
        if self.is_slow and not any(effect[0] == "begin" for effect in self.effects):  # Or the step would lose `slow`.
            self.store()

    def deliver(self, node, sender, body):
        self.do()
        if self.random.random() < 0.03 and "restart" in self.pack.faults:
            self.halt("enough")

    timer = complete = link = rewrite = do

    def some(self, *values):
        """The first, most of the time."""
        return values[0] if self.random.random() < 0.7 else self.random.choice(values)

    def command(self):
        return self.random.choice([*list(self.requests)[:3], "members", "no-op"])

    def message(self):
        self.send(self.random.randrange(self.size), self.random.choice("ab"), self.serial)

    def store(self):
        self.serial += 1
        writes = {self.random.choice("xy"): self.some(self.serial, None)}
        if self.is_slow:
            self.begin(
                self.serial, "log", self.some(writes, {}), queue=self.some("q", ""), fallible=self.some(True, False)
            )
        else:
            self.random.choice([self.sync, lambda: self.write_all(writes), lambda: self.write(*writes.popitem())])()

    def serve(self):
        index, op = self.random.randint(1, 4), self.random.choice(list(self.requests) or [0])
        if self.random.random() < 0.6:
            writes = [each for each, name in self.requests.items() if name == "write"]
            value = self.random.choice([None, *writes]) if self.requests.get(op) == "read" else None
            self.result(op, self.some("ok", "failed", "unknown"), value)
        elif self.random.random() < 0.2:
            self.restore(index)
        else:
            self.apply(index, f"v{self.some(index, 1)}" if self.pack.name == "dag" else self.command())

    def tell(self):
        random, some, ops = self.random, self.some, list(self.requests)[:3]
        number, block = random.randint(1, 3), random.choice("ABC")
        if self.pack.name == "raft":
            self.note(
                *(("altered", random.choice([0, None])) if random.random() < 0.04 else ("leads", random.randint(1, 30)))
            )
        elif self.pack.name == "paxos":
            instance, deps = random.randint(1, 2), some([], [1], [2], None)
            value = {
                "instance": instance,
                "command": random.choice(ops or ["no-op"]),
                "deps": deps,
                "seq": some(None, 1),
            }
            notes = [("accept", value | {"ballot": [1, number]})] * 2 + [("commit", value)]
            notes += [("promise", {"instance": some(instance, None), "ballot": [1, number]})]
            self.note(*random.choice(notes + [("execute", op) for op in ops[:1] + ops[-1:]]))
        elif self.pack.name == "bft":
            vote = {
                "view": {"A": 1, "B": 2}.get(block, number),
                "block": block,
                "parent": "A" if block == "C" else None,
            }
            signers = some([0, 1, 2], [0, 1], [1, 1, 2])
            self.note(
                *random.choice([*[("vote", vote)] * 3, ("commit", vote), ("certificate", vote | {"signers": signers})])
            )
        elif self.pack.name == "dag":
            at = random.randint(1, 6)
            vertex = [f"v{at}", 1 + (at > 4), at % 3, ["v1", "v2", "v3" if at == 5 else "v4"] if at > 4 else []]
            self.note(
                *random.choice([*[("vertex", vertex)] * 4, ("anchor", [f"v{at}", number - 1]), ("forker", number)])
            )

    def observe(self, node):
        random, state = self.random, self.states[node]
        fields = {name: random.randint(1, 3) for name in ("term", "commit", "view", "lock", "decided", "buffered")}
        fields |= {"configured": random.randint(0, 1), "buffered_max": 2, "quorum": 2}
        if self.pack.name == "raft":
            fields |= {name: [random.randint(0, 3) for _ in range(self.size)] for name in ("match", "next")}
            fields |= {"role": random.choice(["leader", "follower"]), "vote": random.choice([None, 0, 1])}
            fields["voters"], fields["outgoing"] = self.some(list(range(self.size)), [0, 1]), self.some([], [1], [0, 1])
        changes = {name: value for name, value in fields.items() if name not in state or random.random() < 0.15}
        if self.pack.name == "raft" and (self.logs[node] is None or random.random() < 0.2):
            first, end = self.logs[node] or (1, 1)
            start, count = random.randint(first, end), random.randint(0, 2)
            first = self.some(first, first, start)
            entries = [[self.some(state.get("term", 1), 1, 2), self.some("members", "no-op")] for _ in range(count)]
            self.logs[node], changes["log"] = (first, start + count), [first, start, entries]
        state |= changes
        return changes


class Transcript(list):
    """Each call that is made through it, with its reply."""

    def __init__(self, exchange):
        self._exchange = exchange

    def exchange(self, calls):
        replies = self._exchange(calls)
        self += [({"call": name, **arguments}, reply) for (name, arguments), reply in zip(calls, replies, strict=True)]
        return replies

    def call(self, name, arguments):
        return self.exchange([(name, dict(arguments))])[0]


def take_any(execution, random):
    """Try one step of any kind. This is not the search's scheduler, so that a change of that changes no run here."""
    cluster, pack = execution.cluster, execution.system.pack
    node, how = random.choice(cluster.nodes), {"slow": random.random() < 0.1}
    how["cut"] = random.randrange(5) if random.random() < 0.03 else None
    kind = random.choice(["message"] * 6 + ["request"] * 3 + ["time", "time", "storage", "restart", "other"])
    if kind == "message" and (messages := sorted(cluster.network.messages())):
        verb = random.choice(["deliver"] * 6 + ["drop", "duplicate", "rewrite"])
        args, how = ({"seed": 1}, {}) if verb == "rewrite" else (None, how if verb != "drop" else {})
        execution.do_with(verb, random.choice(messages), args, **how)
    elif kind == "request":
        names = sorted(name for name, action in pack.actions.items() if action.is_request or random.random() < 0.1)
        name = random.choice(names)
        if node.is_up and (args := pack.actions[name].draw(cluster, node, random)) is not None:
            execution.do(name, node, args, **how)
    elif kind == "time":
        waits = [("timer", {"name": "election"}), ("advance_clock", {"seconds": 0.3, "early": random.random() < 0.5})]
        verb, args = random.choice(waits)
        execution.do(verb, node, args, **how)
    elif kind == "storage" and node.pending:
        execution.do_with_call(random.choice(["complete_storage", "fail_storage"]), random.choice(node.pending), **how)
    elif kind == "restart":
        execution.do(
            "restart",
            random.choice([each for each in cluster.nodes if not each.is_up] or [node]),
            {"lose": random.randrange(3)},
        )
    elif kind == "other":
        cut = {"peers": [node.number], "other_peers": [0, 1], "one_way": random.random() < 0.5}
        steps = [("crash", node), ("forget", node), ("partition", None, cut), ("reconnect",)]
        execution.do(*random.choice([*steps, *steps, ("die", node)]))


def noisy_run(pack, seed, *, steps):
    """A finished run with all faults, which goes on past any harm, and the calls that it made."""
    system, random = system_of(Noise(pack, seed)), Random(seed)
    config = Config(random.choice(system.description.nodes), {}, seed)
    if "twins" in system.faults:
        conduct = random.choice(["honest", "withhold", "starve", "replay", "rewrite"])
        config = config._replace(faulty=(random.randrange(4),), twins=random.random() < 0.5, conduct=conduct)
    with patch.object(Cluster, "is_over", property(lambda _: False, lambda *_: None), create=True):
        execution = Execution(system, config)
        for _ in range(steps):
            take_any(execution, random)
        transcript = Transcript(system.driver.exchange)
        with patch.object(system.driver, "exchange", transcript.exchange):
            return play(system, finish(execution, heals=False).schedule, verbose=True), transcript
