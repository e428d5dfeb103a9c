"""`repair`: a best-first search over edits, steered by counterexamples and judged by the checker."""

import heapq
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count

from counterpoint.checker import CheckResult, Limits, check
from counterpoint.checker.survey import Survey, survey
from counterpoint.errors import ProtocolError
from counterpoint.files import StrPath
from counterpoint.protocol import Protocol, Semantics, as_protocol, loads
from counterpoint.protocol.semantics import private_fault
from counterpoint.protocol.steps import Work
from counterpoint.repairer import edits, tidying
from counterpoint.repairer.guard import Guard
from counterpoint.repairer.results import Edit, RepairResult
from counterpoint.repairer.scene import Candidate, Scene

_ROUND_SIZE = 80
_TRIED_MAX = 4_000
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
    text: str
    trouble: float
    edits: tuple[Edit, ...] = ()
    cost: float = 0
    parent: "_Attempt | None" = None
    kind: str = ""
    cause: str = ""
    untried: list[Candidate] | None = field(default=None, repr=False)


class _Search:
    """Each round tries the next few edits of the most promising attempt so far.

    An attempt is promising if little is wrong with it, so edits chain: one that mends a fault of several goes first.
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
        self.tried = 0

    @property
    def out_of_time(self) -> bool:
        return time.monotonic() >= self._deadline

    def _within_budget(self, limits: Limits) -> Limits:
        return replace(limits, seconds_max=min(limits.seconds_max, max(self._deadline - time.monotonic(), 1)))

    def run(self, text: str, edits_max: int) -> _Attempt | None:
        self._seen.add(text)
        self._push(0, _Attempt(text, _trouble(self._semantics.protocol, self._first)))
        while self._queue and self.tried < _TRIED_MAX and not self.out_of_time:
            priority, _, attempt = heapq.heappop(self._queue)
            if attempt.untried is None and not self._diagnose(attempt):
                self._push(priority + 2, attempt)
                continue
            if found := self._round(attempt, may_chain=len(attempt.edits) + 1 < edits_max):
                return found
            if attempt.untried:
                self._push(max(priority, attempt.trouble) + 1, attempt)
        return None

    def _push(self, priority: float, attempt: _Attempt) -> None:
        heapq.heappush(self._queue, (priority, next(self._order), attempt))

    def _load(self, text: str) -> Semantics:
        original = self._semantics.protocol
        protocol = loads(
            text, path=original.source.path, constants=original.constants, private_states_max=self._nodes_max
        )
        return replace(self._semantics, protocol=protocol)

    def _diagnose(self, attempt: _Attempt) -> bool:
        """Find an attempt's counterexample and the edits that it suggests. Returns whether it got anywhere."""
        semantics = self._load(attempt.text)
        result = self._judge(semantics.protocol)
        attempt.untried = edits.propose(Scene(semantics, result.counterexample)) if result.counterexample else []
        if result.violation:
            attempt.kind, attempt.cause = result.violation.kind, result.violation.cause
        return not attempt.parent or attempt.trouble < attempt.parent.trouble or attempt.cause != attempt.parent.cause

    def _round(self, attempt: _Attempt, *, may_chain: bool) -> _Attempt | None:
        assert attempt.untried is not None
        batch, attempt.untried = attempt.untried[:_ROUND_SIZE], attempt.untried[_ROUND_SIZE:]
        second_best = None
        for candidate in batch:
            if self.out_of_time or not (outcome := self._try(candidate.text)):
                continue
            protocol, found = outcome
            chain = (*attempt.edits, Edit(attempt.kind, candidate.reason))
            child = _Attempt(candidate.text, _trouble(protocol, found), chain, attempt.cost + candidate.cost, attempt)
            if not found.clean:
                if may_chain and found.complete:
                    self._push(child.trouble + 0.2 * child.cost, child)
            elif not self._guard.loss(protocol, found):
                reached = {node.step.name for _, node, _ in found.taken if isinstance(node.step, Work)}
                if reached.issuperset(protocol.work_names):
                    return child
                second_best = second_best or child
        return second_best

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
        if self._guard.objection(semantics.protocol):
            return None
        return semantics.protocol, survey(semantics, self._within_budget(self._limits), strict=self._strict)


def _trouble(protocol: Protocol, found: Survey) -> float:
    """How much is wrong: the places in the source that are at fault, and those that no run gets past."""
    agents = protocol.agents
    blamed = {node for _, node in found.at_fault}
    faults = {(agents[agent].group, node.site) for agent, node in found.at_fault if not private_fault(node)}
    # Each way into a private fault counts, so that mending one path of several is progress.
    ways_in = {
        (agents[agent].group, node.site, target.site, target.held if target.is_end else ())
        for agent, node, outcome in found.taken
        if (target := agents[agent].nodes[node.edges[outcome]]) in blamed and private_fault(target)
    }
    at_start = {
        agents[agent].group for agent, node in found.at_fault if node is agents[agent].nodes[0] and private_fault(node)
    }
    unread = {(agents[sender].group, agents[receiver].group, label) for (sender, receiver), label in found.unread}
    passed = {(agents[agent].group, node.site) for agent, node, _ in found.taken}
    blocked = {(agent.group, node.site) for agent in agents for node in agent.nodes if not node.is_end} - passed
    idle = set(protocol.work_names) - {node.step.name for _, node, _ in found.taken if isinstance(node.step, Work)}
    wrong = (
        len(faults) + len({way[:3] for way in ways_in}) + len(at_start) + len(unread) + found.goals_missed + found.loops
    )
    return 1.5 * wrong + 0.1 * len(ways_in) + 0.5 * len(blocked) + len(idle)
