"""The requests that a healed cluster must serve, and which of them it has yet to."""

from itertools import islice
from random import Random
from typing import NamedTuple

from counterpoint.hunter.simulator.cluster import Node, Operation
from counterpoint.hunter.simulator.execution import Execution


class Lack(NamedTuple):
    """What keeps a healed cluster from passing."""

    how: str
    """For the signature."""
    problem: str


class Probes:
    """In this order: the pack's probe succeeds, every member catches up with it, a change of members that has begun
    ends, each of the pack's other probes succeeds somewhere, and every member answers the requests that the adapter
    says it answers everywhere."""

    def __init__(self, execution: Execution, probe: str, random: Random) -> None:
        self._execution, self._cluster, self._probe, self._random = execution, execution.cluster, probe, random
        description = self._cluster.description
        self._others = [name for name in execution.system.pack.other_probes if name in description.actions]
        self._everywhere = description.answered_everywhere
        self._asked: list[Operation] = []

    def lack(self) -> Lack | None:
        """`None` once all is served."""
        view, done = self._cluster.view, self._success(self._probe)
        if lagging := view.lagging(done) if done else view.behind_leader():
            return Lack("lagging", f"{', '.join(map(str, lagging))} never caught up with the others")
        if not done:
            return Lack("stalled", f"no {self._probe} succeeded")
        if changing := view.changing(done):
            return Lack("unfinished_change", f"{', '.join(map(str, changing))} never finished a change of members")
        for name in self._others:
            if not self._success(name):
                return Lack(f"no_{name}", f"no {name} succeeded")
        for name in self._everywhere:
            if silent := self._silent(name, done):
                return Lack(f"{name}_unanswered", f"{', '.join(map(str, silent))} never answered a {name}")
        return None

    def ask(self) -> None:
        """Send new requests for what is lacking. None while a member is behind its leader: it might end that stall."""
        known = len(self._cluster.operations)
        self._queue_requests()
        self._execution.flush()
        self._asked += islice(self._cluster.operations.values(), known, None)

    def _queue_requests(self) -> None:
        cluster, done = self._cluster, self._success(self._probe)
        if not done or cluster.view.lagging(done) or cluster.view.changing(done):
            if cluster.view.behind_leader():
                return
            trait = self._execution.system.pack.actions[self._probe].on
            honest = [node for node in cluster.having(trait) or cluster.having(None) if not node.is_faulty]
            self._ask(self._probe, self._random.choice(honest or cluster.honest()))
            return
        for name in dict.fromkeys([*self._others, *self._everywhere]):
            if name in self._others and not self._success(name):
                nodes = [node for node in cluster.honest() if node.is_up]
            else:
                nodes = self._silent(name, done) if name in self._everywhere else []
            for node in nodes:
                self._ask(name, node)

    def _ask(self, name: str, node: Node) -> None:
        cluster = self._cluster
        args = self._execution.system.pack.actions[name].draw(cluster, node, self._random)
        if args is not None:
            self._execution.queue(name, node, args)

    def _success(self, name: str) -> Operation | None:
        return next((each for each in self._asked if each.status == "ok" and each.action == name), None)

    def _silent(self, name: str, done: Operation) -> list[Node]:
        answered = {each.node for each in self._asked if each.action == name and each.returned is not None}
        return [node for node in self._cluster.view.members(done) if node not in answered]
