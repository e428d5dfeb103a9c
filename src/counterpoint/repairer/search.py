"""`repair`: a best-first search over edits, steered by counterexamples and judged by the checker."""

import heapq
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count, takewhile

from counterpoint.checker import CheckResult, Limits, check
from counterpoint.checker.survey import Survey, survey
from counterpoint.errors import ProtocolError
from counterpoint.files import StrPath
from counterpoint.protocol import Protocol, Semantics, as_protocol, loads
from counterpoint.repairer import edits, scoring, tidying
from counterpoint.repairer.guard import Guard
from counterpoint.repairer.results import Edit, RepairResult
from counterpoint.repairer.scene import Candidate, Scene

_ROUND_SIZE_MAX = 40
_ROUND_COST_SPREAD_MAX = 2.5
_ALIKE_MAX = 3  # Of the edits to one attempt that leave equally much wrong, only the cheapest few are followed up.
_STALLS_MAX = 4  # Edits in a row after which no less is wrong. A notice passed down a chain of agents takes one each.
_PATIENCE = 700  # Edits tried since less was wrong than ever before.
_SECOND_THOUGHTS = 80  # Edits tried in the hope of a cheaper repair than a plain one that is found.
_PLAIN_COST_MAX = 4.6  # An edit that costs more than this may change what the author meant.
_UNREACHED_COST = 20
_STATES_MIN = 200_000
_GROWTH_MAX = 20  # A candidate may have this many times the original's private states, or reachable states.


def repair(
    protocol: Protocol | StrPath,
    *,
    crashes: int = 0,
    strict: bool = False,
    timeouts: bool = True,
    limits: Limits | None = None,
    edits_max: int = 8,
    budget: float = 60,
    progress: Callable[[int], None] | None = None,
) -> RepairResult:
    """Look for a few small edits after which a protocol verifies and keeps its requirements. Writes no file.

    `crashes`, `strict`, `timeouts` and `limits` are those of `check`. The search uses no model and no chance: `budget`,
    in seconds, only decides when it gives up. `progress` is called with the number of edits tried.
    """
    protocol, limits = as_protocol(protocol), limits or Limits()
    judge = partial(check, crashes=crashes, strict=strict, timeouts=timeouts, limits=limits)
    before, text = judge(protocol), protocol.source.text
    result = RepairResult(original=text, text=text, before=before, after=before)
    if not before.violation:
        return result if before.verified else replace(result, reason="There is no counterexample to repair from.")
    unfolded, folds = tidying.unfold(protocol.source)
    search = _Search(Semantics(protocol, crashes, timeouts), strict, limits, judge, time.monotonic() + budget, progress)
    found = search.run(unfolded, edits_max)
    if found is None:
        why = f"within {budget:g} seconds" if search.out_of_time else "that verifies and keeps every requirement"
        reason = f"No repair was found {why} ({search.tried:,} edits tried). The protocol needs a change of design."
        return replace(result, tried=search.tried, reason=reason)
    text = tidying.finish(found.text, protocol.source, folds)
    after = judge(loads(text, path=protocol.source.path, constants=protocol.constants))
    assert not after.violation, "A repair must hold up under a check of its final text."
    return replace(result, text=text, after=after, edits=found.edits, tried=search.tried)


@dataclass
class _Attempt:
    """The protocol after some edits."""

    text: str
    trouble: float
    trouble_min: float
    """The least that was wrong at any point on the way here."""
    parent: "_Attempt | None" = None
    edits: tuple[Edit, ...] = ()
    cost: float = 0
    stalls: int = 0
    kind: str = ""
    cause: str = ""
    rounds: int = 0
    untried: list[Candidate] | None = field(default=None, repr=False)
    outcomes: Counter[float] = field(default_factory=Counter, repr=False)
    """How many of its edits have left each amount of trouble."""

    def after(self, candidate: Candidate, text: str, trouble: float) -> "_Attempt":
        return _Attempt(
            text=text,
            trouble=trouble,
            trouble_min=min(trouble, self.trouble_min),
            parent=self,
            edits=(*self.edits, Edit(self.kind, candidate.reason)),
            cost=self.cost + _full_cost(candidate),
            stalls=0 if trouble < self.trouble_min else self.stalls + 1,
        )

    @property
    def is_futile(self) -> bool:
        """Its last edit left the same counterexample, and no less wrong."""
        return self.parent is not None and self.cause == self.parent.cause and self.trouble >= self.parent.trouble

    @property
    def priority(self) -> float:
        """Lowest first."""
        next_doubt = _doubt(self.untried[0]) if self.untried else 0
        return self.trouble + 0.2 * self.cost + next_doubt + 0.5 * self.rounds + 3 * self.is_futile

    def next_round(self) -> list[Candidate]:
        assert self.untried
        cost_max = self.untried[0].cost + _ROUND_COST_SPREAD_MAX
        batch = list(takewhile(lambda each: each.cost <= cost_max, self.untried[:_ROUND_SIZE_MAX]))
        del self.untried[: len(batch)]
        self.rounds += 1
        return batch


def _doubt(candidate: Candidate) -> float:
    return max(candidate.cost - _PLAIN_COST_MAX, 0)


def _full_cost(candidate: Candidate) -> float:
    """Several plain edits are better than one that is doubtful."""
    return candidate.cost + 3 * _doubt(candidate)


