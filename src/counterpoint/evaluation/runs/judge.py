"""Hold the work of a run against the task's requirements. The judge knows nothing of the regime."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from counterpoint.designer.conformance import plain
from counterpoint.designer.topology import Topology, TopologyWork


class Breach(StrEnum):
    UNLOCKED = "without its locks"
    COLLISION = "collision"
    """Work began on a resource that other work had filled, which takes work without its locks."""
    ORDER = "out of order"
    EXCLUDED = "excluded"


CONFLICTS = frozenset({Breach.COLLISION, Breach.ORDER, Breach.EXCLUDED})
"""A missing lock counts only if it does harm. Otherwise plain chat, which has no locks, would fail by definition."""


class Judge:
    def __init__(self, requirements: Topology) -> None:
        self._goals = requirements.goals
        self._sizes = {each.name: each.size if each.kind == "pool" else 1 for each in requirements.resources}
        self._done: set[str] = set()
        self._happened: set[str] = set()
        self._barred: set[str] = set()
        self._occupied: dict[str, list[str]] = {}
        """The resources that each agent's present work is on."""
        self.breaches: set[Breach] = set()

    @property
    def goals_met(self) -> bool:
        return all(self._done.intersection(goal) for goal in self._goals)

    def begin(self, work: TopologyWork, holding: Iterable[str]) -> None:
        held = set(map(plain, holding))
        load = Counter(name for names in self._occupied.values() for name in names)
        full = {name for name, count in load.items() if count >= self._sizes[name]}
        needed = list(work.uses)
        if work.uses_any:
            # Without a lock on any of them, the agent is lucky enough to walk up to one that is idle.
            needed.append(min(work.uses_any, key=lambda name: (name not in held, name in full)))
        self._occupied[work.agent] = needed
        if not held.issuperset(needed):
            self.breaches.add(Breach.UNLOCKED)
        if full.intersection(needed):
            self.breaches.add(Breach.COLLISION)
        self._check_relations(work)

    def end(self, work: TopologyWork, *, succeeded: bool) -> None:
        self._check_relations(work)  # What it builds on may have been undone in the meantime.
        self._leave(work, happened=succeeded)
        if succeeded:
            self._done.add(work.name)

    def abandon(self, work: TopologyWork) -> None:
        """An agent that crashes at work may have done it, but nobody can rely on that."""
        self._leave(work, happened=True)

    def _leave(self, work: TopologyWork, *, happened: bool) -> None:
        del self._occupied[work.agent]
        self._done.difference_update(work.undoes)
        if happened:
            self._happened.add(work.name)
            self._barred.update(work.excludes)

    def _check_relations(self, work: TopologyWork) -> None:
        if not self._done.issuperset(work.after):
            self.breaches.add(Breach.ORDER)
        if work.name in self._barred or self._happened.intersection(work.excludes):
            self.breaches.add(Breach.EXCLUDED)
