"""Moves that belong together, each made once the messages of the last are at rest.

Most hard bugs need a node that has missed something: an election, a compaction, a change of members. Moves that are
drawn one by one seldom get the others that far before the cut is mended, and often leave a run without a quorum.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from itertools import chain

from counterpoint.hunter.search.moves import Moves
from counterpoint.hunter.simulator.cluster import Node
from counterpoint.hunter.simulator.steps import Do

_ERRANDS = (0, 1, 1, 2, 2, 3)
"""How many actions the others carry out during an absence."""
_TICKS_ALONE = (0, 0, 0, 1, 4)
"""How long they then stay without it, so that their calls to it time out."""
_DETOURS = (1, 2, 3, 5)
"""How many moves overtake a straggler."""
_FLURRIES = (2, 3, 3, 4)
"""How many moves one has."""
_BACKLOGS = (0, 0, 1, 3, 3)
"""How many requests come first, so that a node which is slow at its own work has some."""
_TICKS_TO_CATCH_UP = 7
_OPEN_MAX = 3

Stages = Iterator["Episode | None"]
"""Each item is a stage. An episode among them is played before the next."""


class Episode(ABC):
    """`actions` are those that it may draw."""

    def __init__(self, moves: Moves, actions: Sequence[str]) -> None:
        self._moves, self._actions, self._random = moves, actions, moves.random
        self._execution, self._cluster, self._pack = moves.execution, moves.cluster, moves.execution.system.pack
        self._present = self._random.sample(moves.cluster.nodes, len(moves.cluster.nodes))
        self._probe = [probe] if (probe := self._pack.probe or "") in actions else []
        """The pack's, if it is among the actions."""
        self.stages = self._stages()
        self.rest = 1.0
        """Scales how seldom its next stage begins while messages are under way."""
        self.has_failed = False
        """At its end, the cluster looks stuck."""

    @abstractmethod
    def _stages(self) -> Stages: ...

    def begin(self) -> None:  # noqa: B027
        """What cannot wait for its first stage."""

    def end(self) -> None:  # noqa: B027
        """Undo what it has cut off, if its stages have not."""

    def _leader(self) -> Node | None:
        """Where there are several, one that the rest still follow."""
        leaders = [each for each in self._cluster.having(self._moves.lead) if each in self._present]
        followed = map(self._cluster.view.leader_of, self._present) if len(leaders) > 1 else ()
        return next((each for each in chain(followed, leaders) if each in leaders), None)

    def _elect(self) -> Stages:
        """A node may refuse to vote until it has timed out itself, so each gets two turns."""
        voters = [each for each in self._present if each in self._cluster.view.voting and each.is_up]
        for node in voters * 2:
            if self._leader():
                return
            self._moves.time_out(node)
            yield None

    def _ask_leader(self, action: str) -> Stages:
        """Some libraries pass a request on only at their next tick."""
        if leader := self._leader():
            sent = self._cluster.network.sent
            self._moves.act(action, leader)
            yield None
            if action == self._pack.probe and self._cluster.network.sent == sent:
                yield from self._tick_leader()

    def _tick_leader(self) -> Stages:
        if leader := self._leader():
            self._moves.tick(leader)
            yield None


class Episodes:
    """Those of a run that have begun and not ended. The latest goes on first, while what the others hold stays held."""

    def __init__(self) -> None:
        self.open: list[Episode] = []

    def begin(self, episode: Episode) -> None:
        """An absence ends when another episode begins, or few nodes would be left. A revival ends all."""
        for each in list(self.open):
            if not isinstance(each, Straggler) or isinstance(episode, Revival) or len(self.open) >= _OPEN_MAX:
                self.open.remove(each)
                each.end()
        self.open.append(episode)
        episode.begin()

    def go_on(self) -> bool:
        """Take a stage, and return whether an episode has failed."""
        episode = self.open[-1]
        for inner in episode.stages:
            if inner:
                self.begin(inner)
            return False
        return self.open.pop().has_failed


class Revival(Episode):
    """End all faults, elect a leader, and give it a request."""

    def _stages(self) -> Stages:
        self._moves.mend()
        yield None
        yield from self._tick_leader()
        yield from self._elect()
        yield from self._ask_leader(self._pack.probe or "")


