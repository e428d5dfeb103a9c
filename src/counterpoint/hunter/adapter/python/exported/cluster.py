"""The network, the disks and the clocks of a cluster. It routes whatever the library really sends."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from .history import History
from .values import Record

Json = Mapping[str, Any]
Call = Callable[[str, Json], Json]
"""Makes one call on the adapter, and returns its reply."""

_WAVES_MAX, _DELIVERIES_MAX = 12, 600


@dataclass(eq=False)
class Pending:
    """A message on its way, or a storage call that has not returned."""

    sender: int
    receiver: int
    name: list[Any]
    """Its type, the step that caused it, and how many like it that step had caused before."""
    body: Any
    """For a storage call, its writes."""
    id: int = 0
    options: Json = field(default_factory=dict)


@dataclass
class Machine:
    clock: float = 0.0
    disk: dict[str, Any] = field(default_factory=dict)
    unsynced: list[Json] = field(default_factory=list)
    calls: list[Pending] = field(default_factory=list)
    applied: int | None = None

    def sync(self, lose: int = 0) -> None:
        for writes in self.unsynced[: max(len(self.unsynced) - lose, 0)]:
            self.disk = {key: value for key, value in {**self.disk, **writes}.items() if value is not None}
        self.unsynced = []


class Cluster:
    """Starts with all nodes booted."""

    def __init__(self, settings: Json, call: Call) -> None:
        self.history = History(settings)
        self.panic = ""
        """What the library said, if it panicked at an honest node."""
        self.is_over = self.is_healing = False
        self._settings, self._adapter, self._nodes = settings, call, self.history.run.nodes
        self._identities: list[int] = settings["identities"]
        self._all = range(len(self._identities))
        self._machines = [Machine() for _ in self._all]
        self._messages: list[Pending] = []
        self._severed: set[tuple[int, int]] = set()
        self._origin = self._rewrites = 0
        call("reset", {key: settings[key] for key in ("nodes", "knobs", "identities")} | {"verbose": True})
        for node in self._nodes:
            node.up = True
        for number in self._all:
            self._boot(number)
        self._notify([(a, b) for a in self._all for b in self._all], True)

    def take(self, step: Json) -> bool:
        """Take a step, unless it is not possible now. Return whether it was."""
        do, node, args = step["do"], step.get("node", 0), step.get("args", {})
        machine, self._origin = self._machines[node], step.get("id", -1)
        if do in ("deliver", "duplicate", "drop", "rewrite"):
            link = [each for each in self._messages if (each.sender, each.receiver) == (step["sender"], node)]
            message = next((each for each in link if each.name == step["message"]), None)
            return message is not None and self._route(step, message, is_oldest=message is link[0])
        if do == "partition":
            links = {(a, b) for a in args["peers"] for b in args["other_peers"] if a != b}
            links = (links if args["one_way"] else links | {(b, a) for a, b in links}) - self._severed
            self._severed |= links
            self._notify(sorted(links), False)
        elif do == "reconnect":
            links, self._severed = self._severed, set()
            self._notify(sorted(links), True)
        elif do == "die":
            self._nodes[node].gone = True
            self._stop(node, mid_step=False)
            self._notify([(peer, node) for peer in self._all], False)
        elif do == "restart":
            return self._restart(node, args.get("lose", 0))
        elif not self._nodes[node].up:
            return False
        elif do == "crash":
            self._stop(node, mid_step=False)
        elif do == "forget":
            self._stop(node, mid_step=False)
            machine.disk, machine.unsynced = {}, []
            self._restart(node, 0)
        elif do == "timer":
            machine.clock += self._settings["timers"][args["name"]]
            self._call(node, "timer", {"name": args["name"], "now": machine.clock}, step)
        elif do == "advance_clock":
            machine.clock = round(machine.clock + args["seconds"], 6)
            self._call(node, "advance", {"now": machine.clock, "early": bool(args.get("early"))}, step)
        elif do in ("complete_storage", "fail_storage"):
            call = next((each for each in machine.calls if each.name == step["message"]), None)
            return call is not None and self._complete(step, call, ok=do == "complete_storage")
        else:
            kind = "requests" if do in self._settings["requests"] else "acts"
            self.history.add(kind, node, action=do, args=args, is_probe=self.is_healing)
            self._call(node, "act", {"name": do, "args": args}, step)
        return True

    def settle(self) -> None:
        """Deliver what is on its way in the order sent, finish storage calls, and restart nodes that have halted."""
        self._origin, left = -1, _DELIVERIES_MAX
        for _ in range(_WAVES_MAX):
            for message in [each for each in self._messages if self._nodes[each.receiver].up][:left]:
                left -= 1
                if message in self._messages:
                    self._pass_on(message)
        for node, machine in enumerate(self._machines):
            for call in list(machine.calls):
                self._complete({}, call, ok=True)
            self._restart(node, 0)

    def _pass_on(self, message: Pending) -> None:
        """A Byzantine sender keeps to its conduct."""
        conduct = "honest" if self._nodes[message.sender].honest else self._settings["conduct"]
        if conduct == "replay":
            self._route({"do": "duplicate"}, message)
        variants, known = [message], len(self._messages)
        self._rewrites += conduct == "rewrite"
        if conduct == "rewrite" and self._route({"do": "rewrite", "args": {"seed": self._rewrites}}, message):
            variants = self._messages[known:]
        if conduct == "withhold" or (conduct == "starve" and message.receiver in self._settings["starved"]):
            variants = []
        if message not in variants:
            self._route({"do": "drop"}, message)
        for variant in variants:
            self._route({"do": "deliver"}, variant)

    def _route(self, step: Json, message: Pending, *, is_oldest: bool = True) -> bool:
        sender, receiver, do = message.sender, message.receiver, step["do"]
        if do == "rewrite":
            arguments = {"receiver": self._identities[receiver], "body": message.body, "seed": step["args"]["seed"]}
            self._call(sender, "rewrite", arguments)
            return bool(self._nodes[sender].up)
        is_open = self._nodes[receiver].up and (self._settings["is_lossy"] or (sender, receiver) not in self._severed)
        if do != "drop" and not (is_open and (is_oldest or self._settings["reorders"])):
            return False
        if do != "duplicate":
            self._messages = [each for each in self._messages if each is not message]
        if do != "drop":
            self._call(receiver, "deliver", {"sender": self._identities[sender], "body": message.body}, step)
        return True

    def _complete(self, step: Json, call: Pending, *, ok: bool) -> bool:
        """The writes land before the library hears of it."""
        machine, queue = self._machines[call.sender], call.options.get("queue")
        due = [each for each in machine.calls if each is call or (queue and each.options.get("queue") == queue)]
        if due[:1] != [call] or not (ok or call.options.get("fallible")):
            return False
        machine.calls.remove(call)
        if ok and call.body:
            machine.unsynced.append(call.body)
            machine.sync()
        self._call(call.sender, "complete", {"id": call.id, "ok": ok}, step)
        return True

    def _boot(self, node: int) -> None:
        known, machine = self._nodes[node], self._machines[node]
        known.up, known.life, known.state, machine.applied = True, known.life + 1, Record(), None
        seed = (self._settings["seed"] << 15) + (known.life << 5) + node
        self._call(node, "boot", {"disk": dict(machine.disk), "seed": seed, "now": machine.clock})

    def _stop(self, node: int, *, mid_step: bool) -> None:
        if self._nodes[node].up and not self.is_over:
            self._nodes[node].up, self._machines[node].calls = False, []
            self.history.add("crashes", node, mid_step=mid_step)
            self._break([(peer, node) for peer in self._all])
            self._adapter("crash", {"node": node})

    def _restart(self, node: int, lose: int) -> bool:
        if self._nodes[node].up or self._nodes[node].gone or not self._settings["restarts"]:
            return False
        inward, outward = [(peer, node) for peer in self._all], [(node, peer) for peer in self._all]
        self._machines[node].sync(lose)
        self._break(outward)
        self._boot(node)
        self._notify([link for link in inward if link not in outward], False)
        self._notify([link for link in inward + outward if link not in self._severed], True)
        return True

    def _break(self, links: list[tuple[int, int]]) -> None:
        """A connection that breaks loses what was on its way."""
        if self._settings["connections"]:
            self._messages = [each for each in self._messages if (each.sender, each.receiver) not in links]

    def _notify(self, links: list[tuple[int, int]], up: bool) -> None:
        self._break([] if up else links)
        for a, b in links:
            if self._settings["connections"] and a != b and (self._nodes[b].up or not up):
                self._call(a, "link", {"peer": self._identities[b], "up": up})

    def _call(self, node: int, name: str, arguments: Json, step: Json | None = None) -> None:
        """With a `cut`, the node crashes after that many of the call's effects."""
        if self.is_over or not self._nodes[node].up:
            return
        cut, slow = (step or {}).get("cut"), {"slow": True} if (step or {}).get("slow") else {}
        reply = self._adapter(name, {"node": node, **arguments, **slow})
        effects = reply.get("effects") or []
        for kind, *details in effects if cut is None else effects[: cut % (len(effects) + 1)]:
            self._carry_out(node, kind, details)
        self._machines[node].clock = min(round(reply.get("now", float("inf")), 6), self._machines[node].clock)
        if cut is not None or any(effect[0] == "halt" for effect in effects):
            self._stop(node, mid_step=True)
        else:
            self.history.observe(node, reply.get("state") or {}, is_storing=bool(self._machines[node].calls))

    def _carry_out(self, node: int, kind: str, details: list[Any]) -> None:
        machine = self._machines[node]
        if kind == "send":
            for peer in (each for each in self._all if self._identities[each] == details[0]):
                is_cut = self._settings["is_lossy"] and (node, peer) in self._severed
                if not is_cut and (self._nodes[peer].up or not self._settings["connections"]):
                    name = self._name(self._messages, node, peer, details[1])
                    self._messages.append(Pending(node, peer, name, details[2]))
        elif kind == "begin":
            id, type, writes, options = (details + [None] * 2)[:4]
            name = self._name(machine.calls, node, node, type)
            machine.calls.append(Pending(node, node, name, dict(writes or {}), id, options or {}))
        elif kind in ("write", "write_all"):
            machine.unsynced.append({details[0]: details[1]} if kind == "write" else details[0])
        elif kind == "sync":
            machine.sync()
        elif kind in ("apply", "restore"):
            if kind == "apply" and self._settings["apply_gaps"] and machine.applied is not None:
                for index in range(machine.applied + 1, details[0]):
                    self.history.add("applies", node, index=index, command="nothing")
            machine.applied = details[0]
            self.history.add("applies", node, index=details[0], command=details[1] if kind == "apply" else None)
        elif kind == "result":
            self.history.answer(node, *details)
        elif kind == "note":
            self.history.add("notes", node, kind=details[0], data=[*details, None][1])
        elif kind == "panic":
            self.is_over, (said, place) = True, [*details, ""][:2]
            if self._nodes[node].honest:
                self.panic = f"{self._nodes[node].name} panicked{place and f' at {place}'}: {said}"

    def _name(self, pending: list[Pending], sender: int, receiver: int, type: str) -> list[Any]:
        like = [each for each in pending if (each.sender, each.receiver) == (sender, receiver)]
        return [type, self._origin, sum(each.name[:2] == [type, self._origin] for each in like)]
