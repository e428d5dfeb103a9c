"""Guide the search: remember how each situation of a cluster was reached, and go on from the rare ones.

A bug needs several rare things at once. A run from the start must be lucky in all of them, and a run from a
situation that has some of them only in the rest.
"""

import pickle
import zlib
from collections import Counter
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, field
from random import Random
from typing import Any, NamedTuple

from counterpoint.hunter.search.scheduler import Scheduler
from counterpoint.hunter.simulator.network import new_tuple
from counterpoint.hunter.simulator.steps import MessageName, Schedule, Step

_CANDIDATES = 12
"""A start is the best of so many that are drawn."""
_SITUATIONS_MAX = 20_000
_START_STEPS_MAX = 600
_FAMILY_SHIFT = 32

_Situation = tuple[str, int, Hashable]
"""What waits at a node if anything, which of the pack's pictures of it this is, and that picture."""


class Start(NamedTuple):
    """The first steps of a run."""

    packed: bytes
    """All of its schedule. It stays packed on its way through the main process."""
    length: int
    node: int
    """The one that is then in the situation."""
    waiting: str = ""
    """The type of the message or storage call that waits there, if the situation has one."""

    def schedule(self) -> Schedule:
        config, steps = pickle.loads(zlib.decompress(self.packed))
        return Schedule(config, tuple(map(_step_of, steps[: self.length])))


def packed(schedule: Schedule) -> bytes:
    """As plain tuples, which pickle several times as fast as named ones."""
    steps = [(*step[:4], step.message and (*step.message,), *step[5:]) for step in schedule.steps]
    return zlib.compress(pickle.dumps((schedule.config, steps)), 1)


def _step_of(plain: tuple[Any, ...]) -> Step:
    return new_tuple(Step, (*plain[:4], plain[4] and new_tuple(MessageName, plain[4]), *plain[5:]))


@dataclass
class Visits:
    """The situations that the runs of one job were in."""

    runs: Counter[_Situation] = field(default_factory=Counter)
    """How many were in each."""
    starts: dict[_Situation, Start] = field(default_factory=dict)
    """The shortest way to each."""

    def watch(self, scheduler: Scheduler, steps: int) -> None:
        """Take so many steps. What follows a violation is no start, or a known bug would crowd out the rest."""
        cluster, firsts = scheduler.cluster, dict[_Situation, tuple[int, int]]()
        seen = set[Hashable]()
        for _ in scheduler.pauses(steps):
            if not cluster.violations and (length := len(cluster.steps)) <= _START_STEPS_MAX:
                for waiting, node, pictures in _standings(scheduler):
                    if (waiting, pictures) not in seen:
                        seen.add((waiting, pictures))
                        for kind, picture in enumerate(pictures):
                            firsts.setdefault((waiting, kind, picture), (length, node))
        self.runs.update(firsts.keys())
        known = self.starts
        if shorter := {key: at for key, at in firsts.items() if key not in known or at[0] < known[key].length}:
            schedule = packed(Schedule(cluster.config, tuple(cluster.steps[: max(shorter.values())[0]])))
            known.update((situation, Start(schedule, *at, situation[0])) for situation, at in shorter.items())

    def numbered(self) -> list[tuple[int, int, Start]]:
        """Each situation as a number that no process or release changes, with its runs and its start."""
        return [(_number(situation), self.runs[situation], start) for situation, start in self.starts.items()]


def _standings(scheduler: Scheduler) -> list[tuple[str, int, tuple[Hashable, ...]]]:
    """Each node with the pack's pictures of it: alone, and with each type of message or storage call that waits."""
    cluster = scheduler.cluster
    each = cluster.view.situations()
    waiting = {(message.name.type, message.receiver) for message in scheduler.delays.waiting()}
    waiting.update((call.name.type, call.node) for node in cluster.nodes for call in node.pending)
    waiting.update(("", node) for node in range(len(each)))
    return [(type, node, tuple(each[node])) for type, node in sorted(waiting)]


def _number(situation: _Situation) -> int:
    """Its upper half is its family."""
    waiting, kind, _ = situation
    return zlib.crc32((waiting or str(kind)).encode()) << _FAMILY_SHIFT | zlib.crc32(repr(situation).encode())


class Corpus:
    """For each situation, how often it was visited, and a short way to it."""

    def __init__(self) -> None:
        self.runs = 0
        """How many have been made for it. The next search numbers its runs from there, and so repeats none."""
        self._families: dict[int, list[int]] = {}
        self._visits: dict[int, int] = {}
        self._starts: dict[int, Start] = {}

    def entries(self) -> Iterator[tuple[int, int, Start]]:
        return ((each, self._visits[each], self._starts[each]) for each in self._starts)

    def visit(self, situation: int, runs: int, start: Start) -> None:
        """A newer start replaces an older one unless it is much longer, so that the knobs keep changing."""
        if (known := self._starts.get(situation)) is None:
            if len(self._starts) == _SITUATIONS_MAX:
                return
            self._families.setdefault(situation >> _FAMILY_SHIFT, []).append(situation)
        self._visits[situation] = self._visits.get(situation, 0) + runs
        if known is None or start.length <= known.length * 1.2:
            self._starts[situation] = start

    def pick(self, random: Random) -> Start | None:
        """Mostly a rare situation with a short start. That counts as a visit, so one that leads nowhere fades.
        Each family gets the same share, or the one with the finest pictures would get all."""
        if not self._families:
            return None
        family = self._families[random.choice(sorted(self._families))]
        situation = min(random.choices(family, k=_CANDIDATES), key=self._cost)
        self._visits[situation] += 1
        return self._starts[situation]

    def _cost(self, situation: int) -> int:
        return (self._visits[situation] + 1) * (self._starts[situation].length + 50)