class Regrowth(Episode):
    """End all faults, and take the first of the actions, which gives the cluster one more voter."""

    def _stages(self) -> Stages:
        self._moves.mend()
        yield None
        voters = len(self._cluster.view.voting)
        yield from self._ask_leader(self._actions[0])
        for _ in range(_TICKS_TO_CATCH_UP // 2):
            if len(self._cluster.view.voting) == voters:
                yield from self._tick_leader()


class Flurry(Episode):
    """A few actions and timeouts, mostly about one node, each while the messages of the last are still under way."""

    def begin(self) -> None:
        self.rest = 0.45

    def _stages(self) -> Stages:
        moves, random, node = self._moves, self._random, self._moves.pick(None)
        actions = [*self._actions, *moves.operations]
        for _ in range(random.choice(_FLURRIES)):
            moves.dwell_on(node)
            if (roll := random.random()) < 0.12 or not actions:
                moves.time_out(moves.pick(None))
            else:
                moves.act(random.choice(actions), node if roll < 0.25 else self._leader())
            yield None
        self.rest = 1.0
        yield None
        yield from self._tick_leader()


class Straggler(Episode):
    """Keep some types of message or storage call from a node, while the cluster goes on. Then let them go in turn."""

    def __init__(self, moves: Moves, actions: Sequence[str], node: Node, types: Sequence[str]) -> None:
        super().__init__(moves, actions)
        self._node, self._holds = node, {(type, node.number) for type in types}
        self._is_own_work = all(type in moves.delays.own_types for type in types)

    def begin(self) -> None:
        self._moves.delays.hold(self._holds)

    def _stages(self) -> Stages:
        for name in self._probe * self._random.choice(_BACKLOGS) * self._is_own_work:
            yield from self._ask_leader(name)
        for _ in range(self._random.choice(_DETOURS)):
            yield from self._detour()
        while self._random.random() < 0.7 and self._moves.let_pass(self._holds):
            yield None
            if self._random.random() < 0.2:
                yield from self._detour()
        self.end()
        yield None

    def _detour(self) -> Stages:
        """A node that is slow to store or apply still answers, so the others must mostly leave it behind."""
        moves, random = self._moves, self._random
        moves.dwell_on(self._node)
        if random.random() < (0.5 if self._is_own_work else 0.1):
            yield Absence(moves, self._actions, self._node, strands=random.random() < 0.5)
        elif (roll := random.random()) < 0.3 or not self._actions:
            moves.time_out(moves.pick(moves.lead if roll < 0.15 else None))
            yield None
        else:
            yield from self._elect()
            name = random.choice(self._actions)
            for each in [*self._probe, name] if self._pack.actions[name].leaves_behind else [name]:
                yield from self._ask_leader(each)
        if random.random() < 0.3:
            yield from self._tick_leader()

    def end(self) -> None:
        self._moves.delays.end(self._holds)


class Absence(Episode):
    """Cut a node off at once, let the others go on without it, and bring it back. Now and then, it or the leader is the
    next to go. If the others elect nobody, the node stays away for good."""

    def __init__(
        self, moves: Moves, actions: Sequence[str], node: Node, errand: str = "", *, strands: bool = False
    ) -> None:
        """`errand` is an action on that node, which the leader takes meanwhile. If it `strands` the node, the others
        are sure to drop what that has missed."""
        super().__init__(moves, actions)
        self._node, self._errand, self._strands = node, errand, strands

    def begin(self) -> None:
        moves, faults, away = self._moves, self._execution.system.faults, [self._node]
        self._present.remove(self._node)
        if len(voting := self._cluster.view.voting) > 4 and self._random.random() < 0.3:
            away.append(self._present.pop())
        if (others := [each for each in self._present if each not in voting]) and self._random.random() < 0.5:
            away += others  # Their answers must not count.
            self._present = [each for each in self._present if each in voting]
        self._draw_errands()
        self._links = {(a.number, b.number) for a in away for b in self._present}
        if (roll := self._random.random()) < 0.75:  # Otherwise it still hears the others.
            self._links |= {(b, a) for a, b in self._links}
        moves.delays.held_links |= self._links
        self._leaves_with_entries = 0.55 < roll < 0.75
        if roll < 0.12 and "crash" in moves.faults and "restart" in faults:
            self._execution.do(Do.CRASH, self._node)
        elif roll < 0.35 and "partition" in (faults if self._last_errands else moves.faults):
            one, other = (sorted(each.number for each in side) for side in (away, self._present))
            self._execution.do(Do.PARTITION, args={"peers": one, "other_peers": other, "one_way": False})

    def _stages(self) -> Stages:
        moves, random = self._moves, self._random
        if self._leaves_with_entries and self._probe and (leader := self._leader()):
            yield from self._leave_with_entries(leader)
        else:
            yield from self._leave()
        had_leader, voting = self._leader(), self._cluster.view.voting
        if 2 * sum(each in self._present and each.is_up for each in voting) > len(voting):
            yield from self._elect()
            is_stuck = not self._leader() and moves.is_calm(self._links)
            self.has_failed = is_stuck and self._execution.do(Do.DIE, self._node)
        if self.has_failed:
            return
        # An election is enough to leave it behind.
        yield from self._go_on_without(self._errands if had_leader or random.random() < 0.7 else self._last_errands)
        self.end()
        if random.random() < 0.15 and (leader := self._leader()):
            yield Absence(moves, self._actions, leader)
        else:
            yield from self._catch_up()

    def _leave(self) -> Stages:
        moves, node, random = self._moves, self._node, self._random
        if self._actions and random.random() < (0.8 if node in self._cluster.having(moves.lead) else 0.2):
            moves.act(random.choice(self._probe if self._probe and random.random() < 0.5 else self._actions), node)
        if self._present and random.random() < 0.3:  # One of the others gets its last words.
            moves.delays.held_links -= (spared := {(node.number, self._present[-1].number)})
            yield None
            moves.delays.held_links |= spared

    def _leave_with_entries(self, leader: Node) -> Stages:
        """It gets them first. The leader does not hear that it has them, nor it that they are committed."""
        delays, spared = self._moves.delays, {(leader.number, self._node.number)}
        paused = {(leader.number, each.number) for each in self._present if each is not leader}
        self._links |= paused
        delays.held_links = (delays.held_links | paused) - spared
        for name in self._probe * 2:
            yield from self._ask_leader(name)
        self._links -= paused
        delays.held_links = (delays.held_links - paused) | spared
        yield None
        if self._random.random() < 0.6:
            self._errands = self._last_errands

    def _go_on_without(self, errands: Sequence[str]) -> Stages:
        moves, random = self._moves, self._random
        is_about_it = random.random() < 0.5
        for name in errands:
            if is_about_it or name == self._errand:
                moves.dwell_on(self._node)
            yield from self._ask_leader(name)
        for _ in range(random.choice(_TICKS_ALONE)):
            yield from self._tick_leader()
        if self._last_errands and self._node.is_up and "stranded" in self._cluster.view.traits:
            yield from self._strand()
        if random.random() < 0.25 and (leader := self._leader()) and moves.bounce(leader):
            yield None
            yield from self._elect()
        if random.random() < (0.5 if self._node in self._cluster.having(moves.lead) else 0.15):
            yield from self._ask_while_away()
        if random.random() < 0.2:
            moves.time_out(self._node)

    def _ask_while_away(self) -> Stages:
        """It does not know what it has missed, and old messages may make it feel sure."""
        actions = self._pack.actions
        if requests := [name for name in self._actions if not (actions[name].on or actions[name].is_rare)]:
            for name in self._probe if self._node in self._cluster.having(self._moves.lead) else ():
                yield from self._ask_leader(name)
            self._moves.act(self._random.choice(requests), self._node)
            yield None
            if self._random.random() < 0.5:
                self._moves.deliver_stale(self._node)
                yield None

    def _strand(self) -> Stages:
        """A library may keep some of its log, or all that a call under way still needs."""
        for _ in range(2):
            for _ in range(3 if self._cluster.description.clock else 0):
                if self._errand or not self._is("stranded"):  # One that is being added may be so from the start.
                    yield from self._tick_leader()
            if self._is("stranded") or self._random.random() < 0.3:
                return
            for name in (*self._probe, *self._last_errands):
                yield from self._ask_leader(name)

    def _catch_up(self) -> Stages:
        """The first messages after an absence are unusual, such as rejections. Now and then they come last."""
        moves, node, leader = self._moves, self._node, self._leader()
        ends = self._random.sample([node, leader], 2) if leader and leader is not node else []
        if is_flaky := ends and moves.delays.may_overtake and self._random.random() < 0.35:
            moves.delays.flaky = (ends[0].number, ends[1].number)
        for tick in range(_TICKS_TO_CATCH_UP):
            yield from self._tick_leader()
            may_wait = self._moves.is_calm() or tick < (4 if self._is("stranded") else 1)
            if not (self._is_behind() and may_wait):
                break
        else:
            self.has_failed = not is_flaky
        if is_flaky:
            moves.delays.flaky = None
            moves.deliver_stale(ends[1])
            yield None
        if not self.has_failed and self._random.random() < 0.2:
            yield Absence(self._moves, self._actions, self._node)

    def _is_behind(self) -> bool:
        view = self._cluster.view
        return self._is("behind") if self._node in view.voting else self._node in view.behind_leader()

    def _is(self, trait: str) -> bool:
        return trait in self._cluster.view.traits and self._node in self._cluster.having(trait)

    def _draw_errands(self) -> None:
        random, actions = self._random, self._pack.actions
        errands = random.choices(self._actions, k=random.choice(_ERRANDS)) if self._actions else []
        errands = [] if self._strands else errands
        leaving_behind = [name for name in self._actions if actions[name].leaves_behind]
        self._last_errands = [name for name in leaving_behind if self._strands or random.random() < 0.6]
        if self._last_errands and (self._strands or random.random() < 0.7):
            errands += self._probe
        random.shuffle(errands)
        if self._errand:
            errands.insert(len(errands) if random.random() < 0.5 else random.randint(0, len(errands)), self._errand)
        self._errands = errands + self._last_errands

    def end(self) -> None:
        """What was held arrives now, or is lost, or is overtaken by later messages."""
        if self._node in self._present:
            self._moves.delays.flaky = None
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
