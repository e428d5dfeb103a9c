"""The jobs that make runs, and what they give back."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import takewhile
from random import Random
from typing import Any

from counterpoint.hunter.adapter import StuckError
from counterpoint.hunter.scenarios.format import Scenario
from counterpoint.hunter.search import director
from counterpoint.hunter.search.corpus import Corpus, Start, Visits
from counterpoint.hunter.search.scheduler import VOTERS_MIN, Scheduler
from counterpoint.hunter.search.triage import Bucket, bucket_of
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.recipes import abandoned_recipe
from counterpoint.hunter.simulator.replay import Counterexample, finish, take_all
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.workers.parent import IsLate

_RUNS_PER_BATCH = 40
_HEALING_SHARE, _LOSING_SHARE, _EARLY_LOSS_SHARE = 0.6, 0.3, 0.12
"""The shares of all runs that end by healing, that do so without a minority, and that lose it before their end."""
_SILENCE_SHARE = 0.6
"""The share of healings before which all messages are lost, so that the nodes must see by themselves what is amiss."""
_GUIDED_SHARE = 0.25
"""The share of runs that go on from a start in the corpus."""
_BRANCH_SHARES = (0.03, 0.15, 0.3, 0.5)
"""How long they go on, as a share of a whole run. The shortest ask whether the cluster gets out of that situation."""
_NEW_KNOB_SHARE = 0.2
"""The share of them in which one knob is drawn anew. The start then mostly leads to the same situation."""
_DRAWS_MAX = 3
_AHEAD, _AHEAD_MAX = 4, 1_024
_ABANDONED_MAX = 5
"""After so many, a job leaves out its other runs. It can take seconds to tell that a node is stuck."""
_AT_MOST_ONE = bytes([0, *[1] * 255])


def flags_of(counts: bytes) -> int:
    """What `Driver.reached` gives, in the form of `Counts.reached`."""
    return int.from_bytes(counts.translate(_AT_MOST_ONE), "little")


@dataclass
class Counts:
    runs: int = 0
    steps: int = 0
    coverage: Counter[str] = field(default_factory=Counter)
    phases: Counter[tuple[str, int]] = field(default_factory=Counter)
    """How many runs of a scenario completed so many of its phases."""
    hits: Counter[str] = field(default_factory=Counter)
    """How many runs of a scenario broke the invariant that it expects."""
    abandoned: Counter[str] = field(default_factory=Counter)
    """How many runs a node was stuck in, by the reason."""
    stuck: dict[str, tuple[str, dict[str, Any] | None]] = field(default_factory=dict)
    """For each of those reasons, the stack and the recipe of one run."""
    reached: int = field(default=0, repr=False)
    """Byte n, from the lowest, is 1 if the library has run its point n."""

    def __iadd__(self, other: "Counts") -> "Counts":
        self.runs += other.runs
        self.steps += other.steps
        self.coverage.update(other.coverage)
        self.phases.update(other.phases)
        self.hits.update(other.hits)
        self.abandoned.update(other.abandoned)
        self.stuck = other.stuck | self.stuck
        self.reached |= other.reached
        return self


@dataclass
class SearchResult:
    counts: Counts = field(default_factory=Counts)
    examples: dict[Bucket, Counterexample] = field(default_factory=dict)
    """The shortest of each bucket, not yet shrunk."""
    visits: list[tuple[int, int, Start]] = field(default_factory=list)
    """For `Corpus.visit`."""

    def runs(self, system: System, seeds: Iterator[Random], run: Callable[[int, Random], None]) -> "SearchResult":
        """Make a run for each seed. One in which a node is stuck is left out, with all that it found."""
        counts = self.counts
        for number, random in enumerate(seeds):
            try:
                run(number, random)
            except StuckError as error:
                counts.abandoned[error.reason] += 1
                counts.stuck.setdefault(error.reason, (error.message.partition("\n")[2], abandoned_recipe(system)))
                if counts.abandoned.total() >= _ABANDONED_MAX:
                    break
        counts.reached = flags_of(system.driver.reached())
        return self

    def search(self, scheduler: Scheduler, steps: int, visits: Visits | None = None) -> None:
        """Take so many more steps, heal in some of the runs, and add the run to this."""
        ending = scheduler.random.random()
        if ending < _EARLY_LOSS_SHARE:
            scheduler.lose_minority_after(scheduler.random.randint(0, steps))
        if visits is None:
            scheduler.run(steps)
        else:
            visits.watch(scheduler, steps)
        if scheduler.is_stuck:
            ending = _LOSING_SHARE
        if ending < _LOSING_SHARE:
            scheduler.moves.lose_minority()
        if ending < _HEALING_SHARE and scheduler.random.random() < _SILENCE_SHARE:
            scheduler.moves.drop(scheduler.cluster.network.messages())
        finished = finish(scheduler.execution, heals=ending < _HEALING_SHARE)
        cluster, counts = scheduler.cluster, self.counts
        counts.runs += 1
        counts.steps += len(cluster.steps)
        counts.coverage.update(cluster.coverage)
        counts.coverage.update(step.do for step in cluster.steps)
        for example in finished.examples().values():
            bucket = bucket_of(scheduler.execution.system.pack, cluster.description, example)
            if example.length < self.examples.setdefault(bucket, example).length:
                self.examples[bucket] = example


@dataclass(frozen=True)
class Batch:
    """Some numbered runs. The hunt's seed, a run's number and its start decide all of that run."""

    seed: int
    numbers: range
    scenarios: tuple[Scenario, ...]
    directed: float
    """The share of runs that follow a scenario."""
    starts: tuple[Start | None, ...] | None = None
    """For a guided search: where each run goes on from, or `None` for one that starts afresh."""

    def __call__(self, system: System, is_late: IsLate) -> SearchResult:
        found, visits = SearchResult(), None if self.starts is None else Visits()

        def run(number: int, random: Random) -> None:
            if self.starts and (start := self.starts[number]):
                scheduler = Scheduler(_after(start, system, random), random, start.node, start.waiting)
                found.search(scheduler, int(random.choice(system.run_lengths) * random.choice(_BRANCH_SHARES)), visits)
                return
            scenario = random.choice(self.scenarios) if self.scenarios and random.random() < self.directed else None
            execution = Execution(system, director.draw_config(system, scenario, random)) if scenario else None
            scheduler = Scheduler(execution or _afresh(system, random), random)
            steps = random.choice(system.run_lengths) * min(scheduler.cluster.config.nodes, VOTERS_MIN) // VOTERS_MIN
            if scenario:
                found.counts.phases[scenario.name, director.Director(scheduler).play(scenario)] += 1
                scheduler.allow_drawn()
                steps //= 3
            found.search(scheduler, steps, visits)
            if scenario and any(each.invariant == scenario.expect for each in scheduler.cluster.violations):
                found.counts.hits[scenario.name] += 1

        found.runs(system, _seeds(self.seed, self.numbers, is_late), run)
        found.visits = visits.numbered() if visits else []
        return found


def _afresh(system: System, random: Random) -> Execution:
    """A cluster that cannot spare a voter shows less, and a larger one costs more. So those are mostly drawn again.
    One that has too few voters because some nodes start outside it mostly gets more nodes."""
    sizes = system.description.nodes
    has_choice = min(sizes) <= VOTERS_MIN <= max(sizes)
    for _ in range(_DRAWS_MAX):
        execution = Execution(system, config := system.draw_config(random))
        outside = config.nodes - len(execution.cluster.view.voting)
        if outside and config.nodes < VOTERS_MIN + outside in sizes and random.random() < 0.7:
            execution = Execution(system, config._replace(nodes=VOTERS_MIN + outside))
        if not has_choice or len(execution.cluster.view.voting) == VOTERS_MIN or random.random() < 0.3:
            break
    return execution


def _after(start: Start, system: System, random: Random) -> Execution:
    config, steps = start.schedule()
    if config.knobs and random.random() < _NEW_KNOB_SHARE:
        name = random.choice(list(config.knobs))
        config = config._replace(knobs=config.knobs | {name: random.choice(system.description.knobs[name])})
    execution = Execution(system, config)
    take_all(execution, steps, loosely=True)
    return execution


@dataclass(frozen=True)
class Follow:
    """Search on from the end of a counterexample for harm, and from part of the way for variants."""

    seed: str
    example: Counterexample
    runs: int

    def __call__(self, system: System, is_late: IsLate) -> SearchResult:
        found, (config, steps) = SearchResult(), self.example.schedule

        def run(number: int, random: Random) -> None:
            is_variant = self.example.violation.grade == "harm" or number % 4 == 0
            execution = Execution(system, config)
            take_all(execution, steps[: random.randint(len(steps) // 2, len(steps))] if is_variant else steps)
            scheduler = Scheduler(execution, random)
            if not is_variant and number % 4 != 2:  # Harm needs a client, and what is amiss may soon be mended.
                scheduler.moves.probe_leaders()
            found.search(scheduler, random.choice(system.run_lengths) // 2)

        return found.runs(system, _seeds(self.seed, range(self.runs), is_late), run)


def _seeds(seed: int | str, numbers: range, is_late: IsLate) -> Iterator[Random]:
    return (Random(f"{seed}/{number}") for number in takewhile(lambda _: not is_late(), numbers))


class Batches:
    """The batches of one search, in order. Give `read` their results in the same order."""

    def __init__(
        self,
        seed: int,
        runs_max: int | None,
        scenarios: tuple[Scenario, ...],
        directed: float,
        corpus: Corpus | None = None,
    ) -> None:
        self._seed, self._runs_max, self._scenarios, self._directed = seed, runs_max, scenarios, directed
        self._runs = self._planned = self._read = 0
        self._corpus = corpus or Corpus()
        self._first, self._random = self._corpus.runs, Random(f"{seed}/{self._corpus.runs}/starts")
        self._is_guided = not scenarios or directed < 1
        self._plans: deque[tuple[Start | None, ...]] = deque()
        self._plan()

    def next(self) -> Batch | None:
        """`None` after the last, and while the next one depends on a result that has not been read."""
        size = _RUNS_PER_BATCH if self._runs_max is None else min(_RUNS_PER_BATCH, self._runs_max - self._runs)
        numbers = range(self._first + self._runs, self._first + self._runs + size)
        if not numbers or (self._is_guided and not self._plans):
            return None
        self._runs += len(numbers)
        starts = self._plans.popleft() if self._is_guided else None
        return Batch(self._seed, numbers, self._scenarios, self._directed, starts)

    def read(self, found: SearchResult) -> None:
        self._read += 1
        self._corpus.runs = self._first + self._runs
        for visit in found.visits:
            self._corpus.visit(*visit)
        self._plan()

    def _plan(self) -> None:
        """Starts are chosen a fixed number of batches ahead, so they do not depend on the workers. That number grows,
        so that many workers soon have enough to do."""
        random = self._random
        while self._is_guided and self._planned < self._read + _AHEAD + min(self._read // 8, _AHEAD_MAX):
            self._planned += 1
            guided = (random.random() < _GUIDED_SHARE for _ in range(_RUNS_PER_BATCH))
            self._plans.append(tuple(self._corpus.pick(random) if each else None for each in guided))

    def extend(self, runs: int) -> None:
        """Raise the limit by so many runs."""
        if self._runs_max is not None:
            self._runs_max += runs

    def stop(self) -> None:
        self._runs_max = self._runs
