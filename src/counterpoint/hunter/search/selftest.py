"""Check an adapter: it must be deterministic, and without faults make progress and break no invariant."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from random import Random
from typing import Any, NamedTuple

from counterpoint.files import StrPath
from counterpoint.hunter.adapter import AdapterError, Description, StuckError
from counterpoint.hunter.packs import load_pack
from counterpoint.hunter.search.determinism import faulty_run, first_difference, replay_difference
from counterpoint.hunter.search.scheduler import Scheduler
from counterpoint.hunter.simulator.cluster import Cluster
from counterpoint.hunter.simulator.execution import Execution
from counterpoint.hunter.simulator.healing import heal
from counterpoint.hunter.simulator.oracle import Progress
from counterpoint.hunter.simulator.replay import finish
from counterpoint.hunter.simulator.system import System
from counterpoint.hunter.targets import resolve
from counterpoint.hunter.workers.parent import IsLate, Workers

_RUNS = 20
_IF_STUCK = (
    "If that is a bug of the library, do not hide it in the adapter. Hunt without --self-test: "
    "that abandons such runs, and keeps the steps of one for `replay`."
)


class Check(NamedTuple):
    name: str
    problem: str | None
    """`None` if it passed."""


@dataclass(frozen=True)
class SelfTestResult:
    """The checks of an adapter, and the invariants that a hunt with it would and would not check."""

    target: str
    checks: tuple[Check, ...]
    checked: tuple[str, ...]
    unchecked: dict[str, list[str]]
    """Each invariant that cannot be checked, with what the adapter would have to observe."""

    @property
    def passed(self) -> bool:
        return not any(check.problem for check in self.checks)

    def to_json(self) -> dict[str, Any]:
        checks = {check.name: check.problem for check in self.checks}
        return {**vars(self), "passed": self.passed, "checks": checks, "checked": list(self.checked)}


def self_test(target: StrPath, *, knobs: Mapping[str, Any] | None = None) -> SelfTestResult:
    """Check an adapter: it is deterministic, makes progress without faults, and then breaks nothing.

    Raises `AdapterError` if it fails, or if no request ever succeeds.
    """
    with Workers(resolve(str(target), knobs)) as workers:
        description = workers.perform(describe)
        try:
            checks, difference = workers.perform(check_without_faults), first_difference(workers, range(_RUNS))
            difference = difference or workers.perform(partial(replay_difference, range(_RUNS // 4)))
        except StuckError as error:
            raise StuckError(f"{error.message.rstrip()}\n{_IF_STUCK}") from None
        checks.insert(0, Check("is deterministic", difference))
    return SelfTestResult(workers.target.name, tuple(checks), *checkable(description))


def checkable(description: Description) -> tuple[tuple[str, ...], dict[str, list[str]]]:
    """The promised invariants that can be checked, and for each of the rest what the adapter would have to observe."""
    oracles = [each for each in load_pack(description.pack).oracles if each.is_promised(description.knobs)]
    missing = {each.name: sorted(lacks) for each in oracles if (lacks := each.needs - description.observes)}
    return tuple(each.name for each in oracles if each.name not in missing), missing


def describe(system: System, is_late: IsLate) -> Description:
    """A job. If no request ever succeeds, the adapter is wrong, and that must not pass for a stall in the library."""
    if not any(_succeeded(_fault_free_run(system, number).cluster) for number in range(8)):
        complaint = _complaint(_fault_free_run(system, 0).cluster)
        raise AdapterError(f"The target never works, so nothing can be judged. {complaint}")
    return system.description


def check_without_faults(system: System, is_late: IsLate) -> list[Check]:
    """A job."""
    stalled = broken = None
    silent = {name for oracle in system.oracles for name in oracle.needs}
    for number in range(2 * _RUNS):
        execution = _fault_free_run(system, number, has_plain_knobs=number < _RUNS)
        cluster = execution.cluster
        invariants = {signature.invariant for signature in cluster.violations}
        if invariants - {Progress.name} and number < _RUNS:
            broken = broken or _complaint(cluster)
        if Progress.name in invariants or not (_succeeded(cluster) or invariants):
            stalled = stalled or _complaint(cluster)
        silent -= _observed(execution)
    for number in range(5 * _RUNS):
        if silent:
            silent -= _observed(faulty_run(system, number))
    unseen = f"It never reported {', '.join(sorted(silent))}, so no oracle sees it." if silent else None
    return [
        Check("makes progress without faults", stalled),
        Check("breaks nothing without faults", broken),
        Check("observes what it describes", unseen),
    ]


def _fault_free_run(system: System, number: int, *, has_plain_knobs: bool = True) -> Execution:
    """Messages arrive in order, and timeouts fire only to get the cluster started. With other knobs it need only start:
    at their extremes a library may have bugs that need no fault, and those are for the hunt to find."""
    random = Random(number)
    config = system.draw_config(random, faulty=0)
    execution = Execution(
        system, config._replace(knobs=system.plain_knobs) if has_plain_knobs else config, verbose=True
    )
    heal(execution)
    scheduler = Scheduler(execution, random)
    scheduler.allow((), common=("requests",))
    scheduler.run(min(system.pack.run_lengths))
    return finish(execution, heals=has_plain_knobs).execution


def _observed(execution: Execution) -> set[str]:
    records = execution.effects.records
    notes = {effect[1] for record in records for effect in record.effects if effect[0] == "note"}
    return notes.union(*(record.changes for record in records))


def _succeeded(cluster: Cluster) -> bool:
    return any(operation.status == "ok" for operation in cluster.operations.values())


def _complaint(cluster: Cluster) -> str:
    violations, config = cluster.ordered_violations(), cluster.config
    found = f"{violations[0].summary} ({violations[0].signature})" if violations else "no request succeeded"
    steps = ", ".join(f"{count} {verb}" for verb, count in Counter(step.do for step in cluster.steps).most_common())
    return f"With {config.nodes} nodes, the knobs {config.knobs} and no faults, {found}. Steps: {steps}."
