"""Decide what a search does next.

Only the batches decide what is looked into, and they are read in their own order, whenever they come back. So the
same runs lead to the same jobs, with any number of workers.
"""

from collections import Counter, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

from counterpoint.hunter.causes import Trail, trail_of
from counterpoint.hunter.jobs import Batch, Follow, Harvest, Job, Shrink
from counterpoint.hunter.simulator.parts import Signature
from counterpoint.hunter.simulator.replay import Case


class Errand(NamedTuple):
    job: Job[Any]
    known: frozenset[Trail] | None = None
    """What had been seen when this began. `None` if nothing is to follow from it."""
    is_urgent: bool = False
    """It shrinks the first sight of a breach, which must be reported even if time is up."""


class Agenda:
    def __init__(self) -> None:
        self._batches: Iterator[Batch] = iter(())
        self._urgent: deque[Errand] = deque()
        self._later: deque[Errand] = deque()
        self._sightings: Counter[Trail] = Counter()
        self._shortest: dict[Trail, Case] = {}
        self._started: deque[Batch] = deque()
        self._back: dict[int, Harvest] = {}
        self._balance = 0.0
        """The seconds spent on batches, less those spent on all else."""

    def begin(self, batches: Iterator[Batch]) -> None:
        self._batches = batches

    def next(self, *, is_late: bool) -> Errand | None:
        if self._urgent:
            return self._urgent.popleft()
        if is_late:
            return None
        if not (self._later and self._balance > 0) and (batch := next(self._batches, None)):
            self._started.append(batch)
            return Errand(batch)
        return self._later.popleft() if self._later else None

    def hear(self, errand: Errand, result: Any, seconds: float) -> None:
        job = errand.job
        if not errand.is_urgent:
            self._balance = min(self._balance + (seconds if isinstance(job, Batch) else -seconds), 5.0)
        if isinstance(job, Batch):
            self._back[id(job)] = result
            while self._started and id(self._started[0]) in self._back:
                batch = self._started.popleft()
                self._read(self._back.pop(id(batch)))
        elif isinstance(job, Shrink) and result and errand.known is not None:
            self._later.append(
                Errand(Follow(f"{len(errand.known)}/{len(job.case.run.steps)}", result[0]), errand.known)
            )
        elif isinstance(job, Follow) and errand.known is not None:
            news = [case for trail, case in result.cases.items() if trail not in errand.known]
            news.sort(key=lambda case: (case.breach.grade != "harm", len(case.run.steps)))
            seen = _signatures(errand.known)
            for case in news[:2]:
                self._queue(Errand(Shrink(case), is_urgent=case.breach.signature not in seen))

    def _read(self, harvest: Harvest) -> None:
        for case in sorted(harvest.cases.values(), key=lambda case: (case.root != case.breach, len(case.run.steps))):
            trail, is_new = trail_of(case), case.breach.signature not in _signatures(self._sightings)
            self._sightings[trail] += 1
            shortest = min(self._shortest.get(trail, case), case, key=lambda each: len(each.run.steps))
            self._shortest[trail] = shortest
            # Again after 2, 4, 8... batches: a shorter start shrinks further, and another may have another cause.
            count = self._sightings[trail]
            if count == 1 or (
                count.bit_count() == 1 and (trail.root == trail.signature or count.bit_length() % 3 == 1)
            ):
                known = frozenset(self._sightings) if trail.root == trail.signature else None
                self._queue(Errand(Shrink(self._shortest.pop(trail)), known, is_new))

    def _queue(self, errand: Errand) -> None:
        assert isinstance(errand.job, Shrink)
        case = errand.job.case
        if errand.is_urgent:
            self._urgent.append(errand)
        elif case.root == case.breach:
            self._later.appendleft(errand)
        else:
            self._later.append(errand)


def _signatures(trails: Any) -> set[Signature]:
    return {trail.signature for trail in trails}
