"""Take the steps of one run."""

from bisect import bisect_left
from collections.abc import Sequence
from math import inf
from typing import Any

from counterpoint.hunter.adapter import WAIT_SECONDS_MAX, StuckError
from counterpoint.hunter.adapter.drivers import Call
from counterpoint.hunter.simulator.cluster import Cluster, Node, StorageCall
from counterpoint.hunter.simulator.effects import Effects
from counterpoint.hunter.simulator.network import Link, Message, new_tuple
from counterpoint.hunter.simulator.steps import ON_MESSAGES, Config, Do, Step
from counterpoint.hunter.simulator.system import System

Calls = list[tuple[Node, Call]]

_BYZANTINE_COUNTERPART = {Do.DROP: "withhold", Do.DUPLICATE: "replay", Do.REWRITE: "rewrite"}


class Execution:
    """One run, which starts with all nodes booted.

    Search, scenarios, shrinking and replay all take their steps here. A step is refused if it is not possible now, or
    needs a fault that the target does not promise to survive.
    """

    def __init__(self, system: System, config: Config, *, verbose: bool = False) -> None:
        self.system = system
        self.cluster = system.latest = cluster = Cluster(system.description, config, system.pack.view)
        self.effects = Effects(system, cluster, verbose=verbose)
        self.last_id = self._last_op = 0
        self.queued: list[tuple[Step, Node, Call, Message | None]] = []
        self._clocks: dict[Node, float] = {}
        """Where the queued steps will leave them."""
        self._may_queue = not verbose
        """A run for a trace takes its schedule step by step, so every finding is confirmed without the queue."""
        self._independent = system.independent_actions
        self._faults, self._network = system.faults, cluster.network
        settings = {"nodes": config.nodes, "knobs": config.knobs, "identities": config.identities, "verbose": verbose}
        system.driver.exchange([("reset", settings)])
        calls = [self._boot(node) for node in cluster.nodes]
        self._call(calls + self._notify([(a.number, b.number) for a in cluster.nodes for b in cluster.nodes], True), 0)

    def do(
        self,
        verb: str,
        node: Node | None = None,
        args: dict[str, Any] | None = None,
        cut: int | None = None,
        slow: bool = False,
    ) -> bool:
        """Take a new step, and return whether it was possible. A request gets the next `op`."""
        return self.take(self._new_step(verb, node, args, cut, slow))

    def _new_step(self, verb: str, node: Node | None, args: dict[str, Any] | None, cut: int | None, slow: bool) -> Step:
        if (action := self.system.pack.actions.get(verb)) and action.is_request:
            args = {**(args or {}), "op": self._last_op + 1}
        return new_tuple(Step, (self.last_id + 1, verb, node and node.number, None, None, args, cut, slow))

    def do_with(
        self,
        verb: str,
        message: Message,
        args: dict[str, Any] | None = None,
        cut: int | None = None,
        slow: bool = False,
    ) -> bool:
        return self.take(Step(self.last_id + 1, verb, message.receiver, message.sender, message.name, args, cut, slow))

    def do_with_call(self, verb: str, call: StorageCall, cut: int | None = None, slow: bool = False) -> bool:
        return self.take(Step(self.last_id + 1, verb, call.node, message=call.name, cut=cut, slow=slow))

    def queue(self, verb: str, node: Node, args: dict[str, Any], cut: int | None = None, slow: bool = False) -> None:
        """Like `do`, for a step whose outcome is not needed at once. See `queue_step`."""
        self.queue_step(self._new_step(verb, node, args, cut, slow))

    def queue_delivery(self, message: Message, slow: bool = False) -> None:
        """For a message from `Network.take`, whose receiver is up."""
        _, sender, receiver, name, _, _ = message
        self.last_id += 1
        step = new_tuple(Step, (self.last_id, Do.DELIVER, receiver, sender, name, None, None, slow))
        self.queued.append((step, self.cluster.nodes[receiver], self._delivery(message), message))

    def duplicate_in_hindsight(self, id: int, message: Message) -> bool:
        """Make the step that delivered it a `duplicate`, which no node can tell. It is then as from `Network.take`."""
        steps, link = self.cluster.steps, (message.sender, message.receiver)
        at = bisect_left(steps, id, key=lambda step: step.id)
        is_allowed = self._faults >= {Do.DUPLICATE, "reorder"} and link not in self._network.blocked
        if is_possible := is_allowed and at < len(steps) and steps[at].id == id:
            steps[at] = steps[at]._replace(do=Do.DUPLICATE)
        return is_possible

    def _delivery(self, message: Message) -> Call:
        _, sender, receiver, _, body, _ = message
        return "deliver", {"node": receiver, "sender": self.cluster.nodes[sender].identity, "body": body}

    def queue_step(self, step: Step) -> bool:
        """Like `take`. But a delivery, a timer, a wait or an independent action is only queued, since an exchange with
        the adapter costs more than a step. The cluster shows its outcome after `flush`, and is then just as `take`
        would have left it: only a halt or the end of the run can make such a step impossible."""
        cluster, args = self.cluster, step.args or {}
        node = cluster.nodes[number] if (number := step.node or 0) < len(cluster.nodes) else None
        if not (node and node.is_up and step.cut is None and self._may_queue) or cluster.is_over:
            return self.take(step)
        if step.do == Do.DELIVER:
            if (at := self._position(step)) is None or not self._is_open(step, node, at):
                return self.take(step)
            message = self._network.take((step.sender or 0, number), at)
            self.queued.append((step, node, self._delivery(message), message))
        elif (in_time := self._in_time(step, self._clocks.get(node, node.clock))) is not None:
            self._clocks[node] = in_time[1]["now"]
            self.queued.append((step, node, in_time, None))
        elif step.do in self._independent and args.get("op", inf) > self._last_op:
            self._last_op = args.get("op", self._last_op)
            self.queued.append((step, node, ("act", {"node": number, "name": step.do, "args": args}), None))
        else:
            return self.take(step)
        if step.id > self.last_id:
            self.last_id = step.id
        if args.get("early"):  # Only the reply tells where its clock stands.
            self.flush()
        return True

    def flush(self) -> None:
        """Take the queued steps, in one exchange."""
        queued, cluster, effects = self.queued, self.cluster, self.effects
        if not queued or cluster.is_over:
            queued.clear()
            return
        self.queued, self._clocks = [], {}
        halts, undelivered = Calls(), list[Message]()
        calls = [self._slowed(call) if step.slow else call for step, _, call, _ in queued]
        try:
            replies = self.system.driver.exchange(calls)
        except StuckError:
            cluster.steps += (each[0] for each in queued)  # It is stuck in one of them, and a replay needs that one.
            raise
        for (step, node, call, message), reply in zip(queued, replies, strict=False):
            if halts and not node.is_up:
                undelivered += [message] if message else []
                continue
            cluster.steps.append(step)
            if not message and call[0] == "act":
                self._begin_action(step, node)
            elif not message:
                node.clock = call[1]["now"]
            effects.absorb(node, reply, step.id)
            if effects.halted:
                halts += self._stop_halted()
            if step.slow:
                self._drop_idle_slow(step, node)
            if cluster.is_over:
                return
        for each in () if self.system.description.connections else reversed(undelivered):
            self._network.put_back(each)
        self._call(halts, cluster.steps[-1].id)

    def take(self, step: Step) -> bool:
        """Take a step if it is allowed, and return whether it was. A `cut` that is not allowed is left out, and so is a
        `slow` that leaves nothing pending."""
        cluster = self.cluster
        self.flush()
        if cluster.is_over or (step.node or 0) >= len(cluster.nodes):
            return False
        node = cluster.nodes[step.node or 0]
        if step.cut is not None and not ("crash_mid_step" in self._faults and self.may_crash(node)):
            step = step._replace(cut=None)
        cluster.steps.append(step)
        if step.do in ON_MESSAGES:
            calls = self._on_message(step, node)
        else:
            calls = self._VERBS.get(step.do, Execution._act)(self, step, node)
        if calls is None:
            cluster.steps.pop()
            return False
        self.last_id = max(self.last_id, step.id)
        is_at_node = len(calls) == 1 and calls[0][0] is node
        if step.slow and is_at_node and calls[0][1][0] not in ("boot", "crash"):
            calls = [(node, self._slowed(calls[0][1]))]
        if step.cut is not None and is_at_node:
            self._call_until_crash(step, node, calls[0][1])
        else:
            self._call(calls, step.id)
        if step.slow and step.cut is None:
            self._drop_idle_slow(step, node)
        return True

    def _slowed(self, call: Call) -> Call:
        return (call[0], call[1] | {"slow": True}) if "slow_storage" in self._faults else call

    def _drop_idle_slow(self, step: Step, node: Node) -> None:
        if node.is_up and all(each.name.origin != step.id for each in node.pending):
            self.cluster.steps[-1] = self.cluster.steps[-1]._replace(slow=False)

    def may_crash(self, node: Node) -> bool:
        if "crash" not in self._faults or not node.is_up:
            return False
        lost = {each.identity for each in self.cluster.nodes if each.is_faulty or not each.is_up or each is node}
        return "restart" in self._faults or len(lost) <= self.system.pack.tolerated(self.cluster.config.nodes)

    def may(self, verb: str, sender: Node) -> bool:
        """Whether this may be done to a message from `sender`: by the network, or by the sender if it is Byzantine."""
        by_network = verb == Do.DELIVER or (verb in self._faults and verb != Do.REWRITE)
        return by_network or (sender.is_faulty and _BYZANTINE_COUNTERPART[verb] in self._faults)

    def _call(self, calls: Calls, origin: int) -> None:
        if calls:
            for (node, _), reply in zip(calls, self.system.driver.exchange([call for _, call in calls]), strict=False):
                if node not in self.effects.halted:
                    self.effects.absorb(node, reply, origin)
            if self.effects.halted:
                self._call(self._stop_halted(), origin)

    def _stop_halted(self) -> Calls:
        halted, self.effects.halted = self.effects.halted, []
        return [call for node in dict.fromkeys(halted) for call in self._stop(node, mid_step=True)]

    def _call_until_crash(self, step: Step, node: Node, call: Call) -> None:
        """The library runs the whole step, but only its first effects are carried out."""
        reply = self.system.driver.exchange([call])[0]
        effects = reply.get("effects") or ()
        cut = (step.cut or 0) % (len(effects) + 1)
        self.cluster.steps[-1] = step._replace(cut=cut)
        self.effects.absorb(node, {**reply, "effects": effects[:cut], "state": None}, step.id)
        self.effects.halted.clear()
        self._call(self._stop(node, mid_step=True), step.id)

    def _on_message(self, step: Step, node: Node) -> Calls | None:
        link = (step.sender or 0, node.number)
        if (at := self._position(step)) is None or not self.may(step.do, sender := self.cluster.nodes[link[0]]):
            return None
        message = self._network.links[link][at]
        if step.do == Do.REWRITE:
            arguments = {"node": sender.number, "receiver": node.identity, "body": message.body}
            return [(sender, ("rewrite", arguments | {"seed": _args(step)["seed"]}))] if sender.is_up else None
        if step.do != Do.DROP and not self._is_open(step, node, at):
            return None
        if step.do != Do.DUPLICATE:
            self._network.take(link, at)
        return [] if step.do == Do.DROP else [(node, self._delivery(message))]

    def _position(self, step: Step) -> int | None:
        """That of the step's message on its link."""
        for at, message in enumerate(self._network.links.get((step.sender or 0, step.node or 0), ())):
            if message.name == step.message:
                return at
        return None

    def _is_open(self, step: Step, node: Node, position: int) -> bool:
        is_next = position == 0 or "reorder" in self._faults
        return is_next and node.is_up and (step.sender or 0, node.number) not in self._network.blocked

    def _pass_time(self, step: Step, node: Node) -> Calls | None:
        if not (node.is_up and (call := self._in_time(step, node.clock))):
            return None
        node.clock = call[1]["now"]
        return [(node, call)]

    def _in_time(self, step: Step, clock: float) -> Call | None:
        """The call for a timer or a wait that is allowed, at a node whose clock stands there."""
        description, node, args = self.system.description, step.node or 0, _args(step)
        if step.do == Do.TIMER and (timer := description.timers.get(args["name"])):
            return "timer", {"node": node, "name": args["name"], "now": clock + timer.seconds}
        if step.do == Do.ADVANCE and description.clock and 0 < args["seconds"] <= WAIT_SECONDS_MAX:
            return "advance", {"node": node, "now": round(clock + args["seconds"], 6), "early": bool(args.get("early"))}
        return None

    def _end_storage_call(self, step: Step, node: Node) -> Calls | None:
        """The writes land before the library hears of it. So with a `cut` of 0 they land, and it never hears."""
        call, ok = next((each for each in node.due() if each.name == step.message), None), step.do == Do.COMPLETE
        if call is None or not (ok or (call.fallible and "fail_storage" in self._faults)):
            return None
        node.pending.remove(call)
        if ok and call.writes:
            node.unsynced.append(call.writes.items())
            node.flush()
        return [(node, ("complete", {"node": node.number, "id": call.id, "ok": ok}))]

    def _act(self, step: Step, node: Node) -> Calls | None:
        cluster, args = self.cluster, _args(step)
        if step.do not in self.system.description.actions or not node.is_up:
            return None
        action = self.system.pack.actions[step.do]
        if (action.is_request and args["op"] in cluster.operations) or not action.is_possible(cluster, node, args):
            return None
        self._begin_action(step, node)
        return [(node, ("act", {"node": node.number, "name": step.do, "args": args}))]

    def _begin_action(self, step: Step, node: Node) -> None:
        args = _args(step)
        if self.system.pack.actions[step.do].is_request:
            self._last_op = max(self._last_op, args["op"])
            self.effects.invoke(node, step.do, args)
        self.effects.announce("acted", node, step.do, args)

    def _partition(self, step: Step, _: Node) -> Calls | None:
        cluster, args = self.cluster, _args(step)
        links = {
            (a, b) for a in args["peers"] for b in args["other_peers"] if a != b and max(a, b) < len(cluster.nodes)
        }
        if not args["one_way"]:
            links |= {(b, a) for a, b in links}
        links -= self._network.severed
        if not links or ("partition_one_way" if args["one_way"] else "partition") not in self._faults:
            return None
        self._network.sever(links)
        return self._notify(sorted(links), False)

    def _reconnect(self, step: Step, _: Node) -> Calls | None:
        links = sorted(self._network.severed)
        self._network.mend()
        return self._notify(links, True) if links else None

    def _crash(self, step: Step, node: Node) -> Calls | None:
        return self._stop(node, mid_step=False) if self.may_crash(node) else None

    def _die(self, step: Step, node: Node) -> Calls | None:
        """Where no node restarts, that is what a crash is. Here its peers notice at once."""
        nodes = self.cluster.nodes
        lost = {each.identity for each in nodes if each.is_faulty or each.is_gone or each is node}
        if node.is_gone or "restart" not in self._faults:
            return None
        if len(lost) > self.system.pack.tolerated(self.cluster.config.nodes):
            return None
        node.is_gone = True
        stopping = self._stop(node, mid_step=False) if node.is_up else []
        return stopping + self._notify([(peer.number, node.number) for peer in nodes], False)

    def _stop(self, node: Node, *, mid_step: bool) -> Calls:
        """Its peers notice the crash only at its restart, so what it has sent can still arrive until then."""
        node.is_up, node.pending = False, []
        if mid_step:
            self.cluster.crashed_mid_step.add(node)
        self.effects.announce("crashed", node, mid_step)
        if self.system.description.connections:
            for peer in self.cluster.nodes:
                self._network.take_all((peer.number, node.number))
        return [(node, ("crash", {"node": node.number}))]

    def _restart(self, step: Step, node: Node) -> Calls | None:
        if node.is_up or node.is_gone or "restart" not in self._faults:
            return None
        lose = min(_args(step).get("lose", 0), len(node.unsynced)) if "lose_unsynced" in self._faults else 0
        self.cluster.steps[-1] = step._replace(args={"lose": lose} if lose else None, cut=None)
        node.flush(lose=lose)
        return self._reboot(node)

    def _forget(self, step: Step, node: Node) -> Calls | None:
        if not (node.is_up and node.is_faulty and "forget" in self._faults):
            return None
        node.disk, node.unsynced = {}, []
        return self._stop(node, mid_step=False) + self._reboot(node)

    def _reboot(self, node: Node) -> Calls:
        inward = [(peer.number, node.number) for peer in self.cluster.nodes]
        outward = [(b, a) for a, b in inward]
        boot = self._boot(node)
        broken = [call for call in self._notify(inward + outward, False) if call[0] is not node]
        return [
            boot,
            *broken,
            *self._notify([link for link in inward + outward if link not in self._network.severed], True),
        ]

    def _boot(self, node: Node) -> tuple[Node, Call]:
        node.is_up, node.state = True, {}
        node.boots += 1
        self.effects.announce("booted", node)
        seed = (self.cluster.config.seed << 15) + (node.boots << 5) + node.number
        return node, ("boot", {"node": node.number, "disk": dict(node.disk), "seed": seed, "now": node.clock})

    def _notify(self, links: Sequence[Link], up: bool) -> Calls:
        """With connections, each link's sender hears that it was made or broken, and a break empties it."""
        if not self.system.description.connections:
            return []
        nodes, calls = self.cluster.nodes, Calls()
        for a, b in links:
            if not up:
                self._network.take_all((a, b))
            if a != b and nodes[a].is_up and (nodes[b].is_up or not up):
                calls.append((nodes[a], ("link", {"node": a, "peer": nodes[b].identity, "up": up})))
        return calls

    # Each makes the step's changes and returns the calls to the adapter, or returns `None` and changes nothing.
    _VERBS: Any = {  # noqa: RUF012
        Do.TIMER: _pass_time,
        Do.ADVANCE: _pass_time,
        Do.COMPLETE: _end_storage_call,
        Do.FAIL: _end_storage_call,
        Do.PARTITION: _partition,
        Do.RECONNECT: _reconnect,
        Do.CRASH: _crash,
        Do.DIE: _die,
        Do.RESTART: _restart,
        Do.FORGET: _forget,
    }


def _args(step: Step) -> dict[str, Any]:
    return step.args or {}
