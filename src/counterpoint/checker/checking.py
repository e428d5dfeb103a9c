"""`check`: search, and turn what the search found into a verdict."""

import os
import time
from collections.abc import Callable
from dataclasses import replace

from counterpoint.checker.minimise import minimise, replay
from counterpoint.checker.results import CheckResult, Counterexample, Limits, Progress, Verdict
from counterpoint.checker.search import Search
from counterpoint.errors import CounterpointError
from counterpoint.files import StrPath
from counterpoint.protocol import Kind, Protocol, Semantics, as_protocol
from counterpoint.protocol.semantics import Channel
from counterpoint.protocol.steps import Work

JOBS_MAX = 64
_JOBS_USEFUL = 4  # One thread numbers the states, and more than this only wait for it.
_LONG_QUEUE = 6


def check(
    protocol: Protocol | StrPath,
    *,
    crashes: int = 0,
    strict: bool = False,
    timeouts: bool = True,
    reduce: bool = True,
    limits: Limits | None = None,
    jobs: int | None = None,
    progress: Callable[[Progress], None] | None = None,
) -> CheckResult:
    """Search every schedule of a protocol, or of the protocol in a file, for a violation.

    Args:
        crashes: Up to this many agents may stop for good.
        strict: Also report a run that can go on for ever.
        timeouts: With `False`, no timeout above 0 fires.
        reduce: With `False`, visit every state. The verdict is the same.
        jobs: Threads, by default one for each processor up to four. No result depends on it.
        progress: Called about twice a second during a long search.
    """
    semantics, limits = Semantics(as_protocol(protocol), crashes, timeouts), limits or Limits()
    if jobs is not None and not 1 <= jobs <= JOBS_MAX:
        raise CounterpointError(f"The number of jobs cannot be {jobs}. Give 1 to {JOBS_MAX}.")
    began = time.monotonic()
    search = Search(semantics, limits, reduce=reduce)
    search.explore(jobs=jobs or min(os.cpu_count() or 1, _JOBS_USEFUL), progress=progress)
    found = search.counterexample(strict=strict)
    result = CheckResult(
        verdict=Verdict.VERIFIED, path=semantics.protocol.source.path, states=len(search.graph), seconds=0
    )
    if found:
        result = violated(result, semantics, found, limits)
    elif search.limit:
        result = inconclusive(result, search.limit, _limit_reason(search, semantics.protocol, limits))
    elif cuts := search.tables.cuts():
        result = inconclusive(
            result, "queue_max", cut_reason(semantics.protocol, cuts[0], search.layout.limits[cuts[0]])
        )
    else:
        reached = {node.step.name for _, node, _ in search.tables.edges_taken() if isinstance(node.step, Work)}
        result = replace(result, unreached=tuple(name for name in semantics.protocol.work_names if name not in reached))
    return replace(result, seconds=time.monotonic() - began)


def violated(result: CheckResult, semantics: Semantics, found: Counterexample, limits: Limits) -> CheckResult:
    """Minimise, replay and explain a counterexample, whichever engine found it."""
    from counterpoint.checker.explain import explain

    shortest = minimise(semantics, found)
    if found.kind is Kind.LIVELOCK and not _cannot_finish(semantics, shortest, limits):
        shortest = found
        if not _cannot_finish(semantics, found, limits):
            reason = "A livelock was found, but the search that confirms it was cut short. Raise the limits."
            return inconclusive(result, "states_max", reason)
    return replace(result, verdict=Verdict.VIOLATED, violation=explain(semantics, shortest), counterexample=shortest)


def inconclusive(result: CheckResult, limit: str | None, reason: str) -> CheckResult:
    return replace(result, verdict=Verdict.INCONCLUSIVE, limit=limit, reason=reason)


def _cannot_finish(semantics: Semantics, found: Counterexample, limits: Limits) -> bool:
    """Search afresh from the end of a trace, and find no state in which the agents stop by their own steps."""
    states = replay(semantics, found.moves)
    assert states
    search = Search(semantics, limits, survey=True, start=states[-1])
    search.tables.model.crashes = sum(
        semantics.has_crashed(states[-1], agent) for agent in range(len(states[-1].places))
    )
    search.explore()
    return not search.limit and not any(search.graph.store.settled[: len(search.graph)])


def cut_reason(protocol: Protocol, cut: Channel | int, limit: int) -> str:
    if isinstance(cut, int):
        return (
            f"The stock {protocol.resources[cut].name} rose to {limit}, where the search was cut. "
            "Bound the loop that refills it, or raise --queue-max."
        )
    sender, receiver = (protocol.agents[agent].name for agent in cut)
    return (
        f"The queue from {sender} to {receiver} grew to {limit} messages, where the search was cut. "
        f"Give {receiver} an inbox, as in @agent(inbox=2), make {sender} wait for a reply, or raise --queue-max."
    )


def _limit_reason(search: Search, protocol: Protocol, limits: Limits) -> str:
    assert search.limit
    value, unit = (
        getattr(limits, search.limit),
        {"states_max": "states", "seconds_max": "seconds"}.get(search.limit, "MB"),
    )
    reached = f"its limit of {value:,} {unit}" + (", or all the memory it could get" if unit == "MB" else "")
    slots, channel = max(((len(queue.slots), key) for key, queue in search.layout.queues.items()), default=(0, (0, 0)))
    if slots > _LONG_QUEUE:
        sender, receiver = (protocol.agents[agent].name for agent in channel)
        advice = f"The queue from {sender} to {receiver} kept growing: give {receiver} an inbox"
    else:
        largest = max(protocol.agents, key=lambda agent: len(agent.nodes))
        advice = (
            f"There are {len(protocol.agents)} agents, and {largest.name} has the most private states "
            f"({len(largest.nodes) - 1:,}). Check fewer agents or rounds with --set"
        )
    return f"The search reached {reached}. {advice}, or raise --{search.limit.replace('_', '-')}."
