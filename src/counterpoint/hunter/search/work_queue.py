"""Decide which job comes next: more runs, shrinking a counterexample, or searching on from one.

Only the results of batches decide what is shrunk, and they are read in the order of the batches, whenever they come
back. So the same runs lead to the same jobs, with any number of workers. The numbers below are heuristics: they decide
how short the findings are and how soon they come, never whether a finding is true.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from counterpoint.hunter.scenarios.format import Scenario
from counterpoint.hunter.search.batches import Batch, Batches, Follow, SearchResult
from counterpoint.hunter.search.corpus import Corpus
from counterpoint.hunter.search.jobs import Confirm, Shrink
from counterpoint.hunter.search.known import KnownRuns
from counterpoint.hunter.search.triage import READABLE_STEPS, Bucket
from counterpoint.hunter.simulator.replay import Counterexample
from counterpoint.hunter.simulator.symptoms import Symptom

_STARTS = 3
"""How many counterexamples of a bucket are kept to shrink from."""
_SHORT_STEPS, _WAIT_PER_STEP, _WAIT_MAX = 15, 800, 200_000
"""A short counterexample shrinks faster and further than a long one. So before the first of a bucket is shrunk, the
search goes on for `_WAIT_PER_STEP` steps for each step beyond `_SHORT_STEPS`. Seconds would differ between machines."""
_MUCH_SHORTER = 0.6
"""A bucket is shrunk again from a start that has this share of the length of the last."""
_GROWTH, _GROWTH_OF_CONSEQUENCES = 4, 16
"""And when its hits have grown by this factor, since another start may have another cause. So the work on a bucket is
logarithmic in its hits. A violation that follows another is long and costly, and gets the larger factor."""
_FOLLOW_EVERY = 3
"""Searching on costs about a batch, so it is done only after every third shrink of a first violation."""
_FOLLOW_RUNS, _FOLLOW_SHARE = 40, 0.25
"""The runs of one such search, and the share of a limit on runs that is set aside for them all. It is handed out as
batches are read, so it does not depend on the workers. What is left at the end goes to further batches."""
_FOLLOW_UPS_MAX = 2
"""How many of the counterexamples that it meets are shrunk, besides those of violations that are new."""
_HURRY_FROM = 0.5
"""From this share of the budget on, no bucket waits for a shorter start, so that there is time to shrink it."""
_CREDIT_SECONDS_MAX = 5.0
"""Optional jobs get as much time as batches. They can save up no more than this, so batches never pause for long."""


class Task(NamedTuple):
    job: Batch | Shrink | Follow | Confirm
    known: frozenset[Bucket] | None = None
    """The buckets that had been hit when this was queued. `None` if no further job is to come of it."""
    follow_runs: int = 0

    is_urgent: bool = False
    """It comes before any further batch."""

    @property
    def is_owed(self) -> bool:
        """It must be done even if time is up."""
        return isinstance(self.job, Shrink) and self.job.is_new


@dataclass
class _BucketState:
    starts: list[Counterexample]
    """The shortest since the bucket was last shrunk."""
    steps_at_first_hit: int
    hits: int = 0
    shrinks: int = 0
    hits_at_last_shrink: int = 0
    length_at_last_shrink: int = 0
    common_faults: frozenset[str] | None = None
    """Those that all its hits have had."""

    def is_due(self, steps: int) -> bool:
        if not self.starts:
            return False
        best = self.starts[0]
        if not self.shrinks:
            return steps - self.steps_at_first_hit >= min((best.length - _SHORT_STEPS) * _WAIT_PER_STEP, _WAIT_MAX)
        growth = _GROWTH_OF_CONSEQUENCES if best.is_consequence else _GROWTH
        is_shorter = best.length < _MUCH_SHORTER * self.length_at_last_shrink
        return is_shorter or self.hits > growth * self.hits_at_last_shrink


class WorkQueue:
    """Hands out tasks with `next`, and takes their results with `done`."""

    def __init__(self, baseline: KnownRuns) -> None:
        self._baseline = baseline
        self._batches = Batches(0, 0, (), 0.0)
        self._runs_set_aside: int | None = 0
        self._urgent: deque[Task] = deque()
        self._optional: list[Task] = []
        self._lengths: dict[Symptom, int] = {}
        """The shortest that each cause was shrunk to. It decides only the order of the optional tasks."""
        self._buckets: dict[Bucket, _BucketState] = {}
        self._shrunk: set[Bucket] = set()
        self._causes: set[Symptom] = set()
        self._harms: dict[Symptom, Bucket] = {}
        """For each cause, the one harm that is shrunk even if other causes lead to it too."""
        self._started: deque[Batch] = deque()
        self._unread: dict[int, SearchResult] = {}
        self._steps_read = 0
        self._credit = 0.0
        """The seconds spent on batches, less those spent on optional tasks."""

    def begin(
        self, seed: int, runs_max: int | None, scenarios: Sequence[Scenario], directed: float, corpus: Corpus | None
    ) -> None:
        """Start a search. `runs_max` counts the runs of all its jobs."""
        self._runs_set_aside = aside = None if runs_max is None else int(runs_max * _FOLLOW_SHARE)
        self._batches = Batches(seed, runs_max and runs_max - (aside or 0), tuple(scenarios), directed, corpus)

    def stop(self) -> None:
        """Start no more batches."""
        self._batches.stop()
        self._runs_set_aside = 0

    @property
    def owed(self) -> int:
        """How many violations have been met, and have yet to be shrunk for the first time."""
        shrunk = set(self._shrunk)
        queued = sum(task.is_owed for task in (*self._urgent, *self._optional))
        return queued + sum(self._admit(bucket, shrunk) for bucket in self._buckets)

    @property
    def urgent(self) -> int:
        return len(self._urgent)

    def _admit(self, bucket: Bucket, shrunk: set[Bucket]) -> bool:
        """Add it, and say whether it could be a bug that none of the others shows. Any that a baseline lacks could."""
        has_news = bucket not in shrunk and (
            bool(self._baseline.buckets)
            or all(each.symptom != bucket.symptom for each in shrunk)
            or all(each.cause != bucket.cause for each in shrunk)
        )
        shrunk.add(bucket)
        return has_news

    def _unknown(self, found: SearchResult) -> dict[Bucket, Counterexample]:
        """The shortest of each bucket, of the counterexamples that the baseline does not cover."""
        shortest: dict[Bucket, Counterexample] = {}
        for bucket, example in sorted(
            found.examples.items(), key=lambda pair: (pair[1].is_consequence, pair[1].length)
        ):
            if not self._baseline.cover(bucket, example.symptoms):
                shortest.setdefault(bucket._replace(needs=frozenset()), example)
        return shortest

    def next(self, *, share_spent: float) -> Task | None:
        """`None` if there is nothing to do for now. `share_spent` is that of the time budget."""
        if share_spent > _HURRY_FROM:
            self._queue_unshrunk()
        if share_spent > 1 and not self._urgent:
            self._urgent += (task._replace(is_urgent=True) for task in self._optional if task.is_owed)
            self._optional = [task for task in self._optional if not task.is_owed]
        if self._urgent or share_spent > 1:
            return self._urgent.popleft() if self._urgent else None
        optional = self._optional
        if not (optional and self._credit > 0) and (batch := self._batches.next()):
            self._started.append(batch)
            return Task(batch)
        if not optional and not self._started and (self._queue_unshrunk() or self._release_runs()):
            return self.next(share_spent=share_spent)
        optional.sort(key=self._priority)
        return optional.pop(0) if optional else None

    def _release_runs(self) -> bool:
        if not self._runs_set_aside:
            return False
        self._batches.extend(self._runs_set_aside)
        self._runs_set_aside = 0
        return True

    def _take_runs(self) -> int:
        if self._runs_set_aside is None:
            return _FOLLOW_RUNS
        runs = min(_FOLLOW_RUNS, self._runs_set_aside)
        self._runs_set_aside -= runs
        return runs

    def _priority(self, task: Task) -> tuple[bool, bool, bool, int]:
        """First violations, above all those still too long to read. Then new ones, and of each the shortest."""
        assert isinstance(task.job, Shrink | Follow)
        example = task.job.example
        is_long = not example.is_consequence and self._lengths.get(example.cause, 0) > READABLE_STEPS
        return not is_long, example.is_consequence, not task.is_owed, example.length

    def done(self, task: Task, result: Any, seconds: float, *, was_late: bool) -> None:
        job, known, follow_runs, _ = task
        if not task.is_urgent:
            self._credit = min(self._credit + (seconds if isinstance(job, Batch) else -seconds), _CREDIT_SECONDS_MAX)
        if isinstance(job, Batch):
            self._unread[id(job)] = result
            while self._started and id(self._started[0]) in self._unread:
                self._read(self._unread.pop(id(self._started.popleft())))
        elif isinstance(job, Shrink):
            for example in result or ():
                self._lengths[example.cause] = min(example.length, self._lengths.get(example.cause, example.length))
            if was_late and result:
                self._queue(Task(Shrink(result[0])))
            if known is not None:
                start = result[0] if result else job.example
                self._queue(Task(Follow(f"{len(known)}/{job.example.length}", start, follow_runs), known))
        elif isinstance(job, Follow) and known is not None:
            new = [(bucket, example) for bucket, example in self._unknown(result).items() if bucket not in known]
            new.sort(key=lambda pair: (pair[1].violation.grade != "harm", pair[1].length))
            met = set(known)
            for number, (bucket, example) in enumerate(new):
                if (is_new := self._admit(bucket, met)) or number < _FOLLOW_UPS_MAX:
                    self._queue(Task(Shrink(example, is_new)))

    def _queue(self, task: Task) -> None:
        """A new cause is urgent. What else it breaks can wait, unless a baseline may lack that."""
        is_urgent = False
        if isinstance(task.job, Shrink) and task.is_owed:
            cause = task.job.example.cause
            is_urgent = cause not in self._causes or bool(self._baseline.buckets)
            self._causes.add(cause)
        (self._urgent if is_urgent else self._optional).append(task._replace(is_urgent=is_urgent))

    def _read(self, found: SearchResult) -> None:
        self._batches.read(found)
        self._steps_read += found.counts.steps
        for bucket, example in self._unknown(found).items():
            state = self._buckets.setdefault(bucket, _BucketState([], self._steps_read))
            state.hits += 1
            state.starts = sorted([*state.starts, example], key=lambda each: each.length)[:_STARTS]
        self._queue_shrinks([bucket for bucket, state in self._buckets.items() if state.is_due(self._steps_read)])
        for bucket, example in sorted(found.examples.items(), key=lambda pair: len(pair[0].needs)):
            if not (bucket.cause.detail or example.is_consequence or self._baseline.cover(bucket, example.symptoms)):
                self._compare_faults(bucket, example)

    def _compare_faults(self, bucket: Bucket, example: Counterexample) -> None:
        """Where only faults tell bugs apart, a hit without one that all others had may be another bug."""
        state, faults = self._buckets[bucket._replace(needs=frozenset())], bucket.needs - self._baseline.knobs
        common = faults if state.common_faults is None else state.common_faults
        state.common_faults = common & faults
        if state.shrinks and not common <= faults:
            self._queue(Task(Shrink(example)))

    def _queue_unshrunk(self) -> bool:
        self._queue_shrinks(buckets := [bucket for bucket, state in self._buckets.items() if not state.shrinks])
        return bool(buckets)

    def _queue_shrinks(self, buckets: list[Bucket]) -> None:
        starts = {bucket: self._buckets[bucket].starts for bucket in buckets}
        for bucket in sorted(buckets, key=lambda each: (len(starts[each][0].symptoms), starts[each][0].length)):
            state = self._buckets[bucket]
            (best, *spares), state.starts = state.starts, []
            state.shrinks += 1
            state.hits_at_last_shrink, state.length_at_last_shrink = state.hits, best.length
            is_first_harm = best.violation.grade == "harm" and self._harms.setdefault(bucket.cause, bucket) == bucket
            is_new = self._admit(bucket, self._shrunk)
            if best.is_consequence and not (is_new or is_first_harm or state.shrinks > 1):
                continue
            follows = not best.is_consequence and state.shrinks % _FOLLOW_EVERY == 1 and (is_new or state.shrinks > 1)
            is_known = self._baseline.have_cause(bucket.cause)
            job = Shrink(best, is_new, () if best.is_consequence or is_known else tuple(spares))
            runs = self._take_runs() if follows and not is_known else 0
            self._queue(Task(job, frozenset(self._buckets) if runs else None, runs))
