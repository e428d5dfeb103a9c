"""Moves that belong together, each made once the messages of the last are at rest.

Most hard bugs need a node that has missed something: an election, a compaction, a change of members. Moves that are
drawn one by one seldom get the others that far before the cut is mended, and often leave a run without a quorum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from counterpoint.hunter.search.moves import Moves
from counterpoint.hunter.simulator.cluster import Node
from counterpoint.hunter.simulator.steps import Do

_ERRANDS = (0, 1, 1, 2, 2, 3)
"""How many actions the others carry out during an absence."""
_DETOURS = (1, 2, 3, 5)
"""How many moves overtake a straggler."""
_TICKS_ALONE = (0, 0, 0, 1, 4)
"""How long they then stay without it, so that their calls to it time out."""
_TICKS_TO_CATCH_UP = 3


class Episode(ABC):
    """Each item of `stages` takes it one stage further. `actions` are those that it may draw."""

    def __init__(self, moves: Moves, actions: Sequence[str]) -> None:
        self._moves, self._actions, self._random = moves, actions, moves.random
        self._execution, self._cluster, self._pack = moves.execution, moves.cluster, moves.execution.system.pack
        self._present = self._random.sample(moves.cluster.nodes, len(moves.cluster.nodes))
        self.stages = self._stages()
        self.has_failed = False
        """At its end, a node that should have caught up has not."""

    @abstractmethod
    def _stages(self) -> Iterator[bool]: ...

    def end(self) -> None:  # noqa: B027
        """Undo what it has cut off, if its stages have not."""

    def _leader(self) -> Node | None:
        leaders = self._cluster.having(self._moves.lead)
        return next((each for each in self._present if each in leaders), None)

    def _elect(self) -> Iterator[bool]:
        """A node may refuse to vote until it has timed out itself, so each gets a turn."""
        voters = [each for each in self._present if each in self._cluster.view.voting and each.is_up]
        for node in [*voters, *voters[:1]]:
            if self._leader():
                return
            self._moves.time_out(node)
            yield True

    def _ask_leader(self, action: str) -> Iterator[bool]:
        """Some libraries pass a request on only at their next tick."""
        if leader := self._leader():
            sent = self._cluster.network.sent
            self._moves.act(action, leader)
            yield True
            if action == self._pack.probe and self._cluster.network.sent == sent:
                yield from self._tick_leader()

    def _tick_leader(self) -> Iterator[bool]:
        if leader := self._leader():
            self._moves.tick(leader)
            yield True


class Revival(Episode):
    """End all faults, elect a leader, and give it a request."""

    def _stages(self) -> Iterator[bool]:
        self._moves.mend()
        yield True
        yield from self._tick_leader()
        yield from self._elect()
        yield from self._ask_leader(self._pack.probe or "")


class Straggler(Episode):
    """Keep one type of message or storage call from a node, while the cluster goes on with that node in it."""

    def __init__(self, moves: Moves, actions: Sequence[str], node: Node, type: str) -> None:
        super().__init__(moves, actions)
        self._node, self._hold = node, {(type, node.number)}
        moves.delays.hold(self._hold)

    def _stages(self) -> Iterator[bool]:
        moves, random = self._moves, self._random
        for _ in range(random.choice(_DETOURS)):
            moves.dwell_on(self._node)
            if (roll := random.random()) < 0.3 or not self._actions:
                moves.time_out(moves.pick(moves.lead if roll < 0.15 else None))
                yield True
            else:
                yield from self._elect()
                yield from self._ask_leader(random.choice(self._actions))
            if random.random() < 0.3:
                yield from self._tick_leader()
        self.end()
        yield True

    def end(self) -> None:
        self._moves.delays.end(self._hold)


class Absence(Episode):
    """Cut a node off at once, let the others go on without it, and bring it back. Now and then do so again."""

    def __init__(self, moves: Moves, actions: Sequence[str], node: Node) -> None:
        super().__init__(moves, actions)
        self._node = node
        self._cut_off()

    def _cut_off(self) -> None:
        moves, faults, away = self._moves, self._execution.system.faults, [self._node]
        self._present = [each for each in self._cluster.nodes if each is not self._node]
        self._random.shuffle(self._present)
        if len(self._cluster.view.voting) > 4 and self._random.random() < 0.3:
            away.append(self._present.pop())
        self._draw_errands()
        self._links = {(a.number, b.number) for a in away for b in self._present}
        if (roll := self._random.random()) < 0.8:  # Otherwise it still hears the others.
            self._links |= {(b, a) for a, b in self._links}
        moves.delays.held_links |= self._links
        if roll < 0.15 and "crash" in moves.faults and "restart" in faults:
            self._execution.do(Do.CRASH, self._node)
        elif roll < 0.4 and "partition" in (faults if self._last_errands else moves.faults):
            one, other = (sorted(each.number for each in side) for side in (away, self._present))
            self._execution.do(Do.PARTITION, args={"peers": one, "other_peers": other, "one_way": False})

    def _stages(self) -> Iterator[bool]:
        yield from self._go_on_without()
        while self._random.random() < 0.25:
            self._cut_off()
            yield from self._go_on_without()
        for _ in range(_TICKS_TO_CATCH_UP):
            if not self._is_behind():
                return
            yield from self._tick_leader()
        self.has_failed = self._is_behind()

    def _is_behind(self) -> bool:
        view = self._cluster.view
        return self._node in view.voting and "behind" in view.traits and self._node in self._cluster.having("behind")

    def _go_on_without(self) -> Iterator[bool]:
        moves, node, random = self._moves, self._node, self._random
        if self._actions and random.random() < (0.8 if node in self._cluster.having(moves.lead) else 0.2):
            moves.act(random.choice(self._actions), node)
        if self._present and random.random() < 0.3:  # One of the others gets its last words.
            moves.delays.held_links -= (spared := {(node.number, self._present[-1].number)})
            yield True
            moves.delays.held_links |= spared
        if is_slow := random.random() < 0.3:
            moves.delays.hold_own_work(node)
        had_leader = self._leader()
        if 2 * sum(each in self._present for each in self._cluster.view.voting) > len(self._cluster.view.voting):
            yield from self._elect()
        # An election is enough to leave it behind.
        for name in self._errands if had_leader or random.random() < 0.7 else self._last_errands:
            yield from self._ask_leader(name)
        for _ in range(random.choice(_TICKS_ALONE)):
            yield from self._tick_leader()
        if random.random() < 0.2:
            moves.time_out(node)
        self.end()
        if not is_slow and random.random() < 0.25:
            moves.delays.hold_own_work(node)
        yield from self._tick_leader()
        if self._is_behind():
            yield from self._tick_leader()

    def _draw_errands(self) -> None:
        random, actions, probe = self._random, self._pack.actions, self._pack.probe
        errands = random.choices(self._actions, k=random.choice(_ERRANDS)) if self._actions else []
        self._last_errands = [name for name in self._actions if actions[name].leaves_behind and random.random() < 0.6]
        if self._last_errands and probe and random.random() < 0.7:
            errands.append(probe)
        self._errands = errands + self._last_errands

    def end(self) -> None:
        """What was held arrives now, or is lost, or is overtaken by later messages."""
        if self._node in self._present:
            return
        moves, network, roll = self._moves, self._cluster.network, self._random.random()
        self._execution.flush()
        held = [link for link in network.links if link in self._links]
        roll *= 0.75 if self._last_errands else 1
        if roll < 0.35 and "drop" in self._execution.system.faults:
            moves.drop(each for link in held for each in network.links[link])
        elif roll < 0.7 and moves.delays.may_overtake:
            moves.delays.late += (each for link in held for each in network.take_all(link))
        moves.delays.held_links -= self._links
        self._execution.do(Do.RECONNECT)
        moves.restart(self._node)
        moves.dwell_on(self._node)
        self._present.append(self._node)