class _Search:
    """Each round tries the next few edits of the most promising attempt so far.

    An attempt is promising if little is wrong with it, so edits chain: one that mends a fault of several goes first.
    The first repair found need not be the best, so the search goes on for a little while among the cheaper ones.
    """

    def __init__(
        self,
        semantics: Semantics,
        strict: bool,
        limits: Limits,
        judge: Callable[[Protocol], CheckResult],
        deadline: float,
        progress: Callable[[int], None] | None,
    ) -> None:
        self._semantics, self._strict, self._judge = semantics, strict, judge
        self._deadline, self._progress = deadline, progress
        self._first = survey(semantics, self._within_budget(limits), strict=strict)
        self._guard = Guard(semantics, self._first)
        self._limits = replace(
            limits, states_max=min(limits.states_max, max(_STATES_MIN, _GROWTH_MAX * self._first.states))
        )
        self._nodes_max = 2_000 + _GROWTH_MAX * max(len(agent.nodes) for agent in semantics.protocol.agents)
        self._queue: list[tuple[float, int, _Attempt]] = []
        self._order = count()
        self._seen: set[str] = set()
        self._empty_sections = scoring.empty_sections(semantics.protocol)
        self._approved_work = scoring.approved_work(semantics.protocol)
        self._best: _Attempt | None = None
        self._trouble_min = scoring.trouble(semantics.protocol, self._first)
        self._tried_max = _PATIENCE
        self.tried = 0

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def _within_budget(self, limits: Limits) -> Limits:
        return replace(limits, seconds_max=min(limits.seconds_max, max(self._deadline - time.monotonic(), 1)))

    def run(self, text: str, edits_max: int) -> _Attempt | None:
        self._seen.add(text)
        self._push(_Attempt(text, self._trouble_min, self._trouble_min))
        while self._queue and self.tried < self._tried_max and not self.out_of_time:
            *_, attempt = heapq.heappop(self._queue)
            if not self._could_be_best(attempt.cost + 1):
                continue
            if attempt.untried is None:
                self._diagnose(attempt)
            else:
                self._round(attempt, may_chain=len(attempt.edits) + 1 < edits_max)
            if attempt.untried:
                self._push(attempt)
        return self._best

    def _push(self, attempt: _Attempt) -> None:
        heapq.heappush(self._queue, (attempt.priority, next(self._order), attempt))

    def _could_be_best(self, cost: float) -> bool:
        return self._best is None or cost < self._best.cost - 0.01

    def _load(self, text: str) -> Semantics:
        original = self._semantics.protocol
        protocol = loads(
            text, path=original.source.path, constants=original.constants, private_states_max=self._nodes_max
        )
        return replace(self._semantics, protocol=protocol)

    def _diagnose(self, attempt: _Attempt) -> None:
        """Find an attempt's counterexample and the edits that it suggests."""
        semantics = self._load(attempt.text)
        result = self._judge(semantics.protocol)
        attempt.untried = edits.propose(Scene(semantics, result.counterexample)) if result.counterexample else []
        if result.violation:
            attempt.kind, attempt.cause = result.violation.kind, result.violation.cause

    def _round(self, attempt: _Attempt, *, may_chain: bool) -> None:
        for candidate in attempt.next_round():
            if self.out_of_time:
                return
            if not self._could_be_best(attempt.cost + _full_cost(candidate)):
                continue
            text = candidate.text()
            if not (outcome := self._try(text)):
                continue
            protocol, found = outcome
            child = attempt.after(candidate, text, scoring.trouble(protocol, found))
            if found.clean:
                self._consider(child, protocol, found)
            elif may_chain and found.complete:
                self._follow_up(attempt, child)

    def _consider(self, attempt: _Attempt, protocol: Protocol, found: Survey) -> None:
        """Keep an attempt that verifies, if it is an honest repair and the cheapest so far."""
        if self._guard.loss(protocol, found):
            return
        # Work that the guard does not miss was out of reach before. A repair that gets to it is still the better one.
        attempt.cost += _UNREACHED_COST * len(scoring.idle_work(protocol, found))
        if self._could_be_best(attempt.cost):
            is_plain = attempt.cost <= _PLAIN_COST_MAX * len(attempt.edits)
            self._tried_max = min(self._tried_max, self.tried + _SECOND_THOUGHTS * (1 if is_plain else 4))
            self._best = attempt

    def _follow_up(self, parent: _Attempt, child: _Attempt) -> None:
        parent.outcomes[child.trouble] += 1
        if parent.outcomes[child.trouble] <= _ALIKE_MAX and child.stalls <= _STALLS_MAX:
            self._push(child)
        if child.trouble < self._trouble_min and self._best is None:
            self._trouble_min = child.trouble
            self._tried_max = self.tried + _PATIENCE

    def _makes_sense(self, protocol: Protocol) -> bool:
        """The guard allows an empty critical section, or work without its go-ahead. No author would want either."""
        if scoring.empty_sections(protocol) > self._empty_sections:
            return False
        return self._approved_work <= scoring.approved_work(protocol)

    def _try(self, text: str) -> tuple[Protocol, Survey] | None:
        if text in self._seen:
            return None
        self._seen.add(text)
        self.tried += 1
        if self._progress and self.tried % 50 == 0:
            self._progress(self.tried)
        try:
            semantics = self._load(text)
        except ProtocolError:
            return None
        if self._guard.objection(semantics.protocol) or not self._makes_sense(semantics.protocol):
            return None
        return semantics.protocol, survey(semantics, self._within_budget(self._limits), strict=self._strict)
